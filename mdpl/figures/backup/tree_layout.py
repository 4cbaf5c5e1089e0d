"""Lays out a backup tree: leaves side by side, and each node centered above its children."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpl.figures.backup.tree import Node, PrunedBranches
from mdpl.figures.graph.diagram import Choice
from mdpl.figures.graph.highlighting import apply_focus
from mdpl.figures.graph.notation import Emphasis
from mdpl.figures.graph.shapes import compute_action_shapes, compute_state_shapes, measure_label
from mdpl.figures.graph.styles import FrameStyler
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Curve, Shape, compute_bounds, sample_curves
from mdpl.figures.scene.items import DASH_PATTERN, Arrow, Box, Item, NodeStyle

MIN_LEAF_GAP, MAX_LEAF_GAP = 18, 170
LEVEL_GAP = 78  # excluding the height of the labels
ARROWHEAD_CLEARANCE = 32  # between a label and the node below it
MAX_SCALE = 1.35
BOX_NAME_PREFIXES: dict[type, str] = {PrunedBranches: "more", Choice: "action"}


@dataclass(frozen=True, eq=False)
class TreeLayout:
    tree: Node
    sizing_stylers: list[FrameStyler]
    viewport: Rect

    @cached_property
    def scale(self) -> float:
        viewport, tree_size = self.viewport.size, self._min_size
        return min(MAX_SCALE, viewport.real / tree_size.real, viewport.imag / tree_size.imag)

    def draw_tree(self, get_styler: Callable[[Node], FrameStyler]) -> list[Item]:
        center, viewport, scale = self.viewport.center, self.viewport.size, self.scale
        stylers = {node: get_styler(node) for node in self.tree}
        unused_width = viewport.real / scale - self._min_size.real
        leaf_gap = min(MAX_LEAF_GAP, MIN_LEAF_GAP + unused_width / len(self.tree.leaves))
        positions = self._compute_positions(leaf_gap)
        tree_center = sum(self._compute_bounds(positions)) / 2
        boxes = {
            node: Box(
                f"{BOX_NAME_PREFIXES.get(type(node.item), 'state')}{index}",
                center + (positions[node] - tree_center) * scale,
                self._shapes[node].scale_by(scale),
                _style_node(node, stylers[node]),
                scale,
            )
            for index, node in enumerate(self.tree)
        }
        arrows = [
            (node.create_edge(child), self._build_arrow(node, child, boxes, stylers[node]))
            for node in self.tree
            for child in node.children
        ]
        nodes = [
            (None if isinstance(node.item, PrunedBranches) else node.item, box)
            for node, box in boxes.items()
        ]
        return apply_focus(stylers[self.tree].notation, nodes, arrows)

    @cached_property
    def _shapes(self) -> dict[Node, Shape]:
        stylers = self.sizing_stylers
        states = {node: node.item for node in self.tree if isinstance(node.item, int)}
        other_nodes = [node for node in self.tree if node not in states]
        terminal_mask = stylers[0].notation.frame.model.tensors.terminal_mask[list(states.values())]
        state_styles = [_style_node(node, stylers[0]) for node in states]
        other_styles = [[_style_node(node, styler) for styler in stylers] for node in other_nodes]
        shapes = compute_state_shapes(state_styles, list(terminal_mask))
        shapes += compute_action_shapes(other_styles)
        return dict(zip([*states, *other_nodes], shapes, strict=True))

    @cached_property
    def _label_sizes(self) -> dict[Node, complex]:
        """The size of the label on the edge into each node."""
        return {
            child: measure_label(self.sizing_stylers[0].style_label(edge))
            for node in self.tree
            for child in node.children
            if (edge := node.create_edge(child))
        }

    @cached_property
    def _min_size(self) -> complex:
        """The size of the tree with `MIN_LEAF_GAP` between leaves."""
        top_left, bottom_right = self._compute_bounds(self._compute_positions(MIN_LEAF_GAP))
        return bottom_right - top_left

    def _compute_positions(self, leaf_gap: float) -> dict[Node, complex]:
        y_of_level, bottom = {}, 0.0
        for level in sorted({node.level for node in self.tree}):
            nodes = [node for node in self.tree if node.level == level]
            top = bottom + LEVEL_GAP + max(self._label_sizes.get(node, 0).imag for node in nodes)
            bottom = top + max(self._shapes[node].size.imag for node in nodes)
            y_of_level[level] = (top + bottom) / 2
        positions: dict[Node, complex] = {}

        def measure_subtree(node: Node) -> float:
            width = max(self._shapes[node].size.real, 1.25 * self._label_sizes.get(node, 0).real)
            return max(width + leaf_gap, sum(map(measure_subtree, node.children)))

        def position_subtree(node: Node, center_x: float) -> None:
            positions[node] = complex(center_x, y_of_level[node.level])
            left = center_x - sum(map(measure_subtree, node.children)) / 2
            for child in node.children:
                position_subtree(child, left + measure_subtree(child) / 2)
                left += measure_subtree(child)

        position_subtree(self.tree, 0)
        return positions

    def _compute_bounds(self, positions: dict[Node, complex]) -> tuple[complex, complex]:
        centers = np.array(list(positions.values()))
        sizes = np.array([self._shapes[node].size for node in positions])
        widths = np.maximum(sizes.real, [self._label_sizes.get(node, 0).real for node in positions])
        half_sizes = (widths + 1j * sizes.imag) / 2
        return compute_bounds(np.concatenate([centers - half_sizes, centers + half_sizes]))

    def _build_arrow(
        self, parent: Node, child: Node, boxes: dict[Node, Box], styler: FrameStyler
    ) -> Arrow:
        tail, head = boxes[parent], boxes[child]
        start = tail.center + 0.5j * tail.shape.size.imag
        end = head.center - 0.5j * head.shape.size.imag
        first_control = start + 0.5 * (end - start).real + 0.2j * (end - start).imag
        curve: Curve = np.array([start, first_control, complex(end.real, start.imag), end])
        names = tail.name, head.name
        if (edge := parent.create_edge(child)) is None:
            stroke = replace(styler.notation.get_stroke(Emphasis.PLAIN), dashes=DASH_PATTERN)
            return Arrow(*names, curve, stroke.scale_by(head.scale), 0)
        points = sample_curves(curve, 100)
        label_y = end.imag - head.scale * (ARROWHEAD_CLEARANCE + self._label_sizes[child].imag / 2)
        label_center = points[np.abs(points.imag - label_y).argmin()]
        return styler.build_arrow(edge, names, curve, label_center, head.scale)


def _style_node(node: Node, styler: FrameStyler) -> NodeStyle:
    match node.item:
        case PrunedBranches(count):
            lines = tuple(map(styler.notation.format_muted_text, (f"{count:,}", "more")))
            return NodeStyle(lines, styler.notation.theme.background)
        case Choice():
            return styler.style_action(node.item)
        case _:
            return styler.style_state(node.item)
