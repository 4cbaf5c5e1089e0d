"""Chains the models of the stages of a finite horizon into one model with no horizon."""

from collections.abc import Sequence

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.names import Names
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.core.transforms import get_distribution_indices
from mdpl.linalg.arrays import Indices, Numbers, compute_offsets
from mdpl.linalg.sparse import CSRMatrix


def chain_models(models: Sequence[Model]) -> Model:
    """Return the model, without outcomes, in which `models[i]` transitions into `models[i + 1]`.

    Its states are those of each of `models` in turn, and then as many terminal states.
    """
    mdps, state_count = [model.tensors for model in models], len(models[0].states)
    index_of_action: dict[str, int] = {}
    actions = []
    for model in models:
        indices = [index_of_action.setdefault(x, len(index_of_action)) for x in model.actions]
        actions.append(np.array([*indices, CHANCE_ACTION])[model.action_of_choice])
    successors = [x.successors + np.int64(state_count * i) for i, x in enumerate(mdps, start=1)]
    rows = [get_distribution_indices(mdp, np.arange(mdp.choice_count)) for mdp in mdps]
    choice_counts = [*(np.diff(mdp.choice_offsets) for mdp in mdps), np.zeros(state_count, int)]
    choice_count_by_stage = [mdp.choice_count for mdp in mdps]
    mdp = SparseMDP(
        compute_offsets(np.concatenate(choice_counts)),
        _stack_matrices([mdp.distributions for mdp in mdps], successors),
        RewardModel(
            np.concatenate([mdp.choice_rewards for mdp in mdps]).astype(float),
            errors=_concatenate_optional(
                [mdp.reward_errors for mdp in mdps], choice_count_by_stage
            ),
        ),
        _concatenate_rows(rows, [mdp.distribution_count for mdp in mdps]),
        max(mdp.relative_error for mdp in mdps),
        max(mdp.absolute_error for mdp in mdps),
    )
    return Model(
        states=Names.from_sequence(range(mdp.state_count)),
        actions=Names.from_sequence(list(index_of_action)),
        action_of_choice=np.concatenate(actions),
        tensors=mdp,
    )


def chain_graphs(models: Sequence[Model]) -> OutcomeGraph:
    """Return the outcome graph of `chain_models(models)`."""
    graphs = [model.outcome_graph for model in models]
    state_count = len(models[0].states)
    matrices = [graph.transitions for graph in graphs]
    row_counts = [matrix.row_count for matrix in matrices]
    row_shifts = len(models) * state_count + compute_offsets(np.array(row_counts)).astype(np.int64)
    indices = [
        x.indices + np.where(x.indices < state_count, (i + 1) * state_count, row_shifts[i])
        for i, x in enumerate(matrices)
    ]
    operand_mask = _concatenate_optional([graph.operand_mask for graph in graphs], row_counts)
    return OutcomeGraph(
        _stack_matrices(matrices, indices),
        np.concatenate([graph.entry_rewards for graph in graphs]),
        _concatenate_rows([graph.row_of_choice for graph in graphs], row_counts),
        np.concatenate([graph.choice_rewards for graph in graphs]),
        max(graph.max_depth for graph in graphs),
        _concatenate_optional([x.entry_deviations for x in graphs], [len(x) for x in indices]),
        None if operand_mask is None else operand_mask != 0,
    )


def _stack_matrices(matrices: Sequence[CSRMatrix], indices: Sequence[Indices]) -> CSRMatrix:
    """Return the rows of all `matrices`, with `indices` in place of their own."""
    indptr = compute_offsets(np.concatenate([matrix.row_lengths for matrix in matrices]))
    data = np.concatenate([matrix.data for matrix in matrices]).astype(float)
    return CSRMatrix(indptr, np.concatenate(indices).astype(indptr.dtype), data)


def _concatenate_rows(rows: Sequence[Indices], row_counts: Sequence[int]) -> Indices:
    """Return `rows[i]`, which index a matrix of `row_counts[i]` rows, as rows of their stack."""
    offsets = compute_offsets(np.array(row_counts))
    stacked_rows = [part + offset for part, offset in zip(rows, offsets, strict=False)]
    return np.concatenate(stacked_rows).astype(offsets.dtype)


def _concatenate_optional(
    arrays: Sequence[Numbers | None], lengths: Sequence[int]
) -> Numbers | None:
    """Concatenate `arrays`, with `sizes[i]` zeros for one that is None; None if all are."""
    if all(array is None for array in arrays):
        return None
    pairs = zip(arrays, lengths, strict=True)
    return np.concatenate([np.zeros(length) if array is None else array for array, length in pairs])
