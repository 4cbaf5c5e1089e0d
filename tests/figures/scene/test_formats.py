"""Every format renders a 16:9 slide in which state and action names remain text."""

import html
import io
import os
import re
import shutil
import subprocess
import sys

import matplotlib
import pygraphviz
import pypdf
import pytest
from PIL import Image, ImageColor

import mdpl
from mdpl.figures.themes import THEMES
from tests.figures.diagram_parser import ParsedDiagram, load_test_model

STATES = ["room:1", "room:2", "node", "x<3 & y", r"\nu", "50%_$", "=1+1"]
ACTIONS = ["<b>", "a\\", "&amp;", r"\\N", "#{}"]


def require_programs(*programs):
    missing_programs = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(
        bool(missing_programs), reason=f"needs {' and '.join(missing_programs)}"
    )


@pytest.fixture(scope="module")
def figure():
    return mdpl.draw(load_test_model("special_names"))


def extract_pdf_lines(pdf):
    command = ["pdftotext", "-raw", "-", "-"]
    text = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
    return [line.strip() for line in text.splitlines()]


def test_svg_preserves_special_characters(figure):
    diagram = ParsedDiagram(figure)
    assert [len(diagram.find_nodes(name)) for name in STATES + ACTIONS] == [1] * 12
    assert diagram.captions[0] == r"x<3 & y costs 50%_$ \N {γ}"


@require_programs("pdftotext")
def test_pdf_preserves_special_characters(figure):
    pdf = figure.render("pdf")
    (page,) = pypdf.PdfReader(io.BytesIO(pdf)).pages
    assert (page.mediabox.width, page.mediabox.height) == (960, 540)
    assert [extract_pdf_lines(pdf).count(name) for name in STATES + ACTIONS] == [1] * 12


def test_dot_preserves_special_characters(figure):
    graph = pygraphviz.AGraph(string=figure.render("dot").decode())
    assert len(graph.edges()) == len(ParsedDiagram(figure).edges)
    svg = graph.draw(format="svg", prog="dot").decode()
    lines = [html.unescape(text) for text in re.findall(r">([^<]*)</text>", svg)]
    assert [lines.count(name) for name in STATES + ACTIONS] == [1] * 12


def test_dot_preserves_node_positions(figure):
    graph, svg_nodes = (
        pygraphviz.AGraph(string=figure.render("dot").decode()),
        ParsedDiagram(figure).nodes,
    )
    graph.layout("dot")
    positions = {node: complex(*map(float, node.attr["pos"].split(","))) for node in graph}
    for name, position in positions.items():
        offset = 2 * (position - positions["state0"]).conjugate()  # points, with y upward
        assert offset == pytest.approx(svg_nodes[name].center - svg_nodes["state0"].center, abs=1)


def test_tikz_supports_all_generated_symbols(example):
    for view in ("graph", "backup"):
        assert b"U+" not in mdpl.draw(example("student"), policy="hasty", view=view).render("tex")


@require_programs("pdflatex", "pdftotext")
def test_tikz_compiles_with_special_characters(figure, tmp_path):
    figure.save(tmp_path / "slide.tex")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "slide.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    (page,) = pypdf.PdfReader(tmp_path / "slide.pdf").pages
    assert page.mediabox.width / page.mediabox.height == pytest.approx(16 / 9, abs=1e-3)
    lines = [
        line.replace(" ", "") for line in extract_pdf_lines((tmp_path / "slide.pdf").read_bytes())
    ]
    assert {"room:1", "room:2", "node", "x<3&y", r"\nu", "=1+1", "<b>", "&amp;"} <= set(lines)


@pytest.mark.parametrize("theme", THEMES)
def test_png_is_full_hd_with_theme_background(theme):
    png = mdpl.draw(load_test_model("racing_car"), theme=theme).render("png")
    image = Image.open(io.BytesIO(png)).convert("RGB")
    assert image.size == (1920, 1080)
    corners = {image.getpixel(corner) for corner in [(0, 0), (1919, 1079)]}
    assert corners == {ImageColor.getrgb(THEMES[theme].background)}


def test_pdf_renders_without_system_fonts_or_graphviz(tmp_path):
    script = "import mdpl; mdpl.draw(mdpl.example('student')).save('student.pdf')"
    (tmp_path / "none.conf").write_text("<fontconfig/>")
    environment = {**os.environ, "PATH": "", "FONTCONFIG_FILE": str(tmp_path / "none.conf")}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (process.returncode, process.stderr) == (0, b"")
    (page,) = pypdf.PdfReader(tmp_path / "student.pdf").pages
    assert all("DejaVuSans" in font["/BaseFont"] for font in page["/Resources"]["/Font"].values())
    assert "quiz" in page.extract_text()


@pytest.mark.parametrize("format", ["png", "pdf"])
def test_output_is_independent_of_user_rcparams(figure, format):
    expected = figure.render(format)
    settings = {"pdf.use14corefonts": True, "font.variant": "small-caps", "path.simplify": False}
    with matplotlib.rc_context(settings):
        assert figure.render(format) == expected
        assert matplotlib.rcParams["pdf.use14corefonts"]


def test_mimebundle_contains_svg(figure):
    assert figure._repr_mimebundle_()["image/svg+xml"].startswith("<svg")
