import math

import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from mdpl.linalg import sparse
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.methods.auto import policy_kernel
from mdpl.support import jit


def generate_arrays(seed, state_count, successor_count, bandwidth=None):
    """Return transitions (S, A, S) and rewards (S, A); an odd `seed` adds an absorbing state."""
    rng, action_count = np.random.default_rng(seed), 3
    shape = state_count, action_count, successor_count
    states, actions, _ = np.indices(shape)
    if bandwidth:
        successors = (states + rng.integers(-bandwidth, bandwidth + 1, shape)).clip(
            0, state_count - 1
        )
    else:
        successors = rng.integers(state_count, size=shape)
    transitions = np.zeros((state_count, action_count, state_count))
    np.add.at(
        transitions, (states, actions, successors), rng.dirichlet(np.ones(shape[2]), shape[:2])
    )
    rewards = rng.normal(seed % 3 - 1, size=shape[:2]).round(1)
    rewards[:, 1:][rng.random((state_count, action_count - 1)) < 0.2] = -np.inf
    if seed % 2:
        transitions[-1], rewards[-1] = np.eye(state_count)[-1], 0
    return transitions, rewards


def solve_by_policy_iteration(transitions, rewards, gamma):
    states, values = np.arange(len(transitions)), np.zeros(len(transitions))
    for _ in range(100):
        policy = (rewards + gamma * transitions @ values).argmax(axis=1)
        matrix = np.eye(len(transitions)) - gamma * transitions[states, policy]
        previous_values, values = values, np.linalg.solve(matrix, rewards[states, policy])
        if np.abs(values - previous_values).max() < 1e-9:
            return values
    raise AssertionError("policy iteration did not converge")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("state_count", "successor_count", "bandwidth", "gamma"),
    [
        (1, 1, None, 0),
        (7, 3, None, 0.9),
        (60, 5, None, 0.99),
        (90, 3, 2, 0.999),
        (520, 9, None, 0.9),
    ],
)
def test_numpy_and_compiled_kernel_compute_the_same_floats(
    monkeypatch, seed, state_count, successor_count, bandwidth, gamma
):
    transitions, rewards = generate_arrays(
        2 * seed if state_count == 1 else seed, state_count, successor_count, bandwidth
    )
    states = np.arange(state_count).repeat(3)
    model = mdpl.from_arrays(
        csr_array(transitions.reshape(-1, state_count)), rewards.ravel(), state_of_row=states
    )
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", math.inf)
    results = []
    for is_loaded in False, True:
        monkeypatch.setattr(jit, "is_numba_loaded", lambda is_loaded=is_loaded: is_loaded)
        results.append(mdpl.solve(model, gamma=gamma))
    for field in "values", "q", "policy", "greedy", "errors", "iterations", "method":
        assert np.array_equal(*(getattr(result, field) for result in results)), field
    expected = solve_by_policy_iteration(transitions, rewards, gamma)
    assert results[0].values == pytest.approx(expected, abs=results[0].error_bound + 1e-9)
    assert not results[0].notes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bandwidth", [None, 25])
def test_dense_model_is_solved_without_conversion(seed, bandwidth):
    transitions, rewards = generate_arrays(seed, 80, 150, bandwidth)
    model = mdpl.from_arrays(transitions, rewards, layout="quantecon")
    result = mdpl.solve(model, gamma=0.99)
    assert result.values == pytest.approx(
        solve_by_policy_iteration(transitions, rewards, 0.99), abs=1e-6
    )
    assert "distributions" not in vars(model.tensors)


def test_threaded_dense_solution_is_independent_of_core_count(monkeypatch):
    transitions, rewards = generate_arrays(1, 80, 150)
    monkeypatch.setattr(policy_kernel, "MIN_THREADED_ENTRIES", 0)
    monkeypatch.setattr(policy_kernel, "MAX_LU_STATES", 0)
    monkeypatch.setattr(sparse, "MIN_ENTRIES_PER_THREAD", 100)
    values = []
    for core_count in 1, 3:
        monkeypatch.setattr(sparse, "_count_cpus", lambda core_count=core_count: core_count)
        values.append(
            mdpl.solve(mdpl.from_arrays(transitions, rewards, layout="quantecon"), gamma=0.9).values
        )
    assert np.array_equal(*values)
    assert values[0] == pytest.approx(
        solve_by_policy_iteration(transitions, rewards, 0.9), abs=1e-6
    )


def test_slowly_mixing_model_beyond_dense_lu_is_rejected():
    transitions, rewards = generate_arrays(0, policy_kernel.MAX_LU_STATES + 1, 3, bandwidth=1)
    model = mdpl.from_arrays(transitions, rewards, layout="quantecon")
    assert policy_kernel.solve_in_kernel(Problem(model.tensors, 0.999, 1e-6)) is None
