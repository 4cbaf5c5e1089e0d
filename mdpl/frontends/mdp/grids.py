"""Collects and validates the statements of a `grid` block."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from mdpl.compiler.ir import Action, Expression, Literal, Pattern, Reward, Target
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.frontends.mdp.nesting import create_misplaced_error, is_action_header, nest_action
from mdpl.frontends.mdp.statements import (
    AttributeStatement,
    GridRow,
    InvalidStatement,
    Statement,
    Tile,
    is_invalid_statement,
    split_sections,
)
from mdpl.support.pluralization import format_count
from mdpl.support.source import Span

WALL, START = "#", "S"
SIGN_CHARACTERS = "+-−–—"


@dataclass
class Grid:
    span: Span
    rows: list[str] = field(default_factory=list)
    row_spans: list[Span] = field(default_factory=list)
    attributes: dict[str, AttributeStatement] = field(default_factory=dict)  # keyed by keyword
    tiles: dict[str, Tile] = field(default_factory=dict)
    actions: dict[str, list[Action]] = field(default_factory=dict)  # keyed by tile character
    referenced_tiles: set[str] = field(default_factory=set)  # letters used as cell aliases
    is_valid: bool = True

    @cached_property
    def tile_counts(self) -> Counter[str]:
        return Counter("".join(self.rows))

    def get_attribute_value(self, keyword: str) -> Expression | None:
        return self.attributes[keyword].values[0] if keyword in self.attributes else None

    def is_state_tile(self, letter: str) -> bool:
        """Return whether `letter` occurs in the grid and its cells are states."""
        is_redirecting = letter in self.tiles and self.tiles[letter].redirect_target
        return letter.isalpha() and letter in self.tile_counts and not is_redirecting

    def find_first_cell(self, character: str) -> tuple[int, int]:
        row = next(row for row, tiles in enumerate(self.rows) if character in tiles)
        return row, self.rows[row].index(character)

    def is_cell_alias(self, letter: str) -> bool:
        return self.is_valid and self.is_state_tile(letter) and self.tile_counts[letter] == 1

    def resolve_alias(self, target: Target | Pattern) -> None:
        """Rewrite `target` in place if it is a cell alias, such as `B` for `cell(0, 3)`."""
        if self.is_cell_alias(target.name) and not target.arguments:
            self.referenced_tiles.add(target.name)
            row, column = self.find_first_cell(target.name)
            target.arguments.extend([Literal(row, target.span), Literal(column, target.span)])
            target.name = "cell"

    def explain_invalid_alias(self, letter: str) -> str | None:
        """Return a hint on why `letter` is not a cell alias, or None if it is not in the grid."""
        if not letter.isalpha() or letter not in self.tile_counts:
            return None
        if not self.is_state_tile(letter):
            return f"tile `{letter}` redirects with `->`, so its cells are not states"
        cell_count = self.tile_counts[letter]
        return f"`{letter}` occurs {cell_count} times in the grid: write `cell(row, col)`"

    def find_tile_span(self, character: str, diagnostics: DiagnosticCollector) -> Span:
        span = self.row_spans[self.find_first_cell(character)[0]]
        start = span[0] + diagnostics.source[span].index(character)
        return start, start + 1


def nest_grid(span: Span, statements: list[Statement], diagnostics: DiagnosticCollector) -> Grid:
    grid = Grid(span)
    initial_error_count = diagnostics.error_count
    preamble, sections = split_sections(statements, _is_section_header)
    _add_section_body(grid, preamble, diagnostics)
    for header, body in sections:
        tile = header if isinstance(header, Tile) else None
        _add_statement(grid, header, diagnostics)
        leading_statements, actions = split_sections(body, is_action_header)
        _add_section_body(grid, leading_statements, diagnostics, tile)
        if actions and tile and not (tile.is_terminal or tile.redirect_target):
            grid.actions[tile.character] = [nest_action(*action, diagnostics) for action in actions]
        elif actions and not isinstance(header, InvalidStatement):
            hint = "a terminal or redirecting tile cannot have actions" if tile else None
            diagnostics.record_error(create_misplaced_error(actions[0][0], hint))
    _check_rows(grid, diagnostics)
    if isinstance(slip := grid.get_attribute_value("slip"), Literal) and not 0 <= slip.value <= 1:
        message = f"`slip` must be a probability in [0, 1], got `{diagnostics.source[slip.span]}`"
        diagnostics.add_diagnostic(message, slip.span, "for 20%, write `0.2`")
    grid.is_valid &= diagnostics.error_count == initial_error_count
    return grid


def _is_section_header(statement: Statement) -> bool:
    is_invalid_header = is_invalid_statement(statement, "|", "tile", "slip", "bump")
    return is_invalid_header or isinstance(statement, GridRow | Tile | AttributeStatement)


def _add_section_body(
    grid: Grid,
    statements: list[Statement],
    diagnostics: DiagnosticCollector,
    tile: Tile | None = None,
) -> None:
    for statement in statements:
        if type(statement) is not Reward:
            _add_statement(grid, statement, diagnostics)
            return
        span, get_location = statement.span, diagnostics.source.get_location
        _add_statement(grid, AttributeStatement("reward", [statement.amount], span), diagnostics)
        if tile and get_location(span).column > get_location(tile.span).column:
            hint = f"to apply it to the tile only, write `tile {tile.character} reward ...`"
            diagnostics.add_warning("this `reward` applies to every move in the grid", span, hint)


def _add_statement(grid: Grid, statement: Statement, diagnostics: DiagnosticCollector) -> None:
    span = statement.span
    match statement:
        case GridRow(tiles):
            grid.rows.append(tiles)
            grid.row_spans.append(span)
        case Tile(character):
            if (first_span := grid.tiles.setdefault(character, statement).span) != span:
                diagnostics.record_duplicate(f"`tile {character}` statement", span, first_span)
        case AttributeStatement("reward" | "slip" | "slip any" | "bump reward" | "bump never"):
            keyword = statement.keyword.removesuffix(" any")
            if (first_span := grid.attributes.setdefault(keyword, statement).span) != span:
                diagnostics.record_duplicate(f"`{keyword}` statement in `grid`", span, first_span)
        case InvalidStatement():
            grid.is_valid = False
        case _:
            hint = "in a grid, `tile` statements define the behavior of cells"
            diagnostics.record_error(create_misplaced_error(statement, hint))


def _check_rows(grid: Grid, diagnostics: DiagnosticCollector) -> None:
    if not set(grid.tile_counts) - {WALL}:
        if grid.is_valid:
            hint = "add rows below it, such as `| S . . G |`"
            diagnostics.add_diagnostic("the grid has no cells", grid.span, hint)
        return
    undeclared_characters = [
        character
        for character in grid.tile_counts
        if (character.isdigit() or character in SIGN_CHARACTERS)
        and not (character in grid.tiles or diagnostics.is_suppressed(character))
    ]
    undeclared_by_line = {
        diagnostics.source.get_line_number(grid.find_tile_span(character, diagnostics)): character
        for character in reversed(undeclared_characters)
    }
    for character in undeclared_by_line.values():
        hint = "each character is a cell, so `+1` is two: write `G`, and add `tile G reward 1`"
        message = f"grid character `{character}` has no `tile` statement"
        diagnostics.add_diagnostic(message, grid.find_tile_span(character, diagnostics), hint)
    if undeclared_characters:
        return  # these characters are the likely cause of any unequal row lengths
    column_count = Counter(map(len, grid.rows)).most_common(1)[0][0]
    for tiles, span in zip(grid.rows, grid.row_spans, strict=True):
        if len(tiles) != column_count:
            hint = "rows must have equal length; spaces are ignored, and an empty cell is `.`"
            message = f"grid row has {format_count(len(tiles), 'cell')}, expected {column_count}"
            diagnostics.add_diagnostic(message, span, hint)


def warn_unused_tiles(grid: Grid, diagnostics: DiagnosticCollector) -> None:
    """Warn about undefined letters in `grid`, and `tile` statements that match no cell."""
    used_tiles = {START, *grid.tiles, *grid.referenced_tiles}
    for letter in grid.tile_counts:
        if letter.isalpha() and letter not in used_tiles:
            message = f"tile `{letter}` is undefined and is treated as an empty cell"
            hint = f"define it, as in `tile {letter} terminal reward 1`, or just `tile {letter}`"
            diagnostics.add_warning(message, grid.find_tile_span(letter, diagnostics), hint)
    for character, tile in grid.tiles.items():
        if character not in grid.tile_counts:
            diagnostics.add_warning(f"tile `{character}` does not occur in the grid", tile.span)
