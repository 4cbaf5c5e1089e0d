"""Times grids, plots, graphs and 30-frame decks, as whole processes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import EXAMPLES, MDPL, MODELS, TableRow, print_table, time_process

FIGURE_ARGUMENTS = {
    "graph of 5 states": [EXAMPLES / "student.mdp"],
    "grid of 12 cells": [EXAMPLES / "four_by_three.mdp"],
    "plot of 101 states": [EXAMPLES / "gambler.mdp"],
    "grid of a million cells": [MODELS / "slippery.mdp", "--set", "n=1000", "--gamma", "0.9"],
}
DECK_METHODS = {
    "student": "value-iteration",
    "small_gridworld": "policy-evaluation",
    "cliff": "q-learning",
    "gambler": "value-iteration",
    "car_rental": "value-iteration",
}
DECK_FORMATS = ("pdf", "pptx", "gif", "html")


def measure_decks(directory: Path) -> Iterator[TableRow]:
    for name, method in DECK_METHODS.items():
        command = [*MDPL, "steps", EXAMPLES / f"{name}.mdp", "--method", method, "--at", "0..29"]
        paths = (directory / f"deck.{format}" for format in DECK_FORMATS)
        yield [name, *(time_process(*command, "-o", path).seconds for path in paths)]


def measure_figures(directory: Path) -> Iterator[TableRow]:
    for name, arguments in FIGURE_ARGUMENTS.items():
        draw_run = time_process(
            *MDPL, "draw", *arguments, "-o", directory / "out.png", repeat_count=2
        )
        yield [name, draw_run.seconds, time_process(*MDPL, "solve", *arguments).seconds]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory)
        print_table("One PNG, in seconds", ["figure", "draw", "solve"], measure_figures(path))
        print_table("30 frames, in seconds", ["model", *DECK_FORMATS], measure_decks(path))
