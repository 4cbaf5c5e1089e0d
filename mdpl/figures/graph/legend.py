"""The title, subtitle and legend of a diagram. The legend lists only styles that are used."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mdpl.core.results import Frame, Valuation
from mdpl.figures.focus import Focus
from mdpl.figures.graph.notation import Emphasis
from mdpl.figures.graph.styles import FrameStyler
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import MARGIN, Page, Rect
from mdpl.figures.scene.geometry import Shape
from mdpl.figures.scene.items import Box, Item, NodeStyle, Text
from mdpl.figures.scene.text import Line, measure_width, scale_line
from mdpl.figures.slide import Slide, reserve_notes, shorten_caption
from mdpl.reports.frames import get_step_subscripts
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import get_value_symbols

STATE_SWATCH = Shape(28 + 28j, 14)
TERMINAL_SWATCH = Shape(26 + 26j)
COPY_SWATCH = Shape(46 + 24j, 12)
ACTION_SWATCH = Shape(38 + 26j, 7)
SWATCH_GAP, LEGEND_ENTRY_GAP = 12, 44


@dataclass(frozen=True)
class LegendEntry:
    line: Line
    swatch: tuple[Shape, NodeStyle] | None = None
    part: str = "states"  # the entry appears when this part is revealed

    @property
    def indent(self) -> float:
        return self.swatch[0].size.real + SWATCH_GAP if self.swatch else 0


def compute_viewport(options: FigureOptions, note_count: int) -> Rect:
    """Return the area of the nodes and edges, above `note_count` lines of notes."""
    return reserve_notes(options.viewport, note_count).inset(top=6, bottom=24 if note_count else 10)


def _draw_legend(entries: Sequence[LegendEntry], page: Page, focus: Focus) -> list[Item]:
    widths = [entry.indent + measure_width(entry.line) + LEGEND_ENTRY_GAP for entry in entries]
    scale = min(1, (page.content_box.width + LEGEND_ENTRY_GAP) / max(1, sum(widths)))
    items = list[Item]()
    position = complex(MARGIN, page.legend_y + 9)
    for entry, width in zip(entries, widths, strict=True):
        if entry.part not in focus.unrevealed_parts:
            if entry.swatch:
                shape, style = entry.swatch
                center = position + scale * complex(shape.size.real / 2, -9)
                items.append(Box("swatch", center, shape.scale_by(scale), style))
            items.append(Text(position + scale * entry.indent, scale_line(entry.line, scale)))
        position += scale * width
    return items


def build_slide(
    styler: FrameStyler, diagram: Sequence[Item], notes: Sequence[Line], options: FigureOptions
) -> Slide:
    """Return a slide with `diagram`, `notes` and the headings and legend for `styler`."""
    frame, focus = styler.notation.frame, styler.notation.focus
    # Unrevealed entries keep their space, so the legend is that of the complete diagram.
    full_notation = replace(styler.notation, focus=replace(focus, unrevealed_parts=frozenset()))
    policy_entries = _generate_policy_entries(replace(styler, notation=full_notation))
    entries = [
        *_generate_state_entries(styler, is_shared=bool(options.panels)),
        *(replace(entry, part="policy") for entry in policy_entries),
        *_generate_transition_entries(styler),
        *_generate_update_entries(styler),
    ]
    entries.sort(key=lambda entry: focus.get_reveal_index(entry.part))
    legend = _draw_legend(entries, options.page, focus)
    caption = shorten_caption(frame.caption)
    return Slide(*format_headings(frame), diagram, legend, notes, caption=caption)


def format_headings(frame: Valuation) -> tuple[str, str]:
    """Return the title and the subtitle of the slide of `frame`."""
    has_policy = isinstance(frame, Frame) or frame.model.decision_mask.any()
    caption = frame.caption if has_policy else "State values"
    context = [caption, str(frame.objective)] if frame.caption else []
    headings = [*filter(None, [frame.model.annotations.title, *context])]
    title, *subtitles = headings or ["States and actions"]
    return title, ", ".join(subtitles)


def _generate_state_entries(styler: FrameStyler, is_shared: bool) -> Iterator[LegendEntry]:
    """Yield a legend entry for each style of state node that `styler` uses.

    With `is_shared`, the legend applies to several frames, so it omits the sweep subscript.
    """
    notation, model, diagram = styler.notation, styler.notation.frame.model, styler.diagram
    if "v" in styler.detail.parts:
        symbol = get_value_symbols(notation.frame)[0]
        stem = symbol.rstrip("*π")
        text = f"its {stem}" if len(stem) > 1 else symbol if model.decision_mask.any() else stem
        subscript = "" if is_shared else get_step_subscripts(notation.frame)[0]
        line = notation.format_muted_text("state, with ")
        line += notation.format_symbol(text + subscript, notation.theme.muted)
        yield LegendEntry(line, (STATE_SWATCH, notation.create_state_style(())), "v")
    terminal_states = {state for state in diagram.states if model.tensors.terminal_mask[state]}
    if terminal_states:
        style = notation.create_state_style((), is_terminal=True)
        is_zero_omitted = (
            "v" in styler.detail.parts
            and not notation.frame.objective.goal
            and not terminal_states.issubset(diagram.state_nodes)
        )
        text = "terminal, with value 0" if is_zero_omitted else "terminal"
        yield LegendEntry(notation.format_muted_text(text), (TERMINAL_SWATCH, style))
    if any(edge.head in diagram.expanded_states for edge in diagram.repeated_edges):
        style = notation.create_state_style(())
        yield LegendEntry(notation.format_muted_text("next state"), (COPY_SWATCH, style))
    if set(diagram.states) - terminal_states - diagram.expanded_states:
        style = notation.create_state_style((), is_expanded=False)
        yield LegendEntry(notation.format_muted_text("not expanded"), (STATE_SWATCH, style))


def _generate_policy_entries(styler: FrameStyler) -> Iterator[LegendEntry]:
    notation, diagram = styler.notation, styler.diagram
    chosen_text = "optimal action" if notation.frame.subject == "optimal" else "greedy action"
    if notation.is_policy_emphasized:
        chosen_text = "the policy’s action"
    choices = [choice for choice in diagram.choices if notation.get_emphasis(choice.index)]
    emphases = {notation.get_emphasis(choice.index) for choice in choices}
    for emphasis, text in ((Emphasis.CHOSEN, chosen_text), (Emphasis.TIED, "tied for best")):
        if emphasis in emphases:
            style = notation.create_action_style((), emphasis)
            yield LegendEntry(notation.format_muted_text(text), (ACTION_SWATCH, style))
    if not styler.detail.has_action_nodes and any(choice.is_stochastic for choice in choices):
        yield LegendEntry(notation.format_muted_text("bold arrow: most probable outcome"))
    if notation.has_greedy_stars and "q" in styler.detail.parts:
        yield LegendEntry(notation.format_muted_text("★ greedy"))
    if styler.uniform_probability_text:
        text = f"{styler.uniform_probability_text} for each action"
        yield LegendEntry(notation.format_equation("π", text, notation.theme.muted))
    elif any(notation.is_randomized(choice.index) for choice in diagram.action_nodes):
        yield LegendEntry(notation.format_muted_text("π: action probability"))


def _generate_transition_entries(styler: FrameStyler) -> Iterator[LegendEntry]:
    notation = styler.notation
    parts = styler.detail.parts & styler.diagram.available_parts
    if "rewards" in parts:
        terms = TERMINOLOGY[notation.frame.model.direction]
        suffix = ", if not 0" if styler.transition_labels.has_omitted_zeros else ""
        line = notation.format_symbol(terms.reward_symbol, notation.theme.muted)
        line += notation.format_muted_text(f": {terms.reward_name}{suffix}")
        yield LegendEntry(line, part="rewards")
    if "probabilities" in parts:
        is_inline = styler.detail.outcomes_per_line > 0
        text = "probability → next state" if is_inline else "on arrows: probability"
        yield LegendEntry(notation.format_muted_text(text), part="probabilities")


def _generate_update_entries(styler: FrameStyler) -> Iterator[LegendEntry]:
    notation, theme = styler.notation, styler.notation.theme
    if styler.previous_notation is not notation and not notation.is_blank:
        style = NodeStyle((), theme.change_fill)
        yield LegendEntry(notation.format_muted_text("changed"), (ACTION_SWATCH, style))
    if notation.visited_states:
        style = NodeStyle((), theme.background, notation.agent_stroke)
        yield LegendEntry(notation.format_muted_text("the agent"), (ACTION_SWATCH, style))
