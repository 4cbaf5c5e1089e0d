"""State orderings that are independent of the solution, which blank figures must hide."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import networkx
import numpy as np

from mdpl.figures.layout.layout_graph import LayoutGraph


def compute_reverse_postorder(graph: LayoutGraph) -> list[int]:
    """Return the states of `graph` in reverse DFS postorder, so only back edges point backward."""
    return list(networkx.dfs_postorder_nodes(graph.state_graph))[::-1]


def find_shared_sinks(graph: LayoutGraph) -> list[int]:
    """Return the states of `graph` with no successor and more than one predecessor."""
    states = graph.state_graph
    return [node for node in states if not states.out_degree(node) and states.in_degree(node) > 1]


def find_path_order(graph: LayoutGraph) -> list[int] | None:
    """Return the states of `graph` in path order, or None if it is not an undirected path."""
    states = graph.state_graph.to_undirected()
    if not networkx.is_tree(states) or any(degree > 2 for _, degree in states.degree):
        return None
    endpoints = [state for state in graph.states if states.degree[state] < 2]
    orders = [list(networkx.dfs_preorder_nodes(states, end)) for end in endpoints]

    def compute_cost(order: list[int]) -> tuple[int, int]:
        """Return (missing forward edges, index descents) over consecutive states of `order`."""
        has_edge = graph.state_graph.has_edge
        nonsink_states = [state for state in order if graph.state_graph.out_degree(state)]
        return (
            sum(not has_edge(a, b) for a, b in pairwise(order)),
            sum(a > b for a, b in pairwise(nonsink_states)),
        )

    return min(orders, key=compute_cost)


def compute_levels(graph: LayoutGraph) -> list[list[int]]:
    """Group the states of `graph` by topological generation or, if it is cyclic, by BFS depth."""
    if networkx.is_directed_acyclic_graph(graph.state_graph):
        return [list(level) for level in networkx.topological_generations(graph.state_graph)]
    sinks = find_shared_sinks(graph)
    layers = list(networkx.bfs_layers(graph.state_graph, graph.initial_states or [0]))
    unreachable_states = sorted(set(graph.states).difference(*layers))
    levels = [
        [state for state in layer if state not in sinks] for layer in [unreachable_states, *layers]
    ]
    return [level for level in (*levels, sinks) if level]


def compute_linear_order(graph: LayoutGraph) -> list[int]:
    """Return the candidate state order that minimizes the total transition length in `graph`.

    The cost of the declaration order is multiplied by 0.8. Orders that are directed paths take
    precedence, since they keep a cycle in sequence.
    """
    transitions = np.array(graph.transitions, dtype=int).reshape(-1, 2)
    declared_order = list(graph.states)

    def compute_cost(order: list[int]) -> float:
        distances = np.diff(np.argsort(order)[transitions])
        factor = 0.8 if order is declared_order else 1
        return factor * float(np.where(distances > 0, distances, -1.5 * distances).sum())

    banded_order = list(networkx.utils.cuthill_mckee_ordering(graph.state_graph.to_undirected()))
    banded_order = banded_order if banded_order[0] < banded_order[-1] else banded_order[::-1]
    orders = [declared_order, compute_reverse_postorder(graph), banded_order, banded_order[::-1]]
    paths = [order for order in orders if networkx.is_path(graph.state_graph, order)]
    return min(paths or orders, key=compute_cost)


def compute_ranks(graph: LayoutGraph, order: Sequence[int]) -> dict[int, float]:
    """Return the rank of each node of `graph`; a state's rank is its index in `order`.

    An action ranks 0.5 after its state, or 0.5 before it if it only leads backward.
    """
    ranks = {state: float(index) for index, state in enumerate(order)}
    for action, state in graph.state_of_action.items():
        heads = graph.directed_pairs[graph.directed_pairs[:, 0] == action, 1].tolist()
        is_backward = max(ranks[head] for head in heads) <= ranks[state] and heads != [state]
        ranks[action] = ranks[state] + (-0.5 if is_backward else 0.5)
    return ranks


def find_longest_path(graph: LayoutGraph, ranks: Mapping[int, float]) -> list[int]:
    """Return the nodes of the longest path along which `ranks` increase."""
    forward_edges = [
        (tail, head) for tail, head in graph.directed_pairs.tolist() if ranks[tail] < ranks[head]
    ]
    return networkx.dag_longest_path(networkx.DiGraph(forward_edges))
