import math

import numpy as np
import pytest

import mdpl
from mdpl.learning.registry import LEARNERS
from mdpl.support import jit

DISCOUNTED_METHODS = [name for name, learner in LEARNERS.items() if not learner.is_average]
DISCOUNTED_METHODS.remove("gradient-bandit")  # which ignores later rewards
CONTROL_METHODS = [name for name in DISCOUNTED_METHODS if not LEARNERS[name].is_prediction]
NON_TERMINATING_MODEL = "gamma 0.9\nstate S\naction stay -> S reward 1"
SELF_LOOP_TEMPLATE = """
gamma 1
start S
terminal end
state S
  action bump -> S reward {}
  action leave -> end reward -1
policy always_bump
  in S take bump
"""


def get_student_values(learning_result):
    return np.array([learning_result.value(state) for state in ("home", "pub", "group", "office")])


def join_notes(learning_result):
    return " ".join(note.message for note in learning_result.notes)


def test_sarsa_learns_safe_path_and_q_learning_optimal_path(example):
    options = {"alpha": 0.5, "epsilon": 0.1, "episodes": 500, "runs": 20}
    sarsa, q_learning = mdpl.learn(example("cliff"), "sarsa,q-learning", **options).methods
    assert q_learning.greedy_start_value == pytest.approx(-13)
    assert all(q_learning.action(f"cell(2, {col})") == "right" for col in range(11))
    assert sarsa.greedy_returns.max() <= -15 + 1e-9
    assert sarsa.returns[-100:].mean() > q_learning.returns[-100:].mean() + 10
    assert (sarsa.is_optimal, q_learning.is_optimal) == (False, True)
    assert sarsa.report().startswith("The greedy policy of sarsa is not optimal in 20 of 20 runs.")


@pytest.mark.parametrize("method", DISCOUNTED_METHODS)
def test_learn_bootstraps_at_truncation(method):
    # Reward 1 per step at γ = 0.9 has value 10. The first ten steps contribute 6.5.
    options = {"beta" if "beta" in LEARNERS[method].defaults else "alpha": 0.3}
    if method == "dyna-q-plus":
        options["kappa"] = 0
    model = mdpl.loads(NON_TERMINATING_MODEL)
    learning_result = mdpl.learn(model, method, max_steps=10, episodes=100, **options)
    assert learning_result.value("S") == pytest.approx(10, rel=1e-3)
    assert "100 of 100 episodes" in join_notes(learning_result)


def test_td_has_lower_error_than_monte_carlo_on_random_walk(example):
    def compute_errors(method, alpha):
        options = {"alpha": alpha, "initial": 0.5, "episodes": 100, "runs": 100}
        return mdpl.learn(example("random_walk"), method, **options).rms_error

    td_errors = compute_errors("td", 0.1)
    for alpha in (0.01, 0.02, 0.04, 0.1):
        assert (td_errors < compute_errors("mc", alpha))[10:].all()


def test_lookahead_learns_near_optimal_tic_tac_toe():
    model = mdpl.example("tic_tac_toe", constants={"loss": 0})
    learning_result = mdpl.learn(model, "td-lookahead", initial=0.5, episodes=100_000)
    assert 0.97 < learning_result.greedy_start_value <= 191 / 192 + 1e-9


@pytest.mark.parametrize("method", ["mc", "mc-every-visit", "td"])
def test_prediction_converges_with_default_options(example, method):
    learning_result = mdpl.learn(example("student"), method)
    assert get_student_values(learning_result) == pytest.approx(
        np.array([-17, -30, 35, 96]) / 13, abs=0.3
    )
    assert learning_result.greedy_start_value == pytest.approx(6)


@pytest.mark.parametrize("method", CONTROL_METHODS)
def test_control_converges_with_default_hyperparameters(example, monkeypatch, method):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", math.inf)  # faster than compiling each learner
    model = example("robot_grid" if method == "dyna-q" else "student")  # Dyna assumes determinism
    assert mdpl.learn(model, method, episodes=600, max_steps=20).is_optimal


def test_rtdp_is_greedy_only_from_optimistic_values(example):
    pessimistic_result, optimistic_result = mdpl.learn(
        example("cliff"), "rtdp", initial=[-50, 0], episodes=1
    )
    assert pessimistic_result.settings["epsilon"] == "1/n^0.4"
    assert optimistic_result.settings["epsilon"] == "0"


def test_td_scales_default_alpha_for_long_episodes(example):
    # Under the uniform policy, episodes have thousands of steps and a value near -65,000.
    assert mdpl.learn(example("cliff"), "td").rms_error[-1] < 13_000


def test_rms_error_matches_distance_from_optimal_values(example):
    learning_result = mdpl.learn(example("student"), episodes=7)
    errors = get_student_values(learning_result) - [6, 6, 8, 10]
    assert learning_result.rms_error[-1] == pytest.approx(math.sqrt(np.mean(errors**2)))


def test_rms_error_excludes_unreachable_states(example):
    learning_result = mdpl.learn(example("student"), "mc", policy="hasty", initial=50, episodes=300)
    assert learning_result.value("pub") == 50
    assert learning_result.rms_error[-1] < 0.5


def test_learn_evaluates_greedy_policy_of_each_run():
    # Each run tries one action. Then `win` is greedy, or `lose` is not, or all three tie.
    actions = "action win -> end reward 6\naction lose -> end reward -2\naction draw -> end"
    learning_result = mdpl.learn(
        mdpl.loads(f"gamma 1\nterminal end\nstate S\n{actions}"), episodes=1, runs=40
    )
    assert set(learning_result.greedy_returns.round(9)) == {6, 3, round(4 / 3, 9)}
    assert learning_result.greedy_values[
        learning_result.model.states.get_index("S")
    ] == pytest.approx(learning_result.greedy_returns.mean())
    assert learning_result.greedy_start_value is None  # the model has no start


def test_learn_breaks_ties_uniformly_among_available_actions():
    text = "gamma 1\nstart S\nterminal end\nstate S\naction pick(k in 1..3) -> end reward k"
    unreachable_state_text = "\nstate T\naction jackpot -> end reward 100"
    learning_result = mdpl.learn(
        mdpl.loads(text + unreachable_state_text), alpha=1, epsilon=0, episodes=1, runs=600
    )
    assert learning_result.action_values("S") == pytest.approx(
        {"pick(1)": 1 / 3, "pick(2)": 2 / 3, "pick(3)": 1}, rel=0.2
    )
    assert learning_result.value("T") == 0


def test_epsilon_decays_with_episode_count():
    # After its first update, `bad` is only taken to explore, with probability 1/(2k) in episode k.
    model = mdpl.loads(
        "gamma 1\nterminal end\nstate S\naction good -> end\naction bad -> end cost 1"
    )
    learning_result = mdpl.learn(
        model, "mc-control", epsilon="1/k", initial=-0.5, episodes=10, runs=1500
    )
    assert -learning_result.returns[1:] == pytest.approx(0.5 / np.arange(2, 11), abs=0.035)


def test_learn_reports_costs_when_minimizing():
    actions = "action cheap -> end cost 2\naction expensive -> end cost 5"
    model = mdpl.loads(f"gamma 1\nreport cost\nstart S\nterminal end\nstate S\n{actions}")
    learning_result = mdpl.learn(model, episodes=50, alpha=1, epsilon=0.5)
    assert learning_result.action_values("S") == {"cheap": 2, "expensive": 5}
    assert (
        learning_result.action("S"),
        learning_result.value("S"),
        learning_result.rms_error[-1],
    ) == ("cheap", 2, 0)
    assert learning_result.greedy_start_value == 2 and set(learning_result.returns) == {2, 5}


def test_learn_keeps_one_table_per_stage(example):
    first_stage, last_stage = (mdpl.learn(example("inventory"), stage=stage) for stage in (0, 2))
    assert first_stage.reference_solution.values == pytest.approx([4.1875, 8.0625, 12.125, 14.1875])
    assert first_stage.values == pytest.approx(first_stage.reference_solution.values, abs=0.4)
    assert last_stage.values == pytest.approx([0, 5, 6, 5], abs=0.4)  # Puterman, section 4.6.1
    assert (first_stage.action("stock(0)"), last_stage.action("stock(0)")) == (
        "order(3)",
        "order(0)",
    )


@pytest.mark.parametrize("method", ["mc", "td", "q-learning", "td-lookahead"])
def test_learn_includes_final_reward(method):
    # 1 + 0.5 × 1 + 0.25 × 8
    model = mdpl.loads("gamma 0.5\nhorizon 2\nstate S\nfinal reward 8\naction stay -> S reward 1")
    learning_result = mdpl.learn(model, method, alpha=1, episodes=3)
    assert (
        learning_result.value("S"),
        learning_result.returns[-1],
        learning_result.rms_error[-1],
    ) == (3.5, 3.5, 0)


def test_rms_error_excludes_infinite_values():
    learning_result = mdpl.learn(
        mdpl.loads(SELF_LOOP_TEMPLATE.format(-1)), "td", policy="always_bump", episodes=2
    )
    assert learning_result.reference_solution.value("S") == -math.inf
    assert np.isnan(learning_result.rms_error).all() and "infinite" in join_notes(learning_result)


def test_learn_omits_reference_when_optimum_is_undefined():
    cycle = (
        "state A\naction on -> B reward 1\naction exit -> end\nstate B\naction on -> A reward -1"
    )
    model = mdpl.loads(f"gamma 1\nstart A\nterminal end\n{cycle}")
    learning_result = mdpl.learn(model, episodes=5, max_steps=20, runs=4)
    assert learning_result.reference_solution is None and np.isnan(learning_result.rms_error).all()
    assert "no true value" in join_notes(learning_result)


def test_learn_omits_reference_when_behavior_policy_is_unknown(example):
    episodes = mdpl.simulate(example("student"), "hasty", episodes=5)
    assert mdpl.learn(example("student"), "td", given=episodes).reference_solution is None
    assert (
        mdpl.learn(example("student"), "td", given=episodes, policy="hasty").reference_solution
        is not None
    )
    with pytest.raises(mdpl.ModelError, match="`submit` in state `group` has probability 0"):
        mdpl.learn(example("student"), "td", given=episodes, policy="optimal")


@pytest.mark.parametrize("name", ["student", "inventory"])
def test_recorded_and_sampled_episodes_give_same_estimates(example, name):
    episodes = mdpl.simulate(example(name), episodes=20, seed=4)
    recorded_result = mdpl.learn(example(name), "td", given=episodes, policy="uniform")
    sampled_result = mdpl.learn(example(name), "td", episodes=20, seed=4)
    assert recorded_result.values.tolist() == sampled_result.values.tolist()
    assert recorded_result.returns.tolist() == episodes.returns.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "q-lerning"}, "did you mean `q-learning`"),
        ({"method": []}, "unknown learning method"),
        ({"episodes": 0}, "episodes= must be"),
        ({"episodes": 2.5}, "episodes= must be"),
        ({"episodes": 10**12}, "episodes= must be"),
        ({"runs": -1}, "runs= must be"),
        ({"max_steps": 0}, "max_steps= must be"),
        ({"alpha": 0}, "greater than 0"),
        ({"epsilon": 2}, "epsilon= must be"),
        ({"initial": math.inf}, "finite"),
        ({"initial": "high"}, "neither a number"),
        ({"seed": -1}, "seed"),
        ({"policy": "hasty"}, "is a control method"),
        ({"method": "td", "epsilon": "1/k"}, "must be constant"),
        ({"average": True}, "gamma=0.99"),
        ({"stage": 1}, "horizon"),
        ({"horizon": 2, "stage": 2}, "from 0 to 1"),
    ],
)
def test_learn_rejects_invalid_options(example, options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        mdpl.learn(example("student"), **options)


def test_binned_returns_margin_uses_bin_means():
    # Each return is ±1, and each point averages 4 episodes of 400 runs: 1.96 / √1600.
    model = mdpl.loads("gamma 1\nterminal end\nstate S\n1/2 -> end reward 1\n1/2 -> end reward -1")
    learning_result = mdpl.learn(model, "mc", episodes=400, runs=400)
    assert learning_result.curves["bin", "return"].margin.mean() == pytest.approx(
        1.96 / 40, rel=0.03
    )
    assert learning_result.curves["episode", "return"].margin.mean() == pytest.approx(
        1.96 / 20, rel=0.03
    )
