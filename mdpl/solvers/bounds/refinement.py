"""Iterative refinement, for values so large or episodes so long that rounding dominates the bound.

The rewards are shaped with the current values as the potential. The solution of the shaped problem
is the error of those values, and its own rounding error is on that much smaller scale.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from mdpl.core.solution import Certificate
from mdpl.core.sparse_mdp import RewardModel
from mdpl.core.transforms import broadcast_states, shape_rewards
from mdpl.linalg.arithmetic import FLOAT
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bellman.rounding import bound_relative_error, bound_shaping_error
from mdpl.solvers.bounds.value_bounds import certify_values
from mdpl.solvers.methods.auto.strategy import solve_auto

# The factor by which the residual is reduced below the rounding error of a backup.
MIN_RESIDUAL_REDUCTION, MAX_RESIDUAL_REDUCTION = 10, 1e7


def refine_values(problem: Problem, certificate: Certificate, gamma: Fraction) -> Certificate:
    """Apply one step of iterative refinement to `certificate`, and certify the new values."""
    mdp, values, tolerances = problem.mdp, certificate.values, certificate.tolerances
    discount_rate = float(1 - gamma)  # more precise than 1 − float(γ)
    rewards = shape_rewards(mdp, values, discount_rate).choice_rewards
    errors = bound_shaping_error(mdp, values, discount_rate)
    with np.errstate(over="ignore"):
        reduction = np.clip(
            8 * (certificate.errors / tolerances).max(),
            MIN_RESIDUAL_REDUCTION,
            MAX_RESIDUAL_REDUCTION,
        )
    magnitudes = np.maximum(np.abs(values), tolerances / problem.tolerance)
    shaped_problem = Problem(
        mdp.replace_reward_model(RewardModel(rewards, errors=errors)),
        problem.gamma,
        initial_values=np.zeros(len(values)),
        max_residuals=bound_relative_error(mdp) / reduction * magnitudes,
    )
    correction = certify_values(shaped_problem, solve_auto(shaped_problem).backup, tolerances / 2)
    refined_values = values + correction.values
    return replace(
        correction,
        values=refined_values,
        q=broadcast_states(mdp, values) + correction.q,
        errors=correction.errors + FLOAT.epsilon * np.abs(refined_values),
        tolerances=tolerances,
    )
