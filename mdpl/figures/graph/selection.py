"""Selects the states that a diagram expands. It reads the `SparseMDP` and builds no outcomes."""

from collections.abc import Iterator
from string.templatelib import Template

import numpy as np

from mdpl.core.model import Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.figures.options import FigureOptions
from mdpl.graph.search import find_choices_into, find_successors, search_breadth_first
from mdpl.linalg.arrays import Indices
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option

# Without `depth`, a neighborhood has depth 2 if it stays within these limits, and otherwise 1.
MAX_DEFAULT_NEIGHBORHOOD_CHOICES = 12
MAX_DEFAULT_NEIGHBORHOOD_STATES = 12


def select_expanded_states(model: Model, options: FigureOptions) -> Indices:
    """Return the states to draw with their actions. Their successors are drawn unexpanded.

    Raise NoAnswerError if the diagram exceeds a size limit.
    """
    state_mask = options.select_states(model)
    if options.around is None:
        states: Indices = np.flatnonzero(state_mask)
    else:
        center = model.states.get_index(options.around)
        states = _find_neighborhood(model.tensors, center, options.depth)
        states = states[state_mask[states] | (states == center)]
    for item_count, max_count, unit in _generate_size_checks(model.tensors, states):
        if item_count > max_count:
            raise NoAnswerError(
                f"the graph is too large to draw: it has {item_count:,} {unit},"
                f" and the limit is {max_count:,}",
                hint=_suggest_smaller_view(model, options),
            )
    return states


def _find_neighborhood(mdp: SparseMDP, center: int, depth: int | None) -> Indices:
    """Return the states fewer than `depth` transitions from `center`."""
    source_mask = np.arange(mdp.state_count) == center
    if mdp.terminal_mask[center]:  # it has no successors, so search from its predecessors too
        source_mask[mdp.state_of_choice[find_choices_into(mdp, source_mask)]] = True
    search = search_breadth_first(mdp, source_mask, max_depth=(depth or 2) - 1)
    states: Indices = np.flatnonzero(search.reached_mask)
    if depth is None and not _is_within_default_limits(mdp, states):
        return np.flatnonzero(source_mask)
    return states


def _is_within_default_limits(mdp: SparseMDP, states: Indices) -> bool:
    return (
        _count_choices(mdp, states) <= MAX_DEFAULT_NEIGHBORHOOD_CHOICES
        and _count_state_nodes(mdp, states) <= MAX_DEFAULT_NEIGHBORHOOD_STATES
    )


def _count_choices(mdp: SparseMDP, states: Indices) -> int:
    return int(np.diff(mdp.choice_offsets)[states].sum())


def _count_state_nodes(mdp: SparseMDP, states: Indices) -> int:
    """Return the size of the union of `states` and their successors."""
    return len(np.union1d(states, find_successors(mdp, states)))


def _generate_size_checks(mdp: SparseMDP, states: Indices) -> Iterator[tuple[int, int, str]]:
    """Yield (count, limit, unit) for each diagram size limit on `states`, cheapest count first."""
    yield len(states), limits.MAX_DIAGRAM_STATES, "states"
    yield _count_state_nodes(mdp, states), limits.MAX_DIAGRAM_STATES, "states"
    edge_count = sum(_count_state_nodes(mdp, state) - 1 for state in states[:, None])
    yield edge_count, limits.MAX_DIAGRAM_EDGES, "edges"
    yield _count_choices(mdp, states), limits.MAX_DIAGRAM_CHOICES, "state-action pairs"


def _suggest_smaller_view(model: Model, options: FigureOptions) -> Template:
    backup_option = Option("view", "backup")
    if options.around is not None:
        hint = t"try {backup_option}, which shows the best actions and most probable outcomes"
        if (options.depth or 1) > 1:
            return t"reduce {Option('depth', options.depth)}, or " + hint
        return hint
    start = model.start_probabilities
    state = int((~model.tensors.terminal_mask if start is None else start).argmax())
    return (
        t"draw a subgraph with {Option('around', model.states[state])} or {Option('states')},"
        t" or one state's backup with {backup_option};"
        t" for a family, try {Option('view', 'grid')} or {Option('view', 'plot')}"
    )
