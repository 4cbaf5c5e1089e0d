import csv
import html
import io
import json
import re
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import mdpl
from mdpl.formats.tabular.escaping import escape_formula, unescape_formula
from mdpl.reports import records
from mdpl.reports.numbers import choose_digits, format_bound, format_number

SPECIAL_NAMES = [
    "room:1",
    "room:2",
    "node",
    "x<3 & y",
    r"\nu",
    "50%_$",
    "=1+1",
    "a|b",
    "[*é*]",
    "कक्षा",
]
CYCLE_SOURCE = "gamma 0.5\n" + "".join(
    f'state "{name}"\n  action "@go" -> "{successor}" reward 1\n  action rest -> "{name}"\n'
    for name, successor in zip(SPECIAL_NAMES, [*SPECIAL_NAMES[1:], SPECIAL_NAMES[0]], strict=True)
)


@pytest.fixture(scope="module")
def cycle_result():
    return mdpl.solve(mdpl.loads(CYCLE_SOURCE))


def extract_first_column(markup):
    cells = re.findall(r"<tr>\s*<td[^>]*>(.*?)</td>", markup)
    return [html.unescape(cell.replace("<span>$</span>", "$")) for cell in cells]


def test_table_and_json_preserve_special_names(cycle_result):
    assert [
        line.split("  ")[0] for line in cycle_result.report().splitlines()[3:13]
    ] == SPECIAL_NAMES
    assert [
        state["name"] for state in json.loads(cycle_result.report("json"))["states"]
    ] == SPECIAL_NAMES


def test_markdown_and_html_preserve_special_names(cycle_result):
    rendered_html = MarkdownIt().enable("table").render(cycle_result.report("markdown"))
    assert (
        extract_first_column(rendered_html)
        == extract_first_column(cycle_result.report("html"))
        == SPECIAL_NAMES
    )
    assert "x<3" not in cycle_result.report("html")


def test_csv_escapes_formula_prefixes(cycle_result):
    lines = list(csv.DictReader(io.StringIO(cycle_result.report("csv"))))
    assert [unescape_formula(line["state"]) for line in lines[::2]] == SPECIAL_NAMES
    assert not [cell for line in lines for cell in line.values() if cell.startswith(("=", "@"))]
    # Following the cycle has value 1 / (1 - 0.5) = 2; resting once discounts that to 1.
    assert [float(line["q"]) for line in lines[:2]] == pytest.approx([2, 1])
    assert [line["greedy"] for line in lines[:2]] == ["true", "false"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
@pytest.mark.parametrize("is_standalone", [True, False])
def test_latex_compiles_standalone_and_as_input(cycle_result, tmp_path, is_standalone):
    explanation = mdpl.explain(cycle_result.model, "50%_$", "uniform", exact=True)
    (tmp_path / "table.tex").write_text(cycle_result.report("latex"), encoding="utf-8")
    (tmp_path / "equations.tex").write_text(explanation.report("latex"), encoding="utf-8")
    (tmp_path / "both.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\input{equations}\end{document}"
    )
    for name in ("table", "equations") if is_standalone else ("both",):
        command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", name]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_output_is_independent_of_chunk_size(example, monkeypatch):
    result = mdpl.solve(example("gambler"))
    unchunked_reports = [result.report(format) for format in ("json", "csv", "markdown")]
    monkeypatch.setattr(records, "CHUNK_SIZE", 30)
    assert [result.report(format) for format in ("json", "csv", "markdown")] == unchunked_reports


def test_large_table_is_truncated_with_hint():
    result = mdpl.solve(mdpl.loads("gamma 0.5\nstate s(i in 1..500)\n  -> s(i) reward i"))
    assert "The first 20 of 500 states; --states '*'" in result.report()
    assert "ranges from 2 to 1000" in result.report()
    assert "s(500)" in result.report(states="*")


def test_state_pattern_disables_truncation_of_stages():
    result = mdpl.solve(mdpl.loads("horizon 30\nstate s(i in 1..200)\n  -> s(i)"), stage="all")
    for text in "s(200)", "stage 29":
        assert text not in result.report() and text in result.report(states="*")


def test_digits_round_json_values_of_sweep_and_steps():
    model = mdpl.loads("gamma 0.7\nstate a\n  -> a reward 1")  # v = 1 / 0.3
    [point] = json.loads(mdpl.sweep(model, "gamma", [0.7]).report("json", digits=2))["points"]
    [frame] = json.loads(mdpl.steps(model, at="inf", digits=2).report("json"))["frames"]
    assert point["values"]["a"] == frame["states"][0]["value"] == 3.33


def test_grid_report_shows_value_and_policy_grids(example):
    lines = [line.split() for line in mdpl.solve(example("robot_grid")).report().splitlines()]
    assert lines[3:8] == [
        ["90.0", "100.0", "0.0"],
        ["81.0", "90.0", "100.0"],
        [],
        ["→", "→", "G"],
        ["↑→", "↑→", "↑"],
    ]


def test_infinite_values_are_strings_in_json():
    model = mdpl.loads("gamma 1\nstart a\nstate a\n  action bump -> a reward -1")
    document = json.loads(mdpl.solve(model).report("json"), parse_constant=pytest.fail)
    assert document["start_value"] == document["states"][0]["q"]["bump"] == "-inf"


def test_all_stages_of_inventory_match_puterman(example):
    # Puterman, section 4.6.1.
    result = mdpl.solve(example("inventory"), stage="all")
    stages = json.loads(result.report("json"))["stages"]
    assert [stage["states"][0]["value"] for stage in stages] == pytest.approx([67 / 16, 2, 0])
    assert re.search(
        r"stock\(0\) +4.1875 +order\(3\) +2.0+ +order\(2\) +0.0+ +order\(0\)", result.report()
    )
    assert {record["stage"] for record in result.records()} == {0, 1, 2}


@settings(derandomize=True)
@given(st.text("'=+-@ 1.a\t"))
def test_formula_escaping_round_trips(text):
    assert unescape_formula(escape_formula(text)) == text


@settings(derandomize=True)
@given(st.floats(0, 1e12))
def test_format_bound_rounds_up(bound):
    assert float(format_bound(bound)) >= bound


def test_number_formatting_handles_extreme_values():
    assert format_number(-1e-9, 2) == "0.00"
    assert format_number(Fraction(1, 10**5000)) == "1/1" + "0" * 5000
    assert choose_digits(np.array([6, 9.4, np.inf])) == 1
    assert choose_digits(np.array([1.2345e-7])) == 10
