"""The transitions that one slide of the chain view shows, and the text of their nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpl.core.results import Frame, Update
from mdpl.figures.graph.notation import Emphasis, Notation
from mdpl.figures.graph.styles import format_action_name, format_state_name
from mdpl.figures.scene.items import DASH_PATTERN, NodeStyle, Stroke
from mdpl.figures.scene.text import Line, Span
from mdpl.reports.updates import format_rounded

MAX_TRANSITIONS = 3  # on one slide
USED_STROKE_WIDTH = 4.4  # of what the update reads


@dataclass(frozen=True, eq=False)
class Chain:
    """The segment of an episode that a slide shows, with the node styles of each time step."""

    frame: Frame
    update: Update
    notation: Notation
    greedy_choices: dict[int, int]  # the greedy a′ at each earlier time, from the other slides

    @classmethod
    def from_frame(cls, frame: Frame, update_frames: Sequence[Frame], notation: Notation) -> Chain:
        update = frame.update
        assert update
        if update.time < 0:  # a simulated transition belongs to no episode
            path, choices = (update.state, update.next_state), (update.taken_choice,)
            frame = replace(frame, path=path, choices=choices, rewards=(update.reward,))
            return cls(frame, replace(update, time=0), notation, {})
        greedy_choices = {
            other_frame.update.time + 1: other_frame.update.greedy_choice
            for other_frame in update_frames
            if other_frame.update
            and other_frame.update.greedy_choice is not None
            and 0 < frame.step - other_frame.step == update.time - other_frame.update.time
        }
        return cls(frame, update, notation, {} if notation.is_blank else greedy_choices)

    @cached_property
    def times(self) -> range:
        """The time steps drawn: up to the updated step, or beyond it for a Monte Carlo return."""
        time = self.update.time
        end = min(len(self.frame.choices), time + MAX_TRANSITIONS) if self.is_return else time + 1
        return range(max(0, end - MAX_TRANSITIONS), end)

    @property
    def is_return(self) -> bool:
        return self.update.bootstrap_value is None

    @property
    def branch_choice(self) -> int | None:
        return None if self.notation.is_blank else self.update.greedy_choice

    def is_used(self, time: int) -> bool:
        """Return whether the update reads the transition at `time`."""
        return time >= self.update.time

    def get_stroke(self, time: int) -> Stroke:
        if self.is_used(time):
            return Stroke(self.notation.theme.change, USED_STROKE_WIDTH)
        return self.notation.get_stroke(Emphasis.PLAIN)

    def style_state(self, time: int) -> NodeStyle:
        frame, update, state = self.frame, self.update, self.frame.path[time]
        lines = format_state_name(frame.model, state, self.notation.theme.text)
        is_terminal = bool(frame.model.tensors.terminal_mask[state])
        if update.choice is None and time == update.time:
            lines.append(self._format_change("V"))
        elif update.choice is None and time == update.time + 1 and not self.is_return:
            lines.append(self._format_bootstrap("V", frame.values[state]))
        return self.notation.create_state_style(lines, is_terminal=is_terminal)

    def style_action(self, time: int) -> NodeStyle | None:
        """Return the style of the action at `time`, possibly A′; None without an action."""
        update = self.update
        choice = self.frame.choices[time] if time in self.times else update.next_choice
        if choice is None or (time not in self.times and self.is_return):
            return None
        estimate = None
        if time == update.time and update.choice is not None:
            estimate = self._format_change("Q")
        elif time not in self.times:
            estimate = self._format_bootstrap("Q", self.frame.q[choice])
        stroke = self.notation.agent_stroke if self.is_used(time) else None
        return self._create_action_style(choice, estimate, stroke)

    def style_branch(self, time: int) -> NodeStyle | None:
        """Return the style of the greedy action at `time`, or None if no such branch is drawn."""
        if time == self.update.time + 1 and self.branch_choice is not None:
            estimate = self._format_bootstrap("Q")
            stroke = self.notation.get_stroke(Emphasis.TIED)
            return self._create_action_style(self.branch_choice, estimate, stroke)
        choice = self.greedy_choices.get(time)
        if choice is None or time not in self.times or choice == self.frame.choices[time]:
            return None
        stroke = Stroke(self.notation.theme.line, 2.2, DASH_PATTERN)
        return self._create_action_style(choice, None, stroke)

    def _create_action_style(
        self, choice: int, estimate: Line | None, stroke: Stroke | None
    ) -> NodeStyle | None:
        if (name := self.frame.model.get_action_name(choice)) is None:
            return None
        lines = [*format_action_name(name, self.notation.theme.text), *filter(None, [estimate])]
        style = self.notation.create_action_style(lines, Emphasis.PLAIN)
        if stroke is None:
            return style
        return replace(style, stroke=replace(stroke, width=min(stroke.width, USED_STROKE_WIDTH)))

    def _format_bootstrap(self, symbol: str, table_entry: float = 0) -> Line:
        """Format the bootstrap value. A `table_entry` of NaN is withheld by a problem sheet."""
        value = np.nan if np.isnan(table_entry) else self.update.bootstrap_value or 0
        return self.notation.format_equation(
            symbol, format_rounded(value), self.notation.theme.value
        )

    def _format_change(self, symbol: str) -> Line:
        frame, update, theme = self.frame, self.update, self.notation.theme
        entry = frame.values[update.state] if update.choice is None else frame.q[update.choice]
        old_text = "?" if np.isnan(entry) else format_rounded(update.old_value)
        new_text = "?" if self.notation.is_blank else format_rounded(update.new_value)
        span = Span(f": {old_text} → {new_text}", theme.change, highlight=theme.change_fill)
        return replace(span, text=symbol, is_italic=True), span
