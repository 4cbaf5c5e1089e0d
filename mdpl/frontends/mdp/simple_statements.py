"""A regular-expression fast path for the statements of a file with explicit states.

Regular expressions recognize them about 20 times faster than Lark. They must give exactly the
statement that the grammar gives. Any other text, and any error, is left to the grammar.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

from mdpl.compiler import ir
from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.expression_transformer import negate_expression, parse_rational
from mdpl.frontends.mdp.statements import (
    KEYWORD_ALIASES,
    STATEMENT_USAGE,
    AttributeStatement,
    Statement,
)
from mdpl.support.source import Span

_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*+"
_NAME = rf'{_IDENTIFIER}|"[^"\s][^"\n]*+"|0|[1-9][0-9]{{0,14}}'
_NUMBER = r"[0-9]++(?:\.[0-9]++)?+(?:e-?[0-9]++)?+"
_TERM = rf"-?(?:{_NUMBER}|{_IDENTIFIER})"
_ARITHMETIC = rf"{_TERM}(?:[ \t]*+[-+*/][ \t]*+{_TERM}){{0,8}}"
_KEYWORD = "|".join(  # the most frequent first
    filter(str.isalpha, dict.fromkeys(["action", "state", *STATEMENT_USAGE, *KEYWORD_ALIASES]))
)
_REWARD = rf"(?:[ \t]++(reward|cost)[ \t]++({_ARITHMETIC}))?"
_END = r"[ \t]*+(?:#.*)?"
_TRANSITION = rf"[ \t]*+(->)[ \t]*+({_NAME}){_REWARD}{_END}"

_STATE = re.compile(rf"[ \t]*+(state)[ \t]++({_NAME}){_END}")
_ACTION = re.compile(rf"[ \t]*+(action)[ \t]++({_NAME}){_REWARD}(?:{_END}|(?=[ \t]*+->)(.*))")
_OUTCOME = re.compile(rf"[ \t]*+(?:(?=[0-9])|(?!(?i:{_KEYWORD})\b))({_ARITHMETIC})?{_TRANSITION}")
_STEP = re.compile(rf"[ \t]*+(reward|cost)[ \t]++({_ARITHMETIC}){_END}")
_POSITION = re.compile(rf"[ \t]*+(at)[ \t]++({_ARITHMETIC}),[ \t]++({_ARITHMETIC}){_END}")
_LABEL = re.compile(rf'[ \t]*+(label)[ \t]++("[^"{{}}\n]*+"){_END}')
_TERMINAL = re.compile(rf"[ \t]*+(terminal){_END}")
_DECIMAL = re.compile(r"(-?[0-9]{1,40})\.([0-9]{1,40})")  # always in the float64 range


class SimpleStatementParser:
    def __init__(self, text: str, parse_expression: Callable[[str], ir.Expression]) -> None:
        self._text, self._parse_template = text, lru_cache(maxsize=4096)(parse_expression)

    def parse_statement(self, start: int, stop: int) -> Statement | None:
        """Return the statement from `start` to `stop`, or None if it requires the grammar."""
        try:
            if match := _OUTCOME.fullmatch(self._text, start, stop):
                return self._create_outcome(match)
            if match := _ACTION.fullmatch(self._text, start, stop):
                return self._create_action(match)
            if match := _STATE.fullmatch(self._text, start, stop):
                return ir.State(match[2].strip('"'), [], None, (match.start(1), match.end(2)))
            return self._parse_attribute(start, stop)
        except ParseError:
            return None

    def _parse_attribute(self, start: int, stop: int) -> Statement | None:
        if match := _STEP.fullmatch(self._text, start, stop):
            reward = self._create_expression(match[2], match.span(2), match[1])
            return ir.Reward(reward, (match.start(1), match.end(2)))
        if match := _LABEL.fullmatch(self._text, start, stop):
            return ir.Label([match[2][1:-1]], (match.start(1), match.end(2)))
        if match := _POSITION.fullmatch(self._text, start, stop):
            position = [self._create_expression(match[i], match.span(i)) for i in (2, 3)]
            return AttributeStatement("at", position, (match.start(1), match.end(3)))
        if match := _TERMINAL.fullmatch(self._text, start, stop):
            return AttributeStatement("terminal", [], match.span(1))
        return None

    def _create_action(self, match: re.Match[str]) -> ir.Action | None:
        _, name, keyword, reward_text, transition = match.groups()
        body = ir.Body([], [], [])
        if transition:
            if not (outcome := _OUTCOME.fullmatch(self._text, *match.span(5))):
                return None
            body.outcomes.append(self._create_outcome(outcome))
        if keyword:
            reward = self._create_expression(reward_text, match.span(4), keyword)
            body.steps.append(ir.Reward(reward, reward.span))
        return ir.Action(name.strip('"'), [], None, body, (match.start(1), match.end(2)))

    def _create_outcome(self, match: re.Match[str]) -> ir.Outcome:
        probability, _, name, keyword, reward_text = match.groups()
        target = ir.Target(name.strip('"'), [], match.span(3))
        reward = self._create_expression(reward_text, match.span(5), keyword) if keyword else None
        stop = (reward or target).span[1]
        if not probability:
            return ir.Outcome(None, target, reward, (match.start(2), stop))
        span = match.span(1)
        expression = self._create_expression(probability, span)
        return ir.Outcome(expression, target, reward, (span[0], stop))

    def _create_expression(self, text: str, span: Span, keyword: str = "") -> ir.Expression:
        if (value := _parse_signed_number(text, keyword == "cost")) is not None:
            return ir.Literal(value, span)
        expression = _copy_with_span_offset(self._parse_template(text), span[0])
        return negate_expression(expression, span) if keyword == "cost" else expression


@lru_cache(maxsize=4096)
def _parse_signed_number(text: str, is_negated: bool) -> int | Fraction | None:
    """Return the value of `text` or its negation, if it is one literal in the float64 range."""
    if is_negated:
        text = text[1:] if text.startswith("-") else f"-{text}"
    if match := _DECIMAL.fullmatch(text):
        numerator, denominator = int(match[1] + match[2]), 10 ** len(match[2])
        quotient, remainder = divmod(numerator, denominator)
        return Fraction(numerator, denominator) if remainder else quotient
    digits = text.removeprefix("-")
    if not re.fullmatch(_NUMBER, digits) or (value := parse_rational(digits)) is None:
        return None
    return value if digits == text else -value


def _copy_with_span_offset(node: ir.Expression, offset: int) -> ir.Expression:
    """Copy `node`, which matches `_ARITHMETIC`, with `offset` added to every span."""
    span = node.span[0] + offset, node.span[1] + offset
    match node:
        case ir.ArithmeticChain(operands, operators):
            copies = [_copy_with_span_offset(operand, offset) for operand in operands]
            return ir.ArithmeticChain(copies, operators, span)
        case ir.Unary(operator, operand):
            return ir.Unary(operator, _copy_with_span_offset(operand, offset), span)
        case ir.Name(name):
            return ir.Name(name, span)
    assert isinstance(node, ir.Literal)
    return ir.Literal(node.value, span)
