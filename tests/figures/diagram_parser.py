"""Parses the SVG of a diagram, independently of the code that rendered it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import mdpl

MODEL_NAMES = sorted(path.stem for path in (Path(__file__).parent / "models").glob("*.mdp"))
SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


@cache
def load_test_model(name):
    return mdpl.load(Path(__file__).parent / "models" / f"{name}.mdp")


@dataclass
class Box:
    name: str
    left: float
    top: float
    right: float
    bottom: float
    radius: float
    lines: list
    font_size: float
    style: dict
    is_highlighted: bool
    text_color: str | None  # of the first span

    @property
    def center(self):
        return complex(self.left + self.right, self.top + self.bottom) / 2

    def compute_distance(self, points):
        """Return the distance of `points` from the outline, negative inside."""
        radius = self.radius
        x = np.clip(points.real, self.left + radius, max(self.left + radius, self.right - radius))
        y = np.clip(points.imag, self.top + radius, max(self.top + radius, self.bottom - radius))
        distances = np.abs(points - (x + 1j * y))
        return np.where(distances > 0, distances - radius, -radius - 5)

    def has_overlap(self, other):
        x_overlap = min(self.right, other.right) - max(self.left, other.left)
        y_overlap = min(self.bottom, other.bottom) - max(self.top, other.top)
        return x_overlap > 0.2 and y_overlap > 0.2


@dataclass
class Edge:
    tail: str
    head: str
    points: np.ndarray
    tip: complex | None
    color: str


class ParsedDiagram:
    def __init__(self, figure):
        root = ElementTree.fromstring(figure.render("svg"))
        groups = root.findall(f"{SVG_NAMESPACE}g")
        boxes = [_parse_box(group) for group in groups if "data-name" in group.attrib]
        self.nodes = {box.name: box for box in boxes if box.name not in ("label", "swatch")}
        self.labels = [box for box in boxes if box.name == "label"]
        self.edges = [_parse_edge(group) for group in groups if "data-tail" in group.attrib]
        self.captions = ["".join(text.itertext()) for text in root.findall(f"{SVG_NAMESPACE}text")]

    @property
    def boxes(self):
        return [*self.nodes.values(), *self.labels]

    def find_nodes(self, first_line):
        return [box for box in self.nodes.values() if box.lines[:1] == [first_line]]

    def get_bounds(self):
        return [(box.name, box.left, box.top, box.right, box.bottom) for box in self.boxes]


def _parse_box(group):
    rectangle = group.find(f"{SVG_NAMESPACE}rect").attrib
    x, y, width, height, radius = (
        float(rectangle[key]) for key in ("x", "y", "width", "height", "rx")
    )
    lines = ["".join(text.itertext()) for text in group.findall(f"{SVG_NAMESPACE}text")]
    font_size = max(
        (float(span.get("font-size")) for span in group.iter(f"{SVG_NAMESPACE}tspan")), default=0
    )
    is_highlighted = group.find(f"{SVG_NAMESPACE}g") is not None
    text_color = next((span.get("fill") for span in group.iter(f"{SVG_NAMESPACE}tspan")), None)
    name, bounds = group.get("data-name"), (x, y, x + width, y + height)
    return Box(name, *bounds, radius, lines, font_size, rectangle, is_highlighted, text_color)


def _parse_edge(group):
    path, head = group.find(f"{SVG_NAMESPACE}path"), group.find(f"{SVG_NAMESPACE}polygon")
    start, first_control, second_control, end = _parse_points(
        path.get("d").replace("M", "").replace("C", "")
    )
    t = np.linspace(0, 1, 120)
    points = (
        start * (1 - t) ** 3
        + 3 * first_control * t * (1 - t) ** 2
        + 3 * second_control * t**2 * (1 - t)
        + end * t**3
    )
    tip = None if head is None else _parse_points(head.get("points"))[0]
    return Edge(group.get("data-tail"), group.get("data-head"), points, tip, path.get("stroke"))


def _parse_points(text):
    return [complex(*map(float, pair.split(","))) for pair in text.split()]
