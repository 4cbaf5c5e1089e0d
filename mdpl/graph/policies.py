"""Deterministic policies, as one selected choice per state."""

from collections.abc import Callable

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import make_choice_mask, select_first_choices
from mdpl.graph.end_components import find_end_components
from mdpl.graph.search import SearchResult, search_breadth_first, select_choices_toward
from mdpl.linalg.arrays import Indices, Mask


def lift_choices(selected_choices: Indices, choice_mask: Mask) -> Indices:
    """Map `selected_choices` from `restrict_choices(mdp, choice_mask)` to `mdp`."""
    lifted_choices: Indices = np.append(np.flatnonzero(choice_mask), NO_CHOICE)[selected_choices]
    return lifted_choices


def select_first_proper_choices(
    mdp: SparseMDP, choice_mask: Mask, target_mask: Mask, search: SearchResult | None = None
) -> Indices:
    """Return each state's first choice in `choice_mask`, unless that never reaches `target_mask`.

    Such states move toward the target, if they can. `search` is the backward search from the target
    within `choice_mask`, if the caller has it.
    """

    def select_fallback_choices() -> Indices:
        result = search or search_breadth_first(
            mdp, target_mask, "backward", choice_mask=choice_mask
        )
        return select_choices_toward(mdp, result, choice_mask)

    first_choices = select_first_choices(mdp, choice_mask)
    return break_cycles(mdp, first_choices, target_mask, select_fallback_choices)


def break_cycles(
    mdp: SparseMDP,
    selected_choices: Indices,
    target_mask: Mask,
    select_fallback_choices: Callable[[], Indices],
) -> Indices:
    """Return `selected_choices`, with fallback choices where it cannot reach `target_mask`.

    Its recurrent classes are replaced first, since the states that lead to them may then keep
    their choices.
    """
    choice_mask = make_choice_mask(mdp, selected_choices)
    search = search_breadth_first(mdp, target_mask, "backward", choice_mask=choice_mask)
    if (search.reached_mask | (selected_choices == NO_CHOICE)).all():
        return selected_choices
    fallback_choices = select_fallback_choices()
    choice_mask &= ~search.reached_mask[mdp.state_of_choice]
    recurrent_mask = find_end_components(mdp, choice_mask).state_mask
    selected_choices = np.where(recurrent_mask, fallback_choices, selected_choices)
    choice_mask = make_choice_mask(mdp, selected_choices)
    search = search_breadth_first(mdp, search.reached_mask, "backward", choice_mask=choice_mask)
    return np.where(search.reached_mask, selected_choices, fallback_choices)
