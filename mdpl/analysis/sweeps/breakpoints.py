"""Finds the parameter values at which the optimal policy changes.

Each iteration solves at new settings: the midpoint of each interval with a change, each
counterexample of a certificate, and the midpoint of an uncertified interval that is wide, or where
an action gap may close.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise

from mdpl.analysis.sweeps.changes import MatchPoints, Segment, split_at_changes
from mdpl.analysis.sweeps.coverage import Coverage, SegmentCertifier
from mdpl.analysis.sweeps.gaps import can_gap_reach_zero
from mdpl.analysis.sweeps.matching import match_points
from mdpl.core.analysis_results import Interval, PolicyChange, SweepPoint

# Takes the new settings and the solved points, and omits the settings that have no solution.
type SolveSettings = Callable[[Sequence[Fraction], Sequence[SweepPoint]], list[SweepPoint]]


def locate_policy_changes(
    points: Sequence[SweepPoint],
    solve_settings: SolveSettings,
    certifier: SegmentCertifier,
    *,
    is_integer: bool,
    solve_budget: int,
    sample_count: int,
) -> tuple[list[PolicyChange], list[Interval]]:
    """Return the policy changes between `points` and the uncertified intervals.

    `solve_settings` is called for at most `solve_budget` additional settings. An uncertified
    interval is bisected at least until `sample_count` such intervals fit in the range.
    """
    solved_points, resolution = list(points), certifier.resolution
    match_cached_points = cache(match_points)
    max_width = certifier.bounds.width / max(sample_count, 1)
    compute_coverage = _find_skipped_integers if is_integer else certifier.certify_segment
    attempted_settings = {point.setting for point in points}

    def select_settings(settings: Iterable[Fraction]) -> list[Fraction]:
        new_settings = sorted(set(map(certifier.round_setting, settings)) - attempted_settings)
        return new_settings if len(new_settings) <= solve_budget else []

    while True:
        segments, changes = split_at_changes(solved_points, match_cached_points)
        uncertified_intervals = [
            Interval(change.low, change.high)
            for change in changes
            if change.high - change.low > resolution
        ]
        settings = select_settings(interval.center for interval in uncertified_intervals)
        if not settings:
            candidates: list[Fraction] = []
            for segment in segments:
                coverage = compute_coverage(segment)
                uncertified_intervals += coverage.uncertified_intervals
                candidates += [
                    setting
                    for setting in coverage.next_settings
                    if setting not in attempted_settings
                ] or _generate_probes(segment, coverage, match_cached_points, resolution, max_width)
            settings = select_settings(candidates)
        if not settings:
            return changes, uncertified_intervals
        solve_budget -= len(settings)
        attempted_settings.update(settings)
        solved_points += solve_settings(settings, solved_points)
        solved_points.sort(key=lambda point: point.setting)


def merge_intervals(intervals: Iterable[Interval], max_gap: Fraction) -> tuple[Interval, ...]:
    """Return the union of `intervals`, in which those at most `max_gap` apart are joined."""
    merged_intervals: list[Interval] = []
    for low, high in sorted(intervals):
        if merged_intervals and low - merged_intervals[-1].high <= max_gap:
            merged_intervals[-1] = Interval(
                merged_intervals[-1].low, max(high, merged_intervals[-1].high)
            )
        else:
            merged_intervals.append(Interval(low, high))
    return tuple(merged_intervals)


def _find_skipped_integers(segment: Segment) -> Coverage:
    pairs = pairwise(point.setting for point in segment.points)
    intervals = [Interval(low, high) for low, high in pairs if high - low > 1]
    return Coverage(intervals, [Fraction(interval.center // 1) for interval in intervals])


def _generate_probes(
    segment: Segment,
    coverage: Coverage,
    match_cached_points: MatchPoints,
    resolution: Fraction,
    max_width: Fraction,
) -> Iterator[Fraction]:
    """Yield the midpoint of each uncertified interval that is wide, or where a gap may be 0."""
    points = segment.points
    for index, (lower_point, upper_point) in enumerate(pairwise(points)):
        pair = Interval(lower_point.setting, upper_point.setting)
        overlaps = (
            low < pair.high and pair.low < high for low, high in coverage.uncertified_intervals
        )
        if not any(overlaps) or pair.width <= resolution:
            continue
        if pair.width > max_width:
            yield pair.center
        elif match_cached_points(lower_point, upper_point).is_identity:
            previous_point, next_point = (
                points[i]
                if 0 <= i < len(points) and match_cached_points(points[i], upper_point).is_identity
                else None
                for i in (index - 1, index + 2)
            )
            if can_gap_reach_zero(previous_point, lower_point, upper_point, next_point):
                yield pair.center
