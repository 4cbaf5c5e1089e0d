"""The numeric representation of an MDP: state -> choice -> distribution -> successor.

A *choice* is one available state-action pair.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from mdpl.linalg.arithmetic import FLOAT, Arithmetic, get_arithmetic
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Number,
    Numbers,
    Vector,
    compute_range,
    compute_segment_ids,
    reduce_segments,
)
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.products import transpose_pattern
from mdpl.linalg.sparse import CSRMatrix, multiply_small_matrix
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError

NO_CHOICE = -1  # the selected choice of a terminal state
MAX_NUMPY_ENTRIES = 6_000  # up to this, a product does not import SciPy
MAX_SCATTER_LENGTH = 8  # choices per state, up to which `ufunc.at` is faster than `reduceat`
MAX_STRIDE = 4  # choices per state, up to which strided slices are faster than `ufunc.at`


@dataclass(frozen=True, eq=False)
class RewardModel:
    """Expected rewards, always to be maximized: costs are stored negated."""

    choice_rewards: Numbers  # r(s, a), per choice
    final_rewards: Numbers | None = None  # per state, received when a finite horizon ends
    # Per choice, the error of r(s, a) beyond `SparseMDP.relative_error`; None if all are 0.
    # A reward whose error is 0 has the true sign, and is 0 only if the true reward is.
    errors: Vector | None = None

    def take_choices(self, choices: Indices) -> RewardModel:
        """Return the rewards of `choices`, without final rewards."""
        errors = None if self.errors is None else self.errors[choices]
        return RewardModel(self.choice_rewards[choices], None, errors)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The minimum and the maximum of `choice_rewards`; inf and −inf if there is none."""
        rewards = self.choice_rewards
        return compute_range(rewards) if len(rewards) else (math.inf, -math.inf)

    def check_magnitude(self) -> None:
        """Raise NoAnswerError if a reward exceeds `limits.MAX_REWARD` in absolute value."""
        final_range = (0, 0) if self.final_rewards is None else compute_range(self.final_rewards)
        for kind, (min_reward, max_reward) in (
            ("reward", self.reward_range),
            ("final reward", final_range),
        ):
            if max(max_reward, -min_reward) > limits.MAX_REWARD:
                raise NoAnswerError(
                    f"a {kind} is larger than {limits.MAX_REWARD:g} in absolute value,"
                    " so sums of rewards could overflow",
                    hint="use a larger unit for the rewards",
                )


class TransitionCache(dict[Hashable, Any]):
    """A cache of results that depend only on an MDP's transitions. It pickles as empty."""

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self:
            self[key] = compute()
        value: T = self[key]
        return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TransitionCache, ()


@dataclass(frozen=True, eq=False)
class SparseMDP:
    """Sparse transition probabilities and expected rewards, in floats or Fractions.

    A terminal state has no choices, and a chance state has one. Choices with the same successor
    distribution may share one row of `distributions`, which a backup then evaluates once. If
    `is_factored`, reading `distributions` or anything derived from it multiplies the factors out.
    """

    choice_offsets: Indices  # the choices of state s are choice_offsets[s]:choice_offsets[s + 1]
    # A row per distribution, with sum 1. Only a `DenseMatrix` stores zeros.
    transitions: CSRMatrix | FactoredMatrix | DenseMatrix
    rewards: RewardModel
    distribution_of_choice: Indices | None = None  # None if choice i has distribution i
    # The distance from the model as written, beyond one rounding of each number.
    relative_error: float = 0.0  # of every probability and every reward
    absolute_error: float = 0.0  # the probability that a choice may move to any other state

    @property
    def state_count(self) -> int:
        return len(self.choice_offsets) - 1

    @property
    def choice_count(self) -> int:
        return len(self.rewards.choice_rewards)

    @property
    def distribution_count(self) -> int:
        return self.transitions.row_count

    @property
    def entry_count(self) -> int:
        """The number of stored entries, which one expectation over all distributions reads."""
        return self.transitions.entry_count

    @property
    def is_factored(self) -> bool:
        return isinstance(self.transitions, FactoredMatrix)

    @cached_property
    def arithmetic(self) -> Arithmetic:
        matrix = self.transitions
        return get_arithmetic(matrix.data) if isinstance(matrix, CSRMatrix) else FLOAT

    @cached_property
    def is_exact(self) -> bool:
        return self.arithmetic.is_exact

    @property
    def choice_rewards(self) -> Numbers:
        return self.rewards.choice_rewards

    @property
    def reward_errors(self) -> Vector | None:
        return self.rewards.errors

    @property
    def entry_offsets(self) -> Indices:
        return self.distributions.indptr

    @property
    def successors(self) -> Indices:
        return self.distributions.indices

    @property
    def probabilities(self) -> Numbers:
        return self.distributions.data

    # No cached property may depend on `rewards`, because `replace_rewards` copies the caches.

    @cached_property
    def cache(self) -> TransitionCache:
        """The cache of results that depend only on the transitions, shared by `replace_rewards`."""
        return TransitionCache()

    @cached_property
    def distributions(self) -> CSRMatrix:
        """`transitions` as one matrix, whose columns are successors."""
        matrix = self.transitions
        return matrix.to_csr() if isinstance(matrix, DenseMatrix) else _expand_factors(matrix)

    @cached_property
    def max_term_count(self) -> int:
        """The largest number of terms whose rounding errors accumulate in one expectation."""
        if not isinstance(self.transitions, CSRMatrix):
            return self.transitions.max_term_count
        return int(self.transitions.row_lengths.max(initial=0))

    @cached_property
    def terminal_mask(self) -> Mask:
        return np.equal(self.choice_offsets[1:], self.choice_offsets[:-1])

    @cached_property
    def terminal_count(self) -> int:
        return int(np.count_nonzero(self.terminal_mask))

    @cached_property
    def _uniform_choice_count(self) -> int:
        """The number of choices of each state, or 0 if it varies."""
        choice_counts = np.diff(self.choice_offsets)
        return (
            int(choice_counts[0])
            if len(choice_counts) and (choice_counts == choice_counts[0]).all()
            else 0
        )

    @cached_property
    def state_of_choice(self) -> Indices:
        return compute_segment_ids(self.choice_offsets)

    @cached_property
    def distribution_matrix(self) -> csr_array:
        """`distributions` as a float64 SciPy matrix. It shares memory and must not be modified."""
        return self.distributions.to_scipy(self.state_count)

    @cached_property
    def transition_matrix(self) -> csr_array:
        """p(s' | s, a) in float64, with one row per choice: shared distributions are expanded."""
        if self.distribution_of_choice is None:
            return self.distribution_matrix
        return self.distribution_matrix[self.distribution_of_choice]

    @cached_property
    def predecessor_matrix(self) -> CSRMatrix:
        """A pattern whose row s lists the distributions that have s as a successor."""
        return transpose_pattern(self.entry_offsets, self.successors, self.state_count)

    @cached_property
    def sharing_matrix(self) -> CSRMatrix | None:
        """A pattern whose row d lists the choices of distribution d; None if unshared."""
        if (distributions := self.distribution_of_choice) is None:
            return None
        indptr = np.arange(self.choice_count + 1, dtype=self.choice_offsets.dtype)
        return transpose_pattern(indptr, distributions, self.distribution_count)

    def get_choices(self, state: int) -> range:
        return range(self.choice_offsets[state], self.choice_offsets[state + 1])

    rows = get_choices  # the released name

    def compute_expectation(
        self, values: Numbers, choices: Indices | slice = slice(None)
    ) -> Numbers:
        """Return Σ p(s' | s, a) v(s') for v = `values`, with one entry for each of `choices`."""
        if not isinstance(self.transitions, CSRMatrix):
            means = self.transitions.multiply(values)
        elif self.transitions.data.dtype == object:
            means = self.arithmetic.matvec(self.distributions, values)
        elif self.entry_count <= MAX_NUMPY_ENTRIES:
            means = multiply_small_matrix(self.transitions, values)
        else:
            means = self.distribution_matrix @ values  # avoids constructing a matrix per call
        rows = self.distribution_of_choice
        return means[choices if rows is None else rows[choices]]

    def compute_action_values(self, values: Numbers, gamma: Number) -> Numbers:
        """Return q(s, a) = r(s, a) + γ Σ p(s' | s, a) v(s'), with one entry per choice."""
        discount = self.arithmetic.convert(gamma)
        q: Numbers = self.choice_rewards + discount * self.compute_expectation(values)
        return q

    def max_by_state(self, choice_values: Numbers) -> Numbers:
        """Return the maximum of `choice_values` over each state's choices; 0 if it is terminal."""
        has_long_segments = self.choice_count > MAX_SCATTER_LENGTH * self.state_count
        if has_long_segments or choice_values.dtype != float:
            return reduce_segments(np.maximum, choice_values, self.choice_offsets)
        if 1 < (stride := self._uniform_choice_count) <= MAX_STRIDE:
            maxima: Numbers = reduce(np.maximum, [choice_values[i::stride] for i in range(stride)])
            return maxima
        maxima = np.full(self.state_count, -np.inf)
        with np.errstate(invalid="ignore"):
            # The view avoids a slow path, which NumPy takes for the dtype of an unpickled array.
            np.maximum.at(maxima, self.state_of_choice, choice_values.view(np.float64))
        maxima[self.terminal_mask] = 0
        return maxima

    def sum_by_state(self, choice_values: Numbers) -> Numbers:
        """Return the sum of `choice_values` over each state's choices."""
        return reduce_segments(np.add, choice_values, self.choice_offsets)

    def take_distributions(self, choices: Indices | None = None) -> CSRMatrix:
        """Return a matrix with one row for each of `choices` (default: all choices)."""
        return _expand_factors(self.take_transitions(choices))

    def get_distribution(self, choice: int) -> tuple[Indices, Numbers]:
        """Return the successors of `choice`, which may repeat, and their probabilities."""
        row = self.take_distributions(np.array([choice]))
        return row.indices, row.data

    def take_transitions(self, choices: Indices | None = None) -> CSRMatrix | FactoredMatrix:
        """Return the transition rows of `choices` (default: all), keeping any factors separate."""
        rows = self.distribution_of_choice
        if choices is not None:
            rows = choices if rows is None else rows[choices]
        matrix = self.transitions
        matrix = matrix if isinstance(matrix, FactoredMatrix) else self.distributions
        if rows is None:
            return matrix
        if self.is_exact or self.is_factored or self.entry_count <= MAX_NUMPY_ENTRIES:
            return matrix.take_rows(rows)
        return CSRMatrix.from_scipy(self.distribution_matrix[rows])  # needs no index array

    def replace_rewards(self, choice_rewards: Numbers) -> SparseMDP:
        """Return this MDP with other `choice_rewards`, sharing its transitions and caches."""
        return self.replace_reward_model(RewardModel(choice_rewards, self.rewards.final_rewards))

    def replace_reward_model(self, rewards: RewardModel) -> SparseMDP:
        """Return this MDP with other `rewards`, sharing its transitions and caches."""
        mdp = replace(self)
        vars(mdp).update(vars(self), rewards=rewards, cache=self.cache)
        return mdp

    def convert_to_float(self) -> SparseMDP:
        """Return this MDP with each Fraction rounded to float64."""
        if not self.is_exact:
            return self
        final_rewards = self.rewards.final_rewards
        return replace(
            self,
            transitions=self.distributions._replace(data=FLOAT.convert_array(self.probabilities)),
            rewards=RewardModel(
                FLOAT.convert_array(self.choice_rewards),
                None if final_rewards is None else FLOAT.convert_array(final_rewards),
            ),
        )


class RewardNoise(NamedTuple):
    """The standard deviations of normally distributed rewards, whose means the model stores."""

    deviations: Vector  # per outcome
    final_deviations: Vector  # per state


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The outcomes of every choice, each with its own reward, for sampling, drawing and export."""

    transitions: CSRMatrix  # one row per choice; each row is positive and sums to 1
    rewards: Numbers  # per entry of `transitions`
    noise: RewardNoise | None = None

    @classmethod
    def from_mean_rewards(cls, mdp: SparseMDP) -> Outcomes:
        """Return the outcomes of `mdp`, each with the expected reward of its choice."""
        transitions = mdp.take_distributions()
        return cls(transitions, np.repeat(mdp.choice_rewards, transitions.row_lengths))

    @property
    def offsets(self) -> Indices:
        return self.transitions.indptr

    @property
    def successors(self) -> Indices:
        return self.transitions.indices

    @property
    def probabilities(self) -> Numbers:
        return self.transitions.data

    def get_slice(self, choice: int) -> slice:
        """Return the index range of the outcomes of `choice`."""
        return slice(self.offsets[choice], self.offsets[choice + 1])

    def list_outcomes(self, choice: int) -> list[tuple[int, Number, Number]]:
        """Return the (successor, probability, reward) of each outcome of `choice`."""
        entries = self.get_slice(choice)
        columns = self.successors[entries], self.probabilities[entries], self.rewards[entries]
        return list(zip(*(column.tolist() for column in columns), strict=True))


def _expand_factors(matrix: CSRMatrix | FactoredMatrix) -> CSRMatrix:
    """Return the product of `matrix`'s factors; raise NoAnswerError above MAX_OUTCOMES."""
    if isinstance(matrix, CSRMatrix):
        return matrix
    limit = limits.scale_limit(limits.MAX_OUTCOMES)
    if matrix.has_larger_product(limit):
        raise NoAnswerError(
            "this operation needs the joint distribution of the model's draws,"
            f" which has more than {limit:,} entries",
            hint=limits.SIZE_FACTOR_HINT,
        )
    return matrix.compute_product()
