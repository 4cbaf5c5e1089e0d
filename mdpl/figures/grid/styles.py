"""The color scales and number formats that all frames of a grid share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid.board import Board
from mdpl.figures.grid.board_canvas import BoardCanvas
from mdpl.figures.grid.color_scales import (
    ColorScale,
    Palette,
    build_palette,
    sample_diverging_colors,
)
from mdpl.figures.grid.layout import (
    MIN_ARROW_CELL_SIZE,
    TRIANGLE_PANEL,
    VALUE_POLICY_PANEL,
    Layout,
    PanelKind,
)
from mdpl.figures.grid.terrain import MIN_TERMINAL_VALUE_CELL_SIZE
from mdpl.figures.number_format import (
    MIN_FONT_SIZE,
    FittedFormat,
    NumberFormat,
    compute_finite_range,
    filter_finite_numbers,
)
from mdpl.figures.scene.geometry import Points
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.reports.frames import is_q_learning_trace
from mdpl.reports.noise import compute_noise_level

MIN_SIGN_RATIO = 1e-9  # of the range; a smaller value of the other sign is a rounding error

type ColumnGetter = Callable[[int], Numbers]  # maps a frame index to its values or its q


@dataclass(frozen=True, eq=False)
class NumberWriter:
    frame_data: FrameData
    get_column: ColumnGetter
    fitted_format: FittedFormat

    def draw_numbers(
        self,
        board_canvas: BoardCanvas,
        index: int,
        positions: Points,
        indices: Indices,
        greedy_mask: Mask | None = None,
    ) -> None:
        """Draw the entries `indices` of frame `index` at `positions`.

        In a deck, changed numbers are bold. Otherwise the action values in `greedy_mask` are bold,
        or the state values if it is None.
        """
        frame_data, theme = self.frame_data, board_canvas.theme
        if index not in frame_data.visible_frame_indices:
            return
        number_format, font_size = self.fitted_format.number_format, self.fitted_format.font_size
        values = self.get_column(index)[indices]
        previous_values = self.get_column(frame_data.get_previous_index(index))[indices]
        change_mask = number_format.find_changes(previous_values, values)
        is_bold = not frame_data.is_deck and (greedy_mask is not None or font_size >= 24)
        default_style = TextStyle(font_size, theme.text, is_bold and greedy_mask is None, "center")
        greedy_style = TextStyle(font_size, theme.accent, is_bold, "center")
        changed_style = TextStyle(font_size, theme.change, True, "center")
        for text_index, text in enumerate(number_format.format_numbers(values)):
            style = (
                greedy_style
                if greedy_mask is not None and greedy_mask[text_index]
                else default_style
            )
            style = changed_style if change_mask[text_index] else style
            style = style.shrink_to_fit(text, self.fitted_format.max_width)
            board_canvas.draw_text(positions[text_index], text, style)


@dataclass(frozen=True, eq=False)
class GridStyles:
    frame_data: FrameData
    boards: Sequence[Board]
    layout: Layout

    @property
    def has_arrows(self) -> bool:
        return self.boards[0].has_moves and self.layout.cell_size >= MIN_ARROW_CELL_SIZE

    @property
    def has_numbers(self) -> bool:
        return bool(self.value_writer or self.action_value_writer)

    @cached_property
    def heatmap_kinds(self) -> set[PanelKind]:
        """The panel kinds that are colored by `color_scale`."""
        kinds = {panel.kind for panel in self.layout.panels - {TRIANGLE_PANEL}} - {"policy", "map"}
        return set() if self.frame_data.options.blank else kinds

    @cached_property
    def color_scale(self) -> ColorScale:
        """The scale over the values of all frames, excluding outliers of q."""
        frame_data, theme = self.frame_data, self.frame_data.options.colors
        states = frame_data.states[~frame_data.model.tensors.terminal_mask[frame_data.states]]
        values = self._collect_columns(frame_data.get_values, states)
        q = []
        if self.heatmap_kinds - {"values"}:
            q = self._collect_columns(frame_data.get_action_values, self._choices)
        low, high = compute_finite_range(values + list(map(_remove_outliers, q)))
        minimum, maximum = compute_finite_range(values + q)
        is_unlabeled = not self.has_numbers and VALUE_POLICY_PANEL not in self.layout.panels
        colors: Sequence[str] = (*theme.heatmap, theme.value) if is_unlabeled else theme.heatmap
        if min(-low, high) > MIN_SIGN_RATIO * (high - low) and theme.negative_heatmap:
            negative_colors = (*theme.negative_heatmap, *[theme.accent] * is_unlabeled)
            colors = sample_diverging_colors([*negative_colors[:0:-1], *colors], low, high)
        elif -low > high and high <= MIN_SIGN_RATIO * (high - low):
            colors = colors[::-1]  # larger magnitudes are darker, and an all-zero table is lightest
        name = frame_data.value_title.split()[0]
        return ColorScale(name, low, high, colors, (minimum < low, maximum > high))

    @cached_property
    def palette(self) -> Palette:
        frame_data = self.frame_data
        policy_choices = self._choices[frame_data.policy_mask_union[self._choices]]
        actions = np.unique(frame_data.model.action_of_choice[policy_choices])
        cell_size = self.layout.cell_width, self.layout.cell_height
        return build_palette(
            frame_data.model.actions, actions, frame_data.options.colors, *cell_size
        )

    @cached_property
    def value_writer(self) -> NumberWriter | None:
        """The writer of state values, or None if they are not shown or do not fit."""
        if "values" not in self.layout.kinds:
            return None
        width_fraction = 0.55 if VALUE_POLICY_PANEL in self.layout.panels else 0.8
        width_fraction *= 1.15 if self.frame_data.options.panels else 1  # panels have small cells
        return self._create_writer(
            self.frame_data.get_values, self.frame_data.states, width_fraction, self._max_font_size
        )

    @cached_property
    def action_value_writer(self) -> NumberWriter | None:
        if self.frame_data.options.blank and not is_q_learning_trace(self.frame_data.frames):
            return None  # a solver's initial q would reveal the next frame's values
        get_q = self.frame_data.get_action_values
        if "triangles" in self.layout.kinds:
            return self._create_writer(get_q, self._choices, 0.36, 0.165 * self.layout.cell_size)
        if "action" in self.layout.kinds:
            return self._create_writer(get_q, self._choices, 0.8, self._max_font_size)
        return None

    def has_terminal_zeros(self, index: int) -> bool:
        """Return whether the terminal cells of frame `index` show their value 0."""
        if (
            self.boards[0].tiles is not None
            and self.layout.cell_size < MIN_TERMINAL_VALUE_CELL_SIZE
        ):
            return False
        return bool(self.value_writer) and index in self.frame_data.visible_frame_indices

    @property
    def _max_font_size(self) -> float:
        return min(0.7 * self.layout.cell_height, 16 + 0.16 * self.layout.cell_height)

    @cached_property
    def _choices(self) -> Indices:
        return np.concatenate([board.choices for board in self.boards])

    def _collect_columns(self, get_column: ColumnGetter, indices: Indices) -> list[Numbers]:
        return [get_column(index)[indices] for index in self.frame_data.visible_frame_indices]

    def _create_writer(
        self,
        get_column: ColumnGetter,
        indices: Indices,
        width_fraction: float,
        max_font_size: float,
    ) -> NumberWriter | None:
        """Return a writer for the entries `indices` of `get_column`, or None if illegible.

        The numbers fit in `width_fraction` of the cell width, at up to `max_font_size`.
        """
        frame_data = self.frame_data
        max_width = width_fraction * self.layout.cell_width
        if not frame_data.visible_frame_indices or min(max_font_size, max_width) < MIN_FONT_SIZE:
            return None
        values = self._collect_columns(frame_data.get_values, frame_data.states)
        columns = self._collect_columns(get_column, indices)
        number_format = NumberFormat.from_columns(
            values if np.ptp(compute_finite_range(values)) else columns,
            frame_data.options.digits,
            noise_level=compute_noise_level(*frame_data.frames),
        )
        style = TextStyle(max_font_size, is_bold=True)
        fitted_format = number_format.fit_to_width(columns, style, max_width)
        return NumberWriter(frame_data, get_column, fitted_format) if fitted_format else None


def _remove_outliers(column: Numbers) -> Vector:
    """Return the finite entries of `column` that are within Tukey's fences."""
    finite_values = filter_finite_numbers(column)
    lower_quartile, upper_quartile = (
        np.quantile(finite_values, [0.25, 0.75]) if finite_values.size else (0, 0)
    )
    return finite_values[
        np.abs(finite_values - (lower_quartile + upper_quartile) / 2)
        <= 2 * (upper_quartile - lower_quartile)
    ]
