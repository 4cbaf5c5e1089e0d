"""Matches the states and choices of two sweep points by name."""

from dataclasses import dataclass

import numpy as np

from mdpl.core.analysis_results import ChoiceLayout
from mdpl.core.choice_matching import ChoiceKeys, match_choices, match_names
from mdpl.core.names import Family, NameList, Names
from mdpl.linalg.arrays import Indices, Mask, compute_segment_ids, reduce_segments


@dataclass(frozen=True, eq=False)
class Matching:
    """For each state and choice of a target point, its index in a source point, or NO_MATCH.

    Both are None if the points have the same states and choices.
    """

    states: Indices | None = None
    choices: Indices | None = None

    @property
    def is_identity(self) -> bool:
        return self.choices is None

    def get_source_states(self, states: Indices) -> Indices:
        return states if self.states is None else self.states[states]

    def transfer_mask(self, source_mask: Mask, source: ChoiceLayout, target: ChoiceLayout) -> Mask:
        """Map the choice mask `source_mask` from the layout `source` to `target`.

        In a state that has no choice in `source`, all choices are set.
        """
        if self.states is None or self.choices is None:
            return source_mask
        is_new = np.append(np.diff(source.choice_offsets) == 0, True)[self.states]
        new_mask = np.repeat(is_new, np.diff(target.choice_offsets))
        mask: Mask = np.append(source_mask, False)[self.choices] | new_mask
        return mask


def match_points(source: ChoiceLayout, target: ChoiceLayout) -> Matching:
    if (
        _has_same_names(source.states, target.states)
        and _has_same_names(source.actions, target.actions)
        and np.array_equal(source.choice_offsets, target.choice_offsets)
        and np.array_equal(source.action_of_choice, target.action_of_choice)
    ):
        return Matching()
    states, actions = (
        np.arange(len(names))
        if _has_same_names(names, other_names)
        else match_names(names, other_names)
        for names, other_names in ((target.states, source.states), (target.actions, source.actions))
    )
    return Matching(states, match_choices(_get_keys(target), _get_keys(source), states, actions))


def find_states_with_choice(point: ChoiceLayout, choice_mask: Mask) -> Mask:
    return reduce_segments(np.logical_or, choice_mask, point.choice_offsets)


def _get_keys(layout: ChoiceLayout) -> ChoiceKeys:
    return compute_segment_ids(layout.choice_offsets), layout.action_of_choice


def _has_same_names(left: Names, right: Names) -> bool:
    has_same_count = len(left.blocks) == len(right.blocks)
    return has_same_count and all(map(_is_same_block, left.blocks, right.blocks, strict=True))


def _is_same_block(left: Family | NameList, right: Family | NameList) -> bool:
    """Return whether the name blocks `left` and `right` are equal, without formatting them."""
    if isinstance(left, NameList) or isinstance(right, NameList):
        return getattr(left, "names", None) == getattr(right, "names", None)
    return left is right or (
        left.name == right.name
        and len(left.parameters) == len(right.parameters)
        and all(
            first.symbols == second.symbols and np.array_equal(first.values, second.values)
            for first, second in zip(left.parameters, right.parameters, strict=True)
        )
    )
