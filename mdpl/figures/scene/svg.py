"""Renders a scene as SVG, with `<text>` elements that are searchable, accessible and editable."""

from base64 import b64encode
from io import BytesIO
from xml.etree.ElementTree import Element, SubElement, tostring

lazy from PIL import Image

from mdpl.core.labels import MathLabel
from mdpl.figures.scene.colors import split_alpha
from mdpl.figures.scene.geometry import CLOSE, CURVE, LINE, MOVE, Points
from mdpl.figures.scene.items import Arrow, Box, Item, Path, Raster, Scene, Stroke, Text
from mdpl.figures.scene.labels import create_math_path, iter_box_content
from mdpl.figures.scene.text import truncate_text
from mdpl.figures.themes import FONT

FONT_FAMILY = f"'{FONT}', Verdana, sans-serif"  # Verdana has the glyph widths of DejaVu Sans
TEXT_ANCHORS = {"left": None, "center": "middle", "right": "end"}
PATH_COMMANDS = {MOVE: "M", LINE: "L", CURVE: "C", CLOSE: "Z"}

type Attributes = dict[str, str | float | None]


def render_svg(scene: Scene) -> bytes:
    width, height = scene.size.real, scene.size.imag
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width:g} {height:g}")
    root.set("font-family", FONT_FAMILY)
    if scene.has_fixed_size:
        root.attrib |= dict(zip(("width", "height"), map(str, scene.pixel_size), strict=True))
    _add_element(root, "title").text = scene.title
    if scene.background:
        _add_element(root, "rect", width=width, height=height, fill=scene.background)
    for item in scene.items:
        _add_item(root, item)
    for element in root:
        element.tail = "\n"
    return tostring(root, encoding="unicode").encode() + b"\n"


def _add_item(parent: Element, item: Item) -> None:
    match item:
        case Box():
            _add_box(parent, item)
        case Arrow():
            _add_arrow(parent, item)
        case Text() if isinstance(source := item.line[0].text, MathLabel):
            path = _add_path(parent, create_math_path(item))
            _add_element(path, "title").text = truncate_text(source, 1000)
        case Text():
            _add_text(parent, item)
        case Path():
            _add_path(parent, item)
        case Raster():
            _add_raster(parent, item)


def _add_box(parent: Element, box: Box) -> None:
    group = _add_element(parent, "g", data_name=box.name)
    bounds = _get_bounds_attributes(box.top_left, box.shape.size)
    _add_element(
        group, "rect", **bounds, rx=box.shape.radius, **_get_style(box.style.fill, box.stroke)
    )
    for item in iter_box_content(box):
        _add_item(group, item)


def _add_arrow(parent: Element, arrow: Arrow) -> None:
    group = _add_element(parent, "g", data_tail=arrow.tail, data_head=arrow.head)
    path = f"M{_format_points(arrow.shaft[:1])} C{_format_points(arrow.shaft[1:])}"
    _add_element(group, "path", d=path, **_get_style(None, arrow.stroke))
    if arrow.arrowhead_length:
        points = _format_points(arrow.arrowhead)
        _add_element(group, "polygon", points=points, fill=arrow.stroke.color)


def _add_path(parent: Element, path: Path) -> Element:
    segments = path.outline.format_segments("{:.1f},{:.1f}")
    path_data = "".join(PATH_COMMANDS[code] + " ".join(points) for code, points in segments)
    style = _get_style(path.fill, path.stroke)
    join = "round" if path.stroke else None
    return _add_element(
        parent, "path", data_name=path.name, d=path_data, stroke_linejoin=join, **style
    )


def _add_raster(parent: Element, raster: Raster) -> None:
    png = BytesIO()
    Image.fromarray(raster.pixels).save(png, "PNG")
    _add_element(
        parent,
        "image",
        **_get_bounds_attributes(raster.top_left, raster.size),
        preserveAspectRatio="none",
        style="image-rendering: pixelated",
        href=f"data:image/png;base64,{b64encode(png.getvalue()).decode()}",
    )


def _add_text(parent: Element, text: Text) -> None:
    x, y = text.anchor.real, text.anchor.imag
    rotation = f"rotate({-text.angle:g} {x:.1f} {y:.1f})" if text.angle else None
    element = _add_element(
        parent, "text", x=x, y=y, text_anchor=TEXT_ANCHORS[text.align], transform=rotation
    )
    element.set("xml:space", "preserve")
    previous_shift = 0.0
    for span in text.line:
        _add_element(
            element,
            "tspan",
            **_get_paint_attributes("fill", span.color),
            font_size=span.font_size,
            font_weight="bold" if span.is_bold else None,
            font_style="italic" if span.is_italic else None,
            dy=span.baseline_shift - previous_shift or None,
        ).text = span.text
        previous_shift = span.baseline_shift


def _get_bounds_attributes(corner: complex, size: complex) -> Attributes:
    return {"x": corner.real, "y": corner.imag, "width": size.real, "height": size.imag}


def _get_paint_attributes(name: str, color: str | None) -> Attributes:
    rgb, opacity = split_alpha(color) if color else ("none", 1)
    return {name: rgb, f"{name}_opacity": f"{opacity:.2f}" if opacity < 1 else None}


def _get_style(fill: str | None, stroke: Stroke | None) -> Attributes:
    if stroke is None:
        return _get_paint_attributes("fill", fill)
    return {
        **_get_paint_attributes("fill", fill),
        **_get_paint_attributes("stroke", stroke.color),
        "stroke_width": stroke.width,
        "stroke_dasharray": " ".join(f"{length:.3g}" for length in stroke.dashes) or None,
        "stroke_linecap": "round" if stroke.is_round else None,
    }


def _format_points(points: Points) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)


def _add_element(parent: Element, tag: str, **attributes: str | float | None) -> Element:
    """Append a `tag` element to `parent`, with hyphenated `attributes`; None values are omitted."""
    formatted_attributes = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
        if value is not None
    }
    return SubElement(parent, tag, formatted_attributes)
