"""Prioritized sweeping with the last outcome of each choice (Sutton and Barto, section 8.4)."""

from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind
from mdpl.learning.algorithms.dyna import PLANNING_DEFAULTS
from mdpl.learning.algorithms.temporal_difference import update_q_learning
from mdpl.learning.environment import NO_STATE, get_state
from mdpl.learning.index_map import REMOVED_INDEX, IndexMap
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.priority_queue import PriorityQueue, create_queue, pop_item, push_item
from mdpl.learning.updates import SIMULATED_TIME_STEP, ApplyUpdate, RunState, Step
from mdpl.linalg.arrays import Indices, Vector


class SweepModel(NamedTuple):
    """The last outcome of each choice, and a doubly linked list of the choices into each state."""

    rewards: Vector  # this field and the next three are per choice
    successors: Indices
    next_links: Indices
    previous_links: Indices
    first_links: Indices  # per state
    queue: PriorityQueue


def create_sweep_model(context: RunContext) -> SweepModel:
    choice_count = context.mdp.choice_count
    return SweepModel(
        rewards=np.zeros(choice_count),
        successors=np.full(choice_count, NO_STATE, dtype=np.int64),
        next_links=np.empty(choice_count, dtype=np.int64),
        previous_links=np.empty(choice_count, dtype=np.int64),
        first_links=np.full(context.mdp.state_count, NO_CHOICE, dtype=np.int64),
        queue=create_queue(choice_count),
    )


def sweep_by_priority(
    run: RunState[SweepModel], step: Step, apply_update: ApplyUpdate[SweepModel]
) -> None:
    """Queue `step`, then update up to `planning_steps` choices in order of TD error magnitude."""
    model = run.agent.algorithm_state
    _store_outcome(run, step.choice, step.reward, step.next_state)
    for _ in range(run.agent.settings.planning_steps):
        if model.queue.item_count[0] == 0:
            break
        choice = pop_item(model.queue)
        state, successor = get_state(run.env, choice), int(model.successors[choice])
        simulated_step = Step(
            SIMULATED_TIME_STEP, state, choice, model.rewards[choice], successor, NO_CHOICE
        )
        update_q_learning(run, simulated_step, apply_update)
        predecessor = int(model.first_links[state])
        while predecessor != NO_CHOICE:
            _queue_choice(run, predecessor)
            predecessor = int(model.next_links[predecessor])


def transfer_sweep_model(
    run: RunState[SweepModel], old_model: SweepModel, index_map: IndexMap
) -> None:
    """Keep each outcome of `old_model` whose choice and successor still exist."""
    for index in np.flatnonzero(old_model.successors != NO_STATE):
        choice, successor = index_map.choices[index], index_map.states[old_model.successors[index]]
        if REMOVED_INDEX not in (choice, successor):
            _store_outcome(run, choice, old_model.rewards[index], successor)


def _store_outcome(run: RunState[SweepModel], choice: int, reward: float, successor: int) -> None:
    model = run.agent.algorithm_state
    model.rewards[choice] = reward
    _link_choice(model, choice, successor)
    _queue_choice(run, choice)


def _queue_choice(run: RunState[SweepModel], choice: int) -> None:
    """Queue `choice` if the magnitude of its TD error exceeds θ."""
    agent, model = run.agent, run.agent.algorithm_state
    target = model.rewards[choice] + run.env.gamma * agent.v[model.successors[choice]]
    priority = abs(target - agent.q[choice])
    if priority > agent.settings.theta:
        push_item(model.queue, choice, priority)


def _link_choice(model: SweepModel, choice: int, successor: int) -> None:
    """Move `choice` to the predecessor list of `successor`."""
    old_successor = model.successors[choice]
    if old_successor == successor:
        return
    if old_successor != NO_STATE:
        previous_choice, next_choice = model.previous_links[choice], model.next_links[choice]
        if previous_choice == NO_CHOICE:
            model.first_links[old_successor] = next_choice
        else:
            model.next_links[previous_choice] = next_choice
        if next_choice != NO_CHOICE:
            model.previous_links[next_choice] = previous_choice
    next_choice = model.next_links[choice] = model.first_links[successor]
    if next_choice != NO_CHOICE:
        model.previous_links[next_choice] = choice
    model.previous_links[choice], model.first_links[successor] = NO_CHOICE, choice
    model.successors[choice] = successor


PRIORITIZED_SWEEPING = Learner(
    title="Prioritized sweeping",
    table_kind=TableKind.Q,
    defaults=PLANNING_DEFAULTS | {"theta": 1e-4},
    on_step=sweep_by_priority,
    create_state=create_sweep_model,
    transfer_state=transfer_sweep_model,
    bootstrap_symbol="max Q(S′, ·)",
)
