"""User-defined learner objects, passed as the `method` of `learn` and `steps`."""

from collections import defaultdict

import pytest

import mdpl

CHAIN_MODEL = "gamma 0.5\nstart A\nterminal end\nstate A\n-> B\nstate B\n-> end reward 8"


class QLearner:
    def __init__(self):
        self.q = defaultdict(float)

    def start_run(self, rng, gamma):
        self.rng, self.gamma = rng, gamma

    def select_action(self, state, actions):
        return actions[self.rng.integers(len(actions))]

    def update(self, state, action, reward, next_state, next_actions):
        target = reward + self.gamma * max((self.q[next_state, a] for a in next_actions), default=0)
        self.q[state, action] += 0.5 * (target - self.q[state, action])


class ReverseTD:
    """A TD learner that updates in reverse at the end of an episode, without `select_action`."""

    def __init__(self):
        self.v, self.steps = defaultdict(float), []

    def update(self, state, action, reward, next_state, next_actions):
        self.steps.append((state, reward, next_state))

    def end_episode(self):
        while self.steps:
            state, reward, next_state = self.steps.pop()
            self.v[state] = reward + 0.5 * self.v[next_state]


@pytest.mark.parametrize("name", ["student", "inventory"])
def test_user_defined_learner_matches_built_in_one_on_recorded_episodes(example, name):
    episodes = mdpl.simulate(example(name), episodes=20)
    user_result, built_in_result = mdpl.learn(
        example(name), [QLearner(), "q-learning"], given=episodes, alpha=0.5
    )
    assert user_result.method == "QLearner"
    assert user_result.q == pytest.approx(built_in_result.q)
    assert user_result.rms_error == pytest.approx(built_in_result.rms_error)


def test_each_run_has_a_seeded_copy_of_the_learner(example, scheduler):
    prototype, options = QLearner(), {"episodes": 40, "runs": 3}
    learned = mdpl.learn(example("student"), prototype, **options)
    repeated_result = mdpl.learn(example("student"), prototype, scheduler=scheduler, **options)
    assert learned.returns.tolist() == repeated_result.returns.tolist() and not prototype.q
    assert learned.curves["episode", "return"].margin.any()
    assert "QLearner, γ = 1: 40 episodes" in learned.report()


def test_learn_and_steps_include_end_of_episode_updates():
    model = mdpl.loads(CHAIN_MODEL)
    learned = mdpl.learn(model, ReverseTD(), episodes=1)
    assert (learned.value("A"), learned.value("B"), learned.rms_error[-1]) == (4, 8, 0)
    frames = mdpl.steps(model, ReverseTD(), at=[1, 2]).frames
    assert [frame.update.new_value for frame in frames] == [8, 4]


def test_learner_receives_state_names_of_current_model():
    text = "gamma 1\nstart s(0)\nstate s(i in 0..size)\nterminal if i == size\n-> s(i + 1) reward 1"
    model = mdpl.loads(f"const size in 1..9\n{text}")
    user_result, built_in_result = mdpl.learn(
        model, [QLearner(), "q-learning"], alpha=0.5, episodes=5, runs=6
    )
    assert user_result.rms_error == pytest.approx(built_in_result.rms_error)
    # Q(s(0)) is 1/2 after the first episode, and then 1/2 + (1 + 0 − 1/2) / 2.
    model = mdpl.loads(f"const size = 1\n{text}")
    assert mdpl.learn(model, QLearner(), episodes=2, change="1:size=2").values.tolist() == [
        0.75,
        0.5,
        0,
    ]


def test_invalid_learners_are_rejected(example):
    learner = QLearner()
    learner.select_action = lambda state, actions: "fly"
    for method, message in (QLearner, "an instance"), (3, "or a learner"), (learner, "'fly'"):
        with pytest.raises(mdpl.OptionError, match=message):
            mdpl.learn(example("student"), method, episodes=1)
    with pytest.raises(mdpl.OptionError, match="alpha= is not an option of the method QLearner"):
        mdpl.learn(example("student"), QLearner(), alpha=0.1)
