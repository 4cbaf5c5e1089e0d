"""Finds the rows of an inexact column that have equal values but different derivations.

A running sum such as `x + sqrt(2) * d` has exponentially many derivations, and few values.
"""

from collections.abc import Hashable

import numpy as np

from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.formulas import Formula, create_tape
from mdpl.compiler.evaluation.refinement import INITIAL_PRECISION
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.values import ItemList
lazy from mdpl.compiler.evaluation import reals, symbolic

# A normal form costs as much as about 100 rows, so it must prevent exponential growth.
MIN_BATCH_DEPTH = 6  # each draw adds one or two levels
MIN_DERIVATIONS = 64
MIN_DERIVATIONS_PER_VALUE = 2


def unify_equal_values(value: object, budget: Budget) -> None:
    """Assign equal formula keys to the provably equal rows of an inexact `value`.

    All rows must be active. A formula with fewer than MIN_DERIVATIONS derivations is skipped.
    """
    if isinstance(value, ItemList) and value.is_varying:
        for item in value.items:
            unify_equal_values(item, budget)
    elif isinstance(value, Scalar) and value.approximation and len(value) >= MIN_DERIVATIONS:
        _unify_rows(value, value.approximation.formula, budget)


def _unify_rows(value: Scalar, formula: Formula, budget: Budget) -> None:
    midpoints, radii = value.to_ball()
    cluster_count = 1 + np.count_nonzero(np.diff(np.sort(midpoints)) > 2 * np.median(radii))
    min_derivations = max(MIN_DERIVATIONS, MIN_DERIVATIONS_PER_VALUE * int(cluster_count))
    if len(value) < min_derivations or len(np.unique(formula.keys)) < min_derivations:
        return
    tape = create_tape(formula, np.arange(len(value)), stops_at_unified=True)
    with reals.set_precision(INITIAL_PRECISION):
        values = symbolic.evaluate_tape(tape, budget)
    indices, inverse_indices = np.unique(tape.results, return_inverse=True)
    first_indices: dict[Hashable, int] = {}
    keys = [first_indices.setdefault(values[i].form.create_key(), i) for i in indices.tolist()]
    formula.keys = np.array(keys)[inverse_indices]
    formula.unified_values = np.fromiter(values, dtype=object)[formula.keys]
