"""Selects and rewrites the actions whose draws are kept as factors."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.distribution_batch import BatchConcatenator, DistributionBatch
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.budget import Resource
from mdpl.compiler.evaluation.error_tracker import Errors
from mdpl.compiler.factoring.path_counts import count_paths
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.linalg.factored import MIN_OPERAND, FactoredMatrix
from mdpl.support import limits
lazy from mdpl.compiler.factoring.convolution import fuse_draws
lazy from mdpl.compiler.factoring.draw_cache import DrawCache
lazy from mdpl.compiler.factoring.hoisting import Hoister
lazy from mdpl.compiler.factoring.reward_terms import expand_reward_terms
lazy from mdpl.compiler.factoring.unrolling import Unroller

MAX_UNFACTORED_PATHS = 8  # the factors of three binary draws have 6 entries, and the product has 8
MAX_TERM_COUNT = 1e20  # bounds the number of entries that one row of a product sums


class Factorizer:
    """Rewrites bodies and caches their factors, in a float pass over `state_count` states.

    If `state_count` is None, bodies are only rewritten, and every successor is a state.
    """

    def __init__(
        self,
        context: CompilationContext,
        state_count: int | None,
        per_outcome_rewards: bool = False,
    ) -> None:
        self._context, self._state_count = context, state_count
        self._per_outcome_rewards = per_outcome_rewards
        self._bodies: dict[ir.Action, ir.Body | None] = {}  # None if it is not factored
        self._has_syntax_errors = any(d.severity == "error" for d in context.program.diagnostics)
        self.cache: DrawCache | None = None  # created for the first factored action

    def create_copy(self, context: CompilationContext) -> Factorizer:
        """Return a factorizer for `context` with the same settings and an empty cache."""
        return Factorizer(context, self._state_count, self._per_outcome_rewards)

    def start_body(self, state: ir.State, action: ir.Action) -> ir.Body:
        """Start error tracking for a batch of `action`, and return its possibly rewritten body."""
        if action not in self._bodies:
            self._bodies[action] = self._rewrite_body(state, action.body)
        if (body := self._bodies[action]) is None:
            return action.body
        # A batch reuses the nodes of earlier batches, and so inherits their errors.
        tracker = self._context.error_tracker
        tracker.resume_body(action)
        step_count = sum(len(nested.steps) for nested, _ in body.iterate_bodies())
        tracker.record_errors(action.span, "split rewards", step_count * ROUNDING_ERROR)
        return body

    def _rewrite_body(self, state: ir.State, body: ir.Body) -> ir.Body | None:
        """Return an equivalent of `body` in which fewer assignments are live at each draw."""
        context = self._context
        if self._has_syntax_errors or len(body.draws) > limits.MAX_CONSECUTIVE_DRAWS:
            return None
        if count_paths(context, body) <= MAX_UNFACTORED_PATHS:
            return None
        start = body.steps.index(body.draws[0]) if body.draws else len(body.steps)
        suffix = Unroller(context).unroll_body(body.skip_steps(start), {})
        suffix = expand_reward_terms(context, suffix)
        suffix = fuse_draws(suffix, context.program, self._per_outcome_rewards)
        body = Hoister(context.program).hoist_body(suffix).prepend_steps(*body.steps[:start])
        if self._state_count is not None:
            self.cache = self.cache or DrawCache(self._state_count)
            self.cache.add_body(state, body)
        return body

    def link_transitions(
        self, choices: DistributionBatch
    ) -> tuple[DistributionBatch, FactoredMatrix | None]:
        """Link the cached factors to `choices`, and return them with a `FactoredMatrix` or None.

        The factors are multiplied out unless their product needs much more memory than the factors.
        """
        choices, layers = self._link_layers(choices)
        if not layers or self._context.has_errors:
            return choices, None
        assert self._state_count is not None
        factors = tuple(layer.distributions for layer in layers)
        matrix = FactoredMatrix(choices.distributions, factors, self._state_count)
        if matrix.may_underflow:
            tracker, error = self._context.error_tracker, MIN_OPERAND * MAX_TERM_COUNT
            relative_error, absolute_error, _ = tracker.model_errors
            tracker.model_errors = Errors(relative_error, absolute_error + error)
        if isinstance(product := matrix.simplify(), FactoredMatrix):
            row_counts = [layer.row_count for layer in matrix.layers]
            matrix = FactoredMatrix.from_stacked_layers(
                matrix.stack_layers(), row_counts, self._state_count
            )
            return replace(choices, distributions=matrix.rows), matrix
        return replace(choices, distributions=product), None

    def link_outcomes(self, choices: DistributionBatch) -> OutcomeGraph:
        """Link the cached factors to `choices`, which have per-outcome rewards, as a graph."""
        operand_count = self.cache.operand_count if self.cache else 0
        sum_step_count = sum(self.cache.step_counts.values()) if self.cache else 0
        choices, layers = self._link_layers(choices)
        zeros = np.zeros(choices.distributions.row_count)
        distributions = replace(choices, rewards=zeros, distribution_of_row=None)
        max_depth = len(layers) + sum_step_count + 1
        rows = distributions
        row_of_choice = choices.get_distribution_indices().astype(np.int32, copy=False)
        if layers:
            concatenator = BatchConcatenator()
            while layers:  # each layer is freed once it is copied
                concatenator.append_batch(layers.pop(0))
            concatenator.append_batch(distributions)
            rows = concatenator.build_batch()
            row_of_choice += rows.row_count - len(zeros)
        return OutcomeGraph(
            rows.distributions,
            np.zeros(0) if rows.entry_rewards is None else rows.entry_rewards,
            row_of_choice,
            choices.rewards,
            max_depth,
            operand_mask=np.arange(rows.row_count) < operand_count if operand_count else None,
        )

    def _link_layers(
        self, choices: DistributionBatch
    ) -> tuple[DistributionBatch, list[DistributionBatch]]:
        cache, self.cache = self.cache, None
        return cache.link_factors(choices) if cache else (choices, [])

    @property
    def amortized_usage(self) -> Counter[Resource]:
        return self.cache.amortized_usage if self.cache else Counter()


def create_factorizer(context: CompilationContext, state_count: int) -> Factorizer | None:
    """Return the factorizer of a pass over `state_count` states, or None if the pass is exact."""
    return None if context.budget.is_exact else Factorizer(context, state_count)
