"""Differential tests of the regular-expression fast path against the grammar."""

import random
from dataclasses import asdict

import pytest

from mdpl.frontends.mdp.simple_statements import SimpleStatementParser
from mdpl.frontends.mdp.statement_parser import _parse_statement, parse_expression
from mdpl.support.errors import ModelError
from tests.compiler.helpers import compile_model

NAMES = ["a", "s0_1", "7", "07", '"cell(1, 2)"', '"a # b"', '" "', "reward", "if", "State", "e5"]
NUMERIC_EXPRESSIONS = [
    *("1", "0.25", "-3", "-0", "1e-3", "1e999", "2.", "1/3", "-1/3", "1 - p", "p", "-p", "1 - -2"),
    *("2*p - 1/4", "true", "not", "cost", "Reward -1", "when", "at", "2e", "1 -", "discount", "1p"),
    *("-0.0", "2.00", "-0.125", "007.50"),
]


def generate_line(rng):
    def generate_reward():
        return rng.choice([[], [rng.choice(["reward", "cost"]), rng.choice(NUMERIC_EXPRESSIONS)]])

    transition = ["->", rng.choice(NAMES), *generate_reward()]
    tokens = rng.choice(
        [
            ["state", rng.choice(NAMES)],
            [rng.choice(["reward", "cost"]), rng.choice(NUMERIC_EXPRESSIONS)],
            ["at", rng.choice(NUMERIC_EXPRESSIONS) + ",", rng.choice(NUMERIC_EXPRESSIONS)],
            ["label", rng.choice([*NAMES, '""', '"{p}"'])],
            ["terminal", *rng.choice([[], [rng.choice(NAMES)]])],
            ["action", rng.choice(NAMES), *generate_reward(), *rng.choice([[], transition])],
            [*rng.choice([[], [rng.choice(NUMERIC_EXPRESSIONS)]]), *transition],
        ]
    )
    line = "".join(rng.choice([" ", " ", " ", "\t ", ""]) + token for token in tokens)
    return line + rng.choice(["", " ", " # a -> b", "#"])


def test_fast_path_returns_same_statement_as_grammar():
    rng, match_count = random.Random(0), 0
    for _ in range(4_000):
        line = generate_line(rng)
        text = f"# header\n{line}\nstate next"
        parser = SimpleStatementParser(text, parse_expression)
        if (statement := parser.parse_statement(9, 9 + len(line))) is not None:
            expected = _parse_statement(line, 9)
            assert (type(statement), asdict(statement)) == (type(expected), asdict(expected)), line
            match_count += 1
    assert match_count > 1_000


def test_error_in_long_file_has_location():
    lines = [f"state s{i}\n  action go cost 1\n    1 - p -> s0\n    p -> s{i}" for i in range(50)]
    lines[40] = lines[40].replace("1 - p", "1 - q")
    with pytest.raises(ModelError, match="unknown name `q`") as exception_info:
        compile_model("\n".join([*lines, "const p = 0.5"]))
    location = exception_info.value.diagnostics[0].location
    assert (location.line, location.column) == (163, 9)
