"""Run the methods in order of cost, each warm-started from the last iterate of the previous one.

1. Policy iteration with the Neumann series or a direct solver, which NumPy and SciPy can run. It is
   preceded by `policy_kernel` for a small or dense discounted model, and by sweeps through the
   cyclic classes for a large periodic one.
2. One SCC at a time. This comes first if the SCCs are already known or evidently small.
3. In-place sweeps with BiCGSTAB or sparse LU, on the whole model or on one large SCC.

A method is replaced once its lag, in operations, equals the cost of the next method. Every decision
depends on sizes and counts, never on elapsed time, so results are reproducible.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    has_heavy_sharing,
    has_multiple_choices,
    make_choice_mask,
    restrict_choices,
)
from mdpl.graph.ordering import compute_sweep_order, permute_states
from mdpl.linalg.arrays import Vector
from mdpl.linalg.linear_solvers import (
    BandedSolver,
    BiCGSTABSolver,
    DenseLUSolver,
    PointerDoublingSolver,
    SparseLUSolver,
)
from mdpl.linalg.neumann_series import NeumannSeriesSolver
from mdpl.solvers.bellman.backup import compute_max_rewards
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.methods.auto.inexact_policy_iteration import (
    InexactPolicyIteration,
    SolverType,
    requires_lower_bound_start,
)
from mdpl.solvers.methods.auto.policy_kernel import solve_in_kernel
from mdpl.solvers.methods.auto.small_values import (
    remove_noise,
    resolve_by_banded_lu,
    resolve_small_values,
)
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.sweeps import (
    Sweep,
    estimate_initial_values,
    select_sweep,
    sweep_in_place,
)
from mdpl.solvers.methods.auto.topological import (
    compute_values_topologically,
    is_decomposable,
    is_elimination_feasible,
    solve_in_topological_order,
)
from mdpl.solvers.methods.driver import make_policy_proper
lazy from mdpl.solvers.methods.auto.periodic import find_long_period_classes, iterate_periods

LINEAR_TIME_SOLVERS = DenseLUSolver, PointerDoublingSolver, BandedSolver

# The limits of `InexactPolicyIteration.run`, in iterations. The initial ones are per policy.
INITIAL_LAG, INITIAL_BUDGET = 0.4, 3
MAX_KRYLOV_LAG, MAX_DIRECT_LAG = 6, 30
LAG_FRACTION = 0.4  # of the budget of the series, because early policies make little progress
MIN_REORDERING_RADIUS = 25  # steps; for fewer, the sweep order has little effect
MAX_COLD_RESIDUAL_RATIO = 0.1  # after less progress, an iterate is no better than an estimate
MAX_NOISE_RTOL = 1e-9  # a method that ends with a larger relative residual has failed


def solve_auto(problem: Problem) -> MethodResult:
    """Solve `problem`, selecting the methods by its structure and their convergence rates."""
    if result := solve_in_kernel(problem):
        return complete_result(problem, result)
    if _is_topological_method_first(problem):
        return solve_in_topological_order(problem, _solve_component)
    return _solve_in_stages(problem, may_decompose=problem.gamma < 1)


def compute_values(problem: Problem) -> Vector:
    """Return the optimal values of `problem` as `solve_auto` does, omitting the final backup."""
    if _is_topological_method_first(problem):
        return compute_values_topologically(problem, _solve_component)[0]
    backup = solve_auto(problem).backup
    return backup.values + problem.compute_shift(backup)


def complete_result(
    problem: Problem, result: MethodResult, may_decompose: bool = True
) -> MethodResult:
    """Refine `result` until its small values also meet their per-state residual targets."""
    if not _has_unresolved_states(problem, result):
        return result
    mdp = problem.mdp
    if Structure(mdp).is_small or mdp.is_factored or has_heavy_sharing(mdp):
        return resolve_small_values(problem, result)
    if banded_result := resolve_by_banded_lu(problem, result):
        return banded_result
    if may_decompose and is_decomposable(mdp):
        warm_problem = replace(problem, initial_values=remove_noise(problem, result.backup))
        return _add_iterations(solve_in_topological_order(warm_problem, _solve_component), result)

    def resolve_values(reordered_problem: Problem, values: Vector) -> MethodResult:
        backup = reordered_problem.compute_backup(values)
        return resolve_small_values(reordered_problem, replace(result, backup=backup))

    return _solve_reordered_problem(problem, result.backup.values, resolve_values)


def run_vectorized_methods(iteration: InexactPolicyIteration, sweep: Sweep | None) -> bool:
    """Run `iteration` with the series and the direct solvers, while they are the cheapest.

    Return False if `iteration` is unfinished because no faster linear solver remains.
    """
    structure = iteration.structure
    if not structure.is_tiny:
        policy_count = structure.policy_count
        iteration.run(
            [NeumannSeriesSolver], None, INITIAL_LAG * policy_count, INITIAL_BUDGET * policy_count
        )
    if structure.mdp.is_factored:
        return iteration.is_finished
    if iteration.run(LINEAR_TIME_SOLVERS, sweep, MAX_DIRECT_LAG):
        return True
    gamma = float(iteration.problem.gamma)
    if not structure.is_tiny and (term_count := structure.count_propagation_terms(gamma)):
        iteration_budget = structure.series_budget
        max_lag = LAG_FRACTION * iteration_budget
        if structure.mdp.terminal_count:
            max_lag += term_count / structure.term_count
        iteration.run([NeumannSeriesSolver], None, max_lag, iteration_budget)
    solver_types = [SparseLUSolver] if structure.has_cheap_factorization else []
    return iteration.run(solver_types, sweep, MAX_DIRECT_LAG)


def select_general_solvers(mdp: SparseMDP) -> list[SolverType]:
    """Return linear solvers of which one suits any policy of `mdp`, in fallback order."""
    if mdp.is_factored:
        return [BiCGSTABSolver]
    return [*LINEAR_TIME_SOLVERS, BiCGSTABSolver, SparseLUSolver]


def _is_topological_method_first(problem: Problem) -> bool:
    """Whether to solve `problem` by SCC decomposition before trying other methods.

    Only state elimination is accurate for very long episodes.
    """
    mdp, structure = problem.mdp, Structure(problem.mdp)
    if problem.gamma < 1:
        return not structure.is_small and structure.is_triangular and is_decomposable(mdp)
    if is_decomposable(mdp):
        return True
    if structure.is_small or not requires_lower_bound_start(problem):
        return False
    return is_elimination_feasible(mdp)


def _has_unresolved_states(problem: Problem, result: MethodResult) -> bool:
    """Whether `result` meets the uniform residual target, but not that of every state."""
    if not problem.has_small_values(backup := result.backup):
        return False
    max_residual = max(problem.compute_target_residual(backup), MAX_NOISE_RTOL * backup.max_norm)
    if not problem.compute_residual(backup) <= max_residual:
        return False
    return bool(problem.find_unconverged_states(backup).any())


def _solve_component(problem: Problem) -> MethodResult:
    return _solve_in_stages(problem, may_decompose=False)


def _solve_in_stages(problem: Problem, may_decompose: bool) -> MethodResult:
    mdp, values = problem.mdp, _get_initial_values(problem)
    if not Structure(mdp).is_small and (classes := find_long_period_classes(mdp)):
        result = iterate_periods(problem, values, classes)
        if problem.has_converged(result.backup):
            return complete_result(problem, result, may_decompose)
        values = result.backup.best_values
        del result
    iteration = InexactPolicyIteration(problem, values)
    structure = iteration.structure
    run_vectorized_methods(iteration, select_sweep(structure))
    solver_types = select_general_solvers(mdp)
    if mdp.is_factored:
        iteration.run(solver_types)
    if not iteration.is_finished and may_decompose and is_decomposable(mdp):
        result = iteration.get_result()
        del iteration  # its arrays are as large as the model's
        problem = replace(problem, initial_values=result.backup.best_values)
        return _add_iterations(solve_in_topological_order(problem, _solve_component), result)
    if not iteration.is_finished:
        if iteration.residual_ratio < MAX_COLD_RESIDUAL_RATIO:
            problem = replace(problem, initial_values=iteration.best_backup.best_values)
        iteration.run(solver_types, sweep_in_place, _compute_reordering_lag(problem, structure))
    result, is_finished = iteration.get_result(), iteration.is_finished
    values, iteration_count = iteration.latest_backup.best_values, iteration.iteration_count
    del iteration
    if is_finished:
        return complete_result(problem, result, may_decompose)
    del result
    result = _solve_reordered_problem(problem, values, _solve_in_sweep_order)
    return replace(result, iteration_count=iteration_count + result.iteration_count)


def _get_initial_values(problem: Problem) -> Vector:
    """Return the warm start of `problem`, or else pessimistic initial values.

    The default is the maximum immediate reward plus a pessimistic tail, which favors terminating.
    """
    mdp, gamma = problem.mdp, float(problem.gamma)
    if problem.initial_values is not None:
        if problem.max_residuals is None and requires_lower_bound_start(problem):
            return _compute_lower_bound(problem)
        return problem.initial_values
    values = compute_max_rewards(mdp)
    if gamma < 1 and mdp.terminal_mask.any():
        values[~mdp.terminal_mask] += values.min() * gamma / (1 - gamma)
    elif gamma == 1 and values.min() < 0 and has_multiple_choices(mdp):
        # From above, exact evaluations of a deterministic model visit many improper policies.
        is_lower_bound_required = (
            requires_lower_bound_start(problem) or Structure(mdp).is_deterministic
        )
        return _compute_lower_bound(problem) if is_lower_bound_required else values
    return values


def _compute_lower_bound(problem: Problem) -> Vector:
    """Return a lower bound on v* of the SSP `problem`, by evaluating a proper policy.

    The policy is greedy for `problem.initial_values` where possible.
    """
    mdp = problem.mdp
    if problem.initial_values is None:
        choices = problem.proper_policy
    else:
        greedy_choices = problem.compute_backup(problem.initial_values).selected_choices
        choices = make_policy_proper(problem, greedy_choices)
    chain = restrict_choices(mdp, make_choice_mask(mdp, choices))
    return solve_auto(replace(problem, mdp=chain, stop_mask=None)).backup.values


def _is_cold_start(problem: Problem) -> bool:
    """Whether values must first propagate from the terminal states of `problem`."""
    return problem.initial_values is None and bool(problem.mdp.terminal_mask.any())


def _compute_reordering_lag(problem: Problem, structure: Structure) -> float:
    """Return the lag of the in-place sweeps at which the states of `problem` are reordered."""
    if has_heavy_sharing(problem.mdp):  # reordering would copy the shared distributions
        return math.inf
    if structure.geometry.radius < MIN_REORDERING_RADIUS:
        return MAX_DIRECT_LAG
    return 0 if _is_cold_start(problem) or structure.has_poor_locality else MAX_KRYLOV_LAG


def _solve_reordered_problem(
    problem: Problem, values: Vector, solve: Callable[[Problem, Vector], MethodResult]
) -> MethodResult:
    """Call `solve` on `problem` and its iterate `values`, with the states in sweep order."""
    order = compute_sweep_order(problem.mdp)
    result = solve(problem.replace_states(permute_states(problem.mdp, order), order), values[order])
    values = np.empty(len(order))
    values[order] = result.backup.values
    return replace(result, backup=problem.compute_backup(values))


def _solve_in_sweep_order(problem: Problem, values: Vector) -> MethodResult:
    if _is_cold_start(problem) and not requires_lower_bound_start(problem):
        estimate = estimate_initial_values(problem)
        values = np.maximum(estimate, values) if problem.gamma < 1 else estimate
    iteration = InexactPolicyIteration(problem, sweep_in_place(problem, values))
    iteration.run(select_general_solvers(problem.mdp), sweep_in_place)
    result = iteration.get_result()
    del iteration
    if _has_unresolved_states(problem, result):
        return resolve_small_values(problem, result)
    return result


def _add_iterations(result: MethodResult, previous_result: MethodResult) -> MethodResult:
    return replace(result, iteration_count=previous_result.iteration_count + result.iteration_count)
