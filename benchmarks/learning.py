"""Times the learners against Python loops, and checks default Q-learning on generated models."""

import math
import random
from collections.abc import Iterator

import gymnasium
import numpy as np

import mdpl
from benchmarks import learning_baselines as baselines
from benchmarks.harness import (
    EXAMPLES,
    MDPL,
    TableRow,
    format_speedup,
    print_table,
    time_call,
    time_process,
)
from benchmarks.learning_models import generate_model
from mdpl.learning.registry import LEARNERS

ALPHA, EPSILON, EPISODE_COUNT = 0.5, 0.1, 500
RUN_COUNT, BASELINE_RUN_COUNT = 2_000, 5
CLIFF_PATH = EXAMPLES / "cliff.mdp"
TESTBED_PATH = EXAMPLES.parent / "docs" / "textbook" / "testbed.mdp"
GENERATED_SEEDS = range(1000, 1300)
LEARNER_FLAGS = ("--alpha", ALPHA, "--epsilon", EPSILON)


def learn_with_numpy(seed: int) -> list[float]:
    """Run textbook Q-learning with a NumPy table, and return each episode's return."""
    env, rng = gymnasium.make("CliffWalking-v1"), np.random.default_rng(seed)
    q, returns = np.zeros((env.observation_space.n, env.action_space.n)), []
    for _ in range(EPISODE_COUNT):
        (state, _), episode_return, is_terminated = env.reset(), 0.0, False
        while not is_terminated:
            is_exploring = rng.random() < EPSILON
            action = rng.choice(np.flatnonzero(is_exploring | (q[state] == q[state].max())))
            next_state, reward, is_terminated, _, _ = env.step(action)
            td_target = reward + (0 if is_terminated else q[next_state].max())
            q[state, action] += ALPHA * (td_target - q[state, action])
            state, episode_return = next_state, episode_return + reward
        returns.append(episode_return)
    return returns


def learn_with_lists(seed: int) -> list[float]:
    """Run `learn_with_numpy`'s algorithm on lists, which are faster than small NumPy arrays."""
    env, rng = gymnasium.make("CliffWalking-v1"), random.Random(seed)
    q = [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]
    returns = []
    for _ in range(EPISODE_COUNT):
        (state, _), episode_return, is_terminated = env.reset(), 0.0, False
        while not is_terminated:
            max_q = max(q[state])
            is_exploring = rng.random() < EPSILON
            action = rng.choice([a for a, x in enumerate(q[state]) if is_exploring or x == max_q])
            next_state, reward, is_terminated, _, _ = env.step(action)
            td_target = reward + (0 if is_terminated else max(q[next_state]))
            q[state][action] += ALPHA * (td_target - q[state][action])
            state, episode_return = next_state, episode_return + reward
        returns.append(episode_return)
    return returns


def compare_with_gymnasium() -> Iterator[TableRow]:
    """Yield table rows with the time per Q-learning run of two Gymnasium loops and of mdpl.

    The time of mdpl includes computing RMS errors and evaluating each greedy policy.
    """
    baseline_seconds = []
    for name, learner in {"NumPy table": learn_with_numpy, "lists": learn_with_lists}.items():
        baseline = time_call(
            lambda f=learner: list(map(f, range(BASELINE_RUN_COUNT))), repeat_count=2
        )
        baseline_seconds.append(seconds := baseline.seconds / BASELINE_RUN_COUNT)
        mean_return = float(np.mean(np.array(baseline.output)[:, -100:]))
        title = f"Python over Gymnasium, {name}"
        yield [title, BASELINE_RUN_COUNT, 1000 * seconds, mean_return, "", ""]

    model = mdpl.load(CLIFF_PATH)
    options = {"alpha": ALPHA, "epsilon": EPSILON, "episodes": EPISODE_COUNT, "runs": RUN_COUNT}
    call_measurement = time_call(lambda: mdpl.learn(model, "q-learning", **options))
    mean_return = float(call_measurement.output.returns[-100:].mean())
    flags = (*LEARNER_FLAGS, "--episodes", EPISODE_COUNT, "--runs", RUN_COUNT)
    process = time_process(*MDPL, "learn", CLIFF_PATH, *flags, repeat_count=2)
    for title, measurement in {
        "mdpl.learn": call_measurement,
        "mdpl learn, whole process": process,
    }.items():
        seconds = measurement.seconds / RUN_COUNT
        speedups = [format_speedup(each, seconds) for each in baseline_seconds]
        yield [title, RUN_COUNT, 1000 * seconds, mean_return, *speedups]


def compare_learner(method: str) -> TableRow:
    """Return a row with the step time of `method` on CliffWalking, in Python and in mdpl."""
    gym_env = gymnasium.make("CliffWalking-v1")
    transitions = gym_env.unwrapped.P
    env = baselines.TableEnvironment(transitions, gym_env.reset()[0])
    call_measurement = time_call(
        lambda: baselines.BaselineLearner(transitions, 0).run_episodes(env, method, EPISODE_COUNT)
    )
    baseline_seconds = call_measurement.seconds / call_measurement.output
    learner = LEARNERS[method]
    rates = {"alpha": baselines.ALPHA, "beta": baselines.BETA, "epsilon": baselines.EPSILON}
    names = {*learner.defaults, *["epsilon"] * ("explore" in learner.defaults)}
    options = {name: rate for name, rate in rates.items() if name in names}
    options |= {"episodes": EPISODE_COUNT, "max_steps": baselines.MAX_STEPS, "runs": 500}
    if not learner.is_average:
        options["gamma"] = baselines.GAMMA
    model = mdpl.load(CLIFF_PATH)
    call_measurement = time_call(lambda: mdpl.learn(model, method, **options))
    seconds = call_measurement.seconds / (call_measurement.output.steps.sum() * options["runs"])
    return [
        method,
        1e9 * baseline_seconds,
        1e9 * seconds,
        format_speedup(baseline_seconds, seconds),
    ]


def measure_traces() -> Iterator[TableRow]:
    """Yield the time per step of TD(λ) on rings, where each step adds an eligibility trace."""
    for state_count in (10**3, 10**5):
        text = (
            f"gamma 0.9\nstart s(1)\nstate s(i in 1..{state_count})\n"
            f"-> s(i % {state_count} + 1) reward 1"
        )
        model = mdpl.loads(text)
        call_measurement = time_call(
            lambda m=model: mdpl.learn(m, "td-lambda", episodes=1, max_steps=10**6)
        )
        yield [state_count, 1000 * call_measurement.seconds]


def measure_testbed() -> Iterator[TableRow]:
    flags = ("--episodes", 1000, "--runs", 2000, "--alpha", "1/n", "--epsilon", "0,0.01,0.1")
    yield [time_process(*MDPL, "learn", TESTBED_PATH, *flags, repeat_count=2).seconds]


def check_default_q_learning() -> Iterator[TableRow]:
    models = map(generate_model, GENERATED_SEEDS)
    optimal_count = sum(
        math.isclose(mdpl.learn(model).greedy_start_value, optimum, rel_tol=1e-6, abs_tol=1e-12)
        for model, optimum in models
    )
    yield [len(GENERATED_SEEDS), optimal_count]


def measure_memory() -> Iterator[TableRow]:
    for max_steps in (10**4, 10**5, 10**6):
        command = ("learn", EXAMPLES / "portals.mdp", "--episodes", 100, "--max-steps", max_steps)
        measurement = time_process(*MDPL, *command, *LEARNER_FLAGS)
        yield [100 * max_steps, measurement.seconds, measurement.megabytes]


def main() -> None:
    title = f"Q-learning on the cliff, {EPISODE_COUNT} episodes per run"
    header = ["learner", "runs", "ms per run", "return, last 100 episodes", "vs NumPy", "vs lists"]
    print_table(title, header, compare_with_gymnasium())
    header = ["learner", "Python (ns per step)", "mdpl (ns per step)", "ratio"]
    print_table("Every learner on the cliff", header, map(compare_learner, LEARNERS))
    print_table("TD(λ) by table size", ["states", "ns per step"], measure_traces())
    print_table("The 10-armed testbed", ["seconds"], measure_testbed())
    print_table("Default Q-learning", ["models", "optimal"], check_default_q_learning())
    print_table("Memory by step count", ["steps", "seconds", "MB"], measure_memory())
