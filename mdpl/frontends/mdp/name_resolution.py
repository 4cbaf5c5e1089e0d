"""Resolves the names in every declaration, and checks arities.

An error invalidates only its own expression or target, so independent errors are all reported.
"""

from collections.abc import Callable
from functools import cached_property, partial

from mdpl.compiler import ir
from mdpl.compiler.ir import (
    Expression,
    InvalidExpression,
    Name,
    Parameter,
    Pattern,
    State,
    Step,
    Target,
)
from mdpl.frontends.mdp.dependencies import propagate_dependencies, resolve_definitions
from mdpl.frontends.mdp.expression_transformer import join_conditions
from mdpl.frontends.mdp.nesting import mark_terminal
from mdpl.frontends.mdp.program_builder import ProgramBuilder
from mdpl.frontends.mdp.scopes import RecoveryUnit, ScopeVisitor
from mdpl.frontends.mdp.statements import Constant
from mdpl.support.pluralization import format_count

_LITERAL_TYPES = ir.Literal, type(None)  # of an optional expression
MAX_FAST_PATH_DEPTH = 3  # of an expression that is checked without the visitor


class NameResolver:
    """Resolves the names in `builder.program`, and invalidates the IR nodes that have errors."""

    def __init__(self, builder: ProgramBuilder, visits_every_name: bool = False) -> None:
        self.builder, self.program, self.diagnostics = builder, builder.program, builder.diagnostics
        self.visitor = ScopeVisitor(builder.definitions, builder.diagnostics)
        self.definition_units: dict[str, RecoveryUnit] = {}
        # Unless `visits_every_name`, a further reference to one of these needs no visit.
        self._visited_constants: set[str] = set()
        self._visits_every_name = visits_every_name
        # Each unit is paired with the callback that invalidates its IR node after an error.
        self.units: list[tuple[RecoveryUnit, Callable[[], None]]] = []

    def resolve_names(self) -> None:
        program = self.program
        for definition in self.builder.definitions.values():
            self._resolve_definition(definition)
        for state in program.all_states:
            self._resolve_state(state)
        self._resolve_field(program, "gamma")
        self._resolve_field(program, "horizon")
        for target in program.terminal_targets:
            if not self._is_named_state(target):
                self._resolve_target(target, partial(self._invalidate_terminal, target))
        if program.start:
            self._resolve_body(program.start.body)
        for policy in program.policies:  # last, because patterns need the complete symbol table
            for rule in policy.rules:
                self._resolve_rule(rule)
        for constraint in program.constraints:
            self._resolve_field(constraint, "bound")
        self._bind_stage()
        self.visitor.report_unresolved_names(program.states)
        self._finalize_program()

    def _bind_stage(self) -> None:
        """Bind references to `stage` to the built-in constant, unless the file declares it."""
        visitor = self.visitor
        if "stage" in visitor.symbols:
            return
        for name in (item.name for item in visitor.unresolved_names if item.name.name == "stage"):
            name.name = ir.STAGE
            self.program.constants.setdefault(ir.STAGE, ir.Literal(0, name.span))
        visitor.unresolved_names = [x for x in visitor.unresolved_names if x.name.name != ir.STAGE]

    def _begin_unit(self, invalidate: Callable[[], None]) -> None:
        self.visitor.unit = RecoveryUnit()
        self.units.append((self.visitor.unit, invalidate))

    def _resolve_field(self, node: object, field: str, depth: int = 1) -> None:
        """Resolve the expression `node.<field>`; after an error it becomes InvalidExpression."""
        expression = getattr(node, field)
        if expression is not None and not isinstance(expression, ir.Literal):
            self._begin_unit(partial(setattr, node, field, InvalidExpression(expression.span)))
            self.visitor.visit_expression(expression, depth)
            if not self._visits_every_name:
                references = self.visitor.unit.references
                self._visited_constants.update(x.name for x, _ in references if type(x) is Name)

    def _finalize_program(self) -> None:
        program, symbols = self.program, self.visitor.symbols
        program.symbols = sorted(symbols, key=symbols.__getitem__)
        for name in resolve_definitions(self.definition_units, self.diagnostics):
            definition = self.builder.definitions[name]
            has_error = self.definition_units[name].has_error
            if isinstance(definition, Constant):
                placeholder = InvalidExpression(definition.span)
                program.constants[name] = placeholder if has_error else definition.value
            elif not has_error:
                program.functions[name] = definition
        for unit, invalidate in self.units:
            propagate_dependencies(unit, self.definition_units, self.diagnostics)
            if unit.has_error:
                invalidate()
        for target in program.terminal_targets:
            state = program.states[target.name]
            mark_terminal(state, _build_member_condition(state, target))

    def _resolve_definition(self, definition: Constant | ir.Function) -> None:
        visitor = self.visitor
        visitor.unit = self.definition_units[definition.name] = RecoveryUnit()
        if isinstance(definition, Constant):
            visitor.visit_expression(definition.value)
            return
        visitor.variables = dict.fromkeys(definition.parameters, definition.span)
        if len(visitor.variables) < len(definition.parameters):
            message = f"function `{definition.name}` has a duplicate parameter name"
            visitor.record_error(message, definition.span)
        visitor.visit_expression(definition.body)
        visitor.truncate_scope(0)

    def _invalidate_terminal(self, target: Target) -> None:
        self.program.terminal_targets.remove(target)
        if state := self.program.states.get(target.name):
            state.terminal = InvalidExpression(state.span)

    def _resolve_state(self, state: State) -> None:
        visitor = self.visitor
        self._resolve_header(state)
        self._resolve_steps(state.steps)
        self._resolve_field(state, "terminal")
        self._resolve_field(state, "final_reward")
        self._resolve_field(state, "minimize")
        if state.position:
            self._begin_unit(partial(setattr, state, "position", None))
            visitor.visit_expressions(state.position)
        if state.label:
            self._begin_unit(partial(setattr, state, "label", None))
            visitor.visit_expressions([x for x in state.label.segments if not isinstance(x, str)])
        state_scope_size = len(visitor.variables)
        for action in state.actions:
            if self._is_resolved(action):
                continue
            self._resolve_header(action)
            self._resolve_body(action.body)
            visitor.truncate_scope(state_scope_size)
        visitor.truncate_scope(0)

    def _is_resolved(self, action: ir.Action) -> bool:
        """Return whether `action` has only constants and named states, as in a generated file."""
        body = action.body
        if action.parameters or action.condition or body.cases:
            return False
        for step in body.steps:
            if type(step) is not ir.Reward or not self._is_constant_arithmetic(step.amount):
                return False
        for outcome in body.outcomes:
            if not (
                (
                    type(outcome.probability) in _LITERAL_TYPES
                    or self._is_constant_arithmetic(outcome.probability)
                )
                and (
                    type(outcome.reward) in _LITERAL_TYPES
                    or self._is_constant_arithmetic(outcome.reward)
                )
                and self._is_named_state(outcome.target)
            ):
                return False
        return True

    def _is_constant_arithmetic(self, node: Expression | None, depth: int = 0) -> bool:
        """Return whether `node` is arithmetic on literals and already visited constants."""
        if type(node) is ir.Literal or depth > MAX_FAST_PATH_DEPTH:
            return type(node) is ir.Literal
        if type(node) is Name:
            return node.name in self._visited_constants and not self.visitor.variables
        if type(node) is ir.ArithmeticChain:
            return all(
                self._is_constant_arithmetic(operand, depth + 1) for operand in node.operands
            )
        return type(node) is ir.Unary and self._is_constant_arithmetic(node.operand, depth + 1)

    def _resolve_header(self, family: State | ir.Action) -> None:
        if family.parameters:
            self._begin_unit(partial(_invalidate_family, family))
        for parameter in family.parameters:
            self.visitor.visit_expressions([parameter.length, parameter.domain])
            self.visitor.bind_variable(parameter.name, parameter.span)
        self._resolve_field(family, "condition")

    def _resolve_body(self, body: ir.Body, depth: int = 1) -> None:
        outer_scope_size = len(self.visitor.variables)
        self._resolve_steps(body.steps, depth)
        for outcome in body.outcomes:
            self._resolve_field(outcome, "probability", depth)
            if isinstance(node := outcome.probability, Name):
                self.visitor.unit.hint = f"if it is an action, write `action {node.name} -> ...`"
            if not self._is_named_state(target := outcome.target):
                self._resolve_target(target, partial(setattr, target, "name", ""), depth)
            self._resolve_field(outcome, "reward", depth)
        for case in body.cases:
            self._resolve_field(case, "condition", depth)
            self._resolve_body(case.body, depth + 1)
        self.visitor.truncate_scope(outer_scope_size)

    def _resolve_steps(self, steps: list[Step], depth: int = 1) -> None:
        visitor = self.visitor
        for index, step in enumerate(steps):
            if isinstance(step, ir.Reward):
                self._resolve_field(step, "amount", depth)
                continue
            placeholder = ir.Let(step.name, InvalidExpression(step.span), step.span)
            self._begin_unit(partial(steps.__setitem__, index, placeholder))
            match step:
                case ir.DistributionDraw(_, ir.Call() as call):
                    visitor.visit_call(call, depth, is_draw=True)
                case ir.Let(_, value) | ir.DistributionDraw(_, value) | ir.DomainDraw(_, value):
                    visitor.visit_expression(value, depth)
            visitor.bind_variable(step.name, step.span)
            if isinstance(step, ir.DomainDraw):
                visitor.visit_expressions([step.condition, step.weight], depth)

    def _resolve_target(
        self, target: Target, invalidate: Callable[[], None], depth: int = 1
    ) -> None:
        self._begin_unit(invalidate)
        self.visitor.visit_expressions(target.arguments, depth)
        self._resolve_state_name(target)

    def _is_named_state(self, target: Target) -> bool:
        """Return whether `target` is a valid state without parameters, which needs no checks."""
        state = self.program.states.get(target.name)
        return state is not None and not (target.arguments or state.parameters or state.condition)

    def _resolve_state_name(self, target: Target | Pattern) -> None:
        states, grid = self.program.states, self.builder.grid
        if grid and target.name not in states:
            grid.resolve_alias(target)
        if (state := states.get(target.name)) is None:
            self.visitor.unit.has_error = True
            if not self.diagnostics.is_suppressed(target.name):
                hint = self._suggest_state(target)
                self.visitor.record_error(f"unknown state `{target.name}`", target.span, hint)
        elif isinstance(state.condition, InvalidExpression):
            self.visitor.unit.has_error = True
        elif len(target.arguments) != len(state.parameters):
            self._report_arity_mismatch(target, state.parameters)

    def _suggest_state(self, target: Target | Pattern) -> str:
        name, grid = target.name, self.builder.grid
        if name in self.visitor.symbols or name in self.visitor.variables or name.isdigit():
            families = [state.name for state in self.program.states.values() if state.parameters]
            if families:
                return f"a family member requires the family name, as in `{families[0]}({name})`"
        keywords = "`state` or `terminal`" if isinstance(target, Target) else "`state`"
        return (
            (grid and grid.explain_invalid_alias(name))
            or self.diagnostics.suggest_name(name, self.program.states)
            or f"declare it with {keywords}"
        )

    def _report_arity_mismatch(self, target: Target | Pattern, parameters: list[Parameter]) -> None:
        expected = format_count(len(parameters), "argument")
        names = ["*" if isinstance(target, Pattern) else parameter.name for parameter in parameters]
        hint = f"write `{target.name}({', '.join(names)})`" if names else None
        message = f"`{target.name}` takes {expected}, got {len(target.arguments)}"
        self.visitor.record_error(message, target.span, hint)

    def _invalidate_rule(self, rule: ir.PolicyRule) -> None:
        """Replace the pattern and condition of `rule` by wildcards, to avoid cascading errors."""
        if rule.pattern and rule.pattern.name in self.program.states:
            rule.pattern.arguments = []
        else:
            rule.pattern = None
        rule.condition = None
        rule.choices = [ir.PolicyChoice(None, InvalidExpression(rule.span), rule.span)]

    def _resolve_rule(self, rule: ir.PolicyRule) -> None:
        self._begin_unit(partial(self._invalidate_rule, rule))
        if rule.pattern:
            self._resolve_pattern(rule.pattern)
        self.visitor.visit_expression(rule.condition)
        for choice in rule.choices:
            self.visitor.visit_expression(choice.probability)
            if choice.action:
                self.visitor.visit_expressions(choice.action.arguments)
                self._resolve_action_name(choice.action)
        self.visitor.truncate_scope(0)

    def _resolve_pattern(self, pattern: Pattern) -> None:
        visitor, expressions = self.visitor, list[Expression | None]()
        for index, argument in enumerate(pattern.arguments):
            if isinstance(argument, Name) and visitor.is_undeclared(argument.name):
                binding = ir.Binding(argument.name, False, argument.span)
                pattern.arguments[index] = visitor.variables[argument.name] = binding
            elif not isinstance(argument, ir.Binding):
                expressions.append(argument)
        visitor.visit_expressions(expressions)
        self._resolve_state_name(pattern)

    def _resolve_action_name(self, target: Target) -> None:
        signatures = self._action_signatures.get(target.name)
        if signatures and len(target.arguments) not in signatures:
            self._report_arity_mismatch(target, next(iter(signatures.values())))
        elif not signatures and self.diagnostics.is_suppressed(target.name):
            self.visitor.unit.has_error = True
        elif not signatures:
            hint = self.diagnostics.suggest_name(target.name, self._action_signatures)
            if not hint and target.name.isdigit():
                hint = "if it is part of a probability, use a decimal point: `0.5`"
            self.visitor.record_error(f"unknown action `{target.name}`", target.span, hint)

    @cached_property
    def _action_signatures(self) -> dict[str, dict[int, list[Parameter]]]:
        """The parameter lists of the actions, keyed by action name and then by arity."""
        signatures: dict[str, dict[int, list[Parameter]]] = {}
        for state in self.program.all_states:
            for action in state.actions:
                if name := action.name:
                    signatures.setdefault(name, {})[len(action.parameters)] = action.parameters
        return signatures


def _invalidate_family(family: State | ir.Action) -> None:
    family.condition = InvalidExpression(family.span)
    for parameter in family.parameters:
        parameter.length, parameter.domain = None, family.condition


def _build_member_condition(state: State, target: Target) -> Expression:
    """Return the condition that is true only for the member `target` of the family `state`."""
    comparisons = [
        ir.ComparisonChain([Name(parameter.name, target.span), argument], ["=="], target.span)
        for parameter, argument in zip(state.parameters, target.arguments, strict=True)
    ]
    return join_conditions("and", comparisons, target.span)
