"""Drawing primitives for one board, in cell coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdpl.figures.canvas import RASTER_Z_ORDER, SHAPE_Z_ORDER, Canvas
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.grid.board import Board
from mdpl.figures.page import Rect
from mdpl.figures.scene.colors import convert_to_bytes, parse_color
from mdpl.figures.scene.geometry import Outline, Points
from mdpl.figures.scene.items import Path, Raster, Stroke
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Numbers, Vector

type Colors = str | Vector | None  # one color for all shapes, or one RGBA row per shape

SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)
MIN_VECTOR_CELL_SIZE = 12  # in pixels; smaller cells are rasterized


@dataclass(frozen=True)
class ShapeStyle:
    fill: Colors = None
    edge: str | None = None
    line_width: float = 1.5  # in pixels
    is_dashed: bool = False
    z_order: int = SHAPE_Z_ORDER

    @property
    def stroke(self) -> Stroke | None:
        dashes = (2 * self.line_width, 1.2 * self.line_width) if self.is_dashed else ()
        return Stroke(self.edge, self.line_width, dashes) if self.edge else None


@dataclass(frozen=True)
class BoardCanvas:
    canvas: Canvas
    board: Board
    box: Rect

    @property
    def theme(self) -> Theme:
        return self.canvas.theme

    @property
    def cell_width(self) -> float:
        return self.box.width / self.board.shape[1]

    @property
    def cell_height(self) -> float:
        return self.box.height / self.board.shape[0]

    @property
    def cell_size(self) -> float:
        return min(self.cell_width, self.cell_height)

    def to_pixels(self, positions: Points) -> Points:
        """Convert `positions` to pixels. An integer position is the center of a cell."""
        x = self.box.left + (positions.real + 0.5) * self.cell_width
        y = self.box.top + (positions.imag + 0.5) * self.cell_height
        return np.asarray(x + 1j * y)

    def to_cell_units(self, outline: Points) -> Points:
        """Convert `outline` from pixels to cell units."""
        return np.asarray(outline.real / self.cell_width + 1j * outline.imag / self.cell_height)

    def draw_text(self, position: complex, text: str, style: TextStyle) -> None:
        point = self.to_pixels(np.asarray(position)).item()
        self.canvas.draw_text(point.real, point.imag, text, style)

    def draw_name(self, position: complex, name: str, style: TextStyle) -> None:
        """Draw `name`, shrunk or truncated to the width of a cell."""
        point = self.to_pixels(np.asarray(position)).item()
        self.canvas.draw_fitted_text(point.real, point.imag, name, style, 0.9 * self.cell_size)

    def draw_polygons(
        self, kind: str, positions: Points, outline: Points, style: ShapeStyle
    ) -> None:
        """Draw `outline` at each of `positions`. `kind` is the prefix of the paths' name."""
        if not len(positions):
            return
        polygons = self.to_pixels(positions[:, None] + outline)
        name = self._create_name(kind)
        if isinstance(style.fill, str | None):
            groups = {style.fill: polygons}
        else:  # a compound path per color renders much faster than a path per polygon
            codes = convert_to_bytes(style.fill).view(">u4").ravel()
            groups = {f"#{code:08x}": polygons[codes == code] for code in np.unique(codes)}
        for fill, group in groups.items():
            path = Path(name, Outline.from_polygons(group), fill, style.stroke)
            self.canvas.add_item(path, style.z_order)

    def draw_circles(self, kind: str, positions: Points, radius: float, style: ShapeStyle) -> None:
        """Draw circles of `radius` pixels, regardless of the cells' aspect ratio."""
        self.draw_polygons(kind, positions, self.to_cell_units(CIRCLE) * radius, style)

    def draw_lines(self, kind: str, endpoints: Points, color: str, line_width: float) -> None:
        """Draw a segment per pair in `endpoints`, as one path so that overlaps do not darken."""
        if len(endpoints):
            outline = Outline.from_polylines(self.to_pixels(endpoints))
            stroke = Stroke(color, line_width, is_round=True)
            self.canvas.add_item(Path(self._create_name(kind), outline, stroke=stroke))

    def draw_arrows(
        self,
        kind: str,
        tails: Points,
        vectors: Points,
        head_length: float | Vector,
        style: ShapeStyle,
    ) -> None:
        """Draw `vectors` from `tails`. An arrow no longer than `head_length` has no shaft."""
        lengths = np.abs(vectors)[:, None]
        shaft_lengths = np.maximum(lengths - head_length, 0)
        half_outline = shaft_lengths * [0, 1, 1] + head_length * np.array([0.16j, 0.16j, 0.6j])
        outline = np.hstack([half_outline, lengths, half_outline[:, ::-1].conj()])
        rotated_outline = np.asarray(self.cell_size * outline * vectors[:, None] / lengths)
        style = replace(style, z_order=max(SHAPE_Z_ORDER + 1, style.z_order))
        self.draw_polygons(kind, tails, self.to_cell_units(rotated_outline), style)

    def fill_cells(self, kind: str, positions: Points, colors: Colors = None) -> None:
        """Fill the cells at `positions`, in the raster if below `MIN_VECTOR_CELL_SIZE`."""
        if self.cell_size >= MIN_VECTOR_CELL_SIZE:
            style = ShapeStyle(colors, self.theme.line, max(self.cell_size / 150, 0.5))
            self.draw_polygons(kind, positions, SQUARE, style)
        elif colors is not None:
            channels = parse_color(colors) if isinstance(colors, str) else colors
            self._raster[positions.imag.astype(int), positions.real.astype(int)] = channels

    def flush_raster(self) -> None:
        """Draw the rasterized cells, if any, below all other items."""
        if self.cell_size < MIN_VECTOR_CELL_SIZE:
            row_stride = max(1, int(1 / self.cell_height))
            column_stride = max(1, int(1 / self.cell_width))
            draw_image(self.canvas, self.box, self._raster[::row_stride, ::column_stride])

    @cached_property
    def _raster(self) -> NDArray[np.float32]:
        return np.zeros((*self.board.shape, 4), dtype=np.float32)

    def _create_name(self, kind: str) -> str:
        return f"{kind}-{len(self.canvas.items)}"


def draw_image(canvas: Canvas, box: Rect, colors: Numbers) -> None:
    canvas.add_item(Raster(box.top_left, box.size, convert_to_bytes(colors)), RASTER_Z_ORDER)
