"""The columns of a sheet, in which each distinct cell is parsed once."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from numbers import Integral, Real
from typing import cast, override

import numpy as np

from mdpl.formats.tabular.escaping import unescape_formula
from mdpl.formats.tabular.number_parser import is_number
from mdpl.linalg.arrays import Indices, Mask, Vector

type Cell = str | float  # a float only if the source is typed, so that no locale applies to it
type Rows = Indices | slice

SAMPLE_SIZE = 200  # cells that determine the type of a column
FLOAT_INTEGER_PATTERN = r"-?[0-9]{1,15}(\.[0-9]{1,20}|(\.[0-9]{1,20})?[eE]\+[01]?[0-9])"
REMAINDER_MARKERS = dict.fromkeys(["c", "#"], math.nan)
MISSING_MARKERS = dict.fromkeys(["none", "null", "na", "n/a", "nan"], math.nan)
ZERO_MARKERS = dict.fromkeys(["", "-", "–", "—"], 0.0)
REWARD_MARKERS = ZERO_MARKERS | MISSING_MARKERS
MATRIX_MARKERS = dict.fromkeys(REWARD_MARKERS, 0.0) | REMAINDER_MARKERS
TRUE_WORDS = ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")  # Excel's locales
FALSE_WORDS = ("false", "falsch", "faux", "falso", "onwaar")
BOOLEAN_MARKERS = {
    **dict.fromkeys([*TRUE_WORDS, "t", "yes", "y"], 1.0),
    **dict.fromkeys([*FALSE_WORDS, "f", "no", "n"], 0.0),
}


class Column(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def select_rows(self, rows: Rows) -> Column: ...

    @property
    @abstractmethod
    def encoded(self) -> EncodedColumn: ...

    def parse_plain_numbers(self) -> Vector | None:
        """Convert the cells to floats in bulk, with NaN for each that needs the full parser.

        Return None if parsing the categories of `encoded` is at least as fast.
        """
        return None

    @cached_property
    def plain_integers(self) -> Indices | None:
        """The cells as non-negative integers, or None if bulk conversion fails for any cell."""
        return None

    def concatenate(self, other_column: Column) -> Column:
        first_column, second_column = self.encoded, other_column.encoded
        merged_column = encode_values([*first_column.categories, *second_column.categories])
        codes = np.append(first_column.codes, second_column.codes + len(first_column.categories))
        return EncodedColumn(merged_column.categories, merged_column.codes[codes])

    def match_text(self, text: str) -> Mask:
        """Return the mask of the rows whose cell equals `text`, ignoring outer whitespace."""
        is_match = (format_cell(cell) == text for cell in self.encoded.categories)
        return np.fromiter(is_match, bool)[self.encoded.codes]

    def list_texts(self, rows: Rows = slice(None)) -> list[str]:
        return self.select_rows(rows).encoded.list_texts()

    @cached_property
    def sample(self) -> list[str]:
        """The first SAMPLE_SIZE nonblank cells of the column, formatted as strings."""
        if "" not in (texts := self.list_texts(slice(SAMPLE_SIZE))):
            return texts
        return self.list_texts(np.flatnonzero(~self.match_text(""))[:SAMPLE_SIZE])

    def is_parsable(self, markers: Collection[str]) -> bool:
        """Return whether the column is numeric, or has only `markers`."""
        return self.is_numeric or all(text.casefold() in markers for text in self.sample)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether more than half of the distinct texts in `sample` are numbers."""
        texts = [text for text in set(self.sample) if not is_marker(text)]
        if not texts:  # `c` and `none` alone are more likely to be names
            return not self.sample
        return 2 * sum(map(is_number, texts)) > len(texts)

    @cached_property
    def is_boolean(self) -> bool:
        texts = {text.casefold() for text in self.sample}
        return bool(texts) and texts <= {*TRUE_WORDS, *FALSE_WORDS}

    @cached_property
    def names(self) -> list[str]:
        """The normalized, unescaped name of each category of `encoded`. Names may repeat.

        If no category needs normalization, the result is `encoded.categories`, not a copy.
        """
        cells = self.encoded.categories
        if set(map(type, cells)) == {str}:
            texts = cast("list[str]", cells)
            joined_text = f"\0{'\0'.join(texts)}\0"
            if joined_text.isascii() and not any(map(joined_text.__contains__, _NAME_BOUNDARIES)):
                return texts
        return [unescape_formula(format_cell(cell)) for cell in cells]


_NAME_BOUNDARIES = ("\0'", "\0 ", " \0", *"\t\n\v\f\r\x1c\x1d\x1e\x1f")


class EncodedColumn(Column):
    """A dictionary-encoded column: the cell in row i is `categories[codes[i]]`."""

    def __init__(self, categories: Sequence[Cell], codes: Indices) -> None:
        self.categories, self.codes = categories, codes

    @override
    def __len__(self) -> int:
        return len(self.codes)

    @override
    def select_rows(self, rows: Rows) -> EncodedColumn:
        """Return the column restricted to `rows`, without unused categories."""
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.categories)) > 0
        categories = list(compress(self.categories, is_used.tolist()))
        return EncodedColumn(categories, (np.cumsum(is_used, dtype=np.int32) - 1)[codes])

    @property
    @override
    def encoded(self) -> EncodedColumn:
        return self

    @override
    def list_texts(self, rows: Rows = slice(None)) -> list[str]:
        return [format_cell(self.categories[code]) for code in self.codes[rows].tolist()]


class NumberColumn(Column):
    """A column of floats, in which NaN is a blank cell."""

    def __init__(self, values: Vector) -> None:
        self.values = values

    @override
    def __len__(self) -> int:
        return len(self.values)

    @override
    def select_rows(self, rows: Rows) -> NumberColumn:
        return NumberColumn(self.values[rows])

    @cached_property
    @override
    def encoded(self) -> EncodedColumn:
        values, codes = np.unique(self.values, return_inverse=True)
        return EncodedColumn(["" if math.isnan(x) else x for x in values.tolist()], codes)

    @override
    def parse_plain_numbers(self) -> Vector:
        return self.values.copy()

    @cached_property
    @override
    def plain_integers(self) -> Indices | None:
        is_index = (self.values >= 0) & (self.values < 2**53) & (self.values == self.values.round())
        return self.values.astype(np.int64) if is_index.all() else None

    @override
    def match_text(self, text: str) -> Mask:
        return np.isnan(self.values) & (text == "")


def encode_values(values: Iterable[object]) -> EncodedColumn:
    """Return a column of Python `values`, in which None is a blank cell."""
    code_of_cell: dict[Cell, int] = defaultdict(count().__next__)
    cells = (value if type(value) is str else convert_to_cell(value) for value in values)
    codes = np.fromiter(map(code_of_cell.__getitem__, cells), np.int32)
    return EncodedColumn(list(code_of_cell), codes)


def convert_to_cell(value: object) -> Cell:
    match value:
        case float():
            return "nan" if math.isnan(value) else float(value)
        case None:
            return ""
        case bool() | np.bool_():
            return str(value).lower()
        case list():  # JSON has no tuples
            return str(tuple(value))
        case Real() if not isinstance(value, Integral) and "/" not in str(value):
            return float(str(value))  # the shortest decimal of a float32
        case _:
            return str(value)


def format_cell(cell: Cell) -> str:
    """Return `cell` as text, without surrounding whitespace and in Unicode NFC."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    return repr(cell + 0.0).removesuffix(".0")


def convert_to_text(value: object) -> str:
    return format_cell(convert_to_cell(value))


def is_index_sequence(texts: Sequence[str]) -> bool:
    """Return whether `texts` are at least two consecutive integers, starting at 0 or 1."""
    first_index = int("0" not in texts[:1])
    return len(texts) > 1 and all(text == str(i) for i, text in enumerate(texts, first_index))


def is_marker(text: str) -> bool:
    """Return whether `text` is a numeric placeholder: blank, a remainder, missing or a dash."""
    return text.casefold() in MATRIX_MARKERS


def is_word(text: str) -> bool:
    """Return whether `text` is neither a number nor a key of MATRIX_MARKERS."""
    return not is_number(text) and not is_marker(text)


def simplify_integer(name: str) -> str:
    """Map `3.0` and `3.000e+00` to `3`, and return any other `name` unchanged."""
    if re.fullmatch(FLOAT_INTEGER_PATTERN, name) and float(name).is_integer():
        return str(int(float(name)))
    return name
