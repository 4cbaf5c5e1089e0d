"""Compares a submitted number with the expected value, to its submitted precision."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mdpl.formats.tabular.number_parser import VULGAR_FRACTION_PATTERN, parse_cell_number

MIN_SIGNIFICANT_DIGITS = 2
NEGLIGIBLE_MAGNITUDE = 0.1  # smaller values require the same decimal count as this magnitude
RELATIVE_TOLERANCE = 1e-9  # covers the solver's error, so that a tie may round up or down


class ParsedNumber(NamedTuple):
    value: float
    half_unit: float  # of the last written digit; 0 for a fraction


@lru_cache(maxsize=4096)
def parse_numbers(text: str) -> tuple[ParsedNumber, ...]:
    """Return each numeric interpretation of `text`; an ambiguous `1,250` has two."""
    if text.casefold() in ("undefined", "nan"):
        return (ParsedNumber(math.nan, 0),)
    text = text.rstrip(".…")
    digits = re.sub(r"\D", "", re.split("[eE]", text)[0])
    is_fraction = bool(re.search("[/⁄]", text) or VULGAR_FRACTION_PATTERN.search(text))
    numbers = {}
    for separator in ".,":
        with suppress(ValueError, OverflowError):
            value = parse_cell_number(text, {separator})
            if is_fraction or math.isinf(value):
                unit = 0.0
            else:
                unit = abs(value) / int(digits) if value else 10.0 ** (1 - len(digits))
            numbers[value] = ParsedNumber(value, unit / 2)
    return tuple(numbers.values())


@dataclass(frozen=True)
class Precision:
    tolerance: float
    digits: int | None  # the required decimals; None requires MIN_SIGNIFICANT_DIGITS
    scale: float = 1.0  # the largest finite magnitude among the answers to the question

    def is_match(self, text: str, expected: float) -> bool:
        """Return whether `text` equals `expected` within `tolerance` or the allowed rounding."""
        return self._is_within_tolerance(text, expected, self._compute_max_rounding(expected))

    def is_coarse_match(self, text: str, expected: float) -> bool:
        """Return whether `text` equals `expected` after rounding to the digits of `text`."""
        return self._is_within_tolerance(text, expected, math.inf)

    def _is_within_tolerance(self, text: str, expected: float, max_rounding_error: float) -> bool:
        numbers = parse_numbers(text)
        if not math.isfinite(expected):
            return any(str(number.value) == str(expected) for number in numbers)
        return any(
            abs(value - expected) - RELATIVE_TOLERANCE * min(abs(expected), 1e3)
            <= max(self.tolerance, min(half_unit, max_rounding_error))
            for value, half_unit in numbers
        )

    def _compute_max_rounding(self, expected: float) -> float:
        if self.digits is not None:
            return 10.0**-self.digits / 2
        magnitude = max(abs(expected), min(self.scale, NEGLIGIBLE_MAGNITUDE))
        if not 0 < magnitude < math.inf:
            return 0
        return 10.0 ** (math.floor(math.log10(magnitude)) + 1 - MIN_SIGNIFICANT_DIGITS) / 2
