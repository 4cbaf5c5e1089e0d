"""Times `from_arrays` plus `solve` against QuantEcon on small and dense arrays, in one process.

Importing QuantEcon loads numba, so mdpl uses its compiled kernels at every size.
"""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean

import numpy as np
from quantecon.markov import DiscreteDP

import mdpl
from benchmarks.harness import TableRow, format_speedup, print_table, time_call
from benchmarks.solver_runner import EPSILON, TOLERANCE
from benchmarks.workloads import (
    Vector,
    Workload,
    build_grid,
    build_inventory,
    build_random_dense,
    build_random_sparse,
    build_savings,
    build_tandem_queue,
    convert_to_dense,
)

TIME_BUDGET_SECONDS, MIN_REPEAT_COUNT = 0.05, 3
MAX_POLICY_ITERATIONS = 40  # QuantEcon's policy iteration can cycle between tied policies
MAX_DENSE_LU_STATES = 500  # beyond this, policy iteration on a dense array is never the fastest

WORKLOADS: list[tuple[str, Callable[[], Workload]]] = [
    ("dense, 3 actions", lambda: build_random_dense(10, 3, 0.95)),
    ("dense, 5 actions", lambda: build_random_dense(100, 5, 0.95)),
    ("dense, 10 actions", lambda: build_random_dense(300, 10, 0.99)),
    ("dense, 10 actions", lambda: build_random_dense(1000, 10, 0.99)),
    ("dense, 2 actions", lambda: build_random_dense(3000, 2, 0.95)),
    ("grid in a dense array", lambda: convert_to_dense(build_grid(10, 0.95))),
    ("grid in a dense array", lambda: convert_to_dense(build_grid(30, 0.99))),
    ("inventory in a dense array", lambda: convert_to_dense(build_inventory(150, 50, 0.95))),
    ("grid", lambda: build_grid(10, 0.95)),
    ("grid", lambda: build_grid(30, 0.99)),
    ("queues", lambda: build_tandem_queue(20, 0.99)),
    ("savings", lambda: build_savings(50, 7, 0.96)),
    ("random", lambda: build_random_sparse(100, 4, 5, 0.99)),
    ("random", lambda: build_random_sparse(1000, 4, 5, 0.99)),
]


def time_repeated_calls(function: Callable[[], Vector]) -> tuple[float, Vector]:
    """Return the best time and the values of `function`, over about TIME_BUDGET_SECONDS."""
    seconds = time_call(function, repeat_count=2).seconds
    measurement = time_call(function, max(int(TIME_BUDGET_SECONDS / seconds), MIN_REPEAT_COUNT))
    return measurement.seconds, measurement.output


def measure_workload(workload: Workload) -> tuple[float, str, float]:
    """Return the time of mdpl, and the name and the time of QuantEcon's fastest method."""
    transitions, rewards, gamma = workload.transitions, workload.rewards, workload.gamma
    states = workload.state_of_choice
    actions, state_count = (
        np.arange(len(states)) - np.searchsorted(states, states),
        transitions.shape[1],
    )
    pairs: tuple[object, ...] = states, actions
    build_model = partial(
        mdpl.from_arrays, transitions, rewards, state_of_row=states, action_of_row=actions
    )
    if is_dense := isinstance(
        transitions, np.ndarray
    ):  # QuantEcon's product form, with -inf rewards
        shape = state_count, actions.max() + 1
        transitions, rewards, pairs = np.zeros((*shape, state_count)), np.full(shape, -np.inf), ()
        transitions[states, actions], rewards[states, actions] = (
            workload.transitions,
            workload.rewards,
        )
        build_model = partial(mdpl.from_arrays, transitions, rewards, layout="quantecon")

    def solve_with_peer(method: str, **options: float) -> Vector:
        return (
            DiscreteDP(rewards, transitions, gamma, *pairs)
            .solve(method, epsilon=EPSILON, **options)
            .v
        )

    peers = {f"MPI, k = {k}": partial(solve_with_peer, "mpi", k=k, max_iter=10**6) for k in (5, 20)}
    if not is_dense or state_count <= MAX_DENSE_LU_STATES:
        peers["PI"] = partial(solve_with_peer, "pi", max_iter=MAX_POLICY_ITERATIONS)
    seconds, values = time_repeated_calls(lambda: mdpl.solve(build_model(), gamma=gamma).values)
    peer_seconds = {}
    for name, solve in peers.items():
        peer_seconds[name], peer_values = time_repeated_calls(solve)
        assert np.abs(values - peer_values).max() <= 2 * TOLERANCE, name
    return seconds, *min(peer_seconds.items(), key=lambda item: item[1])


def measure_workloads() -> Iterator[TableRow]:
    speedups = []
    for title, build_workload in WORKLOADS:
        workload = build_workload()
        seconds, peer, peer_seconds = measure_workload(workload)
        speedups.append(peer_seconds / seconds)
        times = [1e3 * seconds, peer, 1e3 * peer_seconds, format_speedup(peer_seconds, seconds)]
        yield [title, workload.transitions.shape[1], str(workload.gamma), *times]
    yield ["geometric mean", *[""] * 5, format_speedup(geometric_mean(speedups), 1)]


def main() -> None:
    header = ["workload", "states", "γ", "mdpl (ms)", "QuantEcon", "ms", "ratio"]
    print_table("Small and dense arrays", header, measure_workloads())
