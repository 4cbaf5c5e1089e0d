"""Models that consist of several copies of one model, in floating-point arithmetic."""

import numpy as np

from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.linalg.arrays import Indices, compute_offsets, select_index_dtype
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.sparse import CSRMatrix


def replicate_model(model: Model, copy_count: int, *, is_chained: bool = False) -> Model:
    """Return the disjoint union of `copy_count` copies of `model`, without outcomes.

    If `is_chained`, copy i transitions into copy i + 1, and one more copy of terminal states ends
    the chain.
    """
    mdp = _replicate_mdp(model.tensors, copy_count, shift=int(is_chained))
    return Model(
        states=Names.from_sequence(range(mdp.state_count)),
        actions=model.actions,
        action_of_choice=np.tile(model.action_of_choice, copy_count),
        tensors=mdp,
        default_objective=model.default_objective,
    )


def build_chained_graph(model: Model, copy_count: int) -> OutcomeGraph:
    """Return the outcome graph of `replicate_model(model, copy_count, is_chained=True)`."""
    graph = model.outcome_graph
    row_count = graph.transitions.row_count
    return OutcomeGraph(
        _replicate_matrix(graph.transitions, [len(model.states), row_count], copy_count, shift=1),
        np.tile(graph.entry_rewards, copy_count),
        _replicate_indices(graph.row_of_choice, [row_count], copy_count),
        np.tile(graph.choice_rewards, copy_count),
        graph.max_depth,
        None if graph.entry_deviations is None else np.tile(graph.entry_deviations, copy_count),
        None if graph.operand_mask is None else np.tile(graph.operand_mask, copy_count),
    )


def _replicate_mdp(mdp: SparseMDP, copy_count: int, shift: int) -> SparseMDP:
    """Return `copy_count` copies of `mdp`, where copy i transitions into copy i + `shift`."""
    choice_offsets = _replicate_offsets(mdp.choice_offsets, copy_count)
    choice_rewards = np.tile(mdp.choice_rewards.astype(float), copy_count)
    errors = None if mdp.reward_errors is None else np.tile(mdp.reward_errors, copy_count)
    distribution_of_choice = mdp.distribution_of_choice
    if distribution_of_choice is not None:
        distribution_of_choice = _replicate_indices(
            distribution_of_choice, [mdp.distribution_count], copy_count
        )
    return SparseMDP(
        np.pad(choice_offsets, (0, shift * mdp.state_count), mode="edge"),
        _replicate_transitions(mdp, copy_count, shift),
        RewardModel(choice_rewards, None, errors),
        distribution_of_choice,
        mdp.relative_error,
        mdp.absolute_error,
    )


def _replicate_transitions(
    mdp: SparseMDP, copy_count: int, shift: int
) -> CSRMatrix | FactoredMatrix:
    if not isinstance(matrix := mdp.transitions, FactoredMatrix):
        return _replicate_matrix(mdp.distributions, [mdp.state_count], copy_count, shift)
    block_sizes = [mdp.state_count, *(factor.row_count for factor in matrix.factors)]
    rows, *factors = (
        _replicate_matrix(part, block_sizes, copy_count, shift)
        for part in (matrix.rows, *matrix.factors)
    )
    return FactoredMatrix(rows, tuple(factors), mdp.state_count * (copy_count + shift))


def _replicate_matrix(
    matrix: CSRMatrix, block_sizes: list[int], copy_count: int, shift: int
) -> CSRMatrix:
    """Stack `copy_count` copies of `matrix`, with columns as in `_replicate_indices`."""
    return CSRMatrix(
        _replicate_offsets(matrix.indptr, copy_count),
        _replicate_indices(matrix.indices, block_sizes, copy_count, shift),
        np.tile(matrix.data.astype(float), copy_count),
    )


def _replicate_offsets(offsets: Indices, copy_count: int) -> Indices:
    return compute_offsets(np.tile(np.diff(offsets), copy_count))


def _replicate_indices(
    indices: Indices, block_sizes: list[int], copy_count: int, shift: int = 0
) -> Indices:
    """Return `indices` renumbered for each of `copy_count` copies, concatenated.

    The index space consists of blocks of `block_sizes`, each of which is replicated in place.

    The first block gets `shift` further copies, which precede those that the result refers to.
    """
    dtype = select_index_dtype(sum(block_sizes) * (copy_count + shift))
    sizes: Indices = np.array(block_sizes, dtype=dtype)
    block_ends: Indices = np.cumsum(sizes, dtype=dtype)
    block_of_index = np.searchsorted(block_ends, indices, side="right")
    first_copy_indices = (
        indices + ((block_ends - sizes) * (copy_count - 1) + shift * sizes[0])[block_of_index]
    )
    replicated_indices: Indices = np.multiply.outer(
        np.arange(copy_count, dtype=dtype), sizes[block_of_index]
    )
    replicated_indices += first_copy_indices
    return replicated_indices.ravel()
