"""The versions of a model that changes during a run, and the transfer of an agent between them."""

from typing import Any, NamedTuple

import numpy as np

from mdpl.core.model import Model
from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.stages import Stages
from mdpl.learning.agent import Agent, AgentSettings, TableKind
from mdpl.learning.environment import Environment
from mdpl.learning.greedy_policies import compute_soft_values, make_softmax_policy
from mdpl.learning.index_map import REMOVED_INDEX, IndexMap, copy_items
from mdpl.learning.metrics import ReferenceValues


class Phase(NamedTuple):
    """The model in which a run acts once it has taken `first_step` steps."""

    first_step: int
    index_map: IndexMap | None  # from the previous phase; None if the states and choices are equal
    stages: Stages  # for the names and the objective
    model: Model  # unrolled, with the rewards of the run
    env: Environment
    settings: AgentSettings
    reference: ReferenceValues

    @property
    def mdp(self) -> SparseMDP:
        return self.model.tensors


def transfer_agent(old_agent: Agent[Any], agent: Agent[Any], phase: Phase) -> None:
    """Copy into the new `agent` of `phase` the estimates and counts of `old_agent`."""
    assert phase.index_map is not None
    states, choices = phase.index_map
    entries = states if agent.table_kind == TableKind.V else choices
    if agent.table_kind == TableKind.DOUBLE_Q:
        entries = np.append(
            choices, np.where(choices == REMOVED_INDEX, REMOVED_INDEX, choices + len(agent.q))
        )
    copy_items(old_agent.v, agent.v, states)
    copy_items(old_agent.visit_counts, agent.visit_counts, states)
    copy_items(old_agent.q, agent.q, choices)
    copy_items(old_agent.choice_counts, agent.choice_counts, choices)
    if len(agent.scores):
        copy_items(old_agent.scores, agent.scores, choices)
    copy_items(old_agent.table, agent.table, entries)
    copy_items(old_agent.update_counts, agent.update_counts, entries)
    if agent.table_kind in (TableKind.Q, TableKind.DOUBLE_Q):
        agent.v[:] = compute_soft_values(phase.mdp, agent.q, agent.settings.value_epsilon)
    elif agent.table_kind == TableKind.PREFERENCES:
        agent.scores[:] = make_softmax_policy(phase.mdp, agent.q)
    agent.v[phase.mdp.terminal_mask] = 0
    agent.average_reward[:] = old_agent.average_reward
    agent.episode_count[:] = old_agent.episode_count
    agent.initial_state[0] = max(0, states[old_agent.initial_state[0]])
    if old_agent.next_choice[0] != NO_CHOICE:
        agent.next_choice[0] = choices[old_agent.next_choice[0]]
