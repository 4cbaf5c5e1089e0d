"""The error bound covers the truncated tail of a draw, or the model is rejected."""

import math
from fractions import Fraction

import pytest
from scipy import stats

import mdpl
from tests.compiler.helpers import compile_model, get_error_messages


def create_source(distribution, *lines, criterion="gamma 1"):
    return "\n".join([criterion, "terminal end", "state s", f"draw k {distribution}", *lines])


def sum_geometric_series(probability, get_reward):
    return math.fsum(probability * (1 - probability) ** k * get_reward(k) for k in range(20_000))


@pytest.mark.parametrize(
    ("distribution", "reward", "expected"),
    [
        ("~ geometric(0.1)", "100 * 1.1**k", 1000),  # 100 × 0.1 / (1 - 0.9 × 1.1)
        ("~ geometric(0.5)", "2**k / 3**k", 0.75),  # 0.5 / (1 - 1/3)
        ("~ poisson(3)", "10**k", math.exp(27)),  # the generating function exp(3 (10 - 1))
        ("~ poisson(1)", "1e30 if k > 20 else 0", 1e30 * stats.poisson.sf(20, 1)),
        ("~ poisson(1)", "max(k - 39, 0) > 0", stats.poisson.sf(39, 1)),
        ("~ geometric(0.5)", "k**12", 28_091_567_595),  # the ordered Bell number
        ("~ binomial(3000, 0.01)", "2**k", 1.01**3000),
        ("~ geometric(0.5)", "k * 1.5**k", 6),  # 0.5 × 0.75 / 0.25²
        ("~ geometric(0.5)", "2**(k // 2)", 1.5),  # 0.75 / (1 - 2/4)
        ("~ geometric(0.5)", "1.5**k / (k + 1)", math.log(4) / 1.5),
        ("~ geometric(0.5)", "1.9**k if k > 1000 else 1", 1),  # plus 10 × 0.95^1001
        ("~ geometric(0.5)", "1.5**k / k if k else 0", math.log(2)),
        ("~ geometric(0.5)", "(2 * k - 5) / (k - 2.5)", 2),
        ("~ poisson(3)", "comb(k + 1, k)", 4),
        ("~ negative_binomial(2, 0.5)", "1.5**k", 4),
        ("~ geometric(0.5)", "2**sqrt(k)", sum_geometric_series(0.5, lambda k: 2 ** math.sqrt(k))),
        ("~ geometric(0.02)", "3**(k**0.4)", sum_geometric_series(0.02, lambda k: 3 ** (k**0.4))),
        ("~ geometric(0.5)", "2**log(k + 1, 2)", 2),
        ("~ geometric(0.5)", "log(2**k, 2)", 1),
        (
            "~ geometric(0.5)",
            "k * 0.5**(k * k)",
            sum_geometric_series(0.5, lambda k: k * 0.5 ** (k * k)),
        ),
        ("~ geometric(0.1)", "comb(k, 2)", 81),  # ((1 - p) / p)²
        ("~ poisson(2)", "1 / 0.5**k", math.exp(2)),
        ("~ poisson(2)", "prod(k - i for i in 0..2)", 8),  # the third factorial moment
        ("~ poisson(2)", "round(k / 4, 2) + 0.5 % (k + 1)", 1),
        ("~ poisson(2)", "~ normal(k, 1)", 2),
        ("~ poisson(2)", "k / cos(0.5) / normal_cdf(0)", 4 / math.cos(0.5)),
        ("~ poisson(2)", "k / (0.1 * k) if k else 10", 10),
        ("~ poisson(2)", "log(0.5 * k) - log(k) if k else -log(2)", -math.log(2)),
        ("~ poisson(2)", "1 - exp(k / 2)", 1 - math.exp(2 * math.expm1(0.5))),
    ],
)
def test_expected_reward_includes_tail(distribution, reward, expected):
    result = mdpl.solve(compile_model(create_source(distribution, f"-> end reward {reward}")))
    assert abs(result.value("s") - expected) <= result.error_bound + 1e-12 * abs(expected)
    assert result.value("s") == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("distribution", "reward"),
    [
        ("~ geometric(0.1)", "100 * 1.2**k"),
        ("~ geometric(0.5)", "2**k"),
        ("~ geometric(0.1)", "1e-40 / 0.9**k"),
        ("~ poisson(1)", "exp(k * k)"),
        ("~ geometric(0.5)", "2**k if k > 1000 else 0"),
        ("~ geometric(0.5)", "1 / (0.5**k + 0.25**k) if k > 1000 else 0"),
        ("~ geometric(0.5)", "1 + 2**(k - 1000)"),
        ("~ geometric(0.5)", "max(3**(k - 2000), 1)"),
        ("~ poisson(1)", "exp(k * k) if k > 500 else 0"),
        ("~ geometric(0.5)", "2**k if k > 1e19 else 0"),
    ],
)
def test_divergent_expected_reward_is_rejected(distribution, reward):
    messages = get_error_messages(create_source(distribution, f"-> end reward {reward}"))
    assert "expected reward of this draw diverges" in messages[0]


@pytest.mark.parametrize(
    ("distribution", "condition"),
    [
        ("~ poisson(1)", "k > 20"),
        ("~ poisson(1)", "k == 100"),
        ("~ poisson(100)", "k == 0"),
        ("~ geometric(0.5)", "k >= 200"),
        ("~ binomial(2000, 0.5)", "k == 0"),
        ("in 0..3 weight 0.5**(1000 * k)", "k == 3"),
    ],
)
def test_low_probability_exit_is_reached_almost_surely(distribution, condition):
    source_text = create_source(distribution, f"when {condition} -> end cost 1", "otherwise -> s")
    result = mdpl.solve(compile_model(source_text))
    assert abs(result.value("s") + 1) <= result.error_bound < 1e-6


def test_growing_reward_of_only_improbable_values_is_accepted():
    # P(k > 16) is about 1e-204 / 17!.
    source_text = create_source("~ poisson(1e-12)", "-> end reward 2**k if k > 16 else 0")
    result = mdpl.solve(compile_model(source_text))
    expected = math.exp(-1e-12) * sum(2e-12**k / math.factorial(k) for k in (17, 18))
    assert abs(result.value("s") - expected) <= result.error_bound < 1e-200


def test_error_bound_covers_reward_of_only_omitted_values():
    source_text = create_source("~ geometric(0.5)", "-> end reward 1.9**k if k > 1000 else 0")
    result = mdpl.solve(compile_model(source_text))
    assert abs(result.value("s") - 10 * 0.95**1001) <= result.error_bound < 1e-10


def test_evaluate_extends_tail():
    lines = "when k > 20 -> end cost 1", "otherwise -> s"
    result = mdpl.evaluate(compile_model(create_source("~ poisson(1)", *lines)))
    assert result.value("s") == pytest.approx(-1)


@pytest.mark.parametrize(("criterion", "expected"), [("gamma 1", -math.inf), ("average", -1)])
def test_tail_that_leads_to_recurrent_class_determines_value(criterion, expected):
    lines = "when k > 30 -> sink", "otherwise -> s", "state sink", "-> sink cost 1"
    model = compile_model(create_source("~ poisson(1)", *lines, criterion=criterion))
    assert mdpl.solve(model).value("s") == pytest.approx(expected)


@pytest.mark.parametrize("criterion", ["gamma 0.5", "horizon 2"])
def test_tail_is_extended_for_large_successor_value(criterion):
    lines = "when k >= 60 -> rare", "otherwise -> end", "state rare", "-> end reward 2**61"
    result = mdpl.solve(
        compile_model(create_source("~ geometric(0.5)", *lines, criterion=criterion))
    )
    assert result.value("s") == pytest.approx(2 * result.objective.gamma, rel=1e-9)


@pytest.mark.parametrize(
    ("distribution", "condition"),
    [
        ("~ poisson(1)", "k % 1000 == 999"),
        ("~ poisson(1)", "k > 300"),
        ("~ poisson(1)", "k > 1e19"),
        ("~ binomial(10**5, 0.5)", "k == 0"),
    ],
)
def test_error_names_draw_whose_tail_cannot_be_bounded(distribution, condition):
    source_text = create_source(distribution, f"when {condition} -> end cost 1", "otherwise -> s")
    with pytest.raises(mdpl.NoAnswerError, match="the draw of `k` omits"):
        mdpl.solve(compile_model(source_text))


@pytest.mark.parametrize("prefix", ["", "keep reachable"])
@pytest.mark.parametrize("start", ["start", "start s\nstate s"])
def test_tail_reaches_states_with_growing_rewards(prefix, start):
    source_text = f"""{prefix}
        gamma 1
        terminal end
        {start}
          draw k ~ geometric(0.5)
          -> level(min(k, 700))
        state level(n in 0..700)
          -> end reward 1.9**n"""
    # 0.5 / (1 - 0.95), and the terms beyond n = 700 are below 1e-15 of that.
    assert mdpl.solve(compile_model(source_text)).start_value == pytest.approx(10, rel=1e-9)


def test_start_distribution_does_not_widen_error_of_transitions():
    model = compile_model("start\n draw k in 0..9999\n -> s(k)\nstate s(n in 0..9999)\n -> s(n)")
    assert model.tensors.relative_error < 1e-15


def test_tail_with_constant_effect_has_no_error():
    model = compile_model(
        "state s(n in 0..5)\n draw k ~ poisson(2)\n -> s(max(n - k, 0)) reward min(n, k)"
    )
    assert model.tensors.absolute_error == 0
    assert model.tensors.reward_errors is None


def test_truncation_is_allowed_outside_end_components():
    # Every episode ends in `s(0)`, and a step from n > 0 costs 1 and moves there with P(k odd).
    source_text = """gamma 1
        state s(n in 0..1)
          draw k ~ geometric(1 - n / 2)
          -> s(n * (1 - k % 2)) cost n"""
    assert mdpl.solve(compile_model(source_text)).value("s(1)") == pytest.approx(Fraction(-3))


def test_pole_among_omitted_values_is_rejected():
    # The term of k = 940 is 2^-941 × 1e300, which is larger than the sum of the others.
    source_text = create_source("~ geometric(0.5)", "-> end reward 1 / (k - 940 + 1e-300)")
    assert "expected reward of this draw diverges" in get_error_messages(source_text)[0]


def test_guarded_irrational_divisor_is_accepted():
    source_text = """gamma 1
        terminal end
        state s(n in 0..50)
          draw k ~ poisson(2)
          -> end reward k / (1 - exp(-n)) / (sqrt(n) - 2.5) if n > 0 else 0"""
    expected = 2 / (1 - math.exp(-4)) / -0.5
    assert mdpl.solve(compile_model(source_text)).value("s(4)") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        ("~ poisson(0.5 * k)", 1),
        ("~ binomial(k, 0.25)", 0.5),
        ("~ negative_binomial(k, 0.5)", 2),
        ("~ hypergeometric(k + 2, 1, k + 2)", 1),
        ("in 0..k", 1),
    ],
)
def test_count_may_depend_on_earlier_count(distribution, expected):
    source_text = create_source("~ poisson(2)", f"draw j {distribution}", "-> end reward j")
    assert mdpl.solve(compile_model(source_text)).value("s") == pytest.approx(expected)


@pytest.mark.parametrize(
    "successor", ["(n + k) % 3", "max(k - j, 0) % 3", "(k * k + n * k) % 3", "min(k * j, 2)"]
)
def test_tail_without_new_successors_is_accepted_in_end_component(successor):
    source_text = f"""gamma 1
        state s(n in 0..2)
          draw k ~ poisson(1e-3)
          draw j in 0..1
          -> s({successor}) cost 1"""
    assert (mdpl.solve(compile_model(source_text)).values == -math.inf).all()


def test_periodic_successor_beyond_first_truncation_is_found():
    lines = "when k % 50 == 49 -> end cost 1", "otherwise -> s"
    model = compile_model(create_source("~ poisson(1)", *lines))
    assert mdpl.solve(model).value("s") == pytest.approx(-1)
