"""The options that specify the structure of a data file where inference is ambiguous."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

from mdpl.core import validators
from mdpl.core.names import split_at_commas
from mdpl.support.errors import OptionError, create_unknown_value_error, suggest_spelling
from mdpl.support.files import PathLike
from mdpl.support.messages import Option, Text

type ColumnsArgument = str | Mapping[str, object] | None

IGNORE_ROLE = "ignore"
COLUMN_ROLES = (
    *("state", "action", "next_state", "probability", "reward", "cost", "done"),
    *("episode", "step", "truncated", "count", IGNORE_ROLE),
)


@dataclass(frozen=True)
class ReadOptions:
    rewards: str | None = None  # the path of a second file
    layout: str | None = None
    columns: tuple[tuple[str, str], ...] = ()  # a role, and a title or a column number from 1
    estimate: bool = False

    def reject_options(self, name: str, supported_options: Collection[str] = ()) -> None:
        """Raise OptionError for an option that is set and is not in `supported_options`."""
        for option, value in vars(self).items():
            if value and option not in supported_options:
                flag = Option(option, True if value is True else None)
                raise OptionError(t"{flag} does not apply to {name}")

    def get_titles(self, role: str) -> list[str]:
        return [title for column_role, title in self.columns if column_role == role]

    def is_ignored(self, title: str) -> bool:
        return title.casefold() in map(str.casefold, self.get_titles(IGNORE_ROLE))

    def drop_column_numbers(self) -> Self:
        """Return these options without the `columns` entries that are column numbers."""
        return replace(self, columns=tuple(c for c in self.columns if not c[1].isdecimal()))

    def resolve_columns(self, titles: Sequence[str]) -> tuple[dict[str, int], set[int]]:
        """Return the index among `titles` of each role in `columns`, and the ignored indices."""
        role_matches = [(role, _find_title(titles, title)) for role, title in self.columns]
        indices = [(role, index) for role, index in role_matches if index is not None]
        for (first_role, index), (second_role, other_index) in combinations(indices, 2):
            if index == other_index:
                raise OptionError(
                    t"{Option('columns')} assigns two roles, `{first_role}` and `{second_role}`,"
                    t" to the column `{titles[index] or index + 1}`"
                )
        ignored_indices = {index for role, index in indices if role == IGNORE_ROLE}
        return {role: index for role, index in indices if role != IGNORE_ROLE}, ignored_indices

    def check_columns(self, title_lists: Sequence[Sequence[str]]) -> None:
        """Raise OptionError if `columns` has a title that is in none of `title_lists`."""
        for _, title in self.columns:
            if all(_find_title(titles, title) is None for titles in title_lists):
                raise OptionError(
                    t"{Option('columns')} names `{title}`, which the input does not have",
                    hint=suggest_spelling(title, (t for titles in title_lists for t in titles)),
                )


DEFAULT_OPTIONS = ReadOptions()


def suggest_roles(title: str, *roles: str) -> Text:
    """Return a hint with the `columns` options that assign `title` to `roles` or to `ignore`."""
    hint: Text = "pass"
    for index, role in enumerate(roles):
        hint = t"{hint}{',' * bool(index)} {Option('columns', f'{role}={title}')}"
    return t"{hint} or {Option('columns', f'{IGNORE_ROLE}={title}')}"


def create_read_options(
    rewards: PathLike | None, layout: str | None, columns: ColumnsArgument, estimate: bool
) -> ReadOptions:
    """Validate `rewards`, `layout` and `columns`, and return them as `ReadOptions`."""
    validators.validate_argument_type(rewards, str | os.PathLike | None, "rewards", "a file path")
    validators.validate_argument_type(layout, str | None, "layout", "a string")
    path = None if rewards is None else os.fspath(rewards)
    return ReadOptions(path, layout, _parse_columns(columns), bool(estimate))


def _parse_columns(columns: ColumnsArgument) -> tuple[tuple[str, str], ...]:
    """Parse `columns`, a mapping or a string such as "state=from", into (role, title) pairs."""
    expected = 'a mapping such as {"state": "from"}'
    validators.validate_argument_type(columns, str | Mapping | None, "columns", expected)
    role_assignments: list[tuple[str, str]] = []
    if isinstance(columns, str):
        for item in split_at_commas(columns):
            role, separator, title = map(str.strip, item.partition("="))
            if (
                not separator and role_assignments and role_assignments[-1][0] == IGNORE_ROLE
            ):  # ignore=a,b
                role, title = IGNORE_ROLE, role
            if not title:
                raise OptionError(t"{Option('columns')} expects ROLE=TITLE, got `{item}`")
            role_assignments.append((role.casefold().replace("-", "_"), title))
    else:
        for role, value in (columns or {}).items():
            titles: Iterable[object] = value if isinstance(value, list | tuple | set) else [value]
            role_assignments += [(str(role), str(title)) for title in titles]
    roles = [role for role, _ in role_assignments]
    for role in roles:
        if role not in COLUMN_ROLES:
            raise create_unknown_value_error("column role", role, COLUMN_ROLES)
        if role != IGNORE_ROLE and roles.count(role) > 1:
            raise OptionError(t"{Option('columns')} has the role `{role}` more than once")
    return tuple(role_assignments)


def _find_title(titles: Sequence[str], title: str) -> int | None:
    if title in titles:
        return titles.index(title)
    if title.isdecimal():
        return int(title) - 1 if len(title) < 10 and 1 <= int(title) <= len(titles) else None
    return next((i for i, t in enumerate(titles) if t.casefold() == title.casefold()), None)
