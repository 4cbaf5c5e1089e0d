"""The values, policies and titles that the grid and plot views read from a sequence of frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.results import Frame, Update, Valuation
from mdpl.figures.canvas import Canvas, LegendEntry, create_omission_entries, draw_slide
from mdpl.figures.focus import Focus, create_focuses
from mdpl.figures.number_format import NumberFormat, compute_finite_range
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import Rect
from mdpl.figures.scene.colors import mix_colors
from mdpl.figures.scene.text import Line
from mdpl.figures.scene.transforms import fade_line
from mdpl.figures.slide import (
    Slide,
    count_update_lines,
    format_note,
    format_update_notes,
    reserve_notes,
    shorten_caption,
)
from mdpl.figures.transition_list import TransitionList, build_transition_list
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.reports.frames import (
    get_learner,
    get_step_subscripts,
    has_explicit_policy,
    has_initial_policy,
    has_initial_values,
    has_uniform_policy,
)
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import get_value_symbols
from mdpl.support.pluralization import format_count

REMARK_FONT_SIZE = 28


@dataclass(frozen=True, eq=False)
class FrameData:
    frames: Sequence[Valuation]
    options: FigureOptions
    states: Indices  # the states that the figure includes
    remarks: Sequence[tuple[str, str]] = ()  # sentences below every frame, each with its part
    listed_choices: Indices | None = None  # the transitions listed beside every frame

    @property
    def model(self) -> Model:
        return self.frames[0].model

    @property
    def is_deck(self) -> bool:
        return isinstance(self.frames[0], Frame)

    @cached_property
    def has_explicit_policy(self) -> bool:
        return has_explicit_policy(self.frames)

    @cached_property
    def is_stochastic(self) -> bool:
        """Whether the first frame has an explicit policy that is stochastic and not uniform."""
        first_frame = self.frames[0]
        is_mixed = bool(((first_frame.policy > 0) & (first_frame.policy < 1)).any())
        return self.has_explicit_policy and is_mixed and not has_uniform_policy(first_frame)

    @cached_property
    def is_bias_shown(self) -> bool:
        """Whether the bias replaces the values, because all `states` have the same gain."""
        if any(frame.bias is None for frame in self.frames):
            return False
        min_gain, max_gain = compute_finite_range(
            [frame.values[self.states] for frame in self.frames]
        )
        return max_gain - min_gain <= 1e-6 * max(1, abs(max_gain))

    @cached_property
    def focuses(self) -> list[Focus]:
        return create_focuses(self.model, self.options, len(self.frames))

    def get_values(self, index: int) -> Numbers:
        frame = self.frames[index]
        values = frame.bias if frame.bias is not None and self.is_bias_shown else frame.values
        return _hide_entries(values, self.focuses[index].hidden_states)

    def get_action_values(self, index: int) -> Numbers:
        return _hide_entries(self.frames[index].q, self.focuses[index].hidden_choices)

    def is_marked_as_changed(self, update: Update) -> bool:
        """Return whether `update` changes its entry; always True for a blank figure."""
        return self.options.blank or update.new_value != update.old_value

    @cached_property
    def visible_frame_indices(self) -> list[int]:
        """The indices of the frames whose values `options.blank` does not hide."""
        is_blank = self.options.blank
        return [
            i for i, frame in enumerate(self.frames) if not is_blank or has_initial_values(frame)
        ]

    def get_policy_mask(self, index: int) -> Mask:
        """Return the mask of the choices drawn as the policy in frame `index`."""
        frame = self.frames[index]
        is_hidden = self.options.hide and not self.has_explicit_policy
        if is_hidden or (self.options.blank and not has_initial_policy(self.frames, index)):
            return np.zeros_like(frame.greedy)
        is_selected = frame.policy != 0 if self.has_explicit_policy else frame.greedy
        choice_mask: Mask = is_selected & (self.model.action_of_choice != CHANCE_ACTION)
        return choice_mask

    def get_choice_weights(self, index: int, choices: Indices) -> Vector:
        """Return the probabilities of `choices` under a stochastic policy, and otherwise ones."""
        policy = self.frames[index].policy
        return policy[choices].astype(float) if self.is_stochastic else np.ones(len(choices))

    @cached_property
    def policy_mask_union(self) -> Mask:
        return reduce(np.logical_or, map(self.get_policy_mask, range(len(self.frames))))

    def get_previous_index(self, index: int) -> int:
        """Return the index of the frame to diff frame `index` against; `index` disables marks."""
        return index if self.options.blank or not self.is_deck else max(index - 1, 0)

    def find_policy_changes(self, index: int) -> Mask:
        """Return the mask of the states whose policy differs from the previous frame's."""
        previous_mask = self.get_policy_mask(self.get_previous_index(index))
        is_changed = self.get_policy_mask(index) != previous_mask
        return self.model.tensors.sum_by_state(is_changed.astype(np.int64)) > 0

    @cached_property
    def value_title(self) -> str:
        if self.is_bias_shown:
            return "Bias"
        first_frame = self.frames[0]
        if first_frame.objective.is_average:
            return get_value_symbols(first_frame)[0].capitalize()
        return "Cost" if self._has_costs else f"Value{self._format_symbol(0)}"

    @property
    def action_value_title(self) -> str:
        return "Cost of each action" if self._has_costs else f"Action value{self._format_symbol(1)}"

    @property
    def _has_costs(self) -> bool:
        return self.frames[0].objective.naming_direction.is_minimize

    def format_step_symbols(self, index: int) -> tuple[str, str]:
        """Return the title suffixes of frame `index`: " v₃" and " q₄" for sweep 3, else empty."""
        v_subscript, q_subscript = get_step_subscripts(self.frames[index])
        return (f" v{v_subscript}", f" q{q_subscript}") if v_subscript else ("", "")

    def _format_symbol(self, symbol_index: int) -> str:
        return "" if self.is_deck else f" {get_value_symbols(self.frames[0])[symbol_index]}"

    @property
    def policy_title(self) -> str:
        if self.has_explicit_policy:
            return "Policy π"
        is_optimal = not self.is_deck and self.frames[0].subject == "optimal"
        return "Optimal actions" if is_optimal else "Greedy policy"

    @cached_property
    def viewport(self) -> Rect:
        """The drawing area of all frames, excluding the space for update equations."""
        list_width = self._transition_list.width if self._transition_list else 0
        return self._content_area.inset(right=list_width)

    @cached_property
    def _content_area(self) -> Rect:
        """The viewport minus the space reserved for the note lines of any frame."""
        line_count = count_update_lines(self.frames, self.options.blank)
        line_count += len(self.remarks) + bool(self._listed_choice_count)
        line_count += self._listed_final_rewards is not None
        return reserve_notes(self.options.viewport, line_count)

    @property
    def _listed_choice_count(self) -> int:
        return 0 if self.listed_choices is None else len(self.listed_choices)

    @cached_property
    def _listed_final_rewards(self) -> Numbers | None:
        """The final rewards, if transitions are listed, the horizon is finite and any is not 0."""
        rewards = None if self.frames[0].objective.horizon is None else self.model.final_rewards
        is_listed = self.listed_choices is not None and rewards is not None and rewards.any()
        return rewards if is_listed else None

    @cached_property
    def _transition_list(self) -> TransitionList | None:
        final_rewards = self._listed_final_rewards
        if self.listed_choices is None or (not self._listed_choice_count and final_rewards is None):
            return None
        return build_transition_list(
            self.model, self.listed_choices, final_rewards, self._content_area
        )

    @cached_property
    def omission_entries(self) -> list[LegendEntry]:
        """A legend entry that counts the selected non-terminal states missing from `states`."""
        is_omitted = self.options.select_states(self.model) & ~self.model.tensors.terminal_mask
        is_omitted[self.states] = False
        return create_omission_entries(int(is_omitted.sum()), "other state", self.options.colors)

    def build_slide(self, index: int, draw_content: Callable[[Canvas], None]) -> Slide:
        """Build the slide of frame `index`, calling `draw_content` to draw on its canvas."""
        frame, options = self.frames[index], self.options
        title = self.model.annotations.title or frame.caption
        slide = draw_slide(title, self._format_subtitle(frame), options, draw_content)
        notes = [
            *self._format_remarks(index),
            *format_update_notes(frame, options.colors, options.blank),
        ]
        diagram, theme = list(slide.diagram), options.colors
        if self._transition_list and (opacity := self.focuses[index].get_opacity("probabilities")):
            color = mix_colors(theme.text, theme.background, opacity)
            diagram += self._transition_list.draw_texts(self._content_area, color)
        return replace(slide, diagram=diagram, notes=notes, caption=shorten_caption(frame.caption))

    def _describe_transition_list(self) -> Iterator[str]:
        overflow_text = "do not fit here, and must be given separately."
        if (choice_count := self._listed_choice_count) and self._transition_list:
            subject = "Exceptions to these rules" if self.remarks else "The transitions"
            yield f"{subject} are on the right: state, action → next states."
        elif choice_count:
            count_text = format_count(choice_count, "state-action pair")
            yield f"The outcomes of {count_text} {overflow_text}"
        if self._listed_final_rewards is not None:
            subject = f"The final {TERMINOLOGY[self.model.direction].reward_name}s"
            listed_text = "are on the right; those not listed are 0."
            yield f"{subject} {listed_text if self._transition_list else overflow_text}"

    def _format_remarks(self, index: int) -> Iterator[Line]:
        theme = self.options.colors
        list_remarks = [("probabilities", text) for text in self._describe_transition_list()]
        for part, text in (*self.remarks, *list_remarks):
            opacity = self.focuses[index].get_opacity(part)
            line = format_note(text if opacity else "", theme.text, REMARK_FONT_SIZE)
            yield fade_line(line, theme.background, opacity)

    def _format_subtitle(self, frame: Valuation) -> str:
        objective_text = str(frame.objective)
        if self.is_bias_shown and not self.options.blank:
            gain = frame.values[self.states[:1]]
            number_format = NumberFormat.from_columns([gain], self.options.digits)
            objective_text += f" {number_format.format_numbers(gain)[0]}"
        caption = self.model.annotations.title and frame.caption
        return ", ".join(filter(None, [caption, objective_text, self.options.states]))


def is_planning_sheet(frames: Sequence[Valuation], options: FigureOptions) -> bool:
    """Return whether the figure is a solver's problem sheet, which needs the transitions."""
    return options.blank and get_learner(frames) is None


def _hide_entries(numbers: Numbers, hidden_indices: frozenset[int]) -> Numbers:
    if not hidden_indices:
        return numbers
    masked_numbers = numbers.copy()
    masked_numbers[list(hidden_indices)] = np.nan
    return masked_numbers
