"""Lays out a path: its states in one row, and its action nodes in rows above and below.

A slot is a node's index along the path as x, and its row as y. The states are in row 0.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from mdpl.figures.layout.assembly import Layout, assemble_layout
from mdpl.figures.layout.layout_graph import MIN_ARROW_LENGTH, NODE_GAP, LayoutGraph
from mdpl.figures.layout.scores import score_legibility
from mdpl.figures.scene.geometry import Points

ACTION_GAP, ARROW_LENGTH = 12, 70
STRETCH_FACTORS = (1, 1.2, 1.5, 1.9, 2.4)  # of the minimum distances between states
MIN_STRETCHED_SCALE = 0.65  # a layout below it is not widened further
LEGIBILITY_TOLERANCE = 0.93  # a wider layout is preferred if it keeps this fraction of the score


def compute_line_layout(graph: LayoutGraph, order: Sequence[int], viewport: complex) -> Layout:
    """Return the layout of `graph` in `viewport`, with the states in `order`.

    Rightward actions are above the states and leftward actions below. If edges then cross,
    deterministic actions may go between the states, and the others on alternate sides.
    """
    layout = _stretch_slots(graph, order, _assign_slots(graph, order, False), viewport)
    if not layout.crossing_count:
        return layout
    alternating_layout = _stretch_slots(graph, order, _assign_slots(graph, order, True), viewport)
    return max(layout, alternating_layout, key=score_legibility)


def _assign_slots(graph: LayoutGraph, order: Sequence[int], is_alternating: bool) -> Points:
    slots = np.full(len(graph.shapes), np.nan, dtype=complex)
    slots[list(order)] = np.arange(len(order))
    tails, heads = graph.directed_pairs.T
    displacements = {
        action: slots[heads[tails == action]].real - slots[state].real
        for action, state in graph.state_of_action.items()
    }
    directions = {
        action: np.sign(displacement.min() + displacement.max())
        for action, displacement in displacements.items()
    }

    def generate_slots(action: int) -> Iterator[complex]:
        center, direction = slots[graph.state_of_action[action]], directions[action]
        side = (-1) ** center.real if is_alternating else direction or 1
        if is_alternating and direction and len(displacements[action]) == 1:
            yield center + direction / 2
        offsets = [direction / 2] if direction else [0, -0.5, 0.5]
        for row in count(1):
            yield from (center + x + 1j * y * row for x in offsets for y in (-side, side))

    for action in sorted(directions, key=lambda action: not directions[action]):
        occupied_slots = slots[~graph.state_mask]
        slots[action] = next(
            slot for slot in generate_slots(action) if not (np.abs(occupied_slots - slot) < 1).any()
        )
    return slots


def _stretch_slots(
    graph: LayoutGraph, order: Sequence[int], slots: Points, viewport: complex
) -> Layout:
    """Return the most widely spaced layout of `slots` within `LEGIBILITY_TOLERANCE` of the best."""
    layouts: list[Layout] = []
    scores: list[float] = []
    for factor in STRETCH_FACTORS:
        layout = assemble_layout(graph, _compute_positions(graph, order, slots, factor), viewport)
        layouts.append(layout)
        scores.append(score_legibility(replace(layout, scale=min(layout.scale, 1))))
        if layout.scale < max(MIN_STRETCHED_SCALE, LEGIBILITY_TOLERANCE * max(scores)):
            break
    return layouts[int(np.flatnonzero(np.array(scores) >= LEGIBILITY_TOLERANCE * max(scores))[-1])]


def _compute_positions(
    graph: LayoutGraph, order: Sequence[int], slots: Points, stretch: float
) -> Points:
    action_sizes = np.where(graph.state_mask, 0, graph.sizes)
    min_distance = stretch * (action_sizes.real.max() + ACTION_GAP)
    distances = []
    for index, pair in enumerate(pairwise(order)):
        action_width = action_sizes.real[slots == index + 0.5].sum()
        distance = _compute_state_distance(graph, pair, action_width, stretch)
        distances.append(max(min_distance, distance))
    boundaries = np.cumsum([0, min_distance, *distances, min_distance])
    x = np.interp(slots.real, np.arange(-1, len(order) + 1), boundaries)
    label_height = max((edge.label_size.imag for edge in graph.edges), default=0)
    state_height = graph.sizes[graph.states].imag.max()
    action_height = action_sizes.imag.max()
    first_y = (state_height + action_height) / 2 + label_height + ARROW_LENGTH
    y = first_y + (np.abs(slots.imag) - 1) * (action_height + label_height + NODE_GAP)
    return np.asarray(x + 1j * np.sign(slots.imag) * y)


def _compute_state_distance(
    graph: LayoutGraph, pair: tuple[int, int], action_width: float, stretch: float
) -> float:
    """Return the center distance of the states `pair`, with `action_width` free between them."""
    edges = (edge for edge in graph.edges if {edge.tail, edge.head} == set(pair))
    label_widths = [edge.label_size.real for edge in edges]
    node_width = float(graph.sizes[list(pair)].real.mean())
    distance = stretch * (max(node_width, *label_widths, 0) + NODE_GAP)
    if action_width:
        return max(distance, node_width + action_width + 2 * MIN_ARROW_LENGTH)
    if len(label_widths) == 1:  # two edges become arcs, with their labels clear of the states
        return max(distance, node_width + ARROW_LENGTH + label_widths[0])
    return distance
