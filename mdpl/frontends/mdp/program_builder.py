"""Groups statements into top-level blocks and adds their declarations to a Program."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mdpl.compiler import ir
from mdpl.compiler.ir import (
    Body,
    Function,
    InvalidExpression,
    Policy,
    PolicyRule,
    Start,
    State,
    Target,
)
from mdpl.core.annotations import GridMap
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.frontends.mdp.grid_lowering import lower_grid
from mdpl.frontends.mdp.grids import Grid, nest_grid
from mdpl.frontends.mdp.nesting import (
    create_misplaced_error,
    is_action_header,
    mark_terminal,
    nest_body,
    nest_state,
)
from mdpl.frontends.mdp.statements import (
    TOP_LEVEL_USAGE,
    Constant,
    InvalidStatement,
    Setting,
    Statement,
    TerminalStatement,
    split_sections,
)
from mdpl.support.source import Span

BUILT_IN_POLICIES = ("uniform", "optimal")
BLOCK_HEADER_TYPES = {
    State,
    Setting,
    Constant,
    Function,
    TerminalStatement,
    Start,
    Policy,
    ir.Constraint,
}


def is_block_header(statement: Statement) -> bool:
    if type(statement) is InvalidStatement:
        return statement.keyword in (*TOP_LEVEL_USAGE, "constraint")
    return type(statement) in BLOCK_HEADER_TYPES


@dataclass
class ProgramBuilder:
    """Builds a Program with unresolved names, and the tables that name resolution needs."""

    program: ir.Program
    diagnostics: DiagnosticCollector
    definitions: dict[str, Constant | Function] = field(default_factory=dict)
    declaration_spans: dict[str, Span] = field(default_factory=dict)  # keyed by description
    terminal_targets: list[Target] = field(default_factory=list)
    grid: Grid | None = None

    def add_statements(self, statements: list[Statement]) -> None:
        preamble, blocks = split_sections(statements, is_block_header)
        self._report_misplaced_statements(preamble)
        for header, body in blocks:
            self._add_block(header, body)
        for target in self.terminal_targets:
            self._declare_terminal(target)
        states = sorted(self.program.states.values(), key=lambda state: state.span)
        self.program.states = {state.name: state for state in states}

    def _add_block(self, header: Statement, body: list[Statement]) -> None:
        match header:
            case State():
                nest_state(header, body, self.diagnostics)
                self._add_state(header)
            case Start():
                self._add_start(header, body)
            case Policy():
                self._add_policy(header, body)
            case Setting("grid") | InvalidStatement("grid"):
                self._add_grid(header.span, body)
            case InvalidStatement(keyword):
                self._recover_invalid_block(keyword, header.span, body)
            case _:
                self._add_simple_statement(header)
                self._report_misplaced_statements(body, header)

    def _add_simple_statement(self, statement: Statement) -> None:
        match statement:
            case Setting(keyword) if self._register_declaration(
                f"`{keyword}` statement", statement.span
            ):
                setattr(self.program, statement.field, statement.value)
            case Constant(name) | Function(name):
                if self._register_declaration(f"definition of `{name}`", statement.span):
                    self.definitions[name] = statement
            case TerminalStatement(targets):
                self.terminal_targets += targets
            case ir.Constraint():
                self.program.constraints.append(statement)

    def _add_state(self, state: State) -> None:
        if self._register_declaration(f"declaration of state `{state.name}`", state.span):
            self.program.states[state.name] = state
        else:
            self.program.invalid_states.append(state)

    def _add_start(self, start: Start, body: list[Statement]) -> None:
        if start.body.outcomes:
            self._report_misplaced_statements(body, start)
        elif body and not is_action_header(body[0]):
            start.body = nest_body(start.body, body, start.span, self.diagnostics)
        else:
            hint = "write `start STATE` as a top-level statement, outside any `state` block"
            self.diagnostics.add_diagnostic("`start` has no target state", start.span, hint)
            start.body = Body.create_invalid(start.span)
            self._invalidate_last_state()
        if self._register_declaration("`start` statement", start.span):
            self.program.start = start

    def _add_policy(self, policy: Policy, body: list[Statement]) -> None:
        policy.rules = [statement for statement in body if isinstance(statement, PolicyRule)]
        misplaced_statements = [item for item in body if not isinstance(item, PolicyRule)]
        self._report_misplaced_statements(misplaced_statements, policy)
        name, span = policy.name, policy.span
        if name in BUILT_IN_POLICIES:
            hint = "it names a built-in policy: use another name"
            self.diagnostics.add_diagnostic(f"policy name `{name}` is reserved", span, hint)
        elif self._register_declaration(f"declaration of policy `{name}`", span):
            if misplaced_statements:
                policy.rules.append(PolicyRule(None, InvalidExpression(span), [], span))
            self.program.policies.append(policy)

    def _add_grid(self, span: Span, body: list[Statement]) -> None:
        if not self._register_declaration("`grid` statement", span):
            return
        self.grid = grid = nest_grid(span, body, self.diagnostics)
        if not grid.is_valid:
            self.diagnostics.suppressed_names.update(grid.tile_counts)
            self._add_state(State("cell", [], InvalidExpression(span), span))
            self.program.invalid_states.append(lower_grid(replace(grid, rows=["."])))
            return
        self._add_state(lower_grid(grid))
        self.program.grid = GridMap(tuple(grid.rows))

    def _recover_invalid_block(self, keyword: str, span: Span, body: list[Statement]) -> None:
        """Record a `state` or `start` block with an invalid header, to check `body` later."""
        if keyword == "state":
            name = self.diagnostics.source[span].split(maxsplit=1)[-1]
            state = State(name, [], InvalidExpression(span), span)
            nest_state(state, body, self.diagnostics)
            self.program.invalid_states.append(state)
        elif keyword == "start":
            self.program.start = Start(Body.create_invalid(span), span)

    def _declare_terminal(self, target: Target) -> None:
        if self.grid and target.name not in self.program.states:
            self.grid.resolve_alias(target)
        state = self.program.states.get(target.name)
        is_tile = self.grid and self.grid.is_state_tile(target.name)
        if state is None and not (target.arguments or is_tile):
            state = self.program.states[target.name] = State(target.name, [], None, target.span)
        if state and not state.parameters and not target.arguments:
            mark_terminal(state, ir.Literal(True, target.span))
        else:
            self.program.terminal_targets.append(target)

    def _report_misplaced_statements(
        self, statements: Sequence[Statement], header: Statement | None = None
    ) -> None:
        """Report `statements`, which the block of `header` cannot contain, as one error."""
        if not statements:
            return
        self._invalidate_last_state()
        hint = None
        if header and not isinstance(header, Policy):
            line_number = self.diagnostics.source.get_line_number(header.span)
            hint = f"line {line_number} is a top-level statement, which ends the preceding block"
        if not isinstance(statements[0], InvalidStatement):
            self.diagnostics.record_error(create_misplaced_error(statements[0], hint))

    def _invalidate_last_state(self) -> None:
        """Mark the last state's transitions as unknown, since its block may have ended early."""
        state = next(reversed(self.program.states.values()), None)
        if state and not state.actions:
            state.terminal = InvalidExpression(state.span)

    def _register_declaration(self, description: str, span: Span) -> bool:
        """Record `description` at `span`. Report an error and return False if it is a duplicate."""
        if (first_span := self.declaration_spans.setdefault(description, span)) != span:
            self.diagnostics.record_duplicate(description, span, first_span)
        return first_span == span
