"""Estimates the rounding noise level, at or below which a value is displayed as 0."""

import numpy as np

from mdpl.core.results import Result, Valuation
from mdpl.core.transforms import get_source_states
from mdpl.linalg.arrays import Mask, Numbers, Vector
from mdpl.reports.numbers import ZERO_THRESHOLD
lazy from mdpl.graph.search import find_choices_into, search_breadth_first


def compute_noise_level(*valuations: Valuation) -> float:
    """Return the largest magnitude in `valuations` that cannot be distinguished from 0."""
    return max(map(_compute_valuation_noise, valuations), default=0.0)


def _compute_valuation_noise(valuation: Valuation) -> float:
    """Return the largest magnitude in `valuation` that may be rounding noise around an exact 0."""
    mdp = valuation.model.tensors
    if mdp.is_exact:
        return 0.0
    noise_bound = ZERO_THRESHOLD * np.abs(mdp.choice_rewards).max(initial=0)
    if mdp.reward_errors is not None:
        noise_bound = max(noise_bound, mdp.reward_errors.max())
    if isinstance(valuation, Result) and valuation.error_bound < np.inf:
        error_bound = float(valuation.error_bound)
        noise_bound = error_bound if valuation.bias is None else max(noise_bound, error_bound)

    def select_within_bound(numbers: Numbers) -> Vector:
        magnitudes: Vector = np.abs(numbers)
        magnitudes[~(magnitudes <= noise_bound)] = 0
        return magnitudes

    small_values, small_q = select_within_bound(valuation.values), select_within_bound(valuation.q)
    if isinstance(valuation, Result) and valuation.errors is not None:
        small_values[small_values > valuation.errors] = 0
    if valuation.bias is not None:
        return float(noise_bound)
    if small_values.any() or small_q.any():
        positive_states, positive_choices = _find_contributions(valuation, 1)
        negative_states, negative_choices = _find_contributions(valuation, -1)
        small_values[positive_states != negative_states] = 0
        small_q[positive_choices != negative_choices] = 0
    return float(max(small_values.max(initial=0), small_q.max(initial=0)))


def _find_contributions(valuation: Valuation, sign: int) -> tuple[Mask, Mask]:
    """Return masks of the states and choices whose value may include a reward with `sign`."""
    mdp, rewards = valuation.model.tensors, valuation.model.tensors.choice_rewards
    reward_mask = sign * rewards > (0 if mdp.reward_errors is None else -mdp.reward_errors)
    has_horizon = valuation.objective.horizon is not None
    is_stationary = isinstance(valuation, Result) and not has_horizon
    support_mask = valuation.policy > 0 if is_stationary else np.ones_like(reward_mask)
    source_mask = get_source_states(mdp, reward_mask & support_mask)
    if has_horizon and (final_rewards := mdp.rewards.final_rewards) is not None:
        source_mask |= sign * final_rewards > 0
    state_mask = search_breadth_first(
        mdp, source_mask, "backward", choice_mask=support_mask
    ).reached_mask
    return state_mask, reward_mask | find_choices_into(mdp, state_mask)
