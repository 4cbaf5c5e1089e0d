"""The Beamer writer, which emits a single frame with an overlay per slide."""

from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.scene.tikz import format_geometry, format_picture

HEADER_COMMENT = "% Compile this file as it is, or \\input it inside a Beamer frame.\n"


def render_deck(deck: SlideDeck) -> bytes:
    """Render `deck` as a Beamer frame with an overlay per slide.

    The overlays are defined in a macro, because Beamer scans for the end of a frame before
    expansion.
    """
    overlays = []
    for slide_number, scene in enumerate(deck.iter_scenes(), 1):
        overlays.append(f"\\only<{slide_number}>{{{format_picture(scene).rstrip()}}}%\n")
    geometry = rf"\geometry{{{format_geometry(scene)}}}" if scene.background else ""
    return (
        f"{HEADER_COMMENT}\\def\\mdploverlays{{%\n{''.join(overlays)}}}%\n"
        r"\ifdefined\section\let\mdplbody\mdploverlays\else"
        rf"\documentclass[aspectratio=169]{{beamer}}{geometry}\usepackage{{lmodern,tikz}}"
        "\n"
        r"\setbeamersize{text margin left=0pt, text margin right=0pt}"
        r"\setbeamertemplate{navigation symbols}{}"
        "\n"
        r"\def\mdplbody{\begin{document}\begin{frame}[plain]\centering\mdploverlays\end{frame}"
        r"\end{document}}\fi"
        "\n\\mdplbody\n"
    ).encode()
