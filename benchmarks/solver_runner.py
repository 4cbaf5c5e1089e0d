"""`python -m benchmarks.solver_runner FILE NAME TIMEOUT` times one solver on a pickled workload.

Each solver runs in its own process, to measure its peak memory and to enforce the timeout.
"""

import pickle
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

# Lazy, so that the peak memory includes only the solver that is measured.
lazy from quantecon.markov import DiscreteDP

from benchmarks.harness import time_call
from benchmarks.workloads import Vector, Workload, build_random_sparse
lazy import mdpl

TOLERANCE = 1e-6
EPSILON = 2 * TOLERANCE  # QuantEcon's ε bounds the policy's loss, and ε / 2 the value error
MAX_REPEAT_COUNT, TIME_BUDGET_SECONDS = 9, 1.5

type SolveCall = Callable[[], Vector]  # the timed call, which returns the state values


def build_model(workload: Workload) -> mdpl.Model:
    return mdpl.from_arrays(
        workload.transitions, workload.rewards, state_of_row=workload.state_of_choice
    )


def prepare_mdpl(workload: Workload) -> SolveCall:
    def solve_workload() -> Vector:
        result = mdpl.solve(build_model(workload), gamma=workload.gamma, tol=TOLERANCE)
        assert result.error_bound <= TOLERANCE
        return result.values

    return solve_workload


def prepare_quantecon(workload: Workload, method: str, sweep_count: int = 20) -> SolveCall:
    states = workload.state_of_choice
    actions = np.arange(len(states)) - np.searchsorted(states, states)

    def solve_workload() -> Vector:
        problem = DiscreteDP(
            workload.rewards, workload.transitions, workload.gamma, states, actions
        )
        return problem.solve(method, epsilon=EPSILON, max_iter=10**9, k=sweep_count).v

    return solve_workload


PEERS: dict[str, Callable[[Workload], SolveCall]] = {
    "QuantEcon MPI": partial(prepare_quantecon, method="mpi"),
    "QuantEcon PI": partial(prepare_quantecon, method="pi"),
    "QuantEcon MPI, k = 100": partial(prepare_quantecon, method="mpi", sweep_count=100),
    "QuantEcon MPI, k = 5": partial(prepare_quantecon, method="mpi", sweep_count=5),
}


def main(workload_path: Path, solver_name: str, timeout: float) -> None:
    """Time `solver_name` on the workload in `workload_path`, and save its values as `.npy`.

    Print the best time. SIGALRM ends the process if a run exceeds `timeout` seconds.
    """
    prepare_solver = {"mdpl": prepare_mdpl, **PEERS}[solver_name]
    with workload_path.open("rb") as stream:
        workload = pickle.load(stream)
    # mdpl loads its JIT kernels only for large models, so its warm-up uses the workload itself.
    prepare_solver(workload if solver_name == "mdpl" else build_random_sparse(50, 2, 2, 0.9))()
    measurements, deadline = [], time.perf_counter() + TIME_BUDGET_SECONDS
    while len(measurements) < MAX_REPEAT_COUNT and time.perf_counter() < deadline:
        solve_workload = prepare_solver(workload)
        signal.setitimer(signal.ITIMER_REAL, timeout)
        measurements.append(time_call(solve_workload, repeat_count=1))
        signal.setitimer(signal.ITIMER_REAL, 0)
    np.save(workload_path.with_suffix(".npy"), measurements[-1].output)
    print(min(measurement.seconds for measurement in measurements))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
