"""The operations of a `Tape` in arbitrary precision, with FLINT's rationals and balls.

A number is an exact rational plus a ball. Separate storage decides `1 - 0.5**n < 1` at the
same precision for every n.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from flint import arb, ctx, fmpq

from mdpl.compiler.evaluation.formulas import RATIONAL
from mdpl.support import limits

type Real = tuple[fmpq, arb]
type Decision[T] = Callable[[Real], T | None]  # None if the ball is too wide

RATIONAL_BITS_PER_BIT = 8  # a rational stays exact up to this multiple of the precision
FLOAT_ACCURACY_BITS = 64

_ZERO, _ZERO_BALL = fmpq(0), arb(0)
_precision_lock = Lock()  # FLINT's precision is global


@contextmanager
def set_precision(bit_count: int) -> Iterator[None]:
    with _precision_lock, ctx.workprec(bit_count):
        yield


def from_rational(value: fmpq) -> Real:
    return value, _ZERO_BALL


def find_sign(x: Real) -> int:
    """Return the sign of `x`, or 0 if its ball contains 0."""
    enclosure = _convert_to_ball(x)
    return (enclosure > 0) - (enclosure < 0)


def round_to_float(x: Real, allows_underflow: bool = False) -> float | None:
    """Round `x` to float64 without underflow to 0.

    If `allows_underflow`, a number below the smallest float needs no sign.
    """
    enclosure = _convert_to_ball(x)
    if enclosure.is_zero():
        return 0.0
    if enclosure.is_finite() and enclosure.rel_accuracy_bits() >= FLOAT_ACCURACY_BITS:
        return float(enclosure) or math.copysign(math.ulp(0), find_sign(x))
    return math.ulp(0) if allows_underflow and abs(enclosure) < math.ulp(0) else None


def round_to_halves(x: Real) -> int | None:
    """Return 2x if `x` is an integer, and otherwise 2 floor(x) + 1."""
    enclosure = _convert_to_ball(x)
    if not (enclosure.rad() < 0.25 and abs(enclosure) < arb(2) ** limits.MAX_EXACT_BITS):
        return None
    nearest_integer: Any = (enclosure + 0.5).mid().floor().unique_fmpz()
    offset = round_to_float((x[0] - nearest_integer, x[1]))
    return None if offset is None else 2 * int(nearest_integer) + (offset > 0) - (offset < 0)


def _convert_to_ball(x: Real) -> arb:
    return x[1] + x[0]


def _create_real(rational: fmpq, ball: arb) -> Real:
    if rational.height_bits() > RATIONAL_BITS_PER_BIT * ctx.prec:
        return _ZERO, ball + rational
    return rational, ball


def _negate(x: Real) -> Real:
    return -x[0], -x[1]


def subtract(x: Real, y: Real) -> Real:
    return x[0] - y[0], x[1] - y[1]


def _compute_abs(x: Real) -> Real:
    enclosure = _convert_to_ball(x)
    return x if enclosure > 0 else _negate(x) if enclosure < 0 else (_ZERO, abs(enclosure))


def _compute_maximum(x: Real, y: Real) -> Real:
    difference = _convert_to_ball(subtract(x, y))
    if difference >= 0 or difference < 0:
        return y if difference < 0 else x
    return _ZERO, _convert_to_ball(x).max(_convert_to_ball(y))


def _multiply(x: Real, y: Real) -> Real:
    return _create_real(x[0] * y[0], x[1] * _convert_to_ball(y) + y[1] * x[0])


def _divide(x: Real, y: Real) -> Real:
    rational, ball = y
    if 2 * abs(ball) < abs(rational):
        return _multiply(x, (1 / rational, -ball / (_convert_to_ball(y) * rational)))
    return _ZERO, _convert_to_ball(x) / _convert_to_ball(y)


def _compute_power(x: Real, y: Real) -> Real:
    if x[1].is_zero() and y[1].is_zero() and y[0].q == 1:
        exponent = int(y[0].p)
        if x[0].height_bits() * abs(exponent) <= RATIONAL_BITS_PER_BIT * ctx.prec:
            return x[0] ** exponent, _ZERO_BALL
    return _ZERO, _convert_to_ball(x) ** _convert_to_ball(y)


def _compute_normal_cdf(x: Real) -> Real:
    z = _convert_to_ball(x) / arb(2).sqrt()
    return (fmpq(1), -z.erfc() / 2) if z > 0 else (_ZERO, (-z).erfc() / 2)


OPERATIONS: dict[str, Callable[..., Real]] = {
    RATIONAL: lambda numerator, denominator: (fmpq(int(numerator), denominator), _ZERO_BALL),
    "add": lambda x, y: _create_real(x[0] + y[0], x[1] + y[1]),
    "negate": _negate,
    "abs": _compute_abs,
    "max": _compute_maximum,
    "multiply": _multiply,
    "divide": _divide,
    "sqrt": lambda x: (_ZERO, _convert_to_ball(x).sqrt()),
    "exp": lambda x: (_ZERO, _convert_to_ball(x).exp()),
    "log": lambda x: (_ZERO, _convert_to_ball(x).log()),
    "sin": lambda x: (_ZERO, _convert_to_ball(x).sin()),
    "cos": lambda x: (_ZERO, _convert_to_ball(x).cos()),
    "normal_cdf": _compute_normal_cdf,
    "power": _compute_power,
}
