"""Policy iteration that evaluates by SARSA updates and improves every `improve_every` episodes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import Agent
from mdpl.learning.algorithms.temporal_difference import SARSA
from mdpl.learning.environment import Environment, get_choices
from mdpl.learning.exploration import SelectChoice
from mdpl.learning.learner import Learner, RunContext
from mdpl.linalg.arrays import Indices, Vector


class QSnapshot(NamedTuple):
    """Q at the last policy improvement."""

    q: Vector
    versions: Indices  # per state, the 1-based improvement at which its choices were copied


def create_snapshot(context: RunContext) -> Any:
    mdp = context.mdp
    return QSnapshot(np.zeros(mdp.choice_count), np.zeros(mdp.state_count, dtype=np.int64))


def select_from_snapshot(
    env: Environment, agent: Agent[Any], state: int, select_choice: SelectChoice
) -> int:
    """Call `select_choice` in `state` with the snapshot of Q from the last policy improvement.

    Q(S, ·) changes only after a step from S, so it is copied lazily, on the next visit to S.
    """
    snapshot: QSnapshot = agent.algorithm_state
    version = 1 + agent.episode_count[0] // agent.settings.improve_every
    if snapshot.versions[state] != version:
        snapshot.versions[state] = version
        for choice in get_choices(env, state):
            snapshot.q[choice] = agent.q[choice]
    agent.greedy_choices[state] = NO_CHOICE  # it is that of Q, not of the snapshot
    return select_choice(env, agent, snapshot.q, state)


TD_POLICY_ITERATION: Learner[Any] = replace(
    SARSA,
    title="TD policy iteration",
    defaults={**SARSA.defaults, "improve_every": 10},
    select_action=select_from_snapshot,
    create_state=create_snapshot,
)
