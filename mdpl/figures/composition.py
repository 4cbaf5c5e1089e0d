"""Composes slides on pages, by the options `title`, `size`, `panels` and `bare`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import batched

import numpy as np

from mdpl.figures.figure import FORMATS, Figure
from mdpl.figures.options import ASIDE_GAP, PANEL_PADDING, FigureOptions
from mdpl.figures.page import MARGIN, Rect
from mdpl.figures.scene.geometry import Outline, Shape, compute_bounds
from mdpl.figures.scene.items import Item, Path, Scene, Stroke, Text
from mdpl.figures.scene.text import (
    Span,
    fit_line,
    measure_height,
    measure_width,
    scale_line,
    truncate_text,
)
from mdpl.figures.scene.transforms import compute_extent, move_item
from mdpl.figures.slide import CAPTION_SEPARATOR, NOTE_LINE_HEIGHT, Slide, SlideBuilder
from mdpl.figures.themes import Theme

TITLE_BASELINE, SUBTITLE_BASELINE = 86, 129
TITLE_FONT_SIZE, SUBTITLE_FONT_SIZE, FOOTNOTE_FONT_SIZE = 48, 30, 24
ASIDE_LINE_SPACING = 1.2
CROP_PADDING = 12 + 12j  # covers the width of strokes


def compose_figures(
    builders: Sequence[SlideBuilder], options: FigureOptions, formats: Sequence[str] = FORMATS
) -> list[Figure]:
    """Return a figure for each of `builders`, or for each full page of `options.panels`."""
    if options.panel_boxes:
        pages = batched(builders, len(options.panel_boxes), strict=False)
        builders = [partial(_merge_panels, page, options) for page in pages]
    else:
        builders = [partial(_add_notes, builder, options) for builder in builders]

    @cache
    def compute_crop() -> tuple[complex, complex]:
        """Return the bounding box of all slides, so that a shared crop keeps items aligned."""
        corners = [compute_extent(_get_bare_items(builder())) for builder in builders]
        return compute_bounds(np.ravel(corners))

    def build_scene(builder: SlideBuilder) -> Scene:
        if options.bare:
            return _build_bare_scene(builder(), options, compute_crop)
        return _build_full_scene(builder(), options)

    return [Figure(partial(build_scene, builder), tuple(formats)) for builder in builders]


def draw_panel_border(box: Rect, theme: Theme) -> Path:
    border = Outline.from_spline(box.center + Shape(box.size, 12).compute_outline(), is_closed=True)
    return Path("panel", border, stroke=Stroke(theme.terminal_fill))


def _add_notes(builder: SlideBuilder, options: FigureOptions) -> Slide:
    """Return the slide from `builder`, with its side text and notes added to its diagram."""
    slide = builder()
    items = [*slide.diagram, *_stack_aside(slide, options), *_stack_notes(slide, options)]
    return replace(slide, diagram=items)


def _merge_panels(builders: Sequence[SlideBuilder], options: FigureOptions) -> Slide:
    slides = [builder() for builder in builders]
    items = list[Item]()
    for slide, box in zip(slides, options.panel_boxes, strict=False):
        items.append(draw_panel_border(box, options.colors))
        caption = Span(truncate_text(slide.caption, 60), options.colors.text, 30, is_bold=True)
        baseline = complex(box.center.real, box.top + 36)
        items.append(Text(baseline, fit_line((caption,), box.width), "center"))
        notes = _stack_notes(slide, options)
        offset = box.inset(*PANEL_PADDING).top_left
        items += [move_item(item, offset, options.panel_scale) for item in (*slide.diagram, *notes)]
    last_slide = slides[-1]
    title, subtitle = (
        text.removeprefix(last_slide.caption + CAPTION_SEPARATOR)
        for text in (last_slide.title, last_slide.subtitle)
    )
    caption_range = " to ".join(dict.fromkeys([slides[0].caption, last_slide.caption]))
    return replace(last_slide, title=title, subtitle=subtitle, diagram=items, caption=caption_range)


def _stack_notes(slide: Slide, options: FigureOptions) -> Iterator[Text]:
    viewport = options.viewport
    for index, line in enumerate(() if options.bare else slide.notes, 1 - len(slide.notes)):
        anchor = complex(viewport.left, viewport.bottom - 6 + NOTE_LINE_HEIGHT * index)
        if measure_width(line):
            yield Text(anchor, fit_line(line, viewport.width), role="equation")


def _stack_aside(slide: Slide, options: FigureOptions) -> Iterator[Text]:
    area = options.page.content_box.inset(left=options.viewport.width + ASIDE_GAP)
    heights = [ASIDE_LINE_SPACING * measure_height(line) for line in slide.aside]
    width = max(map(measure_width, slide.aside), default=0)
    scale = min(1, area.height / max(1, sum(heights)), area.width / max(1, width))
    top = area.center.imag - scale * sum(heights) / 2
    for line, height in zip(slide.aside, heights, strict=True):
        top += scale * height
        anchor = complex(area.left, top - 0.3 * height)
        if measure_width(line):
            yield Text(anchor, scale_line(line, scale), role="equation")


def _build_full_scene(slide: Slide, options: FigureOptions) -> Scene:
    page, theme = options.page, options.colors
    title = truncate_text(slide.title if options.title is None else options.title, 90)
    subtitle = truncate_text(", ".join(filter(None, [slide.subtitle, slide.omissions])), 160)
    width, headings = page.content_box.width, []
    if title.strip():
        headings.append(_create_title(title, complex(MARGIN, TITLE_BASELINE), width, options))
    if subtitle:
        line = fit_line((Span(subtitle, theme.muted, SUBTITLE_FONT_SIZE),), width)
        headings.append(Text(complex(MARGIN, SUBTITLE_BASELINE), line, role="subtitle"))
    items = [*headings, *slide.diagram, *slide.legend]
    return Scene(title, page.size, theme.background, items, page.zoom, slide.caption)


def _get_bare_items(slide: Slide) -> list[Item]:
    return [*slide.diagram, *(slide.legend if slide.is_legend_essential else ())]


def _build_bare_scene(
    slide: Slide, options: FigureOptions, compute_crop: Callable[[], tuple[complex, complex]]
) -> Scene:
    """Return the scene of `slide` cropped to the bounds that `compute_crop` returns.

    Only `options.title` and the footnote `slide.omissions` are added to the diagram.
    """
    (top_left, bottom_right), texts = compute_crop(), []
    width = max((bottom_right - top_left).real, options.page.content_box.width / 2)
    if title := truncate_text(options.title or "", 90).strip():
        texts.append(_create_title(title, top_left - 0.8j * TITLE_FONT_SIZE, width, options))
    if slide.omissions:
        span = Span(truncate_text(slide.omissions, 160), options.colors.muted, FOOTNOTE_FONT_SIZE)
        anchor = complex(top_left.real, bottom_right.imag + 1.6 * FOOTNOTE_FONT_SIZE)
        texts.append(Text(anchor, fit_line((span,), width), role="subtitle"))
    corners = [(top_left, bottom_right), *(compute_extent([text]) for text in texts)]
    top_left, bottom_right = compute_bounds(np.ravel(corners))
    items = [move_item(item, CROP_PADDING - top_left) for item in (*texts, *_get_bare_items(slide))]
    scene_size = bottom_right - top_left + 2 * CROP_PADDING
    scene_size = complex(round(scene_size.real), round(scene_size.imag))
    title = title or truncate_text(slide.title, 90)
    return Scene(title, scene_size, None, items, options.page.zoom, slide.caption)


def _create_title(title: str, anchor: complex, width: float, options: FigureOptions) -> Text:
    span = Span(title, options.colors.text, TITLE_FONT_SIZE, is_bold=True)
    return Text(anchor, fit_line((span,), width), role="title")
