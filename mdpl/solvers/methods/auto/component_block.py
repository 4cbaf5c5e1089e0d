"""Solves a copy of one SCC, as functions that kernels call.

The SCC gets extrapolated Gauss-Seidel sweeps while their contraction rate predicts less work
than policy iteration with state elimination.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdpl.graph.components import Decomposition
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.linalg.elimination import (
    Factors,
    allocate_factors,
    factorize_chain,
    is_factorized,
    solve_factorized_chain,
)
from mdpl.linalg.sparse import CSRMatrix, dot_row
from mdpl.support.jit import compile_as

RATE_INTERVAL = 4  # sweeps between extrapolations, and measurements of the contraction rate
MAX_EXTRAPOLATION_ERROR = 0.25  # the predicted ratio of the squared residuals after and before
EVALUATION_COST = 12  # in sweeps of a single policy
MAX_CACHED_STATES = 30_000  # beyond this, elimination is bound by memory latency
ELIMINATION_SLOWDOWN = 4  # the time of one of its operations, relative to one of a sweep
TYPICAL_POLICY_COUNT = 4  # that policy iteration evaluates, while sweeps still change the policy
TYPICAL_SWEEP_COUNT = 32.0  # assumed for a Markov chain until its rate is measured
FALLBACK_COST = 96  # sweeps that the method for a large SCC typically costs
FALLBACK_OVERHEAD = 1_000_000  # operations that equal its overhead in Python
MAX_POLICY_ITERATIONS = 200
ROUNDING_RTOL = 2.0**-49  # a smaller relative difference is rounding error
PREFETCH_INTERVAL = 128  # states
UNSOLVED = -1


class Input(NamedTuple):
    choice_offsets: Indices
    transitions: CSRMatrix
    rewards: Vector
    gamma: float
    # A state converges within Block.max_residuals + relative_residual × min(|v|, max_scale).
    relative_residual: float
    max_scale: float
    checksum: Vector  # `prefetch_rows` writes here, so that its reads are not optimized away


class Block(NamedTuple):
    """One SCC, without self-loops. The discount is in `transitions`, and exits are in `rewards`."""

    choice_offsets: Indices
    transitions: CSRMatrix
    rewards: Vector
    exit_probabilities: Vector  # per choice, 1 minus the sum of its row of `transitions`
    copied_mask: Mask  # the choices that have neither an exit nor a self-loop
    max_residuals: Vector
    values: Vector
    changes: Vector  # of `values` in the last sweep
    previous_changes: Vector
    selected_choices: Indices
    factors: Factors  # of the last policy that was evaluated


def allocate_block(mdp: Input, decomposition: Decomposition) -> Block:
    """Allocate a `Block` for any SCC of `mdp` in `decomposition`."""
    state_count, entry_count = decomposition.max_component_size, decomposition.max_entry_count
    choice_count, dtype = min(entry_count, len(mdp.rewards)), mdp.choice_offsets.dtype
    return Block(
        np.zeros(state_count + 1, dtype),
        CSRMatrix(
            np.zeros(choice_count + 1, dtype), np.empty(entry_count, dtype), np.empty(entry_count)
        ),
        np.empty(choice_count),
        np.empty(choice_count),
        np.empty(choice_count, dtype=bool),
        np.empty(state_count),
        np.empty(state_count),
        np.empty(state_count),
        np.empty(state_count),
        np.empty(state_count, dtype),
        allocate_factors(state_count, entry_count),
    )


def _read_rows(mdp: Input, states: Indices, index: int) -> None:
    if index % PREFETCH_INTERVAL == 0:
        indptr, successors, probabilities = mdp.transitions
        last_choice, last_entry, checksum = len(mdp.rewards) - 1, len(successors) - 1, 0.0
        for state in states[index : index + PREFETCH_INTERVAL]:
            choice: Any = min(np.int64(mdp.choice_offsets[state]), last_choice)
            entry: Any = min(np.int64(indptr[choice]), last_entry)
            end_entry: Any = max(np.int64(indptr[mdp.choice_offsets[state + 1]]) - 1, 0)
            checksum += (
                mdp.rewards[choice]
                + probabilities[entry]
                + probabilities[end_entry]
                + successors[entry]
            )
        mdp.checksum[0] = checksum


@compile_as(_read_rows)
def prefetch_rows(mdp: Input, states: Indices, index: int) -> None:
    """Load into the CPU cache the rows of the next few `states`, if a batch starts at `index`.

    Depth-first order is scattered in memory. Cache misses overlap only in a loop with no branches.
    """


def load_block(
    mdp: Input,
    states: Indices,
    inverse_order: Indices,
    values: Vector,
    stop_value: float,
    block: Block,
) -> None:
    """Copy the SCC `states` into `block`, with exit `values` as rewards.

    A choice that only loops becomes an exit: of `stop_value` if its reward is 0, or else of −inf.
    """
    (indptr, successors, probabilities), gamma = mdp.transitions, mdp.gamma
    start, matrix = inverse_order[states[0]], block.transitions
    choice_count = entry_count = 0
    for index in range(len(states)):
        prefetch_rows(mdp, states, index)
        state = states[index]
        block.values[index], block.selected_choices[index] = values[state], choice_count
        for choice in range(mdp.choice_offsets[state], mdp.choice_offsets[state + 1]):
            reward, exit_probability, inner_probability = mdp.rewards[choice], 1 - gamma, 0.0
            first_entry, has_self_loop = entry_count, False
            for entry in range(indptr[choice], indptr[choice + 1]):
                successor, probability = successors[entry], gamma * probabilities[entry]
                if inverse_order[successor] < start:
                    reward += probability * values[successor]
                    exit_probability += probability
                elif successor == state:
                    has_self_loop = True
                else:
                    matrix.indices[entry_count] = inverse_order[successor] - start
                    matrix.data[entry_count] = probability
                    inner_probability += probability
                    entry_count += 1
            divisor = exit_probability + inner_probability
            if divisor == 0:
                reward, exit_probability = stop_value if reward == 0 else -math.inf, 1.0
            elif has_self_loop:
                reward, exit_probability = reward / divisor, exit_probability / divisor
                for entry in range(first_entry, entry_count):
                    matrix.data[entry] /= divisor
            block.rewards[choice_count] = reward
            block.exit_probabilities[choice_count] = exit_probability
            block.copied_mask[choice_count] = not (has_self_loop or exit_probability)
            choice_count += 1
            matrix.indptr[choice_count] = entry_count
        block.choice_offsets[index + 1] = choice_count


def solve_block(
    block: Block,
    state_count: int,
    relative_residual: float,
    max_scale: float,
    can_eliminate: bool,
    has_factors: bool,
) -> tuple[int, int]:
    """Solve `block` in place; return the sweep count (or `UNSOLVED`) and the evaluation count.

    If `has_factors` from a solve with other rewards, policy iteration resumes from that policy.
    """
    choice_count: Any = np.int64(block.choice_offsets[state_count])
    operation_count = choice_count + int(block.transitions.indptr[choice_count])
    evaluation_cost = EVALUATION_COST * (1 if state_count <= MAX_CACHED_STATES else 3)
    evaluation_cost = 2 + evaluation_cost * state_count // choice_count
    fallback_cost = FALLBACK_COST + FALLBACK_OVERHEAD // operation_count
    min_sweep_count = FALLBACK_OVERHEAD / 2 / operation_count  # before the fallback
    # The predicted numbers of sweeps to converge and of policies to evaluate.
    remaining_sweep_count = (
        math.inf if has_factors else TYPICAL_SWEEP_COUNT * (choice_count == state_count)
    )
    sweep_count, evaluation_count, policy_count = 0, 0, 1
    previous_ratio, failed_count, is_eliminating = math.inf, 0.0, has_factors
    while evaluation_count < MAX_POLICY_ITERATIONS:
        if can_eliminate and remaining_sweep_count > max(
            policy_count * evaluation_cost, failed_count
        ):
            max_operations = remaining_sweep_count * operation_count / ELIMINATION_SLOWDOWN
            is_eliminating = _evaluate_policy(block, state_count, is_eliminating, max_operations)
            evaluation_count += is_eliminating
            can_eliminate = is_eliminating or remaining_sweep_count <= fallback_cost
            failed_count = 0.0 if is_eliminating else min(4 * remaining_sweep_count, fallback_cost)
        elif remaining_sweep_count > fallback_cost and sweep_count > min_sweep_count:
            break
        # Sweeps in both directions propagate the improvements, for about half an evaluation's cost.
        for sweep_index in range(max(evaluation_cost // 2, 2) if is_eliminating else RATE_INTERVAL):
            if sweep_index == RATE_INTERVAL - 1:
                for state in range(state_count):
                    block.previous_changes[state] = block.changes[state]
            is_backward = is_eliminating and sweep_index == 0
            residual_ratio, has_changed = _sweep_block(
                block, state_count, relative_residual, max_scale, is_backward
            )
            sweep_count += 1
            if not residual_ratio > 1 or (is_backward and not has_changed):
                return sweep_count, evaluation_count
        if not is_eliminating:
            remaining_sweep_count = _predict_sweep_count(residual_ratio, previous_ratio)
            previous_ratio = residual_ratio
            policy_count = TYPICAL_POLICY_COUNT if has_changed else 1
            _extrapolate_values(block, state_count)
    return UNSOLVED, evaluation_count


def _predict_sweep_count(residual_ratio: float, previous_ratio: float) -> float:
    """Predict the sweeps until `residual_ratio` is 1, at its rate over the last `RATE_INTERVAL`."""
    if not previous_ratio / residual_ratio > 1:
        return math.inf
    return RATE_INTERVAL * math.log(residual_ratio) / math.log(previous_ratio / residual_ratio)


def _sweep_block(
    block: Block, state_count: int, relative_residual: float, max_scale: float, is_backward: bool
) -> tuple[float, bool]:
    """Apply a Gauss-Seidel sweep to `block`, in reverse state order if `is_backward`.

    Return the largest ratio of a value change to its target residual, and whether the policy
    changed.

    A state keeps a nearly tied choice, since rounding error could select very long episodes. It
    does not keep a tied exit, or values would spread by one state per iteration.
    """
    values, residual_ratio, has_changed = block.values, 0.0, False
    for index in range(state_count):
        state = state_count - 1 - index if is_backward else index
        selected_choice = best_choice = block.selected_choices[state]
        best_value = selected_value = -math.inf
        for choice in range(block.choice_offsets[state], block.choice_offsets[state + 1]):
            value = block.rewards[choice] + dot_row(block.transitions, choice, values)
            selected_value = value if choice == selected_choice else selected_value
            if value > best_value:
                best_value, best_choice = value, choice
        magnitude = abs(best_value)
        target_residual = block.max_residuals[state] + relative_residual * min(magnitude, max_scale)
        target_residual += ROUNDING_RTOL * magnitude
        if best_choice != selected_choice and (
            best_value - selected_value > target_residual / 2
            or block.exit_probabilities[selected_choice] == 1
        ):
            block.selected_choices[state], has_changed = best_choice, True
        block.changes[state] = change = best_value - values[state]
        values[state] = best_value
        if abs(change) > residual_ratio * target_residual:
            residual_ratio = abs(change) / target_residual
    return residual_ratio, has_changed


def _extrapolate_values(block: Block, state_count: int) -> None:
    """Move `block.values` to their limit if the last two changes are nearly proportional (Aitken).

    The changes are proportional if every cycle passes through a few states, as in a retry loop.
    """
    change_norm = difference_norm = product = 0.0
    for state in range(state_count):
        change = block.changes[state]
        difference = block.previous_changes[state] - change
        change_norm += change * change
        difference_norm += difference * difference
        product += change * difference
    factor = product / difference_norm
    if product > 0 and factor * product > (1 - MAX_EXTRAPOLATION_ERROR) * change_norm:
        for state in range(state_count):
            block.values[state] += factor * block.changes[state]


def _evaluate_policy(
    block: Block, state_count: int, has_factors: bool, max_operations: float
) -> bool:
    """Set `block.values` to those of its selected choices; False beyond `max_operations`."""
    rows, factors = block.selected_choices, block.factors
    if not (has_factors and is_factorized(rows, state_count, factors)) and not factorize_chain(
        block.transitions, block.exit_probabilities, rows, state_count, max_operations, factors
    ):
        return False
    solve_factorized_chain(block.rewards, state_count, factors, block.values)
    return True
