"""The Neumann series of a policy evaluation system, with extrapolation of its slowest mode."""

import math
from dataclasses import dataclass

import numpy as np

from mdpl.linalg.arrays import Vector, compute_range, compute_span
from mdpl.linalg.linear_systems import PolicySystem

MIN_TERM_COUNT = 2  # extrapolation compares two terms
MAX_FIRST_TERM_COUNT = 8  # before the first measurement
MAX_RESIDUAL_RATIO = 0.7  # an extrapolation that reduces the residual less is rejected
MAX_EXTRAPOLATED_TERMS = 1e6  # beyond this, the rounding error of a term would be amplified


@dataclass(frozen=True, eq=False)
class NeumannSeriesSolver:
    """Approximates the solution of (I − γP) x = b by at most `max_term_count` terms of Σ γᵏPᵏb.

    Unless `should_extrapolate`, entries keep relative precision, and b ≥ 0 gives a lower bound.
    """

    system: PolicySystem
    max_term_count: int
    should_extrapolate: bool = True

    def solve(self, rhs: Vector, rtol: float) -> Vector:
        """Sum terms until one has `rtol` times the span of `rhs`, up to `max_term_count` terms."""
        span = compute_span(rhs)
        target_span, term_count = rtol * span, 0
        step_count = min(max(self.max_term_count // 8, MIN_TERM_COUNT), MAX_FIRST_TERM_COUNT)
        x, previous_x, spare_x = rhs.copy(), np.empty_like(rhs), np.empty_like(rhs)
        term = np.empty_like(rhs)
        while step_count > 0:
            for _ in range(step_count):
                self.system.sweep(x, rhs, spare_x)
                x, previous_x, spare_x = spare_x, x, previous_x
            term_count += step_count
            span, previous_span = compute_span(np.subtract(x, previous_x, out=term)), span
            if not span > target_span:
                break
            # Measuring the span costs as much as a term, so it waits until it may meet the target.
            step_count = min(
                _predict_steps(span / previous_span, step_count, target_span / span),
                2 * term_count,
                self.max_term_count - term_count,
            )
        if not self.should_extrapolate:
            return x
        has_constant_mode = not self.system.terminal_mask.any()
        if span > target_span:
            _extrapolate_series(
                x, term, np.subtract(previous_x, spare_x, out=spare_x), has_constant_mode
            )
        if has_constant_mode and (gamma := self.system.gamma) < 1:  # it decays exactly by γ
            x += sum(compute_range(term)) / 2 * gamma / (1 - gamma)
        return x


def _extrapolate_series(
    x: Vector, term: Vector, previous_term: Vector, has_constant_mode: bool
) -> None:
    """Add the terms after `term` to `x`, if they are nearly a geometric series (Aitken).

    The extrapolated component is subtracted from `term`, and `previous_term` is overwritten.
    """
    decrease = np.subtract(previous_term, term, out=previous_term)
    # These sums avoid BLAS, whose rounding depends on the number of its threads.
    norm, product, decrease_norm = (
        float(np.einsum("i,i", *pair))
        for pair in ((term, term), (term, decrease), (decrease, decrease))
    )
    if has_constant_mode:
        term_sum, decrease_sum = float(term.sum()), float(decrease.sum())
        norm -= term_sum * term_sum / len(x)
        product -= term_sum * decrease_sum / len(x)
        decrease_norm -= decrease_sum * decrease_sum / len(x)
    factor = product / decrease_norm if decrease_norm > 0 else 0.0
    is_accurate = norm - factor * product < MAX_RESIDUAL_RATIO**2 * norm
    if is_accurate and abs(factor) < MAX_EXTRAPOLATED_TERMS:
        x += factor * term
        term -= factor * decrease


def _predict_steps(ratio: float, step_count: int, target_ratio: float) -> int:
    """Return the steps that reduce a span by `target_ratio`, if `step_count` did by `ratio`."""
    if not (0 < ratio < 1 and target_ratio > 0):
        return 2**31
    return math.ceil(step_count * math.log(target_ratio) / math.log(ratio))
