from itertools import pairwise

import numpy as np
import pytest

import mdpl
from mdpl.learning.registry import LEARNERS
from mdpl.reports.updates import format_update
from tests.learning.traces import trace_method


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("by", ["update", "episode"])
def test_last_frame_matches_learn(example, method, by):
    *_, last_frame = trace_method(example("student"), method, by=by, episodes=8, seed=3)
    learning_result = mdpl.learn(example("student"), method, episodes=8, seed=3)
    assert np.array_equal(
        last_frame.values,
        learning_result.values if learning_result.bias is None else learning_result.bias,
    )


@pytest.mark.parametrize("method", LEARNERS)
def test_update_fields_satisfy_update_rule(example, method):
    learner = LEARNERS[method]
    gamma = None if learner.is_average else 0.9
    first_frame, *frames = trace_method(example("student"), method, episodes=4, gamma=gamma)
    assert first_frame.update is None
    assert [frame.step for frame in frames] == list(range(1, len(frames) + 1))
    for frame in frames:
        update = frame.update
        assert update.new_value == pytest.approx(
            update.old_value + update.step_size * (update.target - update.old_value)
        )
        assert learner.rule or (update.bootstrap_value is None) == method.startswith("mc")
        if update.bootstrap_value is not None:
            assert update.target == pytest.approx(update.reward + 0.9 * update.bootstrap_value)
        assert update.time < 0 or (update.state, update.next_state) in pairwise(frame.path)
        assert format_update(frame)[-2].startswith(("V(", "Q(", "Q₁(", "H("))


def test_selected_frames_match_full_trace(example):
    for by in ("update", "episode"):
        all_frames = list(trace_method(example("student"), "sarsa", by=by, episodes=20))
        selected_frames = list(
            trace_method(example("student"), "sarsa", by=by, episodes=20, at=[2, 17])
        )
        assert [frame.step for frame in selected_frames] == [2, 17]
        for frame in selected_frames:
            assert np.array_equal(frame.q, all_frames[frame.step].q)
            assert frame.path == all_frames[frame.step].path


def test_q_learning_propagates_values_backward_from_goal(example):
    model = example("robot_grid")
    frames = list(trace_method(model, "q-learning", by="episode", alpha=1, epsilon=1, episodes=60))
    assert sorted(frames[1].q)[-2:] == [0, 100]
    assert all(
        (next_frame.q >= previous_frame.q).all() for previous_frame, next_frame in pairwise(frames)
    )

    def find_first_step(value):
        return next(frame.step for frame in frames if np.isclose(frame.q, value).any())

    assert (
        find_first_step(100) < find_first_step(90) <= find_first_step(81) <= find_first_step(72.9)
    )
    assert frames[-1].values.tolist() == [90, 100, 0, 81, 90, 100]
    assert frames[-1].action_values("cell(0, 0)") == {"right": 90, "down": pytest.approx(72.9)}


def test_updates_report_costs_when_minimizing():
    model = mdpl.loads("gamma 1\nreport cost\nterminal end\nstate S\naction go -> end cost 3")
    update = list(trace_method(model, "q-learning", alpha=0.5, initial=1, episodes=1))[1].update
    assert (update.old_value, update.reward, update.target, update.new_value) == (1, 3, 3, 2)
    assert update.bootstrap_symbol.startswith("min")


def test_frame_shows_updated_stage(example):
    frames = list(trace_method(example("inventory"), "q-learning", episodes=1))[1:]
    assert [frame.caption[-7:] for frame in frames] == ["stage 0", "stage 1", "stage 2"]
    assert all(frame.q[frame.update.choice] == frame.update.new_value for frame in frames)


def test_double_q_update_names_table_and_mean():
    model = mdpl.loads("gamma 1\nterminal end\nstate S\naction go -> end reward 4")
    _, frame = trace_method(model, "double-q-learning", alpha=0.5, episodes=1)
    assert format_update(frame)[-1] == "Q₁(S, go) ← 0 + 0.5 × [4 + 1 × 0 − 0] = 2, so Q = 1"
