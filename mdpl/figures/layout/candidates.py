"""Initial node positions for the layout search, of several kinds: layered, rows, ring, spring."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import pairwise
from math import ceil, sqrt

import networkx
import numpy as np

from mdpl.figures.layout import orders
from mdpl.figures.layout.engines import compute_layered_positions, compute_spring_positions
from mdpl.figures.layout.layout_graph import LayoutGraph
from mdpl.figures.scene.geometry import Points
from mdpl.linalg.arrays import Mask

MAX_NODES_PER_ROW = 9
MAX_PINNED_DISTANCE_RATIO = 30  # the largest distance between pinned nodes over the smallest
SPRING_SEED_COUNT = 10  # the two spring layouts with the fewest crossings become candidates


@dataclass(frozen=True, eq=False)
class Candidate:
    positions: Points  # in any unit; NaN for unplaced nodes
    weight: float  # multiplies the score, as a preference for this kind of layout
    is_rigid: bool = True  # whether the placed nodes may only be scaled and translated together
    is_movable: bool = False  # whether `Placer` may move the placed nodes
    has_inline_actions: bool = False  # whether an action node must fit between adjacent states
    inset: float = 0.25  # the margin around the placed nodes, as a fraction of their mean gap

    @property
    def placed_mask(self) -> Mask:
        return ~np.isnan(self.positions)

    @property
    def rigid_mask(self) -> Mask:
        return self.placed_mask & self.is_rigid


def generate_candidates(graph: LayoutGraph, aspect_ratio: float) -> Iterator[Candidate]:
    if len(graph.pinned_positions) > 1:
        yield from _generate_pinned_candidates(graph)
        return
    order = orders.compute_linear_order(graph)
    yield from generate_layered_candidates(graph)
    yield from _generate_forward_candidates(graph, order)
    yield from generate_row_candidates(graph, order, aspect_ratio)
    yield from _generate_level_candidates(graph)
    yield from _generate_ring_candidates(graph, order)
    yield from _generate_spring_candidates(graph)


def _generate_pinned_candidates(graph: LayoutGraph) -> Iterator[Candidate]:
    """Yield the pinned positions, up to `MAX_PINNED_DISTANCE_RATIO`, then evenly spaced ones."""
    points = np.array(list(graph.pinned_positions.values()))
    x, y = (np.unique(axis, return_inverse=True)[1] for axis in (points.real, points.imag))
    uniform_positions = _scatter_positions(graph, graph.pinned_positions, x + 1j * y)
    points /= np.abs([points.real, points.imag]).max()
    distances = np.abs(points[:, None] - points)[np.triu_indices(len(points), 1)]
    if distances.max() < MAX_PINNED_DISTANCE_RATIO * distances.min():
        normalized_points = (points - points[0]) / distances.min()
        pinned_positions = _scatter_positions(graph, graph.pinned_positions, normalized_points)
        yield Candidate(pinned_positions, 1.4, has_inline_actions=True)
        yield Candidate(pinned_positions, 1.25)
    yield Candidate(uniform_positions, 1.2, has_inline_actions=True)
    yield Candidate(uniform_positions, 0.95)


def generate_layered_candidates(graph: LayoutGraph) -> Iterator[Candidate]:
    """Yield layered layouts of `graph` in which only DFS back edges point leftward."""
    postorder = orders.compute_reverse_postorder(graph)
    yield Candidate(compute_layered_positions(graph, postorder), 1.25, is_rigid=False)
    if graph.state_of_action:
        positions = compute_layered_positions(graph, postorder, should_straighten=False)
        yield Candidate(positions, 1.2, is_rigid=False)


def _generate_forward_candidates(graph: LayoutGraph, order: list[int]) -> Iterator[Candidate]:
    """Yield a layout of `graph` layered by `order`, and a layout of its longest path in rows."""
    postorder = orders.compute_reverse_postorder(graph)
    if not graph.state_of_action and order != postorder:
        yield Candidate(compute_layered_positions(graph, order), 1.05, is_rigid=False)
    if len(path := orders.find_longest_path(graph, orders.compute_ranks(graph, postorder))) > 2:
        positions = _arrange_rows(graph, path, ceil(len(path) / MAX_NODES_PER_ROW))
        weight = 0.85 + 0.5 * len(path) / len(positions)
        yield Candidate(positions, weight, is_rigid=False, has_inline_actions=True)


def generate_row_candidates(
    graph: LayoutGraph, order: list[int], aspect_ratio: float
) -> Iterator[Candidate]:
    """Yield layouts with the states of `graph` in `order`, in rows that suit `aspect_ratio`.

    If a sink has several predecessors, all sinks are left unplaced.
    """
    if orders.find_shared_sinks(graph):
        order = [state for state in order if graph.state_graph.out_degree(state)]
    distances = [
        abs(order.index(tail) - order.index(head))
        for tail, head in graph.transitions
        if head in order
    ]
    is_chain = max(distances, default=1) == 1
    is_path = networkx.is_path(graph.state_graph, order)
    single_row_weight = 1.5 if is_chain else 1.1 if is_path else 1.02
    multirow_weight = 1.25 if is_chain else 1.2 if is_path else 1.05
    if len(order) <= MAX_NODES_PER_ROW:
        yield Candidate(_arrange_rows(graph, order, 1), single_row_weight)
    ideal_row_count = sqrt(len(order) / aspect_ratio)
    row_counts = {max(1, int(ideal_row_count)), ceil(ideal_row_count)}
    if is_path and not is_chain and graph.state_graph.has_edge(order[-1], order[0]):
        row_counts.add(2)  # a cycle ends below its start
    for row_count in sorted(row_counts):
        positions = _arrange_rows(graph, order, row_count)
        for pair in pairwise(order):
            actions = np.flatnonzero(graph.adjacency[list(pair)].all(axis=0) & ~graph.state_mask)
            if is_chain and len(actions) == 1:
                positions[actions] = positions[list(pair)] @ [0.55, 0.45]  # space for the label
        weight = single_row_weight if row_count == 1 else multirow_weight
        yield Candidate(positions, weight, has_inline_actions=True)


def _generate_level_candidates(graph: LayoutGraph) -> Iterator[Candidate]:
    """Yield the states grouped by `compute_levels`, once in columns and once in rows."""
    levels = orders.compute_levels(graph)
    points = {
        state: complex(depth, (index + 0.5) / len(level))
        for depth, level in enumerate(levels)
        for index, state in enumerate(level)
    }
    if len(levels) < len(points):
        positions = _scatter_positions(graph, points, np.array(list(points.values())))
        is_layered = all(points[tail].real != points[head].real for tail, head in graph.transitions)
        is_wide = max(map(len, levels)) > len(levels)
        yield Candidate(positions, 1.1, has_inline_actions=True, inset=0.1)
        yield Candidate(1j * positions.conj(), 1.4 if is_layered and is_wide else 1.05, inset=0)


def _generate_ring_candidates(graph: LayoutGraph, order: list[int]) -> Iterator[Candidate]:
    if len(order) > 2:
        points = np.exp(2j * np.pi * (np.arange(len(order)) / len(order) + 0.5))
        yield Candidate(_scatter_positions(graph, order, points), 1)


def estimate_crossing_count(graph: LayoutGraph) -> float:
    """Estimate the edge crossings of `graph` as half the minimum over three spring layouts."""
    layouts = (compute_spring_positions(graph, seed) for seed in range(3))
    return min(map(graph.count_crossings, layouts)) / 2


def _generate_spring_candidates(graph: LayoutGraph) -> Iterator[Candidate]:
    layouts = (compute_spring_positions(graph, seed) for seed in range(SPRING_SEED_COUNT))
    for positions in nsmallest(2, layouts, key=graph.count_crossings):
        yield Candidate(positions, 0.95, is_rigid=False, is_movable=True)


def _arrange_rows(graph: LayoutGraph, nodes: Sequence[int], row_count: int) -> Points:
    """Position `nodes` in `row_count` rows of alternating direction."""
    column_count = ceil(len(nodes) / row_count)
    row, column = np.divmod(np.arange(len(nodes)), column_count)
    x = np.where(row % 2, column_count - 1 - column, column)
    return _scatter_positions(graph, nodes, x + 1j * row)


def _scatter_positions(graph: LayoutGraph, nodes: Iterable[int], points: Points) -> Points:
    """Return a position per node of `graph`: `points` for `nodes`, and NaN for the others."""
    positions = np.full(len(graph.shapes), np.nan, dtype=complex)
    positions[list(nodes)] = points
    return positions
