from collections import Counter

import networkx
import numpy as np
import pytest

import mdpl
from mdpl.learning import replay

THREE_OUTCOME_MODEL = """
gamma 1
start S
terminal end
state S
  1/3 -> S reward -1
  1/3 -> S reward -100
  1/3 -> end reward -1
"""


def test_simulate_samples_per_outcome_rewards():
    simulation = mdpl.simulate(mdpl.loads(THREE_OUTCOME_MODEL), episodes=1000)
    assert {step.reward for episode in simulation for step in episode} == {-1, -100}
    assert simulation.exact_value == pytest.approx(-102)
    assert simulation.interval[0] < -102 < simulation.interval[1]


@pytest.mark.parametrize("seed", range(3))
def test_simulate_frequencies_match_probabilities(seed):
    rng, graph, expected = np.random.default_rng(seed), networkx.MultiDiGraph(gamma=0.5), {}
    for state, start in enumerate(rng.dirichlet(np.ones(3))):
        graph.add_node(state, start=start)
        for action in "ab":
            for reward, probability in enumerate(rng.dirichlet(np.ones(rng.integers(1, 7)))):
                graph.add_edge(state, "end", action=action, probability=probability, reward=reward)
                expected[str(state), action, reward, "end"] = start * probability / 2
    count = 30_000
    observed_counts = Counter(
        step for (step,) in mdpl.simulate(mdpl.from_graph(graph), episodes=count)
    )
    assert set(observed_counts) <= set(expected)
    for step, probability in expected.items():
        assert (
            abs(observed_counts[step] - count * probability)
            < 1 + 4.5 * (count * probability * (1 - probability)) ** 0.5
        )


def test_simulate_follows_epsilon_soft_policy(example):
    def measure_submit_frequency(**options):
        simulation = mdpl.simulate(example("student"), "hasty", episodes=5000, **options)
        actions = [
            step.action for episode in simulation for step in episode if step.state == "group"
        ]
        return actions.count("submit") / len(actions)

    assert measure_submit_frequency() == pytest.approx(0.75, abs=0.02)
    assert measure_submit_frequency(epsilon=0.4) == pytest.approx(0.6 * 0.75 + 0.2, abs=0.02)


def test_returns_equal_discounted_reward_sums(example, monkeypatch):
    monkeypatch.setattr(replay, "CHUNK_STEPS", 8)
    simulation = mdpl.simulate(example("student"), gamma=0.9, episodes=30)
    for episode, discounted_sum in zip(simulation, simulation.returns, strict=True):
        assert discounted_sum == pytest.approx(
            sum(0.9**t * step.reward for t, step in enumerate(episode))
        )
        assert (episode[0].state, episode[-1].next_state) == ("home", "done")
        assert [step.state for step in episode[1:]] == [step.next_state for step in episode[:-1]]


def test_interval_uses_student_t_distribution(example):
    simulation = mdpl.simulate(example("student"), episodes=5)
    margin = 2.776 * simulation.returns.std(ddof=1) / 5**0.5
    assert simulation.interval == pytest.approx(
        (simulation.mean - margin, simulation.mean + margin), 1e-3
    )
    assert mdpl.simulate(example("student"), episodes=1).interval is None


def test_simulate_truncates_when_discount_is_negligible():
    model = mdpl.loads("gamma 0.9\nstate S\naction stay -> S reward 1")
    complete_simulation, truncated_simulation = (
        mdpl.simulate(model, episodes=2, max_steps=steps) for steps in (None, 10)
    )
    assert complete_simulation.mean == pytest.approx(10, abs=1e-5) and not complete_simulation.notes
    assert (
        truncated_simulation.mean == pytest.approx(10 * (1 - 0.9**10))
        and truncated_simulation.truncated.all()
    )
    assert "omit rewards" in truncated_simulation.notes[0].message


def test_simulate_supports_terminal_initial_state():
    model = mdpl.loads(
        "gamma 1\nterminal end\nstart\n1/2 -> end\n1/2 -> S\nstate S\n-> end reward 2"
    )
    simulation = mdpl.simulate(model, episodes=200)
    assert [2 * len(episode) for episode in simulation] == simulation.returns.tolist()
    assert simulation.exact_value == pytest.approx(1) and 0.8 < simulation.mean < 1.2


def test_simulate_follows_non_stationary_policy(example):
    simulation = mdpl.simulate(example("inventory"), "optimal", episodes=2000)
    assert simulation.exact_value == pytest.approx(np.mean([4.1875, 8.0625, 12.125, 14.1875]))
    assert simulation.interval[0] < simulation.exact_value < simulation.interval[1]
    orders = {
        (t, s.action) for steps in simulation for t, s in enumerate(steps) if s.state == "stock(0)"
    }
    assert orders == {(0, "order(3)"), (1, "order(2)"), (2, "order(0)")}  # Puterman, section 4.6.1


def test_simulate_reports_mean_reward_per_step(example):
    simulation = mdpl.simulate(example("inventory"), "optimal", average=True, episodes=20)
    assert simulation.exact_value == pytest.approx(97 / 44)
    assert simulation.mean == pytest.approx(97 / 44, abs=0.1)
