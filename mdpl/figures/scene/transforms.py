"""Measures, moves and fades the items of a scene."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mdpl.figures.scene.colors import mix_colors
from mdpl.figures.scene.geometry import Points, compute_bounds, sample_curves
from mdpl.figures.scene.items import Arrow, Box, Item, NodeStyle, Path, Raster, Stroke, Text
from mdpl.figures.scene.text import Line, measure_width, scale_line

ASCENT, DESCENT = 0.95, 0.3  # in em


def compute_extent(items: Iterable[Item]) -> tuple[complex, complex]:
    """Return the top-left and bottom-right corners of `items`, excluding stroke widths."""
    points = np.concatenate([np.zeros(0, complex), *map(_get_extreme_points, items)])
    return compute_bounds(points) if len(points) else (0j, 0j)


def _get_extreme_points(item: Item) -> Points:
    match item:
        case Box():
            return np.array([item.top_left, item.top_left + item.shape.size])
        case Arrow():
            return sample_curves(item.curve, 20)
        case Path():
            return item.outline.points
        case Raster():
            return np.array([item.top_left, item.top_left + item.size])
        case Text():
            font_size = max(span.size for span in item.line)
            corners = np.array(
                [-1j * ASCENT * font_size, measure_width(item.line) + 1j * DESCENT * font_size]
            )
            return np.asarray(item.start + corners * item.direction)


def move_item[T: Item](item: T, offset: complex, factor: float = 1) -> T:
    """Return `item` scaled by `factor` about the origin, and then translated by `offset`."""
    match item:
        case Box():
            center = offset + factor * item.center
            shape = item.shape.scale_by(factor)
            return replace(item, center=center, shape=shape, scale=factor * item.scale)
        case Arrow():
            return replace(
                item,
                curve=offset + factor * item.curve,
                stroke=item.stroke.scale_by(factor),
                arrowhead_length=factor * item.arrowhead_length,
                label=item.label and move_item(item.label, offset, factor),
            )
        case Path():
            stroke = item.stroke and replace(item.stroke, width=factor * item.stroke.width)
            return replace(item, outline=item.outline.transform(offset, factor), stroke=stroke)
        case Raster():
            return replace(item, top_left=offset + factor * item.top_left, size=factor * item.size)
        case Text():
            line = scale_line(item.line, factor)
            return replace(item, anchor=offset + factor * item.anchor, line=line)
    raise TypeError(f"unsupported scene item type: {type(item).__name__}")


def fade_line(line: Line, background: str, opacity: float) -> Line:
    return tuple(
        replace(
            span,
            color=mix_colors(span.color, background, opacity),
            highlight=span.highlight and mix_colors(span.highlight, background, opacity),
        )
        for span in line
    )


def fade_stroke(stroke: Stroke, background: str, opacity: float) -> Stroke:
    return replace(stroke, color=mix_colors(stroke.color, background, opacity))


def fade_style(style: NodeStyle, background: str, opacity: float) -> NodeStyle:
    """Fade the fill and the outline of `style`, but not its text."""
    stroke = style.stroke and fade_stroke(style.stroke, background, opacity)
    return replace(style, fill=mix_colors(style.fill, background, opacity), stroke=stroke)


def fade_item(item: Text | Path | Raster, background: str, opacity: float) -> Text | Path | Raster:
    match item:
        case Text():
            return replace(item, line=fade_line(item.line, background, opacity))
        case Path():
            return replace(
                item,
                fill=item.fill and mix_colors(item.fill, background, opacity),
                stroke=item.stroke and fade_stroke(item.stroke, background, opacity),
            )
        case Raster():
            return replace(item, pixels=(item.pixels * [1, 1, 1, opacity]).astype(np.uint8))
