"""Joins separately stored rewards to transitions by state, action and next state."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mdpl.core.batches import get_no_location
from mdpl.core.model import CHANCE_ACTION
from mdpl.core.objective import Direction
from mdpl.formats.transition_list import TransitionList, add_amounts
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation

type RewardKeys = Mapping[str, Indices]  # some of KEY_ROLES, each with one index per reward

KEY_ROLES = ("state", "action", "next_state")


def add_rewards(
    transitions: TransitionList,
    keys: RewardKeys,
    reward_values: Vector,
    direction: Direction,
    locate: Callable[[int], SourceLocation | None] = get_no_location,
) -> TransitionList:
    """Add each of `reward_values` to the transitions that match its `keys`.

    A reward for a state with no transitions is the value of that terminal state.
    """
    transitions = replace(transitions, directions=transitions.directions | {direction})
    if not len(reward_values):
        return transitions
    rewards = direction.apply(reward_values)
    unique_keys, first_indices, inverse_indices = np.unique(
        _combine_keys(transitions, keys), return_index=True, return_inverse=True
    )
    is_conflict = (rewards != rewards[first_indices][inverse_indices]) & ~np.isnan(rewards)
    if is_conflict.any():
        index = int(is_conflict.argmax())
        message = (
            f"{_describe_key(transitions, keys, index)} has two different rewards,"
            f" {reward_values[first_indices[inverse_indices[index]]]:.12g}"
            f" and {reward_values[index]:.12g}"
        )
        raise ModelError(Diagnostic(message, locate(index)))
    edge_keys = _combine_keys(transitions, {role: getattr(transitions, role) for role in keys})
    key_indices = np.searchsorted(unique_keys, edge_keys).clip(max=len(first_indices) - 1)
    is_match = (unique_keys[key_indices] == edge_keys) & (transitions.probability != 0)
    added_rewards = np.where(is_match, rewards[first_indices[key_indices]], 0)
    reward_sums, rounding_scale = add_amounts(transitions.reward, added_rewards)
    rounding_scale += transitions.rounding_scale
    transitions = replace(transitions, reward=reward_sums, rounding_scale=rounding_scale)
    is_used = np.bincount(key_indices[is_match], minlength=len(first_indices)) > 0
    unused_mask = ~is_used[inverse_indices] & np.isfinite(rewards)
    if "state" in keys and "next_state" not in keys:
        is_terminal = unused_mask & ~transitions.has_transitions[keys["state"]]
        transitions = _add_terminal_rewards(transitions, keys, rewards, is_terminal)
        unused_mask &= ~is_terminal
    if (unused_indices := np.flatnonzero(unused_mask & (rewards != 0))).size:
        count_suffix = f" (and {len(unused_indices) - 1:,} more)" if len(unused_indices) > 1 else ""
        description = _describe_key(transitions, keys, unused_indices[0])
        message = f"the reward of {description}{count_suffix} is ignored: its probability is 0"
        note = Diagnostic(message, locate(unused_indices[0]), severity="warning")
        transitions = replace(transitions, notes=(*transitions.notes, note))
    return transitions


def find_covered_key(
    transitions: TransitionList, keys: RewardKeys, general_keys: RewardKeys
) -> int | None:
    """Return the index of the first of `keys` that extends one of `general_keys`, or None."""
    if not general_keys.keys() < keys.keys():
        return None
    prefixes = _combine_keys(transitions, {role: keys[role] for role in general_keys})
    is_covered = np.isin(prefixes, _combine_keys(transitions, general_keys))
    return int(is_covered.argmax()) if is_covered.any() else None


def describe_rewards(roles: RewardKeys, direction: Direction) -> str:
    """Format `direction` and the key `roles` as a clause such as "costs by state and action"."""
    names = [role.replace("_", " ") for role in KEY_ROLES if role in roles]
    key_text = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"{'costs' if direction.is_minimize else 'rewards'} by {key_text}"


def _add_terminal_rewards(
    transitions: TransitionList, keys: RewardKeys, rewards: Vector, terminal_mask: Mask
) -> TransitionList:
    actions = keys.get("action", np.full(len(terminal_mask), CHANCE_ACTION))
    pairs = zip(keys["state"][terminal_mask].tolist(), actions[terminal_mask].tolist(), strict=True)
    terminal_rewards = dict(transitions.terminal_rewards)
    for pair, reward in dict(zip(pairs, rewards[terminal_mask].tolist(), strict=True)).items():
        terminal_rewards[pair] = terminal_rewards.get(pair, 0) + reward
    return replace(transitions, terminal_rewards=terminal_rewards)


def _combine_keys(transitions: TransitionList, keys: RewardKeys) -> Indices:
    """Return the flat index of each entry of `keys`, whose indices may be -1."""
    axis_lengths = [
        len(transitions.actions if r == "action" else transitions.states) + 1 for r in keys
    ]
    if math.prod(axis_lengths) >= 2**62:
        raise ModelError(
            f"the rewards have {math.prod(axis_lengths):,} cells, and the limit is 2^62"
        )
    return np.asarray(
        np.ravel_multi_index([indices + 1 for indices in keys.values()], axis_lengths)
    )


def _describe_key(transitions: TransitionList, keys: RewardKeys, index: int) -> str:
    return ", ".join(
        f"{role.replace('_', ' ')}"
        f" `{(transitions.actions if role == 'action' else transitions.states)[keys[role][index]]}`"
        for role in KEY_ROLES
        if role in keys and keys[role][index] != CHANCE_ACTION
    )
