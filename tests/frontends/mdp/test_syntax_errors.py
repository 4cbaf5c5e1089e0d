import pytest

import mdpl


@pytest.mark.parametrize(
    ("statement", "keyword"),
    [
        ("action go -> a rewrd 1", "reward"),
        ("action go rewrd 1", "reward"),
        ("0.5 -> a Rewards -1", "reward"),
        ("-> a(1) cots (2)", "cost"),
        ("rewrd 3", "reward"),
        ("rewrd -3", "reward"),
        ("final rewrd 2", "reward"),
        ("draw x in 1..3 wieght x", "weight"),
    ],
)
def test_loads_suggests_misspelled_keyword(statement, keyword):
    with pytest.raises(mdpl.ModelError) as exception_info:
        mdpl.loads(f"gamma 0.9\nstate a\n  {statement}")
    assert f"did you mean `{keyword}`?" in [item.hint for item in exception_info.value.diagnostics]
