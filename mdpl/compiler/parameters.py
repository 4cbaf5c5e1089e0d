"""Enumerates the parameter combinations of a family of states or actions."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.budget import Resource
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, broadcast_column
from mdpl.compiler.evaluation.errors import LimitExceededError, attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import resolve_integers
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.values import Interval, ItemList, ListValue, Value, describe_type
from mdpl.compiler.ir import Parameter
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import limits


def enumerate_combinations(
    scope: Scope, parameters: Sequence[Parameter], resource: Resource, chunk_size: int | None = None
) -> Iterator[tuple[EvaluationBatch, Indices]]:
    """Yield batches of all combinations of `parameters`, with each row's parent row in `scope`."""
    if not parameters:
        if scope:
            rows = scope.get_active_rows()
            yield scope.batch.take(rows), rows
        return
    for child_scope in _enumerate_values(scope, parameters[0], resource, chunk_size):
        if len(parameters) == 1 and child_scope.mask.all():
            yield child_scope.batch, child_scope.batch.parent_rows
            continue
        combinations = enumerate_combinations(child_scope, parameters[1:], resource, chunk_size)
        for batch, child_rows in combinations:
            yield batch, child_scope.batch.parent_rows[child_rows]


def _enumerate_values(
    scope: Scope, parameter: Parameter, resource: Resource, chunk_size: int | None
) -> Iterator[Scope]:
    scope, length = scope.run_with_recovery(partial(evaluate_length, parameter=parameter), None)
    evaluate_domain = partial(Scope.evaluate_list, expression=parameter.domain)
    scope, domain = scope.run_with_recovery(evaluate_domain, None)
    if domain is None:
        return
    value_counts = np.minimum(domain.length.astype(float) ** (length or 1), 1e30)
    value_counts = broadcast_column(scope.mask * value_counts, scope.batch.size)
    value_count = float(value_counts.sum())
    scope.budget.add_usage(resource, value_count, scope.batch.scale)
    # A larger chunk saves calls, and its temporaries stay small in comparison with the output.
    chunk_size = chunk_size or min(max(int(value_count) // 4, CHUNK_SIZE), 4 * CHUNK_SIZE)
    for parent_rows, codes in _enumerate_segment_chunks(value_counts.astype(np.int64), chunk_size):
        child_scope = Scope(scope.batch.take(parent_rows, value_count / len(parent_rows)))
        decode_value = partial(_decode_value, domain.take(parent_rows), codes, length)
        yield child_scope.bind_variable(parameter.name, decode_value, parameter.domain.span)


def _enumerate_segment_chunks(
    lengths: Indices, chunk_size: int
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the result of `enumerate_segments(lengths)` in chunks of `chunk_size` elements."""
    ends = np.cumsum(lengths)
    starts = ends - lengths
    for start in range(0, int(ends[-1]), chunk_size):
        stop = min(start + chunk_size, int(ends[-1]))
        low, high = np.searchsorted(ends, [start, stop - 1], side="right")
        overlaps = slice(low, high + 1)
        overlap_lengths = np.minimum(ends[overlaps], stop) - np.maximum(starts[overlaps], start)
        segment_ids = np.arange(low, high + 1).repeat(overlap_lengths)
        indices = np.arange(start, stop)
        indices -= starts.take(segment_ids)
        yield segment_ids, indices


def _decode_value(domain: ListValue, codes: Indices, length: int | None, scope: Scope) -> Value:
    if length is None:
        return validate_atom(domain.get_item(codes, scope), scope)
    digits = decode_mixed_radix(codes, [domain.length] * length)
    return ItemList([validate_atom(domain.get_item(digit, scope), scope) for digit in digits])


def decode_mixed_radix(codes: Numbers, radices: Sequence[Numbers | int]) -> list[Indices]:
    """Return one column of digits of `codes` per radix, most significant first."""
    digits: list[Indices] = []
    for radix in reversed(radices[1:]):
        quotients = codes // radix
        digits.append((codes - quotients * radix).astype(np.int64, copy=False))
        codes = quotients
    return [codes.astype(np.int64, copy=False), *reversed(digits)]


def evaluate_length(scope: Scope, parameter: Parameter) -> int | None:
    """Return the length of the list `parameter`, or None if it is a scalar parameter."""
    if parameter.length is None:
        return None
    with attach_span(parameter.length.span):
        lengths = scope.select_active_entries(scope.evaluate_integer(parameter.length))
        if np.ptp(lengths):
            raise scope.create_error(f"the length of list `{parameter.name}` depends on the state")
        if lengths[0] < 1:
            message = f"list parameter `{parameter.name}` must have length >= 1, got {lengths[0]}"
            raise scope.create_error(message)
        if lengths[0] > (max_length := limits.MAX_LIST_PARAMETER_LENGTH):
            message = (
                f"list parameter `{parameter.name}` has more than {max_length:,} items,"
                f" got {lengths[0]:,}"
            )
            raise LimitExceededError(message, "reduce the length of the list")
    return int(lengths[0])


def validate_atom(value: Value, scope: Scope) -> Scalar:
    """Check that the domain item `value` is an integer, a boolean or a symbol."""
    if isinstance(value, Interval):
        hint = "a range needs no brackets: `n in 0..10`"
        raise scope.create_error("invalid domain value: a range", hint)
    if not isinstance(value, Scalar):
        hint = "give the state several parameters, or a list parameter: `x[2] in 0..9`"
        raise scope.create_error(f"invalid domain value: {describe_type(value)}", hint)
    integers, is_noninteger = resolve_integers(value, scope).to_integers()
    scope.reject_rows(
        is_noninteger,
        lambda row: f"invalid domain value: {value.format_entry(row)}",
        "a domain may contain integers, symbols, `true` and `false`",
    )
    if value.denominator is None and value.numerator.dtype.kind in "bi":
        return value
    return Scalar(integers, None, limits.MAX_INTEGER, value.kind)
