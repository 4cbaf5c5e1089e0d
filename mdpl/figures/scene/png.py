"""Renders a scene as PNG, with matplotlib's Agg renderer."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from itertools import batched, groupby
from typing import cast, override

import numpy as np
from PIL import Image
lazy from matplotlib.textpath import text_to_path

from mdpl.figures.matplotlib_settings import select_font, use_default_settings
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import DOTS_PER_INCH, Item, Scene, Text
from mdpl.figures.scene.matplotlib_renderer import SceneRenderer, import_backend
from mdpl.figures.scene.text import measure_em_width

NUMERIC_CHARACTERS = frozenset("0123456789.−+/e∞≈?")
MAX_NUMBERS_PER_PATH = 100  # Agg sorts the cells of a path, and limits their count

backend_agg = import_backend("agg")


def render_png(scene: Scene) -> bytes:
    output = BytesIO()
    render_image(scene).save(output, "PNG", compress_level=3)
    return output.getvalue()


def render_image(scene: Scene) -> Image.Image:
    """Return `scene` as an RGB image, or as RGBA if its background is transparent."""
    with use_default_settings():
        renderer = backend_agg.RendererAgg(*scene.pixel_size, DOTS_PER_INCH)
        AggSceneRenderer(renderer, scene).draw_scene()
    mode, raw_mode = ("RGB", "RGBX") if scene.background else ("RGBA", "RGBA")
    return Image.frombytes(mode, scene.pixel_size, renderer.buffer_rgba(), "raw", raw_mode)


class AggSceneRenderer(SceneRenderer):
    """An Agg renderer that fills consecutive numbers as one path per color, without layout."""

    @override
    def _draw_items(self, items: Iterable[Item]) -> None:
        for is_number, run in groupby(items, _is_number):
            if not is_number:
                super()._draw_items(run)
                continue
            outlines_by_color = defaultdict(list)
            for text in cast(Iterable[Text], run):
                [span] = text.line
                outline = _create_number_outline(span.text, span.is_bold)
                outlines_by_color[span.color].append(outline.transform(text.start, span.size))
            for color, outlines in outlines_by_color.items():
                for batch in batched(outlines, MAX_NUMBERS_PER_PATH, strict=False):
                    self._draw_path(Outline.concatenate(batch), color)


def _is_number(item: Item) -> bool:
    if not isinstance(item, Text) or len(item.line) > 1 or item.angle or item.line[0].is_italic:
        return False
    return 0 < len(item.line[0].text) < 30 and NUMERIC_CHARACTERS.issuperset(item.line[0].text)


@lru_cache(maxsize=1 << 12)
def _create_number_outline(number: str, is_bold: bool) -> Outline:
    """Return the outline of `number` at a size of 1, starting at the origin."""
    if len(number) > 1:
        prefix_outline = _create_number_outline(number[:-1], is_bold)
        last_outline = _create_number_outline(number[-1], is_bold)
        return Outline.concatenate(
            [prefix_outline, last_outline.transform(measure_em_width(number[:-1], is_bold))]
        )
    font = select_font(number, 1, is_bold=is_bold, is_italic=False)
    vertices, codes = text_to_path.get_text_path(font, number)
    scale = np.array([1, -1]) / text_to_path.FONT_SCALE
    return Outline.from_vertices(np.array(vertices) * scale, np.array(codes))
