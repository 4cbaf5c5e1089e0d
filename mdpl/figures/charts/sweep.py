"""The plot of a parameter sweep: value curves, and a strip per state whose policy changes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mdpl.core.analysis_results import Sweep
from mdpl.figures.canvas import (
    AXES_PADDING,
    Canvas,
    LegendEntry,
    LineStyle,
    create_figure,
    create_omission_entries,
)
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.charts.policy_map import build_policy_map, format_parameter
from mdpl.figures.figure import Figure
from mdpl.figures.number_format import format_setting
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import Rect
from mdpl.figures.themes import Theme
from mdpl.reports.grid_tables import ARROWS
from mdpl.reports.sweeps import get_state_value, select_tracked_states

MAX_CURVES, MAX_STRIPS = 7, 9
STRIP_HEIGHT, MAX_NAME_WIDTH = 38, 330  # in pixels
MIN_LABEL_SPACING = 0.065  # between breakpoint labels, as a fraction of the axis

type Strip = list[tuple[float, str]]  # (lowest parameter value, optimal action) per interval


def build_sweep_figure(sweep: Sweep, options: FigureOptions) -> Figure:
    if len(sweep.axes) > 1:
        return build_policy_map(sweep, options)
    states, theme = options.states, options.colors
    quantity = "cost" if sweep.direction.is_minimize else "value"
    label = quantity.capitalize() if sweep.caption else f"Optimal {quantity}"
    parameter = format_parameter(sweep.parameter)
    parameter_values = [float(point.setting) for point in sweep.points]
    plotted_states = select_tracked_states(sweep, states)
    curves: dict[str, Any] = {
        state: [get_state_value(point, state) for point in sweep.points]
        for state in plotted_states[:MAX_CURVES]
    } or {f"Start {quantity}": [point.start_value for point in sweep.points]}
    all_strips = _build_strips(sweep, None if states is None else plotted_states)
    strips = dict(list(all_strips.items())[:MAX_STRIPS])

    def draw_content(canvas: Canvas) -> None:
        name_width = min(max(map(TextStyle(24).measure_width, strips), default=0), MAX_NAME_WIDTH)
        strips_height = STRIP_HEIGHT * len(strips) + 10 * bool(strips)
        left_padding = max(AXES_PADDING[0], name_width + 20)
        box = canvas.content_box.inset(left_padding, 45, 20, 90 + strips_height)
        axes = canvas.add_axes(box, is_padded=False)
        entries = canvas.plot_series(axes, parameter_values, curves)
        axes.set(xlabel=parameter, ylabel=label)
        axes.margins(x=0.01)
        axes.grid(axis="x", visible=False)
        _draw_breakpoints(axes, sweep, theme)
        _draw_strips(canvas, box._replace(top=box.bottom + 100), axes.get_xlim(), strips)
        entries += _list_change_entries(sweep, theme)
        entries += create_omission_entries(len(plotted_states) - MAX_CURVES, "more curve", theme)
        entries += create_omission_entries(
            len(all_strips) - MAX_STRIPS, "more changing state", theme
        )
        canvas.draw_legend(entries)

    subtitle = f"{sweep.caption or f'{label} and actions'}, as {parameter} varies"
    return create_figure(sweep.title or label, subtitle, options, draw_content)


def _list_change_entries(sweep: Sweep, theme: Theme) -> Iterator[LegendEntry]:
    if sweep.changes:
        dashed_style = LineStyle(theme.line, "dashed")
        yield LegendEntry("the policy changes", theme.muted, line_style=dashed_style)
    elif sweep.caption is None:
        yield LegendEntry("no change of policy was found", theme.muted)
    if sweep.uncertified:
        yield LegendEntry("not certified", theme.muted, patch_color=theme.terminal_fill)


def _build_strips(sweep: Sweep, requested_states: Sequence[str] | None) -> dict[str, Strip]:
    """Return a strip for each of `requested_states` (None: all) whose action changes in `sweep`.

    The states with the most changes come first.
    """
    strips: dict[str, Strip] = defaultdict(list)
    for change in sweep.changes:
        for state, previous_action, next_action in change.switches:
            if not strips[state]:
                strips[state].append((-np.inf, previous_action))
            strips[state].append((float(change.at), next_action))
    states = strips.keys() & (strips.keys() if requested_states is None else requested_states)
    return {
        state: strips[state]
        for state in sorted(states, key=lambda name: (-len(strips[name]), name))
    }


def _draw_strips(
    canvas: Canvas, box: Rect, x_limits: tuple[float, float], strips: Mapping[str, Strip]
) -> None:
    theme = canvas.theme
    name_style = TextStyle(24, theme.text, align="right")
    label_style = TextStyle(24, theme.text, align="center")
    for row_index, (state, strip) in enumerate(strips.items()):
        y = box.top + (row_index + 0.5) * STRIP_HEIGHT
        canvas.draw_fitted_text(box.left - 14, y, state, name_style, MAX_NAME_WIDTH)
        edges = np.interp([*(start for start, _ in strip), np.inf], x_limits, (box.left, box.right))
        for interval_index, (left, right) in enumerate(pairwise(edges)):
            action = strip[interval_index][1]
            max_width = right - left - 4
            fill = theme.accent_fill if interval_index % 2 else theme.value_fill
            segment = Rect(left, y - STRIP_HEIGHT / 2 + 2, right - left, STRIP_HEIGHT - 4)
            canvas.draw_rectangle(segment, fill)
            if label_style.measure_width(action) > max_width:
                action = ARROWS.get(action, action)
            canvas.draw_fitted_text((left + right) / 2, y, action, label_style, max_width)


def _draw_breakpoints(axes: Axes, sweep: Sweep, theme: Theme) -> None:
    x_min, x_max = axes.get_xlim()
    min_spacing = MIN_LABEL_SPACING * (x_max - x_min)
    tick_positions: list[float] = []
    for position in (float(change.at) for change in sweep.changes):
        axes.axvline(position, color=theme.line, linestyle="--", linewidth=0.9, zorder=1)
        if not tick_positions or position - tick_positions[-1] > min_spacing:
            tick_positions.append(position)
    for start, end in sweep.uncertified:
        axes.axvspan(float(start), float(end), color=theme.terminal_fill, linewidth=0, zorder=0)
    axes.set_xlim(x_min, x_max)
    tick_labels = [format_setting(float(f"{position:.3g}")) for position in tick_positions]
    axes.secondary_xaxis("top").set_xticks(tick_positions, tick_labels)
