"""Deduplication of distributions, so that each is validated once and summed once per sweep.

Duplicates are common when an action determines part of the next state, as in inventory models.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Indices
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.jit import Kernel

MIN_ENTRIES = 1_000_000  # for fewer, the gain is less than the time to import numba
MIN_MEAN_ROW_LENGTH = 4  # summing a shorter row costs no more than looking up its shared sum
# The sample has SAMPLE_FACTOR × √n of the n rows. If each row has k duplicates, about 32 k of the
# sampled rows repeat another sampled row.
SAMPLE_FACTOR = 8
MIN_SAMPLE_DUPLICATES = 100
MAX_PROBES = 4  # of the hash table; a row that finds no match and no free slot is stored again


class RowClasses(NamedTuple):
    representatives: Indices  # one row of each class of bitwise equal rows
    inverse_indices: Indices  # the class of each row


def deduplicate_rows(matrix: CSRMatrix | DenseMatrix, rows: Indices) -> RowClasses | None:
    """Classify `rows` of `matrix`, or return None unless a sample has MIN_SAMPLE_DUPLICATES.

    For a small sample, half of its rows suffice. A matrix with fewer than MIN_ENTRIES entries, or
    with rows shorter than MIN_MEAN_ROW_LENGTH, is not sampled.
    """
    min_entries = max(MIN_ENTRIES, MIN_MEAN_ROW_LENGTH * matrix.row_count)
    if matrix.entry_count < min_entries or not len(rows):
        return None
    sample_size = SAMPLE_FACTOR * math.isqrt(len(rows))
    sample = rows[np.unique(np.random.default_rng(0).integers(len(rows), size=sample_size))]
    duplicate_count = len(sample) - len(_find_unique_rows(matrix, sample).representatives)
    has_many_duplicates = duplicate_count >= min(MIN_SAMPLE_DUPLICATES, len(sample) / 2)
    return _find_unique_rows(matrix, rows) if has_many_duplicates else None


def _find_unique_rows(matrix: CSRMatrix | DenseMatrix, rows: Indices) -> RowClasses:
    indptr, indices, data = matrix.to_kernel_view()
    bit_matrix = CSRMatrix(indptr, indices, data.view(np.uint64))
    hash_table = np.zeros(2 ** len(rows).bit_length(), dtype=np.uint32)
    representatives, next_class, class_of_row = np.zeros((3, len(rows)), dtype=np.int32)
    class_count = _classify_rows.compiled(
        bit_matrix, rows, hash_table, representatives, next_class, class_of_row
    )
    return RowClasses(representatives[:class_count], class_of_row)


@Kernel
def _classify_rows(
    matrix: CSRMatrix,
    rows: Indices,
    hash_table: Indices,
    representatives: Indices,
    next_class: Indices,
    class_of_row: Indices,
) -> int:
    """Group the equal `rows` of `matrix` into classes, and return the number of classes.

    The results are stored in `representatives` and `class_of_row`.
    Classes tend to recur in the same order, so `next_class` predicts each from the previous one,
    and `hash_table` is probed only after a misprediction.
    """
    class_count = current_class = 0
    for i in range(len(rows)):
        previous_class, current_class = current_class, next_class[current_class]
        if class_count == 0 or not _is_equal_row(matrix, rows[i], representatives[current_class]):
            current_class = _find_or_insert_row(
                matrix, rows[i], hash_table, representatives, class_count
            )
            next_class[previous_class] = current_class
        if current_class == class_count:
            representatives[class_count], class_count = rows[i], class_count + 1
        class_of_row[i] = current_class
    return class_count


def _find_or_insert_row(
    matrix: CSRMatrix, row: int, hash_table: Indices, representatives: Indices, new_class: int
) -> int:
    """Return the class of `row` in `hash_table`, or insert `row` and return `new_class`.

    `hash_table` stores class + 1, and 0 in an empty slot.
    """
    indptr, indices, bits = matrix
    row_hash = np.uint64(0)
    for entry in range(indptr[row], indptr[row + 1]):
        column = indices[entry] if len(indices) else entry - indptr[row]
        row_hash += (bits[entry] + column) * (column | np.uint64(1))
    first_probe = np.int64(
        (row_hash ^ row_hash >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    )
    for probe in range(first_probe, first_probe + MAX_PROBES):
        slot = probe & (len(hash_table) - 1)
        if hash_table[slot] == 0:
            hash_table[slot] = new_class + 1
            break
        if _is_equal_row(matrix, row, representatives[hash_table[slot] - 1]):
            return int(hash_table[slot]) - 1
    return new_class


def _is_equal_row(matrix: CSRMatrix, row: int, other_row: int) -> bool:
    indptr, indices, bits = matrix
    row_length = indptr[row + 1] - indptr[row]
    if row_length != indptr[other_row + 1] - indptr[other_row]:
        return False
    differing_bits = np.uint64(0)
    if row_length and bits[indptr[row]] != bits[indptr[other_row]]:
        return False
    for offset in range(row_length):  # no early exit, so that the loop is vectorized
        entry, other_entry = indptr[row] + offset, indptr[other_row] + offset
        differing_bits |= bits[entry] ^ bits[other_entry]
        if len(indices):
            differing_bits |= indices[entry] ^ indices[other_entry]
    return not differing_bits
