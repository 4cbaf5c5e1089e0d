"""Lark callbacks that build IR expressions during parsing, named after their grammar rules."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from lark import Token, Transformer, v_args

from mdpl.compiler import ir
from mdpl.compiler.ir import Expression
from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.statements import RESERVED_WORDS, Statement
from mdpl.support import limits
from mdpl.support.source import Span

ASCII_OPERATORS = str.maketrans(
    dict(zip("−–—×∗·⋅÷⁄", "---****//", strict=True)) | {"≤": "<=", "≥": ">=", "≠": "!="}
)
RESERVED_WORD_HINTS = {"else": "the last case of an action is written `otherwise`"}


class Identifier(NamedTuple):
    text: str
    span: Span


def get_token_span(first_token: Token, last_token: Token | None = None) -> Span:
    return first_token.start_pos or 0, (last_token or first_token).end_pos or 0


@lru_cache(maxsize=4096)
def parse_rational(text: str) -> int | Fraction | None:
    """Return the exact value of the literal `text`, or None if it is outside the float64 range.

    The range is checked first, so a literal such as 1e999999999 is never expanded.
    """
    text = normalize("NFKC", text).translate(ASCII_OPERATORS).lower()
    if "/" in text:  # a Unicode fraction such as ½
        return Fraction(text)
    if len(text) > limits.MAX_NUMBER_LENGTH or math.isinf(float(text)):
        return None
    if float(text) == 0:
        return None if text.partition("e")[0].strip("0._") else 0
    value = Fraction(text)
    return value.numerator if value.denominator == 1 else value


def _split_operator_chain(
    children: Sequence[Expression | str],
) -> tuple[list[Expression], list[str], Span]:
    operands = [child for child in children if not isinstance(child, str)]
    operators = [child.translate(ASCII_OPERATORS) for child in children if isinstance(child, str)]
    return operands, operators, _merge_spans(operands)


def _is_list_expression(node: Expression) -> bool:
    if isinstance(node, ir.Call):
        return node.name in (ir.SLICE, ir.CONCATENATION)
    return isinstance(node, ir.ListLiteral | ir.Comprehension)


def negate_expression(operand: Expression, span: Span) -> Expression:
    if isinstance(operand, ir.Literal):
        return ir.Literal(-operand.value, span)
    return ir.Unary("-", operand, span)


def join_conditions(operator: str, operands: Sequence[Expression], span: Span) -> Expression:
    if len(operands) == 1:
        return operands[0]
    return ir.BooleanChain(list(operands), [operator] * (len(operands) - 1), span)


def _merge_spans(children: Sequence[Expression]) -> Span:
    return children[0].span[0], children[-1].span[1]


def split_delimited(children: Sequence[Expression | Token]) -> tuple[list[Expression], Span]:
    """Return the expressions in `children`, and the span of the two enclosing tokens."""
    items = [child for child in children if not isinstance(child, Token)]
    return items, get_token_span(*(child for child in children if isinstance(child, Token)))


@v_args(inline=True)
class ExpressionTransformer(Transformer[Token, Statement]):
    def expression(self, *children: Expression) -> Expression:
        branches = list(zip(children[1::2], children[:-1:2], strict=True))
        return ir.Conditional(branches, children[-1], _merge_spans(children))

    def disjunction(self, *children: Expression) -> Expression:
        return join_conditions("or", children, _merge_spans(children))

    def conjunction(self, *children: Expression) -> Expression:
        return join_conditions("and", children, _merge_spans(children))

    def comparison(self, *children: Expression | str) -> Expression:
        return ir.ComparisonChain(*_split_operator_chain(children))

    def relation(self, *tokens: Token) -> str:
        return " ".join(tokens).lower()

    def range(self, low: Expression, high: Expression) -> Expression:
        return ir.Range(low, high, _merge_spans([low, high]))

    def sum(self, *children: Expression | str) -> Expression:
        operands, operators, span = _split_operator_chain(children)
        if set(operators) == {"+"} and any(map(_is_list_expression, operands)):
            return ir.Call(ir.CONCATENATION, operands, span)
        return ir.ArithmeticChain(operands, operators, span)

    product = sum

    def power(self, *children: Expression) -> Expression:
        return ir.ArithmeticChain(list(children), ["**"], _merge_spans(children))

    def unary(self, token: Token, operand: Expression) -> Expression:
        operator = token.translate(ASCII_OPERATORS).lower()
        span = get_token_span(token)[0], operand.span[1]
        if operator == "-":
            return negate_expression(operand, span)
        return ir.Unary(operator, operand, span)

    def subscript(self, container: Expression, index: Expression, close_token: Token) -> Expression:
        return ir.Index(container, index, (container.span[0], get_token_span(close_token)[1]))

    def slice(
        self,
        container: Expression,
        low: Expression | None,
        high: Expression | None,
        close_token: Token,
    ) -> Expression:
        span = container.span[0], get_token_span(close_token)[1]
        bounds = low or ir.Literal(0, span), high or ir.Literal(limits.MAX_INTEGER, span)
        return ir.Call(ir.SLICE, [container, *bounds], span)

    def number(self, token: Token) -> ir.Literal:
        if (value := parse_rational(token.value)) is None:
            literal = token.value if len(token) <= 30 else f"{token[:30]}..."
            raise ParseError(
                f"numeric literal `{literal}` exceeds the float64 range or the digit limit",
                get_token_span(token),
                f"the range is 1e-308 to 1e308, with at most {limits.MAX_NUMBER_LENGTH:,} digits",
            )
        return ir.Literal(value, get_token_span(token))

    def boolean(self, token: Token) -> Expression:
        return ir.Literal(token.type == "TRUE", get_token_span(token))

    def variable(self, token: Token) -> Identifier:
        span = get_token_span(token)
        if token.lower() in RESERVED_WORDS:
            raise ParseError(f"`{token}` is a reserved word and cannot be a variable name", span)
        return Identifier(token.value, span)

    def reference(self, token: Token) -> Expression:
        span = get_token_span(token)
        if token.lower() in RESERVED_WORDS:
            hint = RESERVED_WORD_HINTS.get(token.lower())
            raise ParseError(f"expected an expression, found `{token}`", span, hint)
        return ir.Name(token.value, span)

    def call(self, name: Token, *children: Expression | Token) -> Expression:
        return ir.Call(name.value, *split_delimited([name, *children]))

    def bracketed(
        self, open_token: Token, inner_expression: Expression, close_token: Token
    ) -> Expression:
        inner_expression.span = get_token_span(open_token, close_token)
        return inner_expression

    def list_literal(self, *children: Expression | Token) -> Expression:
        return ir.ListLiteral(*split_delimited(children))

    def set_literal(self, *children: Expression | Token) -> Expression:
        return ir.SetLiteral(*split_delimited(children))

    def table_literal(self, *children: Expression | Token) -> Expression:
        items, span = split_delimited(children)
        return ir.TableLiteral(items[::2], items[1::2], span)

    def generator(self, element: Expression, *clauses: ir.ForClause) -> Expression:
        return ir.Comprehension(element, list(clauses), (element.span[0], clauses[-1].span[1]))

    def for_clause(
        self, name: Identifier, domain: Expression, guard: Expression | None
    ) -> ir.ForClause:
        return ir.ForClause(name.text, domain, guard, (name.span[0], (guard or domain).span[1]))
