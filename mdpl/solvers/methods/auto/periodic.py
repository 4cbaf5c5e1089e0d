"""Value iteration over whole periods, for a periodic model without terminal states.

A Gauss-Seidel sweep through the d cyclic classes, last first, makes d backups of class 0 at the
cost of one. MacQueen's extrapolation then applies to that class, with the discount γᵈ. At
γ = 1 the iteration is relative: the values are a bias, and the gain is subtracted after each sweep.
"""

import math
from functools import partial

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.graph.periodicity import CyclicClasses, find_cyclic_classes
from mdpl.linalg.arrays import NO_INDICES, Vector, compute_range
from mdpl.linalg.dense import DenseMatrix
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.methods.auto.sweeps import sweep_in_order

MIN_PERIOD = 4  # a shorter one gains less than a sweep loses by using one thread
MAX_SLOW_SWEEPS = 3  # that fail to halve the change; evaluating policies is then cheaper


def find_long_period_classes(mdp: SparseMDP) -> CyclicClasses | None:
    """Return the cyclic classes of `mdp` if its period is at least `MIN_PERIOD`; else None."""
    if isinstance(mdp.transitions, DenseMatrix):
        return None
    find_classes = partial(find_cyclic_classes, mdp, MIN_PERIOD)
    return mdp.cache.get_or_compute(find_cyclic_classes, find_classes)


def iterate_periods(problem: Problem, values: Vector, classes: CyclicClasses) -> MethodResult:
    """Sweep a copy of `values` through `classes` until it converges, or does so only slowly."""
    period, class_of_state = classes
    values = values.copy()
    order = np.argsort(-class_of_state, kind="stable")
    states = np.flatnonzero(class_of_state == 0)
    discount = problem.gamma**period
    previous_change, sweep_count, slow_sweep_count = math.inf, 0, 0
    while True:
        previous_values, gain = values[states], 0.0
        sweep_in_order(problem, values, order)
        minimum, maximum = compute_range(values[states] - previous_values)
        change = max(maximum, -minimum)  # it bounds the residual of the next backup
        if problem.gamma == 1:
            gain, change = (minimum + maximum) / 2 / period, (maximum - minimum) / 2
            values -= gain * (period - class_of_state)
        estimated_backup = Backup(values, values[:0], values + gain, NO_INDICES)
        sweep_count += 1
        slow_sweep_count += 2 * change > previous_change
        if (
            not change > problem.compute_target_residual(estimated_backup)
            or slow_sweep_count == MAX_SLOW_SWEEPS
        ):
            return MethodResult(problem.compute_backup(values), "gauss-seidel", sweep_count)
        if problem.gamma < 1:
            values[states] += (minimum + maximum) / 2 * discount / (1 - discount)
        previous_change = change
