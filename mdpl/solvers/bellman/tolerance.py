"""The scale of each state's value, which the tolerance is relative to."""

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import Indices, Vector
from mdpl.solvers.bellman.rounding import (
    bound_max_reward_error,
    bound_relative_error,
    compute_finite_norm,
)

MIN_SCALE = 1e-280  # below this, a value's relative error would be lost to underflow
# A value that results from cancellation is resolved to 1,000 times the tolerance of its terms.
CANCELLATION_FACTOR = 1e3
TRUNCATION_FACTOR = 1e12  # leaves six digits for the tolerance, and six for the episode length


def compute_cancellation_scale(mdp: SparseMDP, min_reward: float, max_reward: float) -> float:
    """Return the magnitude up to which rewards in [`min_reward`, `max_reward`] can cancel.

    It is 0 if all rewards have the same sign and `mdp` has no reward errors.
    """
    canceled_reward = bound_max_reward_error(mdp) / bound_relative_error(mdp)
    return float(max(min(max_reward, -min_reward), canceled_reward))


def compute_min_scale(mdp: SparseMDP, values: Vector) -> float:
    """Return the scale below which underflow or truncation dominates the error of `values`."""
    if not mdp.absolute_error:
        return MIN_SCALE
    return max(
        min(TRUNCATION_FACTOR * mdp.absolute_error, 1) * compute_finite_norm(values), MIN_SCALE
    )


def compute_scales(
    mdp: SparseMDP,
    values: Vector,
    selected_choices: Indices,
    max_scale: float,
    cancellation_scale: float,
) -> Vector:
    """Return the tolerance scale of each state: |`values`|, capped at `max_scale`.

    A value that results from cancellation gets a larger scale, up to `cancellation_scale`.
    """
    scales = np.abs(values)
    min_scale = min(cancellation_scale, max_scale)
    if min_scale and np.count_nonzero(small_mask := scales < min_scale) > mdp.terminal_count:
        states = (small_mask & ~mdp.terminal_mask).nonzero()[0]
        choices = selected_choices[states]
        terms = np.abs(mdp.choice_rewards[choices])
        if np.count_nonzero(CANCELLATION_FACTOR * terms < min_scale):
            terms += mdp.compute_expectation(scales, choices)
        scales[states] = np.maximum(
            np.minimum(CANCELLATION_FACTOR * terms, min_scale), scales[states]
        )
    if mdp.terminal_count:
        scales[mdp.terminal_mask] = scales[scales.argmax()]
    np.maximum(scales, compute_min_scale(mdp, values), out=scales)
    return np.minimum(scales, max_scale, out=scales)
