"""Tests seeded random constants, in single models and across the runs of a learner."""

import json

import numpy as np
import pytest

import mdpl
from mdpl.analysis.experiments import instances

BODY = "\ngamma 1\nstart S\nterminal T\nstate S\naction go -> T reward {}"
TESTBED = """
const means[3] ~ normal(0, 1)
const bonus ~ uniform(0, 1)
gamma 0.5
start S
terminal T
state S
  action pull(a in 0..2)
    0.5 -> T reward ~ normal(2 * means[a] - 1, 0.5)
    0.5 -> S reward bonus
"""


def draw_values(declarations, reward="0", **options):
    return mdpl.loads(declarations + BODY.format(reward), **options).random_constants.values


@pytest.mark.parametrize(
    ("distribution", "mean", "variance"),
    [
        ("~ normal(3, 2)", 3, 4),
        ("~ uniform(0.2, 0.4)", 0.3, 0.2**2 / 12),
        ("~ bernoulli(0.3)", 0.3, 0.21),
        ("~ binomial(10, 0.3)", 3, 2.1),
        ("~ geometric(0.5)", 1, 2),
        ("~ poisson(4)", 4, 4),
        ("~ {0: 0.25, 4: 0.75}", 3, 3),
        ("in 3..6", 4.5, 1.25),
        ("in [1, 2, 6]", 3, 14 / 3),
    ],
)
def test_draws_have_the_moments_of_their_distribution(distribution, mean, variance):
    samples = np.array(draw_values(f"const x[40][50] {distribution}")["x"])
    assert samples.shape == (40, 50)
    assert samples.mean() == pytest.approx(mean, abs=4 * (variance / 2000) ** 0.5)
    assert samples.var() == pytest.approx(variance, rel=0.2)


def test_reported_values_equal_exact_constants():
    text = "const n in 2..4\nconst x[n] ~ normal(n, 1)\n"
    text += "const w in {dry, wet}\nconst b in {false, true}"
    model = mdpl.loads(text + BODY.format("sum(x) + b + (w == wet)"), seed=7)
    n, x, w, b = map(model.random_constants.values.get, "nxwb")
    expected = round(sum(x) + b + (w == "wet"), 5)
    assert len(x) == n and float(mdpl.solve(model, exact=True).start_value) == expected


def test_a_constant_depends_only_on_its_name_and_the_seed():
    first_values = draw_values("const p ~ uniform(0, 1)\nconst q ~ uniform(0, 1)", seed=1)
    assert draw_values("const a in 1..9\nconst q ~ uniform(0, 1)", seed=1)["q"] == first_values["q"]
    assert (
        len(
            {
                first_values["p"],
                first_values["q"],
                draw_values("const p ~ uniform(0, 1)", seed=2)["p"],
            }
        )
        == 3
    )


def test_override_replaces_only_the_named_constant():
    model = mdpl.loads(TESTBED, seed=4)
    rebuilt_model = model.source.rebuild({"bonus": 2})
    assert rebuilt_model.random_constants.values == {
        "means": model.random_constants.values["means"]
    }


@pytest.mark.parametrize(
    "command",
    [
        *("check", "solve", "evaluate --policy uniform", "explain S", "analyze", "steps"),
        *("simulate --episodes 1", "learn --episodes 1", "sweep --over gamma=0,1"),
    ],
)
def test_every_report_includes_the_seeded_values(run, command):
    text, (name, *options) = "const p ~ uniform(1, 2)" + BODY.format("p"), command.split()
    drawn_value = mdpl.loads(text, seed=5).random_constants.values["p"]
    assert f"seed 5: p = {drawn_value}" in run(name, "-", *options, "--seed", 5, input=text).stdout
    record = json.loads(
        run(name, "-", *options, "--seed", 5, "--format", "json", input=text).stdout
    )
    assert record["random_constants"] == {"seed": 5, "values": {"p": drawn_value}}


def test_non_report_output_prints_values_to_stderr(run, tmp_path):
    for arguments in ("solve", "-", "--format", "csv"), ("convert", "-", tmp_path / "m.json"):
        result = run(*arguments, input=TESTBED)
        assert "seed 0: means = [" in result.stderr and "seed" not in result.stdout


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("const x ~ normal(0, -1)", "standard deviation >= 0, got 0, -1"),
        ("const x ~ uniform(2, 1)", "low <= high"),
        ("const x ~ poisson(1e300)", "at most 1e\\+15"),
        ("const x ~ norml(0, 1)", "did you mean `normal`"),
        ("const x ~ normal(0)", "takes 2 arguments"),
        ("const x ~ [1, 2]", "const x in DOMAIN"),
        ("const x ~ {1: 0.5, 2: 0.6}", "sum to 1"),
        ("const x in 3..2", "is empty"),
        ("const x[0] in 1..2", "got 0"),
        ("const x[100000][100000] in 1..2", "got 100,000 × 100,000"),
        ("const x ~ normal(x, 1)", "circular"),
    ],
)
def test_invalid_declaration_names_its_cause(declaration, message):
    with pytest.raises(mdpl.ModelError, match=message):
        draw_values(declaration)


@pytest.mark.parametrize("method", ["sarsa", "td", "rtdp"])
def test_affine_rewards_equal_recompiled_rewards(monkeypatch, method):
    def run_learner():
        return mdpl.learn(mdpl.loads(TESTBED), method, epsilon=0.2, episodes=5, runs=7)

    assert mdpl.loads(TESTBED).random_constants.affine_samplers
    affine_result = run_learner()
    monkeypatch.setattr(instances, "MAX_AFFINE_COEFFICIENTS", 0)
    recompiled_result = run_learner()
    assert len(set(affine_result.greedy_returns)) == 7
    for name in "returns", "rms_error", "optimal_action", "greedy_returns", "reference_return", "q":
        assert getattr(affine_result, name) == pytest.approx(getattr(recompiled_result, name))


@pytest.mark.parametrize("reward", ["max(x, 0)", "x * x", "~ normal(0, abs(x))"])
def test_nonlinear_rewards_are_recompiled(reward):
    model = mdpl.loads("const x ~ normal(0, 1)" + BODY.format(reward))
    assert not model.random_constants.affine_samplers


def test_runs_may_have_different_states(scheduler):
    text = "const size in 2..5\ngamma 1\nstart s(0)\nstate s(i in 0..size)\nterminal if i == size"
    model = mdpl.loads(f"{text}\n-> s(i + 1) reward 1")
    learning_result = mdpl.learn(model, "mc", episodes=1, runs=20, scheduler=scheduler)
    assert (
        set(learning_result.greedy_returns.round()) == {2, 3, 4, 5}
        and learning_result.rms_error[0] < 1e-6
    )
    assert learning_result.steps[0] == pytest.approx(learning_result.reference_return)
    assert learning_result.start_value == model.random_constants.values["size"]


def test_value_beyond_int64_is_reported_as_float():
    assert draw_values("const x in [1e30]") == {"x": 1e30}
