"""Lowers a grid to the state family `cell(row, col)`, whose expressions index tile arrays.

Each move is lowered to:

    action up
      draw direction ~ {up: 1 - slip, left: slip / 2, right: slip / 2}
      let neighbor = the code of the adjacent tile in that direction
      when neighbor == wall -> cell(row, col) reward BUMP
      when neighbor == ...  -> one case per tile that has a reward or a redirect target
      otherwise -> cell(row + row_offset[direction], col + col_offset[direction]) reward MOVE
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mdpl.compiler.ir import (
    Action,
    ArithmeticChain,
    ArrayLookup,
    Body,
    Case,
    ComparisonChain,
    DistributionDraw,
    DomainDraw,
    Expression,
    Let,
    Literal,
    Name,
    Outcome,
    Parameter,
    Range,
    Start,
    State,
    Step,
    TableLiteral,
    Target,
)
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.frontends.mdp.grids import START, WALL, Grid
from mdpl.support.source import Span

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
MOVE_OFFSETS = np.array(list(MOVES.values()), dtype=np.int64)
# These are not valid identifiers, so they cannot collide with a user's names.
DIRECTION_VARIABLE = "(direction)"
NEIGHBOR_VARIABLE = "(neighbor)"
START_INDEX_VARIABLE = "(start index)"


def lower_grid(grid: Grid) -> State:
    """Return the state family `cell(row, col)` that is equivalent to `grid`."""
    return _GridLowering(grid).build_family()


def lower_grid_start(grid: Grid, diagnostics: DiagnosticCollector) -> Start | None:
    """Return a uniform initial distribution over the `S` cells, or None if there are none."""
    if START not in grid.tile_counts:
        return None
    span = grid.find_tile_span(START, diagnostics)
    if not grid.is_state_tile(START):
        hint = "redirecting cells are not states: use another letter, or add a `start` statement"
        diagnostics.add_diagnostic(
            "start tile `S` cannot redirect with `->`", grid.tiles[START].span, hint
        )
        return Start(Body.create_invalid(span), span)
    start_cells = np.argwhere(_encode_tiles(grid) == ord(START)).astype(np.int64)
    indices = _build_index_range(len(start_cells), span)
    start_index = Name(START_INDEX_VARIABLE, span)
    cell = Target("cell", [ArrayLookup(axis, [start_index], span) for axis in start_cells.T], span)
    draw = DomainDraw(START_INDEX_VARIABLE, indices, None, None, span)
    return Start(Body([draw], [Outcome(None, cell, None, span)]), span)


def _build_index_range(index_count: int, span: Span) -> Range:
    return Range(Literal(0, span), Literal(index_count - 1, span), span)


def _encode_tiles(grid: Grid) -> NDArray[np.int32]:
    return np.array(grid.rows).view(np.int32).reshape(len(grid.rows), -1)


class _GridLowering:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.span = grid, grid.span
        self.tile_codes = _encode_tiles(grid)
        self.coordinates: list[Expression] = [Name("row", self.span), Name("col", self.span)]
        height, width = self.tile_codes.shape
        padded_codes = np.pad(self.tile_codes, 1, constant_values=ord(WALL))
        self.neighbor_codes = np.stack(
            [padded_codes[row : row + height, col : col + width] for row, col in MOVE_OFFSETS + 1]
        )

    def build_family(self) -> State:
        tiles, span = self.grid.tiles.values(), self.span
        parameters = [
            Parameter(name, None, _build_index_range(axis_length, span), span)
            for name, axis_length in zip(("row", "col"), self.tile_codes.shape, strict=True)
        ]
        redirecting_tiles = [tile.character for tile in tiles if tile.redirect_target]
        state_mask = ~self._compute_cell_mask([WALL, *redirecting_tiles])
        state = State("cell", parameters, self._build_condition(state_mask), span)
        terminal_mask = self._compute_cell_mask(
            tile.character for tile in tiles if tile.is_terminal
        )
        if terminal_mask.any():
            state.terminal = ArrayLookup(terminal_mask, self.coordinates, span)
        state.actions = [self._build_move_action(*move) for move in enumerate(MOVES)]
        for character, actions in self.grid.actions.items():
            condition = ArrayLookup(self._compute_cell_mask([character]), self.coordinates, span)
            state.actions += [replace(action, tile_condition=condition) for action in actions]
        return state

    def _build_move_action(self, direction: int, name: str) -> Action:
        enabled_mask = ~self._compute_cell_mask(self.grid.actions)
        if "bump never" in self.grid.attributes:
            enabled_mask &= self.neighbor_codes[direction] != ord(WALL)
        indices = [Name(DIRECTION_VARIABLE, self.span), *self.coordinates]
        neighbor = ArrayLookup(self.neighbor_codes, indices, self.span)
        steps = [self._build_direction_step(direction), Let(NEIGHBOR_VARIABLE, neighbor, self.span)]
        body = Body(steps, [], self._build_cases())
        return Action(name, [], self._build_condition(enabled_mask), body, self.span)

    def _build_direction_step(self, direction: int) -> Step:
        if (attribute := self.grid.attributes.get("slip")) is None:
            return Let(DIRECTION_VARIABLE, Literal(direction, self.span), self.span)
        (slip,), span = attribute.values, attribute.span
        is_perpendicular = MOVE_OFFSETS @ MOVE_OFFSETS[direction] == 0
        slip_directions = [
            index
            for index in range(4)
            if is_perpendicular[index] or (attribute.keyword == "slip any" and index != direction)
        ]
        slip_count = len(slip_directions)
        probabilities: list[Expression] = [
            ArithmeticChain([Literal(1, span), slip], ["-"], slip.span),
            *[ArithmeticChain([slip, Literal(slip_count, span)], ["/"], slip.span)] * slip_count,
        ]
        keys: list[Expression] = [Literal(index, span) for index in (direction, *slip_directions)]
        return DistributionDraw(DIRECTION_VARIABLE, TableLiteral(keys, probabilities, span), span)

    def _build_cases(self) -> list[Case]:
        span, move_reward = self.span, self.grid.get_attribute_value("reward")
        bump_reward = self.grid.get_attribute_value("bump reward") or move_reward
        offsets = [
            ArrayLookup(axis, [Name(DIRECTION_VARIABLE, span)], span) for axis in MOVE_OFFSETS.T
        ]
        pairs = zip(self.coordinates, offsets, strict=True)
        neighbor = Target("cell", [ArithmeticChain([*pair], ["+"], span) for pair in pairs], span)
        cases = [self._build_case(WALL, Target("cell", self.coordinates, span), bump_reward)]
        for character, tile in self.grid.tiles.items():
            if tile.redirect_target or tile.reward:
                target = tile.redirect_target or neighbor
                cases.append(self._build_case(character, target, tile.reward or move_reward))
        return [*cases, self._build_case(None, neighbor, move_reward)]

    def _build_case(self, tile: str | None, target: Target, reward: Expression | None) -> Case:
        span, body = self.span, Body([], [Outcome(None, target, reward, target.span)])
        if tile is None:
            return Case(None, body, span)
        neighbor, code = Name(NEIGHBOR_VARIABLE, span), Literal(ord(tile), span)
        return Case(ComparisonChain([neighbor, code], ["=="], span), body, span)

    def _compute_cell_mask(self, characters: Iterable[str]) -> NDArray[np.bool_]:
        return np.isin(self.tile_codes, list(map(ord, characters)))

    def _build_condition(self, cell_mask: NDArray[np.bool_]) -> Expression | None:
        return None if cell_mask.all() else ArrayLookup(cell_mask, self.coordinates, self.span)
