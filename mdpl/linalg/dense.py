"""A matrix that stores every entry, and its kernels.

They use no BLAS, whose rounding depends on the number of its threads.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpl.linalg.arrays import NO_INDICES, Indices, Vector, compute_offsets, select_index_dtype
from mdpl.linalg.sparse import CSRMatrix, run_in_threads
from mdpl.support.jit import CompiledKernel, compile_as, is_numba_loaded, reassociate_sums

GROUP_SIZE = 4  # rows that are multiplied together, which keeps more memory requests in flight
SCAN_BLOCK_SIZE = 32  # entries that are tested for zeros at once


@dataclass(frozen=True, eq=False)
class DenseMatrix:
    array: Vector  # two-dimensional and C-contiguous; it may contain zeros

    @property
    def row_count(self) -> int:
        return len(self.array)

    @property
    def entry_count(self) -> int:
        return self.array.size

    @property
    def max_term_count(self) -> int:
        return int(self.array.shape[1])

    def to_kernel_view(self) -> CSRMatrix:
        """Return the rows as a `CSRMatrix` with empty `indices`."""
        entry_count, column_count = self.array.size, self.array.shape[1]
        dtype: Any = np.uint32 if entry_count < 2**32 else np.uint64
        indptr = np.arange(0, entry_count + 1, column_count, dtype=dtype)
        return CSRMatrix(indptr, NO_INDICES, self.array.ravel())

    def take_rows(self, rows: Indices) -> DenseMatrix:
        return DenseMatrix(self.array[rows])

    def multiply(self, values: Vector) -> Vector:
        result = np.empty(self.row_count)
        values = np.ascontiguousarray(values, dtype=float)
        multiply_dense_rows(self.to_kernel_view(), np.zeros(0, np.int64), values, result)
        return result

    def to_csr(self) -> CSRMatrix:
        """Return a copy of the nonzero entries."""
        array, dtype = self.array, select_index_dtype(self.array.size)
        indptr: Indices
        if is_numba_loaded():  # pages beyond the last entry are never touched, so they are free
            indptr, indices = np.empty(len(array) + 1, dtype), np.empty(array.size, dtype)
            nonzero_count = _compress_rows.compiled(
                array, indptr, indices, data := np.empty(array.size)
            )
            return CSRMatrix(indptr, indices[:nonzero_count], data[:nonzero_count])
        flat_indices = np.flatnonzero(is_nonzero := array != 0)
        indptr = compute_offsets(is_nonzero.sum(axis=1, dtype=dtype))
        indices = (flat_indices % array.shape[1]).astype(indptr.dtype)
        return CSRMatrix(indptr, indices, array.take(flat_indices))


def _multiply_groups(
    start: int, stop: int, matrix: CSRMatrix, rows: Indices, values: Vector, result: Vector
) -> None:
    """Compute the groups `start:stop` of `multiply_dense_rows`. The last one may repeat a row."""
    last_index, data = len(result) - 1, matrix.data
    for index_0 in range(GROUP_SIZE * start, GROUP_SIZE * stop, GROUP_SIZE):
        index_1, index_2, index_3 = (
            min(index_0 + 1, last_index),
            min(index_0 + 2, last_index),
            min(index_0 + 3, last_index),
        )
        row_0, row_1, row_2, row_3 = (
            (rows[index_0], rows[index_1], rows[index_2], rows[index_3])
            if len(rows)
            else (index_0, index_1, index_2, index_3)
        )
        result[index_0], result[index_1], result[index_2], result[index_3] = _dot_four_vectors(
            data[matrix.indptr[max(row_0, 0)] :],
            data[matrix.indptr[max(row_1, 0)] :],
            data[matrix.indptr[max(row_2, 0)] :],
            data[matrix.indptr[max(row_3, 0)] :],
            values,
        )


@reassociate_sums
def _dot_four_vectors(
    row_0: Vector, row_1: Vector, row_2: Vector, row_3: Vector, values: Vector
) -> tuple[float, float, float, float]:
    sum_0 = sum_1 = sum_2 = sum_3 = 0.0
    for column in range(len(values)):
        sum_0, sum_1 = (
            sum_0 + row_0[column] * values[column],
            sum_1 + row_1[column] * values[column],
        )
        sum_2, sum_3 = (
            sum_2 + row_2[column] * values[column],
            sum_3 + row_3[column] * values[column],
        )
    return sum_0, sum_1, sum_2, sum_3


@CompiledKernel
def _multiply_rows_in_thread(
    start: int, stop: int, matrix: CSRMatrix, rows: Indices, values: Vector, result: Vector
) -> None:
    _multiply_groups(start, stop, matrix, rows, values, result)


def _multiply_rows_serially(
    matrix: CSRMatrix, rows: Indices, values: Vector, result: Vector
) -> None:
    _multiply_groups(0, -(-len(result) // GROUP_SIZE), matrix, rows, values, result)


@compile_as(_multiply_rows_serially)
def multiply_dense_rows(matrix: CSRMatrix, rows: Indices, values: Vector, result: Vector) -> None:
    """Write the product of `rows` of the dense kernel view `matrix` and `values` to `result`.

    `rows` is int64, with no entries for all rows. A negative index selects row 0.
    """
    work_offsets = np.arange(0, len(result) + GROUP_SIZE, GROUP_SIZE) * len(values)
    run_in_threads(_multiply_rows_in_thread, work_offsets, matrix, rows, values, result)


@CompiledKernel
def _compress_rows(array: Vector, indptr: Indices, indices: Indices, data: Vector) -> int:
    """Write the nonzeros of `array` to `indptr`, `indices` and `data`; return the count."""
    nonzero_count = indptr[0] = 0
    for row in range(len(array)):
        for start in range(0, array.shape[1], SCAN_BLOCK_SIZE):
            block, has_nonzero = array[row, start : start + SCAN_BLOCK_SIZE], False
            for index in range(len(block)):
                has_nonzero |= block[index] != 0
            for index in range(len(block) if has_nonzero else 0):
                indices[nonzero_count], data[nonzero_count] = start + index, block[index]
                nonzero_count += block[index] != 0
        indptr[row + 1] = nonzero_count
    return nonzero_count
