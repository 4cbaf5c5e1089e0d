"""Copying of input arrays, so that later mutation of the inputs does not affect the model.

`copy_valid_model` copies, validates and normalizes in compiled code. `copy_batch` prepares the
same model for `ModelBuilder`, which needs no numba and reports validation errors.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, override

import numpy as np

from mdpl.core.batches import UNIT_ROUNDOFF, ChoiceBatch
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model, ModelSource
from mdpl.core.names import Names
from mdpl.core.objective import PartialObjective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import Outcomes, RewardModel, SparseMDP
from mdpl.formats.arrays.deduplication import deduplicate_rows
from mdpl.linalg.arrays import NO_INDICES, Indices, Mask, Vector, compute_offsets
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.sparse import JIT_MIN_ENTRIES, CSRMatrix, run_in_threads, view_unsigned
from mdpl.support import limits
from mdpl.support.jit import CompiledKernel, is_numba_loaded, reassociate_sums
lazy from mdpl.formats.transition_list import remove_unavailable_choices

INVALID_COUNT = -1
INVALID_ROW_FLAG_INDEX, RESCALED_ROW_FLAG_INDEX = range(
    2
)  # the indices of the flags that `_copy_rows` sets


class ArrayChoices(NamedTuple):
    """Unvalidated choices in state order. `matrix` and `rewards` may be the caller's memory."""

    offsets: Indices  # int32, per state
    actions: Indices  # int32, per choice
    rows: Indices | None  # int32: the row of `matrix` of each choice; None if choice i has row i
    matrix: CSRMatrix | DenseMatrix
    rewards: Vector  # per choice
    tolerance: float  # for the sum of a row


def copy_batch(batch: ChoiceBatch, states: Names) -> ChoiceBatch:
    """Return a copy of the unshared `batch` without its unavailable and absorbing choices."""
    batch = remove_unavailable_choices(batch, states).remove_absorbing_choices()
    matrix, rows = batch.distributions, np.arange(batch.choice_count, dtype=np.int32)
    if batch.has_choice_rewards and (shared_rows := deduplicate_rows(matrix, rows)):
        matrix = matrix.take_rows(shared_rows.representatives)
        batch = replace(batch, distribution_of_choice=shared_rows.inverse_indices)
    else:
        matrix = CSRMatrix(*map(np.array, matrix))
    return replace(batch, distributions=matrix, rewards=batch.rewards.copy())


def copy_valid_model(
    choices: ArrayChoices, states: Names, actions: Names, objective: PartialObjective
) -> Model | None:
    """Return the model of `choices`, or None if `ModelBuilder` must build the model.

    None is for a row that is not a distribution or stores a zero, for an invalid reward, and for
    a sparse matrix whose validation takes less time than importing numba.
    """
    source_matrix, choice_count = choices.matrix, len(choices.actions)
    is_compiled = is_numba_loaded() or isinstance(source_matrix, DenseMatrix)
    if not (0 if is_compiled else JIT_MIN_ENTRIES) < source_matrix.entry_count < 2**31:
        return None
    indptr: Indices
    rows: Indices
    offsets, indptr = np.empty_like(choices.offsets), np.empty(choice_count + 1, np.int32)
    action_of_choice, rows = np.empty(choice_count, np.int32), np.empty(choice_count, np.int32)
    rewards, source_view = np.empty(choice_count), source_matrix.to_kernel_view()
    source_rows = NO_INDICES if choices.rows is None else view_unsigned(choices.rows)
    selected_count, max_length = _select_choices.compiled(
        (view_unsigned(choices.offsets), choices.actions, source_rows, choices.rewards),
        source_view,
        choices.tolerance,
        (offsets, action_of_choice, rows, rewards, indptr),
    )
    if selected_count <= 0:
        return None
    rows, indptr, distribution_of_choice = rows[:selected_count], indptr[: selected_count + 1], None
    if shared_rows := deduplicate_rows(source_matrix, rows):
        rows, distribution_of_choice = shared_rows
        indptr = compute_offsets(source_view.indptr[rows + 1] - source_view.indptr[rows])
    limits.check_size(entry_count := int(indptr[-1]), limits.MAX_OUTCOMES, "outcomes")
    matrix_copy: CSRMatrix | DenseMatrix
    if isinstance(source_matrix, DenseMatrix):
        matrix_copy = DenseMatrix(np.empty((len(rows), len(states))))
    else:
        matrix_copy = CSRMatrix(indptr, np.empty(entry_count, np.int32), np.empty(entry_count))
    flags, bounds = np.zeros(2, dtype=bool), (len(states), choices.tolerance)
    kernel_views = view_unsigned(rows), source_view, matrix_copy.to_kernel_view()
    run_in_threads(_copy_rows, indptr, *kernel_views, *bounds, flags)
    if flags[INVALID_ROW_FLAG_INDEX]:
        return None
    mdp = SparseMDP(
        offsets, matrix_copy, RewardModel(rewards[:selected_count]), distribution_of_choice
    )
    vars(mdp)["max_term_count"] = max_length  # a cached property
    # The exact model normalizes the probabilities as they were given.
    is_input_retained = flags[RESCALED_ROW_FLAG_INDEX] and entry_count <= limits.MAX_EXACT_OUTCOMES
    matrix = source_matrix.take_rows(rows) if is_input_retained else matrix_copy
    action_of_choice = action_of_choice[:selected_count]
    return Model(
        states=states,
        actions=actions,
        action_of_choice=action_of_choice,
        tensors=mdp,
        source=_ArraySource(
            states, actions, objective, action_of_choice, mdp, matrix, choices.tolerance
        ),
        default_objective=objective,
    )


@dataclass(eq=False)
class _ArraySource(ModelSource):
    """Passes the validated arrays to `ModelBuilder` once another representation is needed."""

    states: Names
    actions: Names
    objective: PartialObjective
    action_of_choice: Indices
    mdp: SparseMDP
    matrix: CSRMatrix | DenseMatrix  # the transitions of `mdp`, possibly before normalization
    tolerance: float

    @cached_property
    def _built_source(self) -> ModelSource:
        mdp, matrix, builder = self.mdp, self.matrix, ModelBuilder(self.states, self.actions)
        is_normalized = matrix is mdp.transitions
        if isinstance(matrix, DenseMatrix):
            matrix = mdp.distributions if is_normalized else matrix.to_csr()
        batch = ChoiceBatch(
            choice_offsets=mdp.choice_offsets,
            action_of_choice=self.action_of_choice,
            distributions=matrix,
            rewards=mdp.choice_rewards,
            has_choice_rewards=True,
            distribution_of_choice=mdp.distribution_of_choice,
            is_normalized=is_normalized,
            tolerance=self.tolerance,
        )
        builder.add_choices(batch)
        return builder.build_model(default_objective=self.objective, validate=False).source

    @override
    def build_outcomes(self) -> Outcomes:
        return self._built_source.build_outcomes()

    @override
    def build_outcome_graph(self) -> OutcomeGraph | None:
        return self._built_source.build_outcome_graph()

    @override
    def build_exact(self) -> Model:
        return self._built_source.build_exact()


@CompiledKernel
def _select_choices(
    inputs: tuple[Indices, Indices, Indices, Vector],
    matrix: CSRMatrix,
    tolerance: float,
    outputs: tuple[Indices, Indices, Indices, Vector, Indices],
) -> tuple[int, int]:
    """Write the available choices of the states that are not absorbing to `outputs`.

    Return the choice count, or INVALID_COUNT, and the maximum length of their rows of `matrix`.
    """
    offsets, actions, rows, rewards = inputs
    new_offsets, new_actions, new_rows, new_rewards, new_indptr = outputs
    selected_count, entry_count, max_length, data_length = 0, 0, 0, len(matrix.data)
    new_offsets[0] = new_indptr[0] = 0
    for state in range(len(offsets) - 1):
        first_choice, first_entry, state_max_length, is_absorbing = (
            selected_count,
            entry_count,
            0,
            True,
        )
        for choice in range(offsets[state], offsets[state + 1]):
            reward = rewards[choice]
            if reward == -math.inf:
                continue
            row = rows[choice] if len(rows) else choice
            start, stop = np.int64(matrix.indptr[row]), np.int64(matrix.indptr[row + 1])
            row_length: Any = stop - start
            entry_count += row_length
            is_in_bounds = 0 <= start < stop and stop <= data_length and entry_count <= data_length
            if not (is_in_bounds and reward < math.inf):
                return INVALID_COUNT, 0
            if is_absorbing:
                is_absorbing = reward == 0 and _is_self_loop(matrix, row, state, tolerance)
            output_index = np.uint64(selected_count)
            new_actions[output_index], new_rows[output_index], new_rewards[output_index] = (
                actions[choice],
                row,
                reward,
            )
            selected_count, state_max_length = selected_count + 1, max(state_max_length, row_length)
            new_indptr[np.uint64(selected_count)] = entry_count
        if selected_count == first_choice and offsets[state] < offsets[state + 1]:
            return INVALID_COUNT, 0
        if is_absorbing:
            selected_count, entry_count = first_choice, first_entry
        else:
            max_length = max(max_length, state_max_length)
        new_offsets[state + 1] = selected_count
    return selected_count, max_length


def _is_self_loop(matrix: CSRMatrix, row: int, state: int, tolerance: float) -> bool:
    probability_sum = 0.0
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        is_sparse = len(matrix.indices) > 0
        if (matrix.indices[entry] if is_sparse else entry - matrix.indptr[row]) == state:
            probability_sum += matrix.data[entry] if matrix.data[entry] >= 0 else math.inf
        elif is_sparse or matrix.data[entry] != 0:
            return False
    return abs(probability_sum - 1) <= tolerance


@CompiledKernel
def _copy_rows(
    start: int,
    stop: int,
    rows: Indices,
    source: CSRMatrix,
    destination: CSRMatrix,
    column_count: int,
    tolerance: float,
    flags: Mask,
) -> None:
    """Write the normalized `rows` of `source` to `destination[start:stop]`, and set `flags`."""
    is_valid, is_rescaled = True, False
    for row in range(np.uint32(start), np.uint32(stop)):
        source_offset, offset = source.indptr[rows[row]], destination.indptr[row]
        row_length, probability_sum = destination.indptr[row + 1] - offset, 0.0
        if len(source.indices):
            for i in range(row_length):
                destination.indices[offset + i] = column = source.indices[source_offset + i]
                destination.data[offset + i] = probability = source.data[source_offset + i]
                probability_sum += probability
                is_valid &= (probability > 0) & (column < column_count)
        else:
            entries = source.data[source_offset : source_offset + row_length]
            probability_sum = _copy_dense_row(
                entries, destination.data[offset : offset + row_length]
            )
        if not abs(probability_sum - 1) <= row_length * UNIT_ROUNDOFF:
            is_valid, is_rescaled = is_valid & (abs(probability_sum - 1) <= tolerance), True
            for i in range(row_length):
                destination.data[offset + i] /= probability_sum
    if not is_valid:  # other threads share the flags, so they are only ever set
        flags[INVALID_ROW_FLAG_INDEX] = True
    if is_rescaled:
        flags[RESCALED_ROW_FLAG_INDEX] = True


@reassociate_sums
def _copy_dense_row(source: Vector, destination: Vector) -> float:
    """Copy `source` to `destination` and return the sum, or inf if an entry is negative."""
    probability_sum = 0.0
    for i in range(len(source)):
        destination[i] = probability = source[i]
        probability_sum += math.inf if probability < 0 else probability
    return probability_sum
