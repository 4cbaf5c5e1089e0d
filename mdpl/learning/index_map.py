"""The correspondence, by name, between the states and choices of two versions of a model."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpl.core.choice_matching import NO_MATCH, match_choices, match_names
from mdpl.core.stages import Stages
from mdpl.linalg.arrays import Indices

REMOVED_INDEX = NO_MATCH  # equal to NO_STATE and NO_CHOICE


class IndexMap(NamedTuple):
    """For each state and choice of the old model, its index in the new one, or REMOVED_INDEX."""

    states: Indices
    choices: Indices


def create_index_map(old_stages: Stages, new_stages: Stages) -> IndexMap | None:
    """Return the map between two unrolled models, or None if it is the identity."""
    old_model, new_model = old_stages.unrolled_model, new_stages.unrolled_model
    old_mdp, new_mdp = old_model.tensors, new_model.tensors
    old_names, new_names = old_stages.model.states, new_stages.model.states
    named_states = match_names(old_names, new_names)
    stage_offsets = len(new_names) * np.arange(old_mdp.state_count // len(old_names))[:, None]
    states = np.where(
        named_states == REMOVED_INDEX, REMOVED_INDEX, stage_offsets + named_states
    ).ravel()
    choices = match_choices(
        (old_mdp.state_of_choice, old_model.action_of_choice),
        (new_mdp.state_of_choice, new_model.action_of_choice),
        states,
        match_names(old_model.actions, new_model.actions),
    )
    has_same_states = np.array_equal(states, np.arange(new_mdp.state_count))
    if has_same_states and np.array_equal(choices, np.arange(new_mdp.choice_count)):
        return None
    return IndexMap(states, choices)


def copy_items(source: NDArray[Any], target: NDArray[Any], target_indices: Indices) -> None:
    """Copy `source[i]` to `target[target_indices[i]]` for each index except REMOVED_INDEX."""
    [kept_indices] = np.nonzero(target_indices != REMOVED_INDEX)
    target[target_indices[kept_indices]] = source[kept_indices]
