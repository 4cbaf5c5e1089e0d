"""The format-independent structure of a report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mdpl.linalg.arrays import Mask, Number, Numbers
from mdpl.reports.notation import Equation
from mdpl.reports.numbers import choose_digits

FULL_OUTPUT_HINT = "--states '*' or --format csv gives them all"

type Cell = str | Number | None
type Column = Sequence[Cell] | Numbers


@dataclass(frozen=True)
class Table:
    """A table whose rows are split into `chunks` for streaming. Numbers are right-aligned."""

    headers: Sequence[str]
    chunks: Iterable[Sequence[Column]]  # each chunk has one column per header
    digits: int | None = None  # decimals of floats; integers and Fractions are never rounded

    @classmethod
    def from_rows(
        cls, headers: Sequence[str], rows: Iterable[Sequence[Cell]], digits: int | None = None
    ) -> Table:
        columns: list[Column] = list(zip(*rows, strict=True)) or [()] * len(headers)
        return cls(headers, [columns], digits)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Column], digits: int | None = None) -> Table:
        return cls(list(columns), [list(columns.values())], digits)


def mask_cells(row_mask: Mask, column: Numbers) -> Numbers:
    """Return `column` with empty cells outside `row_mask`."""
    cells = column.astype(object)
    cells[~row_mask] = None
    return cells


@dataclass(frozen=True)
class Heading:
    text: str


type Block = Heading | Table | Equation | str  # a str is a paragraph with hard line breaks


@dataclass(frozen=True)
class ReportOptions:
    digits: int | None = None  # the requested decimals, or None to choose them from the data
    should_truncate: bool = False  # truncate long output, with a hint on how to get all of it

    def resolve_digits(self, *columns: Numbers, noise_level: float | None = None) -> int:
        """Return `digits` if set, or else a decimal count for `columns` and `noise_level`."""
        if self.digits is not None:
            return self.digits
        return choose_digits(*columns, noise_level=noise_level)

    def resolve_limit(self, max_count: int) -> int | None:
        """Return `max_count` as a slice bound if `should_truncate`, and otherwise None."""
        return max_count if self.should_truncate else None

    def apply_pattern(self, pattern: str | None) -> ReportOptions:
        """Return these options, with truncation disabled unless `pattern` is None."""
        return self if pattern is None else replace(self, should_truncate=False)


@dataclass(frozen=True)
class Report:
    """The builders of a result's three representations: blocks, a flat table and a JSON record."""

    build_blocks: Callable[[ReportOptions], Iterable[Block]]  # table, markdown, latex, html
    build_table: Callable[[ReportOptions], Table]  # csv
    build_record: Callable[[ReportOptions], Mapping[str, object]]  # json; iterators stream
