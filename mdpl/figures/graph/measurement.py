"""Measures the nodes and edge labels of a diagram, as the input of the layout."""

from mdpl.core.model import Model
from mdpl.figures.graph.diagram import Diagram
from mdpl.figures.graph.notation import Notation
from mdpl.figures.graph.shapes import (
    MAX_EQUALIZED_RATIO,
    compute_action_shapes,
    compute_copy_shapes,
    compute_state_shapes,
    measure_label,
)
from mdpl.figures.graph.styles import create_sizing_stylers, create_stylers
from mdpl.figures.graph.transition_labels import DetailLevel
from mdpl.figures.layout.layout_graph import LayoutEdge, LayoutGraph
from mdpl.figures.parameter_axes import get_cell_family


def build_layout_graph(
    diagram: Diagram, detail: DetailLevel, notations: list[Notation], *, has_columns: bool = False
) -> LayoutGraph:
    """Return the `LayoutGraph` of `diagram`, with nodes that fit the text of all `notations`.

    Nodes keep the order of `diagram.nodes`. With `has_columns`, action nodes are stacked, so widths
    within a factor of 3 are equalized.
    """
    stylers = create_sizing_stylers(create_stylers(diagram, detail, notations))
    first_styler, model = stylers[0], notations[0].frame.model
    node_index = {node: index for index, node in enumerate(diagram.nodes)}
    states, copies, actions = diagram.state_nodes, diagram.repeated_edges, diagram.action_nodes
    terminal_mask = model.tensors.terminal_mask
    action_styles = [[styler.style_action(action) for styler in stylers] for action in actions]
    state_styles = list(map(first_styler.style_state, states))
    copy_styles = list(map(first_styler.style_copy, copies))
    shapes = [
        *compute_state_shapes(state_styles, list(terminal_mask[states])),
        *compute_copy_shapes(copy_styles, [terminal_mask[edge.successor] for edge in copies]),
        *compute_action_shapes(action_styles, 3 if has_columns else MAX_EQUALIZED_RATIO),
    ]
    edges = [
        LayoutEdge(
            None if edge.tail is None else node_index[edge.tail],
            node_index[diagram.get_head_node(edge)],
            measure_label(first_styler.style_label(edge)),
        )
        for edge in diagram.edges
    ]
    # Of several states pinned to one position, only the last stays pinned.
    pinned_positions = get_pinned_positions(model, states)
    node_by_position = {position: node_index[state] for state, position in pinned_positions.items()}
    return LayoutGraph(
        shapes,
        {node_index[action]: node_index[action.state] for action in actions},
        edges,
        {node: position for position, node in node_by_position.items()},
    )


def get_pinned_positions(model: Model, states: list[int]) -> dict[int, complex]:
    """Return the positions of those `states` that have an `at` statement or are grid cells."""
    positions = {}
    if model.annotations.grid:
        family, offset = get_cell_family(model)
        rows, columns = (parameter.values for parameter in family.parameters)
        member_indices = (state - offset for state in states if 0 <= state - offset < len(family))
        positions = {
            offset + member: complex(columns[member], rows[member]) for member in member_indices
        }
    for state in states:
        if position := model.annotations.positions.get(state):
            positions[state] = complex(*position).conjugate()
    return positions
