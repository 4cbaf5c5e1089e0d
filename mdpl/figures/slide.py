"""The content that a view draws for a frame, before it is composed on a page."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mdpl.core.results import Valuation
from mdpl.figures.page import Rect
from mdpl.figures.scene.items import Item
from mdpl.figures.scene.text import Line, Span, truncate_text
from mdpl.figures.themes import Theme
from mdpl.reports.updates import format_update
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

NOTE_FONT_SIZE, NOTE_LINE_HEIGHT = 32, 46
MIN_DIAGRAM_SIDE, MIN_AXES_SIDE = 130, 20
CAPTION_SEPARATOR = " · "  # between the caption of a frame and the title of its deck
SUBSCRIPT_PATTERN = re.compile(
    r"((?:(?<=Σ)|(?<=max)|(?<=min))_[as]′?(?= [πpqΣ\[])|(?<=\b[vqh])π(?=′?\())"
)

type SlideBuilder = Callable[[], Slide]


@dataclass(frozen=True)
class Slide:
    title: str
    subtitle: str
    diagram: Sequence[Item]  # within `FigureOptions.viewport`
    legend: Sequence[Item] = ()  # at the foot of the page
    notes: Sequence[Line] = ()  # equations, at the bottom of the viewport
    aside: Sequence[Line] = ()  # a worked value, to the right of the viewport
    caption: str = ""  # names the slide within its deck
    omissions: str = ""  # the detail that is not drawn; even a bare figure states it
    is_legend_essential: bool = False  # whether a bare figure keeps the legend


def reserve_notes(viewport: Rect, line_count: int) -> Rect:
    """Return the part of `viewport` above `line_count` lines of notes."""
    area = viewport.inset(bottom=NOTE_LINE_HEIGHT * line_count + 14 if line_count else 0)
    validate_size(area.size, MIN_DIAGRAM_SIDE)
    return area


def validate_size(size: complex, min_side: int = MIN_AXES_SIDE) -> None:
    """Raise OptionError if the `size` that remains for a diagram has a side below `min_side`."""
    if min(size.real, size.imag) < min_side:
        raise OptionError(
            f"the diagram needs at least {min_side} pixels per side,"
            f" got {max(0, size.real):.0f} × {max(0, size.imag):.0f}",
            hint=t"use fewer {Option('panels')}, or a {Option('size')} that is closer to 16:9",
        )


def count_update_lines(frames: Iterable[Valuation], is_blank: bool) -> int:
    """Return the maximum note line count of the updates of `frames`, given `is_blank`."""
    return max(len(format_update(frame, is_blank)) for frame in frames)


def format_note(note: str, color: str, font_size: float = NOTE_FONT_SIZE) -> Line:
    """Return `note` as a line, with the subscripts of symbols such as Σ_a and vπ lowered."""
    chunks = SUBSCRIPT_PATTERN.split(truncate_text(note, 240))
    return tuple(
        Span(
            chunk.lstrip("_") if index % 2 else chunk, color, font_size, is_subscript=index % 2 == 1
        )
        for index, chunk in enumerate(chunks)
    )


def shorten_caption(caption: str) -> str:
    return caption.partition(CAPTION_SEPARATOR)[0]


def format_update_notes(frame: Valuation, theme: Theme, is_blank: bool) -> list[Line]:
    """Return the notes of the learner update in `frame`, with the calculation in `theme.change`."""
    lines = format_update(frame, is_blank)
    return [
        format_note(line, theme.change if number == len(lines) else theme.text)
        for number, line in enumerate(lines, 1)
    ]
