"""Computes node shapes that enclose their text."""

from itertools import compress, pairwise
from math import hypot

import numpy as np

from mdpl.core.labels import BoardLabel
from mdpl.figures.scene.geometry import Points, Shape, compute_bounds
from mdpl.figures.scene.items import NodeStyle
from mdpl.figures.scene.text import DEFAULT_FONT_SIZE, measure_block, measure_height, measure_width

MAX_CIRCLE_DIAMETER = 215
MAX_EQUALIZED_RATIO = 1.2  # of the widths of two action nodes
PADDING, COPY_PADDING = 26 + 20j, 26 + 6j


def compute_state_shapes(styles: list[NodeStyle], terminal_mask: list[bool]) -> list[Shape]:
    """Return a state shape per entry of `styles`: circles of a common diameter by default.

    States in `terminal_mask` get rectangles, and states with long names get ovals.
    """
    diameters = [0 if _has_board(style) else _compute_diameter(style) for style in styles]
    nonterminal_diameters = compress(diameters, np.logical_not(terminal_mask))
    common_diameter = max((d for d in nonterminal_diameters if d <= MAX_CIRCLE_DIAMETER), default=0)

    def compute_shape(style: NodeStyle, diameter: float, is_terminal: bool) -> Shape:
        padded_size = measure_block(style.lines) + PADDING
        if _has_board(style):
            return Shape(padded_size, 0 if is_terminal else 14)
        if is_terminal:
            height = max(padded_size.imag + 8, 0.62 * common_diameter)
            return Shape(complex(max(padded_size.real + 6, height), height))
        if diameter <= common_diameter:
            return Shape(common_diameter * (1 + 1j), common_diameter / 2)
        height = max(padded_size.imag + 16, common_diameter)
        return Shape(
            complex(max(padded_size.real + 0.3 * height, height), height), min(height / 2, 70)
        )

    return list(map(compute_shape, styles, diameters, terminal_mask, strict=True))


def compute_copy_shapes(styles: list[NodeStyle], terminal_mask: list[bool]) -> list[Shape]:
    """Return a shape per state copy in `styles`: rectangles for `terminal_mask`, else ovals."""
    blocks = np.array([measure_block(style.lines) for style in styles], dtype=complex)
    sizes = blocks + np.where(blocks.imag > 2 * DEFAULT_FONT_SIZE, PADDING, COPY_PADDING)
    return [
        Shape(size, 0 if is_terminal else min(size.imag / 2, 20))
        for size, is_terminal in zip(_equalize_widths(sizes, 1.8), terminal_mask, strict=True)
    ]


def compute_action_shapes(
    styles_by_node: list[list[NodeStyle]], max_ratio: float = MAX_EQUALIZED_RATIO
) -> list[Shape]:
    """Return a shape per node that fits all its styles. Widths within `max_ratio` are equalized."""
    blocks = (np.array([measure_block(style.lines) for style in row]) for row in styles_by_node)
    sizes = np.array([compute_bounds(row)[1] + PADDING for row in blocks], dtype=complex)
    return [Shape(size, 16) for size in _equalize_widths(sizes, max_ratio)]


def _equalize_widths(sizes: Points, max_ratio: float) -> list[complex]:
    widths = sizes.real
    return [complex(widths[widths <= max_ratio * size.real].max(), size.imag) for size in sizes]


def measure_label(style: NodeStyle) -> complex:
    return measure_block(style.lines) + 10 if style.lines else 0


def _has_board(style: NodeStyle) -> bool:
    return any(isinstance(line[0].text, BoardLabel) for line in style.lines)


def _compute_diameter(style: NodeStyle) -> float:
    """Return the diameter of the smallest padded circle that encloses the lines of `style`."""
    heights = map(measure_height, style.lines)
    boundaries = np.cumsum([0, *heights]) - measure_block(style.lines).imag / 2
    y_extents = (max(abs(top), abs(bottom)) - 5 for top, bottom in pairwise(boundaries))
    lines = zip(map(measure_width, style.lines), y_extents, strict=True)
    return 18 + max(hypot(width, 2 * y_extent) for width, y_extent in lines)
