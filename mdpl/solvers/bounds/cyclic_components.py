"""The values and error bounds of an SCC of several states at γ = 1, as functions for kernels.

The errors solve a second problem on the same block, whose rewards are the error that each choice
adds. Both solutions are only estimates until `verify_errors` has checked them on the model itself.
"""

import math

import numpy as np

from mdpl.linalg.arrays import Indices
from mdpl.linalg.sparse import dot_row
from mdpl.solvers.bounds.state_bounds import (
    EPSILON,
    MIN_ERROR,
    Output,
    Precision,
    bound_choice,
    bound_row_error,
    certify_state,
)
from mdpl.solvers.methods.auto.component_block import (
    UNSOLVED,
    Block,
    Input,
    prefetch_rows,
    solve_block,
)

MARGIN_RTOL = 2.0**-20  # of the inherited error, which thus hardly grows along a chain of SCCs
TIE_MARGIN_FACTOR = 8  # a choice within this many margins of the best remains selectable
MAX_VERIFICATION_SWEEPS = 4


def solve_with_errors(
    mdp: Input,
    precision: Precision,
    states: Indices,
    can_eliminate: bool,
    block: Block,
    output: Output,
) -> tuple[int, int]:
    """Solve `block` for the values of `states`, and then for their errors, neither verified yet.

    Return the sweep count of the values, or `UNSOLVED`, and their evaluation count.
    """
    state_count, iteration_counts = len(states), (0, 0)
    for index in range(state_count):
        block.max_residuals[index] = MIN_ERROR
    for is_error in False, True:  # a loop, so that `solve_block` is compiled once
        if is_error:
            _load_error_problem(mdp, precision, states, block, output)
            if _scale_values_to_errors(mdp, precision, state_count, block):
                break
        relative_residual = 0.0 if is_error else mdp.relative_residual
        sweep_count, evaluation_count = solve_block(
            block,
            state_count,
            relative_residual,
            mdp.max_scale,
            can_eliminate,
            iteration_counts[1] > 0,
        )
        if sweep_count == UNSOLVED:
            return UNSOLVED, 0
        if not is_error:
            iteration_counts = sweep_count, evaluation_count
            for index in range(state_count):
                output.values[states[index]] = block.values[index]
    for index in range(state_count):
        output.errors[states[index]] = max(block.values[index], 0.0)
    return iteration_counts


def _load_error_problem(
    mdp: Input, precision: Precision, states: Indices, block: Block, output: Output
) -> None:
    """Replace the rewards of `block` by the error that each choice adds, plus a margin.

    The margin lets an approximate solution pass verification. A residual can be near 0 by chance,
    so the largest relative one applies to all `states`.
    """
    values, relative_residual = block.values, 0.0
    for index in range(len(states)):
        scale = min(abs(values[index]), mdp.max_scale)
        if abs(block.changes[index]) > relative_residual * scale:
            relative_residual = min(abs(block.changes[index]) / scale, mdp.relative_residual)
    for index in range(len(states)):
        first_row, last_row = block.choice_offsets[index], block.choice_offsets[index + 1]
        margin = relative_residual * min(abs(values[index]), mdp.max_scale)
        margin += EPSILON * abs(values[index]) + (0.0 if precision.can_stop else MIN_ERROR)
        selected_error = 0.0
        for row in range(first_row, last_row):
            if block.copied_mask[row] and not len(precision.reward_errors):
                value, error = _bound_copied_choice(block, precision, row)
            elif block.rewards[row] > -math.inf:
                first_choice = np.int64(mdp.choice_offsets[states[index]])
                choice = int(first_choice + np.int64(row - first_row))
                value, error, _ = bound_choice(mdp, precision, states[index], choice, output)
            else:
                continue
            advantage = value - values[index]
            is_selected = row == block.selected_choices[index]
            is_tie = is_selected or advantage >= -TIE_MARGIN_FACTOR * margin - 2 * error
            block.rewards[row] = (abs(advantage) if is_tie else advantage) + error
            selected_error = block.rewards[row] if is_selected else selected_error
        margin += MARGIN_RTOL * selected_error
        for row in range(first_row, last_row):
            block.rewards[row] += margin
        block.max_residuals[index] = margin / 2


def _bound_copied_choice(block: Block, precision: Precision, row: int) -> tuple[float, float]:
    """Predict the value and error of `bound_choice` from `block`, which is faster to read."""
    (indptr, successors, probabilities), value = block.transitions, block.rewards[row]
    magnitude = unweighted_sum = abs(value)
    for entry in range(indptr[row], indptr[row + 1]):
        value += probabilities[entry] * block.values[successors[entry]]
        magnitude += probabilities[entry] * abs(block.values[successors[entry]])
        unweighted_sum += abs(block.values[successors[entry]])
    error = bound_row_error(indptr, precision, row) * magnitude
    return value, error + (MIN_ERROR if unweighted_sum else 0.0)


def _scale_values_to_errors(
    mdp: Input, precision: Precision, state_count: int, block: Block
) -> bool:
    """Scale `block.values` to an upper bound on its error problem, or clear them and return False.

    A small factor exists if the magnitudes decrease in every step, as they do if each has a cost.
    """
    values, min_factor, max_factor = block.values, 0.0, math.inf
    for state in range(state_count):
        values[state] = abs(values[state])
    for state in range(state_count):
        relative_scale = min(mdp.max_scale / values[state], 1)
        max_factor = min(max_factor, precision.max_relative_error * relative_scale)
        for choice in range(block.choice_offsets[state], block.choice_offsets[state + 1]):
            decrease = values[state] - dot_row(block.transitions, choice, values)
            if decrease > 0:
                min_factor = max(min_factor, block.rewards[choice] / decrease)
            elif block.rewards[choice] > 0:
                min_factor = math.inf
            elif decrease < 0:
                max_factor = min(max_factor, block.rewards[choice] / decrease)
        if not min_factor < max_factor:
            break
    for state in range(state_count):
        values[state] *= min_factor if min_factor < max_factor else 0.0
    return min_factor < max_factor


def verify_errors(
    mdp: Input, precision: Precision, states: Indices, block: Block, output: Output
) -> bool:
    """Increase the errors of the SCC `states` until each passes `certify_state`; else False."""
    for _ in range(MAX_VERIFICATION_SWEEPS):
        is_verified = True
        for index in range(len(states)):
            prefetch_rows(mdp, states, index)
            state = states[index]
            error = certify_state(mdp, precision, state, True, output)
            if not precision.can_stop:
                error += MIN_ERROR / 2  # a strict inequality proves that the policy is proper
            if not error <= output.errors[state]:
                output.errors[state], is_verified = error + block.max_residuals[index], False
            if not output.errors[state] < math.inf:
                return False
        if is_verified:
            return True
    return False
