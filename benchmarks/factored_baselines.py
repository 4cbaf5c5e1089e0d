"""Hand-written NumPy solutions of models with several draws or with post-decision states.

The conventions are those of `structured_baselines`.
"""

import numpy as np
from scipy import sparse, stats

from benchmarks.structured_baselines import TOLERANCE, Array, iterate_values


def compute_censored_poisson(mean: float, maximum: int) -> Array:
    """Return the pmf of min(X, `maximum`) for a Poisson X."""
    pmf: Array = stats.poisson.pmf(np.arange(maximum + 1), mean)
    pmf[-1] += stats.poisson.sf(maximum, mean)
    return pmf


def build_poisson_step(mean: float, sign: int, capacity: int, row_count: int = 0) -> Array:
    """Return the matrix of x → clip(x + `sign` × Poisson(`mean`), 0, `capacity`)."""
    matrix = np.zeros((row_count or capacity + 1, capacity + 1))
    pmf, displacements = compute_censored_poisson(mean, capacity), sign * np.arange(capacity + 1)
    for level, row in enumerate(matrix):
        np.add.at(row, np.clip(level + displacements, 0, capacity), pmf)
    return matrix


def solve_perishable_inventory(max_order: int = 14, gamma: float = 0.99) -> Array:
    """Solve by value iteration, with one aging matrix for all orders up to `max_order`."""
    level_count, demand, pmf = max_order + 1, np.arange(36), compute_censored_poisson(7, 35)
    stock = np.indices((level_count,) * 4).reshape(4, -1, 1)
    remainders = np.clip(stock.cumsum(axis=0) - demand, 0, stock)
    costs = (7 * remainders[0] + 20 * np.maximum(demand - stock.sum(axis=0), 0)) @ pmf
    columns = np.ravel_multi_index(tuple(remainders[1:]), (level_count,) * 3).ravel()
    entries = np.tile(pmf, level_count**4), columns, np.arange(level_count**4 + 1) * len(pmf)
    aging_matrix = sparse.csr_array(entries, shape=(level_count**4, level_count**3))
    aging_matrix.sum_duplicates()

    def apply_backup(values: Array) -> Array:
        continuation = gamma * values.reshape(-1, level_count) - 3 * np.arange(level_count)
        return np.asarray((aging_matrix @ continuation).max(axis=1) - costs)

    return iterate_values(apply_backup, np.zeros(level_count**4), gamma)


def solve_savings(point_count: int = 600, gamma: float = 0.96) -> Array:
    """Solve by modified policy iteration, on a grid of `point_count` asset levels."""
    levels, assets = np.arange(15) - 7, 0.05 * np.arange(point_count)
    weights = np.exp(-((levels - 0.9 * levels[:, None]) ** 2) / 4)
    income_matrix, level_indices = weights / weights.sum(axis=1, keepdims=True), np.arange(15)
    consumption = (1.03 * assets[:, None] + np.exp(0.1 * levels))[:, :, None] - assets
    rewards = np.full(consumption.shape, -np.inf)
    np.divide(-1, consumption, out=rewards, where=consumption > 1e-12)
    values = np.zeros((point_count, 15))
    while True:
        policy = (rewards + gamma * (income_matrix @ values.T)).argmax(axis=2)
        policy_rewards = np.take_along_axis(rewards, policy[..., None], axis=2)[..., 0]
        for sweep in range(40):
            previous_values = values
            values = policy_rewards + gamma * (values @ income_matrix.T)[policy, level_indices]
            if sweep == 0:
                offsets = (values - previous_values) * gamma / (1 - gamma)
                if np.ptp(offsets) <= 2 * TOLERANCE:
                    return np.ravel(values + (offsets.min() + offsets.max()) / 2)


def solve_machine_subsets(machine_count: int = 9, gamma: float = 0.95) -> Array:
    """Solve by value iteration, factoring the backup over `machine_count` machines."""
    wear_matrix, shape = (
        np.array([[0.8, 0.15, 0.05], [0, 0.7, 0.3], [0, 0, 1]]),
        (3,) * machine_count,
    )
    running_costs = np.array([0, 2, 9])[np.indices(shape)].sum(axis=0)

    def apply_backup(values: Array) -> Array:
        for _ in range(machine_count):
            values = values.reshape(3, -1).T @ wear_matrix.T
        best_values = kept_values = gamma * values.reshape(shape) - running_costs
        for axis in range(machine_count):
            best_values = np.maximum(best_values, best_values.take([0], axis) - 5)
        return np.asarray(np.maximum(kept_values, best_values - 8))

    return iterate_values(apply_backup, np.zeros(shape), gamma).ravel()


def solve_tandem_arrivals(capacity: int = 30, gamma: float = 0.98) -> Array:
    """Solve three queues of `capacity` by value iteration, with a matrix per arrival stream."""
    length_count, lengths = capacity + 1, np.arange(capacity + 1)
    first_arrivals, second_arrivals, third_arrivals = (
        build_poisson_step(mean, 1, capacity, length_count + extra_count)
        for mean, extra_count in [(1.2, 0), (0.6, 3), (0.5, 4)]
    )
    costs = lengths[:, None, None] + 1.5 * lengths[:, None] + 2 * lengths
    services = {
        (station, rate): [
            (
                served_count,
                np.maximum(lengths - served_count, 0),
                stats.binom.pmf(served_count, lengths.clip(0, server_count), rate),
            )
            for served_count in range(server_count + 1)
        ]
        for station, server_count in enumerate([3, 4, 5])
        for rate in (0.5, 0.8)
    }

    def apply_services(means: Array, assisted_station: int) -> Array:
        first_services, second_services, third_services = (
            services[station, 0.8 if station == assisted_station else 0.5] for station in range(3)
        )
        means = sum(
            p[:, None, None] * means[remainders, k : k + length_count]
            for k, remainders, p in first_services
        )
        means = sum(
            p[:, None] * means[:, remainders, k : k + length_count]
            for k, remainders, p in second_services
        )
        return np.asarray(sum(p * means[:, :, remainders] for _, remainders, p in third_services))

    def apply_backup(values: Array) -> Array:
        means = (
            second_arrivals
            @ (first_arrivals @ values.reshape(length_count, -1)).reshape(values.shape)
            @ third_arrivals.T
        )
        return np.asarray(gamma * np.max([apply_services(means, k) for k in range(3)], 0) - costs)

    return iterate_values(apply_backup, np.zeros((length_count,) * 3), gamma).ravel()


def solve_reservoir(capacity: int = 400, gamma: float = 0.995) -> Array:
    """Solve a reservoir of `capacity` by value iteration, with 12 monthly stages per backup."""
    inflows = [30, 35, 50, 70, 80, 60, 40, 25, 20, 20, 25, 30]
    prices = [5, 5, 4, 3, 3, 4, 6, 7, 5, 4, 4, 5]
    weather_matrix = np.array([[0.7, 0.25, 0.05], [0.2, 0.6, 0.2], [0.05, 0.25, 0.7]])
    levels, releases = np.arange(capacity + 1)[:, None], np.arange(101)
    energy = np.where(levels >= releases, np.sqrt(releases) * (1 + levels / capacity), -np.inf)
    remainders, water_levels = np.maximum(levels - releases, 0), np.arange(capacity + 260)
    pmfs = stats.poisson.pmf(np.arange(260), np.multiply.outer(inflows, [0.6, 1, 1.4])[..., None])
    monthly_values = np.zeros((12, 3, capacity + 1))

    def apply_year_backup(values: Array) -> Array:
        for month in reversed(range(12)):
            successor_values = gamma * (weather_matrix @ values)[:, water_levels.clip(0, capacity)]
            successor_values -= 2 * np.maximum(water_levels - capacity, 0)
            means = np.array(list(map(np.correlate, successor_values, pmfs[month], strict=True)))
            values = (prices[month] * energy + means[:, remainders]).max(axis=2)
            monthly_values[month] = values
        return values

    apply_year_backup(iterate_values(apply_year_backup, np.zeros((3, capacity + 1)), gamma**12))
    return monthly_values.ravel()


def solve_two_echelon(
    warehouse_capacity: int = 20, store_capacity: int = 15, gamma: float = 0.97
) -> Array:
    """Solve by value iteration, for `warehouse_capacity` and two stores of `store_capacity`."""
    stock, supply = np.arange(store_capacity + 1), np.arange(warehouse_capacity + 1)
    first_matrix, second_matrix = (build_poisson_step(mean, -1, store_capacity) for mean in (4, 3))
    rewards = np.add.outer(
        *(6 * stock - 6.3 * (matrix @ stock) for matrix in (first_matrix, second_matrix))
    )

    def apply_backup(values: Array) -> Array:
        means = gamma * (first_matrix @ values @ second_matrix.T) + rewards
        order_values = (
            means[(supply + k).clip(0, warehouse_capacity)] - (k and 10 + k) for k in (0, 5, 10, 15)
        )
        best_values = np.max(list(order_values), axis=0)
        for level in range(1, warehouse_capacity + 1):
            np.maximum(
                best_values[level, :-1],
                best_values[level - 1, 1:] - 0.5,
                out=best_values[level, :-1],
            )
            np.maximum(
                best_values[level, :, :-1],
                best_values[level - 1, :, 1:] - 0.5,
                out=best_values[level, :, :-1],
            )
        return np.asarray(best_values - 0.1 * supply[:, None, None])

    return iterate_values(
        apply_backup, np.zeros((warehouse_capacity + 1, *rewards.shape)), gamma
    ).ravel()


def solve_rental_lots(capacity: int = 50, gamma: float = 0.95) -> Array:
    """Solve two lots of `capacity` cars by value iteration over post-decision states."""
    car_counts, moves = np.arange(capacity + 1), np.arange(-10, 11)[:, None, None]
    rental_matrices = [build_poisson_step(mean, -1, capacity) for mean in (8, 10)]
    first_matrix, second_matrix = (
        matrix @ build_poisson_step(mean, 1, capacity)
        for matrix, mean in zip(rental_matrices, (9, 6), strict=True)
    )
    rewards = 10 * np.add.outer(*(car_counts - matrix @ car_counts for matrix in rental_matrices))
    first_cars, second_cars = car_counts[:, None] - moves, car_counts + moves
    costs = np.where((first_cars >= 0) & (second_cars >= 0), 2 * abs(moves), np.inf)
    post_decision_indices = first_cars.clip(0, capacity) * len(car_counts) + second_cars.clip(
        0, capacity
    )

    def apply_backup(values: Array) -> Array:
        means = rewards + gamma * first_matrix @ values @ second_matrix.T
        return np.asarray((means.take(post_decision_indices) - costs).max(axis=0))

    return iterate_values(apply_backup, np.zeros(rewards.shape), gamma).ravel()
