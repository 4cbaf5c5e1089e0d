"""Splits the solved points of a sweep into segments that each have one optimal policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mdpl.analysis.sweeps.matching import Matching, find_states_with_choice
from mdpl.core.analysis_results import PolicyChange, SweepPoint
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Indices, Mask

type MatchPoints = Callable[[SweepPoint, SweepPoint], Matching]
type Switch = tuple[str, str, str]  # see PolicyChange


@dataclass(eq=False)
class Segment:
    """Consecutive `points`, at all of which the choices in `persistent_mask` are greedy."""

    points: list[SweepPoint]
    persistent_mask: Mask  # per choice of the last point


def split_at_changes(
    points: Sequence[SweepPoint], match_points: MatchPoints
) -> tuple[list[Segment], list[PolicyChange]]:
    """Split the ascending `points` where a state has no remaining persistent choice.

    A persistent choice has been greedy at every point since its state's last change.
    """
    segments, changes = [Segment([points[0]], points[0].greedy)], []
    for lower_point, upper_point in pairwise(points):
        segment, matching = segments[-1], match_points(lower_point, upper_point)
        common_mask = upper_point.greedy
        if lower_point.greedy.any():  # a horizon of 0 has no decision that could change
            mask = matching.transfer_mask(segment.persistent_mask, lower_point, upper_point)
            common_mask = common_mask & mask
        changed_mask = find_changed_states(upper_point, common_mask)
        if changed_mask.any():
            switches = _list_greedy_switches(segment, upper_point, changed_mask, matching)
        else:
            changed_mask, switches = _find_cycle_switches(
                segment, upper_point, common_mask, match_points
            )
        if not switches:
            segment.points.append(upper_point)
            segment.persistent_mask = common_mask
            continue
        changes.append(PolicyChange(lower_point.setting, upper_point.setting, tuple(switches)))
        reset_mask = np.repeat(changed_mask, np.diff(upper_point.choice_offsets))
        segments.append(Segment([upper_point], common_mask | (upper_point.greedy & reset_mask)))
    return segments, changes


def find_changed_states(point: SweepPoint, choice_mask: Mask) -> Mask:
    """Return the mask of states of `point` whose greedy choices are all outside `choice_mask`."""
    has_common_choice = find_states_with_choice(point, point.greedy & choice_mask)
    return find_states_with_choice(point, point.greedy) & ~has_common_choice


def find_nonterminating_states(point: SweepPoint, choice_mask: Mask) -> Mask:
    """Return the mask of states whose value at `point` is unattainable with `choice_mask`.

    At γ = 1, a zero-reward cycle is greedy whatever its states' values, but its return is 0.
    """
    if point.greedy_mdp is None or np.array_equal(choice_mask, point.greedy):
        return np.zeros(len(point.values), dtype=bool)
    magnitudes = np.abs(point.values.astype(float))
    sources = ~((float(point.error_bound) < magnitudes) & (magnitudes < np.inf))
    mask = choice_mask[point.greedy]
    return ~search_breadth_first(
        point.greedy_mdp, sources, "backward", choice_mask=mask
    ).reached_mask


def _list_greedy_switches(
    segment: Segment, upper_point: SweepPoint, state_mask: Mask, matching: Matching
) -> list[Switch]:
    """Return (state, persistent action, greedy action at `upper_point`) for `state_mask`."""
    lower_point, states = segment.points[-1], np.flatnonzero(state_mask)
    source_states = matching.get_source_states(states)
    old_actions = _get_first_actions(lower_point, segment.persistent_mask, source_states)
    new_actions = _get_first_actions(upper_point, upper_point.greedy, states)
    return list(zip(upper_point.states.take(states), old_actions, new_actions, strict=True))


def _find_cycle_switches(
    segment: Segment, upper_point: SweepPoint, common_mask: Mask, match_points: MatchPoints
) -> tuple[Mask, list[Switch]]:
    """Return the state mask and switches where a zero-reward cycle's optimality changes.

    The change lies between `segment` and `upper_point`, among the choices in `common_mask`.
    """
    for point in (segment.points[0], segment.points[-1], upper_point):
        if point.greedy_mdp is None or not match_points(point, upper_point).is_identity:
            continue
        state_mask = find_nonterminating_states(point, common_mask)
        states = np.flatnonzero(state_mask & (point.selected_actions >= 0))
        cycle_actions = _get_first_actions(upper_point, common_mask, states)
        exit_actions = point.get_selected_actions(states)
        triples = zip(upper_point.states.take(states), cycle_actions, exit_actions, strict=True)
        switches = [
            (state, cycle_action, exit_action)
            if point is upper_point
            else (state, exit_action, cycle_action)
            for state, cycle_action, exit_action in triples
            if exit_action and exit_action != cycle_action
        ]
        if switches:
            return state_mask, switches
    return np.zeros(len(upper_point.values), dtype=bool), []


def _get_first_actions(point: SweepPoint, choice_mask: Mask, states: Indices) -> list[str]:
    """Return, for each of `states`, the action name of its first choice in `choice_mask`."""
    choices = np.flatnonzero(choice_mask)
    first_choices = choices[np.searchsorted(choices, point.choice_offsets[states])]
    return point.actions.take(point.action_of_choice[first_choices])
