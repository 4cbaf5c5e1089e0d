import json
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.analysis.policies import resolve_policy

OPTIMAL_ACTIONS = {"home": "study", "pub": "leave", "group": "study", "office": "submit"}
OPTIMAL_PROBABILITIES = [1, 0, 0, 1, 1, 0, 1, 0]


def test_resolve_policy_accepts_every_input_type(example, run, tmp_path):
    model = example("student")
    mapping_path, result_path = tmp_path / "policy.json", tmp_path / "solved.json"
    mapping_path.write_text(
        "\ufeff" + json.dumps(OPTIMAL_ACTIONS, indent=1).replace("\n", "\r\n"), encoding="utf-8"
    )
    run("solve", "examples/student.mdp", "--exact", "--format", "json", "-o", result_path)
    other_result = mdpl.solve(mdpl.example("student"))
    distributions = {state: {action: 1} for state, action in OPTIMAL_ACTIONS.items()}
    distributions["done"] = None
    for policy in (
        "optimal",
        OPTIMAL_ACTIONS,
        distributions,
        mapping_path,
        str(result_path),
        other_result,
        np.array(OPTIMAL_PROBABILITIES),
    ):
        assert resolve_policy(model, policy).tolist() == OPTIMAL_PROBABILITIES


def test_evaluate_accepts_named_stochastic_policy(example):
    result = mdpl.evaluate(example("student"), "hasty")
    assert [result.value(state) for state in OPTIMAL_ACTIONS] == pytest.approx([0, 0, 2, 10])


def test_resolve_policy_distributes_epsilon_uniformly(example):
    policy = resolve_policy(example("student").exact, OPTIMAL_ACTIONS, epsilon=0.1)
    assert policy[:2].tolist() == [Fraction(19, 20), Fraction(1, 20)]


def test_evaluate_accepts_non_stationary_policy(example, run, tmp_path):
    policy_path = tmp_path / "plan.json"
    run("solve", "examples/inventory.mdp", "--stage", "all", "--format", "json", "-o", policy_path)
    for policy in ("optimal", policy_path):
        assert mdpl.evaluate(example("inventory"), policy).value("stock(0)") == pytest.approx(
            4.1875
        )
    with pytest.raises(mdpl.OptionError, match="horizon=3"):
        mdpl.evaluate(example("inventory"), policy_path, horizon=5)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("hasti", "did you mean `hasty`"),
        ("missing.json", "does not exist"),
        (OPTIMAL_ACTIONS | {"hom": "study"}, "did you mean `home`"),
        (OPTIMAL_ACTIONS | {"home": "sleep"}, "unavailable action `sleep`"),
        (OPTIMAL_ACTIONS | {"done": "study"}, "`done`, which has no actions"),
        (OPTIMAL_ACTIONS | {"home": {"study": 0.5}}, r"`home` sum to 0\.5"),
        (OPTIMAL_ACTIONS | {"home": {"study": 2, "pub": -1}}, "from 0 to 1"),
        (OPTIMAL_ACTIONS | {"home": {"study": "often"}}, "must be a number"),
        ({"home": "study"}, r"no action for state `pub` \(and 2 more\)"),
        (np.ones(3), "each of the 8"),
        (np.ones(8), "`home`"),
        (np.array(["a"] * 8, dtype=object), "only probabilities"),
        (OPTIMAL_ACTIONS | {"home": np.array([0.5, 0.5])}, "unavailable action"),
        (7, "type int"),
    ],
)
def test_resolve_policy_rejects_invalid_policy(example, policy, message):
    with pytest.raises(mdpl.MdplError, match=message):
        resolve_policy(example("student"), policy)


@pytest.mark.parametrize(
    ("text", "message"), [("{'home': 1}", "not valid JSON"), ("[]", "a mapping")]
)
def test_resolve_policy_rejects_invalid_file(example, tmp_path, text, message):
    (tmp_path / "policy.json").write_text(text)
    with pytest.raises(mdpl.ModelError, match=message):
        resolve_policy(example("student"), tmp_path / "policy.json")


@pytest.mark.parametrize("epsilon", [-0.1, 2, 10**400, Fraction(3, 2), float("nan"), "0.1"])
def test_resolve_policy_rejects_invalid_epsilon(example, epsilon):
    with pytest.raises(mdpl.OptionError, match="epsilon= must be"):
        resolve_policy(example("student"), "uniform", epsilon=epsilon)
