"""Models whose reward is a linear combination of the reward and the metrics of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import override

import numpy as np

from mdpl.core.derived_sources import ForwardingSource
from mdpl.core.extensions import BoundedValues
from mdpl.core.model import Model, StageModels
from mdpl.core.objective import Objective
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.linalg.arithmetic import FLOAT, get_arithmetic

type Weights = Mapping[str, float]  # by the names of `Model.reward_models`


def combine_rewards(model: Model, weights: Weights) -> Model:
    """Return `model` with its reward models summed with `weights`, and no metric or constraint."""
    return replace(
        model,
        tensors=_combine_tensors(model, weights),
        source=_CombinationSource(model, weights),
        auxiliary_rewards={},
        constraints=(),
        stage_models=model.stage_models and _CombinedStages(model, weights),
    )


def _sum_reward_models(
    weights: Sequence[float], reward_models: Sequence[RewardModel], relative_error: float
) -> RewardModel:
    """Return the weighted sum of `reward_models`, without final rewards.

    `relative_error` bounds the error of each of their rewards.
    """
    arithmetic = get_arithmetic(reward_models[0].choice_rewards)
    weighted_models = list(zip(weights, reward_models, strict=True))
    terms = [arithmetic.convert(weight) * x.choice_rewards for weight, x in weighted_models]
    rewards = reduce(np.add, terms)
    if arithmetic.is_exact:
        return RewardModel(rewards)
    errors = reduce(np.add, map(np.abs, terms)) - np.abs(rewards)  # the magnitude that cancels
    errors *= relative_error + (len(reward_models) + 2) * FLOAT.epsilon
    for weight, reward_model in weighted_models:
        if reward_model.errors is not None:
            errors += abs(weight) * reward_model.errors
    return RewardModel(rewards, None, errors if errors.any() else None)


def _combine_tensors(model: Model, weights: Weights) -> SparseMDP:
    mdp, reward_models = model.tensors, [model.reward_models[name] for name in weights]
    if list(weights.values()) == [1]:
        return mdp.replace_reward_model(reward_models[0])
    rewards = _sum_reward_models(list(weights.values()), reward_models, mdp.relative_error)
    if model.final_rewards is not None:  # only the optimized reward has them
        weight = model.arithmetic.convert(_get_reward_weight(model, weights))
        rewards = replace(rewards, final_rewards=weight * model.final_rewards)
    relative_error = mdp.relative_error + len(reward_models) * mdp.arithmetic.epsilon
    return replace(mdp, rewards=rewards, relative_error=relative_error)


def _get_reward_weight(model: Model, weights: Weights) -> float:
    return weights.get(model.default_objective.reward_name, 0)


@dataclass(frozen=True, eq=False)
class _CombinationSource(ForwardingSource):
    weights: Weights

    @override
    def build_exact(self) -> Model:
        return combine_rewards(self.model.build_exact(), self.weights)

    @override
    def bound_omitted_states(self, objective: Objective, mass: float) -> float:
        return sum(map(abs, self.weights.values())) * super().bound_omitted_states(objective, mass)

    @override
    def extend_tails(self, tail_probability: float) -> Model:
        return combine_rewards(self.model.source.extend_tails(tail_probability), self.weights)


@dataclass(frozen=True, eq=False)
class _CombinedStages(StageModels):
    model: Model
    weights: Weights

    @override
    def build_model(self, stage: int) -> Model:
        return combine_rewards(self.model.get_stage_model(stage), self.weights)

    @override
    def build_final_values(self, horizon: int) -> BoundedValues:
        values, errors = self.model.compute_final_values(horizon)
        weight = _get_reward_weight(self.model, self.weights)
        return BoundedValues(
            self.model.arithmetic.convert(weight) * values, np.abs(weight) * errors
        )
