import pickle
from fractions import Fraction

import pytest

from mdpl.support.errors import OptionError
from tests.compiler.helpers import compile_model, get_error_messages, tabulate_choices


@pytest.mark.parametrize(
    ("header", "members"),
    [
        ("a in 1..2, b in {up, down}", ["1, up", "1, down", "2, up", "2, down"]),
        ("a in [5, -3, 4]", ["5", "-3", "4"]),
        ("a in {true, false, unknown, 7}", ["true", "false", "unknown", "7"]),
        ("a in {false, true}, b in [4/2]", ["false, 2", "true, 2"]),
        ("a[2] in {X, O}", ["[X, X]", "[X, O]", "[O, X]", "[O, O]"]),
        ("a in 0..2, b in a..1", ["0, 0", "0, 1", "1, 1"]),
        ("a in 0..1, b in [[3], [3, 9]][a]", ["0, 3", "1, 3", "1, 9"]),
    ],
)
def test_members_are_in_declaration_order(header, members):
    names = ", ".join(part for part in "ab" if f"{part} in" in header or f"{part}[" in header)
    model = compile_model(f"state s({header})\n action stay -> s({names})")
    assert model.states == [f"s({member})" for member in members]
    assert model.tensors.successors.tolist() == list(range(len(members)))


def test_action_names_include_scalar_and_list_arguments():
    model = compile_model(
        """const next = [[1, 2], [0], []]
        state s(n in 0..2)
          action go(to in next[n]) -> s(to)
          action set(bits[2] in {false, true}) if n == 2 and any(bits) -> s(sum(bits))
          action back(k in 1..n if n == 1 else []) -> s(n - k)
          action pair(i in 0..1, j in i..1) if n == 1 -> s(i + j)"""
    )
    assert {choice: list(entry[1]) for choice, entry in tabulate_choices(model).items()} == {
        ("s(0)", "go(1)"): ["s(1)"],
        ("s(0)", "go(2)"): ["s(2)"],
        ("s(1)", "go(0)"): ["s(0)"],
        ("s(1)", "back(1)"): ["s(0)"],
        ("s(1)", "pair(0, 0)"): ["s(0)"],
        ("s(1)", "pair(0, 1)"): ["s(1)"],
        ("s(1)", "pair(1, 1)"): ["s(2)"],
        ("s(2)", "set([false, true])"): ["s(1)"],
        ("s(2)", "set([true, false])"): ["s(1)"],
        ("s(2)", "set([true, true])"): ["s(2)"],
    }
    assert model.actions[:3] == ["go(0)", "go(1)", "go(2)"]


def test_state_let_error_is_reported_only_where_used():
    source_text = """state s(n in 0..2)
        let share = 1 / n
        let twice = 2 * share
        action a
          draw x in 0..1
          -> s(0) reward x * twice if {} else 0"""
    assert compile_model(source_text.format("n > 0")).tensors.choice_rewards.tolist() == [0, 1, 0.5]
    assert get_error_messages(source_text.format("n < 2")) == [
        "division by zero, at action `a` in state `s(0)`"
    ]


def test_errors_are_counted_across_batches(tiny_chunks):
    messages = get_error_messages(
        "state s(n in 0..99)\n action a(k in 0..2) -> s(0) reward 1 / (n % 10)"
    )
    assert messages == ["division by zero, at action `a(0)` in state `s(0)` (and 29 more)"]


def test_start_distribution_and_final_rewards_are_compiled():
    model = compile_model(
        """horizon 2
        start
          draw k in 0..2 weight k
          -> s(k)
        state s(n in 0..2)
          terminal if n == 0
          final reward 1 / n
          -> s(n - 1)"""
    )
    assert model.exact.start_probabilities.tolist() == [0, Fraction(1, 3), Fraction(2, 3)]
    assert model.start_probabilities.tolist() == [0, 1 / 3, 2 / 3]
    assert model.final_rewards.tolist() == model.exact.final_rewards.tolist() == [0, 1, 0.5]


def test_display_labels_and_positions_are_evaluated_per_state():
    model = compile_model(
        """terminal end
        state s(n in 0..2999, m in {low, high})
          label "{n / 3} {n / 4} {m} {[n, n > 0]}"
          at n, -0.5
          -> end"""
    )
    assert [model.get_display_label(state) for state in (0, 3, 6000)] == [
        "end",
        "1/3 0.25 low [1, true]",
        "2999/3 749.75 high [2999, true]",
    ]
    positions = model.annotations.positions
    assert (len(positions), positions[5], 0 in positions) == (6000, (2, -0.5), False)


def test_policy_applies_first_matching_rule():
    model = compile_model(
        """state s(n in 0..2, m in {low, high})
          action wait -> s(n, m)
          action add(k in 1..2 - n) -> s(n + k, m)
        policy p
          in s(0, high) take wait: 1/3, add(2): 2/3
          in s(n, low) if n < 2 take add(2 - n)
          in * take *"""
    )
    one_third, one_half = Fraction(1, 3), Fraction(1, 2)
    expected = [0, 0, 1, one_third, 0, 2 * one_third, 0, 1, one_half, one_half, 1, 1]
    assert model.exact.policies["p"].tolist() == expected
    assert model.policies["p"].tolist() == list(map(float, expected))
    assert not model.notes


def test_wildcard_rule_skips_single_action_states():
    source_text = (
        "state a\n action x -> b\n action y -> b\nstate b\n action z -> a\npolicy p\n in * take y"
    )
    assert compile_model(source_text).policies["p"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("value", [0.25, Fraction(1, 4), "1/4", "1 - 0.75"])
def test_constants_can_be_overridden(value):
    model = compile_model(
        "const p = 0.5\nconst q = 2 * p\ngamma p\nstate s\n -> s reward q", p=value
    )
    assert (model.default_objective.gamma, model.tensors.choice_rewards[0]) == (Fraction(1, 4), 0.5)


def test_unknown_constant_raises_option_error():
    with pytest.raises(OptionError, match="goal"):
        compile_model("const goal = 1\nstate s\n -> s reward goal", gaol=2)


def test_model_is_picklable():
    model = compile_model('state s(n in 0..1)\n label "Q{n}"\n -> s(1 - n) reward n / 3')
    restored_model = pickle.loads(pickle.dumps(model))
    assert (restored_model.get_display_label(1), restored_model.exact.outcomes.rewards[1]) == (
        "Q1",
        Fraction(1, 3),
    )
