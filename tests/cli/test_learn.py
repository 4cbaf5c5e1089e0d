import csv
import json

import pytest

from mdpl.learning.registry import LEARNERS

ROBOT_COMMAND = ("learn", "examples/robot_grid.mdp", "--alpha", 1, "--epsilon", 1, "--episodes", 60)


def test_help_lists_every_learner(run):
    text = "".join(run("learn", "--help").stdout.split())
    assert all(name in text for name in LEARNERS)


def test_table_shows_learned_and_true_values(run):
    result = run(*ROBOT_COMMAND)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "Q-learning, γ = 0.9: 60 episodes, α = 1, ε = 1" in lines
    assert "cell(0, 0) 90.0 90.0 0.0 down 72.9 72.9 right right" in lines
    assert result.stderr == ""


def test_json_has_one_record_per_method(run):
    result = run(*ROBOT_COMMAND, "--method", "q-learning, sarsa", "--runs", 3, "--format", "json")
    first_record, second_record = json.loads(result.stdout)["methods"]
    assert (first_record["method"], second_record["method"]) == ("q-learning", "sarsa")
    assert len(first_record["returns"]) == len(first_record["rms_error"]) == 60
    assert first_record["rms_error"][-1] == pytest.approx(0, abs=1e-9)
    assert first_record["greedy_start_value"] == pytest.approx(81)
    assert first_record["states"][0] == {
        "name": "cell(0, 0)",
        "terminal": False,
        "value": 90,
        "policy": {"right": 1},
        "greedy": ["right"],
        "q": pytest.approx({"down": 72.9, "right": 90}),
        "true_value": pytest.approx(90),
        "greedy_value": pytest.approx(90),
    }


def test_csv_contains_table_or_curves(run):
    def read_csv_rows(*options):
        return list(
            csv.DictReader(run(*ROBOT_COMMAND, "--format", "csv", *options).stdout.splitlines())
        )

    table = read_csv_rows("--states", "cell(0, 0)", "--digits", 1)
    assert [(row["action"], row["q"], row["true_q"]) for row in table] == [
        ("down", "72.9", "72.9"),
        ("right", "90.0", "90.0"),
    ]
    assert [row["episode"] for row in read_csv_rows("--curves")] == list(map(str, range(1, 61)))


@pytest.mark.parametrize("format", ["table", "json", "csv", "markdown", "latex"])
def test_every_format_renders_without_reference_solution(run, format):
    cycle = "state A\naction on -> B reward 1\naction exit -> end\nstate B\n-> A reward -1"
    options = ("--method", "td,sarsa", "--episodes", 3, "--max-steps", 9, "--format", format)
    result = run("learn", "-", *options, input=f"gamma 1\nterminal end\n{cycle}")
    assert result.exit_code == 0 and "nan" not in result.stdout.lower()
    assert "no true value" in result.stderr


def test_plot_option_writes_file(run, tmp_path):
    assert run(*ROBOT_COMMAND, "--plot", tmp_path / "curves.svg").exit_code == 0
    assert "RMS error" in (tmp_path / "curves.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--plot", "curves.doc"), "cannot be written as `.doc`"),
        (("--plot", "a.svg", "--theme", "drak"), "did you mean `dark`"),
        (("--plot", "a.svg", "-o", "a.svg"), "the same file"),
        (("--states", "nowhere"), "no state matches"),
        (("--alpha", "fast"), "--alpha must be"),
    ],
)
def test_invalid_option_is_rejected_before_learning(run, options, message):
    result = run("learn", "examples/student.mdp", "--episodes", 10**7, "--runs", 10**5, *options)
    assert result.exit_code == 2 and message in result.stderr


def test_output_path_must_differ_from_recorded_episodes(run, tmp_path):
    episodes = tmp_path / "episodes.csv"
    episodes.write_text("state,action\npub,stay\n")
    assert run("learn", "examples/student.mdp", "--from", episodes, "-o", episodes).exit_code == 2
    assert episodes.read_text() == "state,action\npub,stay\n"
