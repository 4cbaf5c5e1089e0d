"""Reads the value of a constant from a table of numbers."""

import os
from bisect import bisect_left

import numpy as np

from mdpl.formats.tabular.columns import is_word
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.sources import parse_sheets
from mdpl.linalg.arrays import Vector
from mdpl.support import files
from mdpl.support.errors import ModelError


def read_constant(path: files.PathLike) -> Vector:
    """Read the table at `path` as a vector for a single column, or else as a matrix.

    The first row is a header if its cells are non-numeric or its first cell is blank. The first
    column holds labels if its cells are non-numeric or its title is blank.
    """
    name = os.fspath(path)
    sheets = parse_sheets(files.read_bytes(name), name)
    if len(sheets) != 1:
        raise ModelError(f"`{name}` must have one worksheet, got {len(sheets)} worksheets")
    sheet = sheets[0].trimmed
    if len(sheet) and sheet.columns:
        has_labels = not sheet.first_row[0].strip()
        if has_labels or all(is_word(cell) or not cell for cell in sheet.first_row):
            sheet = sheet.body
        has_labels |= len(sheet.columns) > 1 and all(map(is_word, sheet.columns[0].sample))
        sheet = sheet.select_columns(range(has_labels, len(sheet.columns)))
    if not len(sheet) or not sheet.columns:
        raise ModelError(f"`{name}` has no numbers")
    if len(sheet.columns) == 1:
        _reject_gaps(sheet)
    values = sheet.parse_matrix(range(len(sheet.columns)), "entry", {})
    return values[:, 0] if len(sheet.columns) == 1 else np.ascontiguousarray(values)


def _reject_gaps(sheet: Sheet) -> None:
    """Raise ModelError unless the rows of `sheet` are evenly spaced in its file.

    In a single column, a blank line may be a missing value, which would shift all later indices.
    """
    first_line = sheet.locate_row(0).line
    line_stride = sheet.locate_row(min(1, len(sheet) - 1)).line - first_line

    def is_shifted(row: int) -> bool:
        return sheet.locate_row(row).line != first_line + line_stride * row

    if is_shifted(len(sheet) - 1):
        row = bisect_left(range(len(sheet)), True, key=is_shifted)
        message = "the column has a gap near this row, which may be a missing value"
        raise sheet.create_error(row, message, "fill in the value, or delete the blank line")
