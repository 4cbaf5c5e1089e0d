"""Irrational numbers are equal only by a proof. Without one, a comparison is an error."""

import math
import random

import pytest

import mdpl
from tests.compiler.helpers import compile_model, get_error_messages

UNPROVED_ZERO = "(sqrt(3 + 2 * sqrt(2)) - 1 - sqrt(2))"


def create_source(reward, max_index=8):
    return f"gamma 1\nterminal end\nstate s(n in 1..{max_index})\n -> end reward {reward}"


def compute_rewards(reward, max_index=8):
    return compile_model(create_source(reward, max_index)).tensors.choice_rewards.tolist()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("sqrt(n)**2", "n"),
        ("sqrt(8 * n)", "2 * sqrt(2) * sqrt(n)"),
        ("sqrt(0.01 * n * n)", "n / 10"),
        ("sqrt((10**40 + 121 + n)**2 / 9)", "(10**40 + 121 + n) / 3"),
        ("(n**3)**(1 / 3)", "n"),
        ("1 / (sqrt(n + 1) + sqrt(n))", "sqrt(n + 1) - sqrt(n)"),
        ("((1 + sqrt(5)) / 2)**2", "(3 + sqrt(5)) / 2"),
        ("sqrt(1 + sqrt(n))**4", "1 + n + 2 * sqrt(n)"),
        ("(1 - sqrt(2))**-3", "-7 - 5 * sqrt(2)"),
        ("floor(log(2**n) / log(2))", "n"),
        ("ceil(log(10**n, 10))", "n"),
        ("log(0.1**n, 10)", "-n"),
        ("log(6 * n)", "log(2) + log(3 * n)"),
        ("log(0.5 + sqrt(n)) + log(2)", "log(1 + 2 * sqrt(n))"),
        ("10**log(n, 10)", "n"),
        ("0.5**log(n, 0.5)", "n"),
        ("exp(log(n + exp(1)))", "n + exp(1)"),
        ("log(exp(n / 3))", "n / 3"),
        ("exp(n) * exp(sqrt(2))", "exp(n + sqrt(2))"),
        ("exp(1)**n", "exp(n)"),
        ("n**sqrt(2) * 2**sqrt(2)", "(2 * n)**sqrt(2)"),
        ("sum(exp(k / n) / sum(exp(j / n) for j in 0..9) for k in 0..9)", "1"),
        ("1 / (1 + exp(n)) + 1 / (1 + exp(-n))", "1"),
        ("sin(n)**2 + cos(n)**2", "1"),
        ("sin(2 * n)", "2 * sin(n) * cos(n)"),
        ("cos(-n) + sin(-n)", "cos(n) - sin(n)"),
        ("normal_cdf(n / 3) + normal_cdf(-n / 3)", "1"),
        ("normal_cdf(log(n) - log(n))", "0.5"),
        ("abs(sin(n))**2", "1 - cos(n)**2"),
        ("max(sqrt(n), 2) * min(sqrt(n), 2)", "sqrt(4 * n)"),
        ("max(sqrt(8), 2 * sqrt(2))", "sqrt(8)"),
        ("0.9**(10**9 + n) + sqrt(2)", "sqrt(2) + 0.9**(10**9 + n)"),
        ("(sqrt(2) + exp(1) + log(3) + sin(n))**50", "(sin(n) + log(3) + exp(1) + sqrt(2))**50"),
    ],
)
def test_identity_is_proved(left, right):
    assert compute_rewards(f"({left}) == ({right})") == [1] * 8


@pytest.mark.parametrize(
    "condition",
    [
        "cos(1e-150) < 1 - 1e-300 / 2 + 1e-300**2 / 24",  # the next term of the series is negative
        "sin(1e-100) != 1e-100 - 1e-300 / 6 + 1e-100**5 / 120",
        "(1 + sqrt(2))**1000 != round((1 + sqrt(2))**1000)",  # they differ by (√2 - 1)^1000
        "sqrt(sin(4)**2) != sin(4)",
        "cos(3.141592653589793 / 2) > 0",
    ],
)
def test_nearly_equal_numbers_differ(condition):
    assert compute_rewards(condition, 1) == [1]


@pytest.mark.parametrize("max_index", [1, 300])
@pytest.mark.parametrize("expression", ["{} * n == 0", "floor({} + n)"])
def test_unproved_equality_is_rejected(expression, max_index):
    [message] = get_error_messages(create_source(expression.format(UNPROVED_ZERO), max_index))
    assert "irrational numbers that may be equal" in message


def test_unproved_zero_reward_enters_error_bound():
    result = mdpl.solve(compile_model(create_source(UNPROVED_ZERO)))
    assert abs(result.value("s(1)")) <= result.error_bound < 1e-200


def test_unproved_zero_gain_is_rejected():
    with pytest.raises(mdpl.NoAnswerError, match="sign"):
        mdpl.solve(compile_model(f"gamma 1\nstate s\n -> s reward {UNPROVED_ZERO}"))


def test_proved_zero_gain_is_accepted():
    source_text = "gamma 1\nstate s\n 1/3 -> s reward log(4)\n 2/3 -> s cost log(2)"
    assert mdpl.solve(compile_model(source_text)).value("s") == 0


def generate_expression(rng, depth):
    if not depth:
        return rng.choice(["1", "2", "3", "0.5", "0.3", "6", "-1", "-2"])
    template = rng.choice(
        ["{} + {}", "{} - {}", "{} * {}", "{} / (0.5 + abs({}))", "max({}, {})", "sqrt(abs({}))",
         "exp(min({}, 3))", "log(0.5 + abs({}))", "sin({})", "cos({})", "({})**2",
         "(0.5 + abs({}))**min({}, 2)"]
    )  # fmt: skip
    return f"({template.format(*(generate_expression(rng, depth - 1) for _ in range(2)))})"


@pytest.mark.parametrize("seed", range(40))
def test_distributive_law_is_proved_and_cancellation_keeps_value(seed):
    rng = random.Random(seed)
    a, b, c = (generate_expression(rng, 2) for _ in range(3))
    reward = f"({a} * ({b} + {c}) - {a} * {b} - {c} * {a}) * 1e60 + {b} + 0.1"
    expected = eval(b, vars(math).copy()) + 0.1
    assert compute_rewards(reward, 1) == [pytest.approx(expected, rel=1e-9, abs=1e-7)]
