"""The plot of one quantity of a sweep against another, such as cost against health."""

from itertools import groupby

import numpy as np

from mdpl.core.analysis_results import Sweep
from mdpl.figures.canvas import Canvas, LegendEntry, create_figure
from mdpl.figures.charts.policy_map import format_parameter
from mdpl.figures.figure import Figure
from mdpl.figures.number_format import format_setting
from mdpl.figures.options import FigureOptions
from mdpl.linalg.arrays import Vector
from mdpl.reports.sweeps import format_variation
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

MIN_LABEL_SPACING = 0.1  # between labeled points, as a fraction of the axes


def build_tradeoff_figure(
    sweep: Sweep, options: FigureOptions, x: str | None, y: str | None
) -> Figure:
    """Plot `y` (default: the start value) against `x` (default: the parameter)."""
    if len(sweep.axes) > 1:
        raise OptionError(
            t"{Option('x' if x else 'y')} requires a sweep over one parameter,"
            t" got {len(sweep.axes)} in {Option('over')}"
        )
    x_name = x or sweep.parameter
    y_name = y or "value"
    theme = options.colors
    x_values, y_values = _get_quantity(sweep, x_name), _get_quantity(sweep, y_name)
    parameter = format_parameter(sweep.parameter)
    axis_titles = {sweep.parameter: parameter}
    axis_titles["value"] = "Start cost" if sweep.direction.is_minimize else "Start value"
    axis_titles |= {name: name for name in sweep.points[0].metrics}

    def draw_content(canvas: Canvas) -> None:
        axes = canvas.add_axes()
        axes.plot(x_values, y_values, color=theme.series[0], marker="o", ms=6)
        axes.set(xlabel=axis_titles[x_name], ylabel=axis_titles[y_name])
        axes.margins(0.1)
        if sweep.parameter not in (x_name, y_name):
            is_increasing = np.nansum(np.diff(x_values) * np.diff(y_values)) > 0
            offset = 6, -14 if is_increasing else 6
            for point_index, text in _select_point_labels(sweep, x_values, y_values):
                axes.annotate(
                    text,
                    (x_values[point_index], y_values[point_index]),
                    offset,
                    textcoords="offset points",
                    c=theme.muted,
                )
            canvas.draw_legend([LegendEntry(f"at each point: {parameter}", theme.muted)])

    subtitle = f"{sweep.caption or 'Optimal policy'}, as {format_variation([parameter])}"
    title = sweep.title or f"{axis_titles[y_name]} against {axis_titles[x_name]}"
    return create_figure(title, subtitle, options, draw_content)


def _get_quantity(sweep: Sweep, name: str) -> Vector:
    points = sweep.points
    columns = {
        "value": [point.start_value for point in points],
        sweep.parameter: [point.setting for point in points],
        **{key: [point.metrics[key] for point in points] for key in points[0].metrics},
    }
    if name not in columns:
        raise create_unknown_value_error("quantity", name, columns)
    values = np.array(columns[name], dtype=float)
    if not np.isfinite(values).any():
        raise OptionError(
            f"cannot plot quantity `{name}`: it has no finite value at any point of the sweep",
            hint="it is evaluated under the initial distribution, which `start` declares",
        )
    return np.where(np.isfinite(values), values, np.nan)


def _select_point_labels(sweep: Sweep, x_values: Vector, y_values: Vector) -> list[tuple[int, str]]:
    """Return (point index, label) for points of `sweep` that are over `MIN_LABEL_SPACING` apart.

    `x_values` and `y_values` are the coordinates. Coincident points share a label with their
    setting range.
    """
    x, y = (value / (np.nanmax(value) - np.nanmin(value) or 1) for value in (x_values, y_values))
    positions = np.round(x + 1j * y, 5)
    point_labels = list[tuple[int, str]]()
    for position, group in groupby(np.flatnonzero(np.isfinite(positions)), positions.item):
        point_indices = list(map(int, group))
        if all(abs(position - positions[index]) > MIN_LABEL_SPACING for index, _ in point_labels):
            endpoint_settings = dict.fromkeys(
                sweep.points[i].setting for i in (point_indices[0], point_indices[-1])
            )
            point_labels.append(
                (point_indices[0], " to ".join(map(format_setting, endpoint_settings)))
            )
    return point_labels
