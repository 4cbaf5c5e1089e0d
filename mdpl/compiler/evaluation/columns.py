"""Operations on columns: arrays with one entry per row, or one entry broadcast to all rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mdpl.linalg.arrays import Indices, Numbers, select_index_dtype

CHUNK_SIZE = 1 << 15  # rows; amortizes NumPy's call overhead and still fits in the CPU cache
MAX_PENDING_ENTRIES = 1 << 21  # of an ArrayBuilder, before it copies them to its array
MAX_UNUSED_ENTRIES = 1 << 18  # the unused capacity of that array


def take_rows(column: Numbers, rows: Indices) -> Numbers:
    return column if len(column) == 1 else column.take(rows)


def get_entry(column: Numbers, row: int) -> int:
    return int(column[row if len(column) > 1 else 0])


def broadcast_column(column: Numbers, row_count: int) -> Numbers:
    """Return `column` with `row_count` entries."""
    return column if len(column) == row_count else column.repeat(row_count)


def stack_columns(columns: Sequence[Numbers], row_count: int) -> Numbers:
    """Return `columns` as an array of shape `(row_count, len(columns))`."""
    dtype = np.result_type(*{column.dtype for column in columns})
    matrix = np.empty((row_count, len(columns)), dtype=dtype)
    for index, column in enumerate(columns):
        matrix[:, index] = column
    return matrix


def select_entries(columns: Sequence[Numbers], selector: Indices) -> Numbers:
    """Return `columns[selector[row]][row]` for each row."""
    if len(columns) == 2:
        return np.where(selector, columns[1], columns[0])
    row_count = max(map(len, columns))
    if row_count == 1:
        return np.concatenate(columns).take(selector)
    selected_entries: Numbers = stack_columns(columns, row_count)[np.arange(row_count), selector]
    return selected_entries


def find_unique_rows(columns: Iterable[Numbers], row_count: int) -> tuple[Indices, Indices]:
    """Group the equal rows of `columns`, in order of first occurrence.

    Return `(representatives, inverse_indices)`: each group's first row, and each row's group.
    """
    keys: Indices = np.zeros(row_count, dtype=np.int64)
    key_bound, max_bound = 1, 8 * row_count  # keys below `max_bound` are grouped without sorting
    for column in columns:
        if len(column) > 1:
            digits, low, radix = _encode_column(column)
            if key_bound * radix >= 2**62:
                keys, key_bound = _compute_ranks(keys)
            elif row_count >= key_bound > max_bound / radix:  # columns are often correlated
                representatives, keys = _group_keys(keys, key_bound)
                key_bound = len(representatives)
            append_digits(keys, digits, low, radix)
            key_bound *= radix
    if key_bound == 1:
        return keys[:1], keys
    return _group_keys(*(_compute_ranks(keys) if key_bound > max_bound else (keys, key_bound)))


def append_digits(keys: Indices, column: Numbers, low: int, radix: int) -> None:
    """Append `column` − `low`, which is in `range(radix)`, to the mixed-radix `keys` in place."""
    if radix > 1:
        keys *= radix
        keys += column - low if low else column


def _group_keys(keys: Indices, key_bound: int) -> tuple[Indices, Indices]:
    """Return `find_unique_rows` of `keys`, which are in `range(key_bound)`."""
    rows = np.arange(len(keys))
    index_of_key = np.full(key_bound, len(keys))  # first the key's first row, then its group
    np.minimum.at(index_of_key, keys, rows)
    if 4 * key_bound < len(keys):
        representatives = np.sort(index_of_key[index_of_key < len(keys)])
    else:
        representatives = np.flatnonzero(index_of_key.take(keys) == rows)
    index_of_key[keys.take(representatives)] = rows[: len(representatives)]
    return representatives, index_of_key.take(keys)


def _encode_column(column: Numbers) -> tuple[Indices, int, int]:
    """Return equality-preserving integer codes for `column`, their minimum, and their radix."""
    if column.dtype.kind in "bi":
        low, high = int(column.min()), int(column.max())
        if high - low < 2**31:
            return column, low, high - low + 1
    ranks, rank_count = _compute_ranks(column)
    return ranks, 0, rank_count


def _compute_ranks(column: Numbers) -> tuple[Numbers, int]:
    unique_values, ranks = np.unique(column, return_inverse=True)
    return ranks, len(unique_values)


def split_into_chunks(lengths: Indices) -> Iterator[slice]:
    """Yield slices of `lengths` whose padded size is at most CHUNK_SIZE, or that have one row."""
    start = 0
    while start < len(lengths):
        candidates = lengths[start : start + CHUNK_SIZE // max(lengths[start], 1)]
        padded_sizes = np.maximum.accumulate(candidates) * np.arange(1, len(candidates) + 1)
        row_count = np.searchsorted(padded_sizes, CHUNK_SIZE, side="right")
        stop = start + max(int(row_count), 1)
        yield slice(start, stop)
        start = stop


def enumerate_segments(lengths: Indices) -> tuple[Indices, Indices]:
    """For segments of the given `lengths`, return each element's segment and its index in it."""
    segment_ids = np.arange(len(lengths)).repeat(lengths)
    starts = np.cumsum(lengths) - lengths
    return segment_ids, np.arange(len(segment_ids)) - starts.take(segment_ids)


def remap_indices(indices: Indices, new_indices: Indices) -> None:
    """Replace each non-negative entry i of `indices` by `new_indices[i]`, in place."""
    for start in range(0, len(indices), CHUNK_SIZE):
        chunk = indices[start : start + CHUNK_SIZE]
        np.copyto(chunk, new_indices.take(chunk, mode="clip"), where=chunk.min() >= 0 or chunk >= 0)


def select_integer_dtype(max_value: int) -> type[np.int32 | np.int64 | np.object_]:
    """Return the smallest of int32, int64 and Python int that holds `max_value`."""
    return select_index_dtype(max_value) if max_value < 2**62 else np.object_


class ArrayBuilder:
    """An appendable array. A large buffer is resized in place to avoid a second copy in memory."""

    def __init__(self) -> None:
        self._array: Numbers = np.empty(0, dtype=np.int32)
        self._pending_chunks: list[Numbers] = []
        self.size = self._stored_count = 0

    def extend(self, entries: Numbers, growth_factor: float = 1) -> None:
        """Append `entries`, which the caller must not modify afterward: they are copied later.

        `growth_factor` estimates the final size divided by the new size. Reserved memory that is
        never written costs nothing, and one allocation has fewer page faults than many resizes.
        """
        self._pending_chunks.append(entries)
        self.size += len(entries)
        if self.size - self._stored_count > MAX_PENDING_ENTRIES:
            self._store_pending(self.size if self._stored_count else int(self.size * growth_factor))
        elif MAX_PENDING_ENTRIES < self.size <= len(self._array):
            self._store_pending(self.size)

    @property
    def entries(self) -> Numbers:
        """A view of the stored entries, invalidated by the next method call on this builder."""
        self._store_pending(self.size + min(self.size, MAX_UNUSED_ENTRIES))
        return self._array[: self.size]

    def build_array(self) -> Numbers:
        self._store_pending(self.size)
        self._array.resize(self.size, refcheck=False)
        return self._array

    def _store_pending(self, capacity: int) -> None:
        """Copy the pending entries to the array, which grows to `capacity` if they do not fit."""
        if not self._pending_chunks:
            return
        dtype = np.result_type(self._array, *{entries.dtype for entries in self._pending_chunks})
        stored_count, is_full = self._stored_count, self.size > len(self._array)
        if dtype != self._array.dtype or (is_full and stored_count <= MAX_UNUSED_ENTRIES):
            capacity = max(capacity, len(self._array))
            self._array, stored_entries = (
                np.empty(capacity, dtype=dtype),
                self._array[:stored_count],
            )
            self._array[:stored_count] = stored_entries
        elif is_full:
            self._array.resize(capacity, refcheck=False)
        np.concatenate(self._pending_chunks, out=self._array[stored_count : self.size])
        self._pending_chunks, self._stored_count = [], self.size
