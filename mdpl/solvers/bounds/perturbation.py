"""A bound at γ = 1 for models in which tied choices can postpone termination almost forever.

Every reward is perturbed downward for a lower bound l, and upward for an upper bound u. Both are
solved for as corrections to the current values, and perturbations are relative to each value.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components

from mdpl.core.solution import Certificate
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    compute_potential_differences,
    expand_distributions,
    get_source_states,
    has_multiple_choices,
    make_choice_mask,
    make_deterministic_policy,
    restrict_choices,
    select_first_choices,
    shape_rewards,
)
from mdpl.graph.end_components import NO_COMPONENT, EndComponents, find_end_components
from mdpl.graph.qualitative import find_probability_0
from mdpl.graph.quotient import collapse_components
from mdpl.graph.search import search_from_terminal_states
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Mask, Vector, compute_segment_ids, reduce_segments
from mdpl.linalg.errors import PrecisionError
from mdpl.linalg.linear_solvers import DirectSolver, RefinementSolver
from mdpl.linalg.linear_systems import COOMatrix
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.greedy import find_greedy_choices
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.bellman.rounding import (
    bound_backup_error,
    bound_model_errors,
    bound_relative_error,
    bound_shaping_error,
)
from mdpl.solvers.methods.auto.strategy import solve_auto
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.sweeps import select_sweep
from mdpl.solvers.methods.auto.topological import (
    is_elimination_feasible,
    solve_in_topological_order,
)
from mdpl.solvers.methods.driver import create_initialization
from mdpl.solvers.methods.evaluation_system import FactorizationCache

type SolverFactory = Callable[[COOMatrix], DirectSolver]

INITIAL_PERTURBATION_FACTOR = 1e-4  # times the tolerance; subtracted from every reward
UPPER_PERTURBATION_FACTOR = 1e-2  # times the lower perturbation; added to every reward
AGGREGATION_FACTOR = 1e3  # times the lower perturbation; adjacent values this close are aggregated
MIN_RELATIVE_SCALE = 1e-30  # of a state's perturbation, to the largest
TIE_PERTURBATION_FACTOR = 1e-10  # times the tolerance, which allows about 10¹⁰ steps
MAX_PERTURBATIONS = 4
SWEEP_FACTOR = 0.75  # sweeps per factorization, times the square root of the separator size
MAX_ITERATIONS = 100  # of policy iteration for one bound, which is abandoned if it needs more


def bound_by_perturbation(problem: Problem, certificate: Certificate) -> Certificate | None:
    """Return a certificate for the corrected values of `certificate`, or None if none was found."""
    scales = np.maximum(certificate.tolerances / certificate.tolerances.max(), MIN_RELATIVE_SCALE)
    if (new_certificate := _bound_with_scales(problem, certificate, scales)) or scales.min() > 0.1:
        return new_certificate
    return _bound_with_scales(problem, certificate, np.ones_like(scales))


def _bound_with_scales(
    problem: Problem, certificate: Certificate, scales: Vector
) -> Certificate | None:
    mdp, values = problem.mdp, certificate.values
    cache = FactorizationCache[DirectSolver]()
    is_direct = Structure(mdp).is_lu_feasible

    def create_solver(matrix: COOMatrix) -> DirectSolver:
        return cache.get_solver(matrix[:3], partial(RefinementSolver, matrix, is_direct=is_direct))

    tolerance = float(certificate.tolerances.max())
    upper_bound, min_gap, best_solution = np.full(len(values), math.inf), math.inf, None
    for perturbation in _generate_perturbations(problem, values, tolerance):
        correction = _solve_correction(mdp, values, -perturbation * scales, create_solver)
        if correction is None:
            continue
        values = values + correction.values
        new_upper_bound = _compute_upper_bound(mdp, values, perturbation * scales, create_solver)
        upper_bound = np.minimum(upper_bound, new_upper_bound)
        previous_gap, gap = min_gap, float(((upper_bound - values) / scales).max())
        if gap < min_gap:
            min_gap, best_solution = gap, (values, correction.selected_choices)
        if min_gap <= 0.9 * tolerance or previous_gap / 2 < min_gap < math.inf:
            break
    if best_solution is None:
        return None
    # Any values between l and u are valid. The policy's unperturbed values are the most accurate.
    lower_bound, selected_choices = best_solution
    policy, policy_values = make_deterministic_policy(mdp, selected_choices), certificate.values
    if is_direct:
        policy_values = create_initialization(problem, create_solver).evaluate_policy(policy).values
    zero_mask = _find_unrewarded_states(mdp)
    lower_bound[zero_mask] = upper_bound[zero_mask] = 0
    backup = problem.compute_backup(np.clip(policy_values, lower_bound, upper_bound))
    errors = np.abs(upper_bound - lower_bound) + bound_relative_error(mdp) * np.abs(backup.values)
    greedy_mask = find_greedy_choices(mdp, backup.q, backup.values, errors)
    greedy_mask |= make_choice_mask(mdp, selected_choices)
    new_certificate = Certificate(
        backup.values, backup.q, selected_choices, greedy_mask, errors, certificate.tolerances
    )
    with suppress(PrecisionError):
        if is_direct and _has_optimal_first_ties(mdp, new_certificate, create_solver):
            return replace(new_certificate, selected_choices=select_first_choices(mdp, greedy_mask))
    return new_certificate


def _has_optimal_first_ties(
    mdp: SparseMDP, certificate: Certificate, create_solver: SolverFactory
) -> bool:
    """Whether the first greedy choices of `certificate` differ from its policy, and are as good."""
    first_ties = select_first_choices(mdp, certificate.greedy_mask)
    if np.array_equal(first_ties, certificate.selected_choices):
        return False
    chain = restrict_choices(mdp, make_choice_mask(mdp, first_ties))
    if not search_from_terminal_states(chain).reached_mask.all():
        return False
    tolerances, values = certificate.policy_tolerances, certificate.values
    evaluate_policy = create_initialization(Problem(chain, 1.0), create_solver).evaluate_policy
    if not (evaluate_policy(np.ones(chain.choice_count)).values >= values - tolerances).all():
        return False
    correction = _solve_correction(
        chain, values, -TIE_PERTURBATION_FACTOR * tolerances, create_solver
    )
    return correction is not None and bool((correction.values >= -tolerances).all())


def _find_unrewarded_states(mdp: SparseMDP) -> Mask:
    """Return the mask of the states of `mdp` from which no nonzero reward is reachable."""
    reward_mask = (mdp.choice_rewards != 0) | (bound_model_errors(mdp, 1) > 0)
    return find_probability_0(mdp, get_source_states(mdp, reward_mask), maximize=True).state_mask


def _generate_perturbations(problem: Problem, values: Vector, tolerance: float) -> Iterator[float]:
    """Yield geometrically decreasing reward perturbations, scaled to `tolerance`.

    The correction for each perturbation makes `values` accurate enough for the next one.
    """
    rounding_error = bound_backup_error(problem.mdp, problem.compute_backup(values))
    perturbation = max(INITIAL_PERTURBATION_FACTOR * tolerance, rounding_error)
    for _ in range(MAX_PERTURBATIONS):
        yield perturbation
        perturbation /= 1000


def _compute_upper_bound(
    mdp: SparseMDP, values: Vector, perturbations: Vector, create_solver: SolverFactory
) -> Vector | float:
    """Return an upper bound u near `values`, or inf if none was found.

    A policy could collect the upper perturbation for very long among states of nearly equal value.
    Each such set is therefore collapsed to one state, which can only increase the values.
    """
    state_map: Indices = np.arange(len(values))
    if has_multiple_choices(mdp):
        aggregates = _find_aggregates(mdp, values, AGGREGATION_FACTOR * perturbations)
        aggregate_quotient = collapse_components(mdp, aggregates)
        zero_reward_components = find_end_components(
            aggregate_quotient.mdp, aggregate_quotient.mdp.choice_rewards == 0
        )
        quotient = collapse_components(aggregate_quotient.mdp, zero_reward_components)
        mdp, state_map = quotient.mdp, quotient.state_map[aggregate_quotient.state_map]
    max_values = np.where(mdp.terminal_mask, 0, -math.inf)
    max_perturbations = np.zeros(mdp.state_count)
    np.maximum.at(max_values, state_map, values)
    np.maximum.at(max_perturbations, state_map, perturbations)
    negligible_cost_mask = mdp.choice_rewards > -max_perturbations[mdp.state_of_choice]
    can_cycle = has_multiple_choices(mdp)
    if can_cycle and find_end_components(mdp, negligible_cost_mask).choice_mask.any():
        return math.inf
    upper_perturbations = UPPER_PERTURBATION_FACTOR * max_perturbations
    correction = _solve_correction(mdp, max_values, upper_perturbations, create_solver)
    return math.inf if correction is None else (max_values + correction.values)[state_map]


def _solve_correction(
    mdp: SparseMDP, values: Vector, perturbations: Vector, create_solver: SolverFactory
) -> Backup | None:
    """Return the backup of a correction x such that `values` + x bounds v*; None on failure.

    The bound is an upper one if `perturbations` > 0, and a lower one otherwise.
    """
    reward_offsets = perturbations[mdp.state_of_choice]
    reward_offsets += np.copysign(bound_shaping_error(mdp, values), reward_offsets)
    shaped_mdp = mdp.replace_rewards(shape_rewards(mdp, values).choice_rewards + reward_offsets)
    max_residuals = np.abs(perturbations)
    for backup in _generate_backups(shaped_mdp, max_residuals, create_solver):
        magnitudes = np.abs(backup.values)
        magnitudes += mdp.max_by_state(mdp.compute_expectation(magnitudes))
        residual_bounds = np.abs(backup.residuals) + bound_relative_error(mdp) * magnitudes
        if (residual_bounds <= max_residuals).all():
            return backup
    return None


def _generate_backups(
    mdp: SparseMDP, max_residuals: Vector, create_solver: SolverFactory
) -> Iterator[Backup]:
    """Yield candidate solutions of `mdp`: by BiCGSTAB or state elimination, and then by LU."""
    problem = Problem(mdp, 1.0, max_residuals=max_residuals / 4)
    structure = Structure(mdp)
    if not structure.is_lu_feasible:
        yield solve_auto(problem).backup
    elif not structure.is_small and is_elimination_feasible(mdp):
        with suppress(PrecisionError):
            yield solve_in_topological_order(problem, _reject_component).backup
    # The greedy policy is usually the best start, but its episodes may be too long to evaluate.
    for initial_values in (np.zeros(mdp.state_count), None):
        with suppress(PrecisionError):
            warm_problem = replace(problem, initial_values=initial_values)
            yield from _iterate_policies(warm_problem, max_residuals, create_solver)


def _iterate_policies(
    problem: Problem, max_residuals: Vector, create_solver: SolverFactory
) -> Iterator[Backup]:
    """Yield the backups of policy iteration, with sweeps that cost about as much as LU."""
    mdp, initialization = problem.mdp, create_initialization(problem, create_solver)
    choices = select_first_choices(mdp, initialization.get_policy() > 0)
    structure = Structure(mdp)
    sweep = select_sweep(structure)
    sweep_count = int(SWEEP_FACTOR * math.sqrt(structure.geometry.separator_size))
    for _ in range(MAX_ITERATIONS):
        backup = initialization.evaluate_policy(make_deterministic_policy(mdp, choices))
        yield backup
        is_accurate = -backup.residual_range[0] <= 1e-6 * backup.max_norm
        if not (is_accurate and FLOAT.epsilon * backup.max_norm < max_residuals.max()):
            return  # the episodes are too long
        values = backup.best_values.copy()
        for _ in range(sweep_count):
            values = sweep(problem, values)
        backup = problem.compute_backup(values)
        improved_mask = backup.best_values - backup.q[choices] > max_residuals / 4
        improved_mask &= ~mdp.terminal_mask
        if not improved_mask.any():
            return
        choices = np.where(improved_mask, backup.selected_choices, choices)


def _reject_component(problem: Problem) -> MethodResult:
    raise PrecisionError(f"an SCC of {problem.mdp.state_count:,} states exceeds the fill-in limit")


def _find_aggregates(mdp: SparseMDP, values: Vector, max_differences: Vector) -> EndComponents:
    """Group adjacent states whose `values` differ by at most `max_differences`.

    The choices of a group are those that stay in it and have a nonpositive reward.
    """
    expanded_mdp, shape = expand_distributions(mdp), (mdp.state_count, mdp.state_count)
    sources = expanded_mdp.state_of_choice[compute_segment_ids(expanded_mdp.entry_offsets)]
    successors = expanded_mdp.successors
    differences = compute_potential_differences(expanded_mdp, values)
    edge_mask = np.abs(differences, out=differences) <= max_differences[sources]
    edge_mask &= ~mdp.terminal_mask[successors]
    edges = np.ones(np.count_nonzero(edge_mask)), (sources[edge_mask], successors[edge_mask])
    group_of_state = connected_components(csr_array(edges, shape=shape), connection="weak")[1]
    is_internal = group_of_state[sources] == group_of_state[successors]
    choice_mask = reduce_segments(np.logical_and, is_internal, expanded_mdp.entry_offsets)
    choice_mask &= mdp.choice_rewards <= 0
    groups = EndComponents(group_of_state, choice_mask)
    state_mask = groups.expand_to_components(get_source_states(mdp, choice_mask))
    return EndComponents(np.where(state_mask, group_of_state, NO_COMPONENT), choice_mask)
