"""Applies the `Focus` of a slide to its nodes and edges. No position or size changes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mdpl.figures.focus import DIMMED_OPACITY, Focus
from mdpl.figures.graph.diagram import Choice, Edge, Node
from mdpl.figures.graph.notation import Notation
from mdpl.figures.graph.transition_labels import SEPARATOR_PART
from mdpl.figures.scene.colors import replace_alpha
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import Arrow, Box, Item, NodeStyle, Path, Stroke, stack_graph_items
from mdpl.figures.scene.text import Line, Span, measure_width
from mdpl.figures.scene.transforms import fade_line, fade_stroke, fade_style

MIN_HIGHLIGHT_WIDTH = 4.4  # of a stroke


def apply_focus(
    notation: Notation,
    nodes: Iterable[tuple[Node | None, Box]],
    edges: Iterable[tuple[Edge | None, Arrow]],
) -> list[Item]:
    """Return the visible items of `nodes` and `edges`, styled by `notation.focus`, in z-order.

    A box or arrow that is paired with None is a decoration.
    """
    highlighter = Highlighter(notation)
    unrevealed_parts = notation.focus.unrevealed_parts
    if "states" in unrevealed_parts:
        return []
    has_actions = "actions" not in unrevealed_parts
    terminal_mask = notation.frame.model.tensors.terminal_mask

    def is_state(node: Node | None) -> bool:
        """Return whether `node` is visible without actions: a state or a terminal state's copy."""
        if isinstance(node, Edge):
            return bool(terminal_mask[node.successor])
        return not isinstance(node, Choice)

    boxes = [highlighter.style_node(*pair) for pair in nodes if has_actions or is_state(pair[0])]
    arrows = [
        highlighter.style_edge(edge, arrow)
        for edge, arrow in edges
        if has_actions or (edge and edge.tail is None)
    ]
    backgrounds = []
    for index, arrow in enumerate(arrows):
        if arrow.label and (background := _crop_background(arrow.label, unrevealed_parts)):
            style = replace(arrow.label.style, fill=replace_alpha(arrow.label.style.fill, 0))
            arrows[index] = replace(arrow, label=replace(arrow.label, style=style))
            backgrounds.append(background)
    items = stack_graph_items(boxes, arrows)
    return [*items[: len(arrows)], *backgrounds, *items[len(arrows) :]]


def _crop_background(label: Box, unrevealed_parts: frozenset[str]) -> Path | None:
    """Return a background path behind only the revealed spans of `label`.

    Return None if `label` has several lines, or no span in `unrevealed_parts`.
    """
    line, *other_lines = label.lines
    span_indices = _find_visible_spans(line, unrevealed_parts)
    if other_lines or len(span_indices) == len(line):
        return None
    left = measure_width(line[: span_indices[0]])
    right = label.shape.size.real - measure_width(line[span_indices[-1] + 1 :])
    height = 1j * label.shape.size.imag
    corners = label.top_left + np.array([[left, right, right + height, left + height]])
    return Path("background", Outline.from_polygons(corners), label.style.fill)


def _find_visible_spans(line: Line, unrevealed_parts: frozenset[str]) -> list[int]:
    """Return the indices of the revealed spans of `line`, and of the separators between them."""
    is_text = [span.part != SEPARATOR_PART and span.part not in unrevealed_parts for span in line]
    return [
        index
        for index, span in enumerate(line)
        if is_text[index]
        or (span.part == SEPARATOR_PART and any(is_text[:index]) and is_text[index + 1])
    ]


@dataclass(frozen=True)
class Highlighter:
    notation: Notation

    @property
    def focus(self) -> Focus:
        return self.notation.focus

    def style_node(self, node: Node | None, box: Box) -> Box:
        focus = self.focus
        if isinstance(node, Choice):
            is_target = node.index in focus.choices
            is_in_part = self._is_in_part(node)
        elif isinstance(node, Edge):
            # Of the copies of a state on a path, only those that the path leads to are on it.
            is_selected = node.head in focus.states.difference(*focus.paths)
            is_target = is_selected or self._is_target(node)
            is_in_part = "states" in focus.parts
        else:
            is_target = node in focus.states
            is_in_part = "states" in focus.parts
        style = self._style_text(box.style, is_target, is_in_part)
        if is_target or is_in_part:
            style = replace(style, stroke=style.stroke and self._emphasize_stroke(style.stroke))
        elif focus.has_highlight:
            style = fade_style(style, self.notation.theme.background, DIMMED_OPACITY)
        return replace(box, style=style)

    def style_edge(self, edge: Edge | None, arrow: Arrow) -> Arrow:
        focus = self.focus
        choices = edge.choices if edge else ()
        stroke = arrow.stroke
        is_target = edge is not None and self._is_target(edge)
        is_start = edge is not None and edge.tail is None
        is_in_part = any(map(self._is_in_part, choices)) or (is_start and "states" in focus.parts)
        if is_target or is_in_part:
            stroke = self._emphasize_stroke(stroke)
        elif edge and edge.is_stochastic and "probabilities" in focus.parts:
            stroke = replace(stroke, color=self.notation.theme.change)
        elif focus.has_highlight:
            stroke = fade_stroke(stroke, self.notation.theme.background, DIMMED_OPACITY)
            stroke = replace(stroke, width=min(stroke.width, MIN_HIGHLIGHT_WIDTH / 2))
        label = arrow.label
        if label:
            style = self._style_text(label.style, is_target, is_in_part)
            has_text = any(span.text.strip() for line in style.lines for span in line)
            label = replace(label, style=style) if has_text else None
        return replace(arrow, stroke=stroke, label=label)

    def _is_target(self, edge: Edge) -> bool:
        if isinstance(edge.head, Choice):
            return edge.head.index in self.focus.choices
        return any((choice.index, edge.head) in self.focus.transitions for choice in edge.choices)

    def _is_in_part(self, choice: Choice) -> bool:
        parts = self.focus.parts
        is_in_policy = "policy" in parts and self.notation.is_in_policy(choice.index)
        return choice.action is not None and ("actions" in parts or is_in_policy)

    def _emphasize_stroke(self, stroke: Stroke) -> Stroke:
        theme = self.notation.theme
        color = theme.change if stroke.color == theme.line else stroke.color
        return replace(stroke, color=color, width=max(stroke.width, MIN_HIGHLIGHT_WIDTH))

    def _style_text(self, style: NodeStyle, is_target: bool, is_in_part: bool) -> NodeStyle:
        """Return `style` with highlighted spans bold, unrevealed spans hidden and others dimmed.

        With `is_target`, no span is dimmed. With `is_in_part`, the name is not dimmed.
        """
        focus, theme = self.focus, self.notation.theme

        def style_line(line: Line) -> Line:
            if not (visible_indices := _find_visible_spans(line, focus.unrevealed_parts)):
                return tuple(replace(span, text=" ", highlight=None) for span in line)
            # Transparent text keeps the rest of its line in position.
            return tuple(
                style_span(span)
                if index in visible_indices
                else replace(span, color=replace_alpha(span.color, 0))
                for index, span in enumerate(line)
            )

        def style_span(span: Span) -> Span:
            if span.part in focus.parts:
                is_colored = span.color in (theme.accent, theme.value)
                return replace(span, is_bold=True, color=span.color if is_colored else theme.change)
            if not focus.has_highlight or is_target or (is_in_part and span.part is None):
                return span
            return fade_line((span,), theme.background, DIMMED_OPACITY)[0]

        return replace(style, lines=tuple(map(style_line, style.lines)))
