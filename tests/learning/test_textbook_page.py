"""The commands of docs/textbook.md, with few episodes so that they run interpreted."""

import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "textbook.py"))
COMMANDS = SCRIPT["list_commands"]()
REDUCED_OPTIONS = {"--episodes": "1", "--runs": "1", "--max-steps": "5"}


def reduce_command(arguments):
    arguments = [argument.replace("size=10000", "size=10") for argument in arguments]
    pairs = zip(["", *arguments], arguments, strict=False)
    reduced_arguments = [
        REDUCED_OPTIONS.get(previous_argument, argument) for previous_argument, argument in pairs
    ]
    needs_limit = not {"--from", "--max-steps"} & set(arguments)
    return [*reduced_arguments[:-2], *["--max-steps", "5"] * needs_limit, "-o", "report.txt"]


def test_script_finds_every_command():
    page = (SCRIPT["ROOT"] / "docs" / "textbook.md").read_text(encoding="utf-8")
    assert len({arguments[-1] for arguments in COMMANDS}) == page.count("`mdpl ")


@pytest.mark.parametrize(
    "arguments",
    [command for command in COMMANDS if command[0] == "learn"],
    ids=lambda command: command[-1],
)
def test_learn_command_is_valid(arguments, tmp_path):
    arguments = reduce_command(arguments)
    for option in {"--x", "--y"} & set(arguments):  # they require --plot
        del arguments[(index := arguments.index(option)) : index + 2]
    SCRIPT["run_command"](arguments, tmp_path)
    assert (tmp_path / "report.txt").read_text(encoding="utf-8")
