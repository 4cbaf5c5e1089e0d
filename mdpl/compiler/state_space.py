"""The state space of a program: its families, state indices and state names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.domains import create_family
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import ArrayBuilder, broadcast_column, select_integer_dtype
from mdpl.compiler.evaluation.errors import (
    DiagnosticFactory,
    ErrorContext,
    EvaluationError,
    attach_span,
)
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.value_format import format_call
from mdpl.compiler.evaluation.values import Interval, Value
from mdpl.compiler.families import Axis, StateFamily, bind_state, get_arguments
from mdpl.compiler.parameters import enumerate_combinations
from mdpl.core import names
from mdpl.linalg.arrays import Numbers
from mdpl.support import progress
from mdpl.support.errors import Diagnostic


class StateSpace:
    """State families in declaration order. The constructor sets the `offset` of each family."""

    def __init__(self, families: Iterable[StateFamily]) -> None:
        self.families = {family.state.name: family for family in families}
        self.state_count = 0
        for family in self.families.values():
            family.offset = self.state_count
            self.state_count += family.member_count
        self.dtype = select_integer_dtype(self.state_count)
        self.nonempty_families = [f for f in self.families.values() if f.member_count]
        self._offsets = np.array([f.offset for f in self.nonempty_families], dtype=self.dtype)

    def group_by_family(self, states: Numbers) -> Iterator[tuple[StateFamily, Numbers]]:
        """Yield `(family, member indices)` for the sorted indices `states`."""
        start = 0
        while start < len(states):
            index = self._offsets.searchsorted(states[start], side="right") - 1
            family, stop = self.nonempty_families[index], start + 1
            if family.member_count > 1:
                stop = int(states.searchsorted(family.offset + family.member_count))
            yield family, states[start:stop] - family.offset
            start = stop

    def filter_states(self, context: CompilationContext, states: Numbers) -> Numbers:
        """Return the sorted `states` that satisfy the condition and domains of their family."""
        chunks = [states[:0]]
        for family, members in self.group_by_family(states):
            if family.is_filtered:
                scope = family.filter_members(family.create_scope(context, members))
                members = members[scope.get_active_rows()]
            chunks.append(members + family.offset)
        return np.concatenate(chunks)

    def create_subspace(self, states: Numbers) -> StateSpace:
        """Return the subspace of the sorted `states`. This must be an unfiltered product space."""
        members = dict(self.group_by_family(states))
        families = []
        for family in self.families.values():
            codes = members.get(family, states[:0]).astype(select_integer_dtype(family.code_count))
            families.append(replace(family, codes=codes))
        return StateSpace(families)

    def resolve_target(self, target: ir.Target, scope: Scope) -> Numbers:
        """Return the state index of `target` in each row of `scope`."""
        family = self.families.get(target.name)
        if family is None or family.is_invalid:
            raise EvaluationError(scope.mask, None)
        arguments = [scope.evaluate_expression(argument) for argument in target.arguments]
        with attach_span(target.span):
            codes, out_of_domain_masks = family.encode_arguments(arguments, scope)
            for axis, invalid_mask in zip(family.axes, out_of_domain_masks, strict=True):
                scope.raise_for_rows(
                    invalid_mask, _create_target_factory(target, arguments, scope, axis)
                )
            members = family.find_members(codes)
            if family.codes is not None:
                scope.raise_for_rows(members < 0, _create_target_factory(target, arguments, scope))
        return members.astype(self.dtype, copy=False) + family.offset

    def validate_target(self, target: ir.Target, scope: Scope) -> None:
        """Raise unless `target` satisfies its family's condition. Requires a product space."""
        if not len(self.filter_states(scope.batch.context, self.resolve_target(target, scope))):
            arguments = [scope.evaluate_expression(argument) for argument in target.arguments]
            diagnostic_factory = _create_target_factory(target, arguments, scope)
            raise EvaluationError(scope.mask, diagnostic_factory, target.span)

    def create_names(self, symbols: Sequence[str]) -> names.Names:
        blocks: list[names.Family | names.NameList] = []
        for has_axes, group in groupby(self.nonempty_families, key=lambda f: bool(f.axes)):
            if has_axes:
                blocks += [family.create_names(symbols) for family in group]
            else:
                blocks.append(names.NameList([family.state.name for family in group]))
        return names.Names(blocks)


def _create_target_factory(
    target: ir.Target, arguments: list[Value], scope: Scope, axis: Axis | None = None
) -> DiagnosticFactory:
    """Return the diagnostic factory for a `target` that is not a state.

    It violates the domain of `axis` or, if `axis` is None, the condition of its family.
    """

    def create_diagnostic(row: int, error_context: ErrorContext) -> Diagnostic:
        program = scope.batch.context.program
        name = format_call(target.name, arguments, row, program.symbols)
        subject = f"{error_context} has successor `{name}`, which" if error_context else f"`{name}`"
        hint = f"the declaration of `{target.name}` excludes it"
        if axis is not None and not axis.is_dependent:
            shape_text = "" if axis.length is None else f"a list of {axis.length} values, each "
            domain_text = scope.format_value(axis.domain, 0)
            hint = f"`{axis.parameter.name}` must be {shape_text}in {domain_text}"
            if isinstance(axis.domain, Interval) and error_context.state:
                hint += "; bound it with `min`, `max` or `//`, or add a condition"
        elif axis is None and (condition := program.states[target.name].condition):
            hint = f"`{target.name}` is declared only if `{program.source[condition.span]}`"
        return Diagnostic(f"{subject} is not a state", hint=hint)

    return create_diagnostic


def create_product_space(context: CompilationContext) -> StateSpace:
    """Return the state space of `context.program` that has every combination of parameters."""
    return StateSpace(create_family(context, state) for state in context.program.states.values())


def enumerate_states(context: CompilationContext, product_space: StateSpace) -> StateSpace:
    """Return the states of `product_space` that satisfy their family's condition and domains.

    Families without parameters are shared with `product_space`, and their `offset` is modified.
    """
    families = []
    for family in product_space.families.values():
        if not (family.axes or family.state.condition):  # the limit on lines bounds their number
            families.append(family)
            continue
        with attach_span(family.state.span):
            if family.is_filtered:
                families.append(_enumerate_members(context, family))
            else:
                families.append(replace(family))
                context.budget.add_usage("states", family.member_count)
    return StateSpace(families)


def _enumerate_members(context: CompilationContext, family: StateFamily) -> StateFamily:
    if family.is_invalid:
        return replace(family)
    state = family.state
    all_codes = ArrayBuilder()
    error_count = context.error_log.error_count
    if not any(axis.is_dependent for axis in family.axes):
        context.budget.check_limit("state_candidates", family.code_count)
    root_scope = Scope(EvaluationBatch(context))
    for batch, _ in enumerate_combinations(root_scope, state.parameters, "state_candidates"):
        bind_state(batch, state)
        if scope := Scope(batch).apply_condition(state.condition):
            codes = family.encode_arguments(get_arguments(batch, state.parameters), scope)[0]
            codes = broadcast_column(codes, batch.size)[scope.get_active_rows()]
            context.budget.add_usage("states", len(codes))
            all_codes.extend(codes.astype(select_integer_dtype(family.code_count)))
        progress.report_progress("Enumerating states", all_codes.size)
    if context.error_log.error_count > error_count:
        return StateFamily(state, is_invalid=True)
    return replace(family, codes=np.sort(all_codes.build_array(), kind="stable"))
