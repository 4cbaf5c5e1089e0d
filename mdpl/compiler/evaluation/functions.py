"""The built-in functions of the expression language."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import TypeGuard

import numpy as np

from mdpl.compiler.evaluation import arithmetic, lists
from mdpl.compiler.evaluation.active_mask import NO_ROWS, ActiveMask
from mdpl.compiler.evaluation.arithmetic import BinaryOperation, approximate_operation, negate
from mdpl.compiler.evaluation.columns import broadcast_column, find_unique_rows
from mdpl.compiler.evaluation.comparisons import is_less
from mdpl.compiler.evaluation.refinement import resolve_signs
from mdpl.compiler.evaluation.scalars import (
    INT64_BOUND,
    NUMBER,
    Scalar,
    from_constant,
    from_integers,
    select_scalars,
)
from mdpl.compiler.evaluation.values import Value, select_value, to_integer, to_list, to_number
from mdpl.compiler.ir import CONCATENATION, NORMAL_REWARD, SLICE
from mdpl.linalg.arrays import Mask
from mdpl.support import limits

# The operands of a reduction, each with the rows in which it is present.
type Operands = Iterable[tuple[Value, ActiveMask]]


def _fold_operands(
    operation: BinaryOperation, identity: int, operands: Operands, active_rows: ActiveMask
) -> Value:
    """Reduce `operands` pairwise with `operation`, so that rounding errors grow logarithmically."""
    partial_results: list[Scalar] = []
    for operand_count, (operand, operand_rows) in enumerate(operands, start=1):
        term = to_number(operand, operand_rows)
        if operand_rows.mask is not active_rows.mask:
            term = select_scalars([from_constant(identity), term], operand_rows.mask.view(np.int8))
        for _ in range((operand_count & -operand_count).bit_length() - 1):
            term = operation(partial_results.pop(), term, active_rows)
        partial_results.append(term)
    result = partial_results.pop() if partial_results else from_constant(identity)
    while partial_results:
        result = operation(partial_results.pop(), result, active_rows)
    return result


def _find_extremum(is_max: bool, operands: Operands, active_rows: ActiveMask) -> Value:
    extremum: Value | None = None
    has_extremum = NO_ROWS
    for operand, operand_rows in operands:
        if extremum is None:
            extremum = operand
        elif operand_rows.mask is active_rows.mask and has_extremum is active_rows.mask:
            extremum = _select_extremum(is_max, extremum, operand, active_rows)
        else:
            is_better = operand_rows.mask & ~has_extremum
            if (compared_rows := operand_rows.intersect_mask(has_extremum)).mask.any():
                improvement_mask = _is_new_extremum(is_max, operand, extremum, compared_rows)
                is_better = is_better | (compared_rows.mask & improvement_mask)
            extremum = select_value(is_better, operand, extremum, active_rows)
        is_in_all_rows = operand_rows.mask is active_rows.mask
        has_extremum = active_rows.mask if is_in_all_rows else has_extremum | operand_rows.mask
    active_rows.reject_rows(~has_extremum, f"`{'max' if is_max else 'min'}` of an empty sequence")
    assert extremum is not None
    return extremum


def _is_new_extremum(
    is_max: bool, candidate: Value, extremum: Value, active_rows: ActiveMask
) -> Mask:
    low, high = (extremum, candidate) if is_max else (candidate, extremum)
    return is_less(low, high, active_rows)


def _is_number(value: Value) -> TypeGuard[Scalar]:
    return isinstance(value, Scalar) and value.has_kind(NUMBER)


def _select_extremum(is_max: bool, a: Value, b: Value, active_rows: ActiveMask) -> Value:
    if _is_number(a) and _is_number(b):
        if a.approximation or b.approximation:  # a tie needs no decision
            if is_max:
                return approximate_operation("max", a, b)
            return negate(approximate_operation("max", negate(a), negate(b)))
        if a.denominator is None and b.denominator is None:
            ufunc = np.maximum if is_max else np.minimum
            return Scalar(ufunc(a.numerator, b.numerator), None, max(a.bound, b.bound))
    return select_value(_is_new_extremum(is_max, b, a, active_rows), b, a, active_rows)


REDUCTIONS: dict[str, Callable[[Operands, ActiveMask], Value]] = {
    "sum": partial(_fold_operands, arithmetic.add, 0),
    "prod": partial(_fold_operands, arithmetic.multiply, 1),
    "min": partial(_find_extremum, False),
    "max": partial(_find_extremum, True),
}


def _evaluate_len(active_rows: ActiveMask, container: Value) -> Scalar:
    return from_integers(to_list(container, active_rows).length)


def _evaluate_abs(active_rows: ActiveMask, x: Scalar) -> Scalar:
    if x.approximation:
        return approximate_operation("abs", x)
    return Scalar(np.abs(x.numerator), x.denominator, x.bound)


def _evaluate_floor(active_rows: ActiveMask, x: Scalar) -> Scalar:
    return arithmetic.floor(x, active_rows)


def _evaluate_ceil(active_rows: ActiveMask, x: Scalar) -> Scalar:
    return negate(arithmetic.floor(negate(x), active_rows))


def _evaluate_round(active_rows: ActiveMask, x: Scalar, digits: Scalar | None = None) -> Scalar:
    """Round `x` to `digits` decimals, half to even as in Python."""
    if digits is not None:
        exponents = to_integer(digits, active_rows)
        active_rows.reject_rows(
            np.abs(exponents) > 300,
            lambda row: f"`round` requires digits from -300 to 300, got {digits.format_entry(row)}",
        )
        unit = arithmetic.power(
            from_constant(Fraction(1, 10)), from_integers(exponents), active_rows
        )
        unit_count = _evaluate_round(active_rows, arithmetic.divide(x, unit, active_rows))
        return arithmetic.multiply(unit_count, unit, active_rows)
    shifted_value = arithmetic.add(x, from_constant(Fraction(1, 2)), active_rows)
    nearest_integer = arithmetic.floor(shifted_value, active_rows)
    keys = arithmetic.compute_comparison_keys(nearest_integer, shifted_value, active_rows)
    is_tie = np.equal(*keys)
    is_odd = nearest_integer.numerator % 2 == 1
    return Scalar(nearest_integer.numerator - (is_tie & is_odd), None, nearest_integer.bound + 1)


def _evaluate_sqrt(active_rows: ActiveMask, x: Scalar) -> Scalar:
    x = resolve_signs(x, active_rows)
    active_rows.reject_rows(
        x.numerator < 0, lambda row: f"`sqrt` requires x >= 0, got {x.format_entry(row)}"
    )
    return approximate_operation("sqrt", x, cause="`sqrt`")


def _evaluate_transcendental(name: str, active_rows: ActiveMask, x: Scalar) -> Scalar:
    return approximate_operation(name, x, cause=f"`{name}`")


def _evaluate_log(active_rows: ActiveMask, x: Scalar, base: Scalar | None = None) -> Scalar:
    x = resolve_signs(x, active_rows)
    active_rows.reject_rows(
        x.numerator <= 0,
        lambda row: f"`log` requires a positive argument, got {x.format_entry(row)}",
    )
    natural_log = approximate_operation("log", x, cause="`log`")
    if base is None:
        return natural_log
    return arithmetic.divide(natural_log, _evaluate_log(active_rows, base), active_rows)


def _evaluate_comb(active_rows: ActiveMask, n: Scalar, k: Scalar) -> Scalar:
    row_count = max(len(n), len(k))
    columns = [
        broadcast_column(
            active_rows.fill_inactive_entries(to_integer(x, active_rows), 0), row_count
        )
        for x in (n, k)
    ]
    active_rows.reject_rows(
        np.minimum(*columns) < 0,
        lambda row: f"`comb` requires n, k >= 0, got n={columns[0][row]} and k={columns[1][row]}",
    )
    n_column, k_column = columns
    # comb(n, k) is at most 2^n, and at most (e n / k)^k.
    reduced_k = np.maximum(np.minimum(k_column, n_column - k_column), 1)
    bit_counts = np.minimum(
        n_column, reduced_k * np.log2(math.e * np.maximum(n_column, 1) / reduced_k)
    )
    active_rows.reject_rows(
        bit_counts > limits.MAX_EXACT_BITS,
        lambda row: (
            f"`comb({n_column[row]}, {k_column[row]})` exceeds the limit of"
            f" {limits.MAX_EXACT_BITS:,} bits"
        ),
        "for a binomial distribution, write `draw k ~ binomial(n, p)`",
    )
    representatives, inverse_indices = find_unique_rows(columns, row_count)
    active_rows.budget.consume_steps(int((1 + bit_counts[representatives] / 100).sum()) // 4)
    arguments = (column[representatives].tolist() for column in columns)
    coefficients = list(map(math.comb, *arguments, strict=True))
    dtype = np.int64 if (bound := max(*coefficients, 1)) < INT64_BOUND else object
    return Scalar(np.array(coefficients, dtype=dtype)[inverse_indices], None, bound)


def _evaluate_clamp(active_rows: ActiveMask, x: Scalar, low: Scalar, high: Scalar) -> Value:
    active_rows.reject_rows(
        is_less(high, low, active_rows),
        lambda row: (
            "`clamp` requires low <= high,"
            f" got low={low.format_entry(row)} and high={high.format_entry(row)}"
        ),
        "the argument order is `clamp(x, low, high)`",
    )
    return _select_extremum(False, _select_extremum(True, x, low, active_rows), high, active_rows)


def _evaluate_normal_reward(active_rows: ActiveMask, mean: Scalar, deviation: Scalar) -> Scalar:
    deviation = resolve_signs(deviation, active_rows)
    active_rows.reject_rows(
        deviation.numerator < 0,
        lambda row: (
            f"`normal` requires a standard deviation >= 0, got {deviation.format_entry(row)}"
        ),
    )
    return mean


def _require_numbers(function: Callable[..., Value]) -> Callable[..., Value]:
    """Wrap `function` so that each argument is converted by `to_number`."""
    return lambda active_rows, *values: function(
        active_rows, *(to_number(value, active_rows) for value in values)
    )


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "len": _evaluate_len,
    "abs": _require_numbers(_evaluate_abs),
    "floor": _require_numbers(_evaluate_floor),
    "ceil": _require_numbers(_evaluate_ceil),
    "round": _require_numbers(_evaluate_round),
    "sqrt": _require_numbers(_evaluate_sqrt),
    **{
        name: _require_numbers(partial(_evaluate_transcendental, name))
        for name in ("exp", "sin", "cos", "normal_cdf")
    },
    "log": _require_numbers(_evaluate_log),
    "comb": _require_numbers(_evaluate_comb),
    "clamp": _require_numbers(_evaluate_clamp),
    "linspace": _require_numbers(lists.create_linspace),
    "interpolate": lists.create_interpolation_table,
    SLICE: lists.slice_list,
    CONCATENATION: lists.concatenate_lists,
    NORMAL_REWARD: _require_numbers(_evaluate_normal_reward),
}
