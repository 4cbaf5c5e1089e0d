"""Breadth-first search, and one-step queries. Shared distributions are never expanded."""

from copy import copy
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    broadcast_to_choices,
    get_distribution_indices,
    pad_mask,
    select_first_choices,
    unfold_factors,
)
from mdpl.linalg.arrays import NO_INDICES, Indices, Mask, Numbers, gather_segment_indices
from mdpl.linalg.factored import FactoredMatrix, to_factored
from mdpl.linalg.sparse import to_kernel_indices
from mdpl.support.jit import PassKernel

type SearchDirection = Literal["forward", "backward"]

UNREACHED = -1


@dataclass(frozen=True, eq=False)
class SearchResult:
    # Per state: transitions on a shortest path, or UNREACHED. An unbounded search of a factored MDP
    # gives ranks instead, which decrease along a shortest path, but possibly by more than 1.
    distance: Indices
    order: Indices  # the reached states, by increasing distance

    @property
    def reached_mask(self) -> Mask:
        return np.not_equal(self.distance, UNREACHED)


def search_breadth_first(
    mdp: SparseMDP,
    source_mask: Mask,
    direction: SearchDirection = "forward",
    *,
    choice_mask: Mask | None = None,
    max_depth: int | None = None,
) -> SearchResult:
    """Find the states reachable from `source_mask` (forward) or that can reach them (backward).

    Paths use only the choices in `choice_mask`, and have at most `max_depth` transitions.
    """
    if not source_mask.any():
        return SearchResult(np.full(mdp.state_count, UNREACHED, np.int32), np.zeros(0, np.int32))
    if mdp.is_factored and max_depth is None:
        return _search_factors(mdp, source_mask, direction, choice_mask)
    distance = np.where(source_mask, 0, UNREACHED).astype(np.int32)
    order = np.empty(mdp.state_count, dtype=np.int32)
    source_count = int(np.count_nonzero(source_mask))
    order[:source_count] = np.flatnonzero(source_mask)
    if choice_mask is None:
        choice_mask = np.ones(mdp.choice_count, dtype=bool)
    max_depth = mdp.state_count if max_depth is None else min(max_depth, mdp.state_count)
    # An unshared distribution is visited through one choice only, so it needs no flag.
    is_shared = mdp.distribution_of_choice is not None
    visited_mask = np.zeros(mdp.distribution_count if is_shared else 0, dtype=bool)
    operation_count = _estimate_operations(mdp, source_count, max_depth)
    if direction == "forward":
        kernel = _search_forward.select_implementation(operation_count)
        arrays = _get_forward_arrays(mdp)
    else:
        kernel = _search_backward.select_implementation(operation_count)
        arrays = _build_backward_arrays(mdp)
    arrays = to_kernel_indices(*arrays)
    reached_count = kernel(
        arrays, choice_mask, visited_mask, distance, order, source_count, max_depth
    )
    return SearchResult(distance, order[:reached_count])


def _search_factors(
    mdp: SparseMDP, source_mask: Mask, direction: SearchDirection, choice_mask: Mask | None
) -> SearchResult:
    """Search the factored `mdp` breadth-first from `source_mask`, keeping it factored.

    Each returned distance is the rank of the state's distance in the unfolded MDP.
    """
    unfolded_mdp = unfold_factors(mdp)
    if choice_mask is not None:
        choice_mask = pad_mask(choice_mask, unfolded_mdp.choice_count, True)
    source_mask = pad_mask(source_mask, unfolded_mdp.state_count, False)
    search = search_breadth_first(unfolded_mdp, source_mask, direction, choice_mask=choice_mask)
    order = search.order[search.order < mdp.state_count]
    distance = np.full(mdp.state_count, UNREACHED, dtype=np.int32)
    distance[order] = np.cumsum(np.diff(search.distance[order], prepend=0) > 0)
    return SearchResult(distance, order)


_terminal_searches: WeakKeyDictionary[SparseMDP, SearchResult] = WeakKeyDictionary()


def search_from_terminal_states(mdp: SparseMDP) -> SearchResult:
    """Search `mdp` backward from its terminal states, and cache the result for its lifetime."""
    if mdp not in _terminal_searches:
        # Searching a shallow copy frees its predecessor matrix, which solving rarely needs again.
        _terminal_searches[mdp] = search_breadth_first(copy(mdp), mdp.terminal_mask, "backward")
    return _terminal_searches[mdp]


def select_choices_toward(
    mdp: SparseMDP, search: SearchResult, choice_mask: Mask | None = None
) -> Indices:
    """Select a choice per state that can reduce its distance in the backward `search`.

    A source or unreached state gets `NO_CHOICE`. Among the candidates in `choice_mask`, the lowest
    expected distance is selected, since another candidate can take exponentially many steps.
    """
    distance = np.where(search.reached_mask, search.distance, mdp.state_count)
    matrix = to_factored(mdp.transitions, mdp.state_count)
    min_distance = matrix.reduce_paths(np.minimum, distance)
    candidate_mask = broadcast_to_choices(mdp, min_distance) < search.distance[mdp.state_of_choice]
    if choice_mask is not None:
        candidate_mask &= choice_mask
    expected_distance = _compute_float_expectation(mdp, distance)
    choice_scores = np.where(candidate_mask, -expected_distance, -np.inf)
    is_best = choice_scores == mdp.max_by_state(choice_scores)[mdp.state_of_choice]
    return select_first_choices(mdp, candidate_mask & is_best)


def find_successors(mdp: SparseMDP, states: Indices) -> Indices:
    """Return the sorted, distinct successors of `states`, without a pass over the whole MDP."""
    choices = gather_segment_indices(mdp.choice_offsets, states)
    rows = np.unique(get_distribution_indices(mdp, choices))
    indptr, successors, _ = mdp.distributions
    return np.unique(successors[gather_segment_indices(indptr, rows)])


def get_choice_successors(mdp: SparseMDP, choice: int) -> Indices:
    """Return the successors of `choice` in stored order, which may contain duplicates."""
    return mdp.take_distributions(np.array([choice])).indices


def find_choices_into(mdp: SparseMDP, state_mask: Mask) -> Mask:
    """Return the mask of the choices that have a successor in `state_mask`."""
    if isinstance(matrix := mdp.transitions, FactoredMatrix):  # its products could underflow
        return broadcast_to_choices(mdp, matrix.reduce_paths(np.logical_or, state_mask))
    return _compute_float_expectation(mdp, state_mask) > 0


def _compute_float_expectation(mdp: SparseMDP, values: Numbers) -> Numbers:
    if mdp.is_exact:
        return broadcast_to_choices(mdp, mdp.distribution_matrix @ values.astype(float))
    return mdp.compute_expectation(values.astype(float))


def _estimate_operations(mdp: SparseMDP, source_count: int, max_depth: int) -> float:
    """Estimate the edges of `mdp` visited from `source_count` states within `max_depth` steps."""
    entry_count = len(mdp.successors)
    if mdp.distribution_of_choice is not None:
        entry_count += mdp.choice_count
    if max_depth >= entry_count.bit_length():
        return entry_count
    mean_degree = max(entry_count / max(mdp.state_count, 1), 2.0)
    return min(entry_count, source_count * mean_degree**max_depth)


def _get_forward_arrays(mdp: SparseMDP) -> tuple[Indices, ...]:
    indptr, successors, _ = mdp.distributions
    rows = mdp.distribution_of_choice
    return mdp.choice_offsets, NO_INDICES if rows is None else rows, indptr, successors


def _build_backward_arrays(mdp: SparseMDP) -> tuple[Indices, ...]:
    predecessors, sharing_matrix = mdp.predecessor_matrix, mdp.sharing_matrix
    offsets, choices = (NO_INDICES, NO_INDICES) if sharing_matrix is None else sharing_matrix[:2]
    return predecessors.indptr, predecessors.indices, offsets, choices, mdp.state_of_choice


@PassKernel
def _search_forward(
    arrays: tuple[Indices, ...],
    choice_mask: Mask,
    visited_mask: Mask,
    distance: Indices,
    queue: Indices,
    tail: int,
    max_depth: int,
) -> int:
    """Search successors breadth-first from `queue[:tail]`, filling `distance` up to `max_depth`.

    Return the number of reached states.
    """
    choice_offsets, distribution_of_choice, indptr, successors = arrays
    head, is_shared = 0, len(visited_mask) > 0
    while head < tail < len(queue) and distance[queue[head]] < max_depth:
        state = queue[head]
        head += 1
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            if not choice_mask[choice]:
                continue
            row = choice
            if is_shared:
                row = distribution_of_choice[choice]
                if visited_mask[row]:
                    continue
                visited_mask[row] = True
            for entry in range(indptr[row], indptr[row + 1]):
                successor = successors[entry]
                if distance[successor] == UNREACHED:
                    distance[successor], queue[tail] = distance[state] + 1, successor
                    tail += 1
    return tail


@PassKernel
def _search_backward(
    arrays: tuple[Indices, ...],
    choice_mask: Mask,
    visited_mask: Mask,
    distance: Indices,
    queue: Indices,
    tail: int,
    max_depth: int,
) -> int:
    """Search predecessors breadth-first from `queue[:tail]`, filling `distance` up to `max_depth`.

    Return the number of reached states.
    """
    indptr, rows, sharing_offsets, sharing_choices, state_of_choice = arrays
    head, is_shared = 0, len(visited_mask) > 0
    while head < tail < len(queue) and distance[queue[head]] < max_depth:
        successor = queue[head]
        head += 1
        for entry in range(indptr[successor], indptr[successor + 1]):
            row = rows[entry]
            if not is_shared:
                state = state_of_choice[row]
                if distance[state] == UNREACHED and choice_mask[row]:
                    distance[state], queue[tail] = distance[successor] + 1, state
                    tail += 1
            elif not visited_mask[row]:
                visited_mask[row] = True
                for index in range(sharing_offsets[row], sharing_offsets[row + 1]):
                    choice = sharing_choices[index]
                    state = state_of_choice[choice]
                    if distance[state] == UNREACHED and choice_mask[choice]:
                        distance[state], queue[tail] = distance[successor] + 1, state
                        tail += 1
    return tail
