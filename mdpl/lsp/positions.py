"""Conversion between LSP positions and offsets in the normalized source text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from mdpl.frontends.mdp.parser import normalize_text
from mdpl.support.errors import SourceLocation
from mdpl.support.source import Span


class PositionMap:
    """Maps between LSP positions in the client's `text` and offsets in its normalized form."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._lines, self._codec = re.split(r"\r\n?|\n", text), codec
        self._line_offsets = _compute_line_offsets(map(normalize_text, self._lines))
        # The front end also ends a line at characters that LSP does not, such as U+2028.
        self._source_line_offsets = _compute_line_offsets(normalize_text(text).split("\n"))

    def get_span(self, location: SourceLocation) -> Span:
        start = self._source_line_offsets[location.line - 1] + location.column - 1
        return start, start + location.length

    def get_offset(self, position: types.Position) -> int:
        line_index = min(position.line, len(self._lines) - 1)
        line = self._lines[line_index]
        column = bisect_left(
            range(len(line)), position.character, key=lambda end: self._count_code_units(line[:end])
        )
        return self._line_offsets[line_index] + len(normalize_text(line[:column]))

    def get_position(self, offset: int) -> types.Position:
        line_index = bisect_right(self._line_offsets, offset) - 1
        line, offset_in_line = self._lines[line_index], offset - self._line_offsets[line_index]
        column = bisect_right(
            range(1, len(line) + 1), offset_in_line, key=lambda end: len(normalize_text(line[:end]))
        )
        return types.Position(line_index, self._count_code_units(line[:column]))

    def get_range(self, span: Span) -> types.Range:
        return types.Range(self.get_position(span[0]), self.get_position(span[1]))

    def _count_code_units(self, text: str) -> int:
        return int(self._codec.client_num_units(text))


def _compute_line_offsets(lines: Iterable[str]) -> list[int]:
    return list(accumulate((len(line) + 1 for line in lines), initial=0))[:-1]
