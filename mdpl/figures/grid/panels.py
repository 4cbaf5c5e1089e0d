"""Draws a panel of a board: state values, action values or the policy."""

import numpy as np

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.grid.board_canvas import BoardCanvas
from mdpl.figures.grid.color_scales import get_infinity_color
from mdpl.figures.grid.layout import Panel
from mdpl.figures.grid.policy import draw_policy_arrowheads, draw_policy_arrows, draw_policy_map
from mdpl.figures.grid.styles import GridStyles
from mdpl.figures.grid.triangles import draw_triangles
from mdpl.figures.number_format import format_terminal_value
from mdpl.figures.scene.geometry import Points
from mdpl.linalg.arrays import Numbers
from mdpl.reports.frames import get_update

PART_OF_PANEL = {
    "values": "v",
    "triangles": "q",
    "action": "q",
    "policy": "policy",
    "map": "states",
}


def draw_panel(board_canvas: BoardCanvas, panel: Panel, styles: GridStyles, index: int) -> None:
    board, canvas = board_canvas.board, board_canvas.canvas
    if panel.kind in ("policy", "map") or canvas.focus.unrevealed_parts:
        board_canvas.fill_cells("cells", board.positions[~board.terminal_mask])
    with canvas.draw_part(PART_OF_PANEL[panel.kind]):
        if panel.kind == "values":
            _draw_values(board_canvas, styles, index, panel.has_policy)
        elif panel.kind == "triangles":
            draw_triangles(board_canvas, styles, index, panel.has_policy)
        elif panel.kind == "action":
            _draw_action_values(board_canvas, styles, index, panel.action)
        elif panel.kind == "policy" and styles.has_arrows:
            draw_policy_arrows(board_canvas, styles.frame_data, index)
        elif panel.kind == "policy":
            draw_policy_map(board_canvas, styles.frame_data, index, styles.palette)


def _draw_values(
    board_canvas: BoardCanvas, styles: GridStyles, index: int, has_policy: bool
) -> None:
    board, frame_data, theme = board_canvas.board, styles.frame_data, board_canvas.theme
    positions, states = board.positions[~board.terminal_mask], board.states[~board.terminal_mask]
    _draw_heatmap(board_canvas, styles, positions, frame_data.get_values(index)[states])
    update = get_update(frame_data.frames[index])
    if update and update.choice is None and frame_data.is_marked_as_changed(update):
        board_canvas.fill_cells("updated", positions[states == update.state], theme.change_fill)
    is_questioned = np.isin(states, list(frame_data.focuses[index].questioned_states))
    board_canvas.fill_cells("questioned", positions[is_questioned], theme.change_fill)
    if styles.value_writer:
        styles.value_writer.draw_numbers(board_canvas, index, positions, states)
        style = TextStyle(styles.value_writer.fitted_format.font_size, theme.text, align="center")
        for cell in np.flatnonzero(board.terminal_mask & styles.has_terminal_zeros(index)):
            text = format_terminal_value(frame_data.frames[index], board.states[cell])
            board_canvas.draw_text(board.positions[cell], text, style)
    if has_policy:
        has_blank_fields = frame_data.options.blank and board_canvas.cell_size > 60
        is_center_occupied = bool(styles.value_writer) or has_blank_fields
        draw_policy = draw_policy_arrowheads if is_center_occupied else draw_policy_arrows
        with board_canvas.canvas.draw_part("policy"):
            draw_policy(board_canvas, frame_data, index)


def _draw_action_values(
    board_canvas: BoardCanvas, styles: GridStyles, index: int, action: int
) -> None:
    board = board_canvas.board
    choice_mask = board.actions == action
    positions, choices = board.choice_positions[choice_mask], board.choices[choice_mask]
    q = styles.frame_data.get_action_values(index)[choices]
    _draw_heatmap(board_canvas, styles, positions, q)
    if styles.action_value_writer:
        styles.action_value_writer.draw_numbers(board_canvas, index, positions, choices)


def _draw_heatmap(
    board_canvas: BoardCanvas, styles: GridStyles, positions: Points, numbers: Numbers
) -> None:
    if not styles.heatmap_kinds:
        board_canvas.fill_cells("cells", positions)
        return
    board_canvas.fill_cells("heat", positions, styles.color_scale(numbers))
    for infinity in (np.inf, -np.inf):
        color = get_infinity_color(board_canvas.theme, infinity)
        board_canvas.fill_cells("infinite", positions[numbers == infinity], color)
