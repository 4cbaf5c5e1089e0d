"""Conversion of a workbook to JSON, in a child process that `run_isolated` starts."""

import io
import re
from typing import Any

import msgspec
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from mdpl.support import limits
from mdpl.support.errors import ModelError
from mdpl.support.zip_archives import ZIP_SIGNATURE, convert_parser_errors, open_zip_archive

# A numeric formula cell of an XLSX file that has no value, as openpyxl writes it.
UNCALCULATED_PATTERN = re.compile(
    rb'<c r="(\w{1,12})"(?: s="\d{1,9}")?(?: t="n")?>'
    rb"<f\b[^<>]{0,200}+(?:(?<=/)>|>[^<]{0,9000}+</f>)"
    rb"(?:<v ?/>|<v></v>)?</c>"
)


def convert_content(content: bytes, file_name: str) -> bytes:
    """Convert the workbook `content` to JSON: [name, first row number, rows] per worksheet."""
    with convert_parser_errors(file_name, "workbook"):
        if content.startswith(ZIP_SIGNATURE):
            _check_members(content, file_name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        has_merges = b"opendocument" not in content[:100]  # calamine cannot read those of ODS
        sheets, cell_count = [], 0
        for metadata in workbook.sheets_metadata:
            if metadata.typ == SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=has_merges)
                cell_count += sheet.height * sheet.width
                limits.check_size(cell_count, limits.MAX_WORKBOOK_CELLS, "cells in a workbook")
                if sheet.start is not None:
                    rows = _read_rows(sheet, sheet.start, has_merges)
                    sheets.append([sheet.name, sheet.start[0] + 1, rows])
        return msgspec.json.encode(sheets, enc_hook=_format_error)


def _check_members(content: bytes, file_name: str) -> None:
    """Raise an error if the ZIP `content` has an oversized member or an uncalculated formula."""
    with open_zip_archive(content, limits.MAX_FILE_BYTES) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                xml = stream.read(member.file_size + 1)
            if b"<f" in xml and (match := UNCALCULATED_PATTERN.search(xml)):
                raise ModelError(
                    f"the formula in cell {match[1].decode()} of `{file_name}` has no stored value",
                    hint="open the workbook in a spreadsheet program, and save it",
                )


def _read_rows(
    sheet: CalamineSheet, start_cell: tuple[int, int], has_merges: bool
) -> list[list[Any]]:
    """Return the cells of `sheet`. A vertically merged cell is repeated in each row."""
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    for (top_row, left_column), (bottom_row, _) in sheet.merged_cell_ranges if has_merges else ():
        first_row, column = top_row - start_cell[0], left_column - start_cell[1]
        if 0 <= first_row < len(rows) and 0 <= column < len(rows[first_row]):
            for row in rows[first_row : bottom_row - start_cell[0] + 1]:
                row[column] = rows[first_row][column]
    return rows


def _format_error(cell: CellError) -> str:
    return cell.value
