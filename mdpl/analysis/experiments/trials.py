"""The inputs of each run of an experiment, and the reference values for its estimates."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mdpl.analysis.experiments.reference_solutions import OPTIMAL_TARGET, compute_start_mean
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.learning.experiment import Experiment


class StartValues(NamedTuple):
    """True values under the initial distribution of the last phase; NaN if unknown."""

    reference: float  # of the policy whose values the learner estimates
    optimum: float
    error_bound: float  # of `optimum`


class Trial(NamedTuple):
    experiment: Experiment
    start_values: StartValues


def create_trial(setup: LearningSetup, experiment: Experiment) -> Trial:
    problem, reference = setup.final_setup.problem, setup.final_setup.reference
    optimum = problem.get_reference(OPTIMAL_TARGET) if problem.has_decisions else reference
    stages, error_bound = problem.stages, math.nan
    if optimum.solution:
        errors = optimum.solution.certificate.errors.astype(float)
        error_bound = compute_start_mean(stages.unrolled_model, errors).item()
    start_values = StartValues(
        math.nan if reference.start_value is None else reference.start_value,
        math.nan if optimum.start_value is None else optimum.start_value,
        error_bound,
    )
    return Trial(experiment, start_values)


@dataclass(frozen=True, eq=False)
class TrialSource:
    """Supplies `first_trial` to every run of an experiment."""

    first_trial: Trial

    @property
    def has_run_instances(self) -> bool:
        return False

    @property
    def releases_gil(self) -> bool:
        """Whether most of a run's work is compiled, so that threads speed it up."""
        return self.first_trial.experiment.learner.is_compilable

    def create_trials(self, run_indices: range) -> list[Trial]:
        return [self.first_trial] * len(run_indices)
