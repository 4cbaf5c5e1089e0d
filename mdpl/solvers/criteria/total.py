"""Expected total reward (γ = 1): reduce to an SSP problem, solve it, and lift the solution."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import (
    count_transitions,
    flatten_distributions,
    has_heavy_sharing,
    make_choice_mask,
    restrict_choices,
    select_first_choices,
    unfold_factors,
)
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.solvers import messages
from mdpl.solvers.bellman.greedy import compute_extended_action_values, find_greedy_choices
from mdpl.solvers.bellman.rounding import IndeterminateSignError
from mdpl.solvers.bounds.certified_solver import solve_and_certify_task, try_solving_by_components
from mdpl.solvers.preprocessing.known_values import remove_known_values
from mdpl.solvers.preprocessing.reduction import (
    MixedGainError,
    Reduction,
    ZeroGainError,
    find_nearest_recurrent_class,
    reduce_to_ssp,
    satisfies_ssp_conditions,
)
from mdpl.solvers.task import Task
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, NoAnswerError


def solve_total_reward(task: Task) -> Solution:
    if (unfolded_task := unfold_task(task)) is not task:
        return _restrict_solution(solve_total_reward(unfolded_task), task.mdp)
    if solution := try_solving_by_components(task):
        return solution
    can_presolve = not (task.requires_termination or task.is_presolved)
    if not (can_presolve and (known_values := remove_known_values(task.mdp))):
        return _solve_by_reduction(task, solve_and_certify_task)
    solution = _solve_by_reduction(replace(task, mdp=known_values.mdp), _solve_reduced_task)
    reduced_certificate = solution.certificate
    values = reduced_certificate.values + known_values.values
    errors = reduced_certificate.errors + known_values.relative_error * np.abs(known_values.values)
    tolerances = np.where(
        known_values.state_mask, task.compute_tolerances(values), reduced_certificate.tolerances
    )
    selected_choices = known_values.lift_policy(reduced_certificate.selected_choices)
    certificate = _complete_certificate(task.mdp, values, selected_choices, errors, tolerances)
    return replace(solution, certificate=certificate)


def unfold_task(task: Task) -> Task:
    """Return `task` with chance states for its factors and its heavily shared distributions.

    An SSP problem keeps the sharing. A task that may fall back on Fractions is left unchanged,
    because its exact MDP has no such states.
    """
    mdp = task.mdp
    if not (mdp.is_factored or has_heavy_sharing(mdp)) or mdp.is_exact:
        return task
    if count_transitions(mdp) <= limits.MAX_EXACT_FALLBACK_ENTRIES:
        return task
    if not satisfies_ssp_conditions(mdp := unfold_factors(mdp)):
        mdp = flatten_distributions(mdp)
    return task if mdp is task.mdp else replace(task, mdp=mdp, initial_values=None)


def _restrict_solution(solution: Solution, mdp: SparseMDP) -> Solution:
    """Restrict the `solution` of an unfolded task to the states and choices of `mdp`."""
    certificate = solution.certificate
    states, choices = slice(mdp.state_count), slice(mdp.choice_count)
    restricted_certificate = Certificate(
        certificate.values[states],
        certificate.q[choices],
        certificate.selected_choices[states],
        certificate.greedy_mask[choices],
        certificate.errors[states],
        certificate.tolerances[states],
    )
    return replace(solution, certificate=restricted_certificate)


def reduce_task(task: Task) -> Reduction | None:
    """Reduce `task.mdp` to an SSP problem; return None if it already is one.

    The reduction uses Fractions if the sign of a gain is indeterminate in floating point.
    """
    if satisfies_ssp_conditions(task.mdp):
        return None
    try:
        try:
            return reduce_to_ssp(task.mdp, can_stop=not task.requires_termination)
        except IndeterminateSignError as error:
            return _reduce_exact_mdp(task, error.state_mask)
    except MixedGainError as error:
        raise messages.create_mixed_gain_error(task, error.state, error.recurrent_mask) from None
    except ZeroGainError as error:
        raise messages.create_zero_gain_error(task, error.component_mask) from None


def _solve_reduced_task(task: Task, stop_mask: Mask | None = None) -> Solution:
    return try_solving_by_components(task) or solve_and_certify_task(task, stop_mask)


def _solve_by_reduction(task: Task, solve_ssp: Callable[[Task], Solution]) -> Solution:
    """Reduce `task` and solve it. `solve_ssp` is called if it needs no reduction."""
    reduction = reduce_task(task)
    if reduction is None or reduction.mdp is task.mdp:
        return solve_ssp(task)
    # The reduction may have needed Fractions although the task is in floating point.
    ssp_mdp = reduction.mdp if task.mdp.is_exact else reduction.mdp.convert_to_float()
    initial_values = task.initial_values
    if initial_values is not None:
        initial_values = reduction.project_values(initial_values)
    reduced_task = replace(task, mdp=ssp_mdp, initial_values=initial_values)
    solution = _solve_reduced_task(reduced_task, reduction.stop_mask)
    certificate = _lift_certificate(task, reduction, solution.certificate)
    values, errors = certificate.values, certificate.errors
    if (component_mask := reduction.find_zero_gain_component(values < -errors)) is not None:
        raise messages.create_zero_gain_error(task, component_mask)
    if (component_mask := reduction.find_zero_gain_component(values < errors)) is not None:
        raise IndeterminateSignError(component_mask)
    if notes := tuple(generate_infinite_value_warnings(task, reduction)):
        certificate = replace(certificate, selected_choices=_break_infinite_ties(task, certificate))
    return replace(solution, certificate=certificate, notes=notes)


def _break_infinite_ties(task: Task, certificate: Certificate) -> Indices:
    """Return the policy of `certificate`, with first ties where they attain an infinite value."""
    mdp, selected_choices = task.mdp, certificate.selected_choices
    infinite_mask = ~mdp.arithmetic.is_finite(certificate.values)
    first_ties = select_first_choices(
        mdp, certificate.greedy_mask & infinite_mask[mdp.state_of_choice]
    )
    if (first_ties == selected_choices)[infinite_mask].all():
        return selected_choices
    choice_mask = make_choice_mask(mdp, first_ties)
    chain_task = task.transform_mdp(partial(restrict_choices, choice_mask=choice_mask))
    with suppress(NoAnswerError):
        if reduction := reduce_task(chain_task):
            values = reduction.infinite_values[reduction.zero_reward_quotient.state_map]
            return np.where(
                infinite_mask & (values == certificate.values), first_ties, selected_choices
            )
    return selected_choices


def generate_infinite_value_warnings(task: Task, reduction: Reduction) -> Iterator[Diagnostic]:
    mdp, state_map = reduction.zero_reward_quotient.mdp, reduction.zero_reward_quotient.state_map
    for value in (np.inf, -np.inf):
        if (state_mask := reduction.infinite_values == value).any():
            recurrent_mask = find_nearest_recurrent_class(
                mdp, reduction.infinite_choices, int(np.argmax(state_mask)), state_mask
            )
            yield messages.create_infinite_value_warning(
                task, value, state_mask[state_map], recurrent_mask[state_map]
            )


def _reduce_exact_mdp(task: Task, indeterminate_mask: Mask) -> Reduction:
    try:
        return reduce_to_ssp(task.build_exact_mdp(), can_stop=not task.requires_termination)
    except NoAnswerError as cause:
        raise messages.create_indeterminate_gain_error(task, indeterminate_mask, cause) from None


def _lift_certificate(
    task: Task, reduction: Reduction, reduced_certificate: Certificate
) -> Certificate:
    mdp = task.mdp
    state_map = reduction.state_map
    values = reduction.lift_values(reduced_certificate.values)
    errors = reduced_certificate.errors[state_map]
    tolerances = reduced_certificate.tolerances[state_map]
    if not mdp.is_exact and reduction.potential.any():
        potential = reduction.potential.astype(float)[reduction.zero_reward_quotient.state_map]
        magnitudes = np.abs(potential) + np.abs(reduced_certificate.values[state_map])
        errors += 2 * mdp.arithmetic.epsilon * magnitudes
        tolerances = np.maximum(tolerances, task.compute_tolerances(potential))
    selected_choices = reduction.lift_policy(
        reduced_certificate.selected_choices, reduced_certificate.selectable_mask
    )
    return _complete_certificate(mdp, values, selected_choices, errors, tolerances)


def _complete_certificate(
    mdp: SparseMDP, values: Numbers, selected_choices: Indices, errors: Vector, tolerances: Vector
) -> Certificate:
    q = compute_extended_action_values(mdp, values, 1)
    greedy_mask = find_greedy_choices(mdp, q, values, errors)
    return Certificate(values, q, selected_choices, greedy_mask, errors, tolerances)
