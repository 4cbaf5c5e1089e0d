"""Expected updates of Q, distributed along trajectories or uniformly (Sutton and Barto, 8.6)."""

from dataclasses import replace

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind
from mdpl.learning.algorithms.lookahead import (
    LookaheadModel,
    compute_lookahead,
    create_lookahead_model,
)
from mdpl.learning.algorithms.temporal_difference import OFF_POLICY_DEFAULTS
from mdpl.learning.environment import get_state
from mdpl.learning.indexing import read_index
from mdpl.learning.learner import Learner
from mdpl.learning.updates import SIMULATED_TIME_STEP, ApplyUpdate, RunState, Step, create_target


def update_taken_choice(
    run: RunState[LookaheadModel], step: Step, apply_update: ApplyUpdate[LookaheadModel]
) -> None:
    """Move Q(S, A) toward Σ p(s′, r | S, A) [r + γ max Q(s′, ·)]."""
    value = compute_lookahead(run.env, run.agent, step.choice)
    apply_update(run, step, create_target(run.agent, step.choice, value))


def update_next_choice(
    run: RunState[LookaheadModel], step: Step, apply_update: ApplyUpdate[LookaheadModel]
) -> None:
    """Apply the expected update to the next choice in cyclic order, ignoring `step`."""
    model = run.agent.algorithm_state
    choice = read_index(model.sweep_cursor, 0)
    model.sweep_cursor[0] = choice + 1 if choice + 1 < len(run.agent.q) else 0
    state, reward = get_state(run.env, choice), model.choice_rewards[choice]
    update_taken_choice(
        run, Step(SIMULATED_TIME_STEP, state, choice, reward, state, NO_CHOICE), apply_update
    )


TRAJECTORY_SAMPLING = Learner(
    title="Trajectory sampling",
    table_kind=TableKind.Q,
    defaults=OFF_POLICY_DEFAULTS | {"alpha": 1},
    on_step=update_taken_choice,
    create_state=create_lookahead_model,
    reads_model=True,
    rule="Q(S, A) ← Q(S, A) + α δ, where δ = Σ p(s′, r | S, A) [r + γ max Q(s′, ·)] − Q(S, A)",
)
UNIFORM_SWEEPING = replace(
    TRAJECTORY_SAMPLING, title="Uniform sweeping", on_step=update_next_choice
)
