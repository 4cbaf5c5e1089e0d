"""Scores the diagrams of 100 generated models by their crossings, overlaps and text size.

`python -m benchmarks.layout DIRECTORY` also writes the 20 worst diagrams there. The defects are
counted on the drawn scene, independently of the scores that the layout search optimizes.
"""

import sys
import time
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np

import mdpl
from benchmarks.harness import TableRow, print_table
from benchmarks.layout_models import GENERATORS, generate_model
from mdpl.figures.scene.geometry import is_crossing, sample_curves
from mdpl.figures.scene.items import Arrow, Box, Text
from mdpl.figures.scene.text import DEFAULT_FONT_SIZE

MODEL_COUNT, WORST_COUNT = 100, 20
OVERLAP_TOLERANCE = 2  # in pixels


@dataclass(frozen=True)
class DiagramScore:
    seed: int
    kind: str
    figure: mdpl.Figure
    seconds: float  # of CPU time to solve and lay out
    crossing_count: int
    overlap_count: int  # pairs of boxes, and edges through a box other than their own
    font_size: float  # of names, in pixels
    has_omissions: bool

    @property
    def penalty(self) -> float:
        text_penalty = max(0, DEFAULT_FONT_SIZE - self.font_size) / 2
        return self.crossing_count + 3 * self.overlap_count + 3 * self.has_omissions + text_penalty


def count_crossings(arrows: list[Arrow]) -> int:
    lines = [sample_curves(arrow.curve, 24) for arrow in arrows]
    return sum(
        bool(is_crossing(a[:-1, None], a[1:, None], b[:-1], b[1:]).any())
        for a, b in combinations(lines, 2)
    )


def count_overlaps(boxes: list[Box], arrows: list[Arrow]) -> int:
    curves = np.array([sample_curves(arrow.curve, 60) for arrow in arrows])
    outlines = np.array([box.center + box.shape.compute_outline()[::3] for box in boxes])
    overlap_count = 0
    for index, box in enumerate(boxes):
        distances = box.shape.compute_distance(curves - box.center).min(axis=1)
        is_unrelated_edge = [box is not arrow.label and box.name != arrow.tail for arrow in arrows]
        overlap_count += np.sum((distances < -OVERLAP_TOLERANCE) & is_unrelated_edge)
        distances = box.shape.compute_distance(outlines[:index] - box.center).min(axis=1)
        overlap_count += np.sum(distances < -OVERLAP_TOLERANCE)
    return int(overlap_count)


def score_model(seed: int) -> DiagramScore:
    kind, source_text = generate_model(seed)
    model, start_time = mdpl.loads(source_text), time.process_time()
    figure = mdpl.draw(model, view="graph")
    items, seconds = figure.build_scene().items, time.process_time() - start_time
    boxes = [item for item in items if isinstance(item, Box) and item.name != "swatch"]
    arrows = [item for item in items if isinstance(item, Arrow)]
    [subtitle] = (item for item in items if isinstance(item, Text) and item.role == "subtitle")
    return DiagramScore(
        seed,
        kind,
        figure,
        seconds,
        count_crossings(arrows),
        count_overlaps(boxes, arrows),
        DEFAULT_FONT_SIZE * boxes[0].scale,
        "without" in subtitle.line[0].text,
    )


def summarize_scores(name: str, scores: list[DiagramScore]) -> TableRow:
    return [
        name,
        len(scores),
        sum(score.crossing_count for score in scores),
        sum(score.overlap_count for score in scores),
        sum(score.has_omissions for score in scores),
        min(score.font_size for score in scores),
        median(score.font_size for score in scores),
        max(score.seconds for score in scores),
    ]


def main(output_directory: Path | None = None) -> None:
    scores = list(map(score_model, range(MODEL_COUNT)))
    groups = {kind: [score for score in scores if score.kind == kind] for kind in GENERATORS}
    print_table(
        "Diagrams of generated models",
        [
            "structure",
            "models",
            "crossings",
            "overlaps",
            "omit detail",
            "min text",
            "median text",
            "max seconds",
        ],
        (summarize_scores(*item) for item in (groups | {"all": scores}).items()),
    )
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        for score in sorted(scores, key=lambda score: -score.penalty)[:WORST_COUNT]:
            score.figure.save(output_directory / f"{score.kind}_{score.seed}.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
