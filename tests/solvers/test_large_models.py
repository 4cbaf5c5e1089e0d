"""Models too large for the oracle and for exact arithmetic, with closed-form solutions."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from mdpl.graph.end_components import find_end_components
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.methods.auto.strategy import complete_result


def build_model(successors, probabilities, rewards, state_of_choice, state_count):
    """Build a model from a row of `successors` per choice. States without choices are terminal."""
    indptr = np.arange(0, successors.size + 1, successors.shape[1])
    entries = np.broadcast_to(probabilities, successors.shape).ravel().copy()
    transitions = csr_array(
        (entries, successors.ravel().copy(), indptr), shape=(len(successors), state_count)
    )
    return mdpl.from_arrays(transitions, rewards, state_of_row=state_of_choice)


def assert_certified(result, expected):
    assert result.error_bound <= 1e-6
    assert np.abs(result.values - expected).max() <= result.error_bound


def build_cycle(state_count, rewards):
    states = np.arange(state_count)
    return build_model((states[:, None] + 1) % state_count, 1.0, rewards, states, state_count)


def test_solve_long_cycle():
    state_count = 200_000
    model = build_cycle(state_count, np.eye(1, state_count)[0])
    assert_certified(mdpl.solve(model, gamma=0.9), 0.9 ** (-np.arange(state_count) % state_count))


@pytest.mark.parametrize(("bonus", "expected"), [(1, np.inf), (-1, -np.inf)])
def test_solve_long_cycle_with_gain_near_zero(bonus, expected):
    state_count = 5_000
    model = build_cycle(state_count, np.append(state_count - 1 + bonus, -np.ones(state_count - 1)))
    assert (mdpl.solve(model, gamma=1).values == expected).all()
    assert_certified(mdpl.solve(model, average=True), bonus / state_count)


def test_solve_large_values_with_discount_near_1():
    model = build_cycle(1_000, np.full(1_000, 100.0))
    assert_certified(mdpl.solve(model, gamma=0.99999), 1e7)


def test_solve_symmetric_walk_of_a_billion_steps():
    state_count, states = 60_000, np.arange(1, 60_000)
    successors = np.stack([states - 1, states + 1], axis=1)
    model = build_model(successors, 0.5, (states == state_count - 1) / 2, states, state_count + 1)
    assert_certified(
        mdpl.solve(model, gamma=1), np.arange(state_count + 1) % state_count / state_count
    )


def test_find_end_components_decomposes_chain_of_small_components():
    # Each pair of states can alternate forever, or move at random to an adjacent pair.
    state_count, states = 20_000, np.arange(20_000)
    walk_successors = np.stack(
        [np.minimum(states + 2, state_count), np.maximum(states - 2, 0)], axis=1
    )
    successors = np.stack([np.stack([states ^ 1] * 2, axis=1), walk_successors], axis=1).reshape(
        -1, 2
    )
    model = build_model(
        successors, 0.5, -np.ones(2 * state_count), states.repeat(2), state_count + 1
    )
    components = find_end_components(model.tensors)
    assert np.array_equal(components.choice_mask, np.tile([True, False], state_count))
    assert len(set(components.component_of_state[:state_count])) == state_count // 2


def test_solve_when_policy_can_postpone_termination_exponentially():
    # A path of 400 states, where one action drifts away from the only exit, of reward 0.5.
    state_count, states = 400, np.arange(400)
    upper_neighbors, lower_neighbors = states + 1, np.maximum(states - 1, 0)
    successors = np.stack(
        [lower_neighbors, upper_neighbors, upper_neighbors, lower_neighbors], axis=1
    ).reshape(-1, 2)
    model = build_model(
        successors,
        [0.9, 0.1],
        (successors == state_count) @ [0.45, 0.05],
        states.repeat(2),
        state_count + 1,
    )
    result = mdpl.solve(model, gamma=1)
    assert_certified(result, np.append(np.full(state_count, 0.5), 0))
    assert mdpl.evaluate(model, result, gamma=1).is_optimal


def test_exact_solution_of_dense_model_satisfies_bellman_equation():
    rng, state_count = np.random.default_rng(0), 40
    weights = rng.multinomial(1000, np.full(state_count, 1 / state_count), size=(2, state_count))
    rewards = rng.integers(-9, 9, size=(state_count, 2))
    values = mdpl.solve(mdpl.from_arrays(weights / 1000, rewards), gamma=0.9, exact=True).values
    q = rewards.T.astype(object) + Fraction(9, 10_000) * (weights.astype(object) @ values)
    assert (q.max(axis=0) == values).all()


def build_double_well(state_count, bonus):
    """Build a random walk with controlled drift, and rewards 1 and 1 + `bonus` at its two ends."""
    states = np.arange(state_count)
    lower_neighbors, upper_neighbors = (
        np.maximum(states - 1, 0),
        np.minimum(states + 1, state_count - 1),
    )
    successors = np.stack(
        [lower_neighbors, upper_neighbors, upper_neighbors, lower_neighbors], axis=1
    ).reshape(-1, 2)
    rewards = (states == 0) + (states == state_count - 1) * (1 + bonus)
    return build_model(successors, [0.75, 0.25], rewards.repeat(2), states.repeat(2), state_count)


@pytest.mark.parametrize("bonus", [0, 1e-9, 1e-5, 1])
def test_solve_average_on_nearly_decomposable_chain(bonus):
    # Drifting toward one end, each state's stationary probability is 1/3 of its neighbor's.
    assert_certified(mdpl.solve(build_double_well(3_000, bonus), average=True), (1 + bonus) * 2 / 3)


def test_solve_classifies_large_end_component_with_mixed_reward_signs():
    mdp = build_double_well(3_000, 0).tensors
    for cost, expected in ((0.666, np.inf), (0.667, -np.inf)):
        rewards = mdp.choice_rewards - cost
        model = mdpl.from_arrays(mdp.transition_matrix, rewards, state_of_row=mdp.state_of_choice)
        assert (mdpl.solve(model, gamma=1).values == expected).all()


def test_exit_action_does_not_inflate_bound_on_large_values():
    state_count, states = 1_000, np.arange(1_000)
    successors = np.stack(
        [(states + 1) % state_count, np.full(state_count, state_count)], axis=1
    ).reshape(-1, 1)
    model = build_model(
        successors, 1.0, np.tile([10.0, 0], state_count), states.repeat(2), state_count + 1
    )
    assert_certified(mdpl.solve(model, gamma=0.9999), np.append(np.full(state_count, 1e5), 0))


def test_solve_warns_when_episode_length_prevents_tolerance():
    state_count, states = 100_000, np.arange(1, 100_000)
    model = build_model(
        np.stack([states - 1, states + 1], 1),
        0.5,
        -np.ones(state_count - 1),
        states,
        state_count + 1,
    )
    result, all_states = mdpl.solve(model, gamma=1), np.arange(state_count + 1)
    assert (
        np.abs(result.values + all_states * (state_count - all_states)).max()
        <= result.error_bound
        <= 10
    )
    assert "proved error bound" in result.notes[0].message


def test_solve_raises_when_values_overflow_float64():
    state_count, states = 400, np.arange(400)
    successors = np.stack([np.maximum(states - 1, 0), states + 1], axis=1)
    model = build_model(successors, [0.9, 0.1], -np.ones(state_count), states, state_count + 1)
    with pytest.raises(mdpl.NoAnswerError, match="exceed the float64 maximum"):
        mdpl.solve(model, gamma=1)


def test_solve_raises_when_gain_is_within_rounding_error_of_zero():
    # The cycle is too long for exact arithmetic, and the sum of its rewards is 0 up to rounding.
    model = build_cycle(3_000, np.tile([0.1, 0.2, -0.3], 1_000))
    with pytest.raises(mdpl.NoAnswerError, match="within rounding error of 0"):
        mdpl.solve(model, gamma=1)


def test_solve_average_with_long_transient_path_to_two_recurrent_classes():
    # One action drifts left and the other is symmetric. The absorbing ends have rewards 1 and 3.
    state_count, states = 500, np.arange(501)
    is_end = (states == 0) | (states == state_count)
    neighbors = np.where(is_end[:, None], states[:, None], states[:, None] + [-1, 1])
    probabilities = np.tile([[0.6, 0.4], [0.5, 0.5]], (state_count + 1, 1))
    rewards = np.select([states == 0, states == state_count], [1.0, 3.0], -1.0).repeat(2)
    model = build_model(
        neighbors.repeat(2, axis=0), probabilities, rewards, states.repeat(2), state_count + 1
    )
    assert_certified(mdpl.solve(model, average=True), 1 + 2 * states / state_count)


def test_complete_result_resolves_small_values_of_banded_chain_in_one_iteration():
    # A lazy symmetric walk whose rewards make v(s) = s² the solution of v = r + γ P v.
    states, gamma = np.arange(20_000), 0.99
    successors = np.stack([states - 1, states, states + 1], axis=1).clip(0, states[-1])
    expected = states.astype(float) ** 2
    rewards = expected - gamma * expected[successors].mean(axis=1)
    mdp = build_model(successors, 1 / 3, rewards, states, len(states)).tensors
    problem = Problem(mdp, gamma, max_residuals=1e-10 * (1 + expected))
    initial_backup = problem.compute_backup(expected + 1e-6 * (states % 2))
    result = complete_result(problem, MethodResult(initial_backup, "value-iteration", 0))
    assert result.iteration_count == 1
    assert result.backup.values == pytest.approx(expected, rel=1e-8, abs=1e-8)
