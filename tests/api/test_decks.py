import csv
import io
import json
import math
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.api.examples import read_example_text
from mdpl.learning.registry import LEARNERS

SPECIAL_NAMES = ["room:1", "room:2", "node", "x<3 & y", r"\nu", "50%_$", "=1+1"]
EPISODE_CSV = "state,action,reward,next_state\ngroup,study,-2,office\noffice,submit,10,done\n"


@pytest.fixture
def run_steps(run):
    """Return a function that runs `mdpl steps` on the student model."""
    return lambda *options: run("steps", "-", *options, input=read_example_text("student"))


def get_values(frame, *states):
    return [frame.value(state) for state in states or ("home", "pub", "group", "office")]


@pytest.mark.parametrize("seed", range(5))
def test_frame_k_matches_reference_sweep_k(seed):
    rng = np.random.default_rng(seed)
    transitions, rewards, initial_values = (
        rng.dirichlet(np.ones(5), (3, 5)),
        rng.normal(size=(5, 3)),
        rng.normal(size=5),
    )
    model = mdpl.from_arrays(transitions, rewards)
    optimal_sweep_values, uniform_values, in_place_values = (
        initial_values,
        initial_values,
        initial_values.copy(),
    )
    for _ in range(4):
        optimal_sweep_values = (rewards + 0.9 * (transitions @ optimal_sweep_values).T).max(axis=1)
        uniform_values = (rewards + 0.9 * (transitions @ uniform_values).T).mean(axis=1)
        for state in range(5):
            in_place_values[state] = (
                rewards[state] + 0.9 * transitions[:, state] @ in_place_values
            ).max()
    expected = {
        "value-iteration": optimal_sweep_values,
        "policy-evaluation": uniform_values,
        "gauss-seidel": in_place_values,
    }
    for method, expected_values in expected.items():
        [frame] = mdpl.steps(model, method, at=4, initial=initial_values, gamma=0.9).frames
        assert frame.values == pytest.approx(expected_values)
    deck = mdpl.steps(
        model, "modified-policy-iteration", sweeps=1, at=4, initial=initial_values, gamma=0.9
    )
    assert deck.frames[0].values == pytest.approx(optimal_sweep_values)


def test_steps_computes_exact_sweeps_from_initial_file(run_steps, tmp_path):
    (tmp_path / "v.json").write_text('{"home": "1/3", "office": 2, "pub": "-1"}')
    options = ["--method", "policy-evaluation", "--at", "1,2,inf", "--exact", "--format", "json"]
    frames = json.loads(run_steps(*options, "--initial", tmp_path / "v.json").stdout)["frames"]
    home_entries = [next(s["value"] for s in f["states"] if s["name"] == "home") for f in frames]
    # Sweep 1: home = ½(−2 + 0) + ½(−1 − 1) = −2, pub = ½(−1 − 1) + ½(⅓) = −5/6, group = 0.
    assert home_entries == ["-2", "-23/12", "-17/13"]
    assert [frame["step"] for frame in frames] == [1, 2, "inf"]


def test_steps_accepts_solve_output_as_initial_values(run, run_steps, tmp_path):
    run("solve", "-", "-o", tmp_path / "v.json", input=read_example_text("student"))
    table = run_steps("--initial", tmp_path / "v.json", "--at", "0,50", "--format", "csv").stdout
    home_entries = [row for row in csv.DictReader(io.StringIO(table)) if row["state"] == "home"]
    assert {(row["step"], float(row["value"])) for row in home_entries} == {("0", 6), ("50", 6)}


def test_policy_iteration_alternates_evaluation_and_improvement(example):
    frames = mdpl.steps(example("student"), "policy-iteration", exact=True).frames
    assert [f.caption for f in frames] == [
        "Round 1: evaluate",
        "Round 1: improve",
        "Round 2: evaluate",
    ]
    assert get_values(frames[0]) == [Fraction(n, 13) for n in (-17, -30, 35, 96)]
    assert get_values(frames[2]) == [6, 6, 8, 10]


def test_policy_iteration_improves_car_rental_four_times(example):
    frames = mdpl.steps(example("car_rental"), "policy-iteration", policy="never_move").frames
    assert sum("improve" in frame.caption for frame in frames) == 4


def test_steps_converts_between_initial_policy_and_initial_values(example):
    model = example("student")
    [initial_frame] = mdpl.steps(model, "modified-policy-iteration", policy="hasty", at=0).frames
    assert get_values(initial_frame) == pytest.approx([0, 0, 2, 10])
    [frame] = mdpl.steps(model, "policy-iteration", initial=mdpl.solve(model)).frames
    assert get_values(frame) == pytest.approx([6, 6, 8, 10])


def test_steps_gives_one_frame_per_stage(example):
    model = example("inventory")
    frames = mdpl.steps(model).frames
    assert frames[-1].values == pytest.approx([4.1875, 8.0625, 12.125, 14.1875])
    # Puterman, section 4.6.1: with no stock, the order is 0, 2 and 3 with 1, 2 and 3 months to go.
    assert [frame.action("stock(0)") for frame in frames] == [
        None,
        "order(0)",
        "order(2)",
        "order(3)",
    ]


def test_steps_warns_of_incorrect_fixed_point():
    model = mdpl.loads("""
        gamma 1
        terminal end
        state s
          action wait -> s
          action collect -> t reward 1
        state t
          action pay -> end reward -2""")
    deck = mdpl.steps(model)
    assert [frame.value("s") for frame in deck.frames[-2:]] == [1, 0]
    assert "differs from the true values" in deck.notes[0].message


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("3, 1..2 1", [1, 2, 3]),
        ("0-2,INF", [0, 1, 2, math.inf]),
        (range(2), [0, 1]),
        (np.array([4.0]), [4]),
        (math.inf, [math.inf]),
    ],
)
def test_steps_parses_every_form_of_at(example, at, expected):
    assert [frame.step for frame in mdpl.steps(example("student"), at=at).frames] == expected


def test_q_learning_propagates_values_backward_from_goal(example):
    deck = mdpl.steps(
        example("robot_grid"), "q-learning", by="episode", alpha=1, epsilon=1, episodes=200
    )
    tables = np.array([frame.q for frame in deck.frames])
    assert [frame.step for frame in deck.frames] == [0, 1, 2, 5, 10, 20, 50, 100, 200]
    assert tables[1][tables[1] != 0].tolist() == [100]
    assert (np.diff(tables, axis=0) >= 0).all()
    assert deck.frames[-1].action_values("cell(0, 0)") == pytest.approx({"right": 90, "down": 72.9})


@pytest.mark.parametrize("method", LEARNERS)
def test_learner_arithmetic_evaluates_to_its_result(example, method):
    objective = {"average": True} if LEARNERS[method].is_average else {"gamma": 0.9}
    deck = mdpl.steps(example("student"), method, at="1..12", initial=1, seed=1, **objective)
    for index in range(12):
        equation = deck.arithmetic(index)[-1].split("← ")[1].split(", so ")[0]
        expression, result = equation.translate(str.maketrans("−×[]", "-*()")).split(" = ")
        assert eval(expression) == pytest.approx(float(result), abs=0.02)


@pytest.mark.parametrize("method", ["policy-evaluation", "value-iteration", "gauss-seidel"])
def test_solver_arithmetic_evaluates_to_its_result(example, method):
    deck = mdpl.steps(example("student"), method, at="1,3,inf", initial=1, gamma=0.9)
    for line in (line for index in range(3) for line in deck.arithmetic(index)[1:]):
        _, expression, result = line.replace("×", "*").split(" = ")
        assert eval(expression) == pytest.approx(float(result), abs=1e-3)


def test_steps_prints_updates_of_recorded_episodes(run_steps, tmp_path):
    (tmp_path / "e.csv").write_text(EPISODE_CSV)
    options = ["--method", "td", "--from", tmp_path / "e.csv", "--alpha", "0.5", "--initial", "4"]
    output = run_steps(*options).stdout
    assert "V(Group discussion) ← 4 + 0.5 × [−2 + 1 × 4 − 4] = 3" in output
    assert "V(Office hours) ← 4 + 0.5 × [10 + 1 × 0 − 4] = 7" in output
    blank_output = run_steps(*options, "--blank", "--explain").stdout
    assert "← ?" in blank_output
    assert not set("37") & set(blank_output)


def test_solver_table_marks_changed_values(run_steps):
    last_table = run_steps("--at", "1,2").stdout.split("Sweep 2")[1]
    rows = {line.split()[0]: line.split() for line in last_table.strip().splitlines()}
    # Sweep 1 gives home −1, pub 0, group 0 and office 10.
    assert "8*" in rows["group"]
    assert "10" in rows["office"]
    assert "-1" in rows["home"]


def test_learner_table_marks_changed_entry(run_steps, tmp_path):
    (tmp_path / "e.csv").write_text(EPISODE_CSV)
    output = run_steps(
        "--method", "q-learning", "--from", tmp_path / "e.csv", "--alpha", "1"
    ).stdout
    header, *lines = output.split("\n\n")[-1].splitlines()
    [group_row] = (line for line in lines if line.startswith("group"))
    assert group_row[header.index("q(study)") :].startswith("-2*")
    assert group_row[header.index("q(submit)") :].split() == ["0"]


def test_tables_omit_inapplicable_columns(example):
    assert "greedy" not in mdpl.steps(example("student"), "td", at=3).report()
    assert "order" not in mdpl.steps(example("inventory"), at=0).report()  # no steps to go


def test_blank_table_keeps_initial_policy(run_steps):
    blank_output = run_steps("--method", "policy-iteration", "--policy", "hasty", "--blank").stdout
    question, answers = blank_output.split("Round 1: improve")
    assert "submit" in question
    assert "submit" not in answers


@pytest.fixture(scope="module")
def special_name_deck():
    lines = [f'state "{name}"\n action go -> "{name}" reward 1' for name in SPECIAL_NAMES]
    return mdpl.steps(mdpl.loads("gamma 0.5\n" + "\n".join(lines)), at=1)


def test_reports_preserve_special_characters(special_name_deck):
    assert all(special_name_deck.report().count(name) == 1 for name in SPECIAL_NAMES)
    assert [
        s["name"] for s in json.loads(special_name_deck.report("json"))["frames"][0]["states"]
    ] == SPECIAL_NAMES
    assert [record["state"] for record in special_name_deck.records()] == SPECIAL_NAMES
    assert ",=1+1" not in special_name_deck.report("csv")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_latex_report_compiles(special_name_deck, example, tmp_path):
    learner = mdpl.steps(example("robot_grid"), "double-q-learning", at="0..2")
    for deck in (special_name_deck, learner):
        (tmp_path / "steps.tex").write_text(mdpl.report(deck, "latex", explain=True))
        command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "steps.tex"]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method value-iteraton", "did you mean `value-iteration`"),
        ("--at 1,x", "`x` is not a step"),
        ("--at 5..2", "`5..2` is not a step"),
        ("--at=-1", "`-1` is not a step"),
        ("--at 0..999999999999", "at most 500 frames"),
        ("--at 999999999", "must be at most 100,000"),
        ("--initial lots", "neither a number nor a JSON file"),
        ("--initial nothing.json", "`nothing.json` does not exist"),
        ("--policy hasty", "value-iteration does not take --policy"),
        ("--alpha 0.5", "--alpha is not an option of the method value-iteration"),
        ("--method sarsa --exact", "--exact is not supported"),
        ("--method policy-iteration --at 0", "numbered from 1"),
        ("--method policy-iteration --at 9", "the last is 2"),
        (
            "--method policy-evaluation --exact --gamma 0.999999999999 --at 9999",
            "a denominator exceeds",
        ),
        ("--average", "does not support the average criterion"),
        ("--blank --format json", "cannot be blank"),
        ("-o deck.mp4", "end the name with one of .pdf, .pptx, .gif, .html"),
        ("-o deck.pdf --format csv", "--format applies to tables"),
        ("-o missing/directory/deck.html", "cannot write"),
    ],
)
def test_steps_command_rejects_invalid_options(run_steps, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_steps(*options.split())
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        ({"hme": 1}, "did you mean `home`"),
        ({"done": 1}, "is terminal"),
        ({"home": None}, "must be a number"),
        (math.nan, "finite"),
        ([1, 2], "has 2 values, expected one for each of the 5 states"),
    ],
)
def test_steps_rejects_invalid_initial_values(example, initial, message):
    with pytest.raises(mdpl.MdplError, match=message):
        mdpl.steps(example("student"), initial=initial)
