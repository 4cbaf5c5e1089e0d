"""The probability mass functions of count distributions, vectorized over their parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation import arithmetic
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.columns import get_entry, take_rows
from mdpl.compiler.evaluation.error_tracker import MIN_PROBABILITY
from mdpl.compiler.evaluation.errors import attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import MAX_RELATIVE_ERROR, refine_scalar, resolve_signs
from mdpl.compiler.evaluation.scalars import Scalar, from_constant, reduce_fractions
from mdpl.compiler.ranges import Range
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.support import limits

UNDERFLOW_LOG_PROBABILITY = -math.log(MIN_PROBABILITY)
TAIL_LOG_ACCURACY = 40  # a truncated tail is summed to a relative accuracy of e^-40
NEGLIGIBLE_LOG_PROBABILITY = 1_430  # times any float, e^-1430 is below every probability
MAX_COUNT = 1e18


class Truncation(NamedTuple):
    """The criterion that selects the retained values of a count distribution."""

    tail_probability: float  # an infinite support ends where its tail is below this
    # If set, no value up to it and none of a finite support is omitted, however improbable.
    required_value: int | None = None

    @property
    def log_probability(self) -> float:
        return TAIL_LOG_ACCURACY - math.log(self.tail_probability)


@dataclass(frozen=True, eq=False)
class CountDistribution:
    """A per-row distribution on `minimum` to `maximum`, truncated to `low` to `high`.

    Each family satisfies P(k + 1) / P(k) = scale × (intercept + slope × k) / (k + 1). With
    `depletion` = (a, b), that ratio has the further factor (a − k) / (b + k).
    """

    minimum: Numbers
    maximum: Numbers
    low: Numbers
    high: Numbers
    scale: Numbers
    scale_error: float  # relative
    intercept: Numbers
    slope: int
    truncation: Truncation
    depletion: tuple[Indices, Indices] | None = None

    def compute_weights(self, rows: Indices) -> tuple[Indices, Numbers]:
        """Return values and unnormalized weights, as 2-D arrays that broadcast over `rows`."""
        low, high = (take_rows(x, rows).astype(np.int64)[:, None] for x in (self.low, self.high))
        scale, intercept = (take_rows(x, rows)[:, None] for x in (self.scale, self.intercept))
        values = low + np.arange((high - low).max() + 1)
        one = scale**0  # a float or a Fraction
        ratios = scale * (one * (intercept + self.slope * values) / (values + 1))
        if self.depletion:
            a, b = (take_rows(x, rows)[:, None] for x in self.depletion)
            ratios = ratios * (a - values) / (b + values)
        ratios = np.where(values < high, ratios, 0)[:, :-1]
        # The mode has weight 1, and the products run outward from it, so none overflows.
        weights = one * np.ones((len(ratios), values.shape[1]), dtype=ratios.dtype)
        weights[:, 1:] = np.cumprod(np.minimum(ratios, 1), axis=1)
        inverse_ratios = one / np.maximum(ratios, 1)
        weights[:, :-1] *= np.cumprod(inverse_ratios[:, ::-1], axis=1)[:, ::-1]
        if self.truncation.required_value is not None:
            weights = np.where(values <= high, np.maximum(weights, math.ulp(0)), 0)
        return values, self._truncate_tail(values, weights) if self.slope >= 0 else weights

    def bound_weight_error(self, value_count: int) -> float:
        """Bound the relative error of the probabilities of a row with `value_count` values."""
        return (value_count + 1) * (self.scale_error + 4 * ROUNDING_ERROR)

    def _truncate_tail(self, values: Indices, weights: Numbers) -> Numbers:
        """Move the upper tail below `truncation.tail_probability` onto the last retained value."""
        tail_probability, required_value = self.truncation
        tail_weights = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
        is_retained = (tail_weights >= tail_probability * tail_weights[:, :1]) | (
            values <= (required_value or 0)
        )
        is_last = ~np.roll(is_retained, -1, axis=1)
        return np.where(is_retained, np.where(is_last, tail_weights, weights), 0.0)


def _compute_support_radius(variance: Numbers, log_probability: float) -> Numbers:
    """Return the Bernstein radius for `variance` that leaves a tail below e^-`log_probability`."""
    radius: Numbers = np.sqrt(2 * log_probability * variance) + 2 * log_probability / 3
    return radius


def _bound_failures(
    success_count: Numbers, success_probability: Numbers, log_probability: float
) -> Numbers:
    """Bound the failures before `success_count` successes (Chernoff).

    The bound is exceeded with a probability of at most e^-`log_probability`.
    """
    log_failure = np.log1p(-np.minimum(success_probability, 1 - 1e-12))
    log_moment = success_count * np.log1p(np.exp(log_failure / 2))  # of failure ** (-X / 2)
    high: Numbers = np.ceil(-2 * (log_probability + log_moment) / log_failure)
    return np.minimum(high, MAX_COUNT)


def bound_count(name: str, arguments: Sequence[Range], log_probability: float) -> float | None:
    """Bound the values of the distribution `name`, except for a tail of e^-`log_probability`."""
    match name:
        case "bernoulli":
            return 1
        case "binomial":
            high = arguments[0].high
        case "hypergeometric":
            high = min(arguments[1].high, arguments[2].high)
        case "negative_binomial":
            probability = np.array([max(arguments[1].low, MIN_PROBABILITY)])
            high = _bound_failures(np.array([arguments[0].high]), probability, log_probability)[0]
        case "poisson":
            mean = max(arguments[0].high, MIN_PROBABILITY)
            high = mean + _compute_support_radius(np.array([mean]), log_probability)[0]
        case "geometric":
            high = log_probability / max(arguments[0].low, MIN_PROBABILITY)
        case _:
            return None
    return math.ceil(max(high, 0)) if high < MAX_COUNT else math.inf


def bound_log_moments(count_draws: Sequence[tuple[str, Sequence[Range]]], rates: Vector) -> Vector:
    """Bound log E[exp(Σᵢ `rates[i]` Xᵢ)] for each column of the non-negative `rates`.

    Xᵢ has the distribution and arguments `count_draws[i]`, and its size may be affine in
    earlier counts.
    """
    terms = np.vstack([np.zeros(rates.shape[1]), rates])  # the result, then the rates
    for index in reversed(range(len(count_draws))):
        (name, arguments) = count_draws[index]
        increments = np.expm1(terms[index + 1])
        size_range = Range(1, 1) if name == "geometric" else arguments[0]
        if name == "binomial":
            unit_moments = np.log1p(min(arguments[1].high, 1) * increments)
        elif name == "poisson":
            unit_moments = increments
        else:
            odds = 1 / min(max(arguments[-1].low, MIN_PROBABILITY), 1) - 1
            unit_moments = -np.log1p(-np.minimum(odds * increments, 1))
        is_bounded = size_range.high < math.inf
        size_coefficients = (
            np.array([size_range.high]) if is_bounded else size_range.get_growth().value_form[:, 1]
        )
        rows = np.flatnonzero(size_coefficients > 0)
        terms[rows] += np.where(increments != 0, np.outer(size_coefficients[rows], unit_moments), 0)
    return np.where(np.isnan(terms[0]), math.inf, terms[0])


def evaluate_success_probability(scope: Scope, expression: ir.Expression) -> tuple[Scalar, Scalar]:
    """Return `(p, 1 - p)` for the probability `expression`."""
    with attach_span(expression.span):
        probability = resolve_signs(scope.evaluate_number(expression), scope)
        failure_probability = resolve_signs(
            arithmetic.subtract(from_constant(1), probability, scope), scope
        )
        scope.reject_rows(
            (probability.numerator < 0) | (failure_probability.numerator < 0),
            lambda row: f"expected a probability, got {probability.format_entry(row)}",
            "a probability must be from 0 to 1",
        )
    return probability, failure_probability


def _convert_parameter(
    scope: Scope, call: ir.Call, value: Scalar, value_count: float
) -> tuple[Numbers, float]:
    """Return `value` as a column, accurate enough for `value_count` products, and its error."""
    max_error = max(MAX_RELATIVE_ERROR / max(value_count, 1), 2 * ROUNDING_ERROR)
    column = scope.convert_number(refine_scalar(value, scope, max_error), call.span)
    column = scope.batch.context.error_tracker.limit_underflow(column)
    relative_error = max_error if value.approximation else value.rounding_count * ROUNDING_ERROR
    return scope.fill_inactive_entries(column, 0), relative_error


def _create_infinite_distribution(
    scope: Scope,
    call: ir.Call,
    scale: Scalar,
    slope: int,
    window: tuple[Numbers, Numbers],
    truncation: Truncation,
) -> CountDistribution:
    (low, high) = window
    zero = np.zeros(1)
    if truncation.required_value is not None:
        low, high = zero, high + truncation.required_value
    column, relative_error = _convert_parameter(scope, call, scale, float((high - low).max()))
    maximum = np.where(column > 0, math.inf, 0)
    high = np.minimum(high, np.minimum(maximum, MAX_COUNT))
    return CountDistribution(
        zero, maximum, low, high, column, relative_error, np.ones(1), slope, truncation
    )


def _create_poisson(scope: Scope, call: ir.Call, truncation: Truncation) -> CountDistribution:
    rate = scope.evaluate_accurately(call.arguments[0])
    scope.reject_rows(
        rate.numerator < 0,
        lambda row: f"`poisson` requires mean >= 0, got {rate.format_entry(row)}",
    )
    mean = np.minimum(scope.fill_inactive_entries(rate.to_floats(), 0), MAX_COUNT / 2)
    low = np.maximum(np.floor(mean - _compute_support_radius(mean, UNDERFLOW_LOG_PROBABILITY)), 0)
    high = np.ceil(mean + _compute_support_radius(mean, truncation.log_probability))
    return _create_infinite_distribution(scope, call, rate, 0, (low, high), truncation)


def _create_geometric(scope: Scope, call: ir.Call, truncation: Truncation) -> CountDistribution:
    probability, failure_probability = evaluate_success_probability(scope, call.arguments[0])
    scope.reject_rows(probability.numerator == 0, "`geometric` requires p > 0, got 0")
    success_probability = scope.fill_inactive_entries(
        refine_scalar(probability, scope).to_floats(), 1
    )
    log_failure = np.log1p(-np.minimum(success_probability, 1 - 1e-12))
    high = np.minimum(np.ceil(-truncation.log_probability / log_failure) + 1, MAX_COUNT)
    return _create_infinite_distribution(
        scope, call, failure_probability, 1, (np.zeros(1), high), truncation
    )


def _create_negative_binomial(
    scope: Scope, call: ir.Call, truncation: Truncation
) -> CountDistribution:
    required_successes = scope.evaluate_accurately(call.arguments[0])
    scope.reject_rows(
        required_successes.numerator < 0,
        lambda row: (
            f"`negative_binomial` requires r >= 0, got {required_successes.format_entry(row)}"
        ),
    )
    probability, failure_probability = evaluate_success_probability(scope, call.arguments[1])
    scope.reject_rows(probability.numerator == 0, "`negative_binomial` requires p > 0, got 0")
    success_count, count_error = _convert_parameter(scope, call, required_successes, math.inf)
    success_probability = scope.fill_inactive_entries(
        refine_scalar(probability, scope).to_floats(), 1
    )
    high = _bound_failures(success_count, success_probability, truncation.log_probability)
    geometric_distribution = _create_infinite_distribution(
        scope, call, failure_probability, 1, (np.zeros(1), high), truncation
    )
    return replace(
        geometric_distribution,
        maximum=np.where(success_count > 0, geometric_distribution.maximum, 0),
        scale_error=geometric_distribution.scale_error + count_error + ROUNDING_ERROR,
        intercept=success_count,
    )


def _create_hypergeometric(
    scope: Scope, call: ir.Call, truncation: Truncation
) -> CountDistribution:
    arguments = [scope.fill_inactive_entries(scope.evaluate_integer(x), 0) for x in call.arguments]
    population_sizes, success_counts, draw_counts = arguments
    scope.reject_rows(
        (np.minimum(success_counts, draw_counts) < 0)
        | (np.maximum(success_counts, draw_counts) > population_sizes),
        lambda row: (
            "`hypergeometric` requires successes and draws from 0 to the population, got"
            f" ({', '.join(str(get_entry(column, row)) for column in arguments)})"
        ),
        "the argument order is `hypergeometric(population, successes, draws)`",
    )
    excess_counts = draw_counts + success_counts - population_sizes
    minimum, maximum = np.maximum(excess_counts, 0), np.minimum(success_counts, draw_counts)
    # Sampling without replacement satisfies the tail bounds of the binomial (Hoeffding).
    success_fraction = success_counts / np.maximum(population_sizes, 1)
    low, high = _find_window(scope, draw_counts, success_fraction, (minimum, maximum), truncation)
    one, relative_error = scope.batch.context.create_zeros(1) + 1, 2 * ROUNDING_ERROR
    return CountDistribution(
        minimum,
        maximum,
        low,
        high,
        one,
        relative_error,
        success_counts,
        -1,
        truncation,
        (draw_counts, 1 - excess_counts),
    )


def _find_window(
    scope: Scope,
    trial_counts: Numbers,
    success_probability: Numbers,
    support: tuple[Numbers, Numbers],
    truncation: Truncation,
) -> tuple[Numbers, Numbers]:
    """Return the subrange of `support` outside which the binomial probabilities underflow."""
    if scope.budget.is_exact or truncation.required_value is not None:
        return support
    mean = trial_counts * success_probability
    variance = mean * np.abs(1 - success_probability)
    radius = _compute_support_radius(variance, UNDERFLOW_LOG_PROBABILITY)
    low, high = np.floor(mean - radius), np.ceil(mean + radius)
    return np.maximum(low, support[0]), np.minimum(high, support[1])


def _create_binomial(scope: Scope, call: ir.Call, truncation: Truncation) -> CountDistribution:
    context = scope.batch.context
    trial_counts = scope.fill_inactive_entries(scope.evaluate_integer(call.arguments[0]), 0)
    scope.reject_rows(
        trial_counts < 0,
        lambda row: f"`binomial` requires n >= 0, got {get_entry(trial_counts, row)}",
    )
    probability, complement = evaluate_success_probability(scope, call.arguments[1])
    success_probability, success_error = _convert_parameter(
        scope, call, probability, int(trial_counts.max())
    )
    failure_probability, failure_error = _convert_parameter(
        scope, call, complement, int(trial_counts.max())
    )
    odds = success_probability / np.where(failure_probability == 0, 1, failure_probability)
    if context.budget.is_exact:
        bit_count = (
            int(trial_counts.max()) * reduce_fractions(probability, scope).bound.bit_length()
        )
        if bit_count > limits.MAX_EXACT_BITS:
            raise context.create_inexact_error(arithmetic.LONG_FRACTION_CAUSE, call.span)
    minimum = np.where(failure_probability == 0, trial_counts, 0)
    maximum = np.where(success_probability == 0, 0, trial_counts)
    low, high = _find_window(
        scope, trial_counts, success_probability, (minimum, maximum), truncation
    )
    relative_error = success_error + failure_error + ROUNDING_ERROR
    return CountDistribution(
        minimum, maximum, low, high, odds, relative_error, trial_counts, -1, truncation
    )


COUNT_DISTRIBUTIONS: dict[str, Callable[[Scope, ir.Call, Truncation], CountDistribution]] = {
    "poisson": _create_poisson,
    "geometric": _create_geometric,
    "binomial": _create_binomial,
    "negative_binomial": _create_negative_binomial,
    "hypergeometric": _create_hypergeometric,
}
INFINITE_DISTRIBUTIONS = ("poisson", "geometric", "negative_binomial")
