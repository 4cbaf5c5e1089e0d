"""The lecture example, through the command line and through Python.

Under the uniform policy the four Bellman equations are linear, with denominator 13.
"""

import json
from fractions import Fraction

import pytest

import mdpl

STUDENT_PATH = "examples/student.mdp"
EXPECTED_VALUES = {
    "uniform": [Fraction(n, 13) for n in (-17, -30, 35, 96)],
    "optimal": [6, 6, 8, 10],
    "hasty": [0, 0, 2, 10],
}
STATES = ["home", "pub", "group", "office"]
UNIFORM_Q = {
    "home": {"study": 0.69, "pub": -3.31},
    "pub": {"stay": -3.31, "leave": -1.31},
    "group": {"study": 5.38, "submit": 0},
    "office": {"submit": 10, "quiz": 4.77},
}
OPTIMAL_ACTIONS = {"home": ["study"], "pub": ["leave"], "group": ["study"], "office": ["submit"]}


def parse_state_records(result):
    assert (result.exit_code, result.stderr) == (0, "")
    return {state["name"]: state for state in json.loads(result.stdout)["states"]}


@pytest.mark.parametrize("policy", EXPECTED_VALUES)
def test_evaluate_returns_expected_values(run, example, policy):
    records = parse_state_records(
        run("evaluate", STUDENT_PATH, "--policy", policy, "--format", "json")
    )
    result = mdpl.evaluate(example("student"), policy)
    for state, value in zip(STATES, EXPECTED_VALUES[policy], strict=True):
        assert records[state]["value"] == pytest.approx(value, abs=1e-9)
        assert result.value(state) == pytest.approx(value, abs=1e-9)


def test_greedy_improvement_of_uniform_policy_is_optimal(run, example):
    records = parse_state_records(run("evaluate", STUDENT_PATH, "--format", "json"))
    result = mdpl.evaluate(example("student"), "uniform")
    for state in STATES:
        assert records[state]["q"] == pytest.approx(UNIFORM_Q[state], abs=0.005)
        assert result.action_values(state) == pytest.approx(UNIFORM_Q[state], abs=0.005)
        assert records[state]["greedy"] == result.greedy_actions(state) == OPTIMAL_ACTIONS[state]


def test_action_value_includes_immediate_reward(run, example):
    # 1 + 0.2 × 6 + 0.4 × 8 + 0.4 × 10
    records = parse_state_records(run("solve", STUDENT_PATH, "--format", "json"))
    assert records["office"]["q"]["quiz"] == pytest.approx(9.4)
    assert mdpl.solve(example("student")).action_value("office", "quiz") == pytest.approx(9.4)


def test_json_has_documented_keys(run):
    document = json.loads(run("solve", STUDENT_PATH, "--format", "json").stdout)
    assert list(document) == [
        *("criterion", "gamma", "horizon", "method", "iterations"),
        *("error_bound", "start_value", "states"),
    ]
    assert (document["criterion"], document["gamma"], document["horizon"]) == ("total", 1, None)
    assert document["start_value"] == pytest.approx(6)
    terminal_record = {
        "name": "done",
        "terminal": True,
        "value": 0,
        "policy": {},
        "greedy": [],
        "q": {},
    }
    assert terminal_record in document["states"]


def test_exact_option_outputs_fractions(run):
    records = parse_state_records(run("evaluate", STUDENT_PATH, "--exact", "--format", "json"))
    assert [records[state]["value"] for state in STATES] == list(
        map(str, EXPECTED_VALUES["uniform"])
    )
    assert records["home"]["policy"] == {"study": "1/2", "pub": "1/2"}


def test_evaluate_reads_policy_from_solve_output(run, tmp_path):
    run("solve", STUDENT_PATH, "-o", tmp_path / "best.json")
    assert (
        "This policy is optimal."
        in run("evaluate", STUDENT_PATH, "--policy", tmp_path / "best.json").stdout
    )


def test_comparison_identifies_suboptimal_state(run):
    document = json.loads(
        run("evaluate", STUDENT_PATH, "--policy", "hasty", "--format", "json").stdout
    )
    comparison = document["comparison"]
    assert (comparison["optimal"], comparison["largest_shortfall"]) == (False, pytest.approx(6))
    mistakes = {state["name"]: state["mistake"] for state in comparison["states"]}
    assert mistakes == {"home": False, "pub": False, "group": True}
