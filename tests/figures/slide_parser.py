"""Parses the SVG of a grid or a plot into text and polygons, in pixels."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
from PIL import ImageFont

import mdpl

SVG = "{http://www.w3.org/2000/svg}"
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
DIRECTION_NAMES = {(0, -1): "up", (0, 1): "down", (-1, 0): "left", (1, 0): "right"}


def build_grid_model(rows, rules="reward -1\ntile G terminal", header="gamma 1"):
    return mdpl.loads(f"{header}\ngrid\n" + "".join(f"|{row}|\n" for row in rows) + rules)


@cache
def _load_font(is_bold):
    return ImageFont.truetype(FONTS / f"DejaVuSans{'-Bold' * is_bold}.ttf", 200)


@dataclass(frozen=True)
class TextElement:
    text: str
    box: tuple  # left, top, right, bottom
    size: float
    is_bold: bool

    @property
    def center(self):
        return np.add(self.box[:2], self.box[2:]) / 2

    @classmethod
    def from_svg(cls, element):
        text, span = "".join(element.itertext()), element[0]
        size, is_bold = float(span.get("font-size")), span.get("font-weight") == "bold"
        width = _load_font(is_bold).getlength(text) * size / 200
        offset = width * {None: 0, "middle": 0.5, "end": 1}[element.get("text-anchor")]
        x, y = float(element.get("x")), float(element.get("y"))
        if element.get("transform"):
            return cls(text, (x - 0.73 * size, y + offset - width, x, y + offset), size, is_bold)
        return cls(text, (x - offset, y - 0.73 * size, x - offset + width, y), size, is_bold)


class ParsedSlide:
    def __init__(self, figure):
        self.root = ElementTree.fromstring(figure.render("svg"))
        self.text_elements = [
            TextElement.from_svg(element) for element in self.root.iter(f"{SVG}text")
        ]
        self.texts = [element.text for element in self.text_elements]

    def find_shapes(self, kind):
        """Return a list of (polygon, fill) for each group of paths whose name has `kind`."""
        groups = {}
        for path in self.root.iter(f"{SVG}path"):
            if re.fullmatch(rf"{kind}(-\d+)?", name := path.get("data-name", "")):
                groups.setdefault(name, []).extend(_parse_polygons(path))
        return list(groups.values())

    def find_text_inside(self, polygon):
        top_left, bottom_right = polygon.min(axis=0), polygon.max(axis=0)
        return [
            element
            for element in self.text_elements
            if (top_left < element.center).all() and (element.center < bottom_right).all()
        ]

    def read_table(self, kind="heat"):
        """Return the text in each cell of the first board by row, with None for missing cells."""
        cells = [polygon for polygon, _ in self.find_shapes(kind)[0]]
        locate_cell = create_cell_locator(cells)
        row_count, column_count = (
            np.max([locate_cell(cell.mean(axis=0)) for cell in cells], axis=0) + 1
        )
        table = [[None] * column_count for _ in range(row_count)]
        for cell in cells:
            row, column = locate_cell(cell.mean(axis=0))
            table[row][column] = max(
                self.find_text_inside(cell), key=lambda element: element.size
            ).text
        return table

    def read_moves(self, kind="cells"):
        """Return the arrow directions by (row, column) of the first board of `kind` cells."""
        locate_cell = create_cell_locator([polygon for polygon, _ in self.find_shapes(kind)[0]])
        moves = {}
        for arrow, _ in (arrow for group in self.find_shapes("moves") for arrow in group):
            vector = arrow[3] - (arrow[0] + arrow[-1]) / 2  # from its tail to its tip
            heading = tuple((vector / np.hypot(*vector)).round().astype(int).tolist())
            moves.setdefault(locate_cell(arrow.mean(axis=0)), set()).add(
                DIRECTION_NAMES.get(heading, heading)
            )
        return moves

    def find_layout_errors(self):
        """Yield each text element that is clipped or too small, and each overlapping pair."""
        for element in self.text_elements:
            left, top, right, bottom = element.box
            if left < 20 or top < 20 or right > 1900 or bottom > 1060 or element.size < 10.9:
                yield element
        for first_element, second_element in combinations(self.text_elements, 2):
            first_box, second_box = first_element.box, second_element.box
            if (
                first_box[0] < second_box[2]
                and second_box[0] < first_box[2]
                and first_box[1] < second_box[3]
                and second_box[1] < first_box[3]
            ):
                yield first_element, second_element


def create_cell_locator(cells):
    """Return a function from a point to its (row, column) in the board of `cells`."""
    corner, cell_size = (
        np.min([cell.min(axis=0) for cell in cells], axis=0),
        np.ptp(cells[0], axis=0),
    )
    return lambda point: tuple(((point - corner) // cell_size).astype(int).tolist()[::-1])


def _parse_polygons(path):
    fill = path.get("fill")
    for outline in path.get("d").split("M")[1:]:
        coordinates = list(map(float, re.findall(r"-?[\d.]+", outline)))
        yield np.reshape(coordinates, (-1, 2)), None if fill == "none" else fill
