"""Extracts labeled answers from lines of text, from nested mappings and from the rows of tables."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mdpl.core.exercises import Question
from mdpl.core.names import split_at_commas
from mdpl.formats.classroom.labels import is_answer_label, parse_heading
from mdpl.formats.classroom.tables import ID_PATTERNS, TextTable, find_columns
from mdpl.formats.tabular.number_parser import is_number

MAX_LINE_LENGTH = 2_000
MAX_MAPPING_DEPTH = 4
STATE_PATTERN, ACTION_PATTERN = "states?|s", "action|a"
QUESTION_PATTERN, ANSWER_PATTERN = "question|label|item", "answer|response|value"


class Entry(NamedTuple):
    label: str
    text: str  # empty if the answer is blank
    heading: Question | None = None  # applies if `label` has only a state, or a state and an action


def parse_lines(lines: Iterable[str]) -> Iterator[Entry]:
    """Yield an entry for each answer in `lines`, such as `v(home) = 6` or `v(home),6`."""
    heading = None
    for line in lines:
        line = re.sub(r"\s#.*", "", line[:MAX_LINE_LENGTH]).replace('"', "").strip()
        if question := parse_heading(line):
            heading = question
        elif not line.startswith("#"):
            for part in _split_statements(line):
                if pair := _split_assignment(part):
                    yield Entry(pair[0].strip(), pair[1].strip(" \t,;"), heading)


def _split_statements(line: str) -> list[str]:
    """Split `line` into its assignments, as in `v(a) = 1,5, v(b) = 2`."""
    statements: list[str] = []
    for part in split_at_commas(line.replace(";", ",")):
        if "=" in part and not part[0].isdecimal():
            statements.append(part)
        elif statements:
            statements[-1] += f",{part}"
    return statements if len(statements) > 1 else [line]


def _split_assignment(line: str) -> tuple[str, str] | None:
    """Split `line` into label and value at a separator outside brackets, or return None."""
    bracket_depth, offsets = 0, dict[str, int]()
    for offset, character in enumerate(line):
        bracket_depth += (character in "([") - (character in ")]")
        if bracket_depth <= 0 and (character == ":" or character not in offsets):
            offsets[character] = offset
    offset = next((offsets[separator] for separator in "=≈\t;:," if separator in offsets), 0)
    return (line[:offset], line[offset + 1 :]) if offset else None


def flatten_mapping(mapping: Mapping[object, object]) -> Iterator[Entry]:
    """Yield the answers in `mapping`, which is flat, nested, or the JSON output of `solve`."""
    records = mapping.get("states")
    for record in records if isinstance(records, list) else ():
        if isinstance(record, Mapping):
            for field in "value", "q", "policy":
                yield from _flatten_value([field, str(record.get("name"))], record.get(field))
    for key, value in mapping.items():
        yield from _flatten_value([str(key)], value)


def _flatten_value(path: list[str], value: object) -> Iterator[Entry]:
    if isinstance(value, Mapping) and path[1:] and parse_heading(path[0]) == Question("policy"):
        value = [action for action, probability in value.items() if probability]
    if not isinstance(value, Mapping):
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        yield Entry(" ".join(path), ", ".join(map(str, items)))
    elif len(path) < MAX_MAPPING_DEPTH:
        for key, item in value.items():
            yield from _flatten_value([*path, str(key)], item)


def is_answer_header(titles: Sequence[str]) -> bool:
    """Return whether `titles` begin a table with a row per student, per state or per answer."""
    texts = list(filter(None, titles))
    has_assignment = any("=" in re.sub(r"\(.*\)", "", text[:MAX_LINE_LENGTH]) for text in texts)
    if len(texts) < 2 or has_assignment:
        return False
    label_count = sum(map(is_answer_label, texts))
    if find_columns(titles, *ID_PATTERNS):  # `id,1001` is a label with its value
        return len(texts) > 2 or label_count > 0
    if find_columns(titles, STATE_PATTERN):
        return label_count > 0 or any(map(parse_heading, texts))
    has_answer_rows = all(find_columns(titles, p) for p in (QUESTION_PATTERN, ANSWER_PATTERN))
    return label_count > 1 or has_answer_rows


def has_row_per_student(table: TextTable) -> bool:
    return table.find_column(STATE_PATTERN, QUESTION_PATTERN) is None


def parse_row(table: TextTable, row: int) -> Iterator[Entry]:
    cells = table.rows[row]
    label_column, answer_column = map(table.find_column, (QUESTION_PATTERN, ANSWER_PATTERN))
    state_column, action_column = map(table.find_column, (STATE_PATTERN, ACTION_PATTERN))
    state, action = ("" if i is None else cells[i] for i in (state_column, action_column))
    if label_column is not None and answer_column is not None:
        yield Entry(f"{cells[label_column]} {state} {action}".strip(), cells[answer_column])
    elif state_column is not None:
        yield from _parse_state_row(table.titles, cells, state, action)
    else:
        yield from map(Entry, table.titles, cells, strict=False)


def _parse_state_row(
    titles: Sequence[str], cells: Sequence[str], state: str, action: str
) -> Iterator[Entry]:
    """Yield the answers for `state` in `cells`, whose `titles` name the questions.

    `action` is the second argument of a `q` column.
    """
    questions = list(map(parse_heading, titles))
    action_columns = find_columns(titles, ACTION_PATTERN) if Question("q") in questions else []
    for column, (title, question, cell) in enumerate(zip(titles, questions, cells, strict=False)):
        if question is None:
            if is_answer_label(title):  # a column per action, as in `q(study)`
                yield Entry(f"q {state} {title[1:]}", cell)
        elif question.kind == "q":
            yield Entry(f"q {state}, {action}", cell)
        elif question.kind == "policy" and action_columns and is_number(cell):  # π(a | s)
            yield Entry(f"policy {state}", action if re.search("[1-9]", cell) else "")
        elif column not in action_columns:
            yield Entry(f"{question} {state}", cell)
