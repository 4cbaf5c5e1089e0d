"""Inverse transform sampling from the rows of a sparse matrix, whose arrays are not copied."""

from typing import NamedTuple

import numpy as np

from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.random_numbers import RandomState, sample_uniform
from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.sparse import CSRMatrix, view_unsigned
from mdpl.support.jit import PassKernel

BLOCK_SIZE = 8  # entries; scanning a block takes less time than one mispredicted branch


class Distributions(NamedTuple):
    """The fields of a CSRMatrix whose rows sum to 1, with partial sums for a binary search."""

    indptr: Indices
    indices: Indices
    data: Vector
    # Item k is the sum of the entries before entry k × BLOCK_SIZE in its row, if that is long.
    partial_sums: Vector


def create_distributions(matrix: CSRMatrix) -> Distributions:
    indptr, data = view_uint32(matrix.indptr), np.ascontiguousarray(matrix.data, dtype=float)
    partial_sums = np.zeros(len(data) // BLOCK_SIZE + 1)
    if matrix.row_lengths.max() > BLOCK_SIZE:
        _store_partial_sums.select_implementation(len(data))(indptr, data, partial_sums)
    return Distributions(indptr, view_uint32(matrix.indices), data, partial_sums)


def view_uint32(indices: Indices) -> Indices:
    """Return `indices` with the one dtype for which the learner loop is compiled."""
    return view_unsigned(indices.astype(np.int32, copy=False))


@PassKernel
def _store_partial_sums(indptr: Indices, data: Vector, partial_sums: Vector) -> None:
    for row in range(len(indptr) - 1):
        partial_sum = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            if entry % BLOCK_SIZE == 0:
                partial_sums[entry // BLOCK_SIZE] = partial_sum
            partial_sum += data[entry]


def sample_entry(random_state: RandomState, distributions: Distributions, row: int) -> int:
    """Sample an entry index of `row`. A row with one entry consumes no random number."""
    indptr, _, data, partial_sums = distributions
    if len(data) < len(indptr):  # every row has one entry, so the next loads need not wait
        return row
    first_entry, last_entry = read_index(indptr, row), read_index(indptr, row + 1) - 1
    if first_entry == last_entry:
        return first_entry
    quantile = sample_uniform(random_state)
    if last_entry - first_entry >= BLOCK_SIZE:
        low_block, high_block = first_entry // BLOCK_SIZE, mask_index(last_entry) // BLOCK_SIZE
        while low_block < high_block:
            middle_block = mask_index((low_block + high_block + 1) >> 1)
            low_block, high_block = (
                (middle_block, high_block)
                if partial_sums[middle_block] <= quantile
                else (low_block, middle_block - 1)
            )
        if low_block * BLOCK_SIZE > first_entry:
            first_entry, quantile = (
                mask_index(low_block * BLOCK_SIZE),
                quantile - partial_sums[low_block],
            )
        last_entry = min(last_entry, first_entry + BLOCK_SIZE - 1)
    return find_quantile(data, first_entry, last_entry, quantile)


def find_quantile(probabilities: Vector, first_entry: int, last_entry: int, quantile: float) -> int:
    """Return the index in [`first_entry`, `last_entry`] at which the CDF exceeds `quantile`."""
    index = quantile_index = first_entry
    while index < last_entry:  # without a branch on `quantile`, which the processor cannot predict
        quantile -= probabilities[index]
        quantile_index += int(quantile >= 0)
        index = mask_index(index + 1)
    return mask_index(quantile_index)
