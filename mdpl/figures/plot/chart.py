"""Drawing primitives for one matplotlib `Axes`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mdpl.figures.axes_recorder import MAX_VECTOR_MARKERS
from mdpl.figures.canvas import Canvas
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.number_format import compute_finite_range
from mdpl.figures.page import Rect
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.support.errors import replace_control_characters

TICK_STYLE = TextStyle(24)
MAX_LINE_MARKERS = 120  # a line with more points has no markers
INFINITY_MARKERS = {np.inf: "^", -np.inf: "v"}  # matplotlib marker codes


@dataclass(frozen=True)
class Chart:
    canvas: Canvas
    axes: Axes
    box: Rect  # the plot area, excluding tick labels
    marker_size: float

    def set_y_range(
        self, columns: Sequence[Numbers], headroom: float = 0.07
    ) -> tuple[float, float]:
        """Fit the y axis to `columns`, and return the y coordinates for −∞ and ∞."""
        y_min, y_max = compute_finite_range(columns)
        span = y_max - y_min if y_max - y_min > 1e-6 * abs(y_max) else max(abs(y_max), 1)
        y_min -= 0.2 * span * any((column == -np.inf).any() for column in columns)
        y_max += 0.2 * span * any((column == np.inf).any() for column in columns)
        self.axes.set_ylim(y_min - 0.07 * span, y_max + headroom * span)
        self.axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        self.axes.yaxis.set_major_formatter(FuncFormatter(_format_tick))
        return y_min, y_max

    def draw_line(self, x: Vector, y: Vector, color: str, dashes: str = "solid") -> None:
        marker = "o" if len(x) <= MAX_LINE_MARKERS else ""
        self.axes.plot(x, y, color=color, ls=dashes, marker=marker, ms=0.85 * self.marker_size)

    def draw_markers(
        self, x: Vector, y: Vector, marker: str, fill: str, edge_color: str | None = None
    ) -> None:
        """Draw markers at (`x`, `y`); above `MAX_VECTOR_MARKERS`, at most one per pixel."""
        if len(x) > MAX_VECTOR_MARKERS:
            pixel_x, pixel_y = np.nan_to_num(self.to_pixels(x, y)).round().T
            unique_indices = np.unique(pixel_x * 1e5 + pixel_y, return_index=True)[1]
            x, y = x[unique_indices], y[unique_indices]
        if len(x):
            marker_size, edge_color = self.marker_size, edge_color or fill
            self.axes.plot(
                x, y, marker, ms=marker_size, mfc=fill, mec=edge_color, zorder=3, clip_on=False
            )

    def draw_weighted_markers(
        self, x: Vector, y: Vector, weights: Vector, marker: str, fill: str
    ) -> None:
        """Draw markers with areas proportional to `weights`, which are at most 1."""
        scales = np.sqrt(weights).round(1).clip(0.2)
        for scale in np.unique(scales):
            chart = replace(self, marker_size=scale * self.marker_size)
            chart.draw_markers(x[scales == scale], y[scales == scale], marker, fill)

    def to_pixels(self, x: Vector, y: Vector) -> Vector:
        transform = self.axes.transData - self.canvas.axes_recorder.pixel_transform
        return transform.transform(np.column_stack([x, y]))


def configure_ticks(
    axis: Axis, tick_labels: Sequence[str] | None, max_count: int, max_width: float
) -> None:
    """Set up to `max_count` ticks: at integers, or at `tick_labels` truncated to `max_width`."""
    if tick_labels is None:
        locator = MaxNLocator(max_count, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        axis.set_major_locator(locator)
        axis.set_major_formatter(FuncFormatter(_format_tick))
    else:
        tick_indices = range(0, len(tick_labels), -(-len(tick_labels) // max_count))
        texts = (replace_control_characters(tick_labels[index]) for index in tick_indices)
        axis.set_ticks(tick_indices, [TICK_STYLE.truncate_text(text, max_width) for text in texts])


def _format_tick(number: float, position: int) -> str:
    return f"{number:z.8g}".replace("-", "−")
