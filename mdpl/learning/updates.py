"""Table updates. An algorithm computes an `UpdateTarget` and passes it to an `ApplyUpdate`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import (
    Agent,
    TableKind,
    advance_step_size,
    compute_soft_value,
    summarize_row,
)
from mdpl.learning.environment import Environment
from mdpl.learning.metrics import RunMetrics, record_estimate

NO_BOOTSTRAP = math.nan
SIMULATED_TIME_STEP = -1  # the `time_step` of a step that a learner takes from its own model


class RunState[State](NamedTuple):
    env: Environment
    agent: Agent[State]
    metrics: RunMetrics


class Step(NamedTuple):
    """The transition (S, A, R, S′, A′) at time step `time_step` of its episode."""

    time_step: int
    state: int
    choice: int
    reward: float
    next_state: int
    next_choice: int  # NO_CHOICE unless A′ has been selected


class UpdateTarget(NamedTuple):
    """The update table[entry] ← table[entry] + step_size × (value − table[entry])."""

    entry: int
    value: float
    bootstrap_value: float  # the estimate inside `value`, for display; or NO_BOOTSTRAP
    step_size: float


# `apply_update`, or a wrapper of it that also records a frame.
type ApplyUpdate[State] = Callable[[RunState[State], Step, UpdateTarget], None]


def create_td_target[State](
    run: RunState[State], step: Step, entry: int, bootstrap_value: float
) -> UpdateTarget:
    """Return the target R + γ `bootstrap_value`, with the next step size of `entry`."""
    value = step.reward + run.env.gamma * bootstrap_value
    return UpdateTarget(entry, value, bootstrap_value, advance_step_size(run.agent, entry))


def create_target[State](agent: Agent[State], entry: int, value: float) -> UpdateTarget:
    """Return the target `value`, with the next step size of `entry`."""
    return UpdateTarget(entry, value, NO_BOOTSTRAP, advance_step_size(agent, entry))


def apply_update[State](run: RunState[State], step: Step, target: UpdateTarget) -> None:
    """Move `target.entry` toward `target.value`."""
    agent, (entry, value, _, alpha) = run.agent, target
    old_value = agent.table[entry]
    agent.table[entry] = value if alpha == 1 else old_value + alpha * (value - old_value)
    if agent.table_kind == TableKind.DOUBLE_Q:
        choice = step.choice
        agent.q[choice] = (agent.table[choice] + agent.table[choice + len(agent.q)]) / 2
    refresh_value(run, step.state)


def refresh_value[State](run: RunState[State], state: int) -> None:
    """Make the value, the greedy choice and the error of `state` consistent with the table."""
    env, agent, metrics = run
    if agent.table_kind == TableKind.Q or agent.table_kind == TableKind.DOUBLE_Q:
        row_summary = summarize_row(env, agent.q, state)
        agent.greedy_choices[state] = (
            row_summary.first_choice if row_summary.tie_count == 1 else NO_CHOICE
        )
        agent.v[state] = compute_soft_value(env, state, row_summary, agent.settings.value_epsilon)
    record_estimate(metrics, state, agent.v[state])
