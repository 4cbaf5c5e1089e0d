"""The graph view: validates its options and draws the planned diagram for each frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.figures.composition import draw_panel_border
from mdpl.figures.figure import GRAPH_FORMATS
from mdpl.figures.focus import create_focuses
from mdpl.figures.graph.arrangements import DiagramPlan
from mdpl.figures.graph.diagram import Choice, Edge, Node, read_subgraph
from mdpl.figures.graph.highlighting import apply_focus
from mdpl.figures.graph.legend import build_slide, compute_viewport
from mdpl.figures.graph.notation import create_notations, get_requested_parts
from mdpl.figures.graph.plan import plan_diagram
from mdpl.figures.graph.selection import select_expanded_states
from mdpl.figures.graph.styles import FrameStyler, create_stylers
from mdpl.figures.layout.layout_graph import START_MARKER
from mdpl.figures.options import MODEL_PARTS, PARTS, FigureOptions
from mdpl.figures.scene.items import Box, Item, NodeStyle
from mdpl.figures.scene.transforms import move_item
from mdpl.figures.slide import Slide, SlideBuilder, count_update_lines, format_update_notes
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

FORMATS = GRAPH_FORMATS
OPTIONS = frozenset({"highlight", "hide", "reveal", "symbolic", "around", "depth"})


def validate_options(model: Model, options: FigureOptions) -> None:
    if options.depth is not None and options.around is None:
        raise OptionError(
            t"{Option('depth', options.depth)} requires {Option('around')} in the graph view",
            hint=t"add {Option('around', metavar='STATE')}",
        )
    select_expanded_states(model, options)


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    model = frames[0].model
    subgraph = read_subgraph(model, select_expanded_states(model, options), options.symbolic)
    _validate_targets(model, options, subgraph.states)
    notations = create_notations(frames, np.array(subgraph.states), options)
    viewport = compute_viewport(options, count_update_lines(frames, options.blank))
    parts = get_requested_parts(frames, options)
    has_required_detail = not options.highlighted_parts.isdisjoint({"q", *MODEL_PARTS})
    may_omit_parts = options.parts is None and not has_required_detail
    plan = plan_diagram(subgraph, notations, viewport.size, parts, may_omit_parts=may_omit_parts)
    stylers = create_stylers(plan.diagram, plan.detail, notations)
    omissions = _describe_omissions(options, parts, stylers[0])

    def build_frame_slide(styler: FrameStyler) -> Slide:
        notes = format_update_notes(styler.notation.frame, options.colors, options.blank)
        items = _draw_diagram(plan, styler, viewport.center)
        return replace(build_slide(styler, items, notes, options), omissions=omissions)

    return [partial(build_frame_slide, styler) for styler in stylers]


def _draw_diagram(plan: DiagramPlan, styler: FrameStyler, center: complex) -> list[Item]:
    diagram, layout, scale, notation = plan.diagram, plan.layout, plan.layout.scale, styler.notation
    boxes: list[tuple[Node | None, Box]] = []
    for node, position, shape in zip(diagram.nodes, layout.nodes, plan.shapes, strict=True):
        name, style = _get_box_name(node), styler.style_node(node)
        boxes.append((node, Box(name, center + position, shape.scale_by(scale), style, scale)))
    arrows = []
    for edge, curve, label in zip(
        diagram.edges, layout.curves, layout.label_positions, strict=True
    ):
        head = _get_box_name(diagram.get_head_node(edge))
        tail = f"start_{head}" if edge.tail is None else _get_box_name(edge.tail)
        arrow = styler.build_arrow(edge, (tail, head), center + curve, center + label, scale)
        arrows.append((edge, arrow))
        if edge.tail is None:
            style = NodeStyle((), notation.theme.value)
            boxes.append((None, Box(tail, center + curve[0], START_MARKER.scale_by(scale), style)))
    borders = (move_item(draw_panel_border(box, notation.theme), center) for box in layout.panels)
    return [*borders, *apply_focus(notation, boxes, arrows)]


def _validate_targets(model: Model, options: FigureOptions, drawn_states: list[int]) -> None:
    [focus] = create_focuses(model, options, 1)
    for option, states in (("hide", focus.questioned_states), ("highlight", focus.states)):
        if states and states.isdisjoint(drawn_states):
            name = model.states[min(states)]
            raise OptionError(t"{Option(option)} names `{name}`, which is not in the diagram")


def _describe_omissions(options: FigureOptions, parts: frozenset[str], styler: FrameStyler) -> str:
    """Return a remark that lists the state filters in `options` and the `parts` `styler` omits."""
    diagram, detail = styler.diagram, styler.detail
    omitted_parts = (parts & diagram.available_parts) - detail.parts
    omissions = [part for part in PARTS if part in omitted_parts]
    if styler.transition_labels.has_averaged_rewards:
        omissions.append("the rewards of single outcomes")
    if not detail.has_outcome_edges and not detail.outcomes_per_line:
        omissions.insert(0, "next states")
    if not detail.has_action_nodes and "policy" in diagram.available_parts:
        omissions.insert(0, "action nodes")
    remarks = {"around": options.around, "only": options.states, "without": ", ".join(omissions)}
    return ", ".join(f"{prefix} {text}" for prefix, text in remarks.items() if text)


def _get_box_name(node: Node) -> str:
    if isinstance(node, Edge):
        suffix = "" if node.outcome_index is None else f"_{node.outcome_index}"
        return f"state{node.head}_{node.choices[0].index}{suffix}"
    return f"action{node.index}" if isinstance(node, Choice) else f"state{node}"
