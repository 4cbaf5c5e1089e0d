"""Strongly connected components (SCCs), in reverse topological order."""

from dataclasses import dataclass

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import flatten_distributions
from mdpl.linalg.arrays import Indices, Mask, compute_offsets, compute_segment_ids
from mdpl.linalg.sparse import to_kernel_indices, view_unsigned
from mdpl.support.jit import PassKernel

DIRECTION_SAMPLE_SIZE = 32  # states
MAX_SURVIVAL_RATE = 0.9  # of the states of an SCC in one pass, for another pass to follow


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The SCCs of a graph. No edge leads to a later component.

    Within a component, states are in depth-first postorder, so only back edges lead to later ones.
    """

    order: Indices  # component i is order[offsets[i]:offsets[i + 1]]
    offsets: Indices
    inverse_order: Indices  # per state, its index in `order`
    back_edge_count: int  # excluding self-loops
    has_self_loop: bool
    max_component_size: int  # in states
    max_entry_count: int  # in the rows of one component

    @property
    def component_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def component_of_state(self) -> Indices:
        return compute_segment_ids(self.offsets)[self.inverse_order]

    def to_kernel_view(self) -> tuple[Indices, ...]:
        """Return `order`, `offsets` and `inverse_order`, to pass to a kernel."""
        return (
            view_unsigned(self.order),
            view_unsigned(self.offsets),
            view_unsigned(self.inverse_order),
        )

    def get_states(self, component: int) -> Indices:
        return self.order[self.offsets[component] : self.offsets[component + 1]]


def decompose(mdp: SparseMDP) -> Decomposition:
    """Return the SCCs of `flatten_distributions(mdp)`. They are cached with the transitions."""
    return mdp.cache.get_or_compute(decompose, lambda: find_components(flatten_distributions(mdp)))


def find_components(mdp: SparseMDP, choice_mask: Mask | None = None) -> Decomposition:
    """Return the SCCs of the choices in `choice_mask`. `mdp` must have no shared distribution."""
    indptr, successors, _ = mdp.distributions
    if choice_mask is not None:
        row_lengths = mdp.distributions.row_lengths
        indptr = compute_offsets(row_lengths * choice_mask)
        successors = successors[choice_mask.repeat(row_lengths)]
    indptr, successors = to_kernel_indices(indptr[mdp.choice_offsets], successors)
    state_count = mdp.state_count
    search_labels, offsets = np.zeros(state_count, np.uint32), np.zeros(state_count + 1, np.int32)
    order, stack = np.empty((2, state_count), np.uint32)
    path = np.empty((state_count, 3), indptr.dtype)
    search = _search_depth_first.select_implementation(len(successors) + state_count)
    component_count, back_edge_count, self_loop_count, max_component_size, max_entry_count = search(
        indptr, successors, search_labels, path, stack, order, offsets
    )
    search_labels -= 2 * state_count + 2
    return Decomposition(
        order.view(np.int32),
        offsets[: component_count + 1],
        search_labels.view(np.int32),
        back_edge_count,
        self_loop_count > 0,
        max_component_size,
        max_entry_count,
    )


def find_internal_choices(mdp: SparseMDP, decomposition: Decomposition) -> tuple[Mask, bool]:
    """Return the mask of the choices of `mdp` that may lie in an end component.

    None of them can leave its SCC in `decomposition`.

    Also return whether a nonterminal SCC has no exit. No distribution of `mdp` may be shared.
    """
    internal_mask = np.zeros(mdp.choice_count, dtype=bool)
    if not decomposition.back_edge_count and not decomposition.has_self_loop:
        return internal_mask, False
    graph = to_kernel_indices(mdp.choice_offsets, mdp.entry_offsets, mdp.successors)
    components = to_kernel_indices(decomposition.order, decomposition.offsets)
    mark_choices = _mark_internal_choices.select_implementation(mdp.entry_count + mdp.state_count)
    active_mask = np.zeros(mdp.state_count, dtype=bool)
    closed_count = mark_choices(
        graph, components, decomposition.has_self_loop, active_mask, internal_mask
    )
    return internal_mask, closed_count > 0


def _has_later_successors(indptr: Indices, successors: Indices) -> bool:
    """Return whether most sampled edges of the CSR graph `indptr`, `successors` lead forward.

    An edge leads forward if its successor has a higher index than its source.
    """
    forward_edge_surplus = 0
    for state in range(0, len(indptr) - 1, len(indptr) // DIRECTION_SAMPLE_SIZE + 1):
        for entry in range(indptr[state], indptr[state + 1]):
            forward_edge_surplus += 1 if successors[entry] > state else -1
    return forward_edge_surplus > 0


@PassKernel
def _search_depth_first(
    indptr: Indices,
    successors: Indices,
    search_labels: Indices,
    path: Indices,
    stack: Indices,
    order: Indices,
    offsets: Indices,
) -> tuple[int, int, int, int, int]:
    """Write the SCCs of the graph `indptr`, `successors` to `order` and `offsets` (Tarjan).

    Return the component, back-edge and self-loop counts, and the maximum state and entry counts
    of a component.

    `search_labels[s]` is 0 for an unvisited state s, odd on `path`, and even on `stack`; half the
    label is the low link. Once s is in `order`, the label is 2 n + 2 plus its index there.
    """
    state_count, is_descending = len(search_labels), _has_later_successors(indptr, successors)
    component_count = back_edge_count = self_loop_count = ordered_count = stack_size = 0
    max_component_size, max_entry_count = 1, 0
    for index in range(state_count):
        state = state_count - 1 - index if is_descending else index
        if search_labels[state]:
            continue
        depth, next_label = 0, 5
        search_labels[state] = own_label = low_label = 3
        entry = int(indptr[state])
        while True:
            if entry < indptr[state + 1]:
                successor = int(successors[entry])
                label = int(search_labels[successor])
                entry += 1
                if label == 0:
                    path[depth, 0], path[depth, 1], path[depth, 2] = state, entry, low_label
                    depth, state, entry = depth + 1, successor, int(indptr[successor])
                    search_labels[state] = own_label = low_label = next_label
                    next_label += 2
                elif successor == state:
                    self_loop_count += 1
                elif label < 2 * state_count + 2:
                    back_edge_count += label & 1
                    low_label = min(low_label, label | 1)
                continue
            stack[stack_size], search_labels[state] = state, low_label - 1
            stack_size += 1
            if low_label == own_label:
                component_size, entry_count = _pop_component(
                    indptr, stack, stack_size, search_labels, order, ordered_count
                )
                max_component_size, max_entry_count = (
                    max(max_component_size, component_size),
                    max(max_entry_count, entry_count),
                )
                stack_size, ordered_count = (
                    stack_size - component_size,
                    ordered_count + component_size,
                )
                component_count += 1
                offsets[component_count] = ordered_count
            if depth == 0:
                break
            depth -= 1
            state, entry = int(path[depth, 0]), int(path[depth, 1])
            own_label = int(search_labels[state])
            low_label = min(low_label, int(path[depth, 2]))
    return component_count, back_edge_count, self_loop_count, max_component_size, max_entry_count


def _pop_component(
    indptr: Indices,
    stack: Indices,
    stack_size: int,
    search_labels: Indices,
    order: Indices,
    ordered_count: int,
) -> tuple[int, int]:
    """Append to `order` the component on top of `stack`. Return its state and entry counts."""
    first_index, root_label, entry_count = stack_size - 1, search_labels[stack[stack_size - 1]], 0
    while first_index and search_labels[stack[first_index - 1]] >= root_label:
        first_index -= 1
    for index in range(stack_size - first_index):
        order[ordered_count + index] = state = stack[first_index + index]
        search_labels[state] = 2 * len(search_labels) + 2 + ordered_count + index
        entry_count += int(np.int64(indptr[state + 1] - indptr[state]))
    return stack_size - first_index, entry_count


@PassKernel
def _mark_internal_choices(
    graph: tuple[Indices, ...],
    components: tuple[Indices, ...],
    has_self_loop: bool,
    active_mask: Mask,
    internal_mask: Mask,
) -> int:
    """Mark in `internal_mask` the choices of `graph` that stay within their SCC of `components`.

    Return the number of closed nonterminal components.

    A state is active while it is in the current component and has an internal choice. Postorder
    passes repeat while the fraction of states that remain active is below `MAX_SURVIVAL_RATE`.
    """
    (order, offsets), closed_count = components, 0
    for component in range(len(offsets) - 1):
        start, stop = offsets[component], offsets[component + 1]
        if stop - start == 1 and not has_self_loop:
            continue
        for index in range(start, stop):
            active_mask[order[index]] = True
        previous_count, is_first_pass = 1.0 * (stop - start), True
        while True:
            active_count, has_exit = 0.0, False
            for index in range(start, stop):
                state = order[index]
                if active_mask[state]:
                    has_exit |= _update_state(graph, state, active_mask, internal_mask)
                    active_count += active_mask[state]
            closed_count += is_first_pass and active_count > 0 and not has_exit
            if not 0 < active_count < MAX_SURVIVAL_RATE * previous_count:
                break
            previous_count, is_first_pass = active_count, False
        for index in range(start, stop):
            active_mask[order[index]] = False
    return closed_count


def _update_state(
    graph: tuple[Indices, ...], state: int, active_mask: Mask, internal_mask: Mask
) -> bool:
    """Mark the choices of `state` that stay in `active_mask`. Return whether one exits."""
    choice_offsets, indptr, successors = graph
    is_active, has_exit = False, False
    for choice in range(choice_offsets[state], choice_offsets[state + 1]):
        is_internal = True
        for entry in range(indptr[choice], indptr[choice + 1]):
            if not active_mask[successors[entry]]:
                is_internal = False
        internal_mask[choice] = is_internal
        is_active, has_exit = is_active or is_internal, has_exit or not is_internal
    active_mask[state] = is_active
    return has_exit
