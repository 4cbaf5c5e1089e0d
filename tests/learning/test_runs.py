"""Runs are reproducible from their seed, whether interpreted, compiled or parallel."""

import _thread
import math
import threading
import tracemalloc

import numpy as np
import pytest

import mdpl
from mdpl.analysis.experiments import runs as experiment_runs
from mdpl.learning.registry import LEARNERS
from mdpl.learning.statistics import Moments
from mdpl.support import jit


def collect_numbers(learned):
    curves = (*learned.curves["episode", "return"], learned.rms_error, learned.greedy_returns)
    return np.concatenate([learned.values, learned.q, *curves]).tolist()


# Compiling takes seconds per kernel, so these cover the most distinct arithmetic.
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("q-learning", {}),
        ("reinforce", {}),
        ("watkins-q-lambda", {"trace": "dutch"}),
        ("prioritized-sweeping", {"explore": "ucb"}),
    ],
)
def test_compiled_and_interpreted_loops_give_identical_results(
    example, monkeypatch, method, options
):
    results, options = [], {"episodes": 20, "max_steps": 25, "gamma": 0.9, "seed": 5, **options}
    for threshold in (math.inf, -1):
        monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", threshold)
        learned = mdpl.learn(example("four_by_three"), method, **options)
        results.append([*learned.values, *learned.q, *learned.returns, *learned.rms_error])
    assert results[0] == results[1]


def test_learn_is_determined_by_seed(example):
    first_result, repeated_result, other_seed_result = (
        mdpl.learn(example("student"), episodes=30, seed=seed) for seed in (1, 1, 2)
    )
    assert (
        collect_numbers(first_result)
        == collect_numbers(repeated_result)
        != collect_numbers(other_seed_result)
    )


def test_short_run_is_prefix_of_long_run(example):
    short_result, long_result = (
        mdpl.learn(example("student"), alpha=0.5, episodes=count) for count in (20, 500)
    )
    assert short_result.returns.tolist() == long_result.returns[:20].tolist()


def test_serial_threaded_and_distributed_runs_agree(example, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(experiment_runs, "MAX_BATCH_RUNS", 3)

    def run_sarsa(**options):
        return collect_numbers(
            mdpl.learn(example("student"), "sarsa", episodes=20, runs=10, **options)
        )

    serial_numbers = run_sarsa()
    monkeypatch.setattr(experiment_runs, "PARALLEL_MIN_STEPS", 0)
    assert run_sarsa() == serial_numbers
    cluster_options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(protocol="tcp", n_workers=1, **cluster_options) as cluster:
        assert run_sarsa(scheduler=cluster.scheduler_address) == serial_numbers


def test_every_learner_gives_identical_results_on_cluster(example, monkeypatch, scheduler):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", math.inf)
    model, options = example("recycling_robot"), {"episodes": 3, "max_steps": 5, "runs": 2}
    average_methods = [name for name, learner in LEARNERS.items() if learner.is_average]
    for methods in average_methods, [name for name in LEARNERS if name not in average_methods]:
        expected, actual = (
            mdpl.learn(model, methods, scheduler=address, **options)
            for address in (None, scheduler)
        )
        np.testing.assert_equal(
            *(list(map(collect_numbers, result)) for result in (actual, expected))
        )


def test_memory_is_independent_of_step_count(example, monkeypatch):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", -1)
    mdpl.learn(example("portals"), episodes=1)  # compiles the loop
    peak_memory_sizes = []
    for max_steps in (20_000, 2_000_000):
        tracemalloc.start()
        mdpl.learn(example("portals"), episodes=10, max_steps=max_steps)
        peak_memory_sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (
        peak_memory_sizes[1] - peak_memory_sizes[0] < 0.1 * 10 * 1_980_000
    )  # 0.1 byte per additional step


@pytest.mark.parametrize("runs", [1, 4])
def test_keyboard_interrupt_stops_compiled_run(example, monkeypatch, runs):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", -1)
    model = example("portals")
    mdpl.learn(model, episodes=1)  # compiles the loop
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        mdpl.learn(model, episodes=1000, max_steps=10**7, runs=runs)


def test_merged_moments_equal_moments_of_union():
    vectors = np.random.default_rng(0).normal(1e6, 1, size=(11, 4))
    merged_moments = (
        Moments.from_stack(vectors[:1].copy())
        + Moments.from_stack(vectors[1:7].copy())
        + Moments.from_stack(vectors[7:].copy())
    )
    assert merged_moments.mean == pytest.approx(np.mean(vectors, axis=0))
    # Student's t for 95% and 10 degrees of freedom is 2.228.
    assert merged_moments.confidence_margin == pytest.approx(
        2.228 * np.std(vectors, axis=0, ddof=1) / 11**0.5, 1e-3
    )


def test_rms_error_retains_precision_after_large_initial_error():
    # With α = 1/2, the error of 1e9 halves in each episode.
    model = mdpl.loads("gamma 1\nterminal T\nstate A\n-> T\nstate B\n-> T\nstart A")
    learned = mdpl.learn(model, "td", alpha=0.5, initial=1e9, episodes=200)
    assert learned.rms_error == pytest.approx(1e9 / 2.0 ** np.arange(1, 201), rel=1e-9, abs=0)
