"""The report of `sweep`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mdpl.core.analysis_results import PolicyChange, Sweep, SweepPoint
from mdpl.linalg.arrays import Indices, Number
from mdpl.reports.document import Block, Column, Heading, Report, ReportOptions, Table
from mdpl.reports.numbers import (
    encode_json_number,
    encode_json_numbers,
    estimate_noise_level,
    format_bound,
    format_number,
    format_optional_number,
)
from mdpl.reports.policy_maps import build_policy_map_blocks, format_axis_settings
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support.pluralization import format_count

MAX_TRACKED_STATES = 4  # states with their own columns, when no pattern is given
MAX_SWITCHES = 3
MAX_CHANGES = 40
MAX_INTERVALS = 5
MAX_GRID_ROWS, TRUNCATED_GRID_ROW_COUNT = 50, 10


def build_sweep_report(sweep: Sweep, states: str | None = None) -> Report:
    names = [axis.name for axis in sweep.axes]
    has_changes = sweep.caption is None and len(names) == 1
    policy_numbers: Sequence[int | None] = sweep.policy_numbers or [None] * len(sweep.points)

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if sweep.title:
            yield Heading(sweep.title)
        yield f"{sweep.caption or 'Optimal policy'}, as {format_variation(names)}"
        yield from _build_point_blocks(sweep, states, options)
        if has_changes:
            yield from _build_change_blocks(sweep, options)
        elif sweep.policy_numbers:
            yield from build_policy_map_blocks(sweep, options)
        summary = [_format_certification(sweep, options)] if has_changes else []
        error_bound_text = format_bound(max(point.error_bound for point in sweep.points))
        yield "\n".join([*summary, f"Error bound: {error_bound_text}"])

    def build_table(options: ReportOptions) -> Table:
        headers = [*names, "start_value", "policy", "state", "value", "action"]
        headers += [f"metric_{name}" for name in sweep.points[0].metrics]
        chunks = map(build_columns, sweep.points, policy_numbers, strict=True)
        return Table(headers, chunks, options.digits)

    def build_columns(point: SweepPoint, policy_number: int | None) -> list[Column]:
        state_indices = _match_point_states(point, states)
        shared_cells = [*map(float, point.settings), point.start_value, policy_number]
        return [
            *([cell] * len(state_indices) for cell in shared_cells),
            [*point.states.take(state_indices)],
            point.values[state_indices].tolist(),
            [*point.get_selected_actions(state_indices)],
            *([total] * len(state_indices) for total in point.metrics.values()),
        ]

    def build_record(options: ReportOptions) -> dict[str, object]:
        point_records = (
            {
                **({"value": float(point.setting)} if len(names) == 1 else {}),
                "settings": dict(zip(names, map(float, point.settings), strict=True)),
                "policy_number": policy_number,
                **_build_value_record(point, _match_point_states(point, states), options.digits),
            }
            for point, policy_number in zip(sweep.points, policy_numbers, strict=True)
        )
        intervals = ({"low": float(low), "high": float(high)} for low, high in sweep.uncertified)
        return {
            **({"parameter": sweep.parameter} if len(names) == 1 else {}),
            "parameters": names,
            "points": point_records,
            "changes": map(_build_change_record, sweep.changes),
            **({"uncertified": intervals} if has_changes else {}),
        }

    return Report(build_blocks, build_table, build_record)


def format_variation(names: Sequence[str]) -> str:
    *first_names, last_name = names
    if not first_names:
        return f"{last_name} varies"
    return f"{', '.join(first_names)} and {last_name} vary"


def select_tracked_states(sweep: Sweep, pattern: str | None) -> list[str]:
    """Return the names of the states of `sweep` that match `pattern`.

    Without `pattern`, return up to `MAX_TRACKED_STATES` nonterminal states, or an empty list if
    there are more and the sweep has a start value.
    """
    first_point = sweep.points[0]
    if pattern is not None:
        return first_point.states.take(_match_point_states(first_point, pattern))
    nonterminal_states = np.flatnonzero(np.diff(first_point.choice_offsets))
    if len(nonterminal_states) > MAX_TRACKED_STATES and first_point.start_value is not None:
        return []
    return first_point.states.take(nonterminal_states[:MAX_TRACKED_STATES])


def get_state_value(point: SweepPoint, state: str) -> Number | None:
    index = point.states.find_index(state)
    return None if index is None else point.values.item(index)


def _format_breakpoint(change: PolicyChange, sweep_range: float) -> str:
    """Format the breakpoint of `change`: as an interval if wide relative to `sweep_range`."""
    width = change.high - change.low
    if width == 1 or width > 1e-4 * sweep_range:
        return f"{format_number(float(change.low))} to {format_number(float(change.high))}"
    return format_number(float(change.at), max(0, math.floor(-math.log10(width))))


def _build_point_blocks(
    sweep: Sweep, pattern: str | None, options: ReportOptions
) -> Iterator[Block]:
    is_truncated = (
        options.should_truncate and len(sweep.axes) > 1 and len(sweep.points) > MAX_GRID_ROWS
    )
    points = sweep.points[: TRUNCATED_GRID_ROW_COUNT if is_truncated else None]
    value_symbol = "cost" if sweep.direction.is_minimize else "vπ" if sweep.caption else "v*"
    value_columns: dict[str, list[Number | None]] = {}
    if any(point.start_value is not None for point in points):
        header = f"start {TERMINOLOGY[sweep.direction].value_name}"
        value_columns[header] = [point.start_value for point in points]
    columns: dict[str, Column] = dict(value_columns)
    for name in points[0].metrics:  # each has its own unit, and so its own digits
        metric_totals = (point.metrics[name] for point in points)
        columns[f"metric {name}"] = [
            format_optional_number(x, options.digits) for x in metric_totals
        ]
    for state in select_tracked_states(sweep, pattern):
        header = f"{value_symbol}({state})"
        columns[header] = value_columns[header] = [get_state_value(p, state) for p in points]
        if any(actions := [_get_state_action(point, state) for point in points]):
            columns[f"π({state})"] = actions
    if sweep.policy_numbers:
        columns["policy"] = sweep.policy_numbers[: len(points)]
    numbers = np.array(list(value_columns.values()), dtype=float).ravel()
    digits = options.resolve_digits(numbers, noise_level=_estimate_noise_level(sweep))
    setting_columns = [
        list(map(format_axis_settings(axis).get, (point.settings[index] for point in points)))
        for index, axis in enumerate(sweep.axes)
    ]
    headers = [*(axis.name for axis in sweep.axes), *columns]
    yield Table(headers, [[*setting_columns, *columns.values()]], digits)
    if is_truncated:
        point_count = len(sweep.points)
        yield f"The first {len(points)} of {point_count:,} points; --format csv gives them all."


def _estimate_noise_level(sweep: Sweep) -> float:
    values = np.concatenate([point.values for point in sweep.points]).astype(float)
    finite_values = values[np.isfinite(values)]
    return estimate_noise_level(finite_values.min(initial=0), finite_values.max(initial=0))


def _format_certification(sweep: Sweep, options: ReportOptions) -> str:
    if not sweep.uncertified:
        return (
            "Certified: the policy changes nowhere else."
            if sweep.changes
            else "Certified: one policy is optimal throughout."
        )
    displayed_intervals = sweep.uncertified[: options.resolve_limit(MAX_INTERVALS)]
    texts = [f"{float(low):z.8g} to {float(high):z.8g}" for low, high in displayed_intervals]
    if hidden_count := len(sweep.uncertified) - len(displayed_intervals):
        texts.append(f"and {format_count(hidden_count, 'more interval')}")
    return f"Not certified: changes may be missing for {sweep.parameter} from {', '.join(texts)}."


def _build_change_blocks(sweep: Sweep, options: ReportOptions) -> Iterator[Block]:
    if not sweep.changes:
        yield "No change of policy was found."
        return
    max_switches = options.resolve_limit(MAX_SWITCHES)
    sweep_range = float(sweep.points[-1].setting - sweep.points[0].setting)
    displayed_changes = sweep.changes[: options.resolve_limit(MAX_CHANGES)]
    rows = [
        (
            _format_breakpoint(change, sweep_range),
            policy_number,
            _format_switches(change, max_switches),
        )
        for policy_number, change in enumerate(displayed_changes, start=2)
    ]
    yield "The optimal policy changes at:"
    yield Table.from_rows([sweep.parameter, "to policy", "what changes"], rows)
    if len(displayed_changes) < len(sweep.changes):
        yield f"The first {len(rows)} of {len(sweep.changes)}; --format json gives them all."


def _format_switches(change: PolicyChange, max_switches: int | None) -> str:
    switch_texts = [
        f"{state}: {old_action} → {new_action}"
        for state, old_action, new_action in change.switches[:max_switches]
    ]
    if hidden_count := len(change.switches) - len(switch_texts):
        switch_texts.append(f"{hidden_count:,} more")
    return "; ".join(switch_texts)


def _match_point_states(point: SweepPoint, pattern: str | None) -> Indices:
    return np.flatnonzero(point.states.match_patterns("*" if pattern is None else pattern))


def _get_state_action(point: SweepPoint, state: str) -> str | None:
    index = point.states.find_index(state)
    return None if index is None else point.get_selected_actions(np.array([index]))[0]


def _build_value_record(
    point: SweepPoint, states: Indices, digits: int | None
) -> dict[str, object]:
    names = point.states.take(states)
    actions = zip(names, point.get_selected_actions(states), strict=True)
    metrics = {name: encode_json_number(total) for name, total in point.metrics.items()}
    return {
        "start_value": encode_json_number(point.start_value),
        **({"metrics": metrics} if metrics else {}),
        **({"shadow_prices": point.shadow_prices} if point.shadow_prices else {}),
        "error_bound": encode_json_number(point.error_bound),
        "values": dict(zip(names, encode_json_numbers(point.values[states], digits), strict=True)),
        "policy": {name: action for name, action in actions if action is not None},
    }


def _build_change_record(change: PolicyChange) -> dict[str, object]:
    return {
        "at": float(change.at),
        "low": float(change.low),
        "high": float(change.high),
        "switches": [
            dict(zip(("state", "from", "to"), switch, strict=True)) for switch in change.switches
        ],
    }
