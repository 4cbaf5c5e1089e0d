"""Remarks on properties of a model that are valid but often unintended."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpl.core.invariants import format_choice
from mdpl.core.model import Model
from mdpl.graph.search import search_breadth_first
from mdpl.solvers.remarks import generate_end_component_remarks
from mdpl.solvers.task import Task
from mdpl.support.errors import Diagnostic


def diagnose_end_components(model: Model) -> tuple[Diagnostic, ...]:
    """Return remarks on the end components of `model` under the total-reward criterion."""
    objective = replace(model.default_objective, gamma=None).resolve(gamma=1, horizon=math.inf)
    return tuple(generate_end_component_remarks(Task.from_model(model, objective)))


def diagnose_unreachable_states(model: Model) -> Iterator[Diagnostic]:
    if model.start_probabilities is None:
        return
    reachable_mask = search_breadth_first(model.tensors, model.start_probabilities > 0).reached_mask
    if len(unreachable_states := np.flatnonzero(~reachable_mask)):
        first_name = model.states[int(unreachable_states[0])]
        states = format_choice(first_name, None, len(unreachable_states) - 1)
        hint = "in a .mdp file, `keep reachable` omits unreachable states"
        yield Diagnostic(f"{states} is unreachable from `start`", None, hint, "remark")
