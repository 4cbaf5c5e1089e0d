"""Policy evaluation: solve the Markov reward process that the policy induces."""

from collections.abc import Callable
from dataclasses import replace

from mdpl.core.solution import Solution
from mdpl.linalg.arrays import Numbers
from mdpl.solvers.bellman.greedy import compute_extended_action_values, find_greedy_choices
from mdpl.solvers.criteria.average import REPORTED_TIE_ERROR_FACTOR
from mdpl.solvers.infinite_horizon import solve_task
from mdpl.solvers.methods.average_reward import GainBias, rank_choices
from mdpl.solvers.task import Task


def evaluate_task(
    task: Task, policy: Numbers, build_exact_policy: Callable[[], Numbers]
) -> Solution:
    """Evaluate `policy`. `build_exact_policy` is called only if Fractions are needed."""
    mdp = task.mdp
    solution = solve_task(task.induce_chain(policy, build_exact_policy))
    values, errors = solution.certificate.values, solution.certificate.errors
    if solution.bias is not None:
        ranking = rank_choices(mdp, GainBias(values, solution.bias))
        q = ranking.q
        greedy_mask = ranking.find_greedy_mask(REPORTED_TIE_ERROR_FACTOR, 2 * solution.bias_error)
    else:
        q = compute_extended_action_values(mdp, values, task.objective.gamma)
        greedy_mask = find_greedy_choices(mdp, task.model.negate_opponent_values(q), values, errors)
    certificate = replace(solution.certificate, q=q, greedy_mask=greedy_mask)
    return replace(solution, certificate=certificate, policy=policy)
