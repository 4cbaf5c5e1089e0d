"""The input of the layout search. Lengths are in pixels at the default font size."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import networkx
import numpy as np

from mdpl.figures.scene.geometry import Points, Shape, is_crossing
from mdpl.linalg.arrays import Indices, Mask, Vector

NODE_GAP = 26  # the minimum between any two nodes
MIN_ARROW_LENGTH, MIN_ACTION_ARROW_LENGTH = 56, 40  # into a state, and into an action node
SELF_LOOP_EXTENT = 80  # how far a self-loop or a start arrow extends from its node
PREFERRED_SPACING = 1.33  # a relative spacing below this is penalized
MIN_EDGE_ANGLE = 0.6  # a smaller angle between two edges of a node is penalized; in radians
START_MARKER = Shape(16 + 16j, 8)  # the dot at the tail of a start arrow


@dataclass(frozen=True)
class LayoutEdge:
    tail: int | None  # None for a start arrow
    head: int
    label_size: complex = 0

    @property
    def is_proper(self) -> bool:
        """Whether the edge joins two distinct nodes: it is no self-loop and no start arrow."""
        return self.tail not in (None, self.head)


@dataclass(frozen=True, eq=False)
class LayoutGraph:
    """Node shapes and edges. State nodes are numbered first, then action nodes."""

    shapes: list[Shape]
    state_of_action: Mapping[int, int]
    edges: list[LayoutEdge]
    pinned_positions: Mapping[int, complex] = field(default_factory=dict)  # in any unit

    @cached_property
    def states(self) -> range:
        return range(len(self.shapes) - len(self.state_of_action))

    @cached_property
    def state_mask(self) -> Mask:
        return np.arange(len(self.shapes)) < len(self.states)

    @cached_property
    def initial_states(self) -> list[int]:
        return [edge.head for edge in self.edges if edge.tail is None]

    @cached_property
    def sizes(self) -> Points:
        return np.array([shape.size for shape in self.shapes], dtype=complex)

    @cached_property
    def directed_pairs(self) -> Indices:
        """The (tail, head) of each edge that joins two distinct nodes."""
        pairs = [(edge.tail, edge.head) for edge in self.edges if edge.is_proper]
        return np.array(pairs, dtype=int).reshape(-1, 2)

    @cached_property
    def transitions(self) -> list[tuple[int, int]]:
        """The distinct (state, successor) pairs, with action nodes contracted and no self-loops."""
        edges = self.directed_pairs.tolist()
        pairs = ((self.state_of_action.get(tail, tail), head) for tail, head in edges)
        return list(
            dict.fromkeys(
                (source, successor)
                for source, successor in pairs
                if source != successor and successor in self.states
            )
        )

    @cached_property
    def state_graph(self) -> networkx.DiGraph[int]:
        """The graph of `transitions`. Its node order begins with the initial states."""
        graph: networkx.DiGraph[int] = networkx.DiGraph()
        graph.add_nodes_from([*self.initial_states, *self.states])
        graph.add_edges_from(self.transitions)
        return graph

    @cached_property
    def acyclic_transitions(self) -> Indices:
        """The transitions between different strongly connected components."""
        component_of = networkx.condensation(self.state_graph).graph["mapping"]
        pairs = [
            (source, successor)
            for source, successor in self.transitions
            if component_of[source] != component_of[successor]
        ]
        return np.array(pairs, dtype=int).reshape(-1, 2)

    @cached_property
    def adjacency(self) -> Mask:
        """The symmetric adjacency matrix."""
        adjacency = np.zeros((len(self.shapes),) * 2, dtype=bool)
        adjacency[*self.directed_pairs.T] = True
        return adjacency | adjacency.T

    @cached_property
    def undirected_pairs(self) -> Indices:
        """The node pairs (i, j) with i < j that are joined by an edge."""
        return np.argwhere(np.triu(self.adjacency))

    @cached_property
    def action_adjacency(self) -> Mask:
        """`adjacency` restricted to the edges between a state and its own action nodes."""
        adjacency = np.zeros_like(self.adjacency)
        adjacency[list(self.state_of_action), list(self.state_of_action.values())] = True
        return adjacency | adjacency.T

    @cached_property
    def interchangeable_actions(self) -> list[list[int]]:
        """Groups of action nodes with the same state, shape and successors."""
        groups = defaultdict(list)
        for action, state in self.state_of_action.items():
            heads = frozenset(edge.head for edge in self.edges if edge.tail == action)
            groups[state, self.shapes[action], heads].append(action)
        return [actions for actions in groups.values() if len(actions) > 1]

    @cached_property
    def max_node_size(self) -> complex:
        return complex(self.sizes.real.max(), self.sizes.imag.max())

    @cached_property
    def estimated_area(self) -> float:
        """An estimate of the area of a legible layout."""
        node_sizes = self.sizes + NODE_GAP * (1 + 1j)
        label_sizes = np.array([edge.label_size for edge in self.edges])
        filled_area = node_sizes.real @ node_sizes.imag + 1.5 * label_sizes.real @ label_sizes.imag
        return float(2.3 * filled_area + 2 * MIN_ARROW_LENGTH**2 * len(self.edges))

    def compute_spacing(
        self, offsets: Points, pairs: tuple[int | Indices | Mask, ...] = ()
    ) -> Vector:
        """Return the ratio of `offsets` to the minimum distance of node `pairs` (default: all)."""
        x, y = np.abs(offsets.real), np.abs(offsets.imag)
        box_sizes, semi_axes = self._exclusion_boxes[pairs], self._exclusion_ellipses[pairs]
        box_spacing = np.maximum(x / box_sizes.real, y / box_sizes.imag)
        ellipse_spacing = np.sqrt((x / semi_axes.real) ** 2 + (y / semi_axes.imag) ** 2)
        spacing: Vector = np.minimum(box_spacing, ellipse_spacing)
        return spacing

    def count_crossings(self, positions: Points) -> int:
        """Return the number of edge crossings at `positions` if every edge is straight."""
        tails, heads = positions[self.undirected_pairs.T]
        return int(is_crossing(tails[:, None], heads[:, None], tails, heads).sum()) // 2

    def compute_inline_scale(self, positions: Points, placed_mask: Mask) -> tuple[float, float]:
        """Return the x and y scale factors at which an action node fits between placed states."""
        x_ratios: list[float] = []
        y_ratios: list[float] = []
        ellipses = self._exclusion_ellipses
        for tail, head in self.directed_pairs.tolist():
            state = tail if placed_mask[tail] else self.state_of_action.get(tail, head)
            if state != head and placed_mask[state] and placed_mask[head]:
                min_distance = ellipses[tail, head]
                if state != tail:
                    min_distance += ellipses[state, tail] + NODE_GAP * (1 + 1j)
                offset = positions[head] - positions[state]
                x, y = abs(offset.real) / min_distance.real, abs(offset.imag) / min_distance.imag
                (x_ratios if x >= y else y_ratios).append(max(x, y))
        return 1 / min(x_ratios, default=1), 1 / min(y_ratios, default=1)

    @cached_property
    def _exclusion_boxes(self) -> Points:
        """For each node pair, the minimum center distance in x or in y."""
        gaps = (NODE_GAP + self._arrow_sizes.real.clip(NODE_GAP, MIN_ARROW_LENGTH)) / 2 * (1 + 1j)
        return np.asarray((self.sizes[:, None] + self.sizes) / 2 + gaps)

    @cached_property
    def _exclusion_ellipses(self) -> Points:
        """For each node pair, the semi-axes of the ellipse that reserves space for its arrow."""
        gaps = np.where(self._arrow_sizes, self._arrow_sizes, NODE_GAP * (1 + 1j))
        return (self.sizes[:, None] + self.sizes) / 2 + gaps

    @cached_property
    def _arrow_sizes(self) -> Points:
        """For each node pair, the size of its arrow including the label, or 0 if it has none."""
        sizes = np.zeros(self.adjacency.shape, dtype=complex)
        for edge in self.edges:
            if edge.head in self.state_of_action:
                sizes[edge.tail, edge.head] = MIN_ACTION_ARROW_LENGTH * (1 + 1j)
            elif edge.is_proper:
                length = MIN_ARROW_LENGTH + 20 if edge.label_size else MIN_ARROW_LENGTH
                sizes[edge.tail, edge.head] = length * (1 + 1j) + edge.label_size
        return np.maximum(sizes, sizes.T)
