"""The Bellman backup of all states, which methods iterate and error bounds are derived from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import select_first_choices
from mdpl.linalg.arrays import (
    NO_INDICES,
    Indices,
    Number,
    Numbers,
    Vector,
    compute_min_magnitude,
    compute_range,
)
from mdpl.linalg.sparse import (
    CSRMatrix,
    dot_row,
    is_kernel_preferred,
    multiply_matrix_in_threads,
    run_in_threads,
    view_unsigned,
)
from mdpl.support.jit import CompiledKernel, VectorizedKernel


@dataclass(frozen=True, eq=False)
class Backup:
    values: Numbers  # v, per state; 0 in terminal states
    q: Numbers  # r + γ P v, per choice
    best_values: Numbers  # Tv = max q, per state
    selected_choices: Indices  # per state, the first choice that maximizes q, or NO_CHOICE

    @cached_property
    def residuals(self) -> Numbers:
        """The Bellman residual Tv − v of each state."""
        return np.subtract(self.best_values, self.values)

    @cached_property
    def residual_range(self) -> tuple[float, float]:
        return compute_range(self.residuals)

    @property
    def residual_norm(self) -> float:
        """The maximum of |Tv − v|."""
        minimum, maximum = self.residual_range
        return max(maximum, -minimum)

    @cached_property
    def max_norm(self) -> float:
        """The maximum of |v|."""
        minimum, maximum = self.value_range
        return max(maximum, -minimum)

    @cached_property
    def value_range(self) -> tuple[float, float]:
        minimum, maximum = compute_range(self.values)
        return float(minimum), float(maximum)

    @cached_property
    def min_magnitude(self) -> float:
        """The smallest nonzero |v|, or inf."""
        minimum, maximum = self.value_range
        if minimum > 0 or maximum < 0:
            return min(abs(minimum), abs(maximum))
        return compute_min_magnitude(self.values)


def compute_backup(mdp: SparseMDP, values: Numbers, gamma: Number) -> Backup:
    if not mdp.is_exact and is_kernel_preferred(count_backup_operations(mdp)):
        values = np.ascontiguousarray(values, dtype=float)
        return compute_backup_in_kernel(mdp, values, float(gamma))
    q = mdp.compute_action_values(values, gamma)
    best_values = mdp.max_by_state(q)
    selected_choices = select_first_choices(mdp, q == best_values[mdp.state_of_choice])
    return Backup(values, q, best_values, selected_choices)


def compute_best_values(mdp: SparseMDP, values: Vector, gamma: Number) -> Vector:
    """Return the `best_values` of `compute_backup`. NumPy then need not select the choices."""
    if is_kernel_preferred(count_backup_operations(mdp)):
        return compute_backup(mdp, values, gamma).best_values
    return mdp.max_by_state(mdp.compute_action_values(values, gamma))


def compute_max_rewards(mdp: SparseMDP) -> Vector:
    """Return the largest reward of each state, which is the backup of values of 0."""
    if not is_kernel_preferred(count_backup_operations(mdp)):
        return mdp.max_by_state(mdp.choice_rewards)
    max_rewards = np.empty(mdp.state_count)
    _maximize_segments.compiled(view_unsigned(mdp.choice_offsets), mdp.choice_rewards, max_rewards)
    return max_rewards


def count_backup_operations(mdp: SparseMDP) -> int:
    """Count the inner-loop iterations of one Bellman backup of `mdp`."""
    return mdp.entry_count + mdp.choice_count


def compute_backup_in_kernel(mdp: SparseMDP, values: Vector, gamma: float) -> Backup:
    """Compute the Bellman backup of `values` with discount `gamma` in a multithreaded kernel."""
    offsets, transitions = mdp.choice_offsets, mdp.transitions
    distributions = mdp.distribution_of_choice
    matrix = CSRMatrix(NO_INDICES, NO_INDICES, np.zeros(0))
    means = values[:0]
    work_offsets = offsets
    if not isinstance(transitions, CSRMatrix):
        means = transitions.multiply(values)
    elif distributions is not None:
        means = multiply_matrix_in_threads(mdp.distribution_matrix, values)
    else:
        matrix = transitions.to_kernel_view()
        work_offsets = mdp.cache.get_or_compute(
            compute_backup_in_kernel, lambda: transitions.indptr.take(offsets)
        )
    q, best_values = np.empty(mdp.choice_count), np.empty_like(values)
    selected_choices = np.empty(len(values), dtype=np.int64)
    run_in_threads(
        _maximize_action_values,
        work_offsets,
        (view_unsigned(offsets), mdp.choice_rewards, gamma),
        (
            *matrix,
            values,
            means,
            NO_INDICES if distributions is None else view_unsigned(distributions),
        ),
        (q, best_values, selected_choices),
    )
    return Backup(values, q, best_values, selected_choices)


@CompiledKernel
def _maximize_segments(offsets: Indices, values: Vector, maxima: Vector) -> None:
    for segment in range(len(maxima)):
        maximum = -np.inf if offsets[segment] < offsets[segment + 1] else 0.0
        for index in range(offsets[segment], offsets[segment + 1]):
            maximum = values[index] if values[index] > maximum else maximum
        maxima[segment] = maximum


@VectorizedKernel
def _maximize_action_values(
    start: int,
    stop: int,
    reward_inputs: tuple[Indices, Vector, float],
    transition_inputs: tuple[Indices, Indices, Vector, Vector, Vector, Indices],
    outputs: tuple[Vector, Vector, Indices],
) -> None:
    indptr, successors, probabilities, values, means, distribution_of_choice = transition_inputs
    (choice_offsets, rewards, gamma), (q, best_values, selected_choices) = reward_inputs, outputs
    matrix, unsigned_one = CSRMatrix(indptr, successors, probabilities), np.uint64(1)
    for state in range(np.uint64(start), np.uint64(stop)):
        first_choice, last_choice = choice_offsets[state], choice_offsets[state + unsigned_one]
        best_pair = -np.inf, first_choice
        # The test is outside the loops, because the compiler does not move it there.
        if not len(means):
            for choice in range(first_choice, last_choice):
                q[choice] = value = rewards[choice] + gamma * dot_row(matrix, choice, values)
                best_pair = _select_better_choice(best_pair, value, choice)
        else:
            for choice in range(first_choice, last_choice):
                row = distribution_of_choice[choice] if len(distribution_of_choice) else choice
                q[choice] = value = rewards[choice] + gamma * means[row]
                best_pair = _select_better_choice(best_pair, value, choice)
        if first_choice < last_choice:
            best_values[state], selected_choices[state] = best_pair
        else:
            best_values[state], selected_choices[state] = 0.0, NO_CHOICE


def _select_better_choice(
    best_pair: tuple[float, int], value: float, choice: int
) -> tuple[float, int]:
    """Return `value` and `choice` if `value` > `best_pair[0]`, else `best_pair` (branchless)."""
    return value if value > best_pair[0] else best_pair[0], choice if value > best_pair[
        0
    ] else best_pair[1]
