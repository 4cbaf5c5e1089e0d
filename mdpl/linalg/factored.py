"""A stochastic matrix stored as a product of sparse factors."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, pairwise, starmap

import numpy as np
lazy from scipy.sparse import csr_array, diags_array

from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
    Vector,
    compute_offsets,
    gather_segment_indices,
    reduce_segments,
)
from mdpl.linalg.dense import DenseMatrix
from mdpl.linalg.sparse import CSRMatrix, multiply_matrix_in_threads

# Solvers have more methods for a single matrix, which is preferred up to either of these sizes.
MAX_PRODUCT_RATIO, MAX_SMALL_PRODUCT_ENTRIES = 2, 500_000
SAMPLE_ROW_COUNT = 16
MIN_OPERAND = 1e-152  # of a product that would underflow; its square is a normal float


@dataclass(frozen=True, eq=False)
class FactoredMatrix:
    """A float matrix whose rows are linear combinations of intermediate rows.

    Index `column_count + i` in `rows` or in a factor denotes row i of the concatenated `factors`.
    A factor refers only to the factors before it.
    """

    rows: CSRMatrix
    factors: tuple[CSRMatrix, ...]
    column_count: int
    _stacked_layers: CSRMatrix | None = None  # if set, `layers` are views of it

    @classmethod
    def from_stacked_layers(
        cls, matrix: CSRMatrix, row_counts: Sequence[int], column_count: int
    ) -> FactoredMatrix:
        """Return the matrix whose `layers` are consecutive `row_counts` rows of `matrix`."""
        *factors, rows = (
            CSRMatrix(
                matrix.indptr[start : stop + 1] - matrix.indptr[start],
                matrix.indices[matrix.indptr[start] : matrix.indptr[stop]],
                matrix.data[matrix.indptr[start] : matrix.indptr[stop]],
            )
            for start, stop in pairwise(accumulate(row_counts, initial=0))
        )
        return cls(rows, tuple(factors), column_count, matrix)

    @property
    def layers(self) -> tuple[CSRMatrix, ...]:
        """`factors` and `rows`, in order of evaluation."""
        return *self.factors, self.rows

    @property
    def factor_row_count(self) -> int:
        return self.factor_offsets[-1] - self.column_count

    @property
    def row_count(self) -> int:
        return self.rows.row_count

    @property
    def entry_count(self) -> int:
        """The number of stored entries."""
        return sum(matrix.entry_count for matrix in self.layers)

    @property
    def max_term_count(self) -> int:
        """The largest number of rounded terms on any path from a row to a column."""
        return sum(int(matrix.row_lengths.max(initial=0)) for matrix in self.layers)

    @cached_property
    def factor_offsets(self) -> list[int]:
        """The index of the first row of each factor, followed by the total number of indices."""
        return list(accumulate((f.row_count for f in self.factors), initial=self.column_count))

    @cached_property
    def _scipy_matrices(self) -> list[csr_array]:
        return list(map(_view_as_scipy, self.layers, self.factor_offsets, strict=True))

    def stack_layers(self) -> CSRMatrix:
        """Return `layers` as one matrix, in which index `column_count + i` denotes row i."""
        return self._stacked_layers or CSRMatrix(
            compute_offsets(np.concatenate([layer.row_lengths for layer in self.layers])),
            np.concatenate([layer.indices for layer in self.layers]),
            np.concatenate([layer.data for layer in self.layers]),
        )

    def multiply(self, values: Vector) -> Vector:
        """Return the product of this matrix and `values`, with one pass over each factor."""
        *factors, rows = self._scipy_matrices
        extended_values = np.empty(rows.shape[1])
        extended_values[: self.column_count] = values
        for factor in factors:
            row_count, start = factor.shape
            extended_values[start : start + row_count] = multiply_matrix_in_threads(
                factor, extended_values[:start]
            )
        return multiply_matrix_in_threads(rows, extended_values)

    def sum_deviations(
        self, values: Vector, transform: Callable[[Vector], Vector]
    ) -> tuple[Vector, Vector]:
        """Return each row's rounded mean of `values`, and its expected sum of `transform`(step).

        A step is the change of the rounded mean along one entry, so the steps of a path add up to
        the value at its end minus the mean of its first row.
        """
        means, sums = values, np.zeros(len(values))
        for layer, matrix in zip(self.layers, self._scipy_matrices, strict=True):
            layer_means = matrix @ means
            terms = transform(means.take(layer.indices) - layer_means.repeat(layer.row_lengths))
            if len(sums) > self.column_count:
                terms += sums.take(layer.indices)
            terms *= layer.data
            means = np.append(means, layer_means)
            sums = np.append(sums, reduce_segments(np.add, terms, layer.indptr))
        return means[self.factor_offsets[-1] :], sums[self.factor_offsets[-1] :]

    def take_rows(self, rows: Indices) -> FactoredMatrix:
        """Return the matrix of `rows`, which shares the factors."""
        selected_rows = CSRMatrix.from_scipy(self._scipy_matrices[-1][rows])
        return FactoredMatrix(selected_rows, self.factors, self.column_count)

    def reduce_paths(self, operation: np.ufunc, values: Numbers) -> Numbers:
        """Reduce, for each row, the `values` of the columns at which its paths end."""
        for layer in self.layers:
            results = reduce_segments(operation, values.take(layer.indices), layer.indptr)
            values = np.append(values, results)
        return values[self.factor_offsets[-1] :]

    def bound_row_lengths(self) -> Indices:
        """Return an upper bound on the length of each row of the product."""
        path_counts = self.reduce_paths(np.add, np.ones(self.column_count))
        return np.minimum(path_counts, self.column_count).astype(np.int64)

    def simplify(self, max_ratio: float = math.inf) -> CSRMatrix | FactoredMatrix:
        """Return the product of the factors, or `self` if that product is too large.

        The limit is `entry_count` times the smaller of `max_ratio` and MAX_PRODUCT_RATIO, and at
        least MAX_SMALL_PRODUCT_ENTRIES.
        """
        ratio = min(MAX_PRODUCT_RATIO, max_ratio)
        max_entry_count = max(ratio * self.entry_count, MAX_SMALL_PRODUCT_ENTRIES)
        return self if self.has_larger_product(max_entry_count) else self.compute_product()

    def has_larger_product(self, entry_count: float) -> bool:
        """Estimate from a sample of rows whether the product has over `entry_count` entries."""
        if self.row_count * self.column_count <= entry_count:
            return False
        rows = np.random.default_rng(0).integers(self.row_count, size=(SAMPLE_ROW_COUNT, 1))
        masks = (self._find_referenced_indices(self.rows.take_rows(row)) for row in rows)
        cumulative_counts = accumulate(
            np.count_nonzero(mask[: self.column_count]) for mask in masks
        )
        return any(
            column_count * self.row_count > entry_count * SAMPLE_ROW_COUNT
            for column_count in cumulative_counts
        )

    @property
    def may_underflow(self) -> bool:
        """Whether `compute_product` may raise some entries to MIN_OPERAND."""
        minima = (matrix.data.min(initial=1) for matrix in self.layers)
        return math.prod(map(float, minima)) < MIN_OPERAND**2

    def compute_product(self) -> CSRMatrix:
        """Return the product of the factors as one CSR matrix with `column_count` columns."""
        blocks = list(starmap(slice, pairwise([0, *self.factor_offsets])))  # columns, then factors
        *factors, rows = self._scipy_matrices
        is_referenced = self._find_referenced_indices(self.rows)
        matrices = [
            diags_array(is_referenced[block].astype(float), format="csr") @ factor
            for factor, block in zip(factors, blocks[1:], strict=True)
        ] + [rows]
        referenced_blocks = [
            np.flatnonzero(np.bincount(np.digitize(m.indices, self.factor_offsets))).tolist()
            for m in matrices
        ]
        products: dict[int, csr_array] = {}  # by block; that of the columns is the identity
        for index, matrix in enumerate(matrices):
            parts = ((matrix[:, blocks[i]], products.get(i)) for i in referenced_blocks[index])
            terms = [
                part if product is None else _multiply_without_underflow(part, product)
                for part, product in parts
            ]
            zero_matrix = csr_array((matrix.shape[0], self.column_count))
            later_blocks = set(chain.from_iterable(referenced_blocks[index + 1 :]))
            products = {i: product for i, product in products.items() if i in later_blocks}
            products[index + 1] = reduce(operator.add, terms or [zero_matrix])
        return CSRMatrix.from_scipy(products[len(matrices)])

    def _find_referenced_indices(self, rows: CSRMatrix) -> Mask:
        """Return the mask of the indices on which `rows` depend, directly or through factors."""
        mask = np.zeros(self.factor_offsets[-1], dtype=bool)
        mask[rows.indices] = True
        for factor, start in reversed(list(zip(self.factors, self.factor_offsets, strict=False))):
            referenced_rows = np.flatnonzero(mask[start : start + factor.row_count])
            mask[factor.indices[gather_segment_indices(factor.indptr, referenced_rows)]] = True
        return mask


def to_factored(
    matrix: CSRMatrix | FactoredMatrix | DenseMatrix, column_count: int
) -> FactoredMatrix:
    """Return `matrix`, which has `column_count` columns, as a `FactoredMatrix`."""
    if isinstance(matrix, FactoredMatrix):
        return matrix
    matrix = matrix.to_csr() if isinstance(matrix, DenseMatrix) else matrix
    return FactoredMatrix(matrix, (), column_count, matrix)


def compose_matrices(weights: CSRMatrix, matrix: FactoredMatrix) -> FactoredMatrix:
    """Return `weights @ matrix` in factored form."""
    rows = weights._replace(indices=weights.indices + matrix.factor_offsets[-1])
    return FactoredMatrix(rows, matrix.layers, matrix.column_count)


def _view_as_scipy(layer: CSRMatrix, column_count: int) -> csr_array:
    """Return `layer` without the copy that SciPy's constructor makes of a small view."""
    matrix = csr_array((layer.row_count, column_count))
    dtype = np.result_type(layer.indptr, layer.indices)
    matrix.indptr, matrix.indices = (array.astype(dtype, copy=False) for array in layer[:2])
    matrix.data = layer.data.astype(float, copy=False)
    return matrix


def _multiply_without_underflow(left: csr_array, right: csr_array) -> csr_array:
    """Return `left @ right`, in which no positive entry is rounded to 0."""
    if left.data.min(initial=1) * right.data.min(initial=1) < MIN_OPERAND**2:
        left, right = left.copy(), right.copy()
        left.data, right.data = (np.maximum(m.data, MIN_OPERAND) for m in (left, right))
    product: csr_array = left @ right
    return product
