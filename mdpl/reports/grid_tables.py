"""Tables of a grid model's values and greedy actions, in the layout of the grid."""

from collections.abc import Callable, Iterator

from mdpl.core.annotations import GridMap
from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.reports.document import Cell, Table

ARROWS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
MAX_GRID_ROWS, MAX_GRID_COLUMNS = 40, 25


def build_grid_tables(valuation: Valuation, digits: int) -> Iterator[Table]:
    """Yield the value and action grids of `valuation`, unless the grid is absent or too large."""
    model, grid = valuation.model, valuation.model.annotations.grid
    if grid is None or len(grid.tiles) > MAX_GRID_ROWS or len(grid.tiles[0]) > MAX_GRID_COLUMNS:
        return

    def format_actions(state: int) -> str | None:
        choices = [
            choice for choice in model.tensors.get_choices(state) if valuation.greedy[choice]
        ]
        actions = [action for choice in choices if (action := model.get_action_name(choice))]
        separator = "" if set(actions) <= ARROWS.keys() else " "
        return separator.join(ARROWS.get(action, action) for action in actions) or None

    headers = [""] * len(grid.tiles[0])
    yield Table.from_rows(headers, _build_grid_rows(model, grid, valuation.values.item), digits)
    yield Table.from_rows(headers, _build_grid_rows(model, grid, format_actions))


def _build_grid_rows(
    model: Model, grid: GridMap, get_content: Callable[[int], Cell]
) -> Iterator[list[Cell]]:
    """Yield rows of `get_content(state)`; a None cell becomes the tile character of `grid`."""
    for row_index, tiles in enumerate(grid.tiles):
        states = (
            model.states.find_index(f"cell({row_index}, {column_index})")
            for column_index in range(len(tiles))
        )
        cells = (None if state is None else get_content(state) for state in states)
        yield [tile if cell is None else cell for tile, cell in zip(tiles, cells, strict=True)]
