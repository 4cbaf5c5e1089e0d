"""The PDF writer: one page per slide, bookmarked by its caption."""

from collections.abc import Iterator
from io import BytesIO

from pypdf import PdfWriter

from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.scene.items import Scene
from mdpl.figures.scene.pdf import render_pdf


def render_deck(deck: SlideDeck) -> bytes:
    document, buffer, captions = PdfWriter(), BytesIO(), []

    def generate_scenes() -> Iterator[Scene]:
        for scene in deck.iter_scenes():
            captions.append(scene.caption)
            yield scene

    document.append(BytesIO(render_pdf(generate_scenes())))
    for page_index, caption in enumerate(captions):
        document.add_outline_item(title=caption, page_number=page_index)
    document.add_metadata({"/Title": deck.title})
    document.write(buffer)
    return buffer.getvalue()
