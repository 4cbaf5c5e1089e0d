"""Policy iteration as one kernel, for discounted models on which Python call overhead dominates.

Policies are evaluated by sweeps while those contract quickly, and then by dense LU. Each step has
a NumPy version and a loop that compute the same floats, so a result does not depend on whether
numba was loaded. Dense transitions have no such NumPy version, and always load numba.
"""

import math

import numpy as np

from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import NO_INDICES, Indices, Vector
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.dense_lu import solve_policy_system
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.sparse import CSRMatrix, view_unsigned
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.problem import NOISE_RTOL, MethodResult, Problem
from mdpl.solvers.methods.auto.policy_steps import (
    DENSE_SWEEPS_PER_BLOCK,
    SWEEPS_PER_BLOCK,
    Choices,
    Policy,
    add_constant,
    compute_difference_range,
    compute_norm,
    maximize_action_values,
    multiply_rows,
    sweep_policy,
)
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.support.jit import VectorizedKernel

MAX_OPERATIONS = 300_000  # per backup of a sparse model; beyond, in-place sweeps are faster
MAX_LU_STATES, MAX_IMMEDIATE_LU_STATES = 500, 40
MIN_THREADED_ENTRIES = 2_000_000  # of a dense model, whose kernel is then interpreted
# The time of an iteration in NumPy, in interpreted operations: per call, per pivot and per entry.
CALL_COST, PIVOT_COST, ENTRY_COST = 200, 15, 0.05

LU_COST = 150  # in sweeps, for all remaining policies; each entry of a row adds one more
MAX_SLOW_BLOCKS = 4  # per policy
PROPAGATION_MARGIN = 1.5  # a failure discards the values, so it must be rare
MAX_FAST_ITERATIONS = 15  # without LU; they are in addition to the slow ones
MAX_RTOL = 0.1  # of the evaluation of a policy
TIE_BREAKING_RTOL = 1e-12
MIN_RTOL = 4 * FLOAT.epsilon
MAX_ITERATIONS, MAX_NOISY_ITERATIONS, MAX_PLAIN_ITERATIONS = 100, 2, 8
FAILED = -1


def solve_in_kernel(problem: Problem) -> MethodResult | None:
    """Solve `problem`; return None unless it is discounted, and small or dense, and converges."""
    mdp, matrix = problem.mdp, problem.mdp.transitions
    structure = Structure(mdp)
    is_tiny = structure.is_tiny  # full precision then costs nothing
    has_uniform_target = is_tiny or problem.max_residuals is None
    if problem.gamma == 1 or not has_uniform_target or isinstance(matrix, FactoredMatrix):
        return None
    state_count, choice_count, entry_count = mdp.state_count, mdp.choice_count, matrix.entry_count
    if isinstance(matrix, DenseMatrix):
        is_threaded = entry_count >= MIN_THREADED_ENTRIES and state_count > MAX_LU_STATES
        iterate = _iterate_policies.interpreted if is_threaded else _iterate_policies.compiled
    elif 0 < entry_count + choice_count <= MAX_OPERATIONS and (
        state_count <= MAX_LU_STATES or _is_sweeping_preferred(structure)
    ):
        iterate = _iterate_policies.select_implementation(0)
    else:
        return None
    rows = mdp.distribution_of_choice
    choices = (
        view_unsigned(mdp.choice_offsets),
        np.ascontiguousarray(mdp.choice_rewards),
        NO_INDICES if rows is None else view_unsigned(rows),
    )
    values = _get_initial_values(problem)
    best_values = np.empty(state_count)
    q = np.empty(choice_count)
    # The selected choices, their rows, and LU workspace.
    indices = np.zeros((3, state_count), np.int64)
    lu_size = state_count if state_count <= MAX_LU_STATES else 0
    outputs = values, best_values, q, indices
    workspace = np.empty(state_count), np.zeros(matrix.row_count), np.empty((lu_size, lu_size))
    inputs = matrix.to_kernel_view(), choices, float(problem.gamma), outputs, workspace
    # The first target assumes values of one scale, and the second is that of `problem`.
    rtol = 0.0 if is_tiny else problem.compute_relative_residual()
    max_residual = rtol and rtol * min(problem.max_scale, problem.cancellation_scale or math.inf)
    slow_iteration_budget = (
        0 if lu_size else _estimate_slow_iterations(structure, float(problem.gamma))
    )
    is_direct = state_count <= MAX_IMMEDIATE_LU_STATES
    iteration_count, is_direct = iterate(
        *inputs, rtol, max_residual, slow_iteration_budget, is_direct
    )
    backup = Backup(values, q, best_values, indices[0])
    if iteration_count != FAILED and rtol and not is_direct and not problem.has_converged(backup):
        max_residual = problem.compute_target_residual(backup)
        extra_iteration_count, is_direct = iterate(
            *inputs, rtol, max_residual, slow_iteration_budget, is_direct
        )
        iteration_count = (
            FAILED if extra_iteration_count == FAILED else iteration_count + extra_iteration_count
        )
        backup = Backup(values, q, best_values, indices[0])
    if iteration_count == FAILED:
        return None
    iteration_cost = CALL_COST + PIVOT_COST * state_count * is_direct + ENTRY_COST * entry_count
    _iterate_policies.count_operations((iteration_count + 1) * iteration_cost)
    method = "policy-iteration" if is_direct else "modified-policy-iteration"
    return MethodResult(backup, method, iteration_count)


def _is_sweeping_preferred(structure: Structure) -> bool:
    """Whether sweeps may be faster than LU, which needs decisions and random transitions."""
    return structure.is_small and not structure.is_deterministic and structure.policy_count > 1


def _estimate_slow_iterations(structure: Structure, gamma: float) -> int:
    """Return the slowly contracting iterations in which values spread from the terminal states."""
    if isinstance(structure.mdp.transitions, DenseMatrix) or not structure.mdp.terminal_count:
        return 0
    sweep_count = PROPAGATION_MARGIN * structure.count_propagation_terms(gamma)
    return math.ceil(sweep_count / (MAX_SLOW_BLOCKS * SWEEPS_PER_BLOCK))


def _get_initial_values(problem: Problem) -> Vector:
    """Return a copy of the warm start, or else values from which sweeps only increase."""
    if problem.initial_values is not None:
        return np.array(problem.initial_values, dtype=float)
    terminal_mask = problem.mdp.terminal_mask
    is_direct = len(terminal_mask) <= MAX_IMMEDIATE_LU_STATES
    if is_direct or not problem.mdp.terminal_count or problem.min_reward >= 0:
        return np.zeros(len(terminal_mask))
    # With exact ties, all states would take their first action, and values might not spread.
    factors = 1 + TIE_BREAKING_RTOL * (np.arange(len(terminal_mask)) * math.sqrt(2) % 1)
    return np.where(terminal_mask, 0, factors * problem.min_reward / (1 - float(problem.gamma)))


@VectorizedKernel
def _iterate_policies(
    matrix: CSRMatrix,
    choices: Choices,
    gamma: float,
    outputs: tuple[Vector, Vector, Vector, Indices],
    workspace: tuple[Vector, Vector, Vector],
    rtol: float,
    max_residual: float,
    slow_iteration_budget: int,
    is_direct: bool,
) -> tuple[int, bool]:
    """Improve the values in `outputs` to a residual of min(`rtol` × max |v|, `max_residual`).

    After `slow_iteration_budget` slow evaluations, switch to LU if `workspace` has a matrix.
    Return the number of evaluations, or FAILED, and whether the last one was by LU.
    """
    (values, best_values, q, indices), (rewards, means, upper_factor) = outputs, workspace
    policy = indices[0], indices[1], rewards
    noisy_count, has_near_ties = 0, False
    # A dense model has no better method.
    is_persistent = len(upper_factor) > 0 or len(matrix.indices) == 0
    max_iterations = (
        MAX_ITERATIONS if is_persistent else MAX_FAST_ITERATIONS + 2 * slow_iteration_budget
    )
    for iteration in range(max_iterations):
        # Backups are cheaper than LU: one improves the first policy, and later ones spread
        # improvements that would otherwise advance by one state per iteration.
        backup_count = iteration - MAX_PLAIN_ITERATIONS if iteration else 1
        for _ in range(backup_count if is_direct else 0):
            multiply_rows(matrix, values, means, policy)
            maximize_action_values(choices, gamma, means, q, values, policy)
        if iteration or is_direct or compute_norm(values):  # otherwise `means` is already 0
            multiply_rows(matrix, values, means, policy)
        change_count = maximize_action_values(choices, gamma, means, q, best_values, policy)
        minimum, maximum = compute_difference_range(best_values, values)
        residual, norm = (maximum - minimum) / 2, compute_norm(best_values)
        target_residual = min(rtol * norm, max_residual)
        if change_count and iteration and residual <= target_residual:
            has_near_ties = True  # only a smaller error separates them from exact ties
        target_residual *= (1 - gamma) / 2 if has_near_ties else 1.0
        target_residual = max(target_residual, MIN_RTOL * norm)
        noisy_count += residual <= NOISE_RTOL * norm
        is_stable = change_count == 0 and iteration <= MAX_PLAIN_ITERATIONS
        is_exact = is_direct and iteration > 0 and (is_stable or noisy_count > 0)
        if residual <= target_residual or is_exact or noisy_count > MAX_NOISY_ITERATIONS:
            return iteration, is_direct
        if not is_direct:
            add_constant(best_values, 0.0, values)
            # The next residual scales with the fraction of the states whose choice changes.
            fraction = MAX_RTOL if iteration == 0 else min(change_count / len(values), MAX_RTOL)
            residuals = residual, max(fraction * residual, target_residual / 2), target_residual
            # If the policy may be optimal, sweeps that cost less than a backup can save one.
            spare_sweep_count = len(means) // len(values) if fraction < MAX_RTOL else 0
            budgets = spare_sweep_count, MAX_SLOW_BLOCKS if slow_iteration_budget else 1
            if not _evaluate_by_sweeps(
                matrix, policy, gamma, values, best_values, residuals, budgets
            ):
                is_direct, slow_iteration_budget = (
                    slow_iteration_budget == 0,
                    slow_iteration_budget - 1,
                )
        if is_direct and not len(upper_factor):
            break
        if is_direct:
            add_constant(rewards, 0.0, values)
            solve_policy_system(matrix, policy[1], gamma, values, upper_factor, indices[2])
    return FAILED, is_direct


def _evaluate_by_sweeps(
    matrix: CSRMatrix,
    policy: Policy,
    gamma: float,
    values: Vector,
    buffer: Vector,
    residuals: tuple[float, float, float],
    budgets: tuple[int, int],
) -> bool:
    """Sweep `values`, given their current, their sufficient and the final `residuals`.

    `budgets` has the sweeps that may be added to reach the final residual, and the number of blocks
    whose rate may predict more work than LU needs. Return False after that many.
    """
    residual, sufficient_residual, target_residual = residuals
    spare_sweep_count, max_slow_block_count = budgets
    block_size = SWEEPS_PER_BLOCK if len(matrix.indices) else DENSE_SWEEPS_PER_BLOCK
    block_budget = (LU_COST + len(matrix.data) // (len(matrix.indptr) - 1)) // block_size
    while max_slow_block_count:
        sweep_policy(matrix, policy, gamma, values, buffer)
        minimum, maximum = compute_difference_range(values, buffer)
        previous_residual, residual = residual, (maximum - minimum) / 2
        rate = residual / previous_residual
        norm, final_residual, block_count = compute_norm(values), residual, 0
        while final_residual > target_residual / 2 and block_count < block_budget:
            final_residual, block_count = final_residual * min(rate, 1.0), block_count + 1
        is_slow = block_count == block_budget
        if residual <= (NOISE_RTOL if is_slow else MIN_RTOL) * norm:
            break
        if residual <= sufficient_residual:
            if not 0 < block_count * block_size <= spare_sweep_count:
                break
            spare_sweep_count -= block_size
        max_slow_block_count -= is_slow
    if minimum > 0 or maximum < 0:  # the remaining changes are nearly constant vectors
        add_constant(values, (minimum + maximum) / 2 * gamma / (1 - gamma), values)
    return max_slow_block_count > 0
