"""Finds the header of a table, below any captions, and separates header and data rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from mdpl.formats.roles import find_role
from mdpl.formats.tabular.columns import convert_to_text, is_word
from mdpl.formats.tabular.number_parser import is_number
from mdpl.formats.tabular.sheet import Sheet
from mdpl.support.errors import ModelError

type TextRows = Sequence[Sequence[str]]

MAX_PREAMBLE_ROWS = 50
COMMENT_PATTERN = re.compile(r"(?:#|%|//)\s+[^\W\d]")
RULE_PATTERN = re.compile(r"[-–—=:+]*")  # a blank cell, a dash, or Markdown's `:---:`
UNIT_PATTERN = re.compile(r"(?i)[(\[][^()\[\],]*[)\]]|id|int|integer|index|name|str|string|text")


def find_table_start(rows: Sequence[Sequence[object]]) -> tuple[int, TextRows]:
    """Return the index of the first table row in `rows`, and the nonblank rows above it."""
    grid = [list(map(convert_to_text, row)) for row in rows[:MAX_PREAMBLE_ROWS]]
    if (table_start := find_header_row(grid)) is None:
        nonblank_rows = [index for index, cells in enumerate(grid) if any(cells)]
        caption_count = 0
        while _is_caption([grid[index] for index in nonblank_rows[caption_count:]]):
            caption_count += 1
        table_start = (
            nonblank_rows[caption_count] if caption_count else 0
        )  # a matrix may begin blank
    return table_start, list(filter(any, grid[:table_start]))


def find_header_row(rows: TextRows) -> int | None:
    """Return the index of the header in `rows`, or None if no header precedes the data.

    A header has a state or next-state title, and a title of another role.
    """
    rows = [list(filter(str.strip, cells)) for cells in rows]
    for index, cells in enumerate(rows):
        if len(cells) < 100 and not any(map(is_number, cells)):
            roles = set(map(find_role, cells)) - {None}
            if len(roles) > 1 and roles & {"state", "next_state"}:
                data_rows = (row for row in rows[:index] if len(row) >= max(3, len(cells)))
                data_rows = (row for row in data_rows if not COMMENT_PATTERN.match(row[0]))
                return None if any(any(map(is_number, row)) for row in data_rows) else index
    return None


def _is_caption(rows: TextRows) -> bool:
    """Return whether `rows[0]` is a comment or a caption above the table."""
    texts = [list(filter(None, row)) for row in rows]
    if len(rows) < 2 or not is_word(texts[0][0]):
        return False
    if not rows[0][0] and rows[1][0] and len(texts[1]) == len(texts[0]) + 1:
        return False  # a header with a blank corner
    cell_count, column_count = len(texts[0]), max(map(len, texts[1:]))
    is_above_header = cell_count == 1 and is_word(texts[1][0])
    is_narrow = cell_count == 1 < column_count or cell_count == 2 < column_count - 1
    return bool(COMMENT_PATTERN.match(texts[0][0])) or is_above_header or is_narrow


def has_word_above_numbers(sheet: Sheet) -> bool:
    """Return whether a cell of `sheet.first_row` is non-numeric text above a numeric column."""
    titled_columns = zip(sheet.first_row, sheet.body.columns, strict=True)
    return any(
        is_word(title) and column.sample and column.is_numeric for title, column in titled_columns
    )


def has_two_header_rows(sheet: Sheet) -> bool:
    """Return whether a title of `sheet` spans several columns, whose titles are in the next row."""
    if len(sheet) < 3 or sheet.titles is not None:
        return False
    upper_row, lower_row = sheet.first_row, sheet.body.get_row(0)
    if (find_role(upper_row[0]), find_role(lower_row[0])) == ("action", "next_state"):
        return len(set(upper_row)) < len(upper_row)  # two levels of columns, as pandas writes them
    spanned_indices = (i for i, title in enumerate(upper_row) if title in ("", upper_row[i - 1]))
    has_span = any(lower_row[index] and any(upper_row[:index]) for index in spanned_indices)
    if not has_span or not all(map(is_word, filter(None, upper_row))):
        return False
    lower_sheet = replace(sheet.body, titles=None)
    return lower_row[0] in ("", upper_row[0]) or has_word_above_numbers(lower_sheet)


def insert_row_label_title(sheet: Sheet) -> Sheet:
    """Add the title of the row-label column of `sheet`, which R's `write.table` omits."""
    titles = sheet.first_row
    if sheet.titles is not None or len(titles) < 3 or titles[-1] or not all(titles[:-1]):
        return sheet
    labels, last_column = sheet.body.columns[0].sample, sheet.body.columns[-1]
    if last_column.sample and not last_column.is_numeric and {*last_column.sample} <= {*titles}:
        return replace(sheet.body, titles=[*titles[:-1], "state"])  # the labels are on the right
    is_unique = len(set(labels)) == len(labels) > 1 and not last_column.match_text("").any()
    is_unnamed = all(map(str.isdecimal, labels))
    is_unnamed |= all(map(is_word, labels)) and not find_role(titles[0])
    is_shifted = labels == titles[: len(labels)] or (is_unnamed and all(map(is_word, titles[:-1])))
    if is_unique and is_shifted:
        return replace(sheet.body, titles=["", *titles[:-1]])
    return sheet


def split_header(sheet: Sheet) -> Sheet:
    """Return `sheet.body` without repeated headers. Raise ModelError for a cell with no title."""
    body, titles = sheet.body.drop_rows(sheet.first_row), sheet.first_row
    title_count = max((index + 1 for index, title in enumerate(titles) if title), default=0)
    for index in reversed(range(title_count, len(titles))):
        if body.columns[index].sample:
            row = int(body.columns[index].match_text("").argmin())
            raise create_width_error(body, row, index + 1, title_count)
    return body


def create_width_error(sheet: Sheet, row: int, cell_count: int, title_count: int) -> ModelError:
    message = f"the row has {cell_count} cells, and the header has {title_count}"
    return sheet.create_error(row, message, "put quotes around a cell that contains the delimiter")


def drop_units_row(sheet: Sheet, known_names: Collection[str] = ()) -> Sheet:
    """Move a leading units row or separator row of `sheet` to `sheet.preamble`.

    A row that contains one of `known_names` is kept as data.
    """
    if len(sheet) < 2 or any(map(is_number, cells := sheet.get_row(0))):
        return sheet
    lower_sheet = replace(sheet, titles=None)
    words = {cell for cell in cells if not RULE_PATTERN.fullmatch(cell)}
    if not (all(map(UNIT_PATTERN.fullmatch, words)) or has_word_above_numbers(lower_sheet)):
        return sheet
    # A row that shares a name with the others is a transition, whose errors are reported later.
    names = (words or set(cells)) - {""}
    if any(map(lower_sheet.body.count_cells, names)) or not names.isdisjoint(known_names):
        return sheet
    return replace(lower_sheet.body, titles=sheet.titles, preamble=[*sheet.preamble, cells])
