"""Matches the states, actions and choices of two models by name."""

import numpy as np

from mdpl.core.model import CHANCE_ACTION
from mdpl.core.names import Names
from mdpl.linalg.arrays import Indices

NO_MATCH = -1

type ChoiceKeys = tuple[Indices, Indices]  # the state and the action of each choice


def match_names(names: Names, other_names: Names) -> Indices:
    """Return the index in `other_names` of each of `names`, or NO_MATCH."""
    index_of_name = {name: index for index, name in enumerate(other_names)}
    return np.array([index_of_name.get(name, NO_MATCH) for name in names], dtype=np.int64)


def match_choices(
    choices: ChoiceKeys, other_choices: ChoiceKeys, state_map: Indices, action_map: Indices
) -> Indices:
    """Return the index in `other_choices` of each of `choices`, or NO_MATCH.

    `state_map` and `action_map` convert the indices of `choices` to those of `other_choices`.
    """
    (states, actions) = choices
    (other_states, other_actions) = other_choices
    unused_action = 1 + int(max(action_map.max(initial=0), other_actions.max(initial=0)))
    action_map = np.where(action_map == NO_MATCH, unused_action, action_map)
    action_map = np.append(action_map, CHANCE_ACTION)  # which is −1, so it reads this last item
    stride = unused_action + 2
    keys = state_map[states] * stride + action_map[actions]
    other_keys = other_states.astype(np.int64) * stride + other_actions
    _, indices, other_indices = np.intersect1d(keys, other_keys, return_indices=True)
    choice_map = np.full(len(keys), NO_MATCH)
    choice_map[indices] = other_indices
    return choice_map
