"""The product and the transpose of sparse matrices, in NumPy if they are small.

Importing SciPy takes longer than the rest of a small job. Both versions give the same arrays.
"""

import numpy as np
lazy from scipy.sparse import csr_array

from mdpl.linalg.arrays import Indices, compute_offsets, compute_segment_ids
from mdpl.linalg.sparse import CSRMatrix

MAX_NUMPY_TERMS = 20_000


def multiply_matrices(left: CSRMatrix, right: CSRMatrix, column_count: int) -> CSRMatrix:
    """Return the float product of `left` and `right`, which has `column_count` columns."""
    is_small = left.entry_count + right.row_count <= MAX_NUMPY_TERMS
    if not is_small or (lengths := right.row_lengths[left.indices]).sum() > MAX_NUMPY_TERMS:
        return CSRMatrix.from_scipy(left.to_scipy(right.row_count) @ right.to_scipy(column_count))
    terms = right.take_rows(left.indices)
    rows = compute_segment_ids(left.indptr).repeat(lengths).astype(np.int64)
    keys = rows * column_count + terms.indices
    _, first_terms, entry_of_term = np.unique(keys, return_index=True, return_inverse=True)
    sums = np.bincount(entry_of_term, left.data.repeat(lengths) * terms.data).astype(float)
    # SciPy omits zeros, and lists the columns of a row in reverse order of their first terms.
    order = np.lexsort((-first_terms, rows[first_terms]))
    order = order[sums[order] != 0]
    indptr = compute_offsets(np.bincount(rows[first_terms[order]], minlength=left.row_count))
    return CSRMatrix(indptr, terms.indices[first_terms[order]].astype(indptr.dtype), sums[order])


def transpose_pattern(indptr: Indices, indices: Indices, column_count: int) -> CSRMatrix:
    """Return the transpose of the sparsity pattern `indptr` and `indices`, with empty `data`."""
    if len(indices) <= MAX_NUMPY_TERMS:
        rows = compute_segment_ids(indptr)[indices.argsort(kind="stable")]
        offsets = compute_offsets(np.bincount(indices, minlength=column_count))
        return CSRMatrix(offsets, rows, np.zeros(0))
    shape = len(indptr) - 1, column_count
    matrix = csr_array((np.ones(len(indices), dtype=bool), indices, indptr), shape=shape).tocsc()
    return CSRMatrix(matrix.indptr, matrix.indices, np.zeros(0))
