"""The input of the solvers' entry points."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np

from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import count_transitions, induce_markov_chain
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.solvers.bellman.tolerance import compute_min_scale
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError


@dataclass(frozen=True, eq=False)
class Task:
    model: Model
    mdp: SparseMDP  # the model's, or the Markov reward process of a policy
    build_exact_mdp: Callable[[], SparseMDP]  # `mdp` in Fractions; may raise NoAnswerError
    objective: Objective
    tolerance: float  # the error of a value may be this times min(`max_scale`, |value|)
    method: str
    sweeps: int | None
    max_scale: float = 1.0  # inf makes the tolerance purely relative
    initial_values: Vector | None = None  # a warm start: the values, or for an average the bias
    requires_termination: bool = False  # at γ = 1, optimize over proper policies only
    is_presolved: bool = False  # the states that graph search determines are already terminal

    @classmethod
    def from_model(
        cls,
        model: Model,
        objective: Objective,
        tolerance: float = 1e-6,
        method: str = "auto",
        sweeps: int | None = None,
    ) -> Task:
        model.tensors.rewards.check_magnitude()
        exact_mdps: list[SparseMDP] = []

        def build_exact_mdp() -> SparseMDP:
            if not exact_mdps:
                exact_mdps.append(build_exact_model(model).tensors)
            return exact_mdps[0]

        max_scale = math.inf if objective.description else 1.0
        mdp = model.tensors
        return cls(model, mdp, build_exact_mdp, objective, tolerance, method, sweeps, max_scale)

    def transform_mdp(self, transform: Callable[[SparseMDP], SparseMDP]) -> Task:
        """Return this task with `transform` applied to `mdp`, and on demand to its exact form."""
        build_exact_mdp = cache(lambda: transform(self.build_exact_mdp()))
        return replace(self, mdp=transform(self.mdp), build_exact_mdp=build_exact_mdp)

    def induce_chain(self, policy: Numbers, build_exact_policy: Callable[[], Numbers]) -> Task:
        """Return the task of evaluating `policy`. Only Fractions need `build_exact_policy`."""
        return replace(
            self,
            mdp=induce_markov_chain(self.mdp, policy),
            build_exact_mdp=lambda: induce_markov_chain(
                self.build_exact_mdp(), build_exact_policy()
            ),
        )

    def to_total_reward(self) -> Task:
        """Return this task with the objective of expected total reward, at γ = 1."""
        objective = replace(self.objective, gamma=Fraction(1), horizon=None, is_average=False)
        return replace(self, objective=objective)

    def compute_tolerances(self, values: Vector) -> Vector:
        """Return the absolute tolerance of each of `values`, assuming no cancellation."""
        scales: Vector = np.abs(values).clip(compute_min_scale(self.mdp, values), self.max_scale)
        return self.tolerance * scales


def build_exact_model(model: Model) -> Model:
    """Return `model` in rational arithmetic, for up to MAX_EXACT_FALLBACK_ENTRIES transitions.

    Sign tests are cheap, so this limit exceeds that of `model.exact`.
    """
    transition_count, limit = count_transitions(model.tensors), limits.MAX_EXACT_FALLBACK_ENTRIES
    if transition_count > limit and not model.tensors.is_exact:
        raise NoAnswerError(
            f"the model has {transition_count:,} transitions, and the limit is {limit:,}"
        )
    return model.exact if len(model.states) <= limits.MAX_EXACT_STATES else model.build_exact()
