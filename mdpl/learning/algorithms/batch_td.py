"""Batch TD(0), which converges to the certainty-equivalence estimate (Sutton and Barto, 6.3)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.core.transforms import count_transitions
from mdpl.learning.algorithms.temporal_difference import TD
from mdpl.learning.environment import LoopState
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.updates import (
    NO_BOOTSTRAP,
    SIMULATED_TIME_STEP,
    ApplyUpdate,
    RunState,
    Step,
    UpdateTarget,
)
from mdpl.linalg.arrays import Indices, Vector

CONVERGENCE_RTOL = 1e-14
MAX_SWEEPS = 200_000  # at γ = 1, a batch in which no episode terminates may diverge
NO_EDGE = -1


class TransitionCounts(NamedTuple):
    """The observed transition counts, as a linked list of edges (S, S′) per visited state."""

    states: Indices  # in order of first visit, in the first `used_slot_counts[0]` slots
    reward_sums: Vector  # this field and the next three are per state
    last_choices: Indices
    first_edges: Indices
    values: Vector  # the iterate
    successors: (
        Indices  # this and the next two are per edge, in the first `used_slot_counts[1]` slots
    )
    edge_counts: Indices
    next_edges: Indices
    used_slot_counts: Indices


def create_transition_counts(context: RunContext) -> Any:
    state_count = context.mdp.state_count
    capacity = min(state_count**2, count_transitions(context.mdp))
    return TransitionCounts(
        states=np.empty(state_count, dtype=np.int64),
        reward_sums=np.zeros(state_count),
        last_choices=np.empty(state_count, dtype=np.int64),
        first_edges=np.full(state_count, NO_EDGE, dtype=np.int64),
        values=context.settings.initial_values.copy(),
        successors=np.empty(capacity, dtype=np.int64),
        edge_counts=np.zeros(capacity, dtype=np.int64),
        next_edges=np.empty(capacity, dtype=np.int64),
        used_slot_counts=np.zeros(2, dtype=np.int64),
    )


def count_step(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    batch: TransitionCounts = run.agent.algorithm_state
    edge = batch.first_edges[step.state]
    if edge == NO_EDGE:
        batch.states[batch.used_slot_counts[0]] = step.state
        batch.used_slot_counts[0] += 1
    while edge != NO_EDGE and batch.successors[edge] != step.next_state:
        edge = batch.next_edges[edge]
    if edge == NO_EDGE:
        edge = batch.used_slot_counts[1]
        batch.successors[edge], batch.used_slot_counts[1] = step.next_state, edge + 1
        batch.next_edges[edge], batch.first_edges[step.state] = batch.first_edges[step.state], edge
    batch.edge_counts[edge] += 1
    batch.reward_sums[step.state] += step.reward
    batch.last_choices[step.state] = step.choice


def fit_batch(run: RunState[Any], loop_state: LoopState, apply_update: ApplyUpdate[Any]) -> None:
    """Sweep V(S) ← the mean of R + γ V(S′) over the steps from S, until V converges."""
    batch: TransitionCounts = run.agent.algorithm_state
    for _ in range(MAX_SWEEPS):
        if _sweep_batch(run, batch):
            break
    for index in range(batch.used_slot_counts[0]):
        state = batch.states[index]
        reward = batch.reward_sums[state] / run.agent.visit_counts[state]
        successor = batch.successors[batch.first_edges[state]]
        step = Step(
            SIMULATED_TIME_STEP, state, batch.last_choices[state], reward, successor, NO_CHOICE
        )
        apply_update(run, step, UpdateTarget(state, batch.values[state], NO_BOOTSTRAP, 1.0))


def _sweep_batch(run: RunState[Any], batch: TransitionCounts) -> bool:
    """Update `batch.values` in place, and return whether they are within CONVERGENCE_RTOL."""
    max_change = max_value = 0.0
    for index in range(batch.used_slot_counts[0] - 1, -1, -1):
        state = batch.states[index]
        edge, weighted_value_sum = batch.first_edges[state], 0.0
        while edge != NO_EDGE:
            weighted_value_sum += batch.edge_counts[edge] * batch.values[batch.successors[edge]]
            edge = batch.next_edges[edge]
        value = (
            batch.reward_sums[state] + run.env.gamma * weighted_value_sum
        ) / run.agent.visit_counts[state]
        max_change = max(max_change, abs(value - batch.values[state]))
        max_value, batch.values[state] = max(max_value, abs(value)), value
    return max_change <= CONVERGENCE_RTOL * max_value


BATCH_TD: Learner[Any] = replace(
    TD,
    on_step=count_step,
    on_episode_end=fit_batch,
    create_state=create_transition_counts,
    transfer_state=None,
    scales_default_alpha=False,
    step_cost=100,
    max_default_episodes=100,
    rule="V(S) ← the mean of R + γ V(S′) over all steps from S so far, at convergence",
)
