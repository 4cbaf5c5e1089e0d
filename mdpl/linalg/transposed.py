"""The transpose of a policy evaluation system, whose solution is a vector of expected visits."""

from dataclasses import dataclass
from typing import override

import numpy as np
lazy from scipy.sparse import csc_array, csr_array

from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.incomplete_lu import IncompleteLU
from mdpl.linalg.linear_systems import PolicySystem
from mdpl.linalg.sparse import CSRMatrix, to_kernel_matrix


@dataclass(frozen=True, eq=False)
class TransposedSystem:
    """The linear system (I − γP)ᵀ x = b, the transpose of `system`."""

    system: PolicySystem

    requires_pivoting = False
    is_transposed = False  # the matrix of `system` is already the transpose

    def build_matrix(self) -> csc_array:
        return self.system.build_matrix()

    def build_krylov_operator(self) -> IncompleteLU:
        system = self.system
        return _TransposedIncompleteLU(system.distributions, system.row_of_state, system.gamma)


class _TransposedIncompleteLU(IncompleteLU):
    """The transposed factors of I − γP. Factorizing the transpose could produce zero pivots."""

    def __init__(self, distributions: CSRMatrix, row_of_state: Indices, gamma: float) -> None:
        super().__init__(distributions, row_of_state, gamma)
        factors = self._factors
        self._inverse_diagonal = factors.inverse_diagonal  # it scales x here, and not b
        self._factors = factors._replace(
            lower=_transpose_triangle(factors.upper),
            upper=_transpose_triangle(factors.lower),
            inverse_diagonal=np.ones_like(factors.inverse_diagonal),
        )

    @override
    def recover_solution(self, y: Vector) -> Vector:
        return super().recover_solution(y) * self._inverse_diagonal


def _transpose_triangle(triangle: CSRMatrix) -> CSRMatrix:
    """Transpose the square matrix `triangle`, whose arrays may have unused trailing entries."""
    indptr, indices = (array.view(f"i{array.itemsize}") for array in triangle[:2])
    trimmed_matrix = CSRMatrix(indptr, indices[: indptr[-1]], triangle.data[: indptr[-1]])
    return to_kernel_matrix(csr_array(trimmed_matrix.to_scipy(trimmed_matrix.row_count).T))
