"""Parsing of large delimited files with PyArrow, which creates no Python object per cell."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import override

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv

from mdpl.formats.tabular.columns import SAMPLE_SIZE, Column, EncodedColumn, Rows
from mdpl.formats.tabular.number_parser import detect_decimal_separators
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector

BLOCK_BYTES_PER_COLUMN, MAX_BLOCK_BYTES = 1 << 18, 1 << 26  # a chunk then fits in the CPU cache
MIN_THREADED_ROWS = 100_000
MIN_RUN_LENGTH = 10  # the mean, from which finding runs is faster than converting each cell
MIN_INTEGER_BY_LENGTH = np.array([0, 0, *10 ** np.arange(1, 9)], dtype=np.int32)
PLAIN_NUMBER_PATTERN = r"^-?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"

# One task per core, so that the encoding of a column, which cannot be divided, keeps its core.
_core_semaphore = threading.Semaphore(pa.cpu_count())


def parse_columns(content: bytes, delimiter: str, column_count: int) -> list[Column] | None:
    """Parse the delimited `content` with PyArrow, or return None for irregular rows or quotes."""
    has_quotes, has_spaces = b'"' in content, b" " in content
    has_padded_quote = has_quotes and has_spaces and f'{delimiter} "'.encode() in content
    if has_padded_quote or (has_quotes and content.count(b'"') % 2):
        return None
    names = list(map(str, range(column_count)))
    block_size = min(BLOCK_BYTES_PER_COLUMN * column_count, MAX_BLOCK_BYTES)
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, block_size=block_size),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:  # rows of different lengths
        return None
    has_whitespace = has_spaces or not content.isascii() or (delimiter != "\t" and b"\t" in content)
    arrays = map(pc.utf8_trim_whitespace, table.columns) if has_whitespace else table.columns
    columns: list[Column] = list(map(ArrowColumn, arrays))
    is_padded = delimiter == " " and any(column.match_text("").any() for column in columns)
    return None if is_padded else columns


class ArrowColumn(Column):
    def __init__(self, strings: pa.ChunkedArray) -> None:
        self.strings = strings

    @override
    def __len__(self) -> int:
        return len(self.strings)

    @override
    def select_rows(self, rows: Rows) -> ArrowColumn:
        if isinstance(rows, slice):
            return ArrowColumn(self.strings[rows])
        if not len(rows):
            return ArrowColumn(self.strings[:0])
        # `take` concatenates the chunks, so restrict them first.
        first_row = int(rows.min())
        strings = self.strings[first_row : int(rows.max()) + 1]
        return ArrowColumn(strings.take(_convert_to_arrow(rows - first_row)))

    @cached_property
    @override
    def encoded(self) -> EncodedColumn:
        if not len(self):
            return EncodedColumn([], np.zeros(0, dtype=np.int32))
        with _core_semaphore:
            runs = list(map(_find_runs, self._chunks))
            array = pa.chunked_array([strings for strings, _ in runs]).dictionary_encode()
            codes = np.empty(len(self), dtype=np.int32)
            outputs = self._split_by_chunk(codes)
            for output, chunk, (_, run_lengths) in zip(outputs, array.chunks, runs, strict=True):
                output[:] = _expand_runs(np.from_dlpack(chunk.indices), run_lengths)
        return EncodedColumn(array.chunks[-1].dictionary.to_pylist(), codes)

    @override
    def concatenate(self, other_column: Column) -> Column:
        if not isinstance(other_column, ArrowColumn):
            return super().concatenate(other_column)
        chunks = self.strings.chunks + other_column.strings.chunks
        return ArrowColumn(pa.chunked_array(chunks, pa.string()))

    @override
    def match_text(self, text: str) -> Mask:
        mask = np.empty(len(self), dtype=bool)
        for chunk, output in zip(self._chunks, self._split_by_chunk(mask), strict=True):
            if np.equal(_count_bytes(chunk), len(text.encode()), out=output).any():
                output &= _convert_to_mask(pc.starts_with(chunk, text))
        return mask

    @override
    def parse_plain_numbers(self) -> Vector | None:
        # The inference of roles may have converted the column already.
        if (integers := vars(self).get("plain_integers")) is not None:
            return np.array(integers, dtype=float)
        is_encoded = "encoded" in vars(self) and len(self.encoded.categories) <= SAMPLE_SIZE
        if is_encoded or not self.is_numeric:
            return None
        separators = detect_decimal_separators(self.sample)
        separator = separators.pop() if len(separators) == 1 else None
        is_plain = all(re.fullmatch(PLAIN_NUMBER_PATTERN, text) for text in self.sample)
        return self._map_runs(partial(_parse_numbers, separator, is_plain), float)

    @cached_property
    @override
    def plain_integers(self) -> Indices | None:
        if not all(map(str.isdecimal, self.sample)):
            return None
        values = self._map_runs(_parse_integers, np.int32)
        return values if values.min(initial=0) >= 0 else None

    @cached_property
    def _chunks(self) -> list[pa.Array]:
        return list(filter(len, self.strings.chunks))

    def _split_by_chunk(self, values: Numbers) -> list[Numbers]:
        return np.split(values, np.cumsum(list(map(len, self._chunks)), dtype=int))[:-1]

    def _map_runs(self, function: Callable[[pa.Array], Numbers], dtype: type) -> Numbers:
        """Apply `function` to the runs of equal cells of each chunk, in threads."""

        def convert_chunk(chunk: pa.Array, output: Numbers) -> None:
            with _core_semaphore:
                strings, run_lengths = _find_runs(chunk)
                output[:] = _expand_runs(function(strings), run_lengths)

        results: Numbers = np.empty(len(self), dtype)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            map_function = pool.map if len(self) >= MIN_THREADED_ROWS else map
            list(map_function(convert_chunk, self._chunks, self._split_by_chunk(results)))
        return results


def _find_runs(strings: pa.Array) -> tuple[pa.Array, Indices | None]:
    """Run-length encode `strings`; return (`strings`, None) for runs below MIN_RUN_LENGTH.

    A table is usually sorted by state and action, so those columns have long runs.
    """
    if len(pc.run_end_encode(strings[:SAMPLE_SIZE]).values) > SAMPLE_SIZE // MIN_RUN_LENGTH:
        return strings, None
    runs = pc.run_end_encode(strings)
    return runs.values, np.diff(np.from_dlpack(runs.run_ends), prepend=0)


def _expand_runs(values: Numbers, run_lengths: Indices | None) -> Numbers:
    return values if run_lengths is None else values.repeat(run_lengths)


def _parse_numbers(decimal_separator: str | None, is_plain: bool, strings: pa.Array) -> Vector:
    """Parse `strings` as floats, with NaN for an invalid cell or an ambiguous one like 1.250."""
    if is_plain and _count_bytes(strings).all():  # a cell that fails takes as long as 50 others
        with suppress(pa.ArrowInvalid):
            return _cast_to_floats(decimal_separator, strings)
    encoded_strings = strings.dictionary_encode()
    categories = encoded_strings.dictionary
    values: Vector = np.full(len(categories), np.nan)
    rows = np.flatnonzero(
        _convert_to_mask(pc.match_substring_regex(categories, PLAIN_NUMBER_PATTERN))
    )
    with suppress(pa.ArrowInvalid):
        values[rows] = _cast_to_floats(decimal_separator, categories.take(_convert_to_arrow(rows)))
    return values.take(np.asarray(np.from_dlpack(encoded_strings.indices), dtype=int))


def _cast_to_floats(decimal_separator: str | None, strings: pa.Array) -> Vector:
    if decimal_separator != "." and b"." in _get_bytes(strings):
        return np.full(len(strings), np.nan)
    if decimal_separator == ",":
        strings = pc.replace_substring(strings, ",", ".")
    values = np.asarray(np.from_dlpack(strings.cast(pa.float64())), dtype=float)
    if not values.all() and _count_bytes(strings).max() > 5:
        return np.where((values == 0) & (_count_bytes(strings) > 5), np.nan, values)  # as in 1e-400
    return values


def _parse_integers(strings: pa.Array) -> Indices:
    """Parse `strings` as integers of 1 to 9 digits and no leading zero, or return -1 for all."""
    byte_counts = _count_bytes(strings)
    if byte_counts.max() > 9 or not byte_counts.all() or not _get_bytes(strings).isdigit():
        return np.full(len(strings), -1)
    values: Numbers = np.from_dlpack(strings.cast(pa.int32()))
    has_leading_zero = (values < MIN_INTEGER_BY_LENGTH.take(byte_counts)).any()
    return np.full(len(strings), -1) if has_leading_zero else values


# These helpers avoid `pa.array`, `pa.scalar` and `to_numpy`, which import pandas if installed.


def _get_offsets(strings: pa.Array) -> Indices:
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset)


def _count_bytes(strings: pa.Array) -> Indices:
    return np.diff(_get_offsets(strings))


def _get_bytes(strings: pa.Array) -> bytes:
    offsets = _get_offsets(strings)
    return bytes(strings.buffers()[2][int(offsets[0]) : int(offsets[-1])])


def _convert_to_mask(booleans: pa.Array) -> Mask:
    return np.from_dlpack(booleans.cast(pa.uint8())).view(bool)


def _convert_to_arrow(indices: Indices) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(indices, dtype=np.int64))
    return pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer])
