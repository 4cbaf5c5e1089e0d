"""Samples episodes of a policy, and compares their mean return with its exact value."""

from collections.abc import Iterator
from functools import partial

from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.core.episodes import Simulation
from mdpl.learning.experiment import Experiment, Run
from mdpl.learning.replay import replay_steps
from mdpl.support import progress
from mdpl.support.errors import Diagnostic
from mdpl.support.messages import Option


def run_simulation(setup: LearningSetup) -> Simulation:
    _, start_value, notes = setup.reference  # first, so that its arrays are freed before sampling
    experiment, objective = setup.create_experiment(), setup.objective
    experiment.precompile_loop(experiment.episode_count)
    run = Run(experiment)
    while not run.is_done:
        run.run_chunk()
        progress.report_progress("Sampling", run.episode_count, experiment.episode_count)
    metrics = run.metrics
    divisor = experiment.env.max_steps if objective.is_average else 1
    return Simulation(
        model=setup.model,
        objective=objective,
        caption=setup.caption,
        seed=experiment.seed,
        returns=objective.direction.apply(metrics.returns / divisor),
        lengths=metrics.lengths,
        truncated=metrics.truncated_mask,
        exact_value=None if start_value is None else objective.direction.apply(start_value),
        sample_steps=partial(replay_steps, experiment, setup.stages, metrics.lengths),
        notes=(*notes, *_generate_warnings(setup, experiment, int(metrics.truncated_mask.sum()))),
    )


def _generate_warnings(
    setup: LearningSetup, experiment: Experiment, truncated_count: int
) -> Iterator[Diagnostic]:
    max_steps = experiment.env.max_steps
    hint = t"increase {Option('max_steps')} to reduce the bias"
    if setup.objective.is_average:
        message = f"each sample mean is over {max_steps:,} steps, but the exact value is the limit"
        yield Diagnostic(message, hint=hint, severity="warning")
    elif truncated_count and experiment.has_truncation_bias:
        yield Diagnostic(
            f"{truncated_count:,} of {experiment.episode_count:,} episodes were truncated at"
            f" {max_steps:,} steps, so their returns omit rewards that the exact value includes",
            hint=hint,
            severity="warning",
        )
