"""The finite-horizon criterion, by backward induction from the final rewards."""

from dataclasses import replace

import numpy as np

from mdpl.core.extensions import BoundedValues
from mdpl.core.solution import Solution
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.stage_operators import StageOperators
from mdpl.solvers.bounds.stage_bounds import StageCertifier
from mdpl.solvers.methods.backward_induction import StagePolicy as StagePolicy
from mdpl.solvers.task import Task
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option
lazy from mdpl.core.reward_combinations import combine_rewards

METHOD_NAME = "value-iteration"


def solve_stages(
    task: Task, stages: range, stage_policy: StagePolicy | None = None
) -> list[Solution]:
    """Return a solution for each of `stages`: the optimum, or the values of `stage_policy`."""
    _check_stage_limits(task.mdp, task.objective.horizon or 0, len(stages))
    solutions = _run_stages(task, stages, stage_policy, uses_operators=True)
    if not solutions:
        solutions = _run_stages(task, stages, stage_policy, uses_operators=False)
    if task.model.stage_models and stages.start < (task.objective.horizon or 0):
        solutions[0] = replace(solutions[0], model=task.model.get_stage_model(stages.start))
    return solutions


def _run_stages(
    task: Task, stages: range, stage_policy: StagePolicy | None, *, uses_operators: bool
) -> list[Solution]:
    """Return the solutions of `stages`, or none if the model of each stage may be more accurate.

    Operators add the terms of a reward in floats, whereas a model has their exact sum.
    """
    horizon, metric_names = task.objective.horizon or 0, task.model.metrics
    stage_models = task.model.stage_models if uses_operators and horizon else None

    def create_operators(metric: str | None) -> StageOperators | None:
        return stage_models.create_operators(horizon, metric) if stage_models else None

    # Metrics are evaluated in lockstep with an optimal policy, so that it need not be stored.
    is_lockstep = bool(metric_names) and not stage_policy
    decision_rule = np.zeros(0)
    run_stages = range(stages.start, horizon if is_lockstep else min(stages.stop, horizon))
    certifier = StageCertifier(task, run_stages, stage_policy, create_operators(None))
    metric_certifiers = {
        name: StageCertifier(
            _create_metric_task(task, name),
            run_stages,
            stage_policy or (lambda _: decision_rule),
            create_operators(name),
            is_policy_stored=not is_lockstep,
        )
        for name in metric_names
    }
    solutions = []
    if horizon in stages:
        final_certificate = certifier.certify_final_stage()
        zeros = BoundedValues(0 * final_certificate.values, np.zeros(task.mdp.state_count))
        metrics = dict.fromkeys(metric_names, zeros)
        solutions.append(Solution(final_certificate, METHOD_NAME, 0, metrics=metrics))
    metric_runs = {
        name: stage_certifier.run_induction() for name, stage_certifier in metric_certifiers.items()
    }
    for stage in certifier.run_induction():
        if is_lockstep:
            decision_rule = certifier.select_policy(stage)
        metric_stages = {name: next(run) for name, run in metric_runs.items()}
        if stage.index in stages:
            metrics = {}
            for name, metric_stage in metric_stages.items():
                certificate = metric_certifiers[name].certify_stage(metric_stage)
                metrics[name] = BoundedValues(certificate.values, certificate.errors)
            solution = Solution(
                certifier.certify_stage(stage),
                METHOD_NAME,
                horizon - stage.index,
                policy=stage.policy,
                metrics=metrics,
                model=stage.model if task.model.stage_models else None,
            )
            solutions.append(solution)
    certifiers = certifier, *metric_certifiers.values()
    return (
        []
        if any(stage_certifier.has_large_cancellation for stage_certifier in certifiers)
        else solutions[::-1]
    )


def _create_metric_task(task: Task, name: str) -> Task:
    return Task.from_model(combine_rewards(task.model, {name: 1}), task.objective, task.tolerance)


def _check_stage_limits(mdp: SparseMDP, horizon: int, stage_count: int) -> None:
    if mdp.is_exact and horizon > limits.MAX_EXACT_HORIZON:
        raise NoAnswerError(
            f"exact arithmetic supports a horizon of at most {limits.MAX_EXACT_HORIZON:,},"
            f" got {horizon:,}",
            hint=limits.FLOAT_ARITHMETIC_HINT,
        )
    limit = limits.scale_limit(limits.MAX_STAGED_CHOICES)
    if stage_count > 1 and stage_count * mdp.choice_count > limit:
        raise NoAnswerError(
            f"storing {stage_count:,} stages of {mdp.choice_count:,} state-action pairs"
            f" exceeds the limit of {limit:,} entries",
            hint=t"select one stage with {Option('stage', metavar='K')};"
            t" or, {limits.SIZE_FACTOR_HINT}",
        )
