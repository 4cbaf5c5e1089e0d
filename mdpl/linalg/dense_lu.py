"""Policy evaluation by Gaussian elimination that skips zeros, in NumPy or in a kernel.

I − γP is diagonally dominant, so it needs no pivoting. Both versions subtract the same products
from each entry in the same order, so they compute the same floats.
"""

import numpy as np

from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.jit import compile_as


def _eliminate_by_rows(
    matrix: CSRMatrix,
    rows: Indices,
    gamma: float,
    x: Vector,
    upper_factor: Vector,
    row_ends: Indices,
) -> None:
    state_count = len(x)
    for state in range(state_count):
        # Only columns `start:end` of this row are initialized; the others are implicitly 0.
        entries = upper_factor[state]
        start, end = _load_row(matrix, rows[state], state, gamma, entries)
        for pivot in range(start, state):
            if entries[pivot] == 0:
                continue
            factor, pivot_end = entries[pivot] / upper_factor[pivot, pivot], row_ends[pivot]
            while end < pivot_end:
                entries[end], end = 0, end + 1
            for column in range(np.uint64(pivot + 1), np.uint64(pivot_end)):
                entries[column] -= factor * upper_factor[pivot, column]
            x[state] -= factor * x[pivot]
        row_ends[state] = end
    for state in range(state_count - 1, -1, -1):
        value = x[state]
        for column in range(row_ends[state] - 1, state, -1):
            value -= upper_factor[state, column] * x[column]
        x[state] = value / upper_factor[state, state]


def _load_row(
    matrix: CSRMatrix, row: int, state: int, gamma: float, entries: Vector
) -> tuple[int, int]:
    """Write the row of I − γP for `state` to a range of `entries`, and return that range."""
    start, end, is_sparse = state, state + 1, len(matrix.indices) > 0
    first_entry, last_entry = matrix.indptr[max(row, 0)], matrix.indptr[row + 1]  # none if row < 0
    for entry in range(first_entry, last_entry):
        column = matrix.indices[entry] if is_sparse else entry - first_entry
        start, end = min(start, np.intp(column)), max(end, np.intp(column) + 1)  # type: ignore[assignment]
    for column in range(start, end):
        entries[column] = 0
    for entry in range(first_entry, last_entry):
        column = matrix.indices[entry] if is_sparse else entry - first_entry
        entries[column] -= gamma * matrix.data[entry]
    entries[state] += 1
    return start, end


@compile_as(_eliminate_by_rows)
def solve_policy_system(
    matrix: CSRMatrix,
    rows: Indices,
    gamma: float,
    x: Vector,
    upper_factor: Vector,
    row_ends: Indices,
) -> None:
    """Overwrite b = `x` with the solution of (I − γP) x = b.

    Row s of P is row `rows[s]` of the kernel view `matrix`, or 0 if that index is −1. The square
    array `upper_factor` and `row_ends` are workspace.
    """
    state_count = len(x)
    states, columns, probabilities = gather_entries(matrix, rows)
    entries = np.bincount(
        states * state_count + columns, -gamma * probabilities, state_count * state_count
    )
    entries[:: state_count + 1] += 1
    eliminate_in_place(entries.reshape(state_count, state_count), x)


def eliminate_in_place(system: Vector, x: Vector) -> None:
    """Overwrite b = `x` with the solution of `system` x = b, without pivoting."""
    state_count = len(x)
    for pivot in range(state_count - 1):
        lower_rows = pivot + 1 + system[pivot + 1 :, pivot].nonzero()[0]
        if lower_rows.size:
            columns = system[pivot].nonzero()[0]
            end = columns[-1] + 1 if columns.size else 0
            factors = system[lower_rows, pivot] / system[pivot, pivot]
            system[lower_rows, pivot + 1 : end] -= factors[:, None] * system[pivot, pivot + 1 : end]
            x[lower_rows] -= factors * x[pivot]
    for state in range(state_count - 1, -1, -1):
        x[state] /= system[state, state]
        x[:state] -= system[:state, state] * x[state]


def gather_entries(matrix: CSRMatrix, rows: Indices) -> tuple[Indices, Indices, Vector]:
    """Return the entries of `rows` of the sparse `matrix` as (index into `rows`, column, value)."""
    starts = matrix.indptr[np.maximum(rows, 0)].astype(np.intp)
    lengths = matrix.indptr[rows + 1].astype(np.intp) - starts
    row_indices = np.arange(len(rows)).repeat(lengths)
    entries = np.arange(len(row_indices)) + (starts + lengths - lengths.cumsum()).repeat(lengths)
    return row_indices, matrix.indices[entries].astype(np.intp), matrix.data[entries]
