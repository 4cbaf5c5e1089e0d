"""The multinomial distribution, whose values are lists of counts."""

from dataclasses import dataclass

import numpy as np

from mdpl.compiler import ir, validation
from mdpl.compiler.evaluation import arithmetic
from mdpl.compiler.evaluation.columns import (
    broadcast_column,
    enumerate_segments,
    get_entry,
    stack_columns,
)
from mdpl.compiler.evaluation.errors import attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.functions import FUNCTIONS
from mdpl.compiler.evaluation.refinement import refine_scalar
from mdpl.compiler.evaluation.scalars import Scalar, from_constant, from_integers
from mdpl.compiler.evaluation.values import ItemList, iterate_items, to_number
from mdpl.core.invariants import is_invalid_probability
from mdpl.linalg.arrays import Indices, Numbers


@dataclass(frozen=True, eq=False)
class Multinomial:
    scope: Scope
    draw: ir.Draw
    trial_counts: Indices  # per row
    probabilities: list[Scalar]  # a column per category

    @classmethod
    def from_call(cls, scope: Scope, draw: ir.Draw, call: ir.Call) -> Multinomial:
        trial_counts = scope.fill_inactive_entries(scope.evaluate_integer(call.arguments[0]), 0)
        scope.reject_rows(
            trial_counts < 0,
            lambda row: f"`multinomial` requires n >= 0, got {get_entry(trial_counts, row)}",
        )
        with attach_span(call.arguments[1].span):
            items = iterate_items(scope.evaluate_list(call.arguments[1]), scope)
            probabilities = [refine_scalar(to_number(item, scope), scope) for item in items]
            probabilities = probabilities or [from_constant(0)]  # which has an invalid sum
            floats = [probability.to_floats() for probability in probabilities]
            matrix = stack_columns(floats, max(map(len, floats)))
            scope.reject_rows(
                is_invalid_probability(matrix).any(axis=1),
                lambda row: (
                    "the probabilities of `multinomial` must be from 0 to 1, got "
                    + scope.format_value(ItemList(probabilities), row)
                ),
            )
        # Normalizing the weights of the draw rescales probabilities that were rounded.
        offsets = np.arange(0, matrix.size + 1, len(floats))
        scope = validation.validate_sums(
            scope, matrix.ravel(), offsets, matrix.sum(axis=1), call.arguments[1].span
        )
        trial_counts = scope.fill_inactive_entries(trial_counts, 0)
        return cls(scope, draw, broadcast_column(trial_counts, scope.batch.size), probabilities)

    @property
    def support_sizes(self) -> Numbers:
        """The number of compositions of each row's `trial_counts` into the categories."""
        composition_counts = np.ones(len(self.trial_counts))
        for index in range(1, len(self.probabilities)):
            composition_counts = np.minimum(
                composition_counts * (self.trial_counts + index) / index, 1e18
            )
        return composition_counts

    def enumerate_support(self, rows: Indices, chunk_count: float) -> tuple[Scope, Numbers]:
        """Return a scope with a branch per count vector of each of `rows`, and their weights."""
        counts, remaining_trials = list[Indices](), self.trial_counts[rows]
        for _ in self.probabilities[1:]:
            parent_rows, values = enumerate_segments(remaining_trials + 1)
            counts = [*(column[parent_rows] for column in counts), values.astype(np.int64)]
            rows, remaining_trials = rows[parent_rows], remaining_trials[parent_rows] - values
        counts.append(remaining_trials)
        branches = Scope(self.scope.batch.take(rows, chunk_count))
        branches.batch.variables[self.draw.name] = ItemList(list(map(from_integers, counts)))

        def compute_weights(scope: Scope) -> Scalar:
            weight, trial_count = from_constant(1), np.zeros_like(remaining_trials)
            for column, probability in zip(counts, self.probabilities, strict=True):
                trial_count = trial_count + column
                count = from_integers(column)
                power = arithmetic.power(probability.take(rows), count, scope)
                coefficient = FUNCTIONS["comb"](scope, from_integers(trial_count), count)
                weight = arithmetic.multiply(weight, power, scope)
                weight = arithmetic.multiply(weight, to_number(coefficient, scope), scope)
            return refine_scalar(weight, scope)

        span = self.draw.span
        branches, weights = branches.run_with_recovery(compute_weights, from_constant(0), span)
        return branches, branches.convert_number(weights, span)
