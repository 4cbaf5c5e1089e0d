"""A sheet whose columns have roles, such as `state` and `probability`."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain

import numpy as np

from mdpl.core import validators
from mdpl.core.objective import Direction
from mdpl.formats.read_options import DEFAULT_OPTIONS, ReadOptions, suggest_roles
from mdpl.formats.roles import assign_roles, is_comment_title, normalize_title
from mdpl.formats.tabular.columns import (
    BOOLEAN_MARKERS,
    REMAINDER_MARKERS,
    REWARD_MARKERS,
    Column,
    EncodedColumn,
    simplify_integer,
)
from mdpl.formats.tabular.number_parser import is_number
from mdpl.formats.tabular.sheet import NumberParser, Sheet
from mdpl.formats.transition_list import add_amounts, create_index_mask
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.support.errors import ModelError, suggest_spelling
from mdpl.support.messages import Option
from mdpl.support.pluralization import format_count

NO_NAME = -1  # the index of a blank cell; equal to CHANCE_ACTION and NO_SUCCESSOR
NUMERIC_ROLES = ("probability", "reward", "cost", "count", "step")
ROW_NUMBER_PATTERN = r"|unnamed0\d*|id|index|row|no|nr|n|x\d?"
UNIT_PATTERN = re.compile(r"[(\[](?![sa]['′]?[)\]])([^()\[\],]*)[)\]]")  # not the argument of R(s)


@dataclass(frozen=True, eq=False)
class Table:
    sheet: Sheet
    index_of_role: Mapping[str, int]
    ignored_indices: Collection[int] = ()  # of the columns that the caller asked to ignore

    def __len__(self) -> int:
        return len(self.sheet)

    def __contains__(self, role: str) -> bool:
        return role in self.index_of_role

    @cached_property
    def skipped_indices(self) -> list[int]:
        """The indices of the comment, row-number and ignored columns."""
        titles = dict(enumerate(self.sheet.titles or ()))
        indices = titles.keys() - set(self.index_of_role.values())
        skipped_indices = (i for i in indices if is_comment_title(titles[i]) or self._is_index(i))
        return sorted({*self.ignored_indices, *skipped_indices})

    @cached_property
    def unknown_indices(self) -> list[int]:
        known_indices = {*self.index_of_role.values(), *self.skipped_indices}
        return [i for i, c in enumerate(self.sheet.columns) if i not in known_indices and c.sample]

    @property
    def directions(self) -> frozenset[Direction]:
        roles = {"reward": Direction.MAXIMIZE, "cost": Direction.MINIMIZE}
        return frozenset(direction for role, direction in roles.items() if role in self)

    def add_roles(self, index_of_role: Mapping[str, int]) -> Table:
        return replace(self, index_of_role={**self.index_of_role, **index_of_role})

    def get_column(self, role: str) -> Column:
        """Return the column of `role`, or a blank column if `role` is unassigned."""
        if role in self:
            return self.sheet.columns[self.index_of_role[role]]
        return EncodedColumn([""], np.zeros(len(self), dtype=np.int32))

    def list_names(self, role: str) -> list[str]:
        column = self.get_column(role)
        return list(map(column.names.__getitem__, column.encoded.codes.tolist()))

    def parse_numbers(self, role: str, markers: Mapping[str, float]) -> Vector:
        """Parse the column of `role` as floats. `markers` maps non-numeric cells to values."""
        if role not in self:
            return np.full(len(self), markers[""])
        return self._number_parser.parse_column(self.index_of_role[role], role, markers)

    def parse_probabilities(self) -> Vector:
        """Return the probability of each row, with NaN for a remainder, or its sample count."""
        if "count" in self:
            return self.parse_numbers("count", {})
        return self.parse_numbers("probability", {"": 1.0, **REMAINDER_MARKERS})

    def parse_rewards(self, markers: Mapping[str, float] = REWARD_MARKERS) -> tuple[Vector, float]:
        """Return the reward minus the cost of each row, and the rounding scale of the result."""
        if "cost" not in self:
            return self.parse_numbers("reward", markers), 0.0
        costs = self.parse_numbers("cost", markers)
        if "reward" not in self:
            return 0 - costs, 0.0
        titles = self.get_titles("reward", "cost")
        units = {unit.casefold() for title in titles for unit in UNIT_PATTERN.findall(title)[:1]}
        if len(units) > 1 or normalize_title(titles[0]) == "utility":
            raise ModelError(
                f"{self.sheet.name} has `{titles[0]}` and `{titles[1]}` in different units",
                hint=t"to subtract the cost, convert both to one unit and name the first `reward`;"
                t" otherwise pass {Option('columns', f'ignore={titles[1]}')}",
            )
        return add_amounts(self.parse_numbers("reward", markers), 0 - costs)

    def parse_flags(self, role: str) -> Mask:
        if role not in self:
            return np.zeros(len(self), dtype=bool)
        values = self.parse_numbers(role, {"": 0.0, **BOOLEAN_MARKERS})
        if (is_invalid := (values != 0) & (values != 1)).any():
            row = int(is_invalid.argmax())
            message = f"`{role}` is {values[row]:.12g}, expected true, false, 1 or 0"
            raise self.sheet.create_error(row, message)
        return values.astype(bool)

    def fill_merged_keys(self, state: Indices, action: Indices) -> tuple[Indices, Indices]:
        """Forward-fill the blank `state` and `action` cells that result from merged cells.

        This requires no consecutive repeats in the first key column. Other blank states raise.
        """
        if min(state.min(), action.min()) > NO_NAME:
            return state, action
        is_blank, has_no_action = state == NO_NAME, action == NO_NAME
        is_action_first = self.index_of_role.get("action", math.inf) < self.index_of_role["state"]
        keys = action if is_action_first else state
        if (keys == NO_NAME).any() and not ((keys[1:] == keys[:-1]) & (keys[1:] != NO_NAME)).any():
            filled_action = fill_down(action, has_no_action & (is_blank | is_action_first))
            # A blank action denotes a chance state, unless the state is below several actions.
            last_action = np.zeros(state.max() + 2, dtype=action.dtype)
            last_action[state] = filled_action
            if is_blank.any() or (last_action[state] != filled_action)[has_no_action].any():
                state, action = fill_down(state, is_blank), filled_action
        self.reject_rows(state == NO_NAME, "the state is empty", "name the state in every row")
        return state, action

    def reject_rows(self, row_mask: Mask, message: str, hint: str) -> None:
        if row_mask.any():
            raise self.sheet.create_error(int(row_mask.argmax()), message, hint)

    def require_roles(self, *roles: str) -> None:
        """Raise ModelError unless the table has a column for each of `roles`."""
        for role in roles:
            if role not in self:
                titles = (self.sheet.first_row[index] for index in self.unknown_indices)
                hint = f"a line above the data must name the columns {', '.join(roles)}"
                if title := next((t for t in titles if suggest_spelling(t, [role])), None):
                    hint = f"if `{title}` is that column, rename it to `{role}`"
                raise ModelError(f"{self.sheet.name} has no column `{role}`", hint=hint)

    def get_titles(self, *roles: str) -> list[str]:
        return [self.sheet.first_row[self.index_of_role[role]] for role in roles]

    def reject_unknown_columns(self, missing_roles: Sequence[str]) -> None:
        """Raise ModelError for an unknown column that is not a comment, or any if `missing_roles`.

        Two columns that share names may be a second component of the state and the next state.
        """
        samples = {index: set(self.sheet.columns[index].sample) for index in self.unknown_indices}
        column_counts = Counter(chain(*samples.values()))
        for index, texts in samples.items():
            has_flags = not {*BOOLEAN_MARKERS, "cost"}.isdisjoint(map(str.casefold, texts))
            is_shared = all(column_counts[text] > 1 for text in texts)
            if missing_roles or has_flags or is_shared or any(map(is_number, texts)):
                raise create_unknown_column_error(self.sheet, index, missing_roles)

    def describe_roles(
        self, other_indices: Collection[int] = (), roles: Collection[str] | None = None
    ) -> list[str]:
        """Return note clauses that list the inferred column `roles` and the skipped columns.

        `other_indices` are the columns that are read without a role.
        """
        sheet, used_indices = self.sheet, {*self.index_of_role.values(), *other_indices}
        assignments = [
            f"{sheet.describe_column(index)} is {role}"
            for role, index in sorted(self.index_of_role.items(), key=lambda item: item[1])
            if role in (roles or [role])
            and not (sheet.titles and normalize_title(sheet.titles[index]) == normalize_title(role))
        ]
        unused_indices = (i for i in range(len(sheet.columns)) if i not in used_indices)
        skipped_items = list(map(sheet.describe_column, unused_indices))
        for side, rows in ("above", sheet.preamble), ("below", sheet.footer):
            if rows:
                skipped_items.append(f"{format_count(len(rows), 'row')} {side} the table")
        clauses = ("", assignments), ("skipped ", skipped_items)
        return [prefix + ", ".join(items) for prefix, items in clauses if items]

    def _is_index(self, index: int) -> bool:
        """Return whether column `index` has row numbers. A data frame index may repeat."""
        title = normalize_title(self.sheet.first_row[index])
        if not re.fullmatch(ROW_NUMBER_PATTERN, title):
            return False
        texts = self.sheet.columns[index].sample
        allow_duplicates = not title and not index and "state" in self and "action" in self
        return all(map(str.isdecimal, texts)) and (
            allow_duplicates or len(set(texts)) == len(texts)
        )

    @cached_property
    def _number_parser(self) -> NumberParser:
        return NumberParser(self.sheet, [self.index_of_role[r] for r in NUMERIC_ROLES if r in self])


def create_table(
    sheet: Sheet,
    roles: Collection[str],
    options: ReadOptions = DEFAULT_OPTIONS,
    excluded_indices: Collection[int] = (),
) -> Table:
    """Assign `roles` to the columns of `sheet`: by `options.columns`, and then by their titles.

    The titles at `excluded_indices` are names, which denote no role.
    """
    titles = sheet.titles or [""] * len(sheet.columns)
    assigned_indices, ignored_indices = options.resolve_columns(titles)
    assigned_indices = {role: index for role, index in assigned_indices.items() if role in roles}
    hidden_indices = {*ignored_indices, *excluded_indices}
    titles = ["" if index in hidden_indices else title for index, title in enumerate(titles)]
    return Table(sheet, assign_roles(titles, roles, assigned_indices), ignored_indices)


def create_unknown_column_error(
    sheet: Sheet, index: int, missing_roles: Sequence[str]
) -> ModelError:
    title = (sheet.titles[index] if sheet.titles else "") or str(index + 1)
    role = next((r for r in missing_roles if suggest_spelling(title, [r])), None)
    if role is None and missing_roles:
        is_reward = sheet.columns[index].is_numeric and "reward" in missing_roles
        role = "reward" if is_reward else missing_roles[0]
    missing_clause = f" has no column `{role}`, and" if role else ""
    roles = {"reward": ["reward", "cost"], "next_state": ["next_state", "episode"], None: ["ROLE"]}
    message = f"{sheet.name}{missing_clause} has the unknown column `{title}`"
    return ModelError(message, hint=suggest_roles(title, *roles.get(role, [str(role)])))


def encode_names(
    columns: Sequence[Column], declared_names: Sequence[str] = ()
) -> tuple[list[str], list[Indices]]:
    """Return the names in `declared_names` and `columns`, and the index of each cell or NO_NAME.

    Names that are not declared are in order of first occurrence, or of value if all are integers.
    """
    integers = [] if declared_names else [column.plain_integers for column in columns]
    if integers and len(arrays := [a for a in integers if a is not None]) == len(columns):
        return _encode_integers(arrays)
    joined_column = reduce(
        lambda left_column, right_column: left_column.concatenate(right_column), columns
    )
    cells, codes = joined_column.names, joined_column.encoded.codes
    if _has_mixed_integers([*declared_names, *cells]):
        cells = list(map(simplify_integer, cells))
    is_distinct = cells is joined_column.encoded.categories and not declared_names and all(cells)
    names = cells if is_distinct else list(filter(None, dict.fromkeys([*declared_names, *cells])))
    if not declared_names:
        names = sort_names(names)
    if names is not cells:
        index_of_name = validators.build_index_map(names) | {"": NO_NAME}
        codes = np.fromiter(map(index_of_name.__getitem__, cells), np.int32)[codes]
    return names, np.split(codes, np.cumsum(list(map(len, columns)))[:-1])


def fill_down(values: Numbers, blank_mask: Mask) -> Numbers:
    """Forward-fill the entries of `values` that `blank_mask` selects."""
    return values[np.maximum.accumulate(np.arange(len(values)) * ~blank_mask)]


def sort_names(names: list[str]) -> list[str]:
    """Return `names` sorted by value if all are integers, and otherwise unchanged."""
    is_numeric = all(name.isdecimal() and len(name) < 20 for name in names)
    return sorted(names, key=int) if is_numeric else names


def _encode_integers(arrays: Sequence[Indices]) -> tuple[list[str], list[Indices]]:
    upper_bound = max(int(array.max(initial=0)) for array in arrays) + 1
    if upper_bound > sum(map(len, arrays)):
        values = np.unique(np.concatenate(arrays))
        return list(map(str, values.tolist())), [np.searchsorted(values, a) for a in arrays]
    is_used = np.zeros(upper_bound, dtype=bool)
    for array in arrays:
        if not is_used.all():
            is_used |= create_index_mask(array, upper_bound)
    names = list(map(str, np.flatnonzero(is_used).tolist()))
    if is_used.all():
        return names, [array.astype(np.int32, copy=False) for array in arrays]
    return names, list(map((np.cumsum(is_used, dtype=np.int32) - 1).take, arrays))


def _has_mixed_integers(names: list[str]) -> bool:
    """Return whether `names` are integers in mixed notation, such as `1`, `2.0` and `3e+00`."""
    has_floats = any(map("".join(names).__contains__, ".+"))
    is_mixed = has_floats and not all(name.endswith(".0") for name in names if name)
    return is_mixed and all(re.fullmatch(r"-?[0-9]*", simplify_integer(name)) for name in names)
