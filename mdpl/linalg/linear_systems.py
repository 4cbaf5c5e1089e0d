"""The square sparse systems A x = b that the solvers in `linear_solvers` accept."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
lazy from scipy.sparse import csc_array, csr_array

from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.sparse import CSRMatrix, MultiplyAdd, bind_multiply_add, take_scaled_rows
lazy from mdpl.linalg.incomplete_lu import MAX_PRODUCTS, IncompleteLU

type SciPyMatrix = csr_array  # a dataclass evaluates its annotations, which would import SciPy

# Without a preconditioner, each product after the warm-up must reduce the residual by this factor.
MAX_CONTRACTION_RATE = 0.96
WARMUP_ITERATIONS = 41
SAMPLED_ROW_COUNT = 8


class COOMatrix(NamedTuple):
    """A square matrix of floats or Fractions in coordinate format. Duplicate entries are summed."""

    rows: Indices
    columns: Indices
    data: Numbers
    size: int


class KrylovOperator(Protocol):
    """A preconditioned form A′ y = b′ of a system, with the iteration budget that suits it."""

    def transform_rhs(self, rhs: Vector) -> Vector:
        """Return b′ for b = `rhs`."""

    def recover_solution(self, y: Vector) -> Vector:
        """Return x for the solution `y`, which may be overwritten."""

    def multiply(self, y: Vector, out: Vector) -> None:
        """Write A′ y to `out`."""

    def is_over_budget(self, product_count: int, min_residual: float) -> bool:
        """Whether to stop after `product_count` products that reached `min_residual` at best."""

    @property
    def is_lu_feasible(self) -> bool:
        """Whether sparse LU can be the fallback if the iteration does not converge."""


class LinearSystem(Protocol):
    @property
    def requires_pivoting(self) -> bool: ...

    @property
    def is_transposed(self) -> bool:
        """Whether `build_matrix` returns the transpose of A, which saves converting it."""

    def build_matrix(self) -> csc_array: ...

    def build_krylov_operator(self) -> KrylovOperator: ...


@dataclass(frozen=True, eq=False)
class PolicySystem:
    """A = I − γP, where row s of P is `distributions[row_of_state[s]]`."""

    distributions: CSRMatrix
    row_of_state: Indices  # negative for a terminal state, whose row of P is zero
    gamma: float  # less than 1, so that A is nonsingular

    requires_pivoting = False
    is_transposed = True

    @property
    def size(self) -> int:
        return len(self.row_of_state)

    @cached_property
    def terminal_mask(self) -> Mask:
        return np.less(self.row_of_state, 0)

    @cached_property
    def discounted_transitions(self) -> CSRMatrix:
        """The square matrix γP."""
        return take_scaled_rows(self.distributions, self.row_of_state, self.gamma)

    @cached_property
    def sampled_transitions(self) -> CSRMatrix:
        """A few rows of γP, from row `size // 2`, by which a solver can reject the system early."""
        rows = self.row_of_state[self.size // 2 :][:SAMPLED_ROW_COUNT]
        return take_scaled_rows(self.distributions, rows, self.gamma)

    @cached_property
    def _multiply_add(self) -> MultiplyAdd:
        return bind_multiply_add(self.discounted_transitions, self.size)

    def sweep(self, x: Vector, rhs: Vector, out: Vector) -> None:
        """Write `rhs` + γP `x` to `out`."""
        self._multiply_add(x, rhs, out)

    def build_matrix(self) -> csc_array:
        """Return the transpose of I − γP in CSC format, built from the CSR rows of γP."""
        indptr, indices, data = self.discounted_transitions
        states = np.arange(self.size + 1, dtype=indptr.dtype)
        is_transition = np.ones(len(data) + self.size, dtype=bool)
        is_transition[indptr[:-1] + states[:-1]] = False
        rows = states[:-1].repeat(np.diff(indptr) + 1)
        entries = np.ones(len(is_transition))
        rows[is_transition], entries[is_transition] = indices, -data
        return csc_array((entries, rows, indptr + states), shape=(self.size, self.size))

    def build_krylov_operator(self) -> KrylovOperator:
        return IncompleteLU(self.distributions, self.row_of_state, self.gamma)


class UnpreconditionedOperator:
    """A mixin that makes a linear system its own `KrylovOperator`, with no preconditioner."""

    def build_krylov_operator(self) -> Self:
        return self

    def transform_rhs(self, rhs: Vector) -> Vector:
        return rhs

    def recover_solution(self, y: Vector) -> Vector:
        return y


@dataclass(frozen=True, eq=False)
class FactoredSystem(UnpreconditionedOperator, PolicySystem):
    """A system whose P is a product of factors, for the series and for BiCGSTAB only."""

    distributions: FactoredMatrix  # type: ignore[assignment]

    is_lu_feasible = False

    @cached_property
    def _rows(self) -> FactoredMatrix:
        return self.distributions.take_rows(np.maximum(self.row_of_state, 0))

    def sweep(self, x: Vector, rhs: Vector, out: Vector) -> None:
        np.add(rhs, self._multiply_transitions(x), out=out)

    def _multiply_transitions(self, values: Vector) -> Vector:
        return np.where(self.terminal_mask, 0, self.gamma * self._rows.multiply(values))

    def multiply(self, y: Vector, out: Vector) -> None:
        np.subtract(y, self._multiply_transitions(y), out=out)

    def is_over_budget(self, product_count: int, min_residual: float) -> bool:
        return product_count > MAX_PRODUCTS


@dataclass(frozen=True, eq=False)
class MatrixSystem(UnpreconditionedOperator):
    """A linear system with an explicit `matrix` and no preconditioner.

    BiCGSTAB converges fast on rapidly mixing chains, which are those whose LU factors fill in.
    """

    matrix: SciPyMatrix
    requires_pivoting: bool

    is_lu_feasible = True
    is_transposed = False

    def build_matrix(self) -> csc_array:
        return self.matrix.tocsc()

    def multiply(self, y: Vector, out: Vector) -> None:
        out[:] = self.matrix @ y

    def is_over_budget(self, product_count: int, min_residual: float) -> bool:
        return min_residual > MAX_CONTRACTION_RATE ** (product_count - WARMUP_ITERATIONS)
