"""The primitives of a scene. Lengths are in slide pixels."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mdpl.figures.scene.geometry import (
    Curve,
    Outline,
    Points,
    Shape,
    extract_subcurve,
    sample_curves,
)
from mdpl.figures.scene.text import Line, measure_block, measure_height, measure_width, scale_line

type Align = Literal["left", "center", "right"]
type Item = Box | Arrow | Text | Path | Raster

POINTS_PER_PIXEL = 0.5
DOTS_PER_INCH = 72 / POINTS_PER_PIXEL
BASELINE_OFFSET = 0.78  # from the top of a line, as a fraction of its height
DASH_PATTERN = (9, 6)  # the lengths of a dash and of a gap
ANCHOR_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}  # of the width, left of the anchor


@dataclass(frozen=True)
class Stroke:
    color: str
    width: float = 2.2
    dashes: tuple[float, ...] = ()  # the alternating lengths of dashes and gaps
    is_round: bool = False  # whether the line caps are round

    def scale_by(self, factor: float) -> Stroke:
        """Scale the width by the square root of `factor`, so that thin lines stay visible."""
        return replace(self, width=self.width * factor**0.5)


@dataclass(frozen=True)
class Text:
    anchor: complex  # on the baseline
    line: Line
    align: Align = "left"
    angle: float = 0  # counterclockwise, in degrees
    role: Literal["title", "subtitle", "equation"] | None = None  # editable in PowerPoint

    @property
    def direction(self) -> complex:
        return cmath.rect(1, -math.radians(self.angle))

    @property
    def start(self) -> complex:
        """The start of the baseline."""
        return (
            self.anchor - ANCHOR_FRACTIONS[self.align] * measure_width(self.line) * self.direction
        )

    @property
    def center(self) -> complex:
        y = (0.5 - BASELINE_OFFSET) * measure_height(self.line)
        return self.start + complex(measure_width(self.line) / 2, y) * self.direction


@dataclass(frozen=True, eq=False)
class Path:
    name: str  # a generated identifier, never user input
    outline: Outline
    fill: str | None = None
    stroke: Stroke | None = None


@dataclass(frozen=True, eq=False)
class Raster:
    top_left: complex
    size: complex
    pixels: NDArray[np.uint8]  # RGBA, by row and column


@dataclass(frozen=True)
class NodeStyle:
    """The text, fill and outline of a box, independent of its position and shape."""

    lines: tuple[Line, ...]
    fill: str
    stroke: Stroke | None = None


@dataclass(frozen=True)
class Box:
    name: str  # a generated identifier such as "state3", never user input
    center: complex
    shape: Shape
    style: NodeStyle
    scale: float = 1  # applies to `style` only

    @property
    def top_left(self) -> complex:
        return self.center - self.shape.size / 2

    @property
    def stroke(self) -> Stroke | None:
        return self.style.stroke and self.style.stroke.scale_by(self.scale)

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        return tuple(scale_line(line, self.scale) for line in self.style.lines)

    def iter_texts(self) -> Iterator[Text]:
        top = self.center - 0.5j * measure_block(self.lines).imag
        for line in self.lines:
            yield Text(top + 1j * BASELINE_OFFSET * measure_height(line), line, "center")
            top += 1j * measure_height(line)

    def iter_highlights(self) -> Iterator[Box]:
        """Yield the background box of each highlighted line."""
        for text in self.iter_texts():
            if color := text.line[-1].highlight:
                height = measure_height(text.line)
                box_size = complex(measure_width(text.line) + height / 4, height * 0.92)
                yield Box("marker", text.center, Shape(box_size, height / 5), NodeStyle((), color))


@dataclass(frozen=True, eq=False)
class Arrow:
    tail: str  # `tail` and `head` are names of boxes
    head: str
    curve: Curve
    stroke: Stroke
    arrowhead_length: float  # 0 for a plain line
    label: Box | None = None

    @cached_property
    def shaft(self) -> Curve:
        """The part of `curve` before the arrowhead."""
        distances = np.abs(sample_curves(self.curve, 400) - self.curve[-1])
        shaft_t = np.linspace(0, 1, 400)[distances >= 0.9 * self.arrowhead_length]
        return extract_subcurve(self.curve, 0, shaft_t[-1] if len(shaft_t) > 1 else 0.5)

    @property
    def arrowhead(self) -> Points:
        tip = self.curve[-1]
        base_offset = self.arrowhead_length * np.exp(1j * np.angle(self.shaft[-1] - tip))
        return np.array([tip, tip + base_offset * (1 + 0.38j), tip + base_offset * (1 - 0.38j)])


@dataclass(frozen=True)
class Scene:
    title: str
    size: complex
    background: str | None  # None is transparent
    items: Sequence[Item]  # from back to front
    zoom: float = 1  # output pixels per slide pixel
    caption: str = ""  # names the slide within its deck

    @property
    def pixel_size(self) -> tuple[int, int]:
        return round(self.size.real * self.zoom), round(self.size.imag * self.zoom)

    @property
    def has_fixed_size(self) -> bool:
        """Whether the scene was cropped or resized, so that a viewer should not stretch it."""
        return self.background is None or self.zoom != 1


def stack_graph_items(boxes: Sequence[Box], arrows: Sequence[Arrow]) -> list[Item]:
    """Return `arrows`, thinnest first, then their labels, and then `boxes`."""
    label_boxes = [arrow.label for arrow in arrows if arrow.label]
    return [*sorted(arrows, key=lambda arrow: arrow.stroke.width), *label_boxes, *boxes]
