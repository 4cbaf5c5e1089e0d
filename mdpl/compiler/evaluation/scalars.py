"""Columns of numbers, booleans and symbols.

A number is an integer numerator and denominator while the budget allows, so `0.1 * 3 == 0.3` is
true in both the float model and the exact model. Any other number has an `Approximation`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mdpl.compiler.evaluation import balls, formulas
from mdpl.compiler.evaluation.active_mask import ActiveMask
from mdpl.compiler.evaluation.columns import get_entry, select_entries, take_rows
from mdpl.compiler.evaluation.formulas import Formula
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers, Vector
from mdpl.support import limits

NUMBER, BOOLEAN, SYMBOL = range(3)
INT64_BOUND = 2**62  # integers below it are stored as int64, and others as Python ints
SYMBOL_KEY_OFFSET = 2**54  # the key of symbol 0; it exceeds MAX_INTEGER

type Atom = int | bool  # an integer, a boolean, or the key of a symbol

_UNIT_DENOMINATOR: Numbers = np.ones(1, dtype=np.int64)


class Approximation(NamedTuple):
    """The error bounds of a column of floats, and the formula that recomputes its values."""

    cause: str  # the operation that made the column inexact
    radius: Vector  # a bound on the error of each float
    formula: Formula


@dataclass(slots=True, eq=False)
class Scalar:
    """A number, boolean or symbol for each row of a batch."""

    numerator: Numbers  # or booleans, or symbol indices, or floats if `approximation` is set
    denominator: Numbers | None = None  # positive; None if every denominator is 1
    bound: int = 1  # an upper bound on the magnitude of every numerator and denominator
    kind: int | Indices = NUMBER  # an array if the kind varies by row
    approximation: Approximation | None = None

    def __len__(self) -> int:
        if self.denominator is None:
            return len(self.numerator)
        return max(len(self.numerator), len(self.denominator))

    @property
    def inexact_cause(self) -> str | None:
        return None if self.approximation is None else self.approximation.cause

    @property
    def denominators(self) -> Numbers:
        return _UNIT_DENOMINATOR if self.denominator is None else self.denominator

    @property
    def kinds(self) -> Indices:
        return np.array([self.kind]) if isinstance(self.kind, int) else self.kind

    def has_kind(self, kind: int) -> bool:
        """Return whether every row is known to have `kind`."""
        return isinstance(self.kind, int) and self.kind == kind

    def get_columns(self) -> list[Numbers]:
        """Return key columns: two rows that agree in all of them have equal values."""
        if self.approximation and len(self) > 1:
            return [self.approximation.formula.keys, self.kinds]
        return [self.numerator, self.denominators, self.kinds]

    def take(self, rows: Indices) -> Scalar:
        numerator = take_rows(self.numerator, rows)
        denominator = None if self.denominator is None else take_rows(self.denominator, rows)
        kind = self.kind if isinstance(self.kind, int) else take_rows(self.kind, rows)
        if (approximation := self.approximation) and len(self) > 1:
            cause, radius, formula = approximation
            approximation = Approximation(cause, take_rows(radius, rows), formula.take(rows))
        return Scalar(numerator, denominator, self.bound, kind, approximation)

    def to_ball(self) -> balls.Ball:
        if self.approximation:
            return balls.Ball(self.numerator, self.approximation.radius)
        if self.denominator is None and self.bound <= limits.MAX_INTEGER:
            return balls.Ball(self.to_floats(), balls.ZERO_RADIUS)
        return balls.enclose_rounded(self.to_floats(), self.rounding_count)

    def to_formula(self) -> Formula:
        if self.approximation:
            return self.approximation.formula
        return Formula(formulas.RATIONAL, len(self), columns=[self.numerator, self.denominators])

    @property
    def rounding_count(self) -> int:
        """The number of times that `to_floats` rounds a rational entry."""
        return 3 if limits.MAX_INTEGER < self.bound < INT64_BOUND else 1

    def to_floats(self) -> Numbers:
        """Convert this column to float64. An inexact column must be refined first for accuracy."""
        if self.bound >= INT64_BOUND:
            return np.array(self._map_ratios(_divide_integers), dtype=float)
        ratios = self.numerator if self.denominator is None else self.numerator / self.denominator
        return ratios.astype(float, copy=False)

    def to_fractions(self) -> Numbers:
        return np.array(self._map_ratios(Fraction), dtype=object)

    def _map_ratios(self, divide: Callable[[int, int], Number]) -> list[Number]:
        numerators, denominators = np.broadcast_arrays(self.numerator, self.denominators)
        return list(map(divide, numerators.tolist(), denominators.tolist(), strict=True))

    def get_number(self, row: int = 0) -> Number:
        if self.inexact_cause:
            return float(take_rows(self.numerator, np.array([row]))[0])
        return Fraction(get_entry(self.numerator, row), get_entry(self.denominators, row))

    def format_entry(self, row: int, symbols: Sequence[str] = ()) -> str:
        kind, value = get_entry(self.kinds, row), self.get_number(row)
        if kind == SYMBOL:
            return symbols[int(value)]
        if kind == BOOLEAN:
            return "true" if value else "false"
        if isinstance(value, float):
            return f"{value:.12g}"
        if value.denominator == 1 and abs(value) < INT64_BOUND:
            return str(value)
        decimal = f"{_divide_integers(value.numerator, value.denominator):.12g}"
        return str(value) if self.bound < 10**6 and Fraction(decimal) != value else decimal

    def to_integers(self) -> tuple[Indices, Mask]:
        """Return this rational column as int64, and the mask of non-integer or oversized rows."""
        assert self.approximation is None
        if self.denominator is None and self.bound <= limits.MAX_INTEGER:
            return self.numerator.astype(np.int64, copy=False), np.zeros(1, dtype=bool)
        quotients = self.numerator // self.denominators
        is_integer = self.numerator % self.denominators == 0
        is_integer = is_integer & (np.abs(quotients) <= limits.MAX_INTEGER)
        return np.where(is_integer, quotients, 0).astype(np.int64), ~is_integer

    def to_keys(self) -> tuple[Indices, Mask]:
        """Return `to_integers()`, with SYMBOL_KEY_OFFSET added to each symbol."""
        integers, is_noninteger = self.to_integers()
        if self.has_kind(NUMBER) or self.has_kind(BOOLEAN):
            return integers, is_noninteger
        return integers + SYMBOL_KEY_OFFSET * (self.kinds == SYMBOL), is_noninteger

    def to_atoms(self) -> list[Atom]:
        """Return the keys as Python objects. A boolean becomes a `bool`, which equals 0 or 1."""
        keys = self.to_keys()[0]
        atoms: list[Atom] = np.where(self.kinds == BOOLEAN, keys != 0, keys.astype(object)).tolist()
        return atoms


def _divide_integers(numerator: int, denominator: int) -> float:
    """Return `numerator / denominator` as a float, without underflow to 0 or OverflowError."""
    try:
        return numerator / denominator or math.ulp(0) * ((numerator > 0) - (numerator < 0))
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


@lru_cache(maxsize=4096, typed=True)
def from_constant(value: bool | int | Fraction) -> Scalar:
    if isinstance(value, bool):
        return from_booleans(np.array([value]))
    bound = max(abs(value.numerator), value.denominator)
    dtype = np.int64 if bound < INT64_BOUND else object
    ratio: Numbers = np.array([value.numerator, value.denominator], dtype=dtype)
    return Scalar(ratio[:1], None if value.denominator == 1 else ratio[1:], bound)


def from_booleans(column: Mask) -> Scalar:
    return Scalar(column, kind=BOOLEAN)


def from_integers(column: Numbers) -> Scalar:
    return Scalar(column, bound=_compute_bound(column))


def from_symbol(symbol_index: int) -> Scalar:
    return Scalar(np.array([symbol_index]), bound=max(symbol_index, 1), kind=SYMBOL)


def from_atom(atom: Atom) -> Scalar:
    if atom >= SYMBOL_KEY_OFFSET:
        return from_symbol(atom - SYMBOL_KEY_OFFSET)
    return from_constant(atom)


def from_ball(
    ball: balls.Ball, cause: str, formula: Formula, kind: int | Indices = NUMBER
) -> Scalar:
    return Scalar(ball.midpoint, None, 1, kind, Approximation(cause, ball.radius, formula))


def _compute_bound(column: Numbers) -> int:
    return max(int(column.max()), -int(column.min()), 1)


def reduce_fractions(value: Scalar, active_rows: ActiveMask) -> Scalar:
    """Return `value` in lowest terms, with a tight `bound` and the smallest dtype."""
    numerator = active_rows.fill_inactive_entries(value.numerator, 0)
    denominator: Numbers | None = value.denominator
    denominator_bound = 1
    if denominator is not None:
        denominator = active_rows.fill_inactive_entries(denominator, 1)
        active_rows.budget.consume_steps(len(value) // 100)
        divisor = np.gcd(numerator, denominator)
        numerator, denominator = numerator // divisor, denominator // divisor
        denominator_bound = _compute_bound(denominator)
    bound = max(_compute_bound(numerator), denominator_bound)
    reduced_value = Scalar(numerator, denominator if denominator_bound > 1 else None, bound)
    return cast_scalar(reduced_value, np.int64 if bound < INT64_BOUND else object)


def cast_scalar(value: Scalar, dtype: type) -> Scalar:
    denominator: Numbers | None = value.denominator
    denominator = None if denominator is None else denominator.astype(dtype, copy=False)
    return Scalar(value.numerator.astype(dtype, copy=False), denominator, value.bound)


def select_scalars(candidates: Sequence[Scalar], selector: Indices) -> Scalar:
    """Return, for each row, the entry of `candidates[selector[row]]`."""
    kind = candidates[0].kind
    if not (isinstance(kind, int) and all(option.has_kind(kind) for option in candidates)):
        kind = select_entries([option.kinds for option in candidates], selector)
    if cause := next((option.inexact_cause for option in candidates if option.inexact_cause), None):
        midpoints, radii = zip(*(option.to_ball() for option in candidates), strict=True)
        ball = balls.Ball(select_entries(midpoints, selector), select_entries(radii, selector))
        operands = [option.to_formula() for option in candidates]
        formula = Formula(formulas.SELECT, len(ball.midpoint), operands, [selector])
        return from_ball(ball, cause, formula, kind)
    denominator = None
    if any(option.denominator is not None for option in candidates):
        denominator = select_entries([option.denominators for option in candidates], selector)
    numerator = select_entries([option.numerator for option in candidates], selector)
    return Scalar(numerator, denominator, max(option.bound for option in candidates), kind)
