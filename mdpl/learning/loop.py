"""The agent-environment loop that every learner runs: select an action, step, update."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.environment import (
    Environment,
    LoopState,
    Outcome,
    count_choices,
    get_recorded_choice,
    get_recorded_outcome,
    is_episode_over,
    is_flat,
    is_recorded,
    is_terminal,
    is_truncated,
    sample_outcome,
    start_episode,
)
from mdpl.learning.exploration import Exploration, SelectChoice, select_uniform
from mdpl.learning.indexing import mask_index
from mdpl.learning.learner import Callback, Learner, SelectAction
from mdpl.learning.metrics import (
    CHECKPOINT_STEPS,
    NO_DECISION,
    REWARD_INDEX,
    StepTotals,
    compute_squared_error,
    load_totals,
    store_checkpoint,
    store_totals,
)
from mdpl.learning.updates import ApplyUpdate, RunState, Step, apply_update
from mdpl.support.jit import Kernel

# The fields of a LoopState: numba crashes on a SIGINT that arrives while it returns a NamedTuple.
type LoopStateFields = tuple[int, int, int, float]
type Loop[State] = Callable[[RunState[State], LoopState, int, int], LoopStateFields]
type LoopKernel = Kernel[[RunState[Any], LoopState, int, int], LoopStateFields]


class LoopConstants(NamedTuple):
    """The callbacks and flags that are compiled into a loop. Equal constants share a kernel."""

    select_action: SelectAction[Any]
    exploration: Exploration
    on_step: Callback[Any, Step]
    on_episode_end: Callback[Any, LoopState]
    table_kind: int
    needs_next_action: bool
    has_exploring_starts: bool
    is_flat: bool  # if True, the loop supports only a flat environment

    @classmethod
    def from_learner(cls, learner: Learner[Any], envs: list[Environment]) -> LoopConstants:
        return cls(
            learner.select_action,
            learner.exploration,
            learner.on_step,
            learner.on_episode_end,
            learner.table_kind.value,
            learner.needs_next_action,
            learner.has_exploring_starts and not is_recorded(envs[0]),
            all(map(is_flat, envs)),
        )


@cache
def get_kernel(constants: LoopConstants) -> LoopKernel:
    return Kernel(create_loop(constants))


def create_loop(
    loop_constants: LoopConstants, update_callback: ApplyUpdate[Any] = apply_update
) -> Loop[Any]:
    """Return the interpreted loop for `loop_constants`; it passes updates to `update_callback`."""
    select_action, (select_choice, observe_step, _), on_step, on_episode_end = loop_constants[:4]
    table_kind, needs_next_action, has_exploring_starts, requires_flat = flags = loop_constants[4:]
    has_pending_choices = needs_next_action or has_exploring_starts

    def run_loop(
        run: RunState[Any], loop_state: LoopState, step_limit: int, episode_limit: int
    ) -> LoopStateFields:
        """Run until `step_limit` or `episode_limit` is reached."""
        env, agent, metrics = run
        # From this, the compiler removes the code for other tables and environments.
        assert agent.table_kind == table_kind and (not requires_flat or is_flat(env))
        while loop_state.step_count < step_limit and agent.episode_count[0] < episode_limit:
            if loop_state.episode_length == 0:
                loop_state = start_episode(env, loop_state, agent.random_state)
                agent.initial_state[0] = loop_state.state
                if has_exploring_starts:
                    agent.next_choice[0] = select_uniform(env, loop_state.state, agent.random_state)
            checkpoint_step = CHECKPOINT_STEPS[metrics.checkpoint_count[0]]
            stop_step = min(step_limit, checkpoint_step)
            totals = load_totals(metrics, agent.episode_count[0])
            is_episode_done = is_episode_over(env, loop_state)
            while not is_episode_done:
                time_step, state = loop_state.episode_length, mask_index(loop_state.state)
                choice = _pop_next_choice(run) if has_pending_choices else NO_CHOICE
                choice = _resolve_choice(run, loop_state, choice, select_action, select_choice)
                reward, next_state = _take_step(run, loop_state, state, choice)
                totals = _add_step(run, totals, state, choice, reward, loop_state.discount)
                loop_state = LoopState(
                    loop_state.step_count + 1,
                    time_step + 1,
                    next_state,
                    loop_state.discount * env.gamma,
                )
                next_choice, is_episode_done = NO_CHOICE, is_episode_over(env, loop_state)
                is_episode_done |= observe_step(
                    env, agent, Step(time_step, state, choice, reward, next_state, NO_CHOICE)
                )
                if needs_next_action and not is_terminal(env, next_state):
                    next_choice = _resolve_choice(
                        run, loop_state, NO_CHOICE, select_action, select_choice
                    )
                    agent.next_choice[0] = next_choice
                on_step(
                    run,
                    Step(time_step, state, choice, reward, next_state, next_choice),
                    update_callback,
                )
                if loop_state.step_count == stop_step:
                    break
            store_totals(metrics, agent.episode_count[0], totals)
            if is_episode_done:
                on_episode_end(run, loop_state, update_callback)
                loop_state = _finish_episode(run, loop_state)
            if loop_state.step_count == checkpoint_step:
                store_checkpoint(metrics, agent.episode_count[0], agent.average_reward[0])
        return (
            loop_state.step_count,
            loop_state.episode_length,
            loop_state.state,
            loop_state.discount,
        )

    # numba's cache is keyed by name, to which `Kernel` appends a hash of the callbacks.
    run_loop.__qualname__ += "_" + "".join(f"{flag:d}" for flag in flags)
    return run_loop


def _pop_next_choice[State](run: RunState[State]) -> int:
    choice, run.agent.next_choice[0] = int(run.agent.next_choice[0]), NO_CHOICE
    return choice


def _resolve_choice[State](
    run: RunState[State],
    loop_state: LoopState,
    choice: int,
    select_action: SelectAction[State],
    select_choice: SelectChoice,
) -> int:
    """Return the choice at `loop_state`: `choice`, the recorded one, or `select_action`'s."""
    if choice == NO_CHOICE:
        choice = get_recorded_choice(run.env, loop_state)
    if choice == NO_CHOICE:
        choice = select_action(run.env, run.agent, mask_index(loop_state.state), select_choice)
    return mask_index(choice)


def _take_step[State](
    run: RunState[State], loop_state: LoopState, state: int, choice: int
) -> Outcome:
    """Take `choice` in `state`, and record the visit."""
    env, agent, metrics = run
    if is_recorded(env):
        outcome = get_recorded_outcome(env, loop_state)
    else:
        outcome = sample_outcome(env, choice, agent.random_state)
    (reward, successor), history = outcome, metrics.history
    agent.visit_counts[state] += 1
    if len(history):
        row = mask_index(loop_state.step_count & (len(history) - 1))
        history[row, 0], history[row, 1], history[row, 2] = choice, reward, successor
    return Outcome(reward, mask_index(successor))


def _add_step[State](
    run: RunState[State],
    totals: StepTotals,
    state: int,
    choice: int,
    reward: float,
    discount: float,
) -> StepTotals:
    """Return `totals` after `choice` in `state`, whose `reward` counts with `discount`."""
    is_optimal = int(run.metrics.reference.optimal_mask[choice])
    first_decision = totals.first_decision
    if first_decision == NO_DECISION and count_choices(run.env, state) > 1:
        first_decision = is_optimal
    return StepTotals(
        totals.episode_return + discount * reward,
        first_decision,
        totals.reward + reward,
        totals.optimal_step_count + is_optimal,
    )


def _finish_episode[State](run: RunState[State], loop_state: LoopState) -> LoopState:
    env, agent, metrics = run
    episode = agent.episode_count[0]
    metrics.lengths[episode] = loop_state.episode_length
    metrics.truncated_mask[episode] = is_truncated(env, loop_state)
    metrics.cumulative_rewards[episode] = metrics.running_totals[REWARD_INDEX]
    metrics.squared_errors[episode] = compute_squared_error(metrics, agent.average_reward[0])
    agent.episode_count[0], agent.next_choice[0] = episode + 1, NO_CHOICE
    return LoopState(loop_state.step_count, 0, loop_state.state, 1.0)
