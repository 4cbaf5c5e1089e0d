"""Hand-written NumPy solutions that exploit the structure of one model each.

Each `solve_*` function returns values in mdpl's state order, and proves no error bound. Its
parameters default to the constants of the model with the same name in `models/`.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray
from quantecon.markov import DiscreteDP
from scipy import sparse, special, stats

type Array = NDArray[np.float64]

TOLERANCE = 1e-6
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def iterate_values(apply_backup: Callable[[Array], Array], values: Array, gamma: float) -> Array:
    """Iterate `apply_backup` from `values` until MacQueen's bounds are within 2 × TOLERANCE."""
    factor = gamma / (1 - gamma)
    while True:
        new_values = apply_backup(values)
        residual = new_values - values
        lower_bound, upper_bound = factor * residual.min(), factor * residual.max()
        if upper_bound - lower_bound <= 2 * TOLERANCE:
            return new_values + (lower_bound + upper_bound) / 2
        values = new_values


def solve_maintenance(component_count: int = 8, failed: int = 3, gamma: float = 0.95) -> Array:
    """Solve by value iteration, with a Kronecker factor for each of `component_count`."""
    level_count = failed + 1
    shape = (level_count,) * component_count
    wear = np.indices(shape)
    costs = (wear**2).sum(axis=0) + 20 * ((wear == failed).sum(axis=0) >= 2)
    increment = np.eye(level_count)[np.minimum(np.arange(level_count) + 1, failed)]
    probabilities = 0.05 + 0.02 * np.arange(component_count)
    factors = [(1 - p) * np.eye(level_count) + p * increment for p in probabilities]

    def apply_backup(values: Array) -> Array:
        for factor in factors:  # Contracts the first axis and moves it to the end.
            values = values.reshape(level_count, -1).T @ factor.T
        continuation = gamma * values.reshape(shape)
        best_values = continuation.copy()
        for axis in range(component_count):
            np.maximum(best_values, continuation.take([0], axis) - 6, out=best_values)
        return np.asarray(best_values - costs)

    return iterate_values(apply_backup, np.zeros(shape), gamma).ravel()


def solve_seasonal_inventory(capacity: int = 500, weeks: int = 52, gamma: float = 0.99) -> Array:
    """Solve the seasonal inventory model by value iteration, with `weeks` stages per backup."""
    stock = np.arange(capacity + 1)
    week_index = np.arange(weeks)
    means = 40 + 2 * np.minimum(week_index, weeks - week_index)
    demand_pmf = stats.poisson.pmf(stock, means[:, None])
    stockout = 1 - demand_pmf.cumsum(axis=1)
    sales = stockout.cumsum(axis=1) - stockout
    rewards = 5 * sales - 0.1 * (stock - sales)
    weekly_values = np.zeros((weeks, capacity + 1))

    def apply_year_backup(values: Array) -> Array:
        for week in reversed(range(weeks)):
            expected_values = np.convolve(demand_pmf[week], values)[: capacity + 1]
            post_decision_values = rewards[week] + gamma * (
                expected_values + stockout[week] * values[0]
            )
            best_order = np.maximum.accumulate((post_decision_values - 2 * stock)[::-1])[::-1]
            values = weekly_values[week] = np.maximum(
                post_decision_values, best_order + 2 * stock - 60
            )
        return values

    apply_year_backup(iterate_values(apply_year_backup, np.zeros(capacity + 1), gamma**weeks))
    return weekly_values.ravel()


def compute_binomial_pmf(
    trial_count: int, success_probability: float, log_factorials: Array
) -> tuple[int, Array]:
    """Return the pmf of binomial(`trial_count`, `success_probability`) where above 1e-18.

    The result is (first count, probabilities).
    """
    counts = np.arange(trial_count + 1)
    log_pmf = (
        log_factorials[trial_count] - log_factorials[counts] - log_factorials[trial_count - counts]
    )
    pmf = np.exp(
        log_pmf
        + special.xlogy(counts, success_probability)
        + special.xlog1py(trial_count - counts, -success_probability)
    )
    support = np.flatnonzero(pmf > 1e-18)
    return int(support[0]), pmf[support] / pmf[support].sum()


def solve_epidemic(population: int = 2000, gamma: float = 0.98) -> Array:
    """Solve the epidemic model of size `population` with QuantEcon's policy iteration."""
    state_count = population + 1
    log_factorials = special.gammaln(np.arange(state_count) + 1)
    transitions = np.zeros((state_count, 3, state_count))
    for infected_count in range(state_count):
        first_survivor, survivors = compute_binomial_pmf(infected_count, 0.75, log_factorials)
        for level, contact_rate in enumerate([0.5, 0.35, 0.2]):
            infection_probability = -np.expm1(-contact_rate * infected_count / population)
            first_case, cases = compute_binomial_pmf(
                population - infected_count, infection_probability, log_factorials
            )
            row, offset = np.convolve(survivors, cases), first_survivor + first_case
            transitions[infected_count, level, offset : offset + len(row)] = row
    rewards = -np.add.outer(np.arange(state_count), [0.0, 150, 500])
    return np.asarray(DiscreteDP(rewards, transitions, gamma).solve("pi").v)


def solve_bus_engine(costs: Array, bin_count: int = 175, gamma: float = 0.9999) -> Array:
    """Solve the bus engine model by QuantEcon's policy iteration for each row of `costs`.

    A row is (replacement_cost, maintenance_cost).
    """
    mileage = np.arange(bin_count)
    transitions = np.zeros((bin_count, 2, bin_count))
    for increment, probability in enumerate([0.35, 0.6, 0.05]):
        transitions[mileage, 0, np.minimum(mileage + increment, bin_count - 1)] += probability
        transitions[:, 1, increment] = probability
    values = []
    for replacement_cost, maintenance_cost in costs:
        rewards = np.c_[-0.001 * maintenance_cost * mileage, np.full(bin_count, -replacement_cost)]
        values.append(DiscreteDP(rewards, transitions, gamma).solve("pi").v)
    return np.concatenate(values)


def solve_array_constant(transitions: Array, payoff: Array, gamma: float = 0.95) -> Array:
    """Solve optimal stopping for `transitions` and `payoff`; index 0 is the terminal state."""
    values = iterate_values(lambda v: np.maximum(payoff, gamma * (transitions @ v)), payoff, gamma)
    return np.concatenate([[0.0], values])


def generate_explicit_grid(side_length: int = 170) -> str:
    """Return the source of a `side_length` x `side_length` grid whose last cell is terminal."""
    last_index = side_length - 1
    lines = ["gamma 0.99", "start s0_0"]
    for row, column in product(range(side_length), repeat=2):
        lines.append(f"state s{row}_{column}")
        if row == column == last_index:
            lines.append("  terminal")
            continue
        for action, (row_step, column_step) in MOVES.items():
            next_row = min(max(row + row_step, 0), last_index)
            next_column = min(max(column + column_step, 0), last_index)
            lines.append(f"  action {action} reward -1")
            lines.append(f"    0.8 -> s{next_row}_{next_column}")
            lines.append(f"    0.2 -> s{row}_{column}")
    return "\n".join(lines) + "\n"


def solve_explicit_grid(source: str, gamma: float = 0.99) -> Array:
    """Parse `source`, the output of `generate_explicit_grid`, and solve it by value iteration."""
    state_index: dict[str, int] = {}
    choice_offsets: list[int] = []
    rewards: list[float] = []
    outcomes: list[tuple[float, int, str]] = []
    for line in source.splitlines():
        match line.split():
            case [probability, "->", successor]:
                outcomes.append((float(probability), len(rewards) - 1, successor))
            case ["action", _, "reward", reward]:
                rewards.append(float(reward))
            case ["state", name]:
                state_index[name] = len(state_index)
                choice_offsets.append(len(rewards))
            case ["terminal"]:
                outcomes.append((1.0, len(rewards), next(reversed(state_index))))
                rewards.append(0.0)
    probabilities, rows, successors = zip(*outcomes, strict=True)
    matrix = sparse.csr_array((probabilities, (rows, [state_index[name] for name in successors])))
    reward_vector, offsets = np.array(rewards), np.array(choice_offsets)

    def apply_backup(values: Array) -> Array:
        return np.maximum.reduceat(reward_vector + gamma * (matrix @ values), offsets)

    return iterate_values(apply_backup, np.zeros(len(state_index)), gamma)


def simulate_many_draws(episode_count: int = 100, capacity: int = 40, gamma: float = 0.95) -> Array:
    """Return the mean return of the uniform policy over `episode_count` episodes of 300 steps."""
    generator = np.random.default_rng(0)
    stock, returns = np.zeros(episode_count, dtype=np.int64), np.zeros(episode_count)
    for step in range(300):
        quantity = generator.integers(capacity - stock + 1)
        stock, rewards = stock + quantity, -2.0 * quantity
        for price in (5.03, 4.31, 3.17, 2.71):
            sales = np.minimum(stock, generator.poisson(4, episode_count))
            stock, rewards = stock - sales, rewards + price * sales
        spoiled_count = generator.binomial(stock, 0.1)
        stock = stock - spoiled_count
        returns += gamma**step * (rewards - 0.53 * spoiled_count)
    return np.array([returns.mean()])
