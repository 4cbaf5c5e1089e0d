"""Solves a model at one setting of the swept parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpl.core.analysis_results import ChoiceLayout, Settings, SweepPoint
from mdpl.core.model import Constants, Model
from mdpl.core.results import Result
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import has_multiple_choices, restrict_choices
from mdpl.graph.end_components import find_end_components
from mdpl.linalg.arrays import Numbers, reduce_segments
from mdpl.support.errors import Diagnostic, MdplError, ModelError, NoAnswerError
from mdpl.support.messages import compose_message

OBJECTIVE_PARAMETERS = ("gamma", "horizon")
GAIN_ERROR_FACTOR = 4  # a smaller difference of gains, in error bounds, is a tie


class SweepJob(NamedTuple):
    settings: Settings
    initial_values: Numbers | None = None  # of a solved point nearby


@dataclass(frozen=True)
class FailedPoint:
    """Settings at which the model is invalid (ModelError) or has no solution (NoAnswerError)."""

    settings: Settings
    error: MdplError


@dataclass(frozen=True)
class PointSolver:
    """Solves at settings of `parameters`. Instances are pickled for worker processes."""

    parameters: tuple[str, ...]
    source: Model | Callable[[Constants], Model]  # if a constant is swept, the compiling function
    solve: Callable[..., Result]  # takes a model, and the objective parameters by keyword
    has_warm_start: bool  # whether `solve` takes `initial`

    def __call__(self, jobs: Sequence[SweepJob]) -> list[SweepPoint | FailedPoint]:
        """Solve `jobs` in order, warm-starting from the previous result by default."""
        points: list[SweepPoint | FailedPoint] = []
        result = None
        for job in jobs:
            try:
                result = self._solve_job(job, result)
            except (ModelError, NoAnswerError) as error:
                points.append(self._create_failure(job.settings, error))
            else:
                points.append(_create_point(job.settings, result))
        return points

    def build_model(self, settings: Settings) -> Model:
        if isinstance(self.source, Model):
            return self.source
        pairs = zip(self.parameters, settings, strict=True)
        return self.source({name: x for name, x in pairs if name not in OBJECTIVE_PARAMETERS})

    def get_objective_options(self, settings: Settings) -> dict[str, Fraction]:
        pairs = zip(self.parameters, settings, strict=True)
        return {name: setting for name, setting in pairs if name in OBJECTIVE_PARAMETERS}

    def _solve_job(self, job: SweepJob, previous_result: Result | None) -> Result:
        model, options = self.build_model(job.settings), self.get_objective_options(job.settings)
        if not self.has_warm_start:
            return self.solve(model, **options)
        is_usable = job.initial_values is not None and len(job.initial_values) == len(model.states)
        initial = job.initial_values if is_usable else previous_result
        return self.solve(model, **options, initial=initial)

    def _create_failure(self, settings: Settings, error: MdplError) -> FailedPoint:
        diagnostics = (self._prefix_settings(item, settings) for item in error.diagnostics)
        error_type = ModelError if isinstance(error, ModelError) else NoAnswerError
        return FailedPoint(settings, error_type(*diagnostics))

    def _prefix_settings(self, diagnostic: Diagnostic, settings: Settings) -> Diagnostic:
        pairs = zip(self.parameters, settings, strict=True)
        prefix = ", ".join(f"{name} = {float(setting):z.10g}" for name, setting in pairs)
        return replace(diagnostic, message=compose_message(t"at {prefix}, {diagnostic.message}"))


def _build_greedy_mdp(result: Result) -> SparseMDP | None:
    """Return the MDP of `result.greedy` if it has an end component at γ = 1, else None."""
    mdp, objective = result.model.tensors, result.objective
    if objective.criterion != "total" or not has_multiple_choices(mdp, result.greedy):
        return None
    greedy_mdp = restrict_choices(mdp, result.greedy)
    return greedy_mdp if find_end_components(greedy_mdp).choice_mask.any() else None


def _compute_action_gaps(result: Result) -> Numbers:
    """Return the loss of each choice: in gain where it has one, and otherwise in q."""
    mdp = result.model.tensors
    with np.errstate(invalid="ignore", over="ignore"):  # inf − inf
        gaps = np.abs(result.best_q[mdp.state_of_choice] - result.q)
        if result.objective.is_average:
            gains = result.values
            gain_gaps = np.abs(gains[mdp.state_of_choice] - mdp.compute_expectation(gains))
            gaps = np.where(gain_gaps > GAIN_ERROR_FACTOR * result.error_bound, gain_gaps, gaps)
        return gaps.astype(np.float32)


def _create_point(settings: Settings, result: Result) -> SweepPoint:
    model, mdp = result.model, result.model.tensors
    # Action indices are shifted by 1, so that a state with no selected action reduces to −1.
    shifted_actions = np.where(result.policy == 1, model.action_of_choice.astype(np.int64) + 1, 0)
    return SweepPoint(
        settings=settings,
        objective=result.objective,
        start_value=result.start_value,
        metrics=result.metrics,
        shadow_prices=result.shadow_prices,
        error_bound=result.error_bound,
        values=result.values,
        selected_actions=reduce_segments(np.maximum, shifted_actions, mdp.choice_offsets) - 1,
        greedy=result.greedy,
        action_gaps=_compute_action_gaps(result),
        greedy_mdp=_build_greedy_mdp(result),
        **vars(ChoiceLayout.from_model(model)),
    )
