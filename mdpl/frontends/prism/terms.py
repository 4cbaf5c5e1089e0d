"""Typed expressions as a directed acyclic graph, with constants folded in rational arithmetic.

Arithmetic on integers and rational constants is rewritten as one quotient of two integer terms.
Floats represent those exactly, so `1 - x/10 - 0.3` is rounded once, and is 0 at x = 7.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import reduce

from mdpl.frontends.prism import machine
from mdpl.frontends.prism.machine import (
    ADD,
    DIVIDE,
    EQUAL,
    FLOOR,
    LESS_EQUAL,
    LOG,
    MAX,
    MIN,
    MODULO,
    MULTIPLY,
    POWER,
    SUBTRACT,
)
from mdpl.linalg.arrays import Number
from mdpl.support import limits

CONSTANT, VARIABLE, CONDITIONAL = -1, -2, -3  # opcodes that terms have, and instructions do not
CONSTANT_DIGITS = 60  # of an irrational constant, so that cancellation leaves enough for a float
MAX_INLINE_SIZE = 24  # a larger term becomes a subroutine, so code size is linear in graph size


@dataclass(eq=False, slots=True)
class Term:
    """A node of the expression graph. `TermBuilder` interns nodes, so equality is identity."""

    opcode: int
    operands: tuple[Term, ...] = ()
    is_boolean: bool = False
    magnitude: float = math.inf  # of an integer term, a bound on its absolute value
    value: Number = 0  # of a constant
    is_approximate: bool = False  # it has a constant that is rounded to CONSTANT_DIGITS
    last_variable: int = -1  # the highest index of a variable in the term
    size: int = 1  # in nodes, counting a subroutine as one
    is_integral: bool = False  # its value is an integer, of any magnitude
    bounds: tuple[int, int] = 0, 0  # of a variable

    @property
    def is_constant(self) -> bool:
        return self.opcode == CONSTANT

    @property
    def is_integer(self) -> bool:
        return self.magnitude <= limits.MAX_INTEGER

    @property
    def is_correctly_rounded(self) -> bool:
        """Whether floating-point evaluation gives the float nearest to the true value."""
        is_ratio = self.opcode == DIVIDE and all(operand.is_integer for operand in self.operands)
        return self.is_integer or self.is_constant or is_ratio

    @property
    def is_decidable(self) -> bool:
        """Whether the float of this term is accurate enough for a comparison or `floor`."""
        if self.is_constant:
            return not self.is_approximate
        return self.is_integral or self.is_correctly_rounded

    @property
    def is_subroutine(self) -> bool:
        return self.size > MAX_INLINE_SIZE

    @property
    def negated_operand(self) -> Term | None:
        """The operand x if this term is the negation `!x`, or else None."""
        is_negation = self.opcode == CONDITIONAL and self.operands[1:] == (FALSE, TRUE)
        return self.operands[0] if is_negation else None


FALSE = Term(CONSTANT, (), True, 1, Fraction(0), is_integral=True)
TRUE = Term(CONSTANT, (), True, 1, Fraction(1), is_integral=True)

type Ratio = tuple[Term, Term]  # an integer numerator and denominator


class TermBuilder:
    """Creates interned, simplified terms, and represents `!`, `&` and `|` as conditionals."""

    def __init__(self) -> None:
        self._terms: dict[object, Term] = {}
        # The opcode and operands of each approximate constant, and of each corrected decision.
        self.origins: dict[Term, tuple[int, tuple[Term, ...]]] = {}
        self._one = self.create_number(1)

    def create_number(self, value: Number, is_approximate: bool = False) -> Term:
        if (term := self._terms.get((value, is_approximate))) is None:
            number, is_rounded = _normalize_number(value)
            is_integer = isinstance(number, Fraction) and number.is_integer()
            term = Term(CONSTANT, (), False, abs(float(number)) if is_integer else math.inf, number)
            term.is_approximate, term.is_integral = is_approximate or is_rounded, is_integer
            self._terms[value, is_approximate] = term
        return term

    def create_constant(self, value: Number, is_boolean: bool) -> Term:
        return (TRUE if value else FALSE) if is_boolean else self.create_number(value)

    def create_operation(self, opcode: int, left: Term, right: Term) -> Term:
        """Return the term for an arithmetic `opcode`. FLOOR ignores `right`."""
        if left.is_constant and right.is_constant:
            is_new = (number := _fold_operation(opcode, left, right)) not in self._terms
            if (term := self.create_number(*number)).is_approximate and is_new:
                self.origins[term] = opcode, (left, right)
            return term
        if opcode <= MAX and not (left.is_integer and right.is_integer):
            first_ratio, second_ratio = self._split_ratio(left), self._split_ratio(right)
            if (
                first_ratio
                and second_ratio
                and (quotient := self._combine_ratios(opcode, first_ratio, second_ratio))
            ):
                return quotient
        if opcode in (MULTIPLY, DIVIDE) and right is self._one:
            return left
        if opcode == MULTIPLY and left is self._one:
            return right
        return self._intern_term(
            opcode, (left, right), False, _bound_magnitude(opcode, left, right)
        )

    def create_comparison(self, opcode: int, left: Term, right: Term) -> Term:
        if left.is_constant and right.is_constant:
            left_value, right_value = left.value, right.value
            is_true = (
                left_value == right_value
                if opcode == EQUAL
                else machine.is_less(opcode, left_value, right_value)
            )
            return TRUE if is_true else FALSE
        if opcode == EQUAL and left.is_constant:
            left, right = right, left
        if right in (TRUE, FALSE):
            return left if right is TRUE else self.create_negation(left)
        return self._intern_term(opcode, (left, right), True, 1)

    def create_conditional(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        if condition.is_constant or if_true is if_false:
            return if_false if condition is FALSE else if_true
        if (if_true, if_false) == (TRUE, FALSE):
            return condition
        if not (if_true.is_integer and if_false.is_integer):
            first_ratio, second_ratio = self._split_ratio(if_true), self._split_ratio(if_false)
            if (
                first_ratio
                and second_ratio
                and first_ratio[1].is_constant
                and second_ratio[1].is_constant
            ):
                left, right, denominator = self._align_ratios(first_ratio, second_ratio)
                if left.is_integer and right.is_integer and denominator.is_integer:
                    numerator = self.create_conditional(condition, left, right)
                    return self.create_operation(DIVIDE, numerator, denominator)
        magnitude = max(if_true.magnitude, if_false.magnitude)
        operands = condition, if_true, if_false
        return self._intern_term(CONDITIONAL, operands, if_true.is_boolean, magnitude)

    def create_negation(self, operand: Term) -> Term:
        return operand.negated_operand or self.create_conditional(operand, FALSE, TRUE)

    def create_conjunction(self, operands: Sequence[Term]) -> Term:
        return reduce(lambda rest, x: self.create_conditional(x, rest, FALSE), operands[::-1], TRUE)

    def create_disjunction(self, operands: Sequence[Term]) -> Term:
        return reduce(lambda rest, x: self.create_conditional(x, TRUE, rest), operands[::-1], FALSE)

    def _split_ratio(self, term: Term) -> Ratio | None:
        if term.is_integer:
            return term, self._one
        if term.is_constant and isinstance(term.value, Fraction):
            parts = tuple(map(self.create_number, term.value.as_integer_ratio()))
        else:
            parts = term.operands if term.opcode == DIVIDE else ()
        return (parts[0], parts[1]) if parts and all(part.is_integer for part in parts) else None

    def _combine_ratios(self, opcode: int, first_ratio: Ratio, second_ratio: Ratio) -> Term | None:
        """Return `opcode` on `first_ratio` and `second_ratio` as a quotient, or None if inexact."""
        if opcode in (MULTIPLY, DIVIDE):
            factors = second_ratio if opcode == MULTIPLY else second_ratio[::-1]
            numerator = self.create_operation(MULTIPLY, first_ratio[0], factors[0])
            denominator = self.create_operation(MULTIPLY, first_ratio[1], factors[1])
        else:
            left, right, denominator = self._align_ratios(first_ratio, second_ratio)
            is_positive = denominator.is_constant and denominator.value > 0
            if not (left.is_integer and right.is_integer and (is_positive or opcode < MIN)):
                return None
            numerator = self.create_operation(opcode, left, right)
        if not (numerator.is_integer and denominator.is_integer):
            return None
        return self.create_operation(DIVIDE, numerator, denominator)

    def _align_ratios(self, first_ratio: Ratio, second_ratio: Ratio) -> tuple[Term, Term, Term]:
        """Return the numerators of `first_ratio` and `second_ratio` over a common denominator.

        The third item is that denominator.
        """
        if first_ratio[1] is second_ratio[1]:
            return first_ratio[0], second_ratio[0], first_ratio[1]
        factors = second_ratio[1], first_ratio[1]
        if (
            first_ratio[1].is_constant
            and second_ratio[1].is_constant
            and first_ratio[1].value * second_ratio[1].value
        ):
            divisor = math.gcd(int(first_ratio[1].value), int(second_ratio[1].value))
            factors = (
                self.create_number(second_ratio[1].value / divisor),
                self.create_number(first_ratio[1].value / divisor),
            )
        return (
            self.create_operation(MULTIPLY, first_ratio[0], factors[0]),
            self.create_operation(MULTIPLY, second_ratio[0], factors[1]),
            self.create_operation(MULTIPLY, first_ratio[1], factors[0]),
        )

    def _intern_term(
        self, opcode: int, operands: tuple[Term, ...], is_boolean: bool, magnitude: float
    ) -> Term:
        if (term := self._terms.get((opcode, operands))) is None:
            term = Term(opcode, operands, is_boolean, magnitude)
            term.is_integral = opcode == FLOOR or (
                opcode not in (DIVIDE, POWER, LOG) and all(x.is_integral for x in operands)
            )
            term.is_integral |= is_boolean
            for operand in operands:
                term.last_variable = max(term.last_variable, operand.last_variable)
                term.is_approximate |= operand.is_approximate
                term.size += 1 if operand.is_subroutine else operand.size
            self._terms[opcode, operands] = term
        return term


def create_variable(index: int, is_boolean: bool, low: int, high: int) -> Term:
    term = Term(VARIABLE, (), is_boolean, max(-low, high), last_variable=index)
    term.is_integral, term.bounds = True, (low, high)
    return term


def split_conjuncts(term: Term) -> list[Term]:
    """Return the distinct terms whose conjunction is `term`, from left to right."""
    return [conjunct for conjunct in _split_chain(term, 2, FALSE) if conjunct is not TRUE]


def split_disjuncts(term: Term) -> list[Term]:
    return [disjunct for disjunct in _split_chain(term, 1, TRUE) if disjunct is not FALSE]


def _split_chain(root: Term, branch_index: int, short_circuit_term: Term) -> Iterator[Term]:
    """Yield the operands of the conjunction or disjunction `root`, from left to right.

    Each operator is a conditional whose operand at `branch_index` is `short_circuit_term`.
    """
    stack, visited_terms = [root], set()
    while stack:
        if (term := stack.pop()) in visited_terms:
            continue
        visited_terms.add(term)
        if term.opcode == CONDITIONAL and term.operands[branch_index] is short_circuit_term:
            stack += term.operands[3 - branch_index], term.operands[0]
        else:
            yield term


def is_comparison(term: Term) -> bool:
    return EQUAL <= term.opcode <= LESS_EQUAL


def _bound_magnitude(opcode: int, left: Term, right: Term) -> float:
    if opcode == FLOOR:
        is_ratio = left.opcode == DIVIDE and left.operands[1].is_integer
        return left.operands[0].magnitude if is_ratio else left.magnitude
    if not (left.is_integer and right.is_integer):
        return math.inf
    if opcode in (ADD, SUBTRACT):
        return left.magnitude + right.magnitude
    if opcode == MULTIPLY:
        return left.magnitude * right.magnitude
    return max(left.magnitude, right.magnitude) if opcode in (MIN, MAX, MODULO) else math.inf


def _fold_operation(opcode: int, left: Term, right: Term) -> tuple[Number, bool]:
    """Return `opcode` applied to the constants `left` and `right`, and whether it is rounded."""
    left_value, right_value = left.value, right.value
    is_approximate = (left.is_approximate or right.is_approximate) and opcode != FLOOR
    is_integer_power = opcode == POWER and right_value % 1 == 0
    is_exact_power = (
        is_integer_power
        and _count_bits(left_value) * abs(float(right_value)) <= limits.MAX_EXACT_BITS
    )
    if opcode < POWER or is_exact_power:
        return machine.apply_operator(opcode, left_value, right_value), is_approximate
    estimate = machine.apply_operator(opcode, float(left_value), float(right_value))
    if (
        not math.isfinite(estimate)
        or not isinstance(left_value, Fraction)
        or not isinstance(right_value, Fraction)
    ):
        return estimate, is_approximate
    with localcontext(Context(prec=2 * CONSTANT_DIGITS, Emin=-400, traps=[])):
        left_decimal, right_decimal = _to_decimal(left_value), _to_decimal(right_value)
        result = (
            left_decimal**right_decimal
            if opcode == POWER
            else left_decimal.ln() / right_decimal.ln()
        )
    if not result.is_finite():
        return math.nan, False
    # Rounding recovers the rational results, such as log(8, 2) and pow(0.25, 0.5).
    result = Context(prec=CONSTANT_DIGITS).normalize(result)
    return Fraction(result), is_approximate or len(result.as_tuple().digits) > CONSTANT_DIGITS // 2


def _normalize_number(value: Number) -> tuple[Number, bool]:
    """Return `value` as a Fraction of bounded size, or as inf or NaN; and whether it is rounded."""
    if not -sys.float_info.max <= value <= sys.float_info.max:
        return math.inf * ((value > 0) - (value < 0)), False
    if _count_bits(number := Fraction(value)) <= limits.MAX_EXACT_BITS:
        return number, False
    with localcontext(prec=CONSTANT_DIGITS, Emin=-400):
        return Fraction(_to_decimal(number)), True


def _to_decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / number.denominator


def _count_bits(number: Number) -> int:
    return 0 if isinstance(number, float) else max(map(int.bit_length, number.as_integer_ratio()))
