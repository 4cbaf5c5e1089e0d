"""Places each edge label at the lowest-cost position on or beside its edge."""

import numpy as np

from mdpl.figures.layout.layout_graph import START_MARKER, LayoutGraph
from mdpl.figures.scene.geometry import Points, compute_overlap
from mdpl.linalg.arrays import Vector

CANDIDATE_POINTS = slice(4, -4, 2)  # the polyline points at which a label may be placed
SIDE_COST = 0.7  # of a position beside the edge; a position at its end costs 0.5


def place_labels(
    graph: LayoutGraph, positions: Points, polylines: Points
) -> tuple[Points, int, int]:
    """Place the edge labels of `graph` along `polylines`, avoiding the nodes at `positions`.

    Return the label centers, the collision count and the occlusion count.
    """
    sizes = np.array([edge.label_size for edge in graph.edges], dtype=complex)
    centers = polylines[:, 0].copy()
    placed_mask = np.zeros(len(sizes), dtype=bool)
    collision_mask, occlusion_mask = np.zeros((2, len(sizes)), dtype=bool)
    lengths = np.abs(np.diff(polylines)).sum(axis=1)
    markers = polylines[[edge.tail is None for edge in graph.edges], 0]
    obstacles = np.append(positions, markers)
    obstacle_sizes = np.append(graph.sizes, [START_MARKER.size] * len(markers))
    # The second pass lets each label avoid the labels placed after it.
    for edge_index in 2 * [index for index in np.argsort(lengths, kind="stable") if sizes[index]]:
        label_size, placed_mask[edge_index] = sizes[edge_index], False
        candidates, costs = _generate_label_positions(polylines[edge_index], label_size)
        column = candidates[:, None]
        clearances = (np.append(obstacle_sizes, sizes[placed_mask]) + label_size) / 2 + (2 + 2j)
        offsets = column - np.append(obstacles, centers[placed_mask])
        collision_depths = compute_overlap(offsets, clearances).sum(axis=1)
        other_points = np.delete(polylines, edge_index, axis=0).ravel()
        search_radius = lengths[edge_index] / 2 + abs(label_size)
        is_near = np.abs(other_points - polylines[edge_index].mean()) < search_radius
        edge_overlap = _compute_max_overlap(
            column - other_points[is_near], label_size / 2 + (5 + 5j)
        )
        arrowhead_overlap = _compute_max_overlap(
            column - polylines[:, -1], label_size / 2 + (20 + 20j)
        )
        node_overlap = compute_overlap(
            column - positions, (graph.sizes + label_size) / 2 + (12 + 12j)
        )
        costs += (
            node_overlap.sum(axis=1) / 20
            + 20 * (collision_depths > 0)
            + collision_depths
            + 0.5 * (edge_overlap > 0)
            + edge_overlap / 15
            + arrowhead_overlap / 5
        )
        best_index = costs.argmin()
        centers[edge_index], placed_mask[edge_index] = candidates[best_index], True
        collision_mask[edge_index] = collision_depths[best_index] > 0
        occlusion_mask[edge_index] = (
            edge_overlap[best_index] > 5 or arrowhead_overlap[best_index] > 6
        )
    clearances = (graph.sizes + START_MARKER.size) / 2
    marker_count = np.count_nonzero(_compute_max_overlap(markers[:, None] - positions, clearances))
    return centers, int(collision_mask.sum() + marker_count), int(occlusion_mask.sum())


def _compute_max_overlap(offsets: Points, sizes: Points | complex) -> Vector:
    return np.asarray(compute_overlap(offsets, sizes).max(axis=1, initial=0))


def _generate_label_positions(polyline: Points, size: complex) -> tuple[Points, Vector]:
    """Return positions on `polyline` and on both sides of it for a label of `size`, with costs."""
    normals = 1j * np.exp(1j * np.angle(np.gradient(polyline)))
    distances = 0.5 / np.maximum(np.abs(normals.real) / size.real, np.abs(normals.imag) / size.imag)
    positions = polyline + np.outer([0, 1, -1], normals * (distances + 3))
    side_costs = np.array([[0], [SIDE_COST], [SIDE_COST]])
    costs = np.abs(np.linspace(-0.45, 0.55, len(polyline))) + side_costs
    return positions[:, CANDIDATE_POINTS].ravel(), costs[:, CANDIDATE_POINTS].ravel()
