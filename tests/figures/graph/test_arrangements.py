"""The arrangement that the structure of a model selects: a line, a tree, a graph or panels."""

from functools import cache

import numpy as np
import pytest

import mdpl
from benchmarks.layout import count_crossings, score_model
from mdpl.figures.scene.items import Arrow
from mdpl.figures.themes import THEMES
from tests.figures.diagram_parser import ParsedDiagram, load_test_model

THEME = THEMES["light"]
TREE_SOURCE = """
    gamma 1
    start decide
    terminal dry, wet, sold
    state decide
      action test cost 10
        0.4 -> site(1)
        0.6 -> site(3)
      action sell -> sold
    state site(k in {1, 3})
      action drill
        k / 4 -> wet reward 50
        1 - k / 4 -> dry reward -70
      action sell -> sold reward 5
"""


@cache
def create_dense_model(state_count, action_count):
    """Return a model in which `a(k)` leads to `s(j)` with probability proportional to j + k."""
    return mdpl.loads(f"""
        gamma 0.5
        state s(i in 1..{state_count})
          action a(k in 1..{action_count})
            draw j in 1..{state_count} weight j + k
            -> s(j) reward j""")


def draw_graph(model, **options):
    model = mdpl.loads(model) if isinstance(model, str) else model
    return ParsedDiagram(mdpl.draw(model, view="graph", **options))


@pytest.mark.parametrize("length", [2, 6, 11])
@pytest.mark.parametrize(
    "body",
    [
        "0.5 -> s(i - 1)\n0.5 -> s(i + 1) reward 1",
        "action back -> s(i - 1)\naction on -> s(i + 1) reward 1",
    ],
)
def test_path_is_one_row_with_terminal_states_at_its_ends(length, body):
    header = (
        f"gamma 0.9\nstart s(2)\nterminal s(0), s({length + 1})\nstate s(i in 0..{length + 1})\n"
    )
    diagram = draw_graph(header + body)
    names = [f"s({i})" for i in range(length + 2)]
    centers = np.array([diagram.find_nodes(name)[0].center for name in names])
    assert np.ptp(centers.imag) < 1 and (np.diff(centers.real) > 0).all()
    assert "without" not in diagram.captions[1]


def test_tree_labels_each_outcome_with_its_reward():
    diagram = draw_graph(TREE_SOURCE)
    assert [len(diagram.find_nodes(name)) for name in ("dry", "wet", "sold")] == [2, 2, 3]
    for name, expected in (("wet", "r = +50"), ("dry", "r = −70")):
        for leaf in diagram.find_nodes(name):
            label = min(diagram.labels, key=lambda label: abs(label.center - leaf.center))
            assert label.lines[-1].endswith(expected)
    assert "terminal, with value 0" in diagram.captions


@pytest.mark.parametrize("name", ["wildcatter", "game_show"])
def test_acyclic_model_runs_left_to_right(example, name):
    diagram = draw_graph(example(name) if name == "game_show" else load_test_model(name))
    nodes = diagram.nodes
    assert all(
        nodes[edge.tail].center.real < nodes[edge.head].center.real for edge in diagram.edges
    )


def test_every_edge_has_arrowhead(example):
    assert all(edge.tip is not None for edge in draw_graph(example("student")).edges)


def test_dense_model_has_panel_per_state_with_every_outcome():
    diagram = draw_graph(create_dense_model(3, 3))
    assert len(diagram.find_nodes("s(2)")) == 1 + 9  # its own node, and a copy per action node
    texts = [", ".join(label.lines) for label in diagram.labels]
    assert len(texts) == 27 and texts.count("0.25, r = +1") == 3  # a(2): (1 + 2) / (3 + 4 + 5)


def test_larger_dense_model_lists_distributions_in_action_nodes():
    diagram = draw_graph(create_dense_model(7, 3), show="rewards,probabilities")
    assert not diagram.labels and "without" not in diagram.captions[1]
    # The weights of a(1) are 2 to 8, whose sum is 35.
    assert all("0.2 → s(6), r = +6" in " ".join(box.lines) for box in diagram.find_nodes("a(1)"))


def test_dense_model_that_does_not_fit_names_omitted_detail():
    diagram = draw_graph(create_dense_model(15, 3), bare=True)
    assert diagram.captions == [
        "without next states, probabilities, the rewards of single outcomes"
    ]


def test_mean_of_many_rewards_is_reported_as_omission():
    diagram = draw_graph("gamma 0.5\nstate s\naction roll\ndraw k in 1..6\n-> s reward k")
    assert diagram.find_nodes("roll")[0].lines[1] == "mean r = +3.5"
    assert diagram.captions[1].endswith("without the rewards of single outcomes")


def test_path_highlights_only_the_copy_that_it_reaches():
    diagram = draw_graph(TREE_SOURCE, highlight="path:decide,site(3),wet")
    colors = [box.text_color for box in diagram.find_nodes("wet")]
    assert colors[0] != colors[1] == THEME.text
    diagram = draw_graph(TREE_SOURCE, highlight="state:wet")
    assert [box.text_color for box in diagram.find_nodes("wet")] == [THEME.text] * 2


@pytest.mark.parametrize("size", [(4, 3), (7, 3)])
def test_reveal_preserves_node_positions_in_panels(size):
    order = "states,actions,probabilities,rewards,v"
    deck = mdpl.draw(create_dense_model(*size), view="graph", reveal=order)
    diagrams = list(map(ParsedDiagram, deck.figures))
    assert all(set(diagram.get_bounds()) <= set(diagrams[-1].get_bounds()) for diagram in diagrams)
    assert len(diagrams[0].nodes) == size[0]
    assert [rb"\phantom" in figure.render("tex") for figure in deck.figures[2:4]] == [True, False]


def test_blank_panels_have_layout_of_solution():
    model = create_dense_model(3, 3)
    assert draw_graph(model, blank=True).get_bounds() == draw_graph(model).get_bounds()


@pytest.mark.parametrize("seed", range(6, 18))
def test_generated_model_is_legible(seed):
    score = score_model(seed)
    assert score.crossing_count <= 2 and not score.overlap_count and score.font_size >= 16


def test_cyclic_model_copies_terminal_states_to_avoid_crossings():
    figure = mdpl.draw(
        mdpl.loads("""
        gamma 1
        start open
        terminal win, lose
        state open
          action raise -> reply(high) cost 2
          action check -> reply(low)
        state reply(bet in {low, high})
          action fold -> win reward 3
          action call
            0.6 -> win reward 10
            0.3 -> lose reward -6
            0.1 -> open""")
    )
    arrows = [item for item in figure.build_scene().items if isinstance(item, Arrow)]
    assert count_crossings(arrows) == 0
