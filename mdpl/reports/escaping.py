"""Escapes user text for Markdown and LaTeX. For HTML and SVG, use `html.escape`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from mdpl.reports.subscripts import SUBSCRIPT_DIGITS
from mdpl.support.errors import replace_control_characters


def _get_greek_name(character: str) -> str:
    name = unicodedata.name(character).split()[-1]
    return name.title() if character.isupper() else name.lower()


MARKDOWN_METACHARACTERS = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])|\A[-+=](?=\s)")

# Only LaTeX kernel commands, so that the output needs no package and works in any font encoding.
LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`'"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    **{character: character for character in "‘’“”–—…°£€§ßæÆøØœŒłŁ¡¿"},
}
LATEX_MATH = {
    **dict(zip("−∞×·±≈≤≥≠′∗←→↑↓", [
        "-", r"\infty", r"\times", r"\cdot", r"\pm", r"\approx", r"\leq", r"\geq", r"\neq", "{}'",
        "*", r"\leftarrow", r"\rightarrow", r"\uparrow", r"\downarrow",
    ], strict=True)),
    **{letter: "\\" + _get_greek_name(letter) for letter in "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"},
    **{digit: f"{{}}_{{{index}}}" for index, digit in enumerate(SUBSCRIPT_DIGITS)},
    **dict(zip("²³▲▼◆●○□◤•⋯⋮↖↗↘↙", [
        "{}^2", "{}^3", r"\bigtriangleup", r"\bigtriangledown", r"\diamond", r"\bullet", r"\circ",
        r"\fbox{\rule{0pt}{0.1em}\,}", r"\triangleleft", r"\cdot", r"\cdots", r"\vdots",
        r"\nwarrow", r"\nearrow", r"\searrow", r"\swarrow",
    ], strict=True)),
    "★": r"\star",
    "ε": r"\varepsilon",
    "λ": r"\lambda",
    "Λ": r"\Lambda",
}  # fmt: skip
LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def escape_markdown(text: str) -> str:
    return MARKDOWN_METACHARACTERS.sub(r"\\\g<0>", replace_control_characters(text))


def escape_latex(text: str) -> str:
    """Escape `text` for LaTeX's text mode."""
    return "".join(
        map(_escape_latex_character, unicodedata.normalize("NFC", replace_control_characters(text)))
    )


def _escape_latex_character(character: str) -> str:
    if character in LATEX_ESCAPES:
        return LATEX_ESCAPES[character]
    if character in LATEX_MATH:
        return rf"\ensuremath{{{LATEX_MATH[character]}}}"
    if character.isascii():
        return character
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in LATEX_ACCENTS:
        return f"\\{LATEX_ACCENTS[accents[0]]}{{{base}}}"
    # pdflatex has no fonts for other scripts, so it prints the code point instead.
    code_point = f"U+{ord(character):04X}"
    return rf"\ifdefined\Umathchar {character}\else\textlangle {code_point}\textrangle\fi{{}}"


def fit_latex_box(content: str, *, is_full_frame: bool = False) -> str:
    """Return `content` as a box, scaled to fit the line width and a Beamer frame's height."""
    return f"\\begingroup\\sbox0{{%\n{content}}}%\n{_format_fitted_box(is_full_frame)}\\endgroup\n"


def fit_latex_frame(chunks: Iterable[str]) -> Iterator[str]:
    """Yield `chunks`, wrapped in LaTeX that scales the content to fit a Beamer frame."""
    yield "\\ifdefined\\frametitle\\setbox0\\vbox\\bgroup\\fi\n"
    yield from chunks
    yield f"\\ifdefined\\frametitle\\egroup\\begingroup\\centering{_format_fitted_box(False)}"
    yield "\\par\\endgroup\\fi\n"


def _format_fitted_box(is_full_frame: bool) -> str:
    """Return LaTeX that typesets box 0, shrunk to fit if graphicx is loaded.

    Unless `is_full_frame`, the box leaves space for a Beamer frame title.
    """
    height = r"\textheight" if is_full_frame else r"0.8\textheight"
    return (
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
        "\n"
        rf"\ifdefined\frametitle\ifdim\dimexpr\ht0+\dp0>{height}"
        rf"\sbox0{{\resizebox*{{!}}{{{height}}}{{\usebox0}}}}\fi\fi"
        "\n\\usebox0"
    )


def build_latex_document(body: str, *packages: str, geometry: str) -> str:
    return build_latex_preamble(*packages, geometry=geometry) + body + LATEX_POSTAMBLE


def build_latex_preamble(*packages: str, geometry: str = "margin=2cm") -> str:
    """Return a preamble that loads `packages`, and is skipped when the file is \\input."""
    package_commands = "".join(rf"\usepackage{{{package}}}" for package in packages)
    return (
        "% Compile this file as it is, \\input it, or copy what is between the blank lines.\n"
        rf"\ifdefined\section\else\documentclass{{article}}\usepackage[{geometry}]{{geometry}}"
        f"{package_commands}\n"
        r"\setlength\parindent{0pt}\def\mdplend{\end{document}}\begin{document}\fi"
        "\n\n"
    )


LATEX_POSTAMBLE = "\n\\csname mdplend\\endcsname\n"
