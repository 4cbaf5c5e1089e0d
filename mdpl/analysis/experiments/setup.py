"""Builds the experiment of one configuration, from the options of `learn` and `simulate`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpl.analysis.experiments.problem import LearningProblem, Reference
from mdpl.analysis.experiments.reference_solutions import (
    OPTIMAL_TARGET,
    TargetPolicy,
    compute_start_mean,
    solve_target,
)
from mdpl.analysis.initial_values import resolve_initial_estimates
from mdpl.analysis.policies import PolicyLike, format_policy_phrase
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.stages import Stages
from mdpl.learning.agent import AgentSettings, TableKind
from mdpl.learning.configurations import Configuration
from mdpl.learning.defaults import choose_max_steps
from mdpl.learning.environment import encode_distribution
from mdpl.learning.experiment import Experiment
from mdpl.learning.greedy_policies import compute_soft_values
from mdpl.learning.hyperparameters import TRACE_KINDS
from mdpl.learning.learner import Learner
from mdpl.learning.metrics import ReferenceValues
from mdpl.learning.phases import Phase
from mdpl.learning.reachability import Reachability
from mdpl.learning.schedules import Schedule
from mdpl.linalg.arrays import Mask, Vector
from mdpl.support.errors import Diagnostic, NoAnswerError, OptionError
from mdpl.support.messages import Option

LONG_EPISODE_STEPS = 50  # expected discounted length from which the default α is scaled


@dataclass(frozen=True, eq=False, kw_only=True)
class LearningSetup:
    """The inputs for running `configuration` on `problem`. A field of None selects its default."""

    problem: LearningProblem
    configuration: Configuration
    policy: PolicyLike | None
    episode_count: int | None
    max_steps: int | None
    seed: int

    @property
    def model(self) -> Model:
        return self.problem.model

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def stages(self) -> Stages:
        return self.problem.stages

    @property
    def learner(self) -> Learner[Any]:
        return self.configuration.learner

    @property
    def is_sampled(self) -> bool:
        return self.problem.is_sampled

    @property
    def has_episode_count(self) -> bool:
        """Whether `episode_count` or the recorded episodes determine the number of episodes."""
        return self.episode_count is not None or not self.is_sampled

    @property
    def target_policy(self) -> PolicyLike:
        """The policy that prediction methods evaluate, before it is made ε-soft."""
        return "uniform" if self.policy is None else self.policy

    @property
    def target_epsilon(self) -> float:
        """The ε of the ε-soft policy whose values the learner estimates, or 0."""
        epsilon: Schedule = self.configuration.values.get("epsilon", Schedule(0.0))
        if self.learner.is_prediction and epsilon.power:
            raise OptionError(
                t"prediction requires a fixed policy, so {Option('epsilon')} must be constant,"
                t" got {epsilon}"
            )
        is_soft_control = self.learner.is_on_policy_control and self.is_sampled
        is_soft = self.learner.is_prediction or (is_soft_control and not epsilon.power)
        return epsilon.scale if is_soft else 0.0

    @cached_property
    def target(self) -> TargetPolicy:
        """The policy whose values the learner estimates."""
        if not self.learner.is_prediction:
            return TargetPolicy(None, self.target_epsilon)
        return TargetPolicy(self.problem.resolve_policy(self.target_policy, self.target_epsilon))

    @property
    def caption(self) -> str:
        learner = self.learner
        if not (learner.is_prediction and self.problem.has_decisions) or self.is_policy_unknown:
            return learner.title
        phrase = format_policy_phrase(self.model, self.target_policy, self.target_epsilon)
        return f"{learner.title} {'for' if self._is_off_policy else 'under'} {phrase}"

    @property
    def is_policy_unknown(self) -> bool:
        """Whether the learner evaluates the policy of recorded episodes, which is not named."""
        is_on_policy = self.learner.is_prediction and not self._is_off_policy
        is_unnamed = self.policy is None and not self.is_sampled
        return is_on_policy and is_unnamed and self.problem.has_decisions

    @cached_property
    def later_setups(self) -> list[LearningSetup]:
        """This setup for the model after each change."""
        return [replace(self, problem=problem) for *_, problem in self.problem.later_phases]

    @property
    def final_setup(self) -> LearningSetup:
        return [self, *self.later_setups][-1]

    @property
    def reference(self) -> Reference:
        if self.is_policy_unknown:
            cause = "the behavior policy of the recorded episodes is unknown"
            hint = t"specify it with {Option('policy')}"
            return Reference.from_cause(Diagnostic(cause, hint=hint))
        return self.problem.get_reference(self.target)

    def create_experiment(self, *, track_error: bool = False) -> Experiment:
        """Build the experiment, with reference values if `track_error`.

        The episode count is 1 unless `has_episode_count`.
        """
        settings, recorded_steps = self._create_agent_settings(), self.problem.recorded_steps
        is_incomplete = recorded_steps and not recorded_steps.terminal_mask.any()
        if self.learner.needs_complete_returns and is_incomplete:
            raise NoAnswerError(
                f"{self.learner.title} requires complete returns,"
                " but no recorded episode ends in a terminal state",
                hint="add the last step of each episode, or use the method td or sarsa",
            )
        max_steps = max(setup._choose_max_steps() for setup in (self, *self.later_setups))
        phases = [self._create_phase(settings, max_steps, track_error)]
        changes = self.problem.later_phases
        for (step, index_map, _), setup in zip(changes, self.later_setups, strict=True):
            if index_map and not self.learner.transfer_state:
                raise OptionError(
                    t"{Option('batch')} does not support a {Option('change')}"
                    t" of the states or actions"
                )
            phase = setup._create_phase(settings._replace(**setup._tables), max_steps, track_error)
            phases.append(phase._replace(first_step=step, index_map=index_map))
        return Experiment(self.learner, tuple(phases), self.seed)

    def create_reference_values(self, values: Vector, optimal_mask: Mask) -> ReferenceValues:
        """Return the reference of a run, from the true `values` and the optimal choices."""
        if self.learner.is_average:
            gain = compute_start_mean(self.model, values).item()
            return ReferenceValues(np.full(len(values), np.nan), math.nan, optimal_mask, gain)
        tracked_mask = self._visitable_mask & np.isfinite(values)
        weight = 1 / (int(np.count_nonzero(tracked_mask)) or math.nan)
        return ReferenceValues(np.where(tracked_mask, values, np.nan), weight, optimal_mask)

    def _create_phase(self, settings: AgentSettings, max_steps: int, track_error: bool) -> Phase:
        reference = self._compute_reference_values(track_error)  # before `env` takes its memory
        model, env = self.stages.unrolled_model, self.problem.environment
        if self.learner.has_exploring_starts:
            state_mask = ~model.tensors.terminal_mask
            distribution = encode_distribution(state_mask / np.count_nonzero(state_mask))
            env = env._replace(initial_distribution=distribution)
        env = env._replace(max_steps=max_steps)
        return Phase(0, None, self.stages, model, env, settings, reference)

    def _compute_reference_values(self, is_used: bool) -> ReferenceValues:
        mdp = self.stages.unrolled_model.tensors
        values, optimal_mask = np.full(mdp.state_count, np.nan), np.ones(mdp.choice_count, bool)
        if not is_used:
            return ReferenceValues(values, math.nan, optimal_mask)
        if solution := self.reference.solution:
            values = solution.certificate.values.astype(float)
        if self.problem.has_decisions and (
            optimum := self.problem.get_reference(OPTIMAL_TARGET).solution
        ):
            optimal_mask = np.ascontiguousarray(optimum.certificate.greedy_mask)
        return self.create_reference_values(values, optimal_mask)

    @property
    def _is_off_policy(self) -> bool:
        return "behavior" in self.configuration.values

    @cached_property
    def _visitable_mask(self) -> Mask:
        """The non-terminal states that an episode of the target policy can visit."""
        mask = ~self.stages.unrolled_model.tensors.terminal_mask
        if not self.is_sampled or self.learner.has_exploring_starts:
            return mask
        policy, model = self.target.probabilities, self.stages.unrolled_model
        return mask & Reachability(model, None if policy is None else policy > 0).state_mask

    @cached_property
    def _behavior(self) -> Vector | None:
        """The fixed behavior policy per choice, or None if it depends on the learned values."""
        problem, target = self.problem, self.target.probabilities
        if not self._is_off_policy:
            if target is not None and self.policy is not None and not self.is_sampled:
                problem.check_recorded_actions(target, "policy")
            return target
        behavior = problem.resolve_policy(self.configuration.values["behavior"])
        if not self.is_sampled:
            problem.check_recorded_actions(behavior, "behavior")
        if target is not None:
            self._check_coverage(behavior, target)
        return behavior

    def _check_coverage(self, behavior: Vector, target: Vector) -> None:
        """Raise OptionError if `behavior` never takes a choice that `target` can take."""
        model, mdp = self.model, self.stages.unrolled_model.tensors
        uncovered_mask = (target > 0) & (behavior == 0) & self._visitable_mask[mdp.state_of_choice]
        if uncovered_mask.any():
            choice = int(uncovered_mask.argmax()) % model.tensors.choice_count
            state = model.states[int(mdp.state_of_choice[choice])]
            raise OptionError(
                t"{Option('behavior')} never takes action `{model.get_action_name(choice)}`"
                t" in state `{state}`, but {Option('policy')} does",
                hint="importance sampling requires a behavior policy that covers the target",
            )

    def _choose_max_steps(self) -> int:
        if (recorded_steps := self.problem.recorded_steps) is not None:
            return int(recorded_steps.time_steps.max()) + 1
        if max_steps := self.max_steps or self.objective.horizon:
            return max_steps
        choice_mask = None if self._behavior is None else self._behavior > 0
        reachability = Reachability(self.stages.unrolled_model, choice_mask)
        return choose_max_steps(self.learner, reachability, float(self.objective.gamma))

    def _create_agent_settings(self) -> AgentSettings:
        learner, values = self.learner, dict(self.configuration.values)
        recorded_steps, tables = self.problem.recorded_steps, self._tables
        specified_names = self.configuration.specified
        if learner.is_prediction:
            del values["epsilon"]  # it is part of `target`
        if values.get("batch"):  # Monte Carlo converges to the mean of the returns
            values["alpha"] = Schedule(1.0, 1.0)
        elif learner.scales_default_alpha and "alpha" not in specified_names:
            values["alpha"] = self._scale_default_alpha(values["alpha"])
        if learner.table_kind == TableKind.PREFERENCES:
            values["temperature"] = 1.0
        default_count = np.count_nonzero(recorded_steps.time_steps == 0) if recorded_steps else 1
        may_be_greedy = learner.is_greedy_if_optimistic and "epsilon" not in specified_names
        if may_be_greedy and self._is_upper_bound(tables["initial_values"]):
            values["epsilon"] = Schedule(0.0)
        values |= {
            "episode_count": self.episode_count or int(default_count),
            **tables,
            "value_epsilon": self.target.epsilon,
            "trace": TRACE_KINDS.index(values.get("trace", TRACE_KINDS[0])),
            "is_weighted": values.get("importance") == "weighted",
        }
        return AgentSettings(**{key: values[key] for key in values.keys() & AgentSettings._fields})

    @property
    def _tables(self) -> dict[str, Any]:
        """The fields of `AgentSettings` that have an item per state or choice."""
        initial_values, initial_q = self._create_initial_tables()
        policy = self.target.probabilities
        return {
            "initial_values": initial_values,
            "initial_q": initial_q,
            "policy": np.zeros(0) if policy is None else policy,
            "behavior": np.zeros(0) if self._behavior is None else self._behavior,
        }

    def _create_initial_tables(self) -> tuple[Vector, Vector]:
        """Return the initial V and Q of the unrolled model."""
        mdp = self.stages.unrolled_model.tensors
        values, q = resolve_initial_estimates(self.model, self.configuration.values["initial"])
        values = np.where(mdp.terminal_mask, 0.0, np.resize(values, mdp.state_count))
        has_preferences = self.learner.table_kind == TableKind.PREFERENCES
        if q is None:
            is_zero = has_preferences or self.learner.table_kind == TableKind.V
            return values, np.zeros(mdp.choice_count) if is_zero else values[mdp.state_of_choice]
        if self.learner.table_kind == TableKind.V:
            raise OptionError(
                t"{Option('initial')} has action values, but the method"
                t" {self.configuration.method} learns state values"
            )
        q = np.resize(q, mdp.choice_count)
        if has_preferences:  # which are not costs in any model
            return np.zeros(mdp.state_count), self.objective.direction.apply(q)
        return compute_soft_values(mdp, q, self.target.epsilon), q

    def _is_upper_bound(self, values: Vector) -> bool:
        """Return whether no Bellman backup increases `values`, which implies `values` ≥ v*."""
        mdp = self.stages.unrolled_model.tensors
        q = mdp.compute_action_values(values, float(self.objective.gamma))
        return bool((q <= values[mdp.state_of_choice] + 1e-12 * np.abs(q)).all())

    def _scale_default_alpha(self, default_alpha: Schedule) -> Schedule:
        """Return L/n for a discounted length L ≥ LONG_EPISODE_STEPS, else `default_alpha`."""
        if not self.is_sampled:
            return default_alpha
        model = self.stages.unrolled_model
        mdp = model.tensors.replace_rewards(np.ones(model.tensors.choice_count))
        objective = self.stages.unrolled_objective
        solution = solve_target(replace(model, tensors=mdp), objective, self.target)
        episode_length = float(compute_start_mean(model, solution.certificate.values.astype(float)))
        has_long_episodes = LONG_EPISODE_STEPS <= episode_length < math.inf
        return Schedule(float(f"{episode_length:.1g}"), 1.0) if has_long_episodes else default_alpha
