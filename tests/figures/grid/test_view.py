import io
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mdpl
from tests.figures.slide_parser import ParsedSlide, build_grid_model, create_cell_locator

COMPASS_SOURCE = """
gamma 0.9
state at(x in 0..3, y in 0..2)
  terminal if x == 3 and y == 2
  action north -> at(x, min(y + 1, 2)) reward -1
  action south -> at(x, max(y - 1, 0)) reward -1
  action east  -> at(min(x + 1, 3), y) reward -1
  action west  -> at(max(x - 1, 0), y) reward -1
"""
PARKING_LOT_SOURCE = """
gamma 0.5
state lot(a in 0..3, b in 0..4)
  action sell -> lot(a, b) reward a
  action keep -> lot(a, b) reward b
"""


def test_four_by_three_grid_shows_published_values_and_policy(example):
    slide = ParsedSlide(mdpl.draw(example("four_by_three")))
    assert slide.read_table() == [
        ["0.852", "0.908", "0.958", None],
        ["0.802", None, "0.700", None],
        ["0.745", "0.695", "0.651", "0.428"],
    ]
    assert slide.read_moves("heat") == {
        **{(0, column): {"right"} for column in range(3)},
        **{position: {"up"} for position in [(1, 0), (1, 2), (2, 0)]},
        **{(2, column): {"left"} for column in (1, 2, 3)},
    }
    assert [len(slide.find_shapes(kind)[0]) for kind in ("walls", "terminals")] == [1, 2]
    assert {"r = +1", "r = −1", "r = −0.04", "S"} <= set(slide.texts)


def test_policy_has_arrow_for_every_tied_move():
    moves = ParsedSlide(
        mdpl.draw(build_grid_model(["...", ".G.", "..."]), show="policy")
    ).read_moves()
    assert moves[0, 0] == {"down", "right"}
    assert moves[2, 2] == {"up", "left"}
    assert moves[0, 1] == {"down"}


def test_action_values_are_drawn_in_their_triangles(example):
    slide = ParsedSlide(mdpl.draw(example("robot_grid"), show="q,policy"))
    locate_cell = create_cell_locator([cell for cell, _ in slide.find_shapes("cells")[0]])
    corner = [
        shape for shape, _ in slide.find_shapes("q")[0] if locate_cell(shape.mean(axis=0)) == (0, 0)
    ]
    # Moves into walls are unavailable, so the corner has two triangles.
    down, right = sorted(corner, key=lambda shape: shape[:, 0].mean())

    def read_nearest_label(triangle):
        centroid = triangle[:3].mean(axis=0)
        label = min(slide.text_elements, key=lambda element: np.hypot(*(element.center - centroid)))
        return label.text, label.is_bold

    assert read_nearest_label(down) == ("72.9", False)
    assert read_nearest_label(right) == ("90.0", True)


def test_legend_describes_tile_effects(example):
    assert "r = −100, to S" in ParsedSlide(mdpl.draw(example("cliff"))).texts
    assert "jump, r = +10, to a" in ParsedSlide(mdpl.draw(example("portals"))).texts
    assert "F" not in ParsedSlide(mdpl.draw(example("frozen_lake"))).texts


def test_family_with_moves_is_oriented_north_up():
    slide = ParsedSlide(mdpl.draw(mdpl.loads(COMPASS_SOURCE), show="v"))
    assert slide.read_table()[0] == ["−2.71", "−1.90", "−1.00", None]
    moves = ParsedSlide(mdpl.draw(mdpl.loads(COMPASS_SOURCE), show="policy")).read_moves()
    assert moves[2, 0] == {"up", "right"}


def test_policy_map_stripes_tied_actions():
    slide = ParsedSlide(mdpl.draw(mdpl.loads(PARKING_LOT_SOURCE), show="policy"))
    assert slide.read_table("policy")[0] == ["sell", "sell", "sell", None, "keep"]  # a = 3
    stripes = [
        element.text
        for stripe, _ in slide.find_shapes("ties")[0]
        for element in slide.find_text_inside(stripe)
    ]
    assert sorted(stripes) == ["keep"] * 4 + ["sell"] * 4


def test_stripe_areas_are_proportional_to_probabilities():
    model = mdpl.loads(PARKING_LOT_SOURCE + "policy mostly\n in * take sell: 0.8, keep: 0.2")
    stripes = ParsedSlide(mdpl.draw(model, policy="mostly", show="policy")).find_shapes("ties")[0]
    areas = sorted(np.ptp(stripe, axis=0).prod() for stripe, _ in stripes)
    assert areas[-1] / areas[0] == pytest.approx(4, rel=0.01)


def test_soft_policy_with_many_actions_shows_most_probable():
    model = mdpl.loads(
        "gamma 0\nstate s(a in 0..2, b in 0..5)\n action go(n in 0..5) -> s(a, b) reward n == b"
    )
    figure = mdpl.draw(model, policy="optimal", epsilon=0.1, show="policy")
    assert ParsedSlide(figure).read_table("policy")[0] == list("012345")


def test_grid_with_two_moves_has_arrows():
    corridor = build_grid_model(["..G."], "reward -1\nbump never\ntile G terminal")
    moves = ParsedSlide(mdpl.draw(corridor, show="policy")).read_moves()
    assert moves == {(0, 0): {"right"}, (0, 1): {"right"}, (0, 3): {"left"}}


def test_policy_map_has_full_action_names_where_they_fit():
    source_text = (
        "gamma 0\nstate s(a in 0..3, b in 0..2)\naction take(k in 1..2) -> s(a, b) reward k == b"
    )
    slide = ParsedSlide(mdpl.draw(mdpl.loads(source_text), show="policy"))
    assert slide.read_table("policy")[0] == ["take(1)", "take(2)"]


def test_long_action_names_are_abbreviated_to_letters():
    names = [f"replace the pump at station number {n}" for n in range(6)]
    actions = [f'action "{name}" -> s(a, b) reward b == {n}' for n, name in enumerate(names)]
    model = mdpl.loads("\n".join(["gamma 0", "state s(a in 0..5, b in 0..5)", *actions]))
    slide = ParsedSlide(mdpl.draw(model, show="policy", theme="print"))
    assert slide.read_table("policy")[0] == list("ABCDEF")
    assert [
        element.text
        for element in slide.text_elements
        if element.text in names and element.size > 20
    ] == names
    assert not list(slide.find_layout_errors())


@pytest.mark.parametrize(("height", "symbol"), [(10, "~:"), (25, "◤:")])
def test_legend_uses_same_tile_symbol_as_board(height, symbol):
    rows = ["S~.", *["..."] * (height - 2), "..G"]
    slide = ParsedSlide(
        mdpl.draw(build_grid_model(rows, "reward -1\ntile ~ cost 5\ntile G terminal"))
    )
    assert symbol in slide.texts
    assert bool(slide.find_shapes("flags")) == ("~" not in slide.texts) == (symbol == "◤:")


def test_colorbar_marks_clipped_range(example):
    assert "Value  ≤ −15" in ParsedSlide(mdpl.draw(example("cliff"), show="q")).texts


def test_third_parameter_is_faceted_or_sliced(example):
    faceted_slide = ParsedSlide(mdpl.draw(example("blackjack")))
    assert {"Optimal actions, soft = false", "Optimal actions, soft = true"} <= set(
        faceted_slide.texts
    )
    soft_slide = ParsedSlide(
        mdpl.draw(example("blackjack"), states="hand(*, *, true)", show="policy")
    )
    # Sutton & Barto, figure 5.2: a soft 18 hits against an ace, a 9 or a 10.
    assert soft_slide.read_table("policy")[3] == ["hit", *["stick"] * 7, "hit", "hit"]


def test_grid_formats_costs_fractions_and_infinities():
    costs = ParsedSlide(
        mdpl.draw(build_grid_model(["..G"], header="gamma 1\nreport cost"), show="v,rewards")
    )
    assert costs.read_table() == [["2", "1"]]
    assert "cost 1" in costs.texts
    exact_figure = mdpl.draw(build_grid_model(["..G"], header="gamma 1/3"), show="v", exact=True)
    assert ParsedSlide(exact_figure).read_table() == [["−4/3", "−1"]]
    assert ParsedSlide(mdpl.draw(build_grid_model([".#.G"]), show="v")).read_table() == [
        ["−∞", None, "−1"]
    ]


@pytest.mark.parametrize("show", [None, "q", "v,q,policy"])
@pytest.mark.parametrize("name", ["four_by_three", "blackjack"])
def test_blank_grid_is_independent_of_solution(example, name, show):
    optimal_result = mdpl.solve(example(name))
    perturbed_result = replace(
        optimal_result,
        values=optimal_result.values * -1e5,
        q=optimal_result.q[::-1],
        greedy=~optimal_result.greedy,
    )
    first_figure, second_figure = (
        mdpl.draw(example(name), result, blank=True, show=show)
        for result in (optimal_result, perturbed_result)
    )
    assert first_figure.render("svg") == second_figure.render("svg")


def test_large_grid_is_rasterized_in_correct_orientation():
    rows = ["." * 119 + "G", *["." * 120] * 79]
    figure = mdpl.draw(build_grid_model(rows), show="v")
    assert len(figure.render("svg")) < 300_000
    brightness = np.asarray(Image.open(io.BytesIO(figure.render("png"))).convert("L"))
    assert brightness[300, 1300] > brightness[800, 1300] > brightness[800, 600]


@pytest.mark.parametrize("seed", range(16))
def test_random_boards_have_no_layout_errors(seed):
    rng = random.Random(seed)
    height, width = rng.choice([1, 2, 3, 5, 9, 14]), rng.choice([2, 3, 4, 7, 13, 24])
    tiles = rng.choices(".#MC", [20, 2, 1, 1], k=height * width)
    tiles[0], tiles[-1] = "S", "G"
    scale = 10.0 ** rng.choice([-9, -3, 0, 0, 2, 5, 11])
    rules = f"slip 0.2\nreward {-scale}\ntile G terminal reward {7 * scale}"
    rules += f"\ntile M reward {-3 * scale}" * ("M" in tiles) + "\ntile C -> S" * ("C" in tiles)
    rows = ["".join(tiles[row * width : (row + 1) * width]) for row in range(height)]
    model = build_grid_model(
        rows, rules, f'gamma 0.9\ntitle "{"A long title " * rng.choice([1, 20])}"'
    )
    options = rng.choice([{}, {}, {"show": "v,q,policy"}, {"policy": "optimal", "epsilon": 0.1}])
    assert not list(ParsedSlide(mdpl.draw(model, **options)).find_layout_errors())


@pytest.mark.parametrize("name", ["cliff", "portals", "car_rental", "blackjack", "windy_gridworld"])
def test_examples_have_no_layout_errors(example, name):
    assert not list(ParsedSlide(mdpl.draw(example(name))).find_layout_errors())


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("state s(a in 0..2, b in 0..2)\n -> s(a, b)", {"depth": 1}, "does not support depth"),
        ("state a\n action go -> a", {}, "requires a `grid`, or a state family"),
        (
            "state s(a in 0..4, b in 0..4, c in 0..4)\n -> s(a, b, c)",
            {},
            r'states="s\(\*, \*, 0\)"',
        ),
        (
            "state s(a in 0..2, b in 0..2)\n action go(n in 1..30) -> s(a, b)",
            {"show": "q"},
            "30 boards",
        ),
    ],
)
def test_grid_view_rejects_unsupported_models(text, options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        mdpl.draw(mdpl.loads(f"gamma 0.5\n{text}"), view="grid", **options)
