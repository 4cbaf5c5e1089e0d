"""The nodes of a planned action. Each computes one action value, or a part of one, per row.

A result with a single entry is broadcast. NaN marks a row whose evaluation failed, and −inf an
unavailable choice. A result may be shared, so it must not be modified.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import ulp
from typing import NamedTuple, override

import numpy as np

from mdpl.compiler.evaluation.columns import broadcast_column, take_rows
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.factored import FactoredMatrix
from mdpl.linalg.sparse import CSRMatrix


class NodeInputs(NamedTuple):
    stage: int
    values: Vector  # γ times those of the next stage
    is_magnitude: bool = False
    masks_zero_weights: bool = False  # whether a NaN with weight 0 is dropped, which takes a pass


class Bounds(NamedTuple):
    """Bounds over all rows of a node, and the stages that it has evaluated."""

    relative_error: float = 0.0
    absolute_error: float = 0.0  # as in `SparseMDP`
    underflow_error: float = 0.0
    positive_reward: float = 0.0  # the expected sum of the positive terms of the reward
    negative_reward: float = 0.0  # that of the negative terms, negated

    @classmethod
    def from_rewards(cls, rewards: Vector, magnitudes: Vector) -> Bounds:
        positive_reward, negative_reward = (
            float(np.fmax.reduce(x, axis=None, initial=0)) / 2
            for x in (magnitudes + rewards, magnitudes - rewards)
        )
        return cls(positive_reward=positive_reward, negative_reward=negative_reward)

    def join(self, other: Bounds) -> Bounds:
        return Bounds(*map(max, self, other, strict=True))

    def add(self, other: Bounds) -> Bounds:
        return Bounds(*(a + b for a, b in zip(self, other, strict=True)))


class Node(ABC):
    @abstractmethod
    def evaluate(self, inputs: NodeInputs) -> Vector: ...

    @abstractmethod
    def compute_bounds(self) -> Bounds: ...


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """Rewards that do not depend on the stage."""

    rewards: Vector
    magnitudes: Vector
    bounds: Bounds

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        return self.magnitudes if inputs.is_magnitude else self.rewards

    @override
    def compute_bounds(self) -> Bounds:
        return self.bounds


class Expectation(Node):
    """The expected successor value, under a `matrix` that does not depend on the stage."""

    def __init__(
        self, matrix: CSRMatrix | FactoredMatrix, state_count: int, bounds: Bounds
    ) -> None:
        self._multiply: Callable[[Vector], Vector]
        if isinstance(matrix, FactoredMatrix):
            self._multiply, term_count = matrix.multiply, matrix.max_term_count
        elif (matrix.row_lengths == 1).all() and (matrix.data == 1).all():
            successors = matrix.indices.astype(np.intp)
            self._multiply, term_count = lambda values: values.take(successors), 0
        else:
            self._multiply = partial(operator.matmul, matrix.to_scipy(state_count))
            term_count = int(matrix.row_lengths.max())
        self._bounds = bounds.add(Bounds(term_count * FLOAT.epsilon))

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        return self._multiply(inputs.values)

    @override
    def compute_bounds(self) -> Bounds:
        return self._bounds


@dataclass(frozen=True, eq=False)
class Take(Node):
    child: Node
    rows: Indices

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        return take_rows(self.child.evaluate(inputs), self.rows)

    @override
    def compute_bounds(self) -> Bounds:
        return self.child.compute_bounds()


@dataclass(frozen=True, eq=False)
class Concatenation(Node):
    children: Sequence[Node]
    row_counts: Sequence[int]

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        pairs = zip(self.children, self.row_counts, strict=True)
        return np.concatenate([broadcast_column(x.evaluate(inputs), count) for x, count in pairs])

    @override
    def compute_bounds(self) -> Bounds:
        return reduce(Bounds.join, (child.compute_bounds() for child in self.children))


@dataclass(frozen=True, eq=False)
class Sum(Node):
    left: Node
    right: Node

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        return self.left.evaluate(inputs) + self.right.evaluate(inputs)

    @override
    def compute_bounds(self) -> Bounds:
        left, right = self.left.compute_bounds(), self.right.compute_bounds()
        relative_error = max(left.relative_error, right.relative_error) + FLOAT.epsilon
        return left.add(right)._replace(relative_error=relative_error)


@dataclass(frozen=True, eq=False)
class Product(Node):
    """The product of two rewards."""

    left: Node
    right: Node

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        return self.left.evaluate(inputs) * self.right.evaluate(inputs)

    @override
    def compute_bounds(self) -> Bounds:
        a, b = self.left.compute_bounds(), self.right.compute_bounds()
        return Bounds(
            a.relative_error + b.relative_error + FLOAT.epsilon,
            0,
            a.underflow_error * (b.positive_reward + b.negative_reward)
            + b.underflow_error * (a.positive_reward + a.negative_reward)
            + ulp(0),
            a.positive_reward * b.positive_reward + a.negative_reward * b.negative_reward,
            a.positive_reward * b.negative_reward + a.negative_reward * b.positive_reward,
        )


@dataclass(frozen=True, eq=False)
class Guard(Node):
    """`child` in the rows where `condition` is 0, and otherwise its NaN or −inf."""

    condition: Node
    child: Node

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        penalties = self.condition.evaluate(inputs)
        if len(penalties) == 1:
            return penalties if penalties[0] else self.child.evaluate(inputs)
        return np.where(penalties == 0, self.child.evaluate(inputs), penalties)

    @override
    def compute_bounds(self) -> Bounds:
        return self.child.compute_bounds()


class Mixture(Node):
    """The mean of `child` over each segment of its rows, which are the branches of a draw.

    The probability of branch i is row `columns[i]` of `probabilities`.
    """

    def __init__(
        self, probabilities: Node, offsets: Indices, columns: Indices, child: Node, is_static: bool
    ) -> None:
        self._probabilities, self._columns, self._child = probabilities, columns, child
        self._max_length = int(np.diff(offsets).max())
        self._matrix = None  # if all rows have the same distribution
        if int(columns.max()) >= self._max_length or np.ptp(np.diff(offsets)):
            pattern = CSRMatrix(offsets, np.arange(len(columns)), np.empty(len(columns)))
            self._matrix = pattern.to_scipy(len(columns))
        self._is_static, self._has_weights = is_static, False

    @override
    def evaluate(self, inputs: NodeInputs) -> Vector:
        probabilities = self._probabilities.evaluate(inputs)
        values = broadcast_column(self._child.evaluate(inputs), len(self._columns))
        if inputs.masks_zero_weights and not probabilities.all():
            values = np.where((probabilities == 0).take(self._columns), 0, values)
        if self._matrix is None:
            means: Vector = values.reshape(-1, self._max_length) @ probabilities
            return means
        if not self._has_weights:
            self._matrix.data = probabilities.take(self._columns)
            self._has_weights = self._is_static
        return np.asarray(self._matrix @ values)

    @override
    def compute_bounds(self) -> Bounds:
        rounding_bounds = Bounds(self._max_length * FLOAT.epsilon)
        return (
            self._child.compute_bounds()
            .add(self._probabilities.compute_bounds())
            .add(rounding_bounds)
        )
