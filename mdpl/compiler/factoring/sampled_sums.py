"""Expands a sum of draws for sampling, if rewards read its operands.

Each operand is then sampled separately, and the sampled values select one row per value of the sum:
see `OutcomeGraph.operand_mask`. Draws of m and n values take 2 (m + n) entries in place of m × n.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mdpl.compiler import draws, ir, validation
from mdpl.compiler.distribution_batch import DistributionBatch, concatenate_batches
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.columns import enumerate_segments, split_into_chunks, take_rows
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import from_integers
from mdpl.compiler.factoring.draw_cache import DrawCache
from mdpl.compiler.tails import DrawTail
from mdpl.linalg.arrays import Indices, compute_offsets
from mdpl.linalg.sparse import CSRMatrix


class _Operand(NamedTuple):
    tail: DrawTail
    coefficient: int
    rewards: list[ir.Reward]


def expand_sampled_sum(
    batch: EvaluationBatch,
    tail: DrawTail,
    cache: DrawCache,
    expand_continuation: Callable[[Scope], DistributionBatch],
) -> DistributionBatch:
    """Store the operands of the sum `tail.draw` in `cache` as a chain of sampling steps.

    Return, for each row of `batch`, a reference to its first step.
    """
    operands = [_expand_operand(batch, operand) for operand in _iterate_operands(tail)]
    matrices = [rows.distributions for rows in operands]
    min_values = np.sum([matrix.indices[matrix.indptr[:-1]] for matrix in matrices], axis=0)
    lengths = np.sum([rows.row_lengths - 1 for rows in operands], axis=0) + 1
    budget = batch.context.budget
    successors: Indices = np.empty(batch.size, dtype=np.int32)
    budget.add_usage("draws", value_count := int(lengths.sum()), batch.scale)
    for chunk in split_into_chunks(lengths):
        segment_ids, indices = enumerate_segments(lengths[chunk])
        branches = batch.take(chunk.start + segment_ids, value_count / len(indices))
        branches.variables[tail.draw.name] = from_integers(min_values[chunk][segment_ids] + indices)
        if batch.unique_key is not None:
            branches.unique_key = batch.unique_key | {tail.draw.name}
        rows = expand_continuation(Scope(branches)).expand_distributions()
        budget.add_usage("outcomes", rows.entry_count)
        rows.entry_rewards = rows.entry_rewards + rows.rewards.repeat(rows.row_lengths)
        successors[chunk] = cache.store_sum_rows(rows)[compute_offsets(lengths[chunk])[:-1]]
    for rows in reversed(operands):
        budget.add_usage("outcomes", rows.entry_count)
        indices = successors.repeat(rows.row_lengths)
        rows.distributions = rows.distributions._replace(indices=indices)
        successors = cache.store_sum_rows(rows, is_operand=True)
    cache.step_counts[tail.draw] = len(operands) + 1
    zeros, indptr = np.zeros(batch.size), np.arange(batch.size + 1, dtype=np.int32)
    return DistributionBatch(zeros, zeros, CSRMatrix(indptr, successors, zeros + 1), zeros)


def _iterate_operands(tail: DrawTail) -> Iterator[_Operand]:
    """Flatten the nested sums of `tail.draw`. A sum without operand rewards stays one operand."""
    draw = tail.draw
    (first_tail, second_tail) = tail.operand_tails
    assert isinstance(draw, ir.SumDraw)
    if ir.has_operand_rewards(draw.first):
        yield from _iterate_operands(first_tail)
    else:
        yield _Operand(first_tail, 1, draw.first_rewards)
    yield _Operand(second_tail, draw.coefficient, draw.second_rewards)


def _expand_operand(batch: EvaluationBatch, operand: _Operand) -> DistributionBatch:
    """Return each row's distribution of `operand`, over its signed values in ascending order."""
    chunks = []
    for branches in draws.expand_draw(Scope(batch), operand.tail):
        assert isinstance(branches, draws.DrawBranches)  # the model has compiled without errors
        scope, offsets, probabilities = branches.scope, branches.offsets, branches.probabilities
        order = branches.compute_order(operand.coefficient)
        values = operand.coefficient * draws.get_drawn_values(scope, operand.tail.draw)
        reward_columns = (validation.evaluate_reward(scope, x.amount) for x in operand.rewards)
        rewards = sum(reward_columns, np.zeros(len(order)))
        zeros = np.zeros(branches.row_count)
        ordered_values = np.broadcast_to(take_rows(values, order), order.shape)
        matrix = CSRMatrix(offsets, ordered_values, probabilities[order])
        chunks.append(DistributionBatch(zeros, zeros, matrix, rewards[order]))
    return concatenate_batches(chunks)
