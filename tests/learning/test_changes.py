"""Learning with the option `change`, which replaces model constants during a run."""

import math

import numpy as np
import pytest

import mdpl
from mdpl.learning.registry import LEARNERS
from mdpl.support import jit

CHAIN_TEXT = """
const prize = 1
const size = 1
gamma 1
start s(0)
terminal end
state s(i in 0..size)
  action go if i < size -> s(i + 1)
  action go if i == size -> end reward prize
"""
# With `extra`, every index of a state or choice is shifted, but the episodes are the same.
SHIFTED_TEXT = """
const extra = false
gamma 0.9
start s(1)
terminal end
state unreachable(i in 0..2) if extra or i == 2
  action wait(k in 0..i) if extra or k == 0 -> end
state s(i in 0..2)
  action left
    0.7 -> s(max(i - 1, 0)) reward 1 - i
    0.3 -> end reward i
  action right
    0.8 -> s((i + 1) % 3) reward i - 1.5
    0.2 -> end
"""
DOOR_TEXT = """
const door = false
gamma 1
start hall
terminal garden
state hall
  action stairs -> garden reward 1
  action enter if door -> room(1)
state room(i in 1..1) if door
  -> garden reward 5
"""


@pytest.fixture(autouse=True)
def disable_compilation(monkeypatch):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", math.inf)


@pytest.mark.parametrize("method", ["q-learning", "rtdp"])
def test_change_applies_after_its_step(method):
    # An episode has two steps, and the second has the reward. Step 6 ends the third episode.
    change = ["5:prize=7", "9:prize=-2"]
    learned = mdpl.learn(mdpl.loads(CHAIN_TEXT), method, alpha=1, episodes=6, change=change)
    assert learned.returns.tolist() == [1, 1, 7, 7, -2, -2]
    assert learned.rms_error == pytest.approx(np.array([1, 0, 6, 0, 9, 0]) / 2**0.5)
    assert learned.reference_return == -2
    time_steps, rewards, _ = learned.curves["step", "cumulative-reward"]
    assert time_steps.tolist() == list(range(1, 13))
    assert rewards.tolist() == [0, 1, 1, 2, 2, 9, 9, 16, 16, 14, 14, 12]


def test_steps_applies_model_change():
    options = {"change": {2: {"prize": 7}}, "at": [2, 4]}
    frames = mdpl.steps(mdpl.loads(CHAIN_TEXT), "td", **options).frames
    assert [(frame.update.reward, frame.rewards[-1]) for frame in frames] == [(1, 1), (7, 7)]


def test_run_ending_before_change_reports_final_model():
    learned = mdpl.learn(mdpl.loads(CHAIN_TEXT), alpha=1, episodes=1, change="3:size=2")
    assert [learned.value(f"s({i})") for i in range(3)] == [0, 1, 0]
    assert "ended before the change at step 3" in learned.notes[0].message


@pytest.mark.parametrize(
    "method",
    # These three visit every choice, or queue them in index order.
    sorted(LEARNERS.keys() - {"mc-exploring-starts", "uniform-sweeping", "prioritized-sweeping"}),
)
def test_results_are_invariant_under_index_shift(method):
    model, options = mdpl.loads(SHIFTED_TEXT), {"episodes": 12, "max_steps": 20}
    options |= {"planning_steps": 0} if "dyna" in method else {}
    options |= {"epsilon": 0.5} if "q-learning" in method else {}  # novelty uses the state count
    options |= {"improve_every": 1} if method == "td-policy-iteration" else {}
    expected = mdpl.learn(model, method, **options)
    steps = np.cumsum(expected.steps).astype(int)
    change = [f"{steps[3]}:extra=true", f"{steps[7]}:extra=false"]
    actual = mdpl.learn(model, method, change=change, **options)
    assert actual.q == pytest.approx(expected.q) and actual.values == pytest.approx(expected.values)
    assert actual.returns.tolist() == expected.returns.tolist()


@pytest.mark.parametrize("method", ["dyna-q", "prioritized-sweeping"])
def test_planning_uses_outcomes_from_before_the_change(method):
    # Only the first episode visits s(0). Planning propagates the later prize to it.
    text = CHAIN_TEXT.replace("start s(0)", "const first = 0\nstart s(first)")
    text += "state unreachable(i in 0..first)\n-> end"
    options = {"alpha": 1, "planning_steps": 20, "change": {2: {"first": 1, "prize": 7}}}
    assert mdpl.learn(mdpl.loads(text), method, episodes=2, **options).value("s(0)") == 7


@pytest.mark.parametrize("horizon", [None, 3])
def test_new_state_and_action_start_from_initial_estimates(horizon):
    options = {"alpha": 1, "epsilon": 0, "initial": 9, "change": "1:door=true", "horizon": horizon}
    learned = mdpl.learn(mdpl.loads(DOOR_TEXT), episodes=3, **options)
    assert learned.returns.tolist() == [1, 5, 5]
    assert learned.action_values("hall") == {"stairs": 1, "enter": 5}
    assert learned.is_optimal and learned.optimal_return == 5


def test_episode_is_truncated_if_its_state_is_removed():
    model = mdpl.loads(DOOR_TEXT, {"door": True})
    options = {"alpha": 1, "epsilon": 0, "initial": 9, "change": "1:door=false"}
    learned = mdpl.learn(model, "rtdp", episodes=2, **options)
    assert (learned.returns.tolist(), learned.steps.tolist()) == ([0, 1], [1, 1])
    assert not learned.notes


@pytest.mark.parametrize(("method", "steps"), [("sarsa", [4, 4]), ("mc", [1, 4])])
def test_episode_continues_unless_updates_are_pending(method, steps):
    learned = mdpl.learn(mdpl.loads(CHAIN_TEXT), method, episodes=2, change="1:size=3")
    assert learned.steps.tolist() == steps


def test_steps_rejects_frames_spanning_state_space_change():
    model, options = mdpl.loads(CHAIN_TEXT), {"change": "1:size=2", "alpha": 1}
    [frame] = mdpl.steps(model, "td", at=[3], **options).frames
    assert frame.value("s(2)") == 1 and frame.rewards == (0, 1)
    with pytest.raises(mdpl.OptionError, match="replaces states or actions at time step 1"):
        mdpl.steps(model, "td", at=[1, 3], **options)


def test_batch_td_rejects_new_states():
    with pytest.raises(mdpl.OptionError, match="batch= does not support a change= of the states"):
        mdpl.learn(mdpl.loads(CHAIN_TEXT), "td", batch=True, episodes=1, change="1:size=2")
