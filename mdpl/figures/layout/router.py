"""Routes each edge along the candidate curve of lowest cost on a grid."""

from typing import NamedTuple

import numpy as np

from mdpl.figures.layout.curves import generate_curves
from mdpl.figures.layout.layout_graph import LayoutEdge, LayoutGraph
from mdpl.figures.scene.geometry import (
    Curve,
    Points,
    Shape,
    clip_curve,
    compute_bounds,
    sample_curves,
)
from mdpl.linalg.arrays import Indices, Vector

MIN_CELL_SIZE, MAX_DIAGONAL_CELLS = 10, 900
GRID_MARGIN = 400
NODE_CLEARANCE = 18  # between an edge and the nodes that it passes
# Added to the cost of 1 per pixel of edge length.
INSIDE_NODE_COST, NEAR_NODE_COST, ON_EDGE_COST, OUT_OF_BOUNDS_COST = 40.0, 3.0, 2.2, 0.7


class SampledCurves(NamedTuple):
    """The candidate curves of one edge, with a row per curve and a column per short segment."""

    curves: Points
    cells: Indices
    visible_lengths: Vector  # 0 inside the edge's own nodes
    excess_costs: Vector  # of the length above the shortest curve's, and of passing nodes
    shape_costs: Vector


class Router:
    """A grid over the layout, with the cost of routing an edge through each cell."""

    def __init__(self, graph: LayoutGraph, positions: Points) -> None:
        self.graph, self.positions = graph, positions
        corners = np.concatenate([positions - graph.sizes / 2, positions + graph.sizes / 2])
        top_left, bottom_right = compute_bounds(corners)
        self.cell_size = max(MIN_CELL_SIZE, abs(bottom_right - top_left) / MAX_DIAGONAL_CELLS)
        self.origin = top_left - GRID_MARGIN * (1 + 1j)
        grid_size = (bottom_right - top_left + 2 * GRID_MARGIN * (1 + 1j)) / self.cell_size
        self.column_count, self.row_count = int(grid_size.real) + 1, int(grid_size.imag) + 1
        x, y = np.ogrid[: self.column_count, : self.row_count]
        centers = (self.origin + self.cell_size * (x + 1j * y)).ravel()
        offsets = centers - (top_left + bottom_right) / 2
        is_outside = Shape(bottom_right - top_left).compute_distance(offsets) > 0
        self.edge_costs = OUT_OF_BOUNDS_COST * is_outside
        self.node_costs = np.zeros(centers.size)
        self.node_of_cell = np.full(centers.size, -1)
        for node, shape in enumerate(graph.shapes):
            self._rasterize_node(node, shape, centers)
        self.stencil = np.add.outer(self.row_count * np.arange(-2, 3), np.arange(-2, 3)).ravel()

    def route_edges(self) -> tuple[list[Curve], float]:
        """Return a curve for each edge, and their total cost above that of the shortest curves."""
        edges = self.graph.edges
        candidates = list(map(self._sample_candidates, edges))
        curves = [candidate.curves[0] for candidate in candidates]
        # Short edges are the most constrained and go first; self-loops and start arrows go last.
        lengths = [abs(curve[-1] - curve[0]) for curve in curves]
        order = np.lexsort((lengths, [not edge.is_proper for edge in edges])).tolist()
        cells = [np.zeros(0, dtype=int)] * len(edges)
        excess_costs = np.zeros(len(edges))
        for edge_index in 2 * order:
            self.edge_costs[cells[edge_index]] -= ON_EDGE_COST
            curves[edge_index], excess_costs[edge_index], cells[edge_index] = self._select_curve(
                candidates[edge_index]
            )
            self.edge_costs[cells[edge_index]] += ON_EDGE_COST
        return list(map(self._clip_to_nodes, edges, curves, strict=True)), excess_costs.sum()

    def _rasterize_node(self, node: int, shape: Shape, cell_centers: Points) -> None:
        extent = shape.size / 2 + NODE_CLEARANCE * (1 + 1j)
        row_count = self.row_count
        first_cell, last_cell = self._find_cells(self.positions[node] + np.array([-extent, extent]))
        (left, top), (right, bottom) = divmod(first_cell, row_count), divmod(last_cell, row_count)
        cells = np.add.outer(np.arange(left, right + 1) * row_count, np.arange(top, bottom + 1))
        distance = shape.compute_distance(cell_centers[cells] - self.positions[node])
        costs = np.where(distance < 3, INSIDE_NODE_COST, NEAR_NODE_COST) * (
            distance < NODE_CLEARANCE
        )
        is_higher = costs > self.node_costs[cells]
        self.node_costs[cells[is_higher]] = costs[is_higher]
        self.node_of_cell[cells[is_higher]] = node

    def _find_cells(self, points: Points) -> Indices:
        coordinates = (points - self.origin) / self.cell_size + (0.5 + 0.5j)
        column = np.minimum(np.maximum(coordinates.real, 2), self.column_count - 3).astype(int)
        row = np.minimum(np.maximum(coordinates.imag, 2), self.row_count - 3).astype(int)
        cells: Indices = column * self.row_count + row
        return cells

    def _sample_candidates(self, edge: LayoutEdge) -> SampledCurves:
        curves, shape_costs = generate_curves(self.graph, self.positions, edge)
        sample_count = 8 + int(np.abs(np.diff(curves[0])).sum() / self.cell_size / 1.2)
        points = sample_curves(curves, sample_count)
        lengths, cells = np.abs(np.diff(points)), self._find_cells(points[:, 1:])
        nodes, node_costs = self.node_of_cell[cells], self.node_costs[cells]
        tail = edge.head if edge.tail is None else edge.tail
        is_endpoint = (nodes == edge.head) | (nodes == tail)
        is_visible = ~is_endpoint | (node_costs < INSIDE_NODE_COST)
        costs = np.vecdot(lengths, 1 + ~is_endpoint * node_costs) - lengths.sum(axis=1).min()
        return SampledCurves(curves, cells, lengths * is_visible, costs, shape_costs)

    def _select_curve(self, candidates: SampledCurves) -> tuple[Curve, float, Indices]:
        """Return the cheapest of `candidates`, its excess cost and the cells that it covers."""
        curves, cells, visible_lengths, excess_costs, shape_costs = candidates
        costs = excess_costs + np.vecdot(visible_lengths, self.edge_costs[cells])
        index = (costs + shape_costs).round(6).argmin()
        covered_cells = np.unique(cells[index, visible_lengths[index] > 0, None] + self.stencil)
        return curves[index], costs[index] + min(shape_costs[index], 60), covered_cells

    def _clip_to_nodes(self, edge: LayoutEdge, curve: Curve) -> Curve:
        tail_shape = Shape(0) if edge.tail is None else self.graph.shapes[edge.tail]
        return clip_curve(curve, tail_shape, self.graph.shapes[edge.head])
