"""Splits source text into statements. A newline ends one unless a bracket is open."""

import re
from collections.abc import Iterator

from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.statements import RESERVED_WORDS, STATEMENT_USAGE
from mdpl.support import limits
from mdpl.support.source import Span

ARROW = r"(?:[-−–—]>|[→⟶➔\uf0e0])"
STRING = r""""[^"\n]*"|“[^“”\n]*”|["“”„][^"“”„\n]*["“”]|['‘][^'‘’\n]*['’]"""
# Text whose brackets are not delimiters: a grid row, a tile, a string or a comment.
OPAQUE_TEXT = re.compile(rf'^\s*(?:\|[^|\n]*\||(?i:tile)\s+[^\s"#])|{STRING}|#.*')
BRACKET = re.compile(r"[][(){}]")
CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
BLANK_LINE = re.compile(r"[\s\u200b\u200e\u200f\ufe0f\ufeff]*(#|$)")
# A nonempty line. Group 1 matches if it is certainly neither blank nor has a bracket.
LINE = re.compile(r" *+([-\w])[^][(){}\n]*+(?!.)|.+")

KEYWORDS = "|".join(
    word for word in STATEMENT_USAGE if word.isalpha() and word not in RESERVED_WORDS
)
# A line that can only start a statement. After an unclosed bracket, parsing resumes there.
STATEMENT_START = (
    rf"(?i)\s*({KEYWORDS})\s+(?!({'|'.join(RESERVED_WORDS)})\b)[\w\"“]|[^])}}#]*{ARROW}"
)


def mask_strings_and_comments(text: str) -> str:
    """Return `text` with strings replaced by `_` and comments by spaces, preserving offsets."""
    return OPAQUE_TEXT.sub(lambda match: (" " if match[0][0] == "#" else "_") * len(match[0]), text)


def split_statements(text: str) -> Iterator[Span]:
    """Yield the span of each statement in `text`."""
    start = stop = bracket_depth = 0
    for match in LINE.finditer(text):
        if match[1] and bracket_depth <= 0:
            yield match.span()
        elif not BLANK_LINE.match(line := match[0]):
            if bracket_depth > 0 and re.match(STATEMENT_START, line):
                yield start, stop
                bracket_depth = 0
            if bracket_depth <= 0:
                start, bracket_depth = match.start(), 0
            stop = match.end()
            bracket_depth += _count_open_brackets(line)
            if bracket_depth <= 0:
                yield start, stop
    if bracket_depth > 0:
        yield start, stop


def _count_open_brackets(line: str) -> int:
    """Return the number of opening minus closing brackets in `line`."""
    if not BRACKET.search(line):
        return 0
    brackets = BRACKET.findall(mask_strings_and_comments(line))
    return sum(1 if bracket in CLOSING_BRACKETS else -1 for bracket in brackets)


def find_bracket_error(text: str) -> ParseError | None:
    """Return the first bracket-matching error in the statement `text`, or None."""
    open_brackets: list[re.Match[str]] = []
    for match in BRACKET.finditer(mask_strings_and_comments(text)):
        bracket, span = match[0], match.span()
        if bracket in CLOSING_BRACKETS:
            open_brackets.append(match)
            if len(open_brackets) > limits.MAX_NESTING_DEPTH:
                return ParseError(f"bracket nesting depth exceeds {limits.MAX_NESTING_DEPTH}", span)
        elif not open_brackets:
            return ParseError(f"unmatched `{bracket}`", span)
        elif CLOSING_BRACKETS[opening_bracket := open_brackets.pop()[0]] != bracket:
            hint = f"use `{CLOSING_BRACKETS[opening_bracket]}`"
            return ParseError(f"closing `{bracket}` does not match `{opening_bracket}`", span, hint)
    if not open_brackets:
        return None
    bracket, span = open_brackets[-1][0], open_brackets[-1].span()
    return ParseError(f"unclosed `{bracket}`", span, f"add a `{CLOSING_BRACKETS[bracket]}`")
