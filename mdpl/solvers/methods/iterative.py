"""The iterative methods in their textbook form, as generators of their iterates.

`driver` runs them to convergence, and `mdpl steps` shows the same iterates as frames.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np

from mdpl.core.transforms import (
    expand_distributions,
    induce_markov_chain,
    make_deterministic_policy,
)
from mdpl.linalg.arrays import Indices, Number, Numbers
from mdpl.linalg.sparse import CSRMatrix
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.greedy import improve_policy
from mdpl.solvers.bellman.problem import Problem
from mdpl.support.jit import Kernel

DEFAULT_SWEEP_COUNT = 20  # per iteration of modified policy iteration


@dataclass(frozen=True, eq=False)
class Iterate:
    iteration: int
    backup: Backup  # of the current values
    policy: Numbers | None = None  # π(a | s) per choice, if the method maintains a policy
    phase: Literal["evaluate", "improve"] | None = None  # in policy iteration
    sweep_count: int = 1  # since the previous iterate


@dataclass(frozen=True, eq=False)
class Initialization:
    """The initial values and policy of an iterative method, and its exact policy evaluation."""

    values: Numbers
    get_policy: Callable[[], Numbers]
    evaluate_policy: Callable[[Numbers], Backup]  # returns the backup of the policy's true values


type IterativeMethod = Callable[[Problem, Initialization], Iterator[Iterate]]


def run_policy_evaluation(problem: Problem, initialization: Initialization) -> Iterator[Iterate]:
    """Yield the iterates of synchronous policy evaluation on `problem`, from `initialization`."""
    values, policy = initialization.values, initialization.get_policy()
    for iteration in count():
        backup = problem.compute_backup(values)
        yield Iterate(iteration, backup, policy)
        values = problem.mdp.sum_by_state(policy * backup.q)


def run_value_iteration(problem: Problem, initialization: Initialization) -> Iterator[Iterate]:
    """Yield the iterates of value iteration, v(s) ← max q(s, a), from `initialization.values`."""
    values = initialization.values
    for iteration in count():
        backup = problem.compute_backup(values)
        yield Iterate(iteration, backup)
        values = backup.best_values


def run_gauss_seidel(problem: Problem, initialization: Initialization) -> Iterator[Iterate]:
    """Yield the iterates of in-place value iteration in state order, from `initialization`."""
    mdp, values = expand_distributions(problem.mdp), initialization.values
    for iteration in count():
        yield Iterate(iteration, problem.compute_backup(values))
        values = values.copy()
        if mdp.is_exact:  # numba does not support Fractions
            sweep = _sweep_in_place.interpreted
        else:
            sweep = _sweep_in_place.select_implementation(len(mdp.successors))
        sweep(mdp.choice_offsets, mdp.choice_rewards, mdp.distributions, problem.gamma, values)


def run_policy_iteration(problem: Problem, initialization: Initialization) -> Iterator[Iterate]:
    """Alternate policy evaluation and greedy improvement until the policy is stable."""
    policy = initialization.get_policy()
    for iteration in count(1):
        backup = initialization.evaluate_policy(policy)
        yield Iterate(iteration, backup, policy, "evaluate")
        improved_policy = improve_policy(problem.mdp, backup, policy, problem.stop_mask)
        if np.array_equal(improved_policy, policy):
            return
        policy = improved_policy
        yield Iterate(iteration, backup, policy, "improve")


def run_modified_policy_iteration(
    problem: Problem, initialization: Initialization
) -> Iterator[Iterate]:
    """Yield the iterates of modified policy iteration, with `problem.sweeps` sweeps per policy."""
    backup = problem.compute_backup(initialization.values)
    sweep_count = problem.sweeps or DEFAULT_SWEEP_COUNT
    yield Iterate(0, backup)
    for iteration in count(1):
        policy = make_deterministic_policy(problem.mdp, backup.selected_choices)
        chain = induce_markov_chain(problem.mdp, policy)
        values = backup.best_values.copy()
        for _ in range(sweep_count - 1):
            values[~chain.terminal_mask] = chain.compute_action_values(values, problem.gamma)
        backup = problem.compute_backup(values)
        yield Iterate(iteration, backup, policy, sweep_count=sweep_count)


@Kernel
def _sweep_in_place(
    choice_offsets: Indices,
    rewards: Numbers,
    transitions: CSRMatrix,
    gamma: Number,
    values: Numbers,
) -> None:
    indptr, successors, probabilities = transitions
    for state in range(len(values)):
        best_value = values[state]
        for choice in range(choice_offsets[state], choice_offsets[state + 1]):
            q = rewards[choice]
            for entry in range(indptr[choice], indptr[choice + 1]):
                q += gamma * probabilities[entry] * values[successors[entry]]
            if choice == choice_offsets[state] or q > best_value:
                best_value = q
        values[state] = best_value
