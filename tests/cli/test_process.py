"""Tests that require a subprocess: start-up imports, encodings, pipes and signals."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from mdpl.cli.main import COMMANDS

MDPL_COMMAND = [sys.executable, "-m", "mdpl"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
RING_MODEL = "gamma 0.9\nstate s(i in 0..19999)\n  -> s((i + 1) % 20000) reward 1\n"


def run_process(*arguments, **environment):
    return subprocess.run(
        [*MDPL_COMMAND, *arguments], env=os.environ | environment, text=True, **PIPES
    )


def list_imported_modules(*arguments):
    lines = run_process(*arguments, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_version_option_prints_package_version():
    assert run_process("--version").stdout == f"mdpl {version('mdpl')}\n"


def test_help_imports_no_large_dependency():
    imported_modules = list_imported_modules("--help")
    assert "click" in imported_modules
    assert not imported_modules & {"numpy", "lark", "rich"}


def test_small_solve_imports_no_optional_dependency():
    imported_modules = list_imported_modules("solve", "examples/student.mdp")
    assert "numpy" in imported_modules
    assert not imported_modules & {"numba", "networkx", "matplotlib", "rich", "scipy.optimize"}


@pytest.mark.parametrize("command", COMMANDS)
def test_command_help_has_example(run, command):
    assert f"  mdpl {command} " in run(command, "--help").stdout


def test_help_lists_own_options_before_shared_ones(run):
    text = run("solve", "--help").stdout
    markers = "Options:", "  --method", "Objective:", "  --gamma X", "Reading FILE:", "  --set"
    assert sorted(markers, key=text.index) == list(markers)


def test_shell_completion_lists_commands_and_examples():
    def get_completions(command_line):
        variables = {"COMP_WORDS": command_line, "COMP_CWORD": str(command_line.count(" "))}
        return run_process(_MDPL_COMPLETE="bash_complete", **variables).stdout.split()

    assert get_completions("mdpl so") == ["plain,solve"]
    assert get_completions("mdpl examples gamb") == ["plain,gambler"]


def test_ascii_stdout_uses_replacement_characters():
    result = run_process("solve", "examples/robot_grid.mdp", PYTHONIOENCODING="ascii")
    assert (result.returncode, result.stderr) == (0, "")
    assert "gamma = 0.9" in result.stdout
    assert "^>" in result.stdout


def test_matplotlib_cache_warning_is_suppressed():
    code = "import mdpl.cli.console as c; c.configure_streams(); import matplotlib"
    environment = os.environ | {"MPLCONFIGDIR": f"{__file__}/directory"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, **PIPES)
    assert (result.returncode, result.stderr) == (0, b"")


def test_broken_pipe_prints_no_error(tmp_path):
    (tmp_path / "ring.mdp").write_text(RING_MODEL)
    command = [*MDPL_COMMAND, "solve", tmp_path / "ring.mdp", "--horizon", "1", "--format", "json"]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigint_stops_solve_and_preserves_existing_output(tmp_path):
    # The warning about the unused policy rule signals that the model is loaded.
    text = (
        RING_MODEL.replace("->", "action go ->") + "policy p\n  in * take go\n  in s(0) take go\n"
    )
    (tmp_path / "ring.mdp").write_text(text)
    (tmp_path / "out.csv").write_text("old")
    options = ["--horizon", "1000000", "--gamma", "1", "-o", "out.csv"]
    command = [*MDPL_COMMAND, "solve", "ring.mdp", *options]
    with subprocess.Popen(command, cwd=tmp_path, **PIPES) as process:
        assert process.stderr.readline().startswith(b"note:")
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert (tmp_path / "out.csv").read_text() == "old"
