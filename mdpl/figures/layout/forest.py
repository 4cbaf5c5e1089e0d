"""Lays out each tree of a forest from left to right, and packs the trees into columns.

Subtrees are stacked as closely as their contours allow (Reingold and Tilford), so no edges cross.
"""

from collections import defaultdict
from math import sqrt

import numpy as np

from mdpl.figures.layout.assembly import MAX_SCALE, Layout
from mdpl.figures.layout.layout_graph import LayoutEdge, LayoutGraph
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Curve, Points, Shape, sample_curves
from mdpl.linalg.arrays import Indices, Vector

MIN_EDGE_LENGTH, START_ARROW_LENGTH = 48, 42
FAN_WIDTH, ARROWHEAD_WIDTH = 26, 28  # of an edge, before and after its label
SIBLING_GAP, SUBTREE_GAP = 5, 12  # between leaves with one parent, and between any other nodes
PANEL_PADDING, PANEL_GAP = 10, 10
MAX_GAP_STRETCH, MAX_HEIGHT_STRETCH = 1.8, 1.7  # how much unused space may widen a tree

type Contour = dict[int, tuple[float, float]]  # the top and bottom of a subtree, by depth


def compute_forest_layout(graph: LayoutGraph, viewport: complex) -> Layout:
    """Return the layout of `graph`, in which no node has two parents, scaled to `viewport`."""
    forest = Forest(graph)
    padding = PANEL_PADDING if len(forest.roots) > 1 else 0
    margin = 2 * padding + PANEL_GAP * bool(padding)
    heights = forest.heights + margin
    fixed_width = forest.column_widths.sum() + margin
    gap_width = forest.column_gaps.sum()
    columns, scale = _pack_columns(heights, fixed_width + gap_width, viewport)
    scale = min(scale, (scale + 1) / 2, MAX_SCALE)
    available_size = viewport / scale
    available_width = available_size.real / len(columns) - fixed_width
    gap_stretch = min(available_width / gap_width, MAX_GAP_STRETCH) if gap_width else 1
    width = fixed_width + gap_stretch * gap_width
    min_height = max(heights[column].sum() for column in columns)
    stretch = min(available_size.imag / min_height, MAX_HEIGHT_STRETCH)

    x = forest.compute_x_coordinates(gap_stretch)
    positions = np.zeros(len(graph.shapes), complex)
    panels = []
    for index, column in enumerate(columns):
        left = (index - len(columns) / 2) * width
        top = -float(stretch * min_height) / 2
        for tree in column:
            panel = Rect(left, top, width, stretch * heights[tree])
            tree_mask = forest.tree_of_node == tree
            y = panel.center.imag + stretch * forest.y[tree_mask]
            positions[tree_mask] = left + margin / 2 + x[tree_mask] + 1j * y
            panels.append(Rect(*(scale * side for side in panel.inset(*[PANEL_GAP / 2] * 4))))
            top = panel.bottom
    curves = [_create_curve(graph, positions, edge) for edge in graph.edges]
    label_positions = np.array(list(map(_place_label, graph.edges, curves, strict=True)))
    return Layout(
        scale,
        np.asarray(scale * positions, dtype=complex),
        [scale * curve for curve in curves],
        scale * label_positions,
        panels=panels if padding else (),
    )


class Forest:
    """The positions of the nodes within their trees. All trees share one column per depth."""

    def __init__(self, graph: LayoutGraph) -> None:
        self.graph, node_count = graph, len(graph.shapes)
        self.children: dict[int, list[LayoutEdge]] = defaultdict(list)
        for edge in graph.edges:
            if edge.tail is not None:
                self.children[edge.tail].append(edge)
        self.roots = sorted(set(range(node_count)).difference(graph.directed_pairs[:, 1].tolist()))
        self.depths, self.tree_of_node = np.zeros((2, node_count), dtype=int)
        self.y = np.zeros(node_count)  # from the center of the node's tree
        self.heights = np.zeros(len(self.roots))
        for tree, root in enumerate(self.roots):
            nodes, contour = self._place_subtree(root, 0, 0)
            top, bottom = np.min(list(contour.values())), np.max(list(contour.values()))
            self.y[nodes] -= (top + bottom) / 2
            self.tree_of_node[nodes] = tree
            self.heights[tree] = bottom - top
        self.column_widths, self.column_gaps = np.zeros((2, self.depths.max() + 1))
        np.maximum.at(self.column_widths, self.depths, graph.sizes.real)
        heads = np.array([edge.head for edge in graph.edges], dtype=int)
        np.maximum.at(self.column_gaps, self.depths[heads], list(map(_measure_edge, graph.edges)))

    def compute_x_coordinates(self, gap_stretch: float) -> Vector:
        """Return the x of each node center, with column gaps multiplied by `gap_stretch`.

        Leaves are left-aligned in their column, and parents are right-aligned.
        """
        right_edges = np.cumsum(gap_stretch * self.column_gaps + self.column_widths)[self.depths]
        half_widths = self.graph.sizes.real / 2
        is_parent = np.isin(np.arange(len(right_edges)), list(self.children))
        left_edges = right_edges - self.column_widths[self.depths]
        return np.asarray(np.where(is_parent, right_edges - half_widths, left_edges + half_widths))

    def _place_subtree(
        self, node: int, depth: int, label_height: float
    ) -> tuple[list[int], Contour]:
        """Set the y of the descendants of `node` relative to it; return the subtree and contour."""
        descendants = list[int]()
        contour = dict[int, tuple[float, float]]()
        child_offsets = []
        for edge in self.children.get(node, ()):
            nodes, child_contour = self._place_subtree(edge.head, depth + 1, edge.label_size.imag)
            is_leaf = len(nodes) == 1 and edge.head not in self.graph.state_of_action
            gap = SIBLING_GAP if is_leaf else SUBTREE_GAP
            levels = contour.keys() & child_contour.keys()
            offset = max((contour[i][1] + gap - child_contour[i][0] for i in levels), default=0)
            for level, (top, bottom) in child_contour.items():
                contour[level] = contour.get(level, (top + offset,))[0], bottom + offset
            self.y[nodes] += offset
            descendants += nodes
            child_offsets.append(offset)
        center = max(child_offsets, default=0) / 2
        self.y[descendants] -= center
        contour = {i: (top - center, bottom - center) for i, (top, bottom) in contour.items()}
        half_height = max(self.graph.sizes[node].imag, label_height) / 2
        self.depths[node] = depth
        return [node, *descendants], contour | {depth: (-half_height, half_height)}


def _pack_columns(heights: Vector, width: float, viewport: complex) -> tuple[list[Indices], float]:
    """Return the partition of trees into columns that fits `viewport` best, and its scale.

    The trees have `heights` and a common `width`, and keep their order.
    """

    def split_trees(max_height: float) -> list[Indices]:
        starts, column_height = [], 0.0
        for tree, height in enumerate(heights):
            if (column_height := column_height + height) > max_height + 1:
                starts.append(tree)
                column_height = height
        return np.split(np.arange(len(heights)), starts)

    def compute_scale(columns: list[Indices]) -> float:
        height = max(heights[column].sum() for column in columns)
        return float(min(viewport.real / (len(columns) * width), viewport.imag / height))

    limits = np.unique(np.geomspace(heights.max(), heights.sum(), 40).round())
    columns = max(map(split_trees, limits), key=compute_scale)
    return columns, compute_scale(columns)


def _measure_edge(edge: LayoutEdge) -> float:
    """Return the horizontal distance that `edge` needs."""
    if edge.tail is None:
        return START_ARROW_LENGTH + max(10, edge.label_size.real / 2)
    return max(MIN_EDGE_LENGTH, FAN_WIDTH + edge.label_size.real + ARROWHEAD_WIDTH)


def _create_curve(graph: LayoutGraph, positions: Points, edge: LayoutEdge) -> Curve:
    """Return the curve of `edge`, which bends near its tail and is horizontal at its label."""
    end = positions[edge.head] - graph.sizes[edge.head].real / 2
    if edge.tail is None:
        return np.linspace(end - START_ARROW_LENGTH, end, 4, dtype=complex)
    shape, center = graph.shapes[edge.tail], positions[edge.tail]
    max_y = 0.4 * shape.size.imag
    start = center + _find_right_boundary(shape, max_y * np.tanh((end - center).imag / max_y / 2))
    corner = complex(center.real + shape.size.real / 2, end.imag)
    length = (end - corner).real
    fan_width = min(0.4 * length, length - edge.label_size.real - ARROWHEAD_WIDTH)
    first_control = corner + 0.7 * fan_width + 0.15j * (start - end).imag
    return np.array([start, first_control, corner + 0.2 * fan_width, end])


def _find_right_boundary(shape: Shape, y: float) -> complex:
    corner_y = max(0, abs(y) - shape.size.imag / 2 + shape.radius)
    return complex(shape.size.real / 2 - shape.radius + sqrt(shape.radius**2 - corner_y**2), y)


def _place_label(edge: LayoutEdge, curve: Curve) -> complex:
    """Return the label center of `edge` on `curve`: above the start marker, or at the arrowhead."""
    if edge.tail is None:
        return complex(curve[0] - 1j * (edge.label_size.imag / 2 + 10))
    points = sample_curves(curve, 30)
    x = curve[-1].real - ARROWHEAD_WIDTH - edge.label_size.real / 2
    return complex(x, np.interp(x, points.real, points.imag))
