"""The error bound of one state at γ = 1 from those of its successors, as functions for kernels.

If every state passes `certify_state`, then Tu ≤ u and l ≤ T_π l for u, l = v ± errors. Both are
strict unless all of their terms are 0, which excludes every recurrent class that changes a value.
"""

import math
from typing import NamedTuple

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.linalg.arithmetic import EXTRA_ULPS, FLOAT
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.solvers.methods.auto.component_block import Input

EPSILON = FLOAT.epsilon
MIN_ERROR = 1e-300  # of a sum that has a nonzero term; it covers underflow


class Precision(NamedTuple):
    reward_errors: Vector  # per choice, or empty if all are 0
    relative_error: float  # of the model
    can_stop: bool  # whether a policy may remain in a zero-reward end component
    # An error within this × clip(|v|, min_scale, max_scale) is accepted for an earlier tie, or for
    # a cheaper proof.
    max_relative_error: float
    min_scale: float


class Output(NamedTuple):
    """The arrays of a `Certificate`."""

    values: Vector
    errors: Vector
    q: Vector
    greedy_mask: Mask
    selectable_mask: Mask
    selected_choices: Indices
    buffer: Vector  # the results of `bound_choice` for each choice of one state


def bound_row_error(indptr: Indices, precision: Precision, choice: int) -> float:
    """Bound the relative error of an expectation under `choice`. γ = 1 adds no rounding."""
    term_count: float = indptr[choice + 1] - indptr[choice]
    return (term_count + EXTRA_ULPS / 2) * EPSILON + precision.relative_error


def bound_choice(
    mdp: Input, precision: Precision, state: int, choice: int, output: Output
) -> tuple[float, float, float]:
    """Return the value of repeating `choice` until it leaves `state`, and a bound on its error.

    Also return the probability of a self-loop, which is 1 only if there is no other successor, and
    write the other terms of q to `output`.
    """
    (indptr, successors, probabilities), reward = mdp.transitions, mdp.rewards[choice]
    error = precision.reward_errors[choice] if len(precision.reward_errors) else 0.0
    value, magnitude = reward, abs(reward)
    unweighted_sum = magnitude + error  # 0 only if every term is 0, since it cannot underflow
    loop_probability = exit_probability = 0.0
    for entry in range(indptr[choice], indptr[choice + 1]):
        successor, probability = successors[entry], probabilities[entry]
        if successor == state:
            loop_probability += probability
            continue
        successor_value, successor_error = output.values[successor], output.errors[successor]
        value += probability * successor_value
        magnitude += probability * abs(successor_value)
        error += probability * successor_error
        unweighted_sum += abs(successor_value) + successor_error
        exit_probability += probability
    output.q[choice] = value
    relative_error = bound_row_error(indptr, precision, choice)
    error += relative_error * (magnitude + error) + (MIN_ERROR if unweighted_sum else 0.0)
    if not loop_probability:
        return value, error, 0.0
    if exit_probability:
        error = (error + relative_error * abs(value)) * (1 + 2 * relative_error)
        loop_probability = min(loop_probability, 1 - EPSILON / 2)
        return value / exit_probability, error / exit_probability, loop_probability
    if not unweighted_sum:
        return 0.0 if precision.can_stop else -math.inf, 0.0, 1.0
    return -math.inf if value < -error else math.inf, 0.0, 1.0


def certify_state(
    mdp: Input, precision: Precision, state: int, is_cyclic: bool, output: Output
) -> float:
    """Write q, the ties and a choice of `state` to `output`, and return its error bound.

    Unless `is_cyclic`, the value is written too. If `is_cyclic`, a choice is selectable when its
    loss is within `output.errors[state]`. The result is inf if the value is not finite.
    """
    first_choice, last_choice = mdp.choice_offsets[state], mdp.choice_offsets[state + 1]
    if first_choice == last_choice:
        output.selected_choices[state] = NO_CHOICE
        return 0.0
    buffer, best_value, lower_bound = output.buffer, -math.inf, -math.inf
    for choice in range(first_choice, last_choice):
        value, error, loop_probability = bound_choice(mdp, precision, state, choice, output)
        row = choice - first_choice
        buffer[row, 0], buffer[row, 1], buffer[row, 2] = value, error, loop_probability
        best_value, lower_bound = max(best_value, value), max(lower_bound, value - error)
    if is_cyclic:
        state_value, max_loss = output.values[state], output.errors[state]
    else:
        output.values[state] = state_value = best_value
        max_loss = min(max(abs(best_value), precision.min_scale), mdp.max_scale)
        max_loss *= precision.max_relative_error
    if not abs(best_value) + abs(state_value) < math.inf:
        return math.inf
    state_error, is_selected = 0.0, False
    for choice in range(first_choice, last_choice):
        row = choice - first_choice
        value, error, loop_probability = buffer[row, 0], buffer[row, 1], buffer[row, 2]
        is_greedy = value + error >= lower_bound
        loss = state_value - value + error
        state_error = max(state_error, value - state_value + error)
        output.selectable_mask[choice] = is_greedy and (loss <= max_loss or value == best_value)
        if output.selectable_mask[choice]:
            state_error = max(state_error, loss)
            if not is_selected:
                output.selected_choices[state], is_selected = choice, True
        if loop_probability:
            is_greedy |= loop_probability == 1 and output.q[choice] == 0
            output.q[choice] += loop_probability * state_value
        output.greedy_mask[choice] = is_greedy
    return state_error * (1 + 2 * EPSILON)
