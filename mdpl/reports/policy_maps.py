"""The regions of a sweep over several parameters, and what distinguishes their policies."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mdpl.core.analysis_results import Sweep, SweepAxis, SweepPoint
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import Block, Cell, ReportOptions, Table
from mdpl.reports.numbers import choose_digits, format_number

MAX_POLICIES = 20  # with `ReportOptions.should_truncate`
MAX_DESCRIBED_STATES = 4
NO_POLICY = 0  # the policy number of a point with no solution


def format_axis_settings(axis: SweepAxis) -> dict[Fraction, str]:
    """Return the text of each setting of `axis`, right-aligned to a common width."""
    digits = choose_digits(np.array(axis.settings, dtype=float), max_digits=6, noise_level=0)
    texts = [format_number(float(setting), digits, 6) for setting in axis.settings]
    width = max(map(len, texts))
    return {setting: text.rjust(width) for setting, text in zip(axis.settings, texts, strict=True)}


def build_policy_matrix(sweep: Sweep) -> Indices:
    """Return the matrix of policy numbers of a two-parameter `sweep`, indexed by (y, x) setting."""
    settings = (point.settings for point in sweep.points)
    policy_number_of_settings = dict(zip(settings, sweep.policy_numbers, strict=True))
    x_settings, y_settings = (axis.settings for axis in sweep.axes)
    return np.array(
        [[policy_number_of_settings.get((x, y), NO_POLICY) for x in x_settings] for y in y_settings]
    )


def describe_policies(
    sweep: Sweep, max_policy_count: int | None, pattern: str | None = None
) -> list[str]:
    """Describe the first `max_policy_count` policies of `sweep` in states matching `pattern`."""
    representatives: dict[int, SweepPoint] = {}
    # The point with the fewest ties is in the interior of its region.
    numbered_points = zip(sweep.policy_numbers, sweep.points, strict=True)
    for policy_number, point in sorted(
        numbered_points, key=lambda pair: (pair[0], pair[1].greedy.sum())
    ):
        representatives.setdefault(policy_number, point)
    policies = [
        _get_policy(point, pattern) for point in list(representatives.values())[:max_policy_count]
    ]
    states = [
        state
        for state in policies[0]
        if len({policy.get(state, policies[0][state]) for policy in policies}) > 1
    ] or [state for state, action in policies[0].items() if action]
    return [_describe_policy(policy, states, policies[0]) for policy in policies]


def build_policy_map_blocks(sweep: Sweep, options: ReportOptions) -> Iterator[Block]:
    if len(sweep.axes) == 2:
        x_axis, y_axis = sweep.axes
        labels = format_axis_settings(y_axis).values()
        rows: list[list[Cell]] = [
            [label, *(number or None for number in row)]
            for label, row in zip(labels, build_policy_matrix(sweep).tolist(), strict=True)
        ]
        headers = [text.strip() for text in format_axis_settings(x_axis).values()]
        yield f"Policy map, with a column for each {x_axis.name}:"
        yield Table.from_rows([y_axis.name, *headers], rows)
    descriptions = describe_policies(sweep, options.resolve_limit(MAX_POLICIES))
    yield Table.from_rows(["policy", "actions"], enumerate(descriptions, start=1))
    if len(descriptions) < (policy_count := max(sweep.policy_numbers)):
        yield f"The first {len(descriptions)} of {policy_count:,}; --format json gives them all."
    yield "Not certified between the points: other policies may be optimal there."


def _get_policy(point: SweepPoint, pattern: str | None) -> dict[str, str | None]:
    states = np.flatnonzero(point.states.match_patterns(pattern or "*"))
    return dict(zip(point.states.take(states), point.get_selected_actions(states), strict=True))


def _describe_policy(
    policy: dict[str, str | None], states: list[str], first_policy: dict[str, str | None]
) -> str:
    """List the actions of `policy` in `states`.

    Above MAX_DESCRIBED_STATES, list only the differences from `first_policy`.
    """
    prefix = ""
    if len(states) > MAX_DESCRIBED_STATES and policy is not first_policy:
        states = [state for state in states if policy.get(state) != first_policy[state]]
        prefix = "as 1, but " if states else "as 1"
    texts = [f"{state}: {policy[state]}" for state in states if policy.get(state)]
    if (hidden_count := len(texts) - MAX_DESCRIBED_STATES) > 0:
        texts[MAX_DESCRIBED_STATES:] = [f"{hidden_count:,} more"]
    return prefix + "; ".join(texts)
