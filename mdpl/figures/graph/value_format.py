"""The number format of the values and action values of a diagram, shared by all its frames."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress

import numpy as np

from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Indices, Number, Numbers, gather_segment_indices
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import choose_digits, format_number, typeset_number

STRIP_ZEROS_THRESHOLD = 1000  # if any magnitude reaches it, trailing zeros are omitted
SIGNIFICANT_DIGITS = 3  # of a value that would round to 0
MAX_FRACTION_LENGTH = 11  # in characters


@dataclass(frozen=True)
class ValueFormat:
    digits: int
    has_fractions: bool  # false if any fraction is longer than MAX_FRACTION_LENGTH
    should_strip_zeros: bool
    widest_text: str = ""  # the longest formatted value, with every digit replaced by 0

    def format_value(self, value: Number) -> str:
        if value != value:
            return "—"
        number = value if self.has_fractions else float(value)
        text = format_number(number, self.digits, SIGNIFICANT_DIGITS)
        if self.should_strip_zeros:
            text = re.sub(r"\.0+$|(\.\d*[1-9])0+$", r"\1", text)
        return typeset_number(text)


def choose_value_format(
    frames: Sequence[Valuation], states: Indices, digits: int | None
) -> ValueFormat:
    """Return the format for `states` and their choices. If `digits` is None, choose 4 or fewer."""
    choices = gather_segment_indices(frames[0].model.tensors.choice_offsets, states)
    values = np.concatenate([_collect_values(frame, states, choices) for frame in frames])
    distinct_values = {value for value in values if value == value}
    max_digits = next((n for n in (2, 3) if _has_distinct_greedy_q(frames[-1], choices, n)), 4)
    has_large_value = any(STRIP_ZEROS_THRESHOLD <= abs(value) < np.inf for value in distinct_values)
    automatic_digits = choose_digits(
        values, max_digits=max_digits, noise_level=compute_noise_level(*frames)
    )
    value_format = ValueFormat(
        digits=automatic_digits if digits is None else digits,
        has_fractions=all(
            len(format_number(value)) <= MAX_FRACTION_LENGTH
            for value in distinct_values
            if isinstance(value, Fraction)
        ),
        should_strip_zeros=digits is None and has_large_value,
    )
    widest_text = max(["−0.00", *map(value_format.format_value, distinct_values)], key=len)
    return replace(value_format, widest_text=re.sub("[0-9]", "0", widest_text))


def _collect_values(frame: Valuation, states: Indices, choices: Indices) -> Numbers:
    biases = [] if frame.bias is None else [frame.bias[states]]
    return np.concatenate([frame.values[states], frame.q[choices], *biases])


def _has_distinct_greedy_q(frame: Valuation, choices: Indices, digits: int) -> bool:
    """Return whether greedy and non-greedy q of `choices` differ per state at `digits` decimals."""
    states = frame.model.tensors.state_of_choice[choices]
    pairs = zip(states, frame.q[choices], strict=True)
    rounded_q = [(state, f"{float(q):.{digits}f}") for state, q in pairs]
    greedy_q = set(compress(rounded_q, frame.greedy[choices]))
    return greedy_q.isdisjoint(compress(rounded_q, ~frame.greedy[choices]))
