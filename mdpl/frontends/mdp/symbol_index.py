"""Locates the definition and every occurrence of each name, for editors."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, override

from mdpl.compiler import ir
from mdpl.compiler.traversal import iterate_nodes
from mdpl.frontends.mdp.name_resolution import NameResolver
from mdpl.frontends.mdp.parser import parse_program
from mdpl.frontends.mdp.program_builder import ProgramBuilder
from mdpl.frontends.mdp.scanner import STRING, split_statements
from mdpl.frontends.mdp.scopes import ScopeVisitor
from mdpl.frontends.mdp.statements import Constant
from mdpl.support.source import Span

type SymbolKind = Literal["state", "action", "policy", "constant", "function", "variable", "symbol"]

NAME_TOKEN = re.compile(rf"{STRING}|-?[\w\u0300-\u1dff\u200c\u200d]+")
KEYWORD_TOKEN = re.compile(r"\s*\w*")
DECLARATION_KINDS: dict[type, SymbolKind] = {
    ir.State: "state",
    ir.Action: "action",
    ir.Policy: "policy",
    ir.Function: "function",
    Constant: "constant",
}
BINDING_TYPES = ir.Parameter | ir.ForClause | ir.Let | ir.Draw


class Symbol(NamedTuple):
    kind: SymbolKind
    name: str
    binding_offset: int = 0  # distinguishes variables with the same name


@dataclass
class SymbolIndex:
    """The source spans of the definitions and occurrences of each name in `program`."""

    program: ir.Program
    definitions: dict[Symbol, list[Span]] = field(default_factory=dict)
    occurrences: dict[Span, Symbol] = field(default_factory=dict)  # includes the definitions

    def find_occurrence(self, offset: int) -> Span | None:
        """Return the span of the name that contains `offset` or ends at it, or None."""
        return next((span for span in self.occurrences if span[0] <= offset <= span[1]), None)

    def list_occurrences(self, symbol: Symbol) -> list[Span]:
        return sorted(span for span, item in self.occurrences.items() if item == symbol)


def build_symbol_index(text: str, file: str) -> SymbolIndex:
    """Parse `text` and index its names. Statements with syntax errors are omitted."""
    recorder = _SymbolRecorder()
    program = parse_program(text, file, recorder.create_resolver)
    index, source_text = SymbolIndex(program), program.source.text
    statements = list(split_statements(source_text))
    for symbol, span in recorder.references:
        if (token := NAME_TOKEN.match(source_text, span[0])) and _is_name(token[0], symbol.name):
            index.occurrences[token.span()] = symbol
    for symbol, span in sorted(recorder.declarations):
        statement = statements[bisect_right(statements, (span[0], len(source_text))) - 1]
        keyword = KEYWORD_TOKEN.match(source_text, statement[0])
        assert keyword
        tokens = NAME_TOKEN.finditer(source_text, max(span[0], keyword.end()), statement[1])
        # A name that grid lowering generates, such as `row`, is not in its statement.
        if token := next((item for item in tokens if _is_name(item[0], symbol.name)), None):
            index.definitions.setdefault(symbol, []).append(token.span())
            index.occurrences[token.span()] = symbol
    return index


def _is_name(token: str, name: str) -> bool:
    return name == (token[1:-1] if re.fullmatch(STRING, token) else token)


@dataclass
class _SymbolRecorder:
    """Collects the source spans of the declarations of symbols and the references to them."""

    declarations: set[tuple[Symbol, Span]] = field(default_factory=set)
    references: set[tuple[Symbol, Span]] = field(default_factory=set)

    def create_resolver(self, builder: ProgramBuilder) -> NameResolver:
        program = builder.program
        roots = [program.all_states, program.policies, program.start, builder.terminal_targets]
        roots += [[*builder.definitions.values()], program.gamma, program.horizon]
        nodes = list(iterate_nodes(roots))
        action_targets = {node.action for node in nodes if isinstance(node, ir.PolicyChoice)}
        for node in nodes:
            if isinstance(node, ir.Target | ir.Pattern):
                kind: SymbolKind = "action" if node in action_targets else "state"
                self.references.add((Symbol(kind, node.name), node.span))
            self.declarations.update(_iterate_declarations(node))
        if span := builder.declaration_spans.get("`keep actions` statement"):
            self.declarations.update((Symbol("action", x), span) for x in program.action_names)
        resolver = NameResolver(builder, visits_every_name=True)
        resolver.visitor = _RecordingVisitor(builder, self)
        return resolver


def _iterate_declarations(node: object) -> Iterator[tuple[Symbol, Span]]:
    if isinstance(node, ir.State | ir.Action | ir.Policy | ir.Function | Constant) and node.name:
        yield Symbol(DECLARATION_KINDS[type(node)], node.name), node.span
    if isinstance(node, BINDING_TYPES):
        yield Symbol("variable", node.name, node.span[0]), node.span
    if isinstance(node, ir.Function):
        yield from ((Symbol("variable", name, node.span[0]), node.span) for name in node.parameters)


class _RecordingVisitor(ScopeVisitor):
    """Records the symbol to which each name in an expression resolves."""

    def __init__(self, builder: ProgramBuilder, recorder: _SymbolRecorder) -> None:
        super().__init__(builder.definitions, builder.diagnostics)
        self.recorder = recorder

    @override
    def visit_name(self, name: ir.Name, depth: int) -> None:
        super().visit_name(name, depth)
        if (binding := self.variables.get(name.name)) is not None:
            span = binding.span if isinstance(binding, ir.Binding) else binding
            symbol = Symbol("variable", name.name, span[0])
            self.recorder.declarations.add((symbol, span))
        elif name.name in self.definitions:
            symbol = Symbol(DECLARATION_KINDS[type(self.definitions[name.name])], name.name)
        else:
            symbol = Symbol("symbol", name.name)
            if self.symbols.get(name.name) == name.span:
                self.recorder.declarations.add((symbol, name.span))
        self.recorder.references.add((symbol, name.span))

    @override
    def visit_call(self, call: ir.Call, depth: int, is_draw: bool = False) -> None:
        super().visit_call(call, depth, is_draw)
        if isinstance(self.definitions.get(call.name), ir.Function):
            self.recorder.references.add((Symbol("function", call.name), call.span))
