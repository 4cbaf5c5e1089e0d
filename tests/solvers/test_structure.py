"""Solving by SCC, graph search for known values, warm starts, long horizons and mixing chains."""

import itertools
import math
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.linalg import elimination, linear_solvers
from mdpl.linalg.sparse import CSRMatrix
from mdpl.solvers.methods import backward_induction
from mdpl.solvers.methods.auto import component_block
from mdpl.solvers.methods.auto.strategy import solve_auto
from mdpl.solvers.methods.auto.sweeps import sweep_in_place
from mdpl.solvers.methods.evaluation_system import FactorizationCache
from mdpl.solvers.preprocessing import known_values
from mdpl.support import jit
from tests.solvers import differential
from tests.solvers.random_problems import compute_reference_values, generate_problem
from tests.solvers.test_large_models import assert_certified, build_model

FAIR_WALK_SOURCE = """gamma 1
state position(i in 0..400)
  terminal if i == 0 or i == 400
  action wait -> position(i)
  action step
    0.5 -> position(i + 1) reward 1 if i == 399 else 0
    0.5 -> position(i - 1)"""


def build_walk_chain(block_count, block_size):
    """Build `block_count` reflecting random walks of `block_size` states, in series."""
    states = np.arange(block_count * block_size)
    successors = np.stack([states + 1, np.where(states % block_size, states - 1, states)], axis=1)
    return build_model(successors, 0.5, -np.ones(len(states)), states, len(states) + 1)


@pytest.mark.parametrize(("block_count", "block_size"), [(1_500, 2), (10, 300)])
def test_solve_composes_values_and_bounds_over_chain_of_sccs(block_count, block_size):
    # From i, the walk takes n (n + 1) − i (i + 1) steps to leave its block, for n = `block_size`.
    blocks, offsets = np.divmod(np.arange(block_count * block_size + 1), block_size)
    expected_steps = (block_count - blocks) * block_size * (block_size + 1) - offsets * (
        offsets + 1
    )
    result = mdpl.solve(build_walk_chain(block_count, block_size), gamma=1)
    assert_certified(result, -expected_steps)
    assert (np.abs(result.values + expected_steps) <= result.errors).all()


@pytest.mark.parametrize("gamma", [0.999, 1.0])
def test_solve_continues_with_scc_that_kernel_leaves_unsolved(monkeypatch, gamma):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", math.inf)  # a compiled kernel ignores patches
    monkeypatch.setattr(component_block, "MAX_POLICY_ITERATIONS", 0)
    monkeypatch.setattr(
        "mdpl.solvers.methods.auto.strategy._is_topological_method_first", lambda _: True
    )
    for seed, topology in enumerate(["path", "cycle", "grid", "expander"]):
        problem = generate_problem(seed, topology, gamma)
        expected = compute_reference_values(problem)
        assert solve_auto(problem).backup.values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("step", [1, -1])
def test_shared_sweep_solves_acyclic_model_in_either_order(step):
    mdp = mdpl.loads(f"""
        state s(week in 0..4, stock in 0..9)
          terminal if week == {2 + 2 * step}
          action order(k in 0..9 - stock)
            draw demand ~ binomial(9, 0.5)
            -> s(week + {step}, max(stock + k - demand, 0)) reward 3 * min(stock + k, demand) - k
        """).tensors
    expected = np.zeros(mdp.state_count)
    for _ in range(4):
        expected = mdp.max_by_state(mdp.compute_action_values(expected, 0.9))
    problem = replace(generate_problem(0, "path", 0.9), mdp=mdp)
    assert sweep_in_place(problem, np.zeros(50)) == pytest.approx(expected)


def test_factorization_cache_evicts_least_recently_used_solver():
    cache, counter = FactorizationCache(capacity=2), itertools.count()
    solvers = [cache.get_solver([np.array([key])], counter.__next__) for key in (5, 6, 5, 7, 5, 6)]
    assert solvers == [0, 1, 0, 2, 0, 3]


def test_elimination_keeps_relative_precision_over_very_long_episodes():
    # 100 heads in a row end the episode, and tails restart it: about 2¹⁰¹ steps from the start.
    states = np.arange(100)
    indptr = np.append(0, np.minimum(2 * states + 1, 198))
    indices = np.stack([states + 1, 0 * states], axis=1).ravel()
    matrix = CSRMatrix(indptr, np.delete(indices, [1, 198]), np.full(198, 0.5))
    factors, values = elimination.allocate_factors(100, 198), np.zeros(100)
    assert elimination.factorize_chain(matrix, (states == 99) / 2, states, 100, math.inf, factors)
    elimination.solve_factorized_chain(np.ones(100), 100, factors, values)
    assert values[0] == pytest.approx(2.0**101, rel=1e-13)


@pytest.mark.parametrize("seed", range(1_000, 1_060))
def test_known_values_match_policy_enumeration(monkeypatch, seed):
    monkeypatch.setattr(known_values, "MIN_COMPONENT_SIZE", 0)
    rng, sign = np.random.default_rng(seed), (-1) ** seed
    terminal_rewards = [sign * Fraction(int(reward), 2) for reward in rng.choice([0, 1, 2, 2], 7)]

    def generate_action(state):
        successors = rng.integers(7, size=rng.integers(1, 3)).tolist()
        return [
            (Fraction(1, len(successors)), t, terminal_rewards[t] * (t > 4)) for t in successors
        ]

    states = [[generate_action(s) for _ in range(2 * (s < 5))] for s in range(7)]
    differential.check_solve(differential.Case(states, [0] * 7, False, False, 1), 1)


@pytest.mark.parametrize("method", ["auto", "policy-iteration"])
def test_tied_zero_reward_self_loop_does_not_stall_policy_iteration(method):
    result = mdpl.solve(mdpl.loads(FAIR_WALK_SOURCE), method=method)
    assert_certified(result, np.arange(401) % 400 / 400)
    assert result.iterations <= 5


@pytest.mark.parametrize(
    "options", [{"gamma": 0.9}, {"gamma": 1}, {"average": True}, {"horizon": 3}]
)
@pytest.mark.parametrize("name", ["student", "gambler"])
def test_initial_values_change_no_result(example, name, options):
    model = example(name)
    expected = mdpl.solve(model, **options)
    extreme_values = np.resize([1e6, np.inf, -1e3, np.nan], len(model.states))
    for initial in (expected, mdpl.solve(example("forest"), gamma=0.5), extreme_values):
        result = mdpl.solve(model, initial=initial, **options)
        assert result.values == pytest.approx(expected.values, abs=1e-9)


def test_initial_result_saves_iterations_and_reuses_factorization(monkeypatch):
    rng, states = np.random.default_rng(0), np.arange(300).repeat(2)
    model = build_model(rng.integers(300, size=(600, 2)), 0.5, rng.random(600), states, 300)
    first_result = mdpl.solve(model, gamma=0.99)
    monkeypatch.setattr(linear_solvers, "_factorize_without_pivoting", None)
    scaled_model = replace(
        model, tensors=model.tensors.replace_rewards(2 * model.tensors.choice_rewards)
    )
    result = mdpl.solve(scaled_model, gamma=0.99, initial=2.001 * first_result.values)
    assert result.iterations < first_result.iterations
    assert result.values == pytest.approx(2 * first_result.values, abs=1e-9)
    assert not pickle.loads(pickle.dumps(model)).tensors.cache


@pytest.mark.parametrize("initial", ["student", [1, 2]])
def test_solve_rejects_invalid_initial(example, initial):
    with pytest.raises(mdpl.OptionError, match="a result or an array of 5 state values"):
        mdpl.solve(example("student"), initial=initial)


@pytest.mark.parametrize("options", [{"gamma": 0.9}, {"gamma": 1}, {"average": True}])
def test_result_is_independent_of_earlier_solves(options):
    model = mdpl.example("four_by_three")
    first_result = mdpl.solve(model, **options)
    mdpl.solve(model, gamma=0.5)
    mdpl.evaluate(model, gamma=0.99)
    second_result = mdpl.solve(model, **options)
    assert (first_result.values.tolist(), first_result.iterations) == (
        second_result.values.tolist(),
        second_result.iterations,
    )


def test_long_horizon_kernel_matches_closed_form(monkeypatch):
    # `keep` has reward 1 and `drop` 0, so each stage's reward is the probability of `keep`.
    monkeypatch.setattr(backward_induction, "KERNEL_OPERATIONS", 1_000)
    model = mdpl.loads("state s\naction keep -> s reward 1\naction drop -> s")
    expected_value = (1 - 0.999**5_000) / 0.001
    assert_certified(mdpl.solve(model, gamma=0.999, horizon=5_000), expected_value)
    assert_certified(mdpl.evaluate(model, gamma=0.999, horizon=5_000), expected_value / 2)


def test_relative_iteration_matches_policy_iteration():
    rng, states = np.random.default_rng(0), np.arange(900).repeat(3)
    model = build_model(rng.integers(900, size=(2_700, 4)), 0.25, rng.random(2_700), states, 900)
    expected = mdpl.solve(model, average=True, method="policy-iteration")
    result = mdpl.solve(model, average=True)
    assert result.method == "modified-policy-iteration"
    assert result.values == pytest.approx(expected.values, abs=result.error_bound + 1e-12)
    assert result.bias == pytest.approx(expected.bias, abs=1e-6)
    assert result.policy.tolist() == expected.policy.tolist()
