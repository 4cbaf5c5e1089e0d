"""The soft maximum of the entropy-regularized Bellman equation."""

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arithmetic import EXTRA_ULPS, FLOAT
from mdpl.linalg.arrays import Vector


def compute_soft_maximum(mdp: SparseMDP, q: Vector, temperature: float) -> tuple[Vector, Vector]:
    """Return T log Σ exp(`q` / T) per state for T = `temperature`, and the softmax policy."""
    best_values = mdp.max_by_state(q)
    with np.errstate(over="ignore"):
        weights = np.exp((q - best_values[mdp.state_of_choice]) / temperature)
    weight_sums = np.maximum(mdp.sum_by_state(weights), 1)
    policy = weights / weight_sums[mdp.state_of_choice]
    return best_values + temperature * np.log(weight_sums), policy


def enclose_soft_maximum(
    mdp: SparseMDP, q: Vector, q_errors: Vector, temperature: float
) -> tuple[Vector, Vector]:
    """Return lower and upper bounds on the soft maximum of `q` ± `q_errors` at `temperature`."""
    lower_bounds, upper_bounds = (
        compute_soft_maximum(mdp, q + sign * q_errors, temperature)[0] for sign in (-1, 1)
    )
    choice_counts = np.diff(mdp.choice_offsets)
    entropy_terms = np.where(choice_counts > 1, EXTRA_ULPS * (choice_counts + 1), 0)
    rounding_errors = FLOAT.epsilon * (
        2 * (np.abs(lower_bounds) + np.abs(upper_bounds)) + temperature * entropy_terms
    )
    return lower_bounds - rounding_errors, upper_bounds + rounding_errors
