"""Seeded random problems of several topologies, and an independent dense reference solver."""

import numpy as np
from scipy.optimize import linprog

from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.linalg.sparse import CSRMatrix
from mdpl.solvers.bellman.problem import Problem

# Each function samples one successor for each of `states`, in a model of `state_count` states.
TOPOLOGIES = {
    "expander": lambda rng, states, state_count: rng.integers(state_count, size=len(states)),
    "path": lambda rng, states, state_count: (states + rng.integers(-1, 2, len(states))).clip(
        0, state_count - 1
    ),
    "cycle": lambda rng, states, state_count: (
        (states + rng.integers(0, 2, len(states))) % state_count
    ),
    "grid": lambda rng, states, state_count: (
        (states + rng.choice([-8, -1, 1, 8], len(states))) % state_count
    ),
    "acyclic": lambda rng, states, state_count: (states * rng.random(len(states))).astype(int),
}


def create_mdp(
    choice_offsets, rewards, indptr, successors, probabilities, distribution_of_choice=None
):
    """Return a `SparseMDP` from CSR arrays. `distribution_of_choice` maps choices to rows."""
    distributions = CSRMatrix(np.int32(indptr), np.int32(successors), np.asarray(probabilities))
    distribution_of_choice = (
        None if distribution_of_choice is None else np.int32(distribution_of_choice)
    )
    return SparseMDP(
        np.int32(choice_offsets),
        distributions,
        RewardModel(np.asarray(rewards)),
        distribution_of_choice,
    )


def generate_problem(seed, topology, gamma, state_count=60, tolerance=1e-6):
    """Return a random `Problem` with `topology`, duplicate successors, self-loops and ties.

    If `gamma` is 1, every reward is negative.
    """
    rng = np.random.default_rng(seed)
    action_counts = rng.integers(1, rng.choice([2, 4, 40]), state_count)
    if gamma == 1 or rng.random() < 0.5:
        action_counts[0] = 0
    state_of_choice = np.repeat(np.arange(state_count), action_counts)
    row_lengths = rng.integers(1, rng.choice([2, 5]), len(state_of_choice))
    choice_offsets, indptr = (
        np.append(0, action_counts.cumsum()),
        np.append(0, row_lengths.cumsum()),
    )
    successors = TOPOLOGIES[topology](rng, np.repeat(state_of_choice, row_lengths), state_count)
    weights = rng.random(len(successors)) + 0.05
    rewards = rng.integers(-3, 0 if gamma == 1 else 3, len(state_of_choice)).astype(float)
    if gamma == 1:  # each state's first action most likely moves toward the terminal state
        successors[indptr[choice_offsets[1:-1]]] = np.arange(state_count - 1)
        weights[indptr[choice_offsets[1:-1]]] = 30
    probabilities = weights / np.repeat(np.add.reduceat(weights, indptr[:-1]), row_lengths)
    mdp = create_mdp(choice_offsets, rewards, indptr, successors, probabilities)
    return Problem(mdp, gamma, tolerance)


def compute_reference_values(problem):
    """Solve the primal linear program, then evaluate its greedy policy with LAPACK."""
    mdp, gamma = problem.mdp, problem.gamma
    rewards, transitions = mdp.choice_rewards, mdp.transition_matrix.toarray()
    bounds = [(0, 0) if is_terminal else (None, None) for is_terminal in mdp.terminal_mask]
    matrix = np.eye(mdp.state_count)[mdp.state_of_choice] - gamma * transitions
    values = linprog(np.ones(mdp.state_count), -matrix, -rewards, bounds=bounds).x
    states = np.flatnonzero(~mdp.terminal_mask)
    for _ in range(3):
        q = rewards + gamma * transitions @ values
        choices = [max(mdp.get_choices(state), key=q.__getitem__) for state in states]
        values[states] = np.linalg.solve(matrix[choices][:, states], rewards[choices])
    return values
