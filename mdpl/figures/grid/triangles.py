"""Draws action values: a triangle per move, and a horizontal strip per other action."""

import numpy as np

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid.board import Board
from mdpl.figures.grid.board_canvas import SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.grid.layout import MIN_TRIANGLE_CELL_SIZE
from mdpl.figures.grid.styles import GridStyles
from mdpl.figures.scene.geometry import Points
from mdpl.linalg.arrays import Mask, Numbers
from mdpl.reports.frames import get_update

TRIANGLE = np.array([0, 0.5 - 0.5j, 0.5 + 0.5j])  # for the move right; others are rotations


def draw_triangles(
    board_canvas: BoardCanvas, styles: GridStyles, index: int, has_policy: bool
) -> None:
    board, frame_data, theme = board_canvas.board, styles.frame_data, board_canvas.theme
    positions, fill = board.choice_positions, None
    outlines, centers = _partition_cells(board)
    if "triangles" in styles.heatmap_kinds:
        fill = styles.color_scale(frame_data.get_action_values(index)[board.choices])
    style = ShapeStyle(fill, theme.line, board_canvas.cell_size / 250)
    board_canvas.draw_polygons("q", positions, outlines, style)
    board_canvas.fill_cells("cells", board.positions[~board.terminal_mask])
    greedy_mask = _select_greedy_choices(board, frame_data, index) & has_policy
    greedy_mask &= "policy" not in board_canvas.canvas.focus.unrevealed_parts
    line_width = max(1, board_canvas.cell_size / 70)
    style = ShapeStyle(theme.accent_fill, theme.accent, line_width)
    board_canvas.draw_polygons("greedy", positions[greedy_mask], outlines[greedy_mask], style)
    if update := get_update(frame_data.frames[index]):
        update_mask = board.choices == update.choice
        update_fill = theme.change_fill if frame_data.is_marked_as_changed(update) else None
        style = ShapeStyle(update_fill, theme.change, line_width)
        board_canvas.draw_polygons("updated", positions[update_mask], outlines[update_mask], style)
    if writer := styles.action_value_writer:
        writer.draw_numbers(board_canvas, index, positions + centers, board.choices, greedy_mask)
    if board_canvas.cell_size >= MIN_TRIANGLE_CELL_SIZE:
        _draw_strip_names(board_canvas, positions + centers)


def _select_greedy_choices(board: Board, frame_data: FrameData, index: int) -> Mask:
    """Return the mask of the greedy choices of `board` in frame `index`.

    In a deck, exclude states whose q are all tied and unchanged since the first frame.
    """
    frame, first_frame = frame_data.frames[index], frame_data.frames[0]
    is_hidden = frame_data.options.blank or frame_data.options.hide
    greedy_mask = frame.greedy[board.choices] & (not is_hidden)
    if not frame_data.is_deck:
        return greedy_mask
    is_informative = ~greedy_mask | (frame.q[board.choices] != first_frame.q[board.choices])
    informative_counts = np.bincount(board.cell_of_choice, is_informative)
    return greedy_mask & (informative_counts[board.cell_of_choice] > 0)


def _draw_strip_names(board_canvas: BoardCanvas, centers: Points) -> None:
    board, color = board_canvas.board, board_canvas.theme.muted
    style = TextStyle(min(0.14 * board_canvas.cell_size, 28), color, align="center")
    is_labeled = np.bincount(board.cell_of_choice)[board.cell_of_choice] <= 2
    for index in np.flatnonzero((board.directions == 0) & is_labeled).tolist():
        board_canvas.draw_name(centers[index] + 0.15j, board.get_action_name(index), style)


def _partition_cells(board: Board) -> tuple[Numbers, Numbers]:
    """Return the polygon and label position of each choice of `board`, relative to its cell."""
    directions = board.directions
    triangles = np.append(TRIANGLE, 0) * directions[:, None]
    choice_counts = np.bincount(board.cell_of_choice)[board.cell_of_choice]
    first_choices = board.model.tensors.choice_offsets[board.states]
    local_indices = board.choices - first_choices[board.cell_of_choice]
    centers = 1j * ((local_indices + 0.5) / choice_counts - 0.5)
    strips = SQUARE.real + 1j * SQUARE.imag / choice_counts[:, None] + centers[:, None]
    label_offsets = 0.29 * directions.real + 0.345j * directions.imag
    outlines = np.where(directions[:, None] != 0, triangles, strips)
    return outlines, np.where(directions != 0, label_offsets, centers)
