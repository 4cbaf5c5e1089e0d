"""Orders constants and functions by dependency, and checks for cycles and size limits."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from mdpl.compiler.ir import Call
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector, ErrorLimitExceeded
from mdpl.frontends.mdp.scopes import NESTING_MESSAGE, RecoveryUnit
from mdpl.support import limits
from mdpl.support.errors import MAX_RENDERED_DIAGNOSTICS


def resolve_definitions(
    units: Mapping[str, RecoveryUnit], diagnostics: DiagnosticCollector
) -> list[str]:
    """Sort the names of `units` topologically, and propagate errors to dependent units."""
    order = _sort_definitions(units, diagnostics)
    for name in order:
        propagate_dependencies(units[name], units, diagnostics)
    return order


def propagate_dependencies(
    unit: RecoveryUnit, definitions: Mapping[str, RecoveryUnit], diagnostics: DiagnosticCollector
) -> None:
    """Add to `unit` the errors, term counts and depths of the `definitions` it references."""
    inlined_term_count = 0
    for reference, depth in unit.references:
        dependency = definitions[reference.name]
        unit.has_error |= dependency.has_error
        if isinstance(reference, Call) and not unit.has_error:
            inlined_term_count += dependency.term_count
            unit.depth = max(unit.depth, depth + dependency.depth)
            if unit.depth > limits.MAX_NESTING_DEPTH:
                hint = "the depth includes the bodies of called functions"
                diagnostics.add_diagnostic(NESTING_MESSAGE, reference.span, hint)
                unit.has_error = True
            elif inlined_term_count > limits.MAX_INLINED_TERMS:
                message = f"inlined calls have more than {limits.MAX_INLINED_TERMS:,} terms"
                hint = "the size doubles at each level that calls a function twice"
                diagnostics.add_diagnostic(message, reference.span, hint)
                unit.has_error = True
    unit.term_count += inlined_term_count


def _sort_definitions(
    units: Mapping[str, RecoveryUnit], diagnostics: DiagnosticCollector
) -> list[str]:
    """Sort `units` topologically, reporting and removing one edge of each cycle."""
    dependencies = {
        name: {reference.name: reference for reference, _ in unit.references}
        for name, unit in units.items()
    }
    for _ in range(MAX_RENDERED_DIAGNOSTICS):
        try:
            return list(TopologicalSorter(dependencies).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
        name, reference = cycle[0], dependencies[cycle[-2]].pop(cycle[0])
        message = f"circular definition of `{name}`"
        diagnostics.add_diagnostic(message, reference.span, _format_cycle_hint(cycle))
        units[name].has_error = units[cycle[-2]].has_error = True
    raise ErrorLimitExceeded


def _format_cycle_hint(cycle: list[str]) -> str:
    truncated_cycle = cycle if len(cycle) <= 6 else [*cycle[:4], "...", cycle[-1]]
    hint = "recursion is not supported; iterate with `sum(... for k in a..b)` or `prod`"
    return hint if len(cycle) == 2 else f"{' depends on '.join(truncated_cycle)}; {hint}"
