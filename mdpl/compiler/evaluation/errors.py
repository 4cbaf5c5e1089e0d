"""Evaluation errors, and the log that converts them to diagnostics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from mdpl.core import invariants
from mdpl.linalg.arrays import Mask
from mdpl.support import limits
from mdpl.support.errors import Diagnostic
from mdpl.support.source import SourceFile, Span

MAX_LOGGED_ERRORS = 100


@dataclass(frozen=True)
class ErrorContext:
    """The first state and action in which an error occurs, and the number of other occurrences."""

    state: str = ""  # empty for an error outside any state
    action: str | None = None
    other_count: int = 0
    is_start: bool = False  # the error is in the `start` block

    def __bool__(self) -> bool:
        return bool(self.state) or self.is_start

    def __str__(self) -> str:
        if self.is_start:
            return "`start`"
        return invariants.format_choice(self.state, self.action, self.other_count)


type DiagnosticFactory = Callable[[int, ErrorContext], Diagnostic]  # (failing row, its context)


class EvaluationError(Exception):
    """Evaluation failed in `row_mask`. `diagnostic_factory` is None if already reported."""

    def __init__(
        self, row_mask: Mask, diagnostic_factory: DiagnosticFactory | None, span: Span | None = None
    ) -> None:
        self.row_mask = row_mask
        self.diagnostic_factory = diagnostic_factory
        self.span = span


class LimitExceededError(Exception):
    """Raised when a size limit is exceeded; aborts the pass, unlike `EvaluationError`."""

    def __init__(self, message: str, hint: str = limits.SIZE_FACTOR_HINT) -> None:
        self.message = message
        self.hint = hint
        self.span: Span | None = None


@contextmanager
def attach_span(span: Span) -> Iterator[None]:
    """Set `span` on any error raised in the `with` block whose own span is None."""
    try:
        yield
    except (EvaluationError, LimitExceededError) as error:
        error.span = error.span or span
        raise


def create_factory(
    message: str | Callable[[int], str], hint: str | None = None
) -> DiagnosticFactory:
    """Return a factory that appends the error context to `message`, or to `message(row)`."""

    def create_diagnostic(row: int, error_context: ErrorContext) -> Diagnostic:
        text = message if isinstance(message, str) else message(row)
        return Diagnostic(f"{text}, at {error_context}" if error_context else text, hint=hint)

    return create_diagnostic


@dataclass
class _LogEntry:
    diagnostic_factory: DiagnosticFactory
    row: int
    first_context: ErrorContext
    batch: object  # the batch of choices that `choice_mask` indexes
    choice_mask: Mask
    previous_count: int = 0  # failing choices in earlier batches

    def create_diagnostic(self) -> Diagnostic:
        other_count = self.previous_count + int(np.count_nonzero(self.choice_mask)) - 1
        return self.diagnostic_factory(
            self.row, replace(self.first_context, other_count=other_count)
        )


class ErrorLog:
    """Aggregates errors by source span: the first failing choice, and a count of the others."""

    def __init__(self, is_muted: bool = False) -> None:
        self.error_count = 0  # includes muted and already reported errors
        self._is_muted = is_muted
        self._entries: dict[Span, _LogEntry] = {}

    def record_error(
        self, error: EvaluationError, batch: object, choice_mask: Mask, first_context: ErrorContext
    ) -> None:
        """Log `error`. `choice_mask` selects the rows of `batch` from which its rows derive."""
        self.error_count += 1
        if self._is_muted or error.diagnostic_factory is None:
            return
        assert error.span is not None
        entry = self._entries.get(error.span)
        if entry is None:
            row = int(error.row_mask.argmax())
            entry = _LogEntry(error.diagnostic_factory, row, first_context, batch, choice_mask)
            self._entries[error.span] = entry
        elif entry.batch is batch:
            entry.choice_mask = entry.choice_mask | choice_mask
        else:
            entry.previous_count += int(np.count_nonzero(entry.choice_mask))
            entry.batch, entry.choice_mask = batch, choice_mask

    def has_other_error(self, span: Span, diagnostic_factory: DiagnosticFactory) -> bool:
        """Return whether the entry at `span` has a factory other than `diagnostic_factory`."""
        return (
            span in self._entries
            and self._entries[span].diagnostic_factory is not diagnostic_factory
        )

    def merge_entries(self, other_log: ErrorLog) -> None:
        """Add the entries of `other_log` whose span has no entry in this log."""
        self._entries = other_log._entries | self._entries

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= MAX_LOGGED_ERRORS

    def create_diagnostics(self, source: SourceFile) -> list[Diagnostic]:
        return [
            replace(entry.create_diagnostic(), location=source.get_location(span))
            for span, entry in self._entries.items()
        ]
