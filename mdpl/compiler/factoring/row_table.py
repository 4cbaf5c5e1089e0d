"""A map from rows of integer columns to indices, with vectorized operations."""

import math
from collections.abc import Sequence

import numpy as np

from mdpl.compiler.evaluation.columns import ArrayBuilder, append_digits
from mdpl.compiler.parameters import decode_mixed_radix
from mdpl.linalg.arrays import Indices, select_index_dtype

MISSING_INDEX = -1
MIN_SLOTS_PER_KEY = 3
# Direct addressing may use this many cells, plus this many per stored or requested row.
MIN_CELL_LIMIT, MAX_CELLS_PER_ROW = 1 << 16, 16
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


class RowTable:
    """Maps rows of int64 columns to indices.

    Rows are addressed directly while their bounding box is small, and hashed afterward.
    """

    def __init__(self) -> None:
        self._box: list[range] | None = None
        self._cells: Indices = np.zeros(0, dtype=np.int32)
        self._hash_table: HashTable | None = None

    def find_values(self, columns: Sequence[Indices], row_count: int) -> Indices:
        """Return the value of each of the `row_count` rows of `columns`, or MISSING_INDEX."""
        if self._hash_table is None:
            self._extend_box(columns, row_count)
        if self._hash_table is None:
            return self._cells.take(self._compute_cells(columns, row_count))
        return self._hash_table.find_values(columns, hash_rows(columns, row_count))

    def add_rows(self, columns: Sequence[Indices], values: Indices) -> None:
        """Add the rows of `columns`, for which `find_values` returned MISSING_INDEX."""
        if self._hash_table is None:
            self._cells[self._compute_cells(columns, len(values))] = values
        else:
            self._hash_table.add_rows(columns, hash_rows(columns, len(values)), values)

    def _compute_cells(self, columns: Sequence[Indices], row_count: int) -> Indices:
        cells = np.zeros(row_count, dtype=np.int64)
        for column, column_range in zip(columns, self._box or (), strict=True):
            append_digits(cells, column, column_range.start, column_range.stop - column_range.start)
        return cells

    def _extend_box(self, columns: Sequence[Indices], row_count: int) -> None:
        """Extend the bounding box to the rows of `columns`, or switch to hashing."""
        box = [range(int(column.min()), int(column.max()) + 1) for column in columns]
        if self._box is not None:
            box = list(map(_extend_range, self._box, box, strict=True))
        if box == self._box:
            return
        cells, old_box = np.flatnonzero(self._cells != MISSING_INDEX), self._box or []
        values, self._box = self._cells[cells], box
        cell_count = math.prod(column_range.stop - column_range.start for column_range in box)
        if cell_count > MIN_CELL_LIMIT + MAX_CELLS_PER_ROW * (len(cells) + row_count):
            self._hash_table, cell_count = HashTable(len(columns)), 0
        self._cells = np.full(cell_count, MISSING_INDEX, dtype=np.int32)
        if len(cells):
            digits = decode_mixed_radix(cells, list(map(len, old_box)))
            self.add_rows(
                [x + column_range.start for x, column_range in zip(digits, old_box, strict=True)],
                values,
            )


def _extend_range(old_range: range, new_range: range) -> range:
    """Return a range covering `old_range` and `new_range`, grown geometrically for amortization."""
    margin = (old_range.stop - old_range.start) // 2
    return range(
        old_range.start
        if new_range.start >= old_range.start
        else min(new_range.start, old_range.start - margin),
        old_range.stop
        if new_range.stop <= old_range.stop
        else max(new_range.stop, old_range.stop + margin),
    )


class HashTable:
    """Maps rows of int64 columns to indices, by open addressing and linear probing."""

    def __init__(self, column_count: int) -> None:
        self._key_columns = [ArrayBuilder() for _ in range(column_count)]
        self._values, self._hashes = ArrayBuilder(), ArrayBuilder()
        self._entry_of_slot: Indices = np.full(2, MISSING_INDEX)

    def find_values(self, columns: Sequence[Indices], hashes: Indices) -> Indices:
        """Return the value of each row of `columns`, or MISSING_INDEX.

        `hashes` is from `hash_rows`. Of the keys that have the same hash, only one is found.
        """
        if not self._values.size:
            return np.full(len(hashes), MISSING_INDEX, dtype=np.int32)
        stored_hashes, slot_mask = self._hashes.entries, len(self._entry_of_slot) - 1
        entries = self._entry_of_slot.take(hashes & slot_mask)
        rows, offset = np.flatnonzero(entries != MISSING_INDEX), 0
        while len(rows := rows[stored_hashes.take(entries[rows]) != hashes[rows]]):
            offset += 1
            entries[rows] = self._entry_of_slot.take((hashes[rows] + offset) & slot_mask)
            rows = rows[entries[rows] != MISSING_INDEX]
        is_found, entries = entries != MISSING_INDEX, entries.astype(np.intp)
        for stored_column, column in zip(self._key_columns, columns, strict=True):
            is_found &= stored_column.entries.take(entries) == column
        return np.where(is_found, self._values.entries.take(entries), MISSING_INDEX)

    def add_rows(self, columns: Sequence[Indices], hashes: Indices, values: Indices) -> None:
        """Add the rows of `columns`, for which `find_values` returned MISSING_INDEX."""
        start = self._values.size
        for stored_column, column in zip(self._key_columns, columns, strict=True):
            stored_column.extend(column.astype(select_index_dtype(int(np.abs(column).max()))))
        self._values.extend(values)
        self._hashes.extend(hashes)
        if len(self._entry_of_slot) < (slot_count := MIN_SLOTS_PER_KEY * self._values.size):
            self._entry_of_slot = np.full(
                1 << slot_count.bit_length(), MISSING_INDEX, dtype=np.int32
            )
            start, hashes = 0, self._hashes.entries
        entries = np.arange(start, self._values.size)
        slot_mask = len(self._entry_of_slot) - 1
        slots = hashes & slot_mask
        while len(entries):
            is_free = self._entry_of_slot.take(slots) == MISSING_INDEX
            self._entry_of_slot[slots[is_free]] = entries[
                is_free
            ]  # of equal slots, the last write is stored
            collided_indices = np.flatnonzero(self._entry_of_slot.take(slots) != entries)
            entries, slots = entries[collided_indices], (slots[collided_indices] + 1) & slot_mask


def hash_rows(columns: Sequence[Indices], row_count: int) -> Indices:
    """Return a 30-bit hash of each row of the int64 `columns`."""
    hashes = np.zeros(row_count, dtype=np.uint64)
    for column in columns:
        hashes += column.view(np.uint64)
        hashes *= _MULTIPLIER
    hashes ^= hashes >> np.uint64(32)
    return (hashes * _MULTIPLIER >> np.uint64(34)).astype(np.int32)
