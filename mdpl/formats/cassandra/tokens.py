"""Tokenizer and statement parser for Cassandra's format, in which a newline is whitespace."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Vector
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation

COMMENT_PATTERN = r"#[^\n]*"
TOKEN_PATTERN = re.compile(rf"{COMMENT_PATTERN}|(:|[^\s:#]+)")
ENTRY_KEYWORDS = ("T", "O", "R")
START_MODIFIERS = ("include", "exclude")  # the second token of a two-token `start` keyword
RUN_LENGTH = 256  # entries that are converted together, if they have the same form


class Statement(NamedTuple):
    """The token indices of a statement of the form `keyword: field : field value value`."""

    keyword: str
    keyword_index: int
    fields: range
    values: range
    run_length: int = 1  # the number of consecutive entries that have this form

    @property
    def stride(self) -> int:
        return self.values.stop - self.keyword_index


class TokenList:
    def __init__(self, text: str, file_name: str) -> None:
        self.text, self.file_name = text.replace("\r\n", "\n").replace("\r", "\n"), file_name
        self.texts = re.sub(COMMENT_PATTERN, "", self.text).replace(":", " : ").split()

    def iterate_statements(self) -> Iterator[Statement]:
        """Yield the statements. Keywords are recognized by position, so `R` is a valid name."""
        token_texts, token_count, index = [*self.texts, "", ":"], len(self.texts), 0
        run_end = 0
        while index < token_count:
            is_entry = token_texts[index] in ENTRY_KEYWORDS
            keyword = token_texts[index] if is_entry else token_texts[index].lower()
            if keyword == "start" and token_texts[index + 1] in START_MODIFIERS:
                keyword, index = f"start {token_texts[index + 1]}", index + 1
            if token_texts[index + 1] != ":":
                raise self.create_error(index, f"expected `:` after `{token_texts[index]}`")
            fields_start = values_start = index + 2
            while is_entry and values_start < token_count and token_texts[values_start + 1] == ":":
                values_start += 2
            values_start = min(values_start + is_entry, token_count)
            statement_end = max(values_start, token_texts.index(":", values_start) - 1)
            if (
                token_texts[statement_end] in START_MODIFIERS
                and token_texts[statement_end - 1] == "start"
                and statement_end > values_start
            ):
                statement_end -= 1
            if (
                values_start == statement_end and values_start > fields_start + 1
            ):  # `:` precedes the value
                values_start -= 1
            fields, values = (
                range(fields_start, values_start, 2),
                range(values_start, statement_end),
            )
            run_length = 1
            if is_entry and index >= run_end and len(values) == 1:
                run_end = index + RUN_LENGTH * (statement_end - index)
                run_length = RUN_LENGTH if _is_run(token_texts, index, statement_end - index) else 1
            yield Statement(keyword, index, fields, values, run_length)
            index += run_length * (statement_end - index)

    def split_run(self, run: Statement) -> Iterator[Statement]:
        ranges = run.fields, run.values
        for offset in range(0, run.run_length * run.stride, run.stride):
            fields, values = (range(r.start + offset, r.stop + offset, r.step) for r in ranges)
            index = run.keyword_index + offset
            yield Statement(self.texts[index], index, fields, values)

    def get_texts(self, indices: range) -> list[str]:
        return self.texts[indices.start : indices.stop : indices.step]

    def parse_numbers(self, indices: range) -> Vector:
        with suppress(ValueError):
            if np.isfinite(numbers := np.array(self.get_texts(indices), dtype=float)).all():
                return numbers
        return np.array(list(map(self.parse_number, indices)))

    def parse_number(self, index: int) -> float:
        try:
            if math.isfinite(number := float(self.texts[index])):
                return number
        except ValueError:
            pass
        raise self.create_error(index, f"expected a number, got `{self.texts[index]}`")

    def locate_token(self, index: int) -> SourceLocation:
        matches = (match for match in TOKEN_PATTERN.finditer(self.text) if match[1])
        match = next(islice(matches, index, None))
        line_start = self.text.rfind("\n", 0, match.start()) + 1
        line_number = self.text.count("\n", 0, line_start) + 1
        line = self.text[line_start:].partition("\n")[0]
        column = match.start() - line_start + 1
        return SourceLocation(self.file_name, line_number, column, len(match[1]), line)

    def create_error(self, index: int, message: str, hint: str | None = None) -> ModelError:
        return ModelError(Diagnostic(message, self.locate_token(index), hint))


def _is_run(token_texts: list[str], start: int, stride: int) -> bool:
    """Return whether RUN_LENGTH entries of `stride` tokens begin at `start`, with equal syntax."""
    run_tokens = token_texts[start : start + RUN_LENGTH * stride + 2]
    colon_offsets = [offset for offset in range(stride) if run_tokens[offset] == ":"]
    return (
        len(run_tokens) == RUN_LENGTH * stride + 2
        and set(run_tokens[::stride]) <= set(ENTRY_KEYWORDS)
        and run_tokens.count(":") == RUN_LENGTH * len(colon_offsets) + 1
        and all(set(run_tokens[offset::stride]) == {":"} for offset in colon_offsets)
    )
