"""The true values with which learners are compared, for one model or for many reward vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpl.analysis.values import solve_optimal, solve_policy
from mdpl.core.model import Model, ModelSource
from mdpl.core.objective import Objective
from mdpl.core.replication import replicate_model
from mdpl.core.solution import Solution
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.core.transforms import (
    broadcast_states,
    get_distribution_indices,
    make_deterministic_policy,
    make_epsilon_soft,
    make_uniform_policy,
)
from mdpl.linalg.arrays import Mask, Vector, compute_segment_ids
from mdpl.linalg.factored import FactoredMatrix, to_factored
from mdpl.linalg.sparse import CSRMatrix
from mdpl.solvers.task import Task
from mdpl.support.errors import NoAnswerError


class TargetPolicy(NamedTuple):
    """A given policy or, if `probabilities` is None, the best `epsilon`-soft policy."""

    probabilities: Vector | None = None  # per choice; in `solve_copies`, a row per copy
    epsilon: float = 0.0


OPTIMAL_TARGET = TargetPolicy()


class SolvedCopies(NamedTuple):
    """Each array has a row per copy of a model. A copy with no solution has NaN values."""

    values: Vector
    greedy_mask: Mask
    errors: Vector  # bounds the error of each value


def solve_target(model: Model, objective: Objective, target: TargetPolicy) -> Solution:
    task, policy = Task.from_model(model, objective), target.probabilities
    if policy is None and target.epsilon:
        soft_mdp = _mix_uniform_actions(model.tensors, target.epsilon)
        soft_model = replace(model, tensors=soft_mdp, source=ModelSource())
        selected_choices = solve_target(
            soft_model, objective, OPTIMAL_TARGET
        ).certificate.selected_choices
        greedy_policy = make_deterministic_policy(model.tensors, selected_choices)
        policy = make_epsilon_soft(model.tensors, greedy_policy, target.epsilon)
    [solution] = solve_optimal(task) if policy is None else solve_policy(task, policy.ravel())
    return solution


def solve_copies(
    models: Sequence[Model], objective: Objective, target: TargetPolicy
) -> SolvedCopies:
    """Solve for `target` in `models`, which differ only in rewards, as one disjoint union."""
    copy_count, union_model = len(models), models[0]
    if copy_count > 1:
        union_model = replicate_model(models[0], copy_count)
        if any(model is not models[0] for model in models):
            rewards = np.concatenate([model.tensors.choice_rewards for model in models])
            union_model = replace(union_model, tensors=union_model.tensors.replace_rewards(rewards))
    try:
        certificate = solve_target(union_model, objective, target).certificate
    except NoAnswerError:
        if copy_count == 1:
            values = np.full((1, len(union_model.states)), np.nan)
            return SolvedCopies(
                values, np.zeros((1, union_model.tensors.choice_count), bool), values
            )
        policies, partial_solutions = target.probabilities, []
        # Bisect, to isolate the copies whose values are undefined.
        for half_slice in slice(copy_count // 2), slice(copy_count // 2, None):
            half_target = target if policies is None else TargetPolicy(policies[half_slice])
            partial_solutions.append(solve_copies(models[half_slice], objective, half_target))
        return SolvedCopies(*map(np.concatenate, zip(*partial_solutions, strict=True)))
    return SolvedCopies(
        certificate.values.astype(float).reshape(copy_count, -1),
        certificate.greedy_mask.reshape(copy_count, -1),
        certificate.errors.astype(float).reshape(copy_count, -1),
    )


def compute_start_mean(model: Model, values: Vector) -> Vector:
    """Return the mean of `values` over the initial distribution, along the last axis."""
    initial_distribution = model.initial_distribution
    with np.errstate(invalid="ignore"):
        mean: Vector = np.sum(
            values[..., initial_distribution > 0] * initial_distribution[initial_distribution > 0],
            axis=-1,
        )
    return mean


def _mix_uniform_actions(mdp: SparseMDP, epsilon: float) -> SparseMDP:
    """Return `mdp` in which a uniformly random action is executed with probability `epsilon`.

    Its optimal policies give the best ε-soft policies of `mdp` (Sutton and Barto, section 5.4).
    """
    mdp = mdp.convert_to_float()
    matrix = to_factored(mdp.transitions, mdp.state_count)
    policy, offsets = make_uniform_policy(mdp), np.unique(mdp.choice_offsets)
    rows = get_distribution_indices(mdp, np.arange(mdp.choice_count)) + matrix.factor_offsets[-1]
    # A further factor has the uniform mixture of each nonterminal state.
    uniform_factor, segments = CSRMatrix(offsets, rows, policy), compute_segment_ids(offsets)
    uniform_rows = matrix.factor_offsets[-1] + matrix.row_count + segments
    weights = [1 - epsilon, epsilon] if epsilon < 1 else [1.0]
    indices = [rows, uniform_rows] if epsilon < 1 else [uniform_rows]
    mixtures = CSRMatrix(
        len(weights) * np.arange(mdp.choice_count + 1),
        np.column_stack(indices).ravel(),
        np.tile(weights, mdp.choice_count),
    )
    transitions = FactoredMatrix(mixtures, (*matrix.layers, uniform_factor), mdp.state_count)
    mean_rewards = broadcast_states(mdp, mdp.sum_by_state(policy * mdp.choice_rewards))
    rewards = RewardModel((1 - epsilon) * mdp.choice_rewards + epsilon * mean_rewards)
    return SparseMDP(mdp.choice_offsets, transitions.simplify(), rewards)
