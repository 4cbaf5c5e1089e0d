"""Expands the last draw once for rows that differ only in variables that the target copies.

In `-> stock(max(n - demand, 0), order)`, the distributions of all values of `order` are equal up to
a shift of their successor indices.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.distribution_batch import DistributionBatch
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.comparisons import find_index
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.values import ListValue
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.traversal import (
    collect_bound_names,
    contains_draw,
    count_reads,
    iterate_nodes,
)

MIN_SHIFTED_ROWS = 64  # merging fewer rows takes longer than expanding them


class CopiedVariable(NamedTuple):
    """A variable whose index in `domain`, times `stride`, is a term of a successor's index."""

    name: str
    domain: ListValue
    stride: int


def find_copied_variables(
    state_space: StateSpace, draw: ir.Draw, continuation: ir.Body
) -> list[CopiedVariable]:
    """Return the variables that every target of `continuation` copies, and nothing else reads."""
    targets = [node for node in iterate_nodes(continuation) if isinstance(node, ir.Target)]
    if len({target.name for target in targets}) != 1 or state_space.dtype is np.object_:
        return []
    if contains_draw(continuation) or ir.has_operand_rewards(draw):  # the successors are then nodes
        return []
    first_arguments, *other_arguments = (list(_list_arguments(state_space, x)) for x in targets)
    read_counts = count_reads(draw, continuation)
    bound_names = {draw.name, *collect_bound_names(continuation)}
    return [
        variable
        for variable in first_arguments
        if all(variable in arguments for arguments in other_arguments)
        and read_counts[variable.name] == len(targets)
        and variable.name not in bound_names
    ]


def _list_arguments(state_space: StateSpace, target: ir.Target) -> Iterator[CopiedVariable]:
    """Yield each argument of `target` that is a name, if its family has every combination."""
    family = state_space.families.get(target.name)
    if family is None or family.is_invalid or family.codes is not None:
        return
    digit_count = 0
    for axis, argument in zip(family.axes, target.arguments, strict=True):
        items = [argument] if axis.length is None else []
        if isinstance(argument, ir.ListLiteral) and len(argument.items) == axis.length:
            items = argument.items
        for index, item in enumerate(items, start=digit_count + 1):
            if isinstance(item, ir.Name):
                stride = math.prod(family.radices[index:])
                yield CopiedVariable(item.name, axis.domain, stride)
        digit_count += len(axis.radices)


def expand_with_shifts(
    variables: list[CopiedVariable],
    live_variables: set[str],
    expand_batch: Callable[[EvaluationBatch], DistributionBatch],
    batch: EvaluationBatch,
) -> DistributionBatch:
    """Return `expand_batch(batch)`, expanding one of the rows that differ only in `variables`."""
    if batch.size < MIN_SHIFTED_ROWS:
        return expand_batch(batch)
    shifts, copied_names = np.zeros(batch.size, dtype=np.int64), set()
    for name, domain, stride in variables:
        value = batch.get_variable(name)
        if not isinstance(value, Scalar) or value.approximation or len(value) == 1:
            continue
        # A value outside the domain stays live, so that its own rows report the error.
        if (digits := find_index(value, domain, Scope(batch))).min() >= 0:
            shifts += stride * digits
            copied_names.add(name)
    if not copied_names:
        return expand_batch(batch)
    merged_batch = batch.merge_rows(live_variables - copied_names)
    if (rows := merged_batch.inverse_indices) is None or 2 * merged_batch.size > batch.size:
        return expand_batch(batch)
    expansion = expand_batch(merged_batch).take(rows)
    entry_count = int(expansion.row_lengths.sum())
    batch.context.budget.check_limit("outcomes", entry_count)
    expansion = expansion.expand_distributions()
    shifts -= shifts.take(merged_batch.parent_rows).take(rows)
    successors = expansion.distributions.indices
    successors += shifts.astype(successors.dtype).repeat(expansion.row_lengths)
    return expansion
