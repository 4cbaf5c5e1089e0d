"""Resolve the values that are far smaller than the largest, each relative to its own scale.

Krylov methods and extrapolation spread an absolute error over all states. Sweeps and LU
factorization do not, so only those are used here.
"""

import math

import numpy as np

from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Mask, Vector
from mdpl.linalg.linear_solvers import BandedSolver, SparseLUSolver
from mdpl.linalg.linear_systems import PolicySystem
from mdpl.solvers.bellman.backup import Backup, count_backup_operations
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.methods.auto.inexact_policy_iteration import (
    MAX_DISCOUNT_PERTURBATION,
    build_policy_system,
)
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.sweeps import SYNCHRONOUS_SWEEP_COUNT, select_sweep
from mdpl.support import progress

MAX_NOISE = 1e-6  # relative to the largest value
SWEEP_GROWTH_RATE = 1.25  # per iteration
MAX_ITERATIONS, MAX_STALLED_ITERATIONS = 40, 4


def remove_noise(problem: Problem, backup: Backup) -> Vector:
    """Return the values of the converged `backup`, with 0 for those within its error of 0."""
    values = backup.best_values + problem.compute_shift(backup)
    step_error = problem.compute_residual(backup) + 4 * FLOAT.epsilon * backup.max_norm
    error_estimate = 2 * step_error * problem.estimate_horizon(backup.max_norm)
    values[np.abs(values) <= min(error_estimate, MAX_NOISE * backup.max_norm)] = 0
    return values


def resolve_by_banded_lu(problem: Problem, result: MethodResult) -> MethodResult | None:
    """Correct `result` by one banded solve; return None unless all states then converge."""
    backup = result.backup
    solver = BandedSolver(_build_greedy_system(problem, backup))
    if (correction := solver.solve(backup.residuals)) is None:
        return None
    backup = problem.compute_backup(backup.values + correction)
    if not problem.has_converged(backup) or problem.find_unconverged_states(backup).any():
        return None
    return MethodResult(backup, result.method, result.iteration_count + 1)


def resolve_small_values(problem: Problem, result: MethodResult) -> MethodResult:
    """Iterate from `result` until each state meets its own residual target, or progress stalls."""
    structure, values = Structure(problem.mdp), remove_noise(problem, result.backup)
    sweep = select_sweep(structure)
    lu_interval = _count_sweeps_per_factorization(structure)
    best_progress, stalled_count, sweep_count = (0, -math.inf), 0, 0
    next_lu_sweep = lu_interval
    for iteration in range(MAX_ITERATIONS):
        progress.report_progress("resolving small values", sweep_count)
        backup = problem.compute_backup(values)
        if not (state_mask := problem.find_unconverged_states(backup)).any():
            break
        current_progress = _measure_progress(problem, backup, state_mask)
        stalled_count = 0 if current_progress > best_progress else stalled_count + 1
        if stalled_count > MAX_STALLED_ITERATIONS:
            break
        best_progress = max(best_progress, current_progress)
        values = backup.best_values.copy()
        if sweep_count >= next_lu_sweep or (stalled_count and structure.has_cheap_factorization):
            system = _build_greedy_system(problem, backup)
            if structure.has_cheap_factorization or system.build_krylov_operator().is_lu_feasible:
                values = backup.values + SparseLUSolver(system).solve(backup.residuals)
                values[problem.mdp.terminal_mask] = 0
            next_lu_sweep = sweep_count + lu_interval / 4
        for _ in range(int(SWEEP_GROWTH_RATE**iteration)):
            values, sweep_count = sweep(problem, values), sweep_count + 1
    if state_mask.any() and not backup.residual_norm <= 2 * problem.compute_target_residual(backup):
        return result
    return MethodResult(backup, result.method, result.iteration_count + iteration)


def _build_greedy_system(problem: Problem, backup: Backup) -> PolicySystem:
    gamma = float(problem.gamma) if problem.gamma < 1 else 1 - MAX_DISCOUNT_PERTURBATION
    return build_policy_system(problem.mdp, backup.selected_choices, gamma)


def _count_sweeps_per_factorization(structure: Structure) -> float:
    """Return how many calls of `select_sweep(structure)` cost as much as one LU factorization."""
    if structure.is_tiny:
        return 0
    if structure.mdp.is_factored:
        return math.inf
    backup_count = SYNCHRONOUS_SWEEP_COUNT if structure.is_small else 2
    return structure.factorization_cost // (backup_count * count_backup_operations(structure.mdp))


def _measure_progress(problem: Problem, backup: Backup, state_mask: Mask) -> tuple[int, float]:
    """Return the nonzero value count, and −Σ log₁₀(residual / target) over `state_mask`."""
    max_residuals = np.maximum(problem.compute_max_residuals(backup)[state_mask], 1e-300)
    log_residual_ratios = np.log10(np.abs(backup.residuals[state_mask])) - np.log10(max_residuals)
    return int(np.count_nonzero(backup.best_values)), -float(log_residual_ratios.sum())
