"""Samples the random constants of each run. The first run uses those of the loaded model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import override

import numpy as np

from mdpl.analysis.experiments.problem import LearningProblem
from mdpl.analysis.experiments.reference_solutions import (
    OPTIMAL_TARGET,
    TargetPolicy,
    compute_start_mean,
    solve_copies,
)
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.analysis.experiments.trials import StartValues, Trial, TrialSource, create_trial
from mdpl.core.model import Constants, ModelSource
from mdpl.core.random_constants import RandomConstants, Seed, create_seed_override
from mdpl.learning.experiment import Experiment
from mdpl.linalg.arrays import Vector
from mdpl.support.errors import Diagnostic, MdplError

MAX_CACHED_ENTRIES = 5_000_000  # over the instances that the entries of an experiment share
MAX_AFFINE_COEFFICIENTS = 20_000_000


def create_trial_sources(
    setups: Sequence[LearningSetup], experiments: Sequence[Experiment], run_count: int
) -> list[TrialSource]:
    """Return a `TrialSource` for each of `setups`, which share their problem and seed."""
    trials, problem = list(map(create_trial, setups, experiments, strict=True)), setups[0].problem
    constants = problem.model.random_constants
    if constants is None or run_count == 1 or not problem.is_sampled:
        return list(map(TrialSource, trials))
    instances = Instances(problem, constants, setups[0].seed)
    pairs = zip(trials, setups, strict=True)
    if not problem.changes and (rewards := instances.fit_affine_rewards(run_count)):
        return [AffineSource(trial, setup, rewards) for trial, setup in pairs]
    return [RecompilingSource(trial, setup, instances) for trial, setup in pairs]


@dataclass(frozen=True, eq=False)
class Instances:
    problem: LearningProblem
    constants: RandomConstants
    seed: int
    _cache: dict[int, LearningProblem] = field(default_factory=dict, init=False)

    def get_seed(self, run_index: int) -> Seed:
        return *self.constants.seed, self.seed, run_index

    def draw_numbers(self, run_index: int) -> Vector:
        """Return the random numbers of `run_index` that rewards may depend on affinely."""
        seed, samplers = self.get_seed(run_index), self.constants.affine_samplers
        return np.concatenate([sampler.draw_numbers(seed).ravel() for sampler in samplers])

    def get_problem(self, run_index: int) -> LearningProblem:
        if problem := self._cache.get(run_index):
            return problem
        try:
            problem = self._rebuild_problem(create_seed_override(*self.get_seed(run_index)))
        except MdplError as error:
            context = Diagnostic(
                f"the random constants of run {run_index + 1:,} give an invalid model"
            )
            raise type(error)(context, *error.diagnostics) from None
        mdp = problem.stages.unrolled_model.tensors
        if len(self._cache) * (1_000 + mdp.entry_count + mdp.choice_count) < MAX_CACHED_ENTRIES:
            self._cache[run_index] = problem
        return problem

    def fit_affine_rewards(self, run_count: int) -> AffineRewards | None:
        """Return the rewards as an affine function of the random numbers, or None.

        Fitting compiles once per random number, so their count must be below `run_count`.
        """
        samplers, env = self.constants.affine_samplers, self.problem.environment
        number_count = sum(math.prod(sampler.shape) for sampler in samplers)
        coefficient_count = number_count * (len(env.entry_rewards) + 2 * len(env.choice_rewards))
        if not 0 < number_count < run_count or coefficient_count > MAX_AFFINE_COEFFICIENTS:
            return None
        # Outcomes with equal rewards are merged, so the origin must have no accidental ties.
        origin = self.draw_numbers(0)
        scale = float(np.abs(origin).max()) or 1.0
        origin = origin + scale * np.random.default_rng(0).random(number_count)
        try:
            base_problem = self._rebuild_problem(self._unflatten_constants(origin))
            base_rewards, slopes = _concatenate_rewards(base_problem), []
            successors = base_problem.environment.outcomes.indices
            for index in range(number_count):
                point = origin + scale * (np.arange(number_count) == index)
                probe_problem = self._rebuild_problem(self._unflatten_constants(point))
                if not np.array_equal(probe_problem.environment.outcomes.indices, successors):
                    return None
                differences = _concatenate_rewards(probe_problem) - base_rewards
                slopes.append(differences / (point - origin)[index])
        except MdplError:
            return None
        return AffineRewards(self, base_problem, origin, base_rewards, np.array(slopes))

    def _unflatten_constants(self, random_numbers: Vector) -> Constants:
        samplers = self.constants.affine_samplers
        parts = np.split(random_numbers, np.cumsum([math.prod(item.shape) for item in samplers]))
        return {
            sampler.name: part.reshape(sampler.shape) if sampler.shape else part.item()
            for sampler, part in zip(samplers, parts, strict=False)
        }

    def _rebuild_problem(self, constants: Constants) -> LearningProblem:
        base_model, objective = self.problem.model, self.problem.objective
        model = base_model.source.rebuild(constants)
        # An instance has its own gamma and horizon, unless an option overrides them.
        defaults, instance_defaults = base_model.default_objective, model.default_objective
        if defaults.gamma == objective.gamma and instance_defaults.gamma is not None:
            objective = replace(objective, gamma=instance_defaults.gamma)
        if defaults.horizon == objective.horizon:
            objective = replace(objective, horizon=instance_defaults.horizon)
        return LearningProblem(model, objective, changes=self.problem.changes)


@dataclass(frozen=True, eq=False)
class AffineRewards:
    """The concatenated rewards of an instance, as an affine function of its random numbers."""

    instances: Instances
    base_problem: LearningProblem  # the instance at `origin`
    origin: Vector
    base_rewards: Vector
    slopes: Vector  # a row per random number

    def compute_rewards(self, run_index: int) -> Vector:
        random_numbers = self.instances.draw_numbers(run_index)
        rewards: Vector = self.base_rewards + (random_numbers - self.origin) @ self.slopes
        return rewards


def _concatenate_rewards(problem: LearningProblem) -> Vector:
    env, mdp = problem.environment, problem.stages.unrolled_model.tensors
    return np.concatenate([mdp.choice_rewards, env.choice_rewards, env.entry_rewards])


@dataclass(frozen=True, eq=False)
class InstanceSource(TrialSource):
    setup: LearningSetup

    @property
    @override
    def has_run_instances(self) -> bool:
        return True

    @override
    def create_trials(self, run_indices: range) -> list[Trial]:
        later_run_indices = [run_index for run_index in run_indices if run_index]
        trials = self.draw_trials(later_run_indices) if later_run_indices else []
        return [self.first_trial] * (0 in run_indices) + trials

    def draw_trials(self, run_indices: list[int]) -> list[Trial]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class RecompilingSource(InstanceSource):
    instances: Instances

    @property
    @override
    def releases_gil(self) -> bool:
        return False

    @override
    def draw_trials(self, run_indices: list[int]) -> list[Trial]:
        episode_count = self.first_trial.experiment.episode_count
        setups = (
            replace(
                self.setup,
                problem=self.instances.get_problem(run_index),
                episode_count=episode_count,
            )
            for run_index in run_indices
        )
        return [create_trial(setup, setup.create_experiment(track_error=True)) for setup in setups]


@dataclass(frozen=True, eq=False)
class AffineSource(InstanceSource):
    rewards: AffineRewards

    @override
    def draw_trials(self, run_indices: list[int]) -> list[Trial]:
        experiment, base_problem = self.first_trial.experiment, self.rewards.base_problem
        [phase], objective = experiment.phases, self.setup.stages.unrolled_objective
        model, choice_count = base_problem.stages.unrolled_model, phase.mdp.choice_count
        env = base_problem.environment._replace(
            max_steps=phase.env.max_steps, initial_distribution=phase.env.initial_distribution
        )
        reward_rows, source = list(map(self.rewards.compute_rewards, run_indices)), ModelSource()
        models = [
            replace(
                model,
                tensors=model.tensors.replace_rewards(reward_row[:choice_count]),
                source=source,
            )
            for reward_row in reward_rows
        ]
        policy, epsilon = self.setup.target
        optimum = reference = solve_copies(models, objective, OPTIMAL_TARGET)
        if policy is not None or epsilon:
            policies = None if policy is None else np.tile(policy, (len(run_indices), 1))
            reference = solve_copies(models, objective, TargetPolicy(policies, epsilon))
        value_arrays = reference.values, optimum.values, optimum.errors
        start_values = zip(
            *(compute_start_mean(model, stack) for stack in value_arrays), strict=True
        )
        trials = []
        for index, (reward_row, run_start_values) in enumerate(
            zip(reward_rows, start_values, strict=True)
        ):
            choice_rewards, entry_rewards = (
                reward_row[choice_count : 2 * choice_count],
                reward_row[2 * choice_count :],
            )
            values, optimal_mask = reference.values[index], optimum.greedy_mask[index]
            run_phase = phase._replace(
                env=env._replace(choice_rewards=choice_rewards, entry_rewards=entry_rewards),
                model=models[index],
                reference=self.setup.create_reference_values(values, optimal_mask),
            )
            run_experiment = replace(experiment, phases=(run_phase,))
            trials.append(Trial(run_experiment, StartValues(*run_start_values)))
        return trials
