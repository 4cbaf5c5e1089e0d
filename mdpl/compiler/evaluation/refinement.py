"""Recomputes, in increasing precision, the rows of an inexact column that float64 cannot decide."""

import math
from functools import partial

import numpy as np

from mdpl.compiler.evaluation import balls
from mdpl.compiler.evaluation.active_mask import ActiveMask
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.columns import broadcast_column
from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.evaluation.formulas import Formula, Tape, create_tape
from mdpl.compiler.evaluation.scalars import (
    Scalar,
    from_ball,
    from_constant,
    reduce_fractions,
    select_scalars,
)
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support import limits
lazy from mdpl.compiler.evaluation import reals, split_balls, symbolic

MAX_RELATIVE_ERROR = 2.0**-44  # of a probability or a reward; the error bound includes it
UNDERFLOW_THRESHOLD = 1e-305
INITIAL_PRECISION, PRECISION_FACTOR = 128, 4
MAX_USUAL_PRECISION = 2_048  # a row that needs more is most likely an equality without a proof

_UNDECIDED_MESSAGE = (
    "{:,} bits cannot decide this expression: it has an extreme exponent, or depends on two"
    " irrational numbers that may be equal"
)
_UNDECIDED_HINT = "simplify it, or round an operand, as in `round(x, 12)`"


def refine_scalar(
    value: Scalar,
    active_rows: ActiveMask,
    max_error: float = MAX_RELATIVE_ERROR,
    allows_underflow: bool = False,
) -> Scalar:
    """Return `value` with a relative error of at most `max_error` in each active row.

    A row is then 0 only if its true value is. If `allows_underflow`, a row that is below
    UNDERFLOW_THRESHOLD but not known to be 0 becomes a positive number below that threshold.
    """
    if value.approximation is None:
        return value
    (midpoint, radius) = value.to_ball()
    (cause, _, formula) = value.approximation
    if (is_accurate := _is_accurate(balls.Ball(midpoint, radius), max_error)).all():
        return value
    if allows_underflow:
        magnitude = np.abs(midpoint)
        is_underflow = ~is_accurate & (magnitude + radius < UNDERFLOW_THRESHOLD)
        midpoint = np.where(is_underflow, np.maximum(magnitude, math.ulp(0)), midpoint)
        radius = np.where(is_underflow, 2 * UNDERFLOW_THRESHOLD, radius)
        is_accurate |= is_underflow
    is_zero = np.zeros(len(midpoint), dtype=bool)
    if len(rows := _find_active_rows(~is_accurate, active_rows)):
        midpoint, radius = midpoint.copy(), broadcast_column(radius, len(midpoint)).copy()
        midpoint[rows], radius[rows] = ball = split_balls.evaluate_tape(create_tape(formula, rows))
        is_zero[rows] = ball.is_exact_zero()
        rows = rows[~_is_accurate(ball, max_error)]
    if len(rows):
        decide_value = partial(reals.round_to_float, allows_underflow=allows_underflow)
        floats = _decide_rows(formula, rows, active_rows, decide_value).astype(float)
        midpoint[rows], radius[rows] = balls.enclose_rounded(floats)
        is_zero[rows] = floats == 0
    refined_value = from_ball(balls.Ball(midpoint, radius), cause, formula, value.kind)
    if not is_zero.any():
        return refined_value
    # Later operations must read an exact 0: the square root of a ball around 0 is undefined.
    return select_scalars([refined_value, from_constant(0)], is_zero.view(np.int8))


def _is_accurate(ball: balls.Ball, max_error: float) -> Mask:
    max_radius = max_error * np.abs(ball.midpoint)
    is_accurate: Mask = (ball.radius <= max_radius) & (max_radius < math.inf)
    return is_accurate


def resolve_signs(value: Scalar, active_rows: ActiveMask) -> Scalar:
    """Return `value` with a `numerator` that has the true sign in each active row."""
    return refine_scalar(value, active_rows, 2.0**-10)


def resolve_integers(value: Scalar, active_rows: ActiveMask) -> Scalar:
    """Return `value` as rationals that preserve each row's floor and whether it is an integer."""
    if value.approximation is None:
        return value
    midpoint, radius = value.to_ball()
    nearest_integers = np.rint(midpoint)
    offset = midpoint - nearest_integers
    is_decided = ((np.abs(offset) > radius) | (radius == 0)) & (np.abs(midpoint) < 2.0**52)
    doubled_floats = np.where(is_decided, 2 * nearest_integers + np.sign(offset), 0)
    doubled_values: Numbers = doubled_floats.astype(np.int64)
    if len(rows := _find_active_rows(~is_decided, active_rows)):
        doubled_values = doubled_values.astype(object)
        formula = value.approximation.formula
        doubled_values[rows] = _decide_rows(formula, rows, active_rows, reals.round_to_halves)
    result = reduce_fractions(Scalar(doubled_values, np.array([2])), active_rows)
    result.kind = value.kind
    return result


def _find_active_rows(row_mask: Mask, active_rows: ActiveMask) -> Indices:
    active_mask = active_rows.mask if len(row_mask) > 1 else active_rows.mask.any()
    return np.flatnonzero(row_mask & active_mask)


def _decide_rows(
    formula: Formula, rows: Indices, active_rows: ActiveMask, decide_value: reals.Decision[object]
) -> Numbers:
    """Apply `decide_value` to `rows` of `formula`, at higher precision after each None."""
    results, pending_indices = np.empty(len(rows), dtype=object), np.arange(len(rows))
    precision = INITIAL_PRECISION
    while len(pending_indices) and precision <= limits.MAX_PRECISION_BITS:
        try:
            tape = create_tape(formula, rows[pending_indices])
            decisions = _decide_results(tape, precision, active_rows.budget, decide_value)
        except LimitExceededError:
            if precision <= MAX_USUAL_PRECISION:
                raise
            message = _UNDECIDED_MESSAGE.format(precision // PRECISION_FACTOR)
            raise LimitExceededError(message, _UNDECIDED_HINT) from None
        results[pending_indices] = decisions
        pending_indices = pending_indices[[decision is None for decision in decisions]]
        precision *= PRECISION_FACTOR
    undecided_mask = np.zeros(formula.row_count, dtype=bool)
    undecided_mask[rows[pending_indices]] = True
    message = _UNDECIDED_MESSAGE.format(limits.MAX_PRECISION_BITS)
    active_rows.reject_rows(undecided_mask, message, _UNDECIDED_HINT)
    return results


def _decide_results(
    tape: Tape, precision: int, budget: Budget, decide_value: reals.Decision[object]
) -> list[object]:
    """Apply `decide_value` to each result of `tape`, using identities above INITIAL_PRECISION."""
    budget.consume_steps(int(tape.value_count * (0.25 + (precision / 2_048) ** 1.5)))
    indices = tape.results.tolist()
    with reals.set_precision(precision):
        if precision == INITIAL_PRECISION:
            values = tape.compute_values(reals.OPERATIONS)
        else:
            values = [value.real for value in symbolic.evaluate_tape(tape, budget)]
        decisions = {index: decide_value(values[index]) for index in set(indices)}
    return [decisions[index] for index in indices]
