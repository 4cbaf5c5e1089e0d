"""Node positions from Graphviz. Nodes have fixed sizes and no labels, so no font is loaded."""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from pygraphviz import AGraph

from mdpl.figures.layout.layout_graph import NODE_GAP, LayoutGraph
from mdpl.figures.layout.orders import compute_ranks, find_longest_path
from mdpl.figures.scene.geometry import Points

POINTS_PER_INCH = 72
LAYER_DISTANCES = np.arange(20, 1500, 4)  # candidates for the distance between adjacent layers

_GRAPHVIZ_LOCK = threading.Lock()  # its parser, layout engines and random state are global


def compute_layered_positions(
    graph: LayoutGraph, order: Sequence[int], *, should_straighten: bool = True
) -> Points:
    """Lay out `graph` with `dot`, with every edge oriented along `order`.

    With `should_straighten`, the longest path is kept straight. Otherwise action nodes are kept
    close to their states.
    """
    ranks = compute_ranks(graph, order)
    if should_straighten:
        weights = dict.fromkeys(pairwise(find_longest_path(graph, ranks)), 20)
    else:
        weights = {(state, action): 4 for action, state in graph.state_of_action.items()}
    edges = []
    for pair in map(tuple, graph.directed_pairs.tolist()):
        tail, head = sorted(pair, key=ranks.__getitem__)
        edges.append(f"{tail} -> {head} [weight={weights.get(pair, 1)}]")
    node_gap = 1.5 * NODE_GAP / POINTS_PER_INCH
    positions = _run_graphviz("dot", graph, edges, rankdir="LR", nodesep=node_gap)
    return _compact_layers(graph, positions)


@lru_cache(maxsize=16)  # the crossing estimate and the candidates use the same seeds
def compute_spring_positions(graph: LayoutGraph, seed: int) -> Points:
    """Lay out `graph` with `neato`, with its major axis horizontal and the start on the left."""
    edges = (f"{tail} -> {head}" for tail, head in graph.directed_pairs.tolist())
    positions = _run_graphviz("neato", graph, edges, start=seed, maxiter=200)
    positions -= positions.mean()
    positions *= np.exp(-0.5j * np.angle(np.sum(positions**2)))
    return -positions if positions[(graph.initial_states or [0])[0]].real > 0 else positions


def _compact_layers(graph: LayoutGraph, positions: Points) -> Points:
    """Return `positions` with the minimum layer gaps that fit the arrows and labels of `graph`."""
    layer_of_node = np.unique(positions.real.round(), return_inverse=True)[1]
    compact_positions = positions - positions.real
    for layer in range(1, layer_of_node.max() + 1):
        layer_mask = layer_of_node == layer
        layer_nodes, earlier_nodes = np.nonzero(layer_mask[:, None] & (layer_of_node < layer))
        widths = graph.sizes.real
        min_distance = (widths[layer_mask].max() + widths[layer_of_node == layer - 1].max()) / 2
        x = compact_positions.real.max() + 0.8 * min_distance + LAYER_DISTANCES
        offsets = x[:, None] + compact_positions[layer_nodes] - compact_positions[earlier_nodes]
        spacing = graph.compute_spacing(offsets, (layer_nodes, earlier_nodes))
        compact_positions[layer_mask] += x[(spacing >= 1).all(axis=1).argmax()]
    return compact_positions


def _run_graphviz(
    program: str, graph: LayoutGraph, edges: Iterable[str], **attributes: object
) -> Points:
    """Lay out `graph` with the Graphviz `program`, and return the node positions.

    `edges` are DOT statements: parsing DOT source is several times faster than adding nodes and
    edges through pygraphviz.
    """
    statements = [
        *(f'{name}="{value}"' for name, value in attributes.items()),
        'splines=none; node [label="", shape=box, fixedsize=true]',
        *(
            f'{node} [width="{size.real}", height="{size.imag}"]'
            for node, size in enumerate(graph.sizes / POINTS_PER_INCH)
        ),
        *edges,
    ]
    with _GRAPHVIZ_LOCK:
        dot_graph = AGraph(string=f"digraph {{{'; '.join(statements)}}}")
        dot_graph.layout(program)
        nodes = map(dot_graph.get_node, range(len(graph.shapes)))
        points = [node.attr["pos"].split(",") for node in nodes]
    return np.array([complex(float(x), -float(y)) for x, y in points])
