"""The states that reach a target with probability exactly 0 or 1, found by graph search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    get_source_states,
    pad_mask,
    select_first_choices,
    unfold_transitions,
)
from mdpl.graph.policies import select_first_proper_choices
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Indices, Mask
from mdpl.linalg.sparse import to_kernel_indices
from mdpl.support.jit import PassKernel


@dataclass(frozen=True, eq=False)
class QualitativeResult:
    state_mask: Mask
    # Returns a policy that attains the probability from the non-target states of `state_mask`.
    select_choices: Callable[[], Indices]


def find_probability_0(mdp: SparseMDP, target_mask: Mask, *, maximize: bool) -> QualitativeResult:
    """Return the states of `mdp` that reach `target_mask` with optimal probability 0.

    The optimum is the maximum (Prob0A) if `maximize`, and otherwise the minimum (Prob0E).
    """
    if not maximize:
        return find_safe_states(mdp, target_mask)
    state_mask = ~search_breadth_first(mdp, target_mask, "backward").reached_mask
    return QualitativeResult(state_mask, partial(_select_any_choices, mdp))


def find_probability_1(mdp: SparseMDP, target_mask: Mask, *, maximize: bool) -> QualitativeResult:
    """Return the states of `mdp` that reach `target_mask` with optimal probability 1.

    The optimum is the maximum (Prob1E) if `maximize`, and otherwise the minimum (Prob1A).
    """
    choice_mask = ~target_mask[mdp.state_of_choice]
    if maximize:
        return find_almost_sure_states(mdp, target_mask, choice_mask)
    safe_mask = find_safe_states(mdp, target_mask).state_mask
    search = search_breadth_first(mdp, safe_mask, "backward", choice_mask=choice_mask)
    return QualitativeResult(~search.reached_mask, partial(_select_any_choices, mdp))


def find_safe_states(
    mdp: SparseMDP, unsafe_mask: Mask, choice_mask: Mask | None = None
) -> QualitativeResult:
    """Return the states from which a policy within `choice_mask` never enters `unsafe_mask`.

    A nonterminal state that has no such choice is unsafe too.
    """
    unfolded_mdp = unfold_transitions(mdp)
    active_mask = np.ones(unfolded_mdp.choice_count, dtype=bool)
    choice_view = active_mask[: mdp.choice_count]
    if choice_mask is not None:
        choice_view[:] = choice_mask
    unsafe_mask = unsafe_mask | ~(mdp.terminal_mask | get_source_states(mdp, choice_view))
    unsafe_mask = pad_mask(unsafe_mask, unfolded_mdp.state_count, False)
    _extend_to_attractor(unfolded_mdp, unsafe_mask, active_mask)
    safe_mask = ~unsafe_mask[: mdp.state_count]
    return QualitativeResult(safe_mask, partial(select_first_choices, mdp, choice_view))


def find_almost_sure_states(
    mdp: SparseMDP, target_mask: Mask, choice_mask: Mask, max_iterations: int | None = None
) -> QualitativeResult:
    """Return the states from which a policy within `choice_mask` almost surely hits `target_mask`.

    The targets must have no choice in `choice_mask`. If the search needs more than
    `max_iterations`, each of which takes linear time, only the targets are returned.
    """
    unfolded_mdp = unfold_transitions(mdp)
    active_mask = pad_mask(choice_mask.copy(), unfolded_mdp.choice_count, True)
    choice_view, unsafe_mask = active_mask[: mdp.choice_count], np.zeros_like(target_mask)
    searched_mdp = unfolded_mdp if unfolded_mdp.state_count == mdp.state_count else mdp
    for _ in range(max_iterations or mdp.state_count + 1):
        search = search_breadth_first(
            searched_mdp, target_mask, "backward", choice_mask=choice_view
        )
        if (search.reached_mask | unsafe_mask[: mdp.state_count]).all():
            select_choices = partial(
                select_first_proper_choices, searched_mdp, choice_view, target_mask, search
            )
            return QualitativeResult(search.reached_mask, select_choices)
        unsafe_mask = pad_mask(~search.reached_mask, unfolded_mdp.state_count, False)
        _extend_to_attractor(unfolded_mdp, unsafe_mask, active_mask)
    return QualitativeResult(target_mask, partial(_select_any_choices, mdp))


def _select_any_choices(mdp: SparseMDP) -> Indices:
    return select_first_choices(mdp, np.ones(mdp.choice_count, dtype=bool))


def _extend_to_attractor(mdp: SparseMDP, state_mask: Mask, active_mask: Mask) -> None:
    """Extend `state_mask` in place to its attractor in `mdp`.

    Choices that can enter `state_mask` are cleared in `active_mask`, and a state joins `state_mask`
    when its last active choice is cleared.
    """
    predecessors = mdp.predecessor_matrix
    graph = to_kernel_indices(
        mdp.choice_offsets, predecessors.indptr, predecessors.indices, mdp.state_of_choice
    )
    queue, next_choice = np.empty(mdp.state_count, np.uint32), graph[0][:-1].copy()
    queue_size = int(np.count_nonzero(state_mask))
    queue[:queue_size] = np.flatnonzero(state_mask)
    attract_states = _attract_states.select_implementation(mdp.entry_count if queue_size else 0)
    attract_states(graph, state_mask, active_mask, next_choice, queue, queue_size)


@PassKernel
def _attract_states(
    graph: tuple[Indices, ...],
    state_mask: Mask,
    active_mask: Mask,
    next_choice: Indices,
    queue: Indices,
    tail: int,
) -> None:
    """Extend `state_mask` to its attractor in `graph`, by a backward search from `queue[:tail]`.

    `next_choice` holds the first choice of each state that may still be in `active_mask`.
    """
    choice_offsets, indptr, incoming_choices, state_of_choice = graph
    head = 0
    while head < tail:
        successor = queue[head]
        head += 1
        for entry in range(indptr[successor], indptr[successor + 1]):
            choice = incoming_choices[entry]
            if not active_mask[choice]:
                continue
            active_mask[choice], state = False, state_of_choice[choice]
            while (
                next_choice[state] < choice_offsets[state + 1]
                and not active_mask[next_choice[state]]
            ):
                next_choice[state] += 1
            if next_choice[state] == choice_offsets[state + 1] and not state_mask[state]:
                state_mask[state], queue[tail] = True, state
                tail += 1
