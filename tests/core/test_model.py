import math

import pytest

import mdpl
from mdpl.core.objective import Direction


@pytest.mark.parametrize("options", [{}, {"horizon": 2}, {"average": True}])
def test_resolve_keeps_direction(options):
    model = mdpl.loads("report cost\ngamma 0.5\nstate s\n  -> s\n")
    assert model.default_objective.resolve(**options).direction is Direction.MINIMIZE


@pytest.mark.parametrize("direction", Direction)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_direction_apply_returns_positive_zero(direction, zero):
    assert math.copysign(1, direction.apply(zero)) == 1
