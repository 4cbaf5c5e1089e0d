"""The presentation data of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mdpl.linalg.arrays import Indices


@dataclass(frozen=True, eq=False)
class GridMap:
    """The tile map of a grid, whose states are the family `cell(row, col)`."""

    tiles: tuple[str, ...]  # one string per row and one character per cell; # is a wall

    def find_cells(self, letter: str) -> list[str]:
        """Return the names of the cells whose tile is `letter`; empty if it is not a letter."""
        if len(letter) != 1 or not letter.isalpha():
            return []
        rows = ((row, tiles) for row, tiles in enumerate(self.tiles) if letter in tiles)
        return [
            f"cell({row}, {column})"
            for row, tiles in rows
            for column, tile in enumerate(tiles)
            if tile == letter
        ]


@dataclass(frozen=True, eq=False)
class Annotations:
    """A model's title, display labels, positions and grid. They affect no value."""

    title: str | None = None
    display_labels: Mapping[int, str] = field(default_factory=dict)  # by state index
    positions: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # by state index
    grid: GridMap | None = None
    sample_counts: Indices | None = None  # per choice, if the model was estimated from a log
