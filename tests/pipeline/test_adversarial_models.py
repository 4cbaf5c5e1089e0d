"""Tests the error bound on ill-conditioned models, against independently derived start values."""

import math
from fractions import Fraction

import pytest

import mdpl

HEADER = "start s\nterminal end\n"
ORACLE_RTOL = 1e-14  # the error of an expected value that is computed in floats

MODELS = {
    # 1 - p = e^-50 per step ends the episode.
    "complement of a logistic probability": (
        "gamma 1\nstate s\n let p = 1 / (1 + exp(-50))\n p -> s reward 1\n 1 - p -> end",
        math.exp(50),
    ),
    "difference of normal tails": (
        "gamma 1\nstate s\n -> end reward normal_cdf(10) - normal_cdf(9)",
        (math.erfc(9 / math.sqrt(2)) - math.erfc(10 / math.sqrt(2))) / 2,
    ),
    # The variance of 1e9 + {0, 1, 2} is 2/3.
    "variance by cancellation under a draw": (
        "gamma 1\nstate s\n draw k in 0..2\n -> end reward (1e9 + k)**2 - (1e9 + 1)**2",
        Fraction(2, 3),
    ),
    "digit count at powers of ten": (
        "gamma 1\nstate s\n draw k in 0..29\n -> end reward floor(log(10**k, 10)) + 1",
        15.5,
    ),
    # 12 of the 81 lattice points in the disk of radius 5 lie on its circle.
    "lattice points on a circle": (
        "gamma 1\nstate s\n draw x in -5..5\n draw y in -5..5\n"
        " -> end reward 121 * (sqrt((0.1 * x)**2 + (0.1 * y)**2) <= 0.5)",
        81,
    ),
    # Σ 2^-(k + 1) (-1.9)^k
    "alternating series": (
        "gamma 1\nstate s\n draw k ~ geometric(0.5)\n -> end reward (-1.9)**k",
        Fraction(10, 39),
    ),
    # E[2^j | k] = e^k, and E[e^k] = e^(e - 1).
    "compound Poisson generating function": (
        "gamma 1\nstate s\n draw k ~ poisson(1)\n draw j ~ poisson(k)\n -> end reward 2**j",
        math.exp(math.e - 1),
    ),
    "large loss in the lower tail": (
        "gamma 1\nstate s\n draw k ~ poisson(500)\n -> end cost 1e220 if k == 0 else 0",
        -1e220 * math.exp(-500),
    ),
    "discount within 1e-12 of one": (
        "gamma exp(-1e-12)\nstate s\n -> s reward 1e-12",
        -1e-12 / math.expm1(-1e-12),
    ),
    "rare outcome with a huge reward": (
        "gamma 0.5\nstate s\n let p = 0.1**200\n p -> end reward 1e200\n 1 - p -> end cost 0.75",
        0.25,
    ),
    "weights of extreme scales": (
        "gamma 1\nstate s\n draw k in 0..1 weight exp(300 - 600 * k)\n -> end reward exp(500) * k",
        math.exp(-100),
    ),
    "parity of a rare count": (
        "gamma 1\nstate s\n draw k ~ poisson(1e-9)\n when k % 2 == 1 -> end\n"
        " otherwise -> s cost 1",
        1 + 2 / math.expm1(-2e-9),  # P(odd) = (1 - e^(-2 mean)) / 2
    ),
    "recurrent class that only a tail reaches": (
        "average\nstate s\n draw k ~ binomial(400, 0.5)\n when k == 400 -> t\n"
        " otherwise -> s reward 1\nstate t\n -> t reward 2",
        2,
    ),
    "fair bet in logarithms": (
        "gamma 1\nstate s\n action stop -> end cost 1\n action bet\n"
        " 0.5 -> s reward log(1.25)\n 0.5 -> s reward log(0.8)",
        0,
    ),
    "final reward that cancels": (
        "horizon 2\nstate s\n final reward 1e30 * (cos(1e-15) - 1)\n -> s",
        -0.5,
    ),
    # 1e22 is a float, and 1e22 + 1 is not.
    "large odd argument of sin": (
        "gamma 1\nstate s\n -> end reward sin(1e22 + 1)",
        math.sin(1e22) * math.cos(1) + math.cos(1e22) * math.sin(1),
    ),
}


@pytest.mark.parametrize(("source_text", "expected"), MODELS.values(), ids=MODELS.keys())
def test_start_value_is_within_error_bound(source_text, expected):
    result = mdpl.solve(mdpl.loads(HEADER + source_text))
    assert abs(result.start_value - expected) <= result.error_bound + ORACLE_RTOL * abs(expected)
    assert result.start_value == pytest.approx(expected, rel=1e-6, abs=0)


def test_error_bound_covers_probability_below_float_range():
    body = "draw k in 0..1 weight exp(300 - 800 * k)\n -> end reward exp(500) * k"
    result = mdpl.solve(mdpl.loads(f"{HEADER}gamma 1\nstate s\n {body}"))
    assert abs(result.start_value - math.exp(-300)) <= result.error_bound < 1e-50
