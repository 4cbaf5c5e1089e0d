"""Planning with a learned sample model: Dyna-Q and Dyna-Q+ (Sutton and Barto, 8.2 and 8.3)."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind
from mdpl.learning.algorithms.temporal_difference import OFF_POLICY_DEFAULTS, update_q_learning
from mdpl.learning.environment import get_choices, get_state
from mdpl.learning.index_map import REMOVED_INDEX, IndexMap
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.random_numbers import sample_uniform
from mdpl.learning.updates import SIMULATED_TIME_STEP, ApplyUpdate, RunState, Step
from mdpl.linalg.arrays import Indices, Mask, Vector

PLANNING_DEFAULTS = OFF_POLICY_DEFAULTS | {"planning_steps": 5}


class SampleModel(NamedTuple):
    """The last observed outcome of each choice, and lists of the known states and choices."""

    rewards: Vector  # this field and the next three are per choice
    successors: Indices
    last_steps: Indices  # the value of `step_count` when it was last taken
    known_mask: Mask
    known_choices: Indices  # those of a state start at its choice offset
    known_choice_counts: Indices  # per state
    known_states: Indices
    known_state_count: Indices
    step_count: Indices
    planned_choices: Indices  # per planning step


def create_sample_model(context: RunContext) -> SampleModel:
    """Return a SampleModel in which each untried choice is a self-loop with reward 0."""
    state_count, choice_count = context.mdp.state_count, context.mdp.choice_count
    return SampleModel(
        rewards=np.zeros(choice_count),
        successors=context.env.state_of_choice.copy(),
        last_steps=np.zeros(choice_count, dtype=np.int64),
        known_mask=np.zeros(choice_count, dtype=bool),
        known_choices=np.empty(choice_count, dtype=np.uint32),
        known_choice_counts=np.zeros(state_count, dtype=np.uint32),
        known_states=np.empty(state_count, dtype=np.uint32),
        known_state_count=np.zeros(1, dtype=np.uint32),
        step_count=np.zeros(1, dtype=np.int64),
        planned_choices=np.empty(context.settings.planning_steps, dtype=np.uint32),
    )


def update_dyna_q(
    run: RunState[SampleModel], step: Step, apply_update: ApplyUpdate[SampleModel]
) -> None:
    """Apply Q-learning to the real `step`, and to `planning_steps` simulated steps.

    With κ > 0, a simulated reward has the bonus κ √τ, where τ is the time since the choice was
    taken, and the untried choices of visited states are simulated too.
    """
    env, agent, _ = run
    model, kappa = agent.algorithm_state, agent.settings.kappa
    update_q_learning(run, step, apply_update)
    model.step_count[0] += 1
    _store_outcome(run, step.choice, step.reward, step.next_state, model.step_count[0])
    for index in range(len(model.planned_choices)):  # apart from the updates, the samples overlap
        model.planned_choices[index] = _sample_known_choice(run)
    for index in range(len(model.planned_choices)):
        choice = read_index(model.planned_choices, index)
        state = get_state(env, choice)
        reward, successor = model.rewards[choice], read_index(model.successors, choice)
        if kappa > 0:
            reward += kappa * math.sqrt(model.step_count[0] - model.last_steps[choice])
        update_q_learning(
            run,
            Step(SIMULATED_TIME_STEP, state, choice, reward, successor, NO_CHOICE),
            apply_update,
        )


def _sample_known_choice(run: RunState[SampleModel]) -> int:
    """Sample a known state from a scaled sample's integer part, a choice from its fraction."""
    model = run.agent.algorithm_state
    scaled_sample = sample_uniform(run.agent.random_state) * model.known_state_count[0]
    state = read_index(model.known_states, mask_index(int(scaled_sample)))
    offset = int((scaled_sample - int(scaled_sample)) * model.known_choice_counts[state])
    slot = mask_index(read_index(run.env.choice_offsets, state) + offset)
    return read_index(model.known_choices, slot)


def transfer_sample_model(
    run: RunState[SampleModel], old_model: SampleModel, index_map: IndexMap
) -> None:
    """Keep each outcome of `old_model` whose choice and successor still exist."""
    run.agent.algorithm_state.step_count[:] = old_model.step_count
    for index in np.flatnonzero(old_model.known_mask):
        choice, successor = index_map.choices[index], index_map.states[old_model.successors[index]]
        if REMOVED_INDEX not in (choice, successor):
            reward, last_step = old_model.rewards[index], old_model.last_steps[index]
            _store_outcome(run, choice, reward, successor, last_step)


def _store_outcome(
    run: RunState[SampleModel], choice: int, reward: float, successor: int, last_step: int
) -> None:
    model = run.agent.algorithm_state
    model.rewards[choice], model.successors[choice] = reward, successor
    model.last_steps[choice] = last_step
    if not model.known_mask[choice]:
        state = get_state(run.env, choice)
        for other_choice in get_choices(run.env, state):
            if run.agent.settings.kappa > 0 or other_choice == choice:
                _add_choice(run, state, other_choice)


def _add_choice(run: RunState[SampleModel], state: int, choice: int) -> None:
    model = run.agent.algorithm_state
    known_choice_count = read_index(model.known_choice_counts, state)
    if known_choice_count == 0:
        model.known_states[model.known_state_count[0]] = state
        model.known_state_count[0] += 1
    model.known_choices[read_index(run.env.choice_offsets, state) + known_choice_count] = choice
    model.known_choice_counts[state], model.known_mask[choice] = known_choice_count + 1, True


DYNA_Q = Learner(
    title="Dyna-Q",
    table_kind=TableKind.Q,
    defaults=PLANNING_DEFAULTS,
    on_step=update_dyna_q,
    create_state=create_sample_model,
    transfer_state=transfer_sample_model,
    bootstrap_symbol="max Q(S′, ·)",
)
DYNA_Q_PLUS = replace(DYNA_Q, title="Dyna-Q+", defaults=PLANNING_DEFAULTS | {"kappa": 1e-3})
