"""Reads submissions from files and directories. A file that cannot be read yields its error."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from mdpl.core import validators
from mdpl.core.students import Student
from mdpl.formats.classroom import entries
from mdpl.formats.classroom.entries import Entry
from mdpl.formats.classroom.roster import check_student_count, read_student
from mdpl.formats.classroom.tables import (
    FULL_NAME_PATTERN,
    ID_PATTERNS,
    TextTable,
    create_table,
    find_columns,
    parse_tables,
)
from mdpl.formats.tabular.sources import WORKBOOK_SIGNATURES, convert_frame
from mdpl.support import files, limits, progress
from mdpl.support.errors import MdplError, ModelError, replace_control_characters
from mdpl.support.json_codec import parse_json
from mdpl.support.worker import Worker

type AnswersLike = files.PathLike | Mapping[object, Mapping[object, object]] | Iterable[object]

IGNORED_PREFIXES = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
UNSUPPORTED_SUFFIXES = (
    *(".pdf", ".doc", ".docx", ".odt", ".rtf", ".pages"),
    *(".png", ".jpg", ".jpeg", ".heic", ".zip"),
)


@dataclass(frozen=True, kw_only=True)
class Submission:
    source: str  # the file or the row, for feedback
    student: Student | None = None  # as the content states it
    path_parts: Sequence[str] = ()  # the directories and the stem that may name the student
    entries: Sequence[Entry] = ()
    model_text: str | None = None  # of a `.mdp` file
    error: MdplError | None = None


def read_submissions(
    answers: AnswersLike, worker: Worker, excluded_path: Path | None = None
) -> list[Submission]:
    """Read the submissions in `answers`: paths, a data frame, or a mapping by student id."""
    if hasattr(answers, "columns"):
        table = create_table(convert_frame(answers, "answers"), entries.is_answer_header)
        return list(_split_table(table, Submission(source="answers")))
    if isinstance(answers, Mapping):
        return [_convert_mapping(str(key), value) for key, value in answers.items()]
    paths = [answers] if isinstance(answers, str | os.PathLike) else answers
    expected = "a path, a list of paths, a DataFrame, or a mapping from id to answers"
    validators.validate_argument_type(paths, Iterable, "answers", expected)
    jobs: list[tuple[Path, Path | None]] = []
    for raw_path in paths:
        validators.validate_argument_type(raw_path, str | os.PathLike, "answers", expected)
        if not (path := Path(str(raw_path))).exists():
            raise ModelError(f"file `{path}` does not exist")
        for file in _list_files(path) if path.is_dir() else [path]:
            if not (excluded_path and file.resolve() == excluded_path.resolve()):
                jobs.append((file, path if path.is_dir() else None))
                check_student_count(len(jobs))
    submissions = []
    for read_count, job in enumerate(jobs):
        progress.report_progress("Reading", read_count, len(jobs))
        submissions += read_file(*job, worker)
    return submissions


def read_file(
    path: Path, directory: Path | None = None, worker: Worker | None = None
) -> list[Submission]:
    """Return the submissions in the file `path`, located under the optional `directory`.

    `worker` parses a workbook, which would otherwise need a new child process.
    """
    relative_path = path.relative_to(directory or path.parent)
    path_parts = [
        replace_control_characters(unquote(p)) for p in (*relative_path.parts[:-1], path.stem)
    ]
    source = replace_control_characters(str(relative_path))
    base_submission = Submission(source=source, path_parts=path_parts)
    try:
        if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
            raise ModelError(f"{path.suffix} files are not supported: use text, a table or JSON")
        if directory and (path.is_symlink() or not path.is_file()):
            raise ModelError(f"`{base_submission.source}` is not a regular file")
        max_bytes = limits.scale_limit(limits.MAX_SUBMISSION_BYTES)
        if directory and (byte_count := path.stat().st_size) > max_bytes:
            raise ModelError(
                f"`{path.name}` is larger than {max_bytes:,} bytes, got {byte_count:,}"
            )
        content = files.read_bytes(path)
        if worker and content.startswith(WORKBOOK_SIGNATURES):
            return worker.call_function(_parse_workbook, content, base_submission)
        return _parse_content(content, path.suffix.lower(), base_submission)
    except MdplError as error:
        return [replace(base_submission, error=error)]
    except OSError as error:
        message = f"cannot read `{source}`: {error.strerror}"
        return [replace(base_submission, error=ModelError(message))]


def _list_files(directory: Path) -> Iterator[Path]:
    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = sorted(
            name for name in directory_names if not name.startswith(IGNORED_PREFIXES)
        )
        yield from (
            parent / name for name in sorted(file_names) if not name.startswith(IGNORED_PREFIXES)
        )


def _convert_mapping(student_id: str, answers: object) -> Submission:
    mapping = validators.validate_mapping(answers, f"the answers of `{student_id}`")
    answer_entries = list(entries.flatten_mapping(mapping))
    return Submission(source="answers", student=Student(student_id), entries=answer_entries)


def _parse_content(content: bytes, suffix: str, base_submission: Submission) -> list[Submission]:
    if content.startswith(WORKBOOK_SIGNATURES):
        return _parse_workbook(content, base_submission)
    text = files.decode_text(content, base_submission.source)
    if suffix == ".mdp":
        return [replace(base_submission, model_text=text)]
    if suffix == ".json" or text.lstrip().startswith("{"):
        data = parse_json(text, base_submission.source, 'write answers as in {"v": {"home": 6}}')
        mapping = validators.validate_mapping(data, "the JSON document")
        return [_attach_entries(base_submission, entries.flatten_mapping(mapping))]
    if tables := parse_tables(content, base_submission.source, entries.is_answer_header):
        return list(_split_table(tables[0], base_submission)) or [base_submission]
    return [_attach_entries(base_submission, entries.parse_lines(text.splitlines()))]


def _parse_workbook(content: bytes, base_submission: Submission) -> list[Submission]:
    tables = parse_tables(content, base_submission.source, entries.is_answer_header)
    tables = [table for table in tables if table.titles] or tables
    submissions = [item for table in tables for item in _split_table(table, base_submission)]
    return submissions or [base_submission]


def _attach_entries(base_submission: Submission, new_entries: Iterable[Entry]) -> Submission:
    """Return `base_submission` with `new_entries`, and the student in their `id` and `name`."""
    entry_list = list(new_entries)
    nonblank_entries = [entry for entry in entry_list if entry.text]
    labels = [entry.label for entry in nonblank_entries]
    ids, names = (
        [nonblank_entries[index].text for index in find_columns(labels, *patterns)]
        for patterns in (ID_PATTERNS, [FULL_NAME_PATTERN])
    )
    student = Student(ids[0], names[0] if names else "") if ids else None
    return replace(base_submission, entries=entry_list, student=student)


def _split_table(table: TextTable, base_submission: Submission) -> Iterator[Submission]:
    """Yield a submission per student of `table`, or a single submission without an id column."""
    if not table.titles:
        lines = ("\t".join(filter(None, cells)) for cells in table.rows.values())
        yield _attach_entries(base_submission, entries.parse_lines(lines))
    elif table.find_column(*ID_PATTERNS) is None:
        if entries.has_row_per_student(table) and len(table.rows) > 1:
            raise ModelError(
                f"{table.sheet.name} has {len(table.rows):,} rows of answers, and no column `id`"
            )
        for row in table.rows:
            table.check_width(row)
        rows = (entries.parse_row(table, row) for row in table.rows)
        yield _attach_entries(base_submission, (entry for row in rows for entry in row))
    else:
        yield from _split_by_student(table, base_submission)


def _split_by_student(table: TextTable, base_submission: Submission) -> Iterator[Submission]:
    rows_by_key: dict[object, list[int]] = {}
    id_column, is_wide = table.find_column(*ID_PATTERNS) or 0, entries.has_row_per_student(table)
    for row, cells in table.rows.items():
        rows_by_key.setdefault(row if is_wide else cells[id_column], []).append(row)
    check_student_count(len(rows_by_key))
    for submission_number, rows in enumerate(rows_by_key.values(), 1):
        submission = base_submission
        if len(rows_by_key) > 1:  # the file name is then no student's
            submission = Submission(
                source=f"{base_submission.source}, submission {submission_number}"
            )
        try:
            student = read_student(table, rows[0])
            submission = replace(submission, student=student if student.id else None)
            for row in rows:
                table.check_width(row)
            if not student.id and not submission.path_parts:
                raise table.sheet.create_error(rows[0], "the id is empty")
        except MdplError as error:
            yield replace(submission, error=error)
        else:
            answer_entries = [entry for row in rows for entry in entries.parse_row(table, row)]
            yield replace(submission, entries=answer_entries)
