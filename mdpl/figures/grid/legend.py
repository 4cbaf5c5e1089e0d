"""The legend of the grid view."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpl.figures.canvas import Canvas, LegendEntry
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid import agent, terrain
from mdpl.figures.grid.board import FLOOR
from mdpl.figures.grid.color_scales import get_infinity_color
from mdpl.figures.grid.layout import (
    POLICY_PANEL,
    TRIANGLE_PANEL,
    VALUE_PANEL,
    VALUE_POLICY_PANEL,
)
from mdpl.figures.grid.policy import get_tie_color, has_gray_ties
from mdpl.figures.grid.styles import GridStyles
from mdpl.figures.grid.tiles import (
    NO_EFFECT,
    TileEffect,
    find_step_reward,
    format_reward,
    infer_tile_effects,
    select_described_effects,
)
from mdpl.figures.page import MARGIN


@dataclass(frozen=True, eq=False)
class Legend:
    styles: GridStyles

    @property
    def frame_data(self) -> FrameData:
        return self.styles.frame_data

    def draw_entries(self, canvas: Canvas) -> None:
        styles, left = self.styles, float(MARGIN)
        with canvas.redirect_to_legend(), canvas.draw_part("v"):
            if styles.heatmap_kinds:
                writer = styles.value_writer or styles.action_value_writer
                number_format = writer.fitted_format.number_format if writer else None
                left = styles.color_scale.draw_colorbar(canvas, left, number_format)
            if self._has_policy_map and styles.palette.scale:
                left = styles.palette.scale.draw_colorbar(canvas, left)
        canvas.draw_legend(self.entries, left)

    @property
    def is_essential(self) -> bool:
        """Whether colors encode values or actions that have no label in their cells."""
        return self._has_policy_map or bool(
            self.styles.heatmap_kinds and not self.styles.has_numbers
        )

    @property
    def _has_policy_map(self) -> bool:
        return POLICY_PANEL in self.styles.layout.panels and not self.styles.has_arrows

    @property
    def _has_rewards(self) -> bool:
        parts = self.frame_data.options.parts
        has_letters = self.styles.layout.cell_size >= terrain.MIN_LETTER_CELL_SIZE
        return has_letters and (parts is None or "rewards" in parts)

    @cached_property
    def tiles(self) -> dict[str, TileEffect]:
        """The effect of each letter on the map; empty if the cells are too small for letters."""
        board = self.styles.boards[0]
        if self.styles.layout.cell_size < terrain.MIN_LETTER_CELL_SIZE:
            return {}
        effects = infer_tile_effects(board)
        return effects if self._has_rewards else dict.fromkeys(effects, NO_EFFECT)

    @cached_property
    def entries(self) -> list[LegendEntry]:
        styles, theme = self.styles, self.frame_data.options.colors
        entries_by_board = (
            terrain.build_terrain_entries(board, styles.layout.cell_size, theme)
            for board in styles.boards
        )
        terrain_entries = dict.fromkeys(entry for entries in entries_by_board for entry in entries)
        return [
            *(replace(entry, part="policy") for entry in self._build_solution_entries()),
            *terrain_entries,
            *(replace(entry, part="rewards") for entry in self._build_reward_entries()),
            *self.frame_data.omission_entries,
        ]

    def _build_solution_entries(self) -> Iterator[LegendEntry]:
        styles, frame_data, theme = self.styles, self.frame_data, self.frame_data.options.colors
        panels, cell_size = styles.layout.panels, styles.layout.cell_size
        if self._has_policy_map:
            yield from styles.palette.entries
            if any(has_gray_ties(board, frame_data, cell_size) for board in styles.boards):
                yield LegendEntry("tied actions", theme.muted, get_tie_color(theme))
            if frame_data.is_stochastic:
                yield LegendEntry("probabilities", theme.muted, term="Stripes:")
        yield from agent.build_agent_entries(styles.boards[0], frame_data.frames, theme)
        if frame_data.options.blank:
            return
        if styles.value_writer is None and panels & {VALUE_PANEL, VALUE_POLICY_PANEL}:
            for infinity, text in ((np.inf, "∞"), (-np.inf, "−∞")):
                if any(infinity in frame.values[frame_data.states] for frame in frame_data.frames):
                    yield LegendEntry(text, theme.muted, get_infinity_color(theme, infinity))
        if TRIANGLE_PANEL in panels:
            yield LegendEntry("greedy", theme.accent, theme.accent_fill)
        if len(frame_data.frames) > 1 and frame_data.is_deck:
            is_filled = styles.has_arrows and panels & {POLICY_PANEL, VALUE_POLICY_PANEL}
            fill = theme.change_fill if is_filled else None
            yield LegendEntry("changed", theme.change, fill, term="Bold:")

    def _build_reward_entries(self) -> Iterator[LegendEntry]:
        model, muted_color = self.frame_data.model, self.frame_data.options.colors.muted
        if not self._has_rewards:
            return
        board = self.styles.boards[0]
        if step_reward := find_step_reward(board):
            yield LegendEntry(format_reward(model, step_reward), muted_color, term="Move:")
        for letter, effect in select_described_effects(self.tiles).items():
            descriptions = [] if effect.action is None else [effect.action]
            if effect.reward is not None:
                descriptions.append(format_reward(model, effect.reward))
            if effect.successor is not None:
                descriptions.append(f"to {self._format_state(effect.successor)}")
            symbol = terrain.get_tile_symbol(board, letter, self.styles.layout.cell_size)
            yield LegendEntry(", ".join(descriptions), muted_color, term=f"{symbol}:")

    def _format_state(self, state: int) -> str:
        """Return the tile letter of `state` if it is unique, and otherwise its display label."""
        board = self.styles.boards[0]
        position = board.get_position(state)
        letter = FLOOR if position is None else board.get_letter(position)
        is_unique = letter != FLOOR and np.count_nonzero(board.tiles == letter) == 1
        return letter if is_unique else self.frame_data.model.get_display_label(state)
