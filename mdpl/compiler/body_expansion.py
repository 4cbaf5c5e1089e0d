"""Expands the body of an action into a reward and a distribution of successors.

Before each draw, rows that agree on all live variables are merged. The rest of the body is expanded
once per merged row, and the results are combined into mixtures. The cost is therefore proportional
to the number of distinct variable assignments, not to the number of paths.
"""

from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from mdpl.compiler import draws, ir, validation
from mdpl.compiler.distribution_batch import (
    DistributionBatch,
    concatenate_batches,
    create_empty_batch,
    scatter_batches,
)
from mdpl.compiler.evaluation.active_mask import NO_ROWS
from mdpl.compiler.evaluation.batch import (
    CompilationContext,
    DeferredExpression,
    EvaluationBatch,
)
from mdpl.compiler.evaluation.columns import broadcast_column, stack_columns
from mdpl.compiler.evaluation.errors import (
    EvaluationError,
    LimitExceededError,
    attach_span,
    create_factory,
)
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import from_constant
from mdpl.compiler.factoring.factorizer import Factorizer
from mdpl.compiler.mixtures import compute_mixtures
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.tails import DrawTail, diagnose_divergence
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.linalg.arrays import Indices, Mask, Numbers, compute_offsets, select_index_dtype
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support import limits
from mdpl.support.source import Span
lazy from mdpl.compiler.factoring.censoring import find_censoring_variable, get_integer_bounds
lazy from mdpl.compiler.factoring.draw_cache import DrawCache
lazy from mdpl.compiler.factoring.sampled_sums import expand_sampled_sum
lazy from mdpl.compiler.factoring.shifts import (
    CopiedVariable,
    expand_with_shifts,
    find_copied_variables,
)

MAX_CANCELLATION = 2**16  # a mean reward this many times smaller than its terms is recomputed

_diagnose_unmatched_case = create_factory("no `when` condition is true", "add an `otherwise` case")


@dataclass(eq=False)
class _DrawAnalysis:
    """The batch-independent properties of a draw and its continuation."""

    tail: DrawTail
    live_variables: set[str]
    # Set only if the draw is cached.
    copied_variables: list[CopiedVariable] = field(default_factory=list)
    censoring_variable: str | None = None


@dataclass(eq=False)
class BodyExpander:
    state_space: StateSpace
    per_outcome_rewards: bool = False  # False: keep only the expected reward of each row
    factorizer: Factorizer | None = None
    omits_successors: bool = False  # True: compute only rewards, and leave the distributions empty
    _analyses: dict[ir.Draw, _DrawAnalysis] = field(default_factory=dict)

    def expand_body(self, scope: Scope, body: ir.Body, span: Span) -> DistributionBatch:
        """Expand `body` for each row of `scope`. `span` is the line that opens `body`."""
        context, error_count = scope.batch.context, scope.batch.context.error_log.error_count
        terms: list[tuple[Numbers, Numbers]] = []  # rewards and their magnitudes
        for index, step in enumerate(body.steps):
            if isinstance(step, ir.Let) and isinstance(step.value, ir.InvalidExpression):
                scope.batch.variables[step.name] = DeferredExpression(step.value)
            elif isinstance(step, ir.SpeculativeLet):
                bind_speculative_let(scope, step)
            elif isinstance(step, ir.ExpectedReward):
                reward_body = ir.Body([ir.Reward(step.amount, step.span)])
                mean = self._expand_draw(scope, step.draw, reward_body, span)
                terms.append((mean.rewards, mean.reward_magnitudes))
            elif isinstance(step, ir.Let):
                evaluate_value = partial(Scope.evaluate_expression, expression=step.value)
                scope = scope.bind_variable(step.name, evaluate_value, step.span)
            elif isinstance(step, ir.Reward):
                step_reward = validation.evaluate_reward(scope, step.amount)
                terms.append((step_reward, context.error_tracker.compute_magnitudes(step_reward)))
            else:
                with attach_span(step.span):
                    expansion = self._expand_draw(scope, step, body.skip_steps(index + 1), span)
                break
        else:
            expand_branches = self._expand_cases if body.cases else self._expand_outcomes
            expansion = expand_branches(scope, body, span)
        if terms:
            rewards, magnitudes = (reduce(np.add, column) for column in zip(*terms, strict=True))
            expansion.rewards = expansion.rewards + rewards
            expansion.reward_magnitudes = expansion.reward_magnitudes + magnitudes
        if _sums_rewards(body) and context.error_log.error_count == error_count:
            self._recompute_canceled_rewards(scope, body, span, expansion)
        return expansion

    def _recompute_canceled_rewards(
        self, scope: Scope, body: ir.Body, span: Span, expansion: DistributionBatch
    ) -> None:
        """Recompute each mean reward of `expansion` whose cancellation exceeds MAX_CANCELLATION."""
        if self.per_outcome_rewards or scope.budget.is_exact:
            return
        scope = scope.filter_rows(
            abs(expansion.rewards) * MAX_CANCELLATION < expansion.reward_magnitudes
        )
        evaluate_mean = partial(validation.evaluate_mean_reward, body=body)
        scope, mean = scope.run_with_recovery(evaluate_mean, from_constant(0), span)
        if scope:
            means = scope.convert_number(mean, span)
            magnitudes = scope.batch.context.error_tracker.compute_magnitudes(means)
            expansion.rewards = np.where(scope.mask, means, expansion.rewards)
            expansion.reward_magnitudes = np.where(
                scope.mask, magnitudes, expansion.reward_magnitudes
            )

    def _expand_draw(
        self, scope: Scope, draw: ir.Draw, continuation: ir.Body, span: Span
    ) -> DistributionBatch:
        context = scope.batch.context
        if not scope or (self.omits_successors and not _has_rewards(continuation)):
            return create_empty_batch(context, scope.batch.size)
        active_batch = scope.compact_rows().batch
        if draw not in self._analyses:
            self._analyses[draw] = self._analyze_draw(context, draw, continuation)
        analysis = self._analyses[draw]
        live_variables = analysis.live_variables
        merged_batch = active_batch.merge_rows(live_variables)
        expand_batch = partial(self._mix_branches, analysis, continuation, span)
        if cache := self._find_cache(draw):
            expand_batch = partial(
                expand_with_shifts, analysis.copied_variables, live_variables, expand_batch
            )
            is_unique = merged_batch is active_batch
            expansion = cache.expand_rows(
                merged_batch, draw, live_variables, expand_batch, is_unique
            )
        else:
            expansion = expand_batch(merged_batch)
        if merged_batch.size < active_batch.size and merged_batch.inverse_indices is not None:
            expansion = expansion.take(merged_batch.inverse_indices)
        if active_batch is scope.batch:
            return expansion
        return scatter_batches([(scope.get_active_rows(), expansion)], scope.batch)

    def _mix_branches(
        self,
        analysis: _DrawAnalysis,
        continuation: ir.Body,
        span: Span,
        merged_batch: EvaluationBatch,
    ) -> DistributionBatch:
        """Return, for each row of `merged_batch`, the mixture of `continuation` over the draw."""
        context, tail, draw = merged_batch.context, analysis.tail, analysis.tail.draw
        if ir.has_operand_rewards(draw):
            cache = self._find_cache(draw)
            assert cache
            expand_continuation = partial(self.expand_body, body=continuation, span=span)
            return expand_sampled_sum(merged_batch, tail, cache, expand_continuation)
        name = analysis.censoring_variable
        bounds = get_integer_bounds(merged_batch, name) if name else None
        chunks, entry_count, row_count = [], 0, 0
        for branches in draws.expand_draw(Scope(merged_batch), tail, bounds):
            if isinstance(branches, int):
                chunks.append(create_empty_batch(context, branches))
                continue
            branch_batch = branches.scope.batch
            if merged_batch.unique_key is not None:
                branch_batch.unique_key = merged_batch.unique_key | {draw.name}
            components = self.expand_body(branches.scope, continuation, span)
            chunk = compute_mixtures(
                branches.offsets, branches.probabilities, components, branch_batch
            )
            _add_omission_errors(chunk, branches, components)
            chunks.append(chunk)
            entry_count += chunk.entry_count
            row_count += chunk.row_count
            projected_count = entry_count * merged_batch.size / row_count
            context.budget.check_limit("outcomes", entry_count, projected_count)
        return concatenate_batches(chunks)

    def _find_cache(self, draw: ir.Draw) -> DrawCache | None:
        cache = self.factorizer and self.factorizer.cache
        return cache if cache and draw in cache else None

    def _analyze_draw(
        self, context: CompilationContext, draw: ir.Draw, continuation: ir.Body
    ) -> _DrawAnalysis:
        if len(continuation.draws) >= (max_draw_count := limits.MAX_CONSECUTIVE_DRAWS):
            message = f"this block has more than {max_draw_count} consecutive draws"
            raise LimitExceededError(message, "use `binomial` for a sum of `bernoulli` draws")
        analysis = _DrawAnalysis(DrawTail(context, draw), collect_names(draw, continuation))
        if self._find_cache(draw):
            analysis.copied_variables = find_copied_variables(self.state_space, draw, continuation)
            analysis.censoring_variable = find_censoring_variable(
                context.program, draw, continuation
            )
        return analysis

    def _expand_cases(self, scope: Scope, body: ir.Body, span: Span) -> DistributionBatch:
        case_expansions = []
        for case in body.cases:
            if case.condition is None:
                matched_scope, scope = scope, scope.filter_rows(NO_ROWS)
            else:
                matched_scope, scope = scope.partition_rows(case.condition)
            if matched_scope:
                expansion = self.expand_body(matched_scope.compact_rows(), case.body, case.span)
                case_expansions.append((matched_scope.get_active_rows(), expansion))
        scope.exclude_invalid_rows(scope.mask, _diagnose_unmatched_case, body.cases[-1].span)
        return scatter_batches(case_expansions, scope.batch)

    def _expand_outcomes(self, scope: Scope, body: ir.Body, span: Span) -> DistributionBatch:
        row_count, zero_column = scope.batch.size, scope.batch.context.create_zeros(1)
        if not body.outcomes or (self.omits_successors and not _has_outcome_rewards(body)):
            return create_empty_batch(scope.batch.context, row_count)
        scope.budget.check_limit("outcomes", row_count * len(body.outcomes))
        expressions = [outcome.probability for outcome in body.outcomes]
        _, probabilities = validation.evaluate_distribution(scope, expressions, span)
        successors, outcome_rewards, support_masks = [], [], []
        means = magnitudes = zero_column
        tracker = scope.batch.context.error_tracker
        for outcome, probability in zip(body.outcomes, probabilities, strict=True):
            support_scope = scope.filter_rows(probability > 0)
            if not self.omits_successors:
                resolve_target = partial(self.state_space.resolve_target, outcome.target)
                resolved_scope, successor = support_scope.run_with_recovery(
                    resolve_target, np.zeros(1, np.int32)
                )
                successors.append(successor)
                support_masks.append(resolved_scope.mask)
            reward = zero_column
            if outcome.reward is not None:
                reward = validation.evaluate_reward(
                    support_scope, outcome.reward, body.outcomes[0].span
                )
                if (
                    outcome.probability is None and len(body.outcomes) == 1
                ):  # the outcome has probability 1
                    means, magnitudes = reward, tracker.compute_magnitudes(reward)
                else:
                    means = means + probability * reward
                    magnitudes = magnitudes + tracker.compute_magnitudes(reward, probability)
            outcome_rewards.append(reward)
        if self.omits_successors:
            expansion = create_empty_batch(scope.batch.context, row_count)
            expansion.rewards = expansion.rewards + means
            expansion.reward_magnitudes = expansion.reward_magnitudes + magnitudes
            return expansion
        fields = [successors, probabilities]
        if self.per_outcome_rewards:
            fields, means = [*fields, outcome_rewards], zero_column
        indptr, (indices, data, *entry_rewards) = _compress_rows(support_masks, fields, row_count)
        return DistributionBatch(
            broadcast_column(means, row_count),
            broadcast_column(magnitudes, row_count),
            CSRMatrix(indptr, indices, data),
            *entry_rewards,
        )


def bind_speculative_let(scope: Scope, let: ir.SpeculativeLet) -> None:
    """Bind `let` as `Scope.bind_let` does, and also defer a value that exceeds a limit."""
    try:
        with scope.budget.begin_transaction():
            value = scope.evaluate_expression(let.value) if scope else from_constant(0)
        scope.batch.variables[let.name] = value
    except EvaluationError, LimitExceededError:
        scope.batch.variables[let.name] = DeferredExpression(let.value)


def _has_outcome_rewards(body: ir.Body) -> bool:
    return any(outcome.reward is not None for outcome in body.outcomes)


def _has_rewards(body: ir.Body) -> bool:
    return any(x.rewards or _has_outcome_rewards(x) for x, _ in body.iterate_bodies())


def _sums_rewards(body: ir.Body) -> bool:
    """Return whether `body` has several rewards, and neither draws nor cases."""
    if body.cases or body.draws:
        return False
    return len(body.rewards) + sum(outcome.reward is not None for outcome in body.outcomes) > 1


def _add_omission_errors(
    mixtures: DistributionBatch, branches: draws.DrawBranches, components: DistributionBatch
) -> None:
    """Add the truncation error of `branches` to the `reward_magnitudes` of `mixtures`."""
    for tail, omission in branches.omissions:
        errors, divergent_mask = tail.bound_reward_errors(
            omission, branches.offsets, branches.probabilities, components.reward_magnitudes
        )
        relative_error = tail.context.error_tracker.relative_error
        mixtures.reward_magnitudes = mixtures.reward_magnitudes + errors / relative_error
        # An invalid parameter in one row leaves the tail unbounded in all rows.
        is_invalid = tail.context.error_log.has_other_error(tail.draw.span, diagnose_divergence)
        if divergent_mask.any() and not is_invalid:
            invalid_mask = divergent_mask.repeat(np.diff(branches.offsets))
            branches.scope.exclude_invalid_rows(invalid_mask, diagnose_divergence, tail.draw.span)


def _compress_rows(
    support_masks: list[Mask], fields: list[list[Numbers]], row_count: int
) -> tuple[Indices, list[Numbers]]:
    """Return the CSR `indptr` and entries of the per-outcome `fields`, within `support_masks`."""
    outcome_count = len(support_masks)
    entries = [
        stack_columns(columns, row_count).ravel()
        if outcome_count > 1
        else broadcast_column(columns[0], row_count)
        for columns in fields
    ]
    if all(mask.all() for mask in support_masks):
        entry_count = row_count * outcome_count
        return np.arange(
            0, entry_count + 1, outcome_count, dtype=select_index_dtype(entry_count)
        ), entries
    nonzero_indices = np.flatnonzero(stack_columns(support_masks, row_count))
    lengths = broadcast_column(sum(support_masks, np.zeros(1, dtype=np.int32)), row_count)
    return compute_offsets(lengths), [column.take(nonzero_indices) for column in entries]
