"""A finite-horizon model unrolled into one copy per stage."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from mdpl.core.derived_sources import OutcomeGraphSource
from mdpl.core.episodes import StepBatch
from mdpl.core.extensions import create_unsupported_error
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.replication import build_chained_graph, replicate_model
from mdpl.core.results import Valuation
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.linalg.arrays import Vector
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option
lazy from mdpl.core.stage_chains import chain_graphs, chain_models


@dataclass(frozen=True, eq=False)
class Stages:
    """The correspondence between `model` and an equivalent model with no horizon.

    With a horizon, the states of `unrolled_model` are the pairs (stage, state) in lexicographic
    order. Without one, there is a single stage and `unrolled_model` is `model`.
    """

    model: Model
    objective: Objective

    @property
    def stage_count(self) -> int:
        return self.objective.horizon or 1

    @property
    def unrolled_objective(self) -> Objective:
        return replace(self.objective, horizon=None)

    @cached_property
    def unrolled_model(self) -> Model:
        model, horizon = self.model, self.objective.horizon
        if horizon is None:
            return model
        unrolled_model, graph, last_model = self._chain
        entries = last_model.outcome_graph.transitions.indices
        if (discounted_rewards := self._discounted_final_rewards).any():  # added to the last stage
            expected_rewards = last_model.tensors.compute_expectation(discounted_rewards)
            choice_rewards = unrolled_model.tensors.choice_rewards
            entry_rewards = graph.entry_rewards.copy()
            choice_rewards[len(choice_rewards) - len(expected_rewards) :] += expected_rewards
            # An index that continues a path is clipped to the appended 0.
            last_rewards = np.append(discounted_rewards, 0).take(entries, mode="clip")
            entry_rewards[len(entry_rewards) - len(entries) :] += last_rewards
            graph = replace(graph, entry_rewards=entry_rewards)
        deviations = last_model.outcome_graph.final_deviations
        if graph.entry_deviations is not None and deviations is not None and deviations.any():
            if model.stage_models:
                raise create_unsupported_error("sampling a noisy `final reward`", "stage")
            last_deviations = graph.entry_deviations[len(graph.entry_deviations) - len(entries) :]
            final_deviations = np.append(deviations, 0).take(entries, mode="clip")
            gamma = float(self.objective.gamma)
            np.hypot(last_deviations, gamma * final_deviations, out=last_deviations)
        return replace(
            unrolled_model,
            default_objective=self.unrolled_objective.to_partial(),
            source=OutcomeGraphSource(graph),
            start_probabilities=np.pad(
                model.initial_distribution, (0, horizon * len(model.states))
            ),
        )

    @property
    def step_rewards(self) -> Vector:
        """With a horizon, the entry rewards of `unrolled_model` without the final rewards."""
        return self._chain[1].entry_rewards

    @cached_property
    def _chain(self) -> tuple[Model, OutcomeGraph, Model]:
        """The chained stages and their graph, without final rewards; and the last stage's model."""
        model, horizon = self.model, self.stage_count
        entry_count = model.outcome_graph.transitions.entry_count
        self._check_unrolled_size(
            horizon * (max(entry_count, model.tensors.choice_count) + len(model.states))
        )
        if not model.stage_models:
            chain = replicate_model(model, horizon, is_chained=True)
            return chain, build_chained_graph(model, horizon), model
        models, entry_count = [], 0
        for stage in range(horizon):
            models.append(model := self.model.get_stage_model(stage))
            matrices = model.tensors.distributions, model.outcome_graph.transitions
            self._check_unrolled_size(
                entry_count := entry_count + max(x.entry_count for x in matrices)
            )
        return chain_models(models), chain_graphs(models), model

    def _check_unrolled_size(self, item_count: int) -> None:
        if item_count > (limit := limits.scale_limit(limits.MAX_STAGED_OUTCOMES)):
            raise NoAnswerError(
                f"the model unrolled over {self.stage_count:,} stages has {item_count:,} outcomes"
                f" and states, and the limit for sampling is {limit:,}",
                hint=t"reduce the horizon, or remove it with {Option('horizon', inf)};"
                t" {limits.SIZE_FACTOR_HINT}",
            )

    @cached_property
    def _discounted_final_rewards(self) -> Vector:
        final_values = self.model.compute_final_values(self.stage_count).values
        rewards: Vector = float(self.objective.gamma) * final_values.astype(float)
        return rewards

    def get_state_slice(self, stage: int) -> slice:
        return slice(stage * len(self.model.states), (stage + 1) * len(self.model.states))

    def get_choice_slice(self, stage: int) -> slice:
        choice_count = self.model.tensors.choice_count
        return slice(stage * choice_count, (stage + 1) * choice_count)

    def extract_stage(self, valuation: Valuation, stage: int) -> Valuation:
        """Restrict a `valuation` of `unrolled_model` to `stage`, as a valuation of `model`."""
        choices = self.get_choice_slice(stage)
        return Valuation(
            model=self.model,
            objective=self.objective,
            subject=valuation.subject,
            caption=valuation.caption,
            values=valuation.values[self.get_state_slice(stage)],
            q=valuation.q[choices],
            policy=valuation.policy[choices],
            greedy=valuation.greedy[choices],
        )

    def unroll_steps(self, steps: StepBatch) -> StepBatch:
        """Convert `steps` of `model` to steps of `unrolled_model`."""
        if self.objective.horizon is None:
            return steps
        mdp, stages = self.model.tensors, steps.time_steps
        next_choices = steps.next_choices
        if next_choices is not None:
            shifted_choices = next_choices + (stages + 1) * mdp.choice_count
            next_choices = np.where(next_choices == NO_CHOICE, NO_CHOICE, shifted_choices)
        is_last = stages == self.objective.horizon - 1
        return StepBatch(
            self.unrolled_model,
            steps.choices + stages * mdp.choice_count,
            steps.rewards + is_last * self._discounted_final_rewards[steps.successors],
            steps.successors + (stages + 1) * mdp.state_count,
            stages,
            next_choices,
        )
