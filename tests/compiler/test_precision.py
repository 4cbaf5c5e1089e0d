"""Expressions have their exact value, whether a batch evaluates them in fractions or in floats."""

import math
import pickle
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest

import mdpl
from mdpl.support import limits
from tests.compiler.helpers import compile_model, get_error_messages, tabulate_choices


def compile_rewards(expression, max_index):
    model = compile_model(
        f"terminal end\nstate s(n in 0..{max_index})\n -> end reward {expression}"
    )
    return model.tensors


@pytest.mark.parametrize("max_index", [60, 3000])
@pytest.mark.parametrize(
    ("expression", "compute_expected"),
    [
        ("1e12 * (1 - (1 - 1e-12)**n)", lambda n: 10**12 * (1 - (1 - Fraction(1, 10**12)) ** n)),
        ("1 - 0.5**n < 1", lambda n: 1),
        ("0.9**n * 0.9 == 0.9**(n + 1)", lambda n: 1),
        ("floor(1 - 0.5**n) + ceil(0.5**n)", lambda n: 1),
        ("round(0.5 + 0.1**n)", lambda n: 1 + (n == 0)),
        ("3**n % 7", lambda n: pow(3, n, 7)),
        ("1 - (1 - 0.7**n)", lambda n: Fraction(7, 10) ** n),
        ("(-0.999)**n", lambda n: Fraction(-999, 1000) ** n),
        ("n in [1 + 0.5**(n + 70), 2]", lambda n: n == 2),
        ("1 if exp(-n - 800) else 0", lambda n: 1),
        ("exp(n + 800) / exp(n + 799) > 2.7", lambda n: 1),
        ("log(0.5**(n + 2000), 2)", lambda n: -n - 2000),
        ("sqrt(sqrt(n % 9)**2 - n % 9)", lambda n: 0),
        ("min(exp(-n), exp(-n)) * exp(n) + max(0, -exp(n))", lambda n: 1),
        ("min(1, 1 + 0.5**(n + 70)) == 1 < max(1, 1 + 0.5**(n + 70))", lambda n: 1),
        ("(-2)**sqrt(4)", lambda n: 4),
        ("20.0**15 / 1e19", lambda n: Fraction("3.2768")),
        ("comb(60, n % 61)", lambda n: math.comb(60, n % 61)),
        (
            "comb(2000, 1000) * 0.5**(2000 + n % 2)",
            lambda n: Fraction(math.comb(2000, 1000), 2 ** (2000 + n % 2)),
        ),
    ],
)
def test_expression_is_within_recorded_error(expression, compute_expected, max_index):
    mdp = compile_rewards(expression, max_index)
    assert mdp.relative_error < 2e-13
    for n in range(61):
        expected = compute_expected(n)
        assert abs(Fraction(mdp.choice_rewards[n]) - expected) <= mdp.relative_error * abs(expected)


@pytest.mark.parametrize("rate", ["1e-3", "1e-12", "1e-100"])
def test_cancellation_after_exp_is_recomputed(rate):
    with localcontext(prec=300):
        expected = (1 - (-Decimal(rate)).exp()) / Decimal(rate)
    reward = compile_rewards(f"(1 - exp(-{rate})) / {rate}", 0).choice_rewards[0]
    assert reward == pytest.approx(float(expected), rel=3e-16)


def test_comparison_with_tiny_term_needs_no_high_precision():
    assert compile_rewards("1 - 0.5**(n + 10**9) < 1", 1).choice_rewards.tolist() == [1, 1]


def test_rows_with_equal_floats_and_different_values_are_not_merged():
    model = compile_model(
        """terminal end
        state s(n in 50..51)
          let x = 1 - exp(-n)
          draw k in 0..1
          -> end reward -log(1 - x)"""
    )
    assert model.tensors.choice_rewards.tolist() == pytest.approx([50, 51], rel=1e-13)


def test_probability_below_float_range_keeps_its_successor():
    model = compile_model("terminal end\nstate s\n let p = exp(-2000)\n p -> end\n 1 - p -> s")
    assert tabulate_choices(model)["s", None][1].keys() == {"end", "s"}
    assert 0 < model.tensors.absolute_error < 1e-200


def test_product_of_probabilities_below_float_range_keeps_its_successor():
    steps = "".join(f" draw x{k} ~ bernoulli(1e-120)\n" for k in range(3))
    model = compile_model(f"state s(n in 0..1)\n{steps} -> s(x0 * x1 * x2)")
    assert tabulate_choices(model)["s(0)", None][1].keys() == {"s(0)", "s(1)"}


def test_negative_probability_within_rounding_error_is_rejected():
    source_text = "state s\n 1 -> s\n 1 - exp(1e-20) -> s"
    assert "probability -1e-20" in get_error_messages(source_text)[0]


@pytest.mark.parametrize("max_index", [3, 3000])
def test_mean_reward_that_rounds_to_zero_keeps_its_sign(max_index):
    # The mean reward is -5e-18 in every step.
    source_text = f"""gamma 1
        state s(n in 0..{max_index})
          1/2 -> s(n) reward 1
          1/2 -> s(n) reward -1 - 1e-17"""
    assert mdpl.solve(compile_model(source_text)).value("s(0)") == -math.inf


@pytest.mark.parametrize(
    "body",
    [
        "draw k in 0..1\n -> s(n) reward 1 if k else -1 - 1e-17",
        "1e-200 -> s(n) cost 1e-200\n 1 - 1e-200 -> s(n)",
        "-> s(n) cost 0.5**(n + 2000)",
    ],
)
def test_canceled_or_underflowed_mean_reward_is_not_assumed_zero(body):
    model = compile_model(f"gamma 1\nstate s(n in 0..1500)\n {body}")
    assert mdpl.solve(model).value("s(0)") == -math.inf


def test_irrational_gamma_near_one_is_not_rounded_to_one():
    gamma = compile_model("gamma exp(-1e-20)\nstate s\n -> s").default_objective.gamma
    assert float(1 - gamma) == pytest.approx(1e-20, rel=1e-15, abs=0)


def test_model_with_long_inexact_sum_can_be_pickled():
    source_text = "const total = sum(exp(-k) for k in 0..2000)\nstate s\n -> s reward total"
    rewards = pickle.loads(pickle.dumps(compile_model(source_text))).tensors.choice_rewards
    assert rewards[0] == pytest.approx(1 / (1 - math.exp(-1)), rel=1e-14)


def test_binomial_coefficients_are_valid_weights():
    model = compile_model("state s\n draw k in 0..60 weight comb(60, k)\n -> s reward k")
    assert model.tensors.choice_rewards[0] == pytest.approx(30, rel=1e-14)


def test_irrational_model_with_very_long_episodes_is_solved():
    # An episode of `wait` earns 1 in each of exp(60) visits to `a`.
    model = compile_model(
        """gamma 1
        terminal end
        state a
          action stop -> end reward 1
          action wait -> b reward 1
        state b
          action back
            exp(-60) -> end
            1 - exp(-60) -> a
          action again -> b"""
    )
    result = mdpl.solve(model)
    assert abs(result.value("a") - math.exp(60)) <= result.error_bound < 1e-9 * math.exp(60)


@pytest.mark.parametrize(
    "expression",
    [
        "1 - (1 - exp(-n))",
        "1 - 1 / (1 + exp(-n))",
        "1 - min(1 - exp(-n), 1) * (1 - exp(-2 * n))",
        "abs(1 - exp(n / 10**9))",
        "log(10**3 + n + 1) - log(10**3 + n)",
        "log(1 + exp(-n))",
        "sqrt(10**3 + n + 1) - sqrt(10**3 + n)",
        "1 - (1 - n / 10**25)**(n / 7)",
    ],
)
def test_common_cancellation_needs_no_arbitrary_precision(expression, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PRECISION_BITS", 0)
    mdp = compile_rewards(f"{expression} if n else 0", 60)
    functions = {"exp": Decimal.exp, "log": Decimal.ln, "sqrt": Decimal.sqrt}
    with localcontext(prec=100):
        for n in range(1, 61):
            expected = eval(expression, functions | {"n": Decimal(n)})
            error = abs(Decimal(mdp.choice_rewards[n]) / expected - 1)
            assert error <= mdp.relative_error < 2e-13
