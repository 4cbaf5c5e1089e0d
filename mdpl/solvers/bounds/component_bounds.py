"""Solve and certify a problem at γ = 1 in one pass over its SCCs, successors first.

The pass needs no end-component analysis. An end component that would change a value makes it fail.
"""

import math
from typing import Any

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import flatten_distributions
from mdpl.graph.components import decompose
from mdpl.graph.policies import select_first_proper_choices
from mdpl.linalg.arrays import Indices, Mask
from mdpl.linalg.sparse import view_unsigned
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.bounds.constant_components import (
    certify_constant_component,
    find_constant_value,
    is_transient,
)
from mdpl.solvers.bounds.cyclic_components import solve_with_errors, verify_errors
from mdpl.solvers.bounds.state_bounds import Output, Precision, certify_state
from mdpl.solvers.methods.auto.component_block import (
    UNSOLVED,
    Block,
    Input,
    allocate_block,
    load_block,
    prefetch_rows,
)
from mdpl.solvers.methods.auto.structure import Structure
from mdpl.solvers.methods.auto.topological import (
    create_kernel_input,
    describe_method,
    estimate_operations,
    is_decomposable,
    is_elimination_feasible,
)
from mdpl.support.jit import PassKernel

MAX_SWEPT_RADIUS = 25  # steps; beyond it, sweeps alone rarely converge within their budget
ACCEPTED_TOLERANCE_FRACTION = 1 / 16  # the rest is for the errors that predecessors add


def solve_by_components(problem: Problem, can_stop: bool) -> Solution | None:
    """Return a certified solution of `problem`, or None if some SCC needs another method.

    `problem` need not satisfy the SSP conditions. Unless `can_stop`, policies must be proper.
    """
    mdp = problem.mdp
    if mdp.absolute_error or not _is_pass_preferred(mdp):
        return None
    flat_mdp, decomposition = flatten_distributions(mdp), decompose(mdp)
    state_count, choice_count = flat_mdp.state_count, flat_mdp.choice_count
    reward_errors = () if flat_mdp.reward_errors is None else flat_mdp.reward_errors
    precision = Precision(
        reward_errors=np.ascontiguousarray(reward_errors),
        relative_error=float(mdp.relative_error),
        can_stop=can_stop,
        max_relative_error=ACCEPTED_TOLERANCE_FRACTION * problem.tolerance,
        min_scale=problem.cancellation_scale,
    )
    output = Output(
        values=np.zeros(state_count),
        errors=np.zeros(state_count),
        q=np.empty(choice_count),
        greedy_mask=np.empty(choice_count, dtype=bool),
        selectable_mask=np.empty(choice_count, dtype=bool),
        selected_choices=np.empty(state_count, dtype=np.int64),
        buffer=np.empty((min(decomposition.max_entry_count, choice_count), 3)),
    )
    solve = _solve_cyclic_mdp if decomposition.back_edge_count else _solve_acyclic_mdp
    if (counts := solve(problem, flat_mdp, precision, output)) is None:
        return None
    states, choices = slice(mdp.state_count), slice(mdp.choice_count)
    values, selected_choices = output.values[states], output.selected_choices[states]
    tolerances = problem.compute_scales(values, selected_choices)
    tolerances *= problem.tolerance
    certificate = Certificate(
        values,
        output.q[choices],
        selected_choices,
        output.greedy_mask[choices],
        output.errors[states],
        tolerances,
        output.selectable_mask[choices],
    )
    return Solution(certificate, *describe_method(*counts))


def _is_pass_preferred(mdp: SparseMDP) -> bool:
    """Whether the pass is likely to succeed on `mdp`, and to be faster than NumPy and SciPy."""
    if is_decomposable(mdp):
        return True
    structure = Structure(mdp)
    if structure.is_small:
        return False
    return structure.geometry.radius <= MAX_SWEPT_RADIUS or is_elimination_feasible(mdp)


def _solve_acyclic_mdp(
    problem: Problem, flat_mdp: SparseMDP, precision: Precision, output: Output
) -> tuple[int, int] | None:
    decomposition = decompose(problem.mdp)
    kernel_input = create_kernel_input(problem, flat_mdp)
    certify = _certify_states.select_implementation(estimate_operations(flat_mdp, decomposition))
    is_certified = certify(kernel_input, precision, view_unsigned(decomposition.order), output)
    return (1, 0) if is_certified else None


def _solve_cyclic_mdp(
    problem: Problem, flat_mdp: SparseMDP, precision: Precision, output: Output
) -> tuple[int, int] | None:
    """Fill `output`, and return the maximum sweep and evaluation counts; None on failure."""
    mdp, decomposition = problem.mdp, decompose(problem.mdp)
    if problem.initial_values is not None:
        output.values[: mdp.state_count] = problem.initial_values
    # Stopping is never better than a choice of value 0 or more, and would hide an improvement.
    stop_value = 0.0 if precision.can_stop and problem.min_reward < 0 else -math.inf
    kernel_input = create_kernel_input(problem, flat_mdp)
    constant_mask = np.zeros(len(output.values), bool)
    certify = _certify_components.select_implementation(
        estimate_operations(flat_mdp, decomposition)
    )
    sweep_count, evaluation_count = certify(
        kernel_input,
        precision,
        decomposition.to_kernel_view(),
        stop_value,
        is_elimination_feasible(mdp),
        allocate_block(kernel_input, decomposition),
        output,
        constant_mask,
    )
    if sweep_count == UNSOLVED:
        return None
    if constant_mask.any():
        choices = select_first_proper_choices(flat_mdp, output.greedy_mask, ~constant_mask)
        np.copyto(output.selected_choices, choices, where=constant_mask)
    return sweep_count, evaluation_count


@PassKernel
def _certify_states(mdp: Input, precision: Precision, order: Indices, output: Output) -> bool:
    """Certify the single-state SCCs of `order`. This compiles much faster than the general pass."""
    for index in range(len(order)):
        if not _certify_singleton(mdp, precision, order, index, output):
            return False
    return True


def _certify_singleton(
    mdp: Input, precision: Precision, order: Indices, index: int, output: Output
) -> bool:
    """Certify the SCC of the single state `order[index]`; return whether its error is finite."""
    prefetch_rows(mdp, order, index)
    error = certify_state(mdp, precision, order[index], False, output)
    output.errors[order[index]] = error
    return error < math.inf


@PassKernel
def _certify_components(
    mdp: Input,
    precision: Precision,
    components: tuple[Indices, ...],
    stop_value: float,
    can_eliminate: bool,
    block: Block,
    output: Output,
    constant_mask: Mask,
) -> tuple[int, int]:
    """Fill `output` per SCC; return the maximum sweep (or `UNSOLVED`) and evaluation counts.

    The states whose selected choices the caller must still make proper are set in `constant_mask`.
    """
    order, offsets, inverse_order = components
    max_sweep_count, max_evaluation_count = 1, 0
    for component in range(len(offsets) - 1):
        start, stop = offsets[component], offsets[component + 1]
        component_size: Any = np.int64(stop - start)  # unsigned would promote to float
        if component_size == 1:
            if not _certify_singleton(mdp, precision, order, start, output):
                return UNSOLVED, 0
            continue
        states = order[start:stop]
        load_block(mdp, states, inverse_order, output.values, stop_value, block)
        value = find_constant_value(block, component_size, precision.can_stop)
        if math.isfinite(value):
            certify_constant_component(mdp, precision, states, value, block, output)
            must_leave = block.choice_offsets[component_size] > component_size and (
                value > 0 or not precision.can_stop
            )
            if must_leave and not is_transient(block, component_size, True):
                for state in states:
                    constant_mask[state] = True
            continue
        sweep_count, evaluation_count = solve_with_errors(
            mdp, precision, states, can_eliminate, block, output
        )
        if sweep_count == UNSOLVED or not verify_errors(mdp, precision, states, block, output):
            return UNSOLVED, 0
        max_sweep_count = max(max_sweep_count, sweep_count)
        max_evaluation_count = max(max_evaluation_count, evaluation_count)
    return max_sweep_count, max_evaluation_count
