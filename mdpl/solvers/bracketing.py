"""Solves a model that has no exact form by bracketing it between two rational ones.

By the Markov chain tree theorem, a policy's expected visits to each of n states are ratios of sums
of products of at most n probabilities. A relative error ε in the probabilities therefore acts like
a relative error of O(n ε) in the rewards, however long the episodes are.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.linalg.arithmetic import FLOAT, RATIONAL
from mdpl.linalg.arrays import Numbers, reduce_segments
from mdpl.solvers.bellman.rounding import (
    bound_relative_error,
    bound_reward_errors,
    compute_finite_norm,
)
from mdpl.solvers.task import Task
from mdpl.support.errors import NoAnswerError

# Per state: 2 for normalizing a row, 2 for a ratio, 2 for the two ratios of a gain, and a margin.
ERROR_FACTOR = 10


def solve_by_bracketing(task: Task, solve: Callable[[Task], Solution]) -> Solution | None:
    """Return a solution from `solve` of the two rational tasks, or None if they give no bound."""
    mdp = task.mdp
    if mdp.absolute_error * _bound_episode_length(mdp) > FLOAT.epsilon:
        return None
    relative_error = ERROR_FACTOR * (mdp.state_count + 1) * bound_relative_error(mdp)
    margins = relative_error * np.abs(mdp.choice_rewards) + 2 * bound_reward_errors(mdp)
    rewards, margins = RATIONAL.convert_array(mdp.choice_rewards), RATIONAL.convert_array(margins)
    try:
        lower_solution, upper_solution = (
            solve(replace(task, mdp=_create_rational_mdp(mdp, rewards + sign * margins)))
            for sign in (-1, 1)
        )
        (lower_values, lower_q), (upper_values, upper_q) = (
            map(FLOAT.convert_array, (solution.certificate.values, solution.certificate.q))
            for solution in (lower_solution, upper_solution)
        )
        bias = None if lower_solution.bias is None else FLOAT.convert_array(lower_solution.bias)
    except NoAnswerError, OverflowError:
        return None
    is_finite = np.isfinite(lower_values) & np.isfinite(upper_values)
    if (lower_values != upper_values)[~is_finite].any():
        return None
    errors = np.subtract(
        upper_values, lower_values, out=np.zeros_like(lower_values), where=is_finite
    )
    errors += 4 * FLOAT.epsilon * np.where(is_finite, np.abs(lower_values), 0)
    errors += 2 * FLOAT.epsilon * compute_finite_norm(lower_values) * (mdp.absolute_error > 0)
    greedy_mask = lower_solution.certificate.greedy_mask | upper_solution.certificate.greedy_mask
    if bias is None:
        greedy_mask |= upper_q >= lower_values[mdp.state_of_choice]
    selected_choices = lower_solution.certificate.selected_choices
    tolerances = task.compute_tolerances(lower_values)
    certificate = Certificate(
        lower_values, lower_q, selected_choices, greedy_mask, errors, tolerances
    )
    return replace(lower_solution, certificate=certificate, bias=bias)


def _bound_episode_length(mdp: SparseMDP) -> float:
    """Bound the expected steps in `mdp` before a terminal state or recurrent class is reached."""
    minima = reduce_segments(np.minimum, mdp.probabilities, mdp.entry_offsets)
    if mdp.distribution_of_choice is not None:
        minima = minima[mdp.distribution_of_choice]
    path_probability = np.prod(-mdp.max_by_state(-minima), where=~mdp.terminal_mask)
    return mdp.state_count / max(float(path_probability), 1e-300)


def _create_rational_mdp(mdp: SparseMDP, rewards: Numbers) -> SparseMDP:
    matrix, weights = mdp.distributions, RATIONAL.convert_array(mdp.probabilities)
    row_sums = reduce_segments(np.add, weights, matrix.indptr)
    matrix = matrix._replace(data=weights / row_sums.repeat(matrix.row_lengths))
    return SparseMDP(mdp.choice_offsets, matrix, RewardModel(rewards), mdp.distribution_of_choice)
