from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from mdpl.linalg.arithmetic import FLOAT, RATIONAL
from mdpl.linalg.errors import PrecisionError
from mdpl.linalg.linear_solvers import (
    BandedSolver,
    BiCGSTABSolver,
    PointerDoublingSolver,
    SparseLUSolver,
)
from mdpl.linalg.linear_systems import COOMatrix, PolicySystem
from mdpl.linalg.neumann_series import NeumannSeriesSolver
from mdpl.linalg.sparse import CSRMatrix
from tests.solvers.random_problems import TOPOLOGIES, generate_problem


def generate_system(topology, gamma):
    """Return the `PolicySystem` of the first-action policy of a random problem with `topology`."""
    mdp = generate_problem(2, topology, gamma).mdp
    rows = np.where(mdp.terminal_mask, -1, mdp.choice_offsets[:-1]).astype(np.int64)
    return PolicySystem(mdp.distributions, rows, gamma)


def create_uniform_system(successors, state_count, gamma):
    """Return a `PolicySystem` in which state i moves uniformly to `successors[i]`.

    Of the `state_count` states, those without a row in `successors` are terminal.
    """
    row_count, row_length = successors.shape
    indptr = row_length * np.arange(row_count + 1, dtype=np.int32)
    matrix = CSRMatrix(
        indptr, np.int32(successors.ravel()), np.full(successors.size, 1 / row_length)
    )
    rows = np.where(np.arange(state_count) < row_count, np.arange(state_count), -1)
    return PolicySystem(matrix, rows, gamma)


def assert_matches_dense_solve(solver_type, system, **tolerances):
    nonterminal_mask = system.row_of_state >= 0
    rhs = np.random.default_rng(0).normal(size=system.size) * nonterminal_mask
    distributions = system.distributions.to_scipy(system.size).toarray()
    transitions = distributions[system.row_of_state] * nonterminal_mask[:, None]
    expected = np.linalg.solve(np.eye(system.size) - system.gamma * transitions, rhs)
    assert solver_type(system).solve(rhs, 1e-10) == pytest.approx(expected, **tolerances)


@pytest.mark.parametrize(
    "solver_type",
    [partial(NeumannSeriesSolver, max_term_count=100), BiCGSTABSolver, SparseLUSolver],
)
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_general_solver_matches_dense_solve(solver_type, topology):
    assert_matches_dense_solve(solver_type, generate_system(topology, 0.6), abs=1e-8)


@pytest.mark.parametrize("gamma", [0.0, 0.9, 1 - 1e-6])
@pytest.mark.parametrize("terminal_count", [0, 5])
def test_pointer_doubling_matches_dense_solve(gamma, terminal_count):
    successors = np.random.default_rng(0).integers(60, size=(60 - terminal_count, 1))
    assert_matches_dense_solve(PointerDoublingSolver, create_uniform_system(successors, 60, gamma))


def test_banded_solver_accepts_only_small_bandwidth():
    assert_matches_dense_solve(BandedSolver, generate_system("path", 0.99))
    assert BandedSolver(generate_system("expander", 0.99)).solve(np.ones(60)) is None


def test_neumann_series_without_extrapolation_is_a_partial_sum():
    # Each of 10 states moves to the next with reward 1, and the last to a terminal state.
    system = create_uniform_system(np.arange(1, 11)[:, None], 11, 0.5)
    x = NeumannSeriesSolver(system, 3, should_extrapolate=False).solve(
        1.0 * (np.arange(11) < 10), 0
    )
    assert x.tolist() == [1.875] * 7 + [1.75, 1.5, 1, 0]


@pytest.mark.parametrize("terminal_count", [0, 1])
def test_neumann_series_extrapolates_the_slowest_mode(terminal_count):
    # The second eigenvalue is about 0.3. The first is above 0.99, and would need 2,000 terms.
    successors = np.random.default_rng(0).integers(200, size=(200 - terminal_count, 12))
    solver_type = partial(NeumannSeriesSolver, max_term_count=25)
    assert_matches_dense_solve(solver_type, create_uniform_system(successors, 200, 0.999), abs=1e-6)


def test_incomplete_lu_is_exact_for_acyclic_chain():
    system = generate_system("acyclic", 0.99)
    y, product = np.random.default_rng(0).normal(size=(2, system.size))
    system.build_krylov_operator().multiply(y, product)
    assert product == pytest.approx(y)


def test_separator_size_of_square_grid_is_one_row():
    # 20 x 20 cells that move up or down. Only row 9 has transitions into the second half.
    cells = np.arange(400)
    successors = np.stack([np.maximum(cells - 20, 0), np.minimum(cells + 20, 399)], axis=1)
    assert create_uniform_system(successors, 400, 0.9).build_krylov_operator().separator_size == 20


@pytest.mark.parametrize("is_expander", [True, False])
def test_float_solver_reaches_full_precision_on_large_system(is_expander):
    # BiCGSTAB converges on the expander. On the cycle it stalls, and sparse LU is the fallback.
    state_count, rng = 2_000, np.random.default_rng(0)
    rows = np.arange(state_count).repeat(4)
    columns = (
        rng.integers(state_count, size=4 * state_count) if is_expander else (rows + 1) % state_count
    )
    data = np.append(np.ones(state_count), np.full(4 * state_count, -0.999 / 4))
    matrix = COOMatrix(
        np.append(np.arange(state_count), rows),
        np.append(np.arange(state_count), columns),
        data,
        state_count,
    )
    expected = rng.normal(size=state_count)
    rhs = np.bincount(matrix.rows, data * expected[matrix.columns])
    solver = FLOAT.create_solver(matrix)
    assert solver.solve(rhs) == pytest.approx(expected, rel=0, abs=1e-12)
    assert not solver.solve(np.zeros(state_count)).any()


def test_float_solver_raises_precision_error_on_singular_matrix():
    matrix = COOMatrix(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), np.ones(4), 2)
    with pytest.raises(PrecisionError, match="singular in float64"):
        FLOAT.create_solver(matrix).solve(np.ones(2))


def test_rational_solver_sums_duplicates_and_is_exact():
    # x + y / 3 = 1 and 7 y = 1.
    data = np.array([Fraction(1, 2), Fraction(1, 2), Fraction(1, 3), Fraction(7)])
    matrix = COOMatrix(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), data, 2)
    x = RATIONAL.create_solver(matrix).solve(RATIONAL.zeros(2) + 1)
    assert x.tolist() == [Fraction(20, 21), Fraction(1, 7)]
