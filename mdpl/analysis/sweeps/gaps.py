"""Predicts, from the action gaps at solved points, where a non-greedy action may become optimal."""

import numpy as np

from mdpl.core.analysis_results import SweepPoint
from mdpl.linalg.arrays import Vector

SLOPE_FACTOR = 4  # a concave gap, as at a cusp, falls faster than its secants


def can_gap_reach_zero(
    previous_point: SweepPoint | None,
    lower_point: SweepPoint,
    upper_point: SweepPoint,
    next_point: SweepPoint | None,
) -> bool:
    """Return whether an action gap may reach 0 between `lower_point` and `upper_point`.

    A convex gap is above the secants from `previous_point` and `next_point`, where they exist.
    """
    with np.errstate(all="ignore"):
        root_distances = _compute_root_distances(previous_point, lower_point)
        root_distances += _compute_root_distances(next_point, upper_point)
    width = SLOPE_FACTOR * float(upper_point.setting - lower_point.setting)
    return bool((~lower_point.greedy & ~upper_point.greedy & (root_distances < width)).any())


def _compute_root_distances(outer_point: SweepPoint | None, inner_point: SweepPoint) -> Vector:
    """Return, per choice, the distance from `inner_point` to the root of the gap's secant."""
    gaps: Vector = inner_point.action_gaps.astype(float)
    if outer_point is None:
        return 0 * gaps  # NaN for an infinite gap
    distance = float(abs(inner_point.setting - outer_point.setting))
    slopes = (outer_point.action_gaps - gaps) / distance
    return np.where(slopes > 0, gaps / slopes, np.inf)
