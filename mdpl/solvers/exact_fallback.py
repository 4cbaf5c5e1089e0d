"""Solve a task in floating point, and again in rational arithmetic if precision is insufficient."""

import math
from dataclasses import replace

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.transforms import count_transitions
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.errors import PrecisionError
from mdpl.solvers import messages
from mdpl.solvers.bellman.rounding import IndeterminateSignError, compute_finite_norm
from mdpl.solvers.bounds.certified_solver import solve_and_certify_task
from mdpl.solvers.task import Task
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError
lazy from mdpl.solvers.bracketing import solve_by_bracketing
lazy from mdpl.solvers.criteria.average import solve_average_reward
lazy from mdpl.solvers.criteria.total import solve_total_reward

# A task within both limits is solved exactly whenever its error bound exceeds the tolerance.
MAX_SMALL_STATES, MAX_SMALL_TRANSITIONS = 300, 50_000
# A larger task is solved exactly only if its bound also exceeds this fraction of a value.
MAX_RELATIVE_BOUND = 1e-6


def solve_with_fallback(task: Task) -> Solution:
    """Solve `task` in floating point, then in rational arithmetic if precision is insufficient."""
    try:
        solution = solve_without_fallback(task)
        if not math.isfinite(solution.certificate.error_bound):
            raise messages.create_no_bound_error(task)
    except (IndeterminateSignError, PrecisionError) as error:
        if not (cause := _get_fallback_error(task)):
            return _solve_exact_mdp_and_round(task)
        if bracketed_solution := _solve_small_task_by_bracketing(task):
            return bracketed_solution
        if isinstance(error, IndeterminateSignError):
            raise messages.create_indeterminate_gain_error(task, error.state_mask, cause) from None
        raise
    certificate = solution.certificate
    if _is_accurate(task, certificate):
        return solution
    if not _get_fallback_error(task):
        return _solve_exact_mdp_and_round(task)
    if certificate.error_bound > MAX_RELATIVE_BOUND * compute_finite_norm(certificate.values):
        candidate = _solve_small_task_by_bracketing(task)
        if candidate and candidate.certificate.error_bound < certificate.error_bound:
            return candidate
    return solution


def _solve_small_task_by_bracketing(task: Task) -> Solution | None:
    return solve_by_bracketing(task, solve_without_fallback) if _is_small_task(task) else None


def solve_without_fallback(task: Task) -> Solution:
    """Solve `task` in the arithmetic of `task.mdp`, with no fallback to rational arithmetic."""
    if task.objective.is_average:
        return solve_average_reward(task)
    return solve_total_reward(task) if task.objective.gamma == 1 else solve_and_certify_task(task)


def _is_small_task(task: Task) -> bool:
    mdp = task.mdp
    return mdp.state_count <= MAX_SMALL_STATES and count_transitions(mdp) <= MAX_SMALL_TRANSITIONS


def _is_accurate(task: Task, certificate: Certificate) -> bool:
    if certificate.meets_tolerance or _is_small_task(task):
        return certificate.meets_tolerance
    max_errors = np.maximum(certificate.tolerances, MAX_RELATIVE_BOUND * np.abs(certificate.values))
    return bool((certificate.errors <= max_errors).all())


def _get_fallback_error(task: Task) -> NoAnswerError | None:
    """Return the reason that `task` cannot be solved exactly, or None if it can."""
    if (state_count := task.mdp.state_count) > limits.MAX_EXACT_STATES:
        return NoAnswerError(
            f"the model has {state_count:,} states, and the limit is {limits.MAX_EXACT_STATES:,}"
        )
    try:
        task.build_exact_mdp()
    except NoAnswerError as error:
        return error
    return None


def _solve_exact_mdp_and_round(task: Task) -> Solution:
    solution = solve_without_fallback(replace(task, mdp=task.build_exact_mdp()))
    certificate = solution.certificate
    try:
        values, q = FLOAT.convert_array(certificate.values), FLOAT.convert_array(certificate.q)
        bias = None if solution.bias is None else FLOAT.convert_array(solution.bias)
    except OverflowError:
        raise messages.create_overflow_error() from None
    is_rounded = np.isfinite(values) & (certificate.values != 0)
    errors = np.spacing(np.abs(values), out=np.zeros_like(values), where=is_rounded)
    tolerances = task.compute_tolerances(values)
    certificate = replace(certificate, values=values, q=q, errors=errors, tolerances=tolerances)
    return replace(solution, certificate=certificate, bias=bias)
