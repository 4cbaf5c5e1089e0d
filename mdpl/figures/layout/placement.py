"""Greedy placement, one node at a time, of the nodes that a candidate leaves unplaced."""

import numpy as np

from mdpl.figures.layout.candidates import Candidate
from mdpl.figures.layout.layout_graph import MIN_EDGE_ANGLE, PREFERRED_SPACING, LayoutGraph
from mdpl.figures.scene.geometry import Points, is_crossing, is_oblique, is_obstructed
from mdpl.linalg.arrays import Indices, Mask, Vector

LATTICE_SITE_COUNT = 800
SPACING_SITE_COUNT, CROSSING_SITE_COUNT = 320, 90  # the cheapest sites kept for each later test
# An edge costs (length / UNIT_EDGE_LENGTH) ** LENGTH_EXPONENT, and the other costs are relative.
UNIT_EDGE_LENGTH, LENGTH_EXPONENT = 340, 1.7
CROSSING_COST, OBSTRUCTION_COST, OBLIQUE_COST = 1.6, 2.2, 0.3
CROWDING_COST, SHARP_ANGLE_COST = 1.5, 0.8
ACTION_EDGE_WEIGHT = 1.6  # keeps an action node near its state


class Placer:
    def __init__(self, graph: LayoutGraph, candidate: Candidate, available_size: complex) -> None:
        self.graph = graph
        self.placed_mask = candidate.placed_mask
        self.positions = np.where(self.placed_mask, candidate.positions, 0)
        fixed_mask = self.placed_mask & (not candidate.is_movable)
        self.movable_nodes = _compute_insertion_order(graph, fixed_mask)
        if self.movable_nodes:
            placement_size = self._scale_positions(candidate, available_size - graph.max_node_size)
            self.sites = _create_lattice(placement_size, self.positions[fixed_mask])
        for node in 2 * self.movable_nodes:
            self._insert_nodes([node])

    def reinsert_nodes(self) -> bool:
        """Reinsert each movable node with its two nearest nodes; return whether any node moved."""
        movable_nodes = np.array(self.movable_nodes)
        initial_positions = self.positions.copy()
        for node in self.movable_nodes[::-1]:
            distances = np.abs(self.positions[movable_nodes] - self.positions[node])
            group = movable_nodes[np.argsort(distances)[:3]].tolist()
            previous_positions = self.positions.copy()
            if self._insert_nodes(group, previous_positions) <= self._insert_nodes(group):
                self.positions = previous_positions
        for node in self.movable_nodes:
            self._insert_nodes([node])
        return bool((self.positions != initial_positions).any())

    def _scale_positions(self, candidate: Candidate, size: complex) -> complex:
        """Scale the placed nodes to `size`, and return `size` enlarged to fit inline actions."""
        placed_positions = self.positions[self.placed_mask]
        inset = 0 if self.placed_mask.all() else candidate.inset
        x = _scale_coordinates(placed_positions.real, size.real, inset)
        y = _scale_coordinates(placed_positions.imag, size.imag, inset)
        self.positions[self.placed_mask] = x + 1j * y
        if candidate.has_inline_actions:
            x_scale, y_scale = self.graph.compute_inline_scale(self.positions, self.placed_mask)
            self.positions = x_scale * self.positions.real + 1j * y_scale * self.positions.imag
            return size * max(1, x_scale, y_scale)
        return size

    def _insert_nodes(self, nodes: list[int], positions: Points | None = None) -> float:
        """Place `nodes` in turn at their best sites, or at `positions`. Return the total cost."""
        self.placed_mask[nodes], total_cost = False, 0.0
        for node in nodes:
            sites = self.sites if positions is None else positions[[node]]
            self.positions[node], cost = self._find_best_site(node, sites)
            self.placed_mask[node], total_cost = True, total_cost + cost
        return total_cost

    def _find_best_site(self, node: int, sites: Points) -> tuple[complex, float]:
        """Return the entry of `sites` with the lowest placement cost for `node`, and that cost."""
        graph, positions, placed_mask = self.graph, self.positions, self.placed_mask
        neighbors = np.flatnonzero(graph.adjacency[node] & placed_mask)
        weights = np.where(graph.action_adjacency[node, neighbors], ACTION_EDGE_WEIGHT, 1)
        offsets = sites[:, None] - positions[neighbors]
        costs = (np.abs(offsets) / UNIT_EDGE_LENGTH) ** LENGTH_EXPONENT @ weights
        costs += OBLIQUE_COST * is_oblique(offsets).sum(axis=1)
        site_count = SPACING_SITE_COUNT if len(neighbors) else LATTICE_SITE_COUNT
        sites, costs = _select_cheapest_sites(sites, costs, site_count)

        other_positions = positions[placed_mask]
        spacing = graph.compute_spacing(sites[:, None] - other_positions, (node, placed_mask))
        deficit = 1.02 - spacing
        crowding = np.maximum(PREFERRED_SPACING - spacing, 0) ** 2
        costs += ((deficit > 0) * (8 + 60 * deficit) + CROWDING_COST * crowding).sum(axis=1)
        sites, costs = _select_cheapest_sites(sites, costs, CROSSING_SITE_COUNT)

        pairs = graph.undirected_pairs
        tails, heads = positions[pairs[placed_mask[pairs].all(axis=1)].T]
        new_edges = sites[:, None, None], positions[neighbors, None]
        costs += CROSSING_COST * is_crossing(*new_edges, tails, heads).sum(axis=(1, 2))
        obstructed_mask = is_obstructed(*new_edges, other_positions, graph.sizes[placed_mask])
        costs += OBSTRUCTION_COST * obstructed_mask.sum(axis=(1, 2))
        obstructing_mask = is_obstructed(tails, heads, sites[:, None], graph.sizes[[node]])
        costs += OBSTRUCTION_COST * obstructing_mask.sum(axis=1)
        neighbor_indices, second_neighbors = np.nonzero(graph.adjacency[neighbors] & placed_mask)
        apexes = positions[neighbors[neighbor_indices]]
        angles = np.angle((sites[:, None] - apexes) * (positions[second_neighbors] - apexes).conj())
        costs += SHARP_ANGLE_COST * np.maximum(1 - np.abs(angles) / MIN_EDGE_ANGLE, 0).sum(axis=1)
        return sites[costs.argmin()], costs.min()


def _select_cheapest_sites(sites: Points, costs: Vector, site_count: int) -> tuple[Points, Vector]:
    site_indices: Indices = np.argsort(costs.round(6), kind="stable")[:site_count]
    return sites[site_indices], costs[site_indices]


def _compute_insertion_order(graph: LayoutGraph, fixed_mask: Mask) -> list[int]:
    """Return the nodes outside `fixed_mask` in maximum cardinality search order."""
    order, visited_mask = [], fixed_mask.copy()
    while not visited_mask.all():
        visited_counts = graph.adjacency[:, visited_mask].sum(axis=1)
        order.append(int(np.where(visited_mask, -1, visited_counts).argmax()))
        visited_mask[order[-1]] = True
    return order


def _scale_coordinates(values: Vector, length: float, inset: float) -> Vector:
    """Map `values` onto `length` centered at 0, with margins of `inset` times their mean gap."""
    gap_count = len(np.unique(values.round(6))) - 1
    fractions = (values - values.min()) / np.ptp(values) - 0.5 if gap_count else 0 * values
    scaled_values: Vector = fractions * length * gap_count / (gap_count + 2 * inset or 1)
    return scaled_values


def _create_lattice(size: complex, anchors: Points) -> Points:
    """Return a lattice that covers `size`, with extra grid lines through and between `anchors`."""
    step = np.sqrt(size.real * size.imag / LATTICE_SITE_COUNT)

    def create_grid_lines(length: float, anchor_coordinates: Vector) -> Vector:
        positive_lines = np.arange(0, length / 2 + step, step)
        anchor_lines = np.unique(anchor_coordinates.round(3))
        anchor_lines = np.concatenate([anchor_lines, (anchor_lines[1:] + anchor_lines[:-1]) / 2])
        regular_lines = np.concatenate([-positive_lines[1:], positive_lines])
        distances = np.abs(regular_lines[:, None] - anchor_lines).min(axis=1, initial=np.inf)
        return np.concatenate([anchor_lines, regular_lines[distances > step / 2]])

    x, y = create_grid_lines(size.real, anchors.real), create_grid_lines(size.imag, anchors.imag)
    return (x[:, None] + 1j * y).ravel()
