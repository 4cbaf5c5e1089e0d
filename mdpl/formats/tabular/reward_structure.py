"""Inference of the label columns and the key roles of a sheet of rewards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from mdpl.formats.arrays.reward_arrays import find_reward_axes
from mdpl.formats.keyed_rewards import KEY_ROLES
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.roles import find_role
from mdpl.formats.tabular.columns import REWARD_MARKERS, Column, is_word
from mdpl.formats.tabular.headers import drop_units_row, split_header
from mdpl.formats.tabular.labels import LabelMatcher
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import Table, create_table, create_unknown_column_error
from mdpl.formats.transition_list import TransitionList
from mdpl.support.errors import ModelError

WILDCARDS = {"", "*", "NA"}  # labels that match every name, unless they are one
KEY_ORDERS = (  # of untitled key columns, by precedence
    *(("state",), ("action",), ("state", "action"), ("state", "next_state")),
    *(("action", "state"), KEY_ROLES, ("action", "state", "next_state")),
    ("state", "next_state", "action"),
)


@dataclass(frozen=True, eq=False)
class RewardTable:
    """A table of key columns and rewards: a column per action or state, or one reward column.

    A single column has the role `amount` if its title does not denote rewards or costs.
    """

    table: Table
    title_role: str | None = None  # "action" or "next_state", if `key_of_column` is not empty
    key_of_column: Mapping[int, int] = field(default_factory=dict)
    action_names: Sequence[str] | None = None  # from the titles, if the actions had no names


def create_matchers(transitions: TransitionList) -> dict[str, LabelMatcher]:
    state_matcher = LabelMatcher(transitions.states)
    action_matcher = LabelMatcher(transitions.actions, has_affixes=True)
    return {"state": state_matcher, "action": action_matcher, "next_state": state_matcher}


class RewardStructure:
    """Classifies sheets of rewards for `transitions`, or only for those of `action`."""

    def __init__(
        self, transitions: TransitionList, options: ReadOptions, action: int | None
    ) -> None:
        self.transitions, self.options, self.action = transitions, options, action
        self.matchers = create_matchers(transitions)

    def classify_sheet(self, sheet: Sheet) -> RewardTable | Sheet:
        """Return `sheet` as a `RewardTable`, or as a `Sheet` for an unlabeled array."""
        if self._has_default_titles(sheet):
            return replace(sheet.body, titles=None)
        if sheet.first_row == ["", "0"] and self._has_header(sheet):  # an unnamed Series of pandas
            return self._classify_titled_sheet(replace(sheet.body, titles=["", "value"]))
        if self._has_header(sheet):
            names = [*self.matchers["state"].names, *self.matchers["action"].names]
            return self._classify_titled_sheet(drop_units_row(split_header(sheet), names))
        return self._classify_untitled_sheet(sheet)

    def _has_default_titles(self, sheet: Sheet) -> bool:
        """Return whether `sheet` is a reward array below pandas' default titles 0, 1, 2, ..."""
        column_count = len(sheet.columns)
        return (
            sheet.first_row == list(map(str, range(column_count)))
            and self._is_array_shape(len(sheet) - 1, column_count)
            and not self._is_array_shape(len(sheet), column_count)
        )

    def _has_header(self, sheet: Sheet) -> bool:
        first_title, *titles = cells = sheet.first_row
        if sheet.titles is not None or is_word(next(filter(None, reversed(cells)), "")):
            return True
        has_label_titles = len(set(titles)) == len(titles) > 1 and any(
            matcher.count_matches(titles) == len(titles) for matcher in self.matchers.values()
        )
        if not first_title:  # the title 0 is that of an unnamed Series of pandas
            has_row_labels = not sheet.body.columns[0].match_text("").any()
            return has_row_labels and (has_label_titles or titles == ["0"])
        is_name = any(matcher.count_matches([first_title]) for matcher in self.matchers.values())
        is_title = is_word(first_title) and not is_name
        return is_title and (has_label_titles or bool(find_role(first_title)))

    def _classify_titled_sheet(self, sheet: Sheet) -> RewardTable:
        titles = sheet.first_row
        assigned_indices, ignored_indices = self.options.resolve_columns(titles)
        free_indices = set(range(len(titles))) - {*ignored_indices, *assigned_indices.values()}
        numeric_indices = {i for i, column in enumerate(sheet.columns) if _has_amounts(column)}
        amount_indices = [i for i in sorted(free_indices & numeric_indices) if titles[i]]
        structure = self._match_titles(sheet, amount_indices)
        labeled_columns = structure.key_of_column
        roles = KEY_ROLES if labeled_columns else (*KEY_ROLES, "reward", "cost")
        table = create_table(sheet, roles, self.options, labeled_columns)
        indices = [i for i in table.unknown_indices if i not in labeled_columns]
        has_states = "state" in table or "next_state" in table or set(indices) - numeric_indices
        if not has_states and 0 in {*table.skipped_indices} - {*ignored_indices, *labeled_columns}:
            indices.insert(0, 0)  # the row numbers are the states
        if not labeled_columns and not table.directions:
            if not (amount_indices := [index for index in indices if index in amount_indices]):
                raise ModelError(f"{sheet.name} has no column of rewards")
            if len(amount_indices) > 1 and not self._has_key_columns(sheet, indices[:-1]):
                raise create_unknown_column_error(sheet, amount_indices[0], ["reward"])
            table = table.add_roles({"amount": amount_indices[-1]})
            indices.remove(amount_indices[-1])
        return replace(structure, table=self._assign_keys(table, indices, structure.title_role))

    def _match_titles(self, sheet: Sheet, indices: Sequence[int]) -> RewardTable:
        """Match the titles of `sheet` at `indices` to actions or next states, by match count."""
        table, titles, actions = Table(sheet, {}), sheet.first_row, self.transitions.actions
        keys_of_role = {}
        for role in "action", "next_state":
            matches = {index: self.matchers[role].find_index(titles[index]) for index in indices}
            keys_of_role[role] = {index: key for index, key in matches.items() if key is not None}
        role, keys = max(keys_of_role.items(), key=lambda item: len(item[1]))
        if len(keys) == len(self.matchers[role].names) > 0:
            return RewardTable(table, role, keys)
        indices = [index for index in indices if find_role(titles[index]) is None]
        if isinstance(actions, range) and len(indices) == len(actions) > 1:
            keys = {index: key for key, index in enumerate(indices)}
            return RewardTable(table, "action", keys, [titles[index] for index in indices])
        # `r` is the reward column, even if a state has that name.
        return RewardTable(table, role, keys) if keys.keys() & set(indices) else RewardTable(table)

    def _classify_untitled_sheet(self, sheet: Sheet) -> RewardTable | Sheet:
        *key_indices, last_index = indices = range(len(sheet.columns))
        label_count = len(list(takewhile(lambda column: not _has_amounts(column), sheet.columns)))
        value_count, action_count = len(indices) - label_count, len(self.transitions.actions)
        if label_count:
            has_state_rows = label_count == 1 and len(sheet.columns[0].names) == len(sheet)
            matrix_widths = {action_count, len(self.transitions.states)} - {0, 1}
            is_matrix = has_state_rows and value_count in matrix_widths
        else:
            is_matrix = self._is_array_shape(len(sheet), value_count)
        has_keys = self._has_key_columns(sheet, key_indices)
        if has_keys and is_matrix:
            raise ModelError(
                f"{sheet.name} is ambiguous:"
                " it is either a matrix of rewards, or a list of keys and rewards",
                hint="add a header: the action names, or titles such as `state,reward`",
            )
        if has_keys or (label_count and not is_matrix):
            return RewardTable(self._assign_keys(Table(sheet, {"amount": last_index}), key_indices))
        if not label_count:
            return sheet
        table = self._assign_keys(Table(sheet, {}), [0])
        role = "action" if "state" in table and value_count == action_count else "next_state"
        if role == "next_state" and value_count != (state_count := len(self.transitions.states)):
            raise ModelError(
                f"{sheet.name} has {value_count:,} columns of rewards,"
                f" expected {state_count:,}: one per state"
            )
        return RewardTable(table, role, {index: index - 1 for index in indices[1:]})

    def _is_array_shape(self, *shape: int) -> bool:
        return find_reward_axes(self.transitions, shape, self.action) is not None

    def _has_key_columns(self, sheet: Sheet, indices: Sequence[int]) -> bool:
        """Return whether the columns at `indices` contain only known names, with unique rows."""
        columns = [sheet.columns[index] for index in indices]
        orders = (order for order in KEY_ORDERS if len(order) == len(columns))
        if not any(self._measure_matches(columns, order) == len(columns) for order in orders):
            return False
        return len(np.unique([column.encoded.codes for column in columns], axis=1).T) == len(sheet)

    def _measure_matches(self, columns: Sequence[Column], roles: Sequence[str]) -> float:
        """Sum, over `columns`, the fraction of the labels that are names of the column's role."""
        label_sets = (set(column.sample) - WILDCARDS for column in columns)
        return sum(
            self.matchers[role].count_matches(labels) / max(1, len(labels))
            for labels, role in zip(label_sets, roles, strict=True)
        )

    def _assign_keys(
        self, table: Table, indices: Sequence[int], title_role: str | None = None
    ) -> Table:
        """Return `table` with the best-matching unused key roles for the columns at `indices`."""
        if not indices:
            return table
        columns = [table.sheet.columns[index] for index in indices]
        used_roles = {*table.index_of_role, title_role}
        free_orders = ([role for role in order if role not in used_roles] for order in KEY_ORDERS)
        orders = [order for order in free_orders if len(order) == len(indices)]
        if not orders:
            raise create_unknown_column_error(table.sheet, indices[-1], ())
        order = max(orders, key=lambda order: self._measure_matches(columns, order))
        for index, column, role in zip(indices, columns, order, strict=True):
            # Labels in the first column that match nothing get a more specific error later.
            min_fraction = 1 if column.is_numeric else 0.5
            if index and self._measure_matches([column], [role]) < min_fraction:
                raise create_unknown_column_error(table.sheet, index, ())
        return table.add_roles(dict(zip(order, indices, strict=True)))


def _has_amounts(column: Column) -> bool:
    return column.is_parsable(REWARD_MARKERS)
