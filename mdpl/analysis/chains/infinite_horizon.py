"""Analyzes a stationary policy under the discounted, total or average criterion."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.analysis.chains.outcomes import PolicyOutcomes
from mdpl.analysis.chains.reachable_chain import ReachableChain
from mdpl.analysis.chains.returns import ReturnDistribution, ReturnProcess
from mdpl.core.chain_analysis import Estimate, StateEstimates
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.transforms import pad_mask
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Mask, Vector
from mdpl.support.errors import NoAnswerError

NOISE_RANGE = 16  # standard deviations; a normal reward is outside with probability 1e-15


@dataclass(frozen=True, eq=False)
class InfiniteHorizonChain:
    model: Model
    objective: Objective
    policy: Vector
    reachable_chain: ReachableChain
    values: Vector  # of the policy, as rewards
    value_error: float

    def advance_distribution(self, distribution: Vector, step: int) -> Vector:
        """Return the nonterminal mass of `distribution` after one transition."""
        return self.reachable_chain.advance_distribution(distribution)

    def compute_stationary_distribution(self) -> StateEstimates | None:
        return StateEstimates(*self.reachable_chain.stationary_distribution)

    def compute_occupancy(self) -> StateEstimates:
        visit_counts, error, _ = self.reachable_chain.count_discounted_visits(
            float(self.objective.gamma)
        )
        return StateEstimates(visit_counts, error)

    def compute_absorption(self) -> StateEstimates:
        probabilities = self.reachable_chain.entry_probabilities * self.model.tensors.terminal_mask
        return StateEstimates(probabilities, self.reachable_chain.transient_visits.exit_error)

    def compute_episode_length(self) -> Estimate:
        if self.reachable_chain.recurrent_mask.any():
            return Estimate(math.inf, 0.0)
        visit_counts, error, _ = self.reachable_chain.transient_visits
        return Estimate(float(visit_counts.sum()), error)

    @cached_property
    def deviation(self) -> Estimate:
        """The standard deviation of the return, from the variances of uncorrelated TD errors."""
        initial_distribution, values = self.reachable_chain.initial_distribution, self._values
        value_error = self.value_error
        if not np.isfinite(values).all():
            raise NoAnswerError("the expected return of a reachable state is not finite")
        if self.objective.is_average:
            initial_distribution = self.reachable_chain.entry_probabilities
            variance = _compute_variance(values, initial_distribution)
            weight_error = self.reachable_chain.transient_visits.exit_error
            return _estimate_deviation(variance, weight_error * np.ptp(values) ** 2, value_error)
        gamma = float(self.objective.gamma)
        if gamma == 1 and (self.reachable_chain.recurrent_mask & ~self._reward_free_mask).any():
            raise NoAnswerError(
                "the return does not converge at gamma 1: a recurrent class has nonzero rewards"
            )
        _, variances = self._outcomes.compute_moments(values, gamma)
        visit_counts, count_error, _ = self.reachable_chain.count_discounted_visits(gamma**2)
        counted_mask = self.reachable_chain.reachable_mask & ~self._reward_free_mask
        visit_counts, variances = visit_counts[counted_mask], variances[counted_mask]
        return _estimate_deviation(
            float(visit_counts @ variances) + _compute_variance(values, initial_distribution),
            count_error * float(variances.max(initial=0)),
            value_error * math.sqrt(1 + visit_counts.sum()),
        )

    def compute_distribution(self, seed: int) -> ReturnDistribution | None:
        values, value_error = self._values, self.value_error
        if self.objective.is_average:  # the average reward is the gain of the class that is entered
            states = np.flatnonzero(probabilities := self.reachable_chain.entry_probabilities)
            return ReturnDistribution(values[states], probabilities[states], value_error)
        gamma, active_mask = float(self.objective.gamma), ~self._reward_free_mask
        outcomes = self._outcomes
        node_mask = pad_mask(self.reachable_chain.reachable_mask, outcomes.node_count, value=True)
        rewards = outcomes.rewards[node_mask[outcomes.sources]]
        outcome_range = rewards.max(initial=0) - rewards.min(initial=0)
        outcome_range += NOISE_RANGE * outcomes.deviations.max(initial=0)
        reward_range = outcomes.max_depth * outcome_range
        has_infinite_length = (self.reachable_chain.recurrent_mask & active_mask).any()
        transient_length = float(self.reachable_chain.transient_visits.counts[active_mask].sum())
        process = ReturnProcess(
            initial_distribution=self.reachable_chain.initial_distribution,
            get_outcomes=lambda stage: outcomes,
            gamma=gamma,
            horizon=None,
            reward_free_mask=self._reward_free_mask,
            tail_values=values * active_mask,
            tail_error_bound=reward_range / (1 - gamma) if gamma < 1 else math.inf,
            deviation=self.deviation.value,
            mean_length=math.inf if has_infinite_length else transient_length,
            final_deviations=self.model.outcome_graph.final_deviations,
        )
        return process.compute_distribution(seed)

    @cached_property
    def _values(self) -> Vector:
        """The policy's values, with 0 for an unreachable state, whose value may be infinite."""
        return np.where(self.reachable_chain.reachable_mask, self.values, 0)

    @cached_property
    def _outcomes(self) -> PolicyOutcomes:
        return PolicyOutcomes.from_policy(self.model, self.policy)

    @cached_property
    def _reward_free_mask(self) -> Mask:
        means, variances = self._outcomes.compute_moments(np.zeros(len(self.values)), 0)
        reward_mask = (means != 0) | (variances > 0)
        return ~search_breadth_first(
            self.reachable_chain.chain, reward_mask, "backward"
        ).reached_mask


def _estimate_deviation(variance: float, variance_error: float, deviation_error: float) -> Estimate:
    """Return √`variance`, with the errors `variance_error` and `deviation_error` combined."""
    deviation = math.sqrt(variance)
    linear_error = variance_error / deviation if deviation else math.inf
    root_error = min(math.sqrt(variance_error), linear_error)
    return Estimate(deviation, root_error + deviation_error)


def _compute_variance(values: Vector, probabilities: Vector) -> float:
    return float(probabilities @ (values - probabilities @ values) ** 2)
