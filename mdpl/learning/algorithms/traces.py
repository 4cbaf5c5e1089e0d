"""Eligibility traces (Sutton and Barto, chapter 12). The dutch trace gives true online TD(λ)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import Agent, TableKind, advance_step_size, compute_max_q
from mdpl.learning.algorithms.temporal_difference import (
    OFF_POLICY_DEFAULTS,
    ON_POLICY_DEFAULTS,
    PREDICTION_DEFAULTS,
    SARSA,
    TD,
    get_next_q,
)
from mdpl.learning.environment import Environment, LoopState, get_state
from mdpl.learning.exploration import SelectChoice
from mdpl.learning.hyperparameters import TRACE_KINDS
from mdpl.learning.indexing import read_index
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.updates import (
    NO_BOOTSTRAP,
    ApplyUpdate,
    RunState,
    Step,
    UpdateTarget,
    refresh_value,
)
from mdpl.linalg.arrays import Indices, Vector

ACCUMULATING_TRACE_INDEX, DUTCH_TRACE_INDEX = (
    TRACE_KINDS.index("accumulating"),
    TRACE_KINDS.index("dutch"),
)
TRACE_DEFAULTS = {"lambda_": 0.8, "trace": "accumulating"}
MIN_TRACE = 1e-12  # a smaller trace is dropped, so a step costs O(log MIN_TRACE / log γλ)
PRUNING_INTERVAL = 32  # steps
NO_SLOT = -1


class ActiveTraces(NamedTuple):
    """The nonzero traces, in the first `entry_count[0]` slots. Each includes its step size: α z.

    `agent.v` and `agent.greedy_choices` lag behind the table until these entries are dropped.
    """

    entries: Indices
    traces: Vector
    slot_of_entry: Indices
    trace_count: Indices
    old_value: Vector  # the last step's bootstrap value, for true online TD(λ)


def create_traces(context: RunContext) -> Any:
    entry_count = context.entry_count
    return ActiveTraces(
        entries=np.empty(entry_count, dtype=np.uint32),
        traces=np.empty(entry_count),
        slot_of_entry=np.full(entry_count, NO_SLOT, dtype=np.int64),
        trace_count=np.zeros(1, dtype=np.uint32),
        old_value=np.zeros(1),
    )


def select_from_traced_q(
    env: Environment, agent: Agent[Any], state: int, select_choice: SelectChoice
) -> int:
    agent.greedy_choices[state] = NO_CHOICE
    return select_choice(env, agent, agent.q, state)


def update_td_lambda(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    _update_traced_entries(run, step, step.state, run.agent.v[step.next_state], apply_update)


def update_sarsa_lambda(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    _update_traced_entries(run, step, step.choice, get_next_q(run, step), apply_update)


def update_watkins_q_lambda(run: RunState[Any], step: Step, apply_update: ApplyUpdate[Any]) -> None:
    """Apply Watkins's Q(λ) update to `step`, and clear all traces if A′ is not greedy."""
    max_q = compute_max_q(run.env, run.agent.q, step.next_state)
    is_exploratory = get_next_q(run, step) < max_q
    _update_traced_entries(run, step, step.choice, max_q, apply_update)
    if is_exploratory:
        _drop_traces(run, np.inf)


def clear_traces(run: RunState[Any], loop_state: LoopState, apply_update: ApplyUpdate[Any]) -> None:
    _drop_traces(run, np.inf)


def _update_traced_entries(
    run: RunState[Any],
    step: Step,
    entry: int,
    bootstrap_value: float,
    apply_update: ApplyUpdate[Any],
) -> None:
    """Increment the trace z of `entry`, add α δ z to every entry, and decay z by γλ."""
    agent, settings = run.agent, run.agent.settings
    active_traces: ActiveTraces = agent.algorithm_state
    alpha, old_value = advance_step_size(agent, entry), agent.table[entry]
    target = step.reward + run.env.gamma * bootstrap_value
    # True online TD(λ) corrects for the change of this entry since the last step bootstrapped.
    is_corrected = settings.trace == DUTCH_TRACE_INDEX and active_traces.trace_count[0] > 0
    correction = old_value - active_traces.old_value[0] if is_corrected else 0.0
    active_traces.old_value[0] = bootstrap_value
    slot = _find_slot(active_traces, entry)
    retention = (
        1 - alpha
        if settings.trace == DUTCH_TRACE_INDEX
        else 1.0 * (settings.trace == ACCUMULATING_TRACE_INDEX)
    )
    trace, active_traces.traces[slot] = retention * active_traces.traces[slot] + alpha, 0.0
    td_error, decay = target - old_value + correction, run.env.gamma * settings.lambda_
    for other_slot in range(read_index(active_traces.trace_count, 0)):
        agent.table[active_traces.entries[other_slot]] += (
            td_error * active_traces.traces[other_slot]
        )
        active_traces.traces[other_slot] *= decay
    active_traces.traces[slot] = trace * decay
    if is_corrected:
        target += correction * (1 - alpha / trace)
        bootstrap_value = NO_BOOTSTRAP
    apply_update(run, step, UpdateTarget(entry, target, bootstrap_value, trace))
    if step.time_step % PRUNING_INTERVAL == PRUNING_INTERVAL - 1:
        _drop_traces(run, MIN_TRACE * alpha)


def _find_slot(active_traces: ActiveTraces, entry: int) -> int:
    """Return the slot of `entry`, allocating one with trace 0 if it has none."""
    slot = int(active_traces.slot_of_entry[entry])
    if slot == NO_SLOT:
        slot = active_traces.slot_of_entry[entry] = read_index(active_traces.trace_count, 0)
        active_traces.entries[slot], active_traces.traces[slot] = entry, 0.0
        active_traces.trace_count[0] = slot + 1
    return slot


def _drop_traces(run: RunState[Any], threshold: float) -> None:
    """Remove the eligibility traces of `run` that are below `threshold`."""
    env, agent, _ = run
    active_traces: ActiveTraces = agent.algorithm_state
    kept_count = 0
    for slot in range(read_index(active_traces.trace_count, 0)):
        entry = read_index(active_traces.entries, slot)
        if active_traces.traces[slot] >= threshold:
            active_traces.traces[kept_count] = active_traces.traces[slot]
            active_traces.entries[kept_count] = entry
            active_traces.slot_of_entry[entry] = kept_count
            kept_count += 1
        else:
            active_traces.slot_of_entry[entry] = NO_SLOT
            refresh_value(run, entry if agent.table_kind == TableKind.V else get_state(env, entry))
    active_traces.trace_count[0] = kept_count


RULE_TEMPLATE = "{0} ← {0} + α z δ wherever the trace z > 0, with δ = R + γ {1} − {2}"

TD_LAMBDA: Learner[Any] = replace(
    TD,
    title="TD(λ)",
    defaults=PREDICTION_DEFAULTS | TRACE_DEFAULTS,
    on_step=update_td_lambda,
    on_episode_end=clear_traces,
    create_state=create_traces,
    scales_default_alpha=False,  # accumulating traces diverge at large step sizes
    step_cost=3,
    rule=RULE_TEMPLATE.format("V(s)", "V(S′)", "V(S)"),
)
SARSA_LAMBDA: Learner[Any] = replace(
    SARSA,
    title="SARSA(λ)",
    defaults=ON_POLICY_DEFAULTS | TRACE_DEFAULTS,
    select_action=select_from_traced_q,
    on_step=update_sarsa_lambda,
    on_episode_end=clear_traces,
    create_state=create_traces,
    step_cost=3,
    rule=RULE_TEMPLATE.format("Q(s, a)", "Q(S′, A′)", "Q(S, A)"),
)
WATKINS_Q_LAMBDA = replace(
    SARSA_LAMBDA,
    title="Watkins's Q(λ)",
    defaults=OFF_POLICY_DEFAULTS | TRACE_DEFAULTS,
    on_step=update_watkins_q_lambda,
    is_on_policy_control=False,
    bootstrap_symbol="max Q(S′, ·)",
    rule=RULE_TEMPLATE.format("Q(s, a)", "max Q(S′, ·)", "Q(S, A)"),
)
