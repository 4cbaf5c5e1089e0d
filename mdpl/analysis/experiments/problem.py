"""A model prepared for learning. The configurations of an experiment share its caches."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
lazy from hashlib import sha256

import numpy as np

from mdpl.analysis.experiments.reference_solutions import (
    TargetPolicy,
    compute_start_mean,
    solve_target,
)
from mdpl.analysis.policies import PolicyLike, resolve_stage_policy
from mdpl.core.episodes import StepBatch
from mdpl.core.model import Constants, Model
from mdpl.core.objective import Objective
from mdpl.core.solution import Solution
from mdpl.core.stages import Stages
from mdpl.learning.environment import Environment, create_environment
from mdpl.learning.index_map import IndexMap, create_index_map
from mdpl.linalg.arrays import Vector
from mdpl.support.errors import Diagnostic, NoAnswerError, OptionError
from mdpl.support.messages import Option, compose_message
lazy from mdpl.formats.episodes.matcher import StepErrorFactory
lazy from mdpl.formats.episodes.reader import EpisodeSource, read_episodes

type Changes = tuple[tuple[int, Constants], ...]  # (first step, constants), by ascending step


class Reference(NamedTuple):
    """The true values of a policy in the unrolled model, to compare estimates with."""

    solution: Solution | None
    start_value: float | None = None  # the mean over the initial distribution; None if undefined
    notes: tuple[Diagnostic, ...] = ()  # why `solution` is None

    @classmethod
    def from_cause(cls, cause: Diagnostic) -> Reference:
        message = compose_message(t"there is no true value to compare with: {cause.message}")
        return cls(None, notes=(replace(cause, message=message, severity="warning"),))


@dataclass(frozen=True, eq=False)
class LearningProblem:
    model: Model
    objective: Objective
    recorded_episodes: EpisodeSource | None = None
    changes: Changes = ()
    _references: dict[object, Reference] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.objective.horizon == 0:
            raise NoAnswerError("episodes have no steps, because the horizon is 0")
        if self.model.tensors.terminal_mask.all():
            raise NoAnswerError("episodes have no steps, because every state is terminal")

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.model, self.objective)

    @property
    def is_sampled(self) -> bool:
        return self.recorded_episodes is None

    @property
    def has_decisions(self) -> bool:
        return bool(np.diff(self.model.tensors.choice_offsets).max() > 1)

    @cached_property
    def environment(self) -> Environment:
        model, gamma = self.stages.unrolled_model, float(self.objective.gamma)
        return create_environment(model, gamma, 1, self.recorded_steps)

    @cached_property
    def later_phases(self) -> tuple[tuple[int, IndexMap | None, LearningProblem], ...]:
        """Per change: its time step, the map from the previous problem, and the new problem."""
        phases, previous_problem = [], self
        for step, constants in self.changes:
            problem = LearningProblem(
                previous_problem.model.source.rebuild(constants), self.objective
            )
            if problem.model.default_objective != self.model.default_objective:
                option = Option("change", metavar=f"{step}:{next(iter(constants))}")
                raise OptionError(t"{option} changes the discount factor or the horizon")
            phases.append(
                (step, create_index_map(previous_problem.stages, problem.stages), problem)
            )
            previous_problem = problem
        return tuple(phases)

    @property
    def recorded_steps(self) -> StepBatch | None:
        """`recorded_episodes` as steps of the unrolled model."""
        return None if self.is_sampled else self._recording[1]

    def resolve_policy(self, policy: PolicyLike, epsilon: float = 0) -> Vector:
        """Return the `epsilon`-soft `policy`, per choice of the unrolled model."""
        objective = self.objective
        get_rule = resolve_stage_policy(self.model, policy, epsilon=epsilon, objective=objective)
        rules = list(map(get_rule, range(self.stages.stage_count)))
        return np.concatenate(rules).astype(float, copy=False)

    def check_recorded_actions(self, policy: Vector, option_name: str) -> None:
        """Raise ModelError at the first recorded action that `policy` never takes."""
        steps, unrolled_steps, create_error = self._recording
        if (probabilities := policy[unrolled_steps.choices]).all():
            return
        index = int(np.argmin(probabilities))
        state, action, _, _ = steps.to_transitions()[index]
        raise create_error(
            index,
            f"action `{action}` in state `{state}` has probability 0 under the policy",
            compose_message(t"omit {Option(option_name)}, or pass the episodes' behavior policy"),
        )

    def get_reference(self, target: TargetPolicy) -> Reference:
        policy = target.probabilities
        key = target.epsilon if policy is None else sha256(np.ascontiguousarray(policy)).digest()
        if key not in self._references:
            self._references[key] = self._compute_reference(target)
        return self._references[key]

    def _compute_reference(self, target: TargetPolicy) -> Reference:
        model = self.stages.unrolled_model
        try:
            solution = solve_target(model, self.stages.unrolled_objective, target)
        except NoAnswerError as error:
            return Reference.from_cause(error.diagnostics[0])
        value = compute_start_mean(model, solution.certificate.values.astype(float)).item()
        return Reference(solution, None if math.isnan(value) else value)

    @cached_property
    def _recording(self) -> tuple[StepBatch, StepBatch, StepErrorFactory]:
        """The recorded steps, the same steps in the unrolled model, and their error factory."""
        assert self.recorded_episodes is not None
        steps, create_error = read_episodes(self.recorded_episodes, self.model)
        horizon = self.objective.horizon
        if (excess_indices := np.flatnonzero(steps.time_steps >= (horizon or math.inf))).size:
            message = f"this step exceeds the horizon of {horizon}"
            raise create_error(excess_indices[0], message, None)
        return steps, self.stages.unroll_steps(steps), create_error
