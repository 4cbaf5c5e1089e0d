"""Each algorithm on recorded episodes, against the updates derived in the comments."""

import pytest

import mdpl
from tests.learning.traces import trace_method

TWO_STEP_MODEL = """
gamma 0.5
start A
terminal end
state A
  action go -> B reward 2
  action skip -> end reward 1
state B
  action high -> end reward 8
  action low -> end reward 4
"""
HIGH_EPISODE = [("A", "go", 2, "B"), ("B", "high", 8, "end")]
LOW_EPISODE = [("A", "go", 2, "B"), ("B", "low", 4, "end")]

SELF_LOOP_MODEL = """
gamma 1
terminal end
state S
  action stay -> S reward 1
  action stop -> end reward 1
"""
STAY_STEP, STOP_STEP = ("S", "stay", 1, "S"), ("S", "stop", 1, "end")


def learn_from_episodes(method, recorded_episodes, source_text=TWO_STEP_MODEL, **options):
    return mdpl.learn(mdpl.loads(source_text), method, given=recorded_episodes, **options)


def test_td_bootstraps_from_next_value():
    # Episode 1: V(A) = 0.5 × 2 = 1, V(B) = 0.5 × 8 = 4.
    # Episode 2: V(A) = 1 + 0.5 (2 + 0.5 × 4 − 1) = 2.5, V(B) = 4 + 0.5 (4 − 4).
    result = learn_from_episodes("td", [HIGH_EPISODE, LOW_EPISODE], alpha=0.5)
    assert (result.value("A"), result.value("B")) == (2.5, 4)


def test_monte_carlo_averages_returns():
    # The returns from A are 2 + 0.5 × 8 = 6 and 2 + 0.5 × 4 = 4.
    result = learn_from_episodes("mc", [HIGH_EPISODE, LOW_EPISODE])
    assert (result.value("A"), result.value("B")) == (5, 6)


def test_monte_carlo_supports_constant_alpha():
    # V(A) = 0.5 × 6 = 3, and then 3 + 0.5 (4 − 3).
    assert learn_from_episodes("mc", [HIGH_EPISODE, LOW_EPISODE], alpha=0.5).value("A") == 3.5


@pytest.mark.parametrize(("method", "value"), [("mc", 3), ("mc-every-visit", 2)])
def test_monte_carlo_counts_first_or_every_visit(method, value):
    # The three visits are followed by returns of 3, 2 and 1.
    assert (
        learn_from_episodes(method, [[STAY_STEP, STAY_STEP, STOP_STEP]], SELF_LOOP_MODEL).value("S")
        == value
    )


def test_monte_carlo_control_averages_returns_per_action():
    result = learn_from_episodes("mc-control", [HIGH_EPISODE, LOW_EPISODE], alpha="1/n")
    assert result.action_values("A") == {"go": 5, "skip": 0}
    assert result.action_values("B") == {"high": 8, "low": 4}


@pytest.mark.parametrize(
    ("method", "bootstrap_value"),
    [
        ("sarsa", 0),  # Q(B, low), the recorded next action
        ("td-policy-iteration", 0),
        ("q-learning", 4),  # Q(B, high), the maximum
        ("expected-sarsa", 0.9 * 4 + 0.1 * 0),  # ε = 0.2 is shared between the two actions
    ],
)
def test_control_methods_use_their_bootstrap_value(method, bootstrap_value):
    # Episode 1 leaves Q(A, go) = 1, Q(B, high) = 4 and Q(B, low) = 0.
    result = learn_from_episodes(method, [HIGH_EPISODE, LOW_EPISODE], alpha=0.5, epsilon=0.2)
    assert result.action_value("A", "go") == pytest.approx(
        1 + 0.5 * (2 + 0.5 * bootstrap_value - 1)
    )


def test_double_q_learning_bootstraps_from_other_table():
    # Episode 1 sets Q(B, high) = 8 in one table only. If that table is Q₁ in episode 2, Q₂ gives 0.
    # Otherwise Q₁ breaks a tie between two zeros, and Q₂ gives 8 or 0.
    bootstrap_values = []
    for seed in range(80):
        frames = trace_method(
            mdpl.loads(TWO_STEP_MODEL),
            "double-q-learning",
            given=[HIGH_EPISODE] * 2,
            alpha=1,
            seed=seed,
        )
        bootstrap_values.append(list(frames)[3].update.bootstrap_value)
    assert set(bootstrap_values) == {0, 8}
    assert 10 <= bootstrap_values.count(8) <= 30  # a quarter of 80


def test_double_q_learning_reports_mean_of_tables():
    assert (
        learn_from_episodes("double-q-learning", [HIGH_EPISODE], alpha=1).action_value("B", "high")
        == 4
    )


def test_lookahead_skips_exploratory_steps():
    # `go` is greedy in A (2 against 1), so V(A) = 2. `low` is not greedy in B.
    result = learn_from_episodes("td-lookahead", [LOW_EPISODE], alpha=1)
    assert (result.value("A"), result.value("B")) == (2, 0)
    assert learn_from_episodes("td-lookahead", [HIGH_EPISODE], alpha=1).value("B") == 8


def test_policy_iteration_freezes_policy_between_improvements():
    # Q(S, good) exceeds Q(S, bad) after one update, but the initial uniform policy still applies.
    model = mdpl.loads(
        "gamma 1\nterminal end\nstate S\naction good -> end reward 1\naction bad -> end"
    )
    options = {"epsilon": 0, "episodes": 100, "improve_every": 50}
    returns = mdpl.learn(model, "td-policy-iteration", **options).returns
    assert 0.3 < returns[:50].mean() < 0.7
    assert returns[50:].min() == 1


def test_alpha_decays_with_update_count_per_entry():
    frames = trace_method(
        mdpl.loads(TWO_STEP_MODEL),
        "q-learning",
        given=[HIGH_EPISODE, HIGH_EPISODE, LOW_EPISODE],
        alpha="1/n^0.5",
    )
    step_sizes = [frame.update.step_size for frame in list(frames)[1:]]
    assert step_sizes == pytest.approx([1, 1, 2**-0.5, 2**-0.5, 3**-0.5, 1])


def test_monte_carlo_skips_truncated_recorded_episode():
    result = learn_from_episodes(
        "mc", [[STAY_STEP, STAY_STEP, STOP_STEP], [STAY_STEP]], SELF_LOOP_MODEL
    )
    assert result.value("S") == 3
    assert any("skipped 1 of 2 episodes" in note.message for note in result.notes)
    with pytest.raises(mdpl.NoAnswerError, match="requires complete returns"):
        learn_from_episodes("mc", [[STAY_STEP]], SELF_LOOP_MODEL)


def test_td_learns_from_truncated_recorded_episode():
    assert (
        learn_from_episodes("td", [[STAY_STEP]], SELF_LOOP_MODEL, alpha=1, initial=5).value("S")
        == 6
    )


def test_recorded_episodes_replay_cyclically():
    # With α = 1 the second pass propagates V(B) = 8 to A.
    assert learn_from_episodes("td", [HIGH_EPISODE], alpha=1, episodes=2).value("A") == 6


def test_monte_carlo_control_averages_recorded_returns_by_default():
    # The returns after `go` are 6, 4 and 4.
    assert learn_from_episodes("mc-control", [HIGH_EPISODE, LOW_EPISODE, LOW_EPISODE]).action_value(
        "A", "go"
    ) == pytest.approx(14 / 3)


@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.parametrize(("next_action", "value"), [("high", 2 + 0.5 * 8), ("low", 2 + 0.5 * 4)])
def test_sarsa_uses_recorded_next_action(next_action, value, horizon):
    episodes = [HIGH_EPISODE, LOW_EPISODE, [("A", "go", 2, "B", next_action)]]
    result = learn_from_episodes("sarsa", episodes, alpha=1, horizon=horizon)
    assert result.action_value("A", "go") == value
    assert not result.notes and "epsilon" not in result.settings


def test_sarsa_warns_when_next_action_is_missing():
    [note] = learn_from_episodes("sarsa", [HIGH_EPISODE[:1]]).notes
    assert "selected A′ ε-greedily" in note.message
