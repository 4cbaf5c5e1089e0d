"""Traces of the textbook iterative methods, on the model as written, with no preprocessing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import override

import numpy as np

from mdpl.analysis.values import solve_policy
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Frame
from mdpl.core.transforms import (
    make_deterministic_policy,
    make_uniform_policy,
    select_first_choices,
)
from mdpl.linalg.arrays import Numbers
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.greedy import create_backup, find_rounding_ties
from mdpl.solvers.bellman.problem import Problem
from mdpl.solvers.methods.iterative import Initialization, Iterate, run_policy_evaluation
from mdpl.solvers.methods.registry import ITERATIVE_METHODS
from mdpl.solvers.results import convert_to_reported_values
from mdpl.solvers.task import Task

TRACEABLE_METHODS = {"policy-evaluation": run_policy_evaluation, **ITERATIVE_METHODS}
# These also apply to a finite horizon, and to a game.
SYNCHRONOUS_METHODS = ("policy-evaluation", "value-iteration")


@dataclass(frozen=True, eq=False, kw_only=True)
class _GameProblem(Problem):
    model: Model

    @override
    def compute_backup(self, values: Numbers) -> Backup:
        q = self.mdp.compute_action_values(values, self.gamma)
        choices = _create_player_backup(self.model, values, q).selected_choices
        return Backup(values, q, self.model.select_best_values(q), choices)


def _create_player_backup(model: Model, values: Numbers, q: Numbers) -> Backup:
    """Return the backup of `q`, negated in opponent states so that both players maximize."""
    return create_backup(model.tensors, values, model.negate_opponent_values(q))


def iterate_solver(
    model: Model,
    method: str,
    objective: Objective,
    *,
    policy: Numbers | None = None,
    initial_values: Numbers | None = None,
    sweeps: int | None = None,
) -> Iterator[Iterate]:
    """Yield the iterates of `method` from `policy` (default: uniform) and `initial_values` (0).

    The iterator ends at the horizon or after a sweep that changes no value, so it may be infinite.
    """
    mdp, gamma = model.tensors, model.arithmetic.convert(objective.gamma)

    def evaluate_policy(policy: Numbers) -> Backup:
        [solution] = solve_policy(Task.from_model(model, objective), policy)
        return create_backup(mdp, solution.certificate.values, solution.certificate.q)

    initial_policy = make_uniform_policy(mdp) if policy is None else policy
    values = _get_initial_values(model, objective, initial_values)
    iterates = TRACEABLE_METHODS[method](
        Problem(mdp, gamma, sweeps=sweeps)
        if model.opponent_mask is None
        else _GameProblem(mdp, gamma, model=model),
        Initialization(values, lambda: initial_policy, evaluate_policy),
    )
    if objective.horizon is None:
        return _take_until_fixed_point(iterates)
    return islice(iterates, objective.horizon + 1)


def build_solver_frame(model: Model, method: str, objective: Objective, iterate: Iterate) -> Frame:
    mdp, backup, policy = model.tensors, iterate.backup, iterate.policy
    greedy_mask = find_rounding_ties(mdp, _create_player_backup(model, backup.values, backup.q))
    if policy is None:
        policy = make_deterministic_policy(mdp, select_first_choices(mdp, greedy_mask))
    caption = f"{get_iteration_label(method)} {iterate.iteration}"
    return Frame(
        model=model,
        objective=objective,
        subject="policy" if iterate.phase else "estimate",
        caption=f"{caption}: {iterate.phase}" if iterate.phase else caption,
        values=convert_to_reported_values(model, backup.values),
        q=convert_to_reported_values(model, backup.q),
        policy=policy,
        greedy=greedy_mask,
        step=iterate.iteration,
    )


def get_iteration_label(method: str) -> str:
    return "Round" if "policy-iteration" in method else "Sweep"


def _get_initial_values(model: Model, objective: Objective, values: Numbers | None) -> Numbers:
    zeros = model.arithmetic.zeros(len(model.states))
    if values is None and objective.horizon is not None:
        values = model.final_rewards
    return zeros if values is None else np.where(model.tensors.terminal_mask, zeros, values)


def _take_until_fixed_point(iterates: Iterator[Iterate]) -> Iterator[Iterate]:
    previous_values = np.zeros(0)
    for iterate in iterates:
        yield iterate
        if iterate.phase is None and np.array_equal(iterate.backup.values, previous_values):
            return
        previous_values = iterate.backup.values
