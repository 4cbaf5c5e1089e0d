import math

import pytest

import mdpl
from mdpl.support import limits


def solve_chain(update, reward, draw_count):
    """Return the mean of `reward` after `draw_count` steps of x = `update`, each with a draw d."""
    steps = "".join(
        f"draw d{i} in 0..2\nlet x{i + 1} = {update.format(x=f'x{i}', d=f'd{i}')}\n"
        for i in range(draw_count)
    )
    outcome = f"-> end reward {reward.format(x=f'x{draw_count}')}"
    text = f"gamma 1\nstart s\nterminal end\nstate s\nlet x0 = 0\n{steps}{outcome}"
    return mdpl.solve(mdpl.loads(text)).start_value


@pytest.fixture(autouse=True)
def limit_combinations(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COMBINATIONS", 2_000_000)


def test_paths_merge_on_sum_of_irrational_numbers():
    # The sum of 24 draws has mean 24 and variance 16.
    assert solve_chain("{x} + sqrt(2) * {d}", "{x}**2", 24) == pytest.approx(2 * (24**2 + 16))


def test_paths_merge_on_sum_of_logarithms():
    # The product of independent factors with mean 2.
    assert solve_chain("{x} + log(1 + {d})", "exp({x})", 16) == pytest.approx(2**16)


def test_paths_are_not_merged_if_only_their_floats_are_equal():
    reward = "({x} - 14 * sqrt(2)) * 1e30"
    value = solve_chain("{x} + sqrt(2) + 1e-30 * {d}", f"max({reward}, 27) - 27", 14)
    assert math.isclose(value, 3**-14, rel_tol=1e-9)  # only 14 draws of 2 give 28
