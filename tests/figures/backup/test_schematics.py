"""The symbolic backup diagrams and the shaded look-ahead trees."""

import pytest

import mdpl
from tests.figures.diagram_parser import ParsedDiagram, load_test_model
from tests.figures.slide_parser import ParsedSlide


@pytest.mark.parametrize(
    ("options", "expected_equations", "expected_arc_count"),
    [
        ({}, ["vπ(s)", "qπ(s, a)", "v*(s)", "q*(s, a)"], 3),
        ({"policy": "uniform"}, ["vπ(s)"], 0),
        ({"action": "study"}, ["q*(s, a)"], 2),
        ({"around": "home", "depth": 1}, ["v*(s)"], 1),
    ],
)
def test_symbolic_backup_selects_equations(
    example, options, expected_equations, expected_arc_count
):
    slide = ParsedSlide(mdpl.draw(example("student"), view="backup", symbolic=True, **options))
    assert [text.split(" = ")[0] for text in slide.texts if " = " in text] == expected_equations
    assert sum(map(len, slide.find_shapes("arc"))) == expected_arc_count


def count_shaded_edges(figure):
    return len(ParsedSlide(figure).find_shapes("shading")[0])


def test_lookahead_shades_what_each_method_backs_up(example):
    deck = mdpl.draw(example("student"), around="office", shade="dp,mc,td")
    # DP: 2 actions and 1 + 3 outcomes. Monte Carlo: an episode of 3 steps. TD: one step.
    assert list(map(count_shaded_edges, deck.figures)) == [6, 6, 2]
    trees = [
        {name: box.center for name, box in ParsedDiagram(figure).nodes.items() if name != "shading"}
        for figure in deck.figures
    ]
    assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize("name", ["bandit", "corridor", "many_outcomes", "irregular"])
def test_lookahead_tree_stays_on_page(name):
    boxes = ParsedDiagram(mdpl.draw(load_test_model(name), shade="mc")).boxes
    assert all(0 < box.left < box.right < 1920 and 140 < box.top < 960 for box in boxes)
