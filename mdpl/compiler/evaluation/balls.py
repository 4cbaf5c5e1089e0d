"""Ball arithmetic on float columns: the true value is within `radius` of `midpoint`.

A radius is 0 only if the midpoint is exact. After an overflow, the radius is inf or NaN.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from mdpl.compiler.evaluation.columns import take_rows
from mdpl.linalg.arrays import Mask, Vector

# The margin above half an ULP covers the rounding of the radii themselves.
_ROUNDING_ERRORS = {
    np.dtype(dtype): float(np.finfo(dtype).eps) / 2 * (1 + 2.0**-9)
    for dtype in (np.longdouble, np.float64)
}
ROUNDING_ERROR = _ROUNDING_ERRORS[np.dtype(np.float64)]
FUNCTION_ROUNDINGS = 8  # NumPy's elementary functions are accurate to 4 ULPs
_UNDERFLOW_THRESHOLD = 2.0**-900  # below it, a relative error bound may itself underflow
_UNDERFLOW_ERROR = 2.0**-1070

ZERO_RADIUS: Vector = np.zeros(1)  # operations skip the terms of this array


class Ball(NamedTuple):
    midpoint: Vector
    radius: Vector

    def is_exact_zero(self) -> Mask:
        is_zero: Mask = (self.midpoint == 0) & (self.radius == 0)
        return is_zero


def enclose_rounded(midpoint: Vector, rounding_count: int = 1) -> Ball:
    """Return the ball that bounds the error of `rounding_count` roundings of `midpoint`.

    A midpoint of 0 is assumed to be exact.
    """
    return _create_ball(midpoint, ZERO_RADIUS, rounding_count, lambda: midpoint == 0)


def round_to_float64(a: Ball) -> Ball:
    return _create_ball(a.midpoint.astype(float), a.radius.astype(float), 1, a.is_exact_zero)


def _create_ball(
    midpoint: Vector,
    propagated_error: Vector,
    rounding_count: int,
    find_exact_zeros: Callable[[], Mask] | None = None,  # set if the operation can underflow
) -> Ball:
    radius, rows = np.abs(midpoint), None
    if find_exact_zeros and not radius.min() >= _UNDERFLOW_THRESHOLD:
        rows = np.flatnonzero(radius < _UNDERFLOW_THRESHOLD)
        is_zero = take_rows(find_exact_zeros(), rows)
    radius *= rounding_count * _ROUNDING_ERRORS[midpoint.dtype]
    if propagated_error is not ZERO_RADIUS:
        radius += propagated_error
    if rows is not None:
        radius[rows] = np.where(is_zero, 0, radius[rows] + _UNDERFLOW_ERROR)
    return Ball(midpoint, radius)


def _add_errors(a: Vector, b: Vector) -> Vector:
    return a if b is ZERO_RADIUS else b if a is ZERO_RADIUS else a + b


def _scale_error(error: Vector, compute_factor: Callable[[], Vector]) -> Vector:
    return error if error is ZERO_RADIUS else error * compute_factor()


def _amplify_error(error: Vector) -> Vector:
    """Return an upper bound on both exp(error) − 1 and −log(1 − error)."""
    if error is ZERO_RADIUS:
        return error
    amplified_error: Vector = error / np.maximum(1 - error, 0)
    return amplified_error


def add(a: Ball, b: Ball) -> Ball:
    return _create_ball(a.midpoint + b.midpoint, _add_errors(a.radius, b.radius), 1)


def negate(a: Ball) -> Ball:
    return Ball(-a.midpoint, a.radius)


def compute_abs(a: Ball) -> Ball:
    return Ball(np.abs(a.midpoint), a.radius)


def compute_maximum(a: Ball, b: Ball) -> Ball:
    difference, margin = a.midpoint - b.midpoint, a.radius + b.radius
    radius = np.where(difference > 0, a.radius, b.radius)
    radius = np.where(np.abs(difference) > margin, radius, np.maximum(a.radius, b.radius))
    return Ball(np.maximum(a.midpoint, b.midpoint), radius)


def multiply(a: Ball, b: Ball) -> Ball:
    error = _add_errors(
        _scale_error(a.radius, lambda: _add_errors(np.abs(b.midpoint), b.radius)),
        _scale_error(b.radius, lambda: np.abs(a.midpoint)),
    )
    product = a.midpoint * b.midpoint
    return _create_ball(
        product, error, 1, lambda: (a.is_exact_zero() | b.is_exact_zero()) & (product == 0)
    )


def divide(a: Ball, b: Ball) -> Ball:
    quotient = a.midpoint / b.midpoint
    error = _add_errors(a.radius, _scale_error(b.radius, lambda: np.abs(quotient)))
    error = error / np.maximum(np.abs(b.midpoint) - b.radius, 0)
    return _create_ball(quotient, error, 1, lambda: a.is_exact_zero() & (quotient == 0))


def compute_sqrt(a: Ball) -> Ball:
    root = np.sqrt(a.midpoint)
    return _create_ball(root, _scale_error(a.radius, lambda: 1 / root), 1, a.is_exact_zero)


def compute_exp(a: Ball) -> Ball:
    result = np.exp(a.midpoint)
    error = _scale_error(_amplify_error(a.radius), lambda: result)
    return _create_ball(result, error, FUNCTION_ROUNDINGS, lambda: np.zeros(1, dtype=bool))


def compute_expm1(a: Ball) -> Ball:
    result = np.expm1(a.midpoint)
    error = _amplify_error(a.radius) * (1 + np.abs(result))
    return _create_ball(result, error, FUNCTION_ROUNDINGS, a.is_exact_zero)


def compute_log(a: Ball) -> Ball:
    error = a.radius if a.radius is ZERO_RADIUS else _amplify_error(a.radius / a.midpoint)
    return _create_ball(np.log(a.midpoint), error, FUNCTION_ROUNDINGS)


def compute_log1p(a: Ball) -> Ball:
    error = _amplify_error(a.radius / (1 + a.midpoint))
    return _create_ball(np.log1p(a.midpoint), error, FUNCTION_ROUNDINGS, a.is_exact_zero)


def compute_sin(a: Ball) -> Ball:
    return _create_ball(np.sin(a.midpoint), a.radius, FUNCTION_ROUNDINGS, a.is_exact_zero)


def compute_cos(a: Ball) -> Ball:
    return _create_ball(np.cos(a.midpoint), a.radius, FUNCTION_ROUNDINGS)


def compute_normal_cdf(a: Ball) -> Ball:
    result, distance = ndtr(a.midpoint), np.maximum(np.abs(a.midpoint) - a.radius, 0)
    max_density = 0.4 * np.exp(-(distance**2) / 2)
    # In the lower tail, SciPy's rounding of x² is amplified by the exponential.
    tail_error = 4 * ROUNDING_ERROR * np.clip(a.midpoint, -40, 0) ** 2 * result
    error = max_density * a.radius + tail_error + 1e-306  # it flushes subnormals to 0
    return _create_ball(result, error, 8 * FUNCTION_ROUNDINGS)


def compute_power(a: Ball, b: Ball) -> Ball:
    result, base = a.midpoint**b.midpoint, np.abs(a.midpoint)
    log_error = (np.abs(b.midpoint) + b.radius) * _amplify_error(a.radius / base)
    if b.radius.any():
        log_error = log_error + b.radius * np.abs(np.log(base))
    error = np.abs(result) * _amplify_error(log_error)
    return _create_ball(
        result, error, FUNCTION_ROUNDINGS, lambda: a.is_exact_zero() & (b.midpoint > b.radius)
    )


def compute_rational_power(base: Fraction, exponent: Ball) -> Ball:
    """Return `base ** exponent` as a ball, correcting for the rounding of `base` to float64."""
    float_base = float(base)
    log_ratio = enclose_rounded(np.log1p([float(base / Fraction(float_base) - 1)]), 10)
    power = compute_power(Ball(np.array([float_base]), ZERO_RADIUS), exponent)
    return multiply(power, compute_exp(multiply(exponent, log_ratio)))


OPERATIONS: dict[str, Callable[..., Ball]] = {
    "add": add,
    "negate": negate,
    "abs": compute_abs,
    "max": compute_maximum,
    "multiply": multiply,
    "divide": divide,
    "sqrt": compute_sqrt,
    "exp": compute_exp,
    "log": compute_log,
    "sin": compute_sin,
    "cos": compute_cos,
    "normal_cdf": compute_normal_cdf,
    "power": compute_power,
}
