"""Off-policy Monte Carlo by importance sampling (Sutton and Barto, sections 5.5 to 5.7)."""

from dataclasses import replace

from mdpl.learning.agent import TableKind, advance_step_size, evaluate_schedule, summarize_row
from mdpl.learning.algorithms.monte_carlo import (
    FIRST_VISIT_MC,
    BufferedApplyUpdate,
    BufferedRun,
    create_episode_buffer,
    get_step,
    record_step,
    record_visit,
    store_returns,
    transfer_weight_sums,
)
from mdpl.learning.environment import LoopState, count_choices
from mdpl.learning.exploration import compute_greedy_probability
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.learner import Learner
from mdpl.learning.updates import NO_BOOTSTRAP, Step, UpdateTarget


def record_ratio(run: BufferedRun, step: Step, apply_update: BufferedApplyUpdate) -> None:
    """Record `step` with the ratio π(A | S) / b(A | S)."""
    settings, buffer = run.agent.settings, run.agent.algorithm_state
    record_visit(run, step, apply_update)
    ratio = settings.policy[step.choice] / settings.behavior[step.choice]
    buffer.ratios[mask_index(step.time_step)] = ratio


def record_greedy_ratio(run: BufferedRun, step: Step, apply_update: BufferedApplyUpdate) -> None:
    """Record `step` with the ratio 1 / b(A | S), for the fixed or ε-greedy behavior policy b."""
    env, agent, _ = run
    record_step(run, step, apply_update)
    if len(agent.settings.behavior):
        probability = agent.settings.behavior[step.choice]
    else:
        epsilon = evaluate_schedule(agent, agent.settings.epsilon, agent.visit_counts[step.state])
        greedy_probability = compute_greedy_probability(env, agent, step.state, step.choice)
        probability = epsilon / count_choices(env, step.state) + (1 - epsilon) * greedy_probability
    agent.algorithm_state.ratios[mask_index(step.time_step)] = 1 / probability


def update_prediction(
    run: BufferedRun, loop_state: LoopState, apply_update: BufferedApplyUpdate
) -> None:
    """Update V(S) at each first visit, with the importance ratio W = Π π(A | S) / b(A | S)."""
    agent, buffer, ratio = run.agent, run.agent.algorithm_state, 1.0
    time_step = store_returns(run, loop_state, agent.v[loop_state.state])
    for index in range(buffer.first_visit_count[0] - 1 if time_step else -1, -1, -1):
        while time_step > read_index(buffer.first_visit_times, index):
            time_step = mask_index(time_step - 1)
            ratio = (
                ratio * buffer.ratios[time_step] if buffer.ratios[time_step] else 0.0
            )  # even after inf
        step = get_step(run, loop_state, time_step)
        _apply_ratio(run, step, step.state, ratio, apply_update)


def update_control(
    run: BufferedRun, loop_state: LoopState, apply_update: BufferedApplyUpdate
) -> None:
    """Update Q(S, A) at every visit, for the greedy policy that breaks ties by action order."""
    agent, buffer, ratio = run.agent, run.agent.algorithm_state, 1.0
    for time_step in range(store_returns(run, loop_state, agent.v[loop_state.state]) - 1, -1, -1):
        step = get_step(run, loop_state, time_step)
        _apply_ratio(run, step, step.choice, ratio, apply_update)
        is_greedy = step.choice == summarize_row(run.env, agent.q, step.state).first_choice
        if agent.settings.is_weighted and not is_greedy:  # all earlier steps have weight 0
            break
        ratio = ratio * buffer.ratios[time_step] if is_greedy else 0.0


def _apply_ratio(
    run: BufferedRun, step: Step, entry: int, ratio: float, apply_update: BufferedApplyUpdate
) -> None:
    """Update `entry` toward the return G of `step`, with the importance ratio W = `ratio`.

    Ordinary sampling uses the target W G. Weighted sampling uses the target G and the step size
    α W / mean W, which is W / C at α = 1/n.
    """
    agent, buffer = run.agent, run.agent.algorithm_state
    return_ = buffer.returns[step.time_step]
    if not agent.settings.is_weighted:
        target = UpdateTarget(entry, ratio * return_, NO_BOOTSTRAP, advance_step_size(agent, entry))
        apply_update(run, step, target)
    elif ratio > 0:
        buffer.weight_sums[entry] += ratio
        update_count = agent.update_counts[entry] = agent.update_counts[entry] + 1
        scale = evaluate_schedule(agent, agent.settings.alpha, update_count) * update_count
        step_size = min(1.0, scale * ratio / buffer.weight_sums[entry])
        apply_update(run, step, UpdateTarget(entry, return_, NO_BOOTSTRAP, step_size))


RULE_TEMPLATE = "{0} ← {0} + α [W G − {0}] if ordinary, or {0} + (W / C) [G − {0}] if weighted"

MC_OFF_POLICY = replace(
    FIRST_VISIT_MC,
    title="Off-policy Monte Carlo",
    defaults={"alpha": "1/n", "epsilon": 0, "behavior": "uniform", "importance": "weighted"},
    on_step=record_ratio,
    on_episode_end=update_prediction,
    transfer_state=transfer_weight_sums,
    rule=RULE_TEMPLATE.format("V(S)"),
)
MC_OFF_POLICY_CONTROL = Learner(
    title="Off-policy Monte Carlo control",
    table_kind=TableKind.Q,
    defaults={"alpha": "1/n", "epsilon": "1/n^0.1", "behavior": None, "importance": "weighted"},
    on_step=record_greedy_ratio,
    on_episode_end=update_control,
    create_state=create_episode_buffer,
    transfer_state=transfer_weight_sums,
    needs_complete_returns=True,
    rule=RULE_TEMPLATE.format("Q(S, A)"),
)
