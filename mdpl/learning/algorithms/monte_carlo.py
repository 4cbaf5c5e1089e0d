"""On-policy Monte Carlo prediction and control (Sutton and Barto, sections 5.1 to 5.4)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind, get_entry
from mdpl.learning.algorithms.temporal_difference import ON_POLICY_DEFAULTS
from mdpl.learning.environment import LoopState, get_state, is_recorded, is_truncated
from mdpl.learning.exploration import FIXED_POLICY, compute_expected_q
from mdpl.learning.index_map import IndexMap, copy_items
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.learner import Learner, RunContext, select_from_behavior
from mdpl.learning.updates import ApplyUpdate, RunState, Step, create_target
from mdpl.linalg.arrays import Indices, Vector


class EpisodeBuffer(NamedTuple):
    """The current episode, and the totals of the methods that learn from complete returns."""

    choices: Indices  # this field and the next three are per time step
    rewards: Vector
    returns: Vector
    ratios: Vector  # for importance sampling
    first_visit_times: (
        Indices  # the time steps of first visits, in the first `first_visit_count[0]` slots
    )
    first_visit_count: Indices
    last_episodes: Indices  # per table entry, the 1-based number of the last episode to visit it
    weight_sums: Vector  # per choice if Q is learned and otherwise per state, over all episodes


type BufferedRun = RunState[EpisodeBuffer]
type BufferedApplyUpdate = ApplyUpdate[EpisodeBuffer]


def create_episode_buffer(context: RunContext) -> EpisodeBuffer:
    max_steps = context.env.max_steps
    return EpisodeBuffer(
        choices=np.empty(max_steps, dtype=np.uint32),
        rewards=np.empty(max_steps),
        returns=np.empty(max_steps),
        ratios=np.empty(max_steps),
        first_visit_times=np.empty(context.entry_count, dtype=np.uint32),
        first_visit_count=np.zeros(1, dtype=np.uint32),
        last_episodes=np.zeros(context.entry_count, dtype=np.uint32),
        weight_sums=np.zeros(max(context.entry_count, context.mdp.state_count)),
    )


def transfer_weight_sums(run: BufferedRun, old_buffer: EpisodeBuffer, index_map: IndexMap) -> None:
    is_per_choice = run.agent.table_kind == TableKind.Q
    indices = index_map.choices if is_per_choice else index_map.states
    copy_items(old_buffer.weight_sums, run.agent.algorithm_state.weight_sums, indices)


def record_step(run: BufferedRun, step: Step, apply_update: BufferedApplyUpdate) -> None:
    buffer, time_step = run.agent.algorithm_state, mask_index(step.time_step)
    buffer.choices[time_step], buffer.rewards[time_step] = step.choice, step.reward


def record_visit(run: BufferedRun, step: Step, apply_update: BufferedApplyUpdate) -> None:
    """Record `step`, and its time step if the episode first visits its table entry there."""
    agent, buffer = run.agent, run.agent.algorithm_state
    record_step(run, step, apply_update)
    entry, episode = get_entry(agent, step.state, step.choice), agent.episode_count[0] + 1
    if buffer.last_episodes[entry] != episode:
        first_visit_count = read_index(buffer.first_visit_count, 0) if step.time_step else 0
        buffer.first_visit_times[first_visit_count], buffer.first_visit_count[0] = (
            step.time_step,
            first_visit_count + 1,
        )
        buffer.last_episodes[entry] = episode


def store_returns(run: BufferedRun, loop_state: LoopState, final_value: float) -> int:
    """Compute G ← R + γ G backward from `final_value`, and return the number of usable steps.

    `final_value` estimates the rest of a truncated sampled episode. A truncated recorded episode
    has no usable steps.
    """
    env, buffer, return_ = run.env, run.agent.algorithm_state, final_value
    if is_recorded(env) and is_truncated(env, loop_state):
        return 0
    for time_step in range(loop_state.episode_length - 1, -1, -1):
        return_ = buffer.rewards[mask_index(time_step)] + env.gamma * return_
        buffer.returns[mask_index(time_step)] = return_
    return loop_state.episode_length


def get_step(run: BufferedRun, loop_state: LoopState, time_step: int) -> Step:
    """Return the step at `time_step` of the episode that ends at `loop_state`."""
    env, buffer = run.env, run.agent.algorithm_state
    choice, next_state, next_choice = (
        read_index(buffer.choices, time_step),
        loop_state.state,
        NO_CHOICE,
    )
    if time_step + 1 < loop_state.episode_length:
        next_choice = read_index(buffer.choices, time_step + 1)
        next_state = get_state(env, next_choice)
    return Step(
        time_step,
        get_state(env, choice),
        choice,
        buffer.rewards[time_step],
        next_state,
        next_choice,
    )


def update_first_visits(
    run: BufferedRun, loop_state: LoopState, apply_update: BufferedApplyUpdate
) -> None:
    """Move V(S) or Q(S, A) toward the first-visit return G of the episode in `run`."""
    buffer = run.agent.algorithm_state
    if store_returns(run, loop_state, _estimate_value(run, loop_state.state)):
        for index in range(buffer.first_visit_count[0] - 1, -1, -1):
            _apply_return(
                run, loop_state, read_index(buffer.first_visit_times, index), apply_update
            )


def update_every_visit(
    run: BufferedRun, loop_state: LoopState, apply_update: BufferedApplyUpdate
) -> None:
    """Move V(S) or Q(S, A) toward the every-visit returns G of the episode in `run`."""
    step_count = store_returns(run, loop_state, _estimate_value(run, loop_state.state))
    for time_step in range(step_count - 1, -1, -1):
        _apply_return(run, loop_state, mask_index(time_step), apply_update)


def _estimate_value(run: BufferedRun, state: int) -> float:
    env, agent, _ = run
    learns_v = agent.table_kind == TableKind.V
    return float(agent.v[state]) if learns_v else compute_expected_q(env, agent, state)


def _apply_return(
    run: BufferedRun, loop_state: LoopState, time_step: int, apply_update: BufferedApplyUpdate
) -> None:
    agent, step = run.agent, get_step(run, loop_state, time_step)
    entry = get_entry(agent, step.state, step.choice)
    apply_update(run, step, create_target(agent, entry, agent.algorithm_state.returns[time_step]))


FIRST_VISIT_MC = Learner(
    title="First-visit Monte Carlo",
    table_kind=TableKind.V,
    defaults={"alpha": "1/n", "epsilon": 0, "batch": False},
    select_action=select_from_behavior,
    exploration=FIXED_POLICY,
    on_step=record_visit,
    on_episode_end=update_first_visits,
    create_state=create_episode_buffer,
    is_prediction=True,
    needs_complete_returns=True,
)
EVERY_VISIT_MC = replace(
    FIRST_VISIT_MC,
    title="Every-visit Monte Carlo",
    on_step=record_step,
    on_episode_end=update_every_visit,
)
MC_CONTROL = Learner(
    title="Monte Carlo control",
    table_kind=TableKind.Q,
    defaults=ON_POLICY_DEFAULTS | {"epsilon": "1/n^0.3"},
    on_step=record_visit,
    on_episode_end=update_first_visits,
    create_state=create_episode_buffer,
    needs_complete_returns=True,
    is_on_policy_control=True,
)
MC_EXPLORING_STARTS = replace(
    MC_CONTROL,
    title="Monte Carlo with exploring starts",
    defaults={"alpha": "1/n"},
    is_on_policy_control=False,
    has_exploring_starts=True,
)
