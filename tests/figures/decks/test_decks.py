import sys
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageSequence
from pptx import Presentation
from pypdf import PdfReader

import mdpl
from mdpl.figures.themes import THEMES
from tests.browser import browser, page  # noqa: F401
from tests.figures.slide_parser import ParsedSlide, create_cell_locator

SPECIAL_NAMES = ["room:1", "room:2", "node", "x<3 & y", r"\nu", "50%_$", "=1+1", "</template>"]
TEXTBOOK_VALUES = {  # Sutton & Barto, figure 4.1, whose −1.7 is −1.75
    "0": ["0 0 0", "0 0 0 0"],
    "1": ["−1 −1 −1", "−1 −1 −1 −1"],
    "2": ["−1.75 −2.00 −2.00", "−1.75 −2.00 −2.00 −2.00"],
    "3": ["−2.4 −2.9 −3.0", "−2.4 −2.9 −3.0 −2.9"],
    "10": ["−6.1 −8.4 −9.0", "−6.1 −7.7 −8.4 −8.4"],
    "∞": ["−14 −20 −22", "−14 −18 −20 −20"],
}


@pytest.fixture(scope="module")
def textbook_deck(example):
    return mdpl.steps(example("small_gridworld"), "policy-evaluation", at="0,1,2,3,10,inf")


@pytest.fixture(scope="module")
def short_deck(example):
    return mdpl.steps(example("small_gridworld"), "policy-evaluation", at="1..3")


@pytest.fixture(scope="module")
def special_names_deck():
    lines = [
        f'state "{a}"\n action go -> "{b}" reward 1'
        for a, b in zip(SPECIAL_NAMES, SPECIAL_NAMES[1:] + SPECIAL_NAMES[:1], strict=True)
    ]
    return mdpl.steps(mdpl.loads('title "<script>$x"\ngamma 0.5\n' + "\n".join(lines)), at=[1, 2])


def test_steps_command_writes_textbook_values_to_pdf(run, tmp_path):
    (tmp_path / "grid.mdp").write_text(run("examples", "small_gridworld").stdout)
    options = ["--method", "policy-evaluation", "--policy", "uniform", "--at", "0,1,2,3,10,inf"]
    result = run("steps", tmp_path / "grid.mdp", *options, "-o", tmp_path / "deck.pdf")
    assert result.stderr == f"wrote {tmp_path / 'deck.pdf'}\n"
    pages = PdfReader(tmp_path / "deck.pdf").pages
    assert len(pages) == 6
    for pdf_page, (sweep, rows) in zip(pages, TEXTBOOK_VALUES.items(), strict=True):
        text = "".join(pdf_page.extract_text().split())
        assert f"Sweep{sweep}" in text
        assert "".join(rows).replace(" ", "") in text


def test_deck_draws_textbook_values_in_their_cells(textbook_deck):
    for figure, (first_row, second_row) in zip(
        textbook_deck.figures, TEXTBOOK_VALUES.values(), strict=True
    ):
        upper_rows = [[None, *first_row.split()], second_row.split()]
        assert ParsedSlide(figure).read_table() == upper_rows + [
            row[::-1] for row in upper_rows[::-1]
        ]


def test_greedy_policy_is_optimal_from_third_sweep(textbook_deck):
    moves = [ParsedSlide(figure).read_moves() for figure in textbook_deck.figures]
    assert moves[0][1, 1] == {"up", "down", "left", "right"}
    assert moves[2] != moves[3] == moves[4] == moves[5]
    assert (moves[5][0, 1], moves[5][0, 3]) == ({"left"}, {"left", "down"})


def test_frames_share_layout_and_color_scale(textbook_deck):
    slides = [ParsedSlide(figure) for figure in textbook_deck.figures]
    cells = [{cell.tobytes() for cell, _ in slide.find_shapes("heat")[0]} for slide in slides]
    assert all(outlines == cells[0] for outlines in cells)
    colors = {}
    for slide in slides:
        assert not list(slide.find_layout_errors())
        for cell, fill in slide.find_shapes("heat")[0]:
            value = round(float(slide.find_text_inside(cell)[0].text.replace("−", "-")), 2)
            colors.setdefault(value, set()).add(fill)
    assert colors[0] != colors[-1] != colors[-22]  # per-frame scales would make two equal


def test_deck_highlights_changed_values_and_policies(example, textbook_deck):
    deck = mdpl.steps(example("robot_grid"), at=[1, 2])
    slide = ParsedSlide(deck.figures[1])
    cells = [cell for cell, _ in slide.find_shapes("heat")[0]]
    bold_cells = {
        create_cell_locator(cells)(cell.mean(axis=0))
        for cell in cells
        if any(element.is_bold and element.text != "S" for element in slide.find_text_inside(cell))
    }
    assert bold_cells == {(0, 0), (1, 1)}  # two moves from the goal
    assert not ParsedSlide(textbook_deck.figures[0]).find_shapes("changed")
    changed_cells = ParsedSlide(textbook_deck.figures[1]).find_shapes("changed")[0]
    assert len(changed_cells) == 4  # the cells adjacent to a terminal state


def test_learner_slide_shows_transition_and_update_equation(example, tmp_path):
    episodes = tmp_path / "episodes.csv"
    episodes.write_text('state,action,reward,next_state\n"cell(1, 2)",up,100,"cell(0, 2)"\n')
    deck = mdpl.steps(example("robot_grid"), "q-learning", given=episodes, alpha=0.5)
    slide = ParsedSlide(deck.figures[1])
    assert "Q(cell(1, 2), up) ← 0 + 0.5 × [100 + 0.9 × 0 − 0] = 50" in slide.texts
    [(updated_cell, _)] = slide.find_shapes("updated")[0]
    assert [
        element.text for element in slide.find_text_inside(updated_cell) if element.is_bold
    ] == ["50"]
    [(agent, _)], [(next_cell, _)] = slide.find_shapes("agent")[0], slide.find_shapes("next")[0]
    assert next_cell[:, 1].max() == pytest.approx(agent[:, 1].min())
    assert not list(slide.find_layout_errors())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("student", {}),
        ("student", {"view": "backup", "around": "group"}),
        ("gambler", {}),
        ("inventory", {}),
        ("inventory", {"view": "plot"}),
    ],
)
def test_deck_supports_every_view(example, tmp_path, name, options):
    mdpl.steps(example(name), at=[0, 2], **options).save(tmp_path / "deck.pdf")
    pages = PdfReader(tmp_path / "deck.pdf").pages
    assert ["Sweep 2" in pdf_page.extract_text() for pdf_page in pages] == [False, True]


def test_pptx_has_equations_in_speaker_notes(short_deck, tmp_path):
    short_deck.save(tmp_path / "deck.pptx")
    presentation = Presentation(tmp_path / "deck.pptx")
    assert presentation.slide_width * 9 == presentation.slide_height * 16
    assert {slide.shapes.title.text for slide in presentation.slides} == {"Small gridworld"}
    picture, _, subtitle = presentation.slides[1].shapes
    assert (picture.image.ext, subtitle.text[:7]) == ("png", "Sweep 2")
    equation = "0.25 × (-1 + (-1)) + 0.25 × (-1 + (-1)) + 0.25 × (-1 + 0) + 0.25 × (-1 + (-1))"
    assert (
        f"v(cell(0, 1)) = {equation} = -1.75"
        in presentation.slides[1].notes_slide.notes_text_frame.text
    )


def test_pptx_raises_install_hint_when_package_is_missing(short_deck, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pptx", None)
    for package in ("decks", "scene"):
        monkeypatch.delitem(sys.modules, f"mdpl.figures.{package}.pptx", raising=False)
    with pytest.raises(mdpl.MdplError, match="pip install python-pptx"):
        short_deck.save(tmp_path / "deck.pptx")


def test_gif_has_every_frame(short_deck, tmp_path):
    short_deck.save(tmp_path / "deck.gif")
    with Image.open(tmp_path / "deck.gif") as gif:
        assert (gif.size, gif.info["loop"]) == ((1280, 720), 0)
        assert len({frame.convert("RGB").tobytes() for frame in ImageSequence.Iterator(gif)}) == 3


@pytest.mark.parametrize(
    ("name", "expected_name"), [("s.svg", "s-1.svg"), ("page{}.pdf", "page1.pdf")]
)
def test_save_writes_numbered_files(short_deck, tmp_path, name, expected_name):
    paths = short_deck.save(tmp_path / name)
    assert paths == sorted(tmp_path.iterdir())
    assert (len(paths), paths[0].name) == (3, expected_name)


@pytest.mark.parametrize("name", ["deck.pdf", "deck.svg"])
def test_render_error_preserves_existing_files(short_deck, tmp_path, monkeypatch, name):
    original_contents = {path: path.read_bytes() for path in short_deck.save(tmp_path / name)}
    monkeypatch.setitem(vars(short_deck.figures[2]), "build_scene", lambda: 1 / 0)
    monkeypatch.setitem(
        vars(short_deck.figures[0]), "build_scene", short_deck.figures[1].build_scene
    )
    with pytest.raises(ZeroDivisionError):
        short_deck.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


def test_write_error_preserves_all_numbered_files(short_deck, tmp_path):
    (tmp_path / "deck-1.svg").write_text("old")
    (tmp_path / "deck-3.svg").mkdir()
    with pytest.raises(mdpl.MdplError, match=r"cannot write .*deck-3\.svg"):
        short_deck.save(tmp_path / "deck.svg")
    assert (tmp_path / "deck-1.svg").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("name", "view"), [("small_gridworld", "grid"), ("inventory", "plot")])
def test_blank_deck_shows_only_initial_values(example, name, view):
    deck = mdpl.steps(example(name), at=[0, 1], initial=77, blank=True, view=view, show="v,q")
    initial_texts, blank_texts = (ParsedSlide(figure).texts for figure in deck.figures)
    assert initial_texts.count("77") >= len(example(name).states) - 2
    # The grid's hidden q and v are 76.
    assert not [text for text in initial_texts + blank_texts if text.startswith("76")]
    assert "77" not in blank_texts


def test_blank_policy_iteration_shows_only_initial_policy(example):
    deck = mdpl.steps(example("four_by_three"), "policy-iteration", at=1, blank=True)
    has_arrows = [bool(ParsedSlide(figure).find_shapes("moves")) for figure in deck.figures]
    assert has_arrows == [True, False]


def test_trajectory_includes_wind_displacements(example):
    deck = mdpl.steps(example("windy_gridworld"), "sarsa", by="episode", at=1, max_steps=300)
    [path] = (frame.path for frame in deck.frames)
    segments = {(state, next_state) for state, next_state in pairwise(path) if state != next_state}
    assert len(ParsedSlide(deck.figures[0]).find_shapes("path")[0]) == len(segments)


def test_trajectory_omits_jumps_to_start_state(example):
    slide = ParsedSlide(mdpl.steps(example("cliff"), "sarsa", by="episode", at=1).figures[0])
    lengths = [np.ptp(line, axis=0).sum() for line, _ in slide.find_shapes("path")[0]]
    assert max(lengths) == pytest.approx(min(lengths), abs=0.2)


def test_pdf_and_pptx_preserve_special_characters(special_names_deck, tmp_path):
    special_names_deck.save(tmp_path / "deck.pdf")
    special_names_deck.save(tmp_path / "deck.pptx")
    text = "".join(PdfReader(tmp_path / "deck.pdf").pages[0].extract_text().split())
    notes = Presentation(tmp_path / "deck.pptx").slides[0].notes_slide.notes_text_frame.text
    for name in SPECIAL_NAMES:
        assert text.count(name.replace(" ", "")) == 1
        assert notes.count(f"v({name}) = ") == 1


def test_html_deck_responds_to_keys_slider_and_buttons(short_deck, tmp_path, page):  # noqa: F811
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    [path] = short_deck.save(tmp_path / "deck.html")
    page.goto(path.as_uri())

    def read_sweep_number():
        return page.locator("main svg").text_content().split("Sweep ")[1][0]

    sweep_numbers = [read_sweep_number()]
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft", "Home"):
        page.keyboard.press(key)
        sweep_numbers.append(read_sweep_number())
    assert "".join(sweep_numbers) == "123321"
    page.locator("#slider").fill("3")
    assert read_sweep_number() == "3"
    page.keyboard.press("ArrowLeft")  # moves one slide, although the slider has the focus
    assert read_sweep_number() == "2"
    page.get_by_label("Previous slide").click()
    assert (read_sweep_number(), page.locator("output").text_content()) == ("1", "1 / 3")
    assert page.evaluate("document.documentElement.scrollHeight") == 800
    assert requests == [path.as_uri()]


def test_html_deck_preserves_special_characters(special_names_deck, tmp_path, page):  # noqa: F811
    page.goto(special_names_deck.save(tmp_path / "deck.html")[0].as_uri())
    page.get_by_label("Arithmetic").check()
    assert page.title() == "<script>$x: Value iteration"
    for name in SPECIAL_NAMES:
        assert name.replace(" ", "") in "".join(page.locator("main svg").text_content().split())
        assert f"v({name}) = " in page.locator("main pre").inner_text()


def test_html_deck_advances_on_space_and_keeps_slide_on_reload(short_deck, tmp_path, page):  # noqa: F811
    page.goto(short_deck.save(tmp_path / "deck.html")[0].as_uri())
    page.get_by_label("Next slide").click()
    page.keyboard.press("Space")  # moves one slide, although a button has the focus
    page.reload()
    assert page.locator("output").text_content() == "3 / 3"
    page.keyboard.press("Shift+Space")
    assert page.locator("output").text_content() == "2 / 3"


def test_html_deck_is_legible_on_phone(short_deck, tmp_path, page):  # noqa: F811
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(short_deck.save(tmp_path / "deck.html")[0].as_uri())
    assert page.locator("main svg").bounding_box()["width"] >= 960  # half of the slide's pixels
    assert "v(cell(0, 1)) = " in page.locator("main pre").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_label("Zoom").uncheck()
    assert page.locator("main svg").bounding_box()["width"] == 390


@pytest.mark.parametrize("method", ["td", "q-learning"])
def test_grid_deck_does_not_mark_update_from_zero_to_zero(method):
    # Only the step into G has a reward, so every earlier update of the first episode is 0 → 0.
    model = mdpl.loads("gamma 0.9\ngrid\n  | S . . G |\n  tile G terminal reward 1")
    show = "v" if method == "td" else "q"
    figures = mdpl.steps(model, method, episodes=1, show=show).figures
    fill = THEMES["light"].change_fill.encode()
    assert [fill in figure.render("svg") for figure in (figures[1], figures[-1])] == [False, True]
