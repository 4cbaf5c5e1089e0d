import shutil
from pathlib import Path

import pytest

STUDENT_PATH = "examples/student.mdp"


def assert_error(result, exit_code, message):
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert result.stderr.lower().count("error:") == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no states"),
        (bytes(range(256)), "not UTF-8"),
        ("state café -> café".encode("cp1252"), "not UTF-8"),
        ("gamma 1".encode("utf-16-le"), "not UTF-8"),
        (b"state a\n  -> a", "no discount factor is specified"),
    ],
)
def test_invalid_model_file_exits_with_1(run, tmp_path, content, message):
    (tmp_path / "bad.mdp").write_bytes(content)
    assert_error(run("solve", tmp_path / "bad.mdp"), 1, message)


def test_missing_file_and_directory_exit_with_1(run, tmp_path):
    assert_error(run("solve", tmp_path / "absent.mdp"), 1, "does not exist")
    assert_error(run("solve", tmp_path), 1, "is a directory")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve --gamma 1.5", "from 0 to 1"),
        ("solve --gamma nan", "not a number"),
        ("solve --gamma 1e999999999", "not a number"),
        ("solve --gamma 0,9", "with a point"),
        ("solve --horizon 2.5", "integer"),
        ("solve --average --gamma 0.9", "--average cannot be combined with --gamma"),
        ("solve --tol nan", "--tol must be a positive number"),
        ("solve --set goal", "NAME=VALUE"),
        ("solve --set goal=3", "goal"),
        ("solve --method value-iter", "value-iteration"),
        ("solve --states hom", "`home`"),
        ("evaluate --policy hastey", "`hasty`"),
        ("explain offce", "`office`"),
        ("sweep --over gamma", "NAME=LOW..HIGH"),
        ("sweep --over gamma=0.9..0.5", "must be increasing"),
        ("sweep --over gamma=0.5..2", "from 0 to 1"),
    ],
)
def test_invalid_option_exits_with_2(run, arguments, message):
    command, *options = arguments.split()
    assert_error(run(command, STUDENT_PATH, *options), 2, message)


@pytest.mark.parametrize("command", ["check", "solve", "evaluate", "draw", "simulate"])
def test_output_path_must_differ_from_input(run, tmp_path, command):
    model = Path(shutil.copy(STUDENT_PATH, tmp_path))
    (tmp_path / "link.svg").symlink_to(model)
    assert_error(run(command, model, "-o", tmp_path / "link.svg"), 2, "not overwritten")
    assert model.read_bytes() == Path(STUDENT_PATH).read_bytes()


def test_output_path_must_differ_from_file_of_constant(run, tmp_path):
    (path := tmp_path / "prices.csv").write_text("1\n2\n")
    text = "const prices = [0]\ngamma 0\nstate a\n  -> a reward prices[0]"
    result = run("solve", "-", "--set", f"prices=@{path}", "-o", path, input=text)
    assert_error(result, 2, "not overwritten")


def test_failed_run_preserves_existing_output(run, tmp_path):
    (tmp_path / "out.json").write_text("old")
    assert run("solve", "-", "-o", tmp_path / "out.json", input="state").exit_code == 1
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.json", "old")]


def test_missing_output_directory_exits_with_1(run, tmp_path):
    assert_error(run("solve", STUDENT_PATH, "-o", tmp_path / "no" / "out.csv"), 1, "cannot write")


def test_report_does_not_overwrite_figure(run, tmp_path):
    (figure := tmp_path / "student.svg").write_text("<svg/>")
    result = run("solve", "-", "-o", figure, input="gamma 1\nterminal end")
    assert (result.exit_code, figure.read_text()) == (2, "<svg/>")
    assert "`mdpl draw`" in result.stderr


def test_missing_example_file_hint_names_examples_command(run, tmp_path):
    assert "`mdpl examples cliff > cliff.mdp`" in run("solve", tmp_path / "cliff.mdp").stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize(
    "text",
    [
        "gamma 0.5\r\nstate s\r\n  -> s reward 1\r\n",
        "discount: 0.5\nstates: 1\nactions: 1\nT: * identity\nR: * : * : * 1",
    ],
)
def test_byte_order_mark_selects_encoding(run, text, encoding):
    result = run("solve", "-", "--exact", "--format", "csv", input=f"\ufeff{text}".encode(encoding))
    assert ",2," in result.stdout  # 1 / (1 - 0.5)
