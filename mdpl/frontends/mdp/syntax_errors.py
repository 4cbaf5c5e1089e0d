"""Converts Lark's exceptions into diagnostics, and infers the intended statement."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from lark import UnexpectedInput, UnexpectedToken

from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.error_patterns import WORD, match_error_pattern
from mdpl.frontends.mdp.scanner import ARROW, find_bracket_error, mask_strings_and_comments
from mdpl.frontends.mdp.statements import (
    CONTEXTUAL_USAGE,
    KEYWORD_ALIASES,
    RESERVED_WORDS,
    STATEMENT_USAGE,
)

USAGE = STATEMENT_USAGE | CONTEXTUAL_USAGE
KEYWORDS_WITH_ARROW = ("action", "when", "otherwise", "tile", "state", "start", "terminal", "in")
CLAUSE_KEYWORDS: tuple[str, ...] = ("reward", "cost", "weight", "take", "terminal")
KEYWORD_SIMILARITY = 0.75  # the least similarity ratio of a misspelling
QUOTES = "\"“'‘"


def diagnose_syntax_error(text: str, error: UnexpectedInput, is_statement: bool) -> ParseError:
    """Return the ParseError for Lark's `error`, with a span relative to `text`."""
    offset = _get_error_offset(text, error)
    if is_statement and (parse_error := _diagnose_misspelled_keyword(text, offset)):
        return parse_error
    if parse_error := match_error_pattern(text, offset) or find_bracket_error(text):
        return parse_error
    if is_statement and (parse_error := _diagnose_first_token(text, offset)):
        return parse_error
    hint = f"the syntax is `{USAGE[guess_keyword(text)]}`" if is_statement else None
    return _diagnose_unexpected_token(text, offset, error, hint)


def guess_keyword(text: str) -> str:
    """Return the keyword within KEYWORD_SIMILARITY of the first word of `text`, or else `->`."""
    first_token = re.match(rf"\s*({WORD}|\|)", text.lower())
    keywords = [*(STATEMENT_USAGE if re.search(ARROW, text) else USAGE), *KEYWORD_ALIASES]
    word = _find_similar_keyword(first_token[1][:20] if first_token else "", keywords) or "->"
    return KEYWORD_ALIASES.get(word, word)


def extract_declared_names(text: str) -> list[str]:
    """Return every name, quoted or not, that the invalid statement `text` may declare."""
    if "{" not in text:  # after an arrow, only a set or table literal declares names
        text = re.split(ARROW, text)[0]
    return [*re.findall(WORD, text), *re.findall(r'[^\s"“”]+', text)]


def _get_error_offset(text: str, error: UnexpectedInput) -> int:
    if isinstance(error, UnexpectedToken) and not error.token:  # end of input
        return len(mask_strings_and_comments(text).rstrip())
    return sum(len(line) + 1 for line in text.split("\n")[: error.line - 1]) + error.column - 1


def _diagnose_misspelled_keyword(text: str, offset: int) -> ParseError | None:
    """Return an error for a misspelled keyword at `offset` or the start of `text`, or None."""
    code, keywords = mask_strings_and_comments(text), CLAUSE_KEYWORDS
    pattern = re.compile(rf"\s*(?<!\w)([^\W\d]\w{{2,12}})\s+(?!{ARROW})[-+−(\w.]")
    match = pattern.match(code, offset)
    if offset == len(code.rstrip()) and not re.search(ARROW, code):
        match, keywords = pattern.match(code), ("reward", "cost")  # `rewrd -3` parses as a sum
    if not match or match[1].lower() in (*STATEMENT_USAGE, *KEYWORD_ALIASES, *keywords):
        return None
    if not (keyword := _find_similar_keyword(match[1].lower(), keywords)):
        return None
    return ParseError(f"unknown keyword `{match[1]}`", match.span(1), f"did you mean `{keyword}`?")


def _find_similar_keyword(word: str, keywords: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word, keywords, 1, KEYWORD_SIMILARITY)), None)


def _diagnose_first_token(text: str, offset: int) -> ParseError | None:
    """Return an error if the first word of `text` is a misused or unknown keyword, or None."""
    first_token = re.match(rf"\s*(?!\d)({WORD})", text)
    if not first_token or first_token[1].lower() in RESERVED_WORDS:
        return None
    word, keyword = first_token[1], guess_keyword(text)
    if word.lower() in (*STATEMENT_USAGE, *KEYWORD_ALIASES):
        if keyword in KEYWORDS_WITH_ARROW or not re.search(ARROW, mask_strings_and_comments(text)):
            return None
        hint = f"if `{word}` is part of a probability, write `({word})`"
        message = f"`{word}` is a keyword at the start of a statement"
        return ParseError(message, first_token.span(1), hint)
    if text[first_token.end() : offset].strip() or word.lower() == keyword:
        return None
    hint = f"if it is an action, write `action {word}`; a comment starts with `#`"
    hint = hint if keyword == "->" else f"did you mean `{keyword}`?"
    return ParseError(f"unknown statement keyword `{word}`", first_token.span(1), hint)


def _diagnose_unexpected_token(
    text: str, offset: int, error: UnexpectedInput, hint: str | None
) -> ParseError:
    expected = _describe_expected_tokens(getattr(error, "expected", set()))
    match = re.match(rf"{ARROW}|[\d.]*\d|{WORD}|[{QUOTES}].*?[\"”'’]|[^\s#]", text[offset:])
    if not match:
        message = "unexpected end of statement" + (f", expected {expected}" if expected else "")
        return ParseError(message, (offset, offset + 1), hint)
    token, span = match[0][:40], (offset, offset + len(match[0]))
    if len(token) == 1 and not (token.isascii() or token.isalpha()):
        hint = f"the character is U+{ord(token):04X} {unicodedata.name(token, '')}".rstrip()
    elif expected == "an expression" and token[0] in QUOTES:
        hint = "only state and action names can be quoted; a symbol is an unquoted identifier"
    message = f"expected {expected}, found `{token}`" if expected else f"unexpected `{token}`"
    return ParseError(message, span, hint)


def _describe_expected_tokens(tokens: set[str]) -> str | None:
    """Return a description of the expected `tokens` for a message, or None if none applies."""
    if "TRUE" in tokens:
        return None if "STATE" in tokens else "an expression"
    if "STRING" in tokens:
        return "a name" if "NUMBER" in tokens else "a quoted string"
    return "`=`" if "EQUAL" in tokens else None
