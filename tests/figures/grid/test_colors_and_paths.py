import pytest
from PIL import ImageColor

import mdpl
from tests.figures.slide_parser import ParsedSlide, build_grid_model


def test_color_scale_diverges_at_zero(example):
    slide = ParsedSlide(mdpl.draw(example("portals"), policy="uniform", show="v"))
    signs = set()
    for cell, fill in slide.find_shapes("heat")[0]:
        text = max(slide.find_text_inside(cell), key=lambda element: element.size).text
        red, _, blue = ImageColor.getrgb(fill)
        if abs(value := float(text.replace("−", "-"))) > 1:
            signs.add((value < 0, red > blue))
    assert signs == {(True, True), (False, False)}


def test_greedy_paths_of_several_methods_share_one_board(example):
    # With α = 1 in a deterministic model, Q-learning finds a shortest path: 3 moves.
    options = {"alpha": 1, "epsilon": 1, "episodes": 60}
    learning_result = mdpl.learn(example("robot_grid"), "q-learning,double-q-learning", **options)
    slide = ParsedSlide(mdpl.plot(learning_result, view="paths"))
    assert [len(line) for line, _ in slide.find_shapes("route")[0]] == [4, 4]
    assert slide.texts.count("3 steps") == 2


def test_greedy_paths_require_grid(example):
    with pytest.raises(mdpl.OptionError, match="requires a grid"):
        mdpl.plot(mdpl.learn(example("student"), episodes=1), view="paths")


def test_untitled_greedy_paths_have_one_heading():
    learning_result = mdpl.learn(build_grid_model(["S.G"]), episodes=2)
    texts = ParsedSlide(mdpl.plot(learning_result, view="paths")).texts
    assert [text for text in texts if "Greedy paths" in text] == ["Greedy paths"]
