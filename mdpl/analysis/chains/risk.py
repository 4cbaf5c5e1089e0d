"""Quantiles and the conditional value at risk (CVaR) of a return distribution."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from mdpl.analysis.chains.returns import ReturnDistribution
from mdpl.core.chain_analysis import CONFIDENCE, Estimate, ReturnRisk
from mdpl.core.objective import Direction
from mdpl.linalg.arrays import Vector

LEVEL_RESOLUTION = 1e-12  # the relative tolerance when the CDF is compared with a level
Z_SCORE = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def measure_risk(
    distribution: ReturnDistribution, levels: Sequence[float], direction: Direction
) -> ReturnRisk:
    """Return the quantiles and the CVaR of `distribution` at `levels`, in `direction`."""
    order = np.argsort(distribution.returns)
    returns, probabilities = distribution.returns[order], distribution.probabilities[order]
    probabilities = probabilities / probabilities.sum()
    slice_step = -1 if direction.is_minimize else 1
    support, masses = direction.apply(returns)[::slice_step], probabilities[::slice_step]
    episode_count, shift_error = distribution.episode_count, distribution.shift_error
    quantiles, cvar = {}, {}
    for level in levels:
        value, error = _estimate_quantile(support, masses, level, episode_count)
        quantiles[level] = Estimate(value, error + shift_error)
        value, error = _estimate_lower_mean(returns, probabilities, level, episode_count)
        cvar[level] = Estimate(direction.apply(value), error + shift_error)
    return ReturnRisk(support, masses, quantiles, cvar, episode_count)


def _find_quantiles(values: Vector, probabilities: Vector, *levels: float) -> list[float]:
    """Return the quantiles at `levels` of the ascending `values` with `probabilities`."""
    # Extended precision keeps the sum of many terms within LEVEL_RESOLUTION.
    cdf = np.cumsum(probabilities, dtype=np.longdouble)
    indices = np.searchsorted(cdf, np.array(levels) * (1 - LEVEL_RESOLUTION))
    return list(values[np.minimum(indices, len(values) - 1)].tolist())


def _estimate_quantile(
    values: Vector, probabilities: Vector, level: float, episode_count: int | None
) -> Estimate:
    """Return the `level` quantile of `values`, with its sampling error for `episode_count`.

    The error comes from the order statistics that bracket the quantile.
    """
    margin = Z_SCORE * math.sqrt(level * (1 - level) / episode_count) if episode_count else 0
    if not margin < level < 1 - margin:  # too few samples in the tail
        return Estimate(_find_quantiles(values, probabilities, level)[0], math.inf)
    lower_quantile, value, upper_quantile = _find_quantiles(
        values, probabilities, level - margin, level, level + margin
    )
    return Estimate(value, max(value - lower_quantile, upper_quantile - value))


def _estimate_lower_mean(
    values: Vector, probabilities: Vector, level: float, episode_count: int | None
) -> Estimate:
    """Return the CVaR of `values` at `level`, with its sampling error for `episode_count`.

    CVaR = q − E[max(q − G, 0)] / `level`, where q is the quantile.
    """
    quantile, quantile_error = _estimate_quantile(values, probabilities, level, episode_count)
    shortfalls = np.maximum(quantile - values, 0) / level
    mean_shortfall = float(probabilities @ shortfalls)
    if not episode_count or quantile_error == math.inf:
        return Estimate(quantile - mean_shortfall, quantile_error)
    variance = float(probabilities @ (shortfalls - mean_shortfall) ** 2)
    return Estimate(quantile - mean_shortfall, Z_SCORE * math.sqrt(variance / episode_count))
