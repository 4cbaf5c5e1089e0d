"""The names and symbols that depend on whether rewards are maximized or costs minimized."""

from typing import NamedTuple

from mdpl.core.model import Model
from mdpl.core.objective import Direction


class Terminology(NamedTuple):
    reward_name: str
    return_name: str
    value_name: str
    gain_name: str
    reward_symbol: str
    value_symbol: str
    optimum_operator: str


TERMINOLOGY = {
    Direction.MAXIMIZE: Terminology("reward", "return", "value", "gain", "r", "v", "max"),
    Direction.MINIMIZE: Terminology("cost", "cost", "cost", "cost per step", "c", "cost", "min"),
}
GAME_OPERATOR = "opt"  # max or min, depending on the player


def get_optimum_operator(model: Model, state: int | None) -> str:
    """Return the operator that selects an action in `state`, or in any state if it is None."""
    operator = TERMINOLOGY[model.direction].optimum_operator
    if model.opponent_mask is None:
        return operator
    if state is None:
        return GAME_OPERATOR
    return {"max": "min", "min": "max"}[operator] if model.opponent_mask[state] else operator


def describe_game_operator(model: Model) -> list[str]:
    """Return the definition of GAME_OPERATOR, or an empty list unless `model` is a game."""
    if model.opponent_mask is None:
        return []
    player_operator, opponent_operator = (
        ("min", "max") if model.direction.is_minimize else ("max", "min")
    )
    return [
        f"{GAME_OPERATOR} is {opponent_operator} in the opponent's states,"
        f" and {player_operator} in the others."
    ]
