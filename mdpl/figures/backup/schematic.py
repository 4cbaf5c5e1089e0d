"""Schematic trees in the textbook's notation: open circles for states, and dots for actions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from mdpl.core.labels import MathLabel
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Shape
from mdpl.figures.scene.items import (
    DASH_PATTERN,
    Arrow,
    Box,
    Item,
    NodeStyle,
    Stroke,
    stack_graph_items,
)
from mdpl.figures.scene.text import Line, Span, measure_block, scale_line, wrap_text
from mdpl.figures.themes import Theme

type NodeKind = Literal["state", "action", "terminal", "ellipsis"]

NODE_SIZES = {"state": 38, "action": 22, "terminal": 36, "ellipsis": 22}
NAME_PADDING, NAME_WRAP_WIDTH = 26 + 12j, 150
MAX_NAME_SCALE = 1.25
MIN_NAME_SCALE = 0.66  # a name that would have to shrink more is omitted
MAX_LEAF_PITCH = 330


@dataclass(eq=False)
class SchematicNode:
    kind: NodeKind
    level: int
    name: str = ""  # drawn inside the node if it fits
    children: list[SchematicNode] = field(default_factory=list)

    def __iter__(self) -> Iterator[SchematicNode]:
        yield self
        for child in self.children:
            yield from child

    @property
    def leaf_count(self) -> int:
        return sum(child.leaf_count for child in self.children) or 1


@dataclass(frozen=True, eq=False)
class SchematicLayout:
    """Spaces the leaves of `tree` evenly across `area`, and its levels from top to bottom."""

    tree: SchematicNode
    area: Rect  # of the centers of the nodes
    theme: Theme
    scale: float = 1

    @cached_property
    def boxes(self) -> dict[SchematicNode, Box]:
        pitch = min(self.area.width / self.tree.leaf_count, MAX_LEAF_PITCH * self.scale)
        level_pitch = self.area.height / max(1, *(node.level for node in self.tree))
        boxes: dict[SchematicNode, Box] = {}

        def add_subtree(node: SchematicNode, left: float) -> None:
            width = pitch * node.leaf_count
            center = complex(left + width / 2, self.area.top + node.level * level_pitch)
            name = f"{node.kind}{len(boxes)}"
            boxes[node] = self._create_box(node, name, center, complex(width, level_pitch))
            for child in node.children:
                add_subtree(child, left)
                left += pitch * child.leaf_count

        add_subtree(self.tree, self.area.center.real - pitch * self.tree.leaf_count / 2)
        return boxes

    def draw_tree(self) -> list[Item]:
        arrows = []
        for node, tail in self.boxes.items():
            for child in node.children:
                head = self.boxes[child]
                is_elided = "ellipsis" in (node.kind, child.kind)
                stroke = Stroke(
                    self.theme.line, 2.6 * self.scale, DASH_PATTERN if is_elided else ()
                )
                curve = np.linspace(tail.center, head.center, 4)
                arrows.append(Arrow(tail.name, head.name, curve, stroke, 0))
        return stack_graph_items(list(self.boxes.values()), arrows)

    def _create_box(
        self, node: SchematicNode, name: str, center: complex, available_size: complex
    ) -> Box:
        theme = self.theme
        if node.kind == "ellipsis":
            style = NodeStyle(((Span("⋯", theme.text, 34),),), theme.background)
            return Box(name, center, Shape(36 + 20j, 8), style)
        name_scale, lines = self._fit_name(node, available_size)
        has_name = bool(node.name) and name_scale >= MIN_NAME_SCALE
        fill, color = {
            "state": (theme.value_fill, theme.value),
            "action": (theme.background if has_name else theme.text, theme.text),
            "terminal": (theme.terminal_fill, theme.text),
        }[node.kind]
        if has_name:
            name_size = measure_block(lines) + NAME_PADDING
            name_size = name_scale * complex(max(name_size.real, name_size.imag), name_size.imag)
        else:
            name_size = min(NODE_SIZES[node.kind] * self.scale, 0.85 * available_size.real) * (
                1 + 1j
            )
        radius = 0 if node.kind == "terminal" else name_size.imag / 2
        radius = 10 if has_name and node.kind == "action" else radius
        lines = tuple(scale_line(line, name_scale) for line in lines) if has_name else ()
        return Box(
            name, center, Shape(name_size, radius), NodeStyle(lines, fill, Stroke(color, 2.6))
        )

    def _fit_name(
        self, node: SchematicNode, available_size: complex
    ) -> tuple[float, tuple[Line, ...]]:
        """Return the name of `node` on 1 or 2 lines, whichever is larger in `available_size`."""
        candidates = []
        line_splits = [[node.name]]
        if not isinstance(node.name, MathLabel):
            line_splits.append(wrap_text(node.name, NAME_WRAP_WIDTH, max_lines=2))
        for texts in line_splits:
            is_bold = node.kind == "action"
            lines = tuple((Span(text, self.theme.text, is_bold=is_bold),) for text in texts)
            name_size = measure_block(lines) + NAME_PADDING
            x_scale = (available_size.real - 12) / name_size.real
            scale = min(MAX_NAME_SCALE, x_scale, 0.62 * available_size.imag / name_size.imag)
            candidates.append((scale, lines))
        return max(candidates, key=lambda candidate: candidate[0])
