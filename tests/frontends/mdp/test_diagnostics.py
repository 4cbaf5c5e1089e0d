"""Snapshot tests: diagnostics/NAME.mdp must produce the diagnostics in NAME.txt.

After changing a message, run with MDPL_SNAPSHOTS=update and review the diff.
"""

import os
import re
from pathlib import Path

import pytest

import mdpl
from tests.frontends.mdp.helpers import collect_errors

CASES = sorted((Path(__file__).parent / "diagnostics").glob("*.mdp"))


def render_diagnostics(text):
    try:
        diagnostics = mdpl.loads(text).notes
    except mdpl.ModelError as error:
        diagnostics = error.diagnostics
    return "\n\n".join(map(str, diagnostics)) + "\n"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_diagnostics_match_snapshot(case):
    actual = render_diagnostics(case.read_text(encoding="utf-8"))
    snapshot = case.with_suffix(".txt")
    if os.environ.get("MDPL_SNAPSHOTS") == "update":
        snapshot.write_text(actual, encoding="utf-8")
    assert actual.strip()
    assert actual == snapshot.read_text(encoding="utf-8")
    assert not re.search(r"\$END|__ANON|_NL|[LR]PAR|CLOSE_|OPEN_|Token", actual)


def test_syntax_name_and_evaluation_errors_are_reported_together():
    actual = collect_errors(
        """
        state a
          action sum
            0.5 -> a
            0.4 -> a
          action name -> nowhere
          action syntax -> a reward 2^3
          action valid -> a
        """
    )
    assert [error.location.line for error in actual] == [3, 6, 7]


VALID_SOURCE = """const top = 3
state s(n in 0..top)
  terminal if n == top
  label "{n}"
  reward n
  action go
    let gain = 2 * n
    draw luck ~ bernoulli(0.5)
    0.5 -> s(n + 1) reward gain
    0.25 -> s(n) reward luck
    0.25 -> s(0)
"""
INVALID_SUM, OUT_OF_RANGE_TARGET = ("0.25 -> s(0)", "0.2 -> s(0)"), ("s(0)", "s(-1)")
UNKNOWN_TARGET = ("s(0)", "nowhere")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("0..top", "0..tpo"), INVALID_SUM),
        (("state s(n in 0..top)", "state s(n = 0..top)"), INVALID_SUM),
        (("n == top", "n = top"), INVALID_SUM),
        (("action go", "action go on"), INVALID_SUM),
        (("action go", "action go on"), UNKNOWN_TARGET),
        (("s(n + 1)", "z(n + 1)"), INVALID_SUM),
        (("reward gain", "reward gian"), INVALID_SUM),
        (("{n}", "{m}"), OUT_OF_RANGE_TARGET),
        (("reward n", "reward bonus"), OUT_OF_RANGE_TARGET),
        (("reward n", "reward 2n"), OUT_OF_RANGE_TARGET),
        (("2 * n", "2 * m"), OUT_OF_RANGE_TARGET),
        (("2 * n", "2n"), OUT_OF_RANGE_TARGET),
        (("bernoulli", "bernouli"), OUT_OF_RANGE_TARGET),
        (("0.5 ->", "50% ->"), OUT_OF_RANGE_TARGET),
        (("0.5 ->", "50% ->"), UNKNOWN_TARGET),
    ],
)
def test_independent_errors_are_both_reported(first, second):
    [first_error] = collect_errors(VALID_SOURCE.replace(*first))
    [second_error] = collect_errors(VALID_SOURCE.replace(*second))
    combined_errors = collect_errors(VALID_SOURCE.replace(*first).replace(*second))
    assert {error.location.line for error in combined_errors} == {
        first_error.location.line,
        second_error.location.line,
    }
    assert len(combined_errors) == 2


@pytest.mark.parametrize(
    "invalid_definitions",
    [
        "const n = 3 +\nconst kinds = {x, y}\ndef f(k) = k",
        "const n = 3\nconst kinds = {x y}\ndef f(k) = k",
        "const n = 3\nconst kinds = {x, y}\ndef f(k) = k k",
        "const n = m\nconst kinds = {x, y}\ndef f(k) = k",
        "n = 3\nconst kinds = {x, y}\ndef f(k) = k",
        "cosnt n = 3\nconst kinds = {x, y}\ndef f(k) = k",
    ],
)
def test_invalid_definition_causes_no_cascading_errors(invalid_definitions):
    model = """
        start s(n, x)
        state s(k in 0..n, kind in kinds)
          action go if kind == y -> s(f(n), x)
          action stay -> s(k, kind) reward f(k)
        policy p
          in s(*, y) take go
        """
    assert len(collect_errors(invalid_definitions + model)) == 1


def test_invalid_policy_rule_neither_masks_nor_causes_errors():
    actual = collect_errors("""
        state s(n in 0..1)
          action left -> t
          action right -> t
        state t
          action wait -> t
          action go -> t
        policy p
          in s(n) if m == 0 take left
          in t take left
          in * take wait
        """)
    assert [error.message for error in actual] == [
        "unknown name `m`",
        "action `left` is not available in state `t`",
    ]


def test_location_column_counts_source_characters():
    (error,) = collect_errors("state “é”\r\n\taction gö → “é” reward −2 × nope\r\n")
    assert (error.location.line, error.location.column, error.location.length) == (2, 30, 4)
