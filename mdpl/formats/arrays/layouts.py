"""Inference of the axis order of a transition array, from its shape and its sums."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array

from mdpl.core import invariants
from mdpl.core.model import CHANCE_ACTION
from mdpl.formats.transition_list import NO_SUCCESSOR, TransitionList, create_transition_list
from mdpl.linalg.arrays import Indices, Numbers, compute_offsets, reduce_segments
from mdpl.support import limits
from mdpl.support.errors import ModelError, create_unknown_value_error
from mdpl.support.messages import Option, Text

FLOAT32_SUM_TOLERANCE = 1e-5
SUM_TOLERANCE = 0.02  # only identifies a structure: ModelBuilder validates the sums
NEXT_STATES = "next-states"  # (S, A) indices of a deterministic model
UNORIENTED = "unoriented"  # the layout of square matrices whose rows may be the next states
AXES_OF_LAYOUT = {
    "pymdptoolbox": ("A", "S", "S'"),
    "quantecon": ("S", "A", "S'"),
    "mdptoolbox": ("S", "S'", "A"),
    "mdptoolbox-transposed": ("S'", "S", "A"),
    "pymdptoolbox-transposed": ("A", "S'", "S"),
    "quantecon-transposed": ("S'", "A", "S"),
}
TABLE_WIDTHS = range(3, 8)  # the column counts of an array that may be a table of transitions
LAYOUTS = (*AXES_OF_LAYOUT, NEXT_STATES)
# No library uses these, so they are inferred only if no other layout fits.
RARE_LAYOUTS = ("pymdptoolbox-transposed", "quantecon-transposed")


class Cells(NamedTuple):
    """The size of a three-dimensional array, and the coordinates of its nonzero entries."""

    state_count: int
    action_count: int
    coordinates: tuple[Indices, Indices, Indices]  # state, action, next state


def validate_file_layout(layout: str | None) -> None:
    if layout is not None and layout not in LAYOUTS:
        raise create_unknown_value_error("layout", layout, LAYOUTS)


def is_transposed(layout: str | None) -> bool:
    return (layout or "").endswith("-transposed")


def get_sum_tolerance(dtype: np.dtype[np.generic]) -> float:
    is_low_precision = dtype.kind == "f" and dtype.itemsize < 8
    return FLOAT32_SUM_TOLERANCE if is_low_precision else invariants.PROBABILITY_SUM_TOLERANCE


def split_axes(array: coo_array, layout: str) -> Cells | None:
    """Return the cells of `array` in `layout`, or None if its shape does not fit.

    A two-dimensional `array` has the action axis merged with an adjacent state axis.
    """
    axes, shape, coordinates = AXES_OF_LAYOUT[layout], list(array.shape), list(array.coords)
    if len(shape) == 2 and min(shape):
        if layout.startswith("mdptoolbox"):  # MATLAB writes the matrices side by side
            axes = axes[0], "A", axes[1]
        merged_axis = int(layout.startswith("mdptoolbox") or layout == "quantecon-transposed")
        state_count = shape[1 - merged_axis]
        if shape[merged_axis] % state_count:
            return None
        axis_lengths = [
            shape[merged_axis] // state_count if a == "A" else state_count for a in axes
        ]
        indices = np.divmod(coordinates[merged_axis], axis_lengths[merged_axis + 1])
        coordinates[merged_axis : merged_axis + 1] = indices
        shape = axis_lengths
    if len(shape) != 3:
        return None
    state_axis, action_axis, next_state_axis = map(axes.index, ("S", "A", "S'"))
    cells = coordinates[state_axis], coordinates[action_axis], coordinates[next_state_axis]
    return (
        Cells(shape[state_axis], shape[action_axis], cells)
        if shape[state_axis] == shape[next_state_axis]
        else None
    )


def read_transition_array(
    array: coo_array, name: str, layout: str | None, index_base: int = 0
) -> TransitionList:
    """Convert `array` to transitions. A `layout` of None is inferred, or raises ModelError."""
    limits.check_size(max(array.shape), limits.MAX_CHOICES, "entries along an axis")
    if layout == NEXT_STATES or (layout is None and _is_next_state_table(array, name)):
        return _read_next_states(array, name, index_base)
    if array.ndim == 2 and array.shape[0] == array.shape[1]:
        entries = array.coords[0], np.full(array.nnz, CHANCE_ACTION), array.coords[1]
        markov_chain = _create_transitions(array, Cells(array.shape[0], 0, entries), UNORIENTED)
        return orient_matrices(markov_chain.add_description("a matrix"), layout)
    candidates = [
        _create_transitions(array, cells, candidate)
        for candidate in ([layout] if layout else AXES_OF_LAYOUT)
        if (cells := split_axes(array, candidate))
    ]
    if not candidates:
        expected_shape = (
            _format_layout(layout) if layout else "a shape such as (A, S, S) or (S × A, S)"
        )
        raise ModelError(
            f"{name} has probabilities of shape {array.shape}, expected {expected_shape}"
        )
    transitions = _select_candidate(candidates, name) if len(candidates) > 1 else candidates[0]
    array_description = "a matrix that stacks" if array.ndim == 2 else "an array with"
    return transitions.add_description(
        f"{array_description} the axes {_format_layout(str(transitions.layout))}"
    )


def is_transition_table(array: Numbers, name: str) -> bool:
    """Return whether the matrix `array` has a row per transition, beginning with two indices.

    Raise ModelError if `array` is also valid in the layout NEXT_STATES.
    """
    row_count, column_count = array.shape
    if not row_count or column_count not in TABLE_WIDTHS:
        return False
    is_integer = np.isfinite(array) & (array == array.round())
    is_stochastic = ((array >= 0) & (array <= 1)).all() and max(array.shape) % min(array.shape) == 0
    if is_stochastic or not is_integer[:, :2].all():
        return False
    if not is_integer.all():
        return True
    # The rows of a table repeat its states, and cover most of its state-action pairs.
    state_count, action_count = (len(np.unique(keys)) for keys in array.T[:2])
    if not 1 < state_count < row_count or state_count * action_count > 2 * row_count:
        return False
    if ((array >= -1) & (array <= row_count)).all():
        raise ModelError(
            f"{name} has either a row per transition, or the next state of each state and action",
            hint=t"number the columns, as in {Option('columns', 'state=1,action=2,next_state=3')},"
            t" or pass {Option('layout', NEXT_STATES)}",
        )
    return True


def orient_matrices(transitions: TransitionList, layout: str | None) -> TransitionList:
    """Transpose UNORIENTED `transitions` for a transposed `layout`, or if only columns sum to 1."""
    if transitions.layout != UNORIENTED:
        return transitions
    transpose = replace(transitions, state=transitions.next_state, next_state=transitions.state)
    is_invalid = layout is None and _compute_valid_fraction(transitions) < 1
    if is_transposed(layout) or (is_invalid and _compute_valid_fraction(transpose) == 1):
        transpose = replace(transpose, layout="pymdptoolbox-transposed")
        return transpose.add_description("columns are states, and rows are next states")
    return replace(transitions, layout="pymdptoolbox")


def _create_transitions(array: coo_array, cells: Cells, layout: str) -> TransitionList:
    limits.check_size(cells.action_count, limits.MAX_ACTION_NAMES, "distinct actions")
    names = range(cells.state_count), range(cells.action_count)
    transitions = create_transition_list(*names, cells.coordinates, array.data.astype(float))
    tolerance = get_sum_tolerance(array.dtype)
    return replace(transitions, layout=layout, is_stacked=array.ndim == 2, tolerance=tolerance)


def _select_candidate(candidates: list[TransitionList], name: str) -> TransitionList:
    """Return the candidate whose rows all sum to 1, or raise ModelError if several differ.

    If none of `candidates` is valid, return the candidate with the most valid rows, so that
    ModelBuilder reports its error.
    """
    valid_fractions = list(map(_compute_valid_fraction, candidates))
    if max(valid_fractions) < 1:
        return candidates[int(np.argmax(valid_fractions))]
    candidates = [
        c for c, fraction in zip(candidates, valid_fractions, strict=True) if fraction == 1
    ]
    candidates = [c for c in candidates if c.layout not in RARE_LAYOUTS] or candidates
    first_indices, *other_indices = ((c.state, c.action, c.next_state) for c in candidates)
    if all(np.array_equal(first_indices, indices) for indices in other_indices):
        return candidates[0]
    raise create_layout_error(name, [str(candidate.layout) for candidate in candidates])


def create_layout_error(name: str, layouts: list[str]) -> ModelError:
    hint: Text = "pass"
    for index, layout in enumerate(layouts):
        option = Option("layout", layout)
        hint = t"{hint}{', or' * bool(index)} {option} for {_format_layout(layout)}"
    return ModelError(f"the probabilities of {name} are valid in {len(layouts)} layouts", hint=hint)


def _compute_valid_fraction(transitions: TransitionList) -> float:
    """Return the fraction of the choices in `transitions` whose probabilities sum to 1."""
    keys = transitions.compute_choice_keys()
    order = np.argsort(keys, kind="stable")
    offsets = compute_offsets(np.unique(keys, return_counts=True)[1])
    probabilities = transitions.probability[order].clip(-2, 2)
    sums = reduce_segments(np.add, probabilities, offsets)
    invalid_mask = invariants.classify_sums(probabilities, offsets, sums, transitions.tolerance)[0]
    return 1 - int(invalid_mask.sum()) / max(1, len(sums))


def _format_layout(layout: str) -> str:
    is_table = layout == NEXT_STATES
    return "(S, A) of next states" if is_table else f"({', '.join(AXES_OF_LAYOUT[layout])})"


def _is_next_state_table(array: coo_array, name: str) -> bool:
    values = array.data
    if array.ndim != 2 or not np.isfinite(values).all() or (values.astype(float) % 1).any():
        return False
    if (values != 1).any():
        return True
    is_matrix = max(array.shape) % max(1, min(array.shape)) == 0
    if array.shape == (2, 2) and array.dtype.kind in "iu" and (array.sum(axis=1) == 1).all():
        raise create_layout_error(name, ["pymdptoolbox", NEXT_STATES])
    return not is_matrix


def _read_next_states(array: coo_array, name: str, index_base: int) -> TransitionList:
    """Read `array` as the next-state index of each state and action; -1 ends the episode."""
    if array.ndim != 2:
        raise ModelError(f"{name} has the shape {array.shape}, expected (S, A) for next states")
    state_count, action_count = array.shape
    limits.check_size(state_count * action_count, limits.MAX_CHOICES, "state-action pairs")
    values: Numbers = array.toarray().ravel()
    first_index = 0 if (values == 0).any() else 1 if (values == state_count).any() else index_base
    states = range(first_index, state_count + first_index)
    if (is_invalid := (values != -1) & ~np.isin(values, np.arange(first_index, states.stop))).any():
        raise ModelError(
            f"{name} has the next state {values[is_invalid][0]:g},"
            f" expected an integer from {first_index} to {states.stop - 1:,},"
            " or -1 to end the episode"
        )
    next_state = np.where(values == -1, NO_SUCCESSOR, values.astype(np.int64) - first_index)
    cells = *np.divmod(np.arange(len(values)), max(1, action_count)), next_state
    transitions = create_transition_list(states, range(action_count), cells, np.ones(len(values)))
    return replace(transitions, layout="quantecon").add_description(
        f"the next state of each state and action, counted from {first_index}"
    )
