"""The distribution of the return: enumerated up to MAX_ENUMERATION_COST, otherwise sampled.

Both methods advance weighted particles, each a state and the discounted reward so far. Enumeration
gives a particle all its outcomes and merges equal ones, and sampling gives it one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpl.analysis.chains.outcomes import PolicyOutcomes
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Mask, Vector, gather_segment_indices
from mdpl.support import progress

# Costs are in particle steps, so that the choice of method is repeatable.
STEP_OVERHEAD_COST = 300
MAX_ENUMERATION_COST = 4_000_000
MAX_ENUMERATED_PARTICLES = 300_000  # at one step
SAMPLING_COST, MAX_SAMPLING_COST = 10_000_000, 300_000_000
MIN_EPISODES, MAX_EPISODES = 2_000, 100_000

NEGLIGIBLE_PROBABILITY = 1e-22  # of a particle; all of them together are below 1e-15
MERGE_RESOLUTION = 1e-13  # returns that agree to this relative precision are equal
ENUMERATION_TAIL_RTOL, SAMPLING_TAIL_RTOL = (
    1e-9,
    1e-3,
)  # the truncation error, relative to the deviation


class Particles(NamedTuple):
    states: Indices
    returns: Vector
    weights: Vector

    def select_subset(self, mask: Mask) -> Particles:
        if mask.all():
            return self
        return Particles(self.states[mask], self.returns[mask], self.weights[mask])


def _concatenate_particles(parts: list[Particles]) -> Particles:
    if len(parts) == 1:
        return parts[0]
    return Particles(*map(np.concatenate, zip(*parts, strict=True)))


class ReturnDistribution(NamedTuple):
    returns: Vector
    probabilities: Vector
    shift_error: float  # bounds the distance of each return from the true one
    episode_count: int | None = None  # if it is sampled
    final_states: Indices | None = None  # of each return


type AdvanceParticles = Callable[[Particles, PolicyOutcomes, float], tuple[Particles, float] | None]


@dataclass(frozen=True, eq=False)
class ReturnProcess:
    initial_distribution: Vector
    get_outcomes: Callable[[int], PolicyOutcomes]  # of a stage
    gamma: float
    horizon: int | None
    reward_free_mask: Mask  # the states from which no nonzero reward follows
    tail_values: Vector  # the expected remaining return of an episode that is not continued
    tail_error_bound: float  # bounds |remaining return − `tail_values`|; may be inf
    deviation: float  # the standard deviation of the return
    mean_length: float  # an estimate of the steps until a state in `reward_free_mask`; may be inf
    final_deviations: Vector | None  # set if a reward is noisy, so that the return is continuous

    def compute_distribution(self, seed: int) -> ReturnDistribution | None:
        """Enumerate the return distribution, or else sample it with `seed`.

        Return None if both MAX_ENUMERATION_COST and MAX_SAMPLING_COST would be exceeded.
        """
        if self.final_deviations is not None:
            return self._sample_returns(np.random.default_rng(seed))
        states = np.flatnonzero(self.initial_distribution)
        particles = Particles(states, np.zeros(len(states)), self.initial_distribution[states])
        distribution = self._propagate_particles(
            particles, _expand_particles, ENUMERATION_TAIL_RTOL, MAX_ENUMERATION_COST
        )
        return distribution or self._sample_returns(np.random.default_rng(seed))

    def _sample_returns(self, rng: np.random.Generator) -> ReturnDistribution | None:
        def sample_successors(
            particles: Particles, outcomes: PolicyOutcomes, discount: float
        ) -> tuple[Particles, float]:
            indices = outcomes.sample_outcomes(particles.states, rng)
            returns = particles.returns + discount * outcomes.rewards[indices]
            if self.final_deviations is not None:
                returns += discount * rng.normal(0, outcomes.deviations[indices])
            return Particles(outcomes.successors[indices], returns, particles.weights), 0.0

        episode_length = max(1, min(self.mean_length, self._count_steps(SAMPLING_TAIL_RTOL)))
        episode_length *= self.get_outcomes(0).max_depth
        if episode_length * (MIN_EPISODES + STEP_OVERHEAD_COST) > MAX_SAMPLING_COST:
            return None
        episode_count = int(np.clip(SAMPLING_COST // episode_length, MIN_EPISODES, MAX_EPISODES))
        states = rng.choice(
            len(self.initial_distribution), episode_count, p=self.initial_distribution
        )
        weights = np.full(episode_count, 1 / episode_count)
        particles = Particles(states, np.zeros(episode_count), weights)
        distribution = self._propagate_particles(
            particles, sample_successors, SAMPLING_TAIL_RTOL, MAX_SAMPLING_COST
        )
        if distribution and self.final_deviations is not None and self.horizon is not None:
            final_noise = rng.normal(0, self.final_deviations[distribution.final_states])
            returns = distribution.returns + self.gamma**self.horizon * final_noise
            distribution = distribution._replace(returns=returns)
        return distribution and distribution._replace(episode_count=episode_count)

    def _count_steps(self, tail_rtol: float) -> float:
        """Return the step count after which the truncation error is within `tail_rtol`."""
        if self.horizon is not None:
            return self.horizon
        if not self.deviation:
            return 0
        if self.gamma in (0, 1):
            return math.inf if self.gamma else 1
        return max(0, math.log(tail_rtol * self.deviation / self.tail_error_bound, self.gamma))

    def _propagate_particles(
        self,
        particles: Particles,
        advance_particles: AdvanceParticles,
        tail_rtol: float,
        cost_budget: float,
    ) -> ReturnDistribution | None:
        finished_particles: list[Particles] = []
        step_count, error = self._count_steps(tail_rtol), 0.0
        for step in count():
            discount, is_last_step = self.gamma**step, step >= step_count
            is_done = self.reward_free_mask[particles.states]
            if is_last_step and self.deviation and not is_done.all():
                error += discount * self.tail_error_bound
            is_done |= is_last_step
            if self.horizon is None:
                is_done |= particles.weights < NEGLIGIBLE_PROBABILITY
            if is_done.any():
                states, returns, weights = particles.select_subset(is_done)
                returns = returns + discount * self.tail_values[states]
                finished_particles.append(Particles(states, returns, weights))
                particles = particles.select_subset(~is_done)
            if not len(particles.states):
                break
            progress.report_progress("Computing the return distribution", step)
            outcomes, arrivals = self.get_outcomes(step), []
            while len(particles.states):  # one iteration per draw
                if (step_result := advance_particles(particles, outcomes, discount)) is None:
                    return None
                particles, error = step_result[0], error + step_result[1]
                if (cost_budget := cost_budget - STEP_OVERHEAD_COST - len(particles.states)) < 0:
                    return None
                is_state = particles.states < len(self.initial_distribution)
                arrivals.append(particles.select_subset(is_state))
                particles = particles.select_subset(~is_state)
            particles = _concatenate_particles(arrivals)
        states, returns, weights = _concatenate_particles(finished_particles)
        rounding_error = FLOAT.epsilon * (step + 1) * float(np.abs(returns).max())
        return ReturnDistribution(returns, weights, error + rounding_error, None, states)


def _expand_particles(
    particles: Particles, outcomes: PolicyOutcomes, discount: float
) -> tuple[Particles, float] | None:
    """Return the merged successors of `particles`, and the merging error.

    Return None if their count exceeds MAX_ENUMERATED_PARTICLES.
    """
    outcome_counts = outcomes.offsets[particles.states + 1] - outcomes.offsets[particles.states]
    if outcome_counts.sum() > MAX_ENUMERATED_PARTICLES:
        return None
    indices = gather_segment_indices(outcomes.offsets, particles.states)
    states = outcomes.successors[indices]
    returns = particles.returns.repeat(outcome_counts) + discount * outcomes.rewards[indices]
    weights = particles.weights.repeat(outcome_counts) * outcomes.probabilities[indices]
    order = np.lexsort((returns, states))
    states, returns, weights = states[order], returns[order], weights[order]
    is_distinct = np.abs(np.diff(returns)) > MERGE_RESOLUTION * np.abs(returns[1:])
    segment_starts = np.flatnonzero(np.append(True, is_distinct | (states[1:] != states[:-1])))
    error = float((np.maximum.reduceat(returns, segment_starts) - returns[segment_starts]).max())
    return Particles(
        states[segment_starts], returns[segment_starts], np.add.reduceat(weights, segment_starts)
    ), error
