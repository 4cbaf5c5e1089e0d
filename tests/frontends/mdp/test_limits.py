"""Input beyond a limit reports that limit, and long input within the limits compiles."""

import pytest

from tests.frontends.mdp.helpers import collect_errors, compile_transitions, evaluate_expression


def generate_call_chain(function_count, body):
    lines = [f"def f{k}(x) = {body.replace('f', f'f{k - 1}')}" for k in range(1, function_count)]
    return "\n".join(["def f0(x) = x", *lines])


LIMIT_VIOLATIONS = {
    "brackets": ("", "(" * 50_000 + "1" + ")" * 50_000, "nesting depth exceeds 100"),
    "open lists": ("", "[" * 50_000, "nesting depth exceeds 100"),
    "signs": ("", "-" * 5_000 + "abs(1)", "nesting depth exceeds 100"),
    "negations": ("", "not " * 5_000 + "true", "nesting depth exceeds 100"),
    "powers": ("", "1" + "**1" * 5_000, "nesting depth exceeds 100"),
    "indices": ("", "[1]" + "[0]" * 5_000, "nesting depth exceeds 100"),
    "loops": ("", "sum(1" + " for k in 0..0" * 2_000 + ")", "nesting depth exceeds 100"),
    "calls": (generate_call_chain(2_000, "f(x)"), "f1999(1)", "nesting depth exceeds 100"),
    "doubling": (generate_call_chain(40, "f(x) + f(x)"), "f39(1)", "more than 200,000 terms"),
    "cycle": (
        generate_call_chain(2_000, "f(x)").replace("= x", "= f1999(x)"),
        "f0(1)",
        "circular definition",
    ),
    "exponent": ("", "1e999999999", "exceeds the float64 range"),
    "digits": ("", "0." + "3" * 100_000, "digit limit"),
}


@pytest.mark.parametrize("kind", LIMIT_VIOLATIONS)
def test_limit_violation_reports_one_error(kind):
    definitions, expression, expected_message = LIMIT_VIOLATIONS[kind]
    (error,) = collect_errors(f"{definitions}\nstate s\n  -> s reward {expression}")
    assert expected_message in error.message


def test_otherwise_nesting_depth_is_limited():
    steps = "when false -> s\notherwise\nreward 1\n" * 2_000
    assert "nesting depth exceeds 100" in collect_errors(f"state s\n{steps}-> s")[0].message


def test_checking_stops_at_error_limit():
    errors = collect_errors("this is no model\n" * 100_000)
    assert len(errors) == 1_001
    assert any("checking stopped" in error.message for error in errors)


def test_checking_stops_at_cycle_limit():
    errors = collect_errors("".join(f"const c{k} = c{k}\n" for k in range(2_000)))
    assert errors[0].message.startswith("checking stopped")


def test_name_with_many_combining_marks_compiles():
    assert compile_transitions("terminal a" + "\u0301\u0316" * 100_000 + "\nstate s\n-> s")


def test_nesting_within_limit_compiles():
    assert evaluate_expression("abs(" * 95 + "-1" + ")" * 95) == 1
    assert evaluate_expression("f90(3)", generate_call_chain(91, "f(x)")) == 3
    steps = "when false -> s\notherwise\nreward 1\n" * 95
    assert compile_transitions(f"state s\n{steps}-> s")["s", None][1] == 95


def test_long_operator_chain_compiles():
    assert evaluate_expression(" + ".join(["1"] * 2_000)) == 2_000
    assert evaluate_expression(" and ".join(["true"] * 2_000)) == 1
    assert (
        evaluate_expression("".join(f"{k} if {k} == 999 else " for k in range(1_000)) + "0") == 999
    )
    assert evaluate_expression("0e999999999") == 0


def test_long_list_literal_compiles():
    assert evaluate_expression("long[9999]", f"const long = {list(range(10_000))}") == 9_999


def test_long_definition_chain_compiles():
    constants = "\n".join(f"const c{k} = c{k + 1} + 1" for k in range(2_000))
    assert evaluate_expression("c0", constants + "\nconst c2000 = 0") == 2_000


@pytest.mark.parametrize(
    "template", ["state s(x0 in 0..0)\n{}action a", "state s(x0 in 0..0)\naction a\n{}"]
)
def test_long_let_chain_compiles(template):
    let_statements = "".join(f"let x{k + 1} = max(x{k}, x{k}) + 1\n" for k in range(1_000))
    assert (
        compile_transitions(template.format(let_statements) + "\n-> s(0) reward x1000")[
            "s(0)", "a"
        ][1]
        == 1_000
    )


def test_body_with_1000_cases_compiles():
    cases = "".join(f"when n == {k} -> s({999 - k})\n" for k in range(1_000))
    assert compile_transitions(f"state s(n in 0..999)\n{cases}")["s(998)", None] == ({"s(1)": 1}, 0)
