"""Legibility scores of a layout. Higher is better."""

from math import exp, pow

import numpy as np

from mdpl.figures.layout.assembly import Layout
from mdpl.figures.layout.layout_graph import PREFERRED_SPACING, LayoutGraph
from mdpl.figures.scene.geometry import Points, is_oblique

SATURATION_SCALE = 1.0  # a larger scale raises the score only slightly

# Penalties are in pixels of edge length. PENALTY_SCALE of them per edge divide the score by e.
PENALTY_SCALE = 240
LENGTH_PENALTY, OBLIQUE_PENALTY, BEND_PENALTY, CROWDING_PENALTY = 0.11, 20, 100, 800
ROUTING_PENALTY, OCCLUSION_PENALTY, COLLISION_PENALTY = 1.3, 400, 1500

# The factors by which one defect reduces legibility. In a large graph, crossings count less.
CROSSING_FACTOR, OCCLUSION_FACTOR, COLLISION_FACTOR, SMALL_EDGE_COUNT = 0.89, 0.85, 0.5, 30


def score_legibility(layout: Layout, weight: float = 1) -> float:
    """Return the scale score of `layout` times a penalty factor per crossing and overlap.

    `weight` multiplies the scale, as a preference for this kind of layout.
    """
    return (
        score_scale(weight * layout.scale)
        * score_crossings(layout.crossing_count, len(layout.curves))
        * OCCLUSION_FACTOR**layout.occlusion_count
        * COLLISION_FACTOR**layout.collision_count
    )


def score_crossings(crossing_count: float, edge_count: int) -> float:
    return pow(CROSSING_FACTOR, crossing_count * min(1, SMALL_EDGE_COUNT / max(edge_count, 1)))


def score_layout(graph: LayoutGraph, layout: Layout) -> float:
    penalty = (
        ROUTING_PENALTY * layout.routing_cost
        + OCCLUSION_PENALTY * layout.occlusion_count
        + COLLISION_PENALTY * layout.collision_count
    )
    position_score = score_positions(graph, layout.nodes / layout.scale, layout.scale)
    crossing_score = score_crossings(layout.crossing_count, len(graph.edges))
    return position_score * crossing_score * _score_penalty(graph, penalty)


def score_positions(graph: LayoutGraph, positions: Points, scale: float) -> float:
    """Return the score of node `positions` at `scale`, assuming that every edge is straight."""
    edge_vectors = np.diff(positions[graph.undirected_pairs])
    penalty = (
        LENGTH_PENALTY * np.abs(edge_vectors).sum()
        + OBLIQUE_PENALTY * is_oblique(edge_vectors).sum()
        + BEND_PENALTY * _measure_bends(graph, positions)
        + CROWDING_PENALTY * _measure_crowding(graph, positions)
    )
    return score_scale(scale) * _score_penalty(graph, penalty) * _score_order(graph, positions)


def score_scale(scale: float) -> float:
    return min(scale, SATURATION_SCALE + 0.15 * (scale - SATURATION_SCALE))


def _score_penalty(graph: LayoutGraph, penalty: float) -> float:
    return exp(-penalty / (len(graph.edges) + 6) / PENALTY_SCALE)


def _score_order(graph: LayoutGraph, positions: Points) -> float:
    """Score the reading order of `positions` from 0 to 1.

    The score is 1 if the states are collinear, start on the left and lead rightward or downward.
    """
    points = positions[graph.states].round()
    misalignment = (min(len(set(points.real)), len(set(points.imag))) - 1) / len(points)
    start_x = points[graph.initial_states or graph.states].real.min()
    start_offset = (start_x - points.real.min()) / (np.ptp(points.real) + 1)
    vectors = np.diff(points[graph.acyclic_transitions])
    backward_count = min(
        np.sum((axis < 0) + 0.3 * (axis == 0)) for axis in (vectors.real, vectors.imag)
    )
    direction_score = 1 - 0.7 * backward_count / (len(vectors) + 4)
    return float((1 - 0.2 * misalignment) * (1 - 0.1 * start_offset) * direction_score)


def _measure_bends(graph: LayoutGraph, positions: Points) -> float:
    """Return the sum of squared turning angles at the action nodes with one successor."""
    tails, heads = graph.directed_pairs.T
    edge_mask = np.isin(tails, list(graph.state_of_action)) & (np.bincount(tails)[tails] == 1)
    states = positions[[graph.state_of_action[action] for action in tails[edge_mask]]]
    actions, successors = positions[tails[edge_mask]], positions[heads[edge_mask]]
    angles = np.angle((successors - actions) / (actions - states))
    return float((angles**2)[successors != states].sum())


def _measure_crowding(graph: LayoutGraph, positions: Points) -> float:
    """Return the sum of squared shortfalls from `PREFERRED_SPACING` over nonadjacent nodes."""
    pairs = np.nonzero(np.triu(~graph.adjacency, 1))
    spacing = graph.compute_spacing(positions[pairs[0]] - positions[pairs[1]], pairs)
    return float((np.maximum(PREFERRED_SPACING - spacing, 0) ** 2).sum())
