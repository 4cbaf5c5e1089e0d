import json
import math
from fractions import Fraction

import pytest

import mdpl
from tests.frontends.prism.helpers import DIE_MODEL, GAMBLE_MODEL, compute_result, create_module

PROPERTIES = """
const int k;  // the step bound
label "six" = face=6;
"six": P=? [ F "six" ]
"early":
  P=? [ F<=k "done" ];
// A comment with ; and ]
R=? [ F "done" ]
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "die.pm").write_text(DIE_MODEL)
    (tmp_path / "die.props").write_text(PROPERTIES)
    return tmp_path / "die.pm", tmp_path / "die.props"


@pytest.mark.parametrize(
    ("property", "expected", "action"),
    [
        ('Pmax=? [ F "win" ]', 1, "walk"),
        ('Pmin=? [ F "win" ]', 0, "wait"),
        ("Pmax=? [ F x=2 ]", 0.5, "risk"),
        ('Pmax=? [ F<=2 "win" ]', 0.25 + 0.75 * 0.5, "walk"),
        ('Pmax=? [ (F<2 "win") ]', 0.5, "risk"),
        ("Pmin=? [ G x<2 ]", 0.5, "risk"),  # waiting forever would satisfy G
        ('Pmax=? [ G !"win" ]', 1, "wait"),
        ('Pmin=? [ G<=1 !"win" ]', 0.5, "risk"),
        ('Pmax=? [ x=0 U[2,2] "win" ]', 0.5, "wait"),  # an earlier win would leave x=0
        ("Pmax=? [ x=0 U>=1 x=2 ]", 0.5, "wait"),
        ('Rmin=? [ F "win" ]', 8, "walk"),  # `wait` costs 0, but never reaches "win"
        ("Rmin=? [ F x>0 ]", 1, "risk"),
        ('Rmax=? [ F "win" ]', math.inf, "wait"),
        ("Rmin=? [ F x=2 ]", math.inf, "wait"),
        ("Rmin=? [ C ]", 0, "wait"),
        ('R{"effort"}max=? [ C ]', 8, "walk"),
        ("R{1}max=? [ C<=2 ]", 2 + 0.75 * 2, "walk"),
        ("Rmax=? [ Cdiscount=0.5 ]", 3.2, "walk"),
        ('Tmin=? [ F "win" ]', 4, "walk"),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_property_of_mdp_has_expected_result_and_policy(property, expected, action, exact):
    result = mdpl.solve(mdpl.loads(GAMBLE_MODEL), property=property, exact=exact)
    assert result.result == pytest.approx(expected, rel=1e-6, abs=0)
    assert result.action("(x=0)") == action


@pytest.mark.parametrize(
    ("property", "expected"),
    [
        ('P>=1 [ F "done" ]', True),
        ('P>=1 [ F<=2000 "done" ]', False),  # the complement, 2^-1998, underflows
        ("P>=1 [ F<=1 node>0 ]", True),
        ("P>0 [ G node<7 ]", False),
        ("P>=1/6 [ F face=6 ]", True),
        ("P>1/6 [ F face=6 ]", False),
        ('R<=11/3 [ F "done" ]', True),
        ("filter(forall, P>=0.25 [ F face=6 ], node=2 | node=0)", False),
        ("filter(exists, P>=0.25 [ F face=6 ], node=2 | node=0)", True),
    ],
)
def test_threshold_is_decided_exactly(property, expected):
    assert compute_result(DIE_MODEL, property) is expected


def test_threshold_on_mdp_holds_for_every_policy():
    assert compute_result(GAMBLE_MODEL, 'P>0 [ F "win" ]') is False
    assert compute_result(GAMBLE_MODEL, 'P<=0 [ F<=3 "win" ]') is False
    assert compute_result(GAMBLE_MODEL, "Pmax>=1 [ F<=1 x>0 ]") is True
    assert compute_result(GAMBLE_MODEL, "P>0 [ F<=1 x>0 ]") is False
    assert compute_result(GAMBLE_MODEL, "P<=0.6 [ F x=2 ]") is True


def test_filter_reduces_several_initial_states():
    text = create_module("x : [0..3];", "[] x>0 -> (x'=x-1);", header="dtmc") + "init x>0 endinit"
    for name, expected in {"min": 1, "max": 3, "avg": 2}.items():
        assert compute_result(text, f'filter({name}, T=? [ F x=0 ], "init")') == pytest.approx(
            expected
        )
    assert compute_result(text, "P=? [ F x=0 ]") == 1
    result = mdpl.solve(mdpl.loads(text), property="T=? [ F x=0 ]")
    assert result.result is None and "ranges from 1 to 3" in result.notes[0].message


def test_average_reward_property_has_expected_value():
    # The stationary distribution is (1/5, 4/5), and the rewards are far below the tolerance.
    commands = "[] x=0 -> 0.8 : (x'=1) + 0.2 : true;", "[] x=1 -> 0.2 : (x'=0) + 0.8 : true;"
    text = create_module("x : [0..1];", *commands, header="dtmc") + "rewards x=0 : 1e-9; endrewards"
    assert compute_result(text, "R=? [ S ]") == pytest.approx(2e-10, rel=1e-6)


@pytest.mark.parametrize(
    "property", ["Pmax=? [ F x=2500 ]", "Pmax=? [ G !lost ]", "Pmax=? [ F<=2500 x=2500 ]"]
)
def test_tiny_probability_has_small_relative_error(property):
    step = "[] x<2500 & !lost -> {0} : (x'=x+1) + 1-{0} : (lost'=true);"
    text = create_module("x : [0..2500];", "lost : bool;", step.format(0.8), step.format(0.9))
    result = mdpl.solve(mdpl.loads(text), property=property)
    assert result.result == pytest.approx(0.9**2500, rel=1e-6, abs=0)
    assert result.answer.error_bound <= 1e-6 * result.result
    assert result.action("(x=0, lost=false)") == "m.2"


def test_exploration_stops_at_target_of_single_property():
    model = mdpl.loads(DIE_MODEL, property="P=? [ node<2 U node=3 ]")
    assert len(model.states) == 5
    assert mdpl.solve(model).result == pytest.approx(0.25)
    assert mdpl.solve(model, property="P=? [ F face=6 ]", exact=True).result == Fraction(1, 6)
    with pytest.raises(mdpl.OptionError, match="cannot be combined"):
        mdpl.solve(model, gamma=0.9)


def test_python_api_checks_properties_file(files):
    model = mdpl.load(files[0], {"k": 3}, properties=files[1])
    expected = {"six": 1 / 6, "early": 0.75, 'R=? [ F "done" ]': 11 / 3}
    assert mdpl.solve_properties(model).result == pytest.approx(expected)
    assert mdpl.solve(model, properties=files[1], property="early").result == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("name", "expected"), [("six", 1 / 6), ("3", 11 / 3), ('P=? [ G !"six" ]', 5 / 6)]
)
def test_command_selects_property(run, files, name, expected):
    result = run(
        "solve", files[0], "--properties", files[1], "--property", name, "--format", "json"
    )
    assert json.loads(result.stdout)["result"] == pytest.approx(expected)


def test_command_reports_other_properties_despite_error(run, files):
    result = run("solve", files[0], "--properties", files[1], "--format", "json")
    assert result.exit_code == 1 and "the constant `k` has no value" in result.stderr
    results = json.loads(result.stdout)["result"]
    assert results["six"] == pytest.approx(1 / 6) and results["early"] is None


def test_json_of_large_model_lists_all_states_only_on_request(run, files, monkeypatch):
    monkeypatch.setattr("mdpl.reports.results.MAX_QUERY_STATES", 5)
    command = "solve", files[0], "--property", "P=? [ F face=6 ]", "--format", "json"
    record = json.loads(run(*command).stdout)
    assert [state["name"] for state in record["states"]] == ["(node=0, face=0)"]
    assert record["state_count"] == len(json.loads(run(*command, "--states", "*").stdout)["states"])


def test_sweep_gives_values_to_undefined_constant(run, files):
    options = "--properties", files[1], "--property", "early", "--over", "k=2..3"
    result = run("sweep", files[0], *options, "--format", "json")
    assert [point["start_value"] for point in json.loads(result.stdout)["points"]] == [0, 0.75]


def test_boolean_constant_of_properties_file_applies_to_mdp_file(tmp_path):
    (path := tmp_path / "model.props").write_text("const bool b; Pmax=? [ F b ]")
    model = mdpl.loads("start s\nstate s\n-> s", {"b": True}, properties=path)
    assert mdpl.solve(model).result == 1
