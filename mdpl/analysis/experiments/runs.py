"""Executes the runs of several experiments in parallel batches, and evaluates their policies."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, pairwise, starmap
from typing import NamedTuple

import numpy as np

from mdpl.analysis.experiments.greedy_evaluation import GreedyCurve, evaluate_greedy_policies
from mdpl.analysis.experiments.reference_solutions import compute_start_mean
from mdpl.analysis.experiments.trials import StartValues, Trial, TrialSource
from mdpl.core.learned import compute_bin_edges
from mdpl.learning.agent import TableKind
from mdpl.learning.experiment import Experiment, Run
from mdpl.learning.greedy_policies import make_softmax_policy
from mdpl.learning.phases import Phase
from mdpl.learning.statistics import CurveRecorder, CurveStatistics
from mdpl.linalg.arrays import Mask, Vector
from mdpl.support import progress
from mdpl.support.parallel import map_parallel

TARGET_BATCH_STEPS = 4_000_000
MAX_BATCH_RUNS = 250
EPISODE_COST = 5  # of the metrics of an episode, in steps
PARALLEL_MIN_STEPS = 2_000_000  # over all runs
PILOT_STEPS_PER_RUN, MAX_PILOT_RUNS = 1_000, 20
OPTIMALITY_RTOL = 1e-9


class TableSums(NamedTuple):
    """Sums of the learned tables over the runs that share the model of the first run."""

    v: Vector
    q: Vector
    policy: Vector
    greedy_values: Vector
    average_reward: Vector
    run_count: Vector


class RunSummaries(NamedTuple):
    """The returns, suboptimality flags and counts of a set of runs, with one entry per run."""

    greedy_returns: Vector
    reference_returns: Vector
    optimal_returns: Vector
    suboptimal_mask: Mask
    truncated_counts: Vector  # episodes
    step_counts: Vector


class RunResults(NamedTuple):
    curves: CurveStatistics
    tables: TableSums | None
    summaries: list[RunSummaries]  # of consecutive runs

    def merge(self, later_results: RunResults) -> RunResults:
        tables = self.tables
        if tables and later_results.tables:
            with np.errstate(invalid="ignore"):
                tables = TableSums(*map(np.add, tables, later_results.tables, strict=True))
        return RunResults(
            self.curves.merge(later_results.curves),
            tables,
            self.summaries + later_results.summaries,
        )


def execute_runs(
    sources: Sequence[TrialSource],
    run_count: int,
    evaluation_interval: int | None,
    scheduler: str | None,
) -> list[RunResults]:
    """Return the results of `run_count` runs of each of `sources`.

    The batch sizes depend neither on the machine nor on the other sources, and therefore neither
    does the rounding of the means.
    """
    jobs, total_cost = [], 0.0
    for index, source in enumerate(sources):
        experiment = source.first_trial.experiment
        cost = _estimate_run_cost(experiment, run_count)
        jobs += [(index, runs) for runs in _split_runs(run_count, cost)]
        total_cost += run_count * cost * source.releases_gil
    runner = BatchRunner(sources, run_count, evaluation_interval)
    merged_results: dict[int, RunResults] = {}
    results = map_parallel(
        runner,
        jobs,
        description="Learning",
        use_workers=total_cost > PARALLEL_MIN_STEPS,
        use_threads=True,
        scheduler=scheduler,
    )
    with closing(results):  # type: ignore[type-var]
        try:
            for (index, _), result in zip(jobs, results, strict=True):
                earlier_results = merged_results.get(index)
                merged_results[index] = earlier_results.merge(result) if earlier_results else result
        finally:
            runner.is_canceled = True  # worker threads do not receive KeyboardInterrupt
    return list(merged_results.values())


def _split_runs(run_count: int, run_cost: float) -> list[range]:
    """Split `run_count` runs of `run_cost` each into equal batches, a power of 2 in number."""
    min_count = run_count / min(TARGET_BATCH_STEPS / run_cost, MAX_BATCH_RUNS)
    batch_count = min(run_count, 1 << (math.ceil(min_count) - 1).bit_length())
    return list(
        starmap(
            range, pairwise(run_count * index // batch_count for index in range(batch_count + 1))
        )
    )


def _estimate_run_cost(experiment: Experiment, run_count: int) -> float:
    """Return the cost of a run of `experiment` in updates; precompile if `run_count` is large."""
    episode_count, mdp = experiment.episode_count, experiment.mdp
    episode_length = 1.0
    experiment.precompile_loop(run_count * episode_count)  # a lower bound on the step count
    if run_count > 1 and experiment.learner.is_compilable:
        pilot_step_count = (
            PILOT_STEPS_PER_RUN * min(run_count, MAX_PILOT_RUNS) // experiment.step_cost
        )
        episode_length = experiment.estimate_episode_length(pilot_step_count)
        experiment.precompile_loop(run_count * episode_count * episode_length)
    episode_cost = episode_length * experiment.step_cost + EPISODE_COST
    return episode_count * episode_cost + mdp.choice_count + mdp.entry_count


class FinishedRun(NamedTuple):
    start_values: StartValues
    phase: Phase
    v: Vector
    q: Vector
    average_reward: float
    truncated_count: int
    step_count: int


@dataclass(eq=False)
class BatchRunner:
    """Executes a batch of learner runs, deterministically given its source and run indices."""

    sources: Sequence[TrialSource]
    run_count: int
    evaluation_interval: int | None
    is_canceled: bool = False

    def __call__(self, job: tuple[int, range]) -> RunResults:
        source, run_indices = self.sources[job[0]], job[1]
        experiment = source.first_trial.experiment
        recorder = CurveRecorder(len(run_indices), experiment.episode_count)
        runs = []
        for index, trial in zip(run_indices, source.create_trials(run_indices), strict=True):
            run = Run(trial.experiment, index)
            recorder.add_run(run, self._finish_run(run))
            runs.append(_extract_results(trial, run))
        bin_edges = compute_bin_edges(experiment.episode_count, self.run_count)
        curves = recorder.compute_statistics(bin_edges, experiment.learner.is_average)
        table_kind = experiment.learner.table_kind
        groups = groupby(runs, lambda run: (id(run.phase.model.states), run.phase.stages.objective))
        tables, summaries = zip(
            *(_evaluate_runs(list(group), table_kind) for _, group in groups), strict=True
        )
        if not source.has_run_instances:
            return RunResults(curves, tables[0], list(summaries))
        first_tables = _evaluate_runs(runs[:1], table_kind)[0] if run_indices.start == 0 else None
        return RunResults(curves, first_tables, list(summaries))

    def _finish_run(self, run: Run) -> list[float]:
        """Execute `run`, and return the values of its `GreedyCurve`."""
        curve = GreedyCurve(self.evaluation_interval)
        curve.record_policy(run)
        while not run.is_done:
            if self.is_canceled:
                raise InterruptedError
            run.run_chunk(curve.next_step)
            curve.record_policy(run)
            if self.run_count == len(self.sources) == 1:  # else `map_parallel` reports progress
                episode_count = run.experiment.episode_count
                progress.report_progress("Learning", run.episode_count, episode_count)
        run.enter_final_phase()
        return curve.compute_values()


def _extract_results(trial: Trial, run: Run) -> FinishedRun:
    return FinishedRun(
        start_values=trial.start_values,
        phase=run.phase,
        v=run.agent.v,
        q=run.compute_action_values(),
        average_reward=run.agent.average_reward[0],
        truncated_count=int(np.count_nonzero(run.metrics.truncated_mask)),
        step_count=run.loop_state.step_count,
    )


def _evaluate_runs(
    runs: list[FinishedRun], table_kind: TableKind
) -> tuple[TableSums, RunSummaries]:
    """Evaluate the greedy policies of `runs`, whose models differ at most in their rewards."""
    start_values, phases, v, q, average_rewards, truncated_counts, step_counts = zip(
        *runs, strict=True
    )
    model, q_tables = phases[0].model, np.array(q)
    policies, (values, _, errors) = evaluate_greedy_policies(phases, q_tables)
    if table_kind == TableKind.PREFERENCES:
        policies = make_softmax_policy(model.tensors, q_tables)
    returns = compute_start_mean(model, values)
    reference, optimum, error_bounds = np.array(start_values).T
    with np.errstate(invalid="ignore", over="ignore"):
        tolerances = (
            error_bounds + compute_start_mean(model, errors) + OPTIMALITY_RTOL * np.abs(optimum)
        )
        suboptimal_mask = ~(returns >= optimum - np.where(tolerances < math.inf, tolerances, 0))
        table_stacks = v, q_tables, policies, values, average_rewards, np.ones(len(runs))
        sums = TableSums(*(np.sum(stack, axis=0) for stack in table_stacks))
    counts = np.array(truncated_counts), np.array(step_counts)
    return sums, RunSummaries(returns, reference, optimum, suboptimal_mask, *counts)
