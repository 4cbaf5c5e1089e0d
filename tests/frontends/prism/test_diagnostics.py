import random
import re

import pytest

import mdpl
from tests.frontends.prism.helpers import GAMBLE_MODEL, create_module
from tests.frontends.prism.random_programs import ProgramGenerator, mutate_text

COUNTER_MODEL = create_module("x : [0..2];", "[] x<2 -> (x'=x+1);")


def create_command(command):
    return create_module("x : [0..2];", command)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (create_command("[] true -> (x'=x+1);"), 4, "in state `(x=2)`, the update sets `x` to 3"),
        (create_command("[] true -> (x'=1/2);"), 4, "sets `x` to 0.5, expected an integer"),
        (create_command("[] true -> (x'=mod(1, x));"), 4, "sets `x` to nan"),
        (
            create_command("[a] true -> 0.5 : true + 0.4 : true;"),
            4,
            "`(x=0)` (0.5 + 0.4) sum to 0.9",
        ),
        (create_command("[] true -> 1.5 : true + -0.5 : true;"), 4, "has probability 1.5"),
        (create_command("[] x -> true;"), 4, "`x` is a number, expected a boolean"),
        (create_command("[] y=0 -> true;"), 4, "unknown name `y`"),
        (create_command("[] true -> (x'=1) & (x'=2);"), 4, "assigned twice"),
        (create_command("[] true -> (x'=1)"), 5, "`endmodule`"),
        (create_command("[] true -> (x'=abs(x));"), 4, "`(` after `abs`"),
        (create_command("[] true -> (x'=floor(1, 2));"), 4, "function `floor` with 2 arguments"),
        (create_command("[] x<1e999 -> true;"), 4, "exceeds the range"),
        (create_command(f"[] {'!' * 5000}true -> true;"), 4, "exceed the recursion limit"),
        (create_module("x : [2..1];"), 3, "is empty"),
        (create_module("x : [0..1] init 2;"), 3, "outside 0..1"),
        (create_module("x : [0..N];") + "const N;", 5, "the constant `N` has no value"),
        (COUNTER_MODEL + "const a = b; const b = a;", 6, "in terms of itself"),
        (COUNTER_MODEL + "const a = 1/2;", 6, "is 0.5, expected type int"),
        (COUNTER_MODEL + "const a = x;", 6, "depends on a variable"),
        (COUNTER_MODEL + "const x = 1;", 3, "`x` is already declared"),
        (COUNTER_MODEL + "module n [] true -> (x'=0); endmodule", 6, "belongs to another module"),
        (COUNTER_MODEL + "module n = m [a=b] endmodule", 6, "must rename the variable `x`"),
        (COUNTER_MODEL + "init x>2 endinit", 6, "no state satisfies"),
        (create_module("x : int;", "y : int;") + "init x=y endinit", 6, "the limit is"),
        (COUNTER_MODEL + "rewards [og] true : 1; endrewards", 6, "no command has the action `og`"),
        (COUNTER_MODEL + 'rewards "reward#2" endrewards rewards endrewards', 1, "already declared"),
        (COUNTER_MODEL + 'label "init" = x=2;', 6, "is built in"),
        (COUNTER_MODEL + "system m endsystem", 6, "`system ... endsystem` is not supported"),
        *(
            (COUNTER_MODEL.replace("mdp", t), 1, f"model type `{t}`")
            for t in ("ctmc", "pta", "pomdp")
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_model_error_has_line_and_cause(text, line, message):
    with pytest.raises(mdpl.ModelError, match=re.escape(message)) as error:
        mdpl.loads(text, name="model.nm")
    assert error.value.diagnostics[0].location.line == line


@pytest.mark.parametrize(
    ("property", "message"),
    [
        ('Pmax=? [ G F "win" ]', "the operator `F` is not supported (LTL)"),
        ("Pmax=? [ (F x=1) & (G x<2) ]", "(LTL)"),
        ('Pmax=? [ X "win" ]', "the operator `X` is not supported"),
        ('Pmax=? [ x=0 W "win" ]', "the operator `W` is not supported"),
        ("Pmax=? [ x=0 U x=1 U x=2 ]", "the operator `U` is not supported"),
        (
            'Pmax=? [ F^{rew{"effort"}<=3} "win" ]',
            "the operator `F^{rew` is not supported (a reward bound)",
        ),
        ('Pmax=? [ F{"effort"}<=3 "win" ]', "a reward bound"),
        ('multi(Pmax=? [ F "win" ], R<=3 [ C ])', "the operator `multi` is not supported"),
        ('Pmax=? [ F P>=1 [ F "win" ] ]', "the operator `P` is not supported"),
        ('1 - Pmax=? [ F "win" ]', "the operator `Pmax` is not supported"),
        ('S=? [ "win" ]', "the operator `S` is not supported"),
        ("Rmax=? [ I=3 ]", "the operator `I` is not supported"),
        ('Rmax=? [ G "win" ]', "`R` with `G` is not supported"),
        ('filter(print, Pmax=? [ F "win" ])', "`filter(print, ...)`"),
        ('P=? [ F "win" ]', "write `Pmin=?` or `Pmax=?`"),
        ('Pmax=? [ F "wim" ]', 'did you mean `"win"`?'),
        ('R{"time"}max=? [ C ]', "choose from effort"),
        ('P>=2 [ F "win" ]', "expected 0 to 1"),
        ('Pmax=? [ F<0 "win" ]', "the step bound is -1"),
    ],
)
def test_property_error_names_operator_or_cause(property, message):
    with pytest.raises(mdpl.ModelError, match=re.escape(message)):
        mdpl.solve(mdpl.loads(GAMBLE_MODEL), property=property)


def test_state_limit_stops_exploration(monkeypatch):
    monkeypatch.setenv("MDPL_SIZE_FACTOR", "0.00001")
    with pytest.raises(mdpl.ModelError, match="more than 200 states"):
        mdpl.loads(create_module("x : int;", "[] true -> (x'=x+1);"))


def test_mutated_input_gives_result_or_diagnostic():
    error_count = 0
    for seed in range(100):
        generator, rng = ProgramGenerator(seed), random.Random(seed)
        text, property = (
            generator.generate_program(),
            rng.choice(generator.generate_properties(False)),
        )
        if seed % 2:
            text = mutate_text(text, rng)
        else:
            property = mutate_text(property, rng)
        try:
            mdpl.loads(text, name="model.prism", property=property)
        except mdpl.MdplError:
            error_count += 1
    assert 0 < error_count < 100
