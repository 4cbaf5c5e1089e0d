"""Each update rule on recorded episodes, against the pseudocode and against its identities."""

from collections import Counter
from itertools import cycle, islice

import numpy as np
import pytest

import mdpl
from tests.learning import pseudocode
from tests.learning.traces import trace_method

GAMMA, ALPHA = 0.9, 0.3
ACTIONS = {f"s({i})": ("left", "right") for i in range(4)}
MODEL_TEXT = """
gamma 0.9
start s(1)
terminal end
state s(i in 0..3)
  action left
    0.6 -> s(max(i - 1, 0)) reward 1.3 - i
    0.3 -> s(i) reward 0.21 * i + 0.1
    0.1 -> end reward 2.9 + i
  action right
    0.8 -> s((i + 1) % 4) reward 0.7 * i - 1.1
    0.2 -> end reward -1.7 * i - 0.3
"""


@pytest.fixture(scope="module")
def model():
    return mdpl.loads(MODEL_TEXT)


@pytest.fixture(scope="module")
def episodes(model):
    return list(mdpl.simulate(model, episodes=12, seed=3))


def assert_table_equals(learned, expected):
    if learned.learns_q:
        actual = {(s, a): learned.action_value(s, a) for s in ACTIONS for a in ACTIONS[s]}
    else:
        actual = {state: learned.value(state) for state in ACTIONS}
    assert any(actual.values())
    assert actual == pytest.approx({key: expected[key] for key in actual}, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("method", ["n-step-td", "n-step-sarsa", "tree-backup"])
def test_n_step_methods_match_pseudocode(model, episodes, method):
    for learned in mdpl.learn(model, method, given=episodes, alpha=ALPHA, n=[1, 2, 3, 4, 500]):
        arguments = episodes, ACTIONS, GAMMA, ALPHA, learned.settings["n"]
        if method == "tree-backup":
            assert_table_equals(learned, pseudocode.run_tree_backup(*arguments))
        else:
            assert_table_equals(learned, pseudocode.run_n_step_td(*arguments, learned.learns_q))


@pytest.mark.parametrize("method", ["td-lambda", "sarsa-lambda", "watkins-q-lambda"])
def test_traces_match_pseudocode(model, episodes, method):
    options = {"alpha": ALPHA, "lambda_": [0.6, 1], "trace": "accumulating,replacing"}
    for learned in mdpl.learn(model, method, given=episodes, **options):
        lambda_, trace = learned.settings["lambda"], learned.settings["trace"]
        arguments = episodes, ACTIONS, GAMMA, ALPHA, lambda_, trace, learned.learns_q
        assert_table_equals(learned, pseudocode.run_td_lambda(*arguments, "watkins" in method))


@pytest.mark.parametrize("method", ["td-lambda", "sarsa-lambda"])
def test_dutch_trace_equals_online_lambda_return(model, episodes, method):
    learned = mdpl.learn(model, method, given=episodes, alpha=ALPHA, lambda_=0.7, trace="dutch")
    arguments = episodes, ACTIONS, GAMMA, ALPHA, 0.7, learned.learns_q
    assert_table_equals(learned, pseudocode.run_online_lambda_return(*arguments))


def test_trace_pruning_preserves_values_and_rms_error():
    # In a long corridor with λ = 0.1, traces fall below the cutoff before the episode ends.
    text = "gamma 1\nstart s(0)\nstate s(i in 0..99)\nterminal if i == 99\n-> s(i + 1) reward i"
    model = mdpl.loads(text)
    learned = mdpl.learn(model, "td-lambda", alpha=0.5, lambda_=0.1, episodes=2)
    episodes = list(mdpl.simulate(model, episodes=2))
    expected = pseudocode.run_td_lambda(episodes, {}, 1, 0.5, 0.1, "accumulating", learns_q=False)
    assert learned.values == pytest.approx([expected[state] for state in model.states])
    errors = (learned.values - learned.reference_solution.values)[:-1]
    assert learned.rms_error[-1] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("one_step_method", "method", "options"),
    [
        ("td", "n-step-td", {"n": 1}),
        ("sarsa", "n-step-sarsa", {"n": 1}),
        ("q-learning", "tree-backup", {"n": 1}),
        ("q-learning", "dyna-q", {"planning_steps": 0}),
        ("td", "td-lambda", {"lambda_": 0, "trace": "accumulating,replacing,dutch"}),
        ("sarsa", "sarsa-lambda", {"lambda_": 0, "trace": "accumulating,replacing,dutch"}),
    ],
)
def test_degenerate_methods_equal_one_step_methods(model, one_step_method, method, options):
    shared_options = {"alpha": "1/n^0.7", "epsilon": 0.2, "episodes": 15, "max_steps": 6}
    expected = mdpl.learn(model, one_step_method, **shared_options)
    for learned in mdpl.learn(model, method, **shared_options, **options):
        assert learned.q.tolist() == expected.q.tolist()
        assert learned.rms_error == pytest.approx(expected.rms_error)


def test_watkins_at_lambda_0_is_q_learning(model, episodes):
    methods = ["q-learning", "watkins-q-lambda"]
    expected, learned = mdpl.learn(model, methods, given=episodes, alpha=ALPHA, lambda_=0)
    assert learned.q.tolist() == expected.q.tolist()


def test_batch_td_is_certainty_equivalence_estimate(model, episodes):
    names, steps = list(ACTIONS), [step for episode in episodes for step in episode]
    counts = Counter((step.state, step.next_state) for step in steps)
    visit_counts = np.array([sum(step.state == name for step in steps) for name in names])
    transitions = np.array([[counts[a, b] for b in names] for a in names]) / visit_counts[:, None]
    rewards = (
        np.array([sum(s.reward for s in steps if s.state == name) for name in names]) / visit_counts
    )
    values = np.linalg.solve(np.eye(len(names)) - GAMMA * transitions, rewards)
    learned = mdpl.learn(model, "td", given=episodes, batch=True)
    assert_table_equals(learned, dict(zip(names, values, strict=True)))


def test_batch_methods_disagree_on_the_predictor_example():
    # Example 6.4: A is followed by B once, with return 0, and B has reward 1 in 6 of 8 episodes.
    model = mdpl.loads("gamma 1\nterminal T\nstate A\n-> B\nstate B\n3/4 -> T reward 1\n1/4 -> T")
    episodes = [[("A", None, 0, "B"), ("B", None, 0, "T")], [("B", None, 0, "T")]]
    episodes += [[("B", None, 1, "T")]] * 6
    td_result, mc_result = mdpl.learn(model, "td,mc", given=episodes, batch=True, alpha=0.01)
    assert (td_result.value("A"), td_result.value("B")) == pytest.approx((0.75, 0.75))
    assert (mc_result.value("A"), mc_result.value("B")) == pytest.approx((0, 0.75))


@pytest.mark.parametrize("importance", ["ordinary", "weighted"])
def test_off_policy_prediction_matches_its_definition(model, episodes, importance):
    policy = {state: {"left": 0.3, "right": 0.7} for state in ACTIONS}
    policy["s(0)"] = {"left": 0, "right": 1}
    options = {"policy": policy, "behavior": "uniform", "importance": importance}
    learned = mdpl.learn(model, "mc-off-policy", given=episodes, **options)
    expected = pseudocode.run_importance_sampling(episodes, ACTIONS, GAMMA, policy, importance)
    assert_table_equals(learned, expected)


def test_off_policy_control_matches_pseudocode(model, episodes):
    learned = mdpl.learn(model, "mc-off-policy-control", given=episodes)
    assert_table_equals(learned, pseudocode.run_off_policy_control(episodes, ACTIONS, GAMMA))


def test_ordinary_importance_sampling_is_unbiased_under_epsilon_greedy_behavior():
    # Q(A, go) is 1 under the greedy policy; under the behavior policy it would be 3/4.
    text = (
        "gamma 1\nstart A\nterminal T\nstate A\naction go -> B\nstate B\naction win -> T reward 1"
    )
    model = mdpl.loads(f"{text}\naction lose -> T")
    options = {"epsilon": 0.5, "importance": "ordinary", "episodes": 1000}
    learned = mdpl.learn(model, "mc-off-policy-control", **options)
    assert learned.value("A") == pytest.approx(1, abs=0.06)


def test_behavior_policy_must_cover_target_policy(model):
    behavior = dict.fromkeys(ACTIONS, "left")
    with pytest.raises(mdpl.OptionError, match=r"never takes action `right` in state `s\(0\)`"):
        mdpl.learn(model, "mc-off-policy", behavior=behavior)


def test_exploring_starts_visit_every_state_action_pair():
    text = (
        "gamma 1\nstart A\nterminal T\nstate A\n-> T\nstate B\naction pay(k in 1..3) -> T reward k"
    )
    learned = mdpl.learn(mdpl.loads(text), "mc-exploring-starts", episodes=60)
    assert learned.action_values("B") == {"pay(1)": 1, "pay(2)": 2, "pay(3)": 3}


@pytest.mark.parametrize("planning_steps", [1, 4])
def test_prioritized_sweeping_matches_pseudocode(model, episodes, planning_steps):
    options = {"alpha": ALPHA, "planning_steps": planning_steps, "theta": 0.01}
    learned = mdpl.learn(model, "prioritized-sweeping", given=episodes, **options)
    expected = pseudocode.run_prioritized_sweeping(episodes, ACTIONS, GAMMA, **options)
    assert_table_equals(learned, expected)


@pytest.mark.parametrize("kappa", [None, 0.5])
def test_dyna_replays_last_outcomes_with_bonus(model, episodes, kappa):
    method, steps = "dyna-q-plus" if kappa else "dyna-q", iter(episodes[0] + episodes[1])
    options = {"alpha": ALPHA, "planning_steps": 3, "kappa": kappa}
    _, *frames = trace_method(model, method, given=episodes[:2], **options)
    sample_model, q = {}, dict.fromkeys(((s, a) for s in ACTIONS for a in ACTIONS[s]), 0)
    for index, frame in enumerate(frames):
        time_step, update = index // 4 + 1, frame.update
        key = model.states[update.state], model.get_action_name(update.choice)
        if index % 4 == 0:
            state, action, reward, next_state = next(steps)
            for other_action in ACTIONS[state] if kappa else ():
                sample_model.setdefault((state, other_action), (0, state, 0))
            assert key == (state, action)
            sample_model[key] = reward, next_state, time_step
        reward, next_state, last_time_step = sample_model[key]
        target = reward + (kappa or 0) * (time_step - last_time_step) ** 0.5
        q[key] += ALPHA * (
            target + GAMMA * pseudocode.compute_max_q(q, next_state, ACTIONS) - q[key]
        )
        assert update.new_value == pytest.approx(q[key])
    assert next(steps, None) is None


def test_rtdp_applies_expected_updates_along_the_episode(model):
    # V(s(1)) = max(0.6 × 0.3 + 0.3 × 0.31 + 0.1 × 3.9, 0.8 × −0.4 + 0.2 × −2), from V = 0.
    learned = mdpl.learn(model, "rtdp", given=[[("s(1)", "right", -2, "end")]])
    assert learned.values[learned.values != 0] == pytest.approx([0.663])


@pytest.mark.parametrize("method", ["trajectory-sampling", "uniform-sweeping"])
def test_expected_updates_match_equation_8_1(model, episodes, method):
    q = dict.fromkeys(((s, a) for s in ACTIONS for a in ACTIONS[s]), 0)
    keys = [step[:2] for episode in episodes[:3] for step in episode]
    for state, action in keys if "trajectory" in method else islice(cycle(q), len(keys)):
        i = int(state[2])
        outcomes = {
            "left": [(0.6, 1.3 - i, max(i - 1, 0)), (0.3, 0.21 * i + 0.1, i), (0.1, 2.9 + i, None)],
            "right": [(0.8, 0.7 * i - 1.1, (i + 1) % 4), (0.2, -1.7 * i - 0.3, None)],
        }
        q[state, action] = sum(
            probability
            * (reward + GAMMA * pseudocode.compute_max_q(q, f"s({successor_index})", ACTIONS))
            for probability, reward, successor_index in outcomes[action]
        )
    assert_table_equals(mdpl.learn(model, method, given=episodes[:3]), q)


def test_differential_sarsa_matches_pseudocode(model, episodes):
    learned = mdpl.learn(model, "differential-sarsa", given=episodes, alpha=ALPHA, beta=0.05)
    q, average_reward = pseudocode.run_differential_sarsa(episodes, ACTIONS, ALPHA, 0.05)
    assert_table_equals(learned, q)
    assert learned.value("s(0)") == pytest.approx(average_reward)


def test_differential_sarsa_learns_gain_of_best_soft_policy():
    # With ε = 0.2 the best policy works with probability 0.9, for 0.9 × 3 + 0.1 × 1 per step.
    model = mdpl.loads("average\nstate S\naction work -> S reward 3\naction rest -> S reward 1")
    learned = mdpl.learn(model, "differential-sarsa", epsilon=0.2, episodes=3)
    assert (learned.reference_return, learned.optimal_return) == pytest.approx((2.8, 3))
    assert learned.rms_error[-1] == pytest.approx(abs(learned.value("S") - 2.8))
    assert learned.rms_error[-1] < 0.1 and learned.is_optimal
    assert learned.returns[-1] == pytest.approx(2.8, abs=0.1)


@pytest.mark.parametrize(
    ("method", "baseline"),
    [
        *(("gradient-bandit", True), ("gradient-bandit", False)),
        *(("reinforce", True), ("reinforce", False), ("actor-critic", None)),
    ],
)
def test_policy_gradients_match_pseudocode(model, episodes, method, baseline):
    beta = None if method == "gradient-bandit" else 0.2
    learned = mdpl.learn(model, method, given=episodes, alpha=ALPHA, beta=beta, baseline=baseline)
    arguments = episodes, ACTIONS, GAMMA, ALPHA, beta, method, baseline is not False
    for state, expected in pseudocode.run_policy_gradient(*arguments).items():
        assert learned.action_probabilities(state) == pytest.approx(expected)


BANDIT_TEXT = "gamma 1\nstart S\nterminal T\nstate S\naction pull(k in 0..2) -> T reward k"


def test_gradient_bandit_accepts_alpha_above_1():
    # From the uniform policy, H(a) = α R [1(a = A) − 1/3].
    options = {"given": [[("S", "pull(2)", 2, "T")]], "alpha": 3, "baseline": False}
    learned = mdpl.learn(mdpl.loads(BANDIT_TEXT), "gradient-bandit", **options)
    weights = np.exp([-2, -2, 4])
    probabilities = learned.action_probabilities("S")
    assert list(probabilities.values()) == pytest.approx(weights / weights.sum())


def test_ucb_selects_maximum_upper_confidence_bound():
    learned = mdpl.learn(mdpl.loads(BANDIT_TEXT), explore="ucb", ucb_c=3, alpha="1/n", episodes=40)
    assert sorted(learned.returns[:3]) == [0, 1, 2]
    selection_counts = np.ones(3)
    for time_step, arm in enumerate(learned.returns[3:].astype(int), start=4):
        assert arm == np.argmax(np.arange(3) + 3 * np.sqrt(np.log(time_step) / selection_counts))
        selection_counts[arm] += 1


def test_softmax_selects_in_proportion_to_exponentials():
    options = {"explore": "softmax", "temperature": 2, "alpha": 1, "episodes": 2000}
    returns = mdpl.learn(mdpl.loads(BANDIT_TEXT), **options).returns.astype(int)
    weights = np.exp(np.arange(3) / 2)
    assert np.bincount(returns) / 2000 == pytest.approx(weights / weights.sum(), abs=0.035)


def test_expected_sarsa_takes_the_expectation_of_softmax():
    model = mdpl.loads(BANDIT_TEXT.replace("start S", "start A") + "\nstate A\n-> S")
    options = {"explore": "softmax", "alpha": 1, "episodes": 100}
    weights = np.exp(np.arange(3))
    expected = weights @ np.arange(3) / weights.sum()
    assert mdpl.learn(model, "expected-sarsa", **options).value("A") == pytest.approx(expected)
