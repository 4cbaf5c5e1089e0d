"""Evaluates a policy on the metrics of its model."""

from dataclasses import replace

from mdpl.core.extensions import BoundedValues
from mdpl.core.reward_combinations import Weights, combine_rewards
from mdpl.core.solution import Solution
from mdpl.linalg.arithmetic import RATIONAL
from mdpl.linalg.arrays import Numbers
from mdpl.solvers.criteria.finite_horizon import StagePolicy
from mdpl.solvers.dispatch import solve_model
from mdpl.solvers.evaluation import evaluate_task
from mdpl.solvers.task import Task
from mdpl.solvers.truncation import solve_with_tails
from mdpl.support.errors import Diagnostic, NoAnswerError


def create_weighted_task(task: Task, weights: Weights) -> Task:
    """Return `task` with the combination `weights` of its reward and metrics as the reward."""
    objective = replace(task.objective, temperature=None)
    return Task.from_model(combine_rewards(task.model, weights), objective, task.tolerance)


def evaluate_rules(task: Task, stages: range | None, get_rule: StagePolicy) -> list[Solution]:
    """Evaluate the decision rules `get_rule` on `task` at `stages` (None: infinite horizon)."""

    def build_exact_rule() -> Numbers:
        mdp, rule = task.build_exact_mdp(), RATIONAL.convert_array(get_rule(0))
        normalized_rule: Numbers = rule / mdp.sum_by_state(rule)[mdp.state_of_choice]
        return normalized_rule

    def evaluate_policy(task: Task) -> list[Solution]:
        if stages is None:
            return [evaluate_task(task, get_rule(0), build_exact_rule)]
        return solve_model(task, stages, get_rule)

    return solve_with_tails(task, evaluate_policy)


def add_metrics(task: Task, solution: Solution) -> Solution:
    """Return the infinite-horizon `solution` with the values of each metric under its policy."""
    rule, metrics, notes = solution.get_policy(task.mdp), {}, list(solution.notes)
    for name in task.model.metrics:
        try:
            [result] = evaluate_rules(create_weighted_task(task, {name: 1}), None, lambda _: rule)
        except NoAnswerError as error:
            message = t"the metric `{name}` has no value: {error.diagnostics[0].message}"
            notes.append(Diagnostic(message, severity="warning"))
        else:
            metrics[name] = BoundedValues(result.certificate.values, result.certificate.errors)
    return replace(solution, metrics=metrics, notes=tuple(notes))
