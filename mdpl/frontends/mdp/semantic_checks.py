"""Whole-program checks, and lints for valid but suspicious declarations."""

from mdpl.compiler import ir
from mdpl.compiler.ir import Expression, InvalidExpression, Literal, Metric, Program, Reward, State
from mdpl.core.names import split_call
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector
from mdpl.frontends.mdp.grids import warn_unused_tiles
from mdpl.frontends.mdp.name_resolution import NameResolver
from mdpl.frontends.mdp.nesting import is_always_terminal
from mdpl.frontends.mdp.program_builder import ProgramBuilder
from mdpl.frontends.mdp.statements import Constant
lazy from mdpl.compiler.traversal import collect_names


def check_declarations(builder: ProgramBuilder) -> None:
    program, diagnostics = builder.program, builder.diagnostics
    families_with_terminals = {target.name for target in program.terminal_targets}
    for state in program.states.values():
        if state.name not in families_with_terminals:
            _check_state(state, diagnostics)
        _check_name(state, builder)
    if not program.states and not diagnostics.error_count:
        hint = "declare one with `state NAME`, or add a `grid`;"
        hint += " `mdpl examples` lists example models"
        diagnostics.add_diagnostic("the file declares no states", (0, 0), hint)
    if program.keeps_reachable and not program.start and not diagnostics.error_count:
        span = builder.declaration_spans["`keep reachable` statement"]
        message = "`keep reachable` requires a `start` statement"
        diagnostics.add_diagnostic(message, span, "add `start STATE`")
    if program.start:
        _check_start(program.start, diagnostics)
    if program.average:
        gamma = None if _is_literal_one(program.gamma) else program.gamma
        message = "`average` cannot be combined with `gamma` or `horizon`"
        for setting in filter(None, [program.horizon, gamma]):
            diagnostics.add_diagnostic(message, setting.span, "remove `average` or this statement")


def _check_start(start: ir.Start, diagnostics: DiagnosticCollector) -> None:
    for body, _ in start.body.iterate_bodies(start.span):
        rewards = [step.amount for step in body.steps if isinstance(step, Reward)]
        for reward in filter(None, [*rewards, *(outcome.reward for outcome in body.outcomes)]):
            hint = "move it to a transition"
            diagnostics.add_diagnostic("`start` cannot have a reward", reward.span, hint)


def _check_state(state: State, diagnostics: DiagnosticCollector) -> None:
    if is_always_terminal(state):
        for reward in (*state.rewards, *filter(None, [state.final_reward])):
            message = f"terminal state `{state.name}` cannot have a reward"
            hint = f"put it on the incoming transition: `-> {state.name} reward ...`"
            if isinstance(reward, Metric):
                message = f"terminal state `{state.name}` cannot have a metric"
                hint = "put it in the `when` case that leads to this state"
            diagnostics.add_diagnostic(message, reward.span, hint)
    elif not state.actions and state.terminal is None:
        is_invalid = isinstance(state.condition, InvalidExpression)
        if not (is_invalid or diagnostics.is_suppressed(state.name)):
            message = f"nonterminal state `{state.name}` has no action"
            hint = "give it an `action`, or an outcome (`-> STATE`), or mark it `terminal`"
            diagnostics.add_diagnostic(message, state.span, hint)
        state.terminal = InvalidExpression(state.span)


def _check_name(state: State, builder: ProgramBuilder) -> None:
    """Report an error if the name of `state` collides with a cell alias or a family member."""
    if builder.grid and builder.grid.is_cell_alias(state.name):
        message = f"state name `{state.name}` collides with a cell alias in the grid"
        hint = "rename this state, or use a `tile` statement"
        builder.diagnostics.add_diagnostic(message, state.span, hint)
    elif state.name.endswith(")"):
        name, arguments = split_call(state.name)
        family = builder.program.states.get(name)
        if family and len(family.parameters) == len(arguments) > 0:
            message = f"state name `{state.name}` collides with a member of the family `{name}`"
            hint = "rename it, or remove the quotes"
            builder.diagnostics.add_diagnostic(message, state.span, hint)


def lint_program(resolver: NameResolver) -> None:
    """Report lint warnings and remarks for `resolver.program`, which must have no errors."""
    if resolver.builder.grid:
        warn_unused_tiles(resolver.builder.grid, resolver.diagnostics)
    _lint_unmatched_symbols(resolver)
    _lint_shadowed_symbols(resolver.program, resolver.diagnostics)
    _lint_unused_definitions(resolver)
    _lint_chance_states(resolver.program, resolver.diagnostics)
    for state in resolver.program.states.values():
        if state.actions and is_always_terminal(state):
            message = f"actions of terminal state `{state.name}` are ignored"
            resolver.diagnostics.add_diagnostic(message, state.span, None, "remark")


def _lint_unmatched_symbols(resolver: NameResolver) -> None:
    visitor = resolver.visitor
    for name, span in visitor.symbols.items():
        if name in visitor.membership_symbols and visitor.reference_counts[name] == 1:
            other_symbols = (symbol for symbol in visitor.symbols if symbol != name)
            hint = resolver.diagnostics.suggest_name(name, other_symbols)
            message = f"symbol `{name}` occurs only in this membership test, so it never matches"
            resolver.diagnostics.add_warning(message, span, hint)


def _lint_shadowed_symbols(program: Program, diagnostics: DiagnosticCollector) -> None:
    """Warn about a symbol in a `terminal` statement that a parameter of the family shadows."""
    for target in program.terminal_targets if program.symbols else ():
        parameters = {parameter.name for parameter in program.states[target.name].parameters}
        for name in parameters & collect_names(target.arguments):
            if name in program.symbols:
                message = f"`{name}` here is the parameter of `{target.name}`, not the symbol"
                diagnostics.add_warning(message, target.span, "rename the parameter")


def _lint_unused_definitions(resolver: NameResolver) -> None:
    recovery_units = [*resolver.definition_units.values(), *(unit for unit, _ in resolver.units)]
    referenced_names = {
        reference.name for unit in recovery_units for reference, _ in unit.references
    }
    for name, definition in resolver.builder.definitions.items():
        if name not in referenced_names:
            kind = "constant" if isinstance(definition, Constant) else "function"
            message, span = f"unused {kind} `{name}`", definition.span
            if name in ("gamma", "γ", "discount", "horizon"):
                hint = f"the setting is written without `const`: `{name} VALUE`"
                resolver.diagnostics.add_warning(message, span, hint)
            else:
                resolver.diagnostics.add_diagnostic(message, span, None, "remark")


def _lint_chance_states(program: Program, diagnostics: DiagnosticCollector) -> None:
    nonterminal_states = [state for state in program.states.values() if state.actions]
    chance_states = [state for state in nonterminal_states if state.actions[0].name is None]
    is_total_reward = _is_literal_one(program.gamma) and not program.horizon and not program.average
    if 0 < len(chance_states) < len(nonterminal_states) and not is_total_reward:
        suffix = f" (and {len(chance_states) - 1:,} more)" if len(chance_states) > 1 else ""
        message = f"leaving chance state `{chance_states[0].name}`{suffix} takes one time step"
        hint = "that step is discounted and counted; to avoid it, move its outcomes into the action"
        diagnostics.add_diagnostic(message, chance_states[0].span, hint, "remark")


def _is_literal_one(value: Expression | None) -> bool:
    return isinstance(value, Literal) and value.value == 1
