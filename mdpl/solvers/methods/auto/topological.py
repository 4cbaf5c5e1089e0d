"""Solve one strongly connected component (SCC) at a time, successors first."""

import math
from dataclasses import replace

import numpy as np

from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.core.transforms import flatten_distributions, gather_choices
from mdpl.graph.components import Decomposition, decompose
from mdpl.linalg.arrays import Indices, Vector, compute_offsets, gather_segment_indices
from mdpl.linalg.sparse import CSRMatrix, to_kernel_indices
from mdpl.solvers.bellman.backup import compute_backup_in_kernel
from mdpl.solvers.bellman.problem import Method, MethodResult, Problem
from mdpl.solvers.bellman.tolerance import MIN_SCALE
from mdpl.solvers.methods.auto import component_kernel
from mdpl.solvers.methods.auto.component_block import Input, allocate_block
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.support import progress

MAX_BACK_EDGE_FRACTION = 0.2  # above this, a sweep in depth-first order propagates little
MAX_LOG_RANGE = 100  # the allowance for `Problem`'s logarithmic factor, which is not yet known
MAX_ELIMINATED_SEPARATOR_SIZE = 64
ESTIMATED_PASS_COUNT = 60  # over an SCC of several states


def is_decomposable(mdp: SparseMDP) -> bool:
    """Whether no SCC of `mdp` has over half the states, or `mdp` has few back edges."""
    decomposition = decompose(mdp)
    nonterminal_count = len(decomposition.order) - int(np.count_nonzero(mdp.terminal_mask))
    return (
        2 * decomposition.max_component_size <= nonterminal_count
        or decomposition.back_edge_count <= MAX_BACK_EDGE_FRACTION * mdp.entry_count
    )


def is_elimination_feasible(mdp: SparseMDP) -> bool:
    """Whether state elimination is likely to stay within its fill-in limit on `mdp`."""
    if is_decomposable(mdp):
        return True
    return Structure(mdp).geometry.separator_size <= MAX_ELIMINATED_SEPARATOR_SIZE


def solve_in_topological_order(problem: Problem, solve_component: Method) -> MethodResult:
    """Solve `problem`, calling `solve_component` for each SCC that the kernel leaves unsolved."""
    values, method, iteration_count = compute_values_topologically(problem, solve_component)
    backup = compute_backup_in_kernel(problem.mdp, values, float(problem.gamma))
    return MethodResult(backup, method, iteration_count)


def compute_values_topologically(
    problem: Problem, solve_component: Method
) -> tuple[Vector, str, int]:
    """Solve `problem` by SCC; return the values, method name and maximum iteration count."""
    flat_problem, decomposition = _flatten_problem(problem), decompose(problem.mdp)
    values = np.zeros(flat_problem.mdp.state_count)
    if flat_problem.initial_values is not None:
        values[:] = flat_problem.initial_values
    with np.errstate(all="ignore"):
        if decomposition.back_edge_count:
            method, iteration_count = _solve_cyclic_mdp(
                flat_problem, decomposition, values, solve_component
            )
        else:
            operation_count = estimate_operations(flat_problem.mdp, decomposition)
            solve = component_kernel.solve_acyclic_mdp.select_implementation(operation_count)
            kernel_input = create_kernel_input(flat_problem, flat_problem.mdp)
            solve(kernel_input, to_kernel_indices(decomposition.order)[0], values)
            method, iteration_count = "gauss-seidel", 1
    return values[: problem.mdp.state_count], method, iteration_count


def _solve_cyclic_mdp(
    problem: Problem, decomposition: Decomposition, values: Vector, solve_component: Method
) -> tuple[str, int]:
    mdp, kernel_input = problem.mdp, create_kernel_input(problem, problem.mdp)
    components = decomposition.to_kernel_view()
    solve = component_kernel.solve_components.select_implementation(
        estimate_operations(mdp, decomposition)
    )
    if (max_residuals := problem.max_residuals) is None:
        max_residuals = np.full(mdp.state_count, kernel_input.relative_residual * MIN_SCALE)
    component, sweep_count, evaluation_count = -1, 0, 0
    while True:
        block = allocate_block(kernel_input, decomposition)
        component, new_sweep_count, new_evaluation_count = solve(
            kernel_input, components, component + 1, values, max_residuals, block
        )
        del block  # `solve_component` needs its memory
        sweep_count = max(sweep_count, new_sweep_count)
        evaluation_count = max(evaluation_count, new_evaluation_count)
        if component == decomposition.component_count:
            break
        progress.report_progress("solving", decomposition.offsets[component], mdp.state_count)
        states = np.sort(decomposition.get_states(component))
        result = solve_component(_extract_component(problem, decomposition, states, values))
        values[states] = result.backup.best_values[:-1]
        evaluation_count = max(evaluation_count, result.iteration_count)
    return describe_method(sweep_count, evaluation_count)


def describe_method(sweep_count: int, evaluation_count: int) -> tuple[str, int]:
    """Return the method name and iteration count for the largest counts of any SCC."""
    if evaluation_count:
        return "policy-iteration", evaluation_count
    return "gauss-seidel", sweep_count


def estimate_operations(mdp: SparseMDP, decomposition: Decomposition) -> float:
    """Estimate the operations of solving `mdp` by SCC, for the choice to compile."""
    cyclic_fraction = 1 - decomposition.component_count / mdp.state_count
    return mdp.state_count + mdp.entry_count * (1 + ESTIMATED_PASS_COUNT * cyclic_fraction)


def create_kernel_input(problem: Problem, mdp: SparseMDP) -> Input:
    """Return the input of the SCC kernels for `problem`, whose flattened MDP is `mdp`."""
    offsets, indptr, successors = to_kernel_indices(
        mdp.choice_offsets, mdp.entry_offsets, mdp.successors
    )
    relative_residual = 0.0
    if problem.max_residuals is None and not Structure(mdp).is_tiny:
        relative_residual = problem.compute_relative_residual()
        relative_residual /= MAX_LOG_RANGE if problem.gamma < 1 else 1
    return Input(
        offsets,
        CSRMatrix(indptr, successors, np.ascontiguousarray(mdp.probabilities)),
        np.ascontiguousarray(mdp.choice_rewards),
        float(problem.gamma),
        relative_residual,
        problem.max_scale,
        np.zeros(1),
    )


def _flatten_problem(problem: Problem) -> Problem:
    """Return `problem` with its shared distributions as auxiliary states, where applicable.

    A transition then takes two steps, each with discount √γ.
    """
    mdp, flat_mdp = problem.mdp, flatten_distributions(problem.mdp)
    if flat_mdp.state_count == mdp.state_count:
        return problem if flat_mdp is mdp else replace(problem, mdp=flat_mdp)
    gamma = math.sqrt(problem.gamma)

    def extend_values(values: Vector | None) -> Vector | None:
        if values is None:
            return None
        return np.append(values, gamma * (mdp.distribution_matrix @ values))

    return replace(
        problem,
        mdp=flat_mdp,
        gamma=gamma,
        initial_values=extend_values(problem.initial_values),
        max_residuals=extend_values(problem.max_residuals),
    )


def _extract_component(
    problem: Problem, decomposition: Decomposition, states: Indices, values: Vector
) -> Problem:
    """Return the problem of the sorted `states` of one SCC, followed by one terminal state.

    A transition out of the SCC leads there, and adds the successor's entry of `values` as a reward.
    """
    mdp, order_indices = problem.mdp, decomposition.inverse_order[states]
    choice_counts = np.append(mdp.choice_offsets[states + 1] - mdp.choice_offsets[states], 0)
    choices = gather_segment_indices(mdp.choice_offsets, states)
    gathered_mdp = gather_choices(mdp, choices, compute_offsets(choice_counts))
    indptr, successors, probabilities = gathered_mdp.distributions
    start, state_count = order_indices.min(), len(states)
    # The last entry is for exits.
    local_indices = np.full(state_count + 1, state_count, dtype=np.int32)
    local_indices[order_indices - start] = np.arange(state_count)
    indices = local_indices[np.maximum(decomposition.inverse_order[successors] - start, -1)]
    exit_terms = np.where(indices == state_count, probabilities * values[successors], 0)
    rewards = gathered_mdp.choice_rewards + problem.gamma * np.add.reduceat(exit_terms, indptr[:-1])
    component = SparseMDP(
        gathered_mdp.choice_offsets, CSRMatrix(indptr, indices, probabilities), RewardModel(rewards)
    )
    return problem.replace_states(component, np.append(states, -1))
