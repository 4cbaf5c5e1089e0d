"""One-step temporal-difference methods (Sutton and Barto, chapter 6 and section 10.3)."""

from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import TableKind, evaluate_schedule
from mdpl.learning.environment import is_terminal
from mdpl.learning.exploration import FIXED_POLICY, compute_expected_q, select_greedy
from mdpl.learning.index_map import IndexMap
from mdpl.learning.learner import Learner, NoState, RunContext, select_from_behavior
from mdpl.learning.random_numbers import sample_uniform
from mdpl.learning.updates import ApplyUpdate, RunState, Step, create_target, create_td_target
from mdpl.linalg.arrays import Indices

PREDICTION_DEFAULTS = {"alpha": "1/n^0.7", "epsilon": 0}
ON_POLICY_DEFAULTS = {"alpha": "1/n^0.6", "explore": "epsilon-greedy"}
OFF_POLICY_DEFAULTS = ON_POLICY_DEFAULTS | {"epsilon": "1/n^0.1"}  # ε can decay slowly
# These find rare and distant rewards, and resolve them at any γ.
Q_LEARNING_SAMPLING_DEFAULTS = {"alpha": "1/n^(k/K)", "explore": "count-based"}


def get_next_q[State](run: RunState[State], step: Step) -> float:
    """Return Q(S′, A′); 0 if S′ is terminal."""
    return 0.0 if step.next_choice == NO_CHOICE else float(run.agent.q[step.next_choice])


def update_td[State](run: RunState[State], step: Step, apply_update: ApplyUpdate[State]) -> None:
    """Apply V(S) ← V(S) + α [R + γ V(S′) − V(S)]."""
    apply_update(run, step, create_td_target(run, step, step.state, run.agent.v[step.next_state]))


def update_sarsa[State](run: RunState[State], step: Step, apply_update: ApplyUpdate[State]) -> None:
    """Apply Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]."""
    apply_update(run, step, create_td_target(run, step, step.choice, get_next_q(run, step)))


def update_expected_sarsa(
    run: RunState[NoState], step: Step, apply_update: ApplyUpdate[NoState]
) -> None:
    """Apply Q(S, A) ← Q(S, A) + α [R + γ Σ π(a | S′) Q(S′, a) − Q(S, A)]."""
    next_q = compute_expected_q(run.env, run.agent, step.next_state)
    apply_update(run, step, create_td_target(run, step, step.choice, next_q))


def update_q_learning[State](
    run: RunState[State], step: Step, apply_update: ApplyUpdate[State]
) -> None:
    """Apply Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) − Q(S, A)]."""
    next_q = run.agent.v[step.next_state]  # `apply_update` maintains v = max Q
    apply_update(run, step, create_td_target(run, step, step.choice, next_q))


def update_double_q(run: RunState[NoState], step: Step, apply_update: ApplyUpdate[NoState]) -> None:
    """Apply Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax Q₁(S′, ·)) − Q₁(S, A)].

    Each half of the table is Q₁ with probability 1/2.
    """
    env, agent, _ = run
    choice_count = len(agent.q)
    q1_offset = choice_count * int(sample_uniform(agent.random_state) >= 0.5)
    next_q = 0.0
    if not is_terminal(env, step.next_state):
        greedy_choice = select_greedy(
            env, agent.table[q1_offset:], step.next_state, agent.random_state
        )
        next_q = agent.table[choice_count - q1_offset + greedy_choice]
    apply_update(run, step, create_td_target(run, step, q1_offset + step.choice, next_q))


class StepCounter(NamedTuple):
    step_count: Indices


def create_step_counter(context: RunContext) -> StepCounter:
    return StepCounter(np.zeros(1, dtype=np.int64))


def transfer_step_counter(
    run: RunState[StepCounter], old_counter: StepCounter, index_map: IndexMap
) -> None:
    run.agent.algorithm_state.step_count[:] = old_counter.step_count


def update_differential_sarsa(
    run: RunState[StepCounter], step: Step, apply_update: ApplyUpdate[StepCounter]
) -> None:
    """Apply R̄ ← R̄ + β δ and Q(S, A) ← Q(S, A) + α δ, for δ = R − R̄ + Q(S′, A′) − Q(S, A)."""
    agent, (step_count,) = run.agent, run.agent.algorithm_state
    target = step.reward - agent.average_reward[0] + get_next_q(run, step)
    step_count[0] += 1
    beta = evaluate_schedule(agent, agent.settings.beta, step_count[0])
    agent.average_reward[0] += beta * (target - agent.q[step.choice])
    apply_update(run, step, create_target(agent, step.choice, target))


TD: Learner[NoState] = Learner(
    title="TD(0)",
    table_kind=TableKind.V,
    defaults=PREDICTION_DEFAULTS | {"batch": False},
    select_action=select_from_behavior,
    exploration=FIXED_POLICY,
    on_step=update_td,
    is_prediction=True,
    scales_default_alpha=True,  # values propagate one state per update
    bootstrap_symbol="V(S′)",
)
SARSA: Learner[NoState] = Learner(
    title="SARSA",
    table_kind=TableKind.Q,
    defaults=ON_POLICY_DEFAULTS,
    on_step=update_sarsa,
    needs_next_action=True,
    is_on_policy_control=True,
    bootstrap_symbol="Q(S′, A′)",
)
EXPECTED_SARSA: Learner[NoState] = Learner(
    title="Expected SARSA",
    table_kind=TableKind.Q,
    defaults=ON_POLICY_DEFAULTS,
    on_step=update_expected_sarsa,
    is_on_policy_control=True,
    target_uses_epsilon=True,
    bootstrap_symbol="Σ π(a | S′) Q(S′, a)",
)
Q_LEARNING: Learner[NoState] = Learner(
    title="Q-learning",
    table_kind=TableKind.Q,
    defaults=OFF_POLICY_DEFAULTS | {"alpha": "0.3/n^0.55"},  # limits the maximization bias
    sampling_defaults=Q_LEARNING_SAMPLING_DEFAULTS,
    on_step=update_q_learning,
    bootstrap_symbol="max Q(S′, ·)",
)
DOUBLE_Q_LEARNING: Learner[NoState] = Learner(
    title="Double Q-learning",
    table_kind=TableKind.DOUBLE_Q,
    defaults=OFF_POLICY_DEFAULTS,
    sampling_defaults=Q_LEARNING_SAMPLING_DEFAULTS,
    on_step=update_double_q,
    bootstrap_symbol="Q₂(S′, argmax Q₁(S′, ·))",
)
DIFFERENTIAL_SARSA = Learner(
    title="Differential SARSA",
    table_kind=TableKind.Q,
    defaults=ON_POLICY_DEFAULTS | {"beta": "1/n^0.8"},
    on_step=update_differential_sarsa,
    create_state=create_step_counter,
    transfer_state=transfer_step_counter,
    needs_next_action=True,
    is_on_policy_control=True,
    is_average=True,
    rule="Q(S, A) ← Q(S, A) + α δ and R̄ ← R̄ + β δ, where δ = R − R̄ + Q(S′, A′) − Q(S, A)",
)
