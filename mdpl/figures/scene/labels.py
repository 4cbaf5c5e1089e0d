"""Expands the content of a box, including board and math labels, into drawing primitives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpl.core.labels import EMPTY_CELL, BoardLabel
from mdpl.figures.scene.geometry import Outline
from mdpl.figures.scene.items import Box, Path, Stroke, Text
from mdpl.figures.scene.text import DIGIT_HEIGHT, measure_board_cell
lazy from mdpl.figures.scene.math_outlines import typeset_math

BOARD_LINE_WIDTH = 0.05  # in em


def iter_box_content(box: Box) -> Iterator[Box | Text | Path]:
    """Yield the scene items drawn on top of `box`, from back to front."""
    yield from box.iter_highlights()
    for text in box.iter_texts():
        if isinstance(board := text.line[0].text, BoardLabel):
            yield from _iter_board_items(text, board)
        elif any(span.text.strip() for span in text.line):
            yield text


def create_math_path(text: Text) -> Path:
    """Return the glyph outlines of `text`, whose only span is a `MathLabel`."""
    [span] = text.line
    outline, _ = typeset_math(span.text)
    return Path("math", outline.transform(text.center, span.size), span.color)


def _iter_board_items(text: Text, board: BoardLabel) -> Iterator[Text | Path]:
    [span], rows = text.line, board.rows
    cell = span.size * measure_board_cell(board)
    x = cell.real * (np.arange(len(rows[0]) + 1) - len(rows[0]) / 2)
    y = 1j * cell.imag * (np.arange(len(rows) + 1) - len(rows) / 2)
    lines = text.center + np.concatenate([x[:, None] + y[[0, -1]], y[:, None] + x[[0, -1]]])
    stroke = Stroke(span.color, BOARD_LINE_WIDTH * span.size, is_round=True)
    yield Path("board", Outline.from_polylines(lines), stroke=stroke)
    for row, top in zip(rows, y, strict=False):
        for mark, left in zip(row, x, strict=False):
            baseline = text.center + left + top + cell / 2 + 0.5j * DIGIT_HEIGHT * span.size
            if mark != EMPTY_CELL:
                yield Text(complex(baseline), (replace(span, text=mark, is_bold=True),), "center")
