"""Dispatches to the solver for a model's extensions, which is imported lazily."""

from mdpl.core.solution import Solution
from mdpl.solvers.goals import solve_objective
from mdpl.solvers.task import Task
lazy from mdpl.solvers.criteria.finite_horizon import StagePolicy
lazy from mdpl.solvers.games import solve_game
lazy from mdpl.solvers.soft_values import solve_soft_values


def solve_model(
    task: Task, stages: range | None, stage_policy: StagePolicy | None = None
) -> list[Solution]:
    """Solve `task` at `stages` with the solver for its extensions, ignoring constraints.

    `stages` is None for an infinite horizon. `stage_policy` is a policy to evaluate.
    """
    model, temperature = task.model, task.objective.temperature
    if stages is None and model.opponent_mask is not None:
        return [solve_game(task, model.opponent_mask)]
    if stages is None and temperature:
        return [solve_soft_values(task, temperature)]
    return solve_objective(task, stages, stage_policy)
