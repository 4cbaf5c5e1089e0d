"""Reader for the explicit files of PRISM and Storm: `.tra` with its sibling files, or `.pexp`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdpl.core.annotations import Annotations
from mdpl.core.model import CHANCE_ACTION
from mdpl.core.objective import Direction
from mdpl.formats.keyed_rewards import add_rewards
from mdpl.formats.tabular.delimited import WHITESPACE, parse_delimited_text
from mdpl.formats.tabular.sheet import NumberParser, Sheet, create_sheet
from mdpl.formats.transition_list import TransitionList, create_transition_list, is_valid_index
from mdpl.linalg.arrays import Indices, Vector
from mdpl.support import files, limits
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation, format_list
from mdpl.support.messages import Option

KIND_OF_SUFFIX = {
    **dict.fromkeys([".srew", ".rews", ".state.rew"], "state rewards"),
    **dict.fromkeys([".trew", ".rewt", ".trans.rew"], "transition rewards"),
    ".lab": "labels",
    ".sta": "states",
}
MODEL_TYPE_PATTERN = re.compile(r"(?i)\s*(?:#\s*Transitions \((\w+)\)|([a-z]+)\s*$)", re.MULTILINE)
SECTION_PATTERN = re.compile(r"\n# (States|Labels|State rewards|Transition rewards)[ \t\r]*(?=\n)")
FIRST_LINE_PATTERN = re.compile(r"(?:\s|#[^\r\n]*+)*+([^\r\n]*)")


class Section(NamedTuple):
    kind: str  # "transitions", or a value of KIND_OF_SUFFIX
    file_name: str
    text: str  # with an empty line for each line of the file that precedes the section


@dataclass(frozen=True, eq=False)
class _IndexTable:
    """A table whose rows are integer indices, followed by a number and an optional name."""

    sheet: Sheet
    declared_counts: Sequence[int]  # the first line; empty in Storm's files

    def parse_indices(self, column: int, field_name: str, upper_bound: int) -> Indices:
        values = self.parse_numbers(column, field_name)
        if not (is_valid := is_valid_index(values, upper_bound)).all():
            row = int(is_valid.argmin())
            message = (
                f"the {field_name} is {values[row]:g},"
                f" expected an integer from 0 to {upper_bound - 1:,}"
            )
            raise self.sheet.create_error(row, message)
        return values.astype(np.int32)

    def parse_numbers(self, column: int, field_name: str) -> Vector:
        if not len(self.sheet):
            return np.zeros(0)
        if column >= len(self.sheet.columns):
            raise self.sheet.create_error(0, f"the {field_name} is missing")
        return NumberParser(self.sheet, []).parse_column(column, field_name, {})


def find_kind(path: str) -> str | None:
    return next((k for suffix, k in KIND_OF_SUFFIX.items() if path.lower().endswith(suffix)), None)


def list_sibling_paths(path: Path, stem_suffix: str = "") -> list[Path]:
    """Return the possible paths of the files that accompany the `.tra` file `path`."""
    stem = str(path.with_suffix("")) + stem_suffix
    path_pairs = ((Path(stem + suffix), Path(stem + suffix.upper())) for suffix in KIND_OF_SUFFIX)
    return [next(filter(Path.exists, pair), pair[0]) for pair in path_pairs]


def read_explicit_model(
    text: str, file_name: str, has_siblings: bool, rewards_path: str | None
) -> TransitionList:
    """Read the `.tra` or `.pexp` file `text`, and with `has_siblings` the files of its stem.

    The file `rewards_path` replaces any other rewards.
    """
    match = MODEL_TYPE_PATTERN.match(text)
    model_type = (match[1] or match[2]).upper() if match else None
    if model_type not in (None, "MDP", "DTMC"):
        raise ModelError(f"`{file_name}` has the model type {model_type}, expected MDP or DTMC")
    first_section, *sections = _split_sections(text, file_name)
    if has_siblings and not sections:
        sections = _read_siblings(Path(file_name), rewards_path)
    if rewards_path:
        sections = [section for section in sections if not section.kind.endswith("rewards")]
        sections.append(_read_section(rewards_path))
    elif len(names := set(re.findall(r'\n# Reward structure:? ?"?([^"\r\n]*)', text))) > 1:
        hint = t"export one of them to a file, and pass {Option('rewards', metavar='FILE')}"
        raise ModelError(
            f"`{file_name}` has several reward structures: {format_list(sorted(names))}", hint=hint
        )
    table, is_mdp = _parse_transitions(first_section, model_type)
    transitions = _read_transitions(table, is_mdp)
    for section in sections:
        if section.kind == "labels":
            transitions = _add_labels(transitions, section)
        elif section.kind == "states":
            transitions = _add_valuations(transitions, section)
        else:
            transitions = _add_rewards(transitions, section, is_mdp, bool(table.declared_counts))
        transitions = transitions.add_description(
            f"{section.kind} from `{Path(section.file_name).name}`"
        )
    return _name_actions(transitions, table.sheet) if is_mdp else transitions


def _split_sections(text: str, file_name: str) -> list[Section]:
    matches = list(SECTION_PATTERN.finditer(text))
    kinds = ["transitions", *(match[1].lower() for match in matches)]
    limits.check_size(len(kinds), limits.MAX_SHEETS, "sections")
    spans = pairwise([0, *(match.start() for match in matches), len(text)])
    section_texts = ("\n" * text.count("\n", 0, start) + text[start:stop] for start, stop in spans)
    return [
        Section(kind, file_name, section_text)
        for kind, section_text in zip(kinds, section_texts, strict=True)
    ]


def _read_section(path: str) -> Section:
    return Section(str(find_kind(path)), path, files.read_text(path))


def _read_siblings(path: Path, rewards_path: str | None) -> list[Section]:
    """Read the sibling files of `path`. Raise ModelError if the reward file is ambiguous."""
    sections = [
        _read_section(str(sibling)) for sibling in list_sibling_paths(path) if sibling.exists()
    ]
    kinds = [section.kind for section in sections if section.kind.endswith("rewards")]
    if not rewards_path and not 0 < len(kinds) == len(set(kinds)):
        candidates = (
            sibling
            for stem_suffix in ("", "1", "2")
            for sibling in list_sibling_paths(path, stem_suffix)
        )
        if paths := [
            sibling
            for sibling in candidates
            if "rew" in sibling.suffix.lower() and sibling.exists()
        ]:
            raise ModelError(
                f"`{path}` has several reward structures:"
                f" {format_list(sibling.name for sibling in paths)}",
                hint=t"select one, as in {Option('rewards', str(paths[0]))}",
            )
    return sections


def _split_first_line(section: Section) -> tuple[list[str], str]:
    """Return the tokens of the first non-comment line of `section`, and the remaining text."""
    match = FIRST_LINE_PATTERN.match(section.text)
    assert match
    return match[1].split(), "\n" * match[0].count("\n") + section.text[match.end() :]


def _parse_declared_counts(
    tokens: list[str], section: Section, allowed_lengths: Sequence[int]
) -> list[int]:
    if len(tokens) not in allowed_lengths or not all(
        re.fullmatch("[0-9]{1,18}", token) for token in tokens
    ):
        raise ModelError(
            f"the {section.kind} in `{section.file_name}` must begin with a line of"
            f" {' or '.join(map(str, allowed_lengths))} sizes, got `{' '.join(tokens)[:60]}`"
        )
    return list(map(int, tokens))


def _parse_table(
    section: Section, text: str, declared_counts: list[int], max_width: int
) -> _IndexTable:
    """Parse `text`, which must have `declared_counts[-1]` rows and at most `max_width` columns."""
    sheet = parse_delimited_text(text.encode(), section.file_name, WHITESPACE, has_preamble=False)
    if len(sheet.columns) > 1 and ":" in sheet.get_row(0)[1]:
        sheet = _expand_row_form(sheet, has_choices=len(declared_counts) == 3)
    for column in sheet.columns[max_width:]:
        row = int(column.match_text("").argmin())
        raise sheet.create_error(row, f"expected at most {max_width} values")
    if declared_counts and declared_counts[-1] != len(sheet):
        raise ModelError(
            f"{sheet.name} has {len(sheet):,} rows,"
            f" and its first line declares {declared_counts[-1]:,} rows"
        )
    return _IndexTable(sheet, declared_counts)


def _expand_row_form(sheet: Sheet, has_choices: bool) -> Sheet:
    """Convert each row `state value:successor ... action` to a row per successor."""
    rows, records, choice_counts = [], [], Counter[str]()
    for record, (state, *cells) in enumerate(sheet.list_rows()):
        keys = [state, str(choice_counts[state])] if has_choices else [state]
        choice_counts[state] += 1
        labels = [cell for cell in cells if cell and ":" not in cell]
        for value, _, successor in (cell.partition(":") for cell in cells if ":" in cell):
            rows.append([*keys, successor, value, *labels[:2]])
            records.append(record)
    return replace(sheet, columns=create_sheet("", rows).columns, record_of_row=np.array(records))


def _parse_transitions(section: Section, model_type: str | None) -> tuple[_IndexTable, bool]:
    """Return the table of `section`, and whether the model is an MDP."""
    tokens, text = _split_first_line(section)
    is_storm_file = [token.upper() for token in tokens] == [model_type]
    declared_counts = [] if is_storm_file else _parse_declared_counts(tokens, section, (2, 3))
    is_mdp = len(declared_counts) == 3 if declared_counts else model_type == "MDP"
    return _parse_table(section, text, declared_counts, 4 + is_mdp), is_mdp


def _read_transitions(table: _IndexTable, is_mdp: bool) -> TransitionList:
    """Convert `table` to transitions whose actions are the choice indices within each state."""
    state_bound = (
        table.declared_counts[0] if table.declared_counts else limits.scale_limit(limits.MAX_STATES)
    )
    limits.check_size(state_bound, limits.MAX_STATES, "states")
    state = table.parse_indices(0, "state", state_bound)
    choice = (
        table.parse_indices(1, "choice", limits.MAX_ACTION_NAMES)
        if is_mdp
        else np.full(len(state), CHANCE_ACTION)
    )
    next_state = table.parse_indices(1 + is_mdp, "next state", state_bound)
    probabilities = table.parse_numbers(2 + is_mdp, "probability")
    if not is_mdp and (rows := np.flatnonzero(probabilities > 1.001)).size:
        message = f"the probability is {probabilities[rows[0]]:.12g}, expected at most 1"
        raise table.sheet.create_error(rows[0], message, "the rates of a CTMC are not supported")
    state_count = (
        state_bound
        if table.declared_counts
        else int(np.append(state, next_state).max(initial=0)) + 1
    )
    names = range(state_count), range(choice.max(initial=-1) + 1)
    transitions = create_transition_list(*names, (state, choice, next_state), probabilities)
    description = f"an explicit {'MDP' if is_mdp else 'DTMC'} in PRISM's format"
    return replace(transitions, locate=table.sheet.locate_row).add_description(description)


def _name_actions(transitions: TransitionList, sheet: Sheet) -> TransitionList:
    """Return `transitions` with actions named by the label column of `sheet`.

    A missing label is replaced by the choice index, and a repeated label is suffixed with it.
    """
    if len(sheet.columns) < 5:
        return transitions
    keys, column = transitions.compute_choice_keys(), sheet.columns[4]
    _, rows, choice_of_row = np.unique(keys, return_index=True, return_inverse=True)
    labels = column.encoded.codes[rows].astype(np.int64)
    if (is_different := labels[choice_of_row] != column.encoded.codes).any():
        raise sheet.create_error(int(is_different.argmax()), "the choice has two action labels")
    keys = labels << 32 | transitions.state[rows]
    _, group_of_choice, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    has_index = (group_sizes[group_of_choice] > 1) | column.match_text("")[rows]
    keys = labels << 32 | np.where(has_index, transitions.action[rows] + 1, 0)
    keys, action_of_choice = np.unique(keys, return_inverse=True)
    names = [
        "#".join(filter(None, [column.names[label], str(number - 1) if number else ""]))
        for label, number in (divmod(key, 2**32) for key in keys.tolist())
    ]
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise ModelError(
            f"{sheet.name} has the action label `{name}`, which is also a choice index"
        )
    return replace(transitions, actions=names, action=action_of_choice[choice_of_row])


def _add_rewards(
    transitions: TransitionList, section: Section, is_mdp: bool, has_declared_counts: bool
) -> TransitionList:
    state_count = len(transitions.states)
    bounds = {"state": state_count, "action": len(transitions.actions), "next_state": state_count}
    roles = ["state"]
    if section.kind == "transition rewards":
        roles += ["action", "next_state"] if is_mdp else ["next_state"]
    tokens, text = _split_first_line(section)
    declared_counts = (
        _parse_declared_counts(tokens, section, [max(2, len(roles))]) if has_declared_counts else []
    )
    if declared_counts and declared_counts[0] != state_count:
        raise ModelError(
            f"`{section.file_name}` declares {declared_counts[0]:,} states,"
            f" expected {state_count:,}"
        )
    table = _parse_table(
        section, text if declared_counts else section.text, declared_counts, len(roles) + 1
    )
    keys = {r: table.parse_indices(i, r.replace("_", " "), bounds[r]) for i, r in enumerate(roles)}
    rewards = table.parse_numbers(len(roles), "reward")
    return add_rewards(transitions, keys, rewards, Direction.MAXIMIZE, table.sheet.locate_row)


def _add_valuations(transitions: TransitionList, section: Section) -> TransitionList:
    """Return `transitions` with the state valuations in `section` as display labels."""
    valuations = re.findall(r"(?m)^([0-9]{1,18}):(\(.*\))", section.text)
    state_count = len(transitions.states)
    if len(valuations) != state_count or any(
        int(state) != i for i, (state, _) in enumerate(valuations)
    ):
        raise ModelError(f"`{section.file_name}` must list the {state_count:,} states in order")
    labels = dict(enumerate(valuation for _, valuation in valuations))
    return replace(transitions, annotations=Annotations(display_labels=labels))


def _add_labels(transitions: TransitionList, section: Section) -> TransitionList:
    """Return `transitions` with the labels in `section`, which is in PRISM's or Storm's syntax."""
    text, state_count = section.text, len(transitions.states)
    declaration = re.match(r"\s*#DECLARATION([^#]*)#END", text)
    name_of_token = {name: name for name in declaration[1].split()} if declaration else {}
    states_of_name: dict[str, list[int]] = {}
    first_line = text.count("\n", 0, declaration.end()) + 1 if declaration else 0
    for line_number, line in enumerate(text.splitlines()[first_line:], first_line + 1):
        if not (tokens := line.replace(":", " ").split()) or tokens[0].startswith("#"):
            continue
        if not name_of_token and "=" in line:
            name_of_token = dict(re.findall(r'(?<!\d)(\d+)="([^"]*)"', line))
            continue
        is_state = re.fullmatch("[0-9]{1,18}", tokens[0]) and int(tokens[0]) < state_count
        if not is_state or not name_of_token.keys() >= set(tokens[1:]):
            message = f"expected a state from 0 to {state_count - 1:,}, followed by declared labels"
            location = SourceLocation(section.file_name, line_number, 1, len(line), line)
            raise ModelError(Diagnostic(message, location))
        for token in tokens[1:]:
            states_of_name.setdefault(name_of_token[token], []).append(int(tokens[0]))
    limits.check_size(len(name_of_token) * state_count, limits.MAX_TABLE_CELLS, "label entries")
    labels = {name: np.zeros(state_count, dtype=bool) for name in name_of_token.values()}
    for name, states in states_of_name.items():
        labels[name][states] = True
    if (initial_mask := labels.pop("init", None)) is not None and initial_mask.any():
        transitions = replace(transitions, start_probabilities=initial_mask / initial_mask.sum())
    labels.pop("deadlock", None)
    return replace(transitions, state_labels=labels)
