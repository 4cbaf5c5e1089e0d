"""Draws the heading, tick labels and axis titles of a board."""

import math

import numpy as np

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.grid.board_canvas import BoardCanvas
from mdpl.figures.grid.layout import HEADING_WIDTH, TICK_FONT_SIZE, TICK_HEIGHT, measure_tick_width
from mdpl.figures.parameter_axes import ParameterAxis


def draw_axes(board_canvas: BoardCanvas, heading: str) -> None:
    box = board_canvas.box
    style = TextStyle(30, board_canvas.theme.text, is_bold=True, align="center")
    center_x = box.left + box.width / 2
    max_width = max(box.width, HEADING_WIDTH)
    board_canvas.canvas.draw_fitted_text(center_x, box.top - 28, heading, style, max_width)
    if board_canvas.board.has_ticks:
        _draw_row_ticks(board_canvas)
        _draw_column_ticks(board_canvas)
    _draw_axis_titles(board_canvas)


def _draw_row_ticks(board_canvas: BoardCanvas) -> None:
    axis, box, canvas = board_canvas.board.row_axis, board_canvas.box, board_canvas.canvas
    style = TextStyle(TICK_FONT_SIZE, canvas.theme.muted, align="right")
    max_width = measure_tick_width(board_canvas.board)
    for tick_index in _select_ticks(axis, board_canvas.cell_height, 1.25 * TICK_FONT_SIZE):
        y = box.top + (tick_index + 0.5) * board_canvas.cell_height
        canvas.draw_fitted_text(box.left - 12, y, axis.format_tick(tick_index), style, max_width)


def _draw_column_ticks(board_canvas: BoardCanvas) -> None:
    axis, box, canvas = board_canvas.board.column_axis, board_canvas.box, board_canvas.canvas
    style = TextStyle(TICK_FONT_SIZE, canvas.theme.muted, align="center")
    min_spacing = max(style.measure_width(axis.format_tick(index)) for index in (0, -1)) + 16
    max_width = board_canvas.cell_width - 6 if axis.symbols else math.inf
    for tick_index in _select_ticks(axis, board_canvas.cell_width, min_spacing):
        x = box.left + (tick_index + 0.5) * board_canvas.cell_width
        canvas.draw_fitted_text(x, box.bottom + 21, axis.format_tick(tick_index), style, max_width)


def _draw_axis_titles(board_canvas: BoardCanvas) -> None:
    board, box, canvas = board_canvas.board, board_canvas.box, board_canvas.canvas
    style = TextStyle(26, canvas.theme.text, align="center")
    x = box.left + box.width / 2
    y = box.bottom + TICK_HEIGHT + 22
    canvas.draw_fitted_text(x, y, board.column_axis.name, style, box.width)
    if name := style.truncate_text(board.row_axis.name, box.height + 80):
        x = box.left - measure_tick_width(board) - 36
        y = box.top + box.height / 2
        angle = 90 if len(name) > 1 else 0  # a single rotated letter is ambiguous
        canvas.draw_text(x, y, name, style, angle)


def _select_ticks(axis: ParameterAxis, pitch: float, min_spacing: float) -> list[int]:
    """Return tick indices at least `min_spacing` pixels apart, preferring round values."""
    if pitch >= min_spacing or (axis.symbols and pitch >= 0.7 * TICK_FONT_SIZE):
        return list(range(len(axis)))
    strides = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    stride = next(stride for stride in strides if stride * pitch >= 1.3 * min_spacing)
    first_index = int(np.argmax(axis.ticks[:stride] % stride == 0))
    return list(range(first_index, len(axis), stride))
