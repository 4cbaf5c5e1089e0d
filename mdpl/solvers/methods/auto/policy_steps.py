"""The steps of `policy_kernel`, each in NumPy and as a loop that computes the same floats.

A matrix is a kernel view, which is dense if its `indices` are empty.
"""

import math

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.linalg.arrays import Indices, Vector, compute_range
from mdpl.linalg.dense import multiply_dense_rows
from mdpl.linalg.dense_lu import gather_entries
from mdpl.linalg.sparse import CSRMatrix, dot_row, multiply_small_matrix, view_in_loaded_scipy
from mdpl.support.jit import compile_as

type Choices = tuple[Indices, Vector, Indices]  # offsets, rewards, and rows or NO_INDICES
type Policy = tuple[Indices, Indices, Vector]  # per state: the choice, its row, and its reward

SWEEPS_PER_BLOCK, DENSE_SWEEPS_PER_BLOCK = 4, 2  # even, so that the values end in their buffer


def multiply_rows(matrix: CSRMatrix, values: Vector, means: Vector, policy: Policy) -> None:
    if len(matrix.indices):
        _multiply_sparse_rows(matrix, values, means)
    else:
        multiply_dense_rows(matrix, policy[1][:0], values, means)


def _multiply_rows_in_loop(matrix: CSRMatrix, values: Vector, means: Vector) -> None:
    for row in range(len(means)):
        means[row] = dot_row(matrix, row, values)


@compile_as(_multiply_rows_in_loop)
def _multiply_sparse_rows(matrix: CSRMatrix, values: Vector, means: Vector) -> None:
    means[:] = multiply_small_matrix(matrix, values)


def _maximize_action_values_in_loop(
    choices: Choices, gamma: float, means: Vector, q: Vector, best_values: Vector, policy: Policy
) -> int:
    (offsets, rewards, rows), (selected_choices, selected_rows, selected_rewards) = choices, policy
    change_count = 0
    for state in range(len(best_values)):
        best_value, best_choice = -math.inf, offsets[state]
        for choice in range(offsets[state], offsets[state + 1]):
            q[choice] = value = (
                rewards[choice] + gamma * means[rows[choice] if len(rows) else choice]
            )
            best_choice = choice if value > best_value else best_choice
            best_value = value if value > best_value else best_value
        selected_choice, row, reward = np.int64(NO_CHOICE), np.int64(NO_CHOICE), 0.0
        if offsets[state] < offsets[state + 1]:
            selected_choice, reward = np.int64(best_choice), rewards[best_choice]
            row = np.int64(rows[best_choice]) if len(rows) else selected_choice
        change_count += selected_choice != selected_choices[state]
        selected_choices[state], selected_rows[state] = selected_choice, row
        best_values[state], selected_rewards[state] = best_value if row >= 0 else 0.0, reward
    return change_count


@compile_as(_maximize_action_values_in_loop)
def maximize_action_values(
    choices: Choices, gamma: float, means: Vector, q: Vector, best_values: Vector, policy: Policy
) -> int:
    """Compute `q`, `best_values` and the greedy `policy`; count the states whose choice changes."""
    (offsets, rewards, rows), (selected_choices, selected_rows, selected_rewards) = choices, policy
    np.add(rewards, gamma * (means[rows] if len(rows) else means), out=q)
    choice_counts = np.diff(offsets).astype(np.intp)
    states = choice_counts.nonzero()[0]
    starts = offsets[states].astype(np.intp)
    best_values[:] = selected_rewards[:] = 0
    best_values[states] = np.maximum.reduceat(q, starts)
    best_choices = np.flatnonzero(q == best_values.repeat(choice_counts))
    first_choices = best_choices[best_choices.searchsorted(starts)]
    previous_choices = selected_choices.copy()
    selected_choices[:] = selected_rows[:] = NO_CHOICE
    selected_choices[states], selected_rewards[states] = first_choices, rewards[first_choices]
    selected_rows[states] = rows[first_choices] if len(rows) else first_choices
    return int(np.count_nonzero(selected_choices != previous_choices))


def sweep_policy(
    matrix: CSRMatrix, policy: Policy, gamma: float, values: Vector, buffer: Vector
) -> None:
    """Apply a block of sweeps of `policy` to `values`. `buffer` gets the previous iterate."""
    if len(matrix.indices):
        _sweep_sparse_rows(matrix, policy, gamma, values, buffer)
        return
    for _ in range(DENSE_SWEEPS_PER_BLOCK):
        multiply_dense_rows(matrix, policy[1], values, buffer)
        _add_rewards(policy, gamma, buffer)
        values, buffer = buffer, values


def _sweep_rows_in_loop(
    matrix: CSRMatrix, policy: Policy, gamma: float, values: Vector, buffer: Vector
) -> None:
    _, rows, rewards = policy
    for _sweep in range(SWEEPS_PER_BLOCK):
        for state in range(len(values)):
            mean = dot_row(matrix, rows[state], values) if rows[state] >= 0 else 0.0
            buffer[state] = rewards[state] + gamma * mean
        values, buffer = buffer, values


@compile_as(_sweep_rows_in_loop)
def _sweep_sparse_rows(
    matrix: CSRMatrix, policy: Policy, gamma: float, values: Vector, buffer: Vector
) -> None:
    rows = policy[1]
    if (scipy_matrix := view_in_loaded_scipy(matrix, len(values))) is None:
        states, columns, probabilities = gather_entries(matrix, rows)
    else:
        scipy_matrix = scipy_matrix[np.maximum(rows, 0)]
    for _ in range(SWEEPS_PER_BLOCK):
        if scipy_matrix is None:
            means = np.bincount(states, probabilities * values[columns], len(values))
        else:
            means = np.where(rows >= 0, scipy_matrix @ values, 0)
        np.add(policy[2], gamma * means, out=buffer)
        values, buffer = buffer, values


def _add_rewards_in_loop(policy: Policy, gamma: float, means: Vector) -> None:
    _, rows, rewards = policy
    for state in range(len(means)):
        means[state] = rewards[state] + gamma * means[state] if rows[state] >= 0 else 0.0


@compile_as(_add_rewards_in_loop)
def _add_rewards(policy: Policy, gamma: float, means: Vector) -> None:
    means[:] = np.where(policy[1] >= 0, policy[2] + gamma * means, 0)


def _compute_range_in_loop(left: Vector, right: Vector) -> tuple[float, float]:
    minimum, maximum = math.inf, -math.inf
    for index in range(len(left)):
        minimum = min(minimum, left[index] - right[index])
        maximum = max(maximum, left[index] - right[index])
    return minimum, maximum


@compile_as(_compute_range_in_loop)
def compute_difference_range(left: Vector, right: Vector) -> tuple[float, float]:
    return compute_range(left - right)


def _compute_norm_in_loop(values: Vector) -> float:
    norm = 0.0
    for value in values:
        norm = max(norm, abs(value))
    return norm


@compile_as(_compute_norm_in_loop)
def compute_norm(values: Vector) -> float:
    return compute_range(np.abs(values))[1]


def _add_constant_in_loop(values: Vector, constant: float, out: Vector) -> None:
    for index in range(len(values)):
        out[index] = values[index] + constant


@compile_as(_add_constant_in_loop)
def add_constant(values: Vector, constant: float, out: Vector) -> None:
    np.add(values, constant, out=out)
