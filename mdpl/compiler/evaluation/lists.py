"""The built-in operations that build lists: slices, concatenation, grids and interpolation."""

import numpy as np

from mdpl.compiler.evaluation import arithmetic
from mdpl.compiler.evaluation.active_mask import ALL_ROWS, ActiveMask
from mdpl.compiler.evaluation.array_values import ArrayList
from mdpl.compiler.evaluation.columns import get_entry
from mdpl.compiler.evaluation.comparisons import is_less
from mdpl.compiler.evaluation.errors import EvaluationError
from mdpl.compiler.evaluation.scalars import Scalar, from_constant, from_integers, select_scalars
from mdpl.compiler.evaluation.values import (
    Interval,
    ItemList,
    ListSlice,
    ListValue,
    Table,
    Value,
    check_list_size,
    is_varying,
    iterate_items,
    to_integer,
    to_list,
    to_number,
)
from mdpl.linalg.arrays import Indices, Mask


def slice_list(active_rows: ActiveMask, container: Value, low: Value, high: Value) -> Value:
    """Return `container[low:high]`, with Python's rules for negative and out-of-range bounds."""
    items = to_list(container, active_rows)
    start, stop = (
        np.clip(np.where(bound < 0, bound + items.length, bound), 0, items.length)
        for bound in (to_integer(low, active_rows), to_integer(high, active_rows))
    )
    length = np.maximum(stop - start, 0)
    if isinstance(items, Interval):
        return Interval(items.low + start, length, items.bound)
    if isinstance(items, ListSlice):
        return ListSlice(items.base, items.start + start, length)
    if len(length) == 1 or not items.length[0]:
        return ItemList(items.items[start[0] : stop[0]])
    return ListSlice(items, start, length)


def concatenate_lists(active_rows: ActiveMask, *operands: Value) -> Value:
    lists = (to_list(operand, active_rows) for operand in operands)
    result = ItemList([item for items in lists for item in iterate_items(items, active_rows)])
    check_list_size(result.scalar_count)
    return result


def create_linspace(
    active_rows: ActiveMask, low: Scalar, high: Scalar, point_count: Scalar
) -> Value:
    """Return `point_count` evenly spaced numbers from `low` to `high`, inclusive."""
    point_counts = to_integer(point_count, active_rows)
    active_rows.reject_rows(
        point_counts < 1,
        lambda row: f"`linspace` requires count >= 1, got {point_count.format_entry(row)}",
    )
    if np.ptp(point_counts := active_rows.select_active_entries(point_counts)):
        raise active_rows.create_error(
            f"the count of `linspace` depends on the state: it ranges from {point_counts.min()}"
            f" to {point_counts.max()}, expected a constant"
        )
    check_list_size(length := int(point_counts[0]))
    interval_count = from_constant(max(length - 1, 1))
    width = arithmetic.subtract(high, low, active_rows)
    step = arithmetic.divide(width, interval_count, active_rows)

    def compute_points(indices: Indices, rows: ActiveMask) -> Scalar:
        return arithmetic.add(low, arithmetic.multiply(step, from_integers(indices), rows), rows)

    if is_varying(step):
        check_list_size(length, length * len(step))
        return ItemList(
            [compute_points(index, active_rows) for index in np.arange(length)[:, None]]
        )
    column = compute_points(np.arange(length), ActiveMask(ALL_ROWS, active_rows.budget))
    return ArrayList(column, (length,))


def create_interpolation_table(active_rows: ActiveMask, container: Value, value: Value) -> Table:
    """Return the linear interpolation weights of `value` on the grid `container`, by index."""
    points, x = to_list(container, active_rows), to_number(value, active_rows)
    active_rows.reject_rows(
        points.length < 2,
        lambda row: (
            f"`interpolate` requires at least 2 points, got {get_entry(points.length, row)}"
        ),
    )
    _check_increasing(points, active_rows)

    def get_point(indices: Indices) -> Scalar:
        return to_number(points.get_item(indices, active_rows), active_rows)

    def compute_weight(low: Scalar, high: Scalar, is_zero: Mask, is_one: Mask) -> Scalar:
        weight = arithmetic.divide(arithmetic.subtract(high, low, active_rows), width, active_rows)
        candidate_weights = [weight, from_constant(0), from_constant(1)]
        return select_scalars(candidate_weights, np.where(is_one, 2, is_zero))

    lower_indices: Indices = np.zeros(1, dtype=np.int64)
    max_indices = np.maximum(points.length - 2, 0)
    for bit in reversed(range(int(max_indices.max()).bit_length())):  # a binary search in every row
        candidates = np.minimum(lower_indices + (1 << bit), max_indices)
        is_beyond = is_less(x, get_point(candidates), active_rows)
        lower_indices = np.where(is_beyond, lower_indices, candidates)
    left, right = get_point(lower_indices), get_point(lower_indices + 1)
    is_below, is_above = ~is_less(left, x, active_rows), ~is_less(x, right, active_rows)
    width = arithmetic.subtract(right, left, active_rows)
    weights = [
        compute_weight(x, right, is_above, is_below),
        compute_weight(left, x, is_below, is_above),
    ]
    return Table(
        ItemList([from_integers(lower_indices), from_integers(lower_indices + 1)]),
        ItemList(weights),
    )


def _check_increasing(points: ListValue, active_rows: ActiveMask) -> None:
    message = "the points of `interpolate` must be strictly increasing numbers"
    indices = np.arange(int(active_rows.select_active_entries(points.length).max()) - 1)

    def is_increasing(indices: Indices, rows: ActiveMask) -> Mask:
        left, right = (to_number(points.get_item(indices + i, rows), rows) for i in (0, 1))
        return is_less(left, right, rows)

    if is_varying(points):
        for index in indices[:, None]:
            rows = active_rows.intersect_mask(index + 1 < points.length)
            rows.reject_rows(~is_increasing(index, rows), message)
        return
    try:  # each pair of neighbors is a row of another batch
        is_valid = is_increasing(indices, ActiveMask(ALL_ROWS, active_rows.budget)).all()
    except EvaluationError:
        is_valid = np.False_
    if not is_valid:
        raise active_rows.create_error(message)
