"""Unrolls loops and inlines calls, so that each subexpression reads fewer variables.

Loops over constant domains are unrolled, lists are split into their items, and sums and calls are
inlined. `[level[i] + step[i] for i in 0..1]` then becomes `[level[0] + d0, level[1] + d1]`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.evaluator import evaluate_constant
from mdpl.compiler.evaluation.scalars import NUMBER, Scalar
from mdpl.compiler.evaluation.values import Interval
from mdpl.compiler.factoring.terms import Term, join_terms, split_terms
from mdpl.compiler.traversal import (
    collect_names,
    map_expressions,
)

type Substitution = Mapping[str, ir.Expression]

MAX_UNROLLED_ITEMS = 64  # per loop
MAX_UNROLLED_NODES = 5_000  # per body; beyond it, nothing more is unrolled or inlined
MAX_INLINED_SUM_TERMS = 16
REDUCTIONS = ("sum", "prod", "min", "max", "any", "all")


class Unroller:
    def __init__(self, context: CompilationContext) -> None:
        self._context, self._functions = context, context.program.functions
        self._node_count, self._name_counter = 0, count()

    def unroll_body(self, body: ir.Body, substitution: Substitution) -> ir.Body:
        substitution, steps = dict(substitution), list[ir.Step]()
        unroll_expression = partial(self._unroll_expression, substitution=substitution)
        for index, original_step in enumerate(body.steps):
            step = map_expressions(original_step, unroll_expression)
            if not isinstance(step, ir.Let):
                steps.append(step)
            elif type(step.value) is ir.ListLiteral and len(step.value.items) <= MAX_UNROLLED_ITEMS:
                lets = [
                    ir.Let(f"{step.name}[{i}]", item, step.span)
                    for i, item in enumerate(step.value.items)
                ]
                items = [_get_reference(let) for let in lets]
                steps += [let for let in lets if not _is_atom(let.value)]
                substitution[step.name] = replace(step.value, items=items)
            elif _is_short_sum(step.value) and step.name in collect_names(
                body.skip_steps(index + 1)
            ):
                substitution[step.name] = step.value
            else:
                steps.append(step)
        cases = [
            replace(
                case,
                condition=case.condition and unroll_expression(case.condition),
                body=self.unroll_body(case.body, substitution),
            )
            for case in body.cases
        ]
        outcomes = [map_expressions(outcome, unroll_expression) for outcome in body.outcomes]
        return replace(body, steps=steps, outcomes=outcomes, cases=cases)

    def _unroll_expression(self, node: ir.Expression, substitution: Substitution) -> ir.Expression:
        self._node_count += 1
        if isinstance(node, ir.Name):
            value = substitution.get(node.name)
            return node if value is None else replace(value, span=node.span)
        if isinstance(node, ir.Comprehension):
            return self._unroll_comprehension(node, substitution)
        match node:
            case ir.Call(name, [_]) if name in REDUCTIONS and name not in self._functions:
                return self._unroll_reduction(node, substitution)
        node = map_expressions(node, partial(self._unroll_expression, substitution=substitution))
        match node:
            case ir.Index(ir.ListLiteral(items), index) if all(map(_is_atom, items)):
                value_index = self._evaluate_integer(index)
                if value_index is not None and 0 <= value_index < len(items):
                    return replace(items[value_index], span=node.span)
            case ir.Call(name, arguments) if self._can_inline(node):
                function = self._functions[name]
                parameters = dict(zip(function.parameters, arguments, strict=True))
                return self._unroll_expression(function.body, parameters)
        return node

    def _can_inline(self, call: ir.Call) -> bool:
        """Return whether `call` has atoms or short sums as arguments, and reads no symbol."""
        if (function := self._functions.get(call.name)) is None:
            return False
        arguments = [
            item
            for argument in call.arguments
            for item in (argument.items if isinstance(argument, ir.ListLiteral) else [argument])
        ]
        return (
            self._node_count < MAX_UNROLLED_NODES
            and all(_is_atom(argument) or _is_short_sum(argument) for argument in arguments)
            and collect_names(function.body).isdisjoint(self._context.program.symbols)
        )

    def _unroll_reduction(self, call: ir.Call, substitution: Substitution) -> ir.Expression:
        """Unroll the reduction `call` over a list into a sum, or a call with separate arguments."""
        (argument,) = call.arguments
        operand = self._unroll_expression(argument, substitution)
        if not isinstance(operand, ir.ListLiteral) or len(operand.items) < 2:
            return replace(call, arguments=[operand])
        if call.name == "sum":
            return join_terms((Term(1, item) for item in operand.items), call.span)
        is_lazy = isinstance(argument, ir.Comprehension)
        return replace(call, arguments=operand.items if is_lazy else [operand])

    def _unroll_comprehension(
        self, node: ir.Comprehension, substitution: Substitution
    ) -> ir.Expression:
        iterations = self._enumerate_iterations(node.clauses, substitution)
        if iterations is not None:
            items = [self._unroll_expression(node.element, iteration) for iteration in iterations]
            return ir.ListLiteral(items, node.span)
        # The loop variables are renamed, so that they capture no name of a substituted expression.
        clauses = []
        for clause in node.clauses:
            domain = self._unroll_expression(clause.domain, substitution)
            name = f"{clause.name}'{next(self._name_counter)}"
            substitution = {**substitution, clause.name: ir.Name(name, clause.span)}
            condition = clause.condition and self._unroll_expression(clause.condition, substitution)
            clauses.append(ir.ForClause(name, domain, condition, clause.span))
        element = self._unroll_expression(node.element, substitution)
        return ir.Comprehension(element, clauses, node.span)

    def _enumerate_iterations(
        self, clauses: Sequence[ir.ForClause], substitution: Substitution
    ) -> list[Substitution] | None:
        """Return a substitution per iteration of `clauses`.

        Return None if a domain or a condition is not constant, or MAX_UNROLLED_ITEMS or
        MAX_UNROLLED_NODES is exceeded.
        """
        iterations = [substitution]
        for clause in clauses:
            outer_iterations, iterations = iterations, []
            for outer_substitution in outer_iterations:
                items = self._list_items(self._unroll_expression(clause.domain, outer_substitution))
                if items is None or len(iterations) + len(items) > MAX_UNROLLED_ITEMS:
                    return None
                iterations += [{**outer_substitution, clause.name: item} for item in items]
            if clause.condition is not None:
                conditions = [self._unroll_expression(clause.condition, i) for i in iterations]
                values = [evaluate_constant(self._context, c) for c in conditions]
                condition_values = [v.numerator[0] for v in values if isinstance(v, Scalar)]
                if len(condition_values) < len(values) or not all(
                    isinstance(x, np.bool_) for x in condition_values
                ):
                    return None
                iterations = [
                    item for item, flag in zip(iterations, condition_values, strict=True) if flag
                ]
        return iterations if self._node_count < MAX_UNROLLED_NODES else None

    def _list_items(self, domain: ir.Expression) -> list[ir.Expression] | None:
        if isinstance(domain, ir.ListLiteral) and all(map(_is_atom, domain.items)):
            return domain.items
        value = evaluate_constant(self._context, domain)
        if not isinstance(value, Interval) or value.length[0] > MAX_UNROLLED_ITEMS:
            return None
        low = int(value.low[0])
        return [ir.Literal(item, domain.span) for item in range(low, low + int(value.length[0]))]

    def _evaluate_integer(self, expression: ir.Expression) -> int | None:
        value = evaluate_constant(self._context, expression)
        if not isinstance(value, Scalar) or not value.has_kind(NUMBER) or value.approximation:
            return None
        integers, is_noninteger = value.to_integers()
        return None if is_noninteger.any() else int(integers[0])


def _is_atom(expression: ir.Expression) -> bool:
    return isinstance(expression, ir.Name | ir.Literal)


def _is_short_sum(expression: ir.Expression) -> bool:
    terms = split_terms(expression)
    return len(terms) <= MAX_INLINED_SUM_TERMS and all(_is_atom(term.expression) for term in terms)


def _get_reference(let: ir.Let) -> ir.Expression:
    return let.value if _is_atom(let.value) else ir.Name(let.name, let.value.span)
