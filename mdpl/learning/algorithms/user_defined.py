"""Adapts a Python object that follows the protocol of docs/learning.md to the learner loop."""

import copy
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import Agent, TableKind, get_entry
from mdpl.learning.environment import Environment, LoopState, get_state
from mdpl.learning.exploration import FIXED_POLICY, Exploration
from mdpl.learning.index_map import IndexMap
from mdpl.learning.learner import Learner, RunContext, select_from_behavior, select_from_q
from mdpl.learning.updates import (
    NO_BOOTSTRAP,
    SIMULATED_TIME_STEP,
    ApplyUpdate,
    RunState,
    Step,
    UpdateTarget,
)
from mdpl.linalg.arrays import Vector
from mdpl.support.errors import OptionError

PROTOCOL_HINT = (
    "a learner has a dictionary `q` or `v`, a method `update(state, action, reward, next_state,"
    " next_actions)` and, for control, `select_action(state, actions)`"
)


class LearnerAdapter:
    """A run's copy of the learner `prototype`, with caches of state and action names."""

    def __init__(self, prototype: Any, context: RunContext) -> None:
        self.learner, self.stages = copy.deepcopy(prototype), context.stages
        self.names_of_state: dict[int, tuple[Hashable, tuple[str | None, ...]]] = {}  # by state
        self.choice_of_key: dict[Hashable, int] = {}  # for each key of `q` and `v`
        if hasattr(self.learner, "start_run"):
            self.learner.start_run(np.random.default_rng([*context.seed, 1]), context.env.gamma)

    def get_names(self, state: int) -> tuple[Hashable, tuple[str | None, ...]]:
        """Return the name of `state`, with its stage under a horizon, and those of its actions."""
        if state not in self.names_of_state:
            model, unrolled_model = self.stages.model, self.stages.unrolled_model
            stage, index = divmod(state, len(model.states))
            has_horizon = self.stages.objective.horizon is not None
            name = (model.states[index], stage) if has_horizon else model.states[index]
            choices = unrolled_model.tensors.get_choices(state)
            self.names_of_state[state] = name, tuple(map(unrolled_model.get_action_name, choices))
            for action, choice in zip(self.names_of_state[state][1], choices, strict=True):
                self.choice_of_key[name, action] = self.choice_of_key[name] = choice
        return self.names_of_state[state]


def forward_selection(env: Environment, agent: Agent[LearnerAdapter], q: Vector, state: int) -> int:
    name, actions = agent.algorithm_state.get_names(state)
    if (action := agent.algorithm_state.learner.select_action(name, actions)) not in actions:
        raise OptionError(
            f"`select_action` returned {action!r} in state {name!r}, whose actions are {actions}"
        )
    return int(env.choice_offsets[state]) + actions.index(action)


def forward_step(
    run: RunState[LearnerAdapter], step: Step, apply_update: ApplyUpdate[LearnerAdapter]
) -> None:
    adapter = run.agent.algorithm_state
    state, actions = adapter.get_names(step.state)
    action = actions[step.choice - int(run.env.choice_offsets[step.state])]
    adapter.learner.update(state, action, float(step.reward), *adapter.get_names(step.next_state))
    key = state if run.agent.table_kind == TableKind.V else (state, action)
    if (value := _get_table(adapter.learner).get(key)) is not None:
        _copy_entry(run, step, value, apply_update)


def finish_episode(
    run: RunState[LearnerAdapter], loop_state: LoopState, apply_update: ApplyUpdate[LearnerAdapter]
) -> None:
    """Call the user learner's `end_episode`, if defined, and copy its table into `run.agent`."""
    adapter = run.agent.algorithm_state
    if hasattr(adapter.learner, "end_episode"):
        adapter.learner.end_episode()
    for key, value in _get_table(adapter.learner).items():
        if (choice := adapter.choice_of_key.get(key)) is not None:
            state = get_state(run.env, choice)
            _copy_entry(
                run,
                Step(SIMULATED_TIME_STEP, state, choice, 0.0, state, NO_CHOICE),
                value,
                apply_update,
            )


def transfer_learner(
    run: RunState[LearnerAdapter], old_adapter: LearnerAdapter, index_map: IndexMap
) -> None:
    run.agent.algorithm_state.learner = old_adapter.learner


def _copy_entry(
    run: RunState[LearnerAdapter],
    step: Step,
    value: float,
    apply_update: ApplyUpdate[LearnerAdapter],
) -> None:
    entry = get_entry(run.agent, step.state, step.choice)
    if value != run.agent.table[entry]:
        apply_update(run, step, UpdateTarget(entry, float(value), NO_BOOTSTRAP, 1.0))


def _get_table(learner: Any) -> Any:
    return learner.q if hasattr(learner, "q") else getattr(learner, "v", None)


def adapt_learner(prototype: object) -> Learner[LearnerAdapter]:
    """Return the `Learner` that runs a copy of `prototype` in each run."""
    title = type(prototype).__name__
    if isinstance(prototype, type):
        raise OptionError(f"method must be an instance, got the class `{prototype.__name__}`")
    if not (hasattr(prototype, "update") and isinstance(_get_table(prototype), Mapping)):
        raise OptionError(f"method must be a name or a learner, got {title}", hint=PROTOCOL_HINT)
    is_prediction = not hasattr(prototype, "select_action")
    return Learner(
        title=str(getattr(prototype, "name", title)),
        table_kind=TableKind.Q if hasattr(prototype, "q") else TableKind.V,
        defaults={"epsilon": 0} if is_prediction else {},
        select_action=select_from_behavior if is_prediction else select_from_q,
        exploration=FIXED_POLICY if is_prediction else Exploration(forward_selection),
        on_step=forward_step,
        on_episode_end=finish_episode,
        create_state=partial(LearnerAdapter, prototype),
        transfer_state=transfer_learner,
        is_prediction=is_prediction,
        is_compilable=False,
        step_cost=100,
        max_default_episodes=1_000,
        rule="The learner's own update sets this entry",
    )
