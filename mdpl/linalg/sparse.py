"""The CSR matrix type, its row kernels, and their multithreaded execution."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from mdpl.linalg.arrays import (
    Indices,
    Numbers,
    Vector,
    compute_offsets,
    gather_segment_indices,
    select_index_dtype,
)
from mdpl.support.jit import CompiledKernel, Kernel, compile_as, is_numba_loaded
from mdpl.support.threads import MAX_THREADS, run_concurrently

type MultiplyAdd = Callable[[Vector, Vector, Vector], object]  # of values, addend and out

JIT_MIN_ENTRIES = 500_000  # for fewer entries, SciPy finishes before numba has been imported
MIN_SCIPY_ENTRIES = 8_000  # for fewer, constructing a SciPy matrix costs more than it saves
MIN_ENTRIES_PER_THREAD = 120_000  # fewer entries take less time than waking a thread


class CSRMatrix(NamedTuple):
    """A compressed sparse row matrix of floats or Fractions, which kernels accept as an argument.

    Row i is `indptr[i]:indptr[i + 1]` of `indices` and `data`. Within a row, column indices may be
    unsorted, and duplicates are summed. Kernels can use the fields but not the methods.
    """

    indptr: Indices
    indices: Indices
    data: Numbers

    @classmethod
    def from_scipy(cls, matrix: csr_array) -> CSRMatrix:
        return cls(matrix.indptr, matrix.indices, matrix.data)

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def entry_count(self) -> int:
        return len(self.indices)

    @property
    def row_lengths(self) -> Indices:
        return np.subtract(self.indptr[1:], self.indptr[:-1])

    def to_scipy(self, column_count: int) -> csr_array:
        """Return a float64 SciPy matrix, which shares memory with this one where dtypes allow."""
        data = self.data.astype(float, copy=False)
        return csr_array((data, self.indices, self.indptr), shape=(self.row_count, column_count))

    def to_kernel_view(self) -> CSRMatrix:
        """Return the matrix with contiguous arrays and unsigned indices."""
        data = np.ascontiguousarray(self.data)
        return CSRMatrix(view_unsigned(self.indptr), view_unsigned(self.indices), data)

    def take_rows(self, rows: Indices) -> CSRMatrix:
        """Return a copy of `rows`, in that order. A row may be repeated."""
        entries = gather_segment_indices(self.indptr, rows)
        indptr = compute_offsets(self.row_lengths[rows])
        return CSRMatrix(indptr, self.indices[entries], self.data[entries])


def to_kernel_matrix(matrix: csr_array) -> CSRMatrix:
    """Return a view of the SciPy `matrix` to pass to a kernel."""
    return CSRMatrix.from_scipy(matrix).to_kernel_view()


def view_unsigned(indices: Indices) -> Indices:
    """Return an unsigned view of `indices`, for which numba omits the negative-index check."""
    return np.ascontiguousarray(indices).view(np.uint32 if indices.itemsize == 4 else np.uint64)


def to_kernel_indices(*arrays: Indices) -> tuple[Indices, ...]:
    """Cast the non-negative index `arrays` to a common dtype, so that a kernel compiles once."""
    if max(map(len, arrays)) >= 2**31:
        return tuple(np.ascontiguousarray(array, np.int64) for array in arrays)
    return tuple(np.ascontiguousarray(array, np.int32).view(np.uint32) for array in arrays)


def is_kernel_preferred(operation_count: int) -> bool:
    """Whether a compiled kernel should replace `operation_count` operations in NumPy and SciPy.

    Both compute the same floats, so a result does not depend on whether numba was already loaded.
    """
    return operation_count > JIT_MIN_ENTRIES or (is_numba_loaded() and _has_unfused_products())


@cache
def _has_unfused_products() -> bool:
    """Whether SciPy rounds each product, as kernels do. A build for ARM may fuse it with a sum."""
    factor = 1 + 2.0**-30
    return not (csr_array([[1.0, factor]]) @ np.array([-factor * factor, factor])).any()


def multiply_matrix_in_threads(matrix: csr_array, values: Vector) -> Vector:
    """Return `matrix @ values`, using threads if `matrix` exceeds `JIT_MIN_ENTRIES`."""
    if matrix.nnz <= JIT_MIN_ENTRIES:
        return np.asarray(matrix @ values)
    result = np.zeros(matrix.shape[0])
    bind_multiply_add(CSRMatrix.from_scipy(matrix), len(values))(values, result, result)
    return result


def bind_multiply_add(matrix: CSRMatrix, column_count: int) -> MultiplyAdd:
    """Return the fastest function that writes `addend` + `matrix` × `values` to `out`."""
    if not is_kernel_preferred(matrix.entry_count):
        scipy_matrix = matrix.to_scipy(column_count)
        return lambda values, addend, out: np.add(addend, scipy_matrix @ values, out=out)
    arrays = matrix.to_kernel_view()
    if matrix.entry_count < 2 * MIN_ENTRIES_PER_THREAD:
        return partial(_multiply_add_rows.compiled, 0, matrix.row_count, *arrays)
    return partial(run_in_threads, _multiply_add_rows, matrix.indptr, *arrays)


def view_in_loaded_scipy(matrix: CSRMatrix, column_count: int) -> csr_array | None:
    """Return `matrix` in SciPy if that is loaded, is faster, and computes the same floats."""
    is_faster = matrix.entry_count >= MIN_SCIPY_ENTRIES and "scipy.sparse" in sys.modules
    if not (is_faster and _has_unfused_products()):
        return None
    indptr, indices = (array.view(f"i{array.itemsize}") for array in matrix[:2])
    return CSRMatrix(indptr, indices, matrix.data).to_scipy(column_count)


def multiply_small_matrix(matrix: CSRMatrix, values: Vector) -> Vector:
    """Return the product of `matrix` and `values` in the floats of `dot_row`, with no import."""
    if (scipy_matrix := view_in_loaded_scipy(matrix, len(values))) is not None:
        return np.asarray(scipy_matrix @ values)
    rows = np.arange(matrix.row_count).repeat(matrix.row_lengths.astype(np.intp))
    products = matrix.data * values.take(matrix.indices)
    return np.bincount(rows, products, matrix.row_count).astype(float, copy=False)


def take_scaled_rows(matrix: CSRMatrix, rows: Indices, scale: float) -> CSRMatrix:
    """Return `scale` × `matrix[rows]`, with an empty row for a negative index."""
    if not is_kernel_preferred(len(rows) * matrix.entry_count // max(matrix.row_count, 1)):
        starts = matrix.indptr[rows]
        lengths = np.where(rows < 0, 0, matrix.indptr[1:][rows] - starts)
        indptr = compute_offsets(lengths)
        entries = np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(lengths)
        return CSRMatrix(indptr, matrix.indices[entries], scale * matrix.data[entries])
    source_matrix, rows = matrix.to_kernel_view(), np.ascontiguousarray(rows, np.int64)
    offsets = np.empty(len(rows) + 1, np.int64)
    _accumulate_row_lengths.compiled(source_matrix.indptr, rows, offsets)
    indptr = offsets.astype(select_index_dtype(entry_count := offsets.item(-1)))
    scaled_matrix = CSRMatrix(
        indptr, np.empty(entry_count, matrix.indices.dtype), np.empty(entry_count)
    )
    run_in_threads(
        _copy_scaled_rows, indptr, rows, scale, *source_matrix, *scaled_matrix.to_kernel_view()
    )
    return scaled_matrix


def _dot_row_unrolled(matrix: CSRMatrix, row: int, values: Vector) -> float:
    """Return `dot_row`. The compiler's own unrolling takes up to twice as long on short rows."""
    (indptr, indices, data), unsigned_one, dot_product = matrix, np.uint64(1), 0.0
    entry, stop = (
        np.uint64(indptr[np.uint64(row)]),
        np.uint64(indptr[np.uint64(row) + unsigned_one]),
    )
    while entry < stop:
        for _ in range(4):
            dot_product += data[entry] * values[indices[entry]]
            entry += unsigned_one
            if entry == stop:
                break
    return dot_product


@compile_as(_dot_row_unrolled)
def dot_row(matrix: CSRMatrix, row: int, values: Vector) -> float:
    """Return the dot product of `row` of `matrix` and `values`. Kernels can call this."""
    dot_product = 0.0
    for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
        dot_product += matrix.data[entry] * values[matrix.indices[entry]]
    return dot_product


# These kernels take the fields of a matrix, because passing a tuple takes several microseconds.


@CompiledKernel
def _multiply_add_rows(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    data: Vector,
    values: Vector,
    addend: Vector,
    out: Vector,
) -> None:
    matrix = CSRMatrix(indptr, indices, data)
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = addend[row] + dot_row(matrix, row, values)


@CompiledKernel
def _accumulate_row_lengths(indptr: Indices, rows: Indices, offsets: Indices) -> None:
    offsets[0] = offset = np.int64(0)
    for index in range(len(rows)):
        if rows[index] >= 0:
            offset += np.int64(indptr[rows[index] + 1] - indptr[rows[index]])
        offsets[index + 1] = offset


@CompiledKernel
def _copy_scaled_rows(
    start: int,
    stop: int,
    rows: Indices,
    scale: float,
    source_indptr: Indices,
    source_indices: Indices,
    source_data: Vector,
    indptr: Indices,
    indices: Indices,
    data: Vector,
) -> None:
    entry, unsigned_one = np.uint64(indptr[start]), np.uint64(1)
    for row in range(start, stop):
        source_entry, row_stop = np.uint64(source_indptr[rows[row]]), indptr[row + 1]
        while entry < row_stop:
            for _ in range(4):  # as in `_dot_row_unrolled`
                indices[entry] = source_indices[source_entry]
                data[entry] = scale * source_data[source_entry]
                entry, source_entry = entry + unsigned_one, source_entry + unsigned_one
                if entry == row_stop:
                    break


def run_in_threads(kernel: Kernel[..., None], offsets: Indices, *arguments: object) -> None:
    """Call `kernel(start, stop, *arguments)` on ranges that partition the segments of `offsets`.

    One thread processes each segment, so the result is independent of the thread count.
    """
    entry_count = int(offsets[-1])
    function = kernel.select_implementation(entry_count + len(offsets))
    thread_count = min(MAX_THREADS, entry_count // MIN_ENTRIES_PER_THREAD)
    if thread_count < 2 or (thread_count := min(thread_count, _count_cpus())) < 2:
        function(0, len(offsets) - 1, *arguments)
        return
    split_entries = [i * entry_count // thread_count for i in range(1, thread_count)]
    splits = offsets.searchsorted(np.array(split_entries, offsets.dtype))
    bounds = [0, *splits.tolist(), len(offsets) - 1]
    function(0, 0, *arguments)  # compile in this thread, which has the progress listener
    run_concurrently([partial(function, *pair, *arguments) for pair in pairwise(bounds)])


def _count_cpus() -> int:
    return os.process_cpu_count() or 1
