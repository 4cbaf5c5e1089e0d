"""Positions and draws the nodes, arrows and symbols of a chain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.figures.chain.episode import Chain
from mdpl.figures.graph.shapes import compute_action_shapes, compute_state_shapes
from mdpl.figures.graph.styles import format_state_name
from mdpl.figures.scene.geometry import Shape, clip_curve
from mdpl.figures.scene.items import Arrow, Box, Item, Stroke, Text
from mdpl.figures.scene.text import Span, fit_line
from mdpl.reports.subscripts import format_subscript
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.updates import format_rounded

ACTION_GAP, REWARD_GAP, ELLIPSIS_WIDTH = 44, 112, 60
ROLE_FONT_SIZE = 46
MAX_LISTED_VALUES = 5


@dataclass(frozen=True, eq=False)
class ChainLayout:
    """Node positions that all slides share, so that no node moves. The chain is on y = 0."""

    chains: list[Chain]

    @cached_property
    def state_shape(self) -> Shape:
        styles = [
            chain.style_state(time)
            for chain in self.chains
            for time in (*chain.times, chain.times.stop)
        ]
        return _compute_bounding_shape(compute_state_shapes(styles, [False] * len(styles)))

    @cached_property
    def action_shape(self) -> Shape:
        """The shape of every action node. Its size is 0 if the model has no actions."""
        styles = [
            [style]
            for chain in self.chains
            for time in (*chain.times, chain.times.stop)
            for style in filter(None, [chain.style_action(time), chain.style_branch(time)])
        ]
        return _compute_bounding_shape(compute_action_shapes(styles)) if styles else Shape(0)

    @property
    def headroom(self) -> float:
        node_height = max(self.state_shape.size.imag, self.action_shape.size.imag)
        return node_height / 2 + 1.7 * ROLE_FONT_SIZE

    @property
    def action_offset(self) -> float:
        return (self.state_shape.size.real + self.action_shape.size.real) / 2 + ACTION_GAP

    @property
    def branch_offset(self) -> complex:
        y = self.headroom + self.action_shape.size.imag / 2 + 10
        return complex(self.action_offset + 20, y)

    @property
    def pitch(self) -> float:
        return self.state_shape.size.real + self.action_shape.size.real + ACTION_GAP + REWARD_GAP

    @cached_property
    def size(self) -> complex:
        last_center = self._get_state_center(max(len(chain.times) for chain in self.chains))
        has_branches = any(chain.branch_choice is not None for chain in self.chains)
        has_next_actions = any(chain.update.next_choice is not None for chain in self.chains)
        end = self.state_shape.size.real / 2 + ELLIPSIS_WIDTH
        if has_branches or has_next_actions:
            end = self.branch_offset.real + self.action_shape.size.real / 2 + 50 * has_branches
        depth = self.branch_offset.imag + self.action_shape.size.imag / 2 + 100
        height = self.headroom + (depth if has_branches else self.headroom)
        return complex(last_center + end, height)

    def draw_first_state(self, chain: Chain) -> Iterator[Item]:
        model, notation = chain.frame.model, chain.notation
        lines = format_state_name(model, chain.frame.path[0], notation.theme.text)
        style = notation.create_state_style(lines)
        yield Box("state0", self._get_state_center(0), self.state_shape, style)

    def draw_chain(self, chain: Chain) -> Iterator[Item]:
        theme, times = chain.notation.theme, chain.times
        states = [self._create_state_box(chain, time) for time in (*times, times.stop)]
        ellipsis = (Span("⋯", theme.muted, 40),)
        if times.start:
            yield Text(14j, ellipsis)
        if times.stop < len(chain.frame.choices) and chain.is_return:
            yield Text(states[-1].center + self.state_shape.size.real / 2 + 14 + 14j, ellipsis)
        for time, state in enumerate(states, times.start):
            tail = state
            if style := chain.style_action(time):
                center = state.center + self.action_offset
                tail = Box(f"action{time}", center, self.action_shape, style)
                yield from (self._create_arrow(state, tail, chain.get_stroke(time)), tail)
                yield from self._label_column(chain, tail.center.real, "A", time)
            if time in times:
                yield from self._draw_transition(chain, time, tail, states[time - times.start + 1])
            yield from self._draw_branch(chain, time, state)
            yield state
            yield from self._label_column(chain, state.center.real, "S", time)

    def _get_state_center(self, slot: int) -> float:
        return ELLIPSIS_WIDTH + self.state_shape.size.real / 2 + slot * self.pitch

    def _create_state_box(self, chain: Chain, time: int) -> Box:
        shape, shape_size = self.state_shape, self.state_shape.size
        if chain.frame.model.tensors.terminal_mask[chain.frame.path[time]]:
            shape = Shape(
                complex(shape_size.real, min(shape_size.imag, max(0.7 * shape_size.imag, 110)))
            )
        center = self._get_state_center(time - chain.times.start)
        return Box(f"state{time}", center, shape, chain.style_state(time))

    def _draw_transition(self, chain: Chain, time: int, tail: Box, head: Box) -> Iterator[Item]:
        theme, stroke = chain.notation.theme, chain.get_stroke(time)
        arrow = self._create_arrow(tail, head, stroke)
        x = float(arrow.curve.mean().real) - 6
        color = theme.change if chain.is_used(time) else theme.muted
        reward = Span(format_rounded(chain.frame.rewards[time]), color, 30, chain.is_used(time))
        yield from (arrow, Text(complex(x, -18), fit_line((reward,), REWARD_GAP - 14), "center"))
        symbol = TERMINOLOGY[chain.frame.model.direction].reward_symbol.upper()
        yield from self._label_column(chain, x, symbol, time, index=time + 1)

    def _draw_branch(self, chain: Chain, time: int, state: Box) -> Iterator[Item]:
        if not (style := chain.style_branch(time)) or not style.stroke:
            return
        box = Box(f"greedy{time}", state.center + self.branch_offset, self.action_shape, style)
        yield from (self._create_arrow(state, box, style.stroke), box)
        is_current = time == chain.times.stop
        values = chain.update.next_action_values
        operator = TERMINOLOGY[chain.frame.model.direction].optimum_operator
        captions = ["greedy a′" if is_current else "greedy, not taken"]
        if is_current and 1 < len(values) <= MAX_LISTED_VALUES:
            captions.append(f"{operator}({', '.join(map(format_rounded, values))})")
        for row, caption in enumerate(captions):
            is_heading = is_current and not row
            span = Span(caption, style.stroke.color, 32 if is_heading else 26, is_bold=is_heading)
            anchor = box.center + 1j * (self.action_shape.size.imag / 2 + 42 + 38 * row)
            yield Text(anchor, fit_line((span,), self.action_shape.size.real + 100), "center")

    def _label_column(
        self, chain: Chain, x: float, letter: str, time: int, index: int | None = None
    ) -> Iterator[Item]:
        """Label the node at `x` as S, S′ etc. if the update reads it, and otherwise by `time`."""
        theme = chain.notation.theme
        offset = time - chain.update.time
        anchor = complex(x, 1.1 * ROLE_FONT_SIZE - self.headroom)
        has_role = offset == 0 if chain.is_return else offset in (0, 1)
        if has_role and not (chain.is_return and index):
            span = Span(
                letter + "′" * offset, theme.change, ROLE_FONT_SIZE, is_bold=True, is_italic=True
            )
        else:
            color = theme.change if index and chain.is_used(time) else theme.muted
            span = Span(letter + format_subscript(index or time), color, 34, is_italic=True)
        yield Text(anchor, (span,), "center")

    @staticmethod
    def _create_arrow(tail: Box, head: Box, stroke: Stroke) -> Arrow:
        curve = clip_curve(np.linspace(tail.center + 0j, head.center, 4), tail.shape, head.shape)
        return Arrow(tail.name, head.name, curve, stroke, 14 + 1.8 * stroke.width)


def _compute_bounding_shape(shapes: list[Shape]) -> Shape:
    """Return a shape that contains all `shapes`, with the corner radius of the widest shape."""
    widest_shape = max(shapes, key=lambda shape: shape.size.real)
    height = max(shape.size.imag for shape in shapes)
    return Shape(complex(widest_shape.size.real, height), widest_shape.radius)
