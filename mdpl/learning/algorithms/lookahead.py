"""Control of state values by one-step lookahead (Sutton and Barto, sections 1.5 and 8.7)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpl.core.transforms import get_distribution_indices
from mdpl.learning.agent import Agent, TableKind, compute_max_q
from mdpl.learning.algorithms.temporal_difference import ON_POLICY_DEFAULTS, update_td
from mdpl.learning.environment import Environment, get_choices, is_recorded
from mdpl.learning.exploration import SelectChoice
from mdpl.learning.learner import Learner, RunContext
from mdpl.learning.updates import ApplyUpdate, RunState, Step, create_target
from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.factored import to_factored
from mdpl.linalg.row_means import RowMeans, compute_row_mean, create_row_means, invalidate_means


class LookaheadModel(NamedTuple):
    """The expected rewards and transition probabilities, as arrays for a compiled kernel."""

    choice_rewards: Vector
    distribution_of_choice: Indices
    transitions: RowMeans
    sweep_cursor: Indices  # the next choice of a uniform sweep


def create_lookahead_model(context: RunContext) -> LookaheadModel:
    mdp = context.mdp
    return LookaheadModel(
        np.ascontiguousarray(mdp.rewards.choice_rewards, dtype=float),
        get_distribution_indices(mdp, np.arange(mdp.choice_count)).astype(np.uint32),
        create_row_means(to_factored(mdp.transitions, mdp.state_count)),
        np.zeros(1, dtype=np.uint32),
    )


def compute_lookahead(env: Environment, agent: Agent[LookaheadModel], choice: int) -> float:
    """Return r(`choice`) + γ Σ p(s′ | `choice`) V(s′)."""
    invalidate_means(agent.algorithm_state.transitions)
    return _compute_memoized_lookahead(env, agent, choice)


def _compute_memoized_lookahead(
    env: Environment, agent: Agent[LookaheadModel], choice: int
) -> float:
    model = agent.algorithm_state
    expectation = compute_row_mean(model.transitions, model.distribution_of_choice[choice], agent.v)
    return float(model.choice_rewards[choice] + env.gamma * expectation)


def _store_lookahead(env: Environment, agent: Agent[LookaheadModel], state: int) -> None:
    invalidate_means(agent.algorithm_state.transitions)
    for choice in get_choices(env, state):
        agent.q[choice] = _compute_memoized_lookahead(env, agent, choice)


def select_by_lookahead(
    env: Environment, agent: Agent[LookaheadModel], state: int, select_choice: SelectChoice
) -> int:
    _store_lookahead(env, agent, state)
    return select_choice(env, agent, agent.q, state)


def update_after_greedy_step(
    run: RunState[LookaheadModel], step: Step, apply_update: ApplyUpdate[LookaheadModel]
) -> None:
    """Apply the TD(0) update, unless `step.choice` is not greedy."""
    best_value = _get_best_lookahead(run, step.state)
    if not run.agent.q[step.choice] < best_value:
        update_td(run, step, apply_update)


def update_by_value_iteration(
    run: RunState[LookaheadModel], step: Step, apply_update: ApplyUpdate[LookaheadModel]
) -> None:
    """Move V(S) toward max Σ p(s′, r | S, a) [r + γ V(s′)]."""
    apply_update(
        run, step, create_target(run.agent, step.state, _get_best_lookahead(run, step.state))
    )


def _get_best_lookahead(run: RunState[LookaheadModel], state: int) -> float:
    env, agent, _ = run
    if is_recorded(env):  # otherwise the selection of the action has computed it
        _store_lookahead(env, agent, state)
    return compute_max_q(env, agent.q, state)


TD_LOOKAHEAD = Learner(
    title="TD with look-ahead",
    table_kind=TableKind.V,
    defaults=ON_POLICY_DEFAULTS,
    select_action=select_by_lookahead,
    on_step=update_after_greedy_step,
    create_state=create_lookahead_model,
    reads_model=True,
    bootstrap_symbol="V(S′)",
)
RTDP = replace(
    TD_LOOKAHEAD,
    title="Real-time dynamic programming",
    defaults=ON_POLICY_DEFAULTS | {"alpha": 1},
    is_greedy_if_optimistic=True,
    on_step=update_by_value_iteration,
    rule="V(S) ← V(S) + α δ, where δ = max Σ p(s′, r | S, a) [r + γ V(s′)] − V(S)",
)
