"""Optimal values and the values of a policy, under any objective."""

from dataclasses import replace
from functools import partial
from typing import Literal

from mdpl.analysis.optimum import find_optimum
from mdpl.core.model import Model
from mdpl.core.results import Evaluation, Result
from mdpl.core.solution import Solution
from mdpl.linalg.arrays import Number
from mdpl.solvers.dispatch import solve_model
from mdpl.solvers.goals import evaluate_goal
from mdpl.solvers.results import build_result
from mdpl.solvers.task import Task
from mdpl.solvers.truncation import solve_with_tails
from mdpl.support.errors import Diagnostic, NoAnswerError
lazy from mdpl.analysis.comparison import compare_with_optimum
lazy from mdpl.analysis.metrics import add_metrics
lazy from mdpl.analysis.policies import (
    PolicyLike,
    format_policy_caption,
    resolve_exact_policy,
    resolve_stage_policy,
)
lazy from mdpl.solvers.evaluation import evaluate_task

# The stages to report with a finite horizon. None is stage 0, and the only value without a horizon.
type StageSelector = int | Literal["all"] | None


def compute_optimal_result(task: Task, stage: StageSelector = None) -> Result:
    return build_optimal_result(task, _add_metrics(task, solve_optimal(task, stage)), stage)


def compute_policy_result(
    task: Task,
    policy: PolicyLike,
    epsilon: Number = 0,
    stage: StageSelector = None,
    *,
    compare: bool = False,
) -> Evaluation:
    """Evaluate the `epsilon`-soft `policy` and, if `compare`, compare it with the optimum."""
    solutions = _add_metrics(task, solve_policy(task, policy, epsilon, stage))
    caption = format_policy_caption(task.model, policy, epsilon)
    result = build_result(Evaluation, task, solutions, stage, caption)
    # The optimum of a game or of constraints does not bound the values of every policy.
    if not compare or task.model.constraints or task.model.opponent_mask is not None:
        return result
    task = replace(task, method="auto")
    try:
        optimal_solutions = solve_optimal(task, result.stage)
    except NoAnswerError as error:
        cause = error.diagnostics[0].message
        note = Diagnostic(t"there is no optimum to compare with: {cause}", severity="warning")
        return replace(result, notes=(*result.notes, note))
    shortfall, mistakes = compare_with_optimum(task, solutions[0], optimal_solutions[0])
    optimum = build_optimal_result(task, optimal_solutions, result.stage)
    return replace(result, optimum=optimum, shortfall=shortfall, mistakes=mistakes)


def build_optimal_result(task: Task, solutions: list[Solution], stage: StageSelector) -> Result:
    caption = format_optimum_caption(task.model, task.objective.temperature)
    return build_result(Result, task, solutions, stage, caption)


def format_optimum_caption(model: Model, temperature: float | None) -> str:
    if temperature:
        return "Soft-optimal policy"
    return "Optimal constrained policy" if model.constraints else "Optimal policy"


def _add_metrics(task: Task, solutions: list[Solution]) -> list[Solution]:
    """Return `solutions` with the metrics of `task` evaluated, if the horizon is infinite.

    With a finite horizon, backward induction has already evaluated them.
    """
    is_needed = task.model.metrics and task.objective.horizon is None
    return [add_metrics(task, solutions[0])] if is_needed else solutions


def solve_optimal(task: Task, stage: StageSelector = None) -> list[Solution]:
    """Return the optimal solution of `task` at each stage that `stage` selects."""
    return solve_with_tails(task, partial(find_optimum, stages=_select_stages(task, stage)))


def solve_policy(
    task: Task, policy: PolicyLike, epsilon: Number = 0, stage: StageSelector = None
) -> list[Solution]:
    """Return the values of the `epsilon`-soft `policy` at each selected stage."""
    get_rule = resolve_stage_policy(task.model, policy, epsilon=epsilon, objective=task.objective)

    def evaluate_policy(task: Task) -> list[Solution]:
        if (stages := _select_stages(task, stage)) is not None:
            return solve_model(task, stages, get_rule)
        build_exact_policy = partial(resolve_exact_policy, task.model, policy, epsilon, get_rule(0))
        if goal := task.objective.goal:
            return [evaluate_goal(task, goal, get_rule(0), build_exact_policy)]
        return [evaluate_task(task, get_rule(0), build_exact_policy)]

    return solve_with_tails(task, evaluate_policy)


def _select_stages(task: Task, stage: StageSelector) -> range | None:
    """Return the range of stages that `stage` denotes, or None if the horizon is infinite."""
    if (horizon := task.objective.horizon) is None:
        return None
    return range(max(horizon, 1)) if stage == "all" else range(stage or 0, (stage or 0) + 1)
