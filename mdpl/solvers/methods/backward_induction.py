"""Backward induction, which also sums the magnitudes that bound its rounding error."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from mdpl.core.model import Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import get_distribution_indices
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.linalg.sparse import (
    JIT_MIN_ENTRIES,
    CSRMatrix,
    dot_row,
    run_in_threads,
    to_kernel_indices,
)
from mdpl.solvers.bellman.backup import count_backup_operations
from mdpl.solvers.bellman.soft import compute_soft_maximum
from mdpl.solvers.methods.stage_backups import StageBackups
from mdpl.support import progress
from mdpl.support.jit import Kernel

type StagePolicy = Callable[[int], Numbers]  # maps a stage to π(a | s), one entry per choice

STAGE_OVERHEAD_OPERATIONS = 10_000  # operations that take as long as one stage's calls to NumPy
CONVERGENCE_INTERVAL = 16  # stages between two tests for a fixed point
KERNEL_OPERATIONS = 100_000_000  # NumPy needs as long for these as numba does to load


@dataclass(frozen=True, eq=False)
class Stage:
    index: int
    model: Model  # it has the choices of this stage, but may have the transitions of another
    values: Numbers
    q: Numbers
    policy: Numbers | None  # None if `values` are the best of `q`
    max_term_count: int  # of a mean of q, in this stage or a later one
    # Discounted sums over this stage and all later ones.
    magnitude_sum: float  # of the largest term of a value, and the largest successor value
    step_sum: float  # of 1


def run_backward_induction(
    backups: StageBackups,
    values: Numbers,
    horizon: int,
    stages: range,
    stage_policy: StagePolicy | None,
    temperature: float = 0,
) -> Iterator[Stage]:
    """Yield `stages`, last first, from the final `values`. Optimize if `stage_policy` is None."""
    mdp, gamma = backups.stationary_mdp, float(backups.gamma)
    is_exact = values.dtype == object
    has_opponent = backups.model.opponent_mask is not None and not backups.is_magnitude
    is_maximum = not (stage_policy or temperature or has_opponent)
    stage, counted_model, max_term_count = horizon, None, 0
    discounted_sums = 0.0, 0.0  # `Stage.magnitude_sum` and `Stage.step_sum`
    max_norm = 0.0 if is_exact else _compute_max_norm(values)
    while stage > stages.start:
        progress.report_progress("backward induction", horizon - stage, horizon - stages.start)
        policy = stage_policy(stage - 1) if stage_policy else None
        if mdp and stage > stages.stop and (is_maximum or stage_policy):
            if skipped_stage_count := _count_kernel_stages(
                mdp, range(stages.stop, stage), stage_policy
            ):
                values, discounted_sums = _skip_stages(
                    mdp, gamma, values, policy, skipped_stage_count, discounted_sums
                )
            elif is_maximum and _is_parallelizable(mdp):
                skipped_stage_count = stage - stages.stop
                values, discounted_sums = _skip_stages_in_threads(
                    mdp, gamma, values, skipped_stage_count, discounted_sums
                )
            if skipped_stage_count:
                stage, max_norm = stage - skipped_stage_count, _compute_max_norm(values)
                continue
        stage -= 1
        if is_maximum and stage >= stages.stop:
            terms = values = backups.compute_best_values(stage, values)
        else:
            model, q = backups.compute_action_values(stage, values)
            values, terms, policy = _aggregate_choices(model, q, policy, temperature, has_opponent)
            if policy is not None and model is not counted_model:
                counted_model, offsets = model, model.tensors.choice_offsets
                max_term_count = max(max_term_count, int(np.diff(offsets).max()))
        if not is_exact:
            previous_norm, max_norm = max_norm, _compute_max_norm(values)
            magnitude = previous_norm + (max_norm if terms is values else float(terms.max()))
            discounted_sums = gamma * discounted_sums[0] + magnitude, gamma * discounted_sums[1] + 1
        if stage < stages.stop:
            yield Stage(stage, model, values, q, policy, max_term_count, *discounted_sums)


def _aggregate_choices(
    model: Model, q: Numbers, policy: Numbers | None, temperature: float, has_opponent: bool
) -> tuple[Numbers, Numbers, Numbers | None]:
    """Return the values of `q`; the magnitudes of their terms, or the values again; the policy."""
    mdp = model.tensors
    if policy is not None:
        terms = policy * q
        return mdp.sum_by_state(terms), mdp.sum_by_state(np.abs(terms)), policy
    if temperature:
        values, policy = compute_soft_maximum(mdp, q, temperature)
    else:
        values = model.select_best_values(q) if has_opponent else mdp.max_by_state(q)
    return values, values, policy


def _count_kernel_stages(mdp: SparseMDP, stages: range, stage_policy: StagePolicy | None) -> int:
    """Return how many of the last `stages` the kernel should run; 0 if NumPy is faster."""
    operation_count = count_backup_operations(mdp)
    if operation_count > JIT_MIN_ENTRIES or mdp.is_exact or mdp.is_factored:
        return 0
    if len(stages) * (operation_count + STAGE_OVERHEAD_OPERATIONS) < KERNEL_OPERATIONS:
        return 0
    stages = stages[::-1][: KERNEL_OPERATIONS // operation_count]  # to report progress
    if stage_policy is None:
        return len(stages)
    policy = stage_policy(stages[0])
    stage_count = sum(1 for _ in takewhile(lambda stage: stage_policy(stage) is policy, stages))
    return stage_count if stage_count > 1 else 0


def _is_parallelizable(mdp: SparseMDP) -> bool:
    is_float_csr = not mdp.is_exact and not mdp.is_factored and mdp.distribution_of_choice is None
    return is_float_csr and count_backup_operations(mdp) > JIT_MIN_ENTRIES


def _skip_stages_in_threads(
    mdp: SparseMDP,
    gamma: float,
    values: Vector,
    stage_count: int,
    discounted_sums: tuple[float, float],
) -> tuple[Vector, tuple[float, float]]:
    """Apply `stage_count` multithreaded backups; return the new `values` and `discounted_sums`."""
    values, new_values = values.astype(float), np.empty(mdp.state_count)
    [choice_offsets], matrix = to_kernel_indices(mdp.choice_offsets), mdp.distributions
    inputs = choice_offsets, mdp.choice_rewards, matrix.to_kernel_view(), gamma
    work_offsets, has_converged = matrix.indptr[mdp.choice_offsets], False
    max_norm, magnitude = _compute_max_norm(values), 0.0
    for index in range(stage_count):
        if not has_converged:
            progress.report_progress("backward induction", index, stage_count)
            run_in_threads(_maximize_states, work_offsets, *inputs, values, new_values)
            values, new_values, previous_norm = new_values, values, max_norm
            max_norm = _compute_max_norm(values)
            magnitude = previous_norm + max_norm
            has_converged = index % CONVERGENCE_INTERVAL == 0 and np.array_equal(values, new_values)
        discounted_sums = gamma * discounted_sums[0] + magnitude, gamma * discounted_sums[1] + 1
    return values, discounted_sums


def _compute_max_norm(values: Vector) -> float:
    return float(max(values.max(), -values.min()))


@Kernel
def _maximize_states(
    start: int,
    stop: int,
    choice_offsets: Indices,
    rewards: Vector,
    matrix: CSRMatrix,
    gamma: float,
    values: Vector,
    new_values: Vector,
) -> None:
    """Store the Bellman backup of `values` in `new_values`, for states `start` to `stop` − 1.

    The loop uses running indices: on rows of one or two entries, `dot_row` takes twice as long.
    """
    (indptr, indices, data), unsigned_one = matrix, np.uint64(1)
    choice = np.uint64(choice_offsets[start])
    entry = np.uint64(indptr[choice])
    for state in range(np.uint64(start), np.uint64(stop)):
        end_choice = choice_offsets[np.uint64(state) + unsigned_one]
        value = -np.inf if choice < end_choice else 0.0
        while choice < end_choice:
            mean, entry = data[entry] * values[indices[entry]], entry + unsigned_one
            while entry < indptr[choice + unsigned_one]:
                mean, entry = mean + data[entry] * values[indices[entry]], entry + unsigned_one
            q, choice = rewards[choice] + gamma * mean, choice + unsigned_one
            value = q if q > value else value
        new_values[state] = value


def _skip_stages(
    mdp: SparseMDP,
    gamma: float,
    values: Vector,
    policy: Vector | None,
    stage_count: int,
    discounted_sums: tuple[float, float],
) -> tuple[Vector, tuple[float, float]]:
    rows = get_distribution_indices(mdp, np.arange(mdp.choice_count))
    choice_offsets, rows, indptr, successors = to_kernel_indices(
        mdp.choice_offsets, rows, mdp.entry_offsets, mdp.successors
    )
    matrix = CSRMatrix(indptr, successors, mdp.probabilities)
    choices = choice_offsets, rows, mdp.choice_rewards, np.zeros(0) if policy is None else policy
    values, means = values.astype(float), np.empty(mdp.distribution_count)
    return values, _run_stages.compiled(
        choices, matrix, gamma, values, means, stage_count, discounted_sums
    )


@Kernel
def _run_stages(
    choices: tuple[Indices, Indices, Vector, Vector],
    matrix: CSRMatrix,
    gamma: float,
    values: Vector,
    means: Vector,
    stage_count: int,
    discounted_sums: tuple[float, float],
) -> tuple[float, float]:
    """Apply `stage_count` backups to `values` in place, and return the updated `discounted_sums`.

    If the policy in `choices` is empty, each backup maximizes over the choices.
    """
    (choice_offsets, rows, rewards, policy), (magnitude_sum, step_sum) = choices, discounted_sums
    for _ in range(stage_count):
        for row in range(len(means)):
            means[row] = dot_row(matrix, row, values)
        max_value = max_term = 0.0
        for state in range(len(values)):
            value = term = 0.0
            for choice in range(choice_offsets[state], choice_offsets[state + 1]):
                q = rewards[choice] + gamma * means[rows[choice]]
                if len(policy):
                    value, term = value + policy[choice] * q, term + abs(policy[choice] * q)
                elif choice == choice_offsets[state] or q > value:
                    value, term = q, abs(q)
            max_value, max_term = max(max_value, abs(values[state])), max(max_term, term)
            values[state] = value
        magnitude_sum, step_sum = gamma * magnitude_sum + max_value + max_term, gamma * step_sum + 1
    return magnitude_sum, step_sum
