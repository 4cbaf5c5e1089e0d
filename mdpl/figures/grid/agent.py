"""Draws a learner's current transition and its episode's trajectory."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mdpl.core.results import Frame, Update, Valuation
from mdpl.figures.canvas import LegendEntry, LineStyle
from mdpl.figures.grid.board import Board
from mdpl.figures.grid.board_canvas import SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.grid.terrain import find_start_positions
from mdpl.figures.scene.colors import replace_alpha
from mdpl.figures.themes import Theme

PATH_OPACITY = 0.22


def draw_transition(board_canvas: BoardCanvas, update: Update) -> None:
    """Outline the state (solid) and next state (dashed) of `update`, joined by an arrow."""
    board = board_canvas.board
    theme = board_canvas.theme
    line_width = max(2.5, min(board_canvas.cell_size / 22, 8))
    for kind, state in (("next", update.next_state), ("agent", update.state)):
        style = ShapeStyle(edge=theme.change, line_width=line_width, is_dashed=kind == "next")
        board_canvas.draw_polygons(kind, board.positions[board.states == state], SQUARE, style)
    for position, next_position in _find_segments(board, (update.state, update.next_state)):
        if abs(direction := next_position - position) == 1:
            offset = 0.33j if direction.real else 0.33  # avoids the value and the corner letter
            tails = np.array([position + 0.33 * direction + offset])
            style = ShapeStyle(theme.change, theme.background, 1)
            board_canvas.draw_arrows("path", tails, np.array([0.34 * direction]), 0.16, style)


def draw_trajectory(board_canvas: BoardCanvas, path: Sequence[int]) -> None:
    """Draw the states of `path` as a translucent line, omitting jumps back to a start state."""
    starts = find_start_positions(board_canvas.board)
    color = replace_alpha(board_canvas.theme.change, PATH_OPACITY)
    segments = [
        (start, end)
        for start, end in _find_segments(board_canvas.board, path)
        if abs(end - start) == 1 or end not in starts
    ]
    line_width = min(4 + 0.15 * board_canvas.cell_size, 30)
    board_canvas.draw_lines("path", np.array(segments), color, line_width)


def _find_segments(board: Board, path: Sequence[int]) -> list[tuple[complex, complex]]:
    """Return the distinct (start, end) positions of the steps of `path`; empty without moves."""
    if not board.has_moves:
        return []
    position_of = {state: board.get_position(state) for state in set(path)}
    segments = dict.fromkeys(pairwise(map(position_of.get, path)))
    return [
        (start, end)
        for start, end in segments
        if start is not None and end is not None and start != end
    ]


def build_agent_entries(
    board: Board, frames: Sequence[Valuation], theme: Theme
) -> list[LegendEntry]:
    step_frames = [frame for frame in frames if isinstance(frame, Frame)]
    if any(frame.update for frame in step_frames):
        solid_style = LineStyle(theme.change)
        dashed_style = LineStyle(theme.change, "dashed")
        return [
            LegendEntry("from", theme.change, line_style=solid_style),
            LegendEntry("to", theme.change, line_style=dashed_style),
        ]
    if board.has_moves and any(frame.path for frame in step_frames):
        color = replace_alpha(theme.change, PATH_OPACITY)
        return [LegendEntry("the episode’s path", theme.muted, color)]
    return []
