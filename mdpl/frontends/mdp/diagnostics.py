"""Collects the diagnostics of one source file."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mdpl.support import limits
from mdpl.support.errors import MAX_RENDERED_DIAGNOSTICS, Diagnostic, Severity, suggest_spelling
from mdpl.support.source import SourceFile, Span


class ParseError(Exception):
    """An error at `span` that aborts the current statement or block, but not the file."""

    def __init__(self, message: str, span: Span, hint: str | None = None) -> None:
        self.message, self.span, self.hint = message, span, hint

    def shift_span(self, offset: int) -> ParseError:
        return ParseError(self.message, (self.span[0] + offset, self.span[1] + offset), self.hint)


class ErrorLimitExceeded(Exception):
    """Aborts processing of a file that has too many errors."""


@dataclass
class DiagnosticCollector:
    """Accumulates diagnostics for `source`; raises ErrorLimitExceeded at `limits.MAX_ERRORS`."""

    source: SourceFile
    # Keyed by (span, message) to deduplicate: the four actions of a grid share expressions.
    entries: dict[tuple[Span, str], Diagnostic] = field(default_factory=dict)
    # Names that an invalid statement may have declared. References to them are not reported.
    suppressed_names: set[str] = field(default_factory=set)
    error_count: int = 0

    def add_diagnostic(
        self, message: str, span: Span, hint: str | None = None, severity: Severity = "error"
    ) -> None:
        self.entries[span, message] = self.source.create_diagnostic(message, span, hint, severity)
        self.error_count += severity == "error"
        if len(self.entries) >= limits.MAX_ERRORS and severity == "error":
            raise ErrorLimitExceeded

    def record_error(self, error: ParseError) -> None:
        self.add_diagnostic(error.message, error.span, error.hint)

    def add_warning(self, message: str, span: Span, hint: str | None = None) -> None:
        self.add_diagnostic(message, span, hint, "warning")

    def record_duplicate(self, description: str, span: Span, first_span: Span) -> None:
        hint = f"the first occurrence is on line {self.source.get_line_number(first_span)}"
        self.add_diagnostic(f"duplicate {description}", span, hint)

    def is_suppressed(self, name: str) -> bool:
        return self.suppressed_names.issuperset(name.split())

    def suggest_name(self, name: str, candidates: Iterable[str]) -> str | None:
        """Return a hint with the closest of `candidates` to `name`, or None.

        Fuzzy matching is slow, so it is skipped once there are more diagnostics than are displayed.
        """
        if len(self.entries) >= 3 * MAX_RENDERED_DIAGNOSTICS:
            return None
        return suggest_spelling(name, candidates)

    def list_diagnostics(self) -> list[Diagnostic]:
        """Return the diagnostics in source order."""
        return [self.entries[key] for key in sorted(self.entries)]
