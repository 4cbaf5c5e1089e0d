"""Inexact policy iteration: back up, then correct v by solving (I − γP) x = Tv − v.

Approximate policy iteration converges if its evaluations become exact in the limit. Their relative
tolerance is therefore large only while the residual decreases, and shrinks while it does not.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import has_multiple_choices
from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.linear_solvers import (
    BandedSolver,
    DenseLUSolver,
    LinearSolver,
    PointerDoublingSolver,
    SparseLUSolver,
)
from mdpl.linalg.linear_systems import FactoredSystem, PolicySystem
from mdpl.linalg.neumann_series import NeumannSeriesSolver
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.problem import NOISE_RTOL, MethodResult, Problem
from mdpl.solvers.bellman.rounding import bound_relative_error
from mdpl.solvers.bellman.tolerance import MIN_SCALE
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.sweeps import Sweep
from mdpl.solvers.methods.evaluation_system import FactorizationCache
from mdpl.support import progress

type SolverType = Callable[..., LinearSolver]  # whose first argument is a `PolicySystem`

DIRECT_SOLVERS = BandedSolver, DenseLUSolver, PointerDoublingSolver, SparseLUSolver
MAX_RTOL, MIN_RTOL = 0.1, 1e-10  # of one policy evaluation
# Re-solves of a small model visit the same policies. The entries are counted as if LU were dense.
MAX_CACHED_ENTRIES, MAX_CACHED_POLICIES = 1 << 22, 128

DEFAULT_BUDGET = 25  # iterations, which is about a halving of the residual in each
WARMUP_ITERATIONS = 2  # each doubles the terms of the series
MAX_STABLE_FRACTION = 0.001  # of the states, whose choice changes in an iteration
STALL_RATIO = 0.7  # iterations are stalled until the residual has fallen by this factor
TIGHTENING_INTERVAL = 8  # stalled iterations that add one sweep and halve the tolerance
MAX_STALLED_ITERATIONS = 1_000  # after these, float64 precision is considered exhausted
MAX_STALLED_EXACT_ITERATIONS = 60  # the same, if every evaluation uses MIN_RTOL
MAX_NOISY_ITERATIONS = 3  # iterations whose residual may be only rounding error

# At γ = 1 a greedy policy may be improper, which makes I − P singular. Corrections therefore use
# γ = 1 − perturbation. That slows them slightly, and does not change their fixed point.
MAX_DISCOUNT_PERTURBATION, MIN_DISCOUNT_PERTURBATION = 1e-9, 1e-15


def requires_lower_bound_start(problem: Problem) -> bool:
    """Whether `problem` has γ = 1 and a policy that may delay termination at no cost.

    Such a policy sustains overestimated values with a negligible residual, so the iteration must
    start from a lower bound and must not overshoot.
    """
    mdp = problem.mdp
    if problem.gamma != 1 or not has_multiple_choices(mdp) or not mdp.terminal_mask.any():
        return False
    return _compute_typical_cost(problem) <= 0


def _compute_typical_cost(problem: Problem) -> float:
    """Return a lower bound on the cost per step in 90% of the states of `problem`."""
    if problem.min_cost > 0:
        return problem.min_cost
    mdp = problem.mdp
    if mdp.choice_rewards.min() >= 0:
        return 0.0
    costs = -mdp.max_by_state(mdp.choice_rewards)[~mdp.terminal_mask]
    return float(np.quantile(costs, 0.1, method="higher"))


def build_policy_system(mdp: SparseMDP, selected_choices: Indices, gamma: float) -> PolicySystem:
    rows = selected_choices
    if mdp.distribution_of_choice is not None:
        rows = np.where(rows == NO_CHOICE, rows, mdp.distribution_of_choice[rows])
    if isinstance(mdp.transitions, FactoredMatrix):
        return FactoredSystem(mdp.transitions, rows, gamma)
    return PolicySystem(mdp.distributions, rows, gamma)


class InexactPolicyIteration:
    """Inexact policy iteration on `problem` from `values`, resumable with other linear solvers."""

    def __init__(self, problem: Problem, values: Vector) -> None:
        self.structure = Structure(problem.mdp)
        if self.structure.is_tiny:  # full precision costs nothing
            problem = replace(problem, tolerance=0.0, max_residuals=None)
        mdp = problem.mdp
        self.problem, self.iteration_count = problem, 0
        self.latest_backup = problem.compute_backup(values)
        self.best_backup = self.latest_backup  # the one with the smallest residual
        self._stalled_count = self._noisy_count = 0
        self._best_residual = self._initial_residual = problem.compute_residual(self.best_backup)
        self._target_residual = problem.compute_target_residual(self.best_backup)
        self._stall_residual = STALL_RATIO * self._initial_residual
        self._solver_type: SolverType = NeumannSeriesSolver  # the most recently used
        self._system: PolicySystem | None = None  # of the latest greedy policy, once it is built
        self._terminal_states = np.flatnonzero(mdp.terminal_mask)
        nonterminal_count = mdp.state_count - len(self._terminal_states)
        mean_action_count = max(mdp.choice_count / max(nonterminal_count, 1), 1)
        has_decisions = mean_action_count > 1
        self._changed_fraction = 1.0 if has_decisions else 0.0  # of states with a new greedy choice
        # Once the policy is stable, the solver that replaces the series evaluates only one policy.
        self._stable_iteration_cost = self.structure.policy_count
        self._noise_rtol = max(bound_relative_error(mdp), NOISE_RTOL)
        self._discount_perturbation = (
            MAX_DISCOUNT_PERTURBATION if has_decisions else MIN_DISCOUNT_PERTURBATION
        )
        self._is_episodic = problem.gamma == 1 and len(self._terminal_states) > 0
        self._typical_cost = _compute_typical_cost(problem) if self._is_episodic else 0.0
        self._may_overshoot = not requires_lower_bound_start(problem)
        if not self._may_overshoot:
            self._max_stalled_count = problem.max_stalled_iterations or MAX_STALLED_EXACT_ITERATIONS
            self._max_rtol = MIN_RTOL
        else:
            self._max_stalled_count = MAX_STALLED_ITERATIONS
            self._max_rtol = min(MAX_RTOL, 1 / mean_action_count)

    @property
    def is_finished(self) -> bool:
        """Whether the iteration has converged, reached rounding level, stalled or diverged."""
        # A truncated series may reduce the residual late, so its stalled iterations do not count.
        is_truncated = self._solver_type is NeumannSeriesSolver
        return (
            self._best_residual <= self._target_residual
            or self._noisy_count > MAX_NOISY_ITERATIONS
            or (self._stalled_count > self._max_stalled_count and not is_truncated)
            or not math.isfinite(self.problem.compute_residual(self.latest_backup))
            or self.latest_backup.value_range[1] > self.problem.max_value
        )

    @property
    def residual_ratio(self) -> float:
        """The ratio of the smallest residual to the initial one."""
        return self._best_residual / self._initial_residual

    def get_result(self) -> MethodResult:
        is_direct = self._solver_type in DIRECT_SOLVERS
        method = "policy-iteration" if is_direct else "modified-policy-iteration"
        return MethodResult(self.best_backup, method, self.iteration_count)

    def run(
        self,
        solver_types: Sequence[SolverType],
        sweep: Sweep | None = None,
        max_lag: float = math.inf,
        budget: float = DEFAULT_BUDGET,
    ) -> bool:
        """Iterate with the first of `solver_types`, and discard each one that returns None.

        Stop once the residual lags `max_lag` iterations behind the rate at which it would meet its
        target in `budget` more. Return False if no solver is left before that.
        """
        problem, lag = self.problem, 0.0
        while lag < max_lag and not self.is_finished:
            if not solver_types:
                return False
            progress.report_progress("solving", self.iteration_count)
            correction = self._compute_correction(solver_types[0])
            if correction is None:
                solver_types = solver_types[1:]
                continue
            if solver_types[0] is not self._solver_type:
                self._solver_type, self._stalled_count = solver_types[0], 0
            previous_residual = self._best_residual
            # Sweeps cost as much as a direct evaluation, so they then wait until progress is slow.
            is_sweep_due = lag > 0 or self._solver_type not in DIRECT_SOLVERS
            values = self._apply_correction(correction, sweep if is_sweep_due else None)
            self._record_backup(problem.compute_backup(values))
            is_stable = self._changed_fraction < MAX_STABLE_FRACTION
            is_series = self._solver_type is NeumannSeriesSolver
            cost = self._stable_iteration_cost if is_stable and is_series else 1
            lag = max(lag + cost - budget * self._measure_progress(previous_residual), 0)
        return True

    def _measure_progress(self, previous_residual: float) -> float:
        """Return the fraction of log(`previous_residual` / target) that has been eliminated."""
        residual, target_residual = self._best_residual, max(self._target_residual, MIN_SCALE)
        if not target_residual < residual < previous_residual:
            return 0.0
        return math.log(previous_residual / residual, previous_residual / target_residual)

    def _compute_correction(self, solver_type: SolverType) -> Vector | None:
        problem, backup = self.problem, self.latest_backup
        gamma = float(problem.gamma) if problem.gamma < 1 else 1 - self._discount_perturbation
        solver = self._create_solver(solver_type, backup.selected_choices, gamma)
        return solver.solve(backup.residuals, self._compute_rtol())

    def _create_solver(
        self, solver_type: SolverType, choices: Indices, gamma: float
    ) -> LinearSolver:
        """Create a `solver_type`. LU factors are cached with the transitions, keyed by policy."""
        problem = self.problem
        if self._system is None or self._system.gamma != gamma:
            self._system = build_policy_system(problem.mdp, choices, gamma)
        if solver_type is NeumannSeriesSolver:
            term_count = self.structure.term_count
            if self._changed_fraction:  # the first policies are the worst, so they get fewer terms
                term_count >>= max(WARMUP_ITERATIONS - self.iteration_count, 0)
            return NeumannSeriesSolver(self._system, term_count, self._may_overshoot)
        if solver_type is not SparseLUSolver:
            return solver_type(self._system)
        cache_capacity = min(max(MAX_CACHED_ENTRIES // len(choices) ** 2, 1), MAX_CACHED_POLICIES)
        create_cache = partial(FactorizationCache[LinearSolver], cache_capacity)
        cache = problem.mdp.cache.get_or_compute(SparseLUSolver, create_cache)
        return cache.get_solver((choices, np.array(gamma)), partial(SparseLUSolver, self._system))

    def _compute_rtol(self) -> float:
        problem, backup = self.problem, self.latest_backup
        residual = problem.compute_residual(backup)
        # The next residual scales with the fraction of states whose choice changes, and with many
        # actions a backup costs far more than an accurate evaluation.
        rtol: float = min(self._max_rtol, self._changed_fraction)
        rtol /= 2 ** (self._stalled_count // TIGHTENING_INTERVAL)
        # An error above the cost of one step could make an improper policy appear optimal.
        if (step_cost := self._typical_cost + (1 - float(problem.gamma)) * backup.max_norm) > 0:
            rtol = min(rtol, step_cost / residual)
        sufficient_rtol = 0.3 * self._target_residual / residual
        return max(rtol, sufficient_rtol, MIN_RTOL)

    def _apply_correction(self, correction: Vector, sweep: Sweep | None) -> Vector:
        values: Vector = np.add(self.latest_backup.values, correction, out=correction)
        values[self._terminal_states] = 0
        if sweep and self._changed_fraction:
            for _ in range(1 + self._stalled_count // TIGHTENING_INTERVAL):
                values = sweep(self.problem, values)
        return values

    def _record_backup(self, backup: Backup) -> None:
        residual = self.problem.compute_residual(backup)
        if self._is_episodic and self._is_perturbation_dominant(backup):
            perturbation = self._discount_perturbation / 100
            self._discount_perturbation = max(perturbation, MIN_DISCOUNT_PERTURBATION)
        changed_mask = backup.selected_choices != self.latest_backup.selected_choices
        self._changed_fraction = np.count_nonzero(changed_mask) / len(changed_mask)
        if self._changed_fraction:
            self._system = None
        self._noisy_count += residual <= self._noise_rtol * backup.max_norm
        self._stalled_count += 1
        if residual < self._best_residual:
            self.best_backup, self._best_residual = backup, residual
            self._target_residual = self.problem.compute_target_residual(backup)
        if residual < self._stall_residual:
            self._stall_residual, self._stalled_count = STALL_RATIO * residual, 0
        self.latest_backup = backup
        self.iteration_count += 1

    def _is_perturbation_dominant(self, backup: Backup) -> bool:
        """Whether the discount perturbation is the main cause of the residual of `backup`."""
        problem, previous_backup = self.problem, self.latest_backup
        residual = problem.compute_residual(backup)
        max_change = np.abs(backup.values - previous_backup.values).max()
        min_residual = MAX_RTOL * problem.compute_residual(previous_backup)
        if not min_residual < residual < 2 * self._discount_perturbation * max_change:
            return False
        state_mask = previous_backup.selected_choices != NO_CHOICE
        previous_q = backup.q[previous_backup.selected_choices[state_mask]]
        return bool((backup.best_values[state_mask] - previous_q).max() < residual / 2)
