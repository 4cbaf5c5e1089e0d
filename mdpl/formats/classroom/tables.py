"""Tables of students or of answers, as rows of text below a header."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mdpl.formats.roles import normalize_title
from mdpl.formats.tabular.delimited import DELIMITERS, WHITESPACE, parse_delimited_text
from mdpl.formats.tabular.escaping import unescape_formula
from mdpl.formats.tabular.headers import MAX_PREAMBLE_ROWS, create_width_error
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.sources import WORKBOOK_SIGNATURES, parse_sheets
from mdpl.support import files, limits
from mdpl.support.errors import ModelError

# For normalized titles. The identifiers are in order of precedence.
ID_PATTERNS = (
    "id",
    "(?:student|candidate|matric(?:ulation)?|roll|(?:sis)?user)(?:id|number|no|nr)|idnumber|sid",
    "username|user|login|(?:sis)?loginid|netid",
    "(?:student)?email(?:address)?",
    "student",
)
FULL_NAME_PATTERN = "(?:full|student)?name|student"
NAME_PART_PATTERNS = "(?:first|given|fore)name|first", "(?:last|family|sur)name|last"
MARKDOWN_RULE_PATTERN = re.compile("[-:`]+")  # a line of Markdown syntax
MAX_HEADER_LENGTH = 100_000  # characters; below `csv.field_size_limit()`

type HeaderPredicate = Callable[[Sequence[str]], bool]


@dataclass(frozen=True, eq=False)
class TextTable:
    sheet: Sheet
    titles: Sequence[str]  # empty if there is no header
    rows: dict[int, list[str]]  # by row of `sheet`; each has at least a cell per title

    def find_column(self, *patterns: str) -> int | None:
        """Return the index of the first title that matches `patterns`, in order, or None."""
        return next(iter(find_columns(self.titles, *patterns)), None)

    def get_name(self, row: int) -> str:
        """Return the student's name in `row`, or an empty string if the name is missing."""
        columns = find_columns(self.titles, *NAME_PART_PATTERNS)
        if len(columns) != len(NAME_PART_PATTERNS):
            columns = (find_columns(self.titles, FULL_NAME_PATTERN) or columns)[:1]
        return " ".join(" ".join(self.rows[row][column] for column in columns).split())

    def check_width(self, row: int) -> None:
        """Raise ModelError if `row` has a cell beyond the last title."""
        if len(self.rows[row]) > len(self.titles):
            raise create_width_error(self.sheet, row, len(self.rows[row]), len(self.titles))


def find_columns(titles: Sequence[str], *patterns: str) -> list[int]:
    return _find_columns(tuple(titles), patterns)


@lru_cache(maxsize=64)
def _find_columns(titles: tuple[str, ...], patterns: tuple[str, ...]) -> list[int]:
    keys = list(map(normalize_title, titles))
    return [i for pattern in patterns for i, key in enumerate(keys) if re.fullmatch(pattern, key)]


def parse_tables(content: bytes, file_name: str, is_header: HeaderPredicate) -> list[TextTable]:
    """Parse the workbook or delimited text `content` into a table per sheet.

    Return [] for text in which no line satisfies `is_header`.
    """
    if content.startswith(WORKBOOK_SIGNATURES):
        sheets = parse_sheets(content, file_name, has_preamble=False)
        return [create_table(sheet, is_header) for sheet in sheets]
    text = files.decode_text(content, file_name)
    lines = text.splitlines()
    for line in lines[:MAX_PREAMBLE_ROWS]:
        header_widths = {
            delimiter: len(cells)
            for delimiter in sorted(set(DELIMITERS) - {WHITESPACE})
            if is_header(cells := _split_line(line[:MAX_HEADER_LENGTH], delimiter))
        }
        if header_widths:
            delimiter = max(header_widths, key=header_widths.__getitem__)
            _check_cell_count(len(lines) * max(line.count(delimiter) + 1 for line in lines))
            sheet = parse_delimited_text(text.encode(), file_name, delimiter, has_preamble=False)
            return [create_table(sheet, is_header)]
    return []


def create_table(sheet: Sheet, is_header: HeaderPredicate) -> TextTable:
    """Return the nonblank rows of `sheet` below its header, without repetitions of the header."""
    _check_cell_count(len(sheet) * len(sheet.columns))
    rows = {i: cells for i, row in enumerate(sheet.list_rows()) if (cells := _clean_row(row))}
    header_indices = (
        index for index in rows if index < MAX_PREAMBLE_ROWS and is_header(rows[index])
    )
    header_index = -1 if sheet.titles else next(header_indices, -1)
    titles = list(sheet.titles or rows.get(header_index, ()))
    body = {
        index: cells + [""] * (len(titles) - len(cells))
        for index, cells in rows.items()
        if index > header_index
        and cells != titles
        and not MARKDOWN_RULE_PATTERN.fullmatch("".join(cells))
    }
    return TextTable(sheet, titles, body)


def _check_cell_count(cell_count: int) -> None:
    if cell_count > (limit := limits.scale_limit(limits.MAX_CLASS_TABLE_CELLS)):
        message = f"the table has {cell_count:,} cells, and the limit is {limit:,}"
        raise ModelError(message, hint=limits.SIZE_FACTOR_HINT)


def _split_line(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return _clean_row([cell.strip() for cell in cells])


def _clean_row(cells: list[str]) -> list[str]:
    cells = list(_join_arguments(list(map(unescape_formula, cells))))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _join_arguments(cells: list[str]) -> Iterator[str]:
    """Yield `cells`, rejoining an unquoted label such as `q(home, study)` that a comma split."""
    start_index, parenthesis_depth = 0, 0
    for index, cell in enumerate(cells):
        if parenthesis_depth or re.match(r"[^\s(]+\(", cell):
            parenthesis_depth = max(0, parenthesis_depth + cell.count("(") - cell.count(")"))
        if not parenthesis_depth:
            yield ", ".join(cells[start_index : index + 1])
            start_index = index + 1
    yield from cells[start_index:]
