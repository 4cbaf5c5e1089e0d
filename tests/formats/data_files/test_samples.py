"""Loads a sample of each file format. Expected values at γ = 0.9 are from policy iteration."""

import json

import pytest

from tests.formats.data_files.helpers import SAMPLES
from tests.formats.helpers import read_content


@pytest.fixture(autouse=True)
def enter_samples_directory(monkeypatch):
    monkeypatch.chdir(SAMPLES)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("done_column.csv", [6.839292, 9.178082, 0]),
        ("column_names.csv", [21.875469, 25.926482, 31.687922]),
        ("headerless.csv", [16.703297, 20]),
        ("wide.csv", [26.986301, 33.835616]),
        ("forbidden.csv", [24.805195, 23.116883]),
        ("rounded.csv", [23.437243, 24.034589, 27.318977]),
        ("split.csv --rewards split_rewards.csv", [36.271186, 31.186441]),
        (
            "terminal_values.csv --rewards terminal_values_rewards.csv",
            [3.933192, 5.173913, 8, -6, 0],
        ),
        ("cohort.csv --rewards cohort_rewards.csv", [6.500743, 4.265383, 0]),
        ("per_action --rewards per_action_rewards.csv", [46.271186, 41.186441, 36.355932]),
        ("triplets --rewards triplets_rewards.txt", [8.555985, 9.823539, 6.841185, 11.051879]),
        ("workbook.xlsx", [85.6, 77.6, 65.892683]),
        ("arrays.npz", [16.694884, 19.013618, 22.234082]),
        ("zero_rows.npz", [-15.019520, -16.134969, -15.521472]),
        ("square.npz --layout pymdptoolbox", [19.726027, 25.205479]),
        ("square.npz --layout quantecon", [19.842520, 22.992126]),
        ("toolbox.mat", [54.757536, 49.252949, 43.224115]),
        ("transposed.mat", [26.647973, 29.793103, 33.931034]),
        ("explicit.tra", [6.259936, 7.253577, 0]),
        ("gym_table.json", [2.033426, 4.707521, 3.236769, 0]),
        ("records.json", [5.545455, 9, 0]),
        ("log.csv --estimate", [19.636364, 22.545455, 0]),
        ("remainder.csv", [7.154371, 5.046497, 0]),
        ("next_states.npz", [6.92, 7.228, 8.8, 12, 0]),
        (
            "stacked.csv --layout quantecon --rewards stacked_rewards.csv",
            [10.937008, 12.039370, 11.488189],
        ),
        ("done.csv", [1, 0]),
        ("revenue.csv", [5 - 2, 0]),
        ("comma-names.csv", [1.125, 0]),
        ("die.csv", [3.5, 0]),
    ],
)
def test_solve_reads_sample(run, arguments, expected):
    result = run("solve", *arguments.split(), "--gamma", 0.9, "--tol", 1e-9, "--format", "json")
    values = [state["value"] for state in json.loads(result.stdout)["states"]]
    assert values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "fragments"),
    [
        ("square.npz", ["error", "--layout pymdptoolbox", "--layout quantecon"]),
        ("stacked.csv", ["error", "--layout pymdptoolbox", "--layout quantecon"]),
        ("log.csv", ["error", "--estimate"]),
        ("log.csv --estimate", ["the log has no transition from state `3`"]),
        ("split.csv", ["has no rewards"]),
        ("rounded.csv", ["sum to 0.999, within rounding error of 1"]),
        ("headerless.csv", ["note: read `headerless.csv`", "column 4 is probability"]),
        ("cohort.csv --rewards cohort_rewards.csv", ["`qaly` is reward"]),
        ("split.csv --estimate", ["error: --estimate requires samples"]),
        ("split.csv --layout quantecon", ["error: --layout does not apply"]),
        ("explicit.tra --columns state=x", ["error: --columns does not apply"]),
        ("arrays.npz --layout quantekon", ["did you mean `quantecon`?"]),
        ("split.csv --columns stat=State", ["did you mean `state`?"]),
        ("split.csv --columns state=Stat", ["names `Stat`", "did you mean `State`?"]),
        ("../../../../examples/student.mdp --rewards wide.csv", ["--rewards does not apply"]),
    ],
)
def test_solve_reports_inferred_structure_or_error(run, arguments, fragments):
    stderr = run("solve", *arguments.split(), "--gamma", 0.9).stderr
    assert [fragment for fragment in fragments if fragment not in stderr] == [], stderr


def test_convert_writes_estimated_model_with_sample_counts(run):
    text = run("convert", "log.csv", "-", "--to", "mdp", "--estimate", "--gamma", 0.9).stdout
    assert "    0.75 -> 2  # 3 of 4 samples\n" in text
    assert "  terminal  # no samples\n" in text
    assert "19.636" in run("solve", "-", "--digits", 3, input=text).stdout


@pytest.mark.parametrize(
    "name",
    ["headerless.csv", "wide.csv", "arrays.npz", "explicit.tra", "records.json", "workbook.xlsx"],
)
def test_format_is_detected_on_stdin(run, name):
    result = run("check", "-", input=(SAMPLES / name).read_bytes())
    assert "note: read `<stdin>`" in result.stderr


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("state a\n  action go rewrd 1", "<stdin>"),
        ("#A comment\nstate 1\n  action go reward 1\n  0.5 b 2", "<stdin>"),
        ("const n 3\n1 2 3", "<stdin>"),
        ("start 1\n1 2 3", "model.txt"),
        ("state,action,next_state,probability\na,go,b,1", "model.mdp"),
    ],
)
def test_source_text_is_not_read_as_table(text, name):
    assert read_content(text, name) is None


def test_header_with_spaces_is_not_read_as_source_text():
    assert read_content("state action next p r\na go b 1 2", "model.txt").states == ["a", "b"]
