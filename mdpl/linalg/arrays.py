"""Array type aliases, and operations on arrays that are partitioned into consecutive segments.

Segment i is `offsets[i]:offsets[i + 1]`, like row i of a CSR matrix.
"""

from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Number = float | Fraction
Vector = NDArray[np.float64]
Numbers = NDArray[Any]  # float64, or Fraction objects in rational arithmetic
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

NO_INDICES: Indices = np.zeros(0, np.uint32)  # represents None in the arguments of a kernel
MAX_SHORT_LENGTH = 3  # the mean length of the segments for which indexing is faster
MIN_SHORT_SEGMENT_COUNT = 500  # for fewer, the number of NumPy calls matters more


def compute_offsets(segment_sizes: Indices) -> Indices:
    """Return the offsets of segments with the given `segment_sizes`."""
    offsets = np.zeros(len(segment_sizes) + 1, dtype=select_index_dtype(int(segment_sizes.sum())))
    np.cumsum(segment_sizes, out=offsets[1:])
    return offsets


def compute_segment_ids(offsets: Indices) -> Indices:
    """Return the segment index of each element, for the segments of `offsets`."""
    segment_count = len(offsets) - 1
    dtype = select_index_dtype(segment_count)
    if segment_count and offsets[0] == 0 and has_short_segments(offsets):
        increments = np.zeros(offsets[-1] + 1, dtype)
        np.add.at(increments, offsets[1:-1], dtype(1))
        return increments.cumsum(out=increments)[:-1]
    segment_ids: Numbers = np.arange(segment_count, dtype=dtype)
    return segment_ids.repeat(offsets[1:] - offsets[:-1])


def has_short_segments(offsets: Indices) -> bool:
    """Return whether the mean segment length of `offsets` is below about MAX_SHORT_LENGTH.

    `repeat` and `reduceat` are then slow, because they take about 10 ns per segment.
    """
    offset_count = len(offsets)
    return offset_count > MIN_SHORT_SEGMENT_COUNT and bool(
        offsets[-1] < MAX_SHORT_LENGTH * offset_count
    )


def compute_reversal(offsets: Indices) -> Indices:
    """Return the permutation that reverses each segment of `offsets`, which starts at 0."""
    sums = (offsets[:-1].astype(np.int64) + offsets[1:] - 1).repeat(np.diff(offsets))
    permutation: Indices = sums - np.arange(len(sums))
    return permutation


def gather_segment_indices(offsets: Indices, segments: Indices) -> Indices:
    """Return the element indices of `segments`, concatenated in that order."""
    segment_sizes = offsets[segments + 1] - offsets[segments]
    starts = compute_offsets(segment_sizes)
    indices: Indices = np.repeat(offsets[segments] - starts[:-1], segment_sizes) + np.arange(
        starts[-1]
    )
    return indices


def reduce_segments(operation: np.ufunc, values: Numbers, offsets: Indices) -> Numbers:
    """Reduce each segment of `values` with `operation`. An empty segment yields 0."""
    is_nonempty = offsets[1:] > offsets[:-1]
    segment_results = np.zeros(len(is_nonempty), dtype=values.dtype)
    segment_results[is_nonempty] = operation.reduceat(values, offsets[:-1][is_nonempty])
    return segment_results


def compute_range(values: Numbers) -> tuple[float, float]:
    """Return the minimum and the maximum of `values`, with less overhead than `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())


def compute_span(values: Vector) -> float:
    minimum, maximum = compute_range(values)
    return maximum - minimum


def compute_min_magnitude(values: Vector) -> float:
    """Return the smallest nonzero |`values`|, or inf."""
    bits = np.abs(values).view(np.uint64)  # ordered like the floats, and 0 − 1 wraps around
    bits -= np.uint64(1)
    min_bits = bits.min(keepdims=True, initial=2**64 - 1) + np.uint64(1)
    return float(min_bits.view(float)[0]) or np.inf


def select_index_dtype(max_index: int) -> type[np.int32 | np.int64]:
    return np.int32 if max_index < 2**31 else np.int64


@lru_cache(typed=True)
def to_fraction(number: Number) -> Fraction:
    """Convert `number` to a Fraction through its shortest decimal, so that 0.9 becomes 9/10."""
    return number if isinstance(number, Fraction) else Fraction(str(number))
