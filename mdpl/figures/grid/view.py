"""The grid view: validates its options and composes boards, panels and the legend."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Frame, Valuation
from mdpl.figures import figure
from mdpl.figures.canvas import Canvas
from mdpl.figures.frame_data import FrameData, is_planning_sheet
from mdpl.figures.grid import agent, terrain
from mdpl.figures.grid.axes import draw_axes
from mdpl.figures.grid.board import Board, build_boards
from mdpl.figures.grid.board_canvas import SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.grid.layout import MAX_ACTION_PANELS, Panel, find_available_actions, select_layout
from mdpl.figures.grid.legend import Legend
from mdpl.figures.grid.panels import draw_panel
from mdpl.figures.grid.paths import draw_targets
from mdpl.figures.grid.styles import GridStyles
from mdpl.figures.options import FigureOptions
from mdpl.figures.slide import Slide, SlideBuilder
from mdpl.reports.frames import get_update
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option
lazy from mdpl.figures.grid.dynamics import describe_dynamics

FORMATS = figure.FORMATS
OPTIONS = frozenset({"highlight", "hide", "reveal"})
MAX_TRIANGLE_CELLS = 2_500


def validate_options(model: Model, options: FigureOptions) -> None:
    boards = build_boards(model, options)
    if "q" not in (options.parts or ()):
        return
    if not all(board.has_triangles for board in boards):
        if (panel_count := len(find_available_actions(boards)) * len(boards)) > MAX_ACTION_PANELS:
            raise OptionError(
                f"showing q requires {panel_count:,} boards, one per action;"
                f" the limit is {MAX_ACTION_PANELS}",
                hint=t"show one state's q with {Option('around', metavar='STATE')},"
                t" or a slice with {Option('states', metavar='PATTERN')}",
            )
    elif (cell_count := sum(len(board.states) for board in boards)) > MAX_TRIANGLE_CELLS:
        raise OptionError(
            f"cannot show q on {cell_count:,} cells; the limit is {MAX_TRIANGLE_CELLS:,}",
            hint=t"omit q, as in {Option('show', 'v,policy')}",
        )


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    boards = build_boards(frames[0].model, options)
    requested_parts = {*(options.parts or ()), *options.highlighted_parts}
    has_list = is_planning_sheet(frames, options) or "probabilities" in requested_parts
    has_rules = has_list or "actions" in requested_parts
    remarks, explained_choices = describe_dynamics(boards[0]) if has_rules else ([], [])
    choice_count = frames[0].model.tensors.choice_count
    listed_choices = np.setdiff1d(np.arange(choice_count), explained_choices) if has_list else None
    states = np.concatenate([board.states for board in boards])
    frame_data = FrameData(frames, options, states, remarks, listed_choices)
    styles = GridStyles(frame_data, boards, select_layout(frame_data, boards))
    legend = Legend(styles)

    def build_slide(index: int) -> Slide:
        slide = frame_data.build_slide(index, partial(_draw_frame, styles, legend, index))
        return replace(slide, is_legend_essential=legend.is_essential)

    return [partial(build_slide, index) for index in range(len(frames))]


def _draw_frame(styles: GridStyles, legend: Legend, index: int, canvas: Canvas) -> None:
    frame, placements = styles.frame_data.frames[index], styles.layout.placements
    canvas.focus = focus = styles.frame_data.focuses[index]
    for board, panel, box in placements:
        board_canvas = BoardCanvas(canvas, board, box)
        draw_panel(board_canvas, panel, styles, index)
        terrain.draw_terrain(board_canvas)
        terrain.draw_opponent_markers(board_canvas)
        has_zeros = panel.kind == "values" and styles.has_terminal_zeros(index)
        terrain.draw_letters(board_canvas, legend.tiles, has_zeros)
        draw_axes(board_canvas, _format_heading(styles.frame_data, board, panel, index))
        if focus.has_targets:
            draw_targets(board_canvas, focus)
        if update := get_update(frame):
            agent.draw_transition(board_canvas, update)
        elif isinstance(frame, Frame) and panel == placements[-1][1]:
            agent.draw_trajectory(board_canvas, frame.path)
        if styles.frame_data.options.has_state_regions:
            for state, position in zip(board.states, board.positions[:, None], strict=True):
                board_canvas.draw_polygons(f"state{state}", position, SQUARE, ShapeStyle(z_order=3))
        board_canvas.flush_raster()
    legend.draw_entries(canvas)


def _format_heading(frame_data: FrameData, board: Board, panel: Panel, index: int) -> str:
    v_symbol, q_symbol = frame_data.format_step_symbols(index)
    action = frame_data.model.actions[panel.action] if panel.kind == "action" else ""
    policy_suffix = f" and {frame_data.policy_title.lower()}" if panel.has_policy else ""
    titles = {
        "values": frame_data.value_title + v_symbol + policy_suffix,
        "policy": frame_data.policy_title,
        "triangles": frame_data.action_value_title + q_symbol,
        "action": f"{q_symbol.strip() or 'q'} of {action}",
        "map": "",
    }
    player = "opponent" * terrain.is_opponent_board(board)
    return ", ".join(filter(None, [titles[panel.kind], board.name, player]))
