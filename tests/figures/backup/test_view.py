"""The backup view. Expected values for `student` follow from its Bellman equations."""

from dataclasses import replace
from itertools import combinations

import pytest

import mdpl
from mdpl.core.model import ModelSource
from tests.figures.diagram_parser import MODEL_NAMES, ParsedDiagram, load_test_model


def draw_backup(model, **options):
    return ParsedDiagram(mdpl.draw(model, view="backup", **options))


def get_levels(diagram):
    """Return the first line of every node, grouped by level from the root."""
    heights = sorted({round(box.center.imag) for box in diagram.nodes.values()})
    boxes = sorted(diagram.nodes.values(), key=lambda box: box.left)
    return [[box.lines[0] for box in boxes if abs(box.center.imag - y) < 1] for y in heights]


@pytest.mark.parametrize(
    ("options", "expected_levels", "expected_equation"),
    [
        ({"depth": 1}, [["Group"], ["study", "submit"]], "= 0.5 × 5.38 + 0.5 × 0"),
        ({}, [["Group"], ["study", "submit"], ["Office", "done"]], "= 0.5 × (−2 + 7.38) + 0.5 ×"),
        ({"action": "study", "depth": 1}, [["study"], ["Office"]], "= −2 + 7.38 = 5.38"),
        ({"action": "study"}, [["study"], ["Office"], ["submit", "quiz"]], "0.5 × 4.77"),
    ],
)
def test_backup_shows_tree_and_bellman_equation(
    example, options, expected_levels, expected_equation
):
    diagram = draw_backup(example("student"), policy="uniform", around="group", **options)
    assert get_levels(diagram) == expected_levels
    assert any(expected_equation in caption for caption in diagram.captions)


def test_default_root_is_start_state(example):
    assert get_levels(draw_backup(example("student")))[0] == ["home"]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_boxes_do_not_overlap_or_leave_viewport(name):
    boxes = draw_backup(load_test_model(name)).boxes
    assert not any(
        first_box.has_overlap(second_box) for first_box, second_box in combinations(boxes, 2)
    )
    assert all(
        50 < box.left < box.right < 1870 and 150 < box.top < box.bottom < 900 for box in boxes
    )


def test_finite_horizon_leaves_show_next_stage():
    model = mdpl.loads("horizon 3\nstate s\nfinal reward 10\naction go -> s reward 1")
    for stage, expected in [(None, ["13", "12"]), (2, ["11", "10"])]:
        assert [box.lines[1] for box in draw_backup(model, stage=stage).find_nodes("s")] == expected


def test_pruning_keeps_best_actions_and_counts_others(example):
    actions = get_levels(draw_backup(example("gambler"), around="capital(64)", depth=1))[1]
    assert {"stake(11)", "stake(14)", "stake(36)"} <= set(actions)
    assert len(actions) - 1 + int(actions[-1]) == 36


def test_blank_pruning_keeps_first_actions_and_hides_values(example):
    diagram = draw_backup(example("gambler"), around="capital(64)", depth=1, blank=True)
    assert get_levels(diagram)[1][:-1] == [f"stake({n + 1})" for n in range(len(diagram.nodes) - 2)]
    assert "= ____" in diagram.captions


def test_large_model_builds_no_outcomes():
    ring = mdpl.loads("gamma 0.5\nstate s(i in 0..29999)\naction on -> s((i + 1) % 30000) reward 1")
    diagram = draw_backup(replace(ring, source=ModelSource()))
    assert diagram.find_nodes("on")[0].lines == ["on", "mean r = +1", "q* = 2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": "done"}, "is terminal"),
        ({"around": "home", "action": "stduy"}, "did you mean `study`"),
        ({"around": "home", "action": "quiz"}, "`home` has no action `quiz`"),
        ({"depth": 3}, "must be 1 or 2"),
        ({"states": "home"}, "around=STATE"),
    ],
)
def test_invalid_options_raise_option_error(example, options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        draw_backup(example("student"), **options)
