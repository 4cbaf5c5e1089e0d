"""With `keep reachable`, the error bound covers the states that only a truncated tail reaches."""

import math

import pytest

import mdpl
from tests.compiler.helpers import compile_model

# The value of `sink` is -1 / (1 - gamma), and it is reached with probability 2^-55.
RARE_SINK = """keep reachable
    terminal end
    {}
      draw k ~ geometric(0.5)
      when k >= 55 -> sink
      otherwise -> end
    state sink
      -> sink cost 1"""
STARTS = ["start", "start s\nstate s"]


@pytest.mark.parametrize("start", STARTS)
def test_error_bound_covers_omitted_state_under_discount(start):
    result = mdpl.solve(compile_model(RARE_SINK.format(start)), gamma=0.99)
    expected = -100 * 2.0**-55 * (1 if start == "start" else 0.99)
    assert abs(result.start_value - expected) <= result.error_bound < 1e-9


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("options", [{"gamma": 1}, {"average": True}])
def test_omitted_state_of_unbounded_value_is_rejected(start, options):
    with pytest.raises(mdpl.NoAnswerError, match="the draw of `k` omits"):
        mdpl.solve(compile_model(RARE_SINK.format(start)), **options)


def test_error_bound_covers_rewards_of_later_stages():
    source_text = RARE_SINK.format(STARTS[1]).replace("cost 1", "cost 1e6 * stage")
    result = mdpl.solve(compile_model(source_text), horizon=5)
    assert abs(result.start_value + 1e7 * 2.0**-55) <= result.error_bound < 1e-6


def test_parameter_that_counts_time_bounds_episode_length():
    source_text = """keep reachable
        gamma 1
        start order(0, 0)
        state order(t in 0..4, total in 0..10**9)
          terminal if t == 4
          draw k ~ poisson(2)
          -> ship(t, total + k) reward k
        state ship(t in 0..4, total in 0..10**9)
          -> order(min(t + 1, 4), total)"""
    result = mdpl.solve(compile_model(source_text))
    assert abs(result.start_value - 8) <= result.error_bound < 1e-6


def test_omitted_terminal_states_need_no_bound():
    source_text = """keep reachable
        gamma 1
        start total(0)
        state total(n in -10**12..10**12)
          terminal if n >= 1 or n < 0
          draw k ~ poisson(1)
          -> total(n + k) cost 1"""
    result = mdpl.solve(compile_model(source_text))
    assert result.start_value == pytest.approx(-1 / (1 - math.exp(-1)))


def test_tail_that_reaches_only_kept_states_is_accepted():
    # The odd levels are unreachable. The chain leaves level 0 and never returns.
    source_text = """keep reachable
        average
        start level(0)
        state level(n in 0..100)
          draw k ~ poisson(1)
          -> level(min(n + 2 * k, 100)) reward n"""
    assert mdpl.solve(compile_model(source_text)).start_value == pytest.approx(100)
