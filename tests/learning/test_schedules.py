from fractions import Fraction

import pytest

from mdpl import OptionError
from mdpl.learning.schedules import compute_rate, parse_schedule


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (0.25, 0.25),
        (Fraction(1, 4), 0.25),
        (".25", 0.25),
        ("1e-3", 0.001),
        (1, 1),
        ("1/n", 1 / 4),
        ("1 / N", 1 / 4),
        ("1/k", 1 / 9),
        ("1/n^0.5", 1 / 2),
        ("1/k**0.5", 1 / 3),
        ("1/n^(k/K)", 1 / 2),
        ("2/n", 1 / 2),
        ("10/n", 1),
    ],
)
def test_compute_rate_at_visit_4_of_episode_9(text, expected):
    schedule = parse_schedule("alpha", text)
    assert compute_rate(schedule, visit_count=4, episode=9, episode_count=18) == pytest.approx(
        expected
    )
    assert parse_schedule("alpha", str(schedule)) == schedule


@pytest.mark.parametrize(
    "text", [1.5, -0.1, float("nan"), "inf", "1/0", "0/n", "1/n^2", "1/n^0", "1/x", "0,5", "", None]
)
def test_parse_schedule_rejects_invalid_value(text):
    with pytest.raises(OptionError, match="alpha= must be"):
        parse_schedule("alpha", text)
