"""Infers the effect of each grid letter from the outcomes of the moves onto its tiles."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mdpl.core.model import Model
from mdpl.figures.grid.board import FLOOR, Board
from mdpl.linalg.arrays import Number
from mdpl.reports.numbers import format_number, typeset_number

MAX_DESCRIBED_TILES = 8


@dataclass(frozen=True)
class TileEffect:
    reward: Number | None = None  # None if it varies or equals the step reward
    successor: int | None = None  # the redirect target, if the tile is not a state
    action: str | None = None  # set if the effect applies on leaving the tile


NO_EFFECT = TileEffect()


def format_reward(model: Model, reward: Number) -> str:
    if model.direction.is_minimize:
        return f"cost {typeset_number(format_number(model.direction.apply(reward)))}"
    return f"r = {'+' if reward > 0 else ''}{typeset_number(format_number(reward))}"


def find_step_reward(board: Board) -> Number | None:
    """Return the reward of moves onto FLOOR tiles, or None if it is not constant."""
    outcome_counts, _ = _count_entry_outcomes(board, FLOOR)
    rewards = {reward for _, reward in outcome_counts}
    return rewards.pop() if len(rewards) == 1 else None


def infer_tile_effects(board: Board) -> dict[str, TileEffect]:
    step_reward = find_step_reward(board)
    return {
        letter: _infer_exit_effect(board, letter) or _infer_entry_effect(board, letter, step_reward)
        for letter in board.letters
    }


def select_described_effects(effects: dict[str, TileEffect]) -> dict[str, TileEffect]:
    """Return the `effects` that the legend describes."""
    letters = [letter for letter in effects if effects[letter] != NO_EFFECT]
    return {letter: effects[letter] for letter in letters[:MAX_DESCRIBED_TILES]}


def _infer_exit_effect(board: Board, letter: str) -> TileEffect | None:
    """Return the effect of `letter` if its tiles have one non-move action with one outcome."""
    choice_mask = np.isin(board.choice_positions, board.find_tiles(letter))
    if board.directions[choice_mask].any():
        return None
    effects = {
        TileEffect(reward, successor, board.model.get_action_name(choice))
        for choice in board.choices[choice_mask].tolist()
        for successor, _, reward in board.model.outcomes.list_outcomes(choice)
    }
    return effects.pop() if len(effects) == 1 else None


def _infer_entry_effect(board: Board, letter: str, step_reward: Number | None) -> TileEffect:
    outcome_counts, move_count = _count_entry_outcomes(board, letter)
    common_outcomes = [outcome for outcome, count in outcome_counts.items() if count == move_count]
    if len(common_outcomes) != 1:
        return NO_EFFECT
    successor, reward = common_outcomes[0]
    return TileEffect(None if reward == step_reward else reward, successor)


def _count_entry_outcomes(
    board: Board, letter: str
) -> tuple[Counter[tuple[int | None, Number]], int]:
    """Return the count of each (successor, reward) of moves onto `letter`, and the move count.

    The successor is None for an outcome that ends on the tile itself.
    """
    outcome_counts: Counter[tuple[int | None, Number]] = Counter()
    if board.tiles is None:
        return outcome_counts, 0
    state_by_position = dict(zip(board.positions.tolist(), board.states.tolist(), strict=True))
    tile_positions = set(board.find_tiles(letter).tolist())
    moves = [(choice, position + direction) for choice, position, direction in board.moves]
    moves = [
        (choice, destination) for choice, destination in moves if destination in tile_positions
    ]
    for choice, destination in moves:
        pairs = {(state, reward) for state, _, reward in board.model.outcomes.list_outcomes(choice)}
        if (tile_state := state_by_position.get(destination)) is None:
            outcome_counts.update(pairs)
        else:
            outcome_counts.update((None, reward) for state, reward in pairs if state == tile_state)
    return outcome_counts, len(moves)
