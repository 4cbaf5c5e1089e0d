"""Expands a `draw`: each row becomes one branch per value with positive probability."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpl.compiler import ir, lints, validation
from mdpl.compiler.discrete_distributions import (
    CountDistribution,
)
from mdpl.compiler.draw_supports import DrawSupport, evaluate_support
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.columns import (
    broadcast_column,
    enumerate_segments,
    split_into_chunks,
    take_rows,
)
from mdpl.compiler.evaluation.error_tracker import MIN_MAGNITUDE, MIN_PROBABILITY, UNDERFLOW_MASS
from mdpl.compiler.evaluation.errors import EvaluationError, LimitExceededError, create_factory
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import UNDERFLOW_THRESHOLD
from mdpl.compiler.evaluation.scalars import from_integers
from mdpl.compiler.tails import DrawTail, Omission
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.linalg.arrays import (
    Indices,
    Numbers,
    compute_offsets,
    compute_reversal,
    reduce_segments,
)
from mdpl.linalg.convolution import convolve_segments
from mdpl.support import limits

PRODUCTS_PER_COMBINATION = 100  # a convolution computes this many in the time of one branch

_diagnose_weight_range = create_factory(
    "the sum of the weights overflows or underflows float64",
    "divide the weights by a common factor",
)
_diagnose_empty_support = create_factory(
    "this draw has no possible value", "no value has a positive weight"
)


@dataclass(frozen=True, eq=False)
class DrawBranches:
    """The branches of a draw for a slice of rows."""

    scope: Scope  # one row per branch, with the drawn variable bound
    offsets: Indices  # the branches of row i are offsets[i]:offsets[i + 1]
    probabilities: Numbers
    omissions: tuple[tuple[DrawTail, Omission], ...] = ()  # several, for a SumDraw

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    def compute_order(self, coefficient: int) -> Indices:
        """Return the branches of a count draw, with `coefficient` × value ascending in each row."""
        return compute_reversal(self.offsets) if coefficient < 0 else np.arange(self.offsets[-1])

    def take_omissions(self, rows: Indices) -> tuple[tuple[DrawTail, Omission], ...]:
        return tuple(
            (tail, x._replace(omitted_masses=x.omitted_masses.take(rows)))
            for tail, x in self.omissions
        )


def expand_draw(
    scope: Scope, tail: DrawTail, bounds: Indices | None = None
) -> Iterator[DrawBranches | int]:
    """Yield the branches of `tail.draw` for consecutive chunks of the rows of `scope`.

    A chunk whose rows all have errors is yielded as its row count. The values of a count draw from
    a row's entry of `bounds` on may be merged into one branch.
    """
    draw = tail.draw
    projection, inverse_indices = scope.batch.project_variables(collect_names(draw))
    if 2 * projection.size <= scope.batch.size:
        branches = next(_expand_rows(Scope(projection), tail))
        if isinstance(branches, DrawBranches) and branches.row_count == projection.size:
            return _replicate_branches(branches, inverse_indices, scope.batch, draw, bounds)
    return _expand_rows(scope, tail)


def _replicate_branches(
    shared_branches: DrawBranches,
    inverse_indices: Indices,
    batch: EvaluationBatch,
    draw: ir.Draw,
    bounds: Indices | None,
) -> Iterator[DrawBranches | int]:
    """Copy the branches of row `inverse_indices[i]` of `shared_branches` to row i of `batch`."""
    shared_offsets = shared_branches.offsets
    value = shared_branches.scope.get_variable(draw.name)
    starts = shared_offsets.take(inverse_indices)
    lengths = np.diff(shared_offsets).take(inverse_indices)
    tail_masses = None
    if bounds is not None and lengths.all():
        min_values = take_rows(get_drawn_values(shared_branches.scope, draw), starts)
        lengths = np.clip(bounds - min_values + 1, 1, lengths)
        tail_masses = _sum_suffixes(shared_branches).take(starts + lengths - 1)
    branch_count = int(lengths.sum())
    batch.context.budget.add_usage("draws", branch_count, batch.scale)
    for chunk in split_into_chunks(lengths):
        offsets = compute_offsets(lengths[chunk])
        indices = (starts[chunk] - offsets[:-1]).repeat(lengths[chunk]) + np.arange(offsets[-1])
        if not len(indices):
            yield chunk.stop - chunk.start
            continue
        parent_rows = np.arange(chunk.start, chunk.stop).repeat(lengths[chunk])
        branches = batch.take(parent_rows, branch_count / len(parent_rows))
        branches.variables[draw.name] = value.take(indices)
        probabilities = shared_branches.probabilities.take(indices)
        if tail_masses is not None:
            probabilities[offsets[1:] - 1] = tail_masses[chunk]
        omissions = shared_branches.take_omissions(inverse_indices[chunk])
        yield DrawBranches(Scope(branches), offsets, probabilities, omissions)


def _sum_suffixes(branches: DrawBranches) -> Numbers:
    """Return the probability of each of `branches` plus those of the later ones in its row."""
    lengths = np.diff(branches.offsets)
    is_branch = np.arange(lengths.max()) < lengths[:, None]
    padded_rows = np.zeros(is_branch.shape)
    padded_rows[is_branch] = branches.probabilities
    sums: Numbers = padded_rows[:, ::-1].cumsum(axis=1)[:, ::-1][is_branch]
    return sums


def _expand_rows(scope: Scope, tail: DrawTail) -> Iterator[DrawBranches | int]:
    row_count, draw = scope.batch.size, tail.draw
    if isinstance(draw, ir.SumDraw):
        yield from _expand_sum(scope.batch, draw, *tail.operand_tails)
        return
    compute_support = partial(evaluate_support, draw, tail)
    scope, support = scope.run_with_recovery(compute_support, None, draw.span)
    if support is None:
        yield row_count
        return
    is_empty = support.value_counts == 0
    scope = scope.exclude_invalid_rows(is_empty, _diagnose_empty_support, draw.span)
    lengths = broadcast_column(support.value_counts * scope.mask, row_count)
    if lengths.max() > (max_value_count := limits.scale_limit(limits.MAX_DRAW_VALUES)):
        raise LimitExceededError(f"this draw has more than {max_value_count:,} possible values")
    lengths = lengths.astype(np.int64)
    branch_count = int(lengths.sum())
    scope.budget.add_usage("draws", branch_count, scope.batch.scale)
    for chunk in split_into_chunks(lengths):
        result = None
        if len(rows := chunk.start + np.flatnonzero(lengths[chunk])):
            chunk_count = branch_count / lengths[chunk].sum()
            branches, weights = support.enumerate_values(rows, chunk_count)
            result = _normalize_weights(scope, chunk, branches, weights, support, tail)
        yield result or chunk.stop - chunk.start


def _expand_sum(
    batch: EvaluationBatch, draw: ir.SumDraw, first_tail: DrawTail, second_tail: DrawTail
) -> Iterator[DrawBranches | int]:
    start = 0
    for first_chunk in expand_draw(Scope(batch), first_tail):
        if isinstance(first_chunk, int):
            start += first_chunk
            yield first_chunk
            continue
        chunk = batch.take(
            start + np.arange(first_chunk.row_count), batch.size / first_chunk.row_count
        )
        start += first_chunk.row_count
        chunk_start = 0
        for second_chunk in expand_draw(Scope(chunk), second_tail):
            if isinstance(second_chunk, int):
                chunk_start += second_chunk
                yield second_chunk
                continue
            rows = chunk_start + np.arange(second_chunk.row_count)
            chunk_start += second_chunk.row_count
            yield (
                _convolve_branches(draw, chunk, rows, first_chunk, second_chunk)
                or second_chunk.row_count
            )


def _convolve_branches(
    draw: ir.SumDraw,
    batch: EvaluationBatch,
    rows: Indices,
    first_branches: DrawBranches,
    second_branches: DrawBranches,
) -> DrawBranches | None:
    """Return the branches of `draw` in `rows` of `batch`, by convolving those of its operands.

    `first_branches` covers all of `batch`, and `second_branches` only `rows`. The values of each
    row of an operand are consecutive integers.
    """
    first_offsets = first_branches.offsets[rows[0] : rows[-1] + 2]
    first_lengths, second_lengths = np.diff(first_offsets), np.diff(second_branches.offsets)
    second_order = second_branches.compute_order(draw.coefficient)
    probabilities, lengths = convolve_segments(
        first_branches.probabilities[first_offsets[0] : first_offsets[-1]],
        first_lengths,
        second_branches.probabilities[second_order],
        second_lengths,
        MIN_PROBABILITY,
    )
    if not len(nonempty_rows := np.flatnonzero(lengths)):
        return None
    min_values = np.zeros(len(rows), dtype=np.int64)
    first_values = get_drawn_values(first_branches.scope, draw.first)
    second_values = get_drawn_values(second_branches.scope, draw.second)
    second_starts = second_order[second_branches.offsets[nonempty_rows]]
    min_values[nonempty_rows] = take_rows(first_values, first_offsets[nonempty_rows])
    min_values[nonempty_rows] += draw.coefficient * take_rows(second_values, second_starts)
    segment_ids, indices = enumerate_segments(lengths)
    branches = batch.take(rows[segment_ids], batch.size / len(rows))
    branches.variables[draw.name] = from_integers(min_values[segment_ids] + indices)
    context = batch.context
    product_count = int(first_lengths.astype(np.int64) @ second_lengths)
    context.budget.add_usage("draws", product_count / PRODUCTS_PER_COMBINATION, branches.scale)
    relative_error = 2 * (int(lengths.max()) + 1) * ROUNDING_ERROR
    minimum = float(probabilities.min())
    context.error_tracker.record_errors(
        draw.span, "convolution", relative_error, min_magnitude=minimum
    )
    omissions = first_branches.take_omissions(rows) + second_branches.omissions
    return DrawBranches(Scope(branches), compute_offsets(lengths), probabilities, omissions)


def get_drawn_values(scope: Scope, draw: ir.Draw) -> Indices:
    return scope.evaluate_integer(ir.Name(draw.name, draw.span))


def _normalize_weights(
    scope: Scope,
    chunk: slice,
    branches: Scope,
    weights: Numbers,
    support: DrawSupport,
    tail: DrawTail,
) -> DrawBranches | None:
    """Validate the `weights` of the rows in `chunk`, and keep the branches with positive weight."""
    parent_rows, draw = branches.batch.parent_rows, tail.draw
    weights = broadcast_column(weights, len(parent_rows))
    is_valid = np.zeros(scope.batch.size, dtype=bool)
    is_valid[chunk] = True
    is_valid[parent_rows[~broadcast_column(branches.mask, len(parent_rows))]] = False
    offsets = compute_offsets(np.bincount(parent_rows, minlength=scope.batch.size))
    weight_sums = reduce_segments(np.add, weights, offsets)
    scope = scope.filter_rows(is_valid)
    if support.is_normalized:
        scope = validation.validate_sums(scope, weights, offsets, weight_sums, draw.span)
    else:
        scope = scope.exclude_invalid_rows(weight_sums == 0, _diagnose_empty_support, draw.span)
        if not scope.budget.is_exact:
            is_in_range = (weight_sums >= MIN_MAGNITUDE) & (weight_sums < math.inf)
            scope = scope.exclude_invalid_rows(~is_in_range, _diagnose_weight_range, draw.span)
    if isinstance(draw, ir.DomainDraw):
        with suppress(EvaluationError):  # the indexed list need not consist of numbers
            lints.lint_omitted_weights(scope, draw, weight_sums)
    has_valid_parent = broadcast_column(scope.mask, len(weight_sums))[parent_rows]
    if not (branches := branches.filter_rows((weights > 0) & has_valid_parent)):
        return None
    retained_rows = branches.get_active_rows()
    weights, weight_sums = weights[retained_rows], weight_sums[parent_rows[retained_rows]]
    probabilities, omitted_masses = weights / weight_sums, np.zeros(chunk.stop)
    count_distribution = None if scope.budget.is_exact else support.count_distribution
    if not scope.budget.is_exact:
        tracker, value_count = tail.context.error_tracker, int(np.diff(offsets).max())
        # The weights are summed, and so are the branches that lead to one successor.
        relative_error = 2 * (value_count + 1) * ROUNDING_ERROR
        relative_error += (
            count_distribution.bound_weight_error(value_count) if count_distribution else 0
        )
        minimum = max(float(probabilities.min()), MIN_PROBABILITY)
        tracker.record_errors(draw.span, "sum", relative_error, min_magnitude=minimum)
        can_omit = not tail.is_extended and (count_distribution or isinstance(draw, ir.DomainDraw))
        if can_omit and tracker.may_underflow:
            is_omitted = (probabilities < MIN_PROBABILITY) | (weights < UNDERFLOW_THRESHOLD)
            thresholds = np.maximum(UNDERFLOW_THRESHOLD / weight_sums[is_omitted], MIN_PROBABILITY)
            omitted_masses[parent_rows[retained_rows[is_omitted]]] = 2 * value_count * thresholds
            retained_rows, probabilities = retained_rows[~is_omitted], probabilities[~is_omitted]
        if tracker.may_underflow:  # a positive weight may have a probability of 0.0
            probabilities = np.maximum(probabilities, MIN_PROBABILITY)
    offsets = compute_offsets(np.bincount(parent_rows[retained_rows], minlength=chunk.stop)[chunk])
    batch = branches.batch
    if len(retained_rows) < len(parent_rows):
        batch = batch.take(retained_rows)
    omission = Omission(omitted_masses[chunk], 0) if omitted_masses.any() else None
    if count_distribution:
        values = get_drawn_values(Scope(batch), draw)
        omission = _find_omitted_counts(count_distribution, chunk, values, offsets)
    omissions = () if omission is None else ((tail, omission),)
    return DrawBranches(Scope(batch), offsets, probabilities, omissions)


def _find_omitted_counts(
    count_distribution: CountDistribution, chunk: slice, values: Indices, offsets: Indices
) -> Omission | None:
    """Return the omitted probability per row of `chunk`, or None if `values` cover the support."""
    rows = np.flatnonzero(np.diff(offsets))
    first_values = take_rows(values, offsets[rows])
    last_values = take_rows(values, offsets[rows + 1] - 1)
    minimum, maximum = (
        take_rows(x, chunk.start + rows)
        for x in (count_distribution.minimum, count_distribution.maximum)
    )
    has_lower_omission, has_upper_omission = first_values > minimum, last_values < maximum
    if not (has_omission := has_lower_omission | has_upper_omission).any():
        return None
    omitted_masses = np.zeros(len(offsets) - 1)
    omitted_masses[rows] = (
        has_omission * UNDERFLOW_MASS
        + has_upper_omission * count_distribution.truncation.tail_probability
    )
    min_omitted_values = np.where(has_lower_omission, 0, last_values)
    return Omission(
        omitted_masses, int(min_omitted_values.min(initial=last_values.max(), where=has_omission))
    )
