"""Tests that lints report likely modeling errors and accept similar valid models."""

import pytest

import mdpl
from tests.compiler.helpers import compile_model, get_error_messages

CHAIN = """gamma 1
    start s(0)
    state s(n in 0..2)
      terminal if n == 2
      {}
      action go -> s(n + 1)"""
SHARED_DISCOUNT = """const beta = 0.9
    def annuity() = 1 / (1 - beta)
    gamma beta
    terminal end
    state s
      action accept -> end reward annuity()
      action wait -> s reward 2"""


@pytest.mark.parametrize("prefix", ["", "keep reachable\n"])
@pytest.mark.parametrize("line", ["reward 10 if n == 2 else 0", "final cost n // 2"])
def test_reward_that_is_nonzero_only_in_terminal_members_is_rejected(prefix, line):
    (message,) = get_error_messages(prefix + CHAIN.format(line))
    assert "only in terminal members of `s`" in message


@pytest.mark.parametrize("line", ["reward n", "cost 1", "reward 0 * n", "reward 1 / (2 - n)"])
def test_reward_of_nonterminal_members_is_accepted(line):
    assert not compile_model(CHAIN.format(line)).notes


@pytest.mark.parametrize(
    ("items", "number"),
    [
        ("1,000, 2,500", "1,000"),
        ("1,500, 2,500", "1,500"),
        ("5,12,050", "12,050"),
        ("1,000.5", "1,000"),
    ],
)
def test_thousands_separator_is_rejected(items, number):
    (message,) = get_error_messages(f"const price = [{items}]\nstate s\n -> s reward price[0]")
    assert message.startswith(f"`{number}` is ambiguous")


def test_thousands_separator_is_rejected_in_override():
    with pytest.raises(mdpl.OptionError, match="`1,000`"):
        compile_model("const price = [1]\nstate s\n -> s reward price[0]", price="[1,000]")


@pytest.mark.parametrize(
    "value",
    ["[100,200,300]", "[[1,100], [2,200]]", "[1, 2,3]", "[100,200,\n 300,400]", "[1] # 1,000"],
)
def test_list_without_spaces_is_accepted(value):
    assert compile_model(f"const price = {value}\nstate s\n -> s reward len(price)").states


def test_overriding_gamma_that_shares_a_constant_is_rejected():
    model = mdpl.loads(SHARED_DISCOUNT)
    with pytest.raises(mdpl.OptionError, match=r"constants=\{'beta': 0.5\}"):
        mdpl.solve(model, gamma=0.5)
    assert mdpl.solve(model, gamma=0.9).value("s") == pytest.approx(20)
    assert mdpl.solve(mdpl.loads(SHARED_DISCOUNT, {"beta": 0.5})).value("s") == pytest.approx(4)


def test_gamma_with_its_own_constant_can_be_overridden():
    model = mdpl.loads("const beta = 0.9\ngamma beta\nstate s\n -> s reward 1")
    assert mdpl.solve(model, gamma=0.5).value("s") == pytest.approx(2)


@pytest.mark.parametrize("setting", ["discount 0.03", "const r = 3 / 100\nDiscount: r"])
def test_discount_that_may_be_a_rate_is_rejected(setting):
    with pytest.raises(mdpl.ModelError, match=r"gamma 1 / \(1 \+ 0.03\)"):
        compile_model(f"{setting}\nstate s\n -> s")


@pytest.mark.parametrize("setting", ["gamma 0.03", "discount 0", "discount 0.1"])
def test_unambiguous_discount_is_accepted(setting):
    assert compile_model(f"{setting}\nstate s\n -> s").default_objective.gamma < 1


@pytest.mark.parametrize(
    ("draw", "mean", "has_note"),
    [
        ("j in 0..2 weight P[j]", 7 / 9, True),
        ("j in 0..2 weight [P, P][n][j]", 7 / 9, True),
        ("j in 0..3 weight P[j]", 1, False),
        ("j in 0..3 if j < 3 weight P[j]", 7 / 9, False),
        ("j in 0..1 weight [0.1, 0.3, 5][j]", 0.75, False),
    ],
)
def test_weights_that_omit_part_of_a_distribution_get_a_note(draw, mean, has_note):
    model = compile_model(
        f"const P = [0.4, 0.3, 0.2, 0.1]\nstate s(n in 0..1)\n draw {draw}\n -> s(n) reward j"
    )
    warnings = [note.message for note in model.notes if note.severity == "warning"]
    assert ["sum to 0.9" in message for message in warnings] == [True] * has_note
    assert model.tensors.choice_rewards.tolist() == pytest.approx([mean] * 2)


@pytest.mark.parametrize(
    "body",
    [
        "0.333 -> s reward 1\n 0.333 -> s reward 2\n 0.333 -> s reward 3",
        "draw k ~ {1: 0.3333, 2: 0.3333, 3: 0.3333}\n -> s reward k",
    ],
)
def test_rounded_probabilities_are_rescaled_with_a_note(body):
    model = compile_model(f"state s\n {body}")
    assert ["rescaled" in note.message for note in model.notes] == [True]
    assert model.tensors.choice_rewards[0] == pytest.approx(2, rel=1e-15)
    assert model.exact.tensors.choice_rewards[0] == 2


@pytest.mark.parametrize("probability", ["0.33", "0.332"])
def test_sum_that_rounding_does_not_explain_is_rejected(probability):
    assert "expected 1" in get_error_messages("state s\n" + f" {probability} -> s\n" * 3)[0]
