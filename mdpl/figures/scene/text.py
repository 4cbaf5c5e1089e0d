"""Styled text, measured with the bundled font so that layouts are identical on every machine."""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from unicodedata import category, east_asian_width

from PIL import ImageFont

from mdpl.core.labels import BoardLabel, MathLabel
from mdpl.figures.fonts import get_font_path
from mdpl.support.errors import replace_control_characters
lazy from mdpl.figures.scene.math_outlines import typeset_math

DEFAULT_FONT_SIZE = 26.0
LINE_HEIGHT = 1.25  # in em
DIGIT_HEIGHT = 0.73  # in em
MATH_PADDING, BOARD_CELL_SIZE = 0.35, 1.3  # in em
SUBSCRIPT_SCALE, SUBSCRIPT_SHIFT = 0.78, 0.2  # in em
REFERENCE_FONT_SIZE = 1000  # at which glyph advances are measured
WORD_PATTERN = re.compile(r"\(?(?:[^ _(-]|\(-?\d)*[ _-]*")  # splits machine(worn), but not age(3)


@dataclass(frozen=True)
class Span:
    """A string with a single style. A `MathLabel` or a `BoardLabel` is alone on its line."""

    text: str
    color: str
    size: float = DEFAULT_FONT_SIZE
    is_bold: bool = False
    is_italic: bool = False
    is_subscript: bool = False
    highlight: str | None = None  # the background color of the whole line
    part: str | None = None  # the part of the model that it shows, for `highlight` and `reveal`

    @property
    def font_size(self) -> float:
        return self.size * SUBSCRIPT_SCALE if self.is_subscript else self.size

    @property
    def baseline_shift(self) -> float:
        """The distance below the baseline of the line, in pixels."""
        return self.size * SUBSCRIPT_SHIFT if self.is_subscript else 0

    @property
    def width(self) -> float:
        if isinstance(self.text, MathLabel | BoardLabel):
            return self.size * _measure_graphic(self.text).real
        return self.font_size * measure_em_width(self.text, self.is_bold)

    @property
    def height(self) -> float:
        if isinstance(self.text, MathLabel | BoardLabel):
            return self.size * max(LINE_HEIGHT, _measure_graphic(self.text).imag + MATH_PADDING)
        return self.size * LINE_HEIGHT


Line = tuple[Span, ...]


def measure_width(line: Line) -> float:
    return sum(span.width for span in line)


def measure_height(line: Line) -> float:
    return max(span.height for span in line)


def measure_block(lines: tuple[Line, ...]) -> complex:
    """Return the width and height of `lines` stacked vertically."""
    return complex(max(map(measure_width, lines), default=0), sum(map(measure_height, lines)))


def scale_line(line: Line, factor: float) -> Line:
    return tuple(replace(span, size=span.size * factor) for span in line)


def fit_line(line: Line, max_width: float) -> Line:
    """Return `line`, shrunk if it is wider than `max_width`."""
    return scale_line(line, min(1, max_width / max(1, measure_width(line))))


def tag_line(line: Line, part: str) -> Line:
    return tuple(replace(span, part=part) for span in line)


def wrap_text(text: str, max_width: float, max_lines: int = 4) -> list[str]:
    """Wrap `text` at word boundaries. Only a word wider than 1.6 × `max_width` is split."""
    lines = [""]
    for word in WORD_PATTERN.findall(truncate_text(text, 1000)):
        chunks = [word] if _measure_string(word) <= 1.6 * max_width else list(word)
        for chunk in filter(None, chunks):
            is_combining = category(chunk[0]).startswith("M")  # stays with its base character
            may_break = lines[-1] and not is_combining
            if may_break and _measure_string((lines[-1] + chunk).rstrip()) > max_width:
                lines.append("")
            lines[-1] += chunk
    visible_lines = [line.strip() for line in lines[:max_lines]]
    if len(lines) > max_lines:
        visible_lines[-1] += "…"
    return visible_lines


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters, all valid in XML."""
    line = re.sub("[\ufffe\uffff]", " ", replace_control_characters(text))
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def measure_board_cell(board: BoardLabel) -> complex:
    """Return the size of one cell of `board`, in em."""
    mark_width = max(Span(mark, "", 1, is_bold=True).width for row in board.rows for mark in row)
    return complex(max(BOARD_CELL_SIZE, mark_width + 0.3), BOARD_CELL_SIZE)


def _measure_graphic(label: MathLabel | BoardLabel) -> complex:
    if isinstance(label, MathLabel):
        return typeset_math(label)[1]
    cell, rows = measure_board_cell(label), label.rows
    return complex(cell.real * len(rows[0]), cell.imag * len(rows))


def _measure_string(text: str) -> float:
    return Span(text, "").width


@lru_cache(maxsize=1 << 14)
def measure_em_width(text: str, is_bold: bool) -> float:
    return sum(_measure_advance(char, is_bold) for char in text)


@cache
def _measure_advance(char: str, is_bold: bool) -> float:
    """Return the advance of `char` in em. East Asian wide characters use a full-width fallback."""
    if category(char) in ("Mn", "Me", "Cf"):
        return 0
    if east_asian_width(char) in "WF":
        return 1.05
    return _load_font(is_bold).getlength(char) / REFERENCE_FONT_SIZE


@cache
def _load_font(is_bold: bool) -> ImageFont.FreeTypeFont:
    path = get_font_path(is_bold=is_bold)
    return ImageFont.truetype(path, REFERENCE_FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
