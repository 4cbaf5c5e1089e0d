"""Evaluates a `Tape` both in `reals` and in `normal_forms`.

The enclosure of a number gives the signs that identities require, and its form shows whether it is
rational.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from flint import fmpq

from mdpl.compiler.evaluation import normal_forms as forms
from mdpl.compiler.evaluation import reals
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.formulas import RATIONAL, UNIFIED, Tape
from mdpl.compiler.evaluation.normal_forms import Form


@dataclass(frozen=True, slots=True, eq=False)
class SymbolicReal:
    real: reals.Real
    form: Form


def evaluate_tape(tape: Tape, budget: Budget) -> list[SymbolicReal]:
    """Return the values of `tape`, at the working precision of `reals`."""
    operations: dict[str, Callable[..., SymbolicReal]] = {
        **{name: partial(_apply_operation, budget, name) for name in _OPERATIONS},
        RATIONAL: lambda *ratio: _from_rational(reals.OPERATIONS[RATIONAL](*ratio)[0]),
        UNIFIED: lambda value: value,
    }
    return tape.compute_values(operations)


def _from_rational(value: fmpq) -> SymbolicReal:
    return SymbolicReal(reals.from_rational(value), forms.from_rational(value))


def _apply_operation(budget: Budget, name: str, *operands: SymbolicReal) -> SymbolicReal:
    real, form = reals.OPERATIONS[name](*[operand.real for operand in operands]), None
    if real[1].is_zero():
        return _from_rational(real[0])
    with suppress(forms.FormTooLargeError):
        form = _OPERATIONS[name](*operands)
    form = form or forms.create_opaque_form(name, *(operand.form for operand in operands))
    budget.consume_steps((len(form.numerator) + len(form.denominator)) // 4)
    rational = form.get_rational()
    return SymbolicReal(real, form) if rational is None else _from_rational(rational)


def _compute_abs(x: SymbolicReal) -> Form | None:
    sign = reals.find_sign(x.real)
    return forms.scale(x.form, fmpq(sign)) if sign else None


def _compute_maximum(x: SymbolicReal, y: SymbolicReal) -> Form | None:
    if sign := reals.find_sign(reals.subtract(x.real, y.real)):
        return x.form if sign > 0 else y.form
    return None if forms.add(x.form, forms.negate(y.form)).numerator else x.form


def _divide(x: SymbolicReal, y: SymbolicReal) -> Form | None:
    if not (sign := fmpq(reals.find_sign(y.real))):
        return None
    inverse = forms.compute_positive_reciprocal(forms.scale(y.form, sign))
    return forms.multiply(forms.scale(x.form, sign), inverse)


def _compute_power(x: SymbolicReal, exponent: Form) -> Form | None:
    sign, rational = fmpq(reals.find_sign(x.real)), exponent.get_rational()
    if sign and rational is not None and rational.q == 1:
        magnitude = forms.compute_integer_power(forms.scale(x.form, sign), int(rational.p))
        return forms.scale(magnitude, sign ** int(rational.p % 2))
    return forms.compute_positive_power(x.form, exponent) if sign > 0 else None


# Each returns None if it requires a sign that the enclosures do not determine.
_OPERATIONS: dict[str, Callable[..., Form | None]] = {
    "add": lambda x, y: forms.add(x.form, y.form),
    "negate": lambda x: forms.negate(x.form),
    "abs": _compute_abs,
    "max": _compute_maximum,
    "multiply": lambda x, y: forms.multiply(x.form, y.form),
    "divide": _divide,
    "sqrt": lambda x: _compute_power(x, forms.from_rational(fmpq(1, 2))),
    "exp": lambda x: forms.compute_exp(x.form),
    "log": lambda x: forms.compute_log(x.form) if reals.find_sign(x.real) > 0 else None,
    "sin": lambda x: forms.compute_sin(x.form),
    "cos": lambda x: forms.compute_cos(x.form),
    "normal_cdf": lambda x: forms.compute_normal_cdf(x.form),
    "power": lambda x, y: _compute_power(x, y.form),
}
