"""A state order with successors first, so that one in-place sweep propagates along whole paths."""

import numpy as np
lazy from scipy.sparse import csr_array

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import derive_mdp, get_distribution_indices
from mdpl.linalg.arrays import Indices, Mask, compute_offsets
from mdpl.linalg.sparse import take_scaled_rows, view_unsigned
from mdpl.support.jit import Kernel


def compute_sweep_order(mdp: SparseMDP) -> Indices:
    """Return the states of `mdp` in backward search order from its sinks and its maximum reward.

    A state whose successors are all ordered comes next; otherwise the order is breadth-first. For
    an acyclic MDP, the result is a reverse topological order.
    """
    state_count, matrix = mdp.state_count, mdp.transition_matrix
    pattern = (np.ones(matrix.nnz, dtype=bool), matrix.indices, matrix.indptr[mdp.choice_offsets])
    graph = csr_array(pattern, shape=(state_count, state_count)).tocsc()
    graph.sum_duplicates()
    out_degree = np.bincount(graph.indices, minlength=state_count) - graph.diagonal()
    sinks = np.flatnonzero(out_degree == 0)
    best_choice = mdp.choice_rewards.argmax()
    max_reward_state = np.searchsorted(mdp.choice_offsets, [best_choice], "right") - 1
    order = np.empty(state_count, dtype=graph.indices.dtype)
    order[: len(sinks)] = sinks
    roots = np.concatenate([max_reward_state, np.arange(state_count)])
    indptr, predecessors = view_unsigned(graph.indptr), view_unsigned(graph.indices)
    queue, visited_mask = np.empty_like(order), out_degree == 0
    fill_order = _fill_order.select_implementation(matrix.nnz)
    fill_order(indptr, predecessors, out_degree, roots, len(sinks), order, queue, visited_mask)
    return order


def permute_states(mdp: SparseMDP, order: Indices) -> SparseMDP:
    """Return the MDP whose state i is state `order[i]` of `mdp`, with no shared distribution."""
    choice_counts = np.diff(mdp.choice_offsets)[order]
    choice_offsets = compute_offsets(choice_counts)
    choices = np.repeat(mdp.choice_offsets[order] - choice_offsets[:-1], choice_counts)
    choices += np.arange(len(choices), dtype=choices.dtype)
    rows = get_distribution_indices(mdp, choices)
    transitions = take_scaled_rows(mdp.distributions, rows, 1.0)
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    transitions = transitions._replace(indices=inverse_order.take(transitions.indices))
    return derive_mdp(mdp, choice_offsets, transitions, mdp.rewards.take_choices(choices))


@Kernel
def _fill_order(
    indptr: Indices,
    predecessors: Indices,
    out_degree: Indices,
    roots: Indices,
    ordered_count: int,
    order: Indices,
    queue: Indices,
    visited_mask: Mask,
) -> None:
    """Complete `order` by a topological sort on `predecessors` that breaks cycles breadth-first.

    `out_degree` counts each state's unordered successors, and is ≤ 0 once it is ordered.
    """
    head = tail = root_index = 0
    for index in range(len(order)):
        while index == ordered_count:
            if head < tail:
                state, head = queue[head], head + 1
            else:
                state, root_index = roots[root_index], root_index + 1
            if out_degree[state] > 0:
                out_degree[state], order[ordered_count] = 0, state
                ordered_count += 1
        state = order[index]
        for entry in range(indptr[state], indptr[state + 1]):
            predecessor = predecessors[entry]
            out_degree[predecessor] -= 1
            if out_degree[predecessor] == 0:
                order[ordered_count] = predecessor
                ordered_count += 1
            elif not visited_mask[predecessor]:
                visited_mask[predecessor], queue[tail] = True, predecessor
                tail += 1
