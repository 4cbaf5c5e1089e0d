"""Models that read `stage`, each with a backward induction written for it in NumPy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import factorial

type Values = NDArray[np.float64]

SEASONAL_SOURCE = """
horizon 240
state stock(n in 0..400)
  action order(k in 0..400 - n)
    cost 2 * k + 10 * (k > 0) + (n + k) / 10
    let shelf = n + k
    draw demand ~ poisson(10 + 6 * sin(stage / 8))
    -> stock(max(shelf - demand, 0)) reward 5 * min(shelf, demand)
"""


def solve_seasonal_demand() -> Values:
    stock, demand, values = np.arange(401), np.arange(80), np.zeros(401)
    orders, sales = stock - stock[:, None], np.minimum.outer(stock, demand)
    costs = np.where(orders < 0, np.inf, 2 * orders + 10 * (orders > 0) + stock / 10)
    for stage in reversed(range(240)):
        rate = 10 + 6 * np.sin(stage / 8)
        pmf = np.exp(-rate) * rate**demand / factorial(demand)
        values = ((5 * sales + values[stock[:, None] - sales]) @ pmf - costs).max(axis=1)
    return values


AGING_SOURCE = """
const mortality = [0.001 * exp(age / 12) for age in 0..59]
horizon 60
terminal dead
state wealth(w in 0..19999)
  let risk = mortality[stage]
  action spend(c in 0..9) if c <= w
    reward sqrt(c)
    risk -> dead
    (1 - risk) / 2 -> wealth(w - c)
    (1 - risk) / 2 -> wealth(min(w - c + 5, 19999))
"""


def solve_aging_model() -> Values:
    savings, values = np.arange(20000)[:, None] - np.arange(10), np.zeros(20000)
    rewards = np.where(savings < 0, -np.inf, np.sqrt(np.arange(10)))
    increased_savings = (savings + 5).clip(0, 19999)
    for stage in reversed(range(60)):
        survival_probability = 1 - 0.001 * np.exp(stage / 12)
        means = survival_probability / 2 * (values[savings] + values[increased_savings])
        values = (rewards + means).max(axis=1)
    return values


DISCOUNT_SOURCE = """
horizon 1000
terminal exercised
state price(i in 0..19999)
  action exercise -> exercised reward (10000 - i) * exp(-stage / 1000)
  action wait
    0.5 -> price(max(i - 1, 0))
    0.5 -> price(min(i + 1, 19999))
"""


def solve_discounted_payoff() -> Values:
    prices, values = np.arange(20000), np.zeros(20000)
    lower_prices, higher_prices = (prices - 1).clip(0), (prices + 1).clip(max=19999)
    for stage in reversed(range(1000)):
        means = (values[lower_prices] + values[higher_prices]) / 2
        values = np.maximum((10000 - prices) * np.exp(-stage / 1000), means)
    return values


PRICING_SOURCE = """
horizon 500
state seats(n in 0..300)
  action price(p in 1..40)
    let sale = (n > 0) * (0.3 + stage / 1000) * exp(-p / 15)
    sale     -> seats(max(n - 1, 0)) reward p
    1 - sale -> seats(n)
"""


def solve_pricing() -> Values:
    seats, prices, values = np.arange(301)[:, None], np.arange(1, 41), np.zeros(301)
    for stage in reversed(range(500)):
        sale_probabilities = (seats > 0) * (0.3 + stage / 1000) * np.exp(-prices / 15)
        q = (
            sale_probabilities * (prices + values[(seats - 1).clip(0)])
            + (1 - sale_probabilities) * values[seats]
        )
        values = q.max(axis=1)
    return values


STORAGE_SOURCE = """
horizon 720
state level(n in 0..500)
  action release(k in 0..20 + stage % 24) if k <= n
    reward k * (30 + 10 * cos(stage / 4)) - k * k / 10
    draw rain in 0..4
    -> level(min(n - k + rain + stage % 7, 500))
"""


def solve_storage() -> Values:
    levels, values = np.arange(501), np.zeros(501)
    for stage in reversed(range(720)):
        releases = np.arange(21 + stage % 24)
        means = values[(levels[:, None] + np.arange(5) + stage % 7).clip(max=500)].mean(axis=1)
        remaining_levels = levels[:, None] - releases
        rewards = releases * (30 + 10 * np.cos(stage / 4)) - releases**2 / 10
        values = np.where(remaining_levels < 0, -np.inf, rewards + means[remaining_levels]).max(
            axis=1
        )
    return values


SECRETARY_SOURCE = """
horizon 10000
terminal hired
state candidate(is_best in 0..1)
  action accept -> hired reward is_best * (stage + 1) / 10000
  action reject if stage < 9999
    1 / (stage + 2)     -> candidate(1)
    1 - 1 / (stage + 2) -> candidate(0)
"""


def solve_secretary() -> Values:
    is_best, values = np.arange(2), np.zeros(2)
    for stage in reversed(range(10000)):
        probabilities = np.array([1 - 1 / (stage + 2), 1 / (stage + 2)])
        values = np.maximum(is_best * (stage + 1) / 10000, probabilities @ values)
    return values


PUT_SOURCE = """
horizon 1000
terminal exercised
state ups(i in 0..1000)
  action exercise -> exercised reward max(100 - 100 * 1.01 ** (2 * i - stage), 0)
  action wait
    0.5 -> ups(min(i + 1, 1000))
    0.5 -> ups(i)
"""


def solve_american_put() -> Values:
    up_move_counts, values = np.arange(1001), np.zeros(1001)
    for stage in reversed(range(1000)):
        payoffs = np.maximum(100 - 100 * 1.01 ** (2 * up_move_counts - stage), 0)
        values = np.maximum(payoffs, (values[(up_move_counts + 1).clip(max=1000)] + values) / 2)
    return values


SAVINGS_SOURCE = """
const assets = linspace(0, 20, 201)
horizon 60
state saved(i in 0..200)
  action keep(j in 0..i)
    reward log(1 + assets[i] - assets[j])
    draw shock ~ {0.7: 0.25, 1: 0.5, 1.3: 0.25}
    draw k ~ interpolate(assets, 1.03 * assets[j] + shock * (1 + stage / 60))
    -> saved(k)
"""


def solve_savings() -> Values:
    assets, values = np.linspace(0, 20, 201), np.zeros(201)
    spending = assets[:, None] - assets
    rewards = np.where(spending < 0, -np.inf, np.log1p(spending.clip(0)))
    for stage in reversed(range(60)):
        next_assets = 1.03 * assets[:, None] + np.array([0.7, 1, 1.3]) * (1 + stage / 60)
        values = (rewards + np.interp(next_assets, assets, values) @ [0.25, 0.5, 0.25]).max(axis=1)
    return values


STAGE_CASES: list[tuple[str, str, Callable[[], Values]]] = [
    ("seasonal demand: 401 states, 240 stages", SEASONAL_SOURCE, solve_seasonal_demand),
    ("mortality by age: 20,000 states, 60 stages", AGING_SOURCE, solve_aging_model),
    ("a discounted payoff: 20,000 states, 1,000 stages", DISCOUNT_SOURCE, solve_discounted_payoff),
    ("dynamic pricing: 301 states, 500 stages", PRICING_SOURCE, solve_pricing),
    ("limits and inflow by hour: 501 states, 720 stages", STORAGE_SOURCE, solve_storage),
    ("secretary problem: 2 states, 10,000 stages", SECRETARY_SOURCE, solve_secretary),
    ("American put: 1,001 states, 1,000 stages", PUT_SOURCE, solve_american_put),
    ("savings on a grid: 201 states, 60 stages", SAVINGS_SOURCE, solve_savings),
]
