"""Schedules for the step size α and the exploration rate ε."""

import math
import re
from typing import NamedTuple

from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

NUMBER_PATTERN = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
SCHEDULE_PATTERN = re.compile(
    rf"(?P<scale>{NUMBER_PATTERN})"
    rf"(?:/(?P<divisor>{NUMBER_PATTERN})"
    rf"|(?P<annealed>/n(?:\^|\*\*)\(k/k\))"
    rf"|/(?P<counter>[nk])(?:(?:\^|\*\*)(?P<power>{NUMBER_PATTERN}))?)?"
)


class Schedule(NamedTuple):
    """The constant `scale`, or min(1, scale / count^power) for a count of visits or episodes.

    If `is_annealed`, the exponent is multiplied by k/K in episode k of K. A step size then falls
    geometrically from 1 to 1/n: values first propagate, for any γ, and are then averaged.
    """

    scale: float
    power: float = 0.0
    counts_episodes: bool = False
    is_annealed: bool = False

    def __str__(self) -> str:
        if self.is_annealed:
            return f"{self.scale:g}/n^(k/K)"
        divisor = f"/{'k' if self.counts_episodes else 'n'}" if self.power else ""
        return f"{self.scale:g}{divisor}" + ("" if self.power in (0, 1) else f"^{self.power:g}")


def compute_rate(schedule: Schedule, visit_count: int, episode: int, episode_count: int) -> float:
    """Return the rate of `schedule` at the 1-based `visit_count` and `episode` numbers."""
    if schedule.power == 0:
        return schedule.scale
    decay_count = float(episode if schedule.counts_episodes else visit_count)
    power = episode / episode_count if schedule.is_annealed else schedule.power
    return min(1.0, schedule.scale / (decay_count if power == 1 else math.pow(decay_count, power)))


def parse_schedule(option_name: str, value: object, maximum: float = 1) -> Schedule:
    """Parse a constant up to `maximum`, such as 0.1 or 1/10, or 1/k, 10/n^0.7 or 1/n^(k/K)."""
    match = SCHEDULE_PATTERN.fullmatch("".join(str(value).lower().split()))
    if match and (match["counter"] or match["annealed"]):
        scale, power = float(match["scale"]), float(match["power"] or 1)
        if 0 < scale < math.inf and 0 < power <= 1:
            return Schedule(scale, power, match["counter"] == "k", bool(match["annealed"]))
    elif match:
        scale, divisor = float(match["scale"]), float(match["divisor"] or 1)
        if 0 < divisor < math.inf and (rate := scale / divisor) <= maximum and rate < math.inf:
            return Schedule(rate)
    bounds_text = "greater than 0" if maximum == math.inf else f"from 0 to {maximum}"
    raise OptionError(
        t"{Option(option_name)} must be a number {bounds_text},"
        t" or a decay schedule such as 1/n, 1/n^0.7 or 1/k, got `{value}`",
        hint="n is the visit count and k the episode count; the exponent must be in (0, 1]",
    )
