"""Splits the string of a label into literal text and interpolated expressions."""

import re
from collections.abc import Callable, Iterator

from mdpl.compiler.ir import Expression
from mdpl.frontends.mdp.diagnostics import ParseError

type ExpressionParser = Callable[[str, int], Expression]  # of a text and its offset in the source

TEXT_LABEL_TOKEN, MATH_LABEL_TOKEN = re.compile(r"\{\{?|\}\}"), re.compile(r"(?<!\\)\$\{")
TEXT_LABEL_HINT = "in a label, braces enclose one expression, as in `{n + 1}`, and `{{` is a brace"
MATH_LABEL_HINT = "in a math label, `${...}` encloses one expression, as in `s_{${n + 1}}`"


def parse_label_segments(
    text: str, offset: int, is_math: bool, parse_expression: ExpressionParser
) -> Iterator[str | Expression]:
    """Yield the segments of the label `text`, which starts at `offset` in the source.

    Unless `is_math`, `{{` and the matching `}}` are escapes for literal braces.
    """
    pattern, hint = (
        (MATH_LABEL_TOKEN, MATH_LABEL_HINT) if is_math else (TEXT_LABEL_TOKEN, TEXT_LABEL_HINT)
    )
    closing_indices = _match_braces(text)
    scan_index = literal_depth = 0
    while token := pattern.search(text, scan_index):
        yield text[scan_index : token.start()]
        scan_index, opening_index = token.end(), token.start() + is_math
        if token[0] == "}}":
            yield "}" if literal_depth else "}}"
            literal_depth = max(0, literal_depth - 1)
        elif token[0] == "{{" and not _is_table_lookup(text, opening_index, closing_indices):
            yield "{"
            literal_depth += 1
        elif (closing_index := closing_indices.get(opening_index)) is None:
            span = offset + opening_index, offset + opening_index + 1
            raise ParseError("unclosed `{` in label", span, hint)
        else:
            start = opening_index + 1
            try:
                yield parse_expression(text[start:closing_index], offset + start)
            except ParseError as error:
                raise ParseError(error.message, error.span, error.hint or hint) from None
            scan_index = closing_index + 1
    yield text[scan_index:]


def _match_braces(text: str) -> dict[int, int]:
    """Map the index of each matched opening brace in `text` to that of its closing brace."""
    opening_indices, closing_indices = [], {}
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{":
            opening_indices.append(brace.start())
        elif opening_indices:
            closing_indices[opening_indices.pop()] = brace.start()
    return closing_indices


def _is_table_lookup(text: str, opening_index: int, closing_indices: dict[int, int]) -> bool:
    """Return whether the `{{` at `opening_index` starts an expression such as `{{1: 5}[n]}`."""
    return opening_index in closing_indices and text[closing_indices[opening_index + 1] + 1] != "}"
