"""The policy map of a sweep over two parameters: a numbered region for each optimal policy."""

import math

import numpy as np
from matplotlib.axis import Axis
from scipy.ndimage import distance_transform_edt

from mdpl.core.analysis_results import Sweep, SweepAxis
from mdpl.figures.canvas import AXES_PADDING, Canvas, create_figure
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.figure import Figure
from mdpl.figures.number_format import format_setting
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import Rect
from mdpl.figures.scene.colors import mix_colors
from mdpl.figures.scene.geometry import Outline, Points
from mdpl.figures.scene.items import Path, Stroke
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.reports.policy_maps import NO_POLICY, build_policy_matrix, describe_policies
from mdpl.support.errors import OptionError, replace_control_characters
from mdpl.support.messages import Option

MAP_WIDTH_FRACTION = 0.56
FILL_OPACITY = 0.4
MAX_TICKS = 6
FONT_SIZE, MIN_FONT_SIZE = 26, 14  # in pixels
LEGEND_FONT_SIZE, LEGEND_ROW_HEIGHT = 23, 64


def format_parameter(name: str) -> str:
    return "γ" if name == "gamma" else replace_control_characters(name)


def build_policy_map(sweep: Sweep, options: FigureOptions) -> Figure:
    if len(sweep.axes) > 2:
        raise OptionError(
            t"a plot shows one or two parameters, got {len(sweep.axes)} in {Option('over')}"
        )
    if sweep.caption is not None:
        raise OptionError(
            t"a plot over two parameters maps the optimal policy, so {Option('policy')}"
            t" is not supported"
        )
    policy_numbers = build_policy_matrix(sweep)[::-1]  # the top row comes first
    x_axis, y_axis = sweep.axes

    def draw_content(canvas: Canvas) -> None:
        box = canvas.content_box
        map_box = box._replace(width=MAP_WIDTH_FRACTION * box.width).inset(*AXES_PADDING)
        axes = canvas.add_axes(map_box, is_padded=False)
        axes.set(xlim=(-0.5, len(x_axis.settings) - 0.5), ylim=(-0.5, len(y_axis.settings) - 0.5))
        axes.grid(visible=False)
        _configure_axis(axes.xaxis, x_axis)
        _configure_axis(axes.yaxis, y_axis)
        _draw_regions(canvas, map_box, policy_numbers)
        legend_box = box.inset(left=map_box.right + 50 - box.left, top=AXES_PADDING[1])
        row_count = int(legend_box.height // LEGEND_ROW_HEIGHT) - 1
        descriptions = describe_policies(sweep, row_count, options.states)
        _draw_policy_list(canvas, legend_box, descriptions, max(sweep.policy_numbers))

    names = " and ".join(format_parameter(axis.name) for axis in sweep.axes)
    subtitle = f"The optimal policy at each point, as {names} vary"
    return create_figure(sweep.title or "Policy map", subtitle, options, draw_content)


def _configure_axis(axis: Axis, parameter: SweepAxis) -> None:
    """Label `axis` with the name and settings of `parameter`, with ticks at cell indices."""
    stride = max(1, math.ceil((len(parameter.settings) - 1) / (MAX_TICKS - 1)))
    tick_labels = list(map(format_setting, parameter.settings[::stride]))
    axis.set_ticks(range(0, len(parameter.settings), stride), tick_labels)
    axis.set_label_text(format_parameter(parameter.name))


def _get_fill(theme: Theme, policy_number: int) -> str:
    return mix_colors(
        theme.series[(policy_number - 1) % len(theme.series)], theme.background, FILL_OPACITY
    )


def _draw_regions(canvas: Canvas, box: Rect, policy_numbers: Indices) -> None:
    height, width = box.height / policy_numbers.shape[0], box.width / policy_numbers.shape[1]

    def to_points(mask: Numbers, *offsets: complex) -> Points:
        rows, columns = np.nonzero(mask)
        cells = (columns + 1j * rows)[:, None] + np.array(offsets)
        return np.asarray(box.top_left + cells.real * width + 1j * cells.imag * height)

    for policy_number in np.setdiff1d(policy_numbers, NO_POLICY).tolist():
        mask = policy_numbers == policy_number
        fill = _get_fill(canvas.theme, policy_number)
        cells = Outline.from_polygons(to_points(mask, 0, 1, 1 + 1j, 1j))
        canvas.add_item(Path("region", cells, fill, Stroke(fill, 1)))
        depths = distance_transform_edt(np.pad(mask, 1), (height, width))[1:-1, 1:-1]
        center_cells = np.argwhere(depths == depths.max())
        row, column = center_cells[len(center_cells) // 2]
        style = TextStyle(min(FONT_SIZE, 0.9 * height), canvas.theme.text, True, "center")
        style = style.shrink_to_fit(str(policy_number), 2 * depths.max() - width)
        if style.size >= MIN_FONT_SIZE:
            x, y = box.left + (column + 0.5) * width, box.top + (row + 0.5) * height
            canvas.draw_text(x, y, str(policy_number), style)
    borders = [
        *to_points(np.diff(policy_numbers, axis=0), 1j, 1 + 1j),
        *to_points(np.diff(policy_numbers, axis=1), 1, 1 + 1j),
    ]
    if borders:
        stroke = Stroke(canvas.theme.text, 2)
        canvas.add_item(Path("border", Outline.from_polylines(borders), stroke=stroke))


def _draw_policy_list(
    canvas: Canvas, box: Rect, descriptions: list[str], policy_count: int
) -> None:
    theme = canvas.theme
    style = TextStyle(LEGEND_FONT_SIZE, theme.text)
    number_style = TextStyle(24, theme.text, True, "center")
    for policy_number, description in enumerate(descriptions, start=1):
        y = box.top + (policy_number - 0.5) * LEGEND_ROW_HEIGHT
        canvas.draw_rectangle(Rect(box.left, y - 19, 48, 38), _get_fill(theme, policy_number))
        canvas.draw_text(box.left + 24, y, str(policy_number), number_style)
        lines = _wrap_description(description, style, box.width - 62)
        for index, line in enumerate(lines):
            offset = 1.2 * LEGEND_FONT_SIZE * (index - (len(lines) - 1) / 2)
            canvas.draw_fitted_text(box.left + 62, y + offset, line, style, box.width - 62)
    if hidden_count := policy_count - len(descriptions):
        y = box.top + (len(descriptions) + 0.5) * LEGEND_ROW_HEIGHT
        canvas.draw_text(
            box.left, y, f"and {hidden_count:,} more", TextStyle(FONT_SIZE, theme.muted)
        )


def _wrap_description(description: str, style: TextStyle, max_width: float) -> list[str]:
    """Return `description` as one line, or as two split at "; " if wider than `max_width`."""
    items = description.split("; ")
    if len(items) == 1 or style.measure_width(description) <= max_width:
        return [description]
    split_index = len(items) // 2
    return ["; ".join(items[:split_index]) + ";", "; ".join(items[split_index:])]
