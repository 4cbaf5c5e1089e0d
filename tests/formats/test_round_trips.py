import pytest

import mdpl
from mdpl.formats import export as export
from mdpl.formats.families import get_family_signatures
from tests.formats.helpers import (
    approx_absolute,
    compute_optimal_values,
    create_random_model,
    get_outcome_table,
    read_content,
    snapshot_model,
    write_to_bytes,
)

SEEDS = range(40)
EXAMPLES = ["student", "four_by_three", "game_show", "inventory", "tic_tac_toe"]


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(export, "OUTCOMES_PER_CHUNK", 5)


@pytest.mark.parametrize("to", ["json", "npz"])
def test_native_formats_are_lossless(to):
    for model in map(create_random_model, SEEDS):
        content, warnings = write_to_bytes(model, to)
        assert snapshot_model(read_content(content, "<stdin>")) == snapshot_model(model)
        assert not warnings


def test_mdp_format_is_lossless():
    for model in map(create_random_model, SEEDS):
        content, warnings = write_to_bytes(model, "mdp")
        assert snapshot_model(mdpl.loads(content.decode())) == snapshot_model(model)
        assert not warnings


def test_csv_preserves_names_and_outcomes():
    for model in map(create_random_model, SEEDS):
        restored_model = read_content(write_to_bytes(model, "csv")[0], "<stdin>")
        assert get_outcome_table(restored_model.exact) == get_outcome_table(model.exact)
        assert set(restored_model.states) == set(model.states)
        assert restored_model.direction == model.direction


def test_cassandra_preserves_values():
    for model in map(create_random_model, SEEDS):
        original_result, restored_result = (
            mdpl.solve(variant, tol=1e-9)
            for variant in (model, read_content(write_to_bytes(model, "cassandra")[0], "a.mdp"))
        )
        assert restored_result.values == approx_absolute(original_result.values)
        assert restored_result.start_value == approx_absolute(original_result.start_value)


@pytest.mark.parametrize("to", ["mdp", "json", "npz", "csv"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trip_preserves_example_values(example, name, to):
    model, content = example(name), write_to_bytes(example(name), to)[0]
    restored_model = read_content(content, f"copy.{to}") or mdpl.loads(content.decode())
    assert compute_optimal_values(restored_model, gamma=0.9, horizon=7) == approx_absolute(
        compute_optimal_values(model, gamma=0.9, horizon=7)
    )


@pytest.mark.parametrize("to", ["json", "npz"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_native_formats_preserve_families_and_grid(example, name, to):
    model = example(name)
    restored_model = read_content(write_to_bytes(model, to)[0], "copy")
    assert snapshot_model(restored_model) == snapshot_model(model)
    assert get_family_signatures(restored_model.states) == get_family_signatures(model.states)
    assert get_family_signatures(restored_model.actions) == get_family_signatures(model.actions)


LONG_FRACTIONS = "gamma 1\nterminal end\nstate a\n  draw k ~ binomial(40, 1/3)\n  -> end reward k"


@pytest.mark.parametrize("to", ["json", "npz"])
def test_native_formats_preserve_long_fractions(to):
    restored_model = read_content(write_to_bytes(mdpl.loads(LONG_FRACTIONS), to)[0], "copy")
    assert restored_model.exact.tensors.choice_rewards[0] * 3 == 40


@pytest.mark.parametrize("to", ["mdp", "csv", "cassandra"])
def test_lossy_formats_warn_about_rounding(to):
    assert export.ROUNDING_WARNING in write_to_bytes(mdpl.loads(LONG_FRACTIONS), to)[1]


@pytest.mark.parametrize("to", ["mdp", "csv", "cassandra"])
def test_sanitized_names_remain_distinct(to):
    names = ["a\nb", "a b", " a b", "a b ", "a\rb", '"“”', '"""', " ", "_"]
    for seed in range(15):
        model = create_random_model(seed, names)
        content, warnings = write_to_bytes(model, to)
        restored_model = read_content(content, "<stdin>") or mdpl.loads(content.decode())
        assert sorted(
            compute_optimal_values(restored_model, gamma=0.5).values()
        ) == approx_absolute(sorted(compute_optimal_values(model, gamma=0.5).values()))
        assert set(restored_model.states) == set(model.states) or "names were changed" in str(
            warnings
        )


ACTION_ORDER = """gamma 0.9
state s(n in 0..2)
  action down if n > 0 -> s(n - 1)
  action up if n < 2 -> s(n + 1) reward 1
"""


@pytest.mark.parametrize("to", ["mdp", "json", "npz", "cassandra"])
def test_round_trip_preserves_action_order(to):
    content = write_to_bytes(mdpl.loads(ACTION_ORDER), to)[0]
    assert (read_content(content, "copy") or mdpl.loads(content.decode())).actions == ["down", "up"]


def test_csv_warns_about_action_order():
    assert "the order of the actions" in write_to_bytes(mdpl.loads(ACTION_ORDER), "csv")[1][-1]
