"""Python's arithmetic on numeric columns: rational within the budget, and balls beyond it."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from mdpl.compiler.evaluation import balls
from mdpl.compiler.evaluation.active_mask import ALL_ROWS, ActiveMask
from mdpl.compiler.evaluation.formulas import Formula
from mdpl.compiler.evaluation.refinement import resolve_integers, resolve_signs
from mdpl.compiler.evaluation.scalars import (
    INT64_BOUND,
    Scalar,
    cast_scalar,
    from_ball,
    from_constant,
    from_integers,
    reduce_fractions,
    select_scalars,
)
from mdpl.linalg.arrays import Numbers

type BinaryOperation = Callable[[Scalar, Scalar, ActiveMask], Scalar]

LONG_FRACTION_CAUSE = "a fraction with thousands of digits"
RETAINED_ROWS_PER_STEP = 1_000  # a formula retains its rational operands, which takes memory


def approximate_operation(
    operation: str, *operands: Scalar, cause: str = "", ball: balls.Ball | None = None
) -> Scalar:
    """Apply `operation` to `operands` in ball arithmetic, and return an inexact scalar.

    `cause` is the reported reason for inexactness if all `operands` are rational.
    """
    ball = ball or balls.OPERATIONS[operation](*(operand.to_ball() for operand in operands))
    formula = Formula(operation, len(ball.midpoint), [x.to_formula() for x in operands])
    cause = next((x.inexact_cause for x in operands if x.inexact_cause), cause)
    return from_ball(ball, cause, formula)


def add(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if not (operands := _promote_operands(a, b, _compute_sum_bound, active_rows)):
        return approximate_operation("add", a, b, cause=LONG_FRACTION_CAUSE)
    a, b = operands
    if a.denominator is None and b.denominator is None:
        return Scalar(a.numerator + b.numerator, None, a.bound + b.bound)
    left, right = _cross_multiply(a, b)
    return _create_ratio(left + right, a.denominators * b.denominators, _compute_sum_bound(a, b))


def negate(a: Scalar) -> Scalar:
    if a.approximation:
        return approximate_operation("negate", a)
    return Scalar(-a.numerator, a.denominator, a.bound)


def subtract(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if _is_integer(a) and _is_integer(b) and a.bound + b.bound < INT64_BOUND:
        return Scalar(a.numerator - b.numerator, None, a.bound + b.bound)
    return add(a, negate(b), active_rows)


def multiply(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if not (operands := _promote_operands(a, b, _compute_product_bound, active_rows)):
        return approximate_operation("multiply", a, b, cause=LONG_FRACTION_CAUSE)
    a, b = operands
    product = a.numerator * b.numerator
    if a.denominator is None and b.denominator is None:
        return Scalar(product, None, a.bound * b.bound)
    return _create_ratio(product, a.denominators * b.denominators, a.bound * b.bound)


def divide(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if not (operands := _promote_operands(a, b, _compute_product_bound, active_rows)):
        divisor = _validate_divisor(b, active_rows)
        return approximate_operation("divide", a, divisor, cause=LONG_FRACTION_CAUSE)
    a, b = operands[0], _validate_divisor(operands[1], active_rows)
    numerator, denominator = _cross_multiply(a, b)
    return _create_ratio(numerator * np.sign(denominator), np.abs(denominator), a.bound * b.bound)


def floor_divide(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if _is_integer(a) and _is_integer(b):
        quotient = a.numerator // _validate_divisor(b, active_rows).numerator
        return Scalar(quotient, None, max(a.bound, b.bound * (b.bound >= INT64_BOUND)))
    return floor(divide(a, b, active_rows), active_rows)


def modulo(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if _is_integer(a) and _is_integer(b) and a.bound < INT64_BOUND:
        return Scalar(a.numerator % _validate_divisor(b, active_rows).numerator, None, b.bound)
    return subtract(a, multiply(floor_divide(a, b, active_rows), b, active_rows), active_rows)


def power(a: Scalar, b: Scalar, active_rows: ActiveMask) -> Scalar:
    if _is_integer(a) and _is_integer(b) and len(b) == 1 and 0 <= b.numerator[0] <= 53:
        exponent = int(b.numerator[0])
        if (bound := a.bound**exponent) < INT64_BOUND and a.bound < INT64_BOUND:
            return Scalar(a.numerator**exponent, None, bound)
    a, is_noninteger = resolve_signs(a, active_rows), ALL_ROWS
    # An inexact exponent is tested for being an integer only where the base requires it.
    if not b.approximation or ((a.numerator <= 0) & active_rows.mask).any():
        b = resolve_signs(b, active_rows)
        exponents, is_noninteger = resolve_integers(b, active_rows).to_integers()
        if b.approximation:
            b = select_scalars([from_integers(exponents), b], is_noninteger.view(np.int8))
        active_rows.reject_rows((a.numerator == 0) & (b.numerator < 0), "division by zero")
        active_rows.reject_rows(
            (a.numerator < 0) & is_noninteger, "the result is not a real number"
        )
    if a.approximation or b.approximation or (is_noninteger & active_rows.mask).any():
        return _approximate_power(a, b, "a non-integer exponent")
    a = reduce_fractions(a, active_rows)
    exponents = active_rows.fill_inactive_entries(exponents, 0)
    bit_count = math.log2(a.bound) * int(np.abs(exponents).max())
    if bit_count >= 61:
        if not active_rows.budget.has_rational_capacity(bit_count, max(len(a), len(b))):
            return _approximate_power(a, b, LONG_FRACTION_CAUSE)
        a, exponents = cast_scalar(a, object), exponents.astype(object)
    numerator, denominator = a.numerator ** np.abs(exponents), a.denominators ** np.abs(exponents)
    is_reciprocal = (exponents < 0) & (numerator != 0)
    result = Scalar(
        np.where(is_reciprocal, denominator * np.sign(numerator), numerator),
        np.where(is_reciprocal, abs(numerator), denominator),
    )
    return reduce_fractions(result, active_rows)


def _approximate_power(a: Scalar, b: Scalar, cause: str) -> Scalar:
    ball = None
    if len(a) == 1 and isinstance(base := a.get_number(), Fraction) and 1e-300 < abs(base) < 1e300:
        ball = balls.compute_rational_power(base, b.to_ball())
    return approximate_operation("power", a, b, cause=cause, ball=ball)


BINARY_OPERATIONS: dict[str, BinaryOperation] = {
    "+": add,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "//": floor_divide,
    "%": modulo,
    "**": power,
}


def floor(a: Scalar, active_rows: ActiveMask) -> Scalar:
    a = resolve_integers(a, active_rows)
    return Scalar(a.numerator // a.denominators, None, a.bound)


def compute_comparison_keys(
    a: Scalar, b: Scalar, active_rows: ActiveMask
) -> tuple[Numbers, Numbers]:
    """Return two arrays that compare elementwise as `a` and `b` do."""
    if _is_integer(a) and _is_integer(b):
        return a.numerator, b.numerator
    if operands := _promote_operands(a, b, _compute_product_bound, active_rows):
        return _cross_multiply(*operands)
    negated_operand = approximate_operation("negate", b, cause=LONG_FRACTION_CAUSE)
    difference = approximate_operation("add", a, negated_operand)
    return resolve_signs(difference, active_rows).numerator, np.zeros(1)


def _is_integer(a: Scalar) -> bool:
    return a.denominator is None and a.approximation is None


def _compute_sum_bound(a: Scalar, b: Scalar) -> int:
    if a.denominator is None and b.denominator is None:
        return a.bound + b.bound
    return 2 * a.bound * b.bound


def _compute_product_bound(a: Scalar, b: Scalar) -> int:
    return a.bound * b.bound


def _promote_operands(
    a: Scalar, b: Scalar, compute_bound: Callable[[Scalar, Scalar], int], active_rows: ActiveMask
) -> tuple[Scalar, Scalar] | None:
    """Cast `a` and `b` to an integer dtype that holds `compute_bound(a, b)`.

    Return None if `a` or `b` is inexact, or the result exceeds the budget for rational bits.
    """
    if not (_is_integer(a) and _is_integer(b)):
        active_rows.budget.consume_steps(3)
    if not (a.approximation or b.approximation):
        if compute_bound(a, b) >= INT64_BOUND:
            a, b = reduce_fractions(a, active_rows), reduce_fractions(b, active_rows)
        if compute_bound(a, b) < INT64_BOUND:
            return a, b
        bit_count, row_count = compute_bound(a, b).bit_length(), max(len(a), len(b))
        is_short_integer = _is_integer(a) and _is_integer(b) and bit_count < 128
        if is_short_integer or active_rows.budget.has_rational_capacity(bit_count, row_count):
            active_rows.budget.consume_steps(10 + row_count * bit_count // 2_000)
            return cast_scalar(a, object), cast_scalar(b, object)
    retained_count = sum(len(operand) for operand in (a, b) if not operand.approximation)
    active_rows.budget.consume_steps(retained_count // RETAINED_ROWS_PER_STEP)
    return None


def _cross_multiply(a: Scalar, b: Scalar) -> tuple[Numbers, Numbers]:
    """Return the numerators of `a` and `b` over their common denominator."""
    left = a.numerator if b.denominator is None else a.numerator * b.denominator
    right = b.numerator if a.denominator is None else b.numerator * a.denominator
    return left, right


def _create_ratio(numerator: Numbers, denominator: Numbers, bound: int) -> Scalar:
    if len(numerator) == len(denominator) == 1:
        return from_constant(Fraction(int(numerator[0]), int(denominator[0])))
    return Scalar(numerator, denominator, bound)


def _validate_divisor(divisor: Scalar, active_rows: ActiveMask) -> Scalar:
    """Reject a zero `divisor` in the active rows, and replace it by 1 in the inactive rows."""
    divisor = resolve_signs(divisor, active_rows)
    is_zero = divisor.numerator == 0
    if not is_zero.any():
        return divisor
    active_rows.reject_rows(is_zero, "division by zero")
    return replace(divisor, numerator=np.where(is_zero, 1, divisor.numerator))
