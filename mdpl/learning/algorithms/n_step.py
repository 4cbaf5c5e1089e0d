"""n-step bootstrapping (Sutton and Barto, chapter 7)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind, get_entry
from mdpl.learning.algorithms.temporal_difference import (
    OFF_POLICY_DEFAULTS,
    ON_POLICY_DEFAULTS,
    PREDICTION_DEFAULTS,
    SARSA,
    TD,
)
from mdpl.learning.environment import LoopState, get_state
from mdpl.learning.exploration import compute_greedy_probability
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.updates import ApplyUpdate, RunState, Step, create_target
from mdpl.linalg.arrays import Indices, Vector

DEFAULT_STEP_COUNT = 4


class StepWindow(NamedTuple):
    """Ring buffers of the last n steps, indexed by `time_step & index_mask`."""

    choices: Indices
    rewards: Vector
    index_mask: int


def create_window(context: RunContext) -> Any:
    capacity = 1 << min(context.settings.n, context.env.max_steps).bit_length()
    return StepWindow(np.empty(capacity, dtype=np.uint32), np.empty(capacity), capacity - 1)


def update_n_step(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    """Record `step`, and update the entry visited n steps earlier toward its n-step return."""
    _advance_window(run, step, apply_update, False)


def flush_n_step(run: RunState[Any], loop_state: LoopState, apply_update: ApplyUpdate[Any]) -> None:
    _flush_window(run, loop_state, apply_update, False)


def update_tree_backup(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    """Record `step`, and update the entry n steps earlier toward its tree-backup return."""
    _advance_window(run, step, apply_update, True)


def flush_tree_backup(
    run: RunState[Any], loop_state: LoopState, apply_update: ApplyUpdate[Any]
) -> None:
    _flush_window(run, loop_state, apply_update, True)


def _advance_window(
    run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any], is_tree_backup: bool
) -> None:
    window: StepWindow = run.agent.algorithm_state
    index, stop_time_step = mask_index(step.time_step & window.index_mask), step.time_step + 1
    window.choices[index], window.rewards[index] = step.choice, step.reward
    time_step = stop_time_step - run.agent.settings.n
    if time_step >= 0:
        _update_entry(run, time_step, stop_time_step, step.next_state, apply_update, is_tree_backup)


def _flush_window(
    run: RunState[Any], loop_state: LoopState, apply_update: ApplyUpdate[Any], is_tree_backup: bool
) -> None:
    """Update the last n − 1 entries of the episode, whose returns have fewer steps."""
    stop_time_step = loop_state.episode_length
    for time_step in range(max(0, stop_time_step - run.agent.settings.n + 1), stop_time_step):
        _update_entry(
            run, time_step, stop_time_step, loop_state.state, apply_update, is_tree_backup
        )


def _update_entry(
    run: RunState[Any],
    time_step: int,
    stop_time_step: int,
    last_state: int,
    apply_update: ApplyUpdate[Any],
    is_tree_backup: bool,
) -> None:
    """Update the entry at `time_step` toward the return to `last_state` at `stop_time_step`."""
    env, agent, _ = run
    window: StepWindow = agent.algorithm_state
    next_state, next_choice = last_state, int(agent.next_choice[0])
    uses_v = is_tree_backup or agent.table_kind == TableKind.V or next_choice == NO_CHOICE
    return_ = agent.v[mask_index(last_state)] if uses_v else agent.q[mask_index(next_choice)]
    slot, first_slot = (
        mask_index((stop_time_step - 1) & window.index_mask),
        mask_index(time_step & window.index_mask),
    )
    while slot != first_slot:
        next_choice = read_index(window.choices, slot)
        next_state = get_state(env, next_choice)
        return_ = window.rewards[slot] + env.gamma * return_
        if is_tree_backup:  # the other greedy actions have the value max Q
            probability = compute_greedy_probability(env, agent, next_state, next_choice)
            return_ = probability * return_ + (1 - probability) * agent.v[next_state]
        slot = mask_index((slot - 1) & window.index_mask)
    choice, reward = read_index(window.choices, slot), window.rewards[slot]
    step = Step(time_step, get_state(env, choice), choice, reward, next_state, next_choice)
    entry = get_entry(agent, step.state, choice)
    apply_update(run, step, create_target(agent, entry, reward + env.gamma * return_))


N_STEP_TD: Learner[Any] = replace(
    TD,
    title="n-step TD",
    defaults=PREDICTION_DEFAULTS | {"n": DEFAULT_STEP_COUNT},
    on_step=update_n_step,
    on_episode_end=flush_n_step,
    create_state=create_window,
    rule="V(S) ← V(S) + α [G − V(S)], where G = R₁ + … + γⁿ⁻¹ Rₙ + γⁿ V(Sₙ)",
)
N_STEP_SARSA: Learner[Any] = replace(
    SARSA,
    title="n-step SARSA",
    defaults=ON_POLICY_DEFAULTS | {"n": DEFAULT_STEP_COUNT},
    on_step=update_n_step,
    on_episode_end=flush_n_step,
    create_state=create_window,
    rule="Q(S, A) ← Q(S, A) + α [G − Q(S, A)], where G = R₁ + … + γⁿ⁻¹ Rₙ + γⁿ Q(Sₙ, Aₙ)",
)
TREE_BACKUP: Learner[Any] = Learner(
    title="Tree backup",
    table_kind=TableKind.Q,
    defaults=OFF_POLICY_DEFAULTS | {"n": DEFAULT_STEP_COUNT},
    on_step=update_tree_backup,
    on_episode_end=flush_tree_backup,
    create_state=create_window,
    rule="Q(S, A) ← Q(S, A) + α [G − Q(S, A)], where G is the n-step tree-backup return",
)
