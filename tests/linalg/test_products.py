import numpy as np
import pytest

from mdpl.linalg import products
from mdpl.linalg.arrays import compute_offsets
from mdpl.linalg.sparse import CSRMatrix


def generate_matrix(rng, row_count, column_count):
    """Return a matrix with empty rows, zeros, and unsorted and repeated columns."""
    indptr = compute_offsets(rng.integers(5, size=row_count))
    indices = rng.integers(column_count, size=indptr[-1], dtype=np.int32)
    return CSRMatrix(indptr, indices, rng.integers(4, size=indptr[-1]) / 4)


@pytest.mark.parametrize("seed", range(20))
def test_numpy_and_scipy_give_the_same_arrays(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    row_count, inner_count, column_count = rng.integers(1, 8, size=3)
    left = generate_matrix(rng, row_count, inner_count)
    right = generate_matrix(rng, inner_count, column_count)
    results = []
    for limit in 1_000, -1:
        monkeypatch.setattr(products, "MAX_NUMPY_TERMS", limit)
        product = products.multiply_matrices(left, right, column_count)
        transpose = products.transpose_pattern(left.indptr, left.indices, inner_count)
        results.append([array.tolist() for array in (*product, *transpose)])
    assert results[0] == results[1]
