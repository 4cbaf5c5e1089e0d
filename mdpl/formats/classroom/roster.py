"""Reads a roster, and finds the student that an identifier or a file name denotes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mdpl.core import validators
from mdpl.core.students import Student, normalize_id
from mdpl.formats.classroom.tables import (
    ID_PATTERNS,
    TextTable,
    create_table,
    find_columns,
    parse_tables,
)
from mdpl.formats.tabular.sheet import create_sheet
from mdpl.formats.tabular.sources import convert_frame
from mdpl.support import files, limits
from mdpl.support.errors import Diagnostic, ModelError

type RosterLike = files.PathLike | Mapping[object, str] | Iterable[object]

MAX_STEM_BYTES = 200  # file systems allow 255 for a whole name
ROUNDED_ID_PATTERN = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
SUMMARY_LABEL_PATTERN = re.compile(
    r"((grand|class) |sub-?)?(totals?|sum|count|average|mean)( (of )?students)?[\s:=\d]*",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Roster:
    students: Sequence[Student]
    notes: Sequence[Diagnostic] = ()

    def find_student(self, identifier: str) -> Student | None:
        """Return the student whose id, unique alias or unique name is `identifier`, or None."""
        return self._student_of_key.get(normalize_id(identifier))

    def search_words(self, texts: Sequence[str]) -> Student | None:
        """Return the student that the words in `texts` identify, or None without a unique match."""
        words = (word for text in texts for word in {*text.split("_"), *re.split(r"[\W_]+", text)})
        matches = set(filter(None, map(self.find_student, words)))
        return matches.pop() if len(matches) == 1 else None

    @cached_property
    def _student_of_key(self) -> dict[str, Student]:
        candidates = defaultdict[str, set[Student]](set)
        for student in self.students:
            for alias in filter(None, (student.name, *student.aliases)):
                candidates[normalize_id(alias)].add(student)
        student_of_alias = {
            key: matches.pop() for key, matches in candidates.items() if len(matches) == 1
        }
        return student_of_alias | {student.key: student for student in self.students}


def read_roster(source: RosterLike) -> Roster:
    """Read a roster from `source`: a path, a data frame, names by id, or a list of ids."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        tables = parse_tables(files.read_bytes(source), name, _has_id_title)
    else:
        name, expected = "students", "a file path, a DataFrame, a list of ids or names by id"
        validators.validate_argument_type(source, Iterable, name, expected)
        if hasattr(source, "columns"):
            sheet = convert_frame(source, name)
        else:
            rows = (
                list(source.items()) if isinstance(source, Mapping) else [(x, "") for x in source]
            )
            for identifier, _ in rows:
                if isinstance(identifier, list | tuple | Mapping):
                    raise validators.create_value_error("an id", "a string or a number", identifier)
            sheet = create_sheet(name, rows, ["id", "name"])
        tables = [create_table(sheet, _has_id_title)]
    if not (tables := [table for table in tables if _has_id_title(table.titles)]):
        hint = "a line above the students must name the columns, as in `id,name`"
        raise ModelError(f"the roster `{name}` has no column `id`", hint=hint)
    roster = _collect_students(tables)
    if not roster.students:
        raise ModelError(f"the roster `{name}` has no students")
    return roster


def read_student(table: TextTable, row: int) -> Student:
    """Return the student in `row`, whose id may be empty. Raise ModelError for an invalid id."""
    identifier, *aliases = (table.rows[row][i] for i in find_columns(table.titles, *ID_PATTERNS))
    student = Student(identifier, table.get_name(row), tuple(aliases))
    if ROUNDED_ID_PATTERN.fullmatch(identifier):
        message = f"the id `{identifier}` was rounded to scientific notation by a spreadsheet"
        raise table.sheet.create_error(row, message, "format the column as text, and export again")
    if (byte_count := len(student.file_stem.encode())) > MAX_STEM_BYTES:
        message = f"the id is too long for a file name: {byte_count:,} > {MAX_STEM_BYTES} bytes"
        raise table.sheet.create_error(row, message)
    return student


def check_student_count(student_count: int) -> None:
    if student_count > (limit := limits.scale_limit(limits.MAX_STUDENTS)):
        message = f"more than {limit:,} students or submitted files, got {student_count:,}"
        raise ModelError(message, hint=limits.SIZE_FACTOR_HINT)


def _has_id_title(titles: Sequence[str]) -> bool:
    return bool(find_columns(titles, *ID_PATTERNS))


def _is_summary_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are a label such as `Total`, followed only by numbers."""
    label, *other_cells = filter(None, cells)
    has_only_numbers = all(re.match(r"[-\d][^@]*$", cell) for cell in other_cells)
    return has_only_numbers and bool(SUMMARY_LABEL_PATTERN.fullmatch(label))


def _collect_students(tables: Sequence[TextTable]) -> Roster:
    check_student_count(sum(len(table.rows) for table in tables))
    students, notes = dict[str, Student](), []
    for table in tables:
        for row in table.rows:
            table.check_width(row)
            is_summary = _is_summary_row(table.rows[row])
            if is_summary or not (student := read_student(table, row)).id:
                skip_reason = "is a summary" if is_summary else "has no id"
                message = f"this row of the roster {skip_reason}, so it is skipped"
                notes.append(Diagnostic(message, table.sheet.locate_row(row), severity="warning"))
            elif (earlier_student := students.setdefault(student.key, student)) != student:
                raise table.sheet.create_error(
                    row,
                    f"the id `{student.id}` duplicates the earlier id `{earlier_student.id}`",
                    "ids must differ in more than letter case and leading zeros",
                )
    return Roster(list(students.values()), notes)
