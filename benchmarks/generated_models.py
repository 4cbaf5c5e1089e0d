"""Times `auto` against every explicit method and against QuantEcon, on generated models."""

import math
import multiprocessing
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from statistics import geometric_mean
from typing import NamedTuple

import mdpl
from benchmarks.harness import format_speedup, print_table, time_call
from benchmarks.model_generator import ModelSpec, build_generated_workload, sample_spec
from benchmarks.solver_runner import PEERS, build_model
from benchmarks.workloads import build_random_sparse

MODEL_COUNT = 300
METHODS = (
    "modified-policy-iteration",
    "policy-iteration",
    "gauss-seidel",
    "value-iteration",
    "linear-program",
)
MAX_PEER_SPEEDUP = 10  # a slower peer is stopped, and counted at this ratio
LISTED_MODEL_COUNT = 5


class Comparison(NamedTuple):
    spec: ModelSpec
    seconds: float  # of `from_arrays` and `solve`
    method_speedup: float  # over the fastest explicit method, at most 1
    peer_speedup: float | None  # None at γ = 1, which QuantEcon does not support
    meets_tolerance: bool


def time_call_with_timeout(function: Callable[[], object], timeout: float) -> float:
    """Time `function` in a forked process. Return inf if it fails or exceeds `timeout` seconds."""

    def send_time(connection: Connection) -> None:
        try:
            connection.send(time_call(function, repeat_count=1).seconds)
        except mdpl.NoAnswerError:
            connection.send(math.inf)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=send_time, args=(sender,))
    process.start()
    seconds: float = receiver.recv() if receiver.poll(timeout + 0.02) else math.inf
    process.kill()
    process.join()
    return seconds


def find_best_time(functions: Iterable[Callable[[], object]], timeout: float) -> float:
    """Return the time of the fastest of `functions`, or `timeout` if that is less."""
    for function in functions:
        if (
            time_call_with_timeout(function, timeout) < math.inf
        ):  # repeat it without the cost of forking
            timeout = min(timeout, time_call(function, repeat_count=2).seconds)
    return timeout


def compare_solvers(spec: ModelSpec) -> Comparison:
    workload = build_generated_workload(spec)

    def solve_workload(method: str) -> mdpl.Result:
        return mdpl.solve(build_model(workload), gamma=spec.gamma, method=method)

    run = time_call(
        partial(solve_workload, "auto"), repeat_count=4
    )  # kernels load in the first ones
    method_seconds = find_best_time((partial(solve_workload, m) for m in METHODS), run.seconds)
    peer_speedup = None
    if spec.gamma < 1:
        # QuantEcon's tolerance is absolute, so it gets the rewards at a scale of at least 1.
        scaled_workload = replace(workload, rewards=workload.rewards / min(spec.reward_scale, 1))
        peers = (prepare_peer(scaled_workload) for prepare_peer in PEERS.values())
        peer_speedup = find_best_time(peers, MAX_PEER_SPEEDUP * run.seconds) / run.seconds
    meets_tolerance = not any("error bound" in str(note.message) for note in run.output.notes)
    return Comparison(
        spec, run.seconds, method_seconds / run.seconds, peer_speedup, meets_tolerance
    )


def load_kernels() -> None:
    """Compile every solver's kernels once, so that the forked processes inherit them."""
    for prepare_peer in PEERS.values():
        prepare_peer(build_random_sparse(50, 2, 2, 0.9))()
    for method in METHODS:
        state_count = 100 if method == "linear-program" else 40_000
        mdpl.solve(
            build_model(build_random_sparse(state_count, 4, 4, 0.5)), gamma=0.5, method=method
        )


def print_lowest_speedups(title: str, speedups: list[tuple[float, Comparison]]) -> None:
    speedups = sorted(speedups, key=lambda item: item[0])
    rows = [[c.spec, c.seconds, format_speedup(s, 1)] for s, c in speedups[:LISTED_MODEL_COUNT]]
    mean = format_speedup(geometric_mean(speedup for speedup, _ in speedups), 1)
    rows.append([f"geometric mean of {len(speedups)}", "", mean])
    for threshold in (1 / 1.5, 1):
        rows.append([f"models below {threshold:.2f}x", "", sum(s < threshold for s, _ in speedups)])
    print_table(title, ["worst models", "mdpl (s)", "ratio"], rows)


def main() -> None:
    load_kernels()
    comparisons = [compare_solvers(sample_spec(seed)) for seed in range(MODEL_COUNT)]
    print_lowest_speedups(
        "auto against the best method", [(c.method_speedup, c) for c in comparisons]
    )
    print_lowest_speedups(
        "auto against QuantEcon", [(c.peer_speedup, c) for c in comparisons if c.peer_speedup]
    )
    print(f"\n{sum(not c.meets_tolerance for c in comparisons)} models miss the tolerance.")
