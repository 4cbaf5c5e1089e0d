"""Action values, ties and policy improvement, for values that may be infinite."""

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import broadcast_states, make_deterministic_policy, select_first_choices
from mdpl.graph.search import find_choices_into
from mdpl.linalg.arrays import Mask, Number, Numbers, Vector
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.rounding import (
    bound_model_errors,
    bound_relative_error,
    compute_finite_norm,
)

TIE_ERROR_FACTOR = 16  # during iteration, q values within this many backup errors are tied


def compute_extended_action_values(mdp: SparseMDP, values: Numbers, gamma: Number) -> Numbers:
    """Return q for extended-real `values`. It is NaN if successors have both inf and −inf."""
    finite_mask = mdp.arithmetic.is_finite(values)
    q = mdp.compute_action_values(np.where(finite_mask, values, 0), gamma)
    if not finite_mask.all():
        positive_mask = find_choices_into(mdp, values == np.inf)
        negative_mask = find_choices_into(mdp, values == -np.inf)
        q[positive_mask], q[negative_mask] = np.inf, -np.inf
        q[positive_mask & negative_mask] = np.nan
    return q


def create_backup(mdp: SparseMDP, values: Numbers, q: Numbers) -> Backup:
    """Build a `Backup` from precomputed `q`, ignoring its NaN entries."""
    best_values = _maximize_defined_values(mdp, q)
    selected_choices = select_first_choices(mdp, q == best_values[mdp.state_of_choice])
    return Backup(values, q, best_values, selected_choices)


def find_ties(
    mdp: SparseMDP, q: Numbers, margin: Number | Vector, best_values: Numbers | None = None
) -> Mask:
    """Return the mask of the choices whose `q` is within `margin` of their state's maximum."""
    if best_values is None:
        best_values = _maximize_defined_values(mdp, q)
    with np.errstate(invalid="ignore"):
        thresholds = best_values if mdp.is_exact and not margin else best_values - margin
        tie_mask: Mask = q >= broadcast_states(mdp, thresholds)
    return tie_mask


def find_rounding_ties(mdp: SparseMDP, backup: Backup) -> Mask:
    """Return the mask of the choices that maximize `backup.q` up to rounding error."""
    if margin := TIE_ERROR_FACTOR * bound_relative_error(mdp):
        margin *= compute_finite_norm(backup.best_values)
    return find_ties(mdp, backup.q, margin, backup.best_values)


def find_greedy_choices(mdp: SparseMDP, q: Numbers, values: Numbers, errors: Vector) -> Mask:
    """Return the mask of the choices that may maximize `q`, given the `errors` of `values`."""
    if mdp.is_exact:
        return find_ties(mdp, q, 0)
    q_errors = bound_action_value_errors(mdp, values, errors)
    with np.errstate(invalid="ignore"):  # an error is inf if no bound was found
        lower_bounds = _maximize_defined_values(mdp, q - q_errors)
        return find_ties(mdp, np.add(q, q_errors, out=q_errors), 0, lower_bounds)


def bound_action_value_errors(mdp: SparseMDP, values: Vector, errors: Vector) -> Vector:
    """Bound the error of each action value computed from `values`, given their `errors`."""
    magnitudes = np.where(np.isinf(values), 0, np.abs(values))
    relative_error = bound_relative_error(mdp)
    q_errors = mdp.compute_expectation(errors + relative_error * magnitudes)
    q_errors += np.abs(mdp.choice_rewards) * relative_error
    q_errors += bound_model_errors(mdp, magnitudes.max())
    return q_errors


def improve_policy(
    mdp: SparseMDP, backup: Backup, policy: Numbers, stop_mask: Mask | None = None
) -> Numbers:
    """Return a greedy policy that keeps each tied action of `policy`, which prevents cycling.

    A tied choice in `stop_mask` is not kept, or values would spread by one state per iteration.
    """
    greedy_mask = find_rounding_ties(mdp, backup)
    retained_mask = greedy_mask & (policy == 1)
    retained_choices = select_first_choices(
        mdp, retained_mask if stop_mask is None else retained_mask & ~stop_mask
    )
    selected_choices = np.where(
        retained_choices == NO_CHOICE, select_first_choices(mdp, greedy_mask), retained_choices
    )
    return make_deterministic_policy(mdp, selected_choices)


def _maximize_defined_values(mdp: SparseMDP, q: Numbers) -> Numbers:
    is_defined = q == q  # np.isnan rejects Fractions
    return mdp.max_by_state(q if is_defined.all() else np.where(is_defined, q, -np.inf))
