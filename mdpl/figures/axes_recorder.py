"""Records matplotlib axes as scene items, so that plots are written by the scene renderers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, override

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.path import Path as MatplotlibPath
from matplotlib.transforms import Affine2D
lazy from matplotlib.backends.backend_agg import RendererAgg

from mdpl.figures.matplotlib_settings import get_font_families, use_default_settings
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import (
    ANCHOR_FRACTIONS,
    DOTS_PER_INCH,
    POINTS_PER_PIXEL,
    Path,
    Raster,
    Stroke,
    Text,
)
from mdpl.figures.scene.text import Span, truncate_text
from mdpl.figures.themes import Theme

MAX_VECTOR_MARKERS = 1_500  # more markers of one style are rasterized


class AxesRecorder(RendererBase):
    """A matplotlib figure of `size` slide pixels, and the renderer that records it."""

    def __init__(self, size: complex) -> None:
        super().__init__()
        self._size, self._items = size, list[Text | Path | Raster]()
        size_in_inches = size.real / DOTS_PER_INCH, size.imag / DOTS_PER_INCH
        self._figure = matplotlib.figure.Figure(size_in_inches, DOTS_PER_INCH, frameon=False)
        self.pixel_transform = Affine2D().scale(1, -1).translate(0, size.imag)  # its own inverse

    def add_axes(self, box: Rect) -> Axes:
        width, height = self._size.real, self._size.imag
        bounds = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
        return self._figure.add_axes(bounds)

    def record_items(self) -> list[Text | Path | Raster]:
        self._figure.draw(self)
        return self._items

    @override
    def points_to_pixels(self, points: Any) -> Any:
        return points / POINTS_PER_PIXEL

    @override
    def flipy(self) -> bool:
        return True

    @override
    def get_canvas_width_height(self) -> tuple[float, float]:
        return self._size.real, self._size.imag

    @override
    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        path = path.transformed(transform)
        clip_box = gc.get_clip_rectangle()
        if not len(path.vertices):
            return
        if clip_box and rgbFace is not None:
            is_inside = (path.vertices >= clip_box.min - 1) & (path.vertices <= clip_box.max + 1)
            path = path if is_inside.all() else path.clip_to_bbox(clip_box)
        bounds = tuple(clip_box.extents) if clip_box and rgbFace is None else None
        outline = _convert_path(path, self.pixel_transform, bounds, simplify=rgbFace is None)
        self._add_path("plot", outline, gc, rgbFace)

    @override
    def draw_markers(
        self,
        gc: Any,
        marker_path: Any,
        marker_trans: Any,
        path: Any,
        trans: Any,
        rgbFace: Any = None,
    ) -> None:
        centers = trans.transform(path.vertices)
        centers = centers[np.isfinite(centers).all(axis=1)]
        if clip_box := gc.get_clip_rectangle():
            # matplotlib passes a collection of one polygon, such as a band, as a marker at (0, 0).
            if len(centers) == 1 and not centers.any():
                self.draw_path(gc, marker_path, marker_trans, rgbFace)
                return
            centers = centers[((centers >= clip_box.min) & (centers <= clip_box.max)).all(axis=1)]
        if len(centers) > MAX_VECTOR_MARKERS:
            width, height = round(self._size.real), round(self._size.imag)
            renderer: Any = RendererAgg(width, height, DOTS_PER_INCH)  # type: ignore[no-untyped-call]
            renderer.draw_markers(gc, marker_path, marker_trans, path, trans, rgbFace)
            self._add_cropped_raster(np.asarray(renderer.buffer_rgba()))
            return
        marker = _convert_path(marker_path, marker_trans + Affine2D().scale(1, -1))
        points = self.pixel_transform.transform(centers) @ np.array([1, 1j])
        outline = Outline(
            (points[:, None] + marker.points).ravel(), np.tile(marker.codes, len(points))
        )
        self._add_path("markers", outline, gc, rgbFace)

    @override
    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        image_size = complex(im.shape[1], im.shape[0])
        top_left = complex(x, self._size.imag - y - image_size.imag)
        self._items.append(Raster(top_left, image_size, np.array(im[::-1])))

    @override
    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        font_size = prop.get_size_in_points() / POINTS_PER_PIXEL
        is_bold = prop.get_weight() == "bold"
        span = Span(truncate_text(s, 500), _get_color(gc, gc.get_rgb()), font_size, is_bold)
        # The anchor keeps the text aligned where a viewer or LaTeX substitutes the font.
        align: Any = mtext.get_horizontalalignment() if mtext else "left"
        direction = Text(0, (span,), angle=angle).direction
        anchor = complex(x, y) + ANCHOR_FRACTIONS[align] * span.width * direction
        if s.strip():
            self._items.append(Text(anchor, (span,), align, angle))

    def _add_path(self, name: str, outline: Outline, gc: Any, fill_color: Any) -> None:
        width = gc.get_linewidth() / POINTS_PER_PIXEL
        dashes = gc.get_dashes()[1] or ()
        dashes = tuple(length / POINTS_PER_PIXEL for length in dashes)
        stroke = Stroke(_get_color(gc, gc.get_rgb()), width, dashes, gc.get_capstyle() == "round")
        has_stroke = width > 0 and gc.get_rgb()[3] > 0
        fill = None if fill_color is None else _get_color(gc, fill_color)
        if len(outline.points) > 1 and (fill or has_stroke):
            self._items.append(Path(name, outline, fill, stroke if has_stroke else None))

    def _add_cropped_raster(self, pixels: Any) -> None:
        rows, columns = (np.flatnonzero(pixels[..., 3].any(axis=axis)) for axis in (1, 0))
        if len(rows):
            cropped_pixels = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
            raster_size = complex(cropped_pixels.shape[1], cropped_pixels.shape[0])
            self._items.append(Raster(complex(columns[0], rows[0]), raster_size, cropped_pixels))


def _convert_path(path: Any, transform: Any, bounds: Any = None, simplify: bool = False) -> Outline:
    """Return `path` without NaN, clipped to `bounds` and then transformed."""
    simplify = simplify and path.should_simplify
    cleaned_path = path.cleaned(remove_nans=True, clip=bounds, simplify=simplify, curves=True)
    vertex_mask = cleaned_path.codes != MatplotlibPath.STOP
    vertices = transform.transform(cleaned_path.vertices[vertex_mask])
    return Outline.from_vertices(vertices, cleaned_path.codes[vertex_mask].astype(int))


def _get_color(gc: Any, rgba: Any) -> str:
    alpha = gc.get_alpha() if gc.get_forced_alpha() or len(rgba) == 3 else rgba[3]
    return to_hex((*rgba[:3], alpha), keep_alpha=alpha < 1)


@contextmanager
def open_axes_recorder(size: complex, theme: Theme) -> Iterator[AxesRecorder]:
    """Replace all of the user's rcParams by those of `theme`, and restore them on exit."""
    with use_default_settings(), matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rc("font", family=get_font_families(), size=13)
        matplotlib.rc("text", color=theme.text, parse_math=False, hinting="none")
        matplotlib.rc("axes", facecolor="none", edgecolor=theme.line, grid=True, axisbelow=True)
        matplotlib.rc("axes", labelcolor=theme.text, labelsize=14, labelpad=6)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("axes.formatter", useoffset=False, limits=(-4, 6))
        matplotlib.rc("xtick", color=theme.line, labelcolor=theme.muted, labelsize=12)
        matplotlib.rc("ytick", color=theme.line, labelcolor=theme.muted, labelsize=12)
        matplotlib.rc("grid", color=theme.terminal_fill, linewidth=0.75)
        matplotlib.rc("lines", linewidth=2.25)
        yield AxesRecorder(size)
