"""Renders a scene as DOT. Graphviz keeps the positions unless the `layout` attribute is removed."""

from html import escape

from graphviz import Digraph

from mdpl.figures.scene.items import POINTS_PER_PIXEL, Arrow, Box, Scene, Stroke, Text
from mdpl.figures.scene.text import Line, Span
from mdpl.figures.themes import FONT

NON_NODE_BOXES = ("label", "swatch")


def render_dot(scene: Scene) -> bytes:
    texts = (item for item in scene.items if isinstance(item, Text))
    headings = (_format_lines((text.line,)) for text in texts if text.role in ("title", "subtitle"))
    heading = "".join(f'{markup}<br align="left"/>' for markup in headings)
    graph = Digraph("mdp", node_attr={"fontname": FONT}, edge_attr={"fontname": FONT})
    graph.attr(layout="nop2")
    graph.attr(rankdir="LR", bgcolor=scene.background or "transparent", fontname=FONT, pad="0.3")
    graph.attr(label=f"<{heading} <br/>>", labelloc="t", labeljust="l")
    for item in scene.items:
        if isinstance(item, Box) and item.name not in NON_NODE_BOXES:
            label = f"<{_format_lines(item.lines)}>" if item.lines else ""
            graph.node(item.name, label, **_get_node_attributes(item))
    for item in scene.items:
        if isinstance(item, Arrow):
            graph.edge(item.tail, item.head, **_get_edge_attributes(item))
    source: str = graph.source
    return source.encode()


def _get_node_attributes(box: Box) -> dict[str, str]:
    size_in_inches = box.shape.size * POINTS_PER_PIXEL / 72
    stroke = _get_stroke_attributes(box.stroke or Stroke(box.style.fill))
    return {
        **stroke,
        "shape": "circle" if box.shape.is_circle else "box",
        "style": f"{stroke['style']},filled{',rounded' if box.shape.radius else ''}",
        "fillcolor": box.style.fill,
        "fixedsize": "shape" if box.shape.is_circle else "false",
        "margin": "0",
        "width": f"{size_in_inches.real:.3f}",
        "height": f"{size_in_inches.imag:.3f}",
        "pos": _format_point(box.center),
    }


def _get_edge_attributes(arrow: Arrow) -> dict[str, str]:
    spline = " ".join(map(_format_point, arrow.shaft))
    attributes = _get_stroke_attributes(arrow.stroke) | {"pos": spline, "arrowhead": "none"}
    if arrow.arrowhead_length:
        attributes |= {"pos": f"e,{_format_point(arrow.curve[-1])} {spline}", "arrowhead": "normal"}
    if label := arrow.label:
        table = f'<table border="0" cellpadding="0" bgcolor="{label.style.fill}">'
        cell = f"<tr><td>{_format_lines(label.lines)}</td></tr>"
        attributes |= {"label": f"<{table}{cell}</table>>", "lp": _format_point(label.center)}
    return attributes


def _get_stroke_attributes(stroke: Stroke) -> dict[str, str]:
    return {
        "color": stroke.color,
        "penwidth": f"{stroke.width * POINTS_PER_PIXEL:.2f}",
        "style": "dashed" if stroke.dashes else "solid",
    }


def _format_lines(lines: tuple[Line, ...]) -> str:
    return "<br/>".join("".join(map(_format_span, line)) for line in lines)


def _format_span(span: Span) -> str:
    # Graphviz expands \N to the node name even in an HTML label, and rejects an empty element.
    markup = escape(span.text or " ").replace("\\", "\\\\")
    tags = {"b": span.is_bold, "i": span.is_italic, "sub": span.is_subscript}
    for tag in filter(tags.get, tags):
        markup = f"<{tag}>{markup}</{tag}>"
    font_size = max(1, round(span.size * POINTS_PER_PIXEL))
    return f'<font color="{span.color}" point-size="{font_size}">{markup}</font>'


def _format_point(point: complex) -> str:
    return f"{point.real * POINTS_PER_PIXEL:.1f},{-point.imag * POINTS_PER_PIXEL:.1f}"
