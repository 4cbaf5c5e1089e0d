from dataclasses import replace

import numpy as np
import pytest

import mdpl
from mdpl.figures.themes import THEMES
from tests.figures.slide_parser import ParsedSlide

SPECIAL_NAMES = ["room:1", "node", "x<3 & y", r"\nu", "50%_$", "=1+1", "$a$"]


def build_chain_model(state_count, scale=1):
    return mdpl.loads(f"""
        gamma 0.9
        state level(n in 0..{state_count})
          action climb -> level(min(n + 1, {state_count})) reward {scale} * n
          action rest -> level(n) reward {scale} * {state_count} / 2""")


def find_markers(slide, color):
    """Return the (x, y) pixel coordinates of the markers filled with `color`."""
    markers = [marker for marker, fill in slide.find_shapes("markers")[0] if fill == color]
    return np.array([(marker.min(axis=0) + marker.max(axis=0)) / 2 for marker in markers])


def test_gambler_plot_shows_every_tied_stake(example):
    slide = ParsedSlide(mdpl.draw(example("gambler")))
    x, y = find_markers(slide, THEMES["light"].accent).T
    # Capital runs from 1 to 99, and the best stakes from 1 to 50.
    capital = (1 + 98 * (x - x.min()) / np.ptp(x)).round()
    stake = (1 + 49 * (y.max() - y) / np.ptp(y)).round()
    assert set(stake[capital == 51]) == {1, 49}
    assert set(stake[capital == 64]) == {11, 14, 36}
    assert {"capital(c)", "stake(s)"} <= set(slide.texts)


def test_small_plot_labels_points_with_values(example):
    slide = ParsedSlide(mdpl.draw(example("inventory"), view="plot", digits=4))
    labels = sorted(
        (
            element
            for element in slide.text_elements
            if element.is_bold and element.text[0].isdigit()
        ),
        key=lambda label: label.box,
    )
    assert [element.text for element in labels] == ["4.1875", "8.0625", "12.1250", "14.1875"]
    assert all(np.diff([element.center[1] for element in labels]) < 0)  # SVG's y axis points down


def test_infinite_values_are_marked():
    model = mdpl.loads("""
        gamma 1
        state s(n in 0..9)
          terminal if n == 0
          action go -> s(n - 1 if n < 8 else n) reward -1""")
    assert ParsedSlide(mdpl.draw(model)).texts.count("−∞") == 2 + 1  # and once in the legend


def test_policy_axis_omits_unused_actions_when_many_exist():
    model = mdpl.loads("""
        gamma 0
        state s(n in 0..9)
          action set(a in 0..5, b in 0..5) -> s(n) reward a == n // 5 and b == 3""")
    assert [text for text in ParsedSlide(mdpl.draw(model)).texts if "set" in text] == [
        "set(0, 3)",
        "set(1, 3)",
    ]


def test_blank_plot_is_independent_of_solution():
    model = build_chain_model(12)
    optimal_result = mdpl.solve(model)
    perturbed_result = replace(
        optimal_result,
        values=optimal_result.values * -1e5,
        q=optimal_result.q[::-1],
        greedy=~optimal_result.greedy,
    )
    first_figure, second_figure = (
        mdpl.draw(model, result, blank=True, show="v,q,policy")
        for result in (optimal_result, perturbed_result)
    )
    assert first_figure.render("svg") == second_figure.render("svg")


@pytest.mark.parametrize(
    ("size", "scale"), [(9, 1), (20, 1e-8), (24, -1e9), (300, 12345), (20_000, 1)]
)
def test_plot_has_no_layout_errors_at_any_size_or_magnitude(size, scale):
    figure = mdpl.draw(build_chain_model(size, scale), show="v,q,policy")
    assert not list(ParsedSlide(figure).find_layout_errors())
    assert len(figure.render("svg")) < 400_000


@pytest.mark.parametrize("family", ["s(n in 0..9)", "s(n in 0..6, m in 0..2)"])
def test_plot_preserves_special_characters(family):
    successor = "s(n, m)" if "m in" in family else "s(n)"
    actions = [
        f'action "{name}" -> {successor} reward n == {n}' for n, name in enumerate(SPECIAL_NAMES)
    ]
    title = r"$\frac$ <b>&"
    model = mdpl.loads("\n".join([f'title "{title}"', "gamma 0", f"state {family}", *actions]))
    figure = mdpl.draw(model)
    assert {title, *SPECIAL_NAMES} <= set(ParsedSlide(figure).texts)
    assert figure.render("png").startswith(b"\x89PNG")
    assert figure.render("pdf").startswith(b"%PDF")


def test_plot_requires_slice_of_two_parameter_family(example):
    with pytest.raises(mdpl.OptionError, match=r'states="lots\(\*, 0\)"'):
        mdpl.draw(example("car_rental"), view="plot")
    assert "lots(a)" in ParsedSlide(mdpl.draw(example("car_rental"), states="lots(*, 3)")).texts


def test_plot_in_too_many_panels_raises_option_error():
    deck = mdpl.steps(build_chain_model(12), at=1, panels="4x4")
    with pytest.raises(mdpl.OptionError, match="use fewer panels"):
        deck.figures[0].render("svg")
