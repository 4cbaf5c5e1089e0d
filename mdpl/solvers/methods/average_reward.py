"""Multichain policy iteration for the long-run average reward."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import make_choice_mask, restrict_choices, select_first_choices
from mdpl.graph.end_components import EndComponents, find_end_components
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers
from mdpl.linalg.linear_systems import COOMatrix
from mdpl.solvers.bellman.greedy import find_ties
from mdpl.solvers.bellman.rounding import bound_action_value_error
from mdpl.solvers.methods.evaluation_system import build_evaluation_matrix
from mdpl.support import progress


class GainBias(NamedTuple):
    """The gain g and the bias h of a policy: g = P g and g + h = r + P h."""

    gain: Numbers
    bias: Numbers  # has stationary mean 0 in each recurrent class


@dataclass(frozen=True, eq=False)
class ChoiceRanking:
    """Ranks the choices of each state by expected next gain, and then by q."""

    mdp: SparseMDP
    gain: Numbers
    bias: Numbers
    next_gain: Numbers  # P g
    q: Numbers  # r − g + P h
    gain_tolerance: float = 0  # gains that differ by at most this are tied, even without rounding

    def find_greedy_mask(self, error_factor: float, q_margin: float = 0) -> Mask:
        """Return the mask of greedy choices, with ties within `error_factor` rounding errors."""
        gain_error = bound_action_value_error(self.mdp, self.gain)
        bias_error = bound_action_value_error(self.mdp, self.bias)
        gain_margin = self.gain_tolerance + error_factor * gain_error
        q = np.where(find_ties(self.mdp, self.next_gain, gain_margin), self.q, -np.inf)
        return find_ties(self.mdp, q, max(error_factor * (gain_error + bias_error), q_margin))


def rank_choices(mdp: SparseMDP, gain_bias: GainBias, gain_tolerance: float = 0) -> ChoiceRanking:
    gain, bias = gain_bias
    q = mdp.compute_action_values(bias, 1) - gain[mdp.state_of_choice]
    return ChoiceRanking(mdp, gain, bias, mdp.compute_expectation(gain), q, gain_tolerance)


def run_multichain_policy_iteration(
    mdp: SparseMDP, selected_choices: Indices, gamma: Number = 1, gain_tolerance: float = 0
) -> Iterator[tuple[Indices, ChoiceRanking]]:
    """Yield each policy with its ranking, starting from `selected_choices`. The last is optimal."""
    policy_hashes: set[int] = set()
    while (policy_hash := hash(selected_choices.tobytes())) not in policy_hashes:
        policy_hashes.add(policy_hash)
        progress.report_progress("policy-iteration", len(policy_hashes))
        choice_mask = make_choice_mask(mdp, selected_choices)
        gain_bias = compute_gain_and_bias(restrict_choices(mdp, choice_mask), gamma)
        ranking = rank_choices(mdp, gain_bias, gain_tolerance)
        yield selected_choices, ranking
        retained_choices = select_first_choices(
            mdp, ranking.find_greedy_mask(error_factor=4) & choice_mask
        )
        greedy_choices = select_first_choices(mdp, ranking.find_greedy_mask(error_factor=1))
        selected_choices = np.where(retained_choices == NO_CHOICE, greedy_choices, retained_choices)


def compute_gain_and_bias(chain: SparseMDP, gamma: Number = 1) -> GainBias:
    """Solve the Markov reward process `chain`: first its recurrent states, then its transient ones.

    A `gamma` just below 1 bounds the bias of a nearly decomposable recurrent class.
    """
    gain, bias, rewards = (chain.arithmetic.zeros(chain.state_count) for _ in range(3))
    rewards[~chain.terminal_mask] = chain.choice_rewards
    classes = find_end_components(chain)
    recurrent_mask, transient_mask = classes.state_mask, ~classes.state_mask & ~chain.terminal_mask
    gain[recurrent_mask], bias[recurrent_mask] = _solve_recurrent_classes(
        chain, classes, rewards[recurrent_mask], gamma
    )

    solver = chain.arithmetic.create_solver(build_evaluation_matrix(chain, transient_mask))
    choice_mask, class_gains = transient_mask[chain.state_of_choice], gain[~transient_mask]
    if (class_gains == class_gains[0]).all():
        gain[transient_mask] = class_gains[0]
    else:
        gain[transient_mask] = solver.solve(chain.compute_expectation(gain)[choice_mask])
    next_bias = chain.compute_expectation(bias)[choice_mask]
    bias[transient_mask] = solver.solve(rewards[transient_mask] - gain[transient_mask] + next_bias)
    return GainBias(gain, bias)


def select_myopic_choices(mdp: SparseMDP) -> Indices:
    """Return the first choice with the maximum immediate reward in each state of `mdp`."""
    return select_first_choices(mdp, find_ties(mdp, mdp.choice_rewards, 0))


def _solve_recurrent_classes(
    chain: SparseMDP, classes: EndComponents, rewards: Numbers, gamma: Number
) -> GainBias:
    """Return the gain and bias of the recurrent `classes` of `chain`, by one linear system.

    The bias of each class's first state is fixed at 0, and its variable holds the class's gain.
    """
    arithmetic, component_ids = chain.arithmetic, classes.component_of_state[classes.state_mask]
    _, first_states, class_of_state = np.unique(
        component_ids, return_index=True, return_inverse=True
    )
    reference_states = first_states[class_of_state]
    rows, columns, data, state_count = build_evaluation_matrix(chain, classes.state_mask, gamma)
    entry_mask = reference_states[columns] != columns
    matrix = COOMatrix(
        rows=np.append(rows[entry_mask], np.arange(state_count)),
        columns=np.append(columns[entry_mask], reference_states),
        data=np.append(data[entry_mask], np.full(state_count, arithmetic.convert(1))),
        size=state_count,
    )
    solver = arithmetic.create_solver(matrix, pivoting=True)
    bias = solver.solve(rewards)
    gain = bias[reference_states]
    bias[first_states] = arithmetic.convert(0)
    mean_bias = solver.solve(bias)[reference_states]  # the gain of a class whose reward is `bias`
    return GainBias(gain, bias - mean_bias)
