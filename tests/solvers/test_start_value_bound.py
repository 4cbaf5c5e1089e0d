import math
from fractions import Fraction

import pytest

import mdpl


@pytest.mark.parametrize("state_count", [2, 7, 1_000])
@pytest.mark.parametrize("offset", [0, 10**9])
def test_error_bound_covers_rounding_of_start_value(state_count, offset):
    model = mdpl.loads(
        f"horizon 0\nstart\ndraw k in 1..{state_count} weight k\n-> s(k)\n"
        f"state s(k in 1..{state_count})\nfinal reward {offset} + (-1)**k * k\n-> s(k)"
    )
    result, weights = mdpl.solve(model), range(1, state_count + 1)
    expected = offset + Fraction(sum((-1) ** k * k * k for k in weights), sum(weights))
    assert abs(Fraction(result.start_value) - expected) <= result.error_bound
    assert result.error_bound < 1e-12 * (offset + state_count**2)


def test_error_bound_covers_truncated_start_distribution():
    # Counts above 40 have no state, so the tail cannot be extended.
    model = mdpl.loads(
        "gamma 1\nstart\ndraw k ~ poisson(1)\n-> s(k)\nterminal end\n"
        "state s(k in 0..40)\n-> end reward 1 if k == 25 else 0"
    )
    result = mdpl.solve(model)
    assert abs(result.start_value - math.exp(-1) / math.factorial(25)) <= result.error_bound
