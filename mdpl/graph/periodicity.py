"""The cyclic classes of a periodic model, such as the weeks of a seasonal one.

With period d, every transition leads from class k to class (k + 1) mod d.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import get_distribution_indices
from mdpl.graph.search import UNREACHED, search_breadth_first
from mdpl.linalg.arrays import Indices
from mdpl.linalg.factored import FactoredMatrix, to_factored

OPERATIONS_PER_STEP = 2_000  # of a backup, per step of the walk, which takes about as long
MIN_RETURN_COUNT = 4
SUCCESSOR_QUANTILES = 0.5, 0, 1  # one choice of entries may never leave the unreached states


class CyclicClasses(NamedTuple):
    period: int
    class_of_state: Indices


def find_cyclic_classes(mdp: SparseMDP, min_period: int) -> CyclicClasses | None:
    """Return the classes of `mdp`, or None if no period of at least `min_period` is found.

    Only a sample of the transitions is checked, so the result must serve only as a heuristic.
    """
    if mdp.terminal_mask.any():
        return None
    matrix = to_factored(mdp.transitions, mdp.state_count)
    period, state = _estimate_period(mdp, matrix, min_period)
    if period < min_period:
        return None
    levels = search_breadth_first(mdp, np.arange(mdp.state_count) == state).distance
    for quantile in SUCCESSOR_QUANTILES:
        successors = _select_successors(mdp, matrix, quantile)
        _extend_levels(levels, successors, period)
        if (levels != UNREACHED).all():
            period = int(np.gcd.reduce(levels + 1 - levels[successors], initial=period))
            return CyclicClasses(period, levels % period) if period >= min_period else None
    return None


def _extend_levels(levels: Indices, successors: Indices, period: int) -> None:
    """Assign `levels` to the unreached states that `successors` lead to reached ones."""
    step_count = 1  # to `successors`, by pointer doubling
    while (is_unreached := levels == UNREACHED).any() and step_count <= 2 * len(levels):
        states = np.flatnonzero(is_unreached & ~is_unreached[successors])
        levels[states] = (levels[successors[states]] - step_count) % period
        successors, step_count = successors[successors], 2 * step_count


def _estimate_period(mdp: SparseMDP, matrix: FactoredMatrix, min_period: int) -> tuple[int, int]:
    """Return the gcd of the return times of a quasirandom walk, or 0; and its last state."""
    layers, offsets = matrix.layers, matrix.factor_offsets
    last_visits: dict[int, int] = {}
    state = period = return_count = 0
    for step in range((mdp.entry_count + mdp.choice_count) // OPERATIONS_PER_STEP):
        if state in last_visits:
            period, return_count = math.gcd(period, step - last_visits[state]), return_count + 1
            if period < min_period or return_count == 4 * MIN_RETURN_COUNT:
                break
        last_visits[state] = step
        row = _select_index(mdp.choice_offsets, state, step * math.sqrt(2))
        row = row if mdp.distribution_of_choice is None else mdp.distribution_of_choice.item(row)
        state = offsets[-1] + row
        for layer, offset in zip(reversed(layers), reversed(offsets), strict=True):
            if state >= offset:
                state = layer.indices.item(
                    _select_index(layer.indptr, state - offset, step * math.e)
                )
    return period * (return_count >= MIN_RETURN_COUNT), state


def _select_index(offsets: Indices, segment: int, quantile: float) -> int:
    """Return the index at the fractional part of `quantile` within `segment` of `offsets`."""
    start, stop = offsets[segment : segment + 2].tolist()
    return int(start + quantile % 1 * (stop - start))


def _select_successors(mdp: SparseMDP, matrix: FactoredMatrix, quantile: float) -> Indices:
    """Return a successor of each state's first choice, by the entry at `quantile` of each row."""
    successors = np.arange(mdp.state_count)
    for layer in matrix.layers:
        entries = layer.indptr[:-1] + (quantile * (layer.row_lengths - 1)).astype(int)
        successors = np.append(successors, successors[layer.indices[entries]])
    rows = get_distribution_indices(mdp, mdp.choice_offsets[:-1])
    selected_successors: Indices = successors[matrix.factor_offsets[-1] + rows]
    return selected_successors
