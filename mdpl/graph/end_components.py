"""Maximal end components: the largest state sets in which some policy can remain forever.

Every recurrent class of every policy lies inside one. The decomposition alternately removes the
choices that leave their strongly connected component (SCC) and those that enter a closed set.
"""

from dataclasses import dataclass
from functools import partial
from math import isqrt

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    broadcast_to_choices,
    flatten_distributions,
    get_source_states,
    restrict_choices,
    unfold_factors,
    unfold_transitions,
)
from mdpl.graph.components import decompose, find_components, find_internal_choices
from mdpl.linalg.arrays import Indices, Mask, Vector, reduce_segments
from mdpl.linalg.sparse import to_kernel_indices
from mdpl.support.jit import PassKernel

NO_COMPONENT = -1


@dataclass(frozen=True, eq=False)
class EndComponents:
    component_of_state: Indices  # a component identifier, or NO_COMPONENT
    choice_mask: Mask  # the choices whose successors all lie in their state's component

    @property
    def state_mask(self) -> Mask:
        return np.not_equal(self.component_of_state, NO_COMPONENT)

    def expand_to_components(self, state_mask: Mask) -> Mask:
        """Return the mask of the states of every component that intersects `state_mask`."""
        intersection_mask = np.zeros(len(self.component_of_state) + 1, dtype=bool)
        intersection_mask[self.component_of_state[state_mask & self.state_mask]] = True
        return intersection_mask[self.component_of_state]

    def compute_component_maxima(self, values: Vector) -> Vector:
        """Return, per state, the maximum of `values` over its component; −inf if it has none."""
        maxima = np.full(len(self.component_of_state) + 1, -np.inf)
        np.maximum.at(maxima, self.component_of_state[self.state_mask], values[self.state_mask])
        return maxima[self.component_of_state]

    def get_first_component(self, state_mask: Mask) -> Mask:
        """Return the mask of the states of the first component that intersects `state_mask`."""
        component = self.component_of_state[np.argmax(state_mask & self.state_mask)]
        member_mask: Mask = self.component_of_state == component
        return member_mask


def find_end_components(mdp: SparseMDP, choice_mask: Mask | None = None) -> EndComponents:
    """Return the maximal end components of the choices in `choice_mask` (default: all)."""
    if choice_mask is None:
        compute_components = partial(find_end_components, mdp, find_candidate_choices(mdp)[0])
        return mdp.cache.get_or_compute(find_end_components, compute_components)
    component_mask = np.zeros(mdp.choice_count, dtype=bool)
    if choice_mask.any():
        restricted_mdp = unfold_transitions(restrict_choices(mdp, choice_mask))
        active_mask, max_set_size = np.ones(restricted_mdp.choice_count, dtype=bool), 1
        pending_mask = np.diff(restricted_mdp.predecessor_matrix.indptr) > 0
        while True:
            _remove_choices_into_closed_sets(
                restricted_mdp, active_mask, pending_mask, max_set_size
            )
            if not active_mask.any():
                break
            scc_of_state = find_components(restricted_mdp, active_mask).component_of_state
            leaving_mask = active_mask & _find_leaving_choices(restricted_mdp, scc_of_state)
            if not leaving_mask.any():
                component_mask[choice_mask] = active_mask[: np.count_nonzero(choice_mask)]
                if restricted_mdp.state_count > mdp.state_count:
                    _, scc_of_state = np.unique(
                        scc_of_state[: mdp.state_count], return_inverse=True
                    )
                state_mask = get_source_states(mdp, component_mask)
                components = np.where(state_mask, scc_of_state, NO_COMPONENT)
                return EndComponents(components, component_mask)
            active_mask &= ~leaving_mask
            pending_mask = get_source_states(restricted_mdp, leaving_mask)
            # A chain of small closed sets would take one iteration each, so the limit grows.
            max_set_size = min(3 * max_set_size, 2 * isqrt(mdp.state_count))
    return EndComponents(np.full(mdp.state_count, NO_COMPONENT), component_mask)


def find_candidate_choices(mdp: SparseMDP) -> tuple[Mask, bool]:
    """Return the mask of the choices of `mdp` that cannot leave their SCC.

    Also return whether a nonterminal SCC is closed. Every end component consists of such choices.
    The result is cached with the transitions.
    """

    def compute_candidates() -> tuple[Mask, bool]:
        if mdp.is_factored:
            internal_mask, has_closed_component = find_candidate_choices(unfold_factors(mdp))
            return internal_mask[: mdp.choice_count], has_closed_component
        flat_mdp = flatten_distributions(mdp)
        internal_mask, has_closed_component = find_internal_choices(flat_mdp, decompose(mdp))
        if flat_mdp.state_count > mdp.state_count:  # a choice leads to its distribution's own state
            choice_mask, distribution_mask = np.split(internal_mask, [mdp.choice_count])
            internal_mask = choice_mask & broadcast_to_choices(mdp, distribution_mask)
        return internal_mask, has_closed_component

    return mdp.cache.get_or_compute(find_candidate_choices, compute_candidates)


def _find_leaving_choices(mdp: SparseMDP, scc_of_state: Indices) -> Mask:
    """Return the mask of the choices that have a successor in another SCC."""
    matrix = mdp.distributions
    source_scc = np.repeat(scc_of_state, np.diff(matrix.indptr[mdp.choice_offsets]))
    return reduce_segments(np.logical_or, scc_of_state[matrix.indices] != source_scc, matrix.indptr)


def _remove_choices_into_closed_sets(
    mdp: SparseMDP, active_mask: Mask, pending_mask: Mask, max_set_size: int
) -> None:
    """Clear in `active_mask` the choices that enter a closed set of ≤ `max_set_size` states.

    A set is closed if no active choice leaves it. A search starts from the `pending_mask` states,
    and from each state that loses a choice as a result.
    """
    predecessors = mdp.predecessor_matrix
    forward_graph = to_kernel_indices(mdp.choice_offsets, mdp.entry_offsets, mdp.successors)
    backward_graph = to_kernel_indices(
        predecessors.indptr, predecessors.indices, mdp.state_of_choice
    )
    stack = np.empty(mdp.state_count, dtype=np.int64)
    stack_size = int(np.count_nonzero(pending_mask))
    stack[:stack_size] = np.flatnonzero(pending_mask)
    members = np.empty(max_set_size, dtype=np.int64)
    member_mask = np.zeros(mdp.state_count, dtype=bool)
    prune_choices = _prune_choices.select_implementation(len(mdp.successors))
    prune_choices(
        forward_graph,
        backward_graph,
        active_mask,
        pending_mask,
        stack,
        stack_size,
        members,
        member_mask,
    )


@PassKernel
def _prune_choices(
    forward_graph: tuple[Indices, ...],
    backward_graph: tuple[Indices, ...],
    active_mask: Mask,
    pending_mask: Mask,
    stack: Indices,
    stack_size: int,
    members: Indices,
    member_mask: Mask,
) -> None:
    indptr, incoming_choices, state_of_choice = backward_graph
    while stack_size:
        stack_size -= 1
        root = stack[stack_size]
        pending_mask[root] = False
        member_count, is_closed = _collect_closure(
            forward_graph, active_mask, root, members, member_mask
        )
        for index in range(member_count if is_closed else 0):
            member = members[index]
            for entry in range(indptr[member], indptr[member + 1]):
                choice = incoming_choices[entry]
                state = state_of_choice[choice]
                if active_mask[choice] and not member_mask[state]:
                    active_mask[choice] = False
                    if not pending_mask[state]:
                        pending_mask[state] = True
                        stack[stack_size] = state
                        stack_size += 1
        for index in range(member_count):
            member_mask[members[index]] = False


def _collect_closure(
    forward_graph: tuple[Indices, ...],
    active_mask: Mask,
    root: int,
    members: Indices,
    member_mask: Mask,
) -> tuple[int, bool]:
    """Fill `members` with the states reachable from `root` by `active_mask` choices.

    Return their count, and whether `members` had the capacity for all of them.
    """
    choice_offsets, indptr, successors = forward_graph
    members[0], member_mask[root] = root, True
    member_count, head = 1, 0
    while head < member_count:
        state = members[head]
        head += 1
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            if not active_mask[choice]:
                continue
            for entry in range(indptr[choice], indptr[choice + 1]):
                successor = successors[entry]
                if not member_mask[successor]:
                    if member_count == len(members):
                        return member_count, False
                    members[member_count], member_mask[successor] = successor, True
                    member_count += 1
    return member_count, True
