"""The text and style of each node and edge of a diagram in one frame."""

from dataclasses import dataclass, replace
from functools import cached_property

from mdpl.core.labels import get_label_kind
from mdpl.core.model import Model
from mdpl.core.results import Frame
from mdpl.figures.graph.diagram import Choice, Diagram, Edge, Node
from mdpl.figures.graph.notation import (
    BLANK_TEXT,
    HIDDEN_TEXT,
    MEDIUM_STROKE_WIDTH,
    Emphasis,
    Notation,
)
from mdpl.figures.graph.shapes import measure_label
from mdpl.figures.graph.transition_labels import (
    DetailLevel,
    TransitionLabels,
    format_model_number,
    join_lines,
)
from mdpl.figures.scene.geometry import Curve, Shape
from mdpl.figures.scene.items import Arrow, Box, NodeStyle, Stroke
from mdpl.figures.scene.text import Line, Span, tag_line, truncate_text, wrap_text
from mdpl.reports.frames import get_update

STATE_WRAP_WIDTH, ACTION_WRAP_WIDTH = 150, 180
SMALL_FONT_SIZE = 22
LABEL_FONT_SIZES = {"math": 34, "board": 28}


@dataclass(frozen=True, eq=False)
class FrameStyler:
    diagram: Diagram
    detail: DetailLevel
    notation: Notation
    previous_notation: Notation  # is `notation` in the first frame

    @cached_property
    def transition_labels(self) -> TransitionLabels:
        return TransitionLabels(self.diagram, self.detail, self.notation)

    @cached_property
    def uniform_probability_text(self) -> str | None:
        """The action probability, if the policy is stochastic and equal on all action nodes."""
        choices = [choice.index for choice in self.diagram.action_nodes]
        texts = {format_model_number(self.notation.frame.policy[choice]) for choice in choices}
        if "policy" in self.notation.focus.parts:
            return None
        return texts.pop() if len(texts) == 1 and self.notation.is_randomized(choices[0]) else None

    def style_node(self, node: Node) -> NodeStyle:
        if isinstance(node, Edge):
            return self.style_copy(node)
        return self.style_action(node) if isinstance(node, Choice) else self.style_state(node)

    def style_copy(self, edge: Edge) -> NodeStyle:
        """Return the style of the state copy at the head of `edge`.

        The value is omitted if another node shows it, or if it is a terminal state's 0.
        """
        notation, frame, state = self.notation, self.notation.frame, edge.successor
        is_terminal = bool(frame.model.tensors.terminal_mask[state])
        is_expanded = state in self.diagram.expanded_states
        lines = format_state_name(frame.model, state, notation.theme.text, is_flat=True)
        if not is_expanded:
            lines += self._format_player(state)
            lines += self._format_values(state) if frame.objective.goal or not is_terminal else []
            lines += self._format_final_reward(state)
        style = notation.create_state_style(lines, is_terminal=is_terminal, is_expanded=is_expanded)
        return replace(style, stroke=notation.agent_stroke) if self._is_taken(edge) else style

    def style_state(self, state: int) -> NodeStyle:
        notation, model = self.notation, self.notation.frame.model
        lines = format_state_name(model, state, notation.theme.text)
        lines += self._format_player(state)
        if state in self.diagram.chance_choices:
            lines += self.transition_labels.format_node_lines(self.diagram.chance_choices[state])
        lines += self._format_values(state)
        lines += self._format_final_reward(state)
        lines += self._format_policy(state)
        style = notation.create_state_style(
            lines,
            is_terminal=bool(model.tensors.terminal_mask[state]),
            is_expanded=state in self.diagram.expanded_states,
        )
        is_visited = state in notation.visited_states
        return replace(style, stroke=notation.agent_stroke) if is_visited else style

    def style_action(self, choice: Choice) -> NodeStyle:
        notation, previous_notation, index = self.notation, self.previous_notation, choice.index
        emphasis, color = notation.get_emphasis(index), notation.get_text_color(index)
        is_newly_chosen = (
            emphasis is Emphasis.CHOSEN and previous_notation.get_emphasis(index) != emphasis
        )
        lines = [] if choice.action is None else format_action_name(choice.action, color)
        reward_lines = self.transition_labels.format_node_lines(choice)
        if self.detail.has_flat_actions and len(lines) == len(reward_lines) == 1:
            lines, reward_lines = [join_lines(lines + reward_lines)], []
        lines = [notation.highlight_line(line, is_newly_chosen) for line in lines]
        if notation.is_randomized(index) and not self.uniform_probability_text:
            probability = format_model_number(notation.frame.policy[index])
            line = notation.format_equation("π", probability, notation.theme.muted)
            lines.append(tag_line(line, "policy"))
        lines += reward_lines + self.transition_labels.format_outcome_lines(choice, color)
        if "q" in self.detail.parts and choice.action is not None:
            old_q = notation.format_value(previous_notation.frame.q[index])
            new_q = notation.format_value(notation.frame.q[index])
            lines.append(
                notation.highlight_line(notation.format_action_value(index), old_q != new_q)
            )
        style = notation.create_action_style(lines, emphasis)
        update = get_update(notation.frame)
        is_taken = update and index in (update.taken_choice, update.next_choice)
        return replace(style, stroke=notation.agent_stroke) if is_taken else style

    def style_label(self, edge: Edge) -> NodeStyle:
        """Return the label of `edge`. An emphasized edge's label has the color of the edge."""
        theme = self.notation.theme
        edge_color = self._get_stroke(edge).color
        color = theme.text if edge_color == theme.line else edge_color
        lines = self.transition_labels.format_edge_lines(edge, color)
        return NodeStyle(tuple(lines), theme.background)

    def build_arrow(
        self, edge: Edge, names: tuple[str, str], curve: Curve, label_center: complex, scale: float
    ) -> Arrow:
        """Return the arrow for `edge` along `curve`; `names` are its tail and head box names."""
        stroke, style = self._get_stroke(edge), self.style_label(edge)
        shape = Shape(measure_label(style), 10).scale_by(scale)
        label = Box("label", label_center, shape, style, scale) if style.lines else None
        head_length = (12 if isinstance(edge.head, Choice) else 16) + 1.8 * stroke.width
        return Arrow(*names, curve, stroke.scale_by(scale), head_length * scale**0.7, label)

    def _is_taken(self, edge: Edge) -> bool:
        """Return whether `edge` is part of a learner's last transition."""
        update = get_update(self.notation.frame)
        return (
            update is not None
            and any(choice.index == update.taken_choice for choice in edge.choices)
            and edge.head in (update.next_state, *edge.choices)
        )

    def _get_stroke(self, edge: Edge) -> Stroke:
        notation, choices = self.notation, edge.choices
        if edge.tail is None:
            return Stroke(notation.theme.value, 2.8)
        if self._is_taken(edge):
            return notation.agent_stroke
        choice_indices = [choice.index for choice in choices]
        if not self.detail.has_action_nodes:
            choice_indices = [
                item.index for item in choices if edge.head in item.most_probable_successors
            ]
        stroke = notation.get_stroke(
            max(map(notation.get_emphasis, choice_indices), default=Emphasis.PLAIN)
        )
        if edge.is_stochastic:
            return replace(stroke, width=min(stroke.width, MEDIUM_STROKE_WIDTH))
        return stroke

    def _format_player(self, state: int) -> list[Line]:
        opponent_mask = self.notation.frame.model.opponent_mask
        if opponent_mask is None or not opponent_mask[state]:
            return []
        return [(Span("opponent", self.notation.theme.muted, SMALL_FONT_SIZE),)]

    def _format_values(self, state: int) -> list[Line]:
        if "v" not in self.detail.parts:
            return []
        notation, frame = self.notation, self.notation.frame
        value = notation.format_state_value(state)
        lines = [
            notation.highlight_line(
                (value,), value != self.previous_notation.format_state_value(state)
            )
        ]
        if frame.bias is not None and not frame.model.tensors.terminal_mask[state]:
            is_hidden = state in notation.focus.hidden_states and not notation.is_sizing
            text = f"bias {HIDDEN_TEXT if is_hidden else notation.format_value(frame.bias[state])}"
            lines.append((Span(text, notation.theme.value, SMALL_FONT_SIZE, part="v"),))
        return lines

    def _format_final_reward(self, state: int) -> list[Line]:
        frame = self.notation.frame
        rewards = None if frame.objective.horizon is None else frame.model.final_rewards
        if "rewards" not in self.detail.parts or rewards is None or not rewards[state]:
            return []
        reward = self.transition_labels.format_reward(rewards[state])
        return [tag_line(self.notation.format_muted_text("final ") + reward, "rewards")]

    def _format_policy(self, state: int) -> list[Line]:
        """Return the line that names the action of `state`, if there are no action nodes."""
        notation = self.notation
        is_decision_state = notation.frame.model.decision_mask[state]
        if self.detail.has_action_nodes or not notation.is_policy_shown or not is_decision_state:
            return []
        text = _format_selected_action(notation, state)
        is_changed = text != _format_selected_action(self.previous_notation, state)
        span = Span(text, notation.theme.accent, SMALL_FONT_SIZE, is_bold=True, part="policy")
        return [notation.highlight_line((span,), is_changed)]


def format_state_name(model: Model, state: int, color: str, *, is_flat: bool = False) -> list[Line]:
    label = model.annotations.display_labels.get(state) or model.states[state]
    if kind := get_label_kind(label):
        return [(Span(label, color, LABEL_FONT_SIZES[kind]),)]
    wrap_width = max(STATE_WRAP_WIDTH, 42 * len(label[:100]) ** 0.5)  # keeps the block square
    return [(Span(text, color),) for text in wrap_text(label, wrap_width * (2 if is_flat else 1))]


def format_action_name(name: str, color: str) -> list[Line]:
    return [(Span(text, color, is_bold=True),) for text in wrap_text(name, ACTION_WRAP_WIDTH)]


def create_stylers(
    diagram: Diagram, detail: DetailLevel, notations: list[Notation]
) -> list[FrameStyler]:
    """Return a `FrameStyler` per entry of `notations`, marking changes from the prior frame."""
    is_trace = isinstance(notations[0].frame, Frame)
    previous_notations = [notations[0], *notations[:-1]] if is_trace else notations
    pairs = zip(notations, previous_notations, strict=True)
    return [FrameStyler(diagram, detail, *pair) for pair in pairs]


def create_sizing_stylers(stylers: list[FrameStyler]) -> list[FrameStyler]:
    """Return variants of `stylers` that format every value at maximum width, to size the nodes.

    Node sizes therefore do not reveal values.
    """
    # Only a frame with an explicit policy can need larger nodes than the first and last frames.
    notations = (
        replace(styler.notation, is_sizing=True, is_blank=False)
        for styler in stylers
        if styler in (stylers[0], stylers[-1]) or styler.notation.frame.subject == "policy"
    )
    return [
        replace(stylers[0], notation=notation, previous_notation=notation) for notation in notations
    ]


def _format_selected_action(notation: Notation, state: int) -> str:
    model = notation.frame.model
    names = {
        choice: truncate_text(str(model.get_action_name(choice)), 16)
        for choice in model.tensors.get_choices(state)
    }
    selected_choices = [
        choice for choice in names if notation.is_sizing or notation.get_emphasis(choice)
    ]
    if not selected_choices:
        return BLANK_TEXT if notation.is_blank else "any"
    if notation.is_sizing:
        name = max(names.values(), key=len)
    else:
        name = names[max(selected_choices, key=notation.get_emphasis)]
    return name + ", …" * (len(selected_choices) > 1)
