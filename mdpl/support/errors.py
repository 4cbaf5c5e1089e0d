"""Diagnostics as data, the exceptions that carry them, and their text rendering."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal
from unicodedata import category, east_asian_width
lazy from difflib import get_close_matches

from mdpl.support.messages import (
    OptionFormatter,
    Text,
    compose_message,
    format_keyword,
    render_text,
)

# A warning may indicate a wrong result, so every command prints it. Only `check` prints a remark.
Severity = Literal["error", "warning", "remark"]

MAX_RENDERED_DIAGNOSTICS = 20
MAX_LISTED_ITEMS = 8
MAX_EXCERPT_WIDTH = 120
MAX_SPELLING_CANDIDATES = 5_000


@dataclass(frozen=True)
class SourceLocation:
    """A range of `length` characters in one line of a file. `line` and `column` are 1-based."""

    file: str
    line: int
    column: int = 1
    length: int = 1
    text: str = ""  # the source line; if empty, no excerpt is rendered

    def __str__(self) -> str:
        header = f"  --> {self.file}:{self.line}:{self.column}"
        if not self.text:
            return header
        exceeds_width = len(self.text) > MAX_EXCERPT_WIDTH
        offset = max(0, self.column - 1 - MAX_EXCERPT_WIDTH // 2) if exceeds_width else 0
        excerpt = replace_control_characters(self.text[offset : offset + MAX_EXCERPT_WIDTH])
        start = self.column - 1 - offset
        indent = " " * measure_display_width(excerpt[:start])
        carets = "^" * max(1, measure_display_width(excerpt[start : start + self.length]))
        gutter = " " * len(str(self.line))
        return f"{header}\n {self.line} | {excerpt}\n {gutter} | {indent}{carets}"


@dataclass(frozen=True, init=False)
class Diagnostic:
    """An error or a note. `message` and `hint` may be given as t-strings that contain `Option`s."""

    message: str
    location: SourceLocation | None
    hint: str | None
    severity: Severity

    def __init__(
        self,
        message: Text,
        location: SourceLocation | None = None,
        hint: Text | None = None,
        severity: Severity = "error",
    ) -> None:
        vars(self).update(
            message=compose_message(message),
            location=location,
            hint=None if hint is None else compose_message(hint),
            severity=severity,
        )

    def render(self, format_option: OptionFormatter = format_keyword) -> str:
        """Return the message, source excerpt and hint, with options in `format_option` syntax."""

        def render_line(prefix: str, text: str) -> str:
            return f"{prefix}: {replace_control_characters(render_text(text, format_option))}"

        lines = [render_line("error" if self.severity == "error" else "note", self.message)]
        if self.location:
            lines.append(str(self.location))
        if self.hint:
            lines.append(render_line("hint", self.hint))
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.render()


class MdplError(Exception):
    """Base class of the errors that the user can correct. `str(error)` is ready to print."""

    def __init__(self, *diagnostics: Diagnostic | Text, hint: Text | None = None) -> None:
        self.diagnostics = tuple(
            item if isinstance(item, Diagnostic) else Diagnostic(item, hint=hint)
            for item in diagnostics
        )
        super().__init__(*self.diagnostics)

    def render(self, format_option: OptionFormatter = format_keyword) -> str:
        """Render the first `MAX_RENDERED_DIAGNOSTICS` diagnostics, and count the remainder."""
        blocks = [
            diagnostic.render(format_option)
            for diagnostic in self.diagnostics[:MAX_RENDERED_DIAGNOSTICS]
        ]
        if omitted_count := len(self.diagnostics) - len(blocks):
            blocks.append(f"... and {omitted_count:,} more")
        return "\n\n".join(blocks)

    def __str__(self) -> str:
        return self.render()

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of a traceback."""
        return str(self).splitlines()


class ModelError(MdplError):
    """A model, or another input file, is invalid."""


class UndefinedConstantError(ModelError):
    """A model declares a constant without a value, and the user has not supplied a value."""


class NoAnswerError(MdplError):
    """The model is valid, but the requested result is undefined or exceeds a limit."""


class OptionError(MdplError, ValueError):
    """An option has an invalid value, or conflicts with another option."""


def suggest_spelling(name: str, candidates: Iterable[str]) -> str | None:
    """Return a hint with the one of `candidates` most similar to `name`, or None if none is."""
    spellings = {item.casefold(): item for item in islice(candidates, MAX_SPELLING_CANDIDATES)}
    matches = get_close_matches(name.casefold()[:100], spellings, n=1)
    return f"did you mean `{spellings[matches[0]]}`?" if matches else None


def format_list(texts: Iterable[str], quote: str = "`") -> str:
    """Join the first MAX_LISTED_ITEMS of `texts`, and count the remainder."""
    items = [f"{quote}{text}{quote}" for text in texts]
    remainder_suffix = f" and {len(items) - MAX_LISTED_ITEMS:,} more" * (
        len(items) > MAX_LISTED_ITEMS
    )
    return ", ".join(items[:MAX_LISTED_ITEMS]) + remainder_suffix


def create_unknown_value_error(kind: str, value: str, allowed_values: Iterable[str]) -> OptionError:
    """Return the error for an option `value` that is not in `allowed_values`."""
    candidates = list(allowed_values)
    hint = suggest_spelling(value, candidates) or f"choose from {', '.join(candidates)}"
    return OptionError(f"unknown {kind} `{value}`", hint=hint)


def replace_control_characters(text: str) -> str:
    """Replace control characters and surrogates in `text` by spaces, against escape injection."""
    if text.isprintable():
        return text
    return "".join(" " if category(char) in ("Cc", "Cs") else char for char in text)


def measure_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    visible_characters = (char for char in text if category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in visible_characters)
