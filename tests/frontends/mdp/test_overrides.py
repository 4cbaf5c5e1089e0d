"""Array constants, and the reuse of transitions when only rewards change."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.support.errors import ModelError, OptionError
from tests.compiler.helpers import compile_model

ARRAY_MODEL = """
const table = [[[0]]]
state s(i in 0..len(table) - 1)
  action pick(j in 0..len(table[i]) - 1)
    -> s(i) reward table[i][j][0] + sum(table[1][j]) + (table[i][j][1] == 0.1)
"""
INVENTORY_MODEL = """
const capacity = 6
const price = 5
const margin = price - 2
const demand_mean = 2
const g = 0.9
const salvage = 1
const divisor = 1
def revenue(count) = margin * count
gamma g
state stock(n in 0..capacity)
  final reward salvage * n
  action order(k in 0..capacity - n) cost k / divisor
    draw demand ~ poisson(demand_mean)
    let sold = min(n + k, demand)
    let income = revenue(sold)
    -> stock(n + k - sold) reward income
"""


def generate_arrays():
    floats = np.random.default_rng(0).random((3, 4, 2))
    floats[2, 3, 1] = 0.1
    decimals, integers = floats.round(2), (floats * 9).astype(np.uint8)
    return [floats, floats * 1e-30, floats.astype(np.float32), decimals, integers, floats > 0.5]


@pytest.mark.parametrize("array", generate_arrays())
def test_array_constant_equals_its_text(array):
    text = np.array2string(array, separator=",", formatter={"all": str})
    actual, expected = (compile_model(ARRAY_MODEL, table=value) for value in (array, text))
    assert actual.tensors.choice_rewards == pytest.approx(expected.tensors.choice_rewards, 1e-14, 0)
    assert list(actual.exact.tensors.choice_rewards) == list(expected.exact.tensors.choice_rewards)


def test_array_constant_is_copied():
    array = np.ones((2, 1, 2))
    model = compile_model(ARRAY_MODEL, table=array)
    array[:] = 7
    assert model.source.rebuild({}).tensors.choice_rewards.tolist() == [3, 3]


def test_array_constant_can_be_a_domain():
    model = compile_model("const sizes = [1]\nstate s(n in sizes)\n-> s(n)", sizes=np.array([5, 2]))
    assert list(model.states) == ["s(5)", "s(2)"]


def test_nonfinite_array_item_is_named():
    with pytest.raises(OptionError, match=r"cannot set `table`: `table\[0\]\[1\]` is nan"):
        compile_model(ARRAY_MODEL, table=np.array([[1, np.nan]]))


def test_reward_constants_reuse_transitions():
    base = compile_model(INVENTORY_MODEL)
    changes = {"price": 7, "g": 0.5, "salvage": 3}
    expected = compile_model(INVENTORY_MODEL + "# another text", **changes)
    for model in base.source.rebuild(changes), compile_model(INVENTORY_MODEL, **changes, divisor=1):
        assert model.tensors.transitions is base.tensors.transitions
        assert model.tensors.cache is base.tensors.cache
        assert model.tensors.choice_rewards.tolist() == expected.tensors.choice_rewards.tolist()
        assert model.outcomes.rewards.tolist() == expected.outcomes.rewards.tolist()
        assert model.final_rewards.tolist() == [3 * n for n in range(7)]
        assert model.default_objective.gamma == Fraction(1, 2)


@pytest.mark.parametrize("changes", [{"demand_mean": 3}, {"capacity": 4, "price": 1}])
def test_structural_constants_rebuild_transitions(changes):
    model = compile_model(INVENTORY_MODEL).source.rebuild(changes)
    expected = compile_model(INVENTORY_MODEL + "# another text", **changes)
    assert model.tensors.probabilities.tolist() == expected.tensors.probabilities.tolist()


def test_constant_read_through_let_and_function_is_structural():
    text = "const c = 0\ndef f() = c\nstate s(n in 0..1)\nlet m = f()\n-> s(m) reward m"
    successors = [compile_model(text, c=c).tensors.successors.tolist() for c in (0, 1)]
    assert successors == [[0, 0], [1, 1]]


def test_error_in_changed_reward_is_reported():
    with pytest.raises(ModelError, match="division by zero"):
        compile_model(INVENTORY_MODEL).source.rebuild({"divisor": 0})


def test_rebuild_function_pickles_without_model():
    model = compile_model(INVENTORY_MODEL, capacity=40)
    pickled_bytes = pickle.dumps(model.source.get_rebuild_function())
    assert len(pickled_bytes) < 2 * len(INVENTORY_MODEL)
    assert len(pickle.loads(pickled_bytes)({"price": 1}).states) == 41


def test_integer_constant_with_thousands_of_digits_is_rejected():
    with pytest.raises(mdpl.OptionError, match="over 1,000 digits"):
        mdpl.example("gambler", {"goal": 10**5000})
