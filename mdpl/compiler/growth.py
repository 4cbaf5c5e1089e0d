"""Bounds how fast an expression grows with drawn counts, where its interval overflows.

An affine form is an array of intervals: row 0 is the constant term, and row i is the coefficient
of count i. Counts are non-negative, so forms are added and joined row by row.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Vector

LINEAR_RATE = 1e-8  # a count k is at most e^(LINEAR_RATE × k) / LINEAR_RATE
UNBOUNDED_FORM = np.array([[-math.inf, math.inf]])


class Growth(NamedTuple):
    """Affine forms that enclose a value and the logarithm of its magnitude."""

    value_form: Vector
    log_form: Vector


def create_linear_growth(value_form: Vector, min_magnitude: float = 0.0) -> Growth:
    magnitudes = np.abs(value_form).max(axis=1)
    log_form = np.outer(magnitudes > 0, [0, LINEAR_RATE])
    log_form[0] = np.log([min_magnitude, magnitudes[0] + magnitudes[1:].sum() / LINEAR_RATE])
    return Growth(value_form, log_form)


def create_count_growth(index: int) -> Growth:
    """Return the growth of the count whose coefficient is row `index` of a form."""
    return create_linear_growth(np.outer(np.arange(index + 1) == index, np.ones(2)))


def _stack_forms(forms: Sequence[Vector]) -> Vector:
    stacked_forms = np.zeros((len(forms), max(map(len, forms)), 2))
    for padded_form, form in zip(stacked_forms, forms, strict=True):
        padded_form[: len(form)] = form
    return stacked_forms


def _add_forms(*forms: Vector) -> Vector:
    sums = _stack_forms(forms).sum(axis=0)
    return np.where(np.isnan(sums), UNBOUNDED_FORM, sums)


def _join_forms(forms: Sequence[Vector]) -> Vector:
    lows, highs = _stack_forms(forms).T
    return np.column_stack([lows.min(axis=1), highs.max(axis=1)])


def _negate_form(form: Vector) -> Vector:
    return -form[:, ::-1]


def _multiply_forms(a: Vector, b: Vector) -> Vector:
    """Return the product, which is affine only if `a` or `b` is constant."""
    constant_form, form = sorted([a, b], key=len)
    if len(constant_form) > 1:
        return UNBOUNDED_FORM
    products = np.multiply.outer(form, constant_form[0]).reshape(-1, 4)
    products[np.isnan(products)] = 0  # 0 × inf
    return np.column_stack([products.min(axis=1), products.max(axis=1)])


def join_growths(*growths: Growth) -> Growth:
    return Growth(*map(_join_forms, zip(*growths, strict=True)))


def negate_growth(a: Growth) -> Growth:
    return a._replace(value_form=_negate_form(a.value_form))


def add_growths(a: Growth, b: Growth) -> Growth:
    value_form = _add_forms(a.value_form, b.value_form)
    if np.isfinite(value_form).all():
        return create_linear_growth(value_form)
    factor_form = np.array([[-math.inf, math.log(2)]])  # the terms may cancel
    return Growth(value_form, _add_forms(_join_forms([a.log_form, b.log_form]), factor_form))


def multiply_growths(a: Growth, b: Growth) -> Growth:
    return Growth(_multiply_forms(a.value_form, b.value_form), _add_forms(a.log_form, b.log_form))


def divide_growths(a: Growth, b: Growth) -> Growth:
    is_constant = len(b.value_form) == 1 and b.value_form.prod() > 0
    value_form = 1 / b.value_form[:, ::-1] if is_constant else UNBOUNDED_FORM
    return multiply_growths(a, Growth(value_form, _negate_form(b.log_form)))


def exponentiate_growth(base: Growth, exponent: Growth) -> Growth:
    return Growth(UNBOUNDED_FORM, _multiply_forms(base.log_form, exponent.value_form))


def compute_log_growth(a: Growth) -> Growth:
    return create_linear_growth(a.log_form)


def bound_root(base: Growth, exponent: float, tangent_point: float) -> Vector:
    """Return a value form of `base` ≥ 0 to any power from 0 to `exponent` ≤ 1, by its tangent."""
    tangent_value = np.power(tangent_point, exponent)
    slope_form = np.array([[0, exponent * tangent_value / tangent_point]])
    return _add_forms(
        _multiply_forms(slope_form, base.value_form), np.array([[0, tangent_value + 1]])
    )
