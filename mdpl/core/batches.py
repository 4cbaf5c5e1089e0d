"""The columnar inputs of `ModelBuilder`: edges in any order, and choices in state order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpl.core.invariants import PROBABILITY_SUM_TOLERANCE, is_invalid_sum
from mdpl.core.model import CHANCE_ACTION
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
    compute_offsets,
    compute_segment_ids,
    gather_segment_indices,
    select_index_dtype,
)
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.errors import SourceLocation

UNIT_ROUNDOFF = 2.0**-53  # the maximum rounding error that one term adds to a sum near 1
MIN_SEARCH_LENGTH = 16  # choices per state, from which a binary search is faster than counting


def get_no_location(*indices: int) -> None:
    """Return None for any `indices`: the default `locate` for input without source text."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoiceBatch:
    """The unvalidated choices of all states. A state with no choice is terminal."""

    choice_offsets: Indices  # starts at 0, with one segment per state
    action_of_choice: Indices  # an action index, or CHANCE_ACTION
    distributions: CSRMatrix  # of floats or Fractions; columns are state indices
    rewards: Numbers  # per choice if `has_choice_rewards`, otherwise per entry of `distributions`
    has_choice_rewards: bool = False
    distribution_of_choice: Indices | None = None  # None if choice i has distribution i
    rounding_scale: float = 0.0  # the largest magnitude that canceled in summing any reward
    is_normalized: bool = False  # the producer has verified that rows are positive and sum to 1
    tolerance: float = PROBABILITY_SUM_TOLERANCE  # for the sum of a distribution
    locate: Callable[[int, int], SourceLocation | None] = get_no_location  # of (choice, entry)

    @property
    def state_count(self) -> int:
        return len(self.choice_offsets) - 1

    @property
    def choice_count(self) -> int:
        return len(self.action_of_choice)

    @cached_property
    def state_of_choice(self) -> Indices:
        return compute_segment_ids(self.choice_offsets)

    def gather_by_choice(self, distribution_values: Numbers) -> Numbers:
        """Map `distribution_values`, with one entry per distribution, to one entry per choice."""
        rows = self.distribution_of_choice
        return distribution_values if rows is None else distribution_values[rows]

    def select_choices(self, choices: Indices) -> ChoiceBatch:
        """Return an unshared copy of `choices`, which must be in state order."""
        indptr, successors, probabilities = self.distributions
        rows = self.get_rows(choices)
        entries = gather_segment_indices(indptr, rows)
        offsets = compute_offsets(self.distributions.row_lengths[rows])
        locate = self.locate
        return replace(
            self,
            choice_offsets=compute_choice_offsets(self.state_of_choice[choices], self.state_count),
            action_of_choice=self.action_of_choice[choices],
            distributions=CSRMatrix(offsets, successors[entries], probabilities[entries]),
            rewards=self.rewards[choices if self.has_choice_rewards else entries],
            distribution_of_choice=None,
            locate=lambda choice, entry: locate(choices[choice], entries[entry]),
        )

    def find_absorbing_choices(self) -> Mask:
        """Return the mask of the choices of states that have only zero-reward self-loops."""
        absorbing_mask = np.zeros(self.choice_count, dtype=bool)
        if not (states := self._find_absorbing_candidates()).size:
            return absorbing_mask
        choices = gather_segment_indices(self.choice_offsets, states)
        choice_counts = self.choice_offsets[states + 1] - self.choice_offsets[states]
        sources = states.repeat(choice_counts)
        state_mask = np.ones(self.state_count, dtype=bool)
        state_mask[sources[~self._is_zero_reward_self_loop(choices, sources)]] = False
        absorbing_mask[choices] = state_mask[sources]
        return absorbing_mask

    def _find_absorbing_candidates(self) -> Indices:
        """Return the states whose first choice may be a self-loop with reward 0."""
        offsets = self.choice_offsets
        (indptr, successors, probabilities) = self.distributions
        if not len(successors):
            return offsets[:0]
        state_mask = offsets[1:] > offsets[:-1]
        if self.has_choice_rewards:
            state_mask &= (self.rewards == 0).take(offsets[:-1], mode="clip")
        states = np.flatnonzero(state_mask)
        entries = indptr[self.get_rows(offsets[states])].clip(max=len(successors) - 1)
        return states.compress((successors[entries] == states) | (probabilities[entries] == 0))

    def _is_zero_reward_self_loop(self, choices: Indices, sources: Indices) -> Mask:
        """Return the mask of the `choices` that are zero-reward self-loops of their `sources`."""
        (indptr, successors, entry_probabilities) = self.distributions
        rows = self.get_rows(choices)
        entries = gather_segment_indices(indptr, rows)
        segments = compute_segment_ids(compute_offsets(indptr[rows + 1] - indptr[rows]))
        probabilities = entry_probabilities[entries]
        rewards = self.rewards[choices[segments] if self.has_choice_rewards else entries]
        is_loop = (successors[entries] == sources[segments]) & (rewards == 0) & (probabilities > 0)
        # Any other nonzero entry has weight 2, which makes the sum invalid.
        weights = np.where(is_loop, probabilities.clip(max=2), 2 * (probabilities != 0))
        weight_sums = np.bincount(segments, weights.astype(float, copy=False), len(choices))
        return ~is_invalid_sum(weight_sums, self.tolerance)

    def get_rows(self, choices: Indices) -> Indices:
        """Return the row of `distributions` for each of `choices`."""
        rows = self.distribution_of_choice
        return choices if rows is None else rows[choices]

    def remove_absorbing_choices(self) -> ChoiceBatch:
        """Make the states of `find_absorbing_choices` terminal, which changes no value.

        Formats that have no terminal states encode them as such absorbing states.
        """
        absorbing_mask = self.find_absorbing_choices()
        if not absorbing_mask.any():
            return self
        return self.select_choices(np.flatnonzero(~absorbing_mask))


@dataclass(frozen=True, eq=False)
class EdgeColumns:
    """The edges of a model's graph, in any order. Each array has one entry per edge."""

    source: Indices
    action: Indices  # an action index, or CHANCE_ACTION
    successor: Indices
    probability: Numbers  # floats or Fractions
    reward: Numbers
    locate: Callable[[int], SourceLocation | None] = get_no_location  # of an edge index

    def group_by_choice(self, state_count: int) -> ChoiceBatch:
        """Group the edges by (source, action). A state's actions are in order of first edge."""
        order, indptr = self._sort_by_choice()
        edges, locate = slice(None) if order is None else order, self.locate
        first_edges = indptr[:-1] if order is None else order[indptr[:-1]]
        return ChoiceBatch(
            choice_offsets=compute_choice_offsets(self.source[first_edges], state_count),
            action_of_choice=self.action[first_edges],
            distributions=CSRMatrix(indptr, self.successor[edges], self.probability[edges]),
            rewards=self.reward[edges],
            locate=lambda choice, entry: locate(int(entry if order is None else order[entry])),
        )

    def _sort_by_choice(self) -> tuple[Indices | None, Indices]:
        """Return the edge indices in choice order (None if already sorted), and the offsets."""
        action_stride = int(self.action.max(initial=0)) - CHANCE_ACTION + 1
        # The edges of a choice are usually adjacent, so sort runs of equal keys instead of edges.
        is_boundary = np.ones(len(self.source) + 1, dtype=bool)
        is_boundary[1:-1] = (self.source[1:] != self.source[:-1]) | (
            self.action[1:] != self.action[:-1]
        )
        run_offsets = np.flatnonzero(is_boundary)
        run_starts = run_offsets[:-1]
        keys = self.source[run_starts].astype(np.int64) * action_stride + self.action[run_starts]
        if (keys[1:] > keys[:-1]).all():
            return None, run_offsets.astype(select_index_dtype(len(self.source)))
        _, first_run, key_of_run = np.unique(keys, return_index=True, return_inverse=True)
        choice_of_key = np.argsort(np.lexsort((first_run, self.source[run_starts[first_run]])))
        choice_of_run = choice_of_key[key_of_run]
        edge_counts = np.bincount(choice_of_run, weights=np.diff(run_offsets)).astype(int)
        edges = gather_segment_indices(run_offsets, np.argsort(choice_of_run, kind="stable"))
        return edges, compute_offsets(edge_counts)


def compute_choice_offsets(state_of_choice: Indices, state_count: int) -> Indices:
    """Return the `choice_offsets` that correspond to the non-decreasing `state_of_choice`."""
    dtype = select_index_dtype(len(state_of_choice))
    if len(state_of_choice) > MIN_SEARCH_LENGTH * state_count:
        states = np.arange(state_count + 1, dtype=state_of_choice.dtype)
        return state_of_choice.searchsorted(states).astype(dtype)
    offsets = np.zeros(state_count + 1, dtype)
    np.add.at(offsets[1:], state_of_choice, dtype(1))
    return offsets.cumsum(out=offsets)
