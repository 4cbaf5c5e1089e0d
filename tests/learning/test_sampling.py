"""The random numbers and the distributions of the learner loop, against NumPy."""

import numpy as np
import pytest

from mdpl.learning.distributions import create_distributions, sample_entry
from mdpl.learning.random_numbers import create_random_state, sample_uniform
from mdpl.linalg.arrays import compute_offsets
from mdpl.linalg.sparse import CSRMatrix

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")


@pytest.mark.parametrize("seed", [(0, 0), (7, 1999), (2**70, 3)])
def test_uniform_samples_equal_those_of_numpy(seed):
    random_state, expected = create_random_state(seed), np.random.default_rng(seed).random(2000)
    assert [sample_uniform(random_state) for _ in expected] == expected.tolist()


def test_sample_entry_inverts_the_cumulative_distribution():
    rng = np.random.default_rng(0)
    rows = [
        rng.dirichlet(np.full(entry_count, 0.5))
        for entry_count in rng.permutation(np.arange(1, 41))
    ]
    indptr, data = compute_offsets(np.array(list(map(len, rows)))), np.concatenate(rows)
    distributions = create_distributions(CSRMatrix(indptr, np.arange(len(data)), data))
    random_state, reference_rng = create_random_state((1,)), np.random.default_rng((1,))
    for row, probabilities in enumerate(rows):
        quantiles = reference_rng.random(100) if len(probabilities) > 1 else np.zeros(100)
        expected = indptr[row] + np.searchsorted(np.cumsum(probabilities), quantiles, side="right")
        assert [
            sample_entry(random_state, distributions, row) for _ in expected
        ] == expected.tolist()
