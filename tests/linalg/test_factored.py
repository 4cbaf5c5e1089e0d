import numpy as np
import pytest
from scipy.sparse import csr_array

from mdpl.linalg.factored import FactoredMatrix, compose_matrices
from mdpl.linalg.sparse import CSRMatrix


def generate_factored_matrix(seed, column_count=7):
    """Return a random factored matrix, and its product as a dense array."""
    rng, substitution, matrices = np.random.default_rng(seed), np.eye(column_count), []
    for row_count in [*rng.integers(1, 9, rng.integers(1, 5)), 300]:
        shape = row_count, len(substitution)
        dense_matrix = rng.random(shape) * (rng.random(shape) < 0.3)
        matrices.append(CSRMatrix.from_scipy(csr_array(dense_matrix)))
        product = dense_matrix @ substitution
        substitution = np.vstack([substitution, product])
    return FactoredMatrix(matrices[-1], tuple(matrices[:-1]), column_count), product


@pytest.mark.parametrize("seed", range(5))
def test_factored_matrix_agrees_with_dense_product(seed):
    matrix, expected = generate_factored_matrix(seed)
    values, rows = np.arange(7.0), np.array([5, 0, 5])
    assert matrix.multiply(values) == pytest.approx(expected @ values)
    assert matrix.compute_product().to_scipy(7).toarray() == pytest.approx(expected)
    assert matrix.take_rows(rows).multiply(values) == pytest.approx(expected[rows] @ values)
    assert matrix.has_larger_product(np.count_nonzero(expected) / 2)
    assert not matrix.has_larger_product(np.count_nonzero(expected) * 2)


def test_compute_product_keeps_entry_that_would_underflow():
    factor = CSRMatrix(np.array([0, 2]), np.array([0, 1]), np.array([1, 1e-200]))
    matrix = FactoredMatrix(factor._replace(indices=np.array([0, 2])), (factor,), 2)
    assert matrix.may_underflow
    assert (matrix.compute_product().to_scipy(2).toarray() > 0).all()


def test_compose_matrices_multiplies_from_the_left():
    matrix, product = generate_factored_matrix(0)
    weights = np.random.default_rng(0).random((4, matrix.row_count))
    composed_matrix = compose_matrices(CSRMatrix.from_scipy(csr_array(weights)), matrix)
    assert composed_matrix.simplify().to_scipy(7).toarray() == pytest.approx(weights @ product)
    assert (matrix.bound_row_lengths() >= np.count_nonzero(product, axis=1)).all()
