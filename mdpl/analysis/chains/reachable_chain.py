"""Visit counts and the stationary distribution of a chain that may be periodic or multichain."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.analysis.chains.markov_chain import MarkovChain
from mdpl.analysis.chains.visits import Visits, count_visits
from mdpl.core.transforms import get_source_states
from mdpl.graph.components import Decomposition, find_components, find_internal_choices
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.linalg.errors import PrecisionError

WARMUP_STEP_COUNT = 10  # of the power method, which finds a frequent state of each class
MAX_ANCHOR_RATIO = 1e3  # of the visits to any state, to the visits to the anchor of its class
ANCHOR_SEARCH_GAMMA = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class ReachableChain(MarkovChain):
    """The part of `chain` that is reachable from `initial_distribution`, with cached quantities.

    Public arrays have an entry per state, and private ones an entry per node.
    """

    initial_distribution: Vector
    tolerance: float

    @property
    def reachable_mask(self) -> Mask:
        return self._reachable_mask[self._state_slice]

    @property
    def recurrent_mask(self) -> Mask:
        return self._recurrent_mask[self._state_slice]

    @property
    def transient_visits(self) -> Visits:
        return self._transient_visits._replace(
            counts=self._transient_visits.counts[self._state_slice]
        )

    @cached_property
    def entry_probabilities(self) -> Vector:
        """The probability of entering each closed SCC, stored at one of its states."""
        states = np.flatnonzero(self._closed_mask[self._state_slice])
        components = self._component_of_node[states]
        representatives = np.empty(len(self._class_probabilities), states.dtype)
        representatives[components] = states
        probabilities = np.zeros(self.chain.state_count)
        probabilities[representatives[components]] = self._class_probabilities[components]
        return probabilities

    def count_discounted_visits(self, gamma: float) -> Visits:
        """Return the expected visits discounted by `gamma`; inf for recurrent states at 1."""
        if gamma < 1:
            node_mask = self._reachable_mask & ~self.nodes.terminal_mask
            visits = self._count_visits(node_mask, self._initial_node_distribution, gamma)
            arrivals = (
                self._initial_node_distribution
                + (self._get_discounts(gamma) * visits.counts) @ self.matrix
            )
            visit_counts = np.where(self.nodes.terminal_mask, arrivals, visits.counts)[
                self._state_slice
            ]
        else:
            visits = self.transient_visits
            visit_counts = np.where(
                self.recurrent_mask, np.inf, visits.counts + self.entry_probabilities
            )
        return Visits(visit_counts, visits.error + visits.exit_error, visits.exit_error)

    @cached_property
    def stationary_distribution(self) -> tuple[Vector, float]:
        """The long-run fraction of time in each state, and a bound on the sum of its errors.

        Within a class, it is proportional to the visits between two returns to an anchor state.
        """
        weights, error = self._closed_mask.astype(float), 0.0
        if self.recurrent_mask.any():
            visits = self._count_cycle_visits()
            weights, error = np.where(self._recurrent_mask, visits.counts, weights), visits.error
        components, weights = self._component_of_node[self._state_slice], weights[self._state_slice]
        class_weights = np.bincount(components, weights)[components]
        min_total = class_weights[self.recurrent_mask].min(initial=np.inf)
        fractions = weights * self._class_probabilities[components] / np.maximum(class_weights, 1)
        return fractions, self._transient_visits.exit_error + float(2 * error / min_total)

    @property
    def _state_slice(self) -> slice:
        return slice(self.chain.state_count)

    @cached_property
    def _initial_node_distribution(self) -> Vector:
        return self.pad_to_nodes(self.initial_distribution)

    @cached_property
    def _reachable_mask(self) -> Mask:
        return search_breadth_first(self.nodes, self._initial_node_distribution > 0).reached_mask

    @cached_property
    def _decomposition(self) -> Decomposition:
        return find_components(self.nodes)

    @property
    def _component_of_node(self) -> Indices:
        return self._decomposition.component_of_state

    @cached_property
    def _closed_mask(self) -> Mask:
        """The reachable nodes that are terminal or recurrent."""
        internal_mask, *_ = find_internal_choices(self.nodes, self._decomposition)
        exit_mask = get_source_states(self.nodes, ~internal_mask)
        exit_counts = np.bincount(self._component_of_node, exit_mask)
        return self._reachable_mask & np.equal(exit_counts, 0)[self._component_of_node]

    @cached_property
    def _recurrent_mask(self) -> Mask:
        return self._closed_mask & ~self.nodes.terminal_mask

    @cached_property
    def _transient_visits(self) -> Visits:
        return self._count_visits(
            self._reachable_mask & ~self._closed_mask, self._initial_node_distribution, 1.0
        )

    @cached_property
    def _class_probabilities(self) -> Vector:
        """Per SCC, the probability of entering it if it is closed, and otherwise 0."""
        arrivals = self._initial_node_distribution + self._transient_visits.counts @ self.matrix
        return np.minimum(np.bincount(self._component_of_node, arrivals * self._closed_mask), 1.0)

    def _count_cycle_visits(self) -> Visits:
        """Count the visits between returns to an anchor, reselecting an ill-conditioned anchor."""
        visit_counts = self.recurrent_mask.astype(float)
        for _ in range(WARMUP_STEP_COUNT):
            visit_counts += self.advance_distribution(visit_counts)
        visit_counts = self.pad_to_nodes(visit_counts)
        with suppress(PrecisionError):
            visits = self._count_visits_between(visit_counts)
            if visits.error < np.inf and visits.counts.max() < MAX_ANCHOR_RATIO:
                return visits
        # Slight discounting makes the equations regular, and shows where the mass accumulates.
        visit_counts = self._count_visits(
            self._recurrent_mask, visit_counts, ANCHOR_SEARCH_GAMMA
        ).counts
        return self._count_visits_between(visit_counts)

    def _count_visits_between(self, weights: Vector) -> Visits:
        anchor_mask = self._select_anchors(weights)
        arrivals = anchor_mask.astype(float) @ self.matrix
        # The counts are divided by their sum, which `weights` estimate.
        cycle_length = float(weights[self._state_slice].sum() / weights[anchor_mask].sum())
        tolerance = self.tolerance * cycle_length / 2
        visits = self._count_visits(self._recurrent_mask & ~anchor_mask, arrivals, 1.0, tolerance)
        return visits._replace(counts=visits.counts + anchor_mask)

    def _select_anchors(self, weights: Vector) -> Mask:
        """Return the mask of the state with maximum `weights` in each recurrent class."""
        states = np.flatnonzero(self.recurrent_mask)
        components, weights = self._component_of_node[states], weights[states]
        maxima = np.zeros(components.max() + 1)
        np.maximum.at(maxima, components, weights)
        is_maximum = weights == maxima[components]
        _, first_indices = np.unique(components[is_maximum], return_index=True)
        anchor_mask = np.zeros(self.nodes.state_count, dtype=bool)
        anchor_mask[states[is_maximum][first_indices]] = True
        return anchor_mask

    @cached_property
    def _solve_order(self) -> Indices:
        """The nodes sorted by SCC, then by distance to a closed SCC, for ILU preconditioning."""
        nodes = search_breadth_first(self.nodes, self._closed_mask, "backward").order
        return nodes[np.argsort(self._component_of_node[nodes], kind="stable")]

    def _get_discounts(self, gamma: float) -> Vector:
        """Return the discount of each node's transitions: a step is discounted at its state."""
        discounts = np.ones(self.nodes.state_count)
        discounts[self._state_slice] = gamma
        return discounts

    def _count_visits(
        self,
        node_mask: Mask,
        initial_distribution: Vector,
        gamma: float,
        tolerance: float | None = None,
    ) -> Visits:
        nodes = self._solve_order[node_mask[self._solve_order]]
        errors = self.chain.relative_error, self.chain.absolute_error
        discounts, tolerance = self._get_discounts(gamma), tolerance or self.tolerance
        return count_visits(self.matrix, nodes, initial_distribution, discounts, tolerance, errors)
