import math
import random
import re
from fractions import Fraction

import pytest

from mdpl.support.errors import NoAnswerError
from tests.compiler.helpers import compile_model, evaluate_in_python, get_error_messages

POINTS = [(x, y) for x in range(-3, 4) for y in range(-2, 3)]


def create_reward_source(expression, preamble=""):
    return f"{preamble}\nstate s(x in -3..3, y in -2..2)\n action a -> s(x, y) reward {expression}"


# Each capital letter in a template is replaced: E by an expression, C by a condition, K by an
# expression that can read the loop variable k. `<<a|b>>` selects one alternative.
CONDITION_TEMPLATES = [
    "E << <|<=|==|!=|>|>= >> E",
    "E < E <= E",
    "E <<in|not in>> [E, E, 1]",
    "[E, E] << <|==|>= >> [E, y]",
    "not E",
    "<<any|all>>(K for k in [0, 1, x])",
]
EXPRESSION_TEMPLATES = [
    *["(E <<+|-|*|/|//|%>> E)"] * 5,
    "(E ** <<x|y|2|-1>>)",
    "(-E)",
    "(1 * (C))",
    "(E if C else E)",
    "(E <<and|or>> E)",
    "<<abs|floor|ceil|round>>(E)",
    "<<min|max>>(E, E, E)",
    "clamp(E, -1, 1.5)",
    "(0 + sum(K for k in [0, 2, y] if K))",
    "(1 * prod([K for k in [1, 0.5]]))",
    "max(K for k in [x, 0, 1] if k or K)",
    "{0: E, 1: E}[x % 2]",
]


def generate_expression(rng, depth, names=("x", "y")):
    if depth == 0:
        return rng.choice([*names, *names, "0", "1", "2", "7", "0.1", "0.3", "2.5", "0.123456789"])

    def expand_template(templates):
        return re.sub(r"<<(.+?)>>|[ECK]", expand_placeholder, rng.choice(templates))

    def expand_placeholder(match):
        if match[1]:
            return rng.choice(match[1].strip().split("|"))
        if match[0] == "C":
            return expand_template(CONDITION_TEMPLATES)
        visible_names = (*names, "k") if match[0] == "K" else names
        return generate_expression(rng, rng.randrange(depth), visible_names)

    return expand_template(EXPRESSION_TEMPLATES)


def compute_expected_values(expression):
    values = []
    for x, y in POINTS:
        try:
            values.append(evaluate_in_python(expression, x=x, y=y))
        except ZeroDivisionError:
            values.append(None)
    return values


@pytest.mark.parametrize("seed", range(10))
def test_random_expressions_agree_with_python(seed):
    rng = random.Random(seed)
    for _ in range(30):
        expression = generate_expression(rng, 4)
        expected = compute_expected_values(expression)
        if None in expected:
            failing_points = {
                f"s({x}, {y})" for (x, y), v in zip(POINTS, expected, strict=True) if v is None
            }
            reported_errors = re.findall(
                r"`(s\(.*?\))`(?: \(and (\d+) more)?",
                str(get_error_messages(create_reward_source(expression))),
            )
            assert {state for state, _ in reported_errors} <= failing_points, expression
            assert sum(1 + int(other_count or 0) for _, other_count in reported_errors) == len(
                failing_points
            ), expression
            continue
        model = compile_model(create_reward_source(expression))
        assert model.exact.tensors.choice_rewards.tolist() == expected, expression
        assert model.tensors.choice_rewards.tolist() == pytest.approx(expected, rel=1e-15), (
            expression
        )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0.1 * (x + 6) == 0.3", lambda x, y: x == -3),
        ("floor(0.29 * 100 + x)", lambda x, y: 29 + x),
        ("[5, 6, 7, 8, 9][(y + 2) / 3 * 3]", lambda x, y: 7 + y),
        ("sqrt(x + 5) ** 2 == x + 5", lambda x, y: 1),
        ("floor(log(1000, 10)) + ceil(sqrt(x * x))", lambda x, y: 3 + abs(x)),
        ("1 / (1 + exp(1000 * x))", lambda x, y: 0.5 if x == 0 else x < 0 or math.ulp(0)),
        ("round(x / 8, 2)", lambda x, y: round(Fraction(x, 8), 2)),
        ("comb(x + 5, y + 2)", lambda x, y: math.comb(x + 5, y + 2)),
        ("x in y..2 * y", lambda x, y: y <= x <= 2 * y),
        ("x / 2 in 0..1", lambda x, y: x in (0, 2)),
        ("len(0..x) + sum(1..4) + len({1: 2})", lambda x, y: max(x + 1, 0) + 11),
        ("[[1, 2], [3, 4], [5, 6]][x % 3][y % 2]", lambda x, y: 1 + 2 * (x % 3) + y % 2),
        ("[[1, x], [y, 4]][x % 2][y % 2]", lambda x, y: [[1, x], [y, 4]][x % 2][y % 2]),
        ("[[1, [2, 3]], [4, [5, 6]]][x % 2][1][y % 2]", lambda x, y: 2 + 3 * (x % 2) + y % 2),
        ("3 in [[1], [2, 3], []][x % 3]", lambda x, y: x % 3 == 1),
        ("min([x, y], [y, x])[0]", lambda x, y: min(x, y)),
        ("[x] < [x, y] and [x, 1] != [x]", lambda x, y: 1),
        ("{[0, 0]: 5, [0, 1]: 6}[[0, y > 0]]", lambda x, y: 5 + (y > 0)),
        ("[{1: 2}, {1: 3, 2: 4}][x > 0][1]", lambda x, y: 2 + (x > 0)),
        ("sum(i * j for i in 1..3 for j in 1..i)", lambda x, y: 25),
        ("len([k for k in 0..9 if k % 3 == 0])", lambda x, y: 4),
        ("(red if x > 0 else 0) in {red, green}", lambda x, y: x > 0),
        ("{red: 1, green: 2}[min(green, red if x else green)]", lambda x, y: 1 if x else 2),
        ("x != 0 and [1, 2, 3][abs(x) - 1] / x > 0", lambda x, y: x > 0),
        ("1e30 * x", lambda x, y: 10**30 * x),
        ("0.5 ** (100 + x) * 0.5 ** -100", lambda x, y: Fraction(1, 2) ** x),
        ("2 ** (50 + x) - 1", lambda x, y: 2 ** (50 + x) - 1),
        ("10 ** 15 * x * x if abs(x) < 3 else 0", lambda x, y: 10**15 * x * x * (abs(x) < 3)),
    ],
)
def test_expression_has_exact_value(expression, expected):
    rewards = compile_model(create_reward_source(expression)).tensors.choice_rewards
    assert rewards.tolist() == [float(expected(x, y)) for x, y in POINTS]


def test_function_reads_constant_shadowed_by_loop_variable():
    model = compile_model(
        create_reward_source("sum(f(k) for k in 1..2)", "const k = 10\ndef f(a) = a * k")
    )
    assert set(model.tensors.choice_rewards) == {30}


def test_exact_allows_irrational_intermediate_values():
    model = compile_model(create_reward_source("floor(sqrt(x + 3))"))
    assert model.exact.tensors.choice_rewards[-1] == 2


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("exp(x)", "`exp`"),
        ("1 + sqrt(2)", "`sqrt`"),
        ("log(x + 4)", "`log`"),
        ("2 ** 0.5", "a non-integer exponent"),
        ("0.999 ** (100000 + x)", "thousands of digits"),
    ],
)
def test_exact_error_names_inexact_operation(expression, cause):
    with pytest.raises(NoAnswerError, match=cause):
        _ = compile_model(create_reward_source(expression)).exact
