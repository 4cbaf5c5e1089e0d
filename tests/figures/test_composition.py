"""`bare`, `size`, `title` and `panels`, and the formats that every view writes."""

import io
import re
import subprocess

import numpy as np
import pytest
from PIL import Image
from pptx import Presentation
from pypdf import PdfReader

import mdpl
from tests.figures.scene.test_formats import require_programs
from tests.figures.slide_parser import ParsedSlide

VIEW_EXAMPLES = ["recycling_robot", "robot_grid", "queue"]  # a graph, a grid and a plot


def open_png(figure):
    return Image.open(io.BytesIO(figure.render("png")))


@pytest.mark.parametrize("name", VIEW_EXAMPLES)
def test_bare_figure_is_cropped_and_transparent(example, name):
    figure = mdpl.draw(example(name), bare=True)
    image = open_png(figure)
    left, top, right, bottom = image.getchannel("A").getbbox()
    assert min(left, top, image.width - right, image.height - bottom) > 0
    assert max(left, top, image.width - right, image.height - bottom) < 30
    assert example(name).annotations.title not in ParsedSlide(figure).texts


def test_bare_deck_shares_one_crop(example):
    deck = mdpl.draw(example("recycling_robot"), reveal="states,actions", bare=True)
    assert len({figure.build_scene().size for figure in deck.figures}) == 1


@pytest.mark.parametrize(
    ("size", "expected"), [("4:3", (1440, 1080)), ("801x601", (801, 601)), ((300, 600), (300, 600))]
)
def test_size_sets_pixels_and_keeps_content_on_page(example, size, expected):
    figure = mdpl.draw(example("robot_grid"), size=size, title="Mine")
    pixels = np.asarray(open_png(figure))
    assert pixels.shape[1::-1] == expected
    assert (pixels[[0, -1]] == 255).all() and (pixels[:, [0, -1]] == 255).all()
    assert ParsedSlide(figure).texts[0] == "Mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "A4"}, "neither an aspect ratio"),
        ({"size": "0:1"}, "neither an aspect ratio"),
        ({"size": "4x3"}, "has a colon"),
        ({"size": "9:1"}, "from 1:2 to 4:1"),
        ({"panels": "4x4", "size": "4:1"}, "at least 130 pixels per side"),
        ({"panels": "6"}, "columns and rows"),
    ],
)
def test_invalid_page_options_raise_option_error(example, options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        mdpl.draw(example("student"), **options)


def test_panels_arrange_frames_row_by_row(example):
    deck = mdpl.steps(example("small_gridworld"), "policy-evaluation", at="0..6", panels="3x2")
    first_slide, second_slide = map(ParsedSlide, deck.figures)
    captions = [
        caption for caption in first_slide.text_elements if caption.text.startswith("Sweep")
    ]
    captions.sort(key=lambda caption: caption.center[::-1].round().tolist())
    assert [caption.text for caption in captions] == [f"Sweep {step}" for step in range(6)]
    assert "−1.75" in first_slide.texts and "Sweep 6" in second_slide.texts
    assert not list(first_slide.find_layout_errors())


def test_pptx_has_editable_title_and_equations(example):
    figure = mdpl.draw(example("student"), view="backup", title="x < y")
    [slide] = Presentation(io.BytesIO(figure.render("pptx"))).slides
    texts = [shape.text for shape in slide.shapes if shape.has_text_frame]
    assert slide.shapes.title.text == "x < y"
    assert texts[-1] == "= max(−2 + 8, −1 + 6) = 6"


@require_programs("pdflatex")
def test_tikz_and_tables_fit_beamer_frames(example, tmp_path):
    mdpl.draw(example("robot_grid"), bare=True).save(tmp_path / "grid.tex")
    mdpl.draw(example("queue")).save(tmp_path / "plot.tex")
    (tmp_path / "table.tex").write_text(mdpl.solve(example("cliff")).report("latex"))
    frames = [
        r"\begin{frame}{Title}\input{grid}\end{frame}",
        r"\begin{frame}[plain]\input{plot}\end{frame}",
        r"\begin{frame}{Title}\input{table}\end{frame}",
    ]
    preamble = r"\documentclass{beamer}\usepackage{lmodern,tikz}\begin{document}"
    (tmp_path / "talk.tex").write_text("\n".join([preamble, *frames, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "talk.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert not re.findall(rb"Overfull.*", log)
    assert len(PdfReader(tmp_path / "talk.pdf").pages) == 3
