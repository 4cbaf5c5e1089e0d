import shutil
from importlib.resources import files

import pytest

import mdpl


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("student", "robot_grid"):
        shutil.copy(files("mdpl.examples") / f"{name}.mdp", tmp_path)
    return tmp_path


def test_default_output_path_derives_from_input(run, working_directory):
    result = run("draw", "student.mdp")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "wrote student.svg\n")
    assert (working_directory / "student.svg").read_bytes() == mdpl.draw(
        mdpl.load("student.mdp")
    ).render("svg")


def test_options_are_applied_to_figure(run):
    options = ["--policy", "uniform", "--gamma", "1", "--exact", "--around", "home", "-o", "-"]
    assert "−17/13" in run("draw", "student.mdp", *options).stdout


def test_temperature_draws_soft_optimum(run):
    model = mdpl.load("student.mdp")
    expected = mdpl.draw(model, mdpl.solve(model, gamma=0.5, temperature=2)).render("svg")
    result = run("draw", "student.mdp", "--gamma", 0.5, "--temperature", 2, "-o", "-")
    assert result.stdout_bytes == expected


def test_dot_suffix_selects_graph_view(run, working_directory):
    assert run("draw", "robot_grid.mdp", "-o", "robot.DOT").exit_code == 0
    assert (working_directory / "robot.DOT").read_text().startswith("digraph")


@pytest.mark.parametrize("output", [[], ["-o", "model.svg"]])
def test_output_path_must_differ_from_input(run, working_directory, output):
    source = (working_directory / "student.mdp").rename(working_directory / "model.svg")
    original_content = source.read_bytes()
    assert "is an input" in run("draw", "model.svg", *output).stderr
    assert source.read_bytes() == original_content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "out.jpg"], ".svg, .png, .pdf, .tex, .pptx, .dot"),
        (["-o", "out"], "no extension"),
        (["-o", "missing/out.svg"], "cannot write"),
        (["--view", "grph"], "did you mean `graph`"),
        (["--theme", "neon"], "light, dark, print"),
        (["--show", "v,reward"], "did you mean `rewards`"),
        (["--around", "hoem"], "did you mean `home`"),
        (["--depth", "2"], "--around"),
        (["--view", "graph", "--action", "study"], "--view backup"),
        (["--policy", "hastey"], "hasty"),
        (["--temperature", "1", "--gamma", "0.5", "-o", "out.html"], "support --temperature"),
    ],
)
def test_invalid_option_reports_error_and_writes_no_file(run, working_directory, options, message):
    result = run("draw", "student.mdp", *options)
    assert result.exit_code != 0
    assert message in result.stderr
    assert {path.suffix for path in working_directory.iterdir()} == {".mdp"}
