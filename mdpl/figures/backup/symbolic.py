"""The Bellman backup diagrams of vπ, qπ, v* and q* in symbols, independent of the model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdpl.core.results import Valuation
from mdpl.figures.backup.schematic import NodeKind, SchematicLayout, SchematicNode
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import Rect
from mdpl.figures.scene.geometry import Outline, Points
from mdpl.figures.scene.items import Align, Item, Path, Stroke, Text
from mdpl.figures.scene.text import Line, Span, fit_line
from mdpl.figures.slide import Slide, format_note
from mdpl.figures.themes import Theme
from mdpl.reports.terminology import TERMINOLOGY, Terminology

FULL_SIZE = 900 + 400j  # of the area in which a diagram has scale 1
MAX_SCALE = 1.6
VARIABLE_PATTERN = re.compile(r"((?<![a-z])[a-z](?![a-z]))")


@dataclass(frozen=True)
class Backup:
    is_from_action: bool  # whether it backs up q, as opposed to v
    is_optimal: bool
    depth: int
    terms: Terminology

    @property
    def subscript(self) -> str:
        return "*" if self.is_optimal else "π"

    @property
    def kinds(self) -> list[NodeKind]:
        """The node kind, "state" or "action", of each tree level."""
        kinds: list[NodeKind] = ["state", "action", "state", "action"]
        return kinds[self.is_from_action :][: self.depth + 1]

    @property
    def level_names(self) -> list[str]:
        return ["s, a", "s′", "a′"] if self.is_from_action else ["s", "a", "s′"]

    @property
    def equation(self) -> str:
        v_symbol, q_symbol = f"v{self.subscript}", f"q{self.subscript}"

        def format_aggregate(action: str, state: str) -> str:
            if self.is_optimal:
                return f"{self.terms.optimum_operator}_{action}"
            return f"Σ_{action} π({action} | {state})"

        def format_expectation(operand: str) -> str:
            return f"Σ_s′ p(s′ | s, a) [{self.terms.reward_symbol} + γ {operand}]"

        if self.is_from_action and self.depth > 1:
            return f"{q_symbol}(s, a) = " + format_expectation(
                f"{format_aggregate('a′', 's′')} {q_symbol}(s′, a′)"
            )
        if self.is_from_action:
            return f"{q_symbol}(s, a) = " + format_expectation(f"{v_symbol}(s′)")
        operand = format_expectation(f"{v_symbol}(s′)") if self.depth > 1 else f"{q_symbol}(s, a)"
        return f"{v_symbol}(s) = {format_aggregate('a', 's')} {operand}"

    def build_tree(self, level: int = 0) -> SchematicNode:
        children = [self.build_tree(level + 1) for _ in range(2 * (level < self.depth))]
        return SchematicNode(self.kinds[level], level, children=children)


def build_symbolic_slide(frame: Valuation, options: FigureOptions, depth: int) -> Slide:
    """Return a slide with the symbolic backup diagram of `depth` for `frame` and `options`.

    If `frame` is optimal and `options` select no root, the slide shows vπ, qπ, v* and q*.
    """
    terms = TERMINOLOGY[frame.model.direction]
    is_optimal = frame.subject != "policy"
    if is_optimal and options.around is None and options.action is None:
        title = "Bellman backup diagrams"
        subtitle = "Expectation equations above, optimality equations below"
        variants = [(False, False), (True, False), (False, True), (True, True)]
        rows = options.viewport.split_rows(2, 36)
        areas = [area for row in rows for area in row.split_columns(2, 40)]
    else:
        is_from_action = options.action is not None
        title = f"Bellman {'optimality' if is_optimal else 'expectation'} equation"
        subtitle = f"The backup diagram of {'an action' if is_from_action else 'a state'} value"
        variants = [(is_from_action, is_optimal)]
        areas = [options.viewport]
    items = [
        item
        for variant, area in zip(variants, areas, strict=True)
        for item in _draw_backup(Backup(*variant, depth, terms), area, options.colors)
    ]
    return Slide(title, subtitle, items)


def _draw_backup(backup: Backup, area: Rect, theme: Theme) -> Iterator[Item]:
    scale = min(MAX_SCALE, area.width / FULL_SIZE.real, area.height / FULL_SIZE.imag)
    margin = max(0, area.width - 620 * scale) / 2
    tree_area = area.inset(margin, 24 * scale, margin, 96 * scale)
    layout = SchematicLayout(backup.build_tree(), tree_area, theme, scale)
    yield from layout.draw_tree()

    def create_label(position: complex, text: str, color: str, align: Align) -> Text:
        return Text(position + 10j * scale, _format_symbols(text, color, 30 * scale), align)

    node = layout.tree
    for name in backup.level_names[: backup.depth + 1]:
        center = layout.boxes[node].center
        yield create_label(center - 32 * scale, name, theme.text, "right")
        if not node.children:
            break
        left, right = (layout.boxes[child].center for child in node.children)
        left_midpoint, right_midpoint = (center + left) / 2, (center + right) / 2
        if node.kind == "action":
            symbol = backup.terms.reward_symbol
            yield create_label(left_midpoint - (16 + 10j) * scale, symbol, theme.value, "right")
            yield create_label(right_midpoint + (16 - 10j) * scale, "p", theme.value, "left")
        elif not backup.is_optimal:
            yield create_label(right_midpoint + (16 - 12j) * scale, "π", theme.accent, "left")
        node = node.children[0]
    for node in layout.tree if backup.is_optimal else ():
        if node.kind == "state" and node.children:
            arc = _compute_arc(layout, node, 62 * scale)
            yield Path("arc", Outline.from_polylines([arc]), stroke=Stroke(theme.accent, 4 * scale))
            label = backup.terms.optimum_operator
            yield create_label(arc[0] + (14 - 16j) * scale, label, theme.accent, "left")
    equation = fit_line(_format_symbols(backup.equation, theme.text, 29 * scale), area.width)
    anchor = complex(area.center.real, area.bottom - 14 * scale)
    yield Text(anchor, equation, "center", role="equation")


def _compute_arc(layout: SchematicLayout, node: SchematicNode, radius: float) -> Points:
    """Return the arc of `radius` around `node` that spans the edges to its two children."""
    center = layout.boxes[node].center
    left, right = (np.angle(layout.boxes[child].center - center) for child in node.children)
    return np.asarray(center + radius * np.exp(1j * np.linspace(right, left, 24)))


def _format_symbols(text: str, color: str, font_size: float) -> Line:
    """Format `text` as a note whose one-letter variables are italic."""
    spans: list[Span] = []
    for span in format_note(text, color, font_size):
        chunks = enumerate(VARIABLE_PATTERN.split(span.text))
        spans += [
            replace(span, text=chunk, is_italic=index % 2 == 1) for index, chunk in chunks if chunk
        ]
    return tuple(spans)
