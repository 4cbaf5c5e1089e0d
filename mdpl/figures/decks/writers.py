"""Selects a deck writer by file name.

A deck format is a module in this package that defines `render_deck` and is in `DECK_FORMATS`.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.figure import RENDERERS, validate_format
from mdpl.support.files import open_atomic

DECK_FORMATS = ("pdf", "pptx", "gif", "html", "tex")
SLIDE_NUMBER_PLACEHOLDER = "{}"  # in a file name, requests one file per slide

type DeckWriter = Callable[[SlideDeck], list[Path]]


def load_deck_renderer(format: str) -> Callable[[SlideDeck], bytes]:
    render_deck: Callable[[SlideDeck], bytes] = import_module(f"{__package__}.{format}").render_deck
    return render_deck


def create_deck_writer(path: Path, figure_formats: Sequence[str]) -> DeckWriter:
    """Validate the extension of `path`, and return a function that writes a deck there.

    `figure_formats` are the formats of a single slide, which are written as numbered files.
    """
    is_numbered = SLIDE_NUMBER_PLACEHOLDER in path.name
    formats = figure_formats if is_numbered else dict.fromkeys([*DECK_FORMATS, *figure_formats])
    format = validate_format(path.suffix, formats)
    if format in DECK_FORMATS and not is_numbered:
        render_deck = load_deck_renderer(format)
        return lambda deck: _write_files({path: render_deck(deck)})
    pattern = path.name if is_numbered else f"{path.stem}-{SLIDE_NUMBER_PLACEHOLDER}{path.suffix}"

    def write_numbered_files(deck: SlideDeck) -> list[Path]:
        digit_count = len(str(len(deck.figures)))
        contents = {}
        for number, scene in enumerate(deck.iter_scenes(), 1):
            name = pattern.replace(SLIDE_NUMBER_PLACEHOLDER, f"{number:0{digit_count}}")
            contents[path.with_name(name)] = RENDERERS[format](scene)
        return _write_files(contents)

    return write_numbered_files


def _write_files(contents: dict[Path, bytes]) -> list[Path]:
    """Write the files in `contents` to temporary paths, and rename them if all writes succeed."""
    with ExitStack() as stack:
        for path, content in contents.items():
            with stack.enter_context(open_atomic(path)) as stream:
                stream.write(content)
    return list(contents)
