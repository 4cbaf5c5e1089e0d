"""The plot view: vertically stacked panels that share the parameter's x axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.figures import figure
from mdpl.figures.canvas import AXES_PADDING, Canvas, LegendEntry
from mdpl.figures.canvas_text import TextStyle
from mdpl.figures.frame_data import FrameData, is_planning_sheet
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import Rect
from mdpl.figures.parameter_axes import FamilySelection, find_main_family
from mdpl.figures.plot.chart import TICK_STYLE, Chart, configure_ticks
from mdpl.figures.plot.panels import MAX_NAME_WIDTH, ActionValuePanel, PolicyPanel, ValuePanel
from mdpl.figures.slide import SlideBuilder
from mdpl.linalg.arrays import Mask, Vector
from mdpl.reports.frames import get_update, is_prediction_trace, is_q_learning_trace
from mdpl.support.errors import OptionError, replace_control_characters
from mdpl.support.messages import Option

FORMATS = figure.FORMATS
OPTIONS = frozenset[str]()
HEADING_HEIGHT = 62

type AnyPanel = ValuePanel | ActionValuePanel | PolicyPanel


def validate_options(model: Model, options: FigureOptions) -> None:
    for name in ("highlight", "hide", "reveal"):
        if getattr(options, name):
            raise OptionError(
                t"the plot view does not support {Option(name)}: it draws curves over all states,"
                t" and has no node or cell for a single state, action or transition",
                hint=t"try {Option('view', 'graph')}, with {Option('around', metavar='STATE')}"
                t" if the model is large",
            )
    _select_family(model, options)


def _select_family(model: Model, options: FigureOptions) -> FamilySelection:
    selection = find_main_family(model, options.select_states(model))
    if selection is None or len(selection.axes) != 1:
        hint = t"try {Option('view', 'graph')}"
        if selection and selection.axes:
            hint = selection.format_slice_hint(model.states, 1)
        actual_text = (
            f"{len(selection.axes)} in `{selection.name}`" if selection else "no such family"
        )
        raise OptionError(
            "the plot view requires a state family with exactly one varying parameter,"
            f" got {actual_text}",
            hint=hint,
        )
    return selection


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    selection = _select_family(frames[0].model, options)
    states = selection.indices[np.argsort(selection.axes[0].tick_indices)]
    choice_count = frames[0].model.tensors.choice_count
    listed_choices = np.arange(choice_count) if is_planning_sheet(frames, options) else None
    frame_data = FrameData(frames, options, states, listed_choices=listed_choices)
    plot = Plot(frame_data, selection)
    return [
        partial(frame_data.build_slide, index, partial(plot.draw_frame, index))
        for index in range(len(frames))
    ]


@dataclass(frozen=True, eq=False)
class Plot:
    frame_data: FrameData
    selection: FamilySelection

    @cached_property
    def x(self) -> Vector:
        [axis] = self.selection.axes
        return (np.arange(len(axis)) if axis.symbols else axis.ticks).astype(float)

    @cached_property
    def panels(self) -> list[AnyPanel]:
        frame_data, requested_parts = self.frame_data, self.frame_data.options.parts
        value_panel = ValuePanel(frame_data, self.x)
        q_panel = ActionValuePanel(frame_data, self.x)
        policy_panel = PolicyPanel(frame_data, self.x)
        if not len(q_panel.choices):
            return [value_panel]
        if requested_parts is not None:
            panels: list[AnyPanel] = [value_panel, q_panel, policy_panel]
            panels = [panel for panel in panels if panel.part in requested_parts]
            return panels or [value_panel]
        if is_prediction_trace(frame_data.frames) or len(q_panel.available_actions) == 1:
            return [value_panel]
        is_q_shown = q_panel.has_few_actions and is_q_learning_trace(frame_data.frames)
        return [q_panel if is_q_shown else value_panel, policy_panel]

    def draw_frame(self, index: int, canvas: Canvas) -> None:
        frame_data = self.frame_data
        for panel, box in zip(self.panels, self._compute_boxes(), strict=True):
            chart = self._create_chart(canvas, box, is_bottom=panel is self.panels[-1])
            v_symbol, q_symbol = frame_data.format_step_symbols(index)
            symbol = {"v": v_symbol, "q": q_symbol}.get(panel.part, "")
            style = TextStyle(30, canvas.theme.text, is_bold=True)
            canvas.draw_text(box.left, box.top - 26, panel.title + symbol, style)
            self._shade_opponent_states(chart)
            panel.draw_frame(chart, index)
            if update := get_update(frame_data.frames[index]):
                is_changed = frame_data.is_marked_as_changed(update)
                color = canvas.theme.change_fill if is_changed else canvas.theme.muted
                for x in self.x[frame_data.states == update.state]:
                    chart.axes.axvline(x, color=color, linewidth=8 if is_changed else 1, zorder=1.8)
        panels = [] if frame_data.options.blank else self.panels
        entries = [entry for panel in panels for entry in panel.build_legend_entries()]
        if self.opponent_mask.any():
            entries.append(LegendEntry("opponent", canvas.theme.muted, canvas.theme.value_fill))
        canvas.draw_legend([*entries, *frame_data.omission_entries])

    @cached_property
    def opponent_mask(self) -> Mask:
        """The mask of the entries of `x` at which the opponent chooses."""
        states, opponent_mask = self.frame_data.states, self.frame_data.model.opponent_mask
        return np.zeros(len(states), dtype=bool) if opponent_mask is None else opponent_mask[states]

    def _shade_opponent_states(self, chart: Chart) -> None:
        """Draw a band behind each run of the opponent's states."""
        if not self.opponent_mask.any():
            return
        x_min, x_max = chart.axes.get_xlim()
        edges = np.concatenate([[x_min], (self.x[1:] + self.x[:-1]) / 2, [x_max]])
        run_limits = edges[np.diff(self.opponent_mask, prepend=False, append=False)]
        chart.axes.fill(
            run_limits.repeat(2),
            np.resize([0, 1, 1, 0], 2 * len(run_limits)),
            color=chart.canvas.theme.value_fill,
            linewidth=0,
            transform=chart.axes.get_xaxis_transform(),
            zorder=0,
        )

    def _compute_boxes(self) -> Iterator[Rect]:
        last_panel = self.panels[-1]
        names = (last_panel.action_names or []) if isinstance(last_panel, PolicyPanel) else []
        name_width = min(MAX_NAME_WIDTH, max(map(TICK_STYLE.measure_width, names[:100]), default=0))
        viewport = self.frame_data.viewport.inset(max(AXES_PADDING[0], name_width + 25), 0, 40, 85)
        top = viewport.top
        ratio_sum = sum(panel.height_ratio for panel in self.panels)
        for panel in self.panels:
            height = viewport.height * panel.height_ratio / ratio_sum
            yield viewport._replace(top=top, height=height).inset(top=HEADING_HEIGHT)
            top += height

    def _create_chart(self, canvas: Canvas, box: Rect, is_bottom: bool) -> Chart:
        [axis], x = self.selection.axes, self.x
        axes = canvas.add_axes(box, is_padded=False)
        margin = np.ptp(x) * max(0.012, 0.5 / (len(x) - 1))
        axes.set_xlim(x[0] - margin, x[-1] + margin)
        tick_labels = list(map(axis.format_tick, range(len(x)))) if axis.symbols else None
        max_tick_count = min(len(x), 12 if tick_labels or np.abs(x).max() > 30 else 31)
        configure_ticks(axes.xaxis, tick_labels, max_tick_count, box.width / max_tick_count - 10)
        axes.tick_params(axis="x", labelbottom=is_bottom)
        axes.set_xlabel(replace_control_characters(self.selection.title) if is_bottom else "")
        return Chart(canvas, axes, box, marker_size=float(np.clip(600 / len(x), 2.5, 10)))
