"""Metamorphic tests: transformations of a generated program that must preserve its solution."""

import random

import numpy as np
import pytest

import mdpl
from tests.pipeline.generator import LAST_STATE, generate_program

STATES = [f"s({n})" for n in range(LAST_STATE + 1)]


@pytest.fixture(params=range(12))
def declarations(request):
    return generate_program(request.param, "gamma 0.9")


def solve_program(declarations, **constants):
    return mdpl.solve(mdpl.loads("\n".join(declarations), constants))


def assert_same_solution(result, other_result, factor=1, max_error=0):
    """Assert that `other_result` has `factor` times the values of `result`, and optimal actions."""
    max_error += result.error_bound + other_result.error_bound / factor
    for state in STATES:
        value = result.value(state)
        assert abs(value - other_result.value(state) / factor) <= max_error + 1e-15 * abs(value)
        assert value - result.action_value(state, other_result.action(state)) <= 4 * max_error


def test_larger_family_has_same_solution(declarations):
    assert_same_solution(solve_program(declarations), solve_program(declarations, size=700))


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_scaled_rewards_scale_solution(declarations, factor):
    result, scaled_result = (solve_program(declarations, scale=scale) for scale in (1, factor))
    assert_same_solution(result, scaled_result, factor)


def test_reordered_declarations_have_same_solution(declarations):
    *settings, family, terminal = declarations
    header, *actions = family.split("\n  action ")
    reordered_declarations = [*settings, "\n  action ".join([header, *reversed(actions)]), terminal]
    random.Random(0).shuffle(reordered_declarations)
    assert_same_solution(solve_program(declarations), solve_program(reordered_declarations))


def round_trip_model(model, path):
    mdpl.save(model, path)
    return mdpl.load(path)


@pytest.mark.parametrize(
    "extension", ["mdp", "json", "npz", "csv", "tsv", "pomdp", "prism", "graph"]
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # about what each format cannot store
def test_round_trip_has_same_solution(declarations, extension, tmp_path):
    start_lines = ["start", f"draw n in 0..{LAST_STATE}", "-> s(n)"]  # PRISM keeps reachable states
    model = mdpl.loads("\n".join([*declarations, *start_lines]))
    if extension == "graph":
        converted_model = mdpl.from_graph(model.graph)
    else:
        converted_model = round_trip_model(model, tmp_path / f"model.{extension}")
    # A file stores each outcome rounded, and a mean can cancel: 10 steps of relative error 1e-13.
    terms = model.outcomes.probabilities * model.outcomes.rewards
    max_error = 1e-12 * np.abs(terms).max()
    result, other_result = mdpl.solve(model), mdpl.solve(converted_model, gamma=0.9)
    if extension in ("pomdp", "prism"):  # these formats rename the states, and keep their order
        max_error += result.error_bound + other_result.error_bound
        assert (
            np.abs(result.values[: len(STATES)] - other_result.values[: len(STATES)]).max()
            <= max_error
        )
    else:
        assert_same_solution(result, other_result, max_error=max_error)
