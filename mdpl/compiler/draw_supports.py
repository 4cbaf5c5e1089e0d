"""Evaluates the distribution or domain of a `draw`, and enumerates its weighted values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpl.compiler import ir, validation
from mdpl.compiler.discrete_distributions import (
    COUNT_DISTRIBUTIONS,
    INFINITE_DISTRIBUTIONS,
    CountDistribution,
    evaluate_success_probability,
)
from mdpl.compiler.evaluation.columns import (
    broadcast_column,
    enumerate_segments,
)
from mdpl.compiler.evaluation.errors import create_factory
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import refine_scalar
from mdpl.compiler.evaluation.scalars import Scalar, from_constant, from_integers
from mdpl.compiler.evaluation.values import (
    ItemList,
    ListValue,
    Table,
    Value,
    describe_type,
    to_number,
)
from mdpl.compiler.tails import DrawTail
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
)
lazy from mdpl.compiler.multinomial import Multinomial


@dataclass(frozen=True, eq=False)
class DrawSupport:
    """The values that a draw can take in each row of a batch, before they are enumerated."""

    value_counts: Numbers  # an upper bound for each row
    # (rows, chunk_count) -> a scope with one row per value of each of `rows`, and their weights
    enumerate_values: Callable[[Indices, float], tuple[Scope, Numbers]]
    is_normalized: bool = False  # whether the weights must sum to 1
    count_distribution: CountDistribution | None = None


def evaluate_support(
    draw: ir.DistributionDraw | ir.DomainDraw, tail: DrawTail, scope: Scope
) -> DrawSupport:
    if isinstance(draw, ir.DomainDraw):
        domain = scope.evaluate_list(draw.domain)
        if draw.weight is None and isinstance(scope.evaluate_expression(draw.domain), Table):
            raise scope.create_error(
                "`draw ... in` would ignore the probabilities in this table",
                f"write `draw {draw.name} ~ ...`; or, to draw keys uniformly, add `weight 1`",
            )
        return DrawSupport(domain.length, partial(_enumerate_domain, scope, draw, domain))
    call, context = draw.distribution, scope.batch.context
    if context.program.is_builtin_call(call):
        if call.name == "bernoulli":
            success_probability, failure_probability = evaluate_success_probability(
                scope, call.arguments[0]
            )
            keys = ItemList([from_constant(0), from_constant(1)])
            table = Table(keys, ItemList([failure_probability, success_probability]))
            return DrawSupport(keys.length, partial(_enumerate_table, scope, draw, table))
        if call.name == "multinomial":
            multinomial = Multinomial.from_call(scope, draw, call)
            return DrawSupport(multinomial.support_sizes, multinomial.enumerate_support)
        if call.name in INFINITE_DISTRIBUTIONS and scope.budget.is_exact:
            raise context.create_inexact_error(f"`{call.name}`", call.span)
        if call.name in COUNT_DISTRIBUTIONS:
            count_distribution = COUNT_DISTRIBUTIONS[call.name](
                scope, call, tail.select_truncation(call.name)
            )
            enumerate_support = partial(_enumerate_counts, scope, draw, count_distribution)
            value_counts = count_distribution.high - count_distribution.low + 1
            return DrawSupport(
                value_counts, enumerate_support, count_distribution=count_distribution
            )
    table = scope.evaluate_as(call, _to_table)
    enumerate_support = partial(_enumerate_table, scope, draw, table)
    return DrawSupport(table.keys.length, enumerate_support, is_normalized=True)


def _to_table(value: Value, scope: Scope) -> Table:
    if not isinstance(value, Table):
        raise scope.create_error(
            f"expected a distribution, got {describe_type(value)}",
            "write `~ {0: 0.25, 1: 0.75}`, `draw x in 1..6`, or `draw k in 0..2 weight p[k]`",
        )
    return value


def _enumerate_counts(
    scope: Scope,
    draw: ir.Draw,
    count_distribution: CountDistribution,
    rows: Indices,
    chunk_count: float,
) -> tuple[Scope, Numbers]:
    values, weights = count_distribution.compute_weights(rows)
    shape = (len(rows), weights.shape[1])
    support_mask: Mask = np.broadcast_to(weights > 0, shape)
    branches = scope.batch.take(rows.repeat(support_mask.sum(axis=1)), chunk_count)
    branches.variables[draw.name] = from_integers(np.broadcast_to(values, shape)[support_mask])
    return Scope(branches), np.broadcast_to(weights, shape)[support_mask]


def _enumerate_items(
    scope: Scope, draw: ir.Draw, items: ListValue, rows: Indices, chunk_count: float
) -> tuple[Scope, Indices]:
    """Return a scope with a branch per item of `items` in each of `rows`, and the item indices."""
    lengths = broadcast_column(items.length, scope.batch.size)
    segment_ids, indices = enumerate_segments(lengths[rows])
    branches = Scope(scope.batch.take(rows[segment_ids], chunk_count))
    get_item = partial(items.take(branches.batch.parent_rows).get_item, indices)
    return branches.bind_variable(draw.name, get_item, draw.span), indices


def _enumerate_table(
    scope: Scope, draw: ir.Draw, table: Table, rows: Indices, chunk_count: float
) -> tuple[Scope, Numbers]:
    branches, indices = _enumerate_items(scope, draw, table.keys, rows, chunk_count)
    probabilities = table.values.take(branches.batch.parent_rows)

    def get_probabilities(scope: Scope) -> Scalar:
        return refine_scalar(to_number(probabilities.get_item(indices, scope), scope), scope)

    return validation.evaluate_probability(branches, get_probabilities, draw.span)


def _enumerate_domain(
    scope: Scope, draw: ir.DomainDraw, domain: ListValue, rows: Indices, chunk_count: float
) -> tuple[Scope, Numbers]:
    context = scope.batch.context

    def evaluate_weights(branches: Scope) -> Numbers:
        if draw.condition is not None:
            branches = branches.filter_rows(branches.evaluate_boolean(draw.condition))
        if draw.weight is None or not branches:
            return context.create_zeros(1) + branches.mask
        weight = branches.evaluate_accurately(draw.weight, not context.extended_tail_probability)
        diagnostic_factory = create_factory(
            lambda row: f"invalid weight {weight.format_entry(row)}",
            "a weight must be non-negative",
        )
        branches.raise_for_rows(weight.numerator < 0, diagnostic_factory, draw.weight.span)
        return np.where(branches.mask, branches.convert_number(weight, draw.weight.span), 0)

    branches, _ = _enumerate_items(scope, draw, domain, rows, chunk_count)
    return branches.run_with_recovery(evaluate_weights, context.create_zeros(1))
