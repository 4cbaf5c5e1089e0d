"""On-the-fly search for the states reachable from `start`, without enumerating the others.

An iteration costs about the same for one state as for thousands. A search with a small frontier
therefore also expands predicted states speculatively, and keeps only those that the frontier
reaches.
"""

from collections import deque

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import breadth_first_order

from mdpl.compiler.distribution_batch import ExpandedStates, concatenate_states, create_empty_batch
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.columns import CHUNK_SIZE
from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.factoring.factorizer import Factorizer
from mdpl.compiler.state_expansion import StateExpander
from mdpl.compiler.state_space import StateSpace
from mdpl.linalg.arrays import Indices, Mask, Numbers, compute_offsets, gather_segment_indices
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support import limits, progress

SPECULATION_INTERVAL = 32  # iterations between speculations, while they fail
MAX_PERIOD = 500  # states in a repeating pattern of strides
MIN_LOOKAHEAD = 256  # predicted states
MAX_SPECULATIVE_ENTRIES = 50_000_000
HASH_MODULUS = 161_803_403  # a prime, so that typical strides between states do not collide
ITERATION_COST_ENTRIES = 20_000  # the overhead of an iteration, in entries built in the same time


class _VisitedSet:
    """A set of state indices: sorted runs, with a hash bitmap that avoids most searches."""

    def __init__(self, state_count: int) -> None:
        self._sorted_runs: list[Numbers] = []
        self._bitmap = np.zeros(min(state_count, HASH_MODULUS), dtype=bool)
        self._is_collision_free = state_count <= HASH_MODULUS
        self.size = 0

    def find_unvisited_states(self, states: Numbers) -> Numbers:
        """Return the sorted, distinct `states` that are not in the set."""
        if self._is_collision_free:
            return _sort_unique_states(states[~self._bitmap[states]])
        states = _sort_unique_states(states)
        is_new = ~self._bitmap[self._hash_states(states)]
        unresolved_indices = np.flatnonzero(~is_new)
        for sorted_run in reversed(self._sorted_runs):
            queries = states[unresolved_indices]
            is_absent = sorted_run[sorted_run.searchsorted(queries, side="right") - 1] != queries
            unresolved_indices = unresolved_indices[is_absent]
        is_new[unresolved_indices] = True
        return states[is_new]

    def add_states(self, states: Numbers) -> None:
        """Add `states`, which must be a result of `find_unvisited_states`."""
        self.size += len(states)
        self._bitmap[self._hash_states(states)] = True
        while self._sorted_runs and len(self._sorted_runs[-1]) <= 2 * len(states):
            states = np.sort(np.concatenate([self._sorted_runs.pop(), states]), kind="stable")
        self._sorted_runs += [states] if len(states) else []

    def _hash_states(self, states: Numbers) -> Numbers:
        if self._is_collision_free:
            return states
        return (states % HASH_MODULUS).astype(np.int64, copy=False)

    def to_sorted_array(self) -> Numbers:
        states = np.concatenate([np.zeros(0, dtype=np.int32), *self._sorted_runs])
        return np.sort(states, kind="stable")


def _sort_unique_states(states: Numbers) -> Numbers:
    """Return the sorted, distinct `states`, several times faster than `np.unique`."""
    states = np.sort(states)
    return states.compress(np.append(True, states[1:] != states[:-1])[: len(states)])


class ReachabilitySearch:
    def __init__(self, context: CompilationContext, state_space: StateSpace) -> None:
        self._context, self._state_space = context, state_space
        is_cached = state_space.dtype is not np.object_
        self._factorizer = Factorizer(context, state_space.state_count if is_cached else None)
        self._expander = StateExpander(context, state_space, factorizer=self._factorizer)
        self._visited = _VisitedSet(self._state_space.state_count)
        self._queue: deque[Numbers] = deque()
        self._history: Numbers = np.zeros(0, dtype=self._state_space.dtype)  # recently expanded
        self._iteration_count = self._entry_count = 0
        self._next_speculation = SPECULATION_INTERVAL
        self._lookahead = MIN_LOOKAHEAD

    def find_reachable_states(self, initial_states: Numbers) -> Numbers:
        """Return the sorted indices of the states reachable from `initial_states`."""
        self._enqueue_states(initial_states)
        while self._queue:
            self._run_iteration(self._queue.popleft())
            progress.report_progress("Searching", self._visited.size)
            self._check_limits()
        return self._state_space.filter_states(self._context, self._visited.to_sorted_array())

    def _check_limits(self) -> None:
        self._context.budget.check_limit("states", self._visited.size)
        if self._iteration_count > (limit := limits.scale_limit(limits.MAX_SEARCH_ITERATIONS)):
            message = f"the search for reachable states exceeds {limit:,} iterations"
            raise LimitExceededError(message)
        if self._state_space.dtype is np.object_:
            limit = limits.scale_limit(limits.MAX_BIGINT_STATES)
            if self._visited.size > limit:
                message = f"more than {limit:,} states are reachable among over 2^62 combinations"
                raise LimitExceededError(message)

    def _enqueue_states(self, states: Numbers) -> None:
        states = self._visited.find_unvisited_states(self._select_states(states))
        self._visited.add_states(states)
        self._queue += (states[i : i + CHUNK_SIZE] for i in range(0, len(states), CHUNK_SIZE))

    def _select_states(self, indices: Numbers) -> Numbers:
        """Return the state indices in `indices`, dropping the indices of `DrawCache` nodes."""
        if not self._factorizer.cache:
            return indices
        return indices[indices < self._state_space.state_count].astype(self._state_space.dtype)

    def _run_iteration(self, frontier: Numbers) -> None:
        self._iteration_count += 1
        if self._iteration_count >= self._next_speculation and not self._queue:
            self._next_speculation = self._iteration_count + SPECULATION_INTERVAL
            predicted_states = self._predict_states()
            if len(predicted_states) and self._try_speculation(frontier, predicted_states):
                return
        self._record_history(frontier)
        _, expanded_states, nodes = self._expand_states(frontier)
        successors = expanded_states.transitions.distributions.indices
        successors = np.append(successors, nodes.indices) if nodes.entry_count else successors
        self._entry_count += len(successors)
        self._enqueue_states(successors)

    def _record_history(self, states: Numbers) -> None:
        self._history = np.append(self._history, states)[-3 * MAX_PERIOD :]

    def _expand_states(self, states: Numbers) -> tuple[Numbers, ExpandedStates, CSRMatrix]:
        """Return the members among `states`, their choices, and the `DrawCache` nodes reached."""
        states = self._state_space.filter_states(self._context, states)
        try:
            batches = list(self._expander.expand_states(self._state_space.group_by_family(states)))
        finally:
            cache = self._factorizer.cache
            no_nodes = create_empty_batch(self._context, 0).distributions
            nodes = cache.pop_nodes() if cache else no_nodes
        return states, batches[0] if len(batches) == 1 else concatenate_states(batches), nodes

    def _predict_states(self) -> Numbers:
        """Return unvisited states to expand speculatively: all, or an extrapolated subset."""
        state_count = self._state_space.state_count
        cost_per_state = 5 + self._entry_count // self._visited.size
        elapsed_cost = self._iteration_count * ITERATION_COST_ENTRIES
        if state_count * cost_per_state < min(elapsed_cost, MAX_SPECULATIVE_ENTRIES):
            predicted_states = np.arange(state_count)
        else:
            prediction_count = min(self._lookahead, MAX_SPECULATIVE_ENTRIES // 8 // cost_per_state)
            predicted_states = _extrapolate_history(self._history, prediction_count)
            is_state = (predicted_states >= 0) & (predicted_states < state_count)
            predicted_states = predicted_states[is_state]
        return self._visited.find_unvisited_states(predicted_states.astype(self._state_space.dtype))

    def _try_speculation(self, frontier: Numbers, predicted_states: Numbers) -> bool:
        """Expand `frontier` and `predicted_states`, and visit those that `frontier` reaches.

        Return False, with the budget rolled back, if the expansion exceeds a limit.
        """
        candidates = np.sort(np.concatenate([frontier, predicted_states]))
        try:
            with self._context.budget.begin_transaction():
                states, expanded_states, nodes = self._expand_states(candidates)
        except LimitExceededError:
            self._next_speculation = 2 * self._iteration_count
            return False
        indptr, successors, _ = expanded_states.transitions.expand_distributions().distributions
        offsets = indptr[compute_offsets(expanded_states.choice_counts)]
        if nodes.row_count:  # they are vertices of the subgraph too
            states = np.append(states, self._state_space.state_count + np.arange(nodes.row_count))
            offsets = np.append(offsets, len(successors) + nodes.indptr[1:])
            successors = np.append(successors, nodes.indices)
        order = _search_subgraph(states, offsets, successors, np.isin(states, frontier))
        self._entry_count += int((offsets[order + 1] - offsets[order]).sum())
        reached_states = self._select_states(states[order])
        self._visited.add_states(self._visited.find_unvisited_states(reached_states))
        self._record_history(reached_states)
        self._enqueue_states(successors[gather_segment_indices(offsets, order)])
        if 4 * len(reached_states) > len(predicted_states):
            self._next_speculation = self._iteration_count + 1
            self._lookahead = min(4 * self._lookahead, 16 * CHUNK_SIZE)
        else:
            self._lookahead = max(self._lookahead // 4, MIN_LOOKAHEAD)
        return True


def _extrapolate_history(history: Numbers, prediction_count: int) -> Numbers:
    """Extrapolate `history` by about `prediction_count` states; empty if it is not periodic."""
    periods = np.arange(1, len(history) // 3 + 1)
    previous_states = history[-1 - periods]
    is_candidate = history[-1] - previous_states == previous_states - history[-1 - 2 * periods]
    for period in periods[is_candidate].tolist():
        strides = history[period:] - history[:-period]
        recent_strides = strides[-max(2 * period, SPECULATION_INTERVAL // 2) :]
        if (recent_strides[period:] == recent_strides[:-period]).all():
            multiples = np.arange(1, prediction_count // period + 3)[:, None]
            extrapolated_states: Numbers = history[-period:] + multiples * strides[-period:]
            return extrapolated_states.ravel()
    return history[:0]


def _search_subgraph(
    states: Numbers, offsets: Indices, successors: Numbers, source_mask: Mask
) -> Indices:
    """Return the indices of the `states` reachable from `source_mask` in their induced subgraph."""
    root = len(states)  # an extra node: it has an edge to each source, and absorbs other successors
    if not root:
        return offsets[:0]
    nodes = np.minimum(states.searchsorted(successors), root - 1)
    nodes = np.where(states[nodes] == successors, nodes, root)
    nodes = np.append(nodes, np.flatnonzero(source_mask))
    indptr = np.append(offsets, len(nodes)).astype(np.int32)
    shape = (root + 1, root + 1)
    graph = csr_array((np.ones(len(nodes)), nodes.astype(np.int32), indptr), shape=shape)
    return breadth_first_order(graph, root, return_predecessors=False)[1:]
