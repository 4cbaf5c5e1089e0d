import json

import pytest

import mdpl
from mdpl.cli.convert import convert
from mdpl.formats.registry import FORMATS

COIN_MODEL = (
    "start a\nterminal end\nstate a\n  action toss\n    1/2 -> end reward 4\n    1/2 -> end\n"
)


@pytest.fixture
def coin_path(tmp_path):
    (tmp_path / "coin.mdp").write_text("gamma 0.9\n" + COIN_MODEL)
    return tmp_path / "coin.mdp"


@pytest.mark.parametrize("suffix", [".mdp", ".json", ".npz", ".CSV", ".tsv", ".pomdp"])
def test_suffix_selects_format_and_solve_reads_output(run, coin_path, suffix):
    output_path = coin_path.with_name(f"out{suffix}")
    assert run("convert", coin_path, output_path).exit_code == 0
    document = json.loads(run("solve", output_path, "--gamma", 1, "--format", "json").stdout)
    assert {state["name"]: state["value"] for state in document["states"]} == {"a": 2, "end": 0}


@pytest.mark.parametrize("to", ["mdp", "json", "npz", "csv", "cassandra"])
def test_stdout_output_is_readable_from_stdin(run, coin_path, to):
    content = run("convert", coin_path, "-", "--to", to).stdout_bytes
    assert run("solve", "-", "--gamma", 1, input=content).exit_code == 0


def test_options_are_written_to_output(run, coin_path):
    result = run("convert", coin_path, "-", "--to", "mdp", "--gamma", "1/3", "--mean-rewards")
    assert "gamma 1/3\n" in result.stdout
    assert "-> end reward 2\n" in result.stdout
    assert not result.stderr


def test_export_warnings_are_reported(run, coin_path):
    assert (
        "cannot store gamma 0.9" in run("convert", coin_path, coin_path.with_suffix(".csv")).stderr
    )
    with pytest.warns(UserWarning, match="have their mean reward"):
        mdpl.save(mdpl.load(coin_path), coin_path.with_name("old.mdp"), to="cassandra")


def test_failed_conversion_preserves_existing_output(run, coin_path):
    output_path = coin_path.with_name("old.mdp")
    output_path.write_text("original")
    result = run("convert", "-", output_path, "--to", "cassandra", input=COIN_MODEL)
    assert (result.exit_code, output_path.read_text()) == (2, "original")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("coin.mdp", [], "is an input"),
        ("coin.xlsx", [], "pass --to"),
        ("out", ["--to", "jsn"], "did you mean `json`?"),
    ],
)
def test_invalid_option_exits_with_2(run, coin_path, name, options, message):
    result = run("convert", coin_path, coin_path.with_name(name), *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_help_lists_every_format():
    [to_option] = (option for option in convert.params if option.name == "to")
    assert all(name in to_option.help for name in FORMATS)
