"""Products of single rows of a factored matrix with a vector, for kernels.

The mean of each row is memoized, so that any set of rows costs at most one pass over the factors.
"""

from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.sparse import CSRMatrix, dot_row, to_kernel_indices


class RowMeans(NamedTuple):
    """The stacked layers of a `FactoredMatrix`, and the memoized means of their rows."""

    layers: CSRMatrix
    column_count: int
    first_row: int  # the index in `layers` of row 0 of the matrix
    means: Vector
    versions: Indices  # a mean is valid if its version is the last item
    stack: Indices  # a row and an entry per factor


def create_row_means(matrix: FactoredMatrix) -> RowMeans:
    indptr, indices, data = layers = matrix.stack_layers()
    indptr, indices = to_kernel_indices(indptr, indices)
    versions = np.zeros(layers.row_count + 1, np.int64)
    versions[-1] = 1
    return RowMeans(
        CSRMatrix(indptr, indices, np.ascontiguousarray(data, float)),
        matrix.column_count,
        matrix.factor_row_count,
        np.empty(layers.row_count),
        versions,
        np.empty((len(matrix.factors), 2), np.uint64),
    )


def invalidate_means(memo: RowMeans) -> None:
    """Discard the memoized means, after the vector has changed."""
    memo.versions[len(memo.means)] += 1


def compute_row_mean(memo: RowMeans, row: int, values: Vector) -> float:
    """Return the product of `row` of the matrix and `values`."""
    index, version = np.uint64(memo.first_row + row), memo.versions[len(memo.means)]
    if memo.versions[index] != version:
        if len(memo.stack):
            _store_means(memo, index, values)
        else:
            memo.means[index], memo.versions[index] = dot_row(memo.layers, row, values), version
    return float(memo.means[index])


def _store_means(memo: RowMeans, row: np.uint64, values: Vector) -> None:
    """Store the mean of `row` of the layers, and of each row that it reads, depth first."""
    (indptr, indices, data), column_count, _, means, versions, stack = memo
    version, offset, unsigned_one = versions[len(means)], np.uint64(column_count), np.uint64(1)
    depth, entry, weighted_sum = 0, np.uint64(indptr[row]), 0.0
    while True:
        stop = indptr[row + unsigned_one]
        while entry < stop:
            index = np.uint64(indices[entry])
            if index < offset:
                weighted_sum += data[entry] * values[index]
            elif versions[index - offset] == version:
                weighted_sum += data[entry] * means[index - offset]
            else:
                break
            entry += unsigned_one
        if entry < stop:  # this entry is read again once its row has a mean
            stack[depth, 0], stack[depth, 1], means[row] = row, entry, weighted_sum
            row = np.uint64(indices[entry]) - offset
            depth, entry, weighted_sum = depth + 1, np.uint64(indptr[row]), 0.0
            continue
        means[row], versions[row] = weighted_sum, version
        if depth == 0:
            return
        depth -= 1
        row, entry = stack[depth, 0], stack[depth, 1]
        weighted_sum = means[row]
