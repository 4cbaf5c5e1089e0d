"""The return types of solvers. Values are in reward units: solvers always maximize."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mdpl.core.extensions import BoundedValues
from mdpl.core.model import Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import make_deterministic_policy
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.support.errors import Diagnostic


@dataclass(frozen=True, eq=False)
class Certificate:
    """Values and a policy, with a proved bound on their error."""

    values: Numbers  # per state; the gain under the average-reward criterion
    q: Numbers  # per choice
    selected_choices: Indices  # per state; attains `values` within `policy_tolerances`
    greedy_mask: Mask  # the choices that are not provably suboptimal
    errors: Vector  # per state, a bound on the error of its value
    tolerances: Vector  # per state, the error that was requested; 0 in exact arithmetic
    # At γ = 1, the choices that may replace those of `selected_choices`; None if none is known.
    selectable_mask: Mask | None = None

    @classmethod
    def create_exact(
        cls, values: Numbers, q: Numbers, selected_choices: Indices, greedy_mask: Mask
    ) -> Certificate:
        zeros = np.zeros(len(values))
        return cls(values, q, selected_choices, greedy_mask, zeros, zeros, greedy_mask)

    @cached_property
    def error_bound(self) -> float:
        return float(self.errors[self.errors.argmax()])

    @cached_property
    def meets_tolerance(self) -> bool:
        return bool(np.count_nonzero(self.errors <= self.tolerances) == len(self.errors))

    @property
    def policy_tolerances(self) -> Vector:
        """Per state, a bound on the suboptimality of `selected_choices` relative to `values`."""
        return np.maximum(self.tolerances, 2 * self.errors)


@dataclass(frozen=True, eq=False)
class Solution:
    """A certificate, with the method and the number of iterations that computed it."""

    certificate: Certificate
    method: str
    iteration_count: int
    notes: tuple[Diagnostic, ...] = ()
    bias: Numbers | None = None  # per state, under the average-reward criterion
    bias_error: float = 0.0  # estimated, beyond rounding
    policy: Numbers | None = None  # π(a | s) per choice, unless it is `selected_choices`
    metrics: Mapping[str, BoundedValues] = field(default_factory=dict)  # under that policy
    shadow_prices: tuple[float, ...] = ()  # per constraint of the model
    model: Model | None = None  # of this solution's stage, if the model depends on the stage

    def get_policy(self, mdp: SparseMDP) -> Numbers:
        """Return π(a | s) for each choice of `mdp`, or of `model` if it is set."""
        if self.policy is not None:
            return self.policy
        mdp = self.model.tensors if self.model else mdp
        return make_deterministic_policy(mdp, self.certificate.selected_choices)
