import csv
import json

import pytest

SPECIAL_NAMES_MODEL = r"""
gamma 0.9
report cost
start "=1+1"
terminal "x<3 & y"
state "=1+1"
  action "50%_$" -> "a, b" cost 1/3
state "a, b"
  0.5 -> "=1+1" cost 2
  0.5 -> "x<3 & y"
"""


def test_table_shows_mean_return_and_exact_value(run):
    result = run("simulate", "examples/student.mdp", "--policy", "optimal", "--episodes", 2)
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["2", "1", "home", "study", "-2", "group"] in lines
    assert ["3", "office", "submit", "10", "done", "6"] in lines
    assert "Mean return: 6 (95% confidence interval 6 to 6)\nExact value: 6\n" in result.stdout
    assert result.stderr == ""


def test_long_table_is_truncated_and_csv_is_complete(run):
    arguments = ("simulate", "examples/portals.mdp", "--episodes", 30, "--max-steps", 40)
    assert len(run(*arguments).stdout.splitlines()) < 90
    assert len(run(*arguments, "--format", "csv").stdout.splitlines()) == 1 + 30 * 40


def test_csv_and_json_contain_same_episodes(run):
    arguments = ("simulate", "examples/student.mdp", "--episodes", 9, "--seed", 2, "--format")
    document = json.loads(run(*arguments, "json").stdout)
    rows = list(csv.DictReader(run(*arguments, "csv").stdout.splitlines()))
    assert document["exact_value"] == pytest.approx(-17 / 13)
    assert [
        (int(r["episode"]), r["state"], float(r["reward"]), float(r["return"])) for r in rows
    ] == [
        (number, step["state"], step["reward"], episode["return"])
        for number, episode in enumerate(document["episodes"], start=1)
        for step in episode["steps"]
    ]


@pytest.mark.parametrize("name", ["episodes.csv", "episodes.json"])
def test_learn_reads_output_of_simulate(run, tmp_path, name):
    model, episodes = tmp_path / "model.mdp", tmp_path / name
    model.write_text(SPECIAL_NAMES_MODEL)
    run("simulate", model, "--episodes", 12, "--digits", 1, "-o", episodes)
    learn = ("learn", model, "--method", "td", "--format", "csv")
    assert run(*learn, "--from", episodes).stdout == run(*learn, "--episodes", 12).stdout != ""
