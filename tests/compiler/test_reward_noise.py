"""`reward ~ normal(MEAN, SD)`: solvers use MEAN, simulations sample, and files store both."""

import json

import numpy as np
import pytest

import mdpl

# The return has mean 1 + 2 + 3 + 4 − 5 and variance 1 + 4 + 9 + 16 + 25.
SUM_TEXT = """
horizon 1
start A
state A
  reward ~ normal(1, 1)
  action go reward ~ normal(2, 2)
    draw k in 1..2
    reward ~ normal(2 * k, 3)
    -> B reward ~ normal(7 - 2 * k, 4)
state B
  final cost ~ normal(5, 5)
  -> B
"""
MIXED_TEXT = """
gamma 1
start S
terminal T
state S
  action bet
    draw k in 0..2
    -> T reward ~ normal(1/3, k)
  action pass -> T reward 5
"""


def list_outcomes(model):
    outcomes = model.outcomes
    columns = outcomes.successors, outcomes.probabilities, outcomes.rewards
    return np.array([*columns, outcomes.noise.deviations], dtype=float).T.tolist()


def test_means_and_variances_add():
    model = mdpl.loads(SUM_TEXT)
    assert mdpl.solve(model, exact=True).start_value == 5
    returns = mdpl.simulate(model, episodes=3000).returns
    assert (returns.mean(), returns.var()) == pytest.approx((5, 55), rel=0.1)
    assert np.mean(np.abs(returns - 5) < 55**0.5) == pytest.approx(0.683, abs=0.03)
    assert mdpl.analyze(model).report("json").count(f"{55**0.5:.6f}"[:-1])


def test_outcomes_that_differ_only_in_noise_are_not_merged():
    expected = [[0, 1 / 3, 1 / 3, k] for k in range(3)] + [[0, 1, 5, 0]]
    assert list_outcomes(mdpl.loads(MIXED_TEXT)) == expected


def test_grid_rewards_can_be_noisy():
    grid = (
        "gamma 1\ngrid\n| S G |\nreward ~ normal(-1, 2)\nbump cost ~ normal(1, 3)\ntile G terminal"
    )
    assert mdpl.loads(grid).outcomes.noise.deviations.tolist() == [3, 3, 3, 2]


@pytest.mark.parametrize("suffix", ["json", "npz", "mdp", "graph"])
@pytest.mark.parametrize("text", [SUM_TEXT, MIXED_TEXT], ids=["sum", "mixed"])
def test_round_trip_preserves_noise(tmp_path, text, suffix):
    model = mdpl.loads(text)
    if suffix == "graph":
        restored_model = mdpl.from_graph(model.graph)
    else:
        mdpl.save(model, tmp_path / f"model.{suffix}")
        restored_model = mdpl.load(tmp_path / f"model.{suffix}")
    assert list_outcomes(restored_model) == list_outcomes(model)
    returns = (mdpl.simulate(each, episodes=5).returns for each in (restored_model, model))
    assert next(returns) == pytest.approx(next(returns))


def test_only_a_noisy_model_needs_format_version_2(run, tmp_path):
    path = tmp_path / "model.json"
    for text, version in (MIXED_TEXT.replace("~ normal(1/3, k)", "k"), 1), (MIXED_TEXT, 2):
        run("convert", "-", path, input=text)
        assert json.loads(path.read_text())["version"] == version
    assert "cannot store" in run("convert", path, tmp_path / "model.csv").stderr
    path.write_text(path.read_text().replace(", 2]", ", -2]"))
    assert "must be finite and >= 0, got -2" in run("check", path).stderr


def test_recorded_episodes_keep_their_noisy_rewards():
    model = mdpl.loads(MIXED_TEXT)
    episodes = [[("S", "bet", reward, "T")] for reward in (-1.5, 4.5)]
    assert mdpl.learn(model, "mc", given=episodes).value("S") == 1.5
    for step, message in (
        (("S", "pass", 4, "T"), "cannot have"),
        (("S", "bet", None, "T"), "missing"),
    ):
        with pytest.raises(mdpl.ModelError, match=message):
            mdpl.learn(model, "mc", given=[[step]])


def test_gymnasium_environment_draws_rewards():
    env, rewards = mdpl.to_gymnasium(mdpl.loads(SUM_TEXT)), []
    for seed in range(400):
        env.reset(seed=seed)
        rewards.append(env.step(0)[1])
    assert np.var(rewards) == pytest.approx(55, rel=0.25)


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("~ normal(0, -1)", "standard deviation >= 0, got -1"),
        ("~ poisson(2)", r"must be `normal\(MEAN, SD\)`"),
        ("normal(0, 1)", r"`reward ~ normal\(0, 1\)`"),
    ],
)
def test_invalid_reward_names_its_cause(reward, message):
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.loads(f"gamma 1\nterminal T\nstate S\n-> T reward {reward}")
