"""Force-directed refinement, which spaces nodes evenly and aligns them.

Layouts are batched along the first axis of each array. Forces are in pixels per iteration.
"""

from itertools import combinations

import numpy as np

from mdpl.figures.layout.layout_graph import MIN_EDGE_ANGLE, LayoutGraph
from mdpl.figures.scene.geometry import Points, normalize_vectors
from mdpl.linalg.arrays import Mask, Vector

ITERATION_COUNT, MOMENTUM, MAX_SPEED = 30, 0.7, 22
EDGE_STIFFNESS, REPULSION_STRENGTH, CONTACT_STIFFNESS, BOUNDARY_STIFFNESS = 0.03, 12, 300, 0.3
EDGE_CLEARANCE = 45  # between an edge and the nodes that it passes
SNAP_DISTANCE = 25  # nodes whose x or y differ by less are aligned


def relax_positions(
    graph: LayoutGraph, positions: Points, rigid_masks: Mask, bounds: Points
) -> Points:
    """Relax `positions` within `bounds`. Nodes in `rigid_masks` only scale and shift together."""
    force_model = ForceModel(graph)
    state_mask, adjacency = graph.state_mask, graph.adjacency
    has_parallel_node = (adjacency[:, None] == adjacency).all(axis=2).sum(axis=1) > 1
    alignable_mask = state_mask | ~has_parallel_node  # parallel action nodes must both move aside
    preserved_pairs = adjacency & np.outer(alignable_mask, alignable_mask)
    preserved_pairs |= np.outer(state_mask, state_mask)
    snapped_pairs = adjacency | np.equal.outer(state_mask, state_mask)
    for pair_mask, tolerance in ((preserved_pairs, 1), (snapped_pairs, SNAP_DISTANCE)):
        projections = [
            [
                _compute_projection(coordinates, rigid_mask, pair_mask, tolerance)
                for coordinates, rigid_mask in zip(axis, rigid_masks, strict=True)
            ]
            for axis in (positions.real, positions.imag)
        ]
        positions = _integrate_forces(force_model, positions, np.array(projections), bounds)
    return positions


def _integrate_forces(
    force_model: ForceModel, positions: Points, projections: Vector, bounds: Points
) -> Points:
    def project_vectors(vectors: Points) -> Points:
        x, y = (projections @ np.array([vectors.real, vectors.imag])[..., None])[..., 0]
        return np.asarray(x + 1j * y)

    positions, velocities = project_vectors(positions), np.zeros_like(positions)
    for max_speed in MAX_SPEED * np.linspace(2, 0.1, ITERATION_COUNT).clip(max=1):
        forces = project_vectors(force_model.compute_forces(positions, bounds))
        velocities = MOMENTUM * velocities + (1 - MOMENTUM) * forces
        velocities = project_vectors(velocities / np.maximum(1, np.abs(velocities) / max_speed))
        positions += velocities
    return positions


def _compute_projection(
    coordinates: Vector, rigid_mask: Mask, pair_mask: Mask, tolerance: float
) -> Vector:
    """Return the projection matrix onto displacements that preserve node alignments.

    The pairs of `pair_mask` whose `coordinates` differ by less than `tolerance` are aligned. Nodes
    in `rigid_mask` only scale and shift together.
    """
    tolerances = np.where(np.outer(rigid_mask, rigid_mask), 1, tolerance)
    is_near = np.abs(coordinates[:, None] - coordinates) < tolerances
    is_aligned = (pair_mask & is_near) | np.eye(len(coordinates), dtype=bool)
    for _ in range(len(coordinates).bit_length()):  # the transitive closure
        is_aligned = is_aligned @ is_aligned
    anchors = is_aligned & rigid_mask
    is_anchored = anchors.sum(axis=1) > 0
    is_grouped = is_aligned | np.outer(is_anchored, is_anchored)  # the nodes that shift together
    shift_projection: Vector = is_grouped / is_grouped.sum(axis=1)
    pattern = is_anchored * np.where(rigid_mask, coordinates, coordinates[anchors.argmax(axis=1)])
    scaling = pattern - shift_projection @ pattern  # orthogonal to every shift
    if scaling @ scaling < 1:
        return shift_projection
    return np.asarray(shift_projection + np.outer(scaling, scaling) / (scaling @ scaling))


class ForceModel:
    def __init__(self, graph: LayoutGraph) -> None:
        self.graph = graph
        self.identity = np.eye(len(graph.shapes))  # its rows sum forces by node
        triples = [
            (first, apex, second)
            for apex, neighbor_mask in enumerate(graph.adjacency)
            for first, second in combinations(np.flatnonzero(neighbor_mask), 2)
        ]
        self.angle_triples = np.array(triples, dtype=int).reshape(-1, 3).T
        is_deterministic_action = ~graph.state_mask & (graph.adjacency.sum(axis=1) == 2)
        self.straight_angle_mask = is_deterministic_action[self.angle_triples[1]]

    def compute_forces(self, positions: Points, bounds: Points) -> Points:
        internal_forces = (
            self._compute_node_forces(positions)
            + self._compute_clearance_forces(positions)
            + self._compute_angle_forces(positions)
        )
        limits = (bounds[:, None] - self.graph.sizes) / 2
        x = positions.real.clip(-limits.real, limits.real)
        y = positions.imag.clip(-limits.imag, limits.imag)
        return np.asarray(internal_forces + BOUNDARY_STIFFNESS * (x + 1j * y - positions))

    def _compute_node_forces(self, positions: Points) -> Points:
        """Return the repulsion between all nodes plus the attraction along edges."""
        graph = self.graph
        offsets = positions[:, :, None] - positions[:, None]
        spacing = graph.compute_spacing(offsets)
        contact = CONTACT_STIFFNESS * (1.1 - spacing).clip(0)
        repulsion = REPULSION_STRENGTH / spacing.clip(0.8) ** 3 + contact
        attraction = EDGE_STIFFNESS * (graph.adjacency + 0.6 * graph.action_adjacency)
        forces = repulsion * normalize_vectors(offsets) - attraction * offsets
        return np.asarray(forces.sum(axis=2))

    def _compute_clearance_forces(self, positions: Points) -> Points:
        """Return the repulsion between each edge and the nodes within `EDGE_CLEARANCE` of it."""
        tails, heads = self.graph.undirected_pairs.T
        vectors = (positions[:, heads] - positions[:, tails])[..., None]
        directions = normalize_vectors(vectors)
        offsets = (positions[:, None] - positions[:, tails, None]) * directions.conj()
        edge_fractions = offsets.real / (np.abs(vectors) + 1e-9)
        lateral_offsets = offsets.imag
        sizes = self.graph.sizes
        radii = (
            np.sqrt((sizes.real * directions.imag) ** 2 + (sizes.imag * directions.real) ** 2) / 2
        )
        is_between = np.abs(edge_fractions - 0.5) < 0.49
        depth = (radii + EDGE_CLEARANCE - np.abs(lateral_offsets)).clip(0, 70) * is_between
        forces = 0.35j * directions * (depth * (lateral_offsets / 10).clip(-1, 1))
        head_forces = (forces * edge_fractions).sum(axis=2)
        tail_forces = (forces * (1 - edge_fractions)).sum(axis=2)
        reactions = head_forces @ self.identity[heads] + tail_forces @ self.identity[tails]
        return np.asarray(forces.sum(axis=1) - reactions)

    def _compute_angle_forces(self, positions: Points) -> Points:
        """Return forces that widen sharp angles and straighten paths through degree-2 actions."""
        first_neighbors, apexes, second_neighbors = self.angle_triples
        first_vectors = positions[:, first_neighbors] - positions[:, apexes]
        second_vectors = positions[:, second_neighbors] - positions[:, apexes]
        angles = np.angle(second_vectors * first_vectors.conj())
        deficit = np.where(
            self.straight_angle_mask, (np.pi - abs(angles)) / 4, MIN_EDGE_ANGLE - abs(angles)
        )
        torque = 50j * deficit.clip(0) * (10 * angles).clip(-1, 1)
        first_forces = -torque * normalize_vectors(first_vectors)
        second_forces = torque * normalize_vectors(second_vectors)
        forces = (
            first_forces @ self.identity[first_neighbors]
            + second_forces @ self.identity[second_neighbors]
        )
        return np.asarray(forces - (first_forces + second_forces) @ self.identity[apexes])
