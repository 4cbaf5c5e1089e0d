"""Builds a complete layout, scaled to the viewport, from node positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpl.figures.layout.labels import place_labels
from mdpl.figures.layout.layout_graph import SELF_LOOP_EXTENT, START_MARKER, LayoutGraph
from mdpl.figures.layout.router import Router
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Curve, Points, compute_bounds, is_crossing, sample_curves

MAX_SCALE = 1.35
STRETCH_RATIOS = np.geomspace(1 / 4, 4, 25)  # candidates for the x scale over the y scale


@dataclass(frozen=True, eq=False)
class Layout:
    """Positions are in pixels from the center of the viewport."""

    scale: float
    nodes: Points
    curves: list[Curve]
    label_positions: Points
    routing_cost: float = 0  # of bent, crossing and nearly touching edges, in pixels
    occlusion_count: int = 0  # labels that cover another edge or an arrowhead
    collision_count: int = 0  # labels that overlap a node or a label, and edges through a node
    crossing_count: int = 0  # pairs of edges that intersect
    panels: Sequence[Rect] = ()  # the borders of the trees of a forest


def fit_positions(graph: LayoutGraph, positions: Points, viewport: complex) -> tuple[Points, float]:
    """Return `positions` stretched to `viewport`, and the largest scale with no node overlap."""
    pairs = np.triu_indices(len(positions), 1)
    offsets = positions[pairs[0]] - positions[pairs[1]]
    stretched_offsets = STRETCH_RATIOS[:, None] * offsets.real + 1j * offsets.imag
    min_spacings = graph.compute_spacing(stretched_offsets, pairs).min(axis=1, initial=1e9)
    y_factors = 1 / min_spacings.clip(1e-9)
    x_factors = y_factors * STRETCH_RATIOS
    top_left, bottom_right = compute_bounds(positions)
    extent = bottom_right - top_left
    margin = graph.max_node_size + SELF_LOOP_EXTENT
    scales = np.minimum(
        viewport.real / (x_factors * extent.real + margin.real),
        viewport.imag / (y_factors * extent.imag + margin.imag),
    )
    best_index = np.lexsort((np.abs(np.log(STRETCH_RATIOS)), -np.log(scales).round(2)))[0]
    # Above scale 1, half of the extra space enlarges the text and half separates the nodes.
    scale = min(scales[best_index], (scales[best_index] + 1) / 2, MAX_SCALE)
    available_size = viewport / scale - margin
    # The remaining space lengthens the edges, by at most 1.8 in x and 1.6 in y.
    min_x, min_y = x_factors[best_index], y_factors[best_index]
    x = np.clip(available_size.real / (extent.real or 1), min_x, 1.8 * min_x)
    y = np.clip(available_size.imag / (extent.imag or 1), min_y, 1.6 * min_y)
    return x * positions.real + 1j * y * positions.imag, scale


def assemble_layout(graph: LayoutGraph, positions: Points, viewport: complex) -> Layout:
    """Route the edges and place the labels for `positions`, and scale the result to `viewport`."""
    curves, routing_cost = Router(graph, positions).route_edges()
    polylines = sample_curves(np.array(curves).reshape(-1, 4), 41)
    label_positions, collision_count, occlusion_count = place_labels(graph, positions, polylines)
    collision_count += _count_node_intersections(graph, positions, polylines)

    centers = np.concatenate([positions, label_positions])
    label_sizes = [edge.label_size or START_MARKER.size for edge in graph.edges]
    sizes = np.concatenate([graph.sizes, label_sizes])
    points = np.concatenate([centers - sizes / 2, centers + sizes / 2, *polylines])
    top_left, bottom_right = compute_bounds(points)
    center = (top_left + bottom_right) / 2
    layout_size = bottom_right - top_left
    scale = min(MAX_SCALE, viewport.real / layout_size.real, viewport.imag / layout_size.imag)
    return Layout(
        scale,
        (positions - center) * scale,
        [(curve - center) * scale for curve in curves],
        (label_positions - center) * scale,
        routing_cost,
        occlusion_count,
        collision_count,
        _count_crossings(polylines[:, ::5]),
    )


def _count_crossings(polylines: Points) -> int:
    """Count the pairs of `polylines` that intersect. Only overlapping bounding boxes are tested."""
    is_near = np.tri(len(polylines), k=-1, dtype=bool)
    for axis in (polylines.real, polylines.imag):
        is_before = axis.max(axis=1)[:, None] < axis.min(axis=1)
        is_near &= ~(is_before | is_before.T)
    first_lines, second_lines = polylines[np.argwhere(is_near).T]
    first_points, second_points = first_lines[:, :, None], second_lines[:, None]
    crossing_mask = is_crossing(
        first_points[:, :-1], first_points[:, 1:], second_points[..., :-1], second_points[..., 1:]
    )
    return int(crossing_mask.any(axis=(1, 2)).sum())


def _count_node_intersections(graph: LayoutGraph, positions: Points, polylines: Points) -> int:
    """Count the (edge, node) pairs in which the edge passes through the node."""
    return sum(
        int((shape.compute_distance(polylines - position) < -4).any(axis=1).sum())
        for shape, position in zip(graph.shapes, positions, strict=True)
    )
