"""Parses source text into a flat list of statements, recovering after each syntax error."""

from typing import cast

from lark import Token, UnexpectedInput

from mdpl.compiler.ir import Expression, Label, Outcome
from mdpl.frontends.mdp import scanner
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector, ParseError
from mdpl.frontends.mdp.digit_groups import find_digit_group_error
from mdpl.frontends.mdp.labels import parse_label_segments
from mdpl.frontends.mdp.lark_parser import get_lark_parser
from mdpl.frontends.mdp.statements import InvalidStatement, Statement
from mdpl.support import limits
from mdpl.support.source import Span
lazy from mdpl.frontends.mdp.simple_statements import SimpleStatementParser
lazy from mdpl.frontends.mdp.syntax_errors import (
    diagnose_syntax_error,
    extract_declared_names,
    guess_keyword,
)

MIN_FAST_PATH_STATEMENTS = 100  # Lark parses fewer while the fast path compiles its patterns
END_TOKEN = Token("$END", "")


def parse_statements(diagnostics: DiagnosticCollector) -> list[Statement]:
    """Parse `diagnostics.source`. A statement with a syntax error becomes an InvalidStatement."""
    statements: list[Statement] = []
    spans = list(scanner.split_statements(diagnostics.source.text))
    simple_parser = None
    if len(spans) >= MIN_FAST_PATH_STATEMENTS:
        simple_parser = SimpleStatementParser(diagnostics.source.text, parse_expression)
    for span in spans:
        if simple_parser and (statement := simple_parser.parse_statement(*span)):
            statements.append(statement)
            continue
        text = diagnostics.source[span]
        try:
            statements.append(_parse_statement(text, span[0]))
        except ParseError as error:
            diagnostics.record_error(error)
            diagnostics.suppressed_names.update(extract_declared_names(text))
            unindented_span = span[1] - len(text.lstrip()), span[1]
            statements.append(InvalidStatement(guess_keyword(text), unindented_span))
    return statements


def parse_expression(text: str, offset: int = 0, span_override: Span | None = None) -> Expression:
    """Parse the expression `text`, which starts at `offset` in the source.

    For text that is not part of the source, `span_override` is assigned to every node.
    """
    return cast(Expression, _parse_rule(text, offset, "expression", span_override)[0])


def _parse_statement(text: str, offset: int) -> Statement:
    parse_result, (start, stop) = _parse_rule(text, offset, "statement")
    statement = cast(Statement, parse_result)
    if isinstance(statement, Label) and isinstance(string := statement.segments[0], str):
        is_math, string_offset = statement.kind == "math", statement.span[0] + 1
        segments = parse_label_segments(string, string_offset, is_math, parse_expression)
        statement.segments = list(segments)
    statement.span = (start, stop if isinstance(statement, Outcome) else statement.span[1] or stop)
    return statement


def _parse_rule(
    text: str, offset: int, rule: str, span_override: Span | None = None
) -> tuple[object, Span]:
    if len(text) > limits.MAX_NESTING_DEPTH and (error := scanner.find_bracket_error(text)):
        raise error.shift_span(offset)
    parser = get_lark_parser().parse_interactive(text, rule)
    start = stop = -1
    try:
        for token in parser.iter_parse():
            token_offset = offset + (token.start_pos or 0)
            start, stop = (token_offset if start < 0 else start), token_offset + len(token)
            token.start_pos, token.end_pos = span_override or (token_offset, stop)
        parse_result = parser.feed_token(END_TOKEN)
    except UnexpectedInput as error:
        raise diagnose_syntax_error(text, error, rule == "statement").shift_span(offset) from None
    if digit_group_error := find_digit_group_error(text):
        raise digit_group_error.shift_span(offset)
    return parse_result, (start, stop)
