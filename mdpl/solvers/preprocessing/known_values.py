"""Remove the states whose total reward graph search determines, if all rewards have one sign.

This generalizes the probability-0 and probability-1 states of a reachability problem. Such states
have only tied choices, among which a policy can take very long to terminate.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import get_source_states, restrict_choices
from mdpl.graph.components import decompose
from mdpl.graph.policies import lift_choices
from mdpl.graph.qualitative import find_almost_sure_states, find_probability_0, find_safe_states
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.solvers.bellman.rounding import bound_relative_error, bound_reward_errors
from mdpl.solvers.preprocessing.reduction import satisfies_ssp_conditions

MIN_COMPONENT_SIZE = 16  # a smaller SCC is solved as fast as it is searched
MAX_SEARCH_ITERATIONS = 4  # a random walk would take one per state
EXTREME_ERROR_FACTOR = 8  # the extreme value's relative error, in errors of one expectation


@dataclass(frozen=True, eq=False)
class KnownValues:
    mdp: SparseMDP  # the known states are terminal, and their values are part of the rewards
    choice_mask: Mask  # the original choices that `mdp` has
    state_mask: Mask
    values: Vector  # 0 outside `state_mask`
    relative_error: float  # of `values`
    selected_choices: Indices  # of the original MDP, valid in `state_mask`

    def lift_policy(self, selected_choices: Indices) -> Indices:
        lifted_choices = lift_choices(selected_choices, self.choice_mask)
        return np.where(self.state_mask, self.selected_choices, lifted_choices)


def remove_known_values(mdp: SparseMDP) -> KnownValues | None:
    """Make terminal the states of `mdp` whose value graph search determines; None if none exist."""
    rewards = mdp.choice_rewards
    if not _is_search_applicable(mdp) or rewards.min() < 0 < rewards.max():
        return None
    if rewards.min() < 0:
        unsafe_mask = np.zeros(mdp.state_count, dtype=bool)
        zero_value_states = find_safe_states(mdp, unsafe_mask, rewards == 0)
    else:
        rewarded_mask = get_source_states(mdp, rewards > 0)
        zero_value_states = find_probability_0(mdp, rewarded_mask, maximize=True)
    zero_mask = zero_value_states.state_mask & ~mdp.terminal_mask
    extreme_value, extreme_mask, extreme_choices = _find_extreme_states(mdp, zero_mask)
    if not (state_mask := zero_mask | extreme_mask).any():
        return None
    choice_mask = ~state_mask[mdp.state_of_choice]
    reduced_mdp = restrict_choices(mdp, choice_mask)
    values = np.where(extreme_mask, extreme_value, 0)
    relative_error = EXTREME_ERROR_FACTOR * bound_relative_error(mdp) if extreme_mask.any() else 0
    if relative_error:
        reduced_mdp = reduced_mdp.replace_rewards(reduced_mdp.compute_action_values(values, 1))
        reduced_mdp = replace(reduced_mdp, relative_error=2 * relative_error)
    choices = np.where(extreme_mask, extreme_choices, zero_value_states.select_choices())
    return KnownValues(reduced_mdp, choice_mask, state_mask, values, relative_error, choices)


def _is_search_applicable(mdp: SparseMDP) -> bool:
    """Whether graph search may remove end components of `mdp`, or determine every value."""
    if mdp.is_exact or mdp.absolute_error or np.any(bound_reward_errors(mdp)):
        return False
    if decompose(mdp).max_component_size < MIN_COMPONENT_SIZE or mdp.choice_rewards.all():
        return False
    exit_ratios = _compute_exit_ratios(mdp)[1]
    is_constant = len(exit_ratios) and np.ptp(exit_ratios) <= bound_relative_error(mdp) * abs(
        exit_ratios[0]
    )
    return bool(is_constant) or not satisfies_ssp_conditions(mdp)


def _compute_exit_ratios(mdp: SparseMDP) -> tuple[Indices, Vector]:
    """Return the choices of `mdp` that can terminate, and their reward / exit probability.

    Both are empty unless these choices have every nonzero reward.
    """
    exit_probabilities = mdp.compute_expectation(mdp.terminal_mask.astype(float))
    choices = np.flatnonzero(exit_probabilities > 0)
    exit_ratios = mdp.choice_rewards[choices] / exit_probabilities[choices]
    if 0 < np.count_nonzero(exit_ratios) == np.count_nonzero(mdp.choice_rewards != 0):
        return choices, exit_ratios
    return choices[:0], exit_ratios[:0]


def _find_extreme_states(mdp: SparseMDP, zero_mask: Mask) -> tuple[float, Mask, Indices]:
    """Return the extreme exit ratio of `mdp`, the mask of states with that value, and a policy.

    A value is a weighted mean of exit ratios, so it is extreme if only extreme ones are used.
    """
    (exit_choices, exit_ratios), any_choices = _compute_exit_ratios(mdp), mdp.choice_offsets[:-1]
    if not len(exit_ratios):
        return 0.0, np.zeros_like(zero_mask), any_choices
    extreme_value = float(exit_ratios[np.abs(exit_ratios).argmax()])
    non_extreme_mask = np.zeros(mdp.choice_count, dtype=bool)
    non_extreme_mask[exit_choices] = exit_ratios / extreme_value < 1 - 4 * bound_relative_error(mdp)
    if extreme_value < 0:
        escape_mask = zero_mask | get_source_states(mdp, non_extreme_mask)
        state_mask = find_probability_0(mdp, escape_mask, maximize=True).state_mask
        return extreme_value, state_mask & ~mdp.terminal_mask, any_choices
    result = find_almost_sure_states(
        mdp, mdp.terminal_mask, ~non_extreme_mask, MAX_SEARCH_ITERATIONS
    )
    state_mask = result.state_mask & ~mdp.terminal_mask
    return extreme_value, state_mask, result.select_choices() if state_mask.any() else any_choices
