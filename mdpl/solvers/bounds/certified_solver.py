"""Run the requested method on a discounted or SSP problem, and certify its result."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    has_multiple_choices,
    make_deterministic_policy,
    select_first_choices,
)
from mdpl.linalg.arrays import Mask
from mdpl.linalg.errors import PrecisionError
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.greedy import find_ties
from mdpl.solvers.bellman.problem import NOISE_RTOL, MethodResult, Problem
from mdpl.solvers.bounds.value_bounds import certify_values, select_best_certificate
from mdpl.solvers.methods.auto.strategy import complete_result, solve_auto
from mdpl.solvers.methods.driver import create_initialization, make_policy_proper
from mdpl.solvers.methods.iterative import run_policy_iteration
from mdpl.solvers.methods.registry import METHODS
from mdpl.solvers.task import Task
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option
lazy from mdpl.solvers.bounds.component_bounds import solve_by_components
lazy from mdpl.solvers.bounds.perturbation import bound_by_perturbation
lazy from mdpl.solvers.bounds.refinement import refine_values

type Refinement = Callable[[Certificate], Certificate | None]

MIN_DISCOUNT_RATE = Fraction(1, 10**13)  # the smallest nonzero 1 − γ that float64 can resolve
WARM_START_TOLERANCE = 1e-9  # of the floating-point solve that precedes an exact one
RETRY_TOLERANCE_FACTOR = 1e-5
POLICY_TOLERANCE_FACTOR = 1 / 8  # keeps a policy within the guarantee of less precise values
NEAR_TIE_RTOL = 1e-12


def solve_and_certify_task(task: Task, stop_mask: Mask | None = None) -> Solution:
    """Solve `task`, which is discounted or an SSP problem. `stop_mask` is that of `Problem`."""
    mdp = task.mdp
    if not mdp.choice_count:
        values = mdp.arithmetic.zeros(mdp.state_count)
        greedy_mask = np.zeros(0, dtype=bool)
        selected_choices = select_first_choices(mdp, greedy_mask)
        certificate = Certificate.create_exact(
            values, mdp.choice_rewards, selected_choices, greedy_mask
        )
        return Solution(certificate, "value-iteration" if task.method == "auto" else task.method, 0)
    if mdp.is_exact:
        return _solve_rational_task(task)
    with np.errstate(all="ignore"):  # overflow leaves the values uncertified
        return _solve_float_problem(task, _create_problem(task, mdp, stop_mask))


def try_solving_by_components(task: Task) -> Solution | None:
    """Solve `task` at γ = 1 by `solve_by_components`; return None if that misses the tolerance."""
    if task.method != "auto" or task.mdp.is_exact or not task.mdp.choice_count:
        return None
    with np.errstate(all="ignore"):
        problem = _create_problem(task, task.mdp)
        solution = solve_by_components(problem, can_stop=not task.requires_termination)
    if solution is None or solution.certificate.meets_tolerance:
        return solution
    certificate = _allow_cancellation(problem, solution.certificate)
    return replace(solution, certificate=certificate) if certificate.meets_tolerance else None


def _solve_float_problem(task: Task, problem: Problem) -> Solution:
    result = METHODS[task.method](problem)
    if task.method != "auto":
        result = complete_result(problem, result)
    certificate, iteration_count = certify_values(problem, result.backup), result.iteration_count
    if certificate.meets_tolerance:
        if task.method != "auto":
            certificate = _resolve_ties(problem, certificate)
        return Solution(certificate, result.method, iteration_count)
    if _is_residual_dominant(problem, result.backup, certificate):
        retry_result = _solve_with_tighter_tolerance(problem, certificate)
        certificate = select_best_certificate(
            certificate, certify_values(problem, retry_result.backup)
        )
        iteration_count += retry_result.iteration_count
    for refine in _list_refinements(problem, certificate, task.objective.gamma):
        if _allow_cancellation(problem, certificate).meets_tolerance:
            break
        with suppress(NoAnswerError):
            certificate = select_best_certificate(certificate, refine(certificate))
    return Solution(_allow_cancellation(problem, certificate), result.method, iteration_count)


def _solve_with_tighter_tolerance(problem: Problem, certificate: Certificate) -> MethodResult:
    tolerance = problem.tolerance * RETRY_TOLERANCE_FACTOR
    return solve_auto(replace(problem, tolerance=tolerance, initial_values=certificate.values))


def _resolve_ties(problem: Problem, certificate: Certificate) -> Certificate:
    """Select from more precise values, if the errors of `certificate` may hide an earlier tie."""
    first_ties = select_first_choices(problem.mdp, certificate.greedy_mask)
    if np.array_equal(first_ties, certificate.selected_choices):
        return certificate
    strict_problem = replace(problem, tolerance=problem.tolerance * POLICY_TOLERANCE_FACTOR)
    precise_certificate = certify_values(
        strict_problem, _solve_with_tighter_tolerance(problem, certificate).backup
    )
    if not precise_certificate.meets_tolerance:
        return certificate
    return replace(
        certificate,
        selected_choices=precise_certificate.selected_choices,
        greedy_mask=certificate.greedy_mask | precise_certificate.greedy_mask,
        selectable_mask=precise_certificate.selectable_mask,
    )


def _allow_cancellation(problem: Problem, certificate: Certificate) -> Certificate:
    """Relax the tolerances of `certificate` to the cancellation scale of `problem`."""
    if certificate.meets_tolerance or not problem.cancellation_scale:
        return certificate
    tolerance = problem.tolerance * min(problem.cancellation_scale, problem.max_scale)
    allowed_errors = np.minimum(certificate.errors, tolerance)
    return replace(certificate, tolerances=np.maximum(certificate.tolerances, allowed_errors))


def _is_residual_dominant(problem: Problem, backup: Backup, certificate: Certificate) -> bool:
    """Whether `certificate` misses its tolerance due to residuals above rounding level."""
    if _allow_cancellation(problem, certificate).meets_tolerance:
        return False
    if not math.isfinite(certificate.error_bound):
        return False
    scales = np.abs(backup.values) if problem.gamma == 1 else backup.max_norm
    residuals = backup.residuals - problem.compute_shift(backup) * (1 - float(problem.gamma))
    return bool((np.abs(residuals) > NOISE_RTOL * (scales + problem.cancellation_scale)).any())


def _list_refinements(
    problem: Problem, certificate: Certificate, gamma: Fraction
) -> list[Refinement]:
    """Return the refinements that reduce the rounding error of `certificate`, in order of use."""
    if certificate.meets_tolerance or not np.isfinite(certificate.values).all():
        return []
    refinements: list[Refinement] = [partial(refine_values, problem, gamma=gamma)]
    if gamma == 1:
        mdp, values = problem.mdp, certificate.values
        tie_mask = find_ties(mdp, certificate.q, NEAR_TIE_RTOL * np.abs(values), values)
        is_postponable = certificate.error_bound == math.inf and has_multiple_choices(mdp, tie_mask)
        refinements.insert(0 if is_postponable else 1, partial(bound_by_perturbation, problem))
    return refinements


def _solve_rational_task(task: Task) -> Solution:
    """Solve `task` by exact policy iteration, warm-started from a floating-point solve."""
    mdp = task.mdp
    problem = Problem(mdp, task.objective.gamma)
    initialization, method, iteration_count = create_initialization(problem), "policy-iteration", 0
    if warm_start := _compute_warm_start(task, mdp.convert_to_float()):
        selected_choices = make_policy_proper(problem, warm_start.backup.selected_choices)
        policy = make_deterministic_policy(mdp, selected_choices)
        initialization = replace(initialization, get_policy=lambda: policy)
        method, iteration_count = warm_start.method, max(warm_start.iteration_count - 1, 0)
    last_iterate = deque(run_policy_iteration(problem, initialization), maxlen=1).pop()
    backup = last_iterate.backup
    greedy_mask = find_ties(mdp, backup.q, 0, backup.best_values)
    certificate = Certificate.create_exact(
        backup.values, backup.q, backup.selected_choices, greedy_mask
    )
    return Solution(certificate, method, iteration_count + last_iterate.iteration)


def _compute_warm_start(task: Task, mdp: SparseMDP) -> MethodResult | None:
    with suppress(NoAnswerError), np.errstate(all="ignore"):
        problem = replace(_create_problem(task, mdp), tolerance=WARM_START_TOLERANCE)
        return METHODS[task.method](problem)
    return None


def _create_problem(task: Task, mdp: SparseMDP, stop_mask: Mask | None = None) -> Problem:
    gamma = task.objective.gamma
    discount = gamma.numerator / gamma.denominator  # arithmetic on a Fraction takes microseconds
    if discount > 1 - 1e-9 and 0 < 1 - gamma < MIN_DISCOUNT_RATE:
        raise PrecisionError(
            f"gamma=1 - {float(1 - gamma):g} is within {float(MIN_DISCOUNT_RATE):g} of 1,"
            " beyond float64 precision",
            hint=t"try {Option('exact', True)}, {Option('gamma', 1)} or {Option('average', True)}",
        )
    if (values := task.initial_values) is not None:
        values = np.where(mdp.terminal_mask, 0, values)
    return Problem(
        mdp, discount, task.tolerance, values, task.sweeps, task.max_scale, stop_mask=stop_mask
    )
