"""Draws a scene with a matplotlib renderer, for PNG and PDF.

The renderers are called directly: importing `matplotlib.figure` takes longer than drawing a scene.
"""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.path import Path as MatplotlibPath
from matplotlib.transforms import Affine2D
from PIL import Image
lazy from matplotlib.backend_bases import GraphicsContextBase

from mdpl.core.labels import MathLabel
from mdpl.figures.matplotlib_settings import select_font, use_default_settings
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import (
    ANCHOR_FRACTIONS,
    POINTS_PER_PIXEL,
    Arrow,
    Box,
    Item,
    Path,
    Raster,
    Scene,
    Stroke,
    Text,
)
from mdpl.figures.scene.labels import create_math_path, iter_box_content

# Modules with these prefixes import figures, patches, widgets and TeX support, all unused here.
LAZY_IMPORTERS = ("matplotlib.backend_bases", "matplotlib.backends.", "matplotlib.text")


class SceneRenderer:
    """Translates the items of a scene into calls to a matplotlib renderer."""

    def __init__(self, renderer: Any, scene: Scene) -> None:
        self._renderer, self._scene = renderer, scene
        self._points_per_pixel = POINTS_PER_PIXEL * scene.zoom
        self._scale = renderer.points_to_pixels(self._points_per_pixel)
        self._height = scene.pixel_size[1] / scene.zoom
        self._transform = Affine2D().translate(0, -self._height).scale(self._scale, -self._scale)

    def draw_scene(self) -> None:
        scene = self._scene
        if scene.background:
            page = np.array([[-1 - 1j, 2 - 1j, 2 + 2j, -1 + 2j]]) * abs(scene.size)
            self._draw_path(Outline.from_polygons(page), scene.background)
        self._draw_items(scene.items)

    def _draw_items(self, items: Iterable[Item]) -> None:
        for item in items:
            self._draw_item(item)

    def _draw_item(self, item: Item) -> None:
        match item:
            case Box():
                points = item.center + item.shape.compute_outline()
                outline = Outline.from_spline(points, is_closed=True)
                self._draw_path(outline, item.style.fill, item.stroke)
                for content in iter_box_content(item):
                    self._draw_item(content)
            case Arrow():
                self._draw_path(Outline.from_spline(item.shaft), None, item.stroke)
                if item.arrowhead_length:
                    self._draw_path(Outline.from_polygons(item.arrowhead[None]), item.stroke.color)
            case Text() if isinstance(item.line[0].text, MathLabel):
                self._draw_item(create_math_path(item))
            case Text():
                self._draw_text(item)
            case Path():
                self._draw_path(item.outline, item.fill, item.stroke)
            case Raster():
                self._draw_raster(item)

    def _draw_path(self, outline: Outline, fill: str | None, stroke: Stroke | None = None) -> None:
        context = self._create_context(stroke.color if stroke else "black")
        context.set_linewidth(stroke.width * self._points_per_pixel if stroke else 0)
        if stroke and stroke.dashes:
            context.set_dashes(0, [length * self._points_per_pixel for length in stroke.dashes])
        if stroke and stroke.is_round:
            context.set_capstyle("round")
        vertices = np.column_stack([outline.points.real, outline.points.imag])
        path = MatplotlibPath(vertices, outline.codes)
        self._renderer.draw_path(context, path, self._transform, to_rgba(fill) if fill else None)

    def _draw_raster(self, raster: Raster) -> None:
        output_size = raster.size * self._scene.zoom
        pixel_size = max(1, round(output_size.real)), max(1, round(output_size.imag))
        image = Image.fromarray(raster.pixels).resize(pixel_size, Image.Resampling.NEAREST)
        corner = raster.top_left + 1j * raster.size.imag
        x, y = self._transform.transform((corner.real, corner.imag))
        rows = np.ascontiguousarray(np.asarray(image)[::-1])  # matplotlib expects bottom to top
        self._renderer.draw_image(self._create_context("black"), x, y, rows)

    def _draw_text(self, text: Text) -> None:
        renderer, scale, start = self._renderer, self._scale, text.start
        for span in filter(lambda span: span.text, text.line):
            font_size = span.font_size * self._points_per_pixel
            font = select_font(span.text, font_size, is_bold=span.is_bold, is_italic=span.is_italic)
            if text.align != "left" and len(text.line) == 1 and _needs_shaping(span.text):
                # `span.width` ignores shaping and fallback fonts, so measure the rendered glyphs.
                width, _, _ = renderer.get_text_width_height_descent(span.text, font, ismath=False)
                start = text.anchor - ANCHOR_FRACTIONS[text.align] * width / scale * text.direction
            origin = start + 1j * span.baseline_shift * text.direction
            y = origin.imag if renderer.flipy() else self._height - origin.imag
            context = self._create_context(span.color)
            self._draw_string(context, scale * complex(origin.real, y), span.text, font, text.angle)
            start += span.width * text.direction

    def _draw_string(
        self, context: Any, origin: complex, text: str, font: Any, angle: float
    ) -> None:
        self._renderer.draw_text(context, origin.real, origin.imag, text, font, angle)

    def _create_context(self, color: str) -> GraphicsContextBase:
        context: GraphicsContextBase = self._renderer.new_gc()
        context.set_foreground(color)
        context.set_snap(False)
        return context


def _needs_shaping(string: str) -> bool:
    return not string.replace("−", "-").isascii()


@use_default_settings()  # for its lock
def import_backend(name: str) -> Any:
    """Import the matplotlib backend `name`, with the imports of `LAZY_IMPORTERS` made lazy.

    The modules stay fully functional: a lazy import runs when its name is first used.
    """
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).startswith(LAZY_IMPORTERS))
    sys.set_lazy_imports("all")
    try:
        import_module("matplotlib.text")
        import_module("matplotlib.textpath")  # otherwise imported later, by `RendererBase()`
        return import_module(f"matplotlib.backends.backend_{name}")
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)
