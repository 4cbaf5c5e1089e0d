"""State and action names. Families are stored as parameter columns and formatted on demand."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import overload

import numpy as np

from mdpl.linalg.arrays import Indices, Mask, Numbers, select_index_dtype
from mdpl.support.errors import OptionError, suggest_spelling

CHUNK_SIZE = 1 << 16  # names formatted at once during iteration
MAX_CODES_PER_MEMBER = 8  # in a sparser family, a dict replaces the array that maps codes
# Parsing one name costs as much as listing PARSE_COST, so frequent lookups list all names.
PARSE_COST, MIN_PARSE_COUNT = 8, 100

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_CALL = re.compile(r"(.*?)\((.*)\)")
_BRACKET = re.compile(r"[][()]")


@dataclass(frozen=True, eq=False)
class Parameter:
    """One parameter of a family, with a value per member, or a row of values if it is a list.

    `values` holds integers or, if `symbols` is given (symbols and booleans), indices into it.
    """

    name: str
    values: Indices
    symbols: Sequence[str] | None = None

    def format_values(self, members: Indices | slice) -> list[str]:
        values = self.values[members]
        decoded_values = values if self.symbols is None else self._symbol_array[values]
        if values.ndim == 1:
            return list(map(str, decoded_values.tolist()))
        return [f"[{', '.join(map(str, row))}]" for row in decoded_values.tolist()]

    def match_value(self, pattern: str) -> Mask:
        """Return the mask of the members whose value matches `pattern`, with `*` as a wildcard."""
        items = self.split_items(pattern)
        match_mask = np.full(len(self.values), pattern == "*" or len(items) == len(self.columns))
        for item, column in zip(items, self.columns, strict=False):
            if item != "*":
                match_mask &= column == self.parse_item(item)
        return match_mask

    @cached_property
    def columns(self) -> list[Indices]:
        """A column per item of a list parameter, or the single column of a scalar one."""
        return list(self.values.T) if self.values.ndim == 2 else [self.values]

    def split_items(self, text: str) -> list[str]:
        """Split the formatted value `text` into the items that correspond to `columns`."""
        if self.values.ndim == 1:
            return [text]
        return split_at_commas(text.removeprefix("[").removesuffix("]"))

    def parse_item(self, item: str) -> int | None:
        """Return the stored value that is formatted as `item`, or None."""
        if self.symbols is not None:
            return self._index_of_symbol.get(item)
        return int(item) if _INTEGER.fullmatch(item) else None

    @cached_property
    def _symbol_array(self) -> Numbers:
        return np.array(self.symbols, dtype=object)

    @cached_property
    def _index_of_symbol(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols or ())}


@dataclass(frozen=True, eq=False)
class Family:
    """A block of names of the form `name(a, b)`, with at least one parameter."""

    name: str
    parameters: tuple[Parameter, ...]

    def __len__(self) -> int:
        return len(self.parameters[0].values)

    def format_name(self, member: int) -> str:
        if (name := self._formatted_names.get(member)) is None:
            name = self.format_names(slice(member, member + 1))[0]
            if len(self._formatted_names) < CHUNK_SIZE:
                self._formatted_names[member] = name
        return name

    @cached_property
    def _formatted_names(self) -> dict[int, str]:
        return {}

    def format_names(self, members: Indices | slice) -> list[str]:
        columns = [parameter.format_values(members) for parameter in self.parameters]
        return [f"{self.name}({', '.join(row)})" for row in zip(*columns, strict=True)]

    def match_pattern(self, pattern: str) -> Mask:
        base_name, arguments = split_call(pattern)
        if base_name != self.name or len(arguments) not in (0, len(self.parameters)):
            return np.zeros(len(self), dtype=bool)
        match_mask = np.ones(len(self), dtype=bool)
        for parameter, argument in zip(self.parameters, arguments, strict=False):
            match_mask &= parameter.match_value(argument)
        return match_mask

    def find_member(self, arguments: Sequence[str]) -> int | None:
        """Return the member whose formatted parameter values are `arguments`, or None."""
        if len(arguments) != len(self.parameters):
            return None
        values: list[int | None] = []
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            if len(items := parameter.split_items(argument)) != len(parameter.columns):
                return None
            values += map(parameter.parse_item, items)
        return self._member_index.find_row(values)

    @cached_property
    def _member_index(self) -> _RowIndex:
        return _RowIndex([column for parameter in self.parameters for column in parameter.columns])


class _RowIndex:
    """Finds a row of integer `columns` in constant time, by its mixed-radix code."""

    def __init__(self, columns: Sequence[Indices]) -> None:
        self._ranges = [range(int(column.min()), int(column.max()) + 1) for column in columns]
        row_count, code_count = len(columns[0]), math.prod(map(len, self._ranges))
        dtype = np.int64 if code_count < 2**62 else object
        codes: Numbers = np.zeros(row_count, dtype=dtype)
        for column, domain in zip(columns, self._ranges, strict=True):
            codes = codes * len(domain) + (column.astype(dtype) - domain.start)
        self._row_of_code: Indices | dict[int, int]
        if code_count <= MAX_CODES_PER_MEMBER * row_count:
            self._row_of_code = np.full(code_count, -1, dtype=select_index_dtype(row_count))
            self._row_of_code[codes] = np.arange(row_count)
        else:
            self._row_of_code = dict(zip(codes.tolist(), range(row_count), strict=True))

    def find_row(self, values: Sequence[int | None]) -> int | None:
        code = 0
        for value, domain in zip(values, self._ranges, strict=True):
            if value is None or value not in domain:
                return None
            code = code * len(domain) + value - domain.start
        row_of_code = self._row_of_code
        row: int = (
            row_of_code.get(code, -1) if isinstance(row_of_code, dict) else row_of_code.item(code)
        )
        return None if row < 0 else row


@dataclass(frozen=True, eq=False)
class NameList:
    """A block of explicit names. If `names` is a range, its integers are the names."""

    names: Sequence[str] | range

    def __len__(self) -> int:
        return len(self.names)

    def format_name(self, member: int) -> str:
        return str(self.names[member])

    def format_names(self, members: Indices) -> list[str]:
        return [str(self.names[member]) for member in members.tolist()]

    def match_pattern(self, pattern: str) -> Mask:
        base_name, arguments = split_call(pattern)
        argument_regex = r",\s*".join(re.escape(item).replace(r"\*", ".+") for item in arguments)
        suffix_regex = rf"\({argument_regex}\)" if arguments else r"(\(.*\))?"
        regex = re.compile(re.escape(base_name) + suffix_regex)
        return np.array([bool(regex.fullmatch(str(name))) for name in self.names], dtype=bool)


class Names(Sequence[str]):
    """A sequence of names: the concatenation of `blocks`, in declaration order."""

    def __init__(self, blocks: Iterable[Family | NameList]) -> None:
        self.blocks = tuple(blocks)
        self.offsets = list(accumulate(map(len, self.blocks), initial=0))
        # Returns the names that an alias, such as a map letter, stands for.
        self.expand_alias: Callable[[str], list[str]] | None = None
        self._parse_count = 0  # of the lookups that were not in `_index_of_listed_name`

    @classmethod
    def from_sequence(cls, names: Sequence[str] | range) -> Names:
        return cls([NameList(names)])

    def __len__(self) -> int:
        return self.offsets[-1]

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        index = range(len(self))[index]  # resolves a negative index, or raises IndexError
        block = bisect_right(self.offsets, index) - 1
        return self.blocks[block].format_name(index - self.offsets[block])

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), CHUNK_SIZE):
            yield from self[start : start + CHUNK_SIZE]

    def __contains__(self, name: object) -> bool:
        return self.find_index(str(name)) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Names | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 50 else f"{repr(self[:10])[:-1]}, ...]"

    def take(self, indices: Indices) -> list[str]:
        """Return the names at `indices`, like `numpy.take`."""
        block_of_index = np.searchsorted(self.offsets, indices, side="right") - 1
        names = np.empty(len(indices), dtype=object)
        for block in np.flatnonzero(np.bincount(block_of_index)):
            block_mask = block_of_index == block
            members = indices[block_mask] - self.offsets[block]
            names[block_mask] = self.blocks[block].format_names(members)
        return list(names)

    def find_index(self, name: str) -> int | None:
        """Return the index of `name`, ignoring whitespace around its arguments, or None."""
        if (index := self._index_of_listed_name.get(name)) is not None:
            return index
        self._parse_count += 1
        if self._parse_count == MIN_PARSE_COUNT + len(self) // PARSE_COST:
            self._index_of_listed_name = {
                **{name: index for index, name in enumerate(self)},
                **self._index_of_listed_name,
            }
        base_name, arguments = split_call(self._parenthesize_valuation(name))
        for offset, family in self._families_by_name.get(base_name, ()):
            if (member := family.find_member(arguments)) is not None:
                return offset + member
        normalized_name = f"{base_name}({', '.join(arguments)})" if arguments else base_name
        if (index := self._index_of_listed_name.get(normalized_name)) is not None:
            return index
        targets = self._find_alias_targets(normalized_name)
        return targets[0] if len(targets) == 1 else None

    def _find_alias_targets(self, alias: str) -> list[int]:
        names = self.expand_alias(alias) if self.expand_alias else []
        return [index for index in map(self.find_index, names) if index is not None]

    @cached_property
    def _index_of_listed_name(self) -> dict[str, int]:
        return {
            str(name): index
            for offset, block in zip(self.offsets, self.blocks, strict=False)
            if isinstance(block, NameList)
            for index, name in enumerate(block.names, offset)
        }

    @cached_property
    def _families_by_name(self) -> dict[str, list[tuple[int, Family]]]:
        """The nonempty families of each name, with their offsets."""
        families: dict[str, list[tuple[int, Family]]] = {}
        for offset, block in zip(self.offsets, self.blocks, strict=False):
            if isinstance(block, Family) and len(block):
                families.setdefault(block.name, []).append((offset, block))
        return families

    def get_index(self, name: str, kind: str = "state") -> int:
        """Return the index of `name`, or raise OptionError for an unknown name of `kind`."""
        if (index := self.find_index(str(name))) is None:
            raise self._create_lookup_error(f"unknown {kind} `{name}`", str(name))
        return index

    def match_patterns(self, patterns: str) -> Mask:
        """Return the mask of the names that match `patterns`, such as `home, hand(*, *, true)`.

        A family name matches all its members. A pattern with no match raises OptionError.
        """
        match_mask = np.zeros(len(self), dtype=bool)
        for pattern in map(self._parenthesize_valuation, self.split_patterns(patterns)):
            pattern_mask = np.concatenate([block.match_pattern(pattern) for block in self.blocks])
            if not pattern_mask.any():
                pattern_mask[self._find_alias_targets(pattern)] = True
            if not pattern_mask.any() and pattern != "*":
                raise self._create_lookup_error(f"no state matches `{pattern}`", pattern)
            match_mask |= pattern_mask | (pattern == "*")
        return match_mask

    def split_patterns(self, patterns: str) -> list[str]:
        """Split `patterns` at commas, unless it is one name or one valuation: `x=1, y=2`."""
        items = split_at_commas(patterns)
        variables = {item.partition("=")[0].strip() for item in items if self._is_valuation(item)}
        return [patterns] if len(variables) == len(items) or patterns in self else items

    def _is_valuation(self, text: str) -> bool:
        """Return whether `text` is a pattern of an unnamed family, without its parentheses."""
        return "=" in text and "(" not in text and "" in self._families_by_name

    def _parenthesize_valuation(self, text: str) -> str:
        return f"({text})" if self._is_valuation(text) else text

    def _create_lookup_error(self, message: str, name: str) -> OptionError:
        if targets := self._find_alias_targets(name):
            message = f"the map letter `{name}` is on {len(targets):,} cells"
            return OptionError(message, hint=f"specify one cell, such as `{self[targets[0]]}`")
        hint = suggest_spelling(name, self) or f"the first name is `{self[0]}`"
        return OptionError(message, hint=hint)


def split_call(text: str) -> tuple[str, list[str]]:
    """Split `text` into a base name and arguments: `lot(3, 4)` gives `("lot", ["3", "4"])`."""
    call = _CALL.fullmatch(text.strip())
    return (call[1].strip(), split_at_commas(call[2])) if call else (text.strip(), [])


def split_at_commas(text: str) -> list[str]:
    """Split `text` at the commas outside parentheses and brackets, and strip each item."""
    if not _BRACKET.search(text):
        return [item.strip() for item in text.split(",")]
    items, bracket_depth = [""], 0
    for character in text:
        bracket_depth += (character in "([") - (character in ")]")
        if character == "," and bracket_depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items]
