"""Runs learners and compares their estimates with the reference solution."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mdpl.analysis.experiments.instances import create_trial_sources
from mdpl.analysis.experiments.runs import RunResults, RunSummaries, TableSums, execute_runs
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.analysis.experiments.trials import TrialSource
from mdpl.analysis.policies import format_policy_caption
from mdpl.analysis.values import build_optimal_result
from mdpl.core.learned import (
    GREEDY_VALUE,
    METRICS,
    Curve,
    Learned,
    Setting,
    SettingValue,
    compute_bin_edges,
)
from mdpl.core.objective import Direction
from mdpl.core.results import Evaluation, Valuation
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind
from mdpl.learning.defaults import choose_episode_count
from mdpl.learning.experiment import Experiment
from mdpl.learning.greedy_policies import find_greedy_choices, make_softmax_policy, normalize_policy
from mdpl.learning.hyperparameters import HYPERPARAMETERS
from mdpl.learning.learner import Learner
from mdpl.learning.metrics import CHECKPOINT_STEPS
from mdpl.learning.phases import Phase
from mdpl.learning.schedules import Schedule
from mdpl.learning.statistics import CurveStatistics
from mdpl.linalg.arrays import Vector
from mdpl.solvers.results import build_result
from mdpl.solvers.task import Task
from mdpl.support.errors import Diagnostic
from mdpl.support.messages import Option

EXPLORATION_OPTIONS = ("explore", "epsilon", "ucb_c", "temperature")


def run_learners(
    setups: Sequence[LearningSetup],
    *,
    run_count: int,
    stage: int,
    evaluation_interval: int | None,
    scheduler: str | None,
) -> Learned:
    """Run each of `setups` `run_count` times; return the first result, with `other_methods`."""
    experiments = [setup.create_experiment(track_error=True) for setup in setups]
    if not setups[0].has_episode_count:
        episode_count = min(map(choose_episode_count, experiments))
        experiments = [item.replace_episode_count(episode_count) for item in experiments]
    sources = create_trial_sources(setups, experiments, run_count)
    results = execute_runs(sources, run_count, evaluation_interval, scheduler)
    entries = [
        _build_learning_result(*item, stage, evaluation_interval)
        for item in zip(setups, sources, results, strict=True)
    ]
    first_result, *other_results = (
        replace(entry, varied_names=_find_varied_names(entry, entries)) for entry in entries
    )
    return replace(first_result, other_methods=tuple(other_results))


def build_estimate(
    phase: Phase, learner: Learner[Any], caption: str, values: Vector, q: Vector
) -> Valuation:
    """Return the learned `values` and `q` as a valuation with the policy of `learner`."""
    mdp, stages, direction = phase.mdp, phase.stages, phase.stages.objective.direction
    greedy_mask = find_greedy_choices(mdp, q)
    if has_preferences := learner.table_kind == TableKind.PREFERENCES:
        policy = make_softmax_policy(mdp, q)
    elif learner.is_prediction:
        policy = phase.settings.policy
    else:
        policy = normalize_policy(mdp, greedy_mask)
    return Valuation(
        model=stages.unrolled_model,
        objective=stages.objective,
        subject="estimate",
        caption=caption,
        values=direction.apply(values),
        q=q if has_preferences else direction.apply(q),
        policy=policy,
        greedy=greedy_mask,
    )


def _build_learning_result(
    setup: LearningSetup,
    source: TrialSource,
    results: RunResults,
    stage: int,
    evaluation_interval: int | None,
) -> Learned:
    experiment, learner = source.first_trial.experiment, setup.learner
    phase, direction = experiment.phases[-1], setup.objective.direction
    stages = phase.stages
    assert results.tables is not None
    means = TableSums(*(total / results.tables.run_count for total in results.tables))
    runs = RunSummaries(*map(np.concatenate, zip(*results.summaries, strict=True)))
    estimate = build_estimate(phase, learner, setup.caption, means.v, means.q)
    preferences = None
    if not learner.is_prediction:
        estimate = replace(estimate, policy=means.policy)
    if learner.table_kind == TableKind.PREFERENCES:
        q = stages.unrolled_model.tensors.compute_action_values(means.v, experiment.env.gamma)
        estimate = replace(estimate, q=direction.apply(q))
        preferences = means.q[stages.get_choice_slice(stage)]
    estimate = stages.extract_stage(estimate, stage)
    if learner.is_average:
        gains = np.full_like(means.v, direction.apply(means.average_reward))
        estimate = replace(estimate, values=gains, bias=estimate.values)
    hyperparameters = _collect_hyperparameters(setup, experiment)
    reference, notes = _build_reference(setup.final_setup, stage)
    has_optimum = not np.isnan(runs.optimal_returns).any()
    run_count = len(runs.step_counts)
    return Learned(
        **vars(estimate),
        method=setup.configuration.method,
        title=learner.title,
        settings=_collect_settings(setup, experiment, hyperparameters, run_count, stage),
        hyperparameters=hyperparameters,
        varied_names=(),
        is_prediction=learner.is_prediction,
        learns_q=learner.table_kind in (TableKind.Q, TableKind.DOUBLE_Q),
        preferences=preferences,
        reference_solution=reference,
        reference_return=_compute_mean(runs.reference_returns, direction),
        optimal_return=_compute_mean(runs.optimal_returns, direction),
        curves=_build_curves(results.curves, direction, has_optimum, evaluation_interval),
        greedy_values=direction.apply(means.greedy_values[stages.get_state_slice(stage)]),
        greedy_returns=direction.apply(runs.greedy_returns),
        suboptimal_runs=runs.suboptimal_mask if has_optimum and not learner.is_prediction else None,
        has_run_instances=source.has_run_instances,
        change_steps=tuple(step for step, _ in setup.problem.changes),
        notes=(*notes, *_generate_warnings(setup, experiment, runs)),
    )


def _compute_mean(values: Vector, direction: Direction) -> float | None:
    with np.errstate(invalid="ignore"):
        mean = float(values[0] if (values == values[0]).all() else values.mean())
    return None if math.isnan(mean) else direction.apply(mean)


def _build_curves(
    statistics: CurveStatistics,
    direction: Direction,
    has_optimum: bool,
    evaluation_interval: int | None,
) -> dict[tuple[str, str], Curve]:
    run_count, episode_count = statistics.by_run.sample_count, statistics.by_episode.mean.shape[-1]
    bin_edges, curves = compute_bin_edges(episode_count, run_count), {}
    x_values = {
        "episode": np.arange(1.0, episode_count + 1),
        "bin": (bin_edges[:-1] + 1 + bin_edges[1:]) / 2,
        "step": CHECKPOINT_STEPS[: statistics.by_step.mean.shape[-1]].astype(float),
        "run": np.zeros(1),
    }
    for (axis, coordinates), moments in zip(x_values.items(), statistics, strict=False):
        means = moments.mean.reshape(len(METRICS), -1)
        margins = moments.confidence_margin.reshape(len(METRICS), -1)
        for metric, mean, margin in zip(METRICS, means, margins, strict=True):
            if metric in ("return", "cumulative-reward"):
                mean = direction.apply(mean)
            elif metric == "optimal-action" and not has_optimum:
                mean = np.full_like(mean, np.nan)
            curves[axis, metric] = Curve(coordinates, mean, margin)
    if evaluation_interval:
        moments = statistics.greedy_values
        steps = evaluation_interval * np.arange(float(len(moments.mean)))
        mean = direction.apply(moments.mean)
        curves["step", GREEDY_VALUE] = Curve(steps, mean, moments.confidence_margin)
    return curves


def _build_reference(
    setup: LearningSetup, stage: int
) -> tuple[Valuation | None, tuple[Diagnostic, ...]]:
    """Return the reference valuation of `setup` at `stage` (None if unknown), and its warnings."""
    stages = setup.stages
    solution, _, notes = setup.reference
    if solution is None:
        return None, notes
    task = Task.from_model(stages.unrolled_model, stages.unrolled_objective)
    if solution.policy is None:
        result = build_optimal_result(task, [solution], None)
    else:
        caption = f"Best {setup.target_epsilon:g}-soft policy"
        if setup.learner.is_prediction:
            caption = format_policy_caption(task.model, solution.policy, epsilon=0)
        result = build_result(Evaluation, task, [solution], None, caption)
    if not np.isfinite(result.values.astype(float)).all():
        message = "states whose true value is infinite are excluded from the RMS error"
        notes += (*result.notes, Diagnostic(message, severity="warning"))
    return replace(stages.extract_stage(result, stage), bias=result.bias), notes


def _collect_hyperparameters(setup: LearningSetup, experiment: Experiment) -> dict[str, Setting]:
    """Return the hyperparameters that affect `experiment`, omitting disabled ones."""
    learner, values = experiment.learner, dict(setup.configuration.values)
    omitted_names = {"batch", "initial"} | ({"epsilon"} if learner.is_prediction else set())
    omitted_names -= setup.configuration.specified
    if values.get("batch"):
        omitted_names.add("alpha")
    for name in values.keys() & ({"alpha"} if learner.is_prediction else {"alpha", "epsilon"}):
        values[name] = getattr(experiment.settings, name)  # its default may depend on the model
    selects_actions = setup.is_sampled or _is_next_action_missing(experiment)
    if not (selects_actions or learner.target_uses_epsilon or learner.is_prediction):
        omitted_names.update(EXPLORATION_OPTIONS)
    return {
        name.rstrip("_"): Setting(HYPERPARAMETERS[name].symbol, _encode_setting(value))
        for name, value in values.items()
        if name not in omitted_names
    }


def _encode_setting(value: object) -> SettingValue:
    if isinstance(value, bool | int):
        return value
    if isinstance(value, Real):
        return float(value)
    return str(value) if isinstance(value, Schedule | str | os.PathLike) else "given"


def _collect_settings(
    setup: LearningSetup,
    experiment: Experiment,
    hyperparameters: dict[str, Setting],
    run_count: int,
    stage: int,
) -> dict[str, SettingValue]:
    """Return the options that affect `experiment`, by keyword, including defaults."""
    return {
        "episodes": experiment.episode_count,
        "runs": run_count,
        **{name: setting.value for name, setting in hyperparameters.items()},
        **({"max_steps": experiment.env.max_steps} if setup.is_sampled else {}),
        "seed": experiment.seed,
        **({} if setup.objective.horizon is None else {"stage": stage}),
    }


def _find_varied_names(entry: Learned, entries: list[Learned]) -> tuple[str, ...]:
    method_settings = [other.settings for other in entries if other.method == entry.method]
    return tuple(
        name
        for name, setting in entry.hyperparameters.items()
        if any(settings.get(name) != setting.value for settings in method_settings)
    )


def _generate_warnings(
    setup: LearningSetup, experiment: Experiment, runs: RunSummaries
) -> Iterator[Diagnostic]:
    learner, method = experiment.learner, setup.configuration.method
    truncated_count = int(runs.truncated_counts.sum())
    run_count = len(runs.step_counts)
    episodes_text = f"{truncated_count:,} of {run_count * experiment.episode_count:,} episodes"
    is_biased = experiment.has_truncation_bias and not learner.is_average
    if truncated_count and setup.is_sampled and is_biased:
        yield Diagnostic(
            f"{episodes_text} were truncated at {experiment.env.max_steps:,} steps: {method}"
            " bootstrapped from its estimate there, and the reported returns omit later rewards",
            severity="warning",
        )
    if truncated_count and not setup.is_sampled and learner.needs_complete_returns:
        message = f"{method} skipped {episodes_text}, which do not end in a terminal state"
        yield Diagnostic(message, severity="warning")
    if _is_next_action_missing(experiment):
        yield Diagnostic(
            f"a truncated episode has no recorded next action, so {method} selected A′ ε-greedily",
            hint="record it in a column `next_action`",
            severity="warning",
        )
    if setup.configuration.values.get("batch") and "alpha" in setup.configuration.specified:
        yield Diagnostic(
            t"batch updates converge to the same values for every small {Option('alpha')}",
            severity="warning",
        )
    last_change_step = experiment.phases[-1].first_step
    if last_change_step and (
        ended_run_count := np.count_nonzero(runs.step_counts <= last_change_step)
    ):
        yield Diagnostic(
            f"{ended_run_count:,} of {run_count:,} runs of {method} ended before the change at"
            f" step {last_change_step:,}, but the true values are those of the changed model",
            hint=t"increase {Option('episodes')}",
            severity="warning",
        )


def _is_next_action_missing(experiment: Experiment) -> bool:
    """Return whether the learner of `experiment` needs an A′ that no recorded step provides."""
    env = experiment.env
    last_states = env.recorded_steps.successors[env.recorded_steps.next_choices == NO_CHOICE]
    choice_counts = env.choice_offsets[last_states + 1] - env.choice_offsets[last_states]
    return experiment.learner.needs_next_action and bool((choice_counts > 1).any())
