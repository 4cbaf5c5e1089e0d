"""The transition matrix of a Markov chain, with independent draws in factored form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import unfold_transitions
from mdpl.linalg.arrays import Vector


@dataclass(frozen=True, eq=False)
class MarkovChain:
    """A graph whose *nodes* are the states of `chain`, followed by the rows of its factors."""

    chain: SparseMDP  # has at most one choice per state

    @cached_property
    def nodes(self) -> SparseMDP:
        return unfold_transitions(self.chain)

    @cached_property
    def matrix(self) -> csr_array:
        """The transition matrix of the nodes, in which a terminal state has an empty row."""
        indptr, successors, probabilities = self.nodes.take_distributions()
        shape = self.nodes.state_count, self.nodes.state_count
        return csr_array((probabilities, successors, indptr[self.nodes.choice_offsets]), shape)

    def pad_to_nodes(self, state_values: Vector) -> Vector:
        return np.pad(state_values, (0, self.nodes.state_count - len(state_values)))

    def advance_distribution(self, distribution: Vector) -> Vector:
        """Return the nonterminal mass of the state `distribution` after one transition."""
        mass, arrivals = self.pad_to_nodes(distribution), np.zeros(len(distribution))
        while mass.any():
            mass = mass @ self.matrix
            arrivals += mass[: len(arrivals)]
            mass[: len(arrivals)] = 0
        return arrivals
