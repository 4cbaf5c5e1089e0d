"""Selects the panels of a grid slide and computes their boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from mdpl.core.model import CHANCE_ACTION
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid.board import Board
from mdpl.figures.page import Rect
from mdpl.figures.slide import validate_size
from mdpl.reports.frames import get_update, is_prediction_trace, is_q_learning_trace

type PanelKind = Literal["values", "policy", "triangles", "action", "map"]

MAX_ACTION_PANELS = 9
# All sizes are in pixels. A complex size is width + height × 1j.
MAX_CELL_SIZE = 300
PREFERRED_TRIANGLE_CELL_SIZE, MIN_TRIANGLE_CELL_SIZE = 150, 85
MIN_ARROW_CELL_SIZE = 15
PANEL_GAP = 50 + 16j
HEADING_HEIGHT, TICK_HEIGHT, AXIS_TITLE_HEIGHT = 52, 34, 38
HEADING_WIDTH = 400
TICK_FONT_SIZE, MAX_TICK_WIDTH = 22, 220


@dataclass(frozen=True)
class Panel:
    kind: PanelKind
    has_policy: bool = False
    action: int = CHANCE_ACTION  # the action whose q is shown, if `kind` is "action"


VALUE_PANEL = Panel("values")
POLICY_PANEL = Panel("policy")
VALUE_POLICY_PANEL = Panel("values", has_policy=True)
TRIANGLE_PANEL = Panel("triangles", has_policy=True)


@dataclass(frozen=True)
class Layout:
    """An equally sized box for each (board, panel) pair."""

    placements: list[tuple[Board, Panel, Rect]]
    cell_width: float
    cell_height: float

    @property
    def cell_size(self) -> float:
        return min(self.cell_width, self.cell_height)

    @property
    def kinds(self) -> set[PanelKind]:
        return {panel.kind for panel in self.panels}

    @property
    def panels(self) -> set[Panel]:
        return {panel for _, panel, _ in self.placements}


def select_layout(frame_data: FrameData, boards: Sequence[Board]) -> Layout:
    """Return the layout of `boards` for `options.parts`, by default with all legible parts."""
    parts, viewport = frame_data.options.parts, frame_data.viewport
    has_decisions = bool(frame_data.model.decision_mask[frame_data.states].any())
    is_overlay_allowed = boards[0].has_moves and not frame_data.is_stochastic
    is_q_sheet = frame_data.options.blank and is_q_learning_trace(frame_data.frames)
    if parts is None and is_q_sheet and len(find_available_actions(boards)) <= MAX_ACTION_PANELS:
        parts = frozenset({"q"})
    if parts is not None:
        is_hidden = frame_data.options.hide and not frame_data.has_explicit_policy
        parts = parts if has_decisions and not is_hidden else parts - {"policy"}
        panels = _build_requested_panels(parts, boards, is_overlay_allowed)
        if panels != [VALUE_POLICY_PANEL]:
            return _arrange_panels(boards, panels, viewport)
    elif not has_decisions or is_prediction_trace(frame_data.frames):
        return _arrange_panels(boards, [VALUE_PANEL], viewport)
    elif layout := _select_triangle_layout(frame_data, boards, is_overlay_allowed):
        return layout
    separate_layout = _arrange_panels(boards, [VALUE_PANEL, POLICY_PANEL], viewport)
    combined_layout = _arrange_panels(boards, [VALUE_POLICY_PANEL], viewport)
    min_size_ratio = 0.65 if frame_data.is_deck else 0.75
    if separate_layout.cell_size >= combined_layout.cell_size * min_size_ratio:
        return separate_layout
    is_combined_legible = is_overlay_allowed and combined_layout.cell_size >= MIN_ARROW_CELL_SIZE
    return combined_layout if is_combined_legible else separate_layout


def _select_triangle_layout(
    frame_data: FrameData, boards: Sequence[Board], is_overlay_allowed: bool
) -> Layout | None:
    """Return a layout of `boards` that shows q as triangles, or None if it would be illegible."""
    if not all(board.has_triangles for board in boards):
        return None
    is_q_learned = is_q_learning_trace(frame_data.frames)
    if is_overlay_allowed and (is_q_learned or not frame_data.is_deck):
        panels = [VALUE_POLICY_PANEL, TRIANGLE_PANEL][:: -1 if is_q_learned else 1]
        layout = _arrange_panels(boards, panels, frame_data.viewport)
        if layout.cell_size >= PREFERRED_TRIANGLE_CELL_SIZE:
            return layout
    if is_q_learned and any(map(get_update, frame_data.frames)):
        layout = _arrange_panels(boards, [TRIANGLE_PANEL], frame_data.viewport)
        if layout.cell_size >= MIN_TRIANGLE_CELL_SIZE:
            return layout
    return None


def find_available_actions(boards: Sequence[Board]) -> list[int]:
    actions = {action for board in boards for action in np.unique(board.actions).tolist()}
    return sorted(actions - {CHANCE_ACTION})


def _build_requested_panels(
    parts: frozenset[str], boards: Sequence[Board], is_overlay_allowed: bool
) -> list[Panel]:
    has_policy = "policy" in parts
    has_triangles = all(board.has_triangles for board in boards)
    panels = [Panel("values", has_policy and is_overlay_allowed)] if "v" in parts else []
    if "q" in parts and has_triangles:
        panels.append(Panel("triangles", has_policy))
    elif "q" in parts:
        panels += [Panel("action", action=action) for action in find_available_actions(boards)]
    if has_policy and not (is_overlay_allowed and any(panel.has_policy for panel in panels)):
        panels.append(POLICY_PANEL)
    return panels or [Panel("map")]


def _arrange_panels(boards: Sequence[Board], panels: Sequence[Panel], viewport: Rect) -> Layout:
    """Return the layout of `boards` × `panels` in `viewport` that maximizes `_score_layout`."""
    pairs = list(product(boards, panels))
    column_counts = range(len(pairs), 0, -1 if len(boards) == 1 else -len(panels))
    layouts = [_arrange_in_columns(pairs, column_count, viewport) for column_count in column_counts]
    layout = max(layouts, key=_score_layout)
    _, _, box = layout.placements[0]
    if layout.cell_size <= 0:
        validate_size(box.size)
    return layout


def _score_layout(layout: Layout) -> float:
    """Return the width of the largest 2:1 text box that fits in a cell of `layout`."""
    return min(layout.cell_width, 2 * layout.cell_height)


def _arrange_in_columns(
    pairs: Sequence[tuple[Board, Panel]], column_count: int, viewport: Rect
) -> Layout:
    board = pairs[0][0]
    row_count = math.ceil(len(pairs) / column_count)
    left_margin = measure_tick_width(board) + 14 + AXIS_TITLE_HEIGHT * bool(board.row_axis.name)
    bottom_margin = TICK_HEIGHT * board.has_ticks + AXIS_TITLE_HEIGHT * bool(board.column_axis.name)
    padding = complex(left_margin, HEADING_HEIGHT + bottom_margin) + PANEL_GAP
    max_pitch_x = (viewport.width + PANEL_GAP.real) / column_count
    max_pitch_y = (viewport.height + PANEL_GAP.imag) / row_count
    available_size = complex(max_pitch_x, max_pitch_y) - padding
    board_rows, board_columns = board.shape
    width = min(available_size.real / board_columns, MAX_CELL_SIZE)
    height = min(available_size.imag / board_rows, MAX_CELL_SIZE)
    if board.has_moves or board.tiles is not None:
        height = min(width, height)
        width = min(width, _compute_max_cell_width(height))
    else:
        height = min(height, max(width, available_size.imag / max(board_rows, 8)))
    slot_width = max(width * board_columns, min(HEADING_WIDTH, available_size.real))
    pitch = complex(slot_width, height * board_rows) + padding
    used_size = complex(pitch.real * column_count, pitch.imag * row_count)
    free_space = viewport.size - used_size + PANEL_GAP
    indent = left_margin + (slot_width - width * board_columns) / 2
    origin = complex(viewport.left + indent, viewport.top + HEADING_HEIGHT) + free_space / 2
    placements = []
    for index, pair in enumerate(pairs):
        row_index, column_index = divmod(index, column_count)
        x, y = origin.real + column_index * pitch.real, origin.imag + row_index * pitch.imag
        placements.append((*pair, Rect(x, y, width * board_columns, height * board_rows)))
    return Layout(placements, width, height)


def _compute_max_cell_width(height: float) -> float:
    """Return the maximum width of a map cell of `height`; wider cells fit larger numbers."""
    return height if height < 30 else max(height, min(1.5 * height, 110))


def measure_tick_width(board: Board) -> float:
    if not board.has_ticks:
        return 0
    axis = board.row_axis
    tick_indices = range(len(axis)) if axis.symbols else (0, len(axis) - 1)
    style = TextStyle(TICK_FONT_SIZE)
    widths = (style.measure_width(axis.format_tick(index)) for index in tick_indices)
    return min(MAX_TICK_WIDTH, max(widths))
