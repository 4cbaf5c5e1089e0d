"""Parser for delimited text, tolerant of spreadsheet exports and of aligned columns."""

import csv
import io
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, chain, count, islice, zip_longest
from pathlib import PurePath

import numpy as np

from mdpl.formats.tabular.columns import Column, EncodedColumn
from mdpl.formats.tabular.headers import (
    COMMENT_PATTERN,
    MAX_PREAMBLE_ROWS,
    find_header_row,
    find_table_start,
)
from mdpl.formats.tabular.sheet import Sheet, check_sheet_size, create_row_error
from mdpl.support import limits
from mdpl.support.errors import SourceLocation
lazy from mdpl.formats.tabular.arrow_columns import parse_columns

WHITESPACE = " "  # the delimiter that stands for any run of spaces and tabs
DELIMITERS = ("\t", ";", "|", ",", WHITESPACE)  # by precedence: a cell may contain a later one
MAX_SCANNED_BYTES = 100_000  # for the delimiter and the start of the table
ARROW_MIN_BYTES = 1_000_000  # for fewer, `csv` finishes before PyArrow has been imported
ROWS_PER_BATCH = 256  # fits in the CPU cache, and does not trigger garbage collection


def parse_delimited_text(
    content: bytes, file_name: str, delimiter: str | None = None, *, has_preamble: bool = True
) -> Sheet:
    """Parse the UTF-8 `content` into a sheet, detecting the delimiter if `delimiter` is None.

    With `has_preamble`, title rows above the table are skipped.
    """
    lines = list(islice(_iterate_lines(content[:MAX_SCANNED_BYTES]), MAX_PREAMBLE_ROWS))
    delimiter = delimiter or _detect_delimiter(lines)
    rows = [_split_line(line, delimiter) for line in lines]
    table_start, preamble = find_table_start(rows) if has_preamble else (0, [])
    body = content[len("".join(lines[:table_start]).encode()) :]
    source = _DelimitedText(body, file_name, delimiter, first_line_number=table_start + 1)
    columns = None
    if len(body) >= ARROW_MIN_BYTES and (delimiter != WHITESPACE or b"\t" not in body):
        column_count = len(next(source.iterate_records(), (0, []))[1])
        check_sheet_size(1, column_count)
        columns = parse_columns(body, delimiter, column_count) if column_count else None
    columns = columns or source.encode_columns()
    return Sheet(
        name=f"`{file_name}`",
        stem=PurePath(file_name).stem,
        columns=columns,
        record_of_row=np.arange(len(columns[0]) if columns else 0, dtype=np.int32),
        locate_record=source.locate_record,
        has_decimal_point=delimiter in (",", WHITESPACE),
        preamble=preamble,
    )


@dataclass(frozen=True, eq=False)
class _DelimitedText:
    content: bytes
    file_name: str
    delimiter: str
    first_line_number: int

    def iterate_records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line index and the cells of each record that is not empty or a comment."""
        lines = (_prepare_line(line, self.delimiter) for line in _iterate_lines(self.content))
        # The last record is empty, unless an unterminated quote consumed the appended line.
        reader = csv.reader(chain(lines, ["\n"]), delimiter=self.delimiter, skipinitialspace=True)
        next_line_index = line_index = 0
        try:
            for cells in reader:
                line_index, next_line_index = next_line_index, reader.line_num
                if len(cells) > 1 or (cells and not COMMENT_PATTERN.match(cells[0])):
                    yield line_index, cells
            if not cells:
                return
        except csv.Error:  # the cell exceeds csv.field_size_limit()
            line_index = next_line_index
        location = self._locate_line(line_index)
        raise create_row_error(location, "a quoted cell is unterminated", "add the closing quote")

    def encode_columns(self) -> list[Column]:
        encoders: list[dict[str, int]] = []
        codes: list[array[int]] = []
        row_count, line_count = 0, self.content.count(b"\n")
        records = (cells for _, cells in self.iterate_records())
        for batch in batched(records, ROWS_PER_BATCH, strict=False):
            column_count = max(len(codes), *map(len, batch))
            check_sheet_size(max(line_count, row_count + len(batch)), column_count)
            while len(codes) < column_count:
                encoders.append(defaultdict(count().__next__))
                codes.append(array("i", [encoders[-1][""]] if row_count else []) * row_count)
            padded_columns = zip_longest(*batch, [""] * column_count, fillvalue="")
            for encoder, column_codes, cells in zip(encoders, codes, padded_columns, strict=True):
                column_codes.extend(map(encoder.__getitem__, cells[:-1]))
            row_count += len(batch)
        return [EncodedColumn(list(e), np.asarray(c)) for e, c in zip(encoders, codes, strict=True)]

    def locate_record(self, record: int) -> SourceLocation:
        """Return the source location of the record at index `record`, by parsing again."""
        line_index, _ = next(islice(self.iterate_records(), record, None), (record, []))
        return self._locate_line(line_index)

    def _locate_line(self, line_index: int) -> SourceLocation:
        line = next(islice(_iterate_lines(self.content), line_index, None), "").rstrip()
        line_number = self.first_line_number + line_index
        return SourceLocation(self.file_name, line_number, 1, len(line), line)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that yields the widest header, or that occurs in most of `lines`."""
    header_widths = {}
    for delimiter in DELIMITERS[:-1]:
        rows = [_split_line(line, delimiter) for line in lines]
        if (index := find_header_row(rows)) is not None:
            header_widths[delimiter] = len(list(filter(str.strip, rows[index])))
    if header_widths:
        return max(header_widths, key=header_widths.__getitem__)
    # Remove quoted cells, padding beside a delimiter, and tabs that only align numbers.
    data_lines = [
        re.sub(r'"[^"]*"|(?<=[,;])\t', "x", line.strip(" \r\n"))
        for line in lines
        if line.strip() and not COMMENT_PATTERN.match(line)
    ]
    if any(re.fullmatch(r"[-\d.e+\t]+ [-\d.e+\s]+", line) for line in data_lines) and all(
        re.fullmatch(r"[-\d.e+\s]+", line) for line in data_lines
    ):
        return WHITESPACE
    for delimiter in DELIMITERS:
        if 2 * sum(delimiter in line for line in data_lines) > len(data_lines):
            return delimiter
    return ","


def _split_line(line: str, delimiter: str) -> list[str]:
    lines = [_prepare_line(line, delimiter).rstrip("\r\n")]
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


def _prepare_line(line: str, delimiter: str) -> str:
    """Check the length of `line`, and replace its tabs by spaces if `delimiter` is WHITESPACE."""
    if len(line) > limits.MAX_TABLE_LINE_LENGTH:
        limits.check_size(len(line), limits.MAX_TABLE_LINE_LENGTH, "characters in one line")
    if delimiter != WHITESPACE:
        return line
    line = line.replace("\t", " ").strip()
    return f"{line.replace(' ', '\xa0', 1) if COMMENT_PATTERN.match(line) else line}\n"


def _iterate_lines(content: bytes) -> Iterator[str]:
    """Iterate over the lines of the UTF-8 `content`, ignoring a truncated last character."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="ignore", newline="")
