"""`reach`, `avoid` and `minimize`, and properties on models that are not in the PRISM language."""

import json
from fractions import Fraction

import pytest

import mdpl

# The ford takes one step and fails with probability 0.4. The bridge takes two, and fails with 0.1.
RIVER_MODEL = """
gamma 0.9
start bank
state bank
  action ford
    0.6 -> home
    0.4 -> swept
  action detour -> bridge
  action wait -> bank reward 5
state bridge
  0.9 -> home
  0.1 -> swept
terminal home
terminal swept
"""


@pytest.mark.parametrize(
    ("options", "expected", "action"),
    [
        ({"reach": "home"}, 0.9, "detour"),
        ({"reach": "home", "avoid": "bridge"}, 0.6, "ford"),
        ({"reach": "home", "horizon": 1}, 0.6, "ford"),
        ({"reach": "home, swept", "minimize": True}, 0, "wait"),
        ({"property": 'Pmax=? [ !"bridge" U "swept" ]'}, 0.4, "ford"),
    ],
)
def test_solve_gives_probability_and_policy(options, expected, action):
    result = mdpl.solve(mdpl.loads(RIVER_MODEL), **options)
    assert result.result == result.value("bank") == pytest.approx(expected)
    assert result.action("bank") == action


def test_target_has_value_one():
    result = mdpl.solve(mdpl.loads(RIVER_MODEL), reach="bridge", exact=True)
    assert list(result.values) == [1, 1, 0, 0]


def test_evaluate_compares_probability_with_optimum():
    # The uniform policy eventually fords or detours, each with probability 1/2.
    evaluation = mdpl.evaluate(mdpl.loads(RIVER_MODEL), reach="home", exact=True)
    assert evaluation.report().startswith("Uniform random policy, P(reach home)\n")
    assert evaluation.result == Fraction(3, 4)
    assert evaluation.shortfall[0] == Fraction(3, 20)
    assert mdpl.evaluate(mdpl.loads(RIVER_MODEL), "optimal", reach="home", horizon=3).is_optimal
    assert mdpl.evaluate(mdpl.loads(RIVER_MODEL), reach="home", horizon=1).result == pytest.approx(
        0.2
    )


@pytest.mark.parametrize("policy", ["optimal", "uniform"])
@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.parametrize(
    ("reach", "avoid"), [("home", None), ("bridge", None), ("bank", None), ("home", "bridge")]
)
def test_equations_evaluate_to_their_results(reach, avoid, horizon, policy):
    model = mdpl.loads(RIVER_MODEL)
    options = {"reach": reach, "avoid": avoid, "horizon": horizon, "exact": True}
    for state in model.states:
        for record in mdpl.explain(model, state, policy, **options).records():
            value = eval(record["numbers"].replace("×", "*"))
            assert value == pytest.approx(Fraction(record["result"]))
    assert mdpl.explain(model, reach, policy, **options).records()[0]["result"] == "1"


def test_commands_accept_reach(run):
    result = run("solve", "-", "--reach", "home", "--format", "json", input=RIVER_MODEL)
    assert json.loads(result.stdout)["result"] == pytest.approx(0.9)
    table = run("solve", "-", "--reach", "home", "--minimize", input=RIVER_MODEL).stdout
    assert "v*" in table and "cost" not in table
    svg = run("draw", "-", "--reach", "home", "-o", "-", input=RIVER_MODEL).stdout
    assert "max P(reach home)" in svg and ">1<" in svg  # the value of the terminal target


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"avoid": "home"}, "avoid= requires reach="),
        ({"minimize": True}, "minimize= requires reach="),
        ({"reach": "home", "gamma": 0.5}, "gamma= cannot be combined with reach="),
        ({"reach": "hom"}, "did you mean `home`"),
    ],
)
def test_invalid_options_are_named(options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        mdpl.solve(mdpl.loads(RIVER_MODEL), **options)
