"""The hyperparameters of all learners. Imported by the CLI, so this module avoids NumPy."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mdpl.learning.schedules import Schedule, parse_schedule
from mdpl.support import limits
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option
from mdpl.support.number_parser import parse_number

TRACE_KINDS = ("accumulating", "replacing", "dutch")
IMPORTANCE_KINDS = ("ordinary", "weighted")
EXPLORATION_KINDS = ("epsilon-greedy", "ucb", "softmax", "count-based")
BOOLEAN_KEYWORDS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Hyperparameter:
    """An option of `learn` that takes a list of values."""

    symbol: str  # in reports and plots; empty if a value describes itself
    metavar: str  # empty for a flag
    help: str
    parse: Callable[[str, Any], Any]  # of the keyword and one value, which may be text


def _parse_step_size(name: str, value: object, maximum: float = 1) -> Schedule:
    if (schedule := parse_schedule(name, value, maximum)).scale == 0:
        raise OptionError(t"{Option(name)} must be greater than 0, got {value}")
    return schedule


def _parse_real(
    name: str, value: object, maximum: float = math.inf, is_positive: bool = False
) -> float:
    with suppress(ValueError, OverflowError):
        number = float(parse_number(str(value)))
        if 0 <= number <= maximum and (number or not is_positive):
            return number
    bounds_text = "greater than 0" if is_positive else "of at least 0"
    bounds_text = bounds_text if maximum == math.inf else f"from 0 to {maximum}"
    raise OptionError(t"{Option(name)} must be a number {bounds_text}, got `{value}`")


def _parse_count(name: str, value: object, minimum: int, maximum: int) -> int:
    with suppress(ValueError):
        if minimum <= (count := int(str(value))) <= maximum:
            return count
    raise OptionError(
        t"{Option(name)} must be an integer from {minimum} to {maximum:,}, got `{value}`"
    )


def _parse_keyword(name: str, value: object, keywords: tuple[str, ...]) -> str:
    if (keyword := str(value).lower()) not in keywords:
        raise create_unknown_value_error(f"value of {name}", str(value), keywords)
    return keyword


def _parse_boolean(name: str, value: object) -> bool:
    return BOOLEAN_KEYWORDS[_parse_keyword(name, value, tuple(BOOLEAN_KEYWORDS))]


def _parse_initial_estimate(name: str, value: object) -> object:
    """Parse a numeric string `value`. Any other value is resolved later, with the model."""
    with suppress(ValueError):
        return parse_number(value) if isinstance(value, str) else value
    return value


def _define_keyword_option(symbol: str, keywords: tuple[str, ...], help: str) -> Hyperparameter:
    parse = partial(_parse_keyword, keywords=keywords)
    return Hyperparameter(symbol, "|".join(keywords), help, parse)


def _define_count_option(symbol: str, minimum: int, maximum: int, help: str) -> Hyperparameter:
    parse = partial(_parse_count, minimum=minimum, maximum=maximum)
    return Hyperparameter(symbol, "N", help, parse)


# By Python keyword, in the order in which reports list them.
HYPERPARAMETERS = {
    "batch": Hyperparameter(
        "batch", "", "After each episode, fit all episodes so far (td and mc).", _parse_boolean
    ),
    "n": _define_count_option("n", 1, limits.MAX_EPISODE_STEPS, "Steps in an n-step return."),
    "lambda_": Hyperparameter(
        "λ", "X", "Decay rate of eligibility traces.", partial(_parse_real, maximum=1)
    ),
    "trace": _define_keyword_option("trace", TRACE_KINDS, "Kind of eligibility trace."),
    "behavior": Hyperparameter(
        "behavior", "P", "The policy that acts in off-policy Monte Carlo.", lambda _, value: value
    ),
    "importance": _define_keyword_option(
        "importance", IMPORTANCE_KINDS, "Kind of importance sampling."
    ),
    "planning_steps": _define_count_option(
        "planning steps", 0, limits.MAX_PLANNING_STEPS, "Planning updates per real step."
    ),
    "kappa": Hyperparameter("κ", "X", "Weight of the bonus of dyna-q-plus.", _parse_real),
    "theta": Hyperparameter("θ", "X", "Priority threshold of prioritized-sweeping.", _parse_real),
    "baseline": Hyperparameter(
        "baseline", "yes|no", "Subtract a baseline in gradient-bandit or reinforce.", _parse_boolean
    ),
    "improve_every": _define_count_option(
        "episodes per improvement",
        1,
        limits.MAX_EPISODES,
        "Episodes between the improvements of td-policy-iteration.",
    ),
    "alpha": Hyperparameter(
        "α",
        "X|1/n|1/n^0.7",
        "Step size: constant, or decaying with the visit count n.",
        partial(_parse_step_size, maximum=math.inf),  # the limit depends on the method
    ),
    "beta": Hyperparameter(
        "β", "X|1/n", "Step size of a baseline, a critic or the average reward.", _parse_step_size
    ),
    "explore": _define_keyword_option(
        "", EXPLORATION_KINDS, "How a control method selects actions."
    ),
    "epsilon": Hyperparameter(
        "ε",
        "X|1/k|1/n^0.3",
        "Exploration rate: constant, or decaying with the episode k or a state's visit count n.",
        parse_schedule,
    ),
    "ucb_c": Hyperparameter("c", "X", "Weight of the bonus of --explore ucb.", _parse_real),
    "temperature": Hyperparameter(
        "τ", "X", "Temperature of --explore softmax.", partial(_parse_real, is_positive=True)
    ),
    "initial": Hyperparameter(
        "initial",
        "X|FILE.json",
        "Initial estimates: one number, or a table.",
        _parse_initial_estimate,
    ),
}
