"""Times `from_arrays` plus `solve` against QuantEcon's fastest method on each workload."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import (
    PYTHON,
    Measurement,
    TableRow,
    format_speedup,
    print_table,
    time_process,
)
from benchmarks.solver_runner import PEERS, TOLERANCE
from benchmarks.workloads import EDGE_CASE_WORKLOADS, WORKLOADS, Vector, Workload

MDPL_TIMEOUT_SECONDS = 120
MIN_TIMEOUT_SECONDS = 0.2
INITIAL_TIMEOUT_FACTOR = 12  # the first peer's timeout, as a multiple of mdpl's time
TIMEOUT_FACTOR = 1.5  # later timeouts, as a multiple of the fastest peer's time so far
HEADER = ("workload", "states", "entries", "γ", "mdpl (s)", "MB", "best peer", "s", "MB", "ratio")


def measure_solver(workload_path: Path, name: str, timeout: float) -> Measurement[Vector] | None:
    """Run the solver `name` in a subprocess. Return None if it exceeds `timeout` seconds."""
    try:
        run = time_process(*PYTHON, "-m", "benchmarks.solver_runner", workload_path, name, timeout)
    except RuntimeError as error:
        if "SIGALRM" in str(error):
            return None
        raise
    values = np.load(workload_path.with_suffix(".npy"))
    return Measurement(float(run.output.split()[-1]), values, run.megabytes)


def find_fastest_peer(
    workload_path: Path, mdpl_values: Vector, initial_timeout: float
) -> tuple[str, Measurement[Vector]]:
    """Return the fastest of `PEERS`, quadrupling `initial_timeout` until one finishes."""
    runs: dict[str, Measurement[Vector]] = {}
    for name in PEERS:
        timeouts = (TIMEOUT_FACTOR * run.seconds for run in runs.values())
        timeout = max(min(timeouts, default=initial_timeout), MIN_TIMEOUT_SECONDS)
        if run := measure_solver(workload_path, name, timeout):
            difference = np.abs(run.output - mdpl_values).max()
            assert difference <= 2 * TOLERANCE, f"{name} and mdpl differ by {difference:.1e}"
            runs[name] = run
    if not runs:
        return find_fastest_peer(workload_path, mdpl_values, 4 * initial_timeout)
    return min(runs.items(), key=lambda item: item[1].seconds)


def measure_workloads(
    workloads: Mapping[str, Callable[[], Workload]], workload_path: Path
) -> Iterator[TableRow]:
    speedups = []
    for title, build_workload in workloads.items():
        workload = build_workload()
        workload_path.write_bytes(pickle.dumps(workload))
        mdpl_run = measure_solver(workload_path, "mdpl", MDPL_TIMEOUT_SECONDS)
        assert mdpl_run, f"mdpl exceeded {MDPL_TIMEOUT_SECONDS} s on the workload `{title}`"
        timeout = max(INITIAL_TIMEOUT_FACTOR * mdpl_run.seconds, 2)
        peer, peer_run = find_fastest_peer(workload_path, mdpl_run.output, timeout)
        speedups.append(peer_run.seconds / mdpl_run.seconds)
        model_size = [workload.transitions.shape[1], workload.transitions.size, str(workload.gamma)]
        memory_usage = [
            mdpl_run.seconds,
            mdpl_run.megabytes,
            peer,
            peer_run.seconds,
            peer_run.megabytes,
        ]
        yield [
            title,
            *model_size,
            *memory_usage,
            format_speedup(peer_run.seconds, mdpl_run.seconds),
        ]
    yield ["geometric mean", *[""] * (len(HEADER) - 2), format_speedup(geometric_mean(speedups), 1)]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "workload")
        print_table("Large sparse models", HEADER, measure_workloads(WORKLOADS, path))
        print_table("Edge cases", HEADER, measure_workloads(EDGE_CASE_WORKLOADS, path))
