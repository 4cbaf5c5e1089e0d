"""The candidate curves of an edge, between node centers, and the aesthetic cost of each."""

from itertools import product
from typing import NamedTuple

import numpy as np

from mdpl.figures.layout.layout_graph import (
    MIN_ARROW_LENGTH,
    SELF_LOOP_EXTENT,
    START_MARKER,
    LayoutEdge,
    LayoutGraph,
)
from mdpl.figures.scene.geometry import Points, compute_overlap, compute_projected_width, is_oblique
from mdpl.linalg.arrays import Vector

# The lateral offset of an inner control point, as a fraction of the edge length.
CONTROL_OFFSETS = (0, 0.12, -0.12, 0.25, -0.25, 0.42, -0.42, 0.65, -0.65)
BENDS = np.array([(a, b) for a, b in product(CONTROL_OFFSETS, repeat=2) if a * b > -0.04])
ARC_HEIGHT_RATIO = 0.75  # the height of a symmetric cubic arc over that of its control points
ARC_CLEARANCE = 26
DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)  # of a self-loop or a start arrow


class CurveCandidates(NamedTuple):
    curves: Points
    costs: Vector  # in pixels of edge length


def generate_curves(graph: LayoutGraph, positions: Points, edge: LayoutEdge) -> CurveCandidates:
    if edge.tail is None:
        return _generate_start_arrows(graph, positions, edge)
    if edge.tail == edge.head:
        return _generate_self_loops(graph, positions, edge.head)
    has_reverse_edge = (graph.directed_pairs == (edge.head, edge.tail)).all(axis=1).any()
    start, end = positions[edge.tail], positions[edge.head]
    label_offset = 0.7 * max(0, float(compute_projected_width(edge.label_size, end - start)) - 45)
    lateral_offset = 34 + 0.03 * abs(end - start) + label_offset if has_reverse_edge else 0
    if has_reverse_edge and edge.label_size and graph.state_mask[[edge.tail, edge.head]].all():
        sizes = np.append(graph.sizes[[edge.tail, edge.head]] / 2, edge.label_size)
        occupied_length = compute_projected_width(sizes, 1j * (end - start)).sum()
        if abs(end - start) < occupied_length + MIN_ARROW_LENGTH:
            # The label does not fit between the states, so the only arc rises above them.
            height = compute_projected_width(sizes[:2], end - start).max() + ARC_CLEARANCE
            curves, costs = _generate_arcs(start, end, height / ARC_HEIGHT_RATIO)
            return CurveCandidates(curves[:1], costs[:1])
    return _generate_arcs(start, end, lateral_offset)


def _generate_arcs(start: complex, end: complex, lateral_offset: float) -> CurveCandidates:
    """Return candidate Bézier curves from `start` to `end`, with a cost for bends and asymmetry.

    `lateral_offset` separates antiparallel edges.
    """
    length = abs(end - start)
    bends = (BENDS * np.clip(length, 400, 800) - lateral_offset) / length
    axial_offsets = np.where(np.abs(bends) * length > 250, 0.15, 0.3)
    controls = [0, 1] + [1, -1] * axial_offsets + 1j * bends
    unit_curves = np.column_stack([np.zeros(len(BENDS)), controls, np.ones(len(BENDS))])
    # A bend is most noticeable in a horizontal or vertical edge.
    bend_cost = 15 if lateral_offset or is_oblique(np.array(end - start)) else 70
    costs = bend_cost * BENDS.any(axis=1) + 40 * np.abs(bends[:, 0] - bends[:, 1])
    return CurveCandidates(start + (end - start) * unit_curves, costs)


def _generate_start_arrows(
    graph: LayoutGraph, positions: Points, edge: LayoutEdge
) -> CurveCandidates:
    """Return a candidate start arrow per direction for `edge`; arrows from the left cost least."""
    offsets = _compute_offsets(graph, edge.head, SELF_LOOP_EXTENT - 12 + abs(edge.label_size))
    curves = positions[edge.head] + np.outer(offsets, np.linspace(1, 0, 4))
    overlaps = compute_overlap(curves[:, :1] - positions, graph.sizes / 2 + START_MARKER.size)
    deviation = 1 + DIRECTIONS.real + (DIRECTIONS.real > -0.99) + DIRECTIONS.imag / 12
    angle_costs = _compute_angle_costs(graph, positions, edge.head)
    return CurveCandidates(curves, angle_costs + 2000 * overlaps.any(axis=1) + 60 * deviation)


def _generate_self_loops(graph: LayoutGraph, positions: Points, node: int) -> CurveCandidates:
    """Return a candidate self-loop per direction for `node`; a loop above it costs least."""
    offsets = _compute_offsets(graph, node, SELF_LOOP_EXTENT)
    curves = positions[node] + np.outer(offsets, [0, 1.3 - 0.8j, 1.3 + 0.8j, 0])
    costs = _compute_angle_costs(graph, positions, node) + 12 * (1 + DIRECTIONS.imag)
    return CurveCandidates(curves, costs)


def _compute_offsets(graph: LayoutGraph, node: int, distance: float) -> Points:
    """Return the offset, in each direction, of the point `distance` outside the shape of `node`."""
    half_size = graph.sizes[node] / 2
    outline = half_size.real * DIRECTIONS.real + 1j * half_size.imag * DIRECTIONS.imag
    offsets: Points = outline + distance * DIRECTIONS
    return offsets


def _compute_angle_costs(graph: LayoutGraph, positions: Points, node: int) -> Vector:
    """Return a cost per entry of `DIRECTIONS`, positive within 0.7 radians of an edge of `node`."""
    edge_vectors = positions[graph.adjacency[node]] - positions[node]
    angles = np.abs(np.angle(DIRECTIONS[:, None] * edge_vectors.conj())).min(axis=1, initial=np.pi)
    costs: Vector = 900 * np.maximum(0.7 - angles, 0)
    return costs
