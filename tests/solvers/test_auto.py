import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from mdpl.graph.ordering import permute_states
from mdpl.linalg import incomplete_lu, linear_solvers, sparse
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.methods.auto import policy_kernel, strategy, structure
from mdpl.solvers.methods.auto.strategy import solve_auto
from mdpl.support import jit
from tests.solvers.random_problems import (
    TOPOLOGIES,
    compute_reference_values,
    create_mdp,
    generate_problem,
)

NO_KERNEL_THRESHOLDS = {(policy_kernel, "MAX_OPERATIONS"): 0}
LARGE_THRESHOLDS = NO_KERNEL_THRESHOLDS | {
    (structure, "MAX_TINY_OPERATIONS"): 0,
    (structure, "MAX_SMALL_STATES"): 0,
    (linear_solvers, "MAX_BANDWIDTH"): 0,
    (linear_solvers, "MAX_DENSE_SIZE"): 0,
}
NO_SERIES_THRESHOLDS = {(strategy, "INITIAL_LAG"): 0, (structure, "PATH_LENGTH_FACTOR"): math.inf}
IN_PLACE_THRESHOLDS = LARGE_THRESHOLDS | NO_SERIES_THRESHOLDS
UNDECOMPOSED_PATCHES = IN_PLACE_THRESHOLDS | {(strategy, "is_decomposable"): lambda mdp: False}
DECOMPOSED_PATCHES = IN_PLACE_THRESHOLDS | {(strategy, "is_decomposable"): lambda mdp: True}
THREADED_THRESHOLDS = {(sparse, "JIT_MIN_ENTRIES"): 0, (sparse, "MIN_ENTRIES_PER_THREAD"): 9}
# Thresholds that force a small model through the code path of a larger or slowly mixing one.
CODE_PATHS = {
    "tiny": {},
    "tiny, no kernel": NO_KERNEL_THRESHOLDS,
    "small": {(structure, "MAX_TINY_OPERATIONS"): 0},
    "small, no kernel": NO_KERNEL_THRESHOLDS | {(structure, "MAX_TINY_OPERATIONS"): 0},
    "small, early decomposition": NO_KERNEL_THRESHOLDS | {(strategy, "MAX_DIRECT_LAG"): 0},
    "large": LARGE_THRESHOLDS,
    "large, banded": IN_PLACE_THRESHOLDS | {(linear_solvers, "MAX_BANDWIDTH"): 16},
    "large, decomposed": DECOMPOSED_PATCHES,
    "large, original order": UNDECOMPOSED_PATCHES
    | {(strategy, "_compute_reordering_lag"): lambda *_: math.inf},
    "large, reordered": UNDECOMPOSED_PATCHES
    | {(strategy, "_compute_reordering_lag"): lambda *_: 0},
    "large, early LU": UNDECOMPOSED_PATCHES | {(incomplete_lu, "MIN_LU_COST"): 1},
    "large, infeasible LU": UNDECOMPOSED_PATCHES | {(incomplete_lu, "MAX_SEPARATOR_SIZE"): -1},
}


@pytest.fixture
def patch_thresholds(monkeypatch):
    def apply_patches(thresholds):
        for (module, name), value in thresholds.items():
            monkeypatch.setattr(module, name, value)

    return apply_patches


def assert_matches_reference(problem, result):
    """Assert that the values of `result` match the reference solution of `problem`.

    If gamma < 1, the values are first shifted by the midrange of Tv − v divided by 1 − gamma.
    """
    shift = np.mean(result.backup.residual_range) / (1 - problem.gamma) if problem.gamma < 1 else 0
    expected = compute_reference_values(problem)
    assert result.backup.values + shift == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("code_path", CODE_PATHS)
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_each_code_path_matches_linear_program(patch_thresholds, code_path, topology):
    patch_thresholds(CODE_PATHS[code_path])
    for seed, gamma in enumerate([0.0, 0.5, 0.99, 0.99, 0.9999, 1.0, 1.0]):
        problem = generate_problem(seed, topology, gamma)
        assert_matches_reference(problem, solve_auto(problem))


def test_tiny_model_is_solved_to_full_precision_regardless_of_tolerance():
    problem = generate_problem(3, "grid", 0.9, tolerance=0.1)
    expected = compute_reference_values(problem)
    assert solve_auto(problem).backup.values == pytest.approx(expected, abs=1e-12)


def test_warm_start_from_solution_takes_zero_iterations(patch_thresholds):
    patch_thresholds(LARGE_THRESHOLDS)
    problem = generate_problem(3, "grid", 0.9)
    warm_problem = replace(problem, initial_values=compute_reference_values(problem))
    assert solve_auto(warm_problem).iteration_count == 0


@pytest.mark.parametrize("code_path", ["tiny", "large"])
@pytest.mark.parametrize("probability", [1e-3, 1e-8, 1e-12])
def test_solve_handles_very_long_episodes(patch_thresholds, code_path, probability):
    # Two states alternate at cost 1, and each step terminates with `probability`.
    patch_thresholds(CODE_PATHS[code_path])
    probabilities = [1 - probability, probability] * 2
    mdp = create_mdp([0, 1, 2, 2], -np.ones(2), [0, 2, 4], [1, 2, 0, 2], probabilities)
    values = solve_auto(Problem(mdp, 1.0)).backup.values
    assert values[:2] == pytest.approx(-1 / probability, rel=1e-14 / probability)


@pytest.mark.parametrize("code_path", ["tiny", "large"])
def test_solve_exits_end_component_with_small_negative_gain(patch_thresholds, code_path):
    # Remaining costs 1e-7 per step forever, so exiting at cost 1000 is optimal.
    patch_thresholds(CODE_PATHS[code_path])
    mdp = create_mdp([0, 2, 3, 3], [-1e-7, -1000, -1e-7], [0, 1, 2, 3], [1, 2, 0], np.ones(3))
    assert solve_auto(Problem(mdp, 1.0)).backup.values[0] == pytest.approx(-1000, abs=1e-9)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_result_is_independent_of_jit_and_core_count(patch_thresholds, topology):
    results = []
    for jit_threshold, core_count in [(math.inf, 1), (-1, 1), (-1, 3)]:
        patch_thresholds(
            LARGE_THRESHOLDS | THREADED_THRESHOLDS | {(jit, "JIT_MIN_OPERATIONS"): jit_threshold}
        )
        patch_thresholds({(sparse, "_count_cpus"): lambda core_count=core_count: core_count})
        problems = (generate_problem(2, topology, gamma) for gamma in (0.99, 1.0))
        results.append([solve_auto(problem).backup.q.tolist() for problem in problems])
    assert results[0] == results[1] == results[2]


def test_solve_is_thread_safe(patch_thresholds):
    patch_thresholds(LARGE_THRESHOLDS | THREADED_THRESHOLDS)
    problems = [generate_problem(seed, "grid", 0.99) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for problem, result in zip(problems, pool.map(solve_auto, problems), strict=True):
            assert_matches_reference(problem, result)


def test_solve_permuted_random_walk_with_default_thresholds():
    # A symmetric walk on 0..n, n = `last_state`, takes k (n − k) steps from k to either end.
    last_state = 20_000
    permutation, interior_states = (
        np.random.default_rng(0).permutation(last_state + 1),
        np.arange(1, last_state),
    )
    successors = permutation[np.stack([interior_states - 1, interior_states + 1], axis=1).ravel()]
    entries = np.full(len(successors), 0.5), successors, 2 * np.arange(last_state)
    transitions = csr_array(entries, shape=(last_state - 1, last_state + 1))
    model = mdpl.from_arrays(
        transitions, -np.ones(last_state - 1), state_of_row=permutation[interior_states]
    )
    values = solve_auto(Problem(model.tensors, 1.0)).backup.values
    assert values[permutation[interior_states]] == pytest.approx(
        -interior_states * (last_state - interior_states), rel=1e-6
    )


def test_solving_textbook_models_does_not_import_numba():
    script = (
        "import sys, mdpl\n"
        "for name in ['student', 'cliff', 'gambler', 'car_rental']:\n"
        "    mdpl.solve(mdpl.example(name), gamma=0.95)\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_solving_grid_of_ten_thousand_states_does_not_import_numba():
    script = (
        "import sys, mdpl\n"
        "model = mdpl.load('benchmarks/models/slippery.mdp', constants={'n': 100})\n"
        "for gamma in [0.5, 0.99, 1]:\n"
        "    mdpl.solve(model, gamma=gamma)\n"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_geometry_of_a_permuted_torus_is_estimated_within_a_factor_of_three(dimension):
    side_length = round(46_656 ** (1 / dimension))
    states = np.arange(46_656).reshape([side_length] * dimension)
    neighbors = [
        np.roll(states, step, axis).ravel() for axis in range(dimension) for step in (1, -1)
    ]
    indptr = np.arange(states.size * len(neighbors) + 1)
    successors, ones = np.stack(neighbors, axis=1).ravel(), np.ones(len(indptr) - 1)
    mdp = create_mdp(indptr[:: len(neighbors)], ones, indptr, successors, ones)
    order = np.random.default_rng(0).permutation(states.size).astype(np.int32)
    geometry = structure.Structure(permute_states(mdp, order)).geometry
    assert 1 / 3 < geometry.radius / (dimension * side_length / 2) < 3
    assert 1 / 3 < geometry.separator_size / (2 * side_length ** (dimension - 1)) < 3


def test_expander_has_no_cheap_factorization():
    mdp = generate_problem(1, "expander", 0.9, state_count=5_000).mdp
    assert not structure.Structure(mdp).has_cheap_factorization


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_result_is_independent_of_whether_numba_is_loaded(monkeypatch, topology):
    results = []
    for is_loaded in False, True:
        monkeypatch.setattr(sparse, "is_numba_loaded", lambda is_loaded=is_loaded: is_loaded)
        problem = generate_problem(2, topology, 0.99, state_count=900)
        results.append(solve_auto(problem).backup.q.tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("gamma", [0.999, 1.0])
def test_solve_permuted_deterministic_path(gamma):
    # Each step left or right costs 1 until cell 0, which is k steps from cell k.
    state_count = 4_000
    permutation, cells = (
        np.random.default_rng(0).permutation(state_count),
        np.arange(1, state_count),
    )
    successors = permutation[
        np.stack([(cells + 1).clip(max=state_count - 1), cells - 1], axis=1).ravel()
    ]
    entries = np.ones(len(successors)), successors, np.arange(2 * state_count - 1)
    transitions, states = (
        csr_array(entries, shape=(2 * state_count - 2, state_count)),
        permutation[cells],
    )
    model = mdpl.from_arrays(
        transitions, -np.ones(2 * state_count - 2), state_of_row=states.repeat(2)
    )
    values = mdpl.solve(model, gamma=gamma).values
    assert values[states] == pytest.approx(-np.cumsum(gamma ** (cells - 1)), abs=1e-6)


@pytest.mark.parametrize("gamma", [1 - 1e-6, 1])
def test_inexact_evaluation_converges_when_step_cost_is_small(gamma):
    # An evaluation error of 10% of the residual would far exceed the cost of one step.
    tiles = np.full((200, 200), ".")
    tiles[0, -1], tiles[1, -1], tiles[100, 100] = "G", "H", "H"
    rows = [f"|{''.join(row)}|" for row in tiles]
    rules = ["slip 0.2", "reward -1e-5", "tile H terminal reward -1", "tile G terminal reward 1"]
    result = mdpl.solve(mdpl.loads("\n".join(["grid", *rows, *rules])), gamma=gamma)
    assert result.error_bound <= 1e-6
    assert result.iterations <= 25
