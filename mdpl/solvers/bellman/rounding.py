"""Bounds on floating-point rounding error. Each is 0 in rational arithmetic."""

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    broadcast_states,
    broadcast_to_choices,
    sum_potential_differences,
)
from mdpl.linalg.arithmetic import EXTRA_ULPS, get_arithmetic
from mdpl.linalg.arrays import Mask, Number, Numbers, Vector, compute_min_magnitude
from mdpl.solvers.bellman.backup import Backup

MIN_NORMAL_PRODUCT = 1e-290  # allows for a factor γ above the subnormal range
UNDERFLOW_ERROR = 1e-315  # covers 10⁸ products, each with an error of half the smallest float


class IndeterminateSignError(Exception):
    """A gain or value at the states in `state_mask` is within rounding error of 0."""

    def __init__(self, state_mask: Mask) -> None:
        self.state_mask = state_mask


def compute_finite_norm(numbers: Numbers) -> float:
    """Return the largest magnitude among the finite entries of `numbers`."""
    finite_mask = get_arithmetic(numbers).is_finite(numbers)
    return float(np.abs(numbers[finite_mask]).max(initial=0))


def bound_relative_error(mdp: SparseMDP) -> float:
    """Bound the relative error of an expectation over a transition distribution of `mdp`."""
    return (mdp.max_term_count + EXTRA_ULPS) * mdp.arithmetic.epsilon + mdp.relative_error


def bound_choice_relative_errors(mdp: SparseMDP, gamma: Number) -> Vector | float:
    """Bound the relative expectation error in `mdp`, per choice if row lengths vary widely."""
    mean_row_length = mdp.entry_count / mdp.distribution_count
    if mdp.is_factored or mdp.max_term_count <= EXTRA_ULPS + 2 * mean_row_length:
        return bound_relative_error(mdp)
    errors: Vector = (
        broadcast_to_choices(mdp, mdp.distributions.row_lengths) * mdp.arithmetic.epsilon
    )
    extra_ulps = EXTRA_ULPS if gamma < 1 else EXTRA_ULPS / 2  # γ = 1 adds no rounding
    errors += extra_ulps * mdp.arithmetic.epsilon + mdp.relative_error
    return errors


def bound_reward_errors(mdp: SparseMDP) -> Vector | float:
    """Return the absolute error bound of each reward of `mdp`, or 0 if it has none."""
    return 0.0 if mdp.reward_errors is None else mdp.reward_errors


def bound_max_reward_error(mdp: SparseMDP) -> float:
    return 0.0 if mdp.reward_errors is None else float(mdp.reward_errors.max(initial=0))


def bound_model_errors(mdp: SparseMDP, value_norm: float) -> Vector | float:
    """Bound the absolute error that `mdp` contributes to each q, if |v| ≤ `value_norm`."""
    return bound_reward_errors(mdp) + 2 * mdp.absolute_error * value_norm


def bound_underflow(mdp: SparseMDP, values: Vector, margin: float = 1) -> float:
    """Bound the underflow in an expectation of `values`; 0 if all terms stay normal by `margin`."""
    if mdp.is_factored:
        return UNDERFLOW_ERROR
    min_probability = mdp.cache.get_or_compute(bound_underflow, lambda: mdp.probabilities.min())
    can_underflow = compute_min_magnitude(values) * min_probability < margin * MIN_NORMAL_PRODUCT
    return UNDERFLOW_ERROR if can_underflow else 0.0


def bound_backup_error(mdp: SparseMDP, backup: Backup) -> float:
    """Bound the error of q − v in `backup`, for the choices whose q is near the maximum.

    A choice whose reward is too large for this bound is suboptimal by more than its own error.
    """
    return 0.0 if mdp.is_exact else _bound_error(mdp, backup.max_norm + backup.residual_norm)


def bound_action_value_error(mdp: SparseMDP, values: Numbers) -> float:
    """Bound the error of the near-maximal action values computed from `values`."""
    # An int, so that adding it to a Fraction gives a Fraction.
    return 0 if mdp.is_exact else _bound_error(mdp, compute_finite_norm(values))


def bound_shaping_error(mdp: SparseMDP, potential: Numbers, discount_rate: float = 0) -> Vector:
    """Bound the error of each reward of `shape_rewards(mdp, potential, discount_rate)`."""
    magnitudes = sum_potential_differences(mdp, potential, np.abs) + np.abs(mdp.choice_rewards)
    magnitudes += broadcast_states(mdp, discount_rate * np.abs(potential))
    errors: Vector = bound_relative_error(mdp) * magnitudes
    return errors + bound_model_errors(mdp, compute_finite_norm(potential))


def _bound_error(mdp: SparseMDP, value_norm: float) -> float:
    model_error = bound_max_reward_error(mdp) + 2 * mdp.absolute_error * value_norm
    return float(bound_relative_error(mdp) * value_norm + model_error)
