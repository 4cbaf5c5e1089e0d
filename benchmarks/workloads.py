"""Discounted MDPs as arrays, built without mdpl so that every solver gets the same input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.stats import binom, poisson

type Indices = NDArray[np.integer]
type Vector = NDArray[np.float64]

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
SLIP_PROBABILITIES = np.array([0.8, 0.1, 0.1])  # intended move, then the two perpendicular ones


@dataclass(frozen=True)
class Workload:
    transitions: csr_array | Vector  # one row per choice (state-action pair)
    rewards: Vector
    state_of_choice: Indices
    gamma: float


def build_workload(
    successors: Indices, probabilities: Vector, rewards: Vector, gamma: float
) -> Workload:
    """Convert `successors`, `probabilities` and `rewards`; a reward of -inf removes the action.

    The arrays are indexed by (state, action, outcome).
    """
    is_available = np.isfinite(rewards)
    shape = (*rewards.shape, successors.shape[-1])
    successors = np.broadcast_to(successors.astype(np.int32), shape)[is_available]
    probabilities = np.broadcast_to(probabilities, shape)[is_available]
    indptr = np.arange(0, successors.size + 1, shape[-1], dtype=np.int32)
    entries = (probabilities.ravel(), successors.ravel(), indptr)
    matrix = csr_array(entries, shape=(len(successors), len(rewards)))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Workload(matrix, rewards[is_available], np.nonzero(is_available)[0], gamma)


def _compute_slip_successors(side_length: int) -> Indices:
    """Return the intended and perpendicular successors on a square grid of `side_length`."""
    cells = np.indices((side_length, side_length)).reshape(2, -1).T
    displacements = np.stack([MOVES, MOVES[:, ::-1], -MOVES[:, ::-1]], axis=1)
    return (cells[:, None, None] + displacements).clip(0, side_length - 1) @ [side_length, 1]


def build_grid(side_length: int, gamma: float) -> Workload:
    """Build a slippery grid of `side_length`, with reward -1 per step and an absorbing corner."""
    successors, rewards = _compute_slip_successors(side_length), np.full((side_length**2, 4), -1.0)
    successors[-1], rewards[-1] = side_length**2 - 1, 0
    return build_workload(successors, SLIP_PROBABILITIES, rewards, gamma)


def build_maze(side_length: int, gamma: float) -> Workload:
    """Build a slippery grid of `side_length`, with 25% walls and five absorbing goals."""
    rng = np.random.default_rng(0)
    successors, cells = (
        _compute_slip_successors(side_length),
        np.arange(side_length**2)[:, None, None],
    )
    is_wall = rng.random(side_length**2) < 0.25
    goal_rewards = np.zeros(side_length**2)
    goal_rewards[rng.choice(np.flatnonzero(~is_wall), 5)] = rng.uniform(5, 10, 5)
    is_absorbing = is_wall | (goal_rewards > 0)
    successors = np.where(is_wall[successors] | is_absorbing[cells], cells, successors)
    rewards = (goal_rewards[successors] * (successors != cells)) @ SLIP_PROBABILITIES
    return build_workload(successors, SLIP_PROBABILITIES, rewards, gamma)


def build_tandem_queue(length_count: int, gamma: float) -> Workload:
    """Build two queues in series, each with `length_count` lengths and two service rates."""
    first_length, second_length = np.indices((length_count, length_count)).reshape(2, -1)
    state = first_length * length_count + second_length
    arrival_successors = state + length_count * (first_length < length_count - 1)
    transfer_successors = state + (1 - length_count) * (
        (first_length > 0) & (second_length < length_count - 1)
    )
    successors = np.stack(
        [arrival_successors, transfer_successors, state - (second_length > 0), state], 1
    )
    rates = [(0.25, i, j, 0.75 - i - j) for i in (0.2, 0.35) for j in (0.2, 0.35)]
    costs = (0.1 * first_length + 0.15 * second_length)[:, None] + [0, 3, 3, 7]
    return build_workload(successors[:, None], np.array(rates), -costs, gamma)


def build_chain(state_count: int, gamma: float) -> Workload:
    """Build a random walk on `state_count` states, with sinusoidal rewards and drift actions."""
    states = np.arange(state_count)
    successors = (states[:, None] + [-1, 0, 1]).clip(0, state_count - 1)
    probabilities = np.array([(0.4, 0.2, 0.4), (0.55, 0.2, 0.25), (0.25, 0.2, 0.55)])
    rewards = np.sin(40 * states / state_count)[:, None] - [0, 0.05, 0.05]
    return build_workload(successors[:, None], probabilities, rewards, gamma)


def build_inventory(capacity: int, max_order: int, gamma: float) -> Workload:
    """Build an inventory of `capacity`, with orders up to `max_order` and Poisson(20) demand."""
    demand, order = np.arange(66), np.arange(max_order + 1)
    probabilities = np.append(poisson.pmf(demand[:-1], 20), poisson.sf(demand[-2], 20))
    stock = (np.arange(capacity + 1)[:, None] + order).astype(np.int32)
    next_stock = (stock[..., None] - demand.astype(np.int32)).clip(0)
    mean_next_stock = next_stock @ probabilities
    order_cost = np.where(order > 0, 50 + 2 * order, 0)
    profit = 8 * (stock - mean_next_stock) - 0.05 * mean_next_stock - order_cost
    rewards = np.where(stock <= capacity, profit, -np.inf)
    return build_workload(next_stock, probabilities, rewards, gamma)


def _compute_log_utility(consumption: Vector) -> Vector:
    """Return log(`consumption`), or -inf where `consumption` <= 0."""
    return np.log(consumption, where=consumption > 0, out=np.full_like(consumption, -np.inf))


def build_savings(wealth_count: int, income_count: int, gamma: float) -> Workload:
    """Build a log-utility savings model with `wealth_count` x `income_count` states.

    Income follows Rouwenhorst's chain.
    """
    wealth, levels = np.linspace(0, 20, wealth_count), np.arange(income_count)
    stay_pmfs = [binom.pmf(levels[: k + 1], k, 0.95) for k in levels]
    rise_pmfs = [binom.pmf(levels[: k + 1], k, 0.05) for k in levels[::-1]]
    income_matrix = np.array(list(map(np.convolve, stay_pmfs, rise_pmfs, strict=True)))
    cash = (1.03 * wealth[:, None] + np.exp(np.linspace(-0.6, 0.6, income_count))).ravel()
    utility = _compute_log_utility(cash[:, None] - wealth)
    successors = np.arange(wealth_count)[:, None] * income_count + levels
    probabilities = np.tile(income_matrix, (wealth_count, 1))[:, None]
    return build_workload(successors, probabilities, utility, gamma)


def build_random_sparse(
    state_count: int, action_count: int, successor_count: int, gamma: float
) -> Workload:
    rng, shape = np.random.default_rng(0), (state_count, action_count)
    successors = rng.integers(state_count, size=(*shape, successor_count))
    probabilities = rng.dirichlet(np.ones(successor_count), size=shape)
    return build_workload(successors, probabilities, rng.random(shape), gamma)


def build_acyclic(seat_count: int, day_count: int, gamma: float) -> Workload:
    """Build a pricing model of `seat_count` seats over `day_count` days, the last absorbing."""
    day, remaining_seats = np.indices((day_count, seat_count)).reshape(2, -1)
    prices, sales = np.linspace(1, 3, 5), np.minimum(remaining_seats[:, None], np.arange(3))
    probabilities = binom.pmf(np.arange(3), 2, np.exp(-prices / 1.5)[:, None])
    is_last_day = (day == day_count - 1)[:, None]
    sale_successors = ((day + 1) * seat_count + remaining_seats)[:, None] - sales
    successors = np.where(is_last_day, day_count * seat_count - 1, sale_successors)
    rewards = prices * (sales @ probabilities.T) * ~is_last_day
    return build_workload(successors[:, None], probabilities, rewards, gamma)


def build_cube(side_length: int, gamma: float, noise_probability: float) -> Workload:
    """Build a 3D grid of `side_length`, where a move is random with `noise_probability`."""
    cells = np.indices((side_length, side_length, side_length)).reshape(3, -1).T
    moves = np.vstack([np.eye(3), -np.eye(3)])
    successors = (cells[:, None, None] + moves).clip(0, side_length - 1) @ [
        side_length**2,
        side_length,
        1,
    ]
    rewards = np.full((side_length**3, 6), -1.0)
    successors[-1], rewards[-1] = side_length**3 - 1, 0
    return build_workload(
        successors, (1 - noise_probability) * np.eye(6) + noise_probability / 6, rewards, gamma
    )


def build_growth(state_count: int, gamma: float) -> Workload:
    """Build a deterministic optimal growth model with `state_count` capital levels."""
    capital = np.linspace(0.001, 2, state_count)
    utility = _compute_log_utility(capital[:, None] ** 0.65 - capital)
    return build_workload(np.arange(state_count)[:, None], np.ones(1), utility, gamma)


def build_random_dense(state_count: int, action_count: int, gamma: float) -> Workload:
    """Build a dense model of `state_count` states and `action_count` actions."""
    rng, choice_count = np.random.default_rng(0), state_count * action_count
    transitions = rng.dirichlet(np.ones(state_count), size=choice_count)
    state_of_choice = np.arange(state_count).repeat(action_count)
    return Workload(transitions, rng.random(choice_count), state_of_choice, gamma)


def convert_to_dense(workload: Workload) -> Workload:
    return replace(workload, transitions=workload.transitions.toarray())


def shuffle_states(workload: Workload) -> Workload:
    """Return `workload` with its state indices randomly permuted."""
    permutation = np.random.default_rng(0).permutation(workload.transitions.shape[1])
    choices = np.argsort(permutation[workload.state_of_choice], kind="stable")
    matrix = workload.transitions[choices][:, np.argsort(permutation)].sorted_indices()
    state_of_choice = permutation[workload.state_of_choice[choices]]
    return Workload(matrix, workload.rewards[choices], state_of_choice, workload.gamma)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "grid": lambda: build_grid(500, 0.99),
    "grid, high γ": lambda: build_grid(300, 0.999),
    "maze": lambda: build_maze(300, 0.995),
    "queues": lambda: build_tandem_queue(400, 0.999),
    "chain": lambda: build_chain(200_000, 0.9999),
    "inventory": lambda: build_inventory(2000, 150, 0.99),
    "savings": lambda: build_savings(600, 7, 0.96),
    "random": lambda: build_random_sparse(100_000, 10, 10, 0.99),
    "acyclic": lambda: build_acyclic(300, 1000, 0.999),
    "shuffled grid": lambda: shuffle_states(build_grid(400, 0.99)),
    "shuffled queues": lambda: shuffle_states(build_tandem_queue(250, 0.999)),
}

# These include the models that QuantEcon solves in a few sweeps or in milliseconds.
EDGE_CASE_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "grid, low γ": lambda: build_grid(500, 0.5),
    "random, low γ": lambda: build_random_sparse(200_000, 4, 5, 0.5),
    "random, high γ": lambda: build_random_sparse(200_000, 4, 3, 0.9999),
    "cube": lambda: build_cube(50, 0.99, 0.2),
    "deterministic growth": lambda: build_growth(2000, 0.95),
    "deterministic random": lambda: build_random_sparse(200_000, 4, 1, 0.99),
    "grid in a dense array": lambda: convert_to_dense(build_grid(40, 0.99)),
    "dense random": lambda: build_random_dense(1000, 10, 0.99),
    "tiny grid": lambda: build_grid(10, 0.95),
    "small queues": lambda: build_tandem_queue(70, 0.999),
    "small grid": lambda: build_grid(100, 0.99),
    "small random": lambda: build_random_sparse(10_000, 4, 5, 0.99),
}
