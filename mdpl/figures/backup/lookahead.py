"""The look-ahead view: one tree, in which each method's backup is shaded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from mdpl.core.labels import BoardLabel, MathLabel
from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.figures import figure
from mdpl.figures.backup.root import resolve_root
from mdpl.figures.backup.schematic import NodeKind, SchematicLayout, SchematicNode
from mdpl.figures.options import FigureOptions
from mdpl.figures.scene.geometry import Outline, Shape
from mdpl.figures.scene.items import Box, Item, NodeStyle, Path, Stroke
from mdpl.figures.scene.text import truncate_text
from mdpl.figures.slide import Slide, SlideBuilder, format_note, reserve_notes
from mdpl.reports.terminology import TERMINOLOGY

FORMATS = figure.FORMATS
OPTIONS = frozenset({"around", "symbolic", "shade"})
# Per step from the root: the most actions and successors drawn. Below, only the episode continues.
BRANCH_LIMITS = ((4, 3), (2, 2))
MAX_EPISODE_STEPS = 3  # a longer episode is elided
MAX_NAMED_LEAVES = 12  # in a wider tree, only the first step has names
SHADE_WIDTH = 58
# By method: its name, what it backs up, and its update with {R} for the symbol of a reward.
METHODS = {
    "dp": ("Dynamic programming", "every successor, one step deep", "V(S) ← E[{R} + γ V(S′)]"),
    "mc": ("Monte Carlo", "one sampled episode, to its end", "V(S) ← V(S) + α [G − V(S)]"),
    "td": ("TD(0)", "one sampled step", "V(S) ← V(S) + α [{R} + γ V(S′) − V(S)]"),
}


def validate_options(model: Model, options: FigureOptions) -> None:
    resolve_root(model, options)


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    model, theme = frames[0].model, options.colors
    builder = TreeBuilder(model)
    root, _ = resolve_root(model, options)
    if options.symbolic:
        tree = builder.build_generic_tree()
    else:
        tree = builder.build_state_node(root, 0, is_sampled=True)
    for node in tree if tree.leaf_count > MAX_NAMED_LEAVES else ():
        node.name = node.name if node.level <= 2 else ""
    area = reserve_notes(options.viewport, 1).inset(20, 40, 20, 50)
    layout = SchematicLayout(tree, area, theme)
    episode = builder.episode
    first_step = [node for node in tree if node.level <= 2]
    edges_by_method = {
        "dp": [(node, child) for node in first_step for child in node.children if child.level <= 2],
        "mc": list(pairwise(episode)),
        "td": list(pairwise(node for node in episode if node.level <= 2)),
    }
    has_boards = not options.symbolic and isinstance(model.get_display_label(root), BoardLabel)

    def build_slide(method: str) -> Slide:
        name, extent, update = METHODS[method]
        reward_symbol = TERMINOLOGY[model.direction].reward_symbol.upper()
        items = [*_draw_shading(layout, edges_by_method[method]), *layout.draw_tree()]
        notes = [format_note(update.format(R=reward_symbol), theme.text)]
        title = model.annotations.title if not options.symbolic else None
        subtitle = "The shaded part is backed up" if options.panels else f"{name} backs up {extent}"
        slide = Slide(title or "Look-ahead tree", subtitle, items, notes=notes, caption=name)
        return replace(slide, omissions="without boards") if has_boards else slide

    return [partial(build_slide, method) for method in options.shaded_methods]


def _draw_shading(
    layout: SchematicLayout, edges: Sequence[tuple[SchematicNode, SchematicNode]]
) -> list[Item]:
    color, boxes = layout.theme.change_fill, layout.boxes
    width = min(SHADE_WIDTH, layout.area.width / 16)
    lines = [np.array([boxes[tail].center, boxes[head].center]) for tail, head in edges]
    items: list[Item] = [
        Path("shading", Outline.from_polylines(lines), stroke=Stroke(color, width, is_round=True))
    ]
    for node in dict.fromkeys(node for edge in edges for node in edge):
        shading_size = boxes[node].shape.size + 0.45 * width * (1 + 1j)
        shape = Shape(shading_size, shading_size.imag / 2.5)
        items.append(Box("shading", boxes[node].center, shape, NodeStyle((), color)))
    return items


def _format_node_name(model: Model, state: int) -> str:
    """Return the text in the node of `state`. A `BoardLabel` gives an empty string."""
    label = model.annotations.display_labels.get(state) or model.states[state]
    if isinstance(label, MathLabel):
        return label
    return "" if isinstance(label, BoardLabel) else truncate_text(label, 24)


@dataclass
class TreeBuilder:
    model: Model
    episode: list[SchematicNode] = field(default_factory=list)  # the nodes of one possible episode
    visited_states: set[int] = field(default_factory=set)

    def build_state_node(self, state: int, step: int, is_sampled: bool) -> SchematicNode:
        model = self.model
        choices = list(self.model.tensors.get_choices(state))
        name = _format_node_name(model, state)
        node = self._create_node("state" if choices else "terminal", 2 * step, name, is_sampled)
        if not choices or (step >= len(BRANCH_LIMITS) and not is_sampled):
            return node
        if step == MAX_EPISODE_STEPS:
            node.children = [self._build_elided_end(node.level + 1)]
            return node
        sample = self._select_transition(state, step) if is_sampled else None
        max_count = self._get_limits(step)[0]
        for choice in _take_prefix(choices, sample and sample[0], max_count):
            successor = sample[1] if sample and choice == sample[0] else None
            if (action := model.get_action_name(choice)) is None:
                node.children = self._build_successors(choice, step, successor)
                return node
            name = truncate_text(action, 24)
            child = self._create_node("action", node.level + 1, name, successor is not None)
            child.children = self._build_successors(choice, step, successor)
            node.children.append(child)
        if len(choices) > max_count and step < len(BRANCH_LIMITS):
            node.children.append(SchematicNode("ellipsis", node.level + 1))
        return node

    def build_generic_tree(self, level: int = 0, is_sampled: bool = True) -> SchematicNode:
        """Return the subtree at `level` of a model-independent binary tree of two time steps.

        If `is_sampled`, the node is on the sampled episode, which extends to a terminal state.
        """
        name = ("S", "A", "S′")[level] if is_sampled and level <= 2 else ""
        node = self._create_node("action" if level % 2 else "state", level, name, is_sampled)
        if level < 2 * len(BRANCH_LIMITS):
            sampled_index = (level + 1) // 2 % 2
            node.children = [
                self.build_generic_tree(level + 1, is_sampled and index == sampled_index)
                for index in range(2)
            ]
        elif is_sampled:
            node.children = [self._build_elided_end(level + 1, has_terminal=True)]
        return node

    def _build_successors(
        self, choice: int, step: int, sampled_state: int | None
    ) -> list[SchematicNode]:
        successors = self._list_successors(choice)
        max_successor_count = self._get_limits(step)[1]
        nodes = [
            self.build_state_node(state, step + 1, state == sampled_state)
            for state in _take_prefix(successors, sampled_state, max_successor_count)
        ]
        if len(successors) > max_successor_count and step < len(BRANCH_LIMITS):
            nodes.append(SchematicNode("ellipsis", 2 * step + 2))
        return nodes

    def _build_elided_end(self, level: int, has_terminal: bool = False) -> SchematicNode:
        node = self._create_node("ellipsis", level, "", is_sampled=True)
        if has_terminal or self.model.tensors.terminal_mask.any():
            node.children = [self._create_node("terminal", level + 1, "", is_sampled=True)]
        return node

    def _create_node(
        self, kind: NodeKind, level: int, name: str, is_sampled: bool
    ) -> SchematicNode:
        node = SchematicNode(kind, level, name)
        if is_sampled:
            self.episode.append(node)
        return node

    def _select_transition(self, state: int, step: int) -> tuple[int, int]:
        """Return the (choice, successor) that the sampled episode takes from `state` at `step`.

        Prefer a terminal successor only at the last of `MAX_EPISODE_STEPS`, then an unvisited
        successor.
        """
        mdp = self.model.tensors
        self.visited_states.add(state)
        is_last_step = step + 1 == MAX_EPISODE_STEPS
        transitions = [
            (choice, successor)
            for choice in mdp.get_choices(state)[: BRANCH_LIMITS[0][0]]
            for successor in self._list_successors(choice)
        ]

        def compute_rank(transition: tuple[int, int]) -> tuple[bool, bool]:
            _, successor = transition
            return mdp.terminal_mask[successor] != is_last_step, successor in self.visited_states

        return min(transitions, key=compute_rank)

    def _list_successors(self, choice: int) -> list[int]:
        """Return the distinct successors of `choice`, the most probable first."""
        successors, probabilities = self.model.tensors.get_distribution(choice)
        return list(dict.fromkeys(successors[np.argsort(-probabilities, kind="stable")].tolist()))

    @staticmethod
    def _get_limits(step: int) -> tuple[int, int]:
        return BRANCH_LIMITS[step] if step < len(BRANCH_LIMITS) else (1, 1)


def _take_prefix(items: list[int], required_item: int | None, max_count: int) -> list[int]:
    """Return the first `max_count` of `items`, ending in `required_item` if that is missing."""
    prefix = items[:max_count]
    if required_item is not None and required_item not in prefix:
        prefix[-1] = required_item
    return prefix
