"""Describes the transitions of a board as text, for a problem sheet.

The rules are inferred from the outcomes, which works for a `grid` and for a state family alike.
Every move is checked against them, and those that differ are returned, to be listed in full.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import NamedTuple

from mdpl.figures.graph.transition_labels import format_model_number
from mdpl.figures.grid.board import FLOOR, WALL, Board
from mdpl.figures.grid.tiles import (
    NO_EFFECT,
    TileEffect,
    find_step_reward,
    format_reward,
    infer_tile_effects,
    select_described_effects,
)
from mdpl.linalg.arrays import Number

MAX_MOVES = 10_000  # a larger board gets no description
MAX_WIND_SPEED = 3
MAX_REWARD_CLAUSES = 4
ARROWS = {-1j: "↑", 1j: "↓", -1: "←", 1: "→"}
# By the displacement as a multiple of the intended one. With y downward, 1j turns right.
SLIP_NAMES = {
    1: "as intended",
    -1j: "to its left",
    1j: "to its right",
    -1: "backward",
    0: "nowhere",
}

type Distribution = dict[complex, float]


class Move(NamedTuple):
    choice: int
    position: complex
    direction: complex
    outcomes: Distribution  # by position; NaN for a state that is not on the board


@dataclass(frozen=True)
class MovementRule:
    board: Board
    cells: frozenset[complex]
    slip: Distribution = field(default_factory=lambda: {1: 1})
    wind: dict[int, complex] = field(default_factory=dict)  # by column, or by row
    is_wind_by_row: bool = False
    has_described_redirects: bool = True  # whether the legend explains every redirecting tile

    def get_line(self, position: complex) -> int:
        return int(position.imag if self.is_wind_by_row else position.real)

    def get_wind(self, position: complex) -> complex:
        return self.wind.get(self.get_line(position), 0)

    def find_destination(self, position: complex, displacement: complex) -> complex | None:
        """Return the cell reached from `position` by `displacement` plus wind.

        A wall blocks the move. Return None if the destination is a tile that redirects the agent.
        """
        destination = position + displacement + self.get_wind(position)
        row_count, column_count = self.board.shape
        destination = complex(
            min(max(destination.real, 0), column_count - 1),
            min(max(destination.imag, 0), row_count - 1),
        )
        if destination in self.cells:
            return destination
        return position if self.board.get_letter(destination) in (WALL, FLOOR) else None

    def is_move_predicted(self, move: Move) -> bool:
        """Return whether this rule predicts the successor distribution of `move`."""
        expected: Distribution = defaultdict(float)
        for factor, probability in self.slip.items():
            destination = self.find_destination(move.position, factor * move.direction)
            if destination is None:
                return self.has_described_redirects
            expected[destination] += probability
        return expected.keys() == move.outcomes.keys() and all(
            math.isclose(probability, move.outcomes[cell]) for cell, probability in expected.items()
        )


class Dynamics(NamedTuple):
    sentences: list[tuple[str, str]]  # each with the part of the model that it describes
    explained_choices: list[int]  # those that the sentences and the legend determine


def describe_dynamics(board: Board) -> Dynamics:
    if not board.has_moves or len(board.choices) > MAX_MOVES:
        return Dynamics([], [])
    moves, effects = list(_read_moves(board)), select_described_effects(infer_tile_effects(board))
    cells = frozenset(board.positions.tolist())
    redirects = set(board.letters).difference(map(board.get_letter, cells))
    is_described = all(effects.get(letter, NO_EFFECT).successor is not None for letter in redirects)
    windless_rule = MovementRule(board, cells, has_described_redirects=is_described)
    rule = _infer_slip(_infer_wind(windless_rule, moves), moves)
    regular_moves = list(filter(rule.is_move_predicted, moves))
    reward_sentences, explained_choices = _infer_rewards(rule, regular_moves, effects)
    for choice, position in zip(board.choices.tolist(), board.choice_positions, strict=True):
        if effects.get(board.get_letter(position), NO_EFFECT).action is not None:
            explained_choices.append(choice)
    has_exceptions = len(regular_moves) < len(moves)
    sentences = [
        ("actions", _describe_actions(rule, moves)),
        *(("rewards", text) for text in reward_sentences),
        *(("probabilities", text) for text in _describe_slip(rule, has_exceptions)),
        *(("probabilities", text) for text in _describe_wind(rule)),
    ]
    if board.tiles is not None and len(explained_choices) < len(board.choices):
        sentences.append(("probabilities", "cell(row, column) counts from 0 at the top left."))
    return Dynamics(sentences, explained_choices)


def _read_moves(board: Board) -> Iterator[Move]:
    position_of = dict(zip(board.states.tolist(), board.positions.tolist(), strict=True))
    for choice, position, direction in board.moves:
        distribution: Distribution = defaultdict(float)
        for successor, probability, _ in board.model.outcomes.list_outcomes(choice):
            distribution[position_of.get(successor, math.nan)] += float(probability)
        yield Move(choice, position, direction, dict(distribution))


def _infer_wind(windless_rule: MovementRule, moves: list[Move]) -> MovementRule:
    """Return `windless_rule` with the per-column or per-row wind that matches the most `moves`."""
    winds = [0j, *(speed * unit for speed in range(1, MAX_WIND_SPEED + 1) for unit in ARROWS)]

    def count_matches(rule: MovementRule, line_moves: list[Move]) -> int:
        return sum(
            rule.find_destination(move.position, move.direction) in (None, *move.outcomes)
            for move in line_moves
        )

    if count_matches(windless_rule, moves) == len(moves):
        return windless_rule
    candidates = [windless_rule]
    for rule in (windless_rule, replace(windless_rule, is_wind_by_row=True)):
        moves_by_line = defaultdict(list)
        for move in moves:
            moves_by_line[rule.get_line(move.position)].append(move)
        wind = {}
        for line, line_moves in moves_by_line.items():
            counts = [
                count_matches(replace(rule, wind={line: candidate}), line_moves)
                for candidate in winds
            ]
            wind[line] = winds[counts.index(max(counts))]
        candidates.append(replace(rule, wind=wind))
    return max(candidates, key=lambda rule: count_matches(rule, moves))


def _infer_slip(rule: MovementRule, moves: list[Move]) -> MovementRule:
    """Return `rule` with the observed or standard slip distribution that fits the most `moves`."""

    def observe_slip(move: Move) -> Iterator[tuple[complex, float]]:
        for cell, probability in move.outcomes.items():
            displacement = cell - move.position - rule.get_wind(move.position)
            yield displacement / move.direction, round(probability, 12)

    patterns = Counter(frozenset(observe_slip(move)) for move in moves)
    observed_slips = [dict(pattern) for pattern, _ in patterns.most_common(12)]
    slips: list[Distribution] = [{1: 1}]
    slips += [slip for slip in observed_slips if slip.keys() <= SLIP_NAMES.keys()]
    # Near walls, no single move may show the whole pattern.
    for success_probability in {slip[1] for slip in observed_slips if 0 < slip.get(1, 0) < 1}:
        for directions in ([-1j, 1j], [-1j, 1j, -1]):
            slips.append(
                {1: success_probability}
                | dict.fromkeys(directions, (1 - success_probability) / len(directions))
            )
    candidates = (replace(rule, slip=slip) for slip in slips)
    return max(candidates, key=lambda candidate: sum(map(candidate.is_move_predicted, moves)))


def _describe_actions(rule: MovementRule, moves: list[Move]) -> str:
    model = rule.board.model
    names = dict.fromkeys(str(model.get_action_name(move.choice)) for move in moves)
    if any(rule.wind.values()):
        return f"Moves: {', '.join(names)}. A move stops at the edge of the grid."
    is_blocked = any(
        rule.find_destination(move.position, move.direction) == move.position for move in moves
    )
    effect = "leaves the agent in place" if is_blocked else "cannot be chosen"
    return f"Moves: {', '.join(names)}. A move into a wall or off the grid {effect}."


def _describe_slip(rule: MovementRule, has_exceptions: bool) -> Iterator[str]:
    if (slip := rule.slip) == {1: 1}:
        if not (has_exceptions or any(rule.wind.values())):
            yield "Moves are deterministic."
        return
    names = dict(SLIP_NAMES)
    if slip.get(-1j, 0) == slip.get(1j):
        del names[1j]
        names[-1j] = "to each side"
    clauses = (
        f"{names[key]} with probability {format_model_number(slip[key])}"
        for key in names
        if key in slip
    )
    first_clause, *other_clauses = clauses
    short_clauses = (text.replace("probability ", "") for text in other_clauses)
    yield f"A move goes {', '.join([first_clause, *short_clauses])}."


def _describe_wind(rule: MovementRule) -> Iterator[str]:
    if any(rule.wind.values()):
        line_name = "row" if rule.is_wind_by_row else "column"
        line_count = rule.board.shape[0 if rule.is_wind_by_row else 1]
        winds = (rule.wind.get(line, 0) for line in range(line_count))
        texts = (f"{ARROWS[wind / abs(wind)]}{abs(wind):g}" if wind else "0" for wind in winds)
        yield f"A move gains the wind of the {line_name} that it starts in: {', '.join(texts)}."


def _infer_rewards(
    rule: MovementRule, moves: list[Move], effects: dict[str, TileEffect]
) -> tuple[list[str], list[int]]:
    """Infer reward rules for `moves` beyond the tile `effects` that the legend describes.

    Return the rules as sentences, and the choices whose rewards conform to them.
    """
    board, model = rule.board, rule.board.model
    redirects = {
        (effect.successor, effect.reward) for effect in effects.values() if effect.action is None
    }
    step_reward = find_step_reward(board)
    # By successor, or by None for a blocked move: the choices that have each reward.
    choices: dict[int | None, dict[Number, list[int]]] = defaultdict(lambda: defaultdict(list))
    for move in moves:
        state = model.tensors.state_of_choice[move.choice]
        for successor, _, reward in model.outcomes.list_outcomes(move.choice):
            if (successor, reward) not in redirects:
                choices[None if successor == state else successor][reward].append(move.choice)
    modes = {
        key: max(reward_groups, key=lambda reward: len(reward_groups[reward]))
        for key, reward_groups in choices.items()
    }
    default_reward = mode(modes.values()) if step_reward is None and modes else step_reward or 0
    expected_rewards: dict[int | None, Number] = dict.fromkeys(modes, default_reward)
    for state, position in zip(board.states.tolist(), board.positions.tolist(), strict=True):
        effect = effects.get(board.get_letter(position), NO_EFFECT)
        if effect.reward is not None and effect.action is None:
            expected_rewards[state] = effect.reward
    clauses: list[str] = []
    for key, reward in modes.items():
        is_entry_reward = len(choices[key]) == 1 and reward != expected_rewards[key]
        if key is not None and is_entry_reward and len(clauses) < MAX_REWARD_CLAUSES:
            clauses.append(f"; into {model.states[key]}, {format_reward(model, reward)}")
            expected_rewards[key] = reward
    sentences = []
    if clauses or step_reward is None:
        sentences.append(f"A move has {format_reward(model, default_reward)}{''.join(clauses)}.")
    if modes.get(None, default_reward) != default_reward:
        sentences.append(f"A blocked move has {format_reward(model, modes[None])}.")
        expected_rewards[None] = modes[None]
    exceptions = {
        choice
        for key, choices_by_reward in choices.items()
        for reward, members in choices_by_reward.items()
        for choice in members
        if reward != expected_rewards[key]
    }
    return sentences, [move.choice for move in moves if move.choice not in exceptions]
