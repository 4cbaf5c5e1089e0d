"""The figure that `draw` returns when its options produce several slides."""

from dataclasses import dataclass
from pathlib import Path
from typing import override

from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.decks.writers import DECK_FORMATS, create_deck_writer, load_deck_renderer
from mdpl.figures.figure import Figure
from mdpl.support.errors import OptionError
from mdpl.support.files import PathLike


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FigureDeck(Figure):
    """A figure of several slides, listed in `figures` and saved as a deck or as numbered files."""

    deck: SlideDeck

    @property
    def figures(self) -> list[Figure]:
        return list(self.deck.figures)

    @override
    def render(self, format: str) -> bytes:
        if (name := format.removeprefix(".").lower()) not in DECK_FORMATS:
            raise OptionError(
                f"a `.{name}` file holds 1 slide, got {len(self.figures)} slides",
                hint=f"write numbered files, or one of {', '.join(DECK_FORMATS)}",
            )
        return load_deck_renderer(name)(self.deck)

    @override
    def save(self, path: PathLike) -> None:
        self.write_files(path)

    def write_files(self, path: PathLike) -> list[Path]:
        return create_deck_writer(Path(path), self.formats)(self.deck)

    @override
    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/html": "".join(figure.render("svg").decode() for figure in self.figures)}
