"""Parses the option `at` of `step_numbers`."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real

from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

StepsLike = str | float | Iterable[float | str]

SYNTAX_HINT = t"for example, {Option('at', '0,1,2,10,inf')} or {Option('at', '0..5')}"


def parse_steps(at: StepsLike) -> list[float]:
    """Return the distinct step numbers of `at` in ascending order, possibly with `math.inf`."""
    if isinstance(at, str):
        at = re.sub(r"\s*(\.\.|-)\s*", r"\1", at).replace(",", " ").split()
    step_numbers: set[float] = set()
    for item in at if isinstance(at, Iterable) else [at]:
        step_numbers.update(_parse_step_range(item))
        if len(step_numbers) > limits.MAX_FRAMES:
            message = t"{Option('at')} may select at most {limits.MAX_FRAMES:,} frames"
            raise OptionError(message, hint=SYNTAX_HINT)
    if not step_numbers:
        raise OptionError(t"{Option('at')} selects no step, got {at!r}", hint=SYNTAX_HINT)
    return sorted(step_numbers)


def _parse_step_range(item: object) -> Sequence[float]:
    if item == math.inf or (isinstance(item, str) and item.lower() in ("inf", "infinity", "∞")):
        return [math.inf]
    text = f"{item}".removesuffix(".0") if isinstance(item, Real | str) else ""
    match = re.fullmatch(r"([0-9]{1,15})(?:(?:\.\.|-)([0-9]{1,15}))?", text)
    step_numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not step_numbers:
        raise OptionError(f"`{item}` is not a step, a range of steps or inf", hint=SYNTAX_HINT)
    return step_numbers[: limits.MAX_FRAMES + 1]
