"""Argument handling of the public functions: NumPy scalars, copies and invalid types."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mdpl

INVALID_CALLS = {
    "path must": lambda model: mdpl.load(model),
    "text must": lambda model: mdpl.loads(b"terminal a"),
    "constants must": lambda model: mdpl.example("gambler", "goal=64"),
    "unknown example": lambda model: mdpl.example(1),
    "gamma=? must": lambda model: mdpl.solve(model, gamma=[0.5, 0.9]),
    "math.inf, (not|got) 'inf'": lambda model: mdpl.solve(model, horizon="inf"),
    "(not|got) True": lambda model: mdpl.solve(model, horizon=True),
    "method must": lambda model: mdpl.learn(model, None),
    "runs= must": lambda model: mdpl.learn(model, runs=None),
    "over must": lambda model: mdpl.sweep(model, 0.9),
    "values must": lambda model: mdpl.sweep(model, "gamma", 0.5),
    "digits must": lambda model: mdpl.solve(model).report(digits=-1),
    "states must": lambda model: mdpl.solve(model).report(states=["home"]),
    "unknown option `reveal`": lambda model: mdpl.steps(model, reveal="v"),
    "unknown format": lambda model: mdpl.solve(model).report(2),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_argument_error_names_the_argument(message, example):
    with pytest.raises(mdpl.OptionError, match=message):
        INVALID_CALLS[message](example("student"))


def test_action_value_accepts_integer_state_and_action():
    model = mdpl.from_arrays(np.ones((2, 1, 1)), [[1, 3]], gamma=0.5)
    assert mdpl.solve(model).action_value(0, np.int64(0)) == pytest.approx(1 + 0.5 * 6)


def test_draw_accepts_numpy_integer_depth(example):
    def render_backup(depth):
        return mdpl.draw(example("student"), view="backup", depth=depth).render("svg")

    assert render_backup(np.int64(1)) == render_backup(1)


def test_sweep_ignores_later_mutation_of_constants():
    constants = {"payoff": 2}
    text = "const payoff = 1\nconst n = 1\ngamma 0\nstate a\n -> a reward payoff * n"
    model = mdpl.loads(text, constants)
    constants["payoff"] = 100
    assert mdpl.sweep(model, "n", [3]).points[0].values[0] == pytest.approx(6)


@pytest.mark.parametrize("extension", ["csv", "json", "npz", "cassandra"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_result_is_picklable_for_every_format(extension, example, tmp_path):
    mdpl.save(example("student"), path := tmp_path / f"student.{extension}")
    unpickled_result = pickle.loads(pickle.dumps(mdpl.solve(mdpl.load(path), gamma=1))).model
    assert mdpl.solve(unpickled_result, gamma=1, exact=True).action_value(
        "office", "quiz"
    ) == Fraction(47, 5)
    assert mdpl.simulate(unpickled_result, "optimal", gamma=1, episodes=1).returns[0] in (6, 8, 10)


def test_model_with_shared_distributions_is_picklable():
    model = mdpl.from_arrays(np.full((3, 600, 600), 1 / 600), np.ones((600, 3)))
    assert len(pickle.loads(pickle.dumps(model)).outcomes.successors) == 3 * 600 * 600
