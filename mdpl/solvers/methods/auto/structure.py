"""Estimates of what each method costs on a model. None needs a pass over all entries.

Costs are in operations: one is a multiplication and an addition in a sparse product.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import get_distribution_indices, has_heavy_sharing, has_multiple_choices
from mdpl.graph.geometry import Geometry, estimate_geometry
from mdpl.linalg.arrays import Indices, gather_segment_indices
from mdpl.linalg.sparse import JIT_MIN_ENTRIES
from mdpl.solvers.bellman.backup import count_backup_operations
lazy from mdpl.linalg import incomplete_lu

MAX_TINY_STATES, MAX_TINY_OPERATIONS = 500, 10_000  # per backup
MAX_SMALL_STATES = 15_000

SWEEP_OVERHEAD, ITERATION_OVERHEAD = 3_000, 200_000  # the cost of their Python code
EVALUATION_RATIO = 2  # of the cost of the series, to that of the rest of an iteration
MAX_FACTORIZATION_COST = 40_000_000  # many costlier ones take longer than importing numba
TYPICAL_POLICY_COUNT = 4  # that policy iteration evaluates, at least
IN_PLACE_SETUP_COST, IN_PLACE_POLICY_COST = 8, 3  # in iterations of the series
PATH_LENGTH_FACTOR = 4  # of the steps of a long episode, to the radius of the model
NEGLIGIBLE_DISCOUNT = 1e-8

SAMPLE_SIZE, SEED_STATE_COUNT = 64, 4  # choices
MIN_TRIANGULAR_FRACTION = 0.95


@dataclass(frozen=True, eq=False)
class Structure:
    mdp: SparseMDP

    @property
    def is_tiny(self) -> bool:
        """Whether LU factorization costs about as little as the Python code of an iteration."""
        mdp = self.mdp
        has_few_states = mdp.state_count <= MAX_TINY_STATES and not mdp.is_factored
        return has_few_states and count_backup_operations(mdp) <= MAX_TINY_OPERATIONS

    @property
    def is_small(self) -> bool:
        """Whether NumPy and SciPy solve the model in less time than importing numba takes."""
        has_few_states = self.mdp.state_count <= MAX_SMALL_STATES
        return has_few_states and count_backup_operations(self.mdp) <= JIT_MIN_ENTRIES

    @property
    def is_lu_feasible(self) -> bool:
        """Whether the sparse LU factors of a policy fit in memory."""
        return self.geometry.separator_size <= incomplete_lu.MAX_SEPARATOR_SIZE

    @property
    def has_cheap_factorization(self) -> bool:
        """Whether policy iteration by sparse LU takes less time than importing numba."""
        if self.mdp.is_factored or not self.is_small:
            return False
        return self.is_tiny or self.factorization_cost <= MAX_FACTORIZATION_COST

    @cached_property
    def term_count(self) -> int:
        """The number of terms of the Neumann series to sum for one policy."""
        other_cost = count_backup_operations(self.mdp) + ITERATION_OVERHEAD + 2 * self._sweep_cost
        return round(EVALUATION_RATIO * other_cost / self._sweep_cost)

    @cached_property
    def policy_count(self) -> int:
        return TYPICAL_POLICY_COUNT if has_multiple_choices(self.mdp) else 1

    @property
    def series_budget(self) -> float:
        """The iterations of the series that cost as much as the method that would replace it."""
        if not self.is_small:
            return IN_PLACE_SETUP_COST + self.policy_count * IN_PLACE_POLICY_COST
        cost = (
            self.factorization_cost if self.has_cheap_factorization else MAX_FACTORIZATION_COST / 4
        )
        return self.policy_count * (1 + cost / (self.term_count * self._sweep_cost))

    def count_propagation_terms(self, gamma: float) -> float:
        """Return the terms of the series, or sweeps, that propagate values through the whole model.

        The residual need not decrease before that. Return 0 if they exceed `series_budget`.
        """
        term_count = PATH_LENGTH_FACTOR * self.geometry.radius
        if gamma < 1 and self.is_small:  # in a large model, in-place sweeps spread values faster
            term_count = min(
                term_count, 1 + math.log(NEGLIGIBLE_DISCOUNT, max(gamma, NEGLIGIBLE_DISCOUNT))
            )
        return term_count if term_count < self.series_budget * self.term_count else 0

    @property
    def factorization_cost(self) -> float:
        """The cost of sparse LU for a policy. The cubic term is the dense block of a separator."""
        separator_size = self.geometry.separator_size
        return (100 + 20 * math.sqrt(separator_size)) * self._sweep_cost + separator_size**3 / 5

    @property
    def geometry(self) -> Geometry:
        return self.mdp.cache.get_or_compute(Geometry, self._estimate_geometry)

    @property
    def is_deterministic(self) -> bool:
        return self.mdp.entry_count == self.mdp.distribution_count

    @property
    def is_triangular(self) -> bool:
        """Whether nearly all sampled transitions lead to later states, or to earlier ones."""
        if self.mdp.is_factored or has_heavy_sharing(self.mdp):
            return False
        displacements = self._sampled_displacements
        direction_counts = np.count_nonzero(displacements > 0), np.count_nonzero(displacements < 0)
        return bool(max(direction_counts) > MIN_TRIANGULAR_FRACTION * sum(direction_counts))

    @property
    def has_poor_locality(self) -> bool:
        """Whether the median |s′ − s| of sampled transitions exceeds 10% of the state count."""
        return bool(np.median(np.abs(self._sampled_displacements)) > self.mdp.state_count / 10)

    @cached_property
    def _sweep_cost(self) -> float:
        """The cost of one product with the transition matrix of a policy."""
        mdp = self.mdp
        row_fraction = 1 if mdp.is_factored else mdp.state_count / max(mdp.distribution_count, 1)
        return SWEEP_OVERHEAD + mdp.state_count + row_fraction * mdp.entry_count

    @cached_property
    def _sampled_choices(self) -> Indices:
        fractions = np.arange(1, SAMPLE_SIZE + 1) * math.sqrt(2) % 1  # evenly spread, but aperiodic
        return (fractions * self.mdp.choice_count).astype(self.mdp.choice_offsets.dtype)

    @cached_property
    def _sampled_displacements(self) -> Indices:
        """The difference s′ − s of each transition of the sampled choices."""
        indptr, successors, _ = self.mdp.distributions
        rows = get_distribution_indices(self.mdp, self._sampled_choices)
        sources = self._find_source_states(self._sampled_choices)
        sources = sources.repeat(indptr[rows + 1] - indptr[rows])
        displacements: Indices = successors[gather_segment_indices(indptr, rows)] - sources
        return displacements

    def _estimate_geometry(self) -> Geometry:
        seeds = self._find_source_states(self._sampled_choices[:SEED_STATE_COUNT])
        return estimate_geometry(self.mdp, seeds)

    def _find_source_states(self, choices: Indices) -> Indices:
        return np.searchsorted(self.mdp.choice_offsets, choices, "right") - 1
