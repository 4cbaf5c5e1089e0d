"""Small models on which solvers often return wrong values. Each expected value is derived."""

import math
from fractions import Fraction
from itertools import product

import pytest

import mdpl
from tests.solvers.differential import METHODS

parametrize_methods = pytest.mark.parametrize("method", METHODS)


def compile_model(source_text):
    """Compile `source_text` at gamma 1, with each `;` replaced by a newline."""
    return mdpl.loads(
        ("gamma 1;" + "terminal end;" * ("-> end" in source_text) + source_text).replace(";", "\n")
    )


def assert_value(result, state, value, action=None):
    assert result.error_bound <= 1e-6
    assert abs(Fraction(result.value(state)) - Fraction(value)) <= result.error_bound
    assert action is None or result.action(state) == action


def compile_zero_gain_cycle(exit_reward):
    return compile_model(
        f"state A; action on -> B reward 1; action exit -> end reward {exit_reward};"
        "state B; action back -> A reward -1"
    )


TWO_STATE_CHAIN = "state A; reward 1; 3/4 -> A; 1/4 -> B; state B; reward 2; 3/4 -> B; 1/4 -> A"
CASES = {  # source text, gamma, and the expected value and action of state A
    "slow mixing": (TWO_STATE_CHAIN, 0.99, Fraction(15050, 101), None),
    "perpetual reward": ("state A; -> A reward 1", 0.999, 1000, None),
    "gamma 0": ("state A; -> A reward 1", 0, 1, None),
    "geometric cost": ("state A; reward -3; 1/4 -> end; 3/4 -> A", 1, -12, None),
    "negative-gain end component": (
        "state A; action bump -> A cost 1; action leave -> end cost 1",
        1,
        -1,
        "leave",
    ),
    "tied zero-reward end component": (
        "state A; action wait -> A; action go; 1/2 -> end reward 1; 1/2 -> end",
        *(1, 0.5, "go"),
    ),
    "optimal zero-reward end component": (
        "state A; action wait -> A; action grab -> B reward 1; state B; -> end reward -2",
        *(1, 0, "wait"),
    ),
    "fair bet": (
        "state A; action bet; 0.4 -> A reward 3; 0.6 -> A reward -2; action quit -> end reward 1",
        *(1, 1, "quit"),
    ),
    "near tie": (
        "state A; action worse -> A reward 0.9999995; action better -> A reward 1",
        *(0.999, 1000, "better"),
    ),
    "repeated successor": (
        "state A; 1/3 -> A cost 1; 1/3 -> A cost 100; 1/3 -> end cost 1",
        *(1, -102, None),
    ),
    "huge penalty": (
        "state A; action stay -> A reward 1; action crash -> end reward -1e12",
        *(0.99, 100, "stay"),
    ),
}


@parametrize_methods
@pytest.mark.parametrize("case", CASES)
def test_solve_returns_expected_value_and_action(case, method):
    source_text, gamma, value, action = CASES[case]
    assert_value(
        mdpl.solve(compile_model(source_text), gamma=gamma, method=method), "A", value, action
    )


@pytest.mark.parametrize(
    ("probability", "method"),
    [
        *(("1e-7", method) for method in METHODS),
        *product(["1e-12", "1e-20"], ["auto", "policy-iteration", "linear-program"]),
    ],
)
def test_rare_termination_converges_or_error_recommends_method(probability, method):
    model = compile_model(f"state A; {probability} -> end reward 1; 1 - {probability} -> A")
    try:
        assert_value(mdpl.solve(model, method=method), "A", 1)
    except mdpl.NoAnswerError as error:
        assert method not in ("auto", "policy-iteration")
        assert 'method="policy-iteration"' in str(error)


@pytest.mark.parametrize("digit_count", [6, 9, 20])
def test_discount_near_1_is_solved_to_float64_precision(digit_count):
    result = mdpl.solve(
        compile_model("state A; -> A reward 1"), gamma=1 - Fraction(1, 10**digit_count)
    )
    assert abs(Fraction(result.value("A")) - 10**digit_count) <= result.error_bound
    assert result.error_bound <= max(1e-6, 10**digit_count * 3e-16)
    assert bool(result.notes) == (result.error_bound > 1e-6)


@parametrize_methods
def test_exact_ties_are_preserved_despite_rounding(method):
    source_text = """state A; action now -> end reward 0.3; action later -> B reward 0.1
              state B; -> end reward 0.4"""
    result = mdpl.solve(compile_model(source_text), gamma=0.5, method=method)
    assert (result.greedy_actions("A"), result.action("A")) == (["now", "later"], "now")


def test_evaluate_reports_accumulating_near_tie_as_mistake():
    source_text = "state A; action worse -> A cost 1; action better -> A cost 1 - 1e-9"
    evaluation = mdpl.evaluate(compile_model(source_text), {"A": "worse"}, gamma=0.999999)
    assert evaluation.shortfall[0] == pytest.approx(1e-3, rel=0.01)
    assert evaluation.mistakes.tolist() == [True]


def test_huge_cost_does_not_inflate_bound_of_zero_reward_component():
    source_text = "state A; action pay -> end cost 1e30; action wait -> A"
    assert_value(mdpl.solve(compile_model(source_text)), "A", 0, "wait")


def test_tie_preceding_zero_reward_component_selects_first_action():
    source_text = """state A; action on -> B; action out -> end reward 1
              state B; action wait -> B; action go -> end reward 1"""
    result = mdpl.solve(compile_model(source_text))
    assert (result.action("A"), result.action("B")) == ("on", "go")


@parametrize_methods
def test_infinite_value_names_recurrent_class_and_leaves_other_states_finite(method):
    source_text = (
        "state A; action leave -> end cost 1; action bump -> A reward {}; state C; -> end cost 2"
    )
    optimum = mdpl.solve(compile_model(source_text.format(1)), method=method)
    assert (optimum.value("A"), optimum.action("A"), optimum.value("C")) == (math.inf, "bump", -2)
    assert "`A` is inf: the policy can reach the recurrent class of `A`" in optimum.notes[0].message
    evaluation = mdpl.evaluate(compile_model(source_text.format(-1)), {"A": "bump"}, method=method)
    assert (evaluation.value("A"), evaluation.value("C")) == (-math.inf, -2)
    assert evaluation.greedy_actions("A") == ["leave"]


@parametrize_methods
@pytest.mark.parametrize("exit_reward", [5, 1])
def test_solve_exits_zero_gain_component_when_values_are_nonnegative(exit_reward, method):
    result = mdpl.solve(compile_zero_gain_cycle(exit_reward), method=method)
    assert_value(result, "A", exit_reward, "exit")
    assert_value(result, "B", exit_reward - 1)


@parametrize_methods
@pytest.mark.parametrize("exit_reward", ["0", "1 - 1e-18"])
def test_solve_raises_when_zero_gain_component_has_negative_value(exit_reward, method):
    with pytest.raises(mdpl.NoAnswerError, match=r"(?s)end component of `A` and `B`.*average=True"):
        mdpl.solve(compile_zero_gain_cycle(exit_reward), method=method)


@pytest.mark.parametrize(
    ("outcomes", "value"),
    [
        ("-> A reward 1e-30", math.inf),
        ("-> A reward -1e-30", 1),
        ("1/2 -> A reward 10**15 + 0.01; 1/2 -> A reward -(10**15)", math.inf),
        ("-> B reward 0.1 + 1e-18", math.inf),
        ("-> B reward 0.1 - 1e-18", 1),
    ],
)
def test_gain_within_rounding_error_of_zero_is_classified_exactly(outcomes, value):
    source_text = (
        f"state A; action on; {outcomes}; action quit -> end reward 1; state B; -> A cost 0.1"
    )
    result = mdpl.solve(compile_model(source_text))
    assert result.value("A") == pytest.approx(value)
    assert result.action("A") == ("quit" if value == 1 else "on")


@pytest.mark.parametrize("sign", ["", "-"])
def test_reward_that_is_nonzero_only_by_rounding_is_treated_as_zero(sign):
    source_text = f"""state s(n in 3..4); action on -> s(n) reward {sign}(0.1 * n - n / 10)
              action quit -> end cost 1"""
    assert mdpl.solve(compile_model(source_text)).values.tolist() == [0, 0, 0]


def test_solve_raises_when_indeterminate_gain_is_irrational():
    source_text = """state A; action on -> B reward exp(1); action quit -> end reward 9
              state B; -> A cost exp(1)"""
    with pytest.raises(mdpl.NoAnswerError, match=r"sign of the average reward .* `A` and `B`"):
        mdpl.solve(compile_model(source_text))


def test_solve_raises_when_policy_reaches_positive_and_negative_gain():
    source_text = """state A; action quit -> end; action dare; 1/2 -> G; 1/2 -> L
              state G; -> G reward 1; state L; -> L cost 1"""
    with pytest.raises(
        mdpl.NoAnswerError, match=r"value of `A` is undefined.*recurrent class of `G`"
    ):
        mdpl.solve(compile_model(source_text))


@pytest.mark.parametrize("exact", [False, True])
def test_average_prefers_higher_gain_periodic_class_to_immediate_reward(exact):
    source_text = """state A; action bribe -> low reward 100; action patient -> high
              state low; -> low reward 1; state high; -> rest reward 4; state rest; -> high"""
    result = mdpl.solve(compile_model(source_text), average=True, exact=exact)
    assert_value(result, "A", 2, "patient")
    assert result.greedy_actions("A") == ["patient"]
    bias = dict(zip(result.model.states, result.bias, strict=True))
    assert bias == pytest.approx({"A": -1, "low": 0, "high": 1, "rest": -1})


def test_final_rewards_are_discounted_and_reported_as_costs():
    source_text = """report cost; horizon 2
              state A; final reward -8; action pay -> A cost 1; action flee -> end cost 5"""
    result = mdpl.solve(compile_model(source_text), gamma=0.5, stage="all")
    assert [stage.value("A") for stage in result.stages] == [1 + 5 / 2, 5]
    assert result.action_values("A") == {"pay": 3.5, "flee": 5}
    final_stage = mdpl.solve(compile_model(source_text), horizon=0)
    assert (final_stage.value("A"), final_stage.action("A")) == (8, None)


@parametrize_methods
def test_solve_model_with_only_terminal_states(method):
    assert mdpl.solve(compile_model("terminal end"), method=method).values.tolist() == [0]
