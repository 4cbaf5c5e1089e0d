"""Splits a sheet into its tables, which may be stacked or side by side, and drops its footer."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise

import numpy as np

from mdpl.formats.roles import find_role
from mdpl.formats.tabular.columns import is_word
from mdpl.formats.tabular.headers import (
    MAX_PREAMBLE_ROWS,
    has_two_header_rows,
    insert_row_label_title,
)
from mdpl.formats.tabular.number_parser import is_number, parse_cell_number
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import fill_down
from mdpl.support import limits

MAX_STACKED_CELLS = 1_000_000  # a larger sheet is assumed to be one table that a program wrote
FOOTNOTE_PATTERN = re.compile(r"[*†`]|.*?: |(?:\S++\s++){3}")
TOTAL_PATTERN = re.compile(r"(?i)(?:(?:row|column|grand|check).?)?(?:totals?|sums?|check)|all|Σ|∑")


def find_tables(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Return the tables in `sheets`. Tables that share a sheet use their caption as `stem`."""
    blocks = (_drop_footer(block) for sheet in sheets for block in _split_rows(sheet))
    return [table for block in blocks for table in _split_columns(insert_row_label_title(block))]


def is_total(text: str, terms: Sequence[str]) -> bool:
    """Return whether the number `text` is the sum of the numbers in `terms`, within rounding."""
    total = sum(n * parse_cell_number(t, {"."}) for t, n in Counter(terms).items() if is_number(t))
    return is_number(text) and math.isclose(parse_cell_number(text, {"."}), total, rel_tol=0.01)


def _split_rows(sheet: Sheet) -> list[Sheet]:
    """Split `sheet` at each header that follows a caption or has a name in its first cell."""
    if not 0 < len(sheet) * len(sheet.columns) <= MAX_STACKED_CELLS:
        return [sheet]
    header, labels = sheet.first_row, set(sheet.columns[0].names)
    has_corner_names = len(set(header[1:]) & labels - {""}) > 1 and is_word(header[0])
    if not (sheet.preamble or has_corner_names) or not sheet.has_numbers:
        return [sheet]
    rows = {index: cells for index, cells in enumerate(sheet.list_rows()) if any(cells)}
    cell_counts = Counter(chain(*rows.values()))
    start_rows, stop_rows, names = [0], [], [" ".join(chain(*sheet.preamble[-1:])).strip()]
    for (index, cells), (next_index, next_cells) in pairwise(rows.items()):
        name, *titles = filter(None, cells)
        if index == start_rows[-1] or cell_counts[name] > 1 or not is_word(name):
            continue
        is_above_data = any(map(is_number, next_cells)) and any(map(is_word, next_cells))
        is_above_block = next_cells == header or (any(next_cells[1:]) and not is_above_data)
        is_caption = sheet.preamble and not titles and is_above_block
        has_titles = titles and (cells[1:] == header[1:] or all(map(is_word, titles)))
        is_header = has_corner_names and has_titles
        if is_caption or is_header:
            start_rows.append(next_index if is_caption else index)
            stop_rows.append(index)
            names = [header[0] if is_header else names[0], *names[1:], name]
    if not stop_rows or (names[0] == header[0] and cell_counts[header[0]] > 1):
        return [sheet]
    limits.check_size(len(start_rows), limits.MAX_SHEETS, "tables in a sheet")
    blocks = map(sheet.select_rows, map(slice, start_rows, [*stop_rows, None], strict=True))
    return list(map(_name_block, blocks, names, strict=True))


def _split_columns(sheet: Sheet) -> list[Sheet]:
    """Merge two header rows of `sheet`, and split the column groups that the upper row names."""
    column_count = len(sheet.columns)
    captions = [*(sheet.preamble[-1] if sheet.preamble else ()), *[""] * column_count][
        :column_count
    ]
    if has_two_header_rows(sheet):
        captions, sheet = sheet.first_row, replace(sheet.body, titles=None).body
        titles = [title or captions[index] for index, title in enumerate(sheet.first_row)]
        if find_role((cells := sheet.get_row(0))[0]) == "state" and not any(cells[1:]):
            sheet, titles[0] = sheet.select_rows(slice(1, None)), cells[0]  # pandas' index name
        sheet = replace(sheet, titles=titles)
    if sum(map(bool, captions)) < 2 or len(groups := dict(_group_columns(sheet, captions))) < 2:
        return [sheet]
    return [_name_block(sheet.select_columns(indices), name) for name, indices in groups.items()]


def _group_columns(sheet: Sheet, captions: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """Yield each of `captions` with its columns, delimited by blank columns or repeated titles."""
    titles, columns = sheet.first_row, sheet.body.columns
    runs = groupby(range(len(titles)), lambda index: bool(titles[index] or columns[index].sample))
    blocks = [list(indices) for is_filled, indices in runs if is_filled]
    names = [" ".join(filter(None, (captions[index] for index in block))) for block in blocks]
    if len(set(names)) == len(blocks) > 1 and all(name and name in captions for name in names):
        yield from zip(names, blocks, strict=True)
    elif len(set(filter(None, titles))) < sum(map(bool, titles)):
        key_count = next((i for i in range(1, len(titles)) if columns[i].is_numeric), 1)
        names = fill_down(np.array(captions), np.array(captions) == "").tolist()
        for name in dict.fromkeys(names[key_count:]):
            yield name, [i for i in range(len(titles)) if i < key_count or names[i] == name]


def _name_block(block: Sheet, name: str) -> Sheet:
    return replace(block, name=f"{block.name[:-1]}[{name}]`", stem=name, preamble=())


def _drop_footer(sheet: Sheet) -> Sheet:
    """Return `sheet` without the footnotes and the row of totals at its end."""
    for row in reversed(range(max(2, len(sheet) - MAX_PREAMBLE_ROWS), len(sheet))):
        if any(cells := sheet.get_row(row)):
            if not _is_footer(sheet, row):
                break
            sheet = replace(sheet.select_rows(slice(row)), footer=[cells, *sheet.footer])
    return sheet


def _is_footer(sheet: Sheet, row: int) -> bool:
    (index, label), *other_cells = ((i, cell) for i, cell in enumerate(sheet.get_row(row)) if cell)
    if not other_cells:
        is_separate = FOOTNOTE_PATTERN.match(label) or not any(sheet.get_row(row - 1))
        return bool(is_separate) and is_word(label) and sheet.count_cells(label) == 1
    if not TOTAL_PATTERN.fullmatch(label) or sheet.columns[index].match_text(label).sum() > 1:
        return False
    if row == 2 and label in sheet.first_row:  # the second of two states with equal rows
        return False
    total_candidates = ((cell, sheet.columns[i].list_texts(slice(row))) for i, cell in other_cells)
    return all(
        is_total(cell, terms) or is_total(cell, terms[1:]) for cell, terms in total_candidates
    )
