from fractions import Fraction

import numpy as np
import pytest

import mdpl


def get_stakes(capital):
    return range(1, min(capital, 8 - capital) + 1)


def get_bet_outcomes(capital, stake):
    win_probability = Fraction(2, 5)
    return [
        (win_probability, capital + stake, int(capital + stake == 8)),
        (1 - win_probability, capital - stake, 0),
    ]


def test_from_function_builds_gamblers_problem():
    model = mdpl.from_function(2, get_stakes, get_bet_outcomes, gamma=1)
    assert sorted(map(int, model.states)) == list(range(9))
    # Bold play wins twice.
    assert mdpl.solve(model, exact=True).start_value == Fraction(4, 25)
    assert mdpl.solve(model).action(4) == "4"


def test_from_function_accepts_tuples_generators_and_impossible_outcomes():
    def get_outcomes(state, action):
        yield 0.5, (state[0] + np.int64(1), "x"), 1
        yield 0.5, (state[0] + 1, "x"), 3
        yield 0, ("unreachable",), 100

    model = mdpl.from_function(
        (0, "x"), lambda state: [(1, 0)] if state[0] < 2 else None, get_outcomes
    )
    assert len(model.states) == 3
    assert mdpl.solve(model, gamma=0.5).value((1, "x")) == 2


@pytest.mark.parametrize(
    ("actions", "outcomes", "message"),
    [
        ("go", [], r"get_actions\(0\) must be a list of actions"),
        (["go"], [], "returns no possible outcome"),
        (["go"], (1, 0, 0), r"each item of get_outcomes\(0, 'go'\)"),
        (["go"], [(1, [0], 0)], "hashable"),
        (["go"], [(1, 0, None)], "a reward of action `go` in state `0` must be a number"),
        (["go"], [(1, 0, float("nan"))], "reward"),
        (["go"], [(0.5, 0, 0)], "sum to 0.5"),
        (["go"], [(1.5, 0, 0), (-0.5, 0, 1)], "probability"),
        (["go", "go"], [(1, 0, 1)], "go"),
    ],
)
def test_from_function_rejects_invalid_results(actions, outcomes, message):
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.from_function(0, lambda state: actions, lambda state, action: outcomes)


def test_from_function_rejects_unbounded_state_space(monkeypatch):
    monkeypatch.setenv("MDPL_SIZE_FACTOR", "1e-4")
    with pytest.raises(mdpl.ModelError, match="states are reachable"):
        mdpl.from_function(0, lambda state: ["up"], lambda state, action: [(1, state + 1, 0)])


def test_states_with_one_str_are_named_by_repr_and_booleans_are_rewards():
    model = mdpl.from_function(0, lambda _: ["go"], lambda s, _: [(1, "0", s == 0)], gamma=0.5)
    assert list(model.states) == ["0", "'0'"]
    assert mdpl.solve(model).values.tolist() == [1, 0]
