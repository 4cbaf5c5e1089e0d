"""The average reward of a model whose states share one gain, by relative policy iteration.

For any h, every optimal gain and every gain of the greedy policy lie in the range of Th − h.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.transforms import (
    has_multiple_choices,
    make_choice_mask,
    restrict_choices,
    select_first_choices,
)
from mdpl.linalg.arrays import Indices, Vector, compute_range, compute_span
from mdpl.linalg.errors import PrecisionError
from mdpl.linalg.linear_solvers import BiCGSTABSolver, SparseLUSolver
from mdpl.linalg.neumann_series import NeumannSeriesSolver
from mdpl.solvers.bellman.backup import Backup, compute_max_rewards
from mdpl.solvers.bellman.greedy import find_ties
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bellman.rounding import bound_backup_error
from mdpl.solvers.methods.auto.inexact_policy_iteration import (
    STALL_RATIO,
    InexactPolicyIteration,
    SolverType,
)
from mdpl.solvers.methods.auto.strategy import run_vectorized_methods, select_general_solvers
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.task import Task
lazy from mdpl.solvers.methods.auto.periodic import find_long_period_classes, iterate_periods

# The effective horizon 1 / (1 − γ) of a correction, in steps.
INITIAL_HORIZON, MAX_HORIZON, HORIZON_GROWTH_RATE = 1e3, 1e12, 10
MAX_DISCOUNT_RATIO = 0.01  # of the residual that the discount leaves, to the previous residual
KRYLOV_RTOL = MAX_DISCOUNT_RATIO / 10  # further digits would be lost to the discount
MAX_KRYLOV_LAG = 12  # iterations
MAX_SERIES_RATE = 0.75  # per iteration; at a slower rate, the policy is the likely cause
MAX_CENTERING_STALLS = 2


def solve_by_relative_iteration(task: Task) -> Solution | None:
    """Solve the average-reward `task`; return None if the iteration finds no common gain."""
    with suppress(PrecisionError), np.errstate(all="ignore"):
        return _iterate_and_certify_gain(task)
    return None


def _iterate_and_certify_gain(task: Task) -> Solution | None:
    mdp, iteration = task.mdp, _RelativeIteration(task)
    if not run_vectorized_methods(iteration, sweep=None):
        iteration.run(iteration.select_solvers(), max_lag=MAX_KRYLOV_LAG)
    result, problem = iteration.get_result(), iteration.problem
    backup, gain = result.backup, sum(result.backup.residual_range) / 2
    error_bound = problem.compute_residual(backup) + bound_backup_error(mdp, backup)
    tolerance = task.compute_tolerances(np.array([max(abs(gain), problem.cancellation_scale)]))[0]
    if not (error_bound <= tolerance and iteration.is_finished):
        return None
    bias_error = iteration.relaxation_time * error_bound
    selected_choices = backup.selected_choices
    greedy_mask = find_ties(mdp, backup.q, 4 * bias_error, backup.best_values)
    if has_multiple_choices(mdp, greedy_mask):
        # A near-tie lowers the policy's gain by at most its own gap.
        margin = min(4 * bias_error, (tolerance - error_bound) / 2)
        tie_mask = find_ties(mdp, backup.q, margin, backup.best_values)
        selected_choices = select_first_choices(mdp, tie_mask)
    mean_bias = iteration.compute_stationary_mean(selected_choices, 2 * max(bias_error, tolerance))
    if mean_bias is None:
        return None
    gains, errors, tolerances = np.repeat([[gain], [error_bound], [tolerance]], mdp.state_count, 1)
    q = np.subtract(backup.q, gain + mean_bias, out=backup.q)
    bias = backup.values - mean_bias
    certificate = Certificate(gains, q, selected_choices, greedy_mask, errors, tolerances)
    return Solution(certificate, result.method, result.iteration_count, (), bias, 2 * bias_error)


@dataclass(frozen=True, eq=False)
class _RelativeProblem(Problem):
    """The equation Th = h + g, for a constant g."""

    @override
    def compute_residual(self, backup: Backup) -> float:
        minimum, maximum = backup.residual_range
        return (maximum - minimum) / 2

    @override
    def compute_target_residual(self, backup: Backup) -> float:
        scale = min(max(backup.residual_norm, self.cancellation_scale), self.max_scale)
        return max(self.tolerance * scale, bound_backup_error(self.mdp, backup))


class _RelativeIteration(InexactPolicyIteration):
    """Corrects h by a discounted evaluation of the residual, which preserves the fixed point.

    The horizon grows only as needed, because an early policy may have a far larger bias.
    """

    def __init__(self, task: Task) -> None:
        mdp, sweep_count = task.mdp, 0
        self._tolerance = task.tolerance / 2
        problem = _RelativeProblem(mdp, 1.0, self._tolerance, max_scale=task.max_scale)
        bias = compute_max_rewards(mdp) if task.initial_values is None else task.initial_values
        self._classes = None if Structure(mdp).is_small else find_long_period_classes(mdp)
        if self._classes:
            result = iterate_periods(problem, bias, self._classes)
            bias, sweep_count = result.backup.values, result.iteration_count
        super().__init__(problem, bias)
        self.iteration_count += sweep_count
        self.relaxation_time = 1.0  # an estimate of the ratio of the error of h to the residual
        self._horizon = INITIAL_HORIZON
        self._stable_iteration_cost = 1  # here even a stable policy takes several linear solves
        self._correction_span = self._rhs_span = 0.0  # of the latest linear solve

    @property
    @override
    def is_finished(self) -> bool:
        return super().is_finished or self._horizon > MAX_HORIZON

    def select_solvers(self) -> list[SolverType]:
        """Return the general solvers, except BiCGSTAB if the state order degrades ILU."""
        structure, solver_types = self.structure, select_general_solvers(self.problem.mdp)
        has_lu = SparseLUSolver in solver_types
        if has_lu and structure.has_poor_locality and structure.is_lu_feasible:
            solver_types.remove(BiCGSTABSolver)
        return solver_types

    def compute_stationary_mean(self, choices: Indices, max_span: float) -> float | None:
        """Return the mean of h under the policy `choices`, within `max_span` / 2, if it is unique.

        Adding (P − I) x to h keeps that mean for any x, and makes h constant for a suitable x.
        """
        values, solver_types, stalled_count = self.best_backup.values, [self._solver_type], 0
        if self._classes:  # the mean is the gain of the policy for the rewards h
            mdp = self.problem.mdp
            chain = restrict_choices(mdp, make_choice_mask(mdp, choices)).replace_rewards(values)
            problem = _RelativeProblem(chain, 1.0, max_span / 2)
            values = iterate_periods(problem, values, self._classes).backup.residuals
        if not np.array_equal(choices, self.latest_backup.selected_choices):
            self._system = None
        while (span := compute_span(values)) > max_span:
            if self._horizon > MAX_HORIZON or stalled_count > MAX_CENTERING_STALLS:
                return None
            is_series = solver_types[0] is NeumannSeriesSolver
            rtol = max_span / span if is_series else KRYLOV_RTOL ** (1 + stalled_count / 2)
            x = self._solve_centered_system(solver_types[0], choices, values, rtol)
            if x is not None:
                assert self._system
                values = values - x
                self._system.sweep(x / self._system.gamma, values, out=values)
                new_span = compute_span(values)
                if self._extend_horizon(new_span, is_series) or new_span <= STALL_RATIO * span:
                    continue
            if x is None or is_series:
                solver_types = solver_types[1:] or self.select_solvers()
            else:
                stalled_count += 1
        return sum(compute_range(values)) / 2

    @override
    def _compute_correction(self, solver_type: SolverType) -> Vector | None:
        backup, rtol = self.latest_backup, self._compute_rtol()
        if solver_type is not NeumannSeriesSolver:
            rtol = max(rtol, KRYLOV_RTOL)
        return self._solve_centered_system(
            solver_type, backup.selected_choices, backup.residuals, rtol
        )

    def _solve_centered_system(
        self, solver_type: SolverType, choices: Indices, rhs: Vector, rtol: float
    ) -> Vector | None:
        """Solve (I − γP) x = `rhs` − c for the policy `choices`, a constant c, and x of mean 0."""
        gamma = 1.0 if solver_type is NeumannSeriesSolver else 1 - 1 / self._horizon
        x = self._create_solver(solver_type, choices, gamma).solve(rhs - rhs.mean(), rtol)
        if x is None:
            return None
        self._correction_span, self._rhs_span = compute_span(x), compute_span(rhs)
        return np.subtract(x, x.mean(), out=x)

    def _extend_horizon(self, residual_span: float, is_series: bool) -> bool:
        """Extend the horizon if the discount caused most of `residual_span`, and that is large."""
        discount_span = 0 if is_series else self._correction_span / self._horizon
        is_limiting = discount_span > max(residual_span / 2, MAX_DISCOUNT_RATIO * self._rhs_span)
        self._horizon *= HORIZON_GROWTH_RATE if is_limiting else 1
        return is_limiting

    @override
    def _record_backup(self, backup: Backup) -> None:
        span, is_series = compute_span(backup.residuals), self._solver_type is NeumannSeriesSolver
        self._extend_horizon(span, is_series)
        amplification = self._correction_span / self._rhs_span
        if is_series:  # later iterations add a geometric series
            amplification /= 1 - min(span / self._rhs_span, MAX_SERIES_RATE)
        # A residual that is confined to a few states underestimates the relaxation time.
        self.relaxation_time = max(amplification, self.relaxation_time / 2, 1)
        self.problem = replace(self.problem, tolerance=self._tolerance / self.relaxation_time)
        super()._record_backup(backup)
