"""The remarks of `mdpl check` on termination and end components, at γ = 1."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpl.graph.search import search_from_terminal_states
from mdpl.solvers.criteria.total import generate_infinite_value_warnings, reduce_task, unfold_task
from mdpl.solvers.messages import format_states
from mdpl.solvers.task import Task
from mdpl.support.errors import Diagnostic, NoAnswerError


def generate_end_component_remarks(task: Task) -> Iterator[Diagnostic]:
    return (replace(diagnostic, severity="remark") for diagnostic in _generate_diagnostics(task))


def _generate_diagnostics(task: Task) -> Iterator[Diagnostic]:
    if not task.mdp.terminal_mask.any():
        yield Diagnostic("the model has no terminal state, so episodes never terminate")
    elif (state_mask := ~search_from_terminal_states(task.mdp).reached_mask).any():
        yield Diagnostic(f"no terminal state is reachable from {format_states(task, state_mask)}")
    try:
        reduction = reduce_task(task := unfold_task(task))
    except NoAnswerError as error:
        yield from error.diagnostics
        return
    if reduction is None:
        return
    yield from generate_infinite_value_warnings(task, reduction)
    if (components := reduction.zero_reward_quotient.components).choice_mask.any():
        states = format_states(task, components.get_first_component(components.state_mask))
        yield Diagnostic(f"a policy can remain in the end component of {states} with reward 0")
    all_states_mask = np.ones(task.mdp.state_count, dtype=bool)
    if (component_mask := reduction.find_zero_gain_component(all_states_mask)) is not None:
        yield Diagnostic(
            f"the rewards in the end component of {format_states(task, component_mask)} average 0,"
            " so the total reward of a policy that remains in it is undefined"
        )
