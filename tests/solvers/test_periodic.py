"""Cyclic classes, and the sweeps over them."""

import numpy as np
import pytest

import mdpl
from mdpl.graph import periodicity
from mdpl.linalg import factored
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.methods.auto import structure
from mdpl.solvers.methods.auto.periodic import find_long_period_classes, iterate_periods

# The season is the fastest-varying parameter, and no order leads to a stock above 6.
SOURCE_TEXT = """
state s(stock in 0..9, wet in 0..1, season in 0..5)
  action order(k in 0..max(6 - stock, 0)) cost k
    draw demand ~ binomial(9, 0.2 + 0.1 * season)
    draw rain ~ bernoulli(0.3 + 0.2 * wet)
    -> s(max(stock + k - demand, 0), rain, {season}) reward (3 + wet) * min(stock + k, demand)
"""


@pytest.fixture(params=[False, True], ids=["shared", "factored"])
def load_model(request, monkeypatch):
    monkeypatch.setattr(periodicity, "OPERATIONS_PER_STEP", 1)
    if request.param:
        monkeypatch.setattr(factored, "MAX_SMALL_PRODUCT_ENTRIES", 0)
        monkeypatch.setattr(factored, "MAX_PRODUCT_RATIO", 0)
    return lambda season: mdpl.loads(SOURCE_TEXT.format(season=season))


def test_cyclic_classes_are_the_seasons(load_model):
    period, classes = periodicity.find_cyclic_classes(load_model("(season + 1) % 6").tensors, 4)
    assert period == 6
    assert ((classes - classes[0]) % 6 == np.arange(120) % 6).all()


@pytest.mark.parametrize(
    "season", ["(season + rain) % 6", "(season + 2) % 6", "min(season + 1, 5)"]
)
def test_aperiodic_or_short_cycle_has_no_classes(load_model, season):
    assert periodicity.find_cyclic_classes(load_model(season).tensors, 4) is None


def test_periodic_sweeps_converge_in_few_periods(load_model):
    model = load_model("(season + 1) % 6")
    problem = Problem(model.tensors, 0.99, 1e-6)
    result = iterate_periods(problem, np.zeros(120), find_long_period_classes(model.tensors))
    expected = mdpl.solve(model, gamma=0.99, method="policy-iteration").values
    assert problem.has_converged(result.backup)
    assert result.iteration_count < 10
    assert result.backup.values == pytest.approx(expected, abs=1e-6)


def test_periodic_average_reward_equals_that_of_policy_iteration(load_model, monkeypatch):
    model = load_model("(season + 1) % 6")
    expected = mdpl.solve(model, average=True, method="policy-iteration")
    monkeypatch.setattr(structure, "MAX_SMALL_STATES", 0)
    monkeypatch.setattr(structure, "MAX_TINY_STATES", 0)
    actual = mdpl.solve(model, average=True)
    assert model.tensors.cache[periodicity.find_cyclic_classes].period == 6
    assert actual.values == pytest.approx(expected.values, abs=1e-6)
    assert actual.bias == pytest.approx(expected.bias, abs=1e-5)
