"""The successors, probabilities and rewards of a decision rule, with one step per draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.core.model import Model
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.linalg.arrays import (
    Indices,
    Vector,
    compute_offsets,
    compute_segment_ids,
    gather_segment_indices,
    reduce_segments,
)


@dataclass(frozen=True, eq=False)
class PolicyOutcomes:
    """A graph whose *nodes* are the states, followed by the rows of an `OutcomeGraph`.

    A transition is a path of at most `max_depth` outcomes from a state to the next state.
    """

    offsets: Indices  # the outcomes of node i are offsets[i]:offsets[i + 1]
    successors: Indices
    probabilities: Vector
    rewards: Vector
    deviations: Vector  # of normally distributed rewards
    max_depth: int

    @classmethod
    def from_policy(cls, model: Model, policy: Vector) -> PolicyOutcomes:
        graph = model.outcome_graph
        if graph.operand_mask is not None:  # the variance needs the operands' joint distribution
            graph = OutcomeGraph.from_outcomes(model.outcomes)
        indptr, successors, probabilities = graph.transitions
        choices = np.flatnonzero(policy)
        rows = graph.row_of_choice[choices]
        entries, row_lengths = gather_segment_indices(indptr, rows), indptr[rows + 1] - indptr[rows]
        offsets = compute_offsets(row_lengths)[
            np.searchsorted(choices, model.tensors.choice_offsets)
        ]
        first_entries = slice(len(entries))
        if graph.max_depth > 1:
            offsets = np.append(offsets, len(entries) + indptr[1:].astype(np.int64))
            entries = np.append(entries, np.arange(len(successors)))
        probabilities, rewards = probabilities[entries], graph.entry_rewards[entries]
        probabilities[first_entries] *= policy[choices].repeat(row_lengths)
        rewards[first_entries] += graph.choice_rewards[choices].repeat(row_lengths)
        entry_deviations = graph.entry_deviations
        deviations = (
            np.zeros(len(entries)) if entry_deviations is None else entry_deviations[entries]
        )
        successors = successors[entries]
        return cls(offsets, successors, probabilities, rewards, deviations, graph.max_depth)

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def sources(self) -> Indices:
        return compute_segment_ids(self.offsets)

    def compute_moments(
        self, values: Vector, gamma: float, successor_variances: Vector | float = 0.0
    ) -> tuple[Vector, Vector]:
        """Return the mean and variance of r + `gamma` × G′ for each state.

        The return G′ from each successor has the mean `values` and `successor_variances`.
        """
        states, factor_rows = slice(len(values)), slice(len(values), None)
        later_moments = np.zeros((2, self.node_count))
        later_means, later_variances = later_moments
        later_means[states] = gamma * values
        later_variances[states] = gamma**2 * successor_variances
        for _ in range(self.max_depth):
            targets = self.rewards + later_means[self.successors]
            means = self._compute_mean(targets)
            squared_deviations = (targets - means[self.sources]) ** 2 + self.deviations**2
            if later_variances.any():
                squared_deviations += later_variances[self.successors]
            variances = self._compute_mean(squared_deviations)
            later_moments[:, factor_rows] = means[factor_rows], variances[factor_rows]
        return means[states], variances[states]

    def _compute_mean(self, outcome_values: Vector) -> Vector:
        """Return the expectation of `outcome_values` per node; 0 in a terminal state."""
        return reduce_segments(np.add, self.probabilities * outcome_values, self.offsets)

    def sample_outcomes(self, states: Indices, rng: np.random.Generator) -> Indices:
        """Return the index of a random outcome of each of the nonterminal nodes `states`."""
        outcomes, thresholds = self.offsets[states], rng.random(len(states))
        last_outcomes = self.offsets[states + 1] - 1
        # A binary search within each row, of all rows at once.
        for bit in reversed(range(int((last_outcomes - outcomes).max(initial=0)).bit_length())):
            candidates = np.minimum(outcomes + (1 << bit), last_outcomes)
            outcomes = np.where(
                self._exclusive_prefix_sums[candidates] <= thresholds, candidates, outcomes
            )
        return outcomes

    @cached_property
    def _exclusive_prefix_sums(self) -> Vector:
        """The exclusive prefix sums of the outcome probabilities within each node."""
        prefix_sums = np.cumsum(self.probabilities) - self.probabilities
        return prefix_sums - prefix_sums[self.offsets[self.sources]]
