"""Analyzes a policy over a finite horizon, where it may differ by stage."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mdpl.analysis.chains.markov_chain import MarkovChain
from mdpl.analysis.chains.outcomes import PolicyOutcomes
from mdpl.analysis.chains.reachable_chain import ReachableChain
from mdpl.analysis.chains.returns import ReturnDistribution, ReturnProcess
from mdpl.core.chain_analysis import Estimate, StateEstimates
from mdpl.core.model import Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import induce_markov_chain, unfold_factors
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Vector
from mdpl.solvers.criteria.finite_horizon import StagePolicy
from mdpl.support import progress
from mdpl.support.errors import OptionError


@dataclass(frozen=True, eq=False)
class FiniteHorizonChain:
    model: Model
    gamma: float
    horizon: int
    get_rule: StagePolicy
    reachable_chain: ReachableChain  # of the first stage's rule
    value_error: float  # of the policy's values

    def advance_distribution(self, distribution: Vector, step: int) -> Vector:
        """Return the nonterminal mass of `distribution` after the transition of stage `step`."""
        return self._get_chain(self._first_stages[step]).advance_distribution(distribution)

    def compute_stationary_distribution(self) -> StateEstimates | None:
        """Return the stationary distribution, or None if the chain differs by stage."""
        is_varying = self.model.stage_models or any(self._first_stages)
        return None if is_varying else StateEstimates(*self.reachable_chain.stationary_distribution)

    def compute_occupancy(self) -> StateEstimates:
        occupancy, _, _ = self._visit_statistics
        return StateEstimates(occupancy, self._relative_error * float(occupancy.sum()))

    def compute_absorption(self) -> StateEstimates:
        return StateEstimates(self._visit_statistics[1], self._relative_error)

    def compute_episode_length(self) -> Estimate:
        episode_length = self._visit_statistics[2]
        return Estimate(episode_length, self._relative_error * episode_length)

    @cached_property
    def deviation(self) -> Estimate:
        """The standard deviation of the return, by the law of total variance at each stage."""
        values, variances = self._final_values, np.zeros(len(self._final_values))
        if (final_deviations := self.model.outcome_graph.final_deviations) is not None:
            variances += final_deviations**2
        for stage in reversed(range(self.horizon)):
            progress.report_progress("Computing the variance", self.horizon - stage, self.horizon)
            outcomes = self._get_outcomes(self._first_stages[stage])
            values, variances = outcomes.compute_moments(values, self.gamma, variances)
        initial_distribution = self.reachable_chain.initial_distribution
        deviation = math.sqrt(
            initial_distribution @ (variances + (values - initial_distribution @ values) ** 2)
        )
        value_error = self.value_error * math.sqrt(1 + self.horizon)
        return Estimate(deviation, value_error + self._relative_error * deviation)

    def compute_distribution(self, seed: int) -> ReturnDistribution | None:
        process = ReturnProcess(
            initial_distribution=self.reachable_chain.initial_distribution,
            get_outcomes=lambda stage: self._get_outcomes(self._first_stages[stage]),
            gamma=self.gamma,
            horizon=self.horizon,
            reward_free_mask=self.model.tensors.terminal_mask,
            tail_values=self._final_values,
            tail_error_bound=0.0,
            deviation=self.deviation.value,
            mean_length=self.compute_episode_length().value,
            final_deviations=self.model.outcome_graph.final_deviations,
        )
        return process.compute_distribution(seed)

    @cached_property
    def _first_stages(self) -> list[int]:
        """For each stage, the earliest consecutive stage that has the same Markov chain."""
        if self.model.stage_models:
            return list(range(max(self.horizon, 1)))
        stages = [0]
        for stage in range(1, self.horizon):
            rule, previous_rule = self.get_rule(stage), self.get_rule(stage - 1)
            is_same_rule = rule is previous_rule or np.array_equal(rule, previous_rule)
            stages.append(stages[-1] if is_same_rule else stage)
        return stages

    @cached_property
    def _get_chain(self) -> Callable[[int], MarkovChain]:
        def build_chain(stage: int) -> MarkovChain:
            mdp = self._get_model(stage).tensors.convert_to_float()
            return MarkovChain(induce_markov_chain(mdp, self.get_rule(stage).astype(float)))

        return lru_cache(1)(build_chain)

    def _get_model(self, stage: int) -> Model:
        model = self.model.get_stage_model(stage)
        if model.stage_models and (
            model.has_reward_noise
            or not np.array_equal(model.tensors.terminal_mask, self.model.tensors.terminal_mask)
        ):
            raise OptionError(
                "`analyze` does not support `stage` in `terminal`, or together with a noisy reward"
            )
        return model

    @cached_property
    def _get_outcomes(self) -> Callable[[int], PolicyOutcomes]:
        def build_outcomes(stage: int) -> PolicyOutcomes:
            rule = self.get_rule(stage).astype(float)
            return PolicyOutcomes.from_policy(self._get_model(stage), rule)

        return lru_cache(1)(build_outcomes)

    @cached_property
    def _final_values(self) -> Vector:
        rewards = self.model.compute_final_values(self.horizon).values.astype(float)
        return np.where(self.model.tensors.terminal_mask, 0.0, rewards)

    @cached_property
    def _visit_statistics(self) -> tuple[Vector, Vector, float]:
        """The occupancy, the absorption probabilities, and the expected episode length."""
        terminal_mask, arrivals = (
            self.model.tensors.terminal_mask,
            self.reachable_chain.initial_distribution,
        )
        occupancy, visits = np.zeros((2, len(arrivals)))
        for stage in range(self.horizon + 1):
            progress.report_progress("Computing the occupancy", stage, self.horizon)
            stage_visits = arrivals if stage < self.horizon else arrivals * terminal_mask
            occupancy += self.gamma**stage * stage_visits
            visits += stage_visits
            if stage < self.horizon:
                arrivals = self.advance_distribution(arrivals, stage)
        return occupancy, visits * terminal_mask, float(visits[~terminal_mask].sum())

    @cached_property
    def _relative_error(self) -> float:
        """A bound on the relative rounding error of the visit statistics over the horizon."""
        stages = set(self._first_stages) if self.model.stage_models else [0]
        step_error = max(_bound_step_error(self._get_model(stage).tensors) for stage in stages)
        return (self.horizon + 1) * step_error


def _bound_step_error(mdp: SparseMDP) -> float:
    if mdp.is_factored or mdp.distribution_of_choice is not None:
        term_count = unfold_factors(mdp).state_count
    else:
        term_count = min(int(np.bincount(mdp.successors, minlength=1).max()), mdp.state_count)
    return FLOAT.epsilon * (term_count + 4) + 2 * (mdp.relative_error + mdp.absolute_error)
