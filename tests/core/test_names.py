import numpy as np
import pytest

from mdpl import OptionError
from mdpl.core.names import Family, NameList, Names, Parameter

HANDS = Family(
    "hand",
    (
        Parameter("total", np.array([-1, 12, 12])),
        Parameter("ace", np.array([0, 0, 1]), ("false", "true")),
    ),
)
BOARDS = Family("board", (Parameter("cells", np.array([[0, 1], [1, 1]]), ("X", "O")),))
COLUMNAR_NAMES = Names([NameList(["won", "a, b"]), HANDS, BOARDS])
EXPECTED_NAMES = [
    *("won", "a, b", "hand(-1, false)", "hand(12, false)", "hand(12, true)"),
    *("board([X, O])", "board([O, O])"),
]


def test_names_formats_parameter_columns():
    assert list(COLUMNAR_NAMES) == EXPECTED_NAMES
    assert COLUMNAR_NAMES[-1] == EXPECTED_NAMES[-1]
    assert COLUMNAR_NAMES.take(np.array([4, 0])) == [EXPECTED_NAMES[4], "won"]


@pytest.mark.parametrize(
    "names", [COLUMNAR_NAMES, Names.from_sequence(EXPECTED_NAMES)], ids=["columns", "strings"]
)
class TestLookup:
    def test_find_index_returns_index_of_exact_name(self, names):
        assert list(map(names.find_index, EXPECTED_NAMES)) == list(range(len(EXPECTED_NAMES)))
        assert names.find_index("hand(12,true)") == 4
        assert names.find_index("hand") is names.find_index("hand(*, true)") is None

    @pytest.mark.parametrize(
        ("pattern", "expected_indices"),
        [
            ("hand(*, false)", [2, 3]),
            ("hand(12,*), won", [0, 3, 4]),
            ("board", [5, 6]),
            ("board([X, *])", [5]),
            ("a, b", [1]),
        ],
    )
    def test_match_patterns_selects_indices(self, names, pattern, expected_indices):
        assert np.flatnonzero(names.match_patterns(pattern)).tolist() == expected_indices

    def test_match_patterns_raises_when_no_name_matches(self, names):
        with pytest.raises(OptionError, match="did you mean `won`"):
            names.match_patterns("wan")


@pytest.mark.parametrize("value_limit", [4, 1_000, 10**17], ids=["dense", "sparse", "bigint"])
def test_find_index_inverts_formatting_of_random_family(value_limit):
    rows = np.unique(np.random.default_rng(0).integers(-2, value_limit, (150, 3)), axis=0)
    family = Family("s", (Parameter("x", rows[1:, 0]), Parameter("y", rows[1:, 1:])))
    names = Names([NameList(["first"]), family])
    assert list(map(names.find_index, names)) == list(range(len(rows)))
    absent_name = "s({}, [{}, {}])".format(*rows[0])
    for name in absent_name, "s(-3, [0, 0])", "s(0, [0])", "s(0)", "s(a, [0, 0])", "t(0, [0, 0])":
        assert names.find_index(name) is None


def test_lookups_agree_before_and_after_all_names_are_listed():
    family = Family("cell", (Parameter("x", np.arange(300)),))
    names = Names([NameList(["home"]), family])
    for _ in range(2):
        assert [names.find_index(f"cell({x})") for x in range(301)] == [*range(1, 301), None]
        assert (names.find_index("cell( 7 )"), names.find_index("home")) == (8, 0)
        assert names[8] == "cell(7)"
