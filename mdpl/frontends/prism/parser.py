"""Parses a PRISM model into `syntax`, and converts Lark's exceptions into diagnostics."""

import re
from functools import cache
from typing import Any

from lark import Lark, TextSlice, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from mdpl.compiler import ir
from mdpl.compiler.ir import Expression, Name
from mdpl.frontends.lark_parsers import create_lark_parser, read_grammar
from mdpl.frontends.prism import syntax
from mdpl.frontends.prism.precedence import group_operations
from mdpl.support import limits
from mdpl.support.errors import ModelError
from mdpl.support.messages import Text
from mdpl.support.number_parser import parse_number
from mdpl.support.source import SourceFile, Span

UNSUPPORTED_MODEL_TYPES = (
    *("ctmc", "stochastic", "ctmdp", "ma", "pta", "pomdp", "popta"),
    *("smg", "csg", "tptg", "lts", "idtmc", "imdp", "ipomdp"),
)
# Descriptions of what the parser expects, by terminal. The first that applies is reported.
EXPECTED_TOKENS = {
    "NUMBER": "an expression",
    "GLOBAL": "a declaration, such as `const`, `module` or `rewards`",
    "ENDMODULE": "a variable, a command or `endmodule`",
    "NAME": "a name",
    "STRING": "a name in double quotes",
}
SYNTAX_HINT = (
    "a command is `[action] guard -> 0.5 : (x'=1) + 0.5 : (x'=2);`,"
    " and every command and declaration ends with `;`"
)


class _InvalidNumberError(Exception):
    """Raised by the transformer, which has no access to the source. `args` is (message, span)."""


def create_error(
    source: SourceFile, message: Text, span: Span, hint: Text | None = None
) -> ModelError:
    return ModelError(source.create_diagnostic(message, span, hint))


def create_source(text: str, file: str) -> SourceFile:
    return SourceFile(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")), file)


def parse_model(source: SourceFile) -> list[syntax.Declaration]:
    declarations: list[syntax.Declaration] = parse_text(_get_parser(), "model", source)
    return declarations


def parse_expression(source: SourceFile) -> Expression:
    expression: Expression = parse_text(_get_parser(), "expression", source)
    return expression


def parse_text(parser: Lark, rule: str, source: SourceFile, span: Span | None = None) -> Any:
    """Parse the `span` of `source` (default: all of it) as `rule`."""
    span = span or (0, len(source.text))
    try:
        return parser.parse(TextSlice(source.text, *span), rule)
    except _InvalidNumberError as error:
        raise create_error(source, *error.args) from None
    except UnexpectedInput as error:
        raise _create_syntax_error(source, error, rule, span[1]) from None


@cache
def _get_parser() -> Lark:
    return create_lark_parser(
        read_grammar("prism"), "prism", start=["model", "expression"], transformer=SyntaxBuilder()
    )


def _create_syntax_error(
    source: SourceFile, error: UnexpectedInput, rule: str, stop_offset: int
) -> ModelError:
    text, offset = source.text, error.pos_in_stream or 0
    is_at_end = isinstance(error, UnexpectedToken) and not error.token
    match = None if is_at_end else re.compile(r'\w+|"[^"\n]*"|->|[<>!=]=?|\S').match(text, offset)
    terminals = getattr(error, "expected", ())
    terminals = () if "STAR" in terminals else terminals  # after an operand, too much can follow
    expected = next((EXPECTED_TOKENS[name] for name in EXPECTED_TOKENS if name in terminals), None)
    if match is None:
        end_offset = len(text[:stop_offset].rstrip())
        message = "unexpected end of input" + (f", expected {expected}" if expected else "")
        return create_error(source, message, (end_offset, end_offset + 1))
    token, hint = match[0][:40], SYNTAX_HINT if rule == "model" else None
    if len(token) == 1 and not (token.isascii() and token.isprintable()):
        message, hint = (
            f"unexpected character U+{ord(token):04X}",
            "this character is valid only in a comment",
        )
    elif "GLOBAL" in terminals and token in UNSUPPORTED_MODEL_TYPES:
        message, hint = f"the model type `{token}` is not supported", "use `mdp` or `dtmc`"
    elif "GLOBAL" in terminals and token == "system":
        message = "`system ... endsystem` is not supported"
        hint = "remove the block: by default, modules synchronize on all shared actions"
    elif token == "(" and (call := re.search(r"(\w+)\s*$", text[max(offset - 40, 0) : offset])):
        message = f"unexpected `(` after `{call[1]}`"
        hint = "the functions are min, max, floor, ceil, round, pow, mod and log"
    else:
        message = f"expected {expected}, found `{token}`" if expected else f"unexpected `{token}`"
    return create_error(source, message, match.span(), hint)


def get_span(first: Token | Expression, last: Token | Expression | None = None) -> Span:
    """Return the span from the start of `first` to the end of `last` (default: `first`)."""
    last = first if last is None else last
    start = first.start_pos if isinstance(first, Token) else first.span[0]
    stop = last.end_pos if isinstance(last, Token) else last.span[1]
    return start or 0, stop or 0


def create_name(token: Token) -> Name:
    return Name(token.value, get_span(token))


@v_args(inline=True)
class SyntaxBuilder(Transformer[Token, Any]):
    """Lark calls the method that has the name of each rule of `prism.lark`."""

    def model(self, *declarations: syntax.Declaration) -> list[syntax.Declaration]:
        return list(declarations)

    def model_type(self, keyword: Token) -> syntax.ModelType:
        return syntax.ModelType(keyword in ("dtmc", "probabilistic"), get_span(keyword))

    def constant(self, type_name: str, name: Token, value: Expression | None) -> syntax.Constant:
        return syntax.Constant(create_name(name), type_name, value)

    def constant_type(self, *keywords: Token) -> str:
        keyword = str(keywords[-1])
        return {"const": "int", "rate": "double", "prob": "double"}.get(keyword, keyword)

    def formula(self, name: Token, value: Expression) -> syntax.Formula:
        return syntax.Formula(create_name(name), value)

    label = formula

    def initial_states(self, condition: Expression) -> syntax.InitialStates:
        return syntax.InitialStates(condition)

    def global_variable(self, variable: syntax.Variable) -> syntax.Variable:
        return variable

    def variable(
        self, name: Token, type_: tuple[Expression, Expression] | str, value: Expression | None
    ) -> syntax.Variable:
        return syntax.Variable(create_name(name), type_, value)

    def range_type(self, low: Expression, high: Expression) -> tuple[Expression, Expression]:
        return low, high

    def boolean_type(self) -> str:
        return "bool"

    def integer_type(self) -> str:
        return "int"

    def module(self, name: Token, *members: syntax.Variable | syntax.Command) -> syntax.Module:
        variables = [member for member in members if isinstance(member, syntax.Variable)]
        commands = [member for member in members if isinstance(member, syntax.Command)]
        return syntax.Module(create_name(name), variables, commands)

    def renamed_module(
        self, name: Token, base: Token, *renamings: tuple[Name, Name]
    ) -> syntax.RenamedModule:
        return syntax.RenamedModule(create_name(name), create_name(base), list(renamings))

    def renaming(self, old_name: Token, new_name: Token) -> tuple[Name, Name]:
        return create_name(old_name), create_name(new_name)

    def command(
        self, action: Name, guard: Expression, updates: list[syntax.Update]
    ) -> syntax.Command:
        return syntax.Command(action, guard, updates)

    def action(self, open_token: Token, name: Token | None, close_token: Token) -> Name:
        return Name(str(name or ""), get_span(open_token, close_token))

    def updates(self, *updates: syntax.Update) -> list[syntax.Update]:
        return list(updates)

    def certain_update(self, assignments: list[syntax.Assignment]) -> syntax.Update:
        return syntax.Update(None, assignments)

    def update(
        self, probability: Expression, assignments: list[syntax.Assignment]
    ) -> syntax.Update:
        return syntax.Update(probability, assignments)

    def assignments(self, *assignments: syntax.Assignment) -> list[syntax.Assignment]:
        return list(assignments)

    def assignment(self, name: Token, value: Expression) -> syntax.Assignment:
        return syntax.Assignment(create_name(name), value)

    def reward_structure(
        self, name: Token | None, *items: syntax.RewardItem
    ) -> syntax.RewardStructure:
        return syntax.RewardStructure(None if name is None else create_name(name), list(items))

    def reward_item(
        self, action: Name | None, guard: Expression, value: Expression
    ) -> syntax.RewardItem:
        return syntax.RewardItem(action, guard, value)

    def conditional(self, *operands: Expression) -> Expression:
        branches = list(zip(operands[:-1:2], operands[1::2], strict=True))
        return ir.Conditional(branches, operands[-1], get_span(operands[0], operands[-1]))

    def operation(self, *items: Token | Expression) -> Expression:
        return group_operations(items)

    def call(self, function: Token, *arguments: Expression) -> Expression:
        name, span = function.value, get_span(function, arguments[-1])
        if name == "func" and isinstance(arguments[0], Name):  # `func(floor, x)` is `floor(x)`
            name, arguments = arguments[0].name, arguments[1:]
        return ir.Call(name, list(arguments), span)

    def name(self, token: Token) -> Expression:
        return create_name(token)

    def boolean(self, token: Token) -> Expression:
        return ir.Literal(token == "true", get_span(token))

    def number(self, token: Token) -> Expression:
        span = get_span(token)
        if len(token) > limits.MAX_NUMBER_LENGTH:
            limit = limits.MAX_NUMBER_LENGTH
            message = f"the number is longer than {limit:,} characters, got {len(token):,}"
            raise _InvalidNumberError(message, span)
        try:
            return ir.Literal(int(token) if token.isdigit() else parse_number(token), span)
        except ValueError:
            message = f"the number `{token[:30]}` exceeds the range of float64"
            raise _InvalidNumberError(message, span) from None
