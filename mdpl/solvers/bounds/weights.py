"""Candidate weight vectors w for the error bound |v* − v| ≤ αw, which the caller verifies."""

import math
from collections.abc import Iterator

import numpy as np

from mdpl.core.transforms import broadcast_states
from mdpl.linalg.arrays import Vector
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bellman.rounding import bound_relative_error
from mdpl.solvers.bellman.tolerance import MIN_SCALE
from mdpl.solvers.bounds.advantages import Advantages
from mdpl.solvers.methods.auto.strategy import compute_values
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.topological import is_decomposable

# Over longer episodes, accumulated rounding error needs refinement, whose own limit is higher.
MAX_EPISODE_LENGTH, MAX_REFINED_EPISODE_LENGTH = 1e8, 1e14
# On a slippery grid, ties allow ever longer episodes, for which perturbation is the faster bound.
MAX_STALLED_ITERATIONS = 4
MIN_TIE_FRACTION = 0.02  # tied choices per state


def generate_weights(advantages: Advantages) -> Iterator[Vector]:
    """Yield non-negative weight vectors for `advantages`, in order of increasing cost."""
    problem, backup = advantages.problem, advantages.backup
    if problem.max_residuals is None:
        if problem.gamma == 1:
            yield from _generate_cost_weights(problem, backup.values)
        elif not problem.cancellation_scale:
            yield _compute_concave_weights(advantages)
    margins = _compute_margins(advantages)
    if _is_perturbable(problem) and _has_many_ties(advantages, margins):
        return
    yield (weights := _accumulate_errors(advantages, margins))
    # A margin must also exceed the rounding error of the weights, which it may not if v is 0.
    rounding_errors = 8 * bound_relative_error(problem.mdp) * weights
    if (rounding_errors > margins).any():
        yield _accumulate_errors(advantages, margins + rounding_errors)


def _is_perturbable(problem: Problem) -> bool:
    """Whether `problem` has γ = 1, is not decomposable, and has a feasible LU factorization."""
    mdp = problem.mdp
    return problem.gamma == 1 and not is_decomposable(mdp) and Structure(mdp).is_lu_feasible


def _has_many_ties(advantages: Advantages, margins: Vector) -> bool:
    thresholds = broadcast_states(advantages.problem.mdp, -margins)
    near_best_count = np.count_nonzero(advantages.bounds > thresholds)
    tie_count = near_best_count - len(advantages.selected_choices)
    return bool(tie_count > MIN_TIE_FRACTION * len(margins))


def _generate_cost_weights(problem: Problem, values: Vector) -> Iterator[Vector]:
    """Yield weights from `values` if most choice rewards are negative, or all are positive."""
    mdp, rewards = problem.mdp, problem.mdp.choice_rewards
    if problem.min_cost > 0 or problem.min_reward > 0:
        yield np.abs(values)
    elif 2 * np.count_nonzero(rewards < 0) > len(rewards):
        exit_probabilities = mdp.compute_expectation(mdp.terminal_mask.astype(float))
        exit_mask = exit_probabilities > 0
        if (min_cost := -rewards[~exit_mask].max(initial=problem.min_reward)) > 0:
            exit_values = (rewards[exit_mask] + min_cost) / exit_probabilities[exit_mask]
            offset = exit_values.max(initial=0)
            yield np.where(mdp.terminal_mask, 0, np.maximum(offset - values, 0))


def _compute_concave_weights(advantages: Advantages) -> Vector:
    """Return weights x (1 − log(x / max x)), where x is the scale of each state's value.

    By Jensen's inequality, their expected decrease is about (1 − γ) |v|.
    """
    problem, backup = advantages.problem, advantages.backup
    scales = problem.compute_scales(backup.values, backup.selected_choices)
    # A lower floor compensates for the logarithm of a value of 0.
    if not problem.mdp.absolute_error:
        scales = np.minimum(np.abs(backup.values) + MIN_SCALE / 1e3, problem.max_scale)
    return np.where(problem.mdp.terminal_mask, 0, scales * (1 - np.log(scales / scales.max())))


def _compute_margins(advantages: Advantages) -> Vector:
    """Return a slack per state for `advantages`, so that approximate weights remain valid.

    A residual can be near 0 by chance, so the largest one, relative to its target, applies to all.
    """
    problem, backup, bounds = advantages.problem, advantages.backup, advantages.state_bounds
    if problem.max_residuals is not None:
        return np.where(problem.mdp.terminal_mask, 0, bounds + problem.max_residuals)
    if not backup.residual_norm:
        return bounds
    max_residuals = problem.compute_max_residuals(backup)
    with np.errstate(all="ignore"):
        margins: Vector = np.abs(backup.residuals)
        ratio = np.fmax.reduce(np.divide(margins, max_residuals, out=margins), initial=0)
    np.multiply(max_residuals, min(ratio, 1), out=margins)
    margins *= bounds > 0
    margins += bounds
    return margins


def _accumulate_errors(advantages: Advantages, margins: Vector) -> Vector:
    """Return the maximum expected sum of `advantages.bounds` plus `margins`, per state."""
    problem, mdp = advantages.problem, advantages.problem.mdp
    rewards = broadcast_states(mdp, margins)
    rewards += advantages.bounds
    max_length = MAX_EPISODE_LENGTH if problem.max_residuals is None else MAX_REFINED_EPISODE_LENGTH
    error_problem = Problem(
        mdp.replace_rewards(rewards),
        problem.gamma,
        max_residuals=margins / 4,
        max_value=max_length * margins.max() if problem.gamma == 1 else math.inf,
        max_stalled_iterations=MAX_STALLED_ITERATIONS if _is_perturbable(problem) else None,
    )
    weights = compute_values(error_problem)
    return np.fmax(weights, 0, out=weights)
