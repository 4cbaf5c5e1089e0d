"""Conversion between models and NetworkX graphs. docs/formats.md lists the attributes."""

import math
from difflib import get_close_matches
from itertools import product
from typing import Any

import numpy as np
lazy import networkx

from mdpl.core import validators
from mdpl.core.batches import EdgeColumns
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.formats import attributes
from mdpl.formats.attributes import DEVIATION_KEY
from mdpl.formats.export import select_export_model
from mdpl.formats.roles import find_role
from mdpl.linalg.arrays import Indices, Numbers, gather_segment_indices
from mdpl.linalg.rational import compact_array
from mdpl.support import limits
from mdpl.support.errors import ModelError

# Only the type stubs make these classes generic. An alias is not evaluated by inspect.signature.
type DirectedGraph = networkx.DiGraph[Any]
type ModelGraph = networkx.MultiDiGraph[str]
type Edge = tuple[Any, Any, dict[str, Any]]

EDGE_KEYS = ("action", "probability", "reward")
# Attributes that would change the model if they were read, and what to write instead.
UNSUPPORTED_EDGE_ROLES = {
    "cost": "subtract it from `reward`",
    "done": "lead the edge to a terminal state",
}
UNSUPPORTED_NODE_ROLES = {
    "reward": "put the reward on the node's outgoing edges",
    "cost": "put it on the node's outgoing edges, as a negative `reward`",
    "done": "name it `terminal`",
}
UNSUPPORTED_GRAPH_KEYS = {
    **dict.fromkeys(["discount", "discount_factor", "beta"], "name it `gamma`"),
    **dict.fromkeys(["start", "initial", "initial_state"], "set `start` on the node"),
}


def to_graph(model: Model, states: Indices | None = None) -> ModelGraph:
    """Convert `model` to a NetworkX MultiDiGraph, with only the edges from `states` if set."""
    is_exact = model.tensors.is_exact
    if states is None:
        model, states = select_export_model(model), np.arange(len(model.states))
    outcomes = model.outcomes
    choices = gather_segment_indices(model.tensors.choice_offsets, states)
    edge_counts = outcomes.offsets[choices + 1] - outcomes.offsets[choices]
    limits.check_size(int(edge_counts.sum()), limits.MAX_GRAPH_EDGES, "edges in its NetworkX graph")
    edges = gather_segment_indices(outcomes.offsets, choices)
    choice_of_edge = np.repeat(choices, edge_counts)
    nodes = np.concatenate([states, np.setdiff1d(outcomes.successors[edges], states)])
    names = dict(zip(nodes.tolist(), model.states.take(nodes), strict=True))
    state_attributes = attributes.export_state_attributes(model, nodes)

    graph: ModelGraph = networkx.MultiDiGraph(**attributes.export_model_attributes(model))
    graph.add_nodes_from(
        (name, {"index": state, "terminal": False, **state_attributes.get(state, {})})
        for state, name in names.items()
    )
    action_names = [*graph.graph["actions"], None]  # CHANCE_ACTION is -1, so it indexes None
    numbers = outcomes.probabilities[edges], outcomes.rewards[edges]
    columns = (
        model.tensors.state_of_choice[choice_of_edge],
        outcomes.successors[edges],
        choice_of_edge,
        model.action_of_choice[choice_of_edge],
        *(numbers if is_exact else map(compact_array, numbers)),
        outcomes.noise.deviations[edges] if outcomes.noise else np.zeros(len(edges)),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for source, successor, choice, action, probability, reward, deviation in rows:
        graph.add_edge(
            names[source],
            names[successor],
            action=action_names[action],
            probability=probability,
            reward=reward,
            order=choice,
            **({DEVIATION_KEY: deviation} if deviation else {}),
        )
    return graph


def from_graph(graph: DirectedGraph) -> Model:
    """Build a model from a directed `graph` whose edges have `action`, `probability` and `reward`.

    The name of a node or an action is its `str`. `probability` defaults to 1, and `reward` to 0. A
    node whose edges have no `action` is a chance state, and one with no outgoing edge is terminal.
    """
    if not isinstance(graph, networkx.DiGraph):
        raise ModelError(
            f"`graph` must be a NetworkX DiGraph or MultiDiGraph, got {type(graph).__name__}",
            hint="each outcome is a directed edge",
        )
    edges: list[Edge] = sorted(graph.edges(data=True), key=_get_edge_order)
    _reject_misspelled_attributes(edges)
    _reject_unsupported_attributes(graph, edges)
    actions = _collect_actions(graph, edges)
    builder = ModelBuilder(
        attributes.parse_names(list(graph), "state", graph.graph),
        attributes.parse_names(actions, "action", graph.graph),
    )
    terminal_mask = np.array([_is_terminal(graph, node) for node in graph], dtype=bool)
    columns = _create_edge_columns(edges, list(graph), actions)
    builder.add_edges(columns, terminal_mask)
    state_attributes = dict(enumerate(graph.nodes.values()))
    # An edit of the graph may invalidate a stored policy without invalidating the model.
    model = attributes.build_attributed_model(
        builder, graph.graph, state_attributes, skip_invalid_policies=True
    )
    is_noisy = any(DEVIATION_KEY in edge_data for _, _, edge_data in edges)
    deviations = _collect_numbers(edges, DEVIATION_KEY, 0.0) if is_noisy else None
    return attributes.attach_deviations(model, columns, deviations, state_attributes)


def _collect_numbers(edges: list[Edge], key: str, default: float) -> Numbers:
    values = [edge_data.get(key, default) for _, _, edge_data in edges]
    return validators.validate_numbers(values, lambda i: _describe_attribute(key, edges[i]))


def _create_edge_columns(edges: list[Edge], nodes: list[Any], actions: list[Any]) -> EdgeColumns:
    node_indices = validators.build_index_map(nodes)
    action_indices = {None: CHANCE_ACTION} | validators.build_index_map(actions)
    edge_actions = [edge_data.get("action") for _, _, edge_data in edges]
    return EdgeColumns(
        source=validators.lookup_indices([edge[0] for edge in edges], node_indices, "state"),
        action=validators.lookup_indices(edge_actions, action_indices, "action"),
        successor=validators.lookup_indices([edge[1] for edge in edges], node_indices, "state"),
        probability=_collect_numbers(edges, "probability", 1.0),
        reward=_collect_numbers(edges, "reward", 0.0),
    )


def _get_edge_order(edge: Edge) -> float:
    """Return the sort key of `edge`. NetworkX groups edges by target, losing the action order."""
    order = edge[2].get("order")
    if order is None or type(order) is int:
        return math.inf if order is None else order
    return float(validators.validate_number(order, _describe_attribute("order", edge)))


def _collect_actions(graph: DirectedGraph, edges: list[Edge]) -> list[Any]:
    """Return the graph attribute `actions`, followed by the other actions of `edges`."""
    declared_actions = validators.validate_list(graph.graph.get("actions", []), "`actions`")
    try:
        actions = dict.fromkeys([*declared_actions, *(data.get("action") for _, _, data in edges)])
    except TypeError as error:
        message = f"an `action` must be hashable, such as a string or a number: {error}"
        raise ModelError(message) from None
    return [action for action in actions if action is not None]


def _reject_misspelled_attributes(edges: list[Edge]) -> None:
    """Raise ModelError if `edges` have a misspelled attribute name, such as `Reward`."""
    for keys in dict.fromkeys(tuple(data) for _, _, data in edges):
        for expected_key, key in product(EDGE_KEYS, map(str, keys)):
            is_similar = key[:1].lower() == expected_key[0] and get_close_matches(
                key.lower(), [expected_key], n=1, cutoff=0.8
            )
            is_weight = key == "weight" and not {"probability", "reward"} & set(keys)
            is_alias = find_role(key) == expected_key or (is_weight and expected_key == "reward")
            if expected_key not in keys and (is_similar or is_alias) and key != DEVIATION_KEY:
                raise ModelError(
                    f"an edge has the attribute `{key}`, and no `{expected_key}`",
                    hint="the edge attributes are `action`, `probability` and `reward`",
                )


def _reject_unsupported_attributes(graph: DirectedGraph, edges: list[Edge]) -> None:
    """Raise ModelError for an attribute of `graph` or `edges` in the UNSUPPORTED tables."""
    edge_keys = {key for _, _, data in edges for key in data}
    node_keys = {key for data in graph.nodes.values() for key in data} - {*attributes.STATE_KEYS}
    for subject, keys, hints in (
        ("an edge", edge_keys, UNSUPPORTED_EDGE_ROLES),
        ("a node", node_keys, UNSUPPORTED_NODE_ROLES),
        ("the graph", graph.graph, UNSUPPORTED_GRAPH_KEYS),
    ):
        for key in sorted(map(str, keys)):
            hint = hints.get(key) or hints.get(find_role(key) or "")
            if hint and len(key) > 1:  # `r` on a node is as likely to be a row or a radius
                message = f"{subject} has the attribute `{key}`, which is not supported"
                raise ModelError(message, hint=hint)


def _is_terminal(graph: DirectedGraph, node: object) -> bool:
    is_terminal = graph.nodes[node].get("terminal", not graph.succ[node])
    return validators.validate_boolean(is_terminal, f"`terminal` of `{node}`")


def _describe_attribute(key: str, edge: Edge) -> str:
    return f"`{key}` of the edge from `{edge[0]}` to `{edge[1]}`"
