"""Tracks the rounding and truncation errors of a float model, relative to its source.

Each expression or draw of a body is a *site*. The errors of a body's sites add up, and the error of
the model is the largest error of any body.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mdpl.compiler.evaluation.active_mask import ActiveMask
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.refinement import UNDERFLOW_THRESHOLD
from mdpl.compiler.evaluation.scalars import INT64_BOUND, Scalar
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.support.source import NO_SPAN, Span

# A smaller probability is raised to this or omitted, which also keeps subnormals out of the sweeps.
MIN_PROBABILITY = 1e-280
UNDERFLOW_MASS = 1e-270  # bounds the total of such changes in one distribution
# The magnitude of a nonzero term is at least this, so that its rounding error covers an underflow.
MIN_MAGNITUDE = 1e-260
_MAX_SAFE_BITS = -math.log2(MIN_MAGNITUDE) - 8


class Errors(NamedTuple):
    """Bounds on the relative error of a model's numbers, and on the error of its distributions."""

    relative_error: float = 0.0
    absolute_error: float = 0.0
    bit_count: float = 0.0  # no nonzero number is below 2 ** -bit_count

    def join(self, other: Errors) -> Errors:
        """Return bounds that hold for both `self` and `other`."""
        return Errors(*map(max, self, other, strict=True))


type SiteErrors = dict[tuple[Span, str], Errors]


class ErrorTracker:
    def __init__(self) -> None:
        self.model_errors = Errors()
        self.truncated_draws: dict[Span, str] = {}  # the names of those that omit some successors
        self.has_omissions = False  # whether omitted values affect a successor or a reward
        self._body_errors = Errors()
        self._sites: SiteErrors = {}
        self._resumable_sites: dict[Hashable, SiteErrors] = {}

    def record_errors(
        self,
        span: Span,
        source: str,
        relative_error: float = 0.0,
        absolute_error: float = 0.0,
        min_magnitude: float = 1.0,
    ) -> None:
        """Record the `relative_error` and `absolute_error` of the operation `source` at `span`."""
        errors = Errors(relative_error, absolute_error, max(-math.log2(min_magnitude), 0))
        previous_errors = self._sites.get((span, source), Errors())
        if (errors := errors.join(previous_errors)) != previous_errors:
            self._sites[span, source] = errors
            terms = zip(self._body_errors, errors, previous_errors, strict=True)
            self._body_errors = Errors(*(total + (new - old) for total, new, old in terms))

    def record_conversion(
        self, span: Span, value: Scalar, floats: Vector, active_rows: ActiveMask
    ) -> None:
        """Record the error of `floats`, the conversion of the refined `value`."""
        error, min_magnitude = value.rounding_count * ROUNDING_ERROR, 1.0
        if value.approximation or value.bound >= INT64_BOUND:
            magnitudes = np.abs(active_rows.fill_inactive_entries(floats, 0))
            min_magnitude = float(magnitudes.min(initial=1, where=magnitudes > 0))
            if value.approximation:
                is_normal = (magnitudes >= UNDERFLOW_THRESHOLD) & (magnitudes < math.inf)
                ratios = value.approximation.radius / magnitudes
                error = float(ratios.max(initial=error, where=is_normal))
        elif value.denominator is not None:
            min_magnitude = 1 / value.bound
        # The factor 2 covers the term's addition to a sum, and the normalization by that sum.
        self.record_errors(span, "conversion", 2 * error, min_magnitude=min_magnitude)

    @property
    def relative_error(self) -> float:
        """The accumulated relative error of the current body."""
        return self._body_errors.relative_error

    @property
    def may_underflow(self) -> bool:
        """Whether a product of numbers of the current body can be below MIN_MAGNITUDE."""
        return self._body_errors.bit_count > _MAX_SAFE_BITS

    def finish_body(self) -> None:
        absolute_error = self._body_errors.absolute_error + UNDERFLOW_MASS * self.may_underflow
        self.model_errors = self.model_errors.join(Errors(self.relative_error, absolute_error))
        self._body_errors = Errors()
        self._sites = {}

    def resume_body(self, key: Hashable) -> None:
        """Start a body with the errors of the earlier bodies that were started with `key`."""
        self.finish_body()
        self._sites = self._resumable_sites.setdefault(key, {})
        self._body_errors = Errors(*map(sum, zip(*self._sites.values(), strict=True)))

    def compute_magnitudes(self, rewards: Numbers, probabilities: Numbers | None = None) -> Numbers:
        """Return `abs(rewards) * probabilities`, in which no nonzero product underflows."""
        magnitudes: Numbers = abs(rewards)
        if not self.may_underflow:
            return magnitudes if probabilities is None else magnitudes * probabilities
        weights = np.ones(1) if probabilities is None else probabilities
        products = np.maximum(magnitudes * np.maximum(weights, MIN_MAGNITUDE), MIN_MAGNITUDE)
        return np.where((magnitudes != 0) & (weights != 0), products, 0)

    def limit_underflow(self, probabilities: Numbers) -> Numbers:
        """Raise each positive entry of `probabilities` to at least MIN_PROBABILITY."""
        if not self.may_underflow:
            return probabilities
        return np.where(
            probabilities > 0, np.maximum(probabilities, MIN_PROBABILITY), probabilities
        )

    def limit_product_underflow(self, left: Vector, right: Vector) -> tuple[Vector, Vector]:
        """Clamp `left` and `right` from below if a product of their entries could underflow."""
        if not self.may_underflow:
            return left, right
        if left.min(initial=1) * right.min(initial=1) >= UNDERFLOW_THRESHOLD:
            return left, right
        minimum = math.sqrt(UNDERFLOW_THRESHOLD)
        self.record_errors(
            NO_SPAN, "product", absolute_error=minimum * 1e20
        )  # times the number of terms
        return np.maximum(left, minimum), np.maximum(right, minimum)
