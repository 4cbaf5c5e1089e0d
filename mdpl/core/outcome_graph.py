"""The outcomes of a model as a graph for sampling, with one edge per draw."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import Outcomes, RewardNoise, SparseMDP
from mdpl.linalg.arrays import Indices, Mask, Vector, gather_segment_indices
from mdpl.linalg.factored import to_factored
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support import limits


class ChoiceOutcomes(NamedTuple):
    """The outcomes of one choice, with one entry per outcome."""

    successors: Indices
    probabilities: Vector
    rewards: Vector
    deviations: Vector  # 0 unless the reward is noisy

    def take(self, selection: Indices | Mask) -> ChoiceOutcomes:
        return ChoiceOutcomes._make(column[selection] for column in self)


@dataclass(frozen=True, eq=False)
class OutcomeGraph:
    """A graph for sampling, in which an outcome is a path through `transitions`.

    The rewards of the entries along a path are summed.

    The path of a choice starts in row `row_of_choice[choice]`, with `choice_rewards[choice]`. It
    ends at an entry whose index is a state. Index `state_count + i` continues it in row i.

    The rows in `operand_mask` are the operands of a sum. The offsets of the entries taken within
    consecutive such rows add up, and the total is added to the index of the last of these entries.
    """

    transitions: CSRMatrix  # each row is positive and sums to 1
    entry_rewards: Vector
    row_of_choice: Indices
    choice_rewards: Vector
    max_depth: int = 1  # an upper bound on the number of entries in a path
    entry_deviations: Vector | None = None  # of normally distributed rewards
    operand_mask: Mask | None = None  # per row
    final_deviations: Vector | None = None  # per state; set together with `entry_deviations`

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes) -> OutcomeGraph:
        transitions, choice_count = outcomes.transitions, outcomes.transitions.row_count
        return cls(
            transitions._replace(data=transitions.data.astype(float, copy=False)),
            outcomes.rewards.astype(float, copy=False),
            np.arange(choice_count, dtype=transitions.indptr.dtype),
            np.zeros(choice_count),
        ).attach_noise(outcomes.noise)

    @classmethod
    def from_choice_rewards(cls, mdp: SparseMDP) -> OutcomeGraph:
        """Return the graph of a float `mdp` in which all outcomes of a choice have its reward.

        It shares the arrays of `mdp`, and zeros that are never written take no memory.
        """
        matrix = to_factored(mdp.transitions, mdp.state_count)
        rows = mdp.distribution_of_choice
        rows = np.arange(mdp.choice_count, dtype=mdp.choice_offsets.dtype) if rows is None else rows
        return cls(
            matrix.stack_layers(),
            np.zeros(mdp.entry_count),
            rows + matrix.factor_row_count if matrix.factors else rows,
            mdp.choice_rewards,
            len(matrix.layers),
        )

    def attach_noise(self, noise: RewardNoise | None) -> OutcomeGraph:
        if noise is None:
            return self
        return replace(
            self, entry_deviations=noise.deviations, final_deviations=noise.final_deviations
        )

    def expand_choice(self, choice: int, state_count: int) -> ChoiceOutcomes:
        """Return the outcomes of `choice`. Equal paths are merged after each step."""
        if self.max_depth == 1:  # the same result, several times faster
            (indptr, indices, probabilities) = self.transitions
            row = self.row_of_choice[choice]
            entries = slice(indptr[row], indptr[row + 1])
            deviations = self.entry_deviations
            rewards = self.choice_rewards[choice] + self.entry_rewards[entries]
            deviations = np.zeros(len(rewards)) if deviations is None else deviations[entries]
            return ChoiceOutcomes(indices[entries], probabilities[entries], rewards, deviations)
        unit_probability = np.ones(1)
        offsets: Indices = np.zeros(1, dtype=np.int64)
        indices = state_count + self.row_of_choice[[choice]]
        paths = ChoiceOutcomes(
            indices, unit_probability, self.choice_rewards[[choice]], 0 * unit_probability
        )
        completed_paths: list[ChoiceOutcomes] = []
        while len(offsets):
            paths, offsets = _merge_paths(*self._extend_paths(paths, offsets, state_count))
            is_incomplete = paths.successors >= state_count
            completed_paths.append(paths.take(~is_incomplete))
            paths, offsets = paths.take(is_incomplete), offsets[is_incomplete]
        return ChoiceOutcomes(*map(np.concatenate, zip(*completed_paths, strict=True)))

    def _extend_paths(
        self, paths: ChoiceOutcomes, offsets: Indices, state_count: int
    ) -> tuple[ChoiceOutcomes, Indices]:
        """Extend `paths`, whose successors denote rows, by one entry. `offsets` are of operands."""
        (indptr, indices, probabilities) = self.transitions
        rows = paths.successors - state_count
        row_lengths = indptr[rows + 1] - indptr[rows]
        limits.check_size(int(row_lengths.sum()), limits.MAX_OUTCOMES, "outcomes")
        entries = gather_segment_indices(indptr, rows)
        parent_indices = np.arange(len(rows)).repeat(row_lengths)
        paths, rows, offsets = (
            paths.take(parent_indices),
            rows[parent_indices],
            offsets[parent_indices],
        )
        successors = indices[entries]
        if (operand_mask := self.operand_mask) is not None:
            offsets = offsets + (entries - indptr[rows]) * operand_mask[rows]
            is_summed = ~operand_mask.take(successors - state_count, mode="clip")
            successors, offsets = successors + offsets * is_summed, offsets * ~is_summed
        deviations = paths.deviations
        if self.entry_deviations is not None:
            deviations = np.hypot(deviations, self.entry_deviations[entries])
        rewards = paths.rewards + self.entry_rewards[entries]
        probabilities = paths.probabilities * probabilities[entries]
        return ChoiceOutcomes(successors, probabilities, rewards, deviations), offsets


def _merge_paths(paths: ChoiceOutcomes, offsets: Indices) -> tuple[ChoiceOutcomes, Indices]:
    """Sum the probabilities of the `paths` that are equal in their other fields and `offsets`."""
    keys = np.array([paths.deviations, paths.rewards, offsets, paths.successors])
    order = np.lexsort(keys)
    group_starts = np.flatnonzero(np.diff(keys[:, order], prepend=np.nan).any(axis=0))
    probabilities = np.add.reduceat(paths.probabilities[order], group_starts)
    return paths.take(order[group_starts])._replace(probabilities=probabilities), offsets[
        order[group_starts]
    ]
