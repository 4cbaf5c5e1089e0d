import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from mdpl.solvers.criteria.relative_iteration import solve_by_relative_iteration
from mdpl.solvers.methods.auto import structure
from mdpl.solvers.task import Task


def create_model(successors, probabilities, rewards):
    """Return the model of arrays that are indexed by state, action and outcome."""
    state_count, action_count, outcome_count = successors.shape
    indptr = np.arange(0, successors.size + 1, outcome_count)
    entries = np.broadcast_to(probabilities, successors.shape).ravel(), successors.ravel(), indptr
    transitions = csr_array(entries, shape=(rewards.size, state_count))
    states = np.arange(state_count).repeat(action_count)
    return mdpl.from_arrays(transitions, rewards.ravel(), state_of_row=states)


def solve_relative_problem(model):
    objective = mdpl.solve(mdpl.example("forest"), average=True).objective
    return solve_by_relative_iteration(Task.from_model(model, objective))


def sample_successors(topology, rng):
    states, shape = np.arange(625)[:, None, None], (625, 2, 4)
    if topology == "expander":
        return rng.integers(625, size=shape)
    if topology == "periodic":
        return (states // 25 * 25 + 25 + rng.integers(25, size=shape)) % 625
    steps = [-1, 1, -25, 25] if topology == "grid" else [-1, 1, -1, 1]
    return np.broadcast_to((states + steps) % 625, shape)


@pytest.mark.parametrize("max_small_states", [0, 15_000])
@pytest.mark.parametrize("topology", ["expander", "periodic", "grid", "cycle"])
def test_gain_and_bias_match_dense_evaluation(monkeypatch, topology, max_small_states):
    monkeypatch.setattr(structure, "MAX_SMALL_STATES", max_small_states)
    rng = np.random.default_rng(0)
    probabilities = [[0.25] * 4, [0.252, 0.248, 0.252, 0.248]]
    model = create_model(sample_successors(topology, rng), probabilities, rng.random((625, 2)))
    solution, mdp = solve_relative_problem(model), model.tensors
    choices = solution.certificate.selected_choices
    matrix, rewards = mdp.transition_matrix.toarray(), mdp.choice_rewards
    # With the limiting matrix P*, g = P* r and h = (I − P + P*)⁻¹ (r − g).
    generator = np.eye(625) - matrix[choices]
    stationary_distribution = np.linalg.solve((generator + 1).T, np.ones(625))
    gain = stationary_distribution @ rewards[choices]
    bias = np.linalg.solve(generator + stationary_distribution, rewards[choices] - gain)
    reference_error = abs(rewards[choices] - generator @ bias - gain).max()
    max_error = solution.certificate.error_bound + reference_error
    assert abs(solution.certificate.values - gain).max() <= max_error < 1e-6
    assert solution.bias == pytest.approx(bias, abs=3e-6)
    assert (rewards + matrix @ bias - gain <= bias.repeat(2) + 1e-6).all()


@pytest.mark.parametrize("second_reward", [0.0, 1.0])
def test_two_recurrent_classes_are_left_to_policy_iteration(second_reward):
    # Each half is closed and has gain 1/2 plus its offset. Equal gains still have no common bias.
    states = np.arange(600)
    successors = (states // 300 * 300 + (states + 1) % 300)[:, None, None]
    rewards = np.where(states < 300, states % 2, states % 300 < 150) + second_reward * (
        states >= 300
    )
    model = create_model(successors, 1.0, rewards[:, None].astype(float))
    result = mdpl.solve(model, average=True)
    assert result.values == pytest.approx(0.5 + second_reward * (states >= 300))
    assert [result.bias[:300].mean(), result.bias[300:].mean()] == pytest.approx([0, 0], abs=3e-6)
