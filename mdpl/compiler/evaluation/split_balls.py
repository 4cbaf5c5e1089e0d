"""Evaluates a `Tape` on whole columns, as a small exact integer plus a `long double` ball.

This resolves the common cancellations, such as `1 - p` for `p = 1 - exp(-x)` and `log(a) - log(b)`,
at a fraction of the cost of `reals`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpl.compiler.evaluation import balls
from mdpl.compiler.evaluation.balls import ZERO_RADIUS, Ball
from mdpl.compiler.evaluation.formulas import RATIONAL, Tape
from mdpl.compiler.evaluation.scalars import INT64_BOUND, Scalar
from mdpl.linalg.arrays import Mask, Numbers

MAX_OFFSET = 2**26  # so that the product of two offsets is exact


class SplitBall(NamedTuple):
    offset: Numbers
    remainder: Ball

    def to_ball(self) -> Ball:
        if not self.offset.any():
            return self.remainder
        return balls.add(Ball(self.offset, ZERO_RADIUS), self.remainder)


def evaluate_tape(tape: Tape) -> Ball:
    """Return a float64 ball for each result of `tape`."""
    offsets, start = np.empty(tape.value_count), 0
    remainders: Numbers = np.empty((2, tape.value_count), dtype=np.longdouble)
    midpoints, radii = remainders

    def get_values(indices: Numbers) -> SplitBall:
        return SplitBall(offsets[indices], Ball(midpoints[indices], radii[indices]))

    for operation, arguments in tape.instructions:
        operands = arguments if operation == RATIONAL else map(get_values, arguments)
        indices = slice(start, start := start + len(arguments[0]))
        offsets[indices], (midpoints[indices], radii[indices]) = _OPERATIONS[operation](*operands)
    return balls.round_to_float64(get_values(tape.results).to_ball())


def _select_ball(mask: Mask, a: Ball, b: Ball) -> Ball:
    return Ball(np.where(mask, a.midpoint, b.midpoint), np.where(mask, a.radius, b.radius))


def _limit_offset(x: SplitBall) -> SplitBall:
    if (is_small := np.abs(x.offset) <= MAX_OFFSET).all():
        return x
    return SplitBall(x.offset * is_small, _select_ball(is_small, x.remainder, x.to_ball()))


def _find_offsets(values: Numbers) -> Numbers:
    """Return an integer offset near each of `values`, up to MAX_OFFSET, or 0 if none exists."""
    integers = np.rint(values := values.astype(float))
    is_near = (np.abs(values - integers) < 0.25) & (np.abs(integers) <= MAX_OFFSET)
    return np.where(is_near, integers, 0)


def _split_rational(numerators: Numbers, denominators: Numbers) -> SplitBall:
    if object in (numerators.dtype, denominators.dtype):
        offsets = _find_offsets(Scalar(numerators, denominators, INT64_BOUND).to_floats())
        remainders = numerators - offsets.astype(np.int64).astype(object) * denominators
        return SplitBall(offsets, Scalar(remainders, denominators, INT64_BOUND).to_ball())
    offsets = _find_offsets(numerators / denominators)
    remainders = (numerators - offsets.astype(np.int64) * denominators).astype(np.longdouble)
    return SplitBall(offsets, balls.enclose_rounded(remainders / denominators, 3))


def _add(x: SplitBall, y: SplitBall) -> SplitBall:
    return _limit_offset(SplitBall(x.offset + y.offset, balls.add(x.remainder, y.remainder)))


def _negate(x: SplitBall) -> SplitBall:
    return SplitBall(-x.offset, balls.negate(x.remainder))


def _multiply(x: SplitBall, y: SplitBall) -> SplitBall:
    remainder = balls.add(
        balls.multiply(x.remainder, y.to_ball()),
        balls.multiply(y.remainder, Ball(x.offset, ZERO_RADIUS)),
    )
    return _limit_offset(SplitBall(x.offset * y.offset, remainder))


def _divide(x: SplitBall, y: SplitBall) -> SplitBall:
    offsets = _find_offsets(x.to_ball().midpoint / (divisor := y.to_ball()).midpoint)
    product = SplitBall(
        -offsets * y.offset, balls.multiply(y.remainder, Ball(-offsets, ZERO_RADIUS))
    )
    return SplitBall(offsets, balls.divide(_add(x, product).to_ball(), divisor))


def _compute_maximum(x: SplitBall, y: SplitBall) -> SplitBall:
    difference, radius = _add(x, _negate(y)).to_ball()
    is_first = difference > 0
    midpoints, radii = _select_ball(is_first, x.remainder, y.remainder)
    # Where the order is undecided, the other operand is larger by at most `radius`.
    radii = radii + np.where(np.abs(difference) > radius, 0, 2 * radius)
    return SplitBall(np.where(is_first, x.offset, y.offset), Ball(midpoints, radii))


def _compute_exp(x: SplitBall) -> SplitBall:
    is_small = np.abs((exponent := x.to_ball()).midpoint) < 0.25
    result = balls.compute_exp(exponent)
    if is_small.any():
        result = _select_ball(is_small, balls.compute_expm1(exponent), result)
    return SplitBall(is_small.astype(float), result)


def _compute_log(x: SplitBall) -> SplitBall:
    result = balls.compute_log(x.to_ball())
    if (is_near_one := x.offset == 1).any():
        result = _select_ball(is_near_one, balls.compute_log1p(x.remainder), result)
    return SplitBall(np.zeros(1), result)


def _compute_normal_cdf(x: SplitBall) -> SplitBall:
    argument = balls.round_to_float64(x.to_ball())
    tail, radius = balls.compute_normal_cdf(balls.negate(balls.compute_abs(argument)))
    is_upper = argument.midpoint > 0
    return SplitBall(is_upper.astype(float), Ball(np.where(is_upper, -tail, tail), radius))


def _apply_ball_operation(operation: str, x: SplitBall) -> SplitBall:
    return SplitBall(np.zeros(1), balls.OPERATIONS[operation](x.to_ball()))


_OPERATIONS: dict[str, Callable[..., SplitBall]] = {
    RATIONAL: _split_rational,
    "add": _add,
    "negate": _negate,
    "abs": lambda x: _compute_maximum(x, _negate(x)),
    "max": _compute_maximum,
    "multiply": _multiply,
    "divide": _divide,
    "exp": _compute_exp,
    "log": _compute_log,
    "normal_cdf": _compute_normal_cdf,
    "power": lambda x, y: _compute_exp(_multiply(_compute_log(x), y)),  # NaN unless x > 0
    **{name: partial(_apply_ball_operation, name) for name in ("sqrt", "sin", "cos")},
}
