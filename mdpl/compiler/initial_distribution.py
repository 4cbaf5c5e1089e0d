"""Evaluates the `start` statement of a program."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.body_expansion import BodyExpander
from mdpl.compiler.evaluation.batch import CompilationContext, create_single_row_batch
from mdpl.compiler.evaluation.error_tracker import MIN_PROBABILITY, ErrorTracker
from mdpl.compiler.evaluation.errors import ErrorContext, LimitExceededError, attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.state_space import StateSpace
from mdpl.linalg.arrays import Numbers
from mdpl.linalg.sparse import CSRMatrix


def expand_start(
    context: CompilationContext, state_space: StateSpace, start: ir.Start
) -> CSRMatrix:
    """Return the distribution of `start`, as a matrix of one row."""
    scope = Scope(create_single_row_batch(context, ErrorContext(is_start=True)))
    with attach_span(start.span):
        result = BodyExpander(state_space).expand_body(scope, start.body, start.span)
        return result.expand_distributions().distributions


def compile_start(
    context: CompilationContext, state_space: StateSpace
) -> tuple[Numbers | None, tuple[float, float]]:
    """Return the initial distribution over `state_space` (None if undeclared) and its errors."""
    if context.program.start is None:
        return None, (0.0, 0.0)
    # The rounding of these probabilities does not affect the value of any state.
    start = context.program.start
    start_context = replace(context, error_tracker=ErrorTracker())
    distribution = expand_start(start_context, state_space, start)
    if start_context.error_tracker.truncated_draws:
        extended_context = context.create_speculative_context(MIN_PROBABILITY)
        with suppress(LimitExceededError):
            extended_distribution = expand_start(extended_context, state_space, start)
            if not extended_context.error_log.error_count:  # otherwise the tail leads to no state
                start_context, distribution = extended_context, extended_distribution
    start_probabilities = context.create_zeros(state_space.state_count)
    np.add.at(start_probabilities, distribution.indices, distribution.data)
    start_context.error_tracker.finish_body()
    context.error_tracker.truncated_draws |= start_context.error_tracker.truncated_draws
    return start_probabilities, start_context.error_tracker.model_errors[:2]
