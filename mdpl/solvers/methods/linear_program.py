"""The primal linear program: minimize Σ v(s) subject to v(s) ≥ r(s, a) + γ Σ p(s′ | s, a) v(s′)."""

from typing import Any

import numpy as np
lazy from scipy.optimize import linprog
lazy from scipy.sparse import csr_array, eye_array, hstack

from mdpl.linalg.arrays import Indices
from mdpl.solvers.bellman.problem import MethodResult, Problem
from mdpl.solvers.messages import METHOD_HINT
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError


def solve_linear_program(problem: Problem) -> MethodResult:
    mdp, gamma = problem.mdp, float(problem.gamma)
    if mdp.state_count > (limit := limits.scale_limit(limits.MAX_LINEAR_PROGRAM_STATES)):
        raise NoAnswerError(
            f"the linear program supports at most {limit:,} states, got {mdp.state_count:,}",
            hint=METHOD_HINT,
        )
    nonterminal_states = np.flatnonzero(~mdp.terminal_mask)
    sources = _build_selection_matrix(mdp.state_of_choice, mdp.state_count)[:, nonterminal_states]
    transitions = mdp.distribution_matrix[:, nonterminal_states]
    constraints: dict[str, Any]
    if mdp.distribution_of_choice is None:
        constraints = {"A_ub": gamma * transitions - sources}
    else:  # one auxiliary variable per shared distribution keeps the program sparse
        selection = _build_selection_matrix(mdp.distribution_of_choice, mdp.distribution_count)
        constraints = {
            "A_ub": hstack([-sources, gamma * selection]),
            "A_eq": hstack([transitions, -eye_array(mdp.distribution_count, format="csr")]),
            "b_eq": np.zeros(mdp.distribution_count),
        }
    scale = np.abs(mdp.choice_rewards).max(initial=0) or 1.0  # HiGHS's tolerances are absolute
    result = linprog(
        c=np.arange(constraints["A_ub"].shape[1]) < len(nonterminal_states),
        b_ub=-mdp.choice_rewards / scale,
        bounds=(None, None),
        method="highs-ipm",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        **constraints,
    )
    if result.x is None or not result.success:
        raise NoAnswerError(
            f"HiGHS could not solve the linear program: {result.message}", hint=METHOD_HINT
        )
    values = np.zeros(mdp.state_count)
    values[nonterminal_states] = scale * result.x[: len(nonterminal_states)]
    return MethodResult(problem.compute_backup(values), "linear-program", result.nit)


def _build_selection_matrix(columns: Indices, column_count: int) -> csr_array:
    """Return the matrix whose row i is the unit vector for `columns[i]`."""
    return csr_array(eye_array(column_count, format="csr")[columns])
