"""The panels of the plot view: state values, action values and the policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.figures.canvas import LINE_STYLES, LegendEntry, LineStyle
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData
from mdpl.figures.number_format import NumberFormat, compute_finite_range
from mdpl.figures.parameter_axes import get_action_parameter
from mdpl.figures.plot.chart import INFINITY_MARKERS, Chart, configure_ticks
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector, gather_segment_indices
from mdpl.reports.noise import compute_noise_level
from mdpl.support.errors import replace_control_characters

MAX_LABELED_POINTS = 25
MAX_LISTED_ACTIONS = 8
MAX_NAME_WIDTH = 440  # of an action name, in pixels


@dataclass(frozen=True, eq=False)
class PlotPanel:
    frame_data: FrameData
    x: Vector  # one coordinate per entry of `frame_data.states`, ascending

    @cached_property
    def choices(self) -> Indices:
        model, states = self.frame_data.model, self.frame_data.states
        decision_states = states[model.decision_mask[states]]
        return gather_segment_indices(model.tensors.choice_offsets, decision_states)

    @cached_property
    def x_of_choice(self) -> Vector:
        x = np.zeros(len(self.frame_data.model.states))
        x[self.frame_data.states] = self.x
        return x[self.frame_data.model.tensors.state_of_choice[self.choices]]

    @cached_property
    def actions(self) -> Indices:
        """The action index of each entry of `choices`."""
        return self.frame_data.model.action_of_choice[self.choices]

    @cached_property
    def available_actions(self) -> Indices:
        return np.unique(self.actions)

    @property
    def has_few_actions(self) -> bool:
        return len(self.available_actions) <= len(LINE_STYLES)


class ValuePanel(PlotPanel):
    part = "v"
    height_ratio = 1.0

    @property
    def title(self) -> str:
        return self.frame_data.value_title

    @cached_property
    def columns(self) -> list[Numbers]:
        frame_data = self.frame_data
        return [frame_data.get_values(i)[frame_data.states] for i in range(len(frame_data.frames))]

    @property
    def visible_columns(self) -> list[Numbers]:
        return [self.columns[index] for index in self.frame_data.visible_frame_indices]

    @cached_property
    def nonterminal_mask(self) -> Mask:
        return ~self.frame_data.model.tensors.terminal_mask[self.frame_data.states]

    @property
    def is_labeled(self) -> bool:
        """Whether points have value labels. If False, terminal states are not drawn."""
        return len(self.x) <= MAX_LABELED_POINTS

    def draw_frame(self, chart: Chart, index: int) -> None:
        if index not in self.frame_data.visible_frame_indices:
            chart.axes.tick_params(axis="y", labelleft=False)
            return
        theme, x, is_nonterminal = chart.canvas.theme, self.x, self.nonterminal_mask
        columns = [column[is_nonterminal | self.is_labeled] for column in self.visible_columns]
        y_range = chart.set_y_range(columns, headroom=0.2 if self.is_labeled else 0.07)
        values = self.columns[index].astype(float)
        previous_values = self.columns[self.frame_data.get_previous_index(index)].astype(float)
        chart.axes.plot(
            x, np.where(is_nonterminal, previous_values, np.nan), "--", c=theme.line, lw=1.25
        )
        chart.draw_line(x, np.where(is_nonterminal, values, np.nan), theme.value)
        y = np.clip(values, *y_range)
        for infinity, marker in INFINITY_MARKERS.items():
            chart.draw_markers(x[values == infinity], y[values == infinity], marker, theme.value)
        if self.is_labeled:
            is_terminal = ~is_nonterminal
            chart.draw_markers(x[is_terminal], y[is_terminal], "s", theme.terminal_fill, theme.text)
            self._draw_labels(chart, index, chart.to_pixels(x, y))

    def _draw_labels(self, chart: Chart, index: int, points: Vector) -> None:
        frame_data, theme = self.frame_data, chart.canvas.theme
        max_width = 0.88 * np.diff(chart.to_pixels(self.x, 0 * self.x)[:, 0]).min()
        number_format = NumberFormat.from_columns(
            self.visible_columns,
            frame_data.options.digits,
            significant_digits=4,
            noise_level=compute_noise_level(*frame_data.frames),
        )
        style = TextStyle(26, is_bold=True)
        if not (
            fitted_format := number_format.fit_to_width(self.visible_columns, style, max_width)
        ):
            return
        number_format, font_size = fitted_format.number_format, fitted_format.font_size
        texts = number_format.format_numbers(self.columns[index])
        previous_values = self.columns[frame_data.get_previous_index(index)]
        change_mask = number_format.find_changes(previous_values, self.columns[index])
        default_style = TextStyle(font_size, theme.value, not frame_data.is_deck, "center")
        changed_style = TextStyle(font_size, theme.change, True, "center")
        for (x, y), text, is_changed in zip(points, texts, change_mask, strict=True):
            if not np.isnan(y):
                style = changed_style if is_changed else default_style
                chart.canvas.draw_text(x, y - 30, text, style.shrink_to_fit(text, max_width))

    def build_legend_entries(self) -> Iterator[LegendEntry]:
        theme = self.frame_data.options.colors
        if len(self.frame_data.frames) > 1:
            line_style = LineStyle(theme.line, "dashed")
            yield LegendEntry("previous slide", theme.muted, line_style=line_style)
        if self.is_labeled and not self.nonterminal_mask.all():
            yield LegendEntry("terminal", theme.muted, theme.terminal_fill)
        for infinity, marker, text in ((np.inf, "▲", "∞"), (-np.inf, "▼", "−∞")):
            if any((column == infinity).any() for column in self.columns):
                yield LegendEntry(text, theme.value, term=marker)


class ActionValuePanel(PlotPanel):
    """One line per action or, with many actions, a scatter plot with greedy ones highlighted."""

    part = "q"
    height_ratio = 1.0

    @property
    def title(self) -> str:
        return self.frame_data.action_value_title

    @property
    def line_styles(self) -> Iterator[tuple[int, LineStyle]]:
        """Each available action and its line style, if `has_few_actions`."""
        styles = map(LineStyle, self.frame_data.options.colors.series, LINE_STYLES, strict=False)
        return zip(self.available_actions.tolist(), styles, strict=False)

    def draw_frame(self, chart: Chart, index: int) -> None:
        if self.frame_data.options.blank:
            chart.axes.tick_params(axis="y", labelleft=False)
            return
        theme, frames, x = chart.canvas.theme, self.frame_data.frames, self.x_of_choice
        chart.set_y_range([frame.q[self.choices] for frame in frames])
        q = frames[index].q[self.choices].astype(float)
        is_greedy = frames[index].greedy[self.choices]
        if self.has_few_actions:
            for action, style in self.line_styles:
                chart.draw_line(x[self.actions == action], q[self.actions == action], *style)
        else:
            chart.draw_markers(x[~is_greedy], q[~is_greedy], ".", theme.line)
            chart.draw_markers(x[is_greedy], q[is_greedy], "o", theme.accent)

    def build_legend_entries(self) -> Iterator[LegendEntry]:
        theme, names = self.frame_data.options.colors, self.frame_data.model.actions
        if self.has_few_actions:
            for action, style in self.line_styles:
                yield LegendEntry(names[action], theme.text, line_style=style)
        else:
            yield LegendEntry("other actions", theme.muted, term="•")


class PolicyPanel(PlotPanel):
    """The policy, with y as the action's parameter (12 for `stake(12)`) or else its index."""

    part = "policy"

    @property
    def title(self) -> str:
        return self.frame_data.policy_title

    @property
    def height_ratio(self) -> float:
        names = self.action_names
        return 0.85 if names is None else min(0.12 * len(names) + 0.16, 0.85)

    @cached_property
    def action_parameter(self) -> tuple[str, Indices] | None:
        return get_action_parameter(self.frame_data.model.actions, self.available_actions)

    @cached_property
    def listed_actions(self) -> Indices:
        """The actions on the y axis; above `MAX_LISTED_ACTIONS`, only those in some policy."""
        policy_actions = np.unique(self.actions[self.frame_data.policy_mask_union[self.choices]])
        if self.action_parameter or len(self.available_actions) <= MAX_LISTED_ACTIONS:
            return self.available_actions
        return policy_actions if policy_actions.size else self.available_actions

    @cached_property
    def action_names(self) -> list[str] | None:
        names = self.frame_data.model.actions
        return None if self.action_parameter else names.take(self.listed_actions)

    @cached_property
    def y_of_choice(self) -> Vector:
        action_count = len(self.listed_actions)
        y_of_action = self.action_parameter[1] if self.action_parameter else np.arange(action_count)
        action_indices = np.searchsorted(self.listed_actions, self.actions)
        return y_of_action.take(action_indices, mode="clip").astype(float)

    @cached_property
    def y_limits(self) -> tuple[float, float]:
        policy_mask = self.frame_data.policy_mask_union[self.choices]
        is_cropped = policy_mask.any() and self.action_parameter
        y = self.y_of_choice[policy_mask] if is_cropped else self.y_of_choice
        y_min, y_max = compute_finite_range([y])
        margin = max(0.5, 0.06 * (y_max - y_min))
        return y_min - margin, y_max + margin

    def draw_frame(self, chart: Chart, index: int) -> None:
        theme, axes = chart.canvas.theme, chart.axes
        axes.set_ylim(self.y_limits)
        if self.action_parameter:
            axes.set_ylabel(replace_control_characters(self.action_parameter[0]))
        max_tick_count = max(2, int(chart.box.height / (30 if self.action_names else 45)))
        configure_ticks(axes.yaxis, self.action_names, max_tick_count, MAX_NAME_WIDTH)
        frame_data, x, y = self.frame_data, self.x_of_choice, self.y_of_choice
        policy_mask = frame_data.get_policy_mask(index)[self.choices]
        is_new = ~frame_data.get_policy_mask(frame_data.get_previous_index(index))[self.choices]
        for mask, marker, color in (
            (policy_mask & ~is_new, "o", theme.accent),
            (policy_mask & is_new, "D", theme.change),
        ):
            weights = frame_data.get_choice_weights(index, self.choices[mask])
            chart.draw_weighted_markers(x[mask], y[mask], weights, marker, color)

    def build_legend_entries(self) -> Iterator[LegendEntry]:
        theme, is_explicit = self.frame_data.options.colors, self.frame_data.has_explicit_policy
        text = "actions taken" if is_explicit else "best actions, with all ties"
        text += ", with area for probability" * self.frame_data.is_stochastic
        yield LegendEntry(text, theme.accent, term="●")
        if len(self.frame_data.frames) > 1:
            yield LegendEntry("new", theme.change, term="◆")
