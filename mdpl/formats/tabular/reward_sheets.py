"""Reader for a sheet of rewards, whose labels are matched to the transitions by name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.objective import Direction
from mdpl.formats.arrays.layouts import is_transposed
from mdpl.formats.arrays.reward_arrays import add_reward_array
from mdpl.formats.keyed_rewards import (
    KEY_ROLES,
    RewardKeys,
    add_rewards,
    describe_rewards,
    find_covered_key,
)
from mdpl.formats.read_options import ReadOptions, suggest_roles
from mdpl.formats.roles import find_amount_role
from mdpl.formats.tabular.columns import REWARD_MARKERS, is_word
from mdpl.formats.tabular.labels import LabelMatcher
from mdpl.formats.tabular.reward_structure import (
    WILDCARDS,
    RewardStructure,
    RewardTable,
    create_matchers,
)
from mdpl.formats.tabular.sheet import Sheet, create_row_error
from mdpl.formats.tabular.table import Table, sort_names
from mdpl.formats.transition_list import NameSequence, TransitionList
from mdpl.linalg.arrays import Indices, Vector
from mdpl.support.errors import ModelError, SourceLocation, format_list, suggest_spelling
from mdpl.support.pluralization import format_count

WILDCARD_INDEX, UNKNOWN_INDEX = (
    -1,
    -2,
)  # the index of a blank or `*` label, and of a label that matches no name


def add_sheet_rewards(
    transitions: TransitionList, sheet: Sheet, options: ReadOptions, action: int | None = None
) -> TransitionList:
    """Add the rewards of `sheet` to `transitions`, or only to those of `action`."""
    if not (sheet := sheet.trimmed).has_numbers:
        raise ModelError(f"{sheet.name} has no rewards")
    _reject_ambiguous_total(transitions, sheet)
    structure = RewardStructure(transitions, options, action).classify_sheet(sheet)
    if isinstance(structure, Sheet):
        indices = range(len(sheet.columns))
        values = structure.parse_matrix(indices, "reward", REWARD_MARKERS)
        direction = infer_direction(sheet.caption, sheet.name)
        transitions = add_reward_array(transitions, values, direction, sheet.name, action)
        return transitions.add_description(*Table(structure, {}).describe_roles(indices))
    table = structure.table
    states = _infer_names_from_labels(
        transitions.states, table, "state" if "state" in table else "next_state"
    )
    actions = structure.action_names or _infer_names_from_labels(
        transitions.actions, table, "action"
    )
    return _add_table_rewards(
        replace(transitions, states=states, actions=actions), structure, action
    )


def infer_direction(caption: str, name: str) -> Direction:
    """Return the direction of the amounts in the file or sheet `name`, from `caption`."""
    if (role := find_amount_role(caption)) == "ambiguous":
        message = f"the amounts in {name} are either rewards, which are maximized, or costs"
        raise ModelError(message, hint="put the word `rewards` or `costs` in its name")
    return Direction.MINIMIZE if role == "cost" else Direction.MAXIMIZE


def _reject_ambiguous_total(transitions: TransitionList, sheet: Sheet) -> None:
    """Raise ModelError if the row of totals of `sheet` has the name of a state or an action."""
    for cells in sheet.footer:
        label, *amounts = filter(None, cells)
        if amounts and any(m.count_matches([label]) for m in create_matchers(transitions).values()):
            raise ModelError(
                f"the row `{label}` of {sheet.name} is either the sum of the rows above it,"
                f" or the rewards of `{label}`",
                hint="delete it if it is a sum, and otherwise move it to the top",
            )


def _infer_table_direction(sheet: Sheet, titles: Sequence[str]) -> Direction:
    """Return the direction that the `titles` of amounts denote, or else the caption of `sheet`."""
    roles = set(map(find_amount_role, titles)) - {None}
    caption = f"{sheet.caption} {sheet.titles[0] if sheet.titles else ''}"
    if len(roles) > 1 or (roles == {"ambiguous"} and find_amount_role(caption) != "cost"):
        hint = "name all of them `reward_ACTION`, or all `cost_ACTION`"
        raise ModelError(
            f"{format_list(titles)} in {sheet.name} may be rewards, which are maximized, or costs",
            hint=hint if titles[1:] else suggest_roles(titles[0], "reward", "cost"),
        )
    return infer_direction(str(roles.pop()) if roles & {"reward", "cost"} else caption, sheet.name)


def _infer_names_from_labels(names: NameSequence, table: Table, role: str) -> NameSequence:
    """Return the labels in column `role` if they can replace the range `names`, else `names`."""
    if not isinstance(names, range) or role not in table:
        return names
    labels = list(dict.fromkeys(filter(None, table.get_column(role).names)))
    has_name_labels = all(map(is_word, labels)) or set(labels) == {
        str(index + 1) for index in names
    }
    return sort_names(labels) if has_name_labels and len(labels) == len(names) else names


def _add_table_rewards(
    transitions: TransitionList, structure: RewardTable, action: int | None
) -> TransitionList:
    table, sheet, columns = structure.table, structure.table.sheet, structure.key_of_column
    if columns:
        names = {*transitions.actions, *transitions.states}
        titles = [
            sheet.first_row[i] for i in columns if sheet.titles and sheet.titles[i] not in names
        ]
        direction = _infer_table_direction(sheet, titles)
        values = sheet.parse_matrix(list(columns), "reward", REWARD_MARKERS)
        rewards, directions, rounding_scale = direction.apply(values), frozenset({direction}), 0.0
    else:
        if (index := table.index_of_role.get("amount")) is not None:
            is_cost = _infer_table_direction(sheet, table.get_titles("amount")).is_minimize
            table = table.add_roles({"cost" if is_cost else "reward": index})
        reward_values, rounding_scale = table.parse_rewards()
        rewards, directions = reward_values[:, None], table.directions
        direction = Direction.MAXIMIZE if "reward" in table else Direction.MINIMIZE
    keys = _collect_keys(transitions, structure, rewards)
    if action is not None:
        keys.setdefault("action", np.full(rewards.size, action))
    clauses = table.describe_roles(columns, ("reward", "cost"))
    if structure.title_role == "action" and len(columns) < len(transitions.actions):
        actions = (str(a) for i, a in enumerate(transitions.actions) if i not in columns.values())
        clauses.append(f"no rewards for {format_list(actions)}")
    directions |= transitions.directions
    transitions = _add_entries(transitions, sheet, keys, rewards.ravel())
    transitions = replace(
        transitions,
        directions=directions,
        rounding_scale=transitions.rounding_scale + rounding_scale,
    )
    return transitions.add_description(
        f"{describe_rewards(keys, direction)} from {sheet.name}", *clauses
    )


def _collect_keys(
    transitions: TransitionList, structure: RewardTable, rewards: Vector
) -> dict[str, Indices]:
    """Return the indices, by key role, of each entry of the matrix `rewards`, row by row."""
    table, sheet, matchers = structure.table, structure.table.sheet, create_matchers(transitions)
    row_keys = {r: _match_labels(table, r, matchers[r], rewards) for r in KEY_ROLES if r in table}
    role = structure.title_role
    if role == "next_state" and "state" not in table and (row_keys or len(sheet) == 1):
        role = "state"
    if not row_keys and role != "state":
        if len(sheet) != len(transitions.states):
            raise ModelError(
                f"{sheet.name} has {format_count(len(sheet), 'row')} of rewards,"
                f" expected {len(transitions.states):,}: one per state",
                hint="provide one row per state, or add a column `state`",
            )
        row_keys["state"] = np.arange(len(sheet))
    keys = {key_role: indices.repeat(rewards.shape[1]) for key_role, indices in row_keys.items()}
    if role is not None:
        keys[role] = np.tile(list(structure.key_of_column.values()), len(sheet))
    if role == "next_state" and is_transposed(transitions.layout):
        keys["state"], keys["next_state"] = keys["next_state"], keys["state"]
    return keys


def _match_labels(table: Table, role: str, matcher: LabelMatcher, rewards: Vector) -> Indices:
    """Return each row's index for `role`; UNKNOWN_INDEX is valid only where `rewards` is NaN."""
    column = table.get_column(role)
    matches = zip(column.names, map(matcher.find_index, column.names), strict=True)
    keys = [
        (WILDCARD_INDEX if name in WILDCARDS else UNKNOWN_INDEX) if i is None else i
        for name, i in matches
    ]
    indices: Indices = np.array(keys, dtype=int)[column.encoded.codes]
    if (is_invalid := (indices == UNKNOWN_INDEX) & ~np.isnan(rewards).all(axis=1)).any():
        row = int(is_invalid.argmax())
        name = column.names[column.encoded.codes[row]]
        message = f"the transitions have no {role.removeprefix('next_')} `{name}`"
        raise table.sheet.create_error(row, message, suggest_spelling(name, matcher.names))
    return indices


def _add_entries(
    transitions: TransitionList, sheet: Sheet, keys: RewardKeys, rewards: Vector
) -> TransitionList:
    """Add `rewards` to `transitions` by `keys`, in which WILDCARD_INDEX matches any key."""

    def locate_entry(entries: Indices, index: int) -> SourceLocation:
        return sheet.locate_row(entries[index] // (len(rewards) // len(sheet)))

    is_known = np.all([indices != UNKNOWN_INDEX for indices in keys.values()], axis=0)
    key_bitmasks = np.sum(
        [(indices != WILDCARD_INDEX) << bit for bit, indices in enumerate(keys.values())], 0
    )
    general_groups: list[RewardKeys] = []  # of the nonzero rewards
    for key_bitmask in np.unique(key_bitmasks[is_known]).tolist():
        entries = np.flatnonzero(is_known & (key_bitmasks == key_bitmask))
        locate = partial(locate_entry, entries)
        if not key_bitmask:
            raise create_row_error(locate(0), "the reward has no state or action", None)
        group = {
            role: keys[role][entries] for bit, role in enumerate(keys) if key_bitmask >> bit & 1
        }
        for general_group in general_groups:
            if (index := find_covered_key(transitions, group, general_group)) is not None:
                message = "the reward either replaces that of a row with a wildcard, or adds to it"
                hint = "write a row for each name in place of the empty, `*` or `NA` key"
                raise create_row_error(locate(index), message, hint)
        general_groups.append({role: group[role][rewards[entries] != 0] for role in group})
        transitions = add_rewards(transitions, group, rewards[entries], Direction.MAXIMIZE, locate)
    return transitions
