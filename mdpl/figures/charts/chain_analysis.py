"""The plot of `analyze`: the cohort trace, and the distribution function of the return."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdpl.core.chain_analysis import Analysis, ReturnRisk
from mdpl.core.model import Model
from mdpl.figures.canvas import (
    Canvas,
    LegendEntry,
    LineStyle,
    create_figure,
    create_omission_entries,
)
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.themes import Theme
from mdpl.reports.chain_analysis import format_return_name, format_subject, select_trace

MAX_CURVES = 7
MAX_MARKED_STEPS = 30
CDF_POINT_COUNT = 1_000


def build_analysis_figure(analysis: Analysis, options: FigureOptions) -> Figure:
    theme, risk = options.colors, analysis.risk
    trace, omitted_states = select_trace(analysis, options.states, MAX_CURVES)

    def draw_content(canvas: Canvas) -> None:
        boxes = canvas.content_box.split_columns(1 if risk is None else 2, gap=30)
        axes = canvas.add_axes(boxes[0])
        time_steps = range(len(analysis.transient))
        series = {_format_name(analysis.model, name): trace[name] for name in trace}
        entries = canvas.plot_series(
            axes, time_steps, series, "o" * (len(time_steps) <= MAX_MARKED_STEPS)
        )
        entries += create_omission_entries(len(omitted_states), "more state", theme)
        axes.set(xlabel="step", ylabel="Probability of the state")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        if risk is not None:
            axes = canvas.add_axes(boxes[1])
            name = format_return_name(analysis)
            _draw_cdf(axes, risk, theme)
            axes.axvline(analysis.return_mean, color=theme.muted, linewidth=1.25, ls="dashed")
            axes.set(xlabel=name, ylabel="Cumulative probability")
            dashed_style = LineStyle(theme.muted, "dashed")
            entries.append(LegendEntry(f"mean {name}", theme.muted, line_style=dashed_style))
        canvas.draw_legend(entries)

    title = analysis.model.annotations.title or "Markov chain"
    return create_figure(title, format_subject(analysis), options, draw_content)


def _format_name(model: Model, name: str) -> str:
    mask = model.opponent_mask
    return f"{name} (opponent)" if mask is not None and mask[model.states.get_index(name)] else name


def _draw_cdf(axes: Axes, risk: ReturnRisk, theme: Theme) -> None:
    """Plot the CDF of the return in `risk` on `axes`, at up to `CDF_POINT_COUNT` quantiles."""
    cdf = np.cumsum(risk.probabilities)
    levels = (np.arange(CDF_POINT_COUNT) + 0.5) / CDF_POINT_COUNT
    returns = np.unique(risk.returns[np.searchsorted(cdf, levels)])
    heights = cdf[np.searchsorted(risk.returns, returns, "right") - 1]
    margin = 0.05 * (np.ptp(returns) or abs(returns[0]) or 1)
    x = [returns[0] - margin, *returns, returns[-1] + margin]
    axes.step(x, [0, *heights, heights[-1]], where="post", color=theme.text)
