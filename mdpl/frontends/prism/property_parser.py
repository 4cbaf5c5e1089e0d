"""Parses each property separately, so that an unsupported property invalidates no other."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from lark import Lark, Token, v_args

from mdpl.compiler.ir import Expression, Name
from mdpl.frontends.lark_parsers import create_lark_parser, read_grammar
from mdpl.frontends.prism import syntax
from mdpl.frontends.prism.parser import SyntaxBuilder, create_error, create_name, parse_text
from mdpl.frontends.prism.syntax import Bound, PathFormula
from mdpl.support.errors import ModelError
from mdpl.support.source import SourceFile, Span

STRING = r'"[^"\n]*"'
DEFINITION = re.compile(r"(const|rate|prob|formula|label)\b")
NAME_PREFIX = re.compile(rf"({STRING})\s*:\s*")
# A statement ends at a semicolon. As in PRISM, a property can also end with its line.
STATEMENT_TOKEN = re.compile(rf"{STRING}|[;(\[]|[)\]]([^\S\n]*(?=\n\s*[\"\w]))?")
NESTED_OPERATOR = (
    r"\b([PRT](?:min|max)?)\s*(?:\{[^{}]*\}\s*\w*\s*)?(?:=\s*\?|[<>]=?[^][&|]{1,80}\[)"
)
# What the first group of each pattern is. They are tried only on a property that has an error.
UNSUPPORTED_OPERATORS = {
    r"\b(multi)\s*\(": "several objectives",
    r"\b(quantile)\s*\(": "a quantile",
    r"\b([FGUC]\s*\^?\s*\{\s*\w*)": "a reward bound",
    r"(<<)": "a coalition",
    r"(\|\|)": "a conditional probability",
    r"\b([AE])\s*\[": "a CTL quantifier",
    r"\b((?:S|LRA)(?:min|max)?)\s*(?:=\s*\?|[<>])": "a steady-state probability",
    r"\[\s*(I)\s*=": "an instantaneous reward",
    rf"(?s)^(?:\w+\s*\(\s*\w+\s*,)?+\s*+.+?{NESTED_OPERATOR}": "an operator within an expression",
    r"(?s)\[.*?\b([XWR])\b": "LTL",
    r"(?s)\[\s*+.+?\b([FG])\b": "LTL",
    r"(?s)\[.*?\b[FGU]\b.*?\b(U)\b": "LTL",
}
MAX_SCANNED_LENGTH = 1_000  # of a property, because the patterns take polynomial time
SUPPORTED_HINT = (
    "the supported forms are `P [ F a ]`, `P [ G a ]` and `P [ a U b ]`, with step bounds;"
    " `R` with `F`, `C`, `C<=k` and `S`; and `T` with `F`"
)


@dataclass(frozen=True)
class PropertyText:
    source: SourceFile
    span: Span  # excludes the name
    name: str | None

    @property
    def text(self) -> str:
        return " ".join(_blank_comments(self.source[self.span]).removesuffix(";").split())

    def parse_property(self) -> syntax.Property:
        parser = _get_parser()
        return cast(syntax.Property, parse_text(parser, "property_text", self.source, self.span))

    def find_unsupported_operator(self, is_declared: Callable[[str], bool]) -> ModelError | None:
        """Return an error for an unsupported operator whose name does not satisfy `is_declared`."""
        text = _blank_comments(self.source[self.span][:MAX_SCANNED_LENGTH])
        text = re.sub(STRING, lambda match: "'" * len(match[0]), text)
        for pattern, description in UNSUPPORTED_OPERATORS.items():
            if (match := re.search(pattern, text)) and not is_declared(match[1]):
                span = self.span[0] + match.start(1), self.span[0] + match.end(1)
                message = f"this use of the operator `{match[1]}` is not supported ({description})"
                return create_error(self.source, message, span, SUPPORTED_HINT)
        return None


def split_properties(
    source: SourceFile,
) -> tuple[list[syntax.Constant | syntax.Formula], list[PropertyText]]:
    """Return the parsed definitions of `source`, and its unparsed properties."""
    text, definitions, properties = _blank_comments(source.text), [], []
    for start, stop in _split_statements(text):
        if DEFINITION.match(text, start):
            definitions.append(parse_text(_get_parser(), "definition", source, (start, stop)))
        elif prefix := NAME_PREFIX.match(text, start, stop):
            properties.append(PropertyText(source, (prefix.end(), stop), prefix[1][1:-1]))
        else:
            properties.append(PropertyText(source, (start, stop), None))
    return definitions, properties


def _blank_comments(text: str) -> str:
    return re.sub(rf"({STRING})|//[^\n]*", lambda match: match[1] or " " * len(match[0]), text)


def _split_statements(text: str) -> Iterator[Span]:
    stop_offsets, bracket_depth = [0], 0
    for match in STATEMENT_TOKEN.finditer(text):
        bracket_depth += (match[0][0] in "([") - (match[0][0] in ")]")
        if match[0] == ";" or (match[1] is not None and bracket_depth <= 0):
            stop_offsets.append(match.end())
            bracket_depth = 0
    for start, stop in zip(stop_offsets, [*stop_offsets[1:], len(text)], strict=True):
        if (statement := text[start:stop].lstrip()).strip("; \t\n"):
            yield stop - len(statement), stop


@cache
def _get_parser() -> Lark:
    return create_lark_parser(
        read_grammar("prism") + read_grammar("prism_properties"),
        "prism_properties",
        start=["definition", "property_text"],
        transformer=_PropertyBuilder(),
    )


@v_args(inline=True)
class _PropertyBuilder(SyntaxBuilder):
    """Lark calls the method that has the name of each rule of `prism_properties.lark`."""

    def filter(
        self, name: Token, operator: syntax.Property, states: Expression | None
    ) -> syntax.Property:
        return replace(operator, filter_name=create_name(name), filter_states=states)

    def operator(self, operator: Token, *parts: Any) -> syntax.Property:
        return syntax.Property(create_name(operator), *parts)

    def reward_name(self, token: Token) -> Name:
        return create_name(token)

    def direction(self, keyword: Token) -> str:
        return str(keyword)

    def threshold(self, relation: Token, value: Expression | Token) -> Bound | None:
        return None if isinstance(value, Token) else Bound(str(relation), value)

    def step_bound(self, *items: Any) -> tuple[Bound, ...]:
        if items[0] == "[":
            return Bound(">=", items[1]), Bound("<=", items[3])
        return (Bound(str(items[0]), items[1]),)

    def eventually(self, bounds: tuple[Bound, ...] | None, operand: Expression) -> PathFormula:
        return PathFormula("F", bounds or (), right=operand)

    def globally(self, bounds: tuple[Bound, ...] | None, operand: Expression) -> PathFormula:
        return PathFormula("G", bounds or (), right=operand)

    def until(
        self, left: Expression, bounds: tuple[Bound, ...] | None, right: Expression
    ) -> PathFormula:
        return PathFormula("U", bounds or (), left, right)

    def cumulative(
        self, bounds: tuple[Bound, ...] | None, discount: Expression | None
    ) -> PathFormula:
        return PathFormula("C", bounds or (), discount=discount)

    def discounted(self, discount: Expression) -> PathFormula:
        return PathFormula("C", discount=discount)

    def long_run(self) -> PathFormula:
        return PathFormula("S")
