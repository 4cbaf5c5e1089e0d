"""SCCs that are rewarded only on exit, and equally on every exit, as functions for kernels.

That reward is the value of every proper policy, however long its episodes are. This generalizes the
probability-0 and probability-1 states. A choice that surely exits with less is ignored, since the
SCC is strongly connected without it.
"""

import math

import numpy as np

from mdpl.linalg.arrays import Indices
from mdpl.solvers.bounds.state_bounds import (
    MIN_ERROR,
    Output,
    Precision,
    bound_choice,
    bound_row_error,
)
from mdpl.solvers.methods.auto.component_block import Block, Input

CONSTANT_RTOL = 1e-13  # by which the exits may differ
MAX_SEARCH_SWEEPS = 200  # each costs a fraction of a Bellman sweep


def find_constant_value(block: Block, state_count: int, can_stop: bool) -> float:
    """Return the common value of the `state_count` states of `block`, or NaN if values may differ.

    If `can_stop`, a policy may remain in `block` forever, with value 0.
    """
    choice_count, indptr = block.choice_offsets[state_count], block.transitions.indptr
    value, has_exit, has_zero_choice = 0.0, False, False
    for choice in range(choice_count):
        reward, probability = block.rewards[choice], block.exit_probabilities[choice]
        if indptr[choice] == indptr[choice + 1] and (reward == 0 or reward == -math.inf):
            has_zero_choice |= reward == 0
        elif probability and not has_exit:
            value, has_exit = reward / probability, True
        elif not abs(reward - value * probability) <= CONSTANT_RTOL * abs(reward):
            return math.nan
    if value < 0 and choice_count > state_count:  # a policy may avoid the cost
        is_constant = not (
            has_zero_choice or (can_stop and not is_transient(block, state_count, False))
        )
        return value if is_constant else math.nan
    return value if has_exit or can_stop else math.nan


def is_transient(block: Block, state_count: int, is_first_only: bool) -> bool:
    """Whether every policy leaves the `state_count` states of `block` almost surely.

    If `is_first_only`, only the policy that selects each state's first choice is tested.
    Sweeps in alternating directions mark the states that can leave. Once they have cost
    `MAX_SEARCH_SWEEPS`, the result is False.
    """
    (indptr, successors, _), exit_flags = block.transitions, block.changes
    for state in range(state_count):
        exit_flags[state] = 0
    unmarked_count, previous_count, is_backward = state_count, 0, False
    remaining_visit_count = MAX_SEARCH_SWEEPS * state_count
    while 0 < unmarked_count != previous_count and remaining_visit_count > 0:
        previous_count, remaining_visit_count = (
            unmarked_count,
            remaining_visit_count - unmarked_count - state_count // 8,
        )
        for index in range(state_count):
            state = state_count - 1 - index if is_backward else index
            can_leave = not exit_flags[state]
            for choice in range(block.choice_offsets[state], block.choice_offsets[state + 1]):
                if not can_leave:
                    break
                has_entries = indptr[choice] < indptr[choice + 1]
                can_leave = block.exit_probabilities[choice] > 0
                # Otherwise the exit is a self-loop, or is ignored for its reward of 0.
                can_leave &= has_entries or 0 < abs(block.rewards[choice]) < math.inf
                for entry in range(indptr[choice], indptr[choice + 1]):
                    can_leave |= exit_flags[successors[entry]] > 0
                if is_first_only:
                    break
            exit_flags[state] += can_leave
            unmarked_count -= can_leave
        is_backward = not is_backward
    return unmarked_count == 0


def certify_constant_component(
    mdp: Input, precision: Precision, states: Indices, value: float, block: Block, output: Output
) -> None:
    """Write `value` and its error to `output` for the SCC `states`, and select the first ties."""
    for state in states:
        output.values[state] = 0.0
    indptr, error, row = block.transitions.indptr, 0.0, 0
    for state in states:
        for choice in range(mdp.choice_offsets[state], mdp.choice_offsets[state + 1]):
            probability, q, is_greedy = block.exit_probabilities[row], value, True
            if probability or len(precision.reward_errors):
                reward, reward_error, loop_probability = bound_choice(
                    mdp, precision, state, choice, output
                )
                is_worse = reward == -math.inf or reward + reward_error <= 0 < value
                if is_worse and indptr[row] == indptr[row + 1]:
                    q = output.q[choice] + loop_probability * value
                    is_greedy = loop_probability == 1 and output.q[choice] == 0
                elif reward or reward_error or (value and probability):
                    relative_error = 2 * bound_row_error(mdp.transitions.indptr, precision, choice)
                    reward_error += abs(reward - value * probability) + MIN_ERROR
                    reward_error = reward_error / probability + relative_error * abs(value)
                    error = max(error, reward_error * (1 + relative_error))
            output.q[choice] = q
            output.greedy_mask[choice] = output.selectable_mask[choice] = is_greedy
            row += 1
    for state in states:
        first_tie = np.int64(mdp.choice_offsets[state])
        while not output.greedy_mask[first_tie]:
            first_tie += 1
        output.values[state], output.errors[state] = value, error
        output.selected_choices[state] = first_tie
