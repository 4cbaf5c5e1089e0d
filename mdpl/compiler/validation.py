"""Evaluates probabilities and rewards, and checks `core.invariants` with source locations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation import arithmetic
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.batch import CompilationContext, create_single_row_batch
from mdpl.compiler.evaluation.columns import stack_columns, take_rows
from mdpl.compiler.evaluation.errors import ErrorContext, ErrorLog
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import refine_scalar, resolve_signs
from mdpl.compiler.evaluation.scalars import Scalar, from_constant, select_scalars
from mdpl.compiler.ir import Expression
from mdpl.core import invariants
from mdpl.core.rounded_probabilities import diagnose_rescaling
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support.errors import Diagnostic
from mdpl.support.source import Span

type ProbabilityDiagnoser = Callable[[str, float], Diagnostic]  # (choice, probability)
type SumDiagnoser = Callable[[str, list[float]], Diagnostic]  # (choice, probabilities)

MAX_UNSCALED_GAP = 8 * ROUNDING_ERROR  # float probabilities whose sum is this near 1 are unchanged


def evaluate_distribution(
    scope: Scope,
    expressions: Sequence[Expression | None],
    span: Span,
    diagnose_probability: ProbabilityDiagnoser = invariants.diagnose_probability,
    diagnose_sum: SumDiagnoser = invariants.diagnose_probability_sum,
) -> tuple[Scope, list[Numbers]]:
    """Evaluate and normalize the probability `expressions`; return the valid scope and columns.

    An expression that is None has probability 1. One that fails in a row has probability 0 there.
    """
    zero_column = scope.batch.context.create_zeros(1)
    valid_scope = scope
    columns = list[Numbers]()
    for expression in expressions:
        column = zero_column + 1
        if expression is not None:
            evaluate_value = partial(Scope.evaluate_accurately, expression=expression)
            evaluated_scope, column = evaluate_probability(
                scope, evaluate_value, expression.span, diagnose_probability, site=span
            )
            if evaluated_scope is not scope or not scope.mask.all():
                valid_scope = valid_scope.filter_rows(evaluated_scope.mask)
                column = np.where(evaluated_scope.mask, column, zero_column)
        columns.append(column)
    probability_sum = sum(columns, zero_column)
    sum_errors = abs(probability_sum - 1)
    is_normalized = sum_errors <= (0 if scope.budget.is_exact else MAX_UNSCALED_GAP)
    tracker = scope.batch.context.error_tracker
    if not scope.budget.is_exact and len(columns) > 1:
        sum_error = float(sum_errors.max(initial=0, where=is_normalized))
        tracker.record_errors(span, "sum", sum_error + 2 * len(columns) * ROUNDING_ERROR)
    if not is_normalized.all():
        if invariants.is_invalid_sum(valid_scope.select_active_entries(probability_sum)).any():
            valid_scope = validate_sums(
                valid_scope,
                stack_columns(columns, len(probability_sum)).ravel(),
                np.arange(len(probability_sum) + 1) * len(columns),
                probability_sum,
                span,
                diagnose_sum,
            )
        divisor = np.where(is_normalized | (probability_sum == 0), 1, probability_sum)
        columns = [column / divisor for column in columns]
    return valid_scope, [tracker.limit_underflow(column) for column in columns]


def validate_sums(
    scope: Scope,
    probabilities: Numbers,
    offsets: Indices,
    probability_sums: Numbers,
    span: Span,
    diagnose_sum: SumDiagnoser = invariants.diagnose_probability_sum,
) -> Scope:
    """Return the scope of the rows whose `probability_sums` are 1, up to decimal rounding.

    Record an error at `span` for the other rows, and a warning for rounded ones.
    """
    floats, context = probabilities.astype(float, copy=False), scope.batch.context
    invalid_mask, rounded_mask = invariants.classify_sums(
        floats, offsets, probability_sums.astype(float, copy=False)
    )
    rescaled_scope = scope.filter_rows(rounded_mask)
    if rescaled_scope and context.register_warning("rescaling", span):
        probability_sum = _get_float(probability_sums, int(rescaled_scope.mask.argmax()))
        description = str(scope.batch.locate_rows(rescaled_scope.mask)[2])
        location = context.program.source.get_location(span)
        context.diagnostics.append(diagnose_rescaling(description, probability_sum, location))

    def create_diagnostic(row: int, choice: ErrorContext) -> Diagnostic:
        row = min(row, len(probability_sums) - 1)  # constant probabilities have one row
        return diagnose_sum(str(choice), floats[offsets[row] : offsets[row + 1]].tolist())

    return scope.exclude_invalid_rows(invalid_mask, create_diagnostic, span)


def evaluate_probability(
    scope: Scope,
    evaluate_value: Callable[[Scope], Scalar],
    span: Span,
    diagnose_probability: ProbabilityDiagnoser = invariants.diagnose_probability,
    site: Span | None = None,
) -> tuple[Scope, Numbers]:
    """Call `evaluate_value`; return the scope of valid rows and the probability column."""
    scope, value = scope.run_with_recovery(evaluate_value, from_constant(0), span)
    column = scope.convert_number(value, span, site)
    scope = scope.exclude_invalid_rows(
        invariants.is_invalid_probability(column),
        lambda row, choice: diagnose_probability(str(choice), _get_float(column, row)),
        span,
    )
    return scope, column


def evaluate_reward(scope: Scope, reward: Expression, site: Span | None = None) -> Numbers:
    """Evaluate `reward`. Inactive and failing rows get 0, so that later errors are still found."""
    evaluate_value = partial(Scope.evaluate_accurately, expression=reward, allows_underflow=True)
    scope, value = scope.run_with_recovery(evaluate_value, from_constant(0))
    column = scope.convert_number(value, reward.span, site)
    validate_rewards(scope, value.to_floats() if scope.budget.is_exact else column, reward.span)
    zero_column = scope.batch.context.create_zeros(1)
    return column if scope.mask.all() else np.where(scope.mask, column, zero_column)


def evaluate_mean_reward(scope: Scope, body: ir.Body) -> Scalar:
    """Return the refined expected reward of a valid `body` that has no draws and no cases."""
    zero = probability_sum = mean = from_constant(0)
    for outcome in body.outcomes:
        probability = from_constant(1)
        if outcome.probability is not None:
            probability = resolve_signs(scope.evaluate_number(outcome.probability), scope)
        probability_sum = arithmetic.add(probability_sum, probability, scope)
        if outcome.reward and (support_scope := scope.filter_rows(probability.numerator > 0)):
            candidate_rewards = [zero, support_scope.evaluate_number(outcome.reward)]
            reward = select_scalars(candidate_rewards, support_scope.mask.view(np.int8))
            mean = arithmetic.add(mean, arithmetic.multiply(probability, reward, scope), scope)
    mean = arithmetic.divide(mean, probability_sum, scope)
    for step in body.rewards:
        mean = arithmetic.add(mean, scope.evaluate_number(step.amount), scope)
    return refine_scalar(mean, scope, allows_underflow=True)


def validate_rewards(scope: Scope, rewards: Numbers, span: Span) -> Scope:
    """Record an error at `span` for non-finite `rewards`; return the scope of the other rows."""
    return scope.exclude_invalid_rows(
        invariants.is_nonfinite(rewards),
        lambda row, choice: invariants.diagnose_reward(str(choice), _get_float(rewards, row)),
        span,
    )


def _get_float(column: Numbers, row: int) -> float:
    return float(take_rows(column, np.array([row]))[0])


def check_constant_probabilities(context: CompilationContext) -> None:
    """Validate the constant outcome probabilities of `context.program`, and log their errors.

    Errors elsewhere in an action may have prevented their evaluation.
    """
    program = context.program
    constants = {key: value for key, value in context.constants.items() if key in program.constants}
    isolated_context = replace(context, constants=constants, error_log=ErrorLog())
    for state in program.all_states:
        for action in state.actions:
            error_context = ErrorContext(state.name, action.name or None)
            scope = Scope(create_single_row_batch(isolated_context, error_context))
            for body, span in action.body.iterate_bodies(action.span):
                expressions = [outcome.probability for outcome in body.outcomes]
                if not (isolated_context.error_log.is_full or _is_trivially_valid(expressions)):
                    evaluate_distribution(scope, expressions, span)
    context.error_log.merge_entries(isolated_context.error_log)


def _is_trivially_valid(probabilities: list[ir.Expression | None]) -> bool:
    """Return whether `probabilities` is empty, `[None]`, or literals that form a distribution."""
    if probabilities in ([], [None]):
        return True
    literals = [node.value for node in probabilities if isinstance(node, ir.Literal)]
    return len(literals) == len(probabilities) and min(literals) >= 0 and sum(literals) == 1
