"""Geometric properties of the graph view, checked on its SVG."""

import random
from functools import cache
from itertools import combinations

import networkx
import numpy as np
import pytest

import mdpl
from tests.figures.diagram_parser import MODEL_NAMES, ParsedDiagram, load_test_model


def create_random_model(seed):
    rng = random.Random(seed)
    state_count = rng.randint(2, 12)
    graph = networkx.MultiDiGraph(gamma=0.9)
    graph.add_node(0, start=1)
    for state in range(state_count):
        for action in rng.sample(["go", "wait", "take the long way"], rng.randint(1, 2)):
            successors = rng.sample(range(state_count + 1), rng.randint(1, 3))
            for successor in successors:
                reward = rng.choice([0, 0, 1, -20])
                probability = 1 / len(successors)
                graph.add_edge(
                    state, successor, action=action, probability=probability, reward=reward
                )
    return mdpl.from_graph(graph)


@cache
def draw_case(case):
    model = create_random_model(case) if isinstance(case, int) else load_test_model(case)
    return model, ParsedDiagram(mdpl.draw(model, view="graph"))


parametrize_cases = pytest.mark.parametrize("case", [*MODEL_NAMES, *range(6)])


@parametrize_cases
def test_boxes_do_not_overlap(case):
    _, diagram = draw_case(case)
    pairs = combinations(diagram.boxes, 2)
    assert [
        (first_box.lines, second_box.lines)
        for first_box, second_box in pairs
        if first_box.has_overlap(second_box)
    ] == []


@parametrize_cases
def test_diagram_stays_within_viewport(case):
    _, diagram = draw_case(case)
    corners = [complex(*c) for b in diagram.boxes for c in ((b.left, b.top), (b.right, b.bottom))]
    points = np.concatenate([corners, *(edge.points for edge in diagram.edges)])
    assert 50 < points.real.min() < points.real.max() < 1870
    assert 150 < points.imag.min() < points.imag.max() < 1000


@parametrize_cases
def test_edge_touches_endpoints_and_crosses_no_other_node(case):
    _, diagram = draw_case(case)
    for edge in diagram.edges:
        end = edge.points[-1] if edge.tip is None else edge.tip
        assert diagram.nodes[edge.tail].compute_distance(edge.points[:1]) < 5
        assert diagram.nodes[edge.head].compute_distance(np.array([end])) < 5
        other_nodes = (
            box for name, box in diagram.nodes.items() if name not in (edge.tail, edge.head)
        )
        crossed_nodes = [
            box.lines for box in other_nodes if box.compute_distance(edge.points).min() < -3
        ]
        assert [lines for lines in crossed_nodes if lines] == []


@parametrize_cases
def test_edges_match_model_transitions(case):
    model, diagram = draw_case(case)
    expected = set()
    for source, target, edge in model.graph.edges(data=True):
        tail, head = (f"state{model.states.get_index(name)}" for name in (source, target))
        action_node = f"action{edge['order']}"
        expected |= (
            {(tail, action_node), (action_node, head)}
            if action_node in diagram.nodes
            else {(tail, head)}
        )
    edges = [
        (edge.tail, edge.head.partition("_")[0])  # the suffix distinguishes the copies of a state
        for edge in diagram.edges
        if "start" not in edge.tail
    ]
    assert sorted(edges) == sorted(expected)


@parametrize_cases
def test_labels_lie_on_edges(case):
    _, diagram = draw_case(case)
    points = np.concatenate([edge.points for edge in diagram.edges])
    assert all(label.compute_distance(points).min() < 12 for label in diagram.labels)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_font_size_exceeds_minimum(name):
    model, diagram = draw_case(name)
    min_font_size = min(box.font_size for box in diagram.boxes if box.lines)
    assert min_font_size >= (20 if len(model.states) <= 5 else 13)


def test_interchangeable_actions_keep_declaration_order():
    _, diagram = draw_case("bandit")
    heights = [diagram.find_nodes(f"arm({k})")[0].top for k in range(1, 6)]
    assert heights == sorted(heights)


def test_at_statement_pins_states_with_y_upward():
    _, diagram = draw_case("pinned")
    depot, mill, farm, town = (
        diagram.find_nodes(n)[0].center for n in ("depot", "mill", "farm", "town")
    )
    assert depot.real < mill.real == pytest.approx(farm.real, abs=0.2)
    assert mill.imag < depot.imag == pytest.approx(town.imag, abs=0.2)
    assert farm.real < town.real and town.imag < farm.imag


def test_states_pinned_to_one_position_do_not_overlap():
    model = mdpl.loads(
        "gamma 0.5\nstate s(i in 0..3)\nat min(i, 1), 0\naction go -> s((i + 1) % 4)"
    )
    boxes = ParsedDiagram(mdpl.draw(model)).boxes
    assert len(boxes) == 8
    assert not any(
        first_box.has_overlap(second_box) for first_box, second_box in combinations(boxes, 2)
    )


def test_grid_cells_keep_relative_positions(example):
    robot = example("robot_grid")
    diagram = ParsedDiagram(mdpl.draw(robot, view="graph"))
    centers = np.array([diagram.nodes[f"state{state}"].center for state in range(6)]).reshape(2, 3)
    assert (np.diff(centers.real, axis=1) > 100).all()
    assert (np.diff(centers.imag, axis=0) > 100).all()


def test_layout_is_deterministic():
    first_svg, second_svg = (
        mdpl.draw(load_test_model("many_outcomes")).render("svg") for _ in range(2)
    )
    assert first_svg == second_svg


@pytest.mark.parametrize("x", ["i * 1e-9", "i * 1e200", "1000 ** i"])
def test_pinned_positions_keep_order_at_any_scale(x):
    ring = mdpl.loads(f"gamma 0.5\nstate s(i in 0..3)\nat {x}, 0\naction go -> s((i + 1) % 4)")
    diagram = ParsedDiagram(mdpl.draw(ring))
    assert (np.diff([diagram.find_nodes(f"s({i})")[0].left for i in range(4)]) > 100).all()
