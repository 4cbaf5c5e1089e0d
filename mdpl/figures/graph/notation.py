"""The styles and formats of states, actions and values, shared by the graph and backup views."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from mdpl.core.results import Frame, Valuation
from mdpl.figures.focus import Focus, create_focuses
from mdpl.figures.graph.value_format import ValueFormat, choose_value_format
from mdpl.figures.number_format import format_terminal_value
from mdpl.figures.options import PARTS, FigureOptions
from mdpl.figures.scene.items import DASH_PATTERN, NodeStyle, Stroke
from mdpl.figures.scene.text import Line, Span, tag_line
from mdpl.figures.themes import Theme
from mdpl.linalg.arrays import Indices, Number
from mdpl.reports.frames import (
    get_step_subscripts,
    get_update,
    has_initial_policy,
    has_initial_values,
    is_prediction_trace,
    is_q_learning_trace,
)
from mdpl.reports.subscripts import SUBSCRIPT_DIGITS
from mdpl.reports.values import get_value_symbols

BLANK_TEXT, HIDDEN_TEXT = "____", "?"
NO_FOCUS = Focus()
VALUE_FONT_SIZE = 34
THIN_STROKE_WIDTH, MEDIUM_STROKE_WIDTH, THICK_STROKE_WIDTH = 2.2, 3.3, 4.8


class Emphasis(IntEnum):
    PLAIN = 0
    TIED = 1
    CHOSEN = 2


@dataclass(frozen=True, eq=False)
class Notation:
    """Formats the values and the policy of one frame."""

    frame: Valuation
    theme: Theme
    value_format: ValueFormat
    is_blank: bool = False  # whether computed values are replaced by BLANK_TEXT
    is_policy_shown: bool = True
    has_initial_policy: bool = False  # whether the policy is an input, and so is never blanked
    is_sizing: bool = False  # whether values are replaced by `value_format.widest_text`
    has_given_values: bool = False  # whether v is an input, and so is never blanked
    has_given_q: bool = False
    focus: Focus = NO_FOCUS

    def format_value(self, value: Number, *, is_input: bool = False) -> str:
        if self.is_sizing:
            return self.value_format.widest_text
        is_blanked = self.is_blank and not (is_input and value == value)
        return BLANK_TEXT if is_blanked else self.value_format.format_value(value)

    def format_state_value(self, state: int) -> Span:
        frame, theme = self.frame, self.theme
        if frame.model.tensors.terminal_mask[state]:
            text = format_terminal_value(frame, state)
        elif state in self.focus.hidden_states and not self.is_sizing:
            text = HIDDEN_TEXT
        else:
            text = self.format_value(frame.values[state], is_input=self.has_given_values)
        span = Span(text, theme.value, VALUE_FONT_SIZE, is_bold=text != BLANK_TEXT, part="v")
        if state in self.focus.questioned_states:
            return replace(span, color=theme.change, highlight=theme.change_fill)
        return span

    def format_action_value(self, choice: int) -> Line:
        text = self.format_value(self.frame.q[choice], is_input=self.has_given_q)
        if choice in self.focus.hidden_choices and not self.is_sizing:
            text = HIDDEN_TEXT
        symbol = get_value_symbols(self.frame)[1] + get_step_subscripts(self.frame)[1]
        line = tag_line(self.format_equation(symbol, text, self.get_text_color(choice)), "q")
        if self.has_greedy_stars and (self.is_sizing or self.frame.greedy[choice]):
            return *line, replace(line[-1], text=" ★", part="policy")
        return line

    def format_symbol(self, symbol: str, color: str) -> Line:
        """Return a `symbol` such as qπ, with an italic letter and π as a subscript."""
        stem = symbol.rstrip("*π" + SUBSCRIPT_DIGITS) or symbol
        suffix = Span(symbol.removeprefix(stem), color, is_subscript=symbol.endswith("π"))
        return (Span(stem, color, is_italic=len(stem) == 1), *([suffix] if suffix.text else []))

    def format_equation(self, symbol: str, value: str, color: str) -> Line:
        return (*self.format_symbol(symbol, color), Span(f" = {value}", color))

    def format_muted_text(self, text: str) -> Line:
        return (Span(text, self.theme.muted),)

    def highlight_line(self, line: Line, is_changed: bool) -> Line:
        if not is_changed or self.is_blank:
            return line
        return tuple(replace(span, highlight=self.theme.change_fill) for span in line)

    @property
    def has_explicit_policy(self) -> bool:
        """Whether the frame's own policy is drawn. A blank figure omits a computed policy."""
        is_blanked = self.is_blank and isinstance(self.frame, Frame) and not self.has_initial_policy
        return self.is_policy_shown and self.frame.subject == "policy" and not is_blanked

    @cached_property
    def is_policy_emphasized(self) -> bool:
        """Whether the explicit policy is emphasized. False if it selects every action."""
        return self.has_explicit_policy and not self.frame.policy.all()

    @property
    def has_greedy_stars(self) -> bool:
        """Whether greedy actions get a star, because emphasis marks the explicit policy."""
        return self.is_policy_emphasized and self.is_greedy_shown

    @property
    def is_greedy_shown(self) -> bool:
        """Whether greedy actions are marked: not if blank, or with `hide` or a policy highlight."""
        is_policy_highlighted = "policy" in self.focus.parts and self.has_explicit_policy
        return not (self.is_blank or self.focus.questioned_states or is_policy_highlighted)

    def is_in_policy(self, choice: int) -> bool:
        if self.has_explicit_policy:
            return bool(self.frame.policy[choice])
        return self.get_emphasis(choice) is not Emphasis.PLAIN

    def is_randomized(self, choice: int) -> bool:
        return self.has_explicit_policy and 0 < self.frame.policy[choice] < 1

    def get_emphasis(self, choice: int) -> Emphasis:
        frame, mdp = self.frame, self.frame.model.tensors
        is_policy_visible = self.is_policy_shown and "policy" not in self.focus.unrevealed_parts
        if not is_policy_visible or frame.model.get_action_name(choice) is None:
            return Emphasis.PLAIN
        if self.is_policy_emphasized:
            return Emphasis.CHOSEN if frame.policy[choice] else Emphasis.PLAIN
        if not self.is_greedy_shown or not frame.greedy[choice]:
            return Emphasis.PLAIN
        siblings = mdp.get_choices(mdp.state_of_choice[choice])
        greedy_count = frame.greedy[siblings.start : siblings.stop].sum()
        if greedy_count == 1 or (frame.subject == "optimal" and frame.policy[choice]):
            return Emphasis.CHOSEN
        is_uninformative = frame.subject == "estimate" and greedy_count == len(siblings)
        return Emphasis.PLAIN if is_uninformative else Emphasis.TIED

    def get_text_color(self, choice: int) -> str:
        return self.theme.text if self.get_emphasis(choice) is Emphasis.PLAIN else self.theme.accent

    def get_stroke(self, emphasis: Emphasis) -> Stroke:
        return {
            Emphasis.PLAIN: Stroke(self.theme.line, THIN_STROKE_WIDTH),
            Emphasis.TIED: Stroke(self.theme.accent, MEDIUM_STROKE_WIDTH, DASH_PATTERN),
            Emphasis.CHOSEN: Stroke(self.theme.accent, THICK_STROKE_WIDTH),
        }[emphasis]

    def create_action_style(self, lines: Iterable[Line], emphasis: Emphasis) -> NodeStyle:
        stroke = self.get_stroke(emphasis)
        fill = self.theme.accent_fill if emphasis is Emphasis.CHOSEN else self.theme.background
        return NodeStyle(tuple(lines), fill, replace(stroke, width=0.8 * stroke.width))

    def create_state_style(
        self, lines: Iterable[Line], *, is_terminal: bool = False, is_expanded: bool = True
    ) -> NodeStyle:
        """Return the style of a state node. Without `is_expanded`, it is dashed and unfilled."""
        theme = self.theme
        if is_terminal:
            return NodeStyle(tuple(lines), theme.terminal_fill, Stroke(theme.text, 2.6))
        fill = theme.value_fill if is_expanded else theme.background
        dashes = () if is_expanded else DASH_PATTERN
        return NodeStyle(tuple(lines), fill, Stroke(theme.value, 2.8, dashes))

    @cached_property
    def visited_states(self) -> set[int]:
        """The states of a learner's last transition or episode."""
        if update := get_update(self.frame):
            return {update.state, update.next_state}
        return set(self.frame.path) if isinstance(self.frame, Frame) else set()

    @property
    def agent_stroke(self) -> Stroke:
        return Stroke(self.theme.change, 1.5 * THICK_STROKE_WIDTH)


def create_notations(
    frames: Sequence[Valuation],
    states: Indices,
    options: FigureOptions,
    other_frames: Sequence[Valuation] = (),
) -> list[Notation]:
    """Return a notation for each of `frames`, with one value format chosen for `states`.

    The format also suits `other_frames`.
    """
    value_format = choose_value_format([*frames, *other_frames], states, options.digits)
    is_policy_shown = "policy" in get_requested_parts(frames, options)
    focuses = create_focuses(frames[0].model, options, len(frames))
    return [
        Notation(
            frame,
            options.colors,
            value_format,
            is_blank=options.blank,
            is_policy_shown=is_policy_shown,
            has_initial_policy=has_initial_policy(frames, index),
            has_given_values=has_initial_values(frame),
            has_given_q=has_initial_values(frame) and is_q_learning_trace([frame]),
            focus=focuses[index],
        )
        for index, frame in enumerate(frames)
    ]


def get_requested_parts(frames: Sequence[Valuation], options: FigureOptions) -> frozenset[str]:
    """Return `options.parts` (default: all), minus the parts that `frames` must not show."""
    parts = options.parts or frozenset(PARTS)
    if options.blank and is_q_learning_trace(frames):
        return parts - {"v"}  # the best Q of a state is part of the answer
    return parts - {"q", "policy"} if is_prediction_trace(frames) else parts
