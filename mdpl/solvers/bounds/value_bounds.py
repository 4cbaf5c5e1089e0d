"""Bound the distance of a method's values from the optimum, independently of the method.

Each bound constructs u with Tu ≤ u, an upper bound on every policy's value, and l with l ≤ T_π l,
a lower bound on the value of π. The derivations are in docs/solving.md.
"""

import math

import numpy as np

from mdpl.core.solution import Certificate
from mdpl.core.transforms import broadcast_states, has_multiple_choices, select_first_choices
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Mask, Vector
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.greedy import find_ties
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bellman.rounding import bound_backup_error, bound_underflow
from mdpl.solvers.bounds.advantages import Advantages
from mdpl.solvers.bounds.weights import generate_weights


def certify_values(
    problem: Problem, backup: Backup, tolerances: Vector | None = None
) -> Certificate:
    """Return the best certificate found for `backup`. Its errors are inf if there is none.

    Refinement passes `tolerances`, because its values are only corrections. It also needs the
    costlier rounding analysis, which sums differences of values.
    """
    mdp, is_refinement = problem.mdp, tolerances is not None
    values = backup.best_values
    if shift := problem.compute_shift(backup):
        values = values + shift
    if tolerances is None:
        tolerances = problem.compute_scales(values, backup.selected_choices)
        tolerances *= problem.tolerance
    best_certificate = None
    if problem.gamma < 1:
        best_certificate = _certify_with_uniform_bound(problem, backup, values, shift, tolerances)
        if best_certificate.meets_tolerance:
            return best_certificate
        if not (is_refinement or best_certificate.error_bound <= tolerances.max()):
            return best_certificate  # weights tighten only the bounds of small values
    if math.isfinite(backup.residual_norm):
        advantages = Advantages(problem, backup, uses_differences=is_refinement)
        for weights in generate_weights(advantages):
            best_certificate = select_best_certificate(
                best_certificate, _certify_with_weights(advantages, weights, tolerances)
            )
            if best_certificate and best_certificate.meets_tolerance:
                break
    if best_certificate:
        return best_certificate
    greedy_mask = np.ones(mdp.choice_count, dtype=bool)
    errors = np.broadcast_to(math.inf, len(values))
    return Certificate(values, backup.q, backup.selected_choices, greedy_mask, errors, tolerances)


def select_best_certificate[T: Certificate | None](
    first_certificate: T, second_certificate: Certificate | None
) -> T | Certificate:
    """Return `first_certificate` or `second_certificate`, by smaller error; ignore a None.

    Absolute errors are compared until they meet the tolerance, and then relative errors.
    """
    if first_certificate is None or second_certificate is None:
        return second_certificate or first_certificate

    def rank_certificate(certificate: Certificate) -> tuple[float, float]:
        max_error_ratio = np.fmax.reduce(certificate.errors / certificate.tolerances)
        return max(certificate.error_bound, first_certificate.tolerances.max()), max_error_ratio

    return (
        second_certificate
        if rank_certificate(second_certificate) < rank_certificate(first_certificate)
        else first_certificate
    )


def _certify_with_uniform_bound(
    problem: Problem, backup: Backup, values: Vector, shift: float, tolerances: Vector
) -> Certificate:
    """Certify the discounted `values` of `backup` with MacQueen's bounds.

    v* − Tv lies within γ / (1 − γ) times the range of Tv − v.
    """
    mdp, effective_horizon = problem.mdp, 1 / (1 - float(problem.gamma))
    lower_offset, upper_offset = (
        residual * (effective_horizon - 1) for residual in backup.residual_range
    )
    offset_error = 2 * FLOAT.epsilon * max(upper_offset, -lower_offset)
    rounding_error = effective_horizon * (bound_backup_error(mdp, backup) + offset_error)
    error_bound = float(max(upper_offset - shift, shift - lower_offset) + rounding_error)
    q = backup.q + shift if shift else backup.q
    selected_choices = backup.selected_choices
    errors = np.where(_find_exact_states(problem, backup), 0, error_bound)
    greedy_mask = q >= broadcast_states(mdp, values - 2 * errors)
    if has_multiple_choices(mdp, greedy_mask):
        slack = max(tolerances.min(where=errors > 0, initial=math.inf) - error_bound, error_bound)
        tie_mask = find_ties(mdp, q, slack / effective_horizon, values)
        selected_choices = select_first_choices(mdp, greedy_mask & tie_mask)
    return Certificate(values, q, selected_choices, greedy_mask, errors, tolerances)


def _find_exact_states(problem: Problem, backup: Backup) -> Mask:
    """Return the mask of the states whose value in `backup` is provably 0, terminal or not.

    If nothing cancels or underflows and a backup keeps every 0, an optimal policy stays among them.
    """
    mdp, (minimum, maximum) = problem.mdp, backup.value_range
    has_one_sign = min(minimum, problem.min_reward) >= 0 or max(maximum, -problem.min_cost) <= 0
    has_model_errors = mdp.absolute_error or mdp.reward_errors is not None
    if not has_one_sign or (minimum and maximum) or has_model_errors:
        return mdp.terminal_mask
    zero_mask: Mask = backup.values == 0
    if np.array_equal(zero_mask, mdp.terminal_mask) or backup.best_values[zero_mask].any():
        return mdp.terminal_mask
    margin = 1 / max(float(problem.gamma), 1e-300)
    return mdp.terminal_mask if bound_underflow(mdp, backup.values, margin) else zero_mask


def _certify_with_weights(
    advantages: Advantages, weights: Vector, tolerances: Vector
) -> Certificate | None:
    """Certify |v* − v| ≤ αw for w = `weights`; None if no α satisfies `advantages.bounds`.

    The expected decrease of αw under each choice must be at least the bound of that choice.
    """
    mdp, backup, bounds = advantages.problem.mdp, advantages.backup, advantages.bounds
    decrease, state_weights = advantages.bound_decrease(weights)
    with np.errstate(all="ignore"):
        excess = np.abs(decrease)
        alpha = float(np.fmax.reduce(np.divide(bounds, excess, out=excess), initial=0))
    alpha *= 1 + 4 * FLOAT.epsilon
    # This is at most 0 if Tu ≤ u, and bounds q* − u for u = v + αw.
    np.subtract(bounds, np.multiply(decrease, alpha, out=excess), out=excess)
    if not (excess.max() <= 0 and alpha < math.inf):
        return None
    state_weights *= -2 * alpha
    greedy_mask, selected_choices = excess >= state_weights, backup.selected_choices
    errors, selectable_mask = alpha * weights + advantages.state_bounds, None
    if has_multiple_choices(mdp, greedy_mask):
        # Any policy whose loss per step is below κ × the decrease has a value above v − κw.
        with np.errstate(divide="ignore", over="ignore"):
            kappa = float(((tolerances - advantages.state_bounds) / weights).min())
            decrease *= min(max(kappa, 2 * alpha), 1e300)
        np.subtract(np.multiply(advantages.errors, 2, out=excess), bounds, out=excess)
        selectable_mask = greedy_mask & (excess <= decrease)
        selectable_mask[advantages.selected_choices] = True
        selected_choices = select_first_choices(mdp, selectable_mask)
    return Certificate(
        backup.best_values,
        backup.q,
        selected_choices,
        greedy_mask,
        errors,
        tolerances,
        selectable_mask,
    )
