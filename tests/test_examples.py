"""Checks each bundled example against reference values.

The values are published, derived in the test, or computed by an independent solver.
"""

from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog
from scipy.stats import poisson

import mdpl

EXAMPLES = Path(__file__).parent.parent / "examples"


def get_values(result, *states):
    return [result.value(state) for state in states]


def format_cell_names(rows, columns):
    return [f"cell({row}, {column})" for row in rows for column in columns]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mdp")), ids=lambda path: path.stem)
def test_example_has_summary_title_test_and_no_warnings(path, example):
    summary = path.read_text(encoding="utf-8").splitlines()[0]
    assert summary.startswith("# ")
    assert len(summary) <= 90
    assert example(path.stem).annotations.title
    assert [note for note in example(path.stem).notes if note.severity == "warning"] == []
    assert f"test_{path.stem}_matches_reference" in globals()


def test_student_matches_reference(example):
    model, states = example("student"), ("home", "pub", "group", "office")
    assert get_values(mdpl.solve(model), *states) == approx([6, 6, 8, 10])
    assert get_values(mdpl.evaluate(model, "hasty"), *states) == approx([0, 0, 2, 10], abs=1e-6)
    uniform_result = mdpl.evaluate(model, "uniform")
    assert get_values(uniform_result, *states) == approx([-17 / 13, -30 / 13, 35 / 13, 96 / 13])


@pytest.mark.parametrize(
    ("gamma", "expected", "tolerance"),
    [  # as on the slides of Silver's second lecture
        (0, [-2, -2, -2, 10, 1, -1], 1e-6),
        (0.9, [-5.0, 0.9, 4.1, 10, 1.9, -7.6], 0.05),
        (1, [-13, 1.5, 4.3, 10, 0.8, -23], 0.5),
    ],
)
def test_student_chain_matches_reference(example, gamma, expected, tolerance):
    result = mdpl.solve(example("student_chain"), gamma=gamma)
    states = ("Class 1", "Class 2", "Class 3", "Pass", "Pub", "Phone")
    assert get_values(result, *states) == approx(expected, abs=tolerance)


def test_random_walk_matches_reference(example):
    result = mdpl.solve(example("random_walk"))
    assert get_values(result, *"ABCDE") == approx([k / 6 for k in range(1, 6)], abs=1e-6)


def test_small_gridworld_matches_reference(example):
    result = mdpl.evaluate(example("small_gridworld"), "uniform")
    step_counts = [[0, 14, 20, 22], [14, 18, 20, 20], [20, 20, 18, 14], [22, 20, 14, 0]]
    assert -result.values.reshape(4, 4) == approx(np.array(step_counts))


def test_robot_grid_matches_reference(example):
    assert mdpl.solve(example("robot_grid")).values == approx([90, 100, 0, 81, 90, 100])


def test_game_show_matches_reference(example):
    model = example("game_show")
    result, questions = mdpl.solve(model), [f"question({n})" for n in range(4)]
    assert get_values(result, *questions) == approx([3746.25, 4162.5, 5550, 11100])
    greedy_actions = [result.greedy_actions(question) for question in questions]
    assert greedy_actions == [["answer"], ["answer"], ["answer"], ["quit"]]


@pytest.mark.parametrize("loss", [-1, 0])
def test_tic_tac_toe_matches_reference(loss):
    model = mdpl.load(EXAMPLES / "tic_tac_toe.mdp", constants={"loss": loss})
    assert len(model.states) == 630
    assert mdpl.solve(model).start_value == approx(191 / 192)


def test_cliff_matches_reference(example):
    assert len(example("cliff").states) == 38
    assert mdpl.solve(example("cliff")).start_value == approx(-13)


def test_four_by_three_matches_reference(example):
    top_row, middle_row = [0.8516, 0.9078, 0.9578, 0], [0.8016, 0.7003, 0]
    bottom_row = [0.7453, 0.6953, 0.6514, 0.4279]
    assert mdpl.solve(example("four_by_three")).values == approx(
        top_row + middle_row + bottom_row, abs=1e-4
    )


def test_portals_matches_reference(example):
    model, top_row = example("portals"), format_cell_names([0], range(5))
    uniform_values = [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]
    optimal_values = [21.9775, 24.4194, 21.9775, 19.4194, 17.4775]
    assert get_values(mdpl.evaluate(model, "uniform"), *top_row) == approx(uniform_values, abs=1e-4)
    assert get_values(mdpl.solve(model), *top_row) == approx(optimal_values, abs=1e-4)


def test_car_rental_matches_reference(example):
    # These values come from an independent solver, not from a publication.
    actual = get_values(
        mdpl.solve(example("car_rental")), "lots(0, 0)", "lots(10, 10)", "lots(20, 20)"
    )
    assert actual == approx([421.414063, 574.948324, 636.989607], abs=1e-5)


def test_gambler_matches_reference(example):
    model = example("gambler")
    result = mdpl.solve(model)
    actual = get_values(result, *(f"capital({c})" for c in (25, 50, 51, 99)))
    assert actual == approx([0.16, 0.4, 0.403098437, 0.964332967], abs=1e-6)
    assert result.greedy_actions("capital(51)") == ["stake(1)", "stake(49)"]
    assert result.greedy_actions("capital(64)") == ["stake(11)", "stake(14)", "stake(36)"]


def test_inventory_matches_reference(example):
    model = example("inventory")
    assert mdpl.solve(model).values == approx([4.1875, 8.0625, 12.125, 14.1875])
    infinite_horizon_result = mdpl.solve(model, gamma=0.9, horizon=np.inf)
    assert infinite_horizon_result.values == approx(
        [17.531810, 21.721254, 25.444156, 27.531810], abs=1e-5
    )
    assert mdpl.solve(model, average=True).values == approx([97 / 44] * 4, abs=1e-6)


def test_windy_gridworld_matches_reference(example):
    assert mdpl.solve(example("windy_gridworld")).start_value == approx(-15)  # Sutton & Barto


def test_recycling_robot_matches_reference(example):
    # Search when high, recharge when low: low = 0.9 high, high = 2 + 0.9 (0.8 high + 0.2 low).
    high_value = 2 / (1 - 0.9 * 0.8 - 0.9 * 0.2 * 0.9)
    model = example("recycling_robot")
    result = mdpl.solve(model)
    assert get_values(result, "high", "low") == approx([high_value, 0.9 * high_value])
    assert result.greedy_actions("low") == ["recharge"]


def test_frozen_lake_matches_reference(example):
    gymnasium = pytest.importorskip("gymnasium")
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    expected = [0] * 16
    for _ in range(1000):
        expected = [
            max(
                sum(p * (r + 0.99 * expected[successor]) for p, successor, r, _ in move)
                for move in moves.values()
            )
            for moves in table.values()
        ]
    assert mdpl.solve(example("frozen_lake")).values == approx(expected, abs=1e-6)
    assert mdpl.solve(example("frozen_lake"), gamma=1).start_value == approx(14 / 17, abs=1e-6)


def test_forest_matches_reference(example):
    # Always waiting: v2 = v1 + 4, v1 = 0.09 v0 + 0.81 v2 and v0 = 0.09 v0 + 0.81 v1.
    assert mdpl.solve(example("forest")).values == approx([26.244, 29.484, 33.484])


def test_machine_matches_reference(example):
    # The stationary distribution over conditions is (2, 15, 2, 2) / 21 with overhauls, and
    # (2, 7, 2, 2) / 13 without.
    model = example("machine")
    optimal_result = mdpl.solve(model)
    assert abs(optimal_result.start_value) == approx((15 * 1 + 2 * 4 + 2 * 6) / 21, abs=1e-6)
    assert optimal_result.greedy_actions("machine(major)") == ["overhaul"]
    no_overhaul_result = mdpl.evaluate(model, "run_until_broken")
    assert abs(no_overhaul_result.start_value) == approx((7 * 1 + 2 * 3 + 2 * 6) / 13, abs=1e-6)


def test_queue_matches_reference(example):
    def compute_mean_cost(threshold):
        """Return the mean cost of the queue that serves fast from length `threshold` upward."""
        is_fast = np.arange(11) >= threshold
        weights = np.cumprod([1, *(0.3 / np.where(is_fast, 0.6, 0.25)[1:])])
        return np.average(np.arange(11) + 8 * is_fast, weights=weights)

    model = example("queue")
    assert abs(mdpl.solve(model).start_value) == approx(
        min(map(compute_mean_cost, range(12))), abs=1e-6
    )
    assert abs(mdpl.evaluate(model, "always_fast").start_value) == approx(
        compute_mean_cost(0), abs=1e-6
    )


def test_blackjack_matches_reference(example):
    deck = {card: Fraction(4 if card == 10 else 1, 13) for card in range(1, 11)}

    def compute_total(hard_total, has_ace):
        return hard_total + 10 if has_ace and hard_total <= 11 else hard_total

    def average_over_cards(compute_value, hard_total, has_ace, context):
        return sum(
            p * compute_value(hard_total + card, has_ace or card == 1, context)
            for card, p in deck.items()
        )

    @cache
    def compute_stick_value(hard_total, has_ace, player_total):
        dealer_total = compute_total(hard_total, has_ace)
        if dealer_total < 17:
            return average_over_cards(compute_stick_value, hard_total, has_ace, player_total)
        return (
            1
            if dealer_total > 21
            else (player_total > dealer_total) - (player_total < dealer_total)
        )

    @cache
    def compute_player_value(hard_total, has_ace, dealer_card):
        if hard_total > 21:
            return -1
        hit_value = average_over_cards(compute_player_value, hard_total, has_ace, dealer_card)
        player_total = compute_total(hard_total, has_ace)
        return (
            hit_value
            if player_total < 12
            else max(hit_value, compute_stick_value(dealer_card, dealer_card == 1, player_total))
        )

    model = example("blackjack")
    optimal_result = mdpl.solve(model)
    assert optimal_result.start_value == approx(
        float(sum(p * compute_player_value(0, False, c) for c, p in deck.items()))
    )
    assert optimal_result.value("hand(18, 9, true)") == approx(
        float(compute_player_value(8, True, 9))
    )
    # Sutton & Barto print this value in example 5.4.
    assert mdpl.evaluate(model, "stick_on_20").value("hand(13, 2, true)") == approx(
        -0.27726, abs=2e-4
    )


def test_pig_matches_reference():
    # Value iteration on the symmetric form of Neller and Presser, in which a pass is 1 − P.
    goal, win_probabilities = 8, {}

    def get_win_probability(player_score, opponent_score, turn_total):
        return (
            1
            if player_score + turn_total >= goal
            else win_probabilities.get((player_score, opponent_score, turn_total), 0.5)
        )

    for _, (score, opponent_score, turn_total) in product(
        range(40), product(range(goal), repeat=3)
    ):
        roll_sum = sum(
            get_win_probability(score, opponent_score, turn_total + die) for die in range(2, 7)
        )
        hold_value = (
            1 - get_win_probability(opponent_score, score + turn_total, 0) if turn_total else 0
        )
        win_probabilities[score, opponent_score, turn_total] = max(
            (1 - get_win_probability(opponent_score, score, 0) + roll_sum) / 6, hold_value
        )
    assert mdpl.solve(mdpl.example("pig", {"goal": goal})).start_value == approx(
        win_probabilities[0, 0, 0]
    )


def test_battery_matches_reference(example):
    # The linear program over the long-run frequencies of (length, power).
    flow_matrix = np.kron(np.eye(5), np.ones(3))
    for queue_length, power, sent_count, arrival in product(range(5), range(3), (0, 1), (0, 1)):
        success_probability = [0, 0.5, 0.8][power] * (queue_length > 0)
        flow_matrix[min(queue_length - sent_count + arrival, 4), 3 * queue_length + power] -= [
            1 - success_probability,
            success_probability,
        ][sent_count] * [0.7, 0.3][arrival]
    delays, energies = np.repeat(range(5), 3), np.tile([0, 1, 4], 5)
    expected = linprog(delays, [energies], [0.5], [*flow_matrix, np.ones(15)], np.eye(6)[5])
    result = mdpl.solve(example("battery"))
    assert result.start_value == approx(expected.fun)
    assert result.shadow_prices == approx({"energy": expected.ineqlin.marginals[0]})


def test_tickets_matches_reference(example):
    values, prices, buyer_counts = (
        np.zeros(11),
        np.array([[100], [150], [200], [300]]),
        np.arange(40),
    )
    for stage in reversed(range(30)):
        pmf = poisson.pmf(buyer_counts, 1.5 * np.exp(-prices / (100 + 5 * stage)))
        sales = np.minimum.outer(range(11), buyer_counts)
        returns = [
            prices * sold_counts + values[ticket_count - sold_counts]
            for ticket_count, sold_counts in enumerate(sales)
        ]
        values = (pmf * returns).sum(axis=2).max(axis=1)
    assert mdpl.solve(example("tickets")).values == approx(values, rel=1e-12)


def test_fishery_matches_reference(example):
    stock_levels, values = np.linspace(0, 1, 41), np.zeros(41)
    for _ in range(500):
        next_values = np.mean(
            [
                np.interp(
                    stock_levels + growth_rate * stock_levels * (1 - stock_levels),
                    stock_levels,
                    values,
                )
                for growth_rate in (0.4, 0.8)
            ],
            axis=0,
        )
        values = stock_levels + np.maximum.accumulate(0.95 * next_values - stock_levels)
    assert mdpl.solve(example("fishery")).values == approx(values, abs=1e-6)


def test_bus_engine_matches_reference(example):
    mileages, values = np.arange(30), np.zeros(30)
    for _ in range(600):
        next_values = [0.35, 0.6, 0.05] @ values[np.minimum(np.add.outer(range(3), mileages), 29)]
        values = np.logaddexp(-0.1 * mileages + 0.95 * next_values, -10 + 0.95 * values[0])
    assert mdpl.solve(example("bus_engine"), temperature=1).values == approx(-values, abs=1e-6)
