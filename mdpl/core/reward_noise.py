"""Attaches the noise of rewards to a model that was built from their means."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np

from mdpl.core.batches import EdgeColumns
from mdpl.core.derived_sources import ForwardingSource
from mdpl.core.model import Model
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import Outcomes, RewardNoise
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import ModelError


def attach_reward_noise(
    model: Model, edges: EdgeColumns, deviations: Numbers, final_deviations: Numbers
) -> Model:
    """Return `model`, built from `edges`, with normally distributed rewards.

    `deviations` has a standard deviation per edge, and `final_deviations` per state.
    """
    noise = RewardNoise(deviations.astype(float), final_deviations.astype(float))
    for deviation_array in noise:
        if (
            invalid_values := deviation_array[
                ~(np.isfinite(deviation_array) & (deviation_array >= 0))
            ]
        ).size:
            raise ModelError(
                f"a reward's standard deviation must be finite and >= 0, got {invalid_values[0]:g}"
            )
    if not any(deviation_array.any() for deviation_array in noise):
        return model
    batch = replace(edges, reward=noise.deviations).group_by_choice(len(model.states))
    # The builder omits the edges of probability 0.
    outcome_deviations = batch.rewards[batch.distributions.data > 0]
    return _attach_noise(model, noise._replace(deviations=outcome_deviations))


def _attach_noise(model: Model, noise: RewardNoise) -> Model:
    return replace(model, source=_NoisySource(model, noise))


@dataclass(frozen=True, eq=False)
class _NoisySource(ForwardingSource):
    noise: RewardNoise

    @override
    def has_reward_noise(self) -> bool:
        return True

    @override
    def build_outcomes(self) -> Outcomes:
        return replace(self.model.outcomes, noise=self.noise)

    @override
    def build_outcome_graph(self) -> OutcomeGraph | None:
        return None

    @override
    def build_exact(self) -> Model:
        return _attach_noise(self.model.build_exact(), self.noise)
