"""The matplotlib renderer of scenes: geometry, complex scripts, fallback fonts and imports."""

import io
import subprocess
import sys
import warnings

import numpy as np
import pytest
from matplotlib.font_manager import FontEntry
from PIL import Image
from pypdf import PdfReader

import mdpl
from mdpl.figures import matplotlib_settings
from mdpl.figures.scene.items import Scene, Text
from mdpl.figures.scene.pdf import render_pdf
from mdpl.figures.scene.png import render_png
from mdpl.figures.scene.text import Span
from tests.figures.diagram_parser import ParsedDiagram, load_test_model


def decode_png(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def render_text_mask(text, *, is_centered=False):
    """Return the mask of the pixels that `text` covers, anchored at (960, 540)."""
    caption = Text(960 + 540j, (Span(text, "#000000", 120),), "center" if is_centered else "left")
    return decode_png(render_png(Scene("", 1920 + 1080j, "#ffffff", (caption,))))[..., 0] < 128


def test_png_has_fills_and_edges_at_svg_coordinates(example):
    figure = mdpl.draw(example("student"), show="v")
    diagram, pixels = ParsedDiagram(figure), decode_png(figure.render("png"))

    def get_color(point):
        return "#" + bytes(pixels[int(point.imag), int(point.real)]).hex()

    for box in diagram.nodes.values():
        assert get_color(complex(box.center.real, box.top + 6)) == box.style["fill"]
    for edge in diagram.edges:
        assert edge.color in map(get_color, edge.points)


def test_pdf_pages_reuse_cached_text_at_new_positions():
    def create_scene(*captions):
        texts = tuple(Text(anchor, (Span(text, "#000000"),)) for anchor, text in captions)
        return Scene("", 1920 + 1080j, "#ffffff", texts)

    def extract_captions(page):
        captions = []

        def record_caption(text, matrix, *_):
            if text.strip():
                captions.append((2 * complex(matrix[4], 540 - matrix[5]), text.strip()))

        page.extract_text(visitor_text=record_caption)
        return captions

    expected = [[(100 + 200j, "same"), (100 + 400j, "other")], [(600 + 800j, "same")]]
    pdf = render_pdf(create_scene(*captions) for captions in expected)
    assert list(map(extract_captions, PdfReader(io.BytesIO(pdf)).pages)) == expected


def test_hebrew_runs_right_to_left():
    # U+202D forces left-to-right order, so the reversed string must give the same pixels.
    mask = render_text_mask("שלום")
    assert np.array_equal(mask, render_text_mask("\u202dםולש"))
    assert not np.array_equal(mask, render_text_mask("\u202dשלום"))


def test_arabic_letters_are_joined():
    # Joined letters share a baseline stroke, so no pixel column inside the word is empty.
    columns = np.flatnonzero(render_text_mask("سلسلة").any(axis=0))
    assert (np.diff(columns) == 1).all()


@pytest.mark.parametrize("text", ["HOH", "שלום", "سلسلة"])
def test_centered_text_is_symmetric_about_anchor(text):
    columns = np.flatnonzero(render_text_mask(text, is_centered=True).any(axis=0))
    assert (columns[0] + columns[-1]) / 2 == pytest.approx(960, abs=12)


@pytest.mark.parametrize("format", ["png", "pdf"])
def test_missing_glyphs_emit_no_warning(format, caplog):
    figure = mdpl.draw(load_test_model("other_scripts"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        figure.render(format)
    assert not caplog.records


def test_fallback_search_finds_font_with_missing_glyph(monkeypatch):
    directory = f"{matplotlib_settings.matplotlib.get_data_path()}/fonts/ttf"
    fonts = [
        FontEntry(fname=f"{directory}/removed.ttf", name="Removed"),
        FontEntry(fname=f"{directory}/DejaVuSansMono.ttf", name="DejaVu Sans Mono"),
        FontEntry(fname=f"{directory}/STIXGeneral.ttf", name="STIXGeneral"),
    ]
    monkeypatch.setattr(matplotlib_settings, "_list_system_fonts", lambda: fonts)
    find_fallback_families = matplotlib_settings.find_fallback_families.__wrapped__
    assert find_fallback_families("π ★") == ()
    assert find_fallback_families("\N{MATHEMATICAL BOLD CAPITAL A}") == ("STIXGeneral",)


def test_rendering_defers_unused_matplotlib_modules():
    script = """
import io, sys, mdpl
figure = mdpl.draw(mdpl.example("student"))
figure.render("svg")
assert "matplotlib" not in sys.modules
figure.render("png")
figure.render("pdf")
assert sys.get_lazy_imports() == "normal" and sys.get_lazy_imports_filter() is None
assert not {"matplotlib.figure", "fontTools.subset"} & set(sys.modules)

# The deferred imports still resolve for the caller's own figures.
import matplotlib.figure
from matplotlib.backends.backend_pdf import PdfPages
plot = matplotlib.figure.Figure()
plot.suptitle("title")
with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(io.BytesIO()) as document:
    document.savefig(plot)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
