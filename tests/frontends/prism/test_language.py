"""The semantics of models, as PRISM's manual defines them."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.frontends.prism import exploration
from tests.frontends.prism.helpers import (
    DIE_MODEL,
    GAMBLE_MODEL,
    compute_result,
    create_module,
    get_transitions,
)

EXPRESSIONS = {
    "1 + 2 * x - 4 / 2": 5,
    "-x ^ 2": 9,  # unary minus binds tightest
    "2 ^ x ^ 2": 64,
    "x - 1 - 1": 1,
    "floor(22 / x)": 7,
    "floor(-x / 2) + ceil(x / 2)": 0,
    "round(-x / 2) * 10 + round(x / 2)": -8,
    "mod(-x, 5)": 2,
    "min(x, 2, 5) + func(max, x, 1)": 5,
    "pow(x, 2) + pow(x + 1, 0.5)": 11,
    "round(log(x * 27, 3))": 4,
    "x = 1 ? 10 : x = 3 ? 30 : 50": 30,
    "!x = 2 & x != 4 ? 1 : 0": 1,
    "(x > 5 => x > 9) <=> x >= 3 ? 1 : 0": 1,
    "x < 1 | x > 2 & x <= 3 ? 1 : 0": 1,
    "x > 5 => x > 1 => x > 5 ? 1 : 0": 1,  # right associative
    "(x = 3) = !(x = 4) & true ? 1 : 0": 1,
    "x * 0.1 = 0.3 ? 1 : 0": 1,  # false in float64 arithmetic
    "floor((x - 2) * 0.29 * 100)": 29,
    "1 / (x - 3) > 1e9 ? 1 : 0": 1,
    "floor(log(x * 1000 / 3, 10))": 3,  # these six differ in float64 arithmetic
    "pow(0.1, x) = 0.001 ? 1 : 0": 1,
    "pow(x, 0.5) * pow(x, 0.5) >= x ? 1 : 0": 1,
    "pow(2, 0.5) * pow(2, 0.5) * x = 6 ? 1 : 0": 1,
    "1 - pow(0.5, 20 * x) < 1 ? 1 : 0": 1,
    "mod(pow(7, 10 * x), 10)": 9,
    "floor(pow(10, floor(log(x * 1000 / 3, 10))) / 100)": 10,
}


@pytest.mark.parametrize(("expression", "expected"), EXPRESSIONS.items())
@pytest.mark.parametrize("declaration", ["const int x = 3;", "global x : [0..9] init 3;"])
def test_expression_has_same_value_folded_and_evaluated(declaration, expression, expected):
    text = create_module("y : [-99..99] init -99;", f"[] y=-99 -> (y'={expression});")
    assert f"y={expected})" in mdpl.loads(text + declaration).states[1]


@pytest.mark.parametrize(
    ("declaration", "guard", "cause"),
    [
        ("x : [0..9999999];", "pow(x, 0.5) > 3", "10,000,000 valuations"),
        ("x : [0..9];", "pow(3 + x * pow(2, 0.5), 0.5) = 1 + pow(2, 0.5)", "precision limit"),
    ],
)
def test_guard_that_cannot_be_decided_is_rejected(declaration, guard, cause):
    with pytest.raises(mdpl.ModelError, match=f"cannot be decided exactly: .*{cause}"):
        mdpl.loads(create_module(declaration, f"[] {guard} -> true;"))


def test_synchronization_multiplies_distributions_and_blocks():
    text = """
    module a  x : [0..2];
      [go] x=0 -> 0.5 : (x'=1) + 0.5 : (x'=2);
      [blocked] x=0 -> true;
    endmodule
    module b  y : bool;
      [go] !y -> 0.25 : (y'=true) + 0.75 : true;
      [go] !y -> (y'=true);
      [blocked] y -> true;
      [] x=0 -> true;
    endmodule"""
    start = "(x=0, y=false)"
    assert get_transitions(mdpl.loads(text)) == {
        **{(start, "go", f"(x={x}, y=true)"): 0.125 for x in (1, 2)},
        **{(start, "go", f"(x={x}, y=false)"): 0.375 for x in (1, 2)},
        **{(start, "go#2", f"(x={x}, y=true)"): 0.5 for x in (1, 2)},
        (start, "b.4", start): 1,
    }


def test_renaming_applies_inside_formulas_to_constants_and_to_actions():
    text = """
    formula can_move = x < A & y = 0;
    const A = 1; const B = 2;
    module first  x : [0..A];  [left] can_move -> (x'=x+1); endmodule
    module second = first [x=y, y=x, A=B, left=right] endmodule"""
    assert set(get_transitions(mdpl.loads(text))) == {
        ("(x=0, y=0)", "left", "(x=1, y=0)"),
        ("(x=0, y=0)", "right", "(x=0, y=1)"),
        ("(x=0, y=1)", "right", "(x=0, y=2)"),
    }


def test_markov_chain_averages_enabled_commands_and_their_rewards():
    text = create_module("x : [0..2];", "[a] x=0 -> (x'=1);", "[b] x=0 -> (x'=2);", header="dtmc")
    text += "rewards [a] true : 4; x=0 : 1; endrewards"
    assert compute_result(text, "P=? [ F x=1 ]") == pytest.approx(0.5)
    assert compute_result(text, "R=? [ F x>0 ]") == pytest.approx(3)


def test_deadlock_loops_with_its_state_reward():
    text = create_module("x : [0..1];", "[] x=0 -> (x'=1);")
    text += "rewards x=1 : 2; [] true : 100; endrewards"
    assert compute_result(text, "Rmax=? [ C<=4 ]") == pytest.approx(106)
    assert compute_result(text, 'Pmin=? [ F<=1 "deadlock" ]') == 1


@pytest.mark.parametrize(
    ("condition", "expected_count"),
    [("true", 3_200), ("x + y = 3 & b", 4), ("x=1 & y=1 | x=1 & y<2", 4), ("x>38 & !b & 38<=y", 2)],
)
def test_init_block_selects_states(condition, expected_count):
    text = create_module("x : [0..39];", "y : [0..39];", "b : bool;")
    assert len(mdpl.loads(f"{text} init {condition} endinit").states) == expected_count


def test_wide_states_span_several_words():
    names = [f"v{index}" for index in range(9)]
    update = " & ".join(f"({name}'={name}-1000000)" for name in names)
    text = create_module(*(f"{name} : int;" for name in names), f"[] v8>-3000000 -> {update};")
    condition = " & ".join(f"{name}=-3000000" for name in names)
    assert compute_result(text, f"Tmin=? [ F {condition} ]") == pytest.approx(3)


def test_compiled_kernel_builds_same_model_while_storage_grows(monkeypatch):
    text = create_module(
        "x : [0..20];",
        "y : [0..20];",
        "[] x<20 -> x/30 : (x'=x+1) + 1-x/30 : (y'=mod(y+x+1, 21));",
        "[] x<20 -> (x'=x+1);",
    )
    expected = get_transitions(mdpl.loads(text))
    monkeypatch.setattr(exploration, "INITIAL_CAPACITY", 2)
    monkeypatch.setattr(exploration, "JIT_MIN_OPERATIONS", 0)
    assert get_transitions(mdpl.loads(text)) == expected


def test_nested_formulas_compile_to_linear_code():
    formulas = "".join(f"formula f{i + 1} = max(f{i}, f{i} - 1);" for i in range(60))
    text = create_module("x : [0..1];", "[] f60 = 0 -> (x'=1);") + "formula f0 = x;" + formulas
    assert len(mdpl.loads(text).states) == 2


def test_probability_that_cancels_to_zero_has_no_transition():
    text = create_module("x : [7..9];", "[] x=7 -> 1 - x/10 - 0.3 : (x'=8) + x/10 + 0.3 : (x'=9);")
    assert list(mdpl.loads(text).states) == ["(x=7)", "(x=9)"]


@pytest.mark.parametrize("exponent", ["n", "x"])
def test_error_bound_covers_cancellation_in_probability(exponent):
    failure_probability = f"1 - pow(1 - 1e-13, {exponent})"
    text = create_module(
        "x : [0..3] init 3;",
        f"[] x=3 -> {failure_probability} : (x'=0) + 1-({failure_probability}) : (x'=1);",
    )
    result = mdpl.solve(mdpl.loads(text + "const n = 3;"), property="Pmax=? [ F x=0 ]")
    assert (
        abs(result.result - float(1 - (1 - Fraction(1, 10**13)) ** 3)) <= result.answer.error_bound
    )


def test_constants_are_set_from_python_and_text():
    text = create_module("x : [0..N];", "[] x<N & go -> p : (x'=x+1) + 1-p : true;")
    text += "const N; const double p; const bool go; const unused;"
    for constants in {"N": 2, "p": Fraction(1, 4), "go": True}, {"N": "2,p=1/4, go=true"}:
        model = mdpl.loads(text, constants)
        assert mdpl.solve(model, property="Tmax=? [ F x=N ]").result == pytest.approx(8)


def test_states_match_by_name_position_and_label():
    model = mdpl.loads(DIE_MODEL)
    assert model.states.get_index("(face = 0,node=1)") == model.states.get_index("(1, 0)") == 1
    assert model.match_states("(node=7)").sum() == model.match_states("done").sum() == 6
    assert model.match_states("(7, *), (node=0)").sum() == 7
    assert model.match_states("node=7, node=0").sum() == 7
    assert model.states.get_index(model.states[3].strip("()")) == 3


def test_model_and_exact_model_survive_pickling():
    model = pickle.loads(pickle.dumps(mdpl.loads(DIE_MODEL)))
    assert mdpl.solve(model, gamma=1, exact=True).start_value == Fraction(11, 3)
    assert model.state_labels["done"].sum() == 6


@pytest.mark.filterwarnings("ignore:the format cannot store")
@pytest.mark.parametrize("name", ["student", "four_by_three", "inventory", "game_show", "machine"])
def test_export_loads_back_with_same_values(example, name, tmp_path):
    model = example(name)
    mdpl.save(model, tmp_path / "model.prism")
    loaded_model = mdpl.load(tmp_path / "model.prism")
    indices = loaded_model.states.blocks[0].parameters[0].values
    assert mdpl.solve(loaded_model).values == pytest.approx(
        mdpl.solve(model).values[indices], abs=1e-5
    )


@pytest.mark.filterwarnings("ignore:the format cannot store")
@pytest.mark.parametrize("suffix", [".mdp", ".json", ".npz", ".csv", ".nm"])
def test_prism_model_converts_to_other_formats(suffix, tmp_path):
    model = mdpl.loads(GAMBLE_MODEL)
    mdpl.save(model, tmp_path / f"model{suffix}")
    # Always choosing `walk` is optimal: 2 / (1 - 0.5 * 0.75) = 3.2.
    assert np.max(
        mdpl.solve(mdpl.load(tmp_path / f"model{suffix}"), gamma=0.5).values
    ) == pytest.approx(3.2)


def test_pattern_without_parentheses_is_a_conjunction():
    variables = " ".join(f"{name} : [0..1];" for name in "xyz")
    model = mdpl.loads(f"mdp module m {variables} endmodule init true endinit")
    assert model.match_states("x=1").sum() == 4
    assert model.match_states("x=1, y=0").sum() == 2
    assert model.match_states("x=1, x=0").sum() == 8


def test_declared_deadlock_label_replaces_built_in_label():
    model = mdpl.loads(GAMBLE_MODEL + 'label "deadlock" = x=0;')
    assert model.state_labels["deadlock"].tolist() == [True, False, False]
    assert mdpl.solve(model, property='Tmin=? [ F "deadlock" ]').result == 0
