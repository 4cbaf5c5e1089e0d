"""A two-dimensional array of cells from any source, before its structure is inferred."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Self

import numpy as np

from mdpl.formats.tabular import number_parser
from mdpl.formats.tabular.columns import (
    Cell,
    Column,
    EncodedColumn,
    Rows,
    encode_values,
    format_cell,
)
from mdpl.formats.tabular.escaping import unescape_formula
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation
from mdpl.support.messages import Text


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet:
    name: str  # in messages, with backticks
    stem: str = ""  # the file or worksheet name, which may name an action
    columns: Sequence[Column]
    record_of_row: Indices  # the index in the source, which also counts the rows that were dropped
    locate_record: Callable[[int], SourceLocation]
    titles: Sequence[str] | None = None  # None until the first row is known to be a header
    has_decimal_point: bool = False  # the reading of 1.250 if no other number decides it
    preamble: Sequence[Sequence[str]] = ()  # the nonblank rows above the table
    footer: Sequence[Sequence[str]] = ()  # the nonblank rows that were dropped below it

    def __len__(self) -> int:
        return len(self.record_of_row)

    @cached_property
    def first_row(self) -> list[str]:
        """The column titles: `titles`, or the cells of row 0 if `titles` is None."""
        return list(map(unescape_formula, self.get_row(0)) if self.titles is None else self.titles)

    @property
    def caption(self) -> str:
        """`stem` and the last row of `preamble`, which may identify rewards or costs."""
        return " ".join([self.stem, *(self.preamble[-1] if self.preamble else ())])

    @property
    def has_numbers(self) -> bool:
        return any(any(map(number_parser.is_number, column.sample)) for column in self.columns)

    @cached_property
    def body(self) -> Self:
        """A copy of this sheet with `first_row` as its titles, and only the data rows."""
        if self.titles is not None:
            return self
        return replace(self.select_rows(slice(1, None)), titles=self.first_row)

    def list_rows(self) -> list[list[str]]:
        return list(map(list, zip(*(column.list_texts() for column in self.columns), strict=True)))

    def get_row(self, row: int) -> list[str]:
        return [text for column in self.columns for text in column.list_texts(slice(row, row + 1))]

    def count_cells(self, text: str) -> int:
        return sum(int(column.match_text(text).sum()) for column in self.columns)

    def select_rows(self, rows: Rows) -> Self:
        columns = [column.select_rows(rows) for column in self.columns]
        return replace(self, columns=columns, record_of_row=self.record_of_row[rows])

    def select_columns(self, indices: Sequence[int]) -> Self:
        titles = self.titles and [self.titles[index] for index in indices]
        return replace(self, columns=[self.columns[index] for index in indices], titles=titles)

    def drop_rows(self, texts: Sequence[str]) -> Self:
        """Return the sheet without the rows whose cells equal `texts`."""
        if not self.columns:
            return self
        rows = np.flatnonzero(self.columns[0].match_text(texts[0]))
        for column, text in zip(self.columns[1:], texts[1:], strict=True):
            if len(rows):
                rows = rows[column.select_rows(rows).match_text(text)]
        return self.select_rows(np.delete(np.arange(len(self)), rows)) if len(rows) else self

    def drop_blank_rows(self) -> Self:
        return self.drop_rows([""] * len(self.columns))

    def drop_blank_columns(self) -> Self:
        indexed_columns = enumerate(zip_longest(self.columns, self.titles or ()))
        return self.select_columns(
            [i for i, (column, title) in indexed_columns if column.sample or title]
        )

    @cached_property
    def trimmed(self) -> Self:
        """This sheet without its blank rows and columns."""
        return self.drop_blank_rows().drop_blank_columns()

    def describe_column(self, index: int) -> str:
        title = self.titles and self.titles[index]
        return f"`{title}`" if title else f"column {index + 1}"

    def locate_row(self, row: int) -> SourceLocation:
        return self.locate_record(int(self.record_of_row[row]))

    def create_error(self, row: int, message: str, hint: Text | None = None) -> ModelError:
        return create_row_error(self.locate_row(row), message, hint)

    def parse_matrix(
        self, indices: Sequence[int], field_name: str, markers: Mapping[str, float]
    ) -> Numbers:
        """Return the columns at `indices` as a dense array."""
        parser = NumberParser(self, indices)
        return np.array([parser.parse_column(index, field_name, markers) for index in indices]).T


@dataclass(frozen=True, eq=False)
class NumberParser:
    sheet: Sheet
    indices: Sequence[int]  # of the columns that share one decimal separator

    def parse_column(self, index: int, field_name: str, markers: Mapping[str, float]) -> Vector:
        """Parse column `index` as floats, using `field_name` in error messages.

        `markers` maps casefolded non-numeric cells, including "", to their values.
        """
        column = self.sheet.columns[index]

        def parse_cells(cells: EncodedColumn, rows: Indices | range) -> Vector:
            numbers = np.empty(len(cells.categories))
            for code, cell in enumerate(cells.categories):
                try:
                    numbers[code] = self._parse_cell(cell, markers)
                except ValueError as error:
                    message = f"the {field_name} is empty"
                    if text := format_cell(cell):
                        message = f"cannot parse the {field_name} `{text[:60]}`"
                    hint = "write true, false, 1 or 0" if "true" in markers else str(error)
                    row = int(rows[(cells.codes == code).argmax()])
                    raise self.sheet.create_error(row, message, hint) from None
            return numbers[cells.codes]

        if (values := column.parse_plain_numbers()) is None:
            return parse_cells(column.encoded, range(len(column)))
        rows = np.flatnonzero(np.isnan(values))
        values[rows] = parse_cells(column.select_rows(rows).encoded, rows)
        return values

    def _parse_cell(self, cell: Cell, markers: Mapping[str, float]) -> float:
        if not isinstance(cell, str):
            return cell
        if number_parser.UNAMBIGUOUS_NUMBER_PATTERN.fullmatch(cell):
            return float(cell.replace(",", "."))
        if (marker := cell.strip().casefold()) in markers:
            return markers[marker]
        return number_parser.parse_cell_number(cell, self._decimal_separators)

    @cached_property
    def _decimal_separators(self) -> set[str]:
        cells = (c for i in self.indices for c in self.sheet.columns[i].encoded.categories)
        separators = number_parser.detect_decimal_separators(c for c in cells if type(c) is str)
        return separators or ({"."} if self.sheet.has_decimal_point else set())


def create_sheet(
    name: str,
    rows: Sequence[Sequence[object]],
    titles: Sequence[str] | None = None,
    first_row_number: int = 1,
) -> Sheet:
    """Return a sheet of the Python values in `rows`, which may differ in length."""
    check_sheet_size(len(rows), max(map(len, rows), default=0))
    columns = list(map(encode_values, zip_longest(*rows)))
    return create_column_sheet(name, columns, titles, first_row_number)


def create_record_sheet(name: str, records: Sequence[Mapping[str, object]]) -> Sheet:
    titles = list(dict.fromkeys(key for record in records for key in record))
    check_sheet_size(len(records), len(titles))
    return create_sheet(name, [list(map(record.get, titles)) for record in records], titles)


def create_column_sheet(
    name: str, columns: Sequence[Column], titles: Sequence[str] | None, first_row_number: int = 1
) -> Sheet:
    """Return a sheet of the in-memory `columns`, with `name` as its file name in errors."""

    def locate_record(record: int) -> SourceLocation:
        text = ", ".join(column.list_texts(slice(record, record + 1))[0] for column in columns)
        return SourceLocation(name, first_row_number + record, 1, len(text), text)

    return Sheet(
        name=f"`{name}`",
        columns=columns,
        record_of_row=np.arange(len(columns[0]) if columns else 0),
        locate_record=locate_record,
        titles=titles if columns else None,
        has_decimal_point=True,
    )


def check_sheet_size(row_count: int, column_count: int) -> None:
    limits.check_size(column_count, limits.MAX_TABLE_COLUMNS, "columns in a table")
    limits.check_size(row_count * column_count, limits.MAX_TABLE_CELLS, "cells in a table")


def create_row_error(location: SourceLocation, message: str, hint: Text | None) -> ModelError:
    return ModelError(Diagnostic(f"row {location.line}: {message}", location, hint))
