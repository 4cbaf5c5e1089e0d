import numpy as np
import pytest
from scipy import stats

from mdpl.core.episodes import compute_confidence_margin


@pytest.mark.parametrize("sample_count", [2, 60, 61, 100, 10_000, 20_000_000])
def test_margin_is_the_t_quantile_times_the_standard_error(sample_count):
    expected = stats.t.ppf(0.975, sample_count - 1) * 2 / np.sqrt(sample_count)
    assert compute_confidence_margin(np.array([4.0]), sample_count) == pytest.approx(expected, 1e-9)
