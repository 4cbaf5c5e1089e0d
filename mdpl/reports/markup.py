"""Renders a report's blocks as terminal text, Markdown, LaTeX or HTML."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from mdpl.core.labels import MathLabel
from mdpl.reports.document import Block, Cell, Heading, Table
from mdpl.reports.escaping import (
    LATEX_POSTAMBLE,
    build_latex_preamble,
    escape_latex,
    escape_markdown,
    fit_latex_box,
    fit_latex_frame,
)
from mdpl.reports.notation import Equation
from mdpl.reports.numbers import format_number, typeset_number
from mdpl.support.errors import measure_display_width, replace_control_characters
lazy from mdpl.reports.math_labels import convert_math_to_latex

MAX_LATEX_PAGE_ROWS = 45
LATEX_WRAP_WIDTH = 40
LATEX_GROUPING_PATTERN, LATEX_COMMAND_PATTERN = (
    re.compile(r"\\ensuremath|[{}]"),
    re.compile(r"\\[a-zA-Z]+"),
)


@dataclass(frozen=True)
class FormattedChunk:
    """One chunk of a table, with every cell formatted and escaped."""

    headers: list[str]
    columns: list[list[str]]
    is_numeric: list[bool]
    is_first: bool

    @property
    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.columns, strict=True)


@dataclass(frozen=True)
class Markup:
    """The escaping functions, templates and block renderers of one output format."""

    escape_text: Callable[[str], str]
    format_numeral: Callable[[str], str]
    heading_template: str
    paragraph_template: str
    line_break: str
    render_table: Callable[[Iterator[FormattedChunk]], Iterator[str]]
    render_equation: Callable[[Equation], str]

    def render_blocks(self, blocks: Iterable[Block]) -> Iterator[str]:
        separator = ""
        for block in blocks:
            yield separator
            if isinstance(block, Table):
                yield from self.render_table(self._format_table(block))
            elif isinstance(block, Equation):
                yield self.render_equation(block)
            elif isinstance(block, Heading):
                yield self.heading_template.format(self.escape_text(block.text))
            else:
                lines = map(self.escape_text, block.split("\n"))
                yield self.paragraph_template.format(self.line_break.join(lines))
            separator = "" if self is TERMINAL and isinstance(block, Heading) else "\n"

    def _format_table(self, table: Table) -> Iterator[FormattedChunk]:
        def format_cell(cell: Cell) -> str:
            if cell is None or isinstance(cell, str):
                return self.escape_text(cell or "")
            return self.format_numeral(format_number(cell, table.digits))

        for index, chunk in enumerate(table.chunks):
            yield FormattedChunk(
                [self.escape_text(header) for header in table.headers],
                [list(map(format_cell, column)) for column in chunk],
                [any(not isinstance(cell, str | None) for cell in column) for column in chunk],
                is_first=index == 0,
            )


def _align_rows(chunk: FormattedChunk) -> Iterator[list[str]]:
    """Yield the header and the rows of `chunk`, padded to the width of each column."""
    widths = [
        max(map(measure_display_width, [header, *column]))
        for header, column in zip(chunk.headers, chunk.columns, strict=True)
    ]
    for row in chain([chunk.headers], chunk.rows):
        yield list(map(_pad_cell, row, widths, chunk.is_numeric, strict=True))


def _pad_cell(text: str, width: int, is_numeric: bool) -> str:
    padding = " " * (width - measure_display_width(text))
    return padding + text if is_numeric else text + padding


def _render_terminal_table(chunks: Iterator[FormattedChunk]) -> Iterator[str]:
    for chunk in chunks:
        header, *rows = ("  ".join(row).rstrip() + "\n" for row in _align_rows(chunk))
        yield (header if chunk.is_first and header.strip() else "") + "".join(rows)


def _render_markdown_table(chunks: Iterator[FormattedChunk]) -> Iterator[str]:
    for chunk in chunks:
        rows = (chunk.headers, ["--:" if is_numeric else "---" for is_numeric in chunk.is_numeric])
        for row in chain(rows if chunk.is_first else (), chunk.rows):
            yield f"| {' | '.join(row)} |\n"


def _format_latex_text(text: str) -> str:
    return convert_math_to_latex(text) if isinstance(text, MathLabel) else escape_latex(text)


def _estimate_latex_width(latex: str) -> int:
    """Return the number of characters that `latex` prints, counting one for each command."""
    return len(LATEX_COMMAND_PATTERN.sub("x", LATEX_GROUPING_PATTERN.sub("", latex)))


def _render_latex_table(chunks: Iterator[FormattedChunk]) -> Iterator[str]:
    for chunk in chunks:
        widths = [max(map(_estimate_latex_width, column), default=0) for column in chunk.columns]
        wide_column_count = sum(width > LATEX_WRAP_WIDTH for width in widths)
        paragraph_column = rf"p{{{0.5 / max(1, wide_column_count):.2f}\linewidth}}"
        column_spec = "".join(
            "r" if is_numeric else paragraph_column if width > LATEX_WRAP_WIDTH else "l"
            for is_numeric, width in zip(chunk.is_numeric, widths, strict=True)
        )
        header, *rows = (" & ".join(row) + " \\\\\n" for row in chain([chunk.headers], chunk.rows))
        # A tabular cannot break across pages, so a long table becomes several.
        rows_per_page = max(1, MAX_LATEX_PAGE_ROWS // (1 + max(widths) // (2 * LATEX_WRAP_WIDTH)))
        for start in range(0, max(1, len(rows)), rows_per_page):
            body = "".join(rows[start : start + rows_per_page])
            table = (
                f"\\begin{{tabular}}{{{column_spec}}}\n\\hline\n{header}\\hline\n{body}\\hline\n"
            )
            yield fit_latex_box(table + "\\end{tabular}") + "\\par\\medskip\n"


def _render_html_table(chunks: Iterator[FormattedChunk]) -> Iterator[str]:
    yield "<table>\n"
    for chunk in chunks:
        styles = [
            f'style="text-align: {"right" if is_numeric else "left"}"'
            for is_numeric in chunk.is_numeric
        ]
        header = [("th", chunk.headers)] if chunk.is_first else []
        for tag, row in chain(header, (("td", row) for row in chunk.rows)):
            cells = (
                f"<{tag} {style}>{cell}</{tag}>" for style, cell in zip(styles, row, strict=True)
            )
            yield f"<tr>{''.join(cells)}</tr>\n"
    yield "</table>\n"


def _escape_html(text: str) -> str:
    # Notebooks would render text between two dollar signs as math.
    return html.escape(replace_control_characters(text)).replace("$", "<span>$</span>")


def _render_text_equation(equation: Equation, indent: str = "  ") -> str:
    separator = f"\n{indent}{' ' * measure_display_width(equation.left.text)} = "
    steps = separator.join(step.text for step in equation.steps)
    return f"{indent}{equation.left.text} = {steps}\n"


def _render_latex_equation(equation: Equation) -> str:
    """Render each step of `equation` in a paragraph column, so that a long sum wraps."""
    steps = " \\\\\n& ".join(rf"$\displaystyle = {step.latex}$" for step in equation.steps)
    return (
        "\\begin{tabular}{@{}r@{\\ }p{0.72\\linewidth}@{}}\n"
        f"${equation.left.latex}$ & {steps}\n\\end{{tabular}}\\par\\medskip\n"
    )


TERMINAL = Markup(
    escape_text=replace_control_characters,
    format_numeral=str,
    heading_template="{}\n",
    paragraph_template="{}\n",
    line_break="\n",
    render_table=_render_terminal_table,
    render_equation=_render_text_equation,
)
MARKDOWN = Markup(
    escape_text=escape_markdown,
    format_numeral=str,
    heading_template="### {}\n",
    paragraph_template="{}\n",
    line_break="  \n",
    render_table=_render_markdown_table,
    render_equation=lambda equation: _render_text_equation(equation, indent="    "),
)
HTML = Markup(
    escape_text=_escape_html,
    format_numeral=typeset_number,
    heading_template="<h3>{}</h3>\n",
    paragraph_template="<p>{}</p>\n",
    line_break="<br>\n",
    render_table=_render_html_table,
    render_equation=lambda equation: f"<pre>{html.escape(_render_text_equation(equation))}</pre>\n",
)
LATEX = Markup(
    escape_text=_format_latex_text,
    format_numeral=lambda text: escape_latex(typeset_number(text)),
    heading_template="\\textbf{{{}}}\\par\n",
    paragraph_template="{}\\par\\medskip\n",
    line_break="\\par\n",
    render_table=_render_latex_table,
    render_equation=_render_latex_equation,
)


def render_latex_document(blocks: Iterable[Block]) -> Iterator[str]:
    body = fit_latex_frame(LATEX.render_blocks(blocks))
    return chain([build_latex_preamble("graphicx")], body, [LATEX_POSTAMBLE])
