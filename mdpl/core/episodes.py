"""Sampled episodes. As in `Valuation`, numbers are costs if the direction is MINIMIZE."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple
lazy from statistics import NormalDist

import numpy as np
lazy from scipy.special import stdtrit

from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.core.objective import Direction, Objective
from mdpl.core.reportable import Reportable
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.support.errors import Diagnostic

# The Cornish-Fisher expansion of t in 1 / degrees, and where its relative error is below 1e-9.
T_EXPANSION = (
    ((1, 1), 4),
    ((5, 16, 3), 96),
    ((3, 19, 17, -15), 384),
    ((79, 776, 1482, -1920, -945), 92160),
)
MIN_EXPANSION_DEGREES = 60
CONFIDENCE_LEVEL = 0.95
EPISODES_FORMAT_VERSION = 1  # of the JSON that `simulate` writes


class Transition(NamedTuple):
    """One step of an episode. The field names are the released columns of episode files."""

    state: str
    action: str | None  # None in a chance state
    reward: float
    next_state: str


@dataclass(frozen=True, eq=False)
class StepBatch:
    """Consecutive steps of episodes. Each array has one entry per step."""

    model: Model
    choices: Indices
    rewards: Vector
    successors: Indices
    time_steps: Indices  # the 0-based index of the step in its episode
    next_choices: Indices | None = None  # for recorded episodes: the next choice, or NO_CHOICE
    state_names: Names | None = None  # of each copy of the states, if `model` is unrolled

    @property
    def terminal_mask(self) -> Mask:
        """The mask of the steps whose successor is a terminal state."""
        return self.model.tensors.terminal_mask[self.successors]

    def take(self, steps: Indices) -> StepBatch:
        """Return the batch of `steps`, without next choices."""
        choices, rewards = self.choices[steps], self.rewards[steps]
        successors, time_steps = self.successors[steps], self.time_steps[steps]
        return StepBatch(
            self.model, choices, rewards, successors, time_steps, None, self.state_names
        )

    def to_transitions(self, direction: Direction = Direction.MAXIMIZE) -> list[Transition]:
        """Return the steps with names, and with costs for rewards if `direction` is MINIMIZE.

        Each distinct transition is formatted once.
        """
        model = self.model
        keys = self.choices.astype(np.int64) * len(self.model.states)
        rewards, reward_ranks = np.unique(self.rewards, return_inverse=True)
        keys = np.unique(keys + self.successors, return_inverse=True)[1] * len(rewards)
        _, first_steps, inverse_indices = np.unique(
            keys + reward_ranks, return_index=True, return_inverse=True
        )
        choices, states = self.choices[first_steps], self.state_names or model.states
        actions, first_indices = np.unique(model.action_of_choice[choices], return_index=True)
        names = map(model.get_action_name, choices[first_indices])
        name_of_action = dict(zip(actions.tolist(), names, strict=True))
        transitions = list(
            map(
                Transition,
                states.take(model.tensors.state_of_choice[choices] % len(states)),
                map(name_of_action.__getitem__, model.action_of_choice[choices].tolist()),
                direction.apply(self.rewards[first_steps]).tolist(),
                states.take(self.successors[first_steps] % len(states)),
                strict=True,
            )
        )
        return list(map(transitions.__getitem__, inverse_indices.tolist()))


def compute_confidence_margin(variance: Vector, sample_count: int) -> Vector:
    """Return the t interval's half-width for a mean of `sample_count` samples with `variance`."""
    quantile = _compute_t_quantile(sample_count - 1, (1 + CONFIDENCE_LEVEL) / 2)
    return np.sqrt(variance / sample_count) * quantile


def _compute_t_quantile(degrees_of_freedom: int, probability: float) -> float:
    """Return the `probability` quantile of Student's t with `degrees_of_freedom`.

    From MIN_EXPANSION_DEGREES, a series replaces SciPy, whose import outlasts a small simulation.
    """
    if degrees_of_freedom < MIN_EXPANSION_DEGREES:
        return float(stdtrit(degrees_of_freedom, probability))
    normal_quantile = NormalDist().inv_cdf(probability)
    return normal_quantile + sum(
        normal_quantile
        * float(np.polyval(coefficients, normal_quantile * normal_quantile))
        / divisor
        / degrees_of_freedom**order
        for order, (coefficients, divisor) in enumerate(T_EXPANSION, 1)
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Simulation(Reportable):
    """Sampled episodes. Iteration yields each as a list of `Transition`s."""

    model: Model
    objective: Objective
    caption: str
    seed: int
    returns: Vector  # per episode; the mean reward per step, under the average criterion
    lengths: Indices
    truncated: Mask  # the episodes that the step limit ended
    exact_value: float | None  # the expectation of the return; None if it is undefined
    sample_steps: Callable[[], Iterator[StepBatch]]  # resamples from `seed`; steps are not stored
    notes: tuple[Diagnostic, ...] = ()

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of `mean`; None for a single episode."""
        if len(self) < 2:
            return None
        variance = self.returns.var(ddof=1, keepdims=True)
        margin = compute_confidence_margin(variance, len(self)).item()
        return self.mean - margin, self.mean + margin

    def __len__(self) -> int:
        return len(self.returns)

    def __iter__(self) -> Iterator[list[Transition]]:
        return self.iterate_episodes(Direction.MAXIMIZE)

    def iterate_episodes(self, direction: Direction) -> Iterator[list[Transition]]:
        """Yield each episode, with costs for rewards if `direction` is MINIMIZE."""
        transitions = chain.from_iterable(
            batch.to_transitions(direction) for batch in self.sample_steps()
        )
        return (list(islice(transitions, length)) for length in self.lengths)
