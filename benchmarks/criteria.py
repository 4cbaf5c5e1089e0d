"""Times the average reward and a long horizon against NumPy baselines."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

import mdpl
from benchmarks import workloads
from benchmarks.harness import TableRow, format_speedup, print_table, time_call
from benchmarks.solver_runner import TOLERANCE, build_model
from benchmarks.workloads import Vector, Workload

HORIZON = 200_000


def create_backup(workload: Workload) -> Callable[[Vector], Vector]:
    """Return the undiscounted Bellman backup of `workload`, in which each state has every action.

    The rows are ordered by action, which makes the maximum fastest.
    """
    state_count = workload.transitions.shape[1]
    order = np.arange(len(workload.rewards)).reshape(state_count, -1).T.ravel()
    matrix, rewards = sparse.csr_array(workload.transitions)[order], workload.rewards[order]
    matrix = matrix.toarray() if state_count < 100 else matrix
    return lambda values: (rewards + matrix @ values).reshape(-1, state_count).max(axis=0)


def iterate_relative_values(apply_backup: Callable[[Vector], Vector], state_count: int) -> float:
    bias = np.zeros(state_count)
    while np.ptp(residuals := apply_backup(bias) - bias) > 2 * TOLERANCE:
        bias += residuals - residuals[0]
    return float(residuals.min() + residuals.max()) / 2


def run_backward_induction(apply_backup: Callable[[Vector], Vector], state_count: int) -> float:
    values = np.zeros(state_count)
    for _ in range(HORIZON):
        values = apply_backup(values)
    return float(values[0])


def measure_criteria() -> Iterator[TableRow]:
    average_case, horizon_case = (
        ({"average": True}, iterate_relative_values),
        ({"horizon": HORIZON}, run_backward_induction),
    )
    cases = {
        "average, random": (workloads.build_random_sparse(100_000, 4, 5, 1), *average_case),
        "average, random with 2 successors": (
            workloads.build_random_sparse(100_000, 4, 2, 1),
            *average_case,
        ),
        "average, queues": (workloads.build_tandem_queue(100, 1), *average_case),
        f"horizon {HORIZON:,}": (workloads.build_random_sparse(5, 2, 2, 1), *horizon_case),
    }
    for title, (workload, options, run_baseline) in cases.items():
        model = build_model(workload)
        run = time_call(partial(mdpl.solve, model, **options), repeat_count=2)
        peer_run = time_call(partial(run_baseline, create_backup(workload), len(model.states)), 2)
        assert abs(run.output.values[0] - peer_run.output) <= run.output.error_bound + TOLERANCE
        speedup = format_speedup(peer_run.seconds, run.seconds)
        yield [title, len(model.states), run.seconds, peer_run.seconds, speedup]


def main() -> None:
    print_table(
        "Other criteria", ["model", "states", "mdpl (s)", "NumPy (s)", "ratio"], measure_criteria()
    )
