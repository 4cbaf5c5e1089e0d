"""The radius and the separator size of a model, extrapolated from a few neighborhoods.

In dimension d, the number of states within r steps is proportional to r to the power d. An expander
behaves like a graph of a high dimension.
"""

from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import NO_INDICES, Indices, Mask
from mdpl.linalg.sparse import to_kernel_indices
from mdpl.support.jit import VectorizedKernel

MAX_OPERATIONS = 20_000  # after these, the search ends with its current level
MAX_EXPLORED_FRACTION = 0.25  # of the states; beyond it, the neighborhoods overlap


class Geometry(NamedTuple):
    radius: float  # the estimated eccentricity of a typical state, in transitions
    separator_size: float  # the vertex count of a separator, which predicts LU fill-in


def estimate_geometry(mdp: SparseMDP, seed_states: Indices) -> Geometry:
    """Estimate the geometry of the unfactored `mdp` by breadth-first search from `seed_states`."""
    state_count, rows = mdp.state_count, mdp.distribution_of_choice
    reached_mask = np.zeros(state_count, dtype=bool)
    queue = np.empty(state_count, dtype=np.int64)
    reached_mask[seed_states] = True
    seed_count = len(seed_states := np.flatnonzero(reached_mask))
    queue[:seed_count] = seed_states
    graph = to_kernel_indices(
        mdp.choice_offsets, NO_INDICES if rows is None else rows, mdp.entry_offsets, mdp.successors
    )
    search = _search_neighborhoods.select_implementation(0)
    depth, frontier_size, reached_count = search(graph, reached_mask, queue, seed_count)
    dimension = max((depth + 0.5) * frontier_size / reached_count, 1)
    radius = depth * (seed_count * state_count / reached_count) ** (1 / dimension)
    return Geometry(radius, min(dimension * state_count / radius, state_count))


@VectorizedKernel
def _search_neighborhoods(
    graph: tuple[Indices, ...], reached_mask: Mask, queue: Indices, tail: int
) -> tuple[int, int, int]:
    """Search `graph` from `queue[:tail]`; return the depth, and the last level's and total size."""
    choice_offsets, distribution_of_choice, indptr, successors = graph
    head = depth = operation_count = 0
    max_tail = tail + MAX_EXPLORED_FRACTION * len(queue)
    while head < tail <= max_tail and operation_count < MAX_OPERATIONS:
        level_stop = tail
        for index in range(head, level_stop):
            for choice in range(choice_offsets[queue[index]], choice_offsets[queue[index] + 1]):
                row = distribution_of_choice[choice] if len(distribution_of_choice) else choice
                for entry in range(indptr[row], indptr[row + 1]):
                    operation_count += 1
                    if not reached_mask[successors[entry]]:
                        reached_mask[successors[entry]], queue[tail] = True, successors[entry]
                        tail += 1
        head, depth = level_stop, depth + 1
    return depth, tail - head, tail
