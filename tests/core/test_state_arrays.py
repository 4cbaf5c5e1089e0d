import numpy as np
import pytest

import mdpl

SHOP_MODEL = """gamma 1
terminal end
state stock(level in 1..3, season in {winter, summer}) if level < 3 or season == summer
  action sell -> end reward level * (10 if season == summer else 1)
  action dump -> end reward 1.5
state flag(value in {true, false}, cells[2] in 0..1)
  -> end reward value + 2 * cells[1]
"""


@pytest.fixture(scope="module")
def result():
    return mdpl.solve(mdpl.loads(SHOP_MODEL))


def test_to_array_has_an_axis_per_parameter(result):
    np.testing.assert_array_equal(result.to_array("stock"), [[1.5, 10], [2, 20], [np.nan, 30]])
    assert result.to_array("stock", "action")[:, 0].tolist() == ["dump", "sell", None]
    assert result.to_array("flag").tolist() == [[[0, 2], [0, 2]], [[1, 3], [1, 3]]]


def test_to_array_names_the_families(result):
    with pytest.raises(mdpl.OptionError, match="has the families stock, flag"):
        result.to_array()
    with pytest.raises(mdpl.OptionError, match="did you mean `stock`"):
        result.to_array("stok")


def test_to_frame_has_a_column_per_parameter(result):
    frame = result.to_frame()
    parameter_columns = ["level", "season", "value_parameter", "cells"]
    assert list(frame) == ["state", *parameter_columns, "value", "action"]
    row = frame.query("level == 2 and season == 'summer'").iloc[0]
    assert (row["state"], row["value"], row["action"]) == ("stock(2, summer)", 20, "sell")
    assert frame["level"].dtype.kind == "i"
    assert frame["level"].isna().sum() == 9


def test_to_frame_has_every_stage():
    model = mdpl.loads("horizon 3\nstate s(n in 0..1)\n -> s(n) reward n")
    frame = mdpl.solve(model, stage="all").to_frame()
    assert frame.query("n == 1")[["stage", "value"]].to_numpy().tolist() == [[0, 3], [1, 2], [2, 1]]
