"""Equality, ordering and membership. Lists compare lexicographically."""

import operator
from collections.abc import Callable, Iterator

import numpy as np

from mdpl.compiler.evaluation.active_mask import ALL_ROWS, NO_ROWS, ActiveMask
from mdpl.compiler.evaluation.arithmetic import compute_comparison_keys
from mdpl.compiler.evaluation.refinement import resolve_integers
from mdpl.compiler.evaluation.scalars import SYMBOL, Scalar
from mdpl.compiler.evaluation.values import (
    Interval,
    ItemList,
    ListValue,
    Table,
    Value,
    describe_type,
    iterate_items,
    to_list,
)
from mdpl.linalg.arrays import Indices, Mask

_NOT_FOUND_INDEX: Indices = np.array([-1])


def is_equal(a: Value, b: Value, active_rows: ActiveMask) -> Mask:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        equal_mask: Mask = operator.eq(*compute_comparison_keys(a, b, active_rows))
        mismatch_mask = _has_kind_mismatch(a, b)
        if mismatch_mask is not NO_ROWS:
            equal_mask = equal_mask & ~mismatch_mask
        return equal_mask
    if isinstance(a, Table) or isinstance(b, Table):
        raise active_rows.create_error("tables cannot be compared")
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return NO_ROWS
    equal_mask = np.equal(a.length, b.length)
    for left, right in _pair_items(a, b, active_rows):
        equal_mask = equal_mask & is_equal(left, right, active_rows)
    return equal_mask


def is_less(a: Value, b: Value, active_rows: ActiveMask) -> Mask:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        message = "cannot order a symbol and a number"
        active_rows.reject_rows(_has_kind_mismatch(a, b), message)
        less_mask: Mask = operator.lt(*compute_comparison_keys(a, b, active_rows))
        return less_mask
    if not (isinstance(a, ListValue) and isinstance(b, ListValue)):
        message = f"cannot order {describe_type(a)} and {describe_type(b)}"
        raise active_rows.create_error(message)
    less_mask, tie_mask = NO_ROWS, ALL_ROWS
    for left, right in _pair_items(a, b, active_rows):
        undecided_rows = active_rows.intersect_mask(tie_mask)
        if not undecided_rows.mask.any():
            break
        less_mask = less_mask | (tie_mask & is_less(left, right, undecided_rows))
        tie_mask = tie_mask & is_equal(left, right, undecided_rows)
    return less_mask | (tie_mask & (a.length < b.length))


def _pair_items(a: ListValue, b: ListValue, rows: ActiveMask) -> Iterator[tuple[Value, Value]]:
    return zip(iterate_items(a, rows), iterate_items(b, rows), strict=False)


def _has_kind_mismatch(a: Scalar, b: Scalar) -> Mask:
    """Return the mask of the rows in which exactly one of `a` and `b` is a symbol."""
    if isinstance(a.kind, int) and isinstance(b.kind, int):
        return NO_ROWS if (a.kind == SYMBOL) == (b.kind == SYMBOL) else ALL_ROWS
    mismatch_mask: Mask = (a.kinds == SYMBOL) != (b.kinds == SYMBOL)
    return mismatch_mask


def find_index(value: Value, items: ListValue, active_rows: ActiveMask) -> Indices:
    """Return, for each row, the last index of `value` in `items`, or -1."""
    if isinstance(items, Interval):
        if not isinstance(value, Scalar):
            return _NOT_FOUND_INDEX
        return _find_interval_index(resolve_integers(value, active_rows), items)
    if isinstance(value, Scalar) and isinstance(items, ItemList) and items.sorted_keys:
        sorted_keys, indices = items.sorted_keys
        keys, is_noninteger = resolve_integers(value, active_rows).to_keys()
        ranks = np.searchsorted(sorted_keys, keys, side="right") - 1
        return np.where((sorted_keys[ranks] == keys) & ~is_noninteger, indices[ranks], -1)
    result = _NOT_FOUND_INDEX
    for index in range(int(active_rows.select_active_entries(items.length).max())):
        in_bounds_rows = active_rows.intersect_mask(index < items.length)
        item = items.get_item(np.array([index]), in_bounds_rows)
        equal_mask = is_equal(value, item, in_bounds_rows)
        active_rows.budget.consume_steps(3 + len(equal_mask) // 2_000)
        result = np.where(equal_mask & (index < items.length), index, result)
    return result


def is_out_of_bounds(indices: Indices, length: Indices) -> Mask:
    """Return the mask of `indices` outside `range(length)`, by one unsigned comparison."""
    return indices.view(np.uint64) >= length.view(np.uint64)


def _find_interval_index(value: Scalar, interval: Interval) -> Indices:
    keys, is_noninteger = value.to_keys()
    indices = keys - interval.low
    is_absent = is_out_of_bounds(indices, interval.length)
    is_absent = is_absent | is_noninteger if is_noninteger.any() else is_absent
    return np.where(is_absent, -1, indices) if np.count_nonzero(is_absent) else indices


def is_member(value: Value, container: Value, active_rows: ActiveMask) -> Mask:
    return find_index(value, to_list(container, active_rows), active_rows) >= 0


COMPARISONS: dict[str, Callable[[Value, Value, ActiveMask], Mask]] = {
    "==": is_equal,
    "!=": lambda a, b, active_rows: ~is_equal(a, b, active_rows),
    "<": is_less,
    ">": lambda a, b, active_rows: is_less(b, a, active_rows),
    "<=": lambda a, b, active_rows: ~is_less(b, a, active_rows),
    ">=": lambda a, b, active_rows: ~is_less(a, b, active_rows),
    "in": is_member,
    "not in": lambda a, b, active_rows: ~is_member(a, b, active_rows),
}
