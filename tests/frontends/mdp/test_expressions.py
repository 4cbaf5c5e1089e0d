import random
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.frontends.mdp.parser import parse_program
from tests.frontends.mdp.helpers import collect_errors, compile_transitions, evaluate_expression


def generate_expression(rng, depth):
    if depth == 0:
        return str(rng.randint(1, 4))
    left_operand, right_operand, else_operand = (
        generate_expression(rng, rng.randrange(depth)) for _ in range(3)
    )
    operator = rng.choice(["+", "-", "*", "//", "%", "<", "<=", "==", "!=", ">"])
    templates = [f"{left_operand} {operator} {right_operand}"] * 5 + [
        f"-{left_operand}",
        f"({left_operand})",
        f"{left_operand} ** 2",
        f"{left_operand} if {right_operand} else {else_operand}",
    ]
    return rng.choice(
        [*templates, f"({left_operand} < 2 or not {right_operand} > 1 and {else_operand} > 2)"]
    )


def test_operator_precedence_matches_python():
    rng, checked_count = random.Random(0), 0
    for _ in range(120):
        text = generate_expression(rng, 4).replace("** 2 **", "*")
        if " if " in text:  # unlike Python, a condition must be a boolean
            text = text.replace(" else ", " != 0 else ")
        try:
            expected = eval(text)
        except SyntaxError, ZeroDivisionError:
            continue
        assert evaluate_expression(text) == expected, text
        checked_count += 1
    assert checked_count > 80


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2**2", -4),
        ("2**-1", 0.5),
        ("2**3**2", 512),
        ("3 in 0..1 + 2", 1),
        ("not 3 not in 0..2", 0),
        ("[[1, 2], [3, 4,],][1][0]", 3),
        ("sum(i * j for i in 1..2 for j in 1..3 if i != j)", 2 + 3 + 2 + 6),
        ("sum([i for i in 0..2][i] for i in 1..2)", 3),
        ("1_000 ÷ 8", 125),
    ],
)
def test_expression_evaluates_to_expected_value(text, expected):
    assert evaluate_expression(text) == expected


def test_literals_are_exact():
    assert parse_program("const x = 0.1", "file").constants["x"].value == Fraction(1, 10)


def test_only_def_parameters_and_for_variables_shadow_names():
    definitions = "const x = 10\ndef f(x) = x + sum(x for x in 1..2) + x"
    assert evaluate_expression("f(1) + x", definitions) == 1 + 3 + 1 + 10
    assert (
        "is already defined" in collect_errors("const x = 1\nstate s\n let x = 2\n -> s")[0].message
    )


def test_function_body_cannot_reference_caller_variables():
    (error,) = collect_errors("def f() = n\nstate s(n in 0..1)\n  -> s(f())")
    assert error.message == "unknown name `n`"


def test_each_case_has_its_own_scope():
    prefix = "state s(n in 0..1)\n when n == 0\n  let x = 1\n  -> s(x)\n otherwise\n"
    assert compile_transitions(prefix + "let x = 0\n -> s(x)")["s(1)", None] == ({"s(0)": 1}, 0)
    assert collect_errors(prefix + "-> s(x)")[0].message == "unknown name `x`"


def test_symbols_are_ordered_by_first_declaration():
    text = (
        "start s(c)\nstate s(x in {b, c})\n -> s(x) reward x in {x, k}\nconst k = {a: 1, b: 2}[a]"
    )
    assert parse_program(text, "file").symbols == ["b", "c", "a"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1/4", 0.25),
        ("−2", -2),
        (0.1, 0.1),
        (Fraction(1, 8), 0.125),
        (np.float64(2.5), 2.5),
        (True, 1),
    ],
)
def test_override_propagates_to_dependent_constants(value, expected):
    assert evaluate_expression("y", "const x = 7\nconst y = 2 * x", x=value) == 2 * expected


@pytest.mark.parametrize(
    "constants",
    [
        {"mode": "fast"},
        {"payoff": {"slow": [0, 3], "fast": [0, 0]}},
        {"payoff": "{slow: [0, 3]}"},
        {"payoff": {"slow": np.array([0.0, 3.0])}},
    ],
)
def test_override_accepts_symbols_lists_and_tables(constants):
    definitions = "const mode = slow\nconst payoff = {slow: [0, 1], fast: [2, 3]}"
    assert evaluate_expression("payoff[mode][1]", definitions, **constants) == 3


@pytest.mark.parametrize(
    ("constants", "expected_message"),
    [
        ({"sise": 1}, "did you mean `size`"),
        ({"gamma": 1}, "use gamma="),
        ({"size": "1 +"}, "expected an expression"),
        ({"size": ""}, "expected an expression"),
        ({"size": "ten"}, "unknown name `ten`"),
        ({"size": float("nan")}, "unknown name `nan`"),
        ({"size": "size + 1"}, "cannot reference `size`"),
        ({"size": "1e999999999"}, "exceeds the float64 range"),
    ],
)
def test_invalid_override_raises_option_error(constants, expected_message):
    with pytest.raises(mdpl.OptionError, match=expected_message):
        evaluate_expression("size", "const size = 1", **constants)


def test_override_with_non_string_name_raises_option_error():
    with pytest.raises(mdpl.OptionError, match="has no constant `1`"):
        mdpl.loads("const size = 1\nstate s\n-> s", {1: 1})
