"""Initializes an iterative method, and runs it until convergence or a predicted sweep limit."""

import math
from collections.abc import Callable

import numpy as np

from mdpl.core.transforms import induce_markov_chain, make_choice_mask, make_deterministic_policy
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.linalg.linear_solvers import DirectSolver
from mdpl.linalg.linear_systems import COOMatrix
from mdpl.solvers import messages
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.bellman.rounding import bound_backup_error
from mdpl.solvers.methods.evaluation_system import build_evaluation_matrix
from mdpl.solvers.methods.iterative import Initialization, IterativeMethod
from mdpl.support import progress

RATE_CHECK_INTERVAL = 5_000  # sweeps between estimates of the convergence rate
MAX_SWEEPS = 500_000  # in addition to one per state, which values may need to propagate
NOISE_ERROR_FACTOR = 5_000  # a residual within this many backup errors may be only rounding error
MAX_NOISY_ITERATIONS = 20


def run_until_converged(
    method_name: str, run_method: IterativeMethod, problem: Problem
) -> MethodResult:
    """Run `run_method` on `problem` until it converges.

    Raise `NoAnswerError` if the observed convergence rate predicts more than `MAX_SWEEPS`.
    """
    sweep_count, noisy_count = -problem.mdp.state_count, 0
    checkpoint_sweep_count, checkpoint_residual = 0, math.inf
    for iterate in run_method(problem, create_initialization(problem)):
        progress.report_progress(method_name, iterate.iteration)
        backup = iterate.backup
        if iterate.phase == "evaluate":  # rounding in a linear solve can appear as an improvement
            noisy_count += _is_rounding_noise(problem, backup)
        if problem.has_converged(backup) or noisy_count > MAX_NOISY_ITERATIONS:
            break
        sweep_count += iterate.sweep_count
        if (interval := sweep_count - checkpoint_sweep_count) >= RATE_CHECK_INTERVAL:
            interval_count = _estimate_remaining_intervals(problem, backup, checkpoint_residual)
            if sweep_count + interval * interval_count > MAX_SWEEPS:
                if _is_rounding_noise(problem, backup):
                    break
                raise messages.create_convergence_error(method_name, iterate.iteration, MAX_SWEEPS)
            checkpoint_sweep_count, checkpoint_residual = (
                sweep_count,
                problem.compute_residual(backup),
            )
    return MethodResult(iterate.backup, method_name, iterate.iteration)


def create_initialization(
    problem: Problem, create_solver: Callable[[COOMatrix], DirectSolver] | None = None
) -> Initialization:
    """Return the initial values, initial proper policy and policy evaluator for `problem`."""
    mdp, initial_values = problem.mdp, problem.initial_values
    if initial_values is None:
        initial_values = mdp.arithmetic.zeros(mdp.state_count)

    def get_policy() -> Numbers:
        if problem.gamma == 1 and problem.initial_values is None:
            return make_deterministic_policy(mdp, problem.proper_policy)
        greedy_choices = problem.compute_backup(initial_values).selected_choices
        return make_deterministic_policy(mdp, make_policy_proper(problem, greedy_choices))

    def evaluate_policy(policy: Numbers) -> Backup:
        """Solve v = r + γ P v for `policy`, and return the Bellman backup of v."""
        chain = induce_markov_chain(mdp, policy)
        values, nonterminal_mask = mdp.arithmetic.zeros(mdp.state_count), ~chain.terminal_mask
        matrix = build_evaluation_matrix(chain, nonterminal_mask, problem.gamma)
        solver = (create_solver or mdp.arithmetic.create_solver)(matrix)
        values[nonterminal_mask] = solver.solve(chain.choice_rewards)
        return problem.compute_backup(values)

    return Initialization(initial_values, get_policy, evaluate_policy)


def make_policy_proper(problem: Problem, selected_choices: Indices) -> Indices:
    """Return `selected_choices`, with a proper choice in each state that cannot terminate.

    If `problem.gamma` < 1, `selected_choices` is returned unchanged.
    """
    if problem.gamma < 1:
        return selected_choices
    mdp = problem.mdp
    choice_mask = make_choice_mask(mdp, selected_choices)
    search = search_breadth_first(mdp, mdp.terminal_mask, "backward", choice_mask=choice_mask)
    if search.reached_mask.all():
        return selected_choices
    return np.where(search.reached_mask, selected_choices, problem.proper_policy)


def _is_rounding_noise(problem: Problem, backup: Backup) -> bool:
    noise_level = NOISE_ERROR_FACTOR * bound_backup_error(problem.mdp, backup)
    return not problem.compute_residual(backup) > noise_level


def _estimate_remaining_intervals(
    problem: Problem, backup: Backup, previous_residual: float
) -> float:
    """Estimate the rate-check intervals until `backup` converges, given `previous_residual`."""
    residual = problem.compute_residual(backup)
    if not residual < previous_residual:
        return math.inf
    target_residual = problem.compute_target_residual(backup)
    return math.log(residual / target_residual) / math.log(previous_residual / residual)
