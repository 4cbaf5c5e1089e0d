"""The sampling interface of a model, as fixed-dtype arrays for the compiled learner loop.

A choice index identifies a state-action pair, so Q(S, A) is `q[choice]`.
"""

from typing import NamedTuple

import numpy as np

from mdpl.core.episodes import StepBatch
from mdpl.core.model import Model
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.distributions import (
    Distributions,
    create_distributions,
    sample_entry,
    view_uint32,
)
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.random_numbers import RandomState, sample_normal
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.linalg.sparse import CSRMatrix

NO_STATE = -1


class RecordedSteps(NamedTuple):
    """Steps that replace action selection and sampling. They are replayed cyclically."""

    choices: Indices
    rewards: Vector
    successors: Indices
    next_choices: Indices  # NO_CHOICE where a truncated episode records no next action
    episode_start_mask: Mask


class Environment(NamedTuple):
    """A model's sampling arrays. The dtypes are fixed, so one compiled loop supports all."""

    gamma: float
    max_steps: int
    choice_offsets: Indices
    state_of_choice: Indices
    outcomes: Distributions  # this field and the next six are the fields of an OutcomeGraph
    entry_rewards: Vector
    entry_deviations: Vector  # empty if no reward is noisy
    operand_mask: Mask  # empty if no row is an operand
    row_of_choice: Indices
    choice_rewards: Vector
    max_depth: int
    initial_distribution: Distributions  # one row
    recorded_steps: RecordedSteps  # empty if episodes are sampled


class Outcome(NamedTuple):
    reward: float
    successor: int


class LoopState(NamedTuple):
    """The variables of the learner loop, which allow a run to resume after any step."""

    step_count: int = 0  # over all episodes
    episode_length: int = 0  # steps taken in the current episode
    state: int = NO_STATE
    discount: float = 1.0  # γ^episode_length


def create_environment(
    model: Model, gamma: float, max_steps: int, recorded_steps: StepBatch | None
) -> Environment:
    graph = model.outcome_graph
    return Environment(
        gamma=gamma,
        max_steps=max_steps,
        choice_offsets=view_uint32(model.tensors.choice_offsets),
        state_of_choice=view_uint32(model.tensors.state_of_choice),
        outcomes=create_distributions(graph.transitions),
        entry_rewards=np.ascontiguousarray(graph.entry_rewards),
        entry_deviations=np.zeros(0) if graph.entry_deviations is None else graph.entry_deviations,
        operand_mask=np.zeros(0, bool) if graph.operand_mask is None else graph.operand_mask,
        row_of_choice=view_uint32(graph.row_of_choice),
        choice_rewards=np.ascontiguousarray(graph.choice_rewards),
        max_depth=graph.max_depth,
        initial_distribution=encode_distribution(model.initial_distribution),
        recorded_steps=_convert_recorded_steps(recorded_steps),
    )


def encode_distribution(probabilities: Vector) -> Distributions:
    """Return `probabilities`, one per state, as an `Environment.initial_distribution`."""
    states = np.flatnonzero(probabilities)
    indptr = np.array([0, len(states)])
    return create_distributions(CSRMatrix(indptr, states, probabilities[states]))


def _convert_recorded_steps(steps: StepBatch | None) -> RecordedSteps:
    if steps is None:
        empty_indices = np.zeros(0, np.int64)
        return RecordedSteps(
            empty_indices, np.zeros(0), empty_indices, empty_indices, np.zeros(0, bool)
        )
    choices, successors, next_choices = np.array(
        [steps.choices, steps.successors, steps.next_choices], np.int64
    )
    return RecordedSteps(choices, steps.rewards, successors, next_choices, steps.time_steps == 0)


def get_choices(env: Environment, state: int) -> range:
    return range(read_index(env.choice_offsets, state), read_index(env.choice_offsets, state + 1))


def get_choice_bounds(env: Environment, state: int) -> tuple[int, int]:
    """Return the bounds of `get_choices`, for a `while` loop.

    LLVM unrolls a loop over a range, which is slower for a few choices.
    """
    return read_index(env.choice_offsets, state), read_index(env.choice_offsets, state + 1)


def get_state(env: Environment, choice: int) -> int:
    return read_index(env.state_of_choice, choice)


def count_choices(env: Environment, state: int) -> int:
    return read_index(env.choice_offsets, state + 1) - read_index(env.choice_offsets, state)


def is_terminal(env: Environment, state: int) -> bool:
    return count_choices(env, state) == 0


def is_recorded(env: Environment) -> bool:
    return len(env.recorded_steps.choices) > 0


def is_flat(env: Environment) -> bool:
    """Return whether `env` samples each outcome as a single entry."""
    return env.max_depth == 1 and not is_recorded(env)


def is_truncated(env: Environment, loop_state: LoopState) -> bool:
    """Return whether the episode stops at `loop_state` in a non-terminal state."""
    if loop_state.episode_length == 0 or is_terminal(env, mask_index(loop_state.state)):
        return False
    if is_recorded(env):
        return bool(env.recorded_steps.episode_start_mask[_wrap_step(env, loop_state.step_count)])
    return loop_state.episode_length == env.max_steps


def is_episode_over(env: Environment, loop_state: LoopState) -> bool:
    return is_terminal(env, mask_index(loop_state.state)) or is_truncated(env, loop_state)


def start_episode(env: Environment, loop_state: LoopState, random_state: RandomState) -> LoopState:
    """Return `loop_state` reset to the next episode's initial state, recorded or sampled."""
    if is_recorded(env):
        state = get_state(env, get_recorded_choice(env, loop_state))
    else:
        initial_distribution = env.initial_distribution
        state = read_index(
            initial_distribution.indices, sample_entry(random_state, initial_distribution, 0)
        )
    return LoopState(loop_state.step_count, 0, state, 1.0)


def get_recorded_choice(env: Environment, loop_state: LoopState) -> int:
    """Return the recorded choice at `loop_state`, or NO_CHOICE if the agent must select one."""
    if not is_recorded(env):
        return NO_CHOICE
    if loop_state.episode_length == 0:
        return int(env.recorded_steps.choices[_wrap_step(env, loop_state.step_count)])
    return int(env.recorded_steps.next_choices[_wrap_step(env, loop_state.step_count - 1)])


def get_recorded_outcome(env: Environment, loop_state: LoopState) -> Outcome:
    step = _wrap_step(env, loop_state.step_count)
    return Outcome(env.recorded_steps.rewards[step], int(env.recorded_steps.successors[step]))


def sample_outcome(env: Environment, choice: int, random_state: RandomState) -> Outcome:
    """Sample (R, S′) ~ p(· | `choice`). Learners have no other access to `env.outcomes`."""
    state_count = len(env.choice_offsets) - 1
    reward, index = env.choice_rewards[choice], state_count + read_index(env.row_of_choice, choice)
    offset = 0
    while index >= state_count:
        row = mask_index(index - state_count)
        entry = sample_entry(random_state, env.outcomes, row)
        reward += env.entry_rewards[entry]
        if len(env.entry_deviations) and env.entry_deviations[entry]:
            reward += env.entry_deviations[entry] * sample_normal(random_state)
        index = read_index(env.outcomes.indices, entry)
        if env.max_depth == 1:  # in a flat environment, the compiler then removes the loop
            break
        if len(env.operand_mask) and env.operand_mask[row]:
            offset += entry - read_index(env.outcomes.indptr, row)
            if not env.operand_mask[index - state_count]:
                index, offset = index + offset, 0
    return Outcome(reward, index)


def _wrap_step(env: Environment, step: int) -> int:
    """Return the index in `env.recorded_steps` that the run replays at `step`."""
    return step % len(env.recorded_steps.choices)
