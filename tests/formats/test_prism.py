import re
from dataclasses import replace
from fractions import Fraction

import pytest

import mdpl
from mdpl.core.derived_sources import replace_objective
from mdpl.core.objective import PartialObjective
from tests.formats.helpers import create_random_model, write_to_bytes

ONE_HALF = Fraction(1, 2)


def configure_model(model, objective):
    """Return `model` with `objective`, every state initial, and no final rewards."""
    graph = model.graph.copy()
    for attributes in graph.nodes.values():
        attributes.pop("start", None)
        attributes.pop("final_reward", None)
    return replace_objective(mdpl.from_graph(graph), replace(objective, direction=model.direction))


def compute_storm_values(model, directory):
    """Return Storm's sorted values at the initial states, for the exported property."""
    stormpy = pytest.importorskip("stormpy", reason="Storm is in the `peers` extra")
    with pytest.warns(UserWarning) as records:
        mdpl.save(model, directory / "model.prism")
    warnings = [str(record.message) for record in records]
    program = stormpy.parse_prism_program(str(directory / "model.prism"))
    properties = stormpy.parse_properties(re.search(r"R\S+=\?.*", warnings[-1])[0], program)
    storm_model = stormpy.build_model(program, properties)
    result = stormpy.model_checking(storm_model, properties[0])
    sign = -1 if "opposite sign" in str(warnings) else 1
    return sorted(sign * result.get_value(state) for state in storm_model.initial_states)


@pytest.mark.parametrize(
    "name",
    ["student", "four_by_three", "gambler", "game_show", "inventory", "portals", "tic_tac_toe"],
)
def test_storm_values_match_on_examples(example, name, tmp_path):
    model = example(name)
    values = mdpl.solve(model).values
    expected = (
        values if model.start_probabilities is None else values[model.start_probabilities > 0]
    )
    assert compute_storm_values(model, tmp_path) == pytest.approx(sorted(expected), rel=1e-4)


@pytest.mark.parametrize(
    "objective",
    [PartialObjective(ONE_HALF), PartialObjective(ONE_HALF, 3), PartialObjective(0 * ONE_HALF)],
)
def test_storm_values_match_on_random_models(objective, tmp_path):
    for model in map(create_random_model, range(10)):
        model = configure_model(model, objective)
        expected = sorted(mdpl.solve(model).values)
        assert compute_storm_values(model, tmp_path) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("report", ["", "report cost"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("  cost 1\n  1e-5 -> end\n  0.99999 -> a", -100_000),
        ("  action wait -> a cost 1\n  action go -> end cost 7", -7),
        ("  action wait -> a\n  action go -> end reward 7", 7),
        ("  action wait -> a cost 1\n  action go -> b reward 2\nstate b\n  -> end cost 7", -5),
        ("  -> b reward 2\nstate b\n  -> c cost 7\nstate c\n  -> c", -5),
        ("  final reward 8\n  action wait -> a\n  action go -> end reward 7\nhorizon 2", 8),
    ],
)
def test_exported_property_has_total_reward(body, expected, report, tmp_path):
    terminal_statement = "terminal end" * ("end" in body)
    model = mdpl.loads(f"gamma 1\n{report}\nstart a\nstate a\n{body}\n{terminal_statement}")
    expected_value = pytest.approx(model.direction.apply(expected), rel=1e-5)
    assert (
        mdpl.solve(mdpl.loads(write_to_bytes(model, "prism")[0].decode())).start_value
        == expected_value
    )
    assert compute_storm_values(model, tmp_path) == [expected_value]


def test_no_property_is_given_if_every_step_bound_changes_value(tmp_path):
    # Within any step bound, `go` at the last step earns 2. The total is 0, from waiting.
    text = "gamma 1\nstate a\n  action wait -> a\n  action go -> b reward 2\nstate b\n  cost 7"
    with pytest.warns(UserWarning, match="no property is written"):
        mdpl.save(mdpl.loads(f"{text}\n  -> end\nterminal end"), tmp_path / "model.prism")


def test_storm_values_match_for_average_reward(example, tmp_path):
    model = configure_model(example("inventory"), PartialObjective(is_average=True))
    assert compute_storm_values(model, tmp_path) == pytest.approx([97 / 44] * 4, rel=1e-4)


def test_writer_emits_commands_rewards_and_labels():
    text = (
        "gamma 1\nstart a\nstate a\n  action go\n    1/3 -> a\n    2/3 -> end cost 3\nterminal end"
    )
    lines = write_to_bytes(mdpl.loads(text), "prism")[0].decode().splitlines()
    assert "  s : [0..1] init 0;" in lines
    assert "  [do_go] s=0 -> 1/3:(s'=0) + 2/3:(s'=1);" in lines
    assert {"// Rmin=? [ C ]", "  [do_go] s=0 : 2;"} <= set(lines)
    assert 'label "terminal" = s=1;' in lines
