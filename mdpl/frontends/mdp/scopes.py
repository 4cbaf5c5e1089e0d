"""Traverses expressions to collect their references, declared symbols and nesting depth."""

import math
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from mdpl.compiler import ir
from mdpl.compiler.ir import Binding, Call, Expression, Function, Name
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.frontends.mdp.statements import Constant
from mdpl.support import limits
from mdpl.support.pluralization import format_count
from mdpl.support.source import Span

# (minimum, maximum) argument count of each built-in.
FUNCTION_ARITIES: dict[str, tuple[int, float]] = {
    **dict.fromkeys(["min", "max", "sum", "prod", "any", "all"], (1, math.inf)),
    **dict.fromkeys(["len", "abs", "floor", "ceil", "sqrt", "exp"], (1, 1)),
    **dict.fromkeys(["sin", "cos", "normal_cdf"], (1, 1)),
    **{"round": (1, 2), "log": (1, 2), "comb": (2, 2), "clamp": (3, 3), "linspace": (3, 3)},
}
_SHARED_DISTRIBUTION_ARITIES = {
    "poisson": (1, 1),
    "binomial": (2, 2),
    "geometric": (1, 1),
    "bernoulli": (1, 1),
}
DISTRIBUTION_ARITIES = _SHARED_DISTRIBUTION_ARITIES | {
    "negative_binomial": (2, 2),
    "hypergeometric": (3, 3),
    "multinomial": (2, 2),
    "interpolate": (2, 2),
}
CONSTANT_DISTRIBUTION_ARITIES = {"normal": (2, 2), "uniform": (2, 2)} | _SHARED_DISTRIBUTION_ARITIES
FOREIGN_FUNCTION_HINTS = {
    "range": "write `a..b`, which includes both bounds",
    "pow": "write `x ** y`",
    "int": "use `floor` or `round`",
    "ln": "`log` is the natural logarithm",
    **dict.fromkeys(["uniform", "random", "randint", "choice"], "write `draw x in DOMAIN`"),
    "exponential": "draws are discrete: `draw x in 0..9 weight ...`",
    "normal": "draws are discrete; `reward ~ normal(0, 1)` and `const x ~ normal(0, 1)` are not",
}
UNDEFINED_NAME_HINTS = {
    "gamma": "`gamma` is not a variable: write `const g = 0.9` and `gamma g`, and use `g`",
    "horizon": "`horizon` is not a variable: write `const steps = 9` and `horizon steps`",
    "inf": "numbers must be finite; to disable an action, add an `if` condition",
}
NESTING_MESSAGE = f"expression nesting depth exceeds {limits.MAX_NESTING_DEPTH}"
MAX_SUGGESTED_VARIABLES = 50
DEFAULT_UNDEFINED_HINT = "define it with `const`, or on an earlier line with `let` or `draw`"


@dataclass(slots=True, eq=False)
class RecoveryUnit:
    """A part of the IR that error recovery invalidates as a whole if it contains an error."""

    has_error: bool = False
    term_count: int = 0
    depth: int = 0
    # Each reference to a constant or function, with its nesting depth.
    references: list[tuple[Name | Call, int]] = field(default_factory=list)
    hint: str | None = None  # used for an unknown name that has no close match


@dataclass(slots=True)
class UnresolvedName:
    """A name that is neither a variable nor a constant, but may be a symbol declared later."""

    name: Name
    unit: RecoveryUnit
    variables: tuple[str, ...]


class ScopeVisitor:
    """Visits expressions in the scope `variables`, recording references in the current `unit`."""

    def __init__(
        self, definitions: Mapping[str, Constant | Function], diagnostics: DiagnosticCollector
    ) -> None:
        self.definitions, self.diagnostics = definitions, diagnostics
        self.variables: dict[str, Span | Binding] = {}
        self.symbols: dict[str, Span] = {}  # the first occurrence of each
        self.reference_counts: Counter[str] = Counter()  # per symbol
        self.membership_symbols: set[str] = set()  # symbols in the `{...}` of an `x in {...}`
        self.unresolved_names: list[UnresolvedName] = []
        self.unit = RecoveryUnit()

    def record_error(self, message: str, span: Span, hint: str | None = None) -> None:
        self.diagnostics.add_diagnostic(message, span, hint)
        self.unit.has_error = True

    def bind_variable(self, name: str, span: Span) -> None:
        """Bind the variable `name` at `span`, and report an error if it is already defined."""
        previous_binding = self.variables.get(name)
        if isinstance(constant := self.definitions.get(name), Constant):
            previous_binding = constant.span
        if isinstance(previous_binding, tuple):
            line_number = self.diagnostics.source.get_line_number(previous_binding)
            hint = f"it is defined on line {line_number}: use another name"
            self.record_error(f"`{name}` is already defined", span, hint)
        self.variables.setdefault(name, span)

    def truncate_scope(self, variable_count: int) -> None:
        """Unbind all variables except the first `variable_count`."""
        while len(self.variables) > variable_count:
            self.variables.popitem()

    def visit_expression(self, expression: Expression | None, depth: int = 1) -> None:
        if expression is None:
            return
        unit = self.unit
        unit.term_count += 1
        unit.depth = max(unit.depth, depth)
        if depth > limits.MAX_NESTING_DEPTH:
            if not unit.has_error:
                hint = "extract subexpressions with `let` or `const`"
                self.record_error(NESTING_MESSAGE, expression.span, hint)
        elif isinstance(expression, Name):
            self.visit_name(expression, depth)
        elif not isinstance(expression, ir.Literal):
            self._visit_children(expression, depth + 1)

    def _visit_children(self, expression: Expression, depth: int) -> None:
        match expression:
            case Call(name) if name not in (ir.NORMAL_REWARD, ir.SLICE, ir.CONCATENATION):
                self.visit_call(expression, depth - 1)
            case ir.RandomConstant():
                self._visit_random_constant(expression, depth)
            case ir.Comprehension():
                self._visit_comprehension(expression, depth)
            case ir.SetLiteral(items):
                self._visit_set_elements(items, depth)
            case ir.TableLiteral(keys, values):
                self._visit_set_elements(keys, depth)
                self.visit_expressions(values, depth)
            case ir.ComparisonChain([_, ir.SetLiteral(items)], ["in" | "not in"]):
                self.membership_symbols.update(x.name for x in items if isinstance(x, Name))
                self.visit_expressions(expression.operands, depth)
            case ir.BooleanChain(
                [ir.ComparisonChain(_, ["==" | "!="]), ir.Literal() as literal, *_]
            ):
                hint = "write each comparison in full, or use a list: `x in [1, 2]`"
                message = "operand of `and` or `or` is a literal, not a comparison"
                self.diagnostics.add_warning(message, literal.span, hint)
                self.visit_expressions(expression.operands, depth)
            case ir.InvalidExpression():
                self.unit.has_error = True
            case _:
                self.visit_expressions(_get_operands(expression), depth)

    def visit_expressions(self, expressions: Sequence[Expression | None], depth: int = 1) -> None:
        for expression in expressions:
            self.visit_expression(expression, depth)

    def visit_name(self, name: Name, depth: int) -> None:
        if (variable := self.variables.get(name.name)) is not None:
            if isinstance(variable, Binding):
                variable.is_used = True
        elif isinstance(self.definitions.get(name.name), Constant):
            self.unit.references.append((name, depth))
        elif name.name in self.definitions:
            hint = f"call it: `{name.name}(...)`"
            self.record_error(f"`{name.name}` is a function", name.span, hint)
        else:
            self.reference_counts[name.name] += 1
            if name.name not in self.symbols:
                variables = tuple(islice(reversed(self.variables), MAX_SUGGESTED_VARIABLES))
                self.unresolved_names.append(UnresolvedName(name, self.unit, variables))

    def visit_call(self, call: Call, depth: int, is_draw: bool = False) -> None:
        self.visit_expressions(call.arguments, depth + 1)
        name, definition = call.name, self.definitions.get(call.name)
        if isinstance(definition, Function):
            self.unit.references.append((call, depth))
            self._check_arity(call, len(definition.parameters), len(definition.parameters))
        elif name in FUNCTION_ARITIES or (name in DISTRIBUTION_ARITIES and is_draw):
            self._check_arity(call, *(FUNCTION_ARITIES.get(name) or DISTRIBUTION_ARITIES[name]))
        elif name in DISTRIBUTION_ARITIES:
            hint = f"sample it in a separate statement first: `draw x ~ {name}(...)`"
            self.record_error(f"`{name}` is a distribution, not a value", call.span, hint)
        elif definition or name in self.variables:
            hint = f"write `{name}[...]` to index it, or `{name} * (...)` to multiply"
            self.record_error(f"`{name}` is not a function", call.span, hint)
        elif self.diagnostics.is_suppressed(name):
            self.unit.has_error = True
        else:
            self._report_unknown_function(call, is_draw)

    def _visit_random_constant(self, constant: ir.RandomConstant, depth: int) -> None:
        self.visit_expressions(constant.shape, depth)
        call, arities = constant.distribution, CONSTANT_DISTRIBUTION_ARITIES
        if constant.is_domain or not isinstance(call, Call):
            self.visit_expression(call, depth)
        elif isinstance(self.definitions.get(call.name), Function):
            self.visit_call(call, depth)
        elif call.name in arities:
            self.visit_expressions(call.arguments, depth)
            self._check_arity(call, *arities[call.name])
        else:
            hint = self.diagnostics.suggest_name(call.name, arities)
            hint = hint or f"the built-in distributions are {', '.join(arities)}"
            self.record_error(f"unknown distribution `{call.name}`", call.span, hint)

    def _report_unknown_function(self, call: Call, is_draw: bool) -> None:
        kind = "distribution" if is_draw else "function"
        built_ins = DISTRIBUTION_ARITIES if is_draw else FUNCTION_ARITIES
        functions = (name for name, item in self.definitions.items() if isinstance(item, Function))
        hint = (
            FOREIGN_FUNCTION_HINTS.get(call.name)
            or self.diagnostics.suggest_name(call.name, [*built_ins, *functions])
            or f"the built-in {kind}s are {', '.join(built_ins)}"
        )
        self.record_error(f"unknown {kind} `{call.name}`", call.span, hint)

    def _check_arity(self, call: Call, min_count: int, max_count: float) -> None:
        if min_count <= (argument_count := len(call.arguments)) <= max_count:
            return
        expected = format_count(min_count, "argument")
        if max_count == math.inf:
            expected = f"at least {expected}"
        elif max_count > min_count:
            expected = f"{min_count} or {max_count} arguments"
        self.record_error(f"`{call.name}` takes {expected}, got {argument_count}", call.span)

    def _visit_set_elements(self, items: list[Expression], depth: int) -> None:
        for item in items:
            if isinstance(item, Name) and self._is_unbound(item.name):
                self.symbols[item.name] = min(item.span, self.symbols.get(item.name, item.span))
            self.visit_expression(item, depth)

    def is_undeclared(self, name: str) -> bool:
        return self._is_unbound(name) and name not in self.symbols

    def _is_unbound(self, name: str) -> bool:
        return name not in self.variables and name not in self.definitions

    def _visit_comprehension(self, comprehension: ir.Comprehension, depth: int) -> None:
        variables, clauses = self.variables, comprehension.clauses
        outer_scope_size = len(variables)
        shadowed_variables = {c.name: variables[c.name] for c in clauses if c.name in variables}
        for clause in clauses:
            depth += 1
            self.visit_expression(clause.domain, depth)
            variables[clause.name] = clause.span
            self.visit_expression(clause.condition, depth)
        self.visit_expression(comprehension.element, depth)
        self.truncate_scope(outer_scope_size)
        variables.update(shadowed_variables)

    def report_unresolved_names(self, states: Container[str] = ()) -> None:
        """Report each unresolved name that is not a symbol, once all expressions are visited."""
        for unresolved_name in self.unresolved_names:
            name, span = unresolved_name.name.name, unresolved_name.name.span
            if name not in self.symbols:
                unresolved_name.unit.has_error = True
                if not self.diagnostics.is_suppressed(name):
                    hint = self._suggest_name(unresolved_name, states)
                    self.diagnostics.add_diagnostic(f"unknown name `{name}`", span, hint)

    def _suggest_name(self, unresolved_name: UnresolvedName, states: Container[str]) -> str:
        name = unresolved_name.name.name
        if name in UNDEFINED_NAME_HINTS:
            return UNDEFINED_NAME_HINTS[name]
        if name.endswith(("²", "³")):
            return "the exponentiation operator is `**`"
        if name in states and not unresolved_name.unit.hint:
            return "a state is not a value; for an enumerated value, declare a symbol in `{...}`"
        candidates = chain(unresolved_name.variables, self.definitions, self.symbols)
        hint = self.diagnostics.suggest_name(name, candidates)
        return hint or unresolved_name.unit.hint or DEFAULT_UNDEFINED_HINT


def _get_operands(expression: Expression) -> Sequence[Expression]:
    match expression:
        case ir.OperatorChain(items) | ir.ListLiteral(items) | ir.ArrayLookup(_, items):
            return items
        case Call(_, arguments):
            return arguments
        case ir.Range(first, second) | ir.Index(first, second):
            return first, second
        case ir.Unary(_, operand):
            return (operand,)
        case ir.Conditional(branches, default):
            return [*chain.from_iterable(branches), default]
    return ()
