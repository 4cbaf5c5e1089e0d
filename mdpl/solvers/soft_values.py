"""The soft Bellman equation v = T log Σ exp(q / T) with no horizon, by Newton's method.

Each Newton step evaluates the logit policy of the current values, as in soft policy iteration. The
error bound uses only the final values: l ≤ v* ≤ u if B(u) ≤ u and B(l) ≥ l for the soft backup B.
"""

import math
from dataclasses import replace
from typing import Never

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import RewardModel
from mdpl.core.transforms import induce_markov_chain, select_first_choices
from mdpl.linalg.arrays import Vector
from mdpl.solvers.bellman.greedy import bound_action_value_errors, find_greedy_choices
from mdpl.solvers.bellman.rounding import IndeterminateSignError
from mdpl.solvers.bellman.soft import compute_soft_maximum, enclose_soft_maximum
from mdpl.solvers.exact_fallback import solve_without_fallback
from mdpl.solvers.infinite_horizon import solve_task
from mdpl.solvers.task import Task
from mdpl.support import progress
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option

METHOD_NAME = "soft-policy-iteration"
MAX_ITERATIONS = 200
MIN_STEP_PROBABILITY = 1e-30  # a Newton step ignores less probable actions
MARGIN_FACTORS = (2, 16, 256)  # of the residual, tried in order for the bound
RESIDUAL_FRACTION = 1e-3  # of the tolerance


def solve_soft_values(task: Task, temperature: float) -> Solution:
    mdp, gamma = task.mdp, float(task.objective.gamma)
    # At γ = 1, the logit policy of the ordinary optimum terminates if the optimum does.
    values = solve_task(task).certificate.values if gamma == 1 else np.zeros(mdp.state_count)
    for iteration in range(MAX_ITERATIONS):
        progress.report_progress("soft policy iteration", iteration)
        if not np.isfinite(values).all():
            break
        q = mdp.compute_action_values(values, gamma)
        best_values, policy = compute_soft_maximum(mdp, q, temperature)
        lower_bounds, upper_bounds = _enclose_backup(task, values, temperature)
        residual = float(np.abs(best_values - values).max())
        rounding_error = float((upper_bounds - lower_bounds).max())
        tolerances = task.compute_tolerances(np.maximum(np.abs(values), min(temperature, 1)))
        if residual > max(rounding_error, RESIDUAL_FRACTION * (1 - gamma) * tolerances.min()):
            newton_step = _evaluate_rewards(task, policy, (best_values - values) / residual)
            values = values + residual * newton_step
            continue
        errors = _bound_errors(task, values, policy, residual + rounding_error, temperature)
        if errors is None:
            break
        greedy_mask = find_greedy_choices(mdp, q, values, errors)
        selected_choices = select_first_choices(mdp, greedy_mask)
        certificate = Certificate(values, q, selected_choices, greedy_mask, errors, tolerances)
        return Solution(certificate, METHOD_NAME, iteration, policy=policy)
    hint = (
        "at gamma 1, every state must be able to terminate, and a cycle must cost more than its"
        " entropy; lower the temperature, or use a discount or a horizon"
    )
    raise NoAnswerError(
        t"the values with {Option('temperature', temperature)} and gamma {gamma:.15g}"
        t" have no finite bound",
        hint=hint if gamma == 1 else None,
    )


def _enclose_backup(task: Task, values: Vector, temperature: float) -> tuple[Vector, Vector]:
    q = task.mdp.compute_action_values(values, task.objective.gamma)
    q_errors = bound_action_value_errors(task.mdp, values, np.zeros(len(values)))
    return enclose_soft_maximum(task.mdp, q, q_errors, temperature)


def _evaluate_rewards(task: Task, policy: Vector, rewards: Vector) -> Vector:
    """Return the expected discounted sum of `rewards` under `policy`; inf if undefined."""
    chain = induce_markov_chain(task.mdp, np.where(policy < MIN_STEP_PROBABILITY, 0, policy))
    chain = chain.replace_reward_model(RewardModel(rewards[~chain.terminal_mask]))

    def reject_fractions() -> Never:
        raise NoAnswerError("a logit policy is not rational")

    step_task = replace(task, mdp=chain, build_exact_mdp=reject_fractions, initial_values=None)
    try:
        return solve_without_fallback(replace(step_task, tolerance=1e-6)).certificate.values
    except NoAnswerError, IndeterminateSignError:
        return np.full(len(rewards), math.inf)


def _bound_errors(
    task: Task, values: Vector, policy: Vector, residual: float, temperature: float
) -> Vector | None:
    """Bound the error of the soft `values` by a multiple of `residual` × the expected steps.

    Return None unless the soft backup T verifies T(u) < u and T(l) > l for the resulting bounds.
    """
    nonterminal_mask, gamma = ~task.mdp.terminal_mask, float(task.objective.gamma)
    if gamma < 1:
        expected_steps = nonterminal_mask / (1 - gamma)
    else:
        expected_steps = _evaluate_rewards(task, policy, nonterminal_mask.astype(float))
    if not np.isfinite(expected_steps).all():
        return None
    for factor in MARGIN_FACTORS:
        errors: Vector = factor * max(residual, 1e-300) * expected_steps
        lower_values, upper_values = values - errors, values + errors
        is_enclosed = _enclose_backup(task, upper_values, temperature)[1] < upper_values
        is_enclosed &= _enclose_backup(task, lower_values, temperature)[0] > lower_values
        if is_enclosed[nonterminal_mask].all():
            errors += np.spacing(np.abs(values)) * nonterminal_mask
            return errors
    return None
