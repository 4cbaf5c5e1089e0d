"""Diagnoses well-formed declarations whose values indicate a modeling error."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.columns import take_rows
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.functions import REDUCTIONS
from mdpl.compiler.evaluation.values import Table, iterate_items, to_list, to_number
from mdpl.compiler.families import StateFamily
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.core import invariants
from mdpl.linalg.arrays import Numbers

MAX_SCANNED_CHUNKS = 32  # of the members that `keep reachable` omits


def check_terminal_rewards(context: CompilationContext, family: StateFamily) -> None:
    """Report each reward under the state of `family` that is nonzero only in terminal members."""
    state, condition = family.state, family.state.terminal
    if condition is None or not family.axes or context.has_errors:
        return
    muted_context = context.create_speculative_context()

    def is_nonzero(
        reward_expression: ir.Expression, is_terminal: bool, members: Iterable[Scope]
    ) -> bool:
        scopes = (scope.partition_rows(condition)[not is_terminal] for scope in members)
        return any(scope.apply_condition(reward_expression) for scope in scopes if scope)

    def iterate_members() -> Iterator[Scope]:
        return (scope for _, scope in family.iterate_scopes(muted_context))

    def iterate_declared_members() -> Iterator[Scope]:
        yield from iterate_members()
        if context.program.keeps_reachable:
            chunks = replace(family, codes=None).iterate_scopes(muted_context)
            for _, scope in islice(chunks, MAX_SCANNED_CHUNKS):
                yield family.filter_members(scope)

    reward_expressions = [*(reward.amount for reward in state.rewards), state.final_reward]
    for reward_expression in filter(None, reward_expressions):
        if (
            collect_names(reward_expression) - context.constants.keys()
            and not is_nonzero(reward_expression, False, iterate_declared_members())
            and is_nonzero(reward_expression, True, iterate_members())
        ):
            diagnostic = context.program.source.create_diagnostic(
                f"this reward is nonzero only in terminal members of `{state.name}`,"
                " so it is never received",
                reward_expression.span,
                f"to receive it on arrival, put it on the transition: `-> {state.name}(...) reward"
                " ...`; to receive it on leaving, give those members an action; or remove it",
            )
            context.diagnostics.append(diagnostic)


def lint_omitted_weights(scope: Scope, draw: ir.DomainDraw, weight_sums: Numbers) -> None:
    """Warn if the weights of `draw` are a subset of a distribution, with `weight_sums` below 1."""
    weight, context = draw.weight, scope.batch.context
    if draw.condition is not None or not isinstance(weight, ir.Index):
        return
    if draw.name in collect_names(weight.container):
        return
    if not (scope := scope.filter_rows((weight_sums < 1) & invariants.is_invalid_sum(weight_sums))):
        return
    container = scope.evaluate_expression(weight.container)
    items = container.values if isinstance(container, Table) else to_list(container, scope)
    operands = ((item, scope) for item in iterate_items(items, scope))
    probability_sums = to_number(REDUCTIONS["sum"](operands, scope), scope).to_floats()
    scope = scope.filter_rows(~invariants.is_invalid_sum(probability_sums))
    if scope and context.register_warning("omitted weights", draw.span):
        weight_sum = float(take_rows(weight_sums, scope.get_active_rows()[:1])[0])
        text = context.program.source[weight.container.span]
        context.add_warning(
            f"this draw omits some probabilities of `{text}`: its weights sum to {weight_sum:.12g},"
            " and are rescaled to sum to 1",
            draw.span,
            f"extend the range to all of `{text}`; to condition on a subset, select it with `if`",
        )
