"""Random models of up to 25 states, with rare outcomes, long paths and action gaps over 1%.

Each `list_*_outcomes` returns the outcomes of one choice, as (weight, successor, reward). The
states are `range(state_count)`, and successor `state_count` is the terminal state.
"""

from dataclasses import replace

import numpy as np

import mdpl

GAMMAS = (0.5, 0.9, 0.95, 0.99, 0.99, 0.999, 0.999)
MIN_PROBABILITY, MIN_GAP = 0.001, 0.01


def sample_small_probability(rng):
    return float(rng.choice([0.001, 0.001, 0.003, 0.01, 0.05, 0.2]))


def list_sparse_outcomes(rng, state_count, state, action):
    successors = rng.integers(state_count + state_count % 2, size=rng.integers(1, 4))
    return [(rng.exponential() ** 3, successor, rng.normal()) for successor in successors]


def list_dense_outcomes(rng, state_count, state, action):
    mean = rng.uniform(-1, 2)
    return [
        (rng.gamma(0.3), successor, mean + rng.normal())
        for successor in range(state_count + state_count % 2)
    ]


def list_river_outcomes(rng, state_count, state, action):
    """Return RiverSwim outcomes: only `action` 0 drifts toward the last, rewarding state."""
    lower_state, higher_state = max(state - 1, 0), min(state + 1, state_count - 1)
    if action:
        return [(1, lower_state if action == 1 else 0, 0.005 * (state == 0))]
    return [(0.35, higher_state, state == state_count - 1), (0.6, state, 0), (0.05, lower_state, 0)]


def list_lake_outcomes(rng, state_count, state, action):
    """Return the outcomes of `action` on a slippery grid with terminal holes and a goal."""
    width, outcomes = max(2, int(state_count**0.5)), []
    for turn, weight in (
        (0, 1),
        (1, 1 / (1 + state_count % 4) ** 2),
        (3, 1 / (1 + state_count % 4) ** 2),
    ):
        row_step, column_step = [(1, 0), (0, 1), (-1, 0), (0, -1)][(action + turn) % 4]
        cell = state + width * row_step + column_step
        cell = (
            cell if 0 <= state % width + column_step < width and 0 <= cell < state_count else state
        )
        is_terminal = cell == state_count - 1 or cell % 7 == 5
        outcomes.append((weight, state_count if is_terminal else cell, cell == state_count - 1))
    return outcomes


def list_replacement_outcomes(rng, state_count, state, action):
    """Return machine replacement outcomes: `action` 0 risks a failure, and others repair."""
    if action:
        return [(1, state * (action - 1) // action, -20 / action)]
    failure_probability, cost = sample_small_probability(rng), state / 4
    return [
        (0.3, min(state + 1, state_count - 1), -cost),
        (0.7, state, -cost),
        (failure_probability, 0, -100),
    ]


def list_stopping_outcomes(rng, state_count, state, action):
    """Return optimal stopping outcomes: `action` 0 stops with a reward, and others continue."""
    if action == 0 or state == state_count - 1:
        return [(1, state_count, (state + 1) * rng.uniform(0.5, 1.5))]
    successor = min(state + rng.integers(1, 4), state_count - 1)
    return [
        (1, successor, -0.1),
        (rng.random(), state, -0.1),
        (sample_small_probability(rng), state_count, 0),
    ]


def list_lottery_outcomes(rng, state_count, state, action):
    """Return outcomes of `state` in which a rare reward may dominate the expected reward."""
    probability, successor = sample_small_probability(rng), rng.integers(state + 1, state_count + 1)
    rare_reward = rng.uniform(-1, 2) / probability * (rng.random() < 0.5)
    return [
        (1 - probability, successor, rng.uniform(0, 1)),
        (probability, state_count, rare_reward),
    ]


def list_cluster_outcomes(rng, state_count, state, action):
    """Return outcomes in the four-state cluster of `state`, with rare transitions to others."""
    cluster = state // 4
    members = range(4 * cluster, min(4 * cluster + 4, state_count))
    outcomes = [(0.5, rng.choice(members), cluster % 3 + rng.normal()) for _ in range(2)]
    return [*outcomes, (sample_small_probability(rng), rng.integers(state_count), 0)]


def list_queue_outcomes(rng, state_count, state, action):
    """Return queue outcomes: `action` sets the service rate, and `state` the queue length."""
    rate, cost = 0.15 * (action + 1), state + 3 * action**2
    moves = (0.3, min(state + 1, state_count - 1)), (rate, max(state - 1, 0)), (0.7 - rate, state)
    return [(weight, successor, -cost) for weight, successor in moves]


def list_sink_outcomes(rng, state_count, state, action):
    """Return chain outcomes: one `action` advances, and the others lead to absorbing states."""
    if state >= state_count - 2:
        return [(1, state, state - state_count + 2.5 - action)]
    if action == state % 2:
        return [(1, min(state + 1, state_count - 3) + 2 * (state == state_count - 3), 0)]
    return [
        (1, state_count - 2, rng.uniform(0, 3)),
        (sample_small_probability(rng), state_count - 1, 0),
    ]


STRUCTURES = {
    name.split("_")[1]: function for name, function in globals().items() if name.startswith("list_")
}


def generate_model(seed):
    """Return the model for `seed`, and the optimal value of its initial state 0, from NumPy."""
    rng, structure = np.random.default_rng(seed), list(STRUCTURES)[seed % len(STRUCTURES)]
    state_count, gamma = int(rng.integers(3, 25)), float(rng.choice(GAMMAS))
    action_count = 4 if structure == "lake" else int(rng.integers(2, 5))
    transitions, rewards = np.zeros((2, action_count, state_count + 1, state_count + 1))
    transitions[:, state_count, state_count] = 1
    for action, state in np.ndindex(action_count, state_count):
        row = transitions[action, state]
        for weight, successor, reward in STRUCTURES[structure](rng, state_count, state, action):
            row[successor] += weight
            rewards[action, state, successor] = reward
        row /= row.sum()
        row[(row > 0) & (row < MIN_PROBABILITY)] = MIN_PROBABILITY
        row[row.argmax()] += 1 - row.sum()
    rewards *= 10.0 ** rng.integers(-3, 4)
    values, policy, q = iterate_policies(transitions, (transitions * rewards).sum(axis=2), gamma)
    # Lower the reward of each suboptimal action whose gap is below 1%, to a gap of 1% to 10%.
    gaps, min_gaps = values - q, MIN_GAP * np.abs(values)
    has_small_gap = (gaps < min_gaps) & (np.arange(action_count)[:, None] != policy)
    rewards -= (has_small_gap * (min_gaps * 10 ** rng.random(gaps.shape) - gaps))[..., None]
    model = mdpl.from_arrays(transitions, rewards, gamma=gamma)
    return replace(model, start_probabilities=np.eye(state_count + 1)[0]), values[0]


def iterate_policies(transitions, rewards, gamma):
    states = np.arange(rewards.shape[1])
    policy = np.zeros_like(states)
    while True:
        matrix = np.eye(len(states)) - gamma * transitions[policy, states]
        values = np.linalg.solve(matrix, rewards[policy, states])
        q = rewards + gamma * transitions @ values
        tolerance = 1e-11 * np.abs(q).max()
        if not (is_improvable := q.max(axis=0) > q[policy, states] + tolerance).any():
            return values, policy, q
        policy = np.where(is_improvable, q.argmax(axis=0), policy)
