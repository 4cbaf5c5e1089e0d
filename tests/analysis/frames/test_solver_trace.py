from fractions import Fraction
from itertools import islice

import numpy as np
import pytest

import mdpl
from mdpl.analysis.frames.solver_trace import TRACEABLE_METHODS, build_solver_frame, iterate_solver

TWO_STATE_MODEL = mdpl.loads("""
gamma 1/2
state a
  action stay -> a reward 4
state b
  action stay -> b reward 1
  action back -> a
""")


def collect_frames(model, method, frame_count=100, **options):
    objective = model.default_objective.resolve()
    iterates = islice(iterate_solver(model, method, objective, **options), frame_count)
    return [build_solver_frame(model, method, objective, iterate) for iterate in iterates]


def test_policy_evaluation_matches_sutton_and_barto_gridworld(example):
    sweeps = collect_frames(example("small_gridworld"), "policy-evaluation", 11)
    assert sweeps[1].values.tolist() == [0, *[-1] * 14, 0]
    assert sweeps[2].values[:4].tolist() == [0, -1.75, -2, -2]
    assert sweeps[3].values[:8].round(1).tolist() == [0, -2.4, -2.9, -3, -2.4, -2.9, -3, -2.9]
    assert sweeps[10].values[:8].round(1).tolist() == [0, -6.1, -8.4, -9, -6.1, -7.7, -8.4, -8.4]
    optimal_mask = mdpl.solve(example("small_gridworld")).greedy
    assert [optimal_mask[sweep.greedy].all() for sweep in sweeps[2:4]] == [False, True]


@pytest.mark.parametrize("model", [TWO_STATE_MODEL, TWO_STATE_MODEL.exact])
@pytest.mark.parametrize(
    ("method", "options", "values"),
    [
        ("value-iteration", {}, [[0, 0], [4, 1], [6, 2]]),
        ("value-iteration", {"initial_values": np.array([2, 10])}, [[2, 10], [5, 6], [6.5, 4]]),
        ("gauss-seidel", {}, [[0, 0], [4, 2], [6, 3]]),  # b uses the updated value of a
        ("modified-policy-iteration", {"sweeps": 2}, [[0, 0], [6, 1.5], [7.5, 3.5]]),
        ("policy-iteration", {"policy": np.array([1, 1, 0])}, [[8, 2], [8, 2], [8, 4]]),
    ],
)
def test_iterates_match_manual_calculation(model, method, options, values):
    frames = collect_frames(model, method, 3, **options)
    assert [frame.values.tolist() for frame in frames] == values
    assert isinstance(frames[-1].values[0], Fraction) == model.tensors.is_exact


def test_policy_iteration_improves_car_rental_four_times(example):
    model = example("car_rental")
    frames = collect_frames(model, "policy-iteration", policy=model.policies["never_move"])
    assert sum("improve" in frame.caption for frame in frames) == 4


def test_policy_iteration_converges_from_improper_policy(example):
    model = example("small_gridworld")
    up_mask = np.array(
        [model.get_action_name(choice) == "up" for choice in range(model.tensors.choice_count)]
    )
    frames = collect_frames(model, "policy-iteration", policy=up_mask.astype(float))
    assert np.isinf(frames[0].values).any()
    assert frames[-1].values == pytest.approx(mdpl.solve(model).values)


def test_trace_ends_at_horizon_or_fixed_point(example):
    assert collect_frames(example("inventory"), "value-iteration")[-1].value("stock(0)") == 4.1875
    assert len(collect_frames(example("small_gridworld"), "value-iteration")) == 5


@pytest.mark.parametrize("method", TRACEABLE_METHODS)
def test_steps_rejects_average_criterion(method):
    with pytest.raises(mdpl.OptionError, match="gamma="):
        mdpl.steps(TWO_STATE_MODEL, method, average=True)
