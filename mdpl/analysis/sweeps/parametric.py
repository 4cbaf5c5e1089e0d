"""An MDP whose discounted probabilities and rewards are polynomials in one parameter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpl.analysis.sweeps.polynomials import compute_interpolation_matrix
from mdpl.core.objective import Objective
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import Indices, Mask, Vector, compute_segment_ids
from mdpl.linalg.linear_systems import COOMatrix


@dataclass(frozen=True, eq=False)
class ParametricMDP:
    """The interpolant of `mdps`, which share their choices; its degree is len(`mdps`) − 1.

    Methods take `weights` from `compute_weights`, and return one column per setting.
    """

    settings: Vector  # of `mdps`
    mdps: Sequence[SparseMDP]
    objectives: Sequence[Objective]

    @property
    def degree(self) -> int:
        return len(self.mdps) - 1

    @property
    def entry_count(self) -> int:
        """An estimate of the entries that one backup and one policy's matrix have together."""
        mdp = self.mdps[0]
        mean_row_length = mdp.distributions.entry_count // max(mdp.distribution_count, 1)
        return mdp.entry_count + mdp.choice_count + mdp.state_count * mean_row_length

    def compute_weights(self, settings: Vector) -> Vector:
        """Return the weight of each of `mdps` (rows) at each of `settings` (columns)."""
        center, radius = self.settings.mean(), np.ptp(self.settings) / 2
        nodes, targets = ((x - center) / radius for x in (self.settings, settings))
        return compute_interpolation_matrix(nodes, targets)

    def compute_rewards(self, weights: Vector) -> Vector:
        rewards: Vector = np.column_stack([mdp.choice_rewards for mdp in self.mdps]) @ weights
        return rewards

    def compute_final_rewards(self, weights: Vector) -> Vector:
        columns = [mdp.rewards.final_rewards for mdp in self.mdps]
        zeros = np.zeros(self.mdps[0].state_count)
        return (
            np.column_stack([zeros if column is None else column for column in columns]) @ weights
        )

    def compute_expectation(self, values: Vector, weights: Vector) -> Vector:
        """Return γ Σ p(s' | s, a) v(s') per choice, where `values` has one column per setting."""
        expectation = np.zeros((self.mdps[0].choice_count, values.shape[1]))
        for mdp, objective, row in zip(self.mdps, self.objectives, weights, strict=True):
            columns = np.column_stack(list(map(mdp.compute_expectation, values.T)))
            expectation += float(objective.gamma) * row * columns
        return expectation

    def build_policy_matrices(
        self, states: Indices, choices: Indices, column_mask: Mask, weights: Vector
    ) -> list[COOMatrix]:
        """Return I − γP at each setting, where only `states` have rows in P: their `choices`.

        The columns of P outside `column_mask` are zero.
        """
        state_count = len(column_mask)
        matrices = [mdp.take_distributions(choices) for mdp in self.mdps]
        rows = np.concatenate([states[compute_segment_ids(matrix.indptr)] for matrix in matrices])
        columns = np.concatenate([matrix.indices for matrix in matrices])
        data = np.concatenate([matrix.data for matrix in matrices]) * column_mask[columns]
        rows, columns = (
            np.append(rows, np.arange(state_count)),
            np.append(columns, np.arange(state_count)),
        )
        gammas = np.array([float(objective.gamma) for objective in self.objectives])
        entry_counts = [matrix.entry_count for matrix in matrices]
        scales = (np.repeat(gammas * column, entry_counts) for column in weights.T)
        return [
            COOMatrix(rows, columns, np.append(-data * scale, np.ones(state_count)), state_count)
            for scale in scales
        ]
