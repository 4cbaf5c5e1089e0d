"""The true values of the greedy policies of learned tables."""

from collections.abc import Sequence

import numpy as np

from mdpl.analysis.experiments.reference_solutions import (
    SolvedCopies,
    TargetPolicy,
    compute_start_mean,
    solve_copies,
)
from mdpl.learning.experiment import UNLIMITED, Run
from mdpl.learning.greedy_policies import find_greedy_choices, normalize_policy
from mdpl.learning.phases import Phase
from mdpl.linalg.arrays import Vector

MAX_PENDING_ENTRIES = 500_000  # of the transitions of the policies that are evaluated together


def evaluate_greedy_policies(
    phases: Sequence[Phase], q_tables: Vector
) -> tuple[Vector, SolvedCopies]:
    """Return the greedy policy of each row of `q_tables`, and its solution in its item of `phases`.

    The models of `phases` must differ at most in their rewards.
    """
    models, objective = [phase.model for phase in phases], phases[0].stages.unrolled_objective
    mdp = models[0].tensors
    policies = normalize_policy(mdp, find_greedy_choices(mdp, q_tables))
    if all(model is models[0] for model in models) and (policies == policies[0]).all():
        solution = solve_copies(models[:1], objective, TargetPolicy(policies[:1]))
        return policies, SolvedCopies._make(row.repeat(len(models), axis=0) for row in solution)
    return policies, solve_copies(models, objective, TargetPolicy(policies))


class GreedyCurve:
    """The true start value of a run's greedy policy at each multiple of `interval` steps."""

    def __init__(self, interval: int | None) -> None:
        self.next_step, self._interval = (0, interval) if interval else (UNLIMITED, 0)
        self._values: list[float] = []
        self._pending_tables: list[tuple[Phase, Vector]] = []

    def record_policy(self, run: Run) -> None:
        """Record the greedy policy of `run` if its step count is at least `next_step`."""
        if run.loop_state.step_count < self.next_step:
            return
        is_full = len(self._pending_tables) * run.phase.mdp.entry_count >= MAX_PENDING_ENTRIES
        if is_full or (self._pending_tables and self._pending_tables[0][0] is not run.phase):
            self.compute_values()
        self._pending_tables.append((run.phase, run.compute_action_values()))
        self.next_step += self._interval

    def compute_values(self) -> list[float]:
        """Evaluate the pending policies, and return all recorded start values."""
        if self._pending_tables:
            phases, q_tables = zip(*self._pending_tables, strict=True)
            _, solution = evaluate_greedy_policies(phases, np.array(q_tables))
            self._values += compute_start_mean(phases[0].model, solution.values).tolist()
            self._pending_tables.clear()
        return self._values
