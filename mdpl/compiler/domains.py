"""Evaluates the domain of each parameter of a state family."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.errors import attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import Atom, Scalar, from_atom
from mdpl.compiler.evaluation.values import Interval, ItemList, check_list_size, iterate_items
from mdpl.compiler.families import Axis, StateFamily
from mdpl.compiler.parameters import enumerate_combinations, evaluate_length, validate_atom
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.support import limits

MAX_SCANNED_COMBINATIONS = 1 << 20  # enumerated to bound a dependent range, in `keep reachable`


def create_family(context: CompilationContext, state: ir.State) -> StateFamily:
    """Return the family of `state`, in which every combination of domain values is a member."""
    if isinstance(state.condition, ir.InvalidExpression):
        return StateFamily(state, is_invalid=True)
    error_log, axes = context.error_log, list[Axis]()
    error_count = error_log.error_count
    for index, parameter in enumerate(state.parameters):
        with attach_span(parameter.span):
            axis = _create_axis(context, parameter, {p.name for p in state.parameters[:index]})
            if axis and axis.is_dependent and error_log.error_count == error_count:
                domain = _compute_domain_union(context, parameter, StateFamily(state, axes))
                axis = replace(axis, domain=domain)
        if axis:
            axes.append(axis)
    if error_log.error_count > error_count:
        return StateFamily(state, is_invalid=True)
    return StateFamily(state, axes)


def _create_axis(
    context: CompilationContext, parameter: ir.Parameter, preceding_names: set[str]
) -> Axis | None:
    """Return the axis of `parameter`; its domain is empty if it reads `preceding_names`."""
    is_dependent = bool(collect_names(parameter.domain) & preceding_names)

    def evaluate_axis(scope: Scope) -> Axis:
        if parameter.length and collect_names(parameter.length) & preceding_names:
            with attach_span(parameter.length.span):
                raise scope.create_error(
                    f"the length of list `{parameter.name}` depends on the state"
                )
        length = evaluate_length(scope, parameter)
        domain = ItemList([]) if is_dependent else scope.evaluate_list(parameter.domain)
        if not isinstance(domain, Interval):
            domain = ItemList([validate_atom(item, scope) for item in iterate_items(domain, scope)])
            _reject_duplicates(domain, scope)
        return Axis(parameter, length, domain, is_dependent)

    scope = Scope(EvaluationBatch(context))
    return scope.run_with_recovery(evaluate_axis, None, parameter.domain.span)[1]


def _reject_duplicates(domain: ItemList, scope: Scope) -> None:
    if domain.sorted_keys:
        keys, indices = domain.sorted_keys
        if len(duplicates := indices[1:][keys[1:] == keys[:-1]]):
            text = scope.format_value(domain.items[duplicates[0]], 0)
            raise scope.create_error(f"duplicate value `{text}` in this domain")


def _compute_domain_union(
    context: CompilationContext, parameter: ir.Parameter, prefix: StateFamily
) -> Interval | ItemList:
    """Return a superset of the domains of `parameter` over all values of the axes of `prefix`."""
    preceding_parameters = [axis.parameter for axis in prefix.axes]
    if not isinstance(parameter.domain, ir.Range):
        atoms: dict[Atom, None] = {}
        scalar_parameter = replace(parameter, length=None)
        for scope in _enumerate_scopes(context, [*preceding_parameters, scalar_parameter]):
            value = scope.get_variable(parameter.name)
            atoms |= dict.fromkeys(value.to_atoms() if isinstance(value, Scalar) else ())
            check_list_size(len(atoms))
        return ItemList([from_atom(atom) for atom in atoms])
    low, high = -limits.MAX_INTEGER, limits.MAX_INTEGER
    if not context.program.keeps_reachable or prefix.code_count <= MAX_SCANNED_COMBINATIONS:
        low, high = high, low
        evaluate_domain = partial(Scope.evaluate_list, expression=parameter.domain)
        for scope in _enumerate_scopes(context, preceding_parameters):
            scope, domain = scope.run_with_recovery(evaluate_domain, None)
            if isinstance(domain, Interval):
                low = min(low, int(scope.select_active_entries(domain.low).min()))
                high = max(
                    high, int(scope.select_active_entries(domain.low + domain.length - 1).max())
                )
    return Interval(np.array([low]), np.array([max(high - low + 1, 0)]), max(-low, high, 1))


def _enumerate_scopes(
    context: CompilationContext, parameters: list[ir.Parameter]
) -> Iterator[Scope]:
    root_scope = Scope(EvaluationBatch(context))
    for batch, _ in enumerate_combinations(root_scope, parameters, "state_candidates"):
        yield Scope(batch)
