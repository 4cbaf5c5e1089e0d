"""Color scales for values and palettes for actions, shared by all frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase

import numpy as np

from mdpl.core.names import Names, split_call
from mdpl.figures.canvas import LEGEND_FONT_SIZE, Canvas, LegendEntry
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.grid.board_canvas import draw_image
from mdpl.figures.number_format import MIN_FONT_SIZE, PREFERRED_FONT_SIZE, NumberFormat
from mdpl.figures.page import Rect
from mdpl.figures.parameter_axes import get_action_parameter
from mdpl.figures.scene.colors import format_color, interpolate_colors, mix_colors, parse_color
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.reports.numbers import typeset_number

COLORBAR_WIDTH = 170
COLOR_LEVEL_COUNT = 64
MAX_PALETTE_ENTRIES = 9


@dataclass(frozen=True)
class ColorScale:
    name: str
    low: float
    high: float
    colors: Sequence[str]
    is_clipped: tuple[bool, bool] = (False, False)  # whether data lies below `low`, above `high`

    def __call__(self, numbers: Numbers) -> Vector:
        """Map `numbers` to RGBA rows, clipped to [`low`, `high`]. NaN is transparent."""
        floats = numbers.astype(float)
        span = self.high - self.low
        is_constant = span <= 1e-9 * max(abs(self.low), abs(self.high))
        clipped_values = np.clip(np.nan_to_num(floats, nan=self.low), self.low, self.high)
        fractions = np.full(len(floats), 0.4) if is_constant else (clipped_values - self.low) / span
        levels = (fractions * COLOR_LEVEL_COUNT).round() / COLOR_LEVEL_COUNT
        colors = interpolate_colors(self.colors, levels)
        colors[np.isnan(floats), 3] = 0
        return colors

    def draw_colorbar(
        self, canvas: Canvas, left: float, number_format: NumberFormat | None = None
    ) -> float:
        """Draw the colorbar in the legend at x = `left`, and return the x of the next entry."""
        limits = np.array([self.low, self.high])
        number_format = number_format or NumberFormat.from_columns([limits], None)
        low_text, high_text = number_format.format_numbers(limits)
        if low_text == high_text:
            return left
        low_text = "≤ " * self.is_clipped[0] + low_text
        high_text = "≥ " * self.is_clipped[1] + high_text
        style = TextStyle(LEGEND_FONT_SIZE, canvas.theme.muted)
        y = canvas.page.legend_y
        low_label = f"{style.truncate_text(self.name, 300)}  {low_text}"
        canvas.draw_text(left, y, low_label, style)
        bar = Rect(left + style.measure_width(low_label) + 10, y - 13, COLORBAR_WIDTH, 26)
        draw_image(canvas, bar, interpolate_colors(self.colors, np.linspace(0, 1, 64))[None])
        canvas.draw_rectangle(bar)
        canvas.draw_text(bar.right + 10, y, high_text, style)
        return bar.right + 10 + style.measure_width(high_text) + 44


@dataclass(frozen=True)
class Palette:
    """The color and short name of each of `actions` in a policy map."""

    actions: Indices
    colors: Vector
    names: list[str]
    entries: list[LegendEntry]
    scale: ColorScale | None = None  # replaces `entries` for a family such as `move(-5..5)`

    def get_indices(self, actions: Indices) -> Indices:
        return np.searchsorted(self.actions, actions)

    def fit_font_size(self, width: float, height: float) -> float:
        """Return the largest font size at which all `names` fit in `width` × `height` pixels."""
        return min(0.7 * height, 16 + 0.13 * height, 0.8 * width / self._max_name_width)

    @cached_property
    def _max_name_width(self) -> float:
        return max(map(TextStyle(1).measure_width, self.names[:200]), default=1)


def build_palette(
    actions: Names, action_indices: Indices, theme: Theme, width: float, height: float
) -> Palette:
    """Build the palette for cells of `width` × `height` pixels, with pale colors under text."""
    has_labels = min(width, 0.7 * height) >= MIN_FONT_SIZE
    action_parameter = get_action_parameter(actions, action_indices)
    if action_parameter and len(action_indices) > 2:
        title, parameter_values = action_parameter
        scale = _build_parameter_scale(title, parameter_values, theme, has_labels)
        parameter_labels = [typeset_number(str(value)) for value in parameter_values]
        return Palette(action_indices, scale(parameter_values), parameter_labels, [], scale)
    names = actions.take(action_indices)
    colors = [_get_series_color(theme, i, 0.42 if has_labels else 0.85) for i in range(len(names))]
    entries = [
        LegendEntry(name, theme.muted, color) for name, color in zip(names, colors, strict=True)
    ]
    channels = np.reshape(list(map(parse_color, colors)), (-1, 4))
    palette = Palette(action_indices, channels, names, entries)
    if palette.fit_font_size(width / 2, height) < PREFERRED_FONT_SIZE:  # a tie halves the cell
        palette = replace(palette, names=_abbreviate_names(names))
    if (omitted_count := len(entries) - MAX_PALETTE_ENTRIES) > 0:
        overflow_entry = LegendEntry(f"and {omitted_count:,} more", theme.muted)
        return replace(palette, entries=[*entries[:MAX_PALETTE_ENTRIES], overflow_entry])
    min_font_size = min(PREFERRED_FONT_SIZE - 2, 0.7 * height)
    if has_labels and palette.fit_font_size(width, height) < min_font_size:
        # Letters keep the map readable in grayscale and for colorblind readers.
        letters = list(ascii_uppercase[: len(entries)])
        entries = [replace(entry, term=letters[i]) for i, entry in enumerate(entries)]
        return replace(palette, names=letters, entries=entries)
    return palette


def _abbreviate_names(names: list[str]) -> list[str]:
    """Return only the argument lists of `names` if all are in the same family, else `names`."""
    calls = [split_call(name) for name in names]
    is_family = len({name for name, _ in calls}) == 1 and all(arguments for _, arguments in calls)
    return [",".join(arguments) for _, arguments in calls] if is_family else names


def get_infinity_color(theme: Theme, infinity: float) -> str:
    return mix_colors(theme.series[2 if infinity > 0 else 1], theme.background, 0.45)


def _get_series_color(theme: Theme, index: int, opacity: float) -> str:
    """Return color `index` of `theme.series`, which repeats with a lighter tint per cycle."""
    cycle, position = divmod(index, len(theme.series))
    return mix_colors(theme.series[position], theme.background, opacity / (1 + cycle % 3))


def _build_parameter_scale(
    name: str, parameter_values: Indices, theme: Theme, has_labels: bool
) -> ColorScale:
    min_value, max_value = float(parameter_values.min()), float(parameter_values.max())
    opacity = 0.55 if has_labels else 1
    negative_color = mix_colors(theme.series[0], theme.background, opacity)
    positive_color = mix_colors(theme.accent, theme.background, opacity)
    if not min_value < 0 < max_value or theme.series[0] == theme.accent:
        return ColorScale(name, min_value, max_value, (theme.accent_fill, positive_color))
    colors = sample_diverging_colors(
        [negative_color, theme.background, positive_color], min_value, max_value
    )
    return ColorScale(name, min_value, max_value, colors)


def sample_diverging_colors(stops: Sequence[str], low: float, high: float) -> list[str]:
    """Return the colors from `low` to `high` of the gradient `stops`, centered on 0."""
    magnitude = max(-low, high)
    fractions = (np.linspace(low, high, COLOR_LEVEL_COUNT + 1) + magnitude) / (2 * magnitude)
    return list(map(format_color, interpolate_colors(stops, fractions)))
