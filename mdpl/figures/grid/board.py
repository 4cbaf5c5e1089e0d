"""Maps states to the cells of a board."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdpl.core.annotations import GridMap
from mdpl.core.model import Model
from mdpl.figures.grid.directions import get_action_directions
from mdpl.figures.options import FigureOptions
from mdpl.figures.parameter_axes import (
    MAX_FACETS,
    FamilySelection,
    ParameterAxis,
    find_main_family,
    get_cell_family,
)
from mdpl.figures.scene.geometry import Points
from mdpl.linalg.arrays import Indices, Mask, gather_segment_indices
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

type Tiles = NDArray[np.str_]

FLOOR, WALL, START = ".", "#", "S"
MAX_SPARSE_CELLS = 4_000_000  # a board with more cells must be at least 10% occupied


@dataclass(frozen=True, eq=False)
class Board:
    """A two-dimensional arrangement of `states`. A position is column + row × 1j."""

    model: Model
    states: Indices
    row_axis: ParameterAxis
    column_axis: ParameterAxis
    name: str = ""  # the facet's title, e.g. "ace = true"
    tiles: Tiles | None = None  # one character per cell, if the model has a `grid`
    has_ticks: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_axis), len(self.column_axis)

    @cached_property
    def positions(self) -> Points:
        return np.asarray(self.column_axis.tick_indices + 1j * self.row_axis.tick_indices)

    @cached_property
    def terminal_mask(self) -> Mask:
        return self.model.tensors.terminal_mask[self.states]

    @cached_property
    def choices(self) -> Indices:
        return gather_segment_indices(self.model.tensors.choice_offsets, self.states)

    @cached_property
    def cell_of_choice(self) -> Indices:
        """For each entry of `choices`, the index of its state in `states`."""
        choice_counts = np.diff(self.model.tensors.choice_offsets)[self.states]
        return np.repeat(np.arange(len(self.states)), choice_counts)

    @cached_property
    def actions(self) -> Indices:
        return self.model.action_of_choice[self.choices]

    @cached_property
    def directions(self) -> Points:
        """The direction of each entry of `choices`, or 0 if its action is not a move."""
        return get_action_directions(self.model)[self.actions]

    @cached_property
    def has_moves(self) -> bool:
        return bool(self.directions.any())

    @cached_property
    def has_triangles(self) -> bool:
        """Whether every cell has either only cardinal moves, drawn as triangles, or no moves."""
        is_cardinal = np.abs(self.directions) == 1
        is_move_cell = np.bincount(self.cell_of_choice, self.directions != 0, len(self.states)) > 0
        return self.has_moves and bool((is_cardinal == is_move_cell[self.cell_of_choice]).all())

    @cached_property
    def choice_positions(self) -> Points:
        return self.positions[self.cell_of_choice]

    @cached_property
    def moves(self) -> list[tuple[int, complex, complex]]:
        """The (choice, position, direction) of each choice that is a move."""
        columns = self.choices, self.choice_positions, self.directions
        return list(
            zip(*(column[self.directions != 0].tolist() for column in columns), strict=True)
        )

    @cached_property
    def letters(self) -> list[str]:
        """The distinct characters of `tiles`, except FLOOR and WALL."""
        letters = [] if self.tiles is None else np.unique(self.tiles).tolist()
        return [letter for letter in letters if letter not in (FLOOR, WALL)]

    @cached_property
    def redirect_positions(self) -> Points:
        """The positions of the tiles that are not states, because they redirect the agent."""
        if self.tiles is None:
            return self.positions[:0]
        is_redirect = (self.tiles != WALL) & (self.tiles != FLOOR)
        is_redirect[self.row_axis.tick_indices, self.column_axis.tick_indices] = False
        return _find_positions(is_redirect)

    def find_tiles(self, letter: str) -> Points:
        return self.positions[:0] if self.tiles is None else _find_positions(self.tiles == letter)

    def get_action_name(self, index: int) -> str:
        """Return the name of the action of `choices[index]`; it is empty in a chance state."""
        return self.model.get_action_name(int(self.choices[index])) or ""

    def get_letter(self, position: complex) -> str:
        if self.tiles is None:
            return FLOOR
        return str(self.tiles[int(position.imag), int(position.real)])

    def get_position(self, state: int) -> complex | None:
        return next(map(complex, self.positions[self.states == state]), None)


def _find_positions(mask: Mask) -> Points:
    return np.asarray(np.argwhere(mask) @ np.array([1j, 1]))


def build_boards(model: Model, options: FigureOptions) -> list[Board]:
    """Return the boards of `model`: a single board, or a board per value of a third parameter."""
    state_mask = options.select_states(model)
    grid = model.annotations.grid
    is_cropped = options.states is not None
    if grid and (board := _build_map_board(model, grid, state_mask, is_cropped)):
        return [replace(board, has_ticks=not options.panels)]  # a panel needs the space for cells
    selection = find_main_family(model, state_mask)
    if selection is None or not selection.axes:
        raise OptionError(
            "the grid view requires a `grid`, or a state family with two parameters,"
            " but the selected states belong to neither",
            hint=t"try {Option('view', 'graph')}",
        )
    axes = list(selection.axes)
    facet = min(reversed(axes), key=len) if len(axes) > 2 else None
    if facet is not None:
        _validate_facet(model, selection, facet)
        axes.remove(facet)
    board = Board(model, selection.indices, *_orient_axes(model, selection.indices, axes))
    cell_count = len(board.row_axis) * len(board.column_axis)
    if cell_count > max(MAX_SPARSE_CELLS, 10 * len(board.states)):
        raise OptionError(
            f"state family `{selection.name}` is too sparse for the grid view:"
            f" {len(board.states):,} states in {cell_count:,} cells; the minimum density is 10%",
            hint=t"select a slice with {Option('states', metavar='PATTERN')}",
        )
    return [board] if facet is None else [_slice_board(board, facet, i) for i in range(len(facet))]


def _build_map_board(
    model: Model, grid: GridMap, state_mask: Mask, is_cropped: bool
) -> Board | None:
    """Build the board of `grid`, cropped to the states in `state_mask` if `is_cropped`."""
    family, first_state = get_cell_family(model)
    member_indices = np.flatnonzero(state_mask[first_state : first_state + len(family)])
    if not member_indices.size:
        return None
    tiles = np.array(grid.tiles).view("U1").reshape(len(grid.tiles), -1)
    axes = []
    for parameter, tick_count in zip(family.parameters, tiles.shape, strict=True):
        values = parameter.values[member_indices].astype(np.int64)
        ticks = np.arange(values.min(), values.max() + 1) if is_cropped else np.arange(tick_count)
        axes.append(ParameterAxis("", ticks, values - ticks[0]))
    row_axis, column_axis = axes
    states = first_state + member_indices
    state_tiles = tiles[tuple(parameter.values[member_indices] for parameter in family.parameters)]
    tiles = _infer_floor(tiles, state_tiles[~model.tensors.terminal_mask[states]])
    cropped_tiles = tiles[np.ix_(row_axis.ticks, column_axis.ticks)]
    return Board(model, states, row_axis, column_axis, tiles=cropped_tiles)


def _infer_floor(tiles: Tiles, nonterminal_tiles: Tiles) -> Tiles:
    """If `tiles` has no FLOOR, treat the majority letter of `nonterminal_tiles` as FLOOR."""
    if (tiles == FLOOR).any() or len(nonterminal_tiles) < 2:
        return tiles
    letters, counts = np.unique(nonterminal_tiles, return_counts=True)
    floor_letter = letters[counts.argmax()]
    is_majority = 2 * counts.max() > len(nonterminal_tiles)
    return np.where(tiles == floor_letter, FLOOR, tiles) if is_majority else tiles


def _validate_facet(model: Model, selection: FamilySelection, facet: ParameterAxis) -> None:
    if len(selection.axes) == 3 and len(facet) <= MAX_FACETS:
        return
    raise OptionError(
        f"state family `{selection.name}` has {len(selection.axes)} varying parameters;"
        " the grid view shows 2",
        hint=selection.format_slice_hint(model.states, 2),
    )


def _slice_board(board: Board, facet: ParameterAxis, tick_index: int) -> Board:
    facet_mask = facet.tick_indices == tick_index
    row_axis, column_axis = (
        replace(axis, tick_indices=axis.tick_indices[facet_mask])
        for axis in (board.row_axis, board.column_axis)
    )
    name = f"{facet.name} = {facet.format_tick(tick_index)}"
    return Board(board.model, board.states[facet_mask], row_axis, column_axis, name)


def _orient_axes(
    model: Model, states: Indices, axes: list[ParameterAxis]
) -> tuple[ParameterAxis, ParameterAxis]:
    """Return `axes` as (row axis, column axis), oriented by move directions or else by name."""
    if len(axes) == 1:
        return ParameterAxis("", np.zeros(1, dtype=int), np.zeros_like(states), [""]), axes[0]
    row_axis, column_axis = axes
    board = Board(model, states, row_axis, column_axis)
    if board.has_moves:
        row_direction, column_direction = (_estimate_axis_direction(board, axis) for axis in axes)
        alignment = abs(row_direction.imag) + abs(column_direction.real)
        transposed_alignment = abs(row_direction.real) + abs(column_direction.imag)
        if transposed_alignment > alignment:
            row_axis, column_axis = column_axis, row_axis
            row_direction, column_direction = column_direction, row_direction
        return (
            row_axis.reverse_ticks() if row_direction.imag < 0 else row_axis,
            column_axis.reverse_ticks() if column_direction.real < 0 else column_axis,
        )
    if row_axis.name.lower() in ("x", "col", "column"):
        row_axis, column_axis = column_axis, row_axis
    is_table = row_axis.name.lower() == "row" or row_axis.symbols is not None
    return row_axis if is_table else row_axis.reverse_ticks(), column_axis


def _estimate_axis_direction(board: Board, axis: ParameterAxis) -> complex:
    """Return the sum of move directions, weighted by expected displacement along `axis`."""
    mdp = board.model.tensors
    coordinates, is_on_board = np.zeros((2, mdp.state_count))
    coordinates[board.states], is_on_board[board.states] = axis.tick_indices, 1
    successor_coordinates = (mdp.transition_matrix @ coordinates)[board.choices]
    on_board_probabilities = (mdp.transition_matrix @ is_on_board)[board.choices]
    source_coordinates = on_board_probabilities * axis.tick_indices[board.cell_of_choice]
    displacements = np.clip(successor_coordinates - source_coordinates, -1, 1)
    return complex(displacements @ board.directions)
