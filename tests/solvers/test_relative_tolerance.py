"""Values, ties and policies are correct at any reward scale."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from tests.solvers.differential import METHODS
from tests.solvers.test_edge_cases import compile_model
from tests.solvers.test_large_models import build_model

SMALL_RISK_SOURCE = """terminal ok, crash; state s
    action careless; 9e-7 -> crash cost 1; 1 - 9e-7 -> ok
    action careful; 1e-9 -> crash cost 1; 1 - 1e-9 -> ok"""
RARE_FAILURE_SOURCE = """terminal ok; state faults(n in 0..20); terminal if n == 20
    action careless; 0.2 -> faults(n + 1) cost n == 19; 0.8 -> ok
    action careful; 0.1 -> faults(n + 1) cost n == 19; 0.9 -> ok"""
UNRELATED_REWARD_SOURCE = "; state prize; -> ok reward 1"
OBJECTIVES = [{"gamma": 1}, {"gamma": 0.5}, {"horizon": 30}]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_evaluate_distinguishes_risks_below_absolute_tolerance(objective):
    evaluation = mdpl.evaluate(compile_model(SMALL_RISK_SOURCE), {"s": "careless"}, **objective)
    assert not evaluation.is_optimal
    assert evaluation.shortfall.max() == pytest.approx(9e-7 - 1e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize("suffix", ["", UNRELATED_REWARD_SOURCE])
@pytest.mark.parametrize("options", [*OBJECTIVES, *({"method": method} for method in METHODS)])
def test_solve_minimizes_rare_failure_probability_in_every_state(options, suffix):
    result = mdpl.solve(compile_model(RARE_FAILURE_SOURCE + suffix), **options)
    assert all(result.greedy_actions(f"faults({n})") == ["careful"] for n in range(20))
    expected = -(0.1**20) * options.get("gamma", 1) ** 19
    assert result.value("faults(0)") == pytest.approx(expected, rel=1e-6, abs=0)
    assert not result.notes


@pytest.mark.parametrize("objective", [*OBJECTIVES, {"average": True}])
@pytest.mark.parametrize("state_count", [8, 3_000])
def test_scaling_rewards_changes_no_policy(objective, state_count):
    rng, states = np.random.default_rng(0), np.arange(state_count).repeat(3)
    total_state_count = state_count + ("average" not in objective)
    successors, rewards = (
        rng.integers(total_state_count, size=(len(states), 4)),
        rng.normal(size=len(states)),
    )
    if objective == {"gamma": 1}:
        successors[:, 0] = state_count
    expected, *results = (
        mdpl.solve(
            build_model(successors, 0.25, scale * rewards, states, total_state_count), **objective
        )
        for scale in (1, 1e-9, 1e-100)
    )
    for result in results:
        assert result.greedy.tolist() == expected.greedy.tolist()
        assert result.policy.tolist() == expected.policy.tolist()
        assert not result.notes


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [1, 150])
def test_solve_resolves_values_of_two_hundred_orders_of_magnitude(gamma, sign, width):
    # A walk on 0..n (`top_level`) moves up with probability p, to a random one of `width` copies.
    # With roots a < b of γ (p x² + 1 − p) = x, state k reaches n with weight (bᵏ − aᵏ) / (bⁿ − aⁿ).
    top_level, probabilities = 200, [0.1, 0.05]
    levels, copies = (
        np.arange(1, top_level).repeat(2 * width),
        np.arange(2 * width * (top_level - 1)),
    )
    copies = np.random.default_rng(0).integers(width, size=(len(copies), 2))
    successors = (levels[:, None] + [1, -1]) * width + copies
    up_probabilities = np.tile(probabilities, width * (top_level - 1))
    states = np.arange(width, top_level * width).repeat(2)
    rewards, weights = (
        sign * up_probabilities * (levels == top_level - 1),
        np.stack([up_probabilities, 1 - up_probabilities], axis=1),
    )
    result = mdpl.solve(
        build_model(successors, weights, rewards, states, (top_level + 1) * width), gamma=gamma
    )
    best_probability = probabilities[sign < 0]
    small_root, large_root = sorted(
        np.roots([gamma * best_probability, -1, gamma * (1 - best_probability)])
    )
    state_levels = np.arange(1, top_level).repeat(width)
    expected = (
        sign
        * large_root ** (state_levels - top_level)
        * (1 - (small_root / large_root) ** state_levels)
        / gamma
    )
    assert result.values[width : top_level * width] == pytest.approx(expected, rel=1e-6, abs=0)
    assert result.greedy.tolist() == (up_probabilities == best_probability).tolist()
    assert not result.notes


def test_solve_keeps_tiny_exit_probability_of_self_loop():
    # Too many states for the exact fallback. The expected total cost of each is 1.
    states = np.arange(2_500)
    successors = np.stack([states, np.full_like(states, 2_500)], axis=1)
    model = build_model(successors, [1, 7e-21], np.full(2_500, -7e-21), states, 2_501)
    result = mdpl.solve(model, gamma=1)
    assert result.values[:-1] == pytest.approx(-1, abs=result.error_bound)
    assert result.error_bound <= 1e-6


def test_solve_does_not_certify_values_lost_to_underflow():
    # 3,000 heads in a row end the episode, and tails restart it. Only the last two states have a
    # reward, whose effect on state 0 underflows in any one pass.
    states = np.arange(3_000)
    successors = np.stack([states + 1, np.zeros_like(states)], axis=1)
    entries = np.full(6_000, 0.5), successors.ravel(), 2 * np.arange(3_001)
    rewards = np.eye(1, 3_000, 2_999)[0]
    rewards[-2] = 1e-3
    model = mdpl.from_arrays(csr_array(entries, shape=(3_000, 3_001)), rewards, state_of_row=states)
    try:
        result = mdpl.solve(model, gamma=1)
    except mdpl.NoAnswerError as error:
        assert "float64" in str(error)
    else:  # the last two states are visited 2 and 4 times on average
        assert result.values[0] == pytest.approx(2.004, abs=result.error_bound)
