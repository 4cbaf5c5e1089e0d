"""A normal form for real expressions. Equal forms prove that two numbers are equal.

A form is a quotient of sums of monomials with rational coefficients, and a monomial is a product
of rational powers of atoms. Roots, powers, `sin` and `cos` are written with `exp` and `log`, and
rationals under `log` are factored. The field axioms and the laws of exponents then hold by
construction. Different forms can still be equal numbers, as with nested roots.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import NamedTuple
from weakref import WeakValueDictionary

from flint import fmpq, fmpz

MAX_TERMS = 1_024  # of a sum, and of an expanded product
MAX_COEFFICIENT_BITS = 2**16
MAX_FACTORED_BITS = 128  # a longer integer is only divided by the first TRIAL_PRIME_COUNT primes
TRIAL_PRIME_COUNT = 1_000

type Monomial = frozenset[tuple[Atom, Fraction | int]]
type Sum = dict[Monomial, fmpq]  # no coefficient is 0

_UNIT_MONOMIAL: Monomial = frozenset()
_ONE: Sum = {_UNIT_MONOMIAL: fmpq(1)}


class FormTooLargeError(Exception):
    """A form exceeds MAX_TERMS or MAX_COEFFICIENT_BITS."""


class Form(NamedTuple):
    numerator: Sum
    denominator: Sum = _ONE  # its value is positive

    def create_key(self) -> Hashable:
        return _freeze_sum(self.numerator), _freeze_sum(self.denominator)

    def get_rational(self) -> fmpq | None:
        return _find_ratio(self.numerator, self.denominator)


@dataclass(frozen=True, eq=False)
class Atom:
    """An interned factor of a monomial. An exponential e^x to the power c denotes e^(c x)."""

    is_real: bool = True
    exponent: Form | None = None  # x, if this is e^x
    log_argument: Sum | None = None  # x, if this is log x
    expansion: Sum | None = None  # if set, it replaces the integer part of a power of this atom


_atoms = WeakValueDictionary[Hashable, Atom]()
_MINUS_ONE = Atom(is_real=False, expansion={_UNIT_MONOMIAL: fmpq(-1)})
_IMAGINARY_UNIT = Form({frozenset([(_MINUS_ONE, Fraction(1, 2))]): fmpq(1)})


def from_rational(value: fmpq) -> Form:
    return Form({_UNIT_MONOMIAL: value} if value else {})


def create_opaque_form(operation: str, *operands: Form) -> Form:
    """Return the form of `operation` on `operands` as one atom, to which no identity applies."""
    key = operation, *(operand.create_key() for operand in operands)
    return _from_atom(_atoms.setdefault(key, Atom()))


def _from_atom(atom: Atom, exponent: Fraction | int = 1) -> Form:
    return Form({frozenset([(atom, exponent)]): fmpq(1)})


def _freeze_sum(terms: Sum) -> Hashable:
    return frozenset([(monomial, value.p, value.q) for monomial, value in terms.items()])


def _find_ratio(a: Sum, b: Sum) -> fmpq | None:
    """Return the rational r with `a` = r `b`, or None if there is none. `b` is not empty."""
    if a.keys() != b.keys():
        return None if a else fmpq(0)
    ratio, *other_ratios = (value / b[monomial] for monomial, value in a.items())
    return ratio if all(other == ratio for other in other_ratios) else None


def _scale_sum(terms: Sum, factor: fmpq) -> Sum:
    return {monomial: value * factor for monomial, value in terms.items()} if factor else {}


def _add_sums(*sums: Sum) -> Sum:
    result: Sum = {}
    for terms in sums:
        for monomial, value in terms.items():
            if total := result.pop(monomial, 0) + value:
                result[monomial] = total
    if len(result) > MAX_TERMS:
        raise FormTooLargeError
    return result


def _multiply_monomials(a: Monomial, b: Monomial) -> Sum:
    if not (a and b):
        return {a or b: fmpq(1)}
    exponents, expansions = dict(a), []
    for atom, exponent in b:
        exponents[atom] = exponents.get(atom, 0) + exponent
        if atom.expansion and exponents[atom] >= 1:
            exponents[atom] -= 1
            expansions.append(atom.expansion)
    monomial = frozenset(item for item in exponents.items() if item[1])
    return reduce(_multiply_sums, expansions, {monomial: fmpq(1)})


def _multiply_sums(a: Sum, b: Sum) -> Sum:
    if a is _ONE or b is _ONE:
        return b if a is _ONE else a
    bit_count = sum(max(map(fmpq.height_bits, terms.values()), default=0) for terms in (a, b))
    if len(a) * len(b) > MAX_TERMS or bit_count > MAX_COEFFICIENT_BITS:
        raise FormTooLargeError
    products = (
        _scale_sum(_multiply_monomials(left, right), a[left] * b[right])
        for left in a
        for right in b
    )
    return _add_sums(*products)


def _create_quotient(numerator: Sum, denominator: Sum) -> Form:
    if denominator is _ONE:
        return Form(numerator)
    if (ratio := _find_ratio(numerator, denominator)) is not None:
        return from_rational(ratio)
    (monomial, value), *other_terms = denominator.items()
    if other_terms or any(atom.expansion for atom, _ in monomial):
        return Form(numerator, denominator)
    inverse = frozenset((atom, -exponent) for atom, exponent in monomial)
    return Form(_multiply_sums(numerator, {inverse: 1 / value}))


def add(x: Form, y: Form) -> Form:
    if x.denominator is y.denominator or x.denominator == y.denominator:
        return _create_quotient(_add_sums(x.numerator, y.numerator), x.denominator)
    products = (_multiply_sums(a.numerator, b.denominator) for a, b in ((x, y), (y, x)))
    return _create_quotient(_add_sums(*products), _multiply_sums(x.denominator, y.denominator))


def scale(x: Form, factor: fmpq) -> Form:
    return _create_quotient(_scale_sum(x.numerator, factor), x.denominator)


def negate(x: Form) -> Form:
    return scale(x, fmpq(-1))


def multiply(x: Form, y: Form) -> Form:
    for a, b in ((x, y), (y, x)):
        if b.denominator is not _ONE and (ratio := _find_ratio(a.numerator, b.denominator)):
            return _create_quotient(_scale_sum(b.numerator, ratio), a.denominator)
    return _create_quotient(
        _multiply_sums(x.numerator, y.numerator), _multiply_sums(x.denominator, y.denominator)
    )


def compute_positive_reciprocal(x: Form) -> Form:
    return _create_quotient(x.denominator, x.numerator)


def compute_integer_power(x: Form, exponent: int) -> Form:
    """Return `x ** exponent`. `x` must be positive if `exponent` is negative."""
    result, base = Form(_ONE), compute_positive_reciprocal(x) if exponent < 0 else x
    if exponent.bit_length() > MAX_TERMS:
        raise FormTooLargeError
    for bit in f"{abs(exponent):b}":
        result = multiply(result, result)
        result = multiply(result, base) if bit == "1" else result
    return result


def compute_exp(x: Form) -> Form:
    result = Form(_ONE)
    for monomial, value in x.numerator.items():
        exponent, expansion = Form({monomial: fmpq(1)}, x.denominator), None
        if x.denominator is _ONE and [power for _, power in monomial] == [1]:
            expansion = next(atom.log_argument for atom, _ in monomial)
        atom = Atom(all(atom.is_real for atom, _ in monomial), exponent, expansion=expansion)
        power = Fraction(int(value.p), int(value.q))
        if expansion:
            result = multiply(result, compute_integer_power(Form(expansion), power // 1))
            power %= 1
        if power:
            atom = _atoms.setdefault(("exp", exponent.create_key()), atom)
            result = multiply(result, _from_atom(atom, power))
    return result


def compute_log(x: Form) -> Form:
    """Return the logarithm of the positive `x`."""
    return add(_compute_sum_log(x.numerator), negate(_compute_sum_log(x.denominator)))


def _compute_sum_log(terms: Sum) -> Form:
    content = abs(reduce(fmpq.gcd, terms.values()))
    logs = [
        scale(_create_log({_UNIT_MONOMIAL: fmpq(base)}), fmpq(sign * multiplicity))
        for integer, sign in ((content.p, 1), (content.q, -1))
        for base, multiplicity in _factor_integer(integer)
    ]
    monomial = next(iter(terms))
    factor_logs = [
        scale(atom.exponent, fmpq(power.numerator, power.denominator))
        for atom, power in monomial
        if atom.exponent and atom.is_real
    ]
    if len(terms) > 1 or len(factor_logs) < len(monomial):
        factor_logs = [_create_log(_scale_sum(terms, 1 / content))]
    return reduce(add, logs + factor_logs, Form({}))


def _create_log(argument: Sum) -> Form:
    key = "log", _freeze_sum(argument)
    return _from_atom(_atoms.get(key) or _atoms.setdefault(key, Atom(log_argument=argument)))


@lru_cache(maxsize=4_096)
def _factor_integer(n: fmpz) -> list[tuple[fmpz, int]]:
    """Return (base, multiplicity) pairs whose product is `n`. A large base may be composite."""
    if n.bit_length() <= MAX_FACTORED_BITS:
        return n.factor()
    *factors, (base, multiplicity) = n.factor(trial_limit=TRIAL_PRIME_COUNT)
    if base.is_square():
        return factors + [(root, 2 * multiplicity * k) for root, k in _factor_integer(base.isqrt())]
    return [*factors, (base, multiplicity)]


def compute_positive_power(x: Form, y: Form) -> Form:
    return compute_exp(multiply(y, compute_log(x)))


def compute_cos(x: Form) -> Form:
    angle = multiply(_IMAGINARY_UNIT, x)
    return scale(add(compute_exp(angle), compute_exp(negate(angle))), fmpq(1, 2))


def compute_sin(x: Form) -> Form:
    exponential = compute_exp(multiply(_IMAGINARY_UNIT, x))
    return multiply(_IMAGINARY_UNIT, add(compute_cos(x), negate(exponential)))


def compute_normal_cdf(x: Form) -> Form:
    """Return Φ(`x`) as (1 + Φ(x) − Φ(−x)) / 2, so that Φ(x) + Φ(−x) is 1."""
    difference = add(
        create_opaque_form("normal_cdf", x), negate(create_opaque_form("normal_cdf", negate(x)))
    )
    return scale(add(Form(_ONE), difference), fmpq(1, 2))
