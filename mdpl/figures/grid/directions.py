"""Infers move directions from action names. A position or direction is column + row × 1j."""

import re
from itertools import product

import numpy as np

from mdpl.core.model import Model
from mdpl.core.names import split_call
from mdpl.figures.scene.geometry import Points

CARDINAL_DIRECTIONS = (-1j, 1j, -1 + 0j, 1 + 0j)  # up, down, left, right
DIRECTION_NAME_SETS = ["up down left right", "north south west east", "u d l r", "n s w e"]
MAX_GRID_ACTIONS = 20  # a model with more actions is not treated as a gridworld


def _build_direction_table() -> dict[str, complex]:
    table: dict[str, complex] = {}
    for names in DIRECTION_NAME_SETS:
        moves = list(zip(names.split(), CARDINAL_DIRECTIONS, strict=True))
        table |= moves
        for (vertical, dy), (horizontal, dx) in product(moves[:2], moves[2:]):
            table[vertical + horizontal] = table[horizontal + vertical] = dx + dy
    return table


DIRECTION_BY_NAME = _build_direction_table()


def get_action_directions(model: Model) -> Points:
    """Return each action's direction, or 0 if it is not a move, with a final 0 for CHANCE.

    Without a `grid` in `model`, names count as moves only if all four `CARDINAL_DIRECTIONS` occur.
    """
    actions = model.actions
    directions = list(map(_parse_direction, actions)) if len(actions) <= MAX_GRID_ACTIONS else []
    if directions and (model.annotations.grid or set(CARDINAL_DIRECTIONS) <= set(directions)):
        return np.array([*directions, 0], dtype=complex)
    return np.zeros(len(actions) + 1, dtype=complex)


def _parse_direction(action: str) -> complex:
    """Parse a name such as `up`, `North`, `up_left`, `NE` or `move(west)`; return 0 otherwise."""
    name, arguments = split_call(action.lower())
    return DIRECTION_BY_NAME.get(re.sub(r"[-_ ]", "", "".join(arguments) or name), 0)
