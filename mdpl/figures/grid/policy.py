"""Draws a policy: arrows for moves, and a color map for other actions."""

from collections import defaultdict

import numpy as np

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid.board import Board
from mdpl.figures.grid.board_canvas import MIN_VECTOR_CELL_SIZE, SQUARE, BoardCanvas, ShapeStyle
from mdpl.figures.grid.color_scales import Palette
from mdpl.figures.number_format import MIN_FONT_SIZE
from mdpl.figures.scene.colors import replace_alpha
from mdpl.figures.scene.geometry import Points
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers, Vector
from mdpl.reports.numbers import format_number

MIN_PROBABILITY_CELL_SIZE = 110  # in pixels; smaller cells have no probability labels
MAX_STRIPES = 4


def draw_policy_arrows(board_canvas: BoardCanvas, frame_data: FrameData, index: int) -> None:
    """Draw the policy of frame `index`: a long arrow per unique move, radial arrows for ties."""
    board, theme = board_canvas.board, board_canvas.theme
    policy_mask = frame_data.get_policy_mask(index)[board.choices]
    change_mask = frame_data.find_policy_changes(index)[board.states]
    board_canvas.fill_cells("changed", board.positions[change_mask], theme.change_fill)
    move_mask = policy_mask & (board.directions != 0)
    policy_counts = np.bincount(board.cell_of_choice, policy_mask)[board.cell_of_choice]
    unique_mask = move_mask & (policy_counts == 1)
    tie_mask = move_mask & (policy_counts > 1)
    cell_size = board_canvas.cell_size
    style = ShapeStyle(theme.accent)
    head_length = 0.15 if cell_size > 100 else 0.19 if cell_size > 50 else 0.24
    positions = board.choice_positions
    directions = np.sign(board.directions)
    tails = positions - board_canvas.to_cell_units(directions) * 0.3 * cell_size
    vectors = 0.6 * directions[unique_mask]
    board_canvas.draw_arrows("moves", tails[unique_mask], vectors, 1.35 * head_length, style)
    positions, directions = positions[tie_mask], directions[tie_mask]
    if frame_data.is_stochastic:
        probabilities = frame_data.frames[index].policy[board.choices[tie_mask]]
        _draw_probability_arrows(board_canvas, positions, directions, probabilities)
    else:
        board_canvas.draw_arrows("moves", positions, 0.4 * directions, head_length, style)
    has_arrow = np.bincount(board.cell_of_choice, move_mask) > 0
    _draw_action_names(board_canvas, policy_mask, np.where(has_arrow, 0.36j, 0))


def _draw_probability_arrows(
    board_canvas: BoardCanvas, positions: Points, directions: Points, probabilities: Numbers
) -> None:
    """Draw arrows scaled by `probabilities`, with labels if the cells are large enough."""
    theme = board_canvas.theme
    has_labels = board_canvas.cell_size >= MIN_PROBABILITY_CELL_SIZE
    lengths = (0.21 if has_labels else 0.42) * (0.5 + 0.5 * np.sqrt(probabilities.astype(float)))
    vectors = lengths * directions
    head_lengths = 0.45 * lengths[:, None]
    board_canvas.draw_arrows("moves", positions, vectors, head_lengths, ShapeStyle(theme.accent))
    if not has_labels:
        return
    style = TextStyle(min(0.14 * board_canvas.cell_size, 28), theme.text, align="center")
    for tip, probability in zip(positions + 0.345 * directions, probabilities, strict=True):
        text = _format_probability(probability)
        board_canvas.draw_text(tip, text, style.shrink_to_fit(text, 0.26 * board_canvas.cell_size))


def _format_probability(probability: Number) -> str:
    return f"{probability:.2g}" if isinstance(probability, float) else format_number(probability)


def draw_policy_arrowheads(board_canvas: BoardCanvas, frame_data: FrameData, index: int) -> None:
    """Draw the policy of frame `index` as arrowheads at the cell edges, clear of the values."""
    board, theme = board_canvas.board, board_canvas.theme
    policy_mask = frame_data.get_policy_mask(index)[board.choices]
    move_mask = policy_mask & (board.directions != 0)
    change_mask = frame_data.find_policy_changes(index)[board.states[board.cell_of_choice]]
    tails = board.choice_positions + 0.335 * board.directions
    vectors = 0.14 * np.sign(board.directions)
    for mask, style in (
        (move_mask & ~change_mask, ShapeStyle(theme.accent)),
        (move_mask & change_mask, ShapeStyle(theme.change_fill, theme.change, 3)),
    ):
        board_canvas.draw_arrows("moves", tails[mask], vectors[mask], 0.17, style)
    _draw_action_names(board_canvas, policy_mask, np.full(len(board.states), 0.24j))


def _draw_action_names(board_canvas: BoardCanvas, policy_mask: Mask, offsets: Points) -> None:
    """Label the choices in `policy_mask` that are not moves, displaced by each cell's offset."""
    board, cell_size, color = board_canvas.board, board_canvas.cell_size, board_canvas.theme.accent
    names_by_cell = defaultdict(list)
    for index in np.flatnonzero(policy_mask & (board.directions == 0)).tolist():
        names_by_cell[board.cell_of_choice[index]].append(board.get_action_name(index))
    style = TextStyle(min(6 + 0.13 * cell_size, 34), color, True, "center")
    if style.size < MIN_FONT_SIZE:
        positions = board.positions[list(names_by_cell)]
        board_canvas.draw_circles("other-actions", positions, cell_size / 7, ShapeStyle(color))
        return
    for cell, names in names_by_cell.items():
        board_canvas.draw_name(board.positions[cell] + offsets[cell], ", ".join(names), style)


def draw_policy_map(
    board_canvas: BoardCanvas, frame_data: FrameData, index: int, palette: Palette
) -> None:
    """Color each cell from `palette` by its action in frame `index`.

    Ties are striped, or gray if the stripes are too thin.
    """
    board, theme, cell_size = board_canvas.board, board_canvas.theme, board_canvas.cell_size
    choice_mask = _select_mapped_choices(board, frame_data, index, cell_size)
    cells = board.cell_of_choice[choice_mask]
    color_indices = palette.get_indices(board.actions[choice_mask])
    tie_counts = np.bincount(cells, minlength=len(board.states))[cells]
    is_unique = tie_counts == 1
    is_gray = tie_counts > _get_max_stripes(cell_size)
    gray_positions = board.positions[np.unique(cells[is_gray])]
    board_canvas.fill_cells("gray-ties", gray_positions, get_tie_color(theme))
    unique_colors = palette.colors[color_indices[is_unique]]
    board_canvas.fill_cells("policy", board.positions[cells[is_unique]], unique_colors)
    if cell_size < MIN_VECTOR_CELL_SIZE:
        return

    weights = frame_data.get_choice_weights(index, board.choices[choice_mask][~is_gray])
    cells, color_indices, is_tied = cells[~is_gray], color_indices[~is_gray], ~is_unique[~is_gray]
    centers, sizes = _compute_stripes(board_canvas, palette, cells, weights)
    outlines = SQUARE.real * sizes.real[:, None] + 1j * SQUARE.imag * sizes.imag[:, None]
    stripe_style = ShapeStyle(palette.colors[color_indices[is_tied]])
    board_canvas.draw_polygons("ties", centers[is_tied], outlines[is_tied], stripe_style)
    tied_positions = board.positions[np.unique(cells[is_tied])]
    board_canvas.draw_polygons("cells", tied_positions, SQUARE, ShapeStyle(edge=theme.text))

    change_mask = frame_data.find_policy_changes(index)[board.states]
    width, height = board_canvas.cell_width, board_canvas.cell_height
    if palette.fit_font_size(width, height) < MIN_FONT_SIZE:
        style = ShapeStyle(theme.change)
        board_canvas.draw_circles("changed", board.positions[change_mask], cell_size / 6, style)
        return
    stripes = zip(centers, sizes, color_indices, change_mask[cells].tolist(), strict=True)
    for center, stripe_size, color_index, is_changed in stripes:
        font_size = palette.fit_font_size(stripe_size.real * width, stripe_size.imag * height)
        if font_size >= MIN_FONT_SIZE:
            color = theme.change if is_changed else theme.text
            label_style = TextStyle(font_size, color, is_changed, "center")
            board_canvas.draw_text(center, palette.names[color_index], label_style)


def _select_mapped_choices(
    board: Board, frame_data: FrameData, index: int, cell_size: float
) -> Mask:
    """Return the mask of the choices of `board` to color in the policy map of frame `index`.

    Where stripes do not fit in `cell_size`, a stochastic policy keeps its most probable choices.
    """
    policy_mask = frame_data.get_policy_mask(index)[board.choices]
    if not frame_data.is_stochastic:
        return policy_mask
    weights = frame_data.get_choice_weights(index, board.choices)
    max_weights = np.zeros(len(board.states))
    np.maximum.at(max_weights, board.cell_of_choice, weights)
    has_stripes = np.bincount(board.cell_of_choice, policy_mask) <= _get_max_stripes(cell_size)
    is_most_probable = weights == max_weights[board.cell_of_choice]
    return np.asarray(policy_mask & (has_stripes[board.cell_of_choice] | is_most_probable))


def _compute_stripes(
    board_canvas: BoardCanvas, palette: Palette, cells: Indices, weights: Vector
) -> tuple[Points, Points]:
    """Return the centers and sizes of stripes that divide `cells` in proportion to `weights`.

    The stripes are oriented to maximize the font size of the labels in `palette`.
    """
    width, height = board_canvas.cell_width, board_canvas.cell_height
    is_stacked = palette.fit_font_size(width, height / 2) > palette.fit_font_size(width / 2, height)
    fractions = weights / np.bincount(cells, weights)[cells]
    starts = np.cumsum(fractions) - fractions
    offsets = starts - starts[np.searchsorted(cells, cells)] + fractions / 2 - 0.5
    centers = board_canvas.board.positions[cells] + (1j if is_stacked else 1) * offsets
    sizes = 1 + 1j * fractions if is_stacked else fractions + 1j
    return np.asarray(centers), np.asarray(sizes)


def _get_max_stripes(cell_size: float) -> int:
    return MAX_STRIPES if cell_size >= MIN_VECTOR_CELL_SIZE else 1


def get_tie_color(theme: Theme) -> str:
    return replace_alpha(theme.line, 0.5)


def has_gray_ties(board: Board, frame_data: FrameData, cell_size: float) -> bool:
    masks = (
        _select_mapped_choices(board, frame_data, index, cell_size)
        for index in range(len(frame_data.frames))
    )
    choice_counts = (np.bincount(board.cell_of_choice[mask]) for mask in masks)
    return any((counts > _get_max_stripes(cell_size)).any() for counts in choice_counts)
