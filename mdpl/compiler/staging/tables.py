"""The leaves of a planned action, which the compiler evaluates for a block of stages at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, override

import numpy as np

from mdpl.compiler import draws, ir
from mdpl.compiler.body_expansion import BodyExpander
from mdpl.compiler.distribution_batch import (
    DistributionBatch,
    concatenate_batches,
    create_empty_batch,
)
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, broadcast_column, find_unique_rows
from mdpl.compiler.evaluation.errors import ErrorContext, ErrorLog, EvaluationError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import INT64_BOUND, Scalar, from_integers
from mdpl.compiler.factoring.factorizer import Factorizer
from mdpl.compiler.factoring.path_counts import count_paths
from mdpl.compiler.staging.nodes import Bounds, Constant, Expectation, Node, NodeInputs, Sum, Take
from mdpl.compiler.staging.rewriting import UnsupportedProgramError, reads_stage
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.tails import DrawTail
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector, compute_segment_ids
from mdpl.linalg.factored import FactoredMatrix
from mdpl.support.source import NO_SPAN

MAX_BLOCK_STAGES = 2_048
MAX_BLOCK_ENTRIES = 8 * CHUNK_SIZE  # of a table that the compiler evaluates in several chunks
TYPICAL_PATH_COUNT = 64  # of a body whose draws have no constant size
MAX_SUPPORT_RATIO = 8  # of the values that a draw takes at any stage, to those at a single stage


class BodyPart(NamedTuple):
    """A `body` for each row of `batch`, which is not available where `condition` is false."""

    batch: EvaluationBatch
    body: ir.Body
    condition: ir.Expression | None = None
    key: ir.Let | None = None  # the only variable of `body`, whose values recur across the stages

    @property
    def is_static(self) -> bool:
        return not reads_stage(self.body, self.condition, self.key)

    def estimate_entries(self) -> float:
        """Estimate the entries per stage; inf if the size of a draw is not constant."""
        bodies = self.body.iterate_bodies()
        outcome_count = max(1, *(len(body.outcomes) for body, _ in bodies))
        return self.batch.size * outcome_count * count_paths(self.batch.context, self.body)


class _FailureLog(ErrorLog):
    """An error log that records only the mask of the failing rows, without diagnostics."""

    def __init__(self, row_count: int) -> None:
        super().__init__(is_muted=True)
        self.row_mask = np.zeros(row_count, dtype=bool)

    @override
    def record_error(
        self, error: EvaluationError, batch: object, choice_mask: Mask, first_context: ErrorContext
    ) -> None:
        super().record_error(error, batch, choice_mask, first_context)
        self.row_mask |= choice_mask


def _create_stage_scope(batch: EvaluationBatch, stages: range) -> tuple[Scope, Mask]:
    """Return the rows of `batch` at each of `stages`, and a mask to which failures are added."""
    failure_log = _FailureLog(len(stages) * batch.size)
    context = batch.context.create_speculative_context(batch.context.extended_tail_probability)
    context.error_log = failure_log
    stage_column = np.arange(stages.start, stages.stop).repeat(batch.size if len(stages) > 1 else 1)
    stage_batch = EvaluationBatch(
        context,
        len(failure_log.row_mask),
        variables={ir.STAGE: from_integers(stage_column)},
        describe_row=lambda batch, row: ErrorContext(),
        parent=batch,
        parent_rows=np.tile(np.arange(batch.size), len(stages)),
    )
    return Scope(stage_batch), failure_log.row_mask


def _get_tracked_errors(scope: Scope) -> Bounds:
    tracker = scope.batch.context.error_tracker
    tracker.finish_body()
    return Bounds(tracker.model_errors.relative_error, tracker.model_errors.absolute_error)


def _expand_part(
    state_space: StateSpace, part: BodyPart, stages: range, is_factored: bool = False
) -> tuple[DistributionBatch, FactoredMatrix | None, Bounds]:
    """Expand `part` at `stages`. Its rewards are NaN where it fails, and −inf if unavailable."""
    scope, failure_mask = _create_stage_scope(part.batch, stages)
    context, body, matrix = scope.batch.context, part.body, None
    factorizer = Factorizer(context, state_space.state_count) if is_factored else None
    if factorizer:
        action = ir.Action(None, [], None, body, NO_SPAN)
        body = factorizer.start_body(ir.State("", [], None, NO_SPAN), action)
    expander = BodyExpander(state_space, factorizer=factorizer)
    if key := part.key:
        scope.bind_variable(key.name, lambda x: x.evaluate_expression(key.value), key.span)
        merged_batch = scope.batch.merge_rows({key.name})
        assert merged_batch.inverse_indices is not None
        expansion = expander.expand_body(Scope(merged_batch), body, NO_SPAN)
        expansion = expansion.take(merged_batch.inverse_indices)
    elif scope := scope.apply_condition(part.condition):
        expansion = expander.expand_body(scope, body, NO_SPAN)
    else:
        expansion = create_empty_batch(context, scope.batch.size)
    context.error_tracker.finish_body()
    if factorizer:
        expansion, matrix = factorizer.link_transitions(expansion)
        if context.error_log.error_count:  # the factors of a failed pass are not linked
            return _expand_part(state_space, part, stages)
    rewards, magnitudes = expansion.rewards, expansion.reward_magnitudes
    bounds = _get_tracked_errors(scope).add(Bounds.from_rewards(rewards, magnitudes))
    if context.error_log.error_count or not scope.mask.all():
        rewards, magnitudes = (
            np.where(failure_mask, np.nan, np.where(scope.mask, x, -np.inf))
            for x in (rewards, magnitudes)
        )
    return replace(expansion, rewards=rewards, reward_magnitudes=magnitudes), matrix, bounds


def _expand_parts(
    state_space: StateSpace, parts: Sequence[BodyPart], stages: range
) -> tuple[DistributionBatch, Bounds]:
    """Return the rows of all `parts` at each of `stages` in turn, with a distribution per row."""
    expansions, _, bounds = zip(*(_expand_part(state_space, x, stages) for x in parts), strict=True)
    expansion = concatenate_batches(expansions)
    if len(parts) > 1:
        row_stages = [np.arange(len(stages)).repeat(part.batch.size) for part in parts]
        expansion = expansion.take(np.argsort(np.concatenate(row_stages), kind="stable"))
    expansion = expansion.expand_distributions() if expansion.entry_count else expansion
    return expansion, reduce(Bounds.join, bounds)


def create_leaf(state_space: StateSpace, parts: Sequence[BodyPart], horizon: int) -> Node:
    """Return the node of the concatenated `parts`."""
    if not all(part.is_static for part in parts):
        return _BodyTable(state_space, parts, horizon)
    if len(parts) == 1:
        expansion, matrix, bounds = _expand_part(state_space, parts[0], range(1), is_factored=True)
    else:
        expansion, bounds = _expand_parts(state_space, parts, range(1))
        matrix = None
    constant_node = Constant(
        expansion.rewards, expansion.reward_magnitudes, bounds._replace(absolute_error=0)
    )
    if not expansion.entry_count:
        return constant_node
    errors = Bounds(bounds.relative_error, bounds.absolute_error)
    node: Node = Expectation(matrix or expansion.distributions, state_space.state_count, errors)
    if expansion.distribution_of_row is not None:
        node = Take(node, expansion.distribution_of_row.astype(np.intp))
    return Sum(constant_node, node) if expansion.reward_magnitudes.any() else node


class _StageTable(Node):
    """A node that caches its results for one block of consecutive stages."""

    def __init__(self, horizon: int, block_size: float) -> None:
        self._horizon, self._block_size = horizon, int(min(max(block_size, 1), MAX_BLOCK_STAGES))
        self._stages, self._bounds = range(0), Bounds()

    @abstractmethod
    def _load_block(self, stages: range) -> None: ...

    def _locate_stage(self, stage: int) -> int:
        """Load the block of `stage`, and return the index of `stage` in it."""
        if stage not in self._stages:
            start = stage - stage % self._block_size
            stages = range(start, min(start + self._block_size, self._horizon))
            self._load_block(stages)
            self._stages = stages
        return stage - self._stages.start

    @override
    def compute_bounds(self) -> Bounds:
        return self._bounds


class _BodyTable(_StageTable):
    """A table whose `parts` are fully expanded at every stage."""

    def __init__(self, state_space: StateSpace, parts: Sequence[BodyPart], horizon: int) -> None:
        estimates = [(part.estimate_entries(), part.batch.size) for part in parts]
        entry_counts = [x if x < np.inf else TYPICAL_PATH_COUNT * rows for x, rows in estimates]
        row_counts = [part.batch.size for part in parts]
        super().__init__(
            horizon,
            min(CHUNK_SIZE / max(row_counts), MAX_BLOCK_ENTRIES / max(sum(entry_counts), 1)),
        )
        self._state_space, self._parts, self._row_count = state_space, parts, sum(row_counts)

    @override
    def _load_block(self, stages: range) -> None:
        expansion, bounds = _expand_parts(self._state_space, self._parts, stages)
        self._rewards = expansion.rewards.reshape(len(stages), -1)
        self._magnitudes = expansion.reward_magnitudes.reshape(len(stages), -1)
        self._entry_offsets = None
        if expansion.entry_count:
            indptr, self._successors, self._probabilities = expansion.distributions
            self._entry_offsets = indptr[:: self._row_count].tolist()
            lengths = expansion.row_lengths
            self._row_of_entry = np.tile(np.arange(self._row_count), len(stages)).repeat(lengths)
            bounds = bounds.add(Bounds((int(lengths.max()) + 1) * FLOAT.epsilon))
        self._bounds = self._bounds.join(bounds)

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        index = self._locate_stage(inputs.stage)
        rewards: Vector = (self._magnitudes if inputs.is_magnitude else self._rewards)[index]
        if (offsets := self._entry_offsets) is None:
            return rewards
        entries = slice(offsets[index], offsets[index + 1])
        terms = self._probabilities[entries] * inputs.values.take(self._successors[entries])
        return rewards + np.bincount(self._row_of_entry[entries], terms, self._row_count)


class DrawTable(_StageTable):
    """The probabilities of `draw`, for each row of `batch` and each value that it takes there.

    A value that is possible only at other stages has probability 0. Raise UnsupportedProgramError
    unless the values are rationals or symbols that recur across the stages.
    """

    def __init__(self, batch: EvaluationBatch, draw: ir.Draw, horizon: int) -> None:
        self._batch, self._draw, self.is_static = batch, draw, not reads_stage(draw)
        # The support. Its columns are the row of `batch`, the numerator, denominator and kind.
        self._support: list[Numbers] = [np.zeros(0, dtype=np.int64)] * 4
        self._max_stage_entries, self._bounds = 1, Bounds()
        self.omitted_magnitude = 0.0  # times the relative error, it bounds that of truncation
        self._load_block(range(1))
        first_bounds = self._bounds
        super().__init__(horizon, MAX_BLOCK_ENTRIES / len(self.rows))
        self._stages, self._bounds = range(1 if self.is_static else 0), first_bounds
        for stage in range(0, 0 if self.is_static else horizon, self._block_size):
            self._locate_stage(stage)

    @property
    def rows(self) -> Indices:
        """For each value of the support, its row of the batch."""
        return self._support[0]

    @property
    def values(self) -> Scalar:
        _, numerator, denominator, kinds = self._support
        bound = int(max(np.abs(numerator).max(), denominator.max()))
        kind = kinds if np.ptp(kinds) else int(kinds[0])
        return Scalar(numerator, denominator if denominator.max() > 1 else None, bound, kind)

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        index = self._locate_stage(0 if self.is_static else inputs.stage)
        probabilities: Vector = self._probabilities[index]
        return probabilities

    @override
    def _load_block(self, stages: range) -> None:
        rows, probabilities, *value_columns = self._list_branches(stages)
        stage_indices, support_size = rows // self._batch.size, len(self.rows)
        new_columns = [rows - stage_indices * self._batch.size, *value_columns]
        columns = [np.concatenate(pair) for pair in zip(self._support, new_columns, strict=True)]
        representatives, indices = find_unique_rows(columns, len(columns[0]))
        self._support = [column[representatives] for column in columns]
        stage_entry_count = int(np.bincount(stage_indices).max())
        self._max_stage_entries = max(self._max_stage_entries, stage_entry_count)
        if (distinct_count := len(representatives)) > MAX_SUPPORT_RATIO * self._max_stage_entries:
            raise UnsupportedProgramError
        cells = stage_indices * distinct_count + indices[support_size:]
        table = np.bincount(cells, probabilities, len(stages) * distinct_count)
        self._probabilities = table.reshape(len(stages), distinct_count)

    def _list_branches(self, stages: range) -> list[Numbers]:
        """Return the row, probability, numerator, denominator and kind of each branch.

        A row that fails has a branch with the value 0 and the probability NaN.
        """
        scope, failure_mask = _create_stage_scope(self._batch, stages)
        chunks, start, reward_error = list[list[Numbers]](), 0, 0.0
        for branches in draws.expand_draw(scope, DrawTail(scope.batch.context, self._draw)):
            if isinstance(branches, int):
                start += branches
                continue
            value = branches.scope.get_variable(self._draw.name)
            if not isinstance(value, Scalar) or value.approximation or value.bound >= INT64_BOUND:
                raise UnsupportedProgramError
            rows = start + compute_segment_ids(branches.offsets)
            start += branches.row_count
            value_columns = (broadcast_column(x, len(rows)) for x in value.get_columns())
            chunks.append([rows, branches.probabilities, *value_columns])
            reward_error = max(reward_error, _bound_truncation_error(branches))
        rows = np.flatnonzero(failure_mask)
        chunks.append([rows, rows * np.nan, 0 * rows, 0 * rows + 1, 0 * rows])
        self._bounds = self._bounds.join(_get_tracked_errors(scope))
        if reward_error:
            magnitude = reward_error / self._bounds.relative_error
            self.omitted_magnitude = max(self.omitted_magnitude, magnitude)
        return [np.concatenate(columns) for columns in zip(*chunks, strict=True)]


def _bound_truncation_error(branches: draws.DrawBranches) -> float:
    """Record the error of the values that `branches` omit, and bound that of an expected reward."""
    error = 0.0
    for tail, omission in branches.omissions:
        errors, divergent_mask = tail.bound_reward_errors(
            omission, branches.offsets, branches.probabilities, np.zeros(1)
        )
        if divergent_mask.any():  # the bound may still be small relative to the rewards
            raise UnsupportedProgramError
        error += float(errors.max())
    return error
