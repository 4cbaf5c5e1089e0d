"""The single pass over the SCCs that solves and certifies a model at gamma 1."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bounds import component_bounds
from mdpl.support import jit
from tests.solvers import differential
from tests.solvers.test_large_models import build_model


@pytest.fixture(autouse=True)
def decompose_every_model(monkeypatch):
    monkeypatch.setattr(component_bounds, "is_decomposable", lambda _: True)


def solve_by_components(model, can_stop=True):
    with np.errstate(all="ignore"):
        return component_bounds.solve_by_components(Problem(model.tensors, 1.0, 1e-6), can_stop)


def generate_layered_model(seed, state_count=60):
    """Return a model of random SCCs with self-loops, and with rewards that are mostly 0."""
    rng, states = np.random.default_rng(seed), np.arange(state_count).repeat(1 + seed % 3)
    successor_offsets = rng.integers(0, 14, size=(len(states), 2))
    successors = np.minimum((states // 10 * 10)[:, None] + successor_offsets, state_count)
    rewards = rng.choice([0, 0, 1, 3], len(states)) * rng.choice([1, -1, -100])
    rewards[successors.max(axis=1) < states // 10 * 10 + 10] *= rewards.max() <= 0 or seed % 2
    return build_model(successors, 0.5, rewards, states, state_count + 1)


@pytest.mark.parametrize("seed", range(2_000, 2_060))
def test_tiny_models_match_policy_enumeration(seed):
    differential.check_solve(differential.generate_case(random.Random(seed)), 1)


def test_errors_enclose_exact_values_and_ties_are_exact():
    solved_count = 0
    for seed in range(24):
        model = generate_layered_model(seed)
        if solution := solve_by_components(model):
            certificate, expected = solution.certificate, mdpl.solve(model, gamma=1, exact=True)
            errors = abs(np.array(list(map(Fraction, certificate.values))) - expected.values)
            assert (errors <= certificate.errors).all()
            assert (certificate.greedy_mask >= expected.greedy).all()
            assert (certificate.selectable_mask <= expected.greedy).all()
            solved_count += 1
    assert solved_count >= 12


def test_compiled_pass_equals_interpreted_pass(monkeypatch):
    models, results = [generate_layered_model(seed) for seed in range(8)], []
    for threshold in math.inf, -1:
        monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", threshold)
        certificates = [s.certificate for s in map(solve_by_components, models) if s]
        results.append([[*c.values, *c.errors, *c.selected_choices] for c in certificates])
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("loop_reward", "exit_reward", "can_stop", "expected_value"),
    [
        (0, 1, True, 1),  # a constant SCC
        (0, -1, True, 0),
        (-1, -5, True, -5),
        (1, 1, True, None),  # positive gain
        (0, -1, False, -1),
    ],
)
def test_end_component_is_solved_or_rejected(loop_reward, exit_reward, can_stop, expected_value):
    model = mdpl.loads(f"""
        terminal done
        state s(i in 0..2)
          action loop -> s((i + 1) % 3) reward {loop_reward}
          action exit -> done reward {exit_reward}""")
    solution = solve_by_components(model, can_stop)
    if expected_value is None:
        assert solution is None or not solution.certificate.meets_tolerance
    else:
        assert solution.certificate.values[1:] == pytest.approx(expected_value, abs=1e-12)
        assert solution.certificate.meets_tolerance


@pytest.mark.parametrize("reward", [1, -1])
def test_constant_component_is_exact_however_long_its_episodes_are(reward):
    # Leaving takes about 9²⁰⁰ steps under either action.
    model = mdpl.loads(f"""
        state s(i in 0..200)
          terminal if i == 200
          action move(k in 1..2)
            0.1 -> s(i + 1) reward {reward} if i == 199 else 0
            0.9 -> s(max(i - k, 0))""")
    certificate = solve_by_components(model).certificate
    assert (certificate.values[:-1] == reward).all()
    assert certificate.error_bound < 1e-14
