"""Learning curves by episode or time step, and parameter studies."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter, StrMethodFormatter

from mdpl.core.learned import GREEDY_VALUE, MAX_LINEAR_AXIS_EPISODES, METRICS, Curve, Learned
from mdpl.figures.canvas import Canvas, LegendEntry, LineStyle, create_figure, create_line_styles
from mdpl.figures.charts.parameter_studies import HyperparameterAxis, Series
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Vector
from mdpl.reports.learning_labels import format_entry, format_experiment
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

TIME_AXES = ("episode", "step")
WARMUP_FRACTION = 0.1  # the initial fraction of a curve that may exceed the y limits
DIVERGED_ERROR_RATIO = 2.5  # to the median; a parameter study clips larger errors
MAX_MAGNITUDE = 1e100  # a diverged learner's larger values would overflow the axis
MAX_MARKED_POINTS = 20
MAX_PANEL_COLUMNS = 3


class PlotAxes(NamedTuple):
    x: str  # one of TIME_AXES, or a hyperparameter
    metrics: tuple[str, ...]  # one panel each; empty selects the default


def parse_axes(
    x: str | None, y: str | Iterable[str] | None, parameters: Iterable[str], has_greedy_curve: bool
) -> PlotAxes:
    """Validate the options `x` and `y` for an experiment with the hyperparameters `parameters`."""
    if not isinstance(y, Iterable):
        y = [str(y)] if y else []
    items = y.split(",") if isinstance(y, str) else y
    metrics = tuple(dict.fromkeys(str(item).strip().replace("_", "-") for item in items))
    for metric in metrics:
        if metric not in (*METRICS, GREEDY_VALUE):
            raise create_unknown_value_error("metric", metric, (*METRICS, GREEDY_VALUE))
    if has_greedy_curve and not metrics and x in (None, "step"):
        metrics = (GREEDY_VALUE,)
    x = x or ("step" if GREEDY_VALUE in metrics else "episode")
    if GREEDY_VALUE in metrics and not (has_greedy_curve and x == "step"):
        raise OptionError(
            t"{Option('y', GREEDY_VALUE)} requires {Option('evaluate_every', metavar='N')}"
            t" and {Option('x', 'step')}"
        )
    names = {name.rstrip("_").replace("_", "-"): name.rstrip("_") for name in parameters}
    names = {axis: axis for axis in TIME_AXES} | names
    if (key := str(x).rstrip("_").replace("_", "-")) not in names:
        raise OptionError(
            t"{Option('x', x)} is neither episode, step nor a hyperparameter of this experiment",
            hint=f"choose from {', '.join(names)}",
        )
    return PlotAxes(names[key], metrics)


def build_learning_curves(
    learning: Learned,
    options: FigureOptions,
    x: str | None = None,
    y: str | Iterable[str] | None = None,
) -> Figure:
    """Return a figure of `learning` with a panel per metric in `y`, plotted against `x`."""
    entries, theme = learning.methods, options.colors
    parameters = (name for entry in entries for name in entry.hyperparameters)
    x, metrics = parse_axes(x, y, parameters, learning.greedy_curve is not None)
    metrics = metrics or _choose_metrics(learning)
    parameter_axis = None if x in TIME_AXES else HyperparameterAxis(entries, x)

    def create_series(metric: str) -> list[Series]:
        if parameter_axis:
            return parameter_axis.create_series(metric)
        curves = [entry.curves["bin" if x == "episode" else x, metric] for entry in entries]
        point_count = min(len(curve.x) for curve in curves)  # that every entry has reached
        return [
            Series(format_entry(entry, entries), Curve(*(array[:point_count] for array in curve)))
            for entry, curve in zip(entries, curves, strict=True)
        ]

    def draw_content(canvas: Canvas) -> None:
        row_count = math.ceil(len(metrics) / MAX_PANEL_COLUMNS)
        rows = canvas.content_box.split_rows(row_count, gap=10)
        column_count = math.ceil(len(metrics) / row_count)
        boxes = (box for row in rows for box in row.split_columns(column_count, gap=30))
        legend = []
        for metric, box in zip(metrics, boxes, strict=False):
            axes, series = canvas.add_axes(box), create_series(metric)
            styles = create_line_styles(theme, len(series))
            for (label, curve), style in zip(series, styles, strict=True):
                _draw_curve(axes, curve, style)
                legend.append(LegendEntry(label, theme.text, line_style=style))
            is_return = metric == "return" and (x != "step" or learning.objective.is_average)
            if is_return or metric == GREEDY_VALUE:
                legend += _draw_reference_lines(axes, entries, theme)
            if parameter_axis:
                parameter_axis.configure_axes(axes)
            else:
                _configure_time_axis(axes, x, len(learning.returns))
            _configure_metric_axis(axes, metric, x)
            if x == "step":
                legend += _draw_change_lines(axes, learning, theme)
            axes.set_ylabel(_format_metric(learning, metric, x))
        canvas.draw_legend([*dict.fromkeys(legend), *_create_remarks(learning, x, theme)])

    title = learning.model.annotations.title or "Learning curves"
    return create_figure(title, format_experiment(learning), options, draw_content)


def _choose_metrics(learning: Learned) -> tuple[str, ...]:
    """Return the default metrics of `learning`: the return, and the RMS error if it is known.

    The return is omitted for prediction with a known error, because it has no trend.
    """
    has_error = any(np.isfinite(entry.rms_error).any() for entry in learning)
    has_returns = not has_error or any(
        entry.reference_solution is None or not entry.is_prediction for entry in learning
    )
    return ("return",) * has_returns + ("rms-error",) * has_error


def _format_metric(learning: Learned, metric: str, x: str) -> str:
    terms, is_average = TERMINOLOGY[learning.model.direction], learning.objective.is_average
    step_name, episode_name = f"{terms.reward_name} per step", f"{terms.return_name} of an episode"
    gain_error_name = f"error of the average {terms.reward_name}"
    return {
        "return": step_name if x == "step" or is_average else episode_name,
        "steps": "episodes completed" if x == "step" else "steps per episode",
        "rms-error": gain_error_name if is_average else "RMS error of the state values",
        "optimal-action": "optimal actions" if x == "step" else "optimal first action",
        "cumulative-reward": f"cumulative {terms.reward_name}",
        GREEDY_VALUE: f"true start {terms.value_name} of the greedy policy",
    }[metric]


def _create_remarks(learning: Learned, x: str, theme: Theme) -> list[LegendEntry]:
    remarks = [LegendEntry("95% confidence", theme.muted, term="Bands:")] * (learning.run_count > 1)
    if x not in TIME_AXES:
        remarks.append(LegendEntry("each point is a mean over the episodes", theme.muted))
    elif x == "episode" and len(learning.curves["bin", "return"].x) < len(learning.returns):
        remarks.append(LegendEntry("consecutive episodes are averaged", theme.muted))
    return remarks


def _draw_curve(axes: Axes, curve: Curve, line_style: LineStyle) -> None:
    x, mean, margin = curve
    color, dashes = line_style
    mean = np.where(np.abs(mean) < MAX_MAGNITUDE, mean, np.nan)
    margin = np.where(margin < MAX_MAGNITUDE, margin, np.nan)
    marker = "o" if len(mean) <= MAX_MARKED_POINTS else ""
    axes.plot(x, mean, color=color, linestyle=dashes, marker=marker)
    axes.fill_between(x, mean - margin, mean + margin, color=color, alpha=0.2, linewidth=0)


def _draw_reference_lines(
    axes: Axes, entries: Sequence[Learned], theme: Theme
) -> list[LegendEntry]:
    """Draw the optimal and reference returns of `entries` on `axes`; return legend entries."""
    lines = {}
    for entry in entries:
        if not entry.is_prediction:
            lines[entry.optimal_return] = "optimum", "dashed"
        if entry.reference_solution and entry.reference_solution.subject == "policy":
            description = "true value" if entry.is_prediction else "best ε-soft policy"
            lines.setdefault(entry.reference_return, (description, "dotted"))
    legend = []
    for value, (description, dashes) in lines.items():
        if value is not None and np.isfinite(value):
            axes.axhline(value, color=theme.muted, linewidth=1.25, linestyle=dashes)
            style = LineStyle(theme.muted, dashes)
            legend.append(LegendEntry(description, theme.muted, line_style=style))
    return legend


def _draw_change_lines(axes: Axes, learning: Learned, theme: Theme) -> list[LegendEntry]:
    """Draw a line at each change of the model that the curves reach; return legend entries."""
    change_steps = [step for step in learning.change_steps if step < axes.dataLim.x1]
    for step in change_steps:
        axes.axvline(step, color=theme.muted, linewidth=1.25, linestyle="dashdot")
    style = LineStyle(theme.muted, "dashdot")
    return [LegendEntry("the model changes", theme.muted, line_style=style)] * bool(change_steps)


def _configure_metric_axis(axes: Axes, metric: str, x: str) -> None:
    lines = [np.asarray(line.get_ydata(), dtype=float) for line in axes.lines]
    if metric == "optimal-action":
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif metric == "return" and x in TIME_AXES:
        _clip_warmup_outliers(axes, lines)
    elif metric == "rms-error" and x not in TIME_AXES:
        values = np.concatenate(lines)
        if (errors := values[values > 0]).size:
            max_error = min(errors.max(), DIVERGED_ERROR_RATIO * np.median(errors))
            padding = (max_error - errors.min()) / 10 or max_error / 10
            axes.set_ylim(max(0, errors.min() - padding), max_error + padding)
    elif metric in ("rms-error", "steps"):
        axes.set_ylim(bottom=0)


def _clip_warmup_outliers(axes: Axes, lines: list[Vector]) -> None:
    """Fit the y limits of `axes` to the values of `lines` after the first `WARMUP_FRACTION`."""
    values = np.concatenate([line[int(WARMUP_FRACTION * len(line)) :] for line in lines])
    if values.size and np.isfinite(values).all() and (span := np.ptp(values)):
        y_min, y_max = axes.dataLim.intervaly
        y_min = max(y_min, values.min() - 2 * span)
        y_max = min(y_max, values.max() + 2 * span)
        axes.set_ylim(y_min - span / 20, y_max + span / 20)


def _configure_time_axis(axes: Axes, x: str, episode_count: int) -> None:
    axes.set_xlabel("time step" if x == "step" else x)
    if x == "episode" and episode_count > MAX_LINEAR_AXIS_EPISODES:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.locator_params(axis="x", numticks=5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
