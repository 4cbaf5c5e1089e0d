"""Number formatting for slides: about three significant digits, consistent across frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import SupportsFloat

import numpy as np

from mdpl.core.results import Valuation
from mdpl.figures.canvas_text import TextStyle
from mdpl.linalg.arithmetic import get_arithmetic
from mdpl.linalg.arrays import Mask, Number, Numbers, Vector
from mdpl.reports.frames import compute_change_mask
from mdpl.reports.numbers import AutoDigits, estimate_noise_level, format_number, typeset_number

PREFERRED_FONT_SIZE, MIN_FONT_SIZE = 19, 13  # font sizes in pixels
MAX_DECIMALS = 6  # numbers that need more decimals use scientific notation
MAX_FIXED_POINT_MAGNITUDE = 1e7


@dataclass(frozen=True)
class NumberFormat:
    decimals: int
    max_exact_decimals: int = -1  # use fewer decimals, up to this many, if they are exact
    has_fractions: bool = True
    is_compact: bool = False  # drop decimals from large numbers to keep three digits
    noise_level: float = 0.0  # see AutoDigits

    @classmethod
    def from_columns(
        cls,
        columns: Sequence[Numbers],
        digits: int | None,
        significant_digits: int = 3,
        noise_level: float | None = None,
    ) -> NumberFormat:
        """Select the format for `columns`; `digits`, if not None, fixes the decimal count."""
        if digits is not None:
            return cls(digits)
        min_value, max_value = compute_finite_range(columns)
        noise_level = (
            estimate_noise_level(min_value, max_value) if noise_level is None else noise_level
        )
        magnitude = max(max_value - min_value, abs(max_value) / 100, abs(min_value) / 100)
        magnitude = (
            max(abs(min_value), abs(max_value))
            if max_value - min_value <= 1e-6 * magnitude
            else magnitude
        )
        decimals = 0
        if magnitude > noise_level:
            decimals = significant_digits - 1 - math.floor(math.log10(magnitude * 1.001))
        return cls(max(decimals, 0), max_exact_decimals=2, noise_level=noise_level)

    def select_decimals(self, numbers: Numbers) -> int:
        """Return the decimal count for `numbers`, which belong to one frame."""
        finite_numbers = filter_finite_numbers(numbers)
        tolerance = 10.0 ** -(max(self.decimals, self.max_exact_decimals) + 3)
        for decimals in range(self.max_exact_decimals + 1):
            if (np.abs(finite_numbers - finite_numbers.round(decimals)) < tolerance).all():
                return decimals
        return self.decimals

    def format_numbers(self, numbers: Numbers) -> list[str]:
        digits = self.select_decimals(numbers)
        if self.has_fractions or not get_arithmetic(numbers).is_exact:
            return [self._format_number(number, digits) for number in numbers.tolist()]
        texts = self.format_numbers(numbers.astype(float))
        return [
            f"≈{text}" if isinstance(number, Fraction) and round(number, digits) != number else text
            for number, text in zip(numbers, texts, strict=True)
        ]

    def find_changes(self, previous_values: Numbers, current_values: Numbers) -> Mask:
        digits = max(self.select_decimals(previous_values), self.select_decimals(current_values))
        return compute_change_mask(previous_values, current_values, digits)

    @property
    def is_automatic(self) -> bool:
        return self.max_exact_decimals >= 0

    def _format_number(self, number: Number, digits: int) -> str:
        if number != number:
            return "?"
        if self.is_compact:
            digits = max(0, min(digits, 3 - len(f"{abs(float(number)):.0f}".lstrip("0"))))
        if not self.is_automatic or not isinstance(number, float):
            return typeset_number(format_number(number, digits))
        if abs(number) > MAX_FIXED_POINT_MAGNITUDE:
            return typeset_number(f"{number:.3g}".replace("e+0", "e"))
        is_scientific = digits > MAX_DECIMALS
        # One significant digit keeps an isolated small number as narrow as its neighbors.
        significant_digits = 3 if is_scientific else 1
        digits = AutoDigits(digits, self.noise_level, is_scientific)
        return typeset_number(format_number(number, digits, significant_digits))

    def fit_to_width(
        self, columns: Sequence[Numbers], style: TextStyle, max_width: float
    ) -> FittedFormat | None:
        """Return a format and font size at which all of `columns` fit in `max_width`.

        Precision is reduced only below `PREFERRED_FONT_SIZE`. Return None below `MIN_FONT_SIZE`.
        """
        for number_format in self._generate_shorter_formats():
            sizing_format = number_format
            if number_format.decimals <= MAX_DECIMALS:
                # An isolated small number, such as 0.0005 among tenths, is shrunk by itself.
                sizing_format = replace(number_format, noise_level=math.inf)
            texts = {text for column in columns for text in sizing_format.format_numbers(column)}
            widest_text = max(texts, key=style.measure_width, default="")
            fitted_style = style.shrink_to_fit(widest_text, max_width)
            is_exact = number_format.has_fractions and get_arithmetic(columns[0]).is_exact
            target_size = MIN_FONT_SIZE + 2 if is_exact else PREFERRED_FONT_SIZE
            if fitted_style.size >= min(target_size, style.size):
                break
        if fitted_style.size < MIN_FONT_SIZE:
            return None
        return FittedFormat(number_format, fitted_style.size, max_width)

    def _generate_shorter_formats(self) -> Iterator[NumberFormat]:
        """Yield this format, and then formats of decreasing precision."""
        yield self
        yield (shorter_format := replace(self, has_fractions=False))
        if self.is_automatic:
            decimals = max(self.decimals - 1, 0)
            yield (
                shorter_format := replace(
                    shorter_format, decimals=decimals, max_exact_decimals=min(decimals, 2)
                )
            )
            yield replace(shorter_format, is_compact=self.decimals <= 3)


@dataclass(frozen=True)
class FittedFormat:
    number_format: NumberFormat
    font_size: float
    max_width: float


def filter_finite_numbers(numbers: Numbers) -> Vector:
    floats: Vector = numbers.astype(float, copy=False)
    return floats[np.isfinite(floats)]


def compute_finite_range(columns: Sequence[Numbers]) -> tuple[float, float]:
    """Return the minimum and maximum finite entry of `columns`, or (0, 0) if there is none."""
    finite_columns = [column for column in map(filter_finite_numbers, columns) if column.size]
    min_value = min((float(column.min()) for column in finite_columns), default=0.0)
    return min_value, max((float(column.max()) for column in finite_columns), default=0.0)


def format_setting(setting: SupportsFloat) -> str:
    """Format the value of a swept parameter, for a tick or a label."""
    return typeset_number(format_number(float(setting)))


def format_terminal_value(frame: Valuation, state: int) -> str:
    """Return the value of the terminal `state`: 0, except that a goal can make it 1 or ∞."""
    return typeset_number(f"{float(frame.values[state]):zg}") if frame.objective.goal else "0"
