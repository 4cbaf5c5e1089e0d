"""Checks that every command, view and format either supports an extension or rejects it by name."""

import json

import pytest
from pytest import approx

import mdpl
from mdpl.cli.main import COMMANDS
from mdpl.figures.views import VIEWS
from mdpl.formats.registry import FORMATS

TEMPLATE = """
const price = 1
horizon 3
start s(0)
{top}
state s(i in 0..2)
  {line}
  action stay -> s(i) reward {reward}
  action move -> s((i + 1) % 3) cost price / 2
"""
SOURCES = {
    "metric": TEMPLATE.format(top="", line="metric time = 1", reward="i"),
    "stage": TEMPLATE.format(top="", line="", reward="i * stage"),
    "minimize": TEMPLATE.format(top="", line="minimize if i == 1", reward="i"),
    "constraint": TEMPLATE.format(top="constraint load <= 1", line="metric load = i", reward="i"),
}
ALL_EXTENSIONS = set(SOURCES)
UNTESTED_COMMANDS = ("examples", "lsp", "watch")  # the page of `watch` shows `draw` and `solve`
# The arguments after the model file, and the supported extensions.
COMMAND_SUPPORT = {
    **dict.fromkeys(["check", "solve", "evaluate", "analyze", "simulate"], ("", ALL_EXTENSIONS)),
    "convert": ("out.json", {"metric", "minimize", "constraint"}),
    "sweep": ("--over price=1,2", ALL_EXTENSIONS),
    "learn": ("--episodes 2", {"metric"}),
    "draw": ("-o out.svg", ALL_EXTENSIONS),
    "explain": ("s(0)", {"metric", "stage", "minimize"}),
    "steps": ("", {"metric", "minimize"}),
    "sheet": ("--students answers.csv -o out --format markdown", {"metric"}),
    "grade": ("answers.csv", {"metric"}),
    "diff": ("model.mdp", set()),
}
FUNCTIONS = {
    "HTML": lambda model: mdpl.draw(model).render("html"),
    "reach": lambda model: mdpl.solve(model, reach="s(2)"),
    "to_arrays": mdpl.to_arrays,
    "to_gymnasium": mdpl.to_gymnasium,
    "policy-iteration": lambda model: mdpl.steps(model, "policy-iteration"),
    "backup": lambda model: mdpl.draw(model, view="backup"),
    "lookahead": lambda model: mdpl.draw(model, view="lookahead"),
}


@pytest.mark.parametrize("extension", SOURCES)
@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in UNTESTED_COMMANDS])
def test_command_supports_or_names_extension(run, tmp_path, monkeypatch, command, extension):
    arguments, supported_extensions = COMMAND_SUPPORT[command]  # a new command must be listed
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mdp").write_text(SOURCES[extension])
    (tmp_path / "answers.csv").write_text("id,value\na,1\n")
    result = run(command, "model.mdp", *arguments.split())
    if extension in supported_extensions:
        assert result.exit_code == 0, result.stderr
    else:
        assert result.exit_code == 2
        assert "does not support" in result.stderr and f"`{extension}`" in result.stderr


@pytest.mark.parametrize("extension", ["stage", "minimize", "constraint"])
@pytest.mark.parametrize("name", [*FUNCTIONS, "graph"])
def test_function_error_names_operation_and_extension(name, extension):
    function = FUNCTIONS.get(name, lambda model: model.graph)
    operation = "steps" if name == "policy-iteration" else name
    with pytest.raises(mdpl.OptionError, match=f"{operation}.* does not support .*`{extension}`"):
        function(mdpl.loads(SOURCES[extension]))


@pytest.mark.parametrize("extension", ["stage", "minimize"])
def test_average_criterion_error_names_extension(extension):
    with pytest.raises(mdpl.OptionError, match=f"`average`.* does not support .*`{extension}`"):
        mdpl.solve(mdpl.loads(SOURCES[extension]), average=True)


@pytest.mark.parametrize("extension", SOURCES)
@pytest.mark.parametrize("name", FORMATS)
def test_format_stores_or_rejects_extension(tmp_path, name, extension):
    model, path = mdpl.loads(SOURCES[extension]), tmp_path / f"model{FORMATS[name].suffixes[0]}"
    if name not in ("json", "npz") or extension == "stage":
        with pytest.raises(mdpl.OptionError, match=f"to {name} does not support .*`{extension}`"):
            mdpl.save(model, path)
        assert list(tmp_path.iterdir()) == []
        return
    mdpl.save(model, path)
    loaded_model, is_exact = mdpl.load(path), extension != "constraint"
    actual, expected = (mdpl.solve(x, exact=is_exact) for x in (loaded_model, model))
    assert loaded_model.extensions == model.extensions
    assert actual.values.tolist() == expected.values.tolist()
    assert (actual.metrics, actual.shadow_prices) == (expected.metrics, expected.shadow_prices)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": []}, "`load`, which is not declared"),
        ({"metrics": ["load", "reward"]}, "reserved"),
        ({"constraints": [["load", "<", 1]]}, "a constraint must be"),
        ({"attributes": {"s(0)": {"opponent": True, "start": 1}}}, "not supported in a game"),
        ({"attributes": {"s(0)": {"metrics": {"load": {"fly": 1}}}}}, "unavailable action `fly`"),
        ({"attributes": {}}, "require a `start`"),
    ],
)
def test_invalid_stored_extension_raises(tmp_path, changes, message):
    mdpl.save(mdpl.loads(SOURCES["constraint"]), path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.load(path)


def test_metric_of_chance_state_is_stored_exactly(tmp_path):
    model = mdpl.loads("gamma 0.5\nstart s\nstate s\n metric x = 1 / 3\n -> s")
    mdpl.save(model, path := tmp_path / "model.json")
    assert str(mdpl.solve(mdpl.load(path), exact=True).metrics["x"]) == "2/3"


@pytest.mark.parametrize("view", sorted(VIEWS.keys() - FUNCTIONS.keys() - {"chain"}))
def test_view_marks_the_opponent(view):
    text = SOURCES["minimize"]
    if view == "grid":
        text = "horizon 1\nstate s(i in 0..2, j in 0..2)\n minimize if i == j\n action a -> s(j, i)"
    assert b"opponent" in mdpl.draw(mdpl.loads(text), view=view).render("svg")
    plain_model = mdpl.loads(text.replace("minimize if", "#"))
    assert b"opponent" not in mdpl.draw(plain_model, view=view).render("svg")


def test_report_marks_the_opponent():
    states = json.loads(mdpl.solve(mdpl.loads(SOURCES["minimize"])).report("json"))["states"]
    assert [state["opponent"] for state in states] == [False, True, False]


def test_value_iteration_on_a_game_minimizes_for_the_opponent():
    deck = mdpl.steps(mdpl.loads(SOURCES["minimize"]), at="1,2")
    assert [frame.values.tolist() for frame in deck.frames] == [[0, -0.5, 2], [0, 0.5, 4]]
    assert [frame.action("s(1)") for frame in deck.frames] == ["move", "stay"]
    assert "v(s(1)) = min(1 + (-0.5), -0.5 + 2) = 0.5" in deck.arithmetic(1)


def test_explanation_uses_the_rewards_of_its_stage():
    text = mdpl.explain(mdpl.loads(SOURCES["stage"]), "s(2)", stage=1).report()
    assert "max(2 + 4, -0.5 + 0)" in text


def test_simulation_follows_the_model_of_each_stage():
    text = """horizon 3\nstart s(0)\nstate s(i in 0..9)\n final reward 100 * stage
          action early if stage == 0 -> s(1) reward 7
          action late(k in 1..stage)
            draw d ~ poisson(stage)
            -> s(min(i + k + d, 9)) reward stage * d"""
    simulation = mdpl.simulate(mdpl.loads(text), "optimal", episodes=400, gamma=0.5)
    assert simulation.exact_value == approx(7 + 1 / 2 + 4 / 4 + 300 / 8)
    assert simulation.mean == approx(simulation.exact_value, abs=0.2)
    for expected_return, (first, second, third) in zip(simulation.returns, simulation, strict=True):
        assert tuple(first) == ("s(0)", "early", 7, "s(1)")
        assert (second.state, second.action, third.state) == ("s(1)", "late(1)", second.next_state)
        assert expected_return == 7 + second.reward / 2 + third.reward / 4 + 300 / 8
