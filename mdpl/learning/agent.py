"""The settings, value tables and counters that are common to all learners."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.environment import Environment, count_choices, get_choice_bounds
from mdpl.learning.indexing import mask_index
from mdpl.learning.random_numbers import RandomState
from mdpl.learning.schedules import Schedule, compute_rate
from mdpl.linalg.arrays import Indices, Vector


class TableKind(IntEnum):
    """The kind of table that a learner updates, which determines the table's indexing."""

    V = 0  # states
    Q = 1  # choices
    DOUBLE_Q = 2  # choices of the first table, then choices of the second
    PREFERENCES = 3  # choices; `Agent.v` is a critic that is learned separately


class AgentSettings(NamedTuple):
    """The hyperparameters, initial tables and fixed policies of a learner's run."""

    episode_count: int
    initial_values: Vector  # per state; 0 in terminal states
    initial_q: Vector  # per choice
    policy: Vector  # π(a | s) per choice, for prediction; otherwise empty
    behavior: Vector  # b(a | s) per choice, if the policy that acts is fixed; otherwise empty
    alpha: Schedule = Schedule(1.0)
    beta: Schedule = Schedule(1.0)
    epsilon: Schedule = Schedule(0.0)
    value_epsilon: float = 0.0  # `Agent.v` is the mean of Q under the ε-greedy policy with this ε
    ucb_c: float = 0.0
    temperature: float = 0.0
    n: int = 1
    lambda_: float = 0.0
    trace: int = 0  # an index into TRACE_KINDS
    is_weighted: bool = False
    planning_steps: int = 0
    kappa: float = 0.0
    theta: float = 0.0
    baseline: bool = False
    improve_every: int = 1


class Agent[State](NamedTuple):
    """A learner's mutable state. Scalars are one-element arrays: numba cannot assign to a field."""

    settings: AgentSettings
    random_state: RandomState
    table_kind: int  # a TableKind; numba dispatches slowly on enum arguments
    table: Vector  # aliases `v` or `q`, except for DOUBLE_Q
    v: Vector  # V(s), or the value of s under Q; 0 in terminal states
    q: Vector
    # Per state, the only maximizer of `q` at its last update; NO_CHOICE if tied or unknown.
    greedy_choices: Indices
    scores: Vector  # per choice, for the exploration strategy; the softmax of PREFERENCES
    average_reward: Vector  # R̄, under the average criterion
    update_counts: Indices  # per entry of `table`, if α decays
    visit_counts: Indices  # per state
    choice_counts: Indices  # per choice, if the exploration strategy counts them
    episode_count: Indices  # completed episodes
    initial_state: Indices  # of the current episode
    next_choice: Indices  # A′ if it has been selected, else NO_CHOICE
    algorithm_state: State  # from `Learner.create_state`


def create_agent[State](
    table_kind: TableKind,
    settings: AgentSettings,
    random_state: RandomState,
    algorithm_state: State,
) -> Agent[State]:
    v, q = settings.initial_values.copy(), settings.initial_q
    q = np.zeros(len(q)) if table_kind == TableKind.V else q.copy()  # unused pages take no memory
    table = np.tile(q, 2) if table_kind == TableKind.DOUBLE_Q else q
    table = v if table_kind == TableKind.V else table
    return Agent(
        settings=settings,
        random_state=random_state,
        table_kind=table_kind.value,
        table=table,
        v=v,
        q=q,
        greedy_choices=np.full(len(v), NO_CHOICE, dtype=np.int64),
        scores=np.ones(0 if len(settings.behavior) else len(q)),
        average_reward=np.zeros(1),
        update_counts=np.zeros(len(table), dtype=np.int64),
        visit_counts=np.zeros(len(v), dtype=np.int64),
        choice_counts=np.zeros(len(q), dtype=np.int64),
        episode_count=np.zeros(1, dtype=np.uint32),
        initial_state=np.zeros(1, dtype=np.uint32),
        next_choice=np.array([NO_CHOICE], dtype=np.int64),
        algorithm_state=algorithm_state,
    )


def get_entry[State](agent: Agent[State], state: int, choice: int) -> int:
    """Return the index of V(`state`) or Q(`choice`) in `agent.table`."""
    return state if agent.table_kind == TableKind.V else choice


def evaluate_schedule[State](agent: Agent[State], schedule: Schedule, visit_count: int) -> float:
    """Return the rate of `schedule` at the 1-based `visit_count`, in the current episode."""
    return compute_rate(
        schedule, visit_count, agent.episode_count[0] + 1, agent.settings.episode_count
    )


def advance_step_size[State](agent: Agent[State], entry: int) -> float:
    """Return the step size α of the next update of `entry`, which is counted if α decays."""
    if agent.settings.alpha.power == 0:
        return agent.settings.alpha.scale
    agent.update_counts[entry] += 1
    return evaluate_schedule(agent, agent.settings.alpha, agent.update_counts[entry])


def compute_max_q(env: Environment, q: Vector, state: int) -> float:
    """Return max Q(`state`, ·); 0 in a terminal state."""
    choice, stop_choice = get_choice_bounds(env, state)
    maximum = -math.inf if choice < stop_choice else 0.0
    while choice < stop_choice:
        maximum = q[choice] if q[choice] > maximum else maximum
        choice = mask_index(choice + 1)
    return maximum


class RowSummary(NamedTuple):
    """A summary of Q(S, ·). The compiler omits the fields that a caller does not read."""

    maximum: float
    first_choice: int  # with the maximum
    tie_count: int
    value_sum: float


def summarize_row(env: Environment, q: Vector, state: int) -> RowSummary:
    """Return the summary of Q(`state`, ·), for a non-terminal `state`."""
    choice, stop_choice = get_choice_bounds(env, state)
    maximum, first_choice, tie_count, value_sum = -math.inf, choice, 0, 0.0
    while choice < stop_choice:
        value = q[choice]
        tie_count = 1 if value > maximum else tie_count + (value == maximum)
        first_choice = choice if value > maximum else first_choice
        maximum = value if value > maximum else maximum
        value_sum += value
        choice = mask_index(choice + 1)
    return RowSummary(maximum, first_choice, tie_count, value_sum)


def compute_soft_value(
    env: Environment, state: int, row_summary: RowSummary, epsilon: float
) -> float:
    """Return the mean of the `row_summary` of `state` under the `epsilon`-greedy policy."""
    if epsilon == 0:
        return row_summary.maximum
    return row_summary.maximum + epsilon * (
        row_summary.value_sum / count_choices(env, state) - row_summary.maximum
    )
