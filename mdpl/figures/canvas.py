"""A drawing surface for grids and plots. Coordinates are pixels from the top-left corner."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.composition import compose_figures
from mdpl.figures.figure import Figure
from mdpl.figures.focus import Focus
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import MARGIN, Rect
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import Path, Raster, Stroke, Text
from mdpl.figures.scene.text import DIGIT_HEIGHT, Span, truncate_text
from mdpl.figures.scene.transforms import fade_item
from mdpl.figures.slide import Slide, validate_size
from mdpl.figures.themes import Theme
from mdpl.support.pluralization import format_count
lazy from mdpl.figures.axes_recorder import AxesRecorder, open_axes_recorder

LEGEND_FONT_SIZE, SMALL_LEGEND_FONT_SIZE = 26, 22
LEGEND_ENTRY_GAP, MAX_LEGEND_DESCRIPTION_WIDTH = 1.4, 22  # in em
PLOT_LINE_WIDTH = 4.5
# matplotlib's dash patterns, in units of the line width
DASH_PATTERNS = {
    "solid": (),
    "dashed": (3.7, 1.6),
    "dotted": (1, 1.65),
    "dashdot": (6.4, 1.6, 1, 1.6),
}
LINE_STYLES = tuple(DASH_PATTERNS)
AXES_PADDING = (160, 15, 20, 90)  # for ticks and axis titles: left, top, right, bottom
RASTER_Z_ORDER, SHAPE_Z_ORDER, TEXT_Z_ORDER = 0, 1, 10

type CanvasItem = Text | Path | Raster


class LineStyle(NamedTuple):
    color: str
    dashes: str = "solid"

    def to_stroke(self, width: float) -> Stroke:
        dashes = tuple(width * length for length in DASH_PATTERNS[self.dashes])
        return Stroke(self.color, width, dashes)


def create_line_styles(theme: Theme, style_count: int) -> list[LineStyle]:
    """Return `style_count` line styles. Dashes vary if `theme` is monochrome or colors repeat."""
    period = 1 if theme.accent == theme.text else len(theme.series)
    return [
        LineStyle(theme.series[i % len(theme.series)], LINE_STYLES[i // period % len(LINE_STYLES)])
        for i in range(style_count)
    ]


@dataclass(frozen=True)
class LegendEntry:
    """A color patch, a line sample or a bold term, followed by its description."""

    description: str
    color: str
    patch_color: str | None = None
    line_style: LineStyle | None = None
    term: str = ""
    part: str = "states"  # the entry is dimmed or withheld with this part

    @property
    def width(self) -> float:
        """The width in em, including the gap to the next entry."""
        description_width = TextStyle(1).measure_width(self.description)
        return self.sample_width + self.term_width + description_width + LEGEND_ENTRY_GAP

    @property
    def sample_width(self) -> float:
        return 2.3 if self.line_style else 1.3 if self.patch_color else 0

    @property
    def term_width(self) -> float:
        return TextStyle(1, is_bold=True).measure_width(self.term) + 0.35 if self.term else 0


def create_omission_entries(omitted_count: int, item_name: str, theme: Theme) -> list[LegendEntry]:
    """Return an entry such as "3 more states not shown" if `omitted_count` is positive."""
    if omitted_count <= 0:
        return []
    return [LegendEntry(f"{format_count(omitted_count, item_name)} not shown", theme.muted)]


class Canvas:
    """Collects scene items. matplotlib is imported only if axes are added."""

    def __init__(self, options: FigureOptions, resources: ExitStack) -> None:
        self.theme, self.page, self.content_box = options.colors, options.page, options.viewport
        self.legend_items: list[tuple[int, CanvasItem]] = []  # each with its z-order
        self.items: list[tuple[int, CanvasItem]] = []
        self.focus = Focus()
        self._part = "states"
        self._resources = resources

    def add_item(self, item: CanvasItem, z_order: int = SHAPE_Z_ORDER) -> None:
        if opacity := self.focus.get_opacity(self._part):
            item = item if opacity == 1 else fade_item(item, self.theme.background, opacity)
            self.items.append((z_order, item))

    @contextmanager
    def draw_part(self, part: str) -> Iterator[None]:
        """Assign items drawn in the `with` block to `part`, which `focus` may dim or hide."""
        previous_part, self._part = self._part, part
        yield
        self._part = previous_part

    @contextmanager
    def redirect_to_legend(self) -> Iterator[None]:
        """Move the items drawn in the `with` block from `items` to `legend_items`."""
        start = len(self.items)
        yield
        self.legend_items += self.items[start:]
        del self.items[start:]

    def draw_text(self, x: float, y: float, text: str, style: TextStyle, angle: float = 0) -> None:
        """Draw `text` in `style` at (`x`, `y`), centered vertically on the height of a digit."""
        if text.strip():
            span = Span(truncate_text(text, 500), style.color, style.size, style.is_bold)
            shift = 0.5j * DIGIT_HEIGHT * style.size * (-1j) ** (angle / 90)
            self.add_item(Text(complex(x, y) + shift, (span,), style.align, angle), TEXT_Z_ORDER)

    def draw_fitted_text(
        self, x: float, y: float, text: str, style: TextStyle, max_width: float
    ) -> None:
        """Draw `text` within `max_width`: shrink it by up to 40%, then truncate it."""
        font_size = max(style.shrink_to_fit(text[:500], max_width).size, 0.6 * style.size)
        style = replace(style, size=font_size)
        self.draw_text(x, y, style.truncate_text(text, max_width), style)

    def draw_rectangle(self, box: Rect, fill: str | None = None, line_width: float = 1) -> None:
        outline = Outline.from_polygons(box.corners[None])
        self.add_item(Path("rectangle", outline, fill, Stroke(self.theme.line, line_width)))

    @cached_property
    def axes_recorder(self) -> AxesRecorder:
        figure_size = complex(
            max(self.page.size.real, self.content_box.right),
            max(self.page.size.imag, self.content_box.bottom),
        )
        return self._resources.enter_context(open_axes_recorder(figure_size, self.theme))

    def add_axes(self, box: Rect | None = None, *, is_padded: bool = True) -> Axes:
        """Add axes that fill `box` (default: `content_box`), less `AXES_PADDING` if `is_padded`.

        Sizes within the axes are in points, not pixels.
        """
        box = box or self.content_box
        box = box.inset(*AXES_PADDING) if is_padded else box
        validate_size(box.size)
        return self.axes_recorder.add_axes(box)

    def plot_series(
        self, axes: Axes, x: ArrayLike, series: Mapping[str, ArrayLike], marker: str = "o"
    ) -> list[LegendEntry]:
        """Plot each of `series` against `x` in its own line style; return the legend entries."""
        entries = []
        for name, style in zip(series, create_line_styles(self.theme, len(series)), strict=True):
            y = np.asarray(series[name], dtype=float)
            axes.plot(x, y, color=style.color, linestyle=style.dashes, marker=marker, ms=4)
            entries.append(LegendEntry(name, self.theme.text, line_style=style))
        return entries

    def build_slide(self, title: str, subtitle: str) -> Slide:
        axes_items = self.axes_recorder.record_items() if "axes_recorder" in vars(self) else []
        diagram, legend = (
            [item for _, item in sorted(items, key=lambda pair: pair[0])]
            for items in (self.items, self.legend_items)
        )
        return Slide(title, subtitle, [*axes_items, *diagram], legend, is_legend_essential=True)

    def draw_legend(self, entries: Sequence[LegendEntry], left: float = MARGIN) -> None:
        """Draw `entries` in one row, or in two below `SMALL_LEGEND_FONT_SIZE`."""
        entries = sorted(entries, key=lambda entry: self.focus.get_reveal_index(entry.part))
        truncate_entry = partial(TextStyle(1).truncate_text, max_width=MAX_LEGEND_DESCRIPTION_WIDTH)
        entries = [replace(item, description=truncate_entry(item.description)) for item in entries]

        def fit_font_size(*rows: Sequence[LegendEntry]) -> float:
            max_row_width = max(sum(entry.width for entry in row) for row in rows)
            return (self.page.content_box.right - left) / max(max_row_width - LEGEND_ENTRY_GAP, 1)

        y = self.page.legend_y
        with self.redirect_to_legend():
            if (font_size := fit_font_size(entries)) >= SMALL_LEGEND_FONT_SIZE:
                self._draw_legend_row(entries, left, y, min(font_size, LEGEND_FONT_SIZE))
                return
            split_index = max(
                range(len(entries)), key=lambda i: fit_font_size(entries[:i], entries[i:])
            )
            font_size = min(
                fit_font_size(entries[:split_index], entries[split_index:]), SMALL_LEGEND_FONT_SIZE
            )
            self._draw_legend_row(entries[:split_index], left, y - 15, font_size)
            self._draw_legend_row(entries[split_index:], left, y + 15, font_size)

    def _draw_legend_row(
        self, entries: Sequence[LegendEntry], left: float, y: float, font_size: float
    ) -> None:
        for entry in entries:
            with self.draw_part(entry.part):
                self._draw_legend_entry(entry, left, y, font_size)
            left += entry.width * font_size

    def _draw_legend_entry(
        self, entry: LegendEntry, left: float, y: float, font_size: float
    ) -> None:
        if entry.patch_color:
            swatch = Rect(left, y - font_size / 2, font_size, font_size)
            self.draw_rectangle(swatch, entry.patch_color)
        if entry.line_style:
            sample = Outline.from_polylines([complex(left, y) + np.array([0, 2 * font_size])])
            self.add_item(
                Path("sample", sample, stroke=entry.line_style.to_stroke(PLOT_LINE_WIDTH))
            )
        x = left + entry.sample_width * font_size
        style = TextStyle(font_size, entry.color)
        self.draw_text(x, y, entry.term, replace(style, is_bold=True))
        self.draw_text(x + entry.term_width * font_size, y, entry.description, style)


def draw_slide(
    title: str, subtitle: str, options: FigureOptions, draw_content: Callable[[Canvas], None]
) -> Slide:
    with ExitStack() as resources:
        canvas = Canvas(options, resources)
        draw_content(canvas)
        return canvas.build_slide(title, subtitle)


def create_figure(
    title: str, subtitle: str, options: FigureOptions, draw_content: Callable[[Canvas], None]
) -> Figure:
    """Return a figure with `title`, `subtitle` and the output of `draw_content`."""
    builder = partial(draw_slide, title, subtitle, options, draw_content)
    return compose_figures([builder], options)[0]
