"""The sheets of a text file, a workbook, a directory or a data frame."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mdpl.formats.registry import TABLE_READER
from mdpl.formats.tabular.blocks import find_tables
from mdpl.formats.tabular.columns import Column, NumberColumn, encode_values
from mdpl.formats.tabular.delimited import parse_delimited_text
from mdpl.formats.tabular.headers import find_table_start
from mdpl.formats.tabular.sheet import Sheet, create_column_sheet, create_sheet
from mdpl.support import files, limits
from mdpl.support.errors import ModelError, OptionError
lazy from mdpl.support.isolation import run_isolated

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and the container of .xls
TABLE_SUFFIXES = (*TABLE_READER.suffixes, ".txt", ".dat", ".tab")


def parse_sheets(content: bytes, file_name: str, *, has_preamble: bool = True) -> list[Sheet]:
    """Parse `content` into a sheet per nonempty worksheet, or one sheet for delimited text."""
    if not content.startswith(WORKBOOK_SIGNATURES):
        content = files.convert_to_utf8(content, file_name)
        return [parse_delimited_text(content, file_name, has_preamble=has_preamble)]
    sheets_json = run_isolated("mdpl.formats.tabular.workbook_conversion", content, file_name)
    sheets = []
    for name, first_row_number, rows in msgspec.json.decode(sheets_json):
        table_start, preamble = find_table_start(rows) if has_preamble else (0, [])
        sheet = create_sheet(
            f"{file_name}[{name}]", rows[table_start:], None, first_row_number + table_start
        )
        sheets.append(replace(sheet, stem=name.strip(), preamble=preamble))
    return sheets


def parse_tables(content: bytes, file_name: str) -> list[Sheet]:
    return find_tables(parse_sheets(content, file_name))


def load_directory(
    directory: str, excluded_path: str | None = None
) -> tuple[list[Sheet], list[str]]:
    """Return the sheets of the files in `directory`, and the names of its other visible entries."""
    try:
        excluded_target = excluded_path and Path(excluded_path).resolve()
        paths = [p for p in Path(directory).iterdir() if not p.name.startswith((".", "~$"))]
        paths = [path for path in paths if path.resolve() != excluded_target]
        table_paths = [p for p in paths if p.suffix.lower() in TABLE_SUFFIXES and p.is_file()]
        byte_count = sum(path.stat().st_size for path in table_paths)
    except OSError as error:
        raise ModelError(f"cannot read `{directory}`: {error.strerror}") from None
    limits.check_size(len(table_paths), limits.MAX_SHEETS, "files")
    limits.check_size(byte_count, limits.MAX_FILE_BYTES, "bytes in its files")
    if not table_paths:
        raise ModelError(
            f"`{directory}` is a directory with no table",
            hint="pass a model file, or a directory with a .csv or .txt matrix for each action",
        )
    sheets = []
    for path in sorted(table_paths, key=_get_natural_sort_key):
        file_sheets = parse_tables(files.read_bytes(path), str(path))
        is_single = len(file_sheets) == 1
        sheets += [replace(file_sheets[0], stem=path.stem)] if is_single else file_sheets
    return sheets, sorted(path.name for path in set(paths) - set(table_paths))


def convert_frame(frame: Any, name: str) -> Sheet:
    """Convert `frame`, a pandas or Polars object or a mapping of columns, to a sheet."""
    if hasattr(frame, "to_frame"):
        frame = frame.to_frame()
    if isinstance(frame, Mapping):
        titled_columns = list(frame.items())
    elif hasattr(frame, "iloc"):
        index, has_default_index = frame.index, _has_default_index(frame)
        levels = () if has_default_index else range(index.nlevels)
        titled_columns = [
            (index.names[level] or "", index.get_level_values(level)) for level in levels
        ]
        titled_columns += frame.items()
    elif hasattr(frame, "get_columns"):
        titled_columns = [(series.name, series) for series in frame.get_columns()]
    else:
        raise OptionError(f"{name} must be a DataFrame, got {type(frame).__name__}")
    columns = [_convert_series(series, f"`{title}` of {name}") for title, series in titled_columns]
    if len(lengths := set(map(len, columns))) > 1:
        raise ModelError(f"the columns of {name} differ in length: {sorted(lengths)}")
    titles = [str(title).strip() for title, _ in titled_columns]
    is_unlabeled = all(
        type(title) is int and title == i for i, (title, _) in enumerate(titled_columns)
    )
    return create_column_sheet(name, columns, None if is_unlabeled else titles)


def _has_default_index(frame: Any) -> bool:
    """Return whether the index of `frame` is unnamed row numbers, possibly with gaps."""
    index = frame.index
    if index.names != [None] or index.dtype.kind not in "iu":
        return False
    return len(frame.columns) != len(index) or (
        set(index) == set(range(len(index))) and index.is_monotonic_increasing
    )


def _convert_series(series: Any, description: str) -> Column:
    is_missing = np.asarray(series.isna()) if hasattr(series, "isna") else None
    if isinstance(series, list | tuple):
        return encode_values(series)
    if (values := np.asarray(series)).ndim != 1:
        raise ModelError(f"{description} must be one-dimensional, got the shape {values.shape}")
    is_small_integer = values.dtype.kind in "iu" and not (abs(values) > 2**53).any()
    if values.dtype == np.float64 or is_small_integer:
        return NumberColumn(values.astype(float))
    if is_missing is not None and is_missing.any():
        values = np.where(is_missing, np.array(None), values.astype(object))
    return encode_values(values if values.dtype.kind == "f" else values.tolist())


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a sort key for `path` that compares digits numerically: `move2` < `move10`."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
