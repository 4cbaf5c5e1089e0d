"""Reads rewards from an unlabeled array, whose shape determines the roles of its axes."""

import math

import numpy as np
from scipy.sparse import coo_array

from mdpl.core.objective import Direction
from mdpl.formats.arrays.layouts import AXES_OF_LAYOUT, is_transposed, split_axes
from mdpl.formats.keyed_rewards import KEY_ROLES, RewardKeys, add_rewards, describe_rewards
from mdpl.formats.transition_list import TransitionList
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.support.errors import ModelError


def add_reward_array(
    transitions: TransitionList,
    array: Numbers | coo_array,
    direction: Direction,
    name: str,
    action: int | None = None,
) -> TransitionList:
    """Add the rewards in `array` to `transitions`, or only to those of `action`."""
    if (roles := find_reward_axes(transitions, array.shape, action)) is not None:
        keys, reward_values = _read_axes(transitions, array, roles)
    else:
        keys, reward_values = _read_transition_rewards(transitions, array, name)
    if action is not None:
        keys = {**keys, "action": np.full(len(reward_values), action)}
    transitions = add_rewards(transitions, keys, reward_values.astype(float), direction)
    return transitions.add_description(f"{describe_rewards(keys, direction)} from {name}")


def find_reward_axes(
    transitions: TransitionList, shape: tuple[int, ...], action: int | None
) -> tuple[str, ...] | None:
    """Return the role of each axis of a reward array of `shape`, or None if no roles fit."""
    state_count, action_count = len(transitions.states), len(transitions.actions)
    next_roles = ("state", "next_state")[:: -1 if is_transposed(transitions.layout) else 1]
    is_vector = math.prod(shape) == max(shape, default=0)
    if is_vector and max(shape) == state_count:
        return ("state",)
    if action is None and action_count:
        axes = AXES_OF_LAYOUT.get(transitions.layout or "", ())
        if axes and shape == tuple({"S": state_count, "A": action_count}.get(a, 1) for a in axes):
            return tuple("state" if axis == "S" else "action" for axis in axes if axis != "S'")
        if shape == (state_count, action_count):
            return "state", "action"
        if shape == (action_count, state_count):
            return "action", "state"
        if is_vector and max(shape) == state_count * action_count:
            if transitions.layout == "quantecon":
                return "state", "action"
            if transitions.is_stacked:  # otherwise, the vector may be in either order
                return "action", "state"
    return next_roles if shape == (state_count, state_count) else None


def _read_axes(
    transitions: TransitionList, array: Numbers | coo_array, roles: tuple[str, ...]
) -> tuple[RewardKeys, Vector]:
    shape = tuple(len(transitions.actions if r == "action" else transitions.states) for r in roles)
    if "next_state" in roles:
        matrix = coo_array(array)
        return dict(zip(roles, matrix.coords, strict=True)), matrix.data
    # Zeros are kept, because the value of a terminal state is the best of its rewards.
    values = array.toarray() if isinstance(array, coo_array) else array
    return dict(zip(roles, np.indices(shape).reshape(len(shape), -1), strict=True)), values.ravel()


def _read_transition_rewards(
    transitions: TransitionList, array: Numbers | coo_array, name: str
) -> tuple[RewardKeys, Vector]:
    """Return the keys and values of the per-transition rewards in `array`.

    The layout of `transitions` is tried first.
    """
    expected_counts = len(transitions.states), max(1, len(transitions.actions))
    if array.ndim in (2, 3):
        entries = coo_array(array)
        for layouts in {transitions.layout} & AXES_OF_LAYOUT.keys(), list(AXES_OF_LAYOUT)[:3]:
            candidates = (split_axes(entries, str(layout)) for layout in layouts)
            matching_cells = [
                cells for cells in candidates if cells and cells[:2] == expected_counts
            ]
            if len(matching_cells) == 1 or (matching_cells and expected_counts[1] == 1):
                keys = dict(zip(KEY_ROLES, matching_cells[0].coordinates, strict=True))
                if not transitions.actions:
                    del keys["action"]
                return keys, entries.data
    raise ModelError(
        f"the rewards in {name} have the shape {array.shape},"
        f" expected ({expected_counts[0]},), {expected_counts} or that of the probabilities",
        hint="these give one reward per state, per state-action pair, or per transition",
    )
