from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from mdpl.support.errors import NoAnswerError
from tests.compiler.helpers import (
    compile_model,
    get_error_messages,
    tabulate_choices,
    tabulate_outcomes,
)


def tabulate_draw(distribution, states="0..0"):
    """Return {value: probability} of `distribution` for each of `states`."""
    model = compile_model(f"state s(n in {states})\n draw x ~ {distribution}\n -> s(n) reward x")
    return [{int(x): p for _, p, x in outcomes} for outcomes in tabulate_outcomes(model).values()]


@pytest.mark.parametrize(
    ("distribution", "states", "reference"),
    [
        ("poisson(n / 4)", "[1, 12, 80, 4000]", lambda n: stats.poisson(n / 4)),
        ("geometric(1 / n)", "[2, 3, 50]", lambda n: stats.geom(1 / n, loc=-1)),
    ],
)
def test_infinite_support_is_truncated_at_tail_probability_1e_15(distribution, states, reference):
    for n, probabilities in zip(eval(states), tabulate_draw(distribution, states), strict=True):
        *values, last_value = probabilities
        assert list(probabilities.values())[:-1] == pytest.approx(
            reference(n).pmf(values), rel=1e-10
        )
        assert reference(n).sf(last_value) < 1e-15
        assert reference(n).sf(last_value - 1) > 1e-17
        assert probabilities[last_value] == pytest.approx(
            reference(n).sf(last_value - 1), rel=1e-9, abs=0
        )


def test_binomial_with_many_trials_matches_scipy():
    (probabilities,) = tabulate_draw("binomial(10**6, 0.3)")
    expected = stats.binom.pmf(list(probabilities), 10**6, 0.3)
    assert list(probabilities.values()) == pytest.approx(expected, rel=1e-9, abs=1e-290)
    assert expected.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    ("distribution", "value"),
    [("poisson(0)", 0), ("geometric(1)", 0), ("binomial(5, 1)", 5), ("binomial(5, 0)", 0)],
)
def test_degenerate_distribution_has_one_outcome(distribution, value):
    assert tabulate_draw(distribution) == [{value: 1}]


@pytest.mark.parametrize("distribution", ["poisson", "geometric"])
def test_exact_raises_for_infinite_support(distribution):
    with pytest.raises(NoAnswerError, match=distribution):
        _ = compile_model(f"state s\n draw x ~ {distribution}(0.5)\n -> s reward x").exact


def test_state_dependent_table_sums_duplicate_keys():
    assert tabulate_draw("[{1: 0.5, n + 1: 0.5}, {7: 1}][n % 2]", "0..2") == [
        {1: 1},
        {7: 1},
        {1: 0.5, 3: 0.5},
    ]


@pytest.mark.parametrize("remainder", ["0.1", "n / 10", "sqrt(0.01 * n)"])
def test_zero_probability_outcome_is_omitted(remainder):
    model = compile_model(
        f"state s(n in 1..1)\n 0.7 -> s(n)\n 0.3 -> s(n)\n 1 - 0.7 - 0.2 - {remainder} -> s(1 / 0)"
    )
    assert len(model.tensors.successors) == 2


def test_zero_probability_branch_is_not_evaluated():
    model = compile_model(
        "state s(n in 0..1)\n draw x ~ bernoulli(n)\n -> s(n) reward 1 / (1 + n - x)"
    )
    assert model.tensors.choice_rewards.tolist() == [1, 1]


def test_error_after_merged_draws_counts_affected_choices():
    source_text = """state s(n in 0..9)
        action add(k in 0..2)
          let total = n + k
          draw x in 0..1
          draw y in 0..1
          -> s(total + x * y)"""
    assert get_error_messages(source_text) == [
        "action `add(2)` in state `s(7)` (and 5 more) has successor `s(10)`, which is not a state"
    ]


def test_dead_draw_variables_are_merged():
    steps = [f"draw x{k} in 0..1\nlet t{k + 1} = t{k} + x{k}" for k in range(60)]
    model = compile_model("\n".join(["state s(n in 0..60)", "let t0 = 0", *steps, "-> s(t60)"]))
    _, probabilities = tabulate_choices(model)["s(0)", None]
    expected = stats.binom.pmf(np.arange(61), 60, 0.5)
    assert [probabilities[f"s({k})"] for k in range(61)] == pytest.approx(
        expected, rel=1e-12, abs=0
    )


def test_choices_with_equal_post_decision_state_share_distribution(example):
    tensors = example("car_rental").tensors
    assert (tensors.choice_count, len(tensors.entry_offsets) - 1) == (4221, 21 * 21)


def test_outcomes_keep_rewards_and_source_order():
    model = compile_model(
        "terminal end\nstate s\n reward 5\n 1/3 -> s cost 1\n 1/3 -> end\n 1/3 -> s cost 100"
    )
    one_third = Fraction(1, 3)
    outcomes = [("s", one_third, 4), ("end", one_third, 5), ("s", one_third, -95)]
    assert tabulate_outcomes(model.exact)["s", None] == outcomes
    assert tabulate_outcomes(model)["s", None] == [
        (name, 1 / 3, reward) for name, _, reward in outcomes
    ]


def test_only_canceled_rewards_have_absolute_error():
    source_text = """terminal end
        state s
          action bet
            draw k ~ bernoulli(0.4)
            -> end reward 3 if k else -2
          action jump -> end cost 1e9"""
    bet_error, jump_error = compile_model(source_text).tensors.reward_errors
    assert 2.4 * 2**-53 < bet_error < 1e-14
    assert jump_error == 0


@pytest.mark.parametrize("state", ["s", "s(n in 0..0)"])
def test_probabilities_within_tolerance_are_normalized(state):
    model = compile_model(f"terminal end\nstate {state}\n" + " 0.3333333333 -> end\n" * 3)
    assert model.tensors.probabilities.tolist() == pytest.approx([1 / 3] * 3, rel=1e-15)
    assert model.exact.tensors.probabilities.tolist() == [Fraction(1, 3)] * 3


CONDITIONAL_DRAW = """state s(n in 0..3)
  draw a in 0..9
  when n == {excluded} -> s(0) reward a
  otherwise
    draw b ~ bernoulli(1 / n)
    -> s(n - b) reward a * b"""


def test_independent_draw_is_evaluated_only_in_active_rows():
    reward, probabilities = tabulate_choices(compile_model(CONDITIONAL_DRAW.format(excluded=0)))[
        "s(3)", None
    ]
    assert reward == pytest.approx(4.5 / 3)
    assert probabilities == pytest.approx({"s(3)": 2 / 3, "s(2)": 1 / 3})
    assert get_error_messages(CONDITIONAL_DRAW.format(excluded=1)) == [
        "division by zero, at state `s(0)`"
    ]
