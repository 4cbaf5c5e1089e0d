"""Renders a scene as TikZ, at 12 pixels to the millimeter. LaTeX typesets the text."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from PIL import Image

from mdpl.core.labels import MathLabel
from mdpl.figures.scene.colors import split_alpha
from mdpl.figures.scene.geometry import CLOSE, CURVE, LINE, MOVE
from mdpl.figures.scene.items import Arrow, Box, Item, Path, Raster, Scene, Stroke, Text
from mdpl.figures.scene.labels import iter_box_content
from mdpl.figures.scene.text import Span, measure_width
from mdpl.reports.escaping import build_latex_document, escape_latex, fit_latex_box
from mdpl.reports.math_labels import convert_math_to_latex

PACKAGES = ("lmodern", "amsmath", "amssymb", "tikz")
MM_PER_PIXEL = 1 / 12  # so that 1920 × 1080 pixels are the 160 × 90 mm of a 16:9 Beamer frame
PT_PER_PIXEL = MM_PER_PIXEL * 72.27 / 25.4
FONT_SCALE = 1.08  # Latin Modern is smaller than DejaVu Sans at the same font size
MAX_RASTER_SIDE = 100  # in pixels; TeX's memory holds about 20,000 rectangles
ANCHORS = {"left": "base west", "center": "base", "right": "base east"}
SEGMENT_TEMPLATES = {
    MOVE: "{}",
    LINE: "-- {}",
    CURVE: ".. controls {} and {} .. {}",
    CLOSE: "-- cycle\n   ",  # TeX's input buffer limits the length of a line
}


def render_tikz(scene: Scene) -> bytes:
    picture = format_picture(scene)
    return build_latex_document(picture, *PACKAGES, geometry=format_geometry(scene)).encode()


def format_geometry(scene: Scene) -> str:
    """Return the options of the package `geometry` for a page that `scene` fills."""
    page_size = scene.size * scene.zoom * MM_PER_PIXEL
    return f"paperwidth={page_size.real:.2f}mm,paperheight={page_size.imag:.2f}mm,margin=0pt"


def format_picture(scene: Scene) -> str:
    """Return the `tikzpicture` of `scene`, which shrinks to fit the line or the Beamer frame."""
    body = "\n".join(f"  {command}" for command in _emit_scene(scene))
    color_definitions = "".join(
        f"  \\definecolor{{mdpl{code}}}{{HTML}}{{{code}}}\n"
        for code in dict.fromkeys(re.findall(r"[={]mdpl([0-9A-F]{6})\b", body))
    )
    options = f"x={MM_PER_PIXEL:.6f}mm, y=-{MM_PER_PIXEL:.6f}mm, inner sep=0pt, line join=round"
    picture = f"\\begin{{tikzpicture}}[{options}]\n{color_definitions}{body}\n\\end{{tikzpicture}}"
    if scene.zoom != 1:
        picture = rf"\scalebox{{{scene.zoom:.4f}}}{{{picture}}}"
    return fit_latex_box(picture, is_full_frame=scene.background is not None)


def _emit_scene(scene: Scene) -> Iterator[str]:
    bounds = f"(0,0) rectangle {_format_point(scene.size - 0.2 - 0.2j)}"
    yield rf"\path[use as bounding box, {_format_paint(scene.background, None)}] {bounds};"
    for item in scene.items:
        yield from _emit_item(item)


def _emit_item(item: Item) -> Iterator[str]:
    match item:
        case Box():
            yield from _emit_box(item)
        case Arrow():
            yield from _emit_arrow(item)
        case Text():
            yield _format_text(item)
        case Path():
            segments = item.outline.format_segments("({:.1f},{:.1f})")
            path_data = " ".join(
                SEGMENT_TEMPLATES[code].format(*points) for code, points in segments
            )
            yield rf"\path[{_format_paint(item.fill, item.stroke)}] {path_data.rstrip()};"
        case Raster():
            yield from _emit_raster(item)


def _emit_box(box: Box) -> Iterator[str]:
    size, radius = box.shape.size, box.shape.radius
    options = _format_paint(box.style.fill, box.stroke)
    if box.shape.is_circle:
        yield rf"\path[{options}] {_format_point(box.center)} circle[radius={radius:.1f}];"
    else:
        outline = f"{_format_point(box.top_left)} rectangle {_format_point(box.top_left + size)}"
        yield rf"\path[{options}, rounded corners={radius * PT_PER_PIXEL:.2f}pt] {outline};"
    for item in iter_box_content(box):
        yield from _emit_item(item)


def _emit_arrow(arrow: Arrow) -> Iterator[str]:
    start, *controls = map(_format_point, arrow.shaft)
    curve = SEGMENT_TEMPLATES[CURVE].format(*controls)
    yield rf"\path[{_format_paint(None, arrow.stroke)}] {start} {curve};"
    if arrow.arrowhead_length:
        outline = " -- ".join(map(_format_point, arrow.arrowhead))
        yield rf"\path[{_format_paint(arrow.stroke.color, None)}] {outline} -- cycle;"


def _emit_raster(raster: Raster) -> Iterator[str]:
    """Emit a rectangle for each horizontal run of one color, after downsampling `raster`."""
    row_count, column_count = (min(side, MAX_RASTER_SIDE) for side in raster.pixels.shape[:2])
    image = Image.fromarray(raster.pixels).resize((column_count, row_count), Image.Resampling.BOX)
    width, height = raster.size.real / column_count, raster.size.imag / row_count
    for row_index, row in enumerate(np.asarray(image) | 3):  # fewer colors give longer runs
        corner = raster.top_left + 1j * height * row_index
        for channels, run in groupby(map(bytes, row)):
            run_width = width * len(list(run))
            if channels[3] > 3:
                overlap = (0.4 + 0.4j) * (channels[3] == 255)  # hides the seams of opaque runs
                end = corner + complex(run_width, height) + overlap
                outline = f"{_format_point(corner)} rectangle {_format_point(end)}"
                yield rf"\path[{_format_paint(f'#{channels.hex()}', None)}] {outline};"
            corner += run_width


def _format_text(text: Text) -> str:
    first_span = text.line[0]
    font_size = first_span.size * PT_PER_PIXEL * FONT_SCALE
    font = rf"font=\sffamily\fontsize{{{font_size:.1f}}}{{{font_size:.1f}}}\selectfont"
    is_math = isinstance(first_span.text, MathLabel)
    anchor, position = ("center", text.center) if is_math else (ANCHORS[text.align], text.anchor)
    options = f"anchor={anchor}, {font}, text={_format_color(first_span.color)}"
    options += f", rotate={text.angle:g}" if text.angle else ""
    content = "".join(_format_span(span, first_span.color) for span in text.line)
    # The layout was measured in another font, so wider text shrinks.
    max_width = f"{(measure_width(text.line) + 12 * (text.align == 'center')) * PT_PER_PIXEL:.1f}pt"
    content = rf"\resizebox{{\ifdim\width>{max_width}{max_width}\else\width\fi}}{{!}}{{{content}}}"
    return rf"\node[{options}] at {_format_point(position)} {{{content}}};"


def _format_span(span: Span, node_color: str) -> str:
    if isinstance(span.text, MathLabel):
        return convert_math_to_latex(span.text)
    latex = re.sub(r"(?<= ) ", r"\\ ", escape_latex(span.text))
    if span.color != node_color and latex.startswith(" "):
        latex = "{}" + latex  # \textcolor drops a leading space
    commands = {
        "textbf": span.is_bold,
        "textsl": span.is_italic,
        "textsubscript": span.is_subscript,
        f"textcolor{{{_format_color(span.color)}}}": span.color != node_color,
        "phantom": not split_alpha(span.color)[1],
    }
    for command in filter(commands.get, commands):
        latex = rf"\{command}{{{latex}}}"
    return latex


def _format_paint(fill: str | None, stroke: Stroke | None) -> str:
    options = []
    for operation, color in (("fill", fill), ("draw", stroke and stroke.color)):
        if color:
            options.append(f"{operation}={_format_color(color)}")
        if color and (opacity := split_alpha(color)[1]) < 1:
            options.append(f"{operation} opacity={opacity:.2f}")
    if stroke:
        options.append(f"line width={stroke.width * PT_PER_PIXEL:.2f}pt")
        options += ["line cap=round"] * stroke.is_round
        dashes = (
            f"{'off' if index % 2 else 'on'} {length * PT_PER_PIXEL:.2f}pt"
            for index, length in enumerate(stroke.dashes)
        )
        options += [f"dash pattern={' '.join(dashes)}"] * bool(stroke.dashes)
    return ", ".join(options)


def _format_color(color: str) -> str:
    return "mdpl" + color[1:7].upper()


def _format_point(point: complex) -> str:
    return f"({point.real:.1f},{point.imag:.1f})"
