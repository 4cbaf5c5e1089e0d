"""The value of an expression in every row of a batch: a scalar, a list or a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.compiler.evaluation.active_mask import ActiveMask
from mdpl.compiler.evaluation.columns import get_entry, select_entries, take_rows
from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.evaluation.refinement import resolve_integers, resolve_signs
from mdpl.compiler.evaluation.scalars import BOOLEAN, NUMBER, SYMBOL, Scalar, select_scalars
from mdpl.linalg.arrays import Indices, Mask, Numbers, compute_offsets
from mdpl.support import limits

MAX_VARYING_ENTRIES = 100_000_000  # the total length of the columns of one list


class ItemList:
    """A list that stores one `Value` per item. Its length is the same in every row."""

    def __init__(self, items: Sequence[Value]) -> None:
        self.items = items
        self.length: Indices = np.array([len(items)])
        self.scalar_count = sum(map(_count_scalars, items))  # includes nested lists
        self.is_varying = any(map(is_varying, items))
        self._homogeneous_lists: dict[type, ItemList] = {}
        self._flattened: ListSlice | None = None  # of a constant nested list; row i is item i

    def get_columns(self) -> list[Numbers]:
        if not self.is_varying:
            return []
        return [column for item in self.items for column in item.get_columns()]

    def take(self, rows: Indices) -> ItemList:
        if not self.is_varying:
            return self
        check_list_size(self.scalar_count, self.scalar_count * len(rows))
        return ItemList([item.take(rows) for item in self.items])

    def get_item(self, indices: Indices, active_rows: ActiveMask) -> Value:
        """Return, for each row, the item at `indices[row]`."""
        if len(indices) == 1:
            return self.items[int(indices[0])]
        if self._type_codes.any():
            return self._create_homogeneous_list(indices, active_rows).get_item(
                indices, active_rows
            )
        if isinstance(self.items[0], Scalar):
            if not self.is_varying:
                return self.item_column.take(indices)
            active_rows.budget.consume_steps(len(self.items) * len(indices) // 4_000)
            scalars = [item for item in self.items if isinstance(item, Scalar)]
            return select_scalars(scalars, indices)
        if isinstance(self.items[0], Table):
            keys, values = self._table_keys_and_values
            return Table(
                to_list(keys.get_item(indices, active_rows), active_rows),
                to_list(values.get_item(indices, active_rows), active_rows),
            )
        return self._get_nested_list(indices, active_rows)

    @cached_property
    def item_column(self) -> Scalar:
        """The items of a list of constant scalars, as one column with a row per item."""
        scalars = [item for item in self.items if isinstance(item, Scalar)]
        return select_scalars(scalars, np.arange(len(scalars)))

    @cached_property
    def sorted_keys(self) -> tuple[Indices, Indices] | None:
        """The sorted keys and their item indices, if all items are constant integers or symbols."""
        if self.is_varying or not self.items:
            return None
        if not all(isinstance(item, Scalar) and not item.approximation for item in self.items):
            return None
        keys, is_noninteger = self.item_column.to_keys()
        order = np.argsort(keys, kind="stable")
        return None if is_noninteger.any() else (keys[order], order)

    @cached_property
    def _type_codes(self) -> Indices:
        """An integer per item that identifies its type. The type of the first item is 0."""
        codes: dict[type, int] = {}
        return np.array([codes.setdefault(_get_type(item), len(codes)) for item in self.items])

    @cached_property
    def _table_keys_and_values(self) -> tuple[ItemList, ItemList]:
        tables = [item for item in self.items if isinstance(item, Table)]
        keys, values = [table.keys for table in tables], [table.values for table in tables]
        return ItemList(keys), ItemList(values)

    def _create_homogeneous_list(self, indices: Indices, active_rows: ActiveMask) -> ItemList:
        """Return this list with placeholders for items of another type than those at `indices`."""
        requested_indices = active_rows.select_active_entries(indices)
        if np.ptp(self._type_codes[requested_indices]):
            raise active_rows.create_error("the type of this value depends on the state")
        placeholder = self.items[requested_indices[0]]
        if (item_type := _get_type(placeholder)) not in self._homogeneous_lists:
            items = [item if _get_type(item) is item_type else placeholder for item in self.items]
            self._homogeneous_lists[item_type] = ItemList(items)
        return self._homogeneous_lists[item_type]

    def _get_nested_list(self, indices: Indices, active_rows: ActiveMask) -> ListValue:
        if self._flattened is not None:
            return self._flattened.take(indices)
        sublists = [to_list(item, active_rows) for item in self.items]
        lengths = [sublist.length for sublist in sublists]
        if all(isinstance(sublist, Interval) or not sublist.length.any() for sublist in sublists):
            intervals = [x if isinstance(x, Interval) else _EMPTY_INTERVAL for x in sublists]
            low = select_entries([interval.low for interval in intervals], indices)
            bound = max(interval.bound for interval in intervals)
            return Interval(low, select_entries(lengths, indices), bound)
        padded_lists = [
            list(_iterate_prefix(sublist, int(sublist.length.max()), active_rows))
            for sublist in sublists
        ]
        is_rectangular = all(x.min() == len(padded_lists[0]) == x.max() for x in lengths)
        if self.is_varying and is_rectangular:
            transposed_items = zip(*padded_lists, strict=True)
            return ItemList(
                [ItemList(items).get_item(indices, active_rows) for items in transposed_items]
            )
        base = ItemList([item for items in padded_lists for item in items])
        starts = compute_offsets(np.array(list(map(len, padded_lists))))[:-1].astype(np.int64)
        if self.is_varying:
            return ListSlice(base, starts.take(indices), select_entries(lengths, indices))
        length = lengths[0] if is_rectangular else np.concatenate(lengths)
        self._flattened = ListSlice(base, starts, length)
        return self._flattened.take(indices)


@dataclass(slots=True, eq=False)
class Interval:
    """The list of the `length` consecutive integers that starts at `low`."""

    low: Indices
    length: Indices
    bound: int  # an upper bound on the magnitude of every item

    def get_columns(self) -> list[Numbers]:
        return [self.low, self.length]

    def take(self, rows: Indices) -> Interval:
        return Interval(take_rows(self.low, rows), take_rows(self.length, rows), self.bound)

    def get_item(self, indices: Indices, active_rows: ActiveMask) -> Scalar:
        return Scalar(self.low + indices, None, self.bound)


@dataclass(slots=True, eq=False)
class ListSlice:
    """A view of `base[start:start + length]`, so that `matrix[i]` copies no items."""

    base: ItemList
    start: Indices
    length: Indices

    def get_columns(self) -> list[Numbers]:
        return [self.start, self.length, *self.base.get_columns()]

    def take(self, rows: Indices) -> ListSlice:
        start, length = take_rows(self.start, rows), take_rows(self.length, rows)
        return ListSlice(self.base.take(rows), start, length)

    def get_item(self, indices: Indices, active_rows: ActiveMask) -> Value:
        return self.base.get_item(
            np.minimum(self.start + indices, self.base.length - 1), active_rows
        )


@dataclass(slots=True, eq=False)
class Table:
    """A mapping, stored as parallel lists."""

    keys: ListValue
    values: ListValue

    def get_columns(self) -> list[Numbers]:
        return self.keys.get_columns() + self.values.get_columns()

    def take(self, rows: Indices) -> Table:
        return Table(self.keys.take(rows), self.values.take(rows))


# These are not `type` statements, because `isinstance` rejects a TypeAliasType.
ListValue = ItemList | Interval | ListSlice
Value = Scalar | ListValue | Table

_EMPTY_INTERVAL = Interval(np.array([0]), np.array([0]), 1)


def _get_type(value: Value) -> type:
    return ItemList if isinstance(value, ListValue) else type(value)


def _count_scalars(value: Value) -> int:
    if isinstance(value, Table):
        return _count_scalars(value.keys) + _count_scalars(value.values)
    return value.scalar_count + 1 if isinstance(value, ItemList) else 1


def is_varying(value: Value) -> bool:
    """Return whether `value` can differ between rows."""
    if isinstance(value, Scalar):
        return len(value) > 1
    if isinstance(value, Table):
        return is_varying(value.keys) or is_varying(value.values)
    if isinstance(value, ItemList):
        return value.is_varying
    if isinstance(value, ListSlice):
        return max(len(value.start), len(value.length)) > 1 or value.base.is_varying
    return max(map(len, value.get_columns())) > 1


def count_entries(value: Value) -> int:
    """Return the total length of the columns of `value`."""
    if isinstance(value, Scalar):
        return len(value.numerator) + len(value.denominators)
    if isinstance(value, ItemList):
        return sum(map(count_entries, value.items)) if value.is_varying else 0
    return sum(map(len, value.get_columns()))


def check_list_size(item_count: int, entry_count: int = 0) -> None:
    """Enforce the limits on a list's `item_count` and the `entry_count` of all its columns."""
    if item_count > limits.MAX_LIST_ITEMS:
        max_items = limits.scale_limit(limits.MAX_LIST_ITEMS)
        if item_count > max_items:
            raise LimitExceededError(f"this list has more than {max_items:,} items")
    if entry_count > MAX_VARYING_ENTRIES and entry_count > limits.scale_limit(MAX_VARYING_ENTRIES):
        raise LimitExceededError(
            f"this state-dependent list has {entry_count:,} entries per batch of states,"
            f" and the limit is {limits.scale_limit(MAX_VARYING_ENTRIES):,}"
        )


def select_value(condition: Mask, a: Value, b: Value, active_rows: ActiveMask) -> Value:
    """Return `a if condition else b` for each row."""
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return select_scalars([b, a], condition.view(np.int8))
    return ItemList([b, a]).get_item(condition.astype(np.int64), active_rows)


def iterate_items(value: ListValue, active_rows: ActiveMask) -> Iterator[Value]:
    """Iterate over `value`, whose length must be the same in all active rows."""
    lengths = active_rows.select_active_entries(value.length)
    if len(lengths) > 1 and np.ptp(lengths):
        raise active_rows.create_error(
            "the length of this list depends on the state",
            "loop over a fixed range with a condition, as in `sum(k for k in 0..9 if k < n)`",
        )
    return _iterate_prefix(value, int(lengths[0]), active_rows)


def _iterate_prefix(value: ListValue, length: int, active_rows: ActiveMask) -> Iterator[Value]:
    check_list_size(length)
    active_rows.budget.consume_steps(length)
    if isinstance(value, ItemList):
        return iter(value.items)
    return (value.get_item(np.array([index]), active_rows) for index in range(length))


def to_number(value: Value, active_rows: ActiveMask, expected: str = "a number") -> Scalar:
    """Convert `value` to a number, a boolean to 0 or 1. `expected` names the type in errors."""
    if not isinstance(value, Scalar):
        raise active_rows.create_error(f"expected {expected}, got {describe_type(value)}")
    numerator = value.numerator
    if value.has_kind(NUMBER) and numerator.dtype != bool:
        return value
    if not value.has_kind(BOOLEAN):
        active_rows.reject_rows(value.kinds == SYMBOL, f"expected {expected}, got a symbol")
    numerator = numerator.astype(np.int64) if numerator.dtype == bool else numerator
    return Scalar(numerator, value.denominator, value.bound, NUMBER, value.approximation)


def to_integer(value: Value, active_rows: ActiveMask) -> Indices:
    number = to_number(value, active_rows, "an integer")
    resolved_number = resolve_integers(number, active_rows)
    integers, is_noninteger = resolved_number.to_integers()
    if np.count_nonzero(is_noninteger):
        active_rows.reject_rows(
            is_noninteger & (np.abs(resolved_number.to_floats()) >= limits.MAX_INTEGER),
            lambda row: f"expected an integer of at most 2^53, got {number.format_entry(row)}",
        )
        active_rows.reject_rows(
            is_noninteger,
            lambda row: f"expected an integer, got {number.format_entry(row)}",
            "`//` rounds down",
        )
    return integers


def to_boolean(value: Value, active_rows: ActiveMask) -> Mask:
    if isinstance(value, Scalar) and value.numerator.dtype == bool:
        return value.numerator
    number = resolve_signs(to_number(value, active_rows, "a boolean"), active_rows)
    is_nonzero: Mask = number.numerator != 0
    return is_nonzero


def to_list(value: Value, active_rows: ActiveMask) -> ListValue:
    """Convert `value` to a list. A table converts to its keys."""
    if isinstance(value, Scalar):
        hint = "write a range such as `0..5`, a list `[1, 2]`, or symbols `{good, worn}`"
        raise active_rows.create_error(f"expected a list, got {describe_type(value)}", hint)
    return value.keys if isinstance(value, Table) else value


def describe_type(value: Value) -> str:
    if isinstance(value, Scalar):
        return ("a number", "a boolean", "a symbol")[get_entry(value.kinds, 0)]
    return "a table" if isinstance(value, Table) else "a list"
