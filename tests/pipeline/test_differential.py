from collections import Counter

import pytest

from tests.pipeline.differential import check_program


def test_values_of_generated_programs_are_within_error_bound():
    result_counts = Counter(map(check_program, range(150)))
    assert result_counts["solved"] >= 135


@pytest.mark.parametrize("seed", [56235, 78054])
def test_factored_program_with_infinite_values_is_solved(seed):
    assert check_program(seed) == "solved"
