"""`sweep` locates every policy change, or reports the uncertified intervals."""

import itertools
import json
import math

import numpy as np
import pytest

import mdpl

# `later` is better where γ (1.04 − γ) > threshold.
NARROW_MODEL = """const threshold = 0.2703
gamma 0.5
start s
terminal end
state s
  action now -> end reward threshold
  action later -> t
state t
  -> u reward 1.04
state u
  -> end reward -1
"""


def load_two_action_model(first_reward, second_reward):
    return mdpl.loads(
        "const x = 1\nconst y = 0\nconst prize = [1, 2, 3, 4, 5]\ngamma 1\nstart s\nterminal end\n"
        f"state s\n action a -> end reward {first_reward}\n action b -> end reward {second_reward}"
    )


def get_breakpoints(sweep):
    return [float(change.at) for change in sweep.changes]


@pytest.mark.parametrize("horizon", [None, 5])
@pytest.mark.parametrize(("threshold", "radius"), [("0.2703", 0.01), ("0.27039996", 0.0002)])
def test_sweep_finds_policy_that_is_optimal_only_between_two_points(horizon, threshold, radius):
    model = mdpl.loads(NARROW_MODEL, {"threshold": threshold})
    sweep = mdpl.sweep(model, "gamma=0..1", horizon=horizon)
    assert get_breakpoints(sweep) == pytest.approx([0.52 - radius, 0.52 + radius], abs=1e-6)
    assert sweep.uncertified == ()


@pytest.mark.parametrize("options", [{}, {"gamma": 0.9}, {"horizon": 3}])
def test_sweep_certifies_polynomial_reward(options):
    model = load_two_action_model("(x - 0.511) * (x - 0.512) * (x + 1)", "0")
    sweep = mdpl.sweep(model, "x=0..1", **options)
    assert get_breakpoints(sweep) == pytest.approx([0.511, 0.512], abs=1e-6)
    assert sweep.uncertified == ()


def test_sweep_bisects_action_gap_and_reports_uncertified_interval():
    sweep = mdpl.sweep(load_two_action_model("abs(x - 0.52)", "0.001"), "x=0..1")
    assert get_breakpoints(sweep) == pytest.approx([0.519, 0.521], abs=1e-6)
    assert json.loads(sweep.report("json"))["uncertified"] == [{"low": 0, "high": 1}]
    assert "Not certified: changes may be missing for x from 0 to 1." in sweep.report()


def test_sweep_matches_states_by_name():
    model = mdpl.loads(
        "const low = 0\ngamma 1\nterminal end\nstate s(n in low..low + 3)\n"
        " action keep -> end reward 2.5 + (low >= 2)\n action sell -> end reward n"
    )
    [change] = mdpl.sweep(model, "low=0,1,2").changes
    assert (change.low, change.high, change.switches) == (1, 2, (("s(3)", "sell", "keep"),))


@pytest.mark.parametrize("over", ["x=0..4", "x=0,4"])
def test_sweep_uses_integers_for_guarded_index(over):
    sweep = mdpl.sweep(load_two_action_model("2.5", "prize[x] if x >= 1 else 0"), over)
    assert all(point.start_value == max(2.5, point.setting + 1) for point in sweep.points)
    assert [(change.low, change.high) for change in sweep.changes] == [(1, 2)]


def test_sweep_solves_every_integer_between_points():
    sweep = mdpl.sweep(
        load_two_action_model("2.5", "len(0..x) if x == 37 else len(0..x) * 0"), "x=0..60"
    )
    assert [(change.low, change.high) for change in sweep.changes] == [(36, 37), (37, 38)]


@pytest.mark.parametrize("sign", [1, -1])
def test_sweep_finds_change_to_zero_reward_cycle(sign):
    model = mdpl.loads(
        "const x = 1\ngamma 1\nterminal end\nstate s\n"
        f" action wait -> s\n action exit -> end reward {sign} * x"
    )
    [change] = mdpl.sweep(model, "x=-1..1").changes
    assert float(change.at) == pytest.approx(0, abs=1e-5)
    assert change.switches == (("s", *["wait", "exit"][::sign]),)


def test_sweep_over_two_parameters_gives_policy_map():
    sweep = mdpl.sweep(load_two_action_model("x", "y"), {"x": [0, 1, 3], "y": "0.5,2"})
    assert [point.start_value for point in sweep.points] == [0.5, 2, 1, 2, 3, 3]
    assert sweep.policy_numbers == (1, 1, 2, 1, 2, 2)
    assert "Policy map" in sweep.report()
    assert list(sweep.records()[0])[:2] == ["x", "y"]
    with pytest.raises(mdpl.OptionError, match="gives `x` more than once"):
        mdpl.sweep(load_two_action_model("x", "y"), ["x=0,1", "x=2,3"])


def test_sweep_evaluates_given_policy():
    sweep = mdpl.sweep(load_two_action_model("x", "1"), "x=0,3", policy={"s": "a"}, epsilon=0.5)
    assert [point.start_value for point in sweep.points] == [0.25, 2.5]
    assert sweep.changes == ()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{"gamma": 0.9}, {"average": True}])
def test_sweep_agrees_with_policy_enumeration(seed, options):
    # Each action has two draws with success probability x, so probabilities are quadratic.
    rng, state_count = np.random.default_rng(seed), 4
    successors = rng.integers(state_count, size=(state_count, 2, 3))
    rewards = rng.integers(9, size=(state_count, 2))
    model = mdpl.loads(
        f"const x = 0.5\nconst next = {successors.tolist()}\nconst r = {rewards.tolist()}\n"
        f"state s(i in 0..{state_count - 1})\n action a(j in 0..1)\n  draw k ~ binomial(2, x)\n"
        "  reward r[i][j] + i / 17 + j / 7\n  0.9 -> s(next[i][j][k])\n  0.1 -> s(0)"
    )
    sweep = mdpl.sweep(model, "x=0..1", points=2, **options)

    x, states = np.linspace(0.0005, 0.9995, 1000), np.arange(state_count)
    weights = np.stack([(1 - x) ** 2, 2 * x * (1 - x), x**2], axis=1)
    transitions = 0.9 * np.einsum("xk,sakt->xsat", weights, np.eye(state_count)[successors])
    transitions[..., 0] += 0.1
    rewards = rewards + states[:, None] / 17 + np.arange(2) / 7
    # The reset to s(0) makes the average criterion equivalent to a discount factor of 0.9.
    if "average" in options:
        transitions[..., 0] -= 0.1
    matrices = np.eye(state_count)[:, None] - options.get("gamma", 1) * transitions
    value_sums = [
        np.linalg.solve(matrices[:, states, policy], rewards[states, policy]).sum(axis=1)
        for policy in map(list, itertools.product(range(2), repeat=state_count))
    ]
    expected = x[1:][np.diff(np.argmax(value_sums, axis=0)) != 0] - 0.0005
    assert get_breakpoints(sweep) == pytest.approx(expected, abs=0.001)
    assert sweep.uncertified == ()


@pytest.mark.parametrize("objective", ["gamma 1", "gamma 0.9"])
def test_sweep_finds_change_despite_large_value_of_other_state(objective):
    model = mdpl.loads(
        f"const x = 0\n{objective}\nterminal end\nstate large\n-> end reward 1e4\n"
        "state s\naction a -> end\naction b -> end reward (x - 0.612) * (0.613 - x)"
    )
    assert get_breakpoints(mdpl.sweep(model, "x=0..1")) == pytest.approx([0.612, 0.613], abs=1e-4)


def test_sweep_finds_change_despite_later_stage_loss_of_other_state():
    # Only with one stage left does `large` change its action, at x = 0.61, for at most 1e-6.
    model = mdpl.loads(
        "const x = 0\nhorizon 2\nterminal end\nstate large\naction a -> bonus reward 1e4\n"
        "action b -> end reward 1e4 + 2e-6 * (x - 0.61)\nstate bonus\n-> end reward 1\n"
        "state s\naction a -> end\naction b -> end reward (x - 0.612) * (0.613 - x) / 100"
    )
    sweep = mdpl.sweep(model, "x=0..1")
    assert get_breakpoints(sweep) == pytest.approx([0.612, 0.613], abs=1e-4)
    assert sweep.uncertified == ()


@pytest.mark.parametrize(
    ("reward", "radius"),
    [
        ("2 if abs(x - 0.523) < 0.01 else 0", 0.01),
        ("1.01 * exp(-((x - 0.523) / 0.004)**2)", 0.004 * math.sqrt(math.log(1.01))),
        ("1.0001 * exp(-((x - 0.523) / 0.03)**2)", 0.03 * math.sqrt(math.log(1.0001))),
        ("1.01 - sqrt(abs(x - 0.523))", 1e-4),
    ],
)
def test_sweep_finds_narrow_change_of_nonconvex_gap(reward, radius):
    sweep = mdpl.sweep(load_two_action_model("1", reward), "x=0..1")
    assert get_breakpoints(sweep) == pytest.approx([0.523 - radius, 0.523 + radius], abs=1e-5)


# `b` reaches `win` with probability x (1 - x), which exceeds that of `a` within 1e-3 of 0.5.
TWO_STEP_MODEL = """const x = 0.5
start s
state s
  action a
    0.249999 -> win
    0.750001 -> lose
  action b
    x -> t
    1 - x -> lose
state t
  1 - x -> win
  x -> lose
state win
  -> win reward 1
state lose
  -> lose
"""


@pytest.mark.parametrize("options", [{}, {"horizon": 3}, {"minimize": True}])
def test_sweep_certifies_reachability_probability(options):
    sweep = mdpl.sweep(mdpl.loads(TWO_STEP_MODEL), "x=0.03..1", reach="win", **options)
    assert get_breakpoints(sweep) == pytest.approx([0.499, 0.501], abs=1e-5)
    assert sweep.uncertified == ()


def test_sweep_finds_change_from_gain_gap():
    sweep = mdpl.sweep(mdpl.loads(TWO_STEP_MODEL), "x=0.03..1", average=True)
    assert get_breakpoints(sweep) == pytest.approx([0.499, 0.501], abs=1e-5)
