"""The kernel that solves SCCs in order, up to the first that exceeds its operation budget."""

import math
from typing import Any

import numpy as np

from mdpl.linalg.arrays import Indices, Vector
from mdpl.solvers.methods.auto.component_block import (
    UNSOLVED,
    Block,
    Input,
    load_block,
    prefetch_rows,
    solve_block,
)
from mdpl.support.jit import PassKernel


@PassKernel
def solve_acyclic_mdp(mdp: Input, order: Indices, values: Vector) -> None:
    """Solve `mdp` into `values`, in the topological `order` of its single-state SCCs.

    This kernel compiles much faster than `solve_components`.
    """
    for index in range(len(order)):
        prefetch_rows(mdp, order, index)
        values[order[index]] = _solve_state(mdp, order[index], values)


@PassKernel
def solve_components(
    mdp: Input,
    components: tuple[Indices, ...],
    first_component: int,
    values: Vector,
    max_residuals: Vector,
    block: Block,
) -> tuple[int, int, int]:
    """Solve the SCCs from `first_component` into `values`, stopping at the first `UNSOLVED` one.

    Return the index of that SCC, and the maximum sweep and evaluation counts of the solved ones.
    """
    order, offsets, inverse_order = components
    max_sweep_count, max_evaluation_count = 1, 0
    for component in range(first_component, len(offsets) - 1):
        start = offsets[component]
        # Unsigned would promote to float.
        component_size: Any = np.int64(offsets[component + 1] - start)
        if component_size == 1:
            prefetch_rows(mdp, order, start)
            values[order[start]] = _solve_state(mdp, order[start], values)
            continue
        states = order[start : offsets[component + 1]]
        load_block(mdp, states, inverse_order, values, -math.inf, block)
        for index in range(component_size):
            block.max_residuals[index] = max_residuals[states[index]]
        sweep_count, evaluation_count = solve_block(
            block, component_size, mdp.relative_residual, mdp.max_scale, True, False
        )
        for index in range(component_size):
            values[states[index]] = block.values[index]
        if sweep_count == UNSOLVED:
            return component, max_sweep_count, max_evaluation_count
        max_sweep_count = max(max_sweep_count, sweep_count)
        max_evaluation_count = max(max_evaluation_count, evaluation_count)
    return len(offsets) - 1, max_sweep_count, max_evaluation_count


def _solve_state(mdp: Input, state: int, values: Vector) -> float:
    """Return the value of a `state` whose only cycles are self-loops."""
    (indptr, successors, probabilities), gamma = mdp.transitions, mdp.gamma
    first_choice, last_choice = mdp.choice_offsets[state], mdp.choice_offsets[state + 1]
    best_value = -math.inf if first_choice < last_choice else 0.0
    for choice in range(first_choice, last_choice):
        successor_sum, other_probability, has_self_loop = 0.0, 0.0, False
        for entry in range(indptr[choice], indptr[choice + 1]):
            if successors[entry] == state:
                has_self_loop = True
            else:
                successor_sum += probabilities[entry] * values[successors[entry]]
                other_probability += probabilities[entry]
        value = mdp.rewards[choice] + gamma * successor_sum
        if has_self_loop:
            divisor = 1 - gamma + gamma * other_probability
            value = value / divisor if divisor > 0 else -math.inf
        if value > best_value:
            best_value = value
    return best_value
