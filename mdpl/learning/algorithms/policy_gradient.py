"""Policy gradients for a softmax over action preferences H (Sutton and Barto, 2.8 and 13)."""

import math
from dataclasses import replace

from mdpl.learning.agent import TableKind, advance_step_size, evaluate_schedule
from mdpl.learning.algorithms.monte_carlo import (
    BufferedApplyUpdate,
    BufferedRun,
    create_episode_buffer,
    get_step,
    record_step,
    store_returns,
    transfer_weight_sums,
)
from mdpl.learning.environment import LoopState, get_choices
from mdpl.learning.exploration import SOFTMAX_POLICY, store_softmax
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.learner import Learner, NoState
from mdpl.learning.updates import NO_BOOTSTRAP, ApplyUpdate, RunState, Step, UpdateTarget


def update_gradient_bandit(
    run: RunState[NoState], step: Step, apply_update: ApplyUpdate[NoState]
) -> None:
    """Apply the gradient bandit update to `step`, with advantage R − R̄ (R without a baseline)."""
    agent, visit_count = run.agent, run.agent.visit_counts[step.state]
    baseline = step.reward if visit_count == 1 else agent.v[step.state]
    _update_critic(run, step.state, step.reward, visit_count)
    advantage = step.reward - baseline if agent.settings.baseline else step.reward
    _ascend_gradient(run, step, advantage, apply_update)


def update_actor_critic(
    run: RunState[NoState], step: Step, apply_update: ApplyUpdate[NoState]
) -> None:
    """Apply the actor-critic update to `step`, with advantage γᵗ [R + γ V(S′) − V(S)]."""
    env, agent, _ = run
    target = step.reward + env.gamma * agent.v[step.next_state]
    td_error = _update_critic(run, step.state, target, agent.visit_counts[step.state])
    discount = 1.0 if env.gamma == 1 else math.pow(env.gamma, step.time_step)
    _ascend_gradient(run, step, discount * td_error, apply_update)


def update_reinforce(
    run: BufferedRun, loop_state: LoopState, apply_update: BufferedApplyUpdate
) -> None:
    """Apply REINFORCE to each step of the episode, with advantage γᵗ [G − baseline]."""
    agent, buffer, discount = run.agent, run.agent.algorithm_state, 1.0
    for time_step in range(store_returns(run, loop_state, agent.v[loop_state.state])):
        step, return_ = get_step(run, loop_state, time_step), buffer.returns[time_step]
        buffer.weight_sums[step.state] += 1
        td_error = _update_critic(run, step.state, return_, int(buffer.weight_sums[step.state]))
        advantage = td_error if agent.settings.baseline else return_
        _ascend_gradient(run, step, discount * advantage, apply_update)
        discount *= run.env.gamma


def _update_critic[State](
    run: RunState[State], state: int, target: float, visit_count: int
) -> float:
    """Apply V(`state`) ← V(`state`) + β δ, and return δ = `target` − V(`state`)."""
    agent, td_error = run.agent, float(target - run.agent.v[state])
    agent.v[state] += evaluate_schedule(agent, agent.settings.beta, visit_count) * td_error
    return td_error


def _ascend_gradient[State](
    run: RunState[State], step: Step, advantage: float, apply_update: ApplyUpdate[State]
) -> None:
    """Apply H(S, a) ← H(S, a) + α `advantage` [1(a = A) − π(a | S)] for every action a.

    All actions need the same α, so the updates of a state are counted at its first choice.
    """
    env, agent, _ = run
    alpha = advance_step_size(agent, read_index(env.choice_offsets, step.state))
    preference = agent.q[step.choice]
    for choice in get_choices(env, step.state):
        agent.q[mask_index(choice)] -= alpha * advantage * agent.scores[mask_index(choice)]
    agent.q[step.choice] = preference
    target = preference + advantage * (1 - agent.scores[step.choice])
    apply_update(run, step, UpdateTarget(step.choice, target, NO_BOOTSTRAP, alpha))
    store_softmax(env, agent, agent.q, step.state)


RULE_TEMPLATE = "H(S, a) ← H(S, a) + α {} [1(a = A) − π(a | S)] for every action a"

ACTOR_CRITIC: Learner[NoState] = Learner(
    title="Actor-critic",
    table_kind=TableKind.PREFERENCES,
    defaults={"alpha": 0.1, "beta": "1/n^0.6"},
    exploration=SOFTMAX_POLICY,
    on_step=update_actor_critic,
    step_cost=2,
    rule=RULE_TEMPLATE.format("γᵗ [R + γ V(S′) − V(S)]"),
)
GRADIENT_BANDIT = replace(
    ACTOR_CRITIC,
    title="Gradient bandit",
    defaults={"alpha": 0.1, "beta": "1/n", "baseline": True},
    on_step=update_gradient_bandit,
    rule=RULE_TEMPLATE.format("[R − baseline]"),
)
REINFORCE = Learner(
    title="REINFORCE",
    table_kind=TableKind.PREFERENCES,
    defaults={"alpha": 0.01, "beta": "1/n^0.6", "baseline": False},
    exploration=SOFTMAX_POLICY,
    on_step=record_step,
    on_episode_end=update_reinforce,
    create_state=create_episode_buffer,
    transfer_state=transfer_weight_sums,
    needs_complete_returns=True,
    step_cost=2,
    rule=RULE_TEMPLATE.format("γᵗ [G − baseline]"),
)
