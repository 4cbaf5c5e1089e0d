"""The interface between the learner loop and an algorithm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.stages import Stages
from mdpl.learning.agent import Agent, AgentSettings, TableKind
from mdpl.learning.environment import Environment, LoopState
from mdpl.learning.exploration import EPSILON_GREEDY, Exploration, SelectChoice
from mdpl.learning.index_map import IndexMap
from mdpl.learning.updates import ApplyUpdate, RunState, Step

type SelectAction[State] = Callable[[Environment, Agent[State], int, SelectChoice], int]
type Callback[State, Event] = Callable[[RunState[State], Event, ApplyUpdate[State]], None]
type NoState = tuple[()]


class RunContext(NamedTuple):
    """The argument of `Learner.create_state`: the inputs that size an algorithm's state."""

    env: Environment
    mdp: SparseMDP
    stages: Stages
    settings: AgentSettings
    entry_count: int  # of `Agent.table`
    seed: tuple[int, ...]


def create_empty_state(context: RunContext) -> Any:
    return ()


def select_from_q[State](
    env: Environment, agent: Agent[State], state: int, select_choice: SelectChoice
) -> int:
    return select_choice(env, agent, agent.q, state)


def select_from_behavior[State](
    env: Environment, agent: Agent[State], state: int, select_choice: SelectChoice
) -> int:
    return select_choice(env, agent, agent.settings.behavior, state)


def ignore_event[State](
    run: RunState[State], event: object, apply_update: ApplyUpdate[State]
) -> None:
    """Ignore `event`: the default for `on_step` and `on_episode_end`."""


def discard_state[State](run: RunState[State], old_state: State, index_map: IndexMap) -> None:
    """Discard `old_state`: the default `transfer_state`, for per-episode algorithm state."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner[State]:
    """A tabular algorithm, as the callbacks of the learner loop.

    `select_action`, `on_step` and `on_episode_end` are compiled into the loop, so they must be
    module-level functions that allocate no arrays. A callback may apply any number of updates.
    `create_state` runs once per run, uncompiled, and returns a tuple that the callbacks read as
    `agent.algorithm_state`.
    """

    title: str
    table_kind: TableKind
    # The hyperparameters that it reads, and their defaults. "explore" adds those of the strategy.
    defaults: Mapping[str, object] = field(default_factory=dict)
    # Defaults that take precedence in a run of sampled episodes whose number is known.
    sampling_defaults: Mapping[str, object] = field(default_factory=dict)
    select_action: SelectAction[State] = select_from_q  # passes its values to `exploration`
    exploration: Exploration = EPSILON_GREEDY
    on_step: Callback[State, Step] = ignore_event
    on_episode_end: Callback[State, LoopState] = ignore_event
    create_state: Callable[[RunContext], State] = create_empty_state
    # Fills the new state from the old one when the states or actions change; None if unsupported.
    transfer_state: Callable[[RunState[State], State, IndexMap], None] | None = discard_state
    is_prediction: bool = False  # estimates the values of a fixed policy, as opposed to control
    is_on_policy_control: bool = False  # learns the values of the policy that explores
    is_average: bool = False  # requires the average criterion
    is_compilable: bool = True
    needs_next_action: bool = False  # the loop selects A′ before calling `on_step`
    needs_complete_returns: bool = False  # truncated recorded episodes cause no update
    has_exploring_starts: bool = False  # episodes begin with a uniformly random state and action
    reads_model: bool = False  # its state is a copy of the model, to be replaced when that changes
    target_uses_epsilon: bool = False  # so the exploration strategy affects recorded episodes too
    scales_default_alpha: bool = False  # by the expected episode length, if that is long
    is_greedy_if_optimistic: bool = False  # ε defaults to 0 if the initial V bounds v* from above
    step_cost: int = 1  # the work of a step, in one-step updates, besides planning
    max_default_episodes: int = 1_000_000
    bootstrap_symbol: str = ""  # textbook notation for `UpdateTarget.bootstrap_value`
    rule: str = ""  # the update in symbols, unless its target is G or R + γ `bootstrap_symbol`
