"""The entry point for the discounted, total-reward and average-reward criteria."""

from dataclasses import replace

import numpy as np

from mdpl.core.solution import Solution
from mdpl.core.transforms import has_multiple_choices
from mdpl.solvers.exact_fallback import solve_with_fallback
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.task import Task
from mdpl.support.errors import NoAnswerError
lazy from mdpl.graph.end_components import find_end_components
lazy from mdpl.solvers.criteria.relative_iteration import solve_by_relative_iteration


def solve_task(task: Task) -> Solution:
    """Return a certified optimal solution of `task`, whose objective has no horizon."""
    if task.objective.is_average:
        return _solve_common_gain(task) or _solve_zero_gain(task) or solve_with_fallback(task)
    return solve_with_fallback(task)


def _solve_common_gain(task: Task) -> Solution | None:
    """Solve the average-reward `task` if all states share one gain; else return None."""
    mdp = task.mdp
    if task.method != "auto" or mdp.is_exact or mdp.terminal_count or Structure(mdp).is_tiny:
        return None
    return solve_by_relative_iteration(task)


def _solve_zero_gain(task: Task) -> Solution | None:
    """Solve the average-reward `task` by total reward, if all gains are 0; else return None.

    If every optimal total reward is finite, every gain is 0 and those totals are a bias.
    """
    mdp, rewards = task.mdp, task.mdp.choice_rewards
    if not (has_multiple_choices(mdp) or mdp.is_factored):  # a Markov chain is solved directly
        return None
    if (rewards[find_end_components(mdp).choice_mask] > 0).any():
        return None
    try:
        solution = solve_task(task.to_total_reward())
    except NoAnswerError:
        return None
    total_rewards = solution.certificate.values
    if not mdp.arithmetic.is_finite(total_rewards).all():
        return None
    gains = mdp.arithmetic.zeros(mdp.state_count)
    zeros = np.zeros(mdp.state_count)
    certificate = replace(solution.certificate, values=gains, errors=zeros, tolerances=zeros)
    return replace(solution, certificate=certificate, bias=total_rewards)
