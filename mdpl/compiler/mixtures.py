"""Mixes the distributions of the branches of a draw, with their probabilities as weights."""

from dataclasses import replace

import numpy as np

from mdpl.compiler.distribution_batch import (
    DistributionBatch,
    concatenate_batches,
    create_empty_batch,
)
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.columns import find_unique_rows
from mdpl.compiler.evaluation.error_tracker import ErrorTracker
from mdpl.linalg.arrays import (
    Indices,
    Numbers,
    compute_offsets,
    compute_segment_ids,
    reduce_segments,
    select_index_dtype,
)
from mdpl.linalg.products import multiply_matrices
from mdpl.linalg.sparse import CSRMatrix

MAX_MIXTURE_TERMS = 1 << 20  # per chunk of `compute_mixtures`
# In a large batch with few entries per row, summing duplicate successors costs more than it saves.
MIN_UNMERGED_ROWS = 2_000
MAX_UNMERGED_ROW_LENGTH = 8


def compute_mixtures(
    offsets: Indices, weights: Numbers, components: DistributionBatch, batch: EvaluationBatch
) -> DistributionBatch:
    """Return the mixture, with `weights`, of each segment `offsets[i]:offsets[i + 1]` of rows.

    Duplicate outcomes may be summed. `batch` is the batch that `components` was expanded from.
    """
    tracker, matrix = batch.context.error_tracker, components.distributions
    rewards, magnitudes = _mix_rewards(offsets, weights, components, tracker)
    if not components.entry_count:
        empty_batch = create_empty_batch(batch.context, len(rewards))
        return replace(empty_batch, rewards=rewards, reward_magnitudes=magnitudes)
    weights, probabilities = tracker.limit_product_underflow(weights, matrix.data)
    components = replace(components, distributions=matrix._replace(data=probabilities))
    distributions, entry_rewards = _mix_distributions(offsets, weights, components, batch)
    rewards = rewards if entry_rewards is None else rewards * 0
    return DistributionBatch(rewards, magnitudes, distributions, entry_rewards)


def _mix_distributions(
    offsets: Indices, weights: Numbers, components: DistributionBatch, batch: EvaluationBatch
) -> tuple[CSRMatrix, Numbers | None]:
    """Return the `distributions` and `entry_rewards` of `components`, mixed with `weights`."""
    budget, matrix = batch.context.budget, components.distributions
    is_float_matrix = components.entry_rewards is None and weights.dtype != object
    has_short_rows = components.entry_count <= MAX_UNMERGED_ROW_LENGTH * len(offsets)
    is_merge_skipped = len(offsets) > MIN_UNMERGED_ROWS and has_short_rows
    if is_float_matrix and is_merge_skipped and components.distribution_of_row is None:
        probabilities = weights.repeat(components.row_lengths) * matrix.data
        return CSRMatrix(matrix.indptr[offsets], matrix.indices, probabilities), None
    if components.distribution_of_row is None and (
        run_mixtures := _mix_runs(offsets, weights, components)
    ):
        budget.add_usage("draws", run_mixtures[0].entry_count, batch.scale)
        return run_mixtures
    term_ends = np.cumsum(reduce_segments(np.add, components.row_lengths.astype(np.int64), offsets))
    term_count = int(term_ends[-1])
    terms_per_draw = 8 if components.entry_rewards is None else 2
    budget.add_usage("draws", term_count / terms_per_draw, batch.scale)
    boundaries = np.arange(MAX_MIXTURE_TERMS, term_count, MAX_MIXTURE_TERMS)
    mix_chunk = _mix_by_matrix_product if is_float_matrix else _mix_by_grouping
    chunks, entry_count, start = [], 0, 0
    for stop in sorted({*np.searchsorted(term_ends, boundaries).tolist(), len(term_ends)} - {0}):
        rows = slice(offsets[start], offsets[stop])
        is_single_chunk = rows == slice(0, len(weights))
        selection = (
            components if is_single_chunk else components.take(np.arange(rows.start, rows.stop))
        )
        chunk_offsets = offsets[start : stop + 1] - offsets[start]
        mixture_fields = mix_chunk(chunk_offsets, weights[rows], selection)
        chunks.append(
            chunk := DistributionBatch(np.zeros(stop - start), np.zeros(0), *mixture_fields)
        )
        entry_count += chunk.entry_count
        start = stop
        budget.add_usage("draws", chunk.entry_count, batch.scale)
        projected_count = entry_count * term_count / max(int(term_ends[stop - 1]), 1)
        budget.check_limit("outcomes", entry_count, projected_count)
    mixtures = concatenate_batches(chunks)
    return mixtures.distributions, mixtures.entry_rewards


def _mix_rewards(
    offsets: Indices, weights: Numbers, components: DistributionBatch, tracker: ErrorTracker
) -> tuple[Numbers, Numbers]:
    """Return the segment sums of the rewards and magnitudes of `components`, times `weights`."""
    magnitudes = components.reward_magnitudes
    if magnitudes.dtype != object and not magnitudes.any():
        return np.zeros(len(offsets) - 1), np.zeros(len(offsets) - 1)
    rewards = reduce_segments(np.add, weights * components.rewards, offsets)
    magnitudes = tracker.compute_magnitudes(magnitudes, weights)
    return rewards, reduce_segments(np.add, magnitudes, offsets)


def _mix_runs(
    offsets: Indices, weights: Numbers, components: DistributionBatch
) -> tuple[CSRMatrix, Numbers | None] | None:
    """Mix `components` with `weights` by summing runs of equal outcomes, preserving their order.

    Return None unless each component has one entry, and successors are monotonic in each mixture.
    """
    indptr, successors, probabilities = components.distributions
    if len(successors) != len(weights) or not (indptr[1:] > indptr[:-1]).all():
        return None
    is_first = np.zeros(len(weights) + 1, dtype=bool)
    is_first[offsets] = True
    is_inner = ~is_first[1:-1]
    is_rise = (successors[1:] > successors[:-1]) & is_inner
    is_fall = (successors[1:] < successors[:-1]) & is_inner
    if is_rise.any() and is_fall.any():
        return None
    is_first[1:-1] |= is_rise | is_fall
    if (rewards := components.entry_rewards) is not None:
        rewards = rewards + components.rewards
        if ((rewards[1:] != rewards[:-1]) & ~is_first[1:-1]).any():
            return None
    probabilities = weights * probabilities
    if is_first.all():
        return CSRMatrix(offsets, successors, probabilities), rewards
    starts = np.flatnonzero(is_first[:-1])
    indptr = starts.searchsorted(offsets).astype(offsets.dtype)
    mixtures = CSRMatrix(indptr, successors.take(starts), np.add.reduceat(probabilities, starts))
    return mixtures, None if rewards is None else rewards.take(starts)


def _mix_by_matrix_product(
    offsets: Indices, weights: Numbers, components: DistributionBatch
) -> tuple[CSRMatrix, Numbers | None]:
    """Mix the float distributions of `components` with `weights` by a sparse matrix product."""
    indptr, successors, probabilities = components.distributions
    states, columns = _compress_columns(successors)
    indices = components.get_distribution_indices().astype(offsets.dtype)
    component_matrix = CSRMatrix(indptr, columns, probabilities)
    product = multiply_matrices(CSRMatrix(offsets, indices, weights), component_matrix, len(states))
    return CSRMatrix(product.indptr, states.take(product.indices), product.data), None


def _compress_columns(successors: Numbers) -> tuple[Numbers, Indices]:
    """Return a compact array `states` and `columns` with `states[columns] == successors`."""
    if successors.dtype != object and len(successors):
        low, high = int(successors.min()), int(successors.max())
        if high - low < 8 * len(successors):
            return np.arange(low, high + 1, dtype=successors.dtype), successors - low
    states, columns = np.unique(successors, return_inverse=True)
    return states, columns.astype(select_index_dtype(len(states)))


def _mix_by_grouping(
    offsets: Indices, weights: Numbers, components: DistributionBatch
) -> tuple[CSRMatrix, Numbers | None]:
    """Mix `components` with `weights` by summing duplicate outcomes, preserving their order.

    This supports Fractions and `entry_rewards`.
    """
    segment_ids = compute_segment_ids(offsets)
    if components.distribution_of_row is not None and components.entry_rewards is not None:
        keys = [segment_ids, components.distribution_of_row, components.rewards]
        representatives, weights = _sum_duplicates(keys, weights)
        segment_ids = segment_ids[representatives]
        components = components.take(representatives)
    components, lengths = components.expand_distributions(), components.row_lengths
    _, successors, probabilities = components.distributions
    segment_ids, entry_rewards = segment_ids.repeat(lengths), components.entry_rewards
    keys = [segment_ids, successors]
    if entry_rewards is not None:
        entry_rewards = entry_rewards + components.rewards.repeat(lengths)
        keys.append(entry_rewards)
    representatives, probabilities = _sum_duplicates(keys, weights.repeat(lengths) * probabilities)
    indptr = compute_offsets(np.bincount(segment_ids[representatives], minlength=len(offsets) - 1))
    mixtures = CSRMatrix(indptr, successors[representatives], probabilities)
    return mixtures, None if entry_rewards is None else entry_rewards[representatives]


def _sum_duplicates(keys: list[Numbers], probabilities: Numbers) -> tuple[Indices, Numbers]:
    """Return the first index of each distinct row of `keys`, and its sum of `probabilities`."""
    representatives, inverse_indices = find_unique_rows(keys, len(probabilities))
    probability_sums = np.zeros(len(representatives), dtype=probabilities.dtype)
    np.add.at(probability_sums, inverse_indices, probabilities)
    return representatives, probability_sums
