"""Name resolution and type checking: converts the expressions of one file to terms."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import partial, reduce

from mdpl.compiler import ir
from mdpl.compiler.ir import Expression, Name
from mdpl.frontends.constants import create_unknown_constant_error
from mdpl.frontends.prism import machine, syntax
from mdpl.frontends.prism.parser import create_error, create_source, parse_expression
from mdpl.frontends.prism.terms import Term, TermBuilder
from mdpl.linalg.arrays import Number
from mdpl.support.errors import ModelError, OptionError, UndefinedConstantError, suggest_spelling
from mdpl.support.messages import Option, Text
from mdpl.support.source import SourceFile, Span
lazy from mdpl.frontends.prism import decisions

OPERATORS = {
    "+": machine.ADD,
    "-": machine.SUBTRACT,
    "*": machine.MULTIPLY,
    "/": machine.DIVIDE,
    "^": machine.POWER,
}
BINARY_FUNCTIONS = {"pow": machine.POWER, "log": machine.LOG}
VARIADIC_FUNCTIONS = {"min": machine.MIN, "max": machine.MAX}
ROUNDING_FUNCTIONS = ("floor", "ceil", "round")


class Scope:
    """The symbol table of `source`: constants, formulas, labels and variables.

    Definitions are evaluated on first use, so their order is free. `renaming` applies to the names
    that are looked up in `parent`.
    """

    def __init__(
        self,
        source: SourceFile,
        parent: Scope | None = None,
        renaming: Mapping[str, str] | None = None,
        builder: TermBuilder | None = None,
    ) -> None:
        self.source, self.parent, self.renaming = source, parent, renaming or {}
        self.builder: TermBuilder = parent.builder if parent else builder or TermBuilder()
        self.definitions: dict[str, syntax.Constant | syntax.Formula] = {}
        self._terms: dict[str, Term] = {}
        self._pending_names: set[str] = set()

    def create_error(self, message: Text, span: Span, hint: Text | None = None) -> ModelError:
        return create_error(self.source, message, span, hint)

    def define_name(self, name: Name, definition: syntax.Constant | syntax.Formula | Term) -> None:
        if self.has_name(name.name):
            raise self.create_error(f"`{name.name}` is already declared", name.span)
        if isinstance(definition, Term):
            self._terms[name.name] = definition
        else:
            self.definitions[name.name] = definition

    def has_name(self, name: str) -> bool:
        is_local = name in self.definitions or name in self._terms
        return is_local or (self.parent is not None and self.parent.has_name(name))

    def apply_renaming(self, name: Name) -> str:
        return self.renaming.get(name.name, name.name)

    def iterate_names(self) -> Iterator[str]:
        yield from self.definitions
        yield from self._terms
        yield from self.parent.iterate_names() if self.parent else ()

    def get_constant_names(self) -> list[str]:
        definitions = self.definitions.items()
        return [name for name, item in definitions if isinstance(item, syntax.Constant)]

    def create_renamed_scope(self, renaming: Mapping[str, str]) -> Scope:
        """Return the scope of a renamed module, in which formulas are expanded before renaming."""
        scope = Scope(self.source, self, renaming)
        definitions = self.definitions.items()
        scope.definitions = {n: item for n, item in definitions if isinstance(item, syntax.Formula)}
        return scope

    def set_constants(self, values: Mapping[str, str]) -> None:
        """Assign `values`, which are source text, to the constants that they name."""
        for name, text in values.items():
            source, constant = create_source(text, name), self.definitions.get(name)
            if not isinstance(constant, syntax.Constant):
                raise create_unknown_constant_error(name, self.get_constant_names())
            try:
                term = Scope(source, builder=self.builder).resolve_expression(
                    parse_expression(source)
                )
            except ModelError as error:
                raise OptionError(
                    f"cannot set `{name}` to `{source.text[:60]}`: {error.diagnostics[0].message}",
                    hint="the value must be a number, `true` or `false`",
                ) from None
            self._terms[name] = self._check_constant(term, constant.type, constant.name)

    def resolve_expression(self, expression: Expression, is_boolean: bool | None = None) -> Term:
        """Convert `expression` to a term, checking its type unless `is_boolean` is None."""
        try:
            return self._resolve_typed_term(expression, is_boolean)
        except RecursionError:
            message = "the expression or its formulas exceed the recursion limit"
            raise self.create_error(message, expression.span) from None

    def evaluate_constant(self, expression: Expression, type_name: str) -> Number:
        """Return the value of `expression`, which must be a constant of type `type_name`."""
        return self._check_constant(
            self.resolve_expression(expression), type_name, expression
        ).value

    def find_term(self, name: Name) -> Term | None:
        if name.name in self._terms:
            return self._terms[name.name]
        if definition := self.definitions.get(name.name):
            self._terms[name.name] = self._evaluate_definition(definition)
            return self._terms[name.name]
        return (
            self.parent.find_term(Name(self.apply_renaming(name), name.span))
            if self.parent
            else None
        )

    def _evaluate_definition(self, definition: syntax.Constant | syntax.Formula) -> Term:
        name, span = definition.name.name, definition.name.span
        if definition.value is None:
            names = [n for n in self.get_constant_names() if not self._has_value(n)]
            hint = t"pass {Option('constants')} for {', '.join(f'`{n}`' for n in names[:20])}"
            message = f"the constant `{name}` has no value"
            raise UndefinedConstantError(self.source.create_diagnostic(message, span, hint))
        if name in self._pending_names:
            raise self.create_error(f"`{name}` is defined in terms of itself", span)
        self._pending_names.add(name)
        try:
            if isinstance(definition, syntax.Formula):
                return self._resolve_typed_term(definition.value, definition.is_label or None)
            term = self._resolve_typed_term(definition.value, None)
            return self._check_constant(term, definition.type, definition.name)
        finally:
            self._pending_names.remove(name)

    def _has_value(self, name: str) -> bool:
        return name in self._terms or self.definitions[name].value is not None

    def _check_constant(self, term: Term, type_name: str, expression: Expression) -> Term:
        subject = f"`{self.source[expression.span][:60]}`"
        if not term.is_constant:
            message = f"{subject} must be constant, but it depends on a variable"
            raise self.create_error(message, expression.span)
        if term.is_boolean != (type_name == "bool") or (type_name == "int" and not term.is_integer):
            message = f"{subject} is {format_value(term.value, term.is_boolean)}"
            raise self.create_error(f"{message}, expected type {type_name}", expression.span)
        return term

    def _resolve_typed_term(self, expression: Expression, is_boolean: bool | None) -> Term:
        term = self._create_term(expression)
        if is_boolean not in (None, term.is_boolean):
            type_mismatch = (
                "a number, expected a boolean" if is_boolean else "a boolean, expected a number"
            )
            message = f"`{self.source[expression.span][:60]}` is {type_mismatch}"
            raise self.create_error(message, expression.span)
        return term

    def _create_term(self, expression: Expression) -> Term:
        builder = self.builder
        match expression:
            case Name():
                return self.find_term(expression) or self._reject_name(expression)
            case ir.Literal(value):
                return builder.create_constant(value, isinstance(value, bool))
            case ir.ComparisonChain([left, right], [operator]):
                return self._create_comparison(operator, left, right, expression.span)
            case ir.BooleanChain(operands, [operator, *_]):
                join_terms = (
                    builder.create_conjunction if operator == "&" else builder.create_disjunction
                )
                return join_terms([self._resolve_typed_term(operand, True) for operand in operands])
            case ir.ArithmeticChain([first, *operands], operators):
                term = self._resolve_typed_term(first, False)
                for symbol, operand in zip(operators, operands, strict=True):
                    right_term = self._resolve_typed_term(operand, False)
                    term = builder.create_operation(OPERATORS[symbol], term, right_term)
                return term
            case ir.Unary("!", operand):
                return builder.create_negation(self._resolve_typed_term(operand, True))
            case ir.Unary(_, operand):
                return self._negate_term(self._resolve_typed_term(operand, False))
            case ir.Conditional():
                return self._create_conditional(expression)
        assert isinstance(expression, ir.Call)
        return self._create_call(expression)

    def _reject_name(self, name: Name) -> Term:
        resolved_name = self.apply_renaming(name)
        kind = "label" if resolved_name.startswith('"') else "name"
        hint = suggest_spelling(resolved_name, self.iterate_names())
        raise self.create_error(f"unknown {kind} `{resolved_name}`", name.span, hint)

    def _create_comparison(
        self, operator: str, left_expression: Expression, right_expression: Expression, span: Span
    ) -> Term:
        left = self._resolve_typed_term(
            left_expression, {"=": None, "!=": None, "<=>": True}.get(operator, False)
        )
        right = self._resolve_typed_term(right_expression, left.is_boolean)
        if operator in ("=", "!=", "<=>"):
            term = self._create_decision(span, machine.EQUAL, left, right)
            return self.builder.create_negation(term) if operator == "!=" else term
        opcode = machine.LESS_EQUAL if operator.endswith("=") else machine.LESS
        if operator.startswith(">"):
            left, right = right, left
        return self._create_decision(span, opcode, left, right)

    def _create_decision(self, span: Span, opcode: int, left: Term, right: Term) -> Term:
        """Return `opcode` (a comparison, FLOOR or MODULO) on `left` and `right`, made exact."""
        builder, is_comparison = self.builder, opcode <= machine.LESS_EQUAL
        create_term = builder.create_comparison if is_comparison else builder.create_operation
        term = create_term(opcode, left, right)
        if left.is_decidable and right.is_decidable:
            return term
        try:
            return decisions.correct_decision(builder, term, opcode, left, right)
        except decisions.UndecidedError as error:
            message = f"`{self.source[span][:60]}` cannot be decided exactly: {error}"
            hint = "reduce the variable ranges, or use integer arithmetic in the expression"
            raise self.create_error(message, span, hint) from None

    def _create_conditional(self, conditional: ir.Conditional) -> Term:
        term = self._resolve_typed_term(conditional.default, None)
        for condition, value in reversed(conditional.branches):
            if_true = self._resolve_typed_term(value, term.is_boolean)
            term = self.builder.create_conditional(
                self._resolve_typed_term(condition, True), if_true, term
            )
        return term

    def _create_call(self, call: ir.Call) -> Term:
        name, builder = call.name, self.builder
        arguments = [self._resolve_typed_term(argument, False) for argument in call.arguments]
        if name in VARIADIC_FUNCTIONS and arguments:
            return reduce(partial(builder.create_operation, VARIADIC_FUNCTIONS[name]), arguments)
        if name == "mod" and len(arguments) == 2:
            return self._create_decision(call.span, machine.MODULO, *arguments)
        if name in BINARY_FUNCTIONS and len(arguments) == 2:
            return builder.create_operation(BINARY_FUNCTIONS[name], *arguments)
        if name not in ROUNDING_FUNCTIONS or len(arguments) != 1:
            message = f"unknown function `{name}` with {len(arguments)} arguments"
            raise self.create_error(message, call.span)
        [term] = arguments
        if name == "round":
            half = builder.create_number(Fraction(1, 2))
            term = builder.create_operation(machine.ADD, term, half)
        term = self._negate_term(term) if name == "ceil" else term
        term = self._create_decision(call.span, machine.FLOOR, term, builder.create_number(0))
        return self._negate_term(term) if name == "ceil" else term

    def _negate_term(self, term: Term) -> Term:
        return self.builder.create_operation(machine.SUBTRACT, self.builder.create_number(0), term)


def format_value(value: Number, is_boolean: bool = False) -> str:
    return str(bool(value)).lower() if is_boolean else f"{float(value):z.12g}"


def format_constants(constants: Mapping[str, object]) -> dict[str, str]:
    """Return `constants` as source text. A value may continue PRISM's list form, `N=2,K=3`."""
    texts: dict[str, str] = {}
    for name, value in constants.items():
        text = re.sub(r"\b(True|False)\b", lambda match: match[0].lower(), str(value))
        items = [str(name), *re.split(r",\s*(\w+)\s*=", text)]
        texts.update(zip(items[::2], items[1::2], strict=True))
    return texts
