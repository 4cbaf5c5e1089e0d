"""Probabilistic bisimulation, by partition refinement with signatures.

After k iterations, two states share a block if no k decisions distinguish them. Action names are
ignored: the signature of a state is the set of the signatures of its choices.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import Indices, Vector, compute_segment_ids, gather_segment_indices

RELATIVE_TOLERANCE = 1e-9  # numbers that agree to this are equal

type Hashes = NDArray[np.uint64]


def classify_numbers(numbers: Vector, errors: Vector | float = 0.0) -> Indices:
    """Assign equal class indices to `numbers` that agree within RELATIVE_TOLERANCE or `errors`."""
    order = np.argsort(numbers, kind="stable")
    sorted_numbers = numbers[order]
    radii = (RELATIVE_TOLERANCE / 2 * np.abs(numbers) + errors)[order]
    classes = np.zeros(len(numbers), dtype=np.int64)
    classes[order[1:]] = np.cumsum(np.diff(sorted_numbers) > radii[1:] + radii[:-1])
    return classes


@dataclass
class Refinement:
    """Refines the partition `blocks` of the states of `mdp`, each of which must have a choice.

    Choices are equivalent only if their `choice_classes` are equal. Each iteration examines only
    the predecessors of the states that the previous one moved to a new block.
    """

    mdp: SparseMDP
    choice_classes: Indices
    blocks: Indices
    # Per iteration, the moved states and their previous blocks.
    history: list[tuple[Indices, Indices]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._block_count = int(self.blocks.max()) + 1
        self._block_sizes = np.bincount(self.blocks, minlength=2 * len(self.blocks))

    def split_blocks(self) -> bool:
        """Run one iteration of partition refinement on `blocks`; return whether a block split."""
        states = self._find_affected_states()
        if not len(states):
            return False
        blocks = self.blocks[states]
        choices = gather_segment_indices(self.mdp.choice_offsets, states)
        hashes = self._hash_states(states, choices) + _mix_bits(~blocks)
        _, first_indices, groups, group_sizes = np.unique(hashes, True, True, True)
        is_moved = self._select_moved_groups(blocks[first_indices], group_sizes)
        new_blocks = self._block_count + np.cumsum(is_moved) - 1
        self._block_count += int(is_moved.sum())
        self._block_sizes[new_blocks[is_moved]] = group_sizes[is_moved]
        np.subtract.at(self._block_sizes, blocks[first_indices][is_moved], group_sizes[is_moved])
        moved_mask = is_moved[groups]
        self.blocks[states[moved_mask]] = new_blocks[groups[moved_mask]]
        self.history.append((states[moved_mask], blocks[moved_mask]))
        return bool(moved_mask.any())

    def undo_iteration(self) -> None:
        states, blocks = self.history.pop()
        self.blocks[states] = blocks

    def compute_block_probabilities(self, choices: Indices) -> tuple[Indices, Indices, Vector]:
        """Return the probability that each of `choices` enters each block, in coordinate format.

        The three arrays hold the index in `choices`, the block and the probability.
        """
        rows = self.mdp.distributions.take_rows(choices)
        keys = compute_segment_ids(rows.indptr).astype(np.int64) * self._block_count
        keys, inverse_indices = np.unique(keys + self.blocks[rows.indices], return_inverse=True)
        probabilities = np.bincount(inverse_indices, rows.data).astype(float, copy=False)
        return keys // self._block_count, keys % self._block_count, probabilities

    def hash_choices(self, choices: Indices) -> Hashes:
        """Return a signature hash for each of `choices`, comparable only within this call."""
        indices, blocks, probabilities = self.compute_block_probabilities(choices)
        hashes = _mix_bits(self.choice_classes[choices])
        entry_hashes = _mix_bits(
            _mix_bits(blocks) + classify_numbers(probabilities).view(np.uint64)
        )
        np.add.at(hashes, indices, entry_hashes)
        return _mix_bits(hashes)

    def _find_affected_states(self) -> Indices:
        if not self.history:
            return np.arange(self.mdp.state_count)
        matrix = self.mdp.predecessor_matrix
        choices = matrix.indices[gather_segment_indices(matrix.indptr, self.history[-1][0])]
        return np.unique(self.mdp.state_of_choice[choices])

    def _hash_states(self, states: Indices, choices: Indices) -> Hashes:
        indices = np.searchsorted(states, self.mdp.state_of_choice[choices])
        choice_hashes = self.hash_choices(choices)
        _, distinct_indices = np.unique(choice_hashes + _mix_bits(indices), return_index=True)
        hashes = np.zeros(len(states), dtype=np.uint64)
        np.add.at(hashes, indices[distinct_indices], choice_hashes[distinct_indices])
        return hashes

    def _select_moved_groups(self, blocks: Indices, group_sizes: Indices) -> NDArray[np.bool]:
        """Return the mask of the signature groups (`blocks`, `group_sizes`) that get a new block.

        A block keeps its unaffected states or, if it has none, its largest group.
        """
        order = np.lexsort((-group_sizes, blocks))
        distinct_blocks, starts = np.unique(blocks[order], return_index=True)
        is_complete = (
            np.add.reduceat(group_sizes[order], starts) == self._block_sizes[distinct_blocks]
        )
        is_moved = np.ones(len(blocks), dtype=bool)
        is_moved[order[starts[is_complete]]] = False
        return is_moved


def _mix_bits(values: Indices | Hashes) -> Hashes:
    """Return the SplitMix64 hash of each of `values`."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes: Hashes = bits ^ (bits >> np.uint64(31))
    return hashes
