"""Reader for JSON of other programs: records, nested tables such as `P[s][a]`, or arrays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from mdpl.formats.arrays.variables import Variables
from mdpl.formats.nested_tables import iterate_items, read_nested_table
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.roles import find_role
from mdpl.formats.tabular.collection import read_sheets
from mdpl.formats.tabular.reward_sheets import add_sheet_rewards
from mdpl.formats.tabular.sheet import Sheet, create_record_sheet, create_sheet
from mdpl.formats.tabular.transition_table import read_transition_table
from mdpl.formats.transition_list import TransitionList
from mdpl.support.errors import ModelError

MAX_DEPTH = 5
WRAPPER_KEY_PATTERN = re.compile(r"(?i)mdp|model|env|environment")


def read_document(
    document: Any, file_name: str, options: ReadOptions
) -> tuple[TransitionList, list[list[str]]]:
    """Return the transitions of `document`, and the titles that `options.columns` may name."""
    name = f"`{file_name}`"
    if isinstance(document, dict) and WRAPPER_KEY_PATTERN.fullmatch(",".join(document)):
        [document] = document.values()
    document = _join_episodes(document) if options.estimate else document
    values = document if isinstance(document, dict) and not _is_frame(document) else {}
    if "probability" not in (variables := Variables(name, values, options)).key_of_role:
        variables = Variables(name, {"transitions": document}, options)
    value, title_lists = variables.get_value("probability"), [list(variables.values)]
    if isinstance(value, dict) and value and all(_count_axes(item) == 2 for item in value.values()):
        variables = variables.stack_matrices()
    if variables.get_value("probability") is not value or _count_axes(value) == 3:
        transitions = variables.read_probabilities()
    else:
        variables.list_skipped_keys()
        states, actions = variables.list_names("states"), variables.list_names("actions")
        if _is_nested_table(value, options.estimate):
            transitions = read_nested_table(value, file_name, states, actions, options.layout)
        else:
            title_lists.append((sheet := _convert_to_sheet(value, file_name)).first_row)
            if (states or actions) and "next_state" in map(find_role, sheet.titles or ()):
                transitions = read_transition_table(sheet, options, states, actions)
            else:
                transitions = _rename_states(read_sheets(name, [sheet], options), states)
        transitions = variables.apply_settings(transitions)
    for role in variables.amount_roles:
        rewards = variables.get_value(role)
        if _count_axes(rewards) or not isinstance(rewards, dict | list):
            transitions = variables.add_array_rewards(transitions, role)
        else:
            sheet_name = f"{file_name}[{variables.key_of_role[role]}]"
            sheet = convert_rewards_to_sheet(rewards, sheet_name, transitions)
            transitions = add_sheet_rewards(transitions, replace(sheet, stem=role), options)
    return transitions, title_lists


def convert_rewards_to_sheet(value: object, name: str, transitions: TransitionList) -> Sheet:
    """Convert the rewards `value` to a sheet: records, or a mapping nested by state and action."""
    if isinstance(value, list) and _measure_depth(value) == 1:
        return create_sheet(name, [[item] for item in value])
    if not isinstance(value, dict) or _is_frame(value):
        return _convert_to_sheet(value, name)
    states, actions = list(map(str, transitions.states)), list(map(str, transitions.actions))
    is_by_action = value.keys() <= set(actions) and not value.keys() <= set(states)
    axes = [actions, states, states] if is_by_action else [states, actions or states, states]
    rows = list(_flatten_mapping(value, name, axes))
    if len(depths := {len(row) - 1 for row in rows}) != 1:
        raise ModelError(f"`{name}` must have rewards at one nesting depth, got {sorted(depths)}")
    titles = ["action" if is_by_action else "state", *[""] * (depths.pop() - 1), "value"]
    return create_sheet(name, rows, titles)


def _join_episodes(document: Any) -> Any:
    """Flatten the episodes of `document` to a step list; return other documents unchanged."""
    episodes = document.get("episodes") if isinstance(document, dict) else document
    if not isinstance(episodes, list):
        return document
    episodes = [item.get("steps") if isinstance(item, dict) else item for item in episodes]
    if not all(isinstance(steps, list) and _measure_depth(steps) > 1 for steps in episodes):
        return document
    indexed_steps = ((index, step) for index, steps in enumerate(episodes) for step in steps)
    return [
        {"episode": index} | step if isinstance(step, dict) else step
        for index, step in indexed_steps
    ]


def _convert_to_sheet(value: Any, name: str) -> Sheet:
    """Convert `value` to a sheet: a list of rows, records, or any orientation of `to_json`."""
    if isinstance(value, dict) and _is_frame(value):
        if "data" in value:
            return _convert_to_sheet(_list_frame_rows(value), name)
        columns = [dict(iterate_items(column, name)) for column in value.values()]
        if all(column.keys() == columns[0].keys() for column in columns):
            rows = [[column[key] for column in columns] for key in columns[0]]
            return create_sheet(name, rows, list(value))
    elif isinstance(value, dict) and value and all(isinstance(row, dict) for row in value.values()):
        return create_record_sheet(name, [{"": key, **row} for key, row in value.items()])
    elif isinstance(value, list) and all(isinstance(row, dict) for row in value):
        return create_record_sheet(name, value)
    elif isinstance(value, list) and all(isinstance(row, list) for row in value):
        return create_sheet(name, value)
    raise ModelError(
        f"`{name}` is JSON, but not a model",
        hint='expected a list of transitions, a table P[state][action], or "format": "mdpl"',
    )


def _list_frame_rows(frame: dict[str, Any]) -> object:
    """Return the rows of pandas' orientation `split` or `table`, with any header and row labels."""
    match frame:
        case {"columns": list(titles), "data": list(rows), "index": list(labels)} if labels != list(
            range(len(rows))
        ) and all(isinstance(row, list) for row in rows):
            labeled_rows = zip_longest(labels, rows, fillvalue=())
            return [["", *titles], *([label, *row] for label, row in labeled_rows)]
        case {"columns": titles, "data": list(rows)}:
            return [titles, *rows]
    return frame["data"]


def _flatten_mapping(value: object, name: str, axes: list[list[str]]) -> Iterator[list[object]]:
    """Yield the keys and the value of each leaf. `axes` has the keys of a list at each depth."""
    if not axes or not isinstance(value, dict | list):
        yield [value]
        return
    for key, item in iterate_items(value, name, axes[0]):
        yield from ([key, *row] for row in _flatten_mapping(item, name, axes[1:]))


def _rename_states(transitions: TransitionList, names: Sequence[str]) -> TransitionList:
    """Name the numbered states of `transitions`. Raise ModelError for a state not in `names`."""
    if names and isinstance(transitions.states, range) and len(names) == len(transitions.states):
        return replace(transitions, states=names)
    if names and (unknown_names := set(map(str, transitions.states)) - set(names)):
        raise ModelError(f"`states` does not have the state `{min(unknown_names)}`")
    return transitions


def _is_frame(value: dict[str, Any]) -> bool:
    """Return whether `value` maps titles such as `state` to columns, or has the keys of pandas."""
    if value.keys() - {"index"} in ({"columns", "data"}, {"schema", "data"}):
        return True
    roles = set(map(find_role, value.keys() - {"states", "actions"}))
    has_roles = "state" in roles and bool(roles & {"next_state", "reward", "cost"})
    return has_roles and all(_measure_depth(column) == 1 for column in value.values())


def _is_nested_table(value: object, is_log: bool) -> bool:
    if not isinstance(value, dict):
        return _measure_depth(value) > 3
    is_nested = _measure_depth(value) > 2 or (not is_log and _has_next_state_leaves(value))
    return is_nested and not _is_frame(value)


def _has_next_state_leaves(table: dict[str, Any]) -> bool:
    """Return whether `table[state][action]` is a next state, not a probability or a cell."""
    if not all(isinstance(row, dict) for row in table.values()):
        return False
    keys = {key for row in table.values() for key in row}
    leaves = [leaf for row in table.values() for leaf in row.values()]
    has_titles = {"state", "next_state"} <= set(map(find_role, keys))
    if has_titles or not set(map(type, leaves)) <= {str, int}:
        return False
    states = [name for name in map(str, leaves) if name in table]
    is_square = keys == table.keys() and all(map(str.isdecimal, states))
    is_matrix = is_square or (not keys.isdisjoint(table) and set(states) <= {"0", "1"})
    return 2 * len(states) >= len(leaves) > 0 and not is_matrix


def _count_axes(value: object) -> int:
    """Return the axis count of `value`, or 0 if the first innermost list is not numeric."""
    axis_count = 1
    while isinstance(value, list) and value and isinstance(value[0], list):
        value, axis_count = value[0], axis_count + 1
    is_numeric = isinstance(value, list) and value and all(type(x) in (int, float) for x in value)
    return axis_count if is_numeric else 0


def _measure_depth(value: object, max_depth: int = MAX_DEPTH) -> int:
    """Return the nesting depth of `value` along its first nonempty items, up to `max_depth`."""
    if not isinstance(value, dict | list) or not max_depth:
        return 0
    items = value.values() if isinstance(value, dict) else value
    return 1 + _measure_depth(next((i for i in items if i not in ([], {})), None), max_depth - 1)
