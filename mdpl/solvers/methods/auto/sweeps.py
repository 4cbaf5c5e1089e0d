"""Value-iteration sweeps that propagate values between two policy evaluations."""

import math
from collections.abc import Callable

import numpy as np

from mdpl.core.transforms import has_heavy_sharing
from mdpl.linalg.arrays import NO_INDICES, Indices, Vector
from mdpl.linalg.factored import to_factored
from mdpl.linalg.row_means import RowMeans, compute_row_mean, create_row_means
from mdpl.linalg.sparse import CSRMatrix, to_kernel_indices, to_kernel_matrix, view_unsigned
from mdpl.solvers.bellman.backup import compute_best_values, count_backup_operations
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.support.jit import VectorizedKernel

type Sweep = Callable[[Problem, Vector], Vector]  # may overwrite the values

SYNCHRONOUS_SWEEP_COUNT = 10


def select_sweep(structure: Structure) -> Sweep:
    return (
        apply_synchronous_sweeps
        if structure.is_small or structure.mdp.is_factored
        else sweep_in_place
    )


def apply_synchronous_sweeps(problem: Problem, values: Vector) -> Vector:
    """Apply SYNCHRONOUS_SWEEP_COUNT Bellman backups to `values`, which needs no numba."""
    for _ in range(SYNCHRONOUS_SWEEP_COUNT):
        values = compute_best_values(problem.mdp, values, problem.gamma)
    return values


def sweep_in_place(problem: Problem, values: Vector) -> Vector:
    """Apply one forward and one backward Gauss-Seidel sweep to `values`."""
    if has_heavy_sharing(problem.mdp):
        order = np.arange(len(values))
        return sweep_in_order(problem, sweep_in_order(problem, values, order), order[::-1].copy())
    _run_sweep(problem, values, step=1, lookahead=0)
    _run_sweep(problem, values, step=-1, lookahead=0)
    return values


def sweep_in_order(problem: Problem, values: Vector, order: Indices) -> Vector:
    """Sweep `values` in place in `order`. Each stored row is evaluated once, at its first use."""
    mdp, rows = problem.mdp, problem.mdp.distribution_of_choice
    sweep = _sweep_in_order.select_implementation(count_backup_operations(mdp))
    offsets, rows = to_kernel_indices(mdp.choice_offsets, NO_INDICES if rows is None else rows)
    memo = create_row_means(to_factored(mdp.transitions, mdp.state_count))
    sweep(offsets, rows, memo, mdp.choice_rewards, float(problem.gamma), values, order)
    return values


def estimate_initial_values(problem: Problem) -> Vector:
    """Estimate v* of `problem` by a forward sweep that treats forward transitions as self-loops."""
    values = np.zeros(problem.mdp.state_count)
    _run_sweep(problem, values, step=1, lookahead=len(values))
    return values


def _run_sweep(problem: Problem, values: Vector, step: int, lookahead: int) -> None:
    mdp, gamma = problem.mdp, float(problem.gamma)
    sweep = _sweep_in_place.select_implementation(len(mdp.successors))
    choice_offsets = view_unsigned(mdp.choice_offsets)
    transitions = to_kernel_matrix(mdp.transition_matrix)
    sweep(choice_offsets, transitions, mdp.choice_rewards, gamma, values, step, lookahead)


@VectorizedKernel
def _sweep_in_place(
    choice_offsets: Indices,
    transitions: CSRMatrix,
    rewards: Vector,
    gamma: float,
    values: Vector,
    step: int,
    lookahead: int,
) -> None:
    """Apply a Gauss-Seidel sweep to `values` in direction `step`, solving self-loops exactly.

    A transition to one of the next `lookahead` states counts as a self-loop.
    """
    indptr, successors, probabilities = transitions
    state = 0 if step > 0 else len(values) - 1
    for _ in range(len(values)):
        best_value = -math.inf
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            other_sum, other_probability = 0.0, 0.0
            for entry in range(indptr[choice], indptr[choice + 1]):
                if not state <= successors[entry] <= state + lookahead:
                    other_probability += probabilities[entry]
                    other_sum += probabilities[entry] * values[successors[entry]]
            diagonal = 1 - gamma + gamma * other_probability
            if diagonal > 0:
                best_value = max(best_value, (rewards[choice] + gamma * other_sum) / diagonal)
        if best_value > -math.inf:
            values[state] = best_value
        state += step


@VectorizedKernel
def _sweep_in_order(
    choice_offsets: Indices,
    distribution_of_choice: Indices,
    memo: RowMeans,
    rewards: Vector,
    gamma: float,
    values: Vector,
    order: Indices,
) -> None:
    for state in order:
        best_value = -math.inf
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            row = distribution_of_choice[choice] if len(distribution_of_choice) else choice
            value = rewards[choice] + gamma * compute_row_mean(memo, row, values)
            best_value = value if value > best_value else best_value  # faster than `max`
        if best_value > -math.inf:
            values[state] = best_value
