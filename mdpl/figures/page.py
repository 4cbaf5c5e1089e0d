"""The size of a slide, and the rectangles into which it is divided. Lengths are in slide pixels."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpl.figures.scene.geometry import Points
from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

WIDTH, HEIGHT = 1920, 1080  # of the default page
MARGIN = 57
HEADER_HEIGHT, FOOTER_HEIGHT = 160, 90  # for the title and subtitle, and for the legend
MIN_ASPECT_RATIO, MAX_ASPECT_RATIO = 1 / 2, 4
MIN_IMAGE_SIDE = 100
NUMBER_PATTERN = r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*"

type SizeLike = str | tuple[int, int]


class Rect(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def top_left(self) -> complex:
        return complex(self.left, self.top)

    @property
    def size(self) -> complex:
        return complex(self.width, self.height)

    @property
    def center(self) -> complex:
        return self.top_left + self.size / 2

    @property
    def corners(self) -> Points:
        """The four corners, clockwise from the top left."""
        return np.add(self.top_left, [0, self.width, self.size, 1j * self.height], dtype=complex)

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> Rect:
        width, height = self.width - left - right, self.height - top - bottom
        return Rect(self.left + left, self.top + top, width, height)

    def split_columns(self, column_count: int, gap: float = 0) -> list[Rect]:
        width = (self.width - gap * (column_count - 1)) / column_count
        return [
            self._replace(left=self.left + i * (width + gap), width=width)
            for i in range(column_count)
        ]

    def split_rows(self, row_count: int, gap: float = 0) -> list[Rect]:
        height = (self.height - gap * (row_count - 1)) / row_count
        return [
            self._replace(top=self.top + i * (height + gap), height=height)
            for i in range(row_count)
        ]


@dataclass(frozen=True)
class Page:
    size: complex = complex(WIDTH, HEIGHT)
    zoom: float = 1  # output pixels per slide pixel

    @property
    def content_box(self) -> Rect:
        """The area between the subtitle and the legend."""
        page = Rect(0, 0, self.size.real, self.size.imag)
        return page.inset(MARGIN, HEADER_HEIGHT, MARGIN, FOOTER_HEIGHT)

    @property
    def legend_y(self) -> float:
        """The vertical center of the legend."""
        return self.size.imag - 49


def format_size(size: SizeLike) -> str:
    return "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)


def parse_page(size: SizeLike | None) -> Page:
    """Return the page for an aspect ratio such as "4:3", or for pixels such as "800x600".

    Every page has the area of the default page in slide pixels, so text keeps its relative size.
    """
    if size is None:
        return Page()
    text = format_size(size)
    match = re.fullmatch(f"{NUMBER_PATTERN}([:xX×]){NUMBER_PATTERN}", text)
    if not match or not float(match[1]) or not float(match[3]):
        raise OptionError(
            t"{Option('size', text)} is neither an aspect ratio nor a size in pixels",
            hint=t"for example, {Option('size', '4:3')} or {Option('size', '1200x800')}",
        )
    width, height = float(match[1]), float(match[3])
    if not MIN_ASPECT_RATIO <= width / height <= MAX_ASPECT_RATIO:
        raise OptionError(t"the aspect ratio of {Option('size', text)} must be from 1:2 to 4:1")
    if match[2] == ":":
        width, height = (HEIGHT * side / min(width, height) for side in (width, height))
    elif min(width, height) < MIN_IMAGE_SIDE or max(width, height) > limits.MAX_IMAGE_SIDE:
        raise OptionError(
            t"each side of {Option('size', text)} must have"
            t" from {MIN_IMAGE_SIDE} to {limits.MAX_IMAGE_SIDE:,} pixels",
            hint=t"an aspect ratio has a colon, as in {Option('size', '4:3')}",
        )
    pixel_size = complex(round(width), round(height))
    zoom = math.sqrt(pixel_size.real * pixel_size.imag / (WIDTH * HEIGHT))
    return Page(pixel_size / zoom, zoom)
