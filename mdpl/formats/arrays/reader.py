"""Conversion of the arrays of pymdptoolbox and QuantEcon to a model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array, vstack

from mdpl.core import invariants, validators
from mdpl.core.batches import ChoiceBatch, compute_choice_offsets
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.core.objective import Direction, PartialObjective
from mdpl.formats.arrays.batch_copy import INVALID_COUNT, ArrayChoices, copy_batch, copy_valid_model
from mdpl.formats.arrays.labeled_arrays import ArrayInput, LabelAligner
from mdpl.formats.arrays.layouts import get_sum_tolerance
from mdpl.formats.attributes import parse_objective
from mdpl.formats.keyed_rewards import add_rewards
from mdpl.formats.transition_list import create_transition_list, is_valid_index
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Number,
    Numbers,
    compute_segment_ids,
    reduce_segments,
)
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.sparse import JIT_MIN_ENTRIES, CSRMatrix, view_unsigned
from mdpl.support import limits
from mdpl.support.errors import ModelError, OptionError, create_unknown_value_error
from mdpl.support.jit import CompiledKernel, is_numba_loaded

type Matrix = Any  # a two-dimensional NumPy array, or a SciPy matrix in CSR format
type ParsedArrays = tuple[ArrayChoices, Matrix | None, int]  # R if it is like P; the action count
type Layout = Literal["pymdptoolbox", "quantecon"]

NO_OBJECTIVE = PartialObjective()
LAYOUT_SHAPES = {"pymdptoolbox": "(A, S, S)", "quantecon": "(S, A, S)"}
# A NumPy array stays dense if a sample of its rows is, unless it is too small to load numba for.
MIN_DENSITY, SAMPLE_ROW_COUNT, MIN_DENSE_ENTRIES = 0.25, 8, 10_000


def from_arrays(
    P: ArrayInput,
    R: ArrayInput,
    *,
    layout: Layout = "pymdptoolbox",
    state_of_row: ArrayLike | None = None,
    action_of_row: ArrayLike | None = None,
    states: Iterable[object] | None = None,
    actions: Iterable[object] | None = None,
    gamma: Number | None = None,
) -> Model:
    """Build a model from a copy of the transition probabilities `P` and the rewards `R`.

    P is (A, S, S) or a list of A sparse matrices, or (S, A, S) with `layout="quantecon"`; R is
    (S,), (S, A), or shaped like P. With `state_of_row`, P is (pairs, S), and R is (pairs,) or
    shaped like P. A reward that is -inf or masked, or a row of zeros, marks an unavailable action.
    `states` and `actions` are names, by which pandas objects are aligned.
    """
    validate_layout(layout)
    aligner = LabelAligner(states, actions)
    is_pair_form = state_of_row is not None
    axes = "row" if is_pair_form else "state" if layout == "pymdptoolbox" else "action", "state"
    P = aligner.align_array(P, "P", axes, 0)
    has_matrices = isinstance(R, list | tuple) and len(R) and getattr(R[0], "ndim", 0) == 2
    reward_axes = axes if is_pair_form or has_matrices else ("state", "action")
    R = aligner.align_array(R, "R", reward_axes, -np.inf)
    if state_of_row is not None:
        state_of_row = aligner.align_array(state_of_row, "`state_of_row`", ("row", "row"), -1)
        action_of_row = aligner.align_array(action_of_row, "`action_of_row`", ("row", "row"), -1)
        choices, entry_rewards, action_count = _read_pair_form(P, R, state_of_row, action_of_row)
    elif action_of_row is None:
        choices, entry_rewards, action_count = _read_product_form(P, R, layout)
    else:
        raise OptionError("`action_of_row` requires `state_of_row`")
    state_names = _create_names(aligner.names["state"], len(choices.offsets) - 1, "state")
    action_names = _create_names(aligner.names["action"], action_count, "action")
    objective = NO_OBJECTIVE if gamma is None else parse_objective({"gamma": gamma})
    if entry_rewards is None and (
        model := copy_valid_model(choices, state_names, action_names, objective)
    ):
        return model
    return _build_model(_create_batch(choices, entry_rewards), state_names, action_names, objective)


def validate_layout(layout: str) -> None:
    if str(layout) not in LAYOUT_SHAPES:
        raise create_unknown_value_error("layout", str(layout), LAYOUT_SHAPES)


def _read_product_form(P: ArrayInput, R: ArrayInput, layout: Layout) -> ParsedArrays:
    """Read a three-dimensional `P`, which has a distribution for every state and action."""
    matrix, shape = _stack_matrices(P, "P")
    action_count, state_count = shape[:2] if layout == "pymdptoolbox" else shape[1::-1]
    if shape[2] != state_count:
        other_layout = "quantecon" if layout == "pymdptoolbox" else "pymdptoolbox"
        hint = f'for {LAYOUT_SHAPES[other_layout]}, pass layout="{other_layout}"'
        raise ModelError(
            f"P must have the shape {LAYOUT_SHAPES[layout]}, got {shape}",
            hint=hint if shape[2] == action_count else None,
        )
    pair_shape, rewards, entry_rewards = (state_count, action_count), np.zeros(0), None
    if _is_sparse_list(R) or (R := convert_to_dense(R, "R")).ndim == 3:
        entry_rewards, reward_shape = _stack_matrices(R, "R")
    else:
        rewards, reward_shape = R.repeat(action_count) if R.ndim == 1 else R.ravel(), R.shape
    if reward_shape not in (pair_shape, (state_count,), shape):
        raise ModelError(
            f"R must have the shape {(state_count,)}, {pair_shape} or {shape}, got {reward_shape}",
            hint="these give one reward per state, per state-action pair, or per transition",
        )
    offsets = np.arange(state_count + 1, dtype=np.int32) * np.int32(action_count)
    actions, rows = np.empty(pair_shape, np.int32), None
    actions[:] = np.arange(action_count)
    if layout == "pymdptoolbox":
        rows = np.arange(actions.size, dtype=np.int32).reshape(shape[:2]).T.ravel()
    choices = _create_choices(offsets, actions.ravel(), rows, matrix, rewards)
    return choices, entry_rewards, action_count if state_count else 0


def _read_pair_form(
    P: ArrayInput, R: ArrayInput, state_of_row: ArrayLike, action_of_row: ArrayLike | None
) -> ParsedArrays:
    """Read a `P` with one row per state-action pair, in any order."""
    matrix = _convert_to_matrix(P, "P")
    rewards = _convert_to_matrix(R, "R") if _is_sparse(R) else convert_to_dense(R, "R")
    pair_count, state_count = matrix.shape
    if rewards.shape not in ((pair_count,), matrix.shape):
        expected_shapes = f"{(pair_count,)} or {matrix.shape}"
        raise ModelError(f"R must have the shape {expected_shapes}, got {rewards.shape}")
    pair_arguments = state_of_row, action_of_row, pair_count, state_count
    offsets, actions, rows, action_count = _index_sorted_pairs(*pair_arguments) or _sort_pairs(
        *pair_arguments
    )
    if rewards.ndim == 2:
        return _create_choices(offsets, actions, rows, matrix, np.zeros(0)), rewards, action_count
    rewards = rewards if rows is None else rewards[rows]
    return _create_choices(offsets, actions, rows, matrix, rewards), None, action_count


def _sort_pairs(
    state_of_row: ArrayLike, action_of_row: ArrayLike | None, pair_count: int, state_count: int
) -> tuple[Indices, Indices, Indices | None, int]:
    """Return the `offsets`, `actions` and `rows` of `ArrayChoices`, and the action count."""
    states, actions = convert_indices(state_of_row, "state_of_row", pair_count, state_count), None
    if action_of_row is not None:
        actions = convert_indices(action_of_row, "action_of_row", pair_count, limits.MAX_STATES)
    rows = None
    if (states[1:] < states[:-1]).any():
        rows = np.argsort(states, kind="stable").astype(np.int32)
        states, actions = states[rows], None if actions is None else actions[rows]
    offsets = compute_choice_offsets(states, state_count)
    if actions is None:
        actions = np.arange(pair_count, dtype=np.int32) - offsets[states]
    else:
        _reject_duplicate_pairs(states, actions)
    return offsets, actions, rows, int(actions.max(initial=-1)) + 1


def _index_sorted_pairs(
    state_of_row: ArrayLike, action_of_row: ArrayLike | None, pair_count: int, state_count: int
) -> tuple[Indices, Indices, None, int] | None:
    """Return the result of `_sort_pairs` in one pass, if the pairs are valid and sorted."""
    if not (is_numba_loaded() or pair_count > JIT_MIN_ENTRIES):
        return None
    columns = []
    for column in (state_of_row,) if action_of_row is None else (state_of_row, action_of_row):
        if not isinstance(column, np.ndarray) or column.shape != (pair_count,):
            return None
        if column.dtype != np.int64 and column.dtype != np.int32:
            return None
        columns.append(view_unsigned(column))
    offsets, actions = np.empty(state_count + 1, np.int32), np.empty(pair_count, np.int32)
    input_actions = columns[0][:0] if action_of_row is None else columns[1]
    action_count = _index_pairs.compiled(columns[0], input_actions, offsets, actions)
    is_valid = 0 <= action_count <= limits.MAX_STATES
    return (offsets, actions, None, action_count) if is_valid else None


@CompiledKernel
def _index_pairs(
    states: Indices, input_actions: Indices, offsets: Indices, actions: Indices
) -> int:
    """Fill `offsets` and `actions`; return the action count, or INVALID_COUNT if unsorted."""
    state, action, max_action = -1, -1, -1
    for i in range(len(states)):
        next_state = int(np.int64(states[i]))
        if not max(state, 0) <= next_state < len(offsets) - 1:
            return INVALID_COUNT
        while state < next_state:
            state, action = state + 1, -1
            offsets[np.uint64(state)] = i
        next_action = int(np.int64(input_actions[i])) if len(input_actions) else action + 1
        if next_action <= action:
            return INVALID_COUNT
        actions[i] = action = next_action
        max_action = max(max_action, action)
    for empty_state in range(state + 1, len(offsets)):
        offsets[empty_state] = len(states)
    return max_action + 1


def _create_choices(
    offsets: Indices, actions: Indices, rows: Indices | None, matrix: Matrix, rewards: Numbers
) -> ArrayChoices:
    transitions: CSRMatrix | DenseMatrix
    if isinstance(matrix, np.ndarray):
        transitions = DenseMatrix(np.ascontiguousarray(matrix, float))
        if matrix.size < MIN_DENSE_ENTRIES or _estimate_density(matrix) < MIN_DENSITY:
            transitions = transitions.to_csr()
    else:
        transitions = CSRMatrix(matrix.indptr, matrix.indices, np.asarray(matrix.data, float))
    rewards, tolerance = np.ascontiguousarray(rewards, float), get_sum_tolerance(matrix.dtype)
    return ArrayChoices(offsets, actions, rows, transitions, rewards, tolerance)


def _estimate_density(array: Numbers) -> float:
    sample = array[:: len(array) // SAMPLE_ROW_COUNT + 1]
    return int(np.count_nonzero(sample != 0)) / sample.size


def _create_batch(choices: ArrayChoices, entry_rewards: Matrix | None) -> ChoiceBatch:
    """Return an unshared batch of `choices`, which may share memory with the caller's arrays."""
    matrix, rewards, column_count = choices.matrix, choices.rewards, len(choices.offsets) - 1
    matrix = matrix.to_csr() if isinstance(matrix, DenseMatrix) else matrix
    # SciPy does not check column indices, and kernels would read out of bounds. In the unsigned
    # view, a negative index exceeds `column_count`.
    if matrix.entry_count and view_unsigned(matrix.indices).max() >= column_count:
        raise ModelError(f"P has a column index outside the range 0 to {column_count - 1:,}")
    if matrix.row_lengths.min(initial=0) < 0:
        raise ModelError(
            f"the `indptr` of P must not decrease, got row length {matrix.row_lengths.min():,}"
        )
    if entry_rewards is not None and matrix.entry_count:
        entries = compute_segment_ids(matrix.indptr), matrix.indices
        rewards = np.asarray(entry_rewards[entries], dtype=float).ravel()
    batch = ChoiceBatch(
        choice_offsets=choices.offsets,
        action_of_choice=choices.actions,
        distributions=matrix,
        rewards=rewards,
        has_choice_rewards=entry_rewards is None,
        distribution_of_choice=choices.rows,
        tolerance=choices.tolerance,
    )
    return batch if choices.rows is None else batch.select_choices(np.arange(batch.choice_count))


def _build_model(
    batch: ChoiceBatch, states: Names, actions: Names, objective: PartialObjective
) -> Model:
    try:
        builder = ModelBuilder(states, actions)
        builder.add_choices(copy_batch(batch, states))
        return builder.build_model(default_objective=objective)
    except ModelError:  # validation rejects a row of zeros, so valid input needs no search for one
        indptr, _, probabilities = batch.distributions
        if not (empty_mask := ~reduce_segments(np.logical_or, probabilities != 0, indptr)).any():
            raise
    return _build_with_empty_rows(batch, empty_mask, states, actions, objective)


def _build_with_empty_rows(
    batch: ChoiceBatch, empty_mask: Mask, states: Names, actions: Names, objective: PartialObjective
) -> Model:
    """Build a model without the choices in `empty_mask`. A state with no choice is terminal."""
    keys = {"state": batch.state_of_choice, "action": batch.action_of_choice}
    row_lengths = batch.distributions.row_lengths
    cells = *(indices.repeat(row_lengths) for indices in keys.values()), batch.distributions.indices
    transitions = replace(
        create_transition_list(list(states), list(actions), cells, batch.distributions.data),
        objective=objective,
        tolerance=batch.tolerance,
        directions=frozenset({Direction.MAXIMIZE}),
    )
    if not batch.has_choice_rewards:
        return replace(transitions, reward=batch.rewards).build_model("P")
    rewards = np.where(empty_mask & transitions.has_transitions[keys["state"]], 0, batch.rewards)
    return add_rewards(transitions, keys, rewards, Direction.MAXIMIZE).build_model("P")


def _stack_matrices(arrays: ArrayInput, name: str) -> tuple[Matrix, tuple[int, ...]]:
    """Return the vertically stacked matrices of `arrays`, and the original 3-D shape."""
    if _is_sparse_list(arrays):
        matrices = [csr_array(_convert_to_matrix(matrix, name)) for matrix in arrays]
        if len(shapes := {matrix.shape for matrix in matrices}) > 1:
            raise ModelError(
                f"the matrices of {name} differ in shape: {min(shapes)}, {max(shapes)}"
            )
        return vstack(matrices, format="csr"), (len(matrices), *matrices[0].shape)
    tensor: ArrayInput = arrays if _is_sparse(arrays) else convert_to_dense(arrays, name)
    if len(shape := tensor.shape) != 3:
        hint = "a matrix with one row per state-action pair requires `state_of_row`"
        raise ModelError(f"{name} must have 3 dimensions, got the shape {shape}", hint=hint)
    return _convert_to_matrix(tensor.reshape(shape[0] * shape[1], shape[2]), name), shape


def _is_sparse(array: ArrayInput) -> bool:
    return hasattr(array, "tocsr")


def _is_sparse_list(arrays: ArrayInput) -> bool:
    if isinstance(arrays, np.ndarray) and arrays.dtype == object:
        arrays = arrays.tolist()
    return isinstance(arrays, list | tuple) and any(map(_is_sparse, arrays))


def _convert_to_matrix(array: ArrayInput, name: str) -> Matrix:
    array = array if _is_sparse(array) else convert_to_dense(array, name)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise ModelError(
            f"{name} must be a matrix of real numbers,"
            f" got the shape {array.shape} and dtype {array.dtype}"
        )
    row_count, column_count = array.shape
    limits.check_size(row_count, limits.MAX_CHOICES, "state-action pairs")
    limits.check_size(column_count, limits.MAX_STATES, "states")
    is_csr = getattr(array, "format", None) == "csr" and len(array.indptr) == row_count + 1
    if isinstance(array, np.ndarray) or (
        is_csr and array.indptr[-1] == len(array.indices) == len(array.data)
    ):
        return array
    return csr_array(array)


def convert_to_dense(array: ArrayInput, name: str) -> Numbers:
    try:
        numbers = np.asarray(array.toarray() if hasattr(array, "toarray") else array)
        if numbers.dtype.kind in "biufO":
            return numbers if numbers.dtype == np.float32 else numbers.astype(float, copy=False)
    except ValueError, TypeError, OverflowError:
        pass
    expected = "an array of real numbers, with rows of equal length"
    raise validators.create_value_error(name, expected, array)


def convert_indices(array: ArrayLike, name: str, expected_length: int, upper_bound: int) -> Indices:
    """Return `array` as int32; require `expected_length` integers in [0, `upper_bound`)."""
    is_integer = isinstance(array, np.ndarray) and array.dtype.kind in "iu"
    values = np.asarray(array) if is_integer else convert_to_dense(array, f"`{name}`")
    if values.shape != (expected_length,):
        raise ModelError(f"`{name}` must have the shape {(expected_length,)}, got {values.shape}")
    if is_integer and values.min(initial=0) >= 0 and values.max(initial=0) < upper_bound:
        return values.astype(np.int32)
    if not (is_valid := is_valid_index(values, upper_bound)).all():
        expected = f"integers from 0 to {upper_bound - 1:,}"
        raise ModelError(f"`{name}` must contain {expected}, got {values[~is_valid][0]:g}")
    return values.astype(np.int32)


def _reject_duplicate_pairs(states: Indices, actions: Indices) -> None:
    keys = np.sort(states.astype(np.int64) << 32 | actions, kind="stable")
    if (duplicates := keys[1:][keys[1:] == keys[:-1]]).size:
        state, action = divmod(int(duplicates[0]), 2**32)
        choice = invariants.format_choice(str(state), str(action))
        raise ModelError(f"{choice} has more than one row in P")


def _create_names(values: Iterable[object] | None, name_count: int, kind: str) -> Names:
    """Return `values` as `name_count` names of `kind`; if `values` is None, the indices."""
    if values is None:
        return Names.from_sequence(range(name_count))
    if (
        not np.iterable(values)
        or len(names := validators.validate_names(values, kind)) != name_count
    ):
        raise validators.create_value_error(f"`{kind}s`", f"a list of {name_count:,} names", values)
    return Names.from_sequence(names)
