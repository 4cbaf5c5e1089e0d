"""Compares a policy with the optimum. Tied actions count as optimal."""

import numpy as np

from mdpl.core.solution import Solution
from mdpl.core.transforms import get_source_states, induce_markov_chain
from mdpl.graph.end_components import find_end_components
from mdpl.linalg.arrays import Mask, Numbers
from mdpl.solvers.task import Task


def compare_with_optimum(
    task: Task, policy_solution: Solution, optimal_solution: Solution
) -> tuple[Numbers, Mask]:
    """Return v* − vπ for `optimal_solution` and `policy_solution`, and a mask of its causes.

    The gap is 0 where it is within the error bounds.

    A masked state takes a provably suboptimal action, or only tied actions that keep it in a
    recurrent class where the optimal value is never attained.
    """
    mdp = optimal_solution.model.tensors if optimal_solution.model else task.mdp
    optimum, policy = optimal_solution.certificate, policy_solution.get_policy(mdp)
    threshold = optimum.policy_tolerances + optimum.errors + policy_solution.certificate.errors
    with np.errstate(invalid="ignore"):  # inf − inf is NaN, which does not exceed the threshold
        gap = optimum.values - policy_solution.certificate.values
        suboptimal_mask = gap > threshold
    support_mask = policy > 0
    mistake_mask = suboptimal_mask & get_source_states(mdp, support_mask & ~optimum.greedy_mask)
    unselected_mask = optimal_solution.get_policy(mdp) == 0
    deviation_mask = suboptimal_mask & get_source_states(mdp, support_mask & unselected_mask)
    if suboptimal_mask.any() and task.objective.criterion in ("total", "average"):
        classes = find_end_components(induce_markov_chain(mdp, policy))
        unexplained_mask = classes.state_mask & ~classes.expand_to_components(mistake_mask)
        infinite_mask = ~mdp.arithmetic.is_finite(optimum.values)
        mistake_mask |= deviation_mask & (unexplained_mask | infinite_mask)
    if not mistake_mask.any() and task.objective.horizon is None:  # near-ties that accumulate
        mistake_mask = deviation_mask
    return mdp.arithmetic.convert_array(np.where(suboptimal_mask, gap, 0)), mistake_mask
