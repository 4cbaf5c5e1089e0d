"""The expected visit counts of a set of transient states of a Markov chain."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Vector, compute_segment_ids
from mdpl.linalg.errors import PrecisionError
from mdpl.linalg.linear_solvers import (
    MAX_BANDWIDTH,
    MAX_DIRECT_SIZE,
    BandedSolver,
    BiCGSTABSolver,
    LinearSolver,
    SparseLUSolver,
)
from mdpl.linalg.linear_systems import PolicySystem
from mdpl.linalg.sparse import CSRMatrix
from mdpl.linalg.transposed import TransposedSystem

FORWARD_RTOL = 1e-10
MAX_PASSES = 3  # of iterative refinement


class Visits(NamedTuple):
    counts: Vector  # per state of the chain; 0 outside the set
    error: float  # bounds the sum of the absolute errors of `counts`
    exit_error: float  # bounds the sum of the errors of the exit probabilities


def count_visits(
    matrix: csr_array,
    states: Indices,
    initial_distribution: Vector,
    discounts: Vector,
    tolerance: float,
    model_errors: tuple[float, float],
) -> Visits:
    """Return the expected discounted visits to `states` before the chain `matrix` leaves them.

    The counts solve x = `initial_distribution` + Pᵀ (`discounts` x). A residual acts as added
    probability mass, so its effect on x is at most the expected step count until exit.
    `discounts` are γ or 1, and the bound covers the states whose discount is γ.
    `model_errors` are the relative and absolute errors of `matrix`, as in `SparseMDP`.
    """
    visit_counts = np.zeros(matrix.shape[0])
    if not len(states):
        return Visits(visit_counts, 0.0, 0.0)
    chain = _JumpChain(matrix, states, discounts[states])
    gamma = float(discounts.min())
    step_bound = 1 / (1 - gamma) if gamma < 1 else chain.bound_steps()
    solver, rhs = _JumpSolver(chain.jump_matrix, transpose=True), initial_distribution[states]
    arrivals, residual, rtol = np.zeros(len(states)), rhs, FORWARD_RTOL
    for _ in range(MAX_PASSES):
        arrivals = np.maximum(arrivals + solver.solve(residual, rtol), 0)
        residual = rhs + arrivals @ chain.jump_matrix - arrivals
        if not (error := float(np.abs(residual).sum()) * step_bound) > tolerance:
            break
        rtol = max(FORWARD_RTOL, 0.01 * tolerance / error)
    predecessor_counts = np.bincount(chain.jump_matrix.indices, minlength=len(states))
    term_counts = predecessor_counts + np.diff(chain.jump_matrix.indptr) + 4
    exit_error = float(np.abs(residual).sum() + FLOAT.epsilon * (term_counts @ arrivals))
    visit_counts[states] = arrivals / chain.exit_probabilities
    exit_error += 2 * float(np.dot(model_errors, (arrivals.sum(), visit_counts.sum())))
    return Visits(visit_counts, exit_error * step_bound if exit_error else 0.0, exit_error)


class _JumpChain:
    """The chain among `states` without its self-loops, so that 1 − P(s, s) is never computed."""

    def __init__(self, matrix: csr_array, states: Indices, discounts: Vector) -> None:
        rows = matrix[states]
        rows.data[rows.indices == states[compute_segment_ids(rows.indptr)]] = 0
        self.exit_probabilities: Vector = 1 - discounts + discounts * rows.sum(axis=1)
        rows.data *= np.repeat(discounts / self.exit_probabilities, np.diff(rows.indptr))
        self.jump_matrix: csr_array = rows[:, states]
        self.jump_matrix.eliminate_zeros()

    def bound_steps(self) -> float:
        """Return an upper bound on the expected number of steps from any state."""
        durations = 1 / self.exit_probabilities
        rtol = 0.1 * durations.min() / float(np.linalg.norm(durations))
        step_counts = _JumpSolver(self.jump_matrix, transpose=False).solve(durations, rtol)
        rounding_errors = (
            FLOAT.epsilon * (np.diff(self.jump_matrix.indptr) + 2) * np.abs(step_counts)
        )
        ratio = float(
            ((step_counts - self.jump_matrix @ step_counts - rounding_errors) / durations).min()
        )
        return float(step_counts.max()) / ratio if ratio > 0 else math.inf


class _JumpSolver:
    """Solves (I − `jump_matrix`) x = b or its transpose, by the first solver that succeeds."""

    def __init__(self, jump_matrix: csr_array, *, transpose: bool) -> None:
        self._is_identity = not jump_matrix.nnz
        self._solvers = _generate_solvers(jump_matrix, transpose=transpose)
        self._solver = next(self._solvers)

    def solve(self, rhs: Vector, rtol: float) -> Vector:
        if self._is_identity:
            return rhs
        try:
            while (solution := self._solver.solve(rhs, rtol)) is None:
                self._solver = next(self._solvers)
        except np.linalg.LinAlgError:
            raise PrecisionError("the chain's equations are singular in float64") from None
        return solution


def _generate_solvers(jump_matrix: csr_array, *, transpose: bool) -> Iterator[LinearSolver]:
    """Yield the banded LU, BiCGSTAB and sparse LU solvers that apply to `jump_matrix`."""
    rows = np.arange(jump_matrix.shape[0])
    forward_system = PolicySystem(CSRMatrix.from_scipy(jump_matrix), rows, 1.0)
    system = TransposedSystem(forward_system) if transpose else forward_system
    if len(rows) > MAX_DIRECT_SIZE:
        bandwidth = np.abs(jump_matrix.indices - compute_segment_ids(jump_matrix.indptr)).max(
            initial=0
        )
        if bandwidth <= MAX_BANDWIDTH:
            matrix = CSRMatrix.from_scipy(csr_array(jump_matrix.T) if transpose else jump_matrix)
            yield BandedSolver(PolicySystem(matrix, rows, 1.0))
        yield BiCGSTABSolver(system)
    yield SparseLUSolver(system)
