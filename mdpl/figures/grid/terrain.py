"""Draws the static layer of a board: walls, tile letters, terminal states and start states."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from mdpl.figures.canvas import LegendEntry
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.grid.board import FLOOR, START, WALL, Board
from mdpl.figures.grid.board_canvas import SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.grid.tiles import NO_EFFECT, TileEffect, format_reward
from mdpl.figures.scene.geometry import Points
from mdpl.figures.themes import Theme

MIN_LETTER_CELL_SIZE = 24  # in pixels; smaller cells have no letters
MIN_CORNER_LETTER_CELL_SIZE = 58  # smaller cells show CORNER_MARKER instead of a letter
MIN_TERMINAL_VALUE_CELL_SIZE = 120  # smaller terminal cells omit their value 0
CORNER_MARKER = np.array([0, 0.4, 0.4j]) - 0.5 - 0.5j
OPPONENT_MARKER = np.array([-1 - 0.8j, 1 - 0.8j, 0.95j])  # ▼, the usual symbol of a minimizer
MIN_OPPONENT_CELL_SIZE = 6
MAX_MARKERS = 20
MAX_REWARD_LABELS = 4  # a letter on more tiles has its reward only in the legend


def draw_terrain(board_canvas: BoardCanvas) -> None:
    """Draw the cells without a heatmap color: walls, redirect tiles and terminal states."""
    board, theme = board_canvas.board, board_canvas.theme
    board_canvas.fill_cells("walls", board.find_tiles(WALL), theme.wall)
    board_canvas.fill_cells("redirects", board.redirect_positions, theme.accent_fill)
    terminal_positions = board.positions[board.terminal_mask]
    board_canvas.fill_cells("terminals", terminal_positions, theme.terminal_fill)
    outline = ShapeStyle(edge=theme.text, line_width=min(3, board_canvas.cell_size / 30))
    if board_canvas.cell_size >= MIN_LETTER_CELL_SIZE:
        board_canvas.draw_polygons("terminal-outlines", terminal_positions, SQUARE, outline)
    elif len(terminal_positions) <= MAX_MARKERS:
        square = board_canvas.to_cell_units(max(board_canvas.cell_size, 16) * SQUARE)
        style = ShapeStyle(theme.terminal_fill, theme.text, 2)
        board_canvas.draw_polygons("terminal-outlines", terminal_positions, square, style)
    board_canvas.canvas.draw_rectangle(board_canvas.box, line_width=2)


def draw_opponent_markers(board_canvas: BoardCanvas) -> None:
    """Mark the opponent's cells in their top right corner, unless the heading marks them all."""
    cell_size = board_canvas.cell_size
    positions = _find_opponent_positions(board_canvas.board)
    if cell_size >= MIN_OPPONENT_CELL_SIZE:
        radius = min(0.4 * cell_size, 3 + 0.08 * cell_size)
        outline = board_canvas.to_cell_units(radius * (OPPONENT_MARKER - 1.3 + 1.2j))
        style = ShapeStyle(board_canvas.theme.text, z_order=2)
        board_canvas.draw_polygons("opponent", positions + 0.5 - 0.5j, outline, style)


def is_opponent_board(board: Board) -> bool:
    """Return whether the opponent chooses in every nonterminal cell of `board`."""
    if (opponent_mask := board.model.opponent_mask) is None:
        return False
    return bool(0 < opponent_mask[board.states].sum() == (~board.terminal_mask).sum())


def _find_opponent_positions(board: Board) -> Points:
    if (opponent_mask := board.model.opponent_mask) is None or is_opponent_board(board):
        return board.positions[:0]
    return board.positions.compress(opponent_mask[board.states])


def draw_letters(
    board_canvas: BoardCanvas, effects: Mapping[str, TileEffect], has_terminal_values: bool
) -> None:
    """Draw tile letters: in the corner of a cell that shows a value, and otherwise centered.

    `has_terminal_values` is whether terminal cells show a value. `effects` give reward labels.
    """
    board = board_canvas.board
    start_positions = find_start_positions(board)
    if board_canvas.cell_size < MIN_CORNER_LETTER_CELL_SIZE:
        _draw_start_markers(board_canvas, start_positions)
    if board_canvas.cell_size < MIN_LETTER_CELL_SIZE:
        return
    terminal_positions = set(board.positions[board.terminal_mask].tolist())
    valueless_positions = terminal_positions | set(board.redirect_positions.tolist())
    letters = dict.fromkeys(start_positions.tolist(), START)
    for letter in effects:
        letters |= dict.fromkeys(board.find_tiles(letter).tolist(), letter)
    corners, counts = {}, Counter(letters.values())
    for position, letter in letters.items():
        is_labeled = counts[letter] <= MAX_REWARD_LABELS
        effect = effects.get(letter, NO_EFFECT) if is_labeled else NO_EFFECT
        if position not in valueless_positions:
            corners[position] = letter
        elif position in terminal_positions and has_terminal_values:
            _draw_terminal_caption(board_canvas, position, letter, effect)
        else:
            _draw_centered_letter(board_canvas, position, letter, effect)
    _draw_corner_letters(board_canvas, corners)


def _draw_corner_letters(board_canvas: BoardCanvas, letters: Mapping[complex, str]) -> None:
    theme = board_canvas.theme
    positions = np.array(list(letters), dtype=complex)
    if board_canvas.cell_size < MIN_CORNER_LETTER_CELL_SIZE:
        positions = positions[~np.isin(positions, find_start_positions(board_canvas.board))]
        board_canvas.draw_polygons("flags", positions, CORNER_MARKER, ShapeStyle(theme.value))
        return
    font_size = min(8 + 0.14 * board_canvas.cell_size, 32)
    badge = board_canvas.to_cell_units(1.2 * font_size * SQUARE)
    positions += badge[2] - 0.5 - 0.5j
    board_canvas.draw_polygons("letters", positions, badge, ShapeStyle(theme.value))
    style = TextStyle(font_size, theme.background, True, "center")
    for position, letter in zip(positions, letters.values(), strict=True):
        board_canvas.draw_text(position, letter, style)


def get_tile_symbol(board: Board, letter: str, cell_size: float) -> str:
    """Return the symbol that represents `letter` in cells of `cell_size` pixels."""
    is_nonterminal = np.isin(board.find_tiles(letter), board.positions[~board.terminal_mask]).any()
    return "◤" if is_nonterminal and cell_size < MIN_CORNER_LETTER_CELL_SIZE else letter


def _draw_centered_letter(
    board_canvas: BoardCanvas, position: complex, letter: str, effect: TileEffect
) -> None:
    font_size = min(0.55 * board_canvas.cell_size, 22 + 0.15 * board_canvas.cell_size)
    style = TextStyle(font_size, board_canvas.theme.text, True, "center")
    has_reward_label = _draw_reward(board_canvas, position + 0.22j, effect)
    board_canvas.draw_text(position - 0.12j * has_reward_label, letter, style)


def _draw_terminal_caption(
    board_canvas: BoardCanvas, position: complex, letter: str, effect: TileEffect
) -> None:
    font_size = min(8 + 0.12 * board_canvas.cell_size, 36)
    style = TextStyle(font_size, board_canvas.theme.text, align="center")
    board_canvas.draw_text(position - 0.3j, letter, style)
    _draw_reward(board_canvas, position + 0.31j, effect)


def _draw_reward(board_canvas: BoardCanvas, position: complex, effect: TileEffect) -> bool:
    if effect.reward is None:
        return False
    text = format_reward(board_canvas.board.model, effect.reward)
    font_size = min(0.19 * board_canvas.cell_size, 34)
    style = TextStyle(font_size, board_canvas.theme.text, align="center")
    style = style.shrink_to_fit(text, 0.88 * board_canvas.cell_width)
    if is_legible := style.size >= 15:
        with board_canvas.canvas.draw_part("rewards"):
            board_canvas.draw_text(position, text, style)
    return is_legible


def _draw_start_markers(board_canvas: BoardCanvas, start_positions: Points) -> None:
    theme = board_canvas.theme
    if board_canvas.cell_size >= MIN_LETTER_CELL_SIZE:
        style = ShapeStyle(edge=theme.value, line_width=4)
        board_canvas.draw_polygons("start", start_positions, SQUARE, style)
    else:
        style = ShapeStyle(theme.background, theme.text, 3)
        board_canvas.draw_circles("start", start_positions, 9, style)


def find_start_positions(board: Board) -> Points:
    """Return the positions of the start states of `board`.

    The array is empty if their count exceeds `MAX_MARKERS` or a quarter of the states.
    """
    probabilities = board.model.start_probabilities
    if probabilities is None:
        return board.positions[:0]
    start_positions = board.positions[probabilities[board.states] > 0]
    is_within_limit = len(start_positions) <= min(MAX_MARKERS, max(1, len(board.states) // 4))
    return start_positions if is_within_limit else start_positions[:0]


def build_terrain_entries(board: Board, cell_size: float, theme: Theme) -> list[LegendEntry]:
    entries, start_positions = [], find_start_positions(board)
    if len(start_positions) and cell_size >= MIN_CORNER_LETTER_CELL_SIZE:
        letters = {board.get_letter(position).replace(FLOOR, START) for position in start_positions}
        entries.append(LegendEntry("start", theme.value, term=f"{', '.join(sorted(letters))}:"))
    elif len(start_positions):
        symbol = "□" if cell_size >= MIN_LETTER_CELL_SIZE else "○"
        entries.append(LegendEntry("start", theme.value, term=symbol))
    if board.terminal_mask.any():
        entries.append(LegendEntry("terminal", theme.muted, theme.terminal_fill))
    if len(_find_opponent_positions(board)):
        if cell_size >= MIN_OPPONENT_CELL_SIZE:
            entries.append(LegendEntry("opponent", theme.text, term="▼"))
        else:
            entries.append(LegendEntry("too small to mark the opponent's states", theme.text))
    if len(board.find_tiles(WALL)):
        entries.append(LegendEntry("wall", theme.muted, theme.wall))
    return entries
