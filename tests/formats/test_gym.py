import pytest

import mdpl
from tests.formats.helpers import approx_absolute, create_random_model, get_error_message

gymnasium = pytest.importorskip("gymnasium", reason="Gymnasium is in the `gym` extra")


def test_terminated_flag_applies_per_transition():
    # The shortest path takes 13 steps of -1. Taxi's state 16 drops its passenger off at once.
    cliff_result = mdpl.solve(mdpl.from_gymnasium("CliffWalking-v1"), gamma=0.9)
    assert cliff_result.start_value == pytest.approx(-(1 - 0.9**13) / 0.1)
    [taxi_id] = (name for name in gymnasium.registry if name.startswith("Taxi"))
    assert mdpl.solve(mdpl.from_gymnasium(gymnasium.make(taxi_id)), gamma=0.9).values[
        16
    ] == pytest.approx(20)


def test_frozen_lake_preserves_indices_and_duplicate_successors():
    model = mdpl.load("gym:FrozenLake-v1")
    assert model.states == list(map(str, range(16)))
    assert model.tensors.terminal_mask.nonzero()[0].tolist() == [5, 7, 11, 12, 15]
    # In state 0, left and up are both self-loops.
    assert mdpl.to_arrays(model)[0][0, 0, 0] == approx_absolute(2 / 3)
    assert str(mdpl.solve(model, gamma=1, exact=True).start_value) == "14/17"


def test_options_are_passed_to_environment():
    model = mdpl.from_gymnasium("FrozenLake-v1", is_slippery=False)
    assert mdpl.solve(model, gamma=0.9).start_value == pytest.approx(0.9**5)


@pytest.mark.parametrize("false_literal", ["false", "False", "FALSE", "0"])
def test_set_flag_is_passed_to_environment(run, false_literal):
    # The shortest path on the 8x8 lake has 14 steps, and the last has reward 1.
    options = ["--set", f"is_slippery={false_literal}", "--set", "map_name=8x8", "--gamma", "1/2"]
    result = run("solve", "gym:FrozenLake-v1", *options, "--exact")
    assert f"Start value: 1/{2**13}" in result.stdout


def test_from_gymnasium_rejects_environment_without_valid_table():
    wrapped_env = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake-v1"), lambda r: 2 * r
    )
    assert "TransformReward" in get_error_message(mdpl.from_gymnasium, wrapped_env)
    assert "no transition table" in get_error_message(mdpl.from_gymnasium, "CartPole-v1")
    assert "no transition table" in get_error_message(mdpl.from_gymnasium, 3)
    assert "cannot make" in get_error_message(mdpl.from_gymnasium, "FrozenPond-v1")


def test_exported_environment_passes_check_env_and_preserves_values():
    from gymnasium.utils.env_checker import check_env

    for model in map(create_random_model, range(20)):
        env = mdpl.to_gymnasium(model)
        check_env(env, skip_render_check=True)
        restored_values = mdpl.solve(mdpl.from_gymnasium(env), gamma=0.8, tol=1e-9).values
        assert restored_values == approx_absolute(
            model.direction.apply(mdpl.solve(model, gamma=0.8, tol=1e-9).values)
        )


def test_environment_runs_episode_to_termination(example):
    model = example("student")
    env = mdpl.to_gymnasium(model)
    state, info = env.reset(seed=0)
    assert model.states[state] == "home"
    assert set(model.actions.take(info["action_mask"].nonzero()[0])) == {"study", "pub"}
    steps = [env.step(model.actions.index(action))[1:4] for action in ("study", "study", "submit")]
    assert steps == [(-2, False, False), (-2, False, False), (10, True, False)]
    assert "from 0 to" in get_error_message(env.step, 99)


def test_environment_samples_outcome_rewards_and_truncates_at_horizon():
    text = "horizon 1\ngamma 1/2\nstate a\n  final reward 8\n  1/4 -> a reward 100\n  3/4 -> a"
    env, steps = mdpl.to_gymnasium(mdpl.loads(text)), []
    for seed in range(1000):
        env.reset(seed=seed)
        steps.append(env.step(0)[1:4])
    assert set(steps) == {(104, False, True), (4, False, True)}
    assert steps.count((104, False, True)) == pytest.approx(250, abs=55)  # four standard deviations


class StepPenalty(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *other_results = super().step(action)
        return state, reward - 1, *other_results


@pytest.mark.parametrize(
    "wrapper",
    [
        StepPenalty,
        gymnasium.wrappers.NormalizeReward,
        gymnasium.wrappers.FlattenObservation,
        gymnasium.wrappers.Autoreset,
    ],
)
def test_wrapper_that_changes_steps_is_rejected(wrapper):
    env = gymnasium.wrappers.RecordEpisodeStatistics(wrapper(gymnasium.make("FrozenLake-v1")))
    assert wrapper.__name__ in get_error_message(mdpl.from_gymnasium, env)


def test_subclass_that_overrides_step_is_rejected():
    class ShapedLake(type(gymnasium.make("FrozenLake-v1").unwrapped)):
        step = StepPenalty.step

    assert "ShapedLake overrides `step`" in get_error_message(mdpl.from_gymnasium, ShapedLake())


def test_explicit_time_limit_sets_horizon_and_default_limit_warns():
    model = mdpl.from_gymnasium("FrozenLake-v1", is_slippery=False, max_episode_steps=5)
    assert mdpl.solve(model).start_value == 0  # the goal is 6 steps away
    assert "TimeLimit of 100 steps" in mdpl.from_gymnasium("FrozenLake-v1").notes[0].message


def test_boolean_option_rejects_other_string():
    assert "'no'" in get_error_message(mdpl.load, "gym:FrozenLake-v1", {"is_slippery": "no"})


def test_horizon_0_is_rejected():
    model = mdpl.loads("horizon 0\nstate a\n  final reward 5\n  -> a reward 1")
    assert "horizon 0" in get_error_message(mdpl.to_gymnasium, model)
