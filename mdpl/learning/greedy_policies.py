"""The policies of learned tables. The last axis of each array has one entry per choice."""

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import Mask, Numbers, Vector

TIE_RTOL = 1e-12  # action values that differ only by rounding are tied


def find_greedy_choices(mdp: SparseMDP, q: Vector) -> Mask:
    """Return the mask of choices that maximize `q`; all choices of a state where `q` is NaN."""
    maxima = _reduce_by_state(np.maximum, mdp, q)
    with np.errstate(invalid="ignore"):
        greedy_mask: Mask = ~(q < maxima - TIE_RTOL * np.abs(maxima))
    return greedy_mask


def normalize_policy(mdp: SparseMDP, weights: Numbers) -> Vector:
    """Return the policy that is proportional to `weights`, such as a mask of greedy choices."""
    policy: Vector = weights / _reduce_by_state(np.add, mdp, weights.astype(float))
    return policy


def make_softmax_policy(mdp: SparseMDP, preferences: Vector) -> Vector:
    maxima = _reduce_by_state(np.maximum, mdp, preferences)
    with np.errstate(invalid="ignore"):
        return normalize_policy(mdp, np.exp(preferences - maxima))


def compute_soft_values(mdp: SparseMDP, q: Vector, epsilon: float) -> Vector:
    """Return the expectation of `q` in each state under the `epsilon`-greedy policy."""
    maxima, choice_counts = mdp.max_by_state(q), np.maximum(np.diff(mdp.choice_offsets), 1)
    return maxima + epsilon * (mdp.sum_by_state(q) / choice_counts - maxima) if epsilon else maxima


def _reduce_by_state(operation: np.ufunc, mdp: SparseMDP, numbers: Vector) -> Vector:
    """Return, for each choice, the reduction of `numbers` over the choices of its state."""
    choice_counts = np.diff(mdp.choice_offsets)
    state_results = operation.reduceat(numbers, mdp.choice_offsets[:-1][choice_counts > 0], axis=-1)
    return np.repeat(state_results, choice_counts[choice_counts > 0], axis=-1)
