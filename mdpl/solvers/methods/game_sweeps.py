"""Estimates the values of a game by Gauss-Seidel sweeps on each strongly connected component."""

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import expand_distributions, has_heavy_sharing
from mdpl.graph.components import decompose
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.linalg.sparse import CSRMatrix, dot_row, to_kernel_indices
from mdpl.support.jit import PassKernel

MAX_SWEEPS = 200  # per component; strategy iteration finishes a slowly converging one
MIN_CHANGE = 1e-13  # relative to the largest value of the component


def estimate_game_values(mdp: SparseMDP, opponent_mask: Mask, gamma: float) -> Vector:
    """Estimate the values of the game in which `opponent_mask` minimizes, with no error bound."""
    values = np.zeros(mdp.state_count)
    if mdp.is_factored or has_heavy_sharing(mdp):
        return values
    components, mdp = decompose(mdp), expand_distributions(mdp)
    order, offsets, choice_offsets, indptr, successors = to_kernel_indices(
        components.order, components.offsets, mdp.choice_offsets, mdp.entry_offsets, mdp.successors
    )
    sweep_count = MAX_SWEEPS if components.max_component_size > 1 else 2
    _sweep_components.select_implementation(sweep_count * mdp.entry_count)(
        (order, offsets),
        (choice_offsets, mdp.choice_rewards, opponent_mask),
        CSRMatrix(indptr, successors, mdp.probabilities),
        gamma,
        values,
    )
    return values


@PassKernel
def _sweep_components(
    components: tuple[Indices, Indices],
    choices: tuple[Indices, Vector, Mask],
    matrix: CSRMatrix,
    gamma: float,
    values: Vector,
) -> None:
    (order, offsets), (choice_offsets, rewards, opponent_mask) = components, choices
    for component in range(len(offsets) - 1):
        for _ in range(MAX_SWEEPS):
            max_change = max_value = 0.0
            for index in range(offsets[component], offsets[component + 1]):
                state, value = order[index], 0.0
                for choice in range(choice_offsets[state], choice_offsets[state + 1]):
                    q = rewards[choice] + gamma * dot_row(matrix, choice, values)
                    if choice == choice_offsets[state] or (q < value) == opponent_mask[state]:
                        value = q
                max_change = max(max_change, abs(value - values[state]))
                values[state], max_value = value, max(max_value, abs(value))
            if max_change <= MIN_CHANGE * max_value:
                break
