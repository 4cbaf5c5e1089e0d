"""Textbook models, each compared with a reference value computed without mdpl."""

from fractions import Fraction
from functools import cache

import gymnasium
import numpy as np
from pytest import approx

import mdpl


def solve_source(text, **options):
    return mdpl.solve(mdpl.loads(text), **options)


def test_secretary_problem_matches_closed_form():
    result = solve_source(
        """
        const n = 10
        gamma 1
        start candidate(1, true)
        terminal done
        state candidate(t in 1..n, best in {false, true})
          action hire -> done reward t / n if best else 0
          action pass if t < n
            1 / (t + 1) -> candidate(t + 1, true)
            t / (t + 1) -> candidate(t + 1, false)
        """,
        exact=True,
    )
    # Optimal policy: reject three candidates, then hire the first who is the best so far.
    assert result.start_value == Fraction(3, 10) * sum(Fraction(1, k) for k in range(3, 10))


def test_pig_turn_matches_recursion():
    @cache
    def compute_value(total):  # rolling is optimal below 20
        return total if total >= 20 else sum(compute_value(total + die) for die in range(2, 7)) / 6

    result = solve_source(
        """
        gamma 1
        start turn(0)
        terminal over
        state turn(total in 0..40)
          action hold -> over reward total
          action roll if total <= 34
            draw die in 1..6
            when die == 1 -> over
            otherwise -> turn(total + die)
        """
    )
    assert result.start_value == approx(compute_value(0)) == approx(8.1418, abs=1e-4)


def test_job_search_matches_mccall_equation():
    wages, probabilities, continuation_value = np.array([10, 20, 30]), np.array([0.3, 0.5, 0.2]), 0
    for _ in range(1_000):  # fixed-point iteration on McCall's continuation value
        continuation_value = 5 + 0.9 * probabilities @ np.maximum(wages / 0.1, continuation_value)
    result = solve_source(
        """
        const wage = [10, 20, 30]
        const probability = [0.3, 0.5, 0.2]
        gamma 0.9
        state offer(i in 0..len(wage) - 1)
          action accept -> employed(i) reward wage[i]
          action reject reward 5
            draw j in 0..len(wage) - 1 weight probability[j]
            -> offer(j)
        state employed(i in 0..len(wage) - 1)
          -> employed(i) reward wage[i]
        """
    )
    values = [result.value(f"offer({i})") for i in range(3)]
    assert values == approx(np.maximum(wages / 0.1, continuation_value))


def test_american_put_matches_binomial_tree():
    def compute_payoff(up_move_count):
        return max(100 - 100 * 1.1**up_move_count, 0)

    @cache
    def compute_value(up_move_count, remaining_days):
        continuation_value = remaining_days and 0.99 * (
            0.55 * compute_value(up_move_count + 1, remaining_days - 1)
            + 0.45 * compute_value(up_move_count - 1, remaining_days - 1)
        )
        return max(compute_payoff(up_move_count), continuation_value)

    result = solve_source(
        """
        const days = 12
        def payoff(ups) = max(100 - 100 * 1.1 ** ups, 0)
        horizon days
        gamma 0.99
        start share(0)
        terminal sold
        state share(ups in -days..days)
          final reward payoff(ups)
          action exercise -> sold reward payoff(ups)
          action wait
            0.55 -> share(min(ups + 1, days))
            0.45 -> share(max(ups - 1, -days))
        """
    )
    assert result.start_value == approx(compute_value(0, 12))


def test_towers_of_hanoi_matches_minimum_move_count():
    result = solve_source(
        """
        const discs = 5
        def top(peg, on) = min([d if on[d] == peg else discs for d in 0..discs - 1])
        gamma 1
        report cost
        keep reachable
        start towers([A for d in 1..discs])
        state towers(on[discs] in {A, B, C})
          terminal if all(peg == C for peg in on)
          action move(from in {A, B, C}, to in {A, B, C}) if top(from, on) < top(to, on)
            cost 1
            -> towers([to if d == top(from, on) else on[d] for d in 0..discs - 1])
        """
    )
    assert result.start_value == approx(2**5 - 1)


def test_ehrenfest_urn_matches_stationary_distribution():
    result = solve_source(
        """
        const balls = 6
        average
        state urn(n in 0..balls)
          reward n == 0
          n / balls     -> urn(n - 1)
          1 - n / balls -> urn(n + 1)
        """
    )
    # Each ball is in the urn with probability 1/2.
    assert result.value("urn(3)") == approx(2**-6, abs=1e-6)


def test_taxi_matches_gymnasium_transition_table():
    model = mdpl.loads(
        """
        const stand = {R: [0, 0], G: [0, 4], Y: [4, 0], B: [4, 3]}
        const wall_to_the_east = [[0, 1], [1, 1], [3, 0], [4, 0], [3, 2], [4, 2]]
        def passes(r, c) = 0 <= c < 4 and [r, c] not in wall_to_the_east
        gamma 0.9
        terminal delivered
        state taxi(r in 0..4, c in 0..4, fare in {R, G, Y, B, aboard}, goal in {R, G, Y, B})
          action south -> taxi(min(r + 1, 4), c, fare, goal) cost 1
          action north -> taxi(max(r - 1, 0), c, fare, goal) cost 1
          action east -> taxi(r, c + passes(r, c), fare, goal) cost 1
          action west -> taxi(r, c - passes(r, c - 1), fare, goal) cost 1
          action pickup if fare != aboard and stand[fare] == [r, c]
            -> taxi(r, c, aboard, goal) cost 1
          action dropoff if fare == aboard and stand[goal] == [r, c] -> delivered reward 20
        """
    )
    table, values = gymnasium.make("Taxi-v4").unwrapped.P, [0] * 500
    for _ in range(25):  # an upper bound on the optimal episode length
        transitions = ([outcome for (outcome,) in table[state].values()] for state in range(500))
        values = [
            max(
                reward + 0.9 * values[successor] * (not is_terminal)
                for _, successor, reward, is_terminal in outcomes
            )
            for outcomes in transitions
        ]
    result = mdpl.solve(model)
    assert [result.value(name) for name in model.states if name != "delivered"] == approx(values)
