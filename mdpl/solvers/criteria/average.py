"""The average-reward criterion, with a proved bound on the gain of every state."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.core.transforms import (
    get_source_states,
    has_multiple_choices,
    make_choice_mask,
    restrict_choices,
    select_first_choices,
    shape_rewards,
)
from mdpl.graph.end_components import EndComponents, find_end_components
from mdpl.graph.policies import lift_choices
from mdpl.linalg.arrays import Indices, Number, Vector
from mdpl.linalg.errors import PrecisionError
from mdpl.solvers import messages
from mdpl.solvers.bellman.greedy import TIE_ERROR_FACTOR, find_ties
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bellman.rounding import bound_action_value_error
from mdpl.solvers.bounds.gain_bounds import bound_gain_error, solve_component_selection
from mdpl.solvers.methods.average_reward import (
    ChoiceRanking,
    compute_gain_and_bias,
    rank_choices,
    run_multichain_policy_iteration,
    select_myopic_choices,
)
from mdpl.solvers.methods.vanishing_discount import (
    MIN_ESTIMATION_STATES,
    BiasEstimate,
    generate_bias_estimates,
    solve_gain_adjusted_problem,
)
from mdpl.solvers.task import Task

REPORTED_TIE_ERROR_FACTOR = 256  # a bias comes from a linear solve, which amplifies rounding error
MIN_WARM_START_GAMMA = 0.99999  # an estimate from a smaller discount is not used as a start
GAIN_TOLERANCE_FACTOR = 1e-4  # times the tolerance: smaller differences in gain are ties
MAX_BIAS_RATIO = 100  # a bias this many times its estimate is considered to have diverged
CERTIFICATION_INTERVAL, MAX_ITERATIONS = 10, 200  # of policy iteration in floating point


def solve_average_reward(task: Task) -> Solution:
    """Solve the average-reward `task` to an absolute tolerance, then a relative one if needed."""
    if task.mdp.is_exact:
        return _improve_and_certify_policy(task, _find_float_policy(task))
    reward_scale = float(np.abs(task.mdp.choice_rewards).max(initial=0))
    tolerance = task.tolerance * min(reward_scale, task.max_scale)
    solution = _solve_with_absolute_tolerance(replace(task, tolerance=tolerance))
    tolerances = _compute_tolerances(task, solution.certificate.values)
    if tolerances.min() < solution.certificate.error_bound <= tolerance:
        retry_solution = _solve_with_absolute_tolerance(
            replace(task, tolerance=float(tolerances.min()))
        )
        solution = _select_most_accurate_solution([solution, retry_solution])
    return replace(solution, certificate=replace(solution.certificate, tolerances=tolerances))


def _compute_tolerances(task: Task, gains: Vector) -> Vector:
    """Return the tolerance of each of `gains`, relative to its magnitude.

    A gain that is 0 or may result from cancellation uses the magnitude of the rewards instead.
    """
    rewards = task.mdp.choice_rewards
    scales = np.maximum(np.abs(gains), Problem(task.mdp, 1.0).cancellation_scale)
    return task.compute_tolerances(np.where(scales, scales, np.abs(rewards).max(initial=0)))


def _solve_with_absolute_tolerance(task: Task) -> Solution:
    """Solve the average-reward `task`, treating `task.tolerance` as an absolute tolerance."""
    mdp = task.mdp
    if mdp.state_count >= MIN_ESTIMATION_STATES and has_multiple_choices(mdp):
        components = find_end_components(mdp)
        if components.choice_mask.any():
            return _solve_from_estimates(task, components)
    return _improve_and_certify_policy(task, select_myopic_choices(mdp))


def _solve_from_estimates(task: Task, components: EndComponents) -> Solution:
    """Solve `task` by policy iteration, warm-started from discounted solutions as γ → 1."""
    solutions: list[Solution] = []
    for estimate in generate_bias_estimates(task.mdp, components):
        if estimate.gamma < MIN_WARM_START_GAMMA:
            continue
        selected_choices = estimate.selected_choices
        if not components.choice_mask.all():
            selected_choices = _extend_policy(task, components, estimate)
        with suppress(PrecisionError):
            solutions.append(_improve_and_certify_policy(task, selected_choices, estimate))
            if solutions[-1].certificate.error_bound <= task.tolerance:
                return solutions[-1]
        if (1 - estimate.gamma) * np.ptp(estimate.bias) <= task.tolerance / 2:
            break
    # The true bias may exceed float64 precision. A discount just below 1 bounds it.
    solutions.append(_improve_and_certify_policy(task, selected_choices, estimate, estimate.gamma))
    return _select_most_accurate_solution(solutions)


def _select_most_accurate_solution(solutions: list[Solution]) -> Solution:
    return min(solutions, key=lambda solution: solution.certificate.error_bound)


def _extend_policy(task: Task, components: EndComponents, estimate: BiasEstimate) -> Indices:
    """Extend the policy of `estimate` to all states, maximizing the gain and then the bias."""
    mdp = shape_rewards(task.mdp, estimate.bias)
    quotient, certificate = solve_component_selection(task, mdp, components)
    gain = certificate.values[quotient.state_map]
    choice_mask = find_ties(mdp, mdp.compute_expectation(gain), _compute_gain_tolerance(task))
    choice_mask |= components.choice_mask
    choice_mask |= make_choice_mask(mdp, quotient.lift_policy(certificate.selected_choices))
    # A component with no remaining exit keeps its policy, and is treated as terminal.
    exit_mask = get_source_states(mdp, choice_mask & ~components.choice_mask)
    closed_mask = components.state_mask & ~components.expand_to_components(exit_mask)
    choice_mask &= ~closed_mask[mdp.state_of_choice]
    if not choice_mask.any():
        return estimate.selected_choices
    restricted_mdp = restrict_choices(mdp, choice_mask)
    backup = solve_gain_adjusted_problem(restricted_mdp, estimate.gamma, gain, np.zeros(len(gain)))
    selected_choices = lift_choices(backup.selected_choices, choice_mask)
    return np.where(closed_mask, estimate.selected_choices, selected_choices)


def _compute_gain_tolerance(task: Task) -> float:
    """Return the gain difference below which policy iteration on `task` treats choices as tied.

    In a large model, improving on smaller differences takes too many iterations.
    """
    return GAIN_TOLERANCE_FACTOR * task.tolerance


def _find_float_policy(task: Task) -> Indices:
    """Solve `task` in floating point, and return an initial policy for exact policy iteration."""
    with suppress(PrecisionError):
        float_task = replace(task, mdp=task.mdp.convert_to_float())
        return solve_average_reward(float_task).certificate.selected_choices
    return select_myopic_choices(task.mdp)


def _improve_and_certify_policy(
    task: Task, initial_choices: Indices, estimate: BiasEstimate | None = None, gamma: Number = 1
) -> Solution:
    """Run multichain policy iteration from `initial_choices`, and bound the error of its gains."""
    mdp = task.mdp
    gain_tolerance = _compute_gain_tolerance(task) if estimate else 0
    estimated_bias = estimate.bias if estimate and gamma < 1 else None

    def certify_policy(iteration_count: int, choices: Indices, ranking: ChoiceRanking) -> Solution:
        choices, ranking = _break_ties(choices, ranking, gamma)
        greedy_mask = ranking.find_greedy_mask(REPORTED_TIE_ERROR_FACTOR)
        greedy_mask |= make_choice_mask(mdp, choices)
        certificate = Certificate.create_exact(ranking.gain, ranking.q, choices, greedy_mask)
        if not mdp.is_exact:
            error_bound = bound_gain_error(task, choices, ranking, estimated_bias)
            certificate = replace(certificate, errors=np.where(mdp.terminal_mask, 0, error_bound))
        notes = () if gamma == 1 else (messages.create_approximate_bias_warning(),)
        return Solution(certificate, "policy-iteration", iteration_count, notes, bias=ranking.bias)

    iterates = run_multichain_policy_iteration(mdp, initial_choices, gamma, gain_tolerance)
    for iteration_count, (choices, ranking) in enumerate(iterates, start=1):
        if estimate and gamma == 1 and _has_bias_diverged(ranking, estimate):
            raise PrecisionError(f"the bias exceeds {MAX_BIAS_RATIO} times its discounted estimate")
        # Rounding error can appear as an improvement in every iteration, so check the bound.
        if iteration_count % CERTIFICATION_INTERVAL == 0 and not mdp.is_exact:
            solution = certify_policy(iteration_count, choices, ranking)
            if (
                solution.certificate.error_bound <= task.tolerance
                or iteration_count >= MAX_ITERATIONS
            ):
                return solution
    return certify_policy(iteration_count, choices, ranking)


def _has_bias_diverged(ranking: ChoiceRanking, estimate: BiasEstimate) -> bool:
    span = np.ptp(estimate.bias) + np.abs(ranking.mdp.choice_rewards).max()
    bias = ranking.bias[estimate.selected_choices != NO_CHOICE]
    return not np.abs(bias).max(initial=0) <= MAX_BIAS_RATIO * span


def _break_ties(
    selected_choices: Indices, ranking: ChoiceRanking, gamma: Number
) -> tuple[Indices, ChoiceRanking]:
    """Return each state's first greedy choice in `ranking`, and the ranking of that policy.

    Return `selected_choices` and `ranking` if that policy loses gain or is not greedy for its own
    gain and bias.
    """
    mdp = ranking.mdp
    first_choices = select_first_choices(mdp, ranking.find_greedy_mask(TIE_ERROR_FACTOR))
    if np.array_equal(first_choices, selected_choices):
        return selected_choices, ranking
    choice_mask = make_choice_mask(mdp, first_choices)
    try:
        gain_bias = compute_gain_and_bias(restrict_choices(mdp, choice_mask), gamma)
    except PrecisionError:
        return selected_choices, ranking
    new_ranking = rank_choices(mdp, gain_bias, ranking.gain_tolerance)
    margin = TIE_ERROR_FACTOR * bound_action_value_error(mdp, ranking.bias)
    is_gain_preserved = (new_ranking.gain >= ranking.gain - margin).all()
    if is_gain_preserved and new_ranking.find_greedy_mask(TIE_ERROR_FACTOR)[choice_mask].all():
        return first_choices, new_ranking
    return selected_choices, ranking
