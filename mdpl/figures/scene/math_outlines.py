"""Typesets a math label as glyph outlines, with matplotlib's mathtext."""

from functools import lru_cache

import numpy as np
from matplotlib.textpath import text_to_path

from mdpl.figures.matplotlib_settings import create_font, use_default_settings
from mdpl.figures.scene.geometry import Outline, compute_bounds
from mdpl.reports.math_labels import validate_math


@lru_cache(maxsize=1 << 10)
def typeset_math(source: str) -> tuple[Outline, complex]:
    """Return the outline of `source`, centered on the origin, and its size. The unit is 1 em."""
    with use_default_settings():
        validate_math(source)
        font = create_font(1, is_bold=False)
        vertices, codes = text_to_path.get_text_path(font, f"${source}$", ismath=True)
    if not len(vertices):
        return Outline.from_polylines([]), 0
    outline = Outline.from_vertices(np.array(vertices) / text_to_path.FONT_SCALE, np.array(codes))
    outline = outline._replace(points=outline.points.conj())
    top_left, bottom_right = compute_bounds(outline.points)
    return outline.transform(-(top_left + bottom_right) / 2), bottom_right - top_left
