"""Formats floats, integers and Fractions for display and for JSON."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from typing import Self

import numpy as np

from mdpl.linalg.arrays import Number, Numbers

DIGIT_CHUNK_SIZE = 65_536  # numbers that are rounded at once, which bounds memory
MAX_DIGITS = 4
ZERO_THRESHOLD = 1e-12  # a sum this much smaller than its terms is rounding noise
MIN_FIXED_POINT_MAGNITUDE = 1e-4


class AutoDigits(int):
    """A decimal count that was chosen from the data, and not requested.

    A number above `noise_level` that would round to 0 is displayed to significant digits.
    """

    noise_level: float
    is_scientific: bool  # every nonzero number is displayed to significant digits

    def __new__(
        cls, decimal_count: int, noise_level: float = 0.0, is_scientific: bool = False
    ) -> Self:
        digits = super().__new__(cls, decimal_count)
        digits.noise_level, digits.is_scientific = noise_level, is_scientific
        return digits

    def requires_significant_digits(self, number: float) -> bool:
        return abs(number) > self.noise_level and (self.is_scientific or not round(number, self))


def format_number(
    number: Number, digits: int | None = None, significant_digits: int = MAX_DIGITS
) -> str:
    """Format `number` by type: a Fraction or an integer exactly, a float to `digits` decimals.

    If `digits` is None, a float has up to six significant digits. `significant_digits` applies to
    a float for which `AutoDigits.requires_significant_digits` holds.
    """
    if isinstance(number, Fraction):
        return format_fraction(number)
    if isinstance(number, int | np.integer):
        return str(number)
    if math.isnan(number):
        return "undefined"
    if abs(number) >= 1e15 or (digits is None and abs(number) < 1e5):
        return f"{number:z.6g}"
    if isinstance(digits, AutoDigits):
        if digits.requires_significant_digits(number):
            return f"{number:.{significant_digits}g}".replace("e-0", "e-")
        if digits.is_scientific:
            return "0"
    return f"{number:z.{digits or 0}f}"


def format_optional_number(number: Number | None, digits: int | None = None) -> str:
    """Format `number` as `format_number` does, and None as NaN."""
    return format_number(math.nan if number is None else number, digits)


def format_fraction(number: Fraction) -> str:
    """Format `number` as `p/q` or `p`, through Decimal to avoid the digit limit of `str(int)`."""
    numerator = f"{Decimal(number.numerator)}"
    return numerator if number.denominator == 1 else f"{numerator}/{Decimal(number.denominator)}"


def typeset_number(text: str) -> str:
    """Replace the hyphen and `inf` in `text` by the Unicode minus sign and ∞."""
    return text.replace("-", "−").replace("inf", "∞")


def format_bound(bound: Number) -> str:
    """Format `bound` to two significant digits, rounded up so that it remains an upper bound."""
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(str(float(bound)))):.2g}"


def choose_digits(
    *columns: Numbers, max_digits: int = MAX_DIGITS, noise_level: float | None = None
) -> AutoDigits:
    """Return the fewest decimals that show `columns` as precisely as `max_digits` decimals do.

    If all magnitudes are below 0.1, leading zeros do not count toward `max_digits`.
    """
    if any(column.dtype == object for column in columns):
        return AutoDigits(max_digits)

    def iterate_chunks() -> Iterator[Numbers]:
        for column in columns:
            for start in range(0, len(column), DIGIT_CHUNK_SIZE):
                chunk = column[start : start + DIGIT_CHUNK_SIZE]
                yield chunk[np.abs(chunk) < 1e15]

    min_value = float(min((chunk.min(initial=0) for chunk in iterate_chunks()), default=0))
    max_value = float(max((chunk.max(initial=0) for chunk in iterate_chunks()), default=0))
    noise_level = estimate_noise_level(min_value, max_value) if noise_level is None else noise_level
    if noise_level < (max_magnitude := max(-min_value, max_value)) < 0.1:
        max_digits -= math.floor(math.log10(max_magnitude)) + 1
        if max_magnitude < MIN_FIXED_POINT_MAGNITUDE:
            return AutoDigits(max_digits, noise_level, is_scientific=True)

    def is_sufficient(digits: int) -> bool:
        return all(np.array_equal(x.round(digits), x.round(max_digits)) for x in iterate_chunks())

    return AutoDigits(next(filter(is_sufficient, range(max_digits)), max_digits), noise_level)


def estimate_noise_level(min_value: float, max_value: float) -> float:
    """Return the cancellation noise in a sum of numbers from `min_value` to `max_value`."""
    return ZERO_THRESHOLD * max(0, min(-min_value, max_value))


def encode_json_numbers(numbers: Numbers, digits: int | None = None) -> list[float | str | None]:
    """Encode `numbers` for JSON: Fractions and infinities as strings, and NaN as None."""
    if numbers.dtype == object:
        return [encode_json_number(number) for number in numbers]
    rounded_numbers = (numbers if digits is None else numbers.round(digits)) + 0  # -0.0 becomes 0.0
    json_values: list[float | str | None] = rounded_numbers.tolist()
    for index in np.flatnonzero(~np.isfinite(rounded_numbers)):
        json_values[index] = encode_json_number(numbers[index])
    return json_values


def encode_json_number(number: Number | None) -> float | str | None:
    if number is None or number != number:
        return None
    if isinstance(number, Fraction | int) or math.isinf(number):
        return format_number(number)
    return float(number) + 0
