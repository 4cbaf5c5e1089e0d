"""The linear solvers, and `RefinementSolver`, which combines two of them for full precision.

| solver | suited to |
| --- | --- |
| `PointerDoublingSolver` | deterministic chains |
| `BandedSolver` | chains whose transitions stay near the diagonal |
| `DenseLUSolver` | very small systems |
| `BiCGSTABSolver` | large systems |
| `SparseLUSolver` | any system whose factors fit in memory |
| `RationalSolver` | small systems of Fractions |

`NeumannSeriesSolver`, for rapidly mixing chains and small γ, is in `neumann_series`.

Constructing a floating-point solver does no work: factors are computed by the first `solve`.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
lazy from flint import fmpq, fmpq_mat
lazy from scipy.linalg import solve_banded
lazy from scipy.sparse import csc_array, csr_array
lazy from scipy.sparse.linalg import SuperLU, splu

from mdpl.linalg.arrays import Indices, Numbers, Vector, compute_segment_ids
from mdpl.linalg.dense_lu import eliminate_in_place
from mdpl.linalg.errors import PRECISION_HINT, PrecisionError
from mdpl.linalg.linear_systems import COOMatrix, LinearSystem, MatrixSystem, PolicySystem
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support import limits, progress
from mdpl.support.errors import NoAnswerError
lazy from mdpl.linalg.bicgstab import iterate_bicgstab

MAX_BANDWIDTH = 16  # the largest |s′ − s| that `BandedSolver` accepts
MAX_DENSE_SIZE = 99  # beyond this, OpenBLAS uses threads, and its rounding depends on their number
MAX_TINY_SIZE = 16  # up to this, elimination in NumPy is as fast as a call to SuperLU
MAX_DIRECT_SIZE = 1_000  # up to this size, LU is cheap even if the factors are dense
REFINEMENT_RTOL = 1e-9  # of each of the two passes, which together reach float64 precision


class LinearSolver(Protocol):
    def solve(self, rhs: Numbers, rtol: float, /) -> Numbers | None:
        """Return x with A x ≈ `rhs`, aiming at the relative residual `rtol`.

        Return None if this solver is unsuitable, so that the caller falls back to the next one.
        """


class DirectSolver(Protocol):
    """A `LinearSolver` that always solves to the full precision of its number type."""

    def solve(self, rhs: Numbers, rtol: float = 0.0, /) -> Numbers: ...


@dataclass(frozen=True, eq=False)
class PointerDoublingSolver:
    """Solves (I − γP) x = b for a deterministic P by pointer doubling.

    `solve` returns None if a state has several successors.
    """

    system: PolicySystem

    def solve(self, rhs: Vector, rtol: float) -> Vector | None:
        if self.system.sampled_transitions.row_lengths.max(initial=0) > 1:
            return None
        matrix, nonterminal_mask = self.system.discounted_transitions, ~self.system.terminal_mask
        if matrix.entry_count > np.count_nonzero(nonterminal_mask):
            return None
        successors = np.arange(len(rhs))
        partial_sum = rhs.copy()
        discount = self.system.gamma
        successors[nonterminal_mask] = matrix.indices
        while discount > rtol and (successor_sums := partial_sum[successors]).any():
            partial_sum += discount * successor_sums
            successors, discount = successors[successors], discount**2
        return partial_sum


@dataclass(frozen=True, eq=False)
class BandedSolver:
    """Solves (I − γP) x = b by banded LU factorization, for b = 0 in terminal states.

    `solve` returns None if the bandwidth exceeds `MAX_BANDWIDTH`.
    """

    system: PolicySystem

    def solve(self, rhs: Vector, rtol: float = 0.0) -> Vector | None:
        equation_count, sampled_rows = self.system.size, self.system.sampled_transitions
        if (
            np.abs(self._compute_diagonals(sampled_rows, equation_count // 2)).max(initial=0)
            > MAX_BANDWIDTH
        ):
            return None
        matrix = self.system.discounted_transitions
        diagonals = self._compute_diagonals(matrix, 0)
        lower_bandwidth = -int(diagonals.min(initial=0))
        upper_bandwidth = int(diagonals.max(initial=0))
        if max(lower_bandwidth, upper_bandwidth) > MAX_BANDWIDTH:
            return None
        flat_indices = (
            upper_bandwidth - diagonals.astype(np.int64)
        ) * equation_count + matrix.indices
        entries = self._clear_terminal_columns(-matrix.data, matrix.indices)
        diagonal_count = lower_bandwidth + upper_bandwidth + 1
        band = np.bincount(flat_indices, entries, diagonal_count * equation_count).reshape(
            -1, equation_count
        )
        band[upper_bandwidth] += 1
        x: Vector = solve_banded((lower_bandwidth, upper_bandwidth), band, rhs, check_finite=False)
        return x

    def _compute_diagonals(self, rows: CSRMatrix, start: int) -> Indices:
        """Return s′ − s, or 0 if s′ is terminal, for `rows` of the states from `start` on."""
        distances = rows.indices - start - compute_segment_ids(rows.indptr)
        return self._clear_terminal_columns(distances, rows.indices)

    def _clear_terminal_columns(self, entries: Numbers, columns: Indices) -> Numbers:
        if self.system.terminal_mask.any():
            entries[self.system.terminal_mask[columns]] = 0
        return entries


@dataclass(frozen=True, eq=False)
class DenseLUSolver:
    """Solves (I − γP) x = b by dense LU factorization, which avoids importing SuperLU.

    `solve` returns None for more than `MAX_DENSE_SIZE` equations.
    """

    system: PolicySystem

    def solve(self, rhs: Vector, rtol: float = 0.0) -> Vector | None:
        state_mask = ~self.system.terminal_mask
        equation_count = int(np.count_nonzero(state_mask))
        if equation_count > MAX_DENSE_SIZE or len(rhs) > 2 * MAX_DENSE_SIZE:
            return None
        indptr, columns, data = self.system.discounted_transitions
        index_of_state = (state_mask.cumsum() - 1) * state_mask  # terminal columns add 0 at index 0
        flat_indices = (equation_count * index_of_state).repeat(indptr[1:] - indptr[:-1])
        flat_indices += index_of_state[columns]
        entries = np.bincount(
            flat_indices, -data * state_mask[columns], equation_count * equation_count
        )
        entries[:: equation_count + 1] += 1
        x = np.zeros(len(rhs))
        try:
            x[state_mask] = np.linalg.solve(
                entries.reshape(equation_count, equation_count), rhs[state_mask]
            )
        except np.linalg.LinAlgError:
            return None
        return x


@dataclass(frozen=True, eq=False)
class BiCGSTABSolver:
    """BiCGSTAB with the system's preconditioner, which is ILU for a `PolicySystem`."""

    system: LinearSystem

    def solve(self, rhs: Vector, rtol: float) -> Vector | None:
        """Solve for `rhs` to relative residual `rtol`.

        Return None once LU factorization is estimated to be cheaper. If the LU factors would not
        fit in memory, return an iterate that may exceed `rtol`.
        """
        if not (scale := float(np.abs(rhs).max())):  # scaling keeps squared norms in range
            return np.zeros_like(rhs)
        operator = self.system.build_krylov_operator()
        y, residual, min_residual = np.zeros_like(rhs), 1.0, 1.0
        residuals = iterate_bicgstab(operator.multiply, operator.transform_rhs(rhs / scale), y)
        for product_count, residual in enumerate(residuals, 1):
            progress.report_progress("evaluating a policy", product_count)
            if residual <= rtol:
                return operator.recover_solution(scale * y)
            min_residual = min(min_residual, residual)
            if math.isnan(residual) or operator.is_over_budget(product_count, min_residual):
                break
        if operator.is_lu_feasible:
            return None
        return operator.recover_solution(scale * y) if residual < 1 else np.zeros_like(y)


@dataclass(frozen=True, eq=False)
class SparseLUSolver:
    """Solves `system` by sparse LU factorization (SuperLU), reusing the factors across solves."""

    system: LinearSystem

    def solve(self, rhs: Vector, rtol: float = 0.0) -> Vector:
        factors, transpose = self._factorization
        x: Vector = factors.solve(rhs, transpose)
        return x

    @cached_property
    def _factorization(self) -> tuple[SuperLU, Literal["N", "T"]]:
        matrix = self.system.build_matrix()
        factorize = splu if self.system.requires_pivoting else _factorize_without_pivoting
        try:
            return factorize(matrix), "T" if self.system.is_transposed else "N"
        except RuntimeError:
            raise _create_singular_error(matrix.shape[0]) from None


def _factorize_without_pivoting(matrix: csc_array) -> SuperLU:
    """Return the LU factorization of a diagonally dominant `matrix`, such as I − γP.

    Pivots are taken from the diagonal, so the ordering only minimizes fill-in. `relax=1` disables
    relaxed supernodes, which would fill the factors of an acyclic chain.
    """
    return splu(matrix, "MMD_AT_PLUS_A", 0, relax=1, panel_size=4, options={"SymmetricMode": True})


class RationalSolver:
    """Dense exact elimination with FLINT, for a matrix and right-hand sides of Fractions."""

    def __init__(self, matrix: COOMatrix) -> None:
        if matrix.size > limits.MAX_EXACT_STATES:
            raise NoAnswerError(
                f"exact arithmetic supports at most {limits.MAX_EXACT_STATES:,} states,"
                f" got {matrix.size:,}"
            )
        self._matrix = fmpq_mat(matrix.size, matrix.size)
        entries = zip(matrix.rows.tolist(), matrix.columns.tolist(), matrix.data, strict=True)
        for row, column, value in entries:
            self._matrix[row, column] += fmpq(value.numerator, value.denominator)

    def solve(self, rhs: Numbers, rtol: float = 0.0) -> Numbers:
        if not len(rhs):
            return rhs
        column = fmpq_mat(len(rhs), 1, [fmpq(b.numerator, b.denominator) for b in rhs])
        solution = self._matrix.solve(column).entries()
        return np.array([Fraction(int(x.p), int(x.q)) for x in solution], dtype=object)


@dataclass(frozen=True, eq=False)
class _TinySolver:
    """Solves a dense `matrix` without SciPy. Pivoting is avoided, to keep relative precision."""

    matrix: Vector
    requires_pivoting: bool

    def solve(self, rhs: Vector, rtol: float = 0.0) -> Vector:
        factors, x = self.matrix.copy(), rhs.astype(float)
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            if self.requires_pivoting:
                return np.asarray(np.linalg.solve(factors, x), dtype=float)
            eliminate_in_place(factors, x)
            if factors.diagonal().all():
                return x
        raise _create_singular_error(len(x))


def _create_singular_error(equation_count: int) -> PrecisionError:
    message = f"the {equation_count:,} policy evaluation equations are singular in float64"
    return PrecisionError(message, hint=PRECISION_HINT)


class RefinementSolver:
    """Solves a sparse system to float64 precision with one step of iterative refinement.

    Unless `is_direct`, a large system uses `BiCGSTABSolver` until that first fails, and
    `SparseLUSolver` afterward.
    """

    def __init__(
        self, matrix: COOMatrix, *, pivoting: bool = False, is_direct: bool = False
    ) -> None:
        """Prepare to solve `matrix`, which needs `pivoting` unless it is diagonally dominant."""
        shape = (matrix.size, matrix.size)
        self._matrix: Vector | csr_array
        self._solvers: list[LinearSolver]
        if matrix.size <= MAX_TINY_SIZE:
            self._matrix = np.zeros(shape)
            np.add.at(self._matrix, (matrix.rows, matrix.columns), matrix.data)
            self._solvers = [_TinySolver(self._matrix, pivoting)]
            return
        self._matrix = csr_array((matrix.data, (matrix.rows, matrix.columns)), shape=shape)
        system = MatrixSystem(self._matrix, pivoting)
        self._solvers = [SparseLUSolver(system)]
        if matrix.size > MAX_DIRECT_SIZE and not is_direct:
            self._solvers.insert(0, BiCGSTABSolver(system))

    def solve(self, rhs: Vector, rtol: float = 0.0) -> Vector:
        if not len(rhs):
            return rhs
        while (x := self._solve_and_refine(self._solvers[0], rhs)) is None:
            del self._solvers[0]
        return x

    def _solve_and_refine(self, solver: LinearSolver, rhs: Vector) -> Vector | None:
        if (x := solver.solve(rhs, REFINEMENT_RTOL)) is None:
            return None
        with np.errstate(all="ignore"):  # the caller checks for overflow
            residual = rhs - self._matrix @ x
        correction = solver.solve(residual, REFINEMENT_RTOL)
        return None if correction is None else x + correction
