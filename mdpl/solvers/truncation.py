"""Solves again with longer distribution tails if truncating a draw can affect the result.

Omitted probability is part of the error bound. That suffices unless it is too large for the
tolerance, or the answer depends on which transitions are possible at all.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.solution import Solution
from mdpl.graph.end_components import find_end_components
from mdpl.linalg.errors import PrecisionError
from mdpl.solvers.bellman.rounding import (
    bound_model_errors,
    bound_reward_errors,
    compute_finite_norm,
)
from mdpl.solvers.task import Task
from mdpl.support.errors import Diagnostic, NoAnswerError
from mdpl.support.messages import Option

EXTENDED_TAIL_PROBABILITIES = (1e-50, 1e-280)
# In a larger model, tails are not extended to distinguish a value of 0 from a tiny value.
MAX_SMALL_ENTRIES = 50_000

type Solver = Callable[[Task], list[Solution]]


def solve_with_tails(task: Task, solve: Solver) -> list[Solution]:
    """Call `solve` on `task`, extending truncated distribution tails while they are significant.

    Raise NoAnswerError if a truncated draw can still change the result.
    """
    if not task.model.source.can_extend_tails:
        return _solve_with_omitted_states(solve, task)
    valid_solutions: list[Solution] = []
    tail_error: NoAnswerError | None = None
    for tail_probability in (*EXTENDED_TAIL_PROBABILITIES, None):
        try:
            solutions = _solve_with_omitted_states(partial(_solve_or_reject_draw, solve), task)
        except NoAnswerError as error:
            # A tail that is too improbable for floats is best described by the draw's error.
            tail_error = tail_error if tail_error and isinstance(error, PrecisionError) else error
        else:
            valid_solutions = solutions
            if not _is_tail_significant(task, solutions):
                break
        if tail_probability is None or not task.model.source.can_extend_tails:
            break
        try:
            extended_model = task.model.source.extend_tails(tail_probability)
        except NoAnswerError:  # the further values exceed a limit, or lead to no state
            break
        model = replace(
            task.model,
            tensors=extended_model.tensors,
            source=extended_model.source,
            auxiliary_rewards=extended_model.auxiliary_rewards if task.model.metrics else {},
            stage_models=extended_model.stage_models,
        )
        task = replace(task, model=model, mdp=model.tensors)
    if tail_error and not valid_solutions:
        raise tail_error
    return valid_solutions


def _solve_with_omitted_states(solve: Solver, task: Task) -> list[Solution]:
    """Call `solve`, and add the error from the states that `task.model` omits."""
    omitted_mass = task.mdp.absolute_error + task.model.start_errors[1]
    if not (
        error := omitted_mass
        and task.model.source.bound_omitted_states(task.objective, omitted_mass)
    ):
        return solve(task)
    return [
        replace(
            solution,
            certificate=replace(solution.certificate, errors=solution.certificate.errors + error),
        )
        for solution in solve(task)
    ]


def _solve_or_reject_draw(solve: Solver, task: Task) -> list[Solution]:
    objective, mdp = task.objective, task.mdp
    if objective.gamma < 1 or objective.horizon is not None:
        return solve(task)
    find_draw, all_states = task.model.source.find_truncated_draw, np.arange(mdp.state_count)
    try:
        solutions = solve(task)
    except NoAnswerError as error:
        if draw := find_draw(all_states):
            raise NoAnswerError(_diagnose_draw(draw), *error.diagnostics) from None
        raise
    values, error_bound = solutions[0].certificate.values, solutions[0].certificate.error_bound
    if objective.is_average:
        state_mask = np.full(mdp.state_count, np.ptp(values) > 2 * error_bound)
    elif objective.goal or not np.isfinite(values).all():
        state_mask = np.ones(mdp.state_count, dtype=bool)
    else:
        has_no_cost = mdp.choice_rewards + bound_reward_errors(mdp) >= 0
        state_mask = find_end_components(mdp, has_no_cost).state_mask
    if state_mask.any() and (draw := find_draw(all_states[state_mask])):
        raise NoAnswerError(_diagnose_draw(draw))
    return solutions


def _diagnose_draw(draw: Diagnostic) -> Diagnostic:
    return Diagnostic(
        f"{draw.message}, and without a discount or a horizon they can change the answer",
        draw.location,
        t"bound the drawn value with `min`, and omit `keep reachable`; or use"
        t" a discount ({Option('gamma', 0.99)}) or {Option('horizon', metavar='N')}",
    )


def _is_tail_significant(task: Task, solutions: list[Solution]) -> bool:
    """Return whether the truncation error in `solutions` may exceed `task.tolerance`."""
    mdp, certificate, gamma = task.mdp, solutions[0].certificate, task.objective.gamma
    step_count = min(task.objective.horizon or math.inf, 1 / (1 - gamma) if gamma < 1 else math.inf)
    scale = compute_finite_norm(certificate.values)
    step_error = float(np.max(bound_model_errors(mdp, scale), initial=0))
    values = certificate.values[~mdp.terminal_mask]
    if mdp.entry_count <= MAX_SMALL_ENTRIES:
        scale = float(np.abs(values).min(initial=scale))
    elif values.min() >= 0 or values.max() <= 0:  # otherwise a small value is a cancellation
        scale = float(np.abs(values).min(initial=scale, where=values != 0))
    error = step_error and min(step_error * step_count, certificate.error_bound)
    return bool(error > task.tolerance * min(scale, task.max_scale))
