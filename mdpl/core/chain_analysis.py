"""The result types of `analyze`: statistics of the Markov chain that a policy induces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.reportable import Reportable
from mdpl.linalg.arrays import Vector
from mdpl.support.errors import Diagnostic

CONFIDENCE = 0.99  # of the errors of sampled quantiles and CVaR


class Estimate(NamedTuple):
    value: float
    error: float


class StateEstimates(NamedTuple):
    values: Vector
    error: float  # bounds the sum of the absolute errors


@dataclass(frozen=True, eq=False)
class ReturnRisk:
    """The distribution of the return, which is a cost if the direction is MINIMIZE."""

    returns: Vector  # ascending
    probabilities: Vector
    quantiles: Mapping[float, Estimate]  # by level
    cvar: Mapping[float, Estimate]  # by level: the mean of that fraction of worst episodes
    episode_count: int | None  # None if the distribution is enumerated

    @property
    def method(self) -> Literal["enumeration", "monte-carlo"]:
        return "monte-carlo" if self.episode_count else "enumeration"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Reportable):
    """Statistics of a policy's Markov chain under the initial distribution.

    Arrays are in the order of `model.states`.
    """

    model: Model
    objective: Objective
    caption: str
    stationary: Vector | None  # the long-run fraction of time; None if the policy varies by stage
    occupancy: Vector  # the expected discounted visits; a terminal state is visited at most once
    transient: Vector  # row t is the distribution after t steps
    absorption: Vector  # the probability of ending in each state; 0 unless it is terminal
    expected_length: float  # in steps; inf if an episode may never end
    return_mean: float
    return_std: float | None  # None if the return has no limit
    risk: ReturnRisk | None
    error_bounds: Mapping[str, float]  # by attribute name
    notes: tuple[Diagnostic, ...] = ()

    @property
    def terminal_probabilities(self) -> dict[str, float]:
        """The probability of ending in each terminal state, by name."""
        states = np.flatnonzero(self.model.tensors.terminal_mask)
        names = self.model.states.take(states)
        return dict(zip(names, self.absorption[states].tolist(), strict=True))

    @property
    def quantiles(self) -> dict[float, float]:
        """The quantiles of the return, by level. `risk` has their errors."""
        return {level: x.value for level, x in self.risk.quantiles.items()} if self.risk else {}

    @property
    def cvar(self) -> dict[float, float]:
        """The conditional value at risk by level: the mean return of that fraction of episodes.

        The episodes are taken in order, starting with the worst return.
        """
        return {level: item.value for level, item in self.risk.cvar.items()} if self.risk else {}
