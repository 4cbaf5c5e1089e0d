"""An incomplete LU (ILU) preconditioner for the policy evaluation system (I − γP) x = b.

P is split into its strictly lower, diagonal and strictly upper parts, and I − γP is approximated
by D (I − L)(I − U), which one forward and one backward substitution invert. D compensates for
the dropped fill-in: the paths that go to a lower-numbered state and then to a higher-numbered one.
The factorization is exact for triangular and for tridiagonal P.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.sparse import CSRMatrix, dot_row
from mdpl.support.jit import Kernel

# The fraction of the dropped fill-in that is moved to the diagonal. A value of 1 is optimal for a
# symmetric random walk, but unstable for a walk with drift.
RELAXATION = 0.85
MIN_LU_COST = 50  # matrix-vector products; no complete LU factorization is cheaper
MAX_PRODUCTS = 1_000  # per solve if LU is infeasible; after that, policy improvement gains more
MAX_SEPARATOR_SIZE = 1_500  # above this, complete LU factors would not fit in memory


class _Factors(NamedTuple):
    lower: CSRMatrix  # L
    upper: CSRMatrix  # U
    inverse_diagonal: Vector  # 1 / D
    diagonal_correction: Vector  # the diagonal of D⁻¹ (I − γP), minus 2
    workspace: Vector


class IncompleteLU:
    """The preconditioned operator A = (I − L)⁻¹ D⁻¹ (I − γP) (I − U)⁻¹, which is close to I.

    If A y = `transform_rhs(b)`, then x = `recover_solution(y)`.
    """

    def __init__(self, distributions: CSRMatrix, row_of_state: Indices, gamma: float) -> None:
        """Compute the ILU factors of I − `gamma` P.

        Row s of P is `distributions[row_of_state[s]]`, or zero if that index is negative.
        """
        matrix, indptr = distributions.to_kernel_view(), distributions.indptr
        state_count = len(row_of_state)
        entry_count = int(
            (indptr[1:][row_of_state] - indptr[row_of_state])[row_of_state >= 0].sum()
        )
        lower, upper = (_allocate_triangle(matrix, state_count, entry_count) for _ in range(2))
        self._factors = _Factors(lower, upper, *np.empty((3, state_count)))
        _compute_ilu_factors.compiled(matrix, row_of_state, gamma, self._factors)
        self._product_cost = state_count + entry_count / 4

    def transform_rhs(self, rhs: Vector) -> Vector:
        transformed_rhs = rhs * self._factors.inverse_diagonal
        _solve_triangular_system.compiled(self._factors.lower, transformed_rhs, transformed_rhs, 1)
        return transformed_rhs

    def recover_solution(self, y: Vector) -> Vector:
        _solve_triangular_system.compiled(self._factors.upper, y, y, -1)
        return y

    def multiply(self, y: Vector, out: Vector) -> None:
        _apply_operator.compiled(self._factors, y, out)

    def is_over_budget(self, product_count: int, min_residual: float) -> bool:
        """Whether `product_count` products have cost more than a complete LU factorization."""
        return product_count > MIN_LU_COST and product_count > self._estimate_product_budget()

    @property
    def is_lu_feasible(self) -> bool:
        return self.separator_size <= MAX_SEPARATOR_SIZE

    @cached_property
    def separator_size(self) -> int:
        """The estimated size of a vertex separator between the two halves of the state range."""
        lower, upper, *_ = self._factors
        middle_index, cut_sizes = (len(lower.indptr) - 1) // 2, []
        for triangle, row_slice in (
            (upper, slice(middle_index + 1)),
            (lower, slice(middle_index, None)),
        ):
            indptr = triangle.indptr[row_slice]
            columns = triangle.indices[indptr[0] : indptr[-1]]
            cut_entries = np.flatnonzero((columns >= middle_index) == (triangle is upper))
            rows = np.searchsorted(indptr - indptr[0], cut_entries, "right")
            cut_sizes.append(min(len(np.unique(rows)), len(np.unique(columns[cut_entries]))))
        return max(cut_sizes)

    def _estimate_product_budget(self) -> float:
        """Return the cost of a complete LU factorization, in matrix-vector products.

        The cubic term is the dense block of the separator. The square-root term is the sparse
        remainder, fitted on grid and queueing models.
        """
        if not self.is_lu_feasible:
            return MAX_PRODUCTS
        separator_size = self.separator_size
        return MIN_LU_COST + 20 * math.sqrt(separator_size) + separator_size**3 / self._product_cost


def _allocate_triangle(template: CSRMatrix, row_count: int, entry_count: int) -> CSRMatrix:
    indptr = np.zeros(row_count + 1, dtype=template.indptr.dtype)
    indices = np.empty(entry_count, dtype=template.indices.dtype)
    return CSRMatrix(indptr, indices, np.empty(entry_count))


@Kernel
def _solve_triangular_system(triangle: CSRMatrix, rhs: Vector, x: Vector, step: int) -> None:
    """Solve (I − `triangle`) x = `rhs`: forward if `step` is 1, backward if it is −1."""
    row = 0 if step > 0 else len(x) - 1
    for _ in range(len(x)):
        x[row] = rhs[row] + dot_row(triangle, row, x)
        row += step


@Kernel
def _apply_operator(factors: _Factors, y: Vector, out: Vector) -> None:
    """Write the product of `y` and the operator of `factors` to `out`, by Eisenstat's method.

    It takes two passes, because D⁻¹ (I − γP) = (I − L) + (I − U) + a diagonal matrix.
    """
    lower, upper, _, diagonal_correction, forward_solution = factors
    for row in range(len(y) - 1, -1, -1):
        out[row] = y[row] + dot_row(upper, row, out)
    for row in range(len(y)):
        diagonal_term = y[row] + diagonal_correction[row] * out[row]
        forward_solution[row] = diagonal_term + dot_row(lower, row, forward_solution)
        out[row] += forward_solution[row]


@Kernel
def _compute_ilu_factors(
    distributions: CSRMatrix, row_of_state: Indices, gamma: float, factors: _Factors
) -> None:
    indptr, successors, probabilities = distributions
    lower, upper, inverse_diagonal, diagonal_correction, upper_row_sums = factors
    lower_count = upper_count = 0
    for state in range(len(row_of_state)):
        row = row_of_state[state]
        diagonal, fill_in, upper_sum = 1.0, 0.0, 0.0
        for entry in range(indptr[row], indptr[row + 1] if row >= 0 else indptr[row]):
            successor, weight = successors[entry], gamma * probabilities[entry]
            if successor == state:
                diagonal -= weight
            elif successor < state:
                lower.indices[lower_count], lower.data[lower_count] = successor, weight
                lower_count += 1
                start = upper.indptr[successor]
                is_exact = (
                    upper.indptr[successor + 1] - start == 1 and upper.indices[start] == state
                )
                fill_in += weight * upper_row_sums[successor] * (1.0 if is_exact else RELAXATION)
            else:
                upper.indices[upper_count], upper.data[upper_count] = successor, weight
                upper_count += 1
                upper_sum += weight
        lower.indptr[state + 1], upper.indptr[state + 1] = lower_count, upper_count
        inverse_diagonal[state] = inverse_pivot = 1 / max(diagonal - fill_in, 1 - gamma)
        diagonal_correction[state] = diagonal * inverse_pivot - 2
        upper_row_sums[state] = upper_sum * inverse_pivot
        for entry in range(lower.indptr[state], lower.indptr[state + 1]):
            lower.data[entry] *= inverse_pivot
        for entry in range(upper.indptr[state], upper.indptr[state + 1]):
            upper.data[entry] *= inverse_pivot
