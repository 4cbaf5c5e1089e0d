"""The size, theme and reproducibility of slides drawn on a `Canvas`."""

import io
import warnings

import matplotlib
import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from mdpl.figures.canvas import create_figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.themes import THEMES


def draw_curve(canvas):
    canvas.add_axes().plot([1, 2], [3, 4])


def render_pixels(figure):
    return np.asarray(Image.open(io.BytesIO(figure.render("png"))).convert("RGB"))


@pytest.mark.parametrize("theme", THEMES)
def test_slide_is_16_by_9_with_theme_background(theme):
    figure = create_figure("Title", "subtitle", FigureOptions(theme=theme), draw_curve)
    assert render_pixels(figure).shape == (1080, 1920, 3)
    assert "#" + bytes(render_pixels(figure)[0, 0]).hex() == THEMES[theme].background
    assert list(PdfReader(io.BytesIO(figure.render("pdf"))).pages[0].mediabox) == [0, 0, 960, 540]


@pytest.mark.parametrize("format", ["svg", "png", "pdf", "tex"])
def test_output_is_independent_of_user_rcparams(format):
    figure = create_figure("Title", "subtitle", FigureOptions(), draw_curve)
    expected_output = figure.render(format)
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 30}):
        assert figure.render(format) == expected_output
        assert matplotlib.rcParams["font.size"] == 30


@pytest.mark.parametrize("format", ["svg", "png", "pdf", "tex"])
def test_missing_glyphs_raise_no_warning(format):
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        create_figure("状態 अवस्था 🎲", "tab\tand\x07bell", FigureOptions(), draw_curve).render(
            format
        )
    assert not caught_warnings
