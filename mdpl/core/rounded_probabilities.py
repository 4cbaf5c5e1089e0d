"""The rule for a distribution whose sum differs from 1 because its entries were rounded.

The rule reads values, not text, so that a number means the same in every format: a spreadsheet
does not preserve trailing zeros.
"""

import numpy as np

from mdpl.linalg.arrays import Indices, Mask, Vector, reduce_segments
from mdpl.support.errors import Diagnostic, SourceLocation

MIN_DECIMALS = 3  # with fewer, rounding cannot be distinguished from a mistake
MIN_SIGNIFICANT_DIGITS = 5  # MATLAB's csvwrite keeps 5, and printf's %g keeps 6
MAX_DIGITS = 13  # rounding to more digits is within the ordinary tolerance for a sum
_DIGIT_RTOL = 1e-15  # 33.3 / 100 is not the float nearest to 0.333


def find_rounded_rows(probabilities: Vector, offsets: Indices) -> Mask:
    """Return the mask of the segments of `probabilities` that sum to 1 up to decimal rounding.

    A row must have at least MIN_DECIMALS decimals, and each nonzero entry contributes half a unit
    of the row's last decimal. A row with MIN_SIGNIFICANT_DIGITS or more may instead be rounded to
    that number of significant digits.
    """
    is_positive = (probabilities > 0) & (probabilities <= 1)
    entries, row_lengths = np.where(is_positive, probabilities, 1), np.diff(offsets)
    exponents = np.floor(np.log10(entries).clip(min=-300)) + 1  # 0.05 is 0.5e-1
    digit_counts = _count_decimals(entries * 10**-exponents)
    row_decimal_counts = reduce_segments(np.maximum, digit_counts - exponents, offsets)
    row_digit_counts = reduce_segments(np.maximum, digit_counts, offsets).repeat(row_lengths)
    last_digit_exponents = np.where(
        row_digit_counts >= MIN_SIGNIFICANT_DIGITS,
        exponents - row_digit_counts,
        -row_decimal_counts.repeat(row_lengths),
    )
    rounding_errors = np.where(is_positive, 10**last_digit_exponents / 2, 0)
    rounding_errors[~is_positive & (probabilities != 0)] = np.nan
    sum_errors = np.abs(reduce_segments(np.add, entries * is_positive, offsets) - 1)
    is_within_rounding: Mask = (
        sum_errors <= reduce_segments(np.add, rounding_errors, offsets) + 10.0**-MAX_DIGITS
    )
    return is_within_rounding & (row_decimal_counts >= MIN_DECIMALS)


def diagnose_rescaling(
    description: str, probability_sum: float, location: SourceLocation | None = None
) -> Diagnostic:
    """Return the warning that the probabilities of `description` are rescaled to sum to 1."""
    message = (
        f"probabilities of {description} sum to {probability_sum:.12g}, within rounding error of 1,"
        " so they are rescaled to sum to 1"
    )
    return Diagnostic(message, location, severity="warning")


def _count_decimals(numbers: Vector) -> Vector:
    """Return the number of decimals of each of `numbers`, or MAX_DIGITS if it has more."""
    decimal_counts, remaining_indices = (
        np.full(len(numbers), float(MAX_DIGITS)),
        np.arange(len(numbers)),
    )
    for decimal_count in range(1, MAX_DIGITS):
        scaled_numbers = numbers[remaining_indices] * 10.0**decimal_count
        is_integer = (
            np.abs(scaled_numbers - np.rint(scaled_numbers)) <= _DIGIT_RTOL * scaled_numbers
        )
        decimal_counts[remaining_indices[is_integer]] = decimal_count
        remaining_indices = remaining_indices[~is_integer]
    return decimal_counts
