"""The rewards and successor distributions of a batch of rows, and their concatenation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import ArrayBuilder
from mdpl.linalg.arrays import (
    Indices,
    Numbers,
    compute_offsets,
    gather_segment_indices,
    select_index_dtype,
)
from mdpl.linalg.sparse import CSRMatrix

RESERVE_FACTOR, MAX_GROWTH = 1.25, 32  # memory reserved per extrapolated entry, and per stored one
MIN_SHARING_RATIO = 1.5  # unshared entries per shared entry, below which sharing is removed


@dataclass(slots=True, eq=False)
class DistributionBatch:
    """A reward and a distribution of successors for each row. Rows can share a distribution.

    With `entry_rewards`, the reward of an outcome is its row's reward plus its entry's reward.
    Without it, `rewards` holds expected rewards. A row with an error has no entries.
    """

    rewards: Numbers
    reward_magnitudes: Numbers  # the expected sum of the absolute values of each reward's terms
    distributions: CSRMatrix  # indices are successors, and data are probabilities
    entry_rewards: Numbers | None = None
    distribution_of_row: Indices | None = None  # None: row i has distribution i

    @property
    def row_count(self) -> int:
        return len(self.rewards)

    @property
    def entry_count(self) -> int:
        """The number of stored entries, in which a shared distribution counts once."""
        return self.distributions.entry_count

    @property
    def row_lengths(self) -> Indices:
        lengths = self.distributions.row_lengths
        return lengths if self.distribution_of_row is None else lengths[self.distribution_of_row]

    def get_distribution_indices(self) -> Indices:
        if self.distribution_of_row is None:
            return np.arange(self.row_count)
        return self.distribution_of_row

    def take(self, rows: Indices) -> DistributionBatch:
        """Return the batch of the selected `rows`, which shares `distributions` with `self`."""
        distribution_indices = self.distribution_of_row
        return DistributionBatch(
            self.rewards.take(rows),
            self.reward_magnitudes.take(rows),
            self.distributions,
            self.entry_rewards,
            rows if distribution_indices is None else distribution_indices.take(rows),
        )

    def limit_sharing(self) -> DistributionBatch:
        """Return this batch, unshared if its sharing ratio is below MIN_SHARING_RATIO."""
        if (distribution_of_row := self.distribution_of_row) is None:
            return self
        has_equal_counts = len(distribution_of_row) == self.distributions.row_count
        if has_equal_counts and (np.diff(distribution_of_row) > 0).all():
            return replace(self, distribution_of_row=None)
        min_size = MIN_SHARING_RATIO * self.entry_count
        is_shared = len(distribution_of_row) >= min_size or self.row_lengths.sum() >= min_size
        return self if is_shared else self.expand_distributions()

    def expand_distributions(self) -> DistributionBatch:
        """Return an equivalent batch in which row i has distribution i."""
        if self.distribution_of_row is None:
            return self
        indptr, indices, data = self.distributions
        entries = gather_segment_indices(indptr, self.distribution_of_row)
        entry_rewards = None if self.entry_rewards is None else self.entry_rewards.take(entries)
        offsets = compute_offsets(self.row_lengths)
        matrix = CSRMatrix(offsets, indices.take(entries), data.take(entries))
        return DistributionBatch(self.rewards, self.reward_magnitudes, matrix, entry_rewards)


@dataclass(frozen=True, eq=False)
class ExpandedStates:
    """The choices of a sequence of states."""

    choice_counts: Indices  # one per state
    action_of_choice: Indices
    transitions: DistributionBatch  # one row per choice
    # Set by `concatenate_states`: the magnitude that cancels in each reward, if any does.
    canceled_magnitudes: Numbers | None = None


def create_empty_batch(context: CompilationContext, row_count: int) -> DistributionBatch:
    """Return `row_count` rows with reward 0 and no successors."""
    zeros, indptr = context.create_zeros(row_count), np.zeros(row_count + 1, dtype=np.int32)
    return DistributionBatch(zeros, zeros, CSRMatrix(indptr, indptr[:0], zeros[:0]))


class BatchConcatenator:
    """Concatenates `DistributionBatch`es incrementally, without retaining them."""

    def __init__(self) -> None:
        self._rewards, self._reward_magnitudes = ArrayBuilder(), ArrayBuilder()
        self._indptr, self._indices, self._data = ArrayBuilder(), ArrayBuilder(), ArrayBuilder()
        self._entry_rewards, self._distribution_of_row = ArrayBuilder(), ArrayBuilder()
        self._indptr.extend(np.zeros(1, dtype=np.int32))

    def append_batch(self, batch: DistributionBatch, growth_factor: float = 1) -> None:
        """Append the rows of `batch`. `growth_factor` is passed to `ArrayBuilder.extend`."""
        indptr, indices, data = batch.distributions
        distribution_count, distribution_indices = self._indptr.size - 1, self._distribution_of_row
        if batch.distribution_of_row is not None or distribution_indices.size:
            dtype = select_index_dtype(distribution_count + len(indptr))
            distribution_indices.extend(
                np.arange(distribution_indices.size, self._rewards.size, dtype=dtype), growth_factor
            )
            rows = np.add(batch.get_distribution_indices(), distribution_count, dtype=dtype)
            distribution_indices.extend(rows, growth_factor)
        dtype = select_index_dtype(self._indices.size + len(indices))
        self._indptr.extend(
            indptr[1:].astype(dtype, copy=False) + self._indices.size, growth_factor
        )
        self._rewards.extend(batch.rewards, growth_factor)
        self._reward_magnitudes.extend(batch.reward_magnitudes, growth_factor)
        self._indices.extend(indices, growth_factor)
        self._data.extend(data, growth_factor)
        if batch.entry_rewards is not None:
            self._entry_rewards.extend(batch.entry_rewards, growth_factor)

    def create_references(self, rows: Indices, successors: Indices) -> DistributionBatch:
        """Return a batch with the rewards of `rows`, and one entry of `successors` per row."""
        entry_count = len(rows) if self._indices.size else 0  # a pass may compute only rewards
        indptr = np.minimum(np.arange(len(rows) + 1, dtype=np.int32), entry_count)
        return DistributionBatch(
            self._rewards.entries.take(rows),
            self._reward_magnitudes.entries.take(rows),
            CSRMatrix(indptr, successors[:entry_count], np.ones(entry_count)),
            np.zeros(entry_count) if self._entry_rewards.size else None,
        )

    def build_batch(self) -> DistributionBatch:
        return DistributionBatch(
            self._rewards.build_array(),
            self._reward_magnitudes.build_array(),
            CSRMatrix(
                self._indptr.build_array(), self._indices.build_array(), self._data.build_array()
            ),
            self._entry_rewards.build_array() if self._entry_rewards.size else None,
            self._distribution_of_row.build_array() if self._distribution_of_row.size else None,
        )


def concatenate_batches(batches: Sequence[DistributionBatch]) -> DistributionBatch:
    if len(batches) == 1:
        return batches[0]
    concatenator = BatchConcatenator()
    for batch in batches:
        concatenator.append_batch(batch)
    return concatenator.build_batch()


def concatenate_states(chunks: Iterable[ExpandedStates], state_count: int = 0) -> ExpandedStates:
    """Concatenate `chunks`, replacing `reward_magnitudes` by `canceled_magnitudes`.

    If their total `state_count` is given, memory is reserved by extrapolation.
    """
    choice_counts, actions, concatenator = ArrayBuilder(), ArrayBuilder(), BatchConcatenator()
    canceled_magnitudes = ArrayBuilder()
    for chunk in chunks:
        transitions = chunk.transitions
        choice_counts.extend(chunk.choice_counts)
        growth_factor = min(
            max(RESERVE_FACTOR * state_count / max(choice_counts.size, 1), 1), MAX_GROWTH
        )
        if transitions.rewards.dtype != object:
            magnitudes = np.abs(transitions.rewards)
            np.subtract(transitions.reward_magnitudes, magnitudes, out=magnitudes)
            if magnitudes.max(initial=0) > 0:
                padding = np.zeros(actions.size - canceled_magnitudes.size)
                canceled_magnitudes.extend(padding, growth_factor)
                canceled_magnitudes.extend(np.maximum(magnitudes, 0, out=magnitudes), growth_factor)
        actions.extend(chunk.action_of_choice, growth_factor)
        concatenator.append_batch(
            replace(transitions, reward_magnitudes=np.zeros(0)), growth_factor
        )
    if canceled_magnitudes.size:
        canceled_magnitudes.extend(np.zeros(actions.size - canceled_magnitudes.size))
    return ExpandedStates(
        choice_counts.build_array(),
        actions.build_array(),
        concatenator.build_batch(),
        canceled_magnitudes.build_array() if canceled_magnitudes.size else None,
    )


def scatter_batches(
    parts: Sequence[tuple[Indices, DistributionBatch]], batch: EvaluationBatch
) -> DistributionBatch:
    """Assign each `(rows, result)` of `parts` to `rows` of `batch`. Other rows get no entries."""
    if len(parts) == 1 and len(parts[0][0]) == batch.size:
        return parts[0][1]
    results = [result for _, result in parts]
    if sum(len(rows) for rows, _ in parts) != batch.size:
        results.append(create_empty_batch(batch.context, 1))
    combined_batch = concatenate_batches(results)
    source_rows, start = np.full(batch.size, combined_batch.row_count - 1), 0
    for rows, _ in parts:
        source_rows[rows] = np.arange(start, start + len(rows))
        start += len(rows)
    return combined_batch.take(source_rows)
