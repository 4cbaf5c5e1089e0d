"""Draws paths on a board, and the cells and moves that a slide highlights."""

from collections.abc import Sequence

import numpy as np

from mdpl.figures.canvas import TEXT_Z_ORDER, LineStyle
from mdpl.figures.focus import DIMMED_OPACITY, Focus
from mdpl.figures.grid.board_canvas import SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.scene.colors import replace_alpha
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import Path

OVERLAY_Z_ORDER = TEXT_Z_ORDER + 1
HIGHLIGHT_OFFSET = 0.4 + 0.3j  # from the center of a cell, which holds its value


def draw_path(
    board_canvas: BoardCanvas, states: Sequence[int], line_style: LineStyle, offset: complex = 0
) -> None:
    """Draw a line through the cells of `states`, displaced by `offset`, with an arrowhead."""
    positions = [
        position
        for position in map(board_canvas.board.get_position, states)
        if position is not None
    ]
    points = board_canvas.to_pixels(np.array(positions, dtype=complex) + offset)
    points = points[np.diff(points, prepend=np.nan) != 0]
    if len(points) < 2:
        return
    width = float(np.clip(board_canvas.cell_size / 15, 3, 9))
    direction = (points[-1] - points[-2]) / abs(points[-1] - points[-2])
    head = points[-1] + 3.6 * width * direction * np.array([[0, -1 + 0.5j, -1 - 0.5j]])
    points[-1] -= 3 * width * direction
    line = Path("route", Outline.from_polylines([points]), stroke=line_style.to_stroke(width))
    for path in (line, Path("head", Outline.from_polygons(head), line_style.color)):
        board_canvas.canvas.add_item(path, OVERLAY_Z_ORDER + 1)


def draw_targets(board_canvas: BoardCanvas, focus: Focus) -> None:
    """Dim every cell except those of the targets of `focus`, and draw its paths and moves."""
    board, theme = board_canvas.board, board_canvas.theme
    action_mask = np.isin(board.choices, focus.actions)
    is_target = np.isin(board.states, list(focus.states))
    is_target[board.cell_of_choice[action_mask]] = True
    targets = board.positions[is_target]
    # The reversed squares are holes, by the nonzero winding rule.
    holes = board_canvas.to_pixels(targets[:, None] + SQUARE[::-1])
    overlay = Outline.from_polygons(np.vstack([board_canvas.box.corners, holes]))
    overlay_color = replace_alpha(theme.background, 1 - DIMMED_OPACITY)
    board_canvas.canvas.add_item(Path("overlay", overlay, overlay_color), OVERLAY_Z_ORDER)
    outline = ShapeStyle(edge=theme.change, line_width=3.5, z_order=OVERLAY_Z_ORDER)
    board_canvas.draw_polygons("targets", targets, SQUARE, outline)
    for path in focus.paths:
        draw_path(board_canvas, path, LineStyle(theme.change), HIGHLIGHT_OFFSET)
    move_mask = action_mask & (board.directions != 0)
    directions = board.directions[move_mask]
    tails = board.choice_positions[move_mask] + 0.36 * directions
    style = ShapeStyle(theme.change, theme.background, 1, z_order=OVERLAY_Z_ORDER + 1)
    board_canvas.draw_arrows("path", tails, 0.45 * directions, 0.2, style)
