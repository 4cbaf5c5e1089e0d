"""Source text, and the conversion of character spans to line and column locations."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from mdpl.support.errors import Diagnostic, Severity, SourceLocation
from mdpl.support.messages import Text

Span = tuple[int, int]  # start (inclusive) and stop (exclusive) character offsets
NO_SPAN: Span = (0, 0)  # of a generated node


@dataclass(frozen=True, eq=False)
class SourceFile:
    text: str  # with \n line endings
    file: str

    def __getitem__(self, span: Span) -> str:
        return self.text[span[0] : span[1]]

    def get_location(self, span: Span) -> SourceLocation:
        """Return the location of `span`, clipped to its first line."""
        line_number = self.get_line_number(span)
        line, offset = self._lines[line_number - 1], span[0] - self._line_offsets[line_number - 1]
        length = min(span[1] - span[0], len(line) - offset)
        return SourceLocation(self.file, line_number, offset + 1, length, line)

    def get_line_number(self, span: Span) -> int:
        return bisect_right(self._line_offsets, span[0])

    def create_diagnostic(
        self, message: Text, span: Span, hint: Text | None = None, severity: Severity = "error"
    ) -> Diagnostic:
        return Diagnostic(message, self.get_location(span), hint, severity)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_offsets(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self._lines[:-1]), initial=0))
