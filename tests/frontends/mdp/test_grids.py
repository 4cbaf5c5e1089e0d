"""Compares grid lowering with a reference implementation of the rules in docs/language.md."""

import random

import pytest
from pytest import approx

import mdpl
from tests.frontends.mdp.helpers import collect_errors, compile_transitions

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
TILES = """
  reward -1 - row
  tile G terminal reward 10
  tile T terminal
  tile m cost 3 + col
  tile C reward -100 -> cell(0, 0)
  tile P -> out
  tile A
    action jump -> out reward 7
terminal out
"""


def compute_direction_probabilities(move, slip):
    if slip == "slip 0.3 any":
        return {direction: 0.7 if direction == move else 0.1 for direction in MOVES}
    perpendicular_moves = ("left", "right") if move in ("up", "down") else ("up", "down")
    return (
        {move: 0.8, perpendicular_moves[0]: 0.1, perpendicular_moves[1]: 0.1} if slip else {move: 1}
    )


def simulate_move(tiles, row, column, direction, bump):
    neighbor = row + MOVES[direction][0], column + MOVES[direction][1]
    tile, default_reward = tiles.get(neighbor, "#"), -1 - row
    if tile == "#":
        return f"cell{row, column}", -5 if "reward" in bump else default_reward
    successor = {"C": "cell(0, 0)", "P": "out"}.get(tile, f"cell{neighbor}")
    return successor, {"G": 10, "m": -3 - column, "C": -100}.get(tile, default_reward)


def simulate_grid(rows, slip, bump):
    tiles = {(r, c): tile for r, row in enumerate(rows) for c, tile in enumerate(row)}
    for (row, column), tile in tiles.items():
        if tile == "A":
            yield (f"cell{row, column}", "jump"), ({"out": 1}, 7)
        for move, (row_offset, column_offset) in MOVES.items() if tile in ".m" else ():
            if (
                "never" in bump
                and tiles.get((row + row_offset, column + column_offset), "#") == "#"
            ):
                continue
            probabilities, expected_reward = {}, 0
            for direction, probability in compute_direction_probabilities(move, slip).items():
                successor, reward = simulate_move(tiles, row, column, direction, bump)
                probabilities[successor] = probabilities.get(successor, 0) + probability
                expected_reward += probability * reward
            yield (f"cell{row, column}", move), (approx(probabilities), approx(expected_reward))


@pytest.mark.parametrize("slip", ["", "slip 0.2", "slip 0.3 any"])
@pytest.mark.parametrize("bump", ["", "bump reward -5", "bump never", "bump never\nbump reward -5"])
def test_random_grid_matches_reference_implementation(slip, bump):
    rng = random.Random(slip + bump)
    for _ in range(2):
        # The border of empty cells gives every cell an action, even with `bump never`.
        rows = ["." * 7, *(f".{''.join(rng.choices('.#GTmCPA', k=6))}" for _ in range(2)), "." * 7]
        text = "\n".join(["grid", *(f"|{row}|" for row in rows), slip, bump, TILES])
        assert compile_transitions(text) == dict(simulate_grid(rows, slip, bump))


def compile_initial_distribution(text):
    model = mdpl.loads(text)
    return {
        name: probability
        for name, probability in zip(model.states, model.start_probabilities, strict=True)
        if probability
    }


def test_grid_initial_distribution_is_uniform_over_start_tiles():
    assert compile_initial_distribution("grid\n|S.|\n|#S|") == {
        "cell(0, 0)": 0.5,
        "cell(1, 1)": 0.5,
    }
    assert compile_initial_distribution("start B\ngrid\n|S.B|") == {"cell(0, 2)": 1}
    assert mdpl.loads("grid\n|..|").start_probabilities is None


def test_cell_alias_resolves_in_targets_terminals_and_patterns():
    text = "grid\n|ABG|\nterminal G\nstate door\n -> B\npolicy p\n in A take up\n in * take right"
    assert compile_transitions(text)["door", None] == ({"cell(0, 1)": 1}, 0)
    assert mdpl.loads(text).tensors.terminal_mask.tolist() == [False, False, True, False]
    assert not [note for note in mdpl.loads(text).notes if note.severity == "warning"]


def test_state_name_cannot_collide_with_cell_alias():
    assert "collides with a cell alias" in collect_errors("grid\n|.B|\nstate B\n -> B")[0].message


def test_model_retains_grid_tiles():
    model = mdpl.loads('grid\n | S # ( |  # a comment with a |\n |\t.\u00a0" 1|\n tile 1\n tile (')
    assert model.annotations.grid.tiles == ("S#(", '."1')


def test_empty_tile_reward_does_not_apply_to_bump():
    transitions = compile_transitions("grid\n|..|\nreward -1\ntile . reward 2")
    assert (transitions["cell(0, 0)", "right"][1], transitions["cell(0, 0)", "left"][1]) == (2, -1)


def test_tile_actions_are_evaluated_only_on_their_tile():
    text = "grid\n|..A|\ntile A\n action back(k in 1..4 // col) if 2 / col > 0 -> cell(0, col - k)"
    assert [action for state, action in compile_transitions(text) if state == "cell(0, 2)"] == [
        "back(1)",
        "back(2)",
    ]


@pytest.mark.parametrize("line", ["slip 1.5", "slip -0.1", "reward nope", "reward 1 / 0"])
def test_invalid_grid_attribute_reports_one_error_at_its_line(line):
    assert [error.location.line for error in collect_errors(f"grid\n|S.|\n|..|\n{line}")] == [4]
