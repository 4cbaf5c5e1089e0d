"""`ModelSource` subclasses for models that are derived from another model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import override

from mdpl.core.model import Constants, Degrees, Model, ModelSource
from mdpl.core.objective import Objective, PartialObjective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import Outcomes
from mdpl.core.written_outcomes import WrittenOutcomes
from mdpl.linalg.arrays import Indices
from mdpl.support.errors import Diagnostic, SourceLocation


def replace_objective(model: Model, objective: PartialObjective) -> Model:
    """Return `model` with `objective` as its default, in `exact` and in rebuilds too."""
    return replace(model, default_objective=objective, source=_ObjectiveSource(model, objective))


def attach_rebuild(model: Model, rebuild: Callable[[Constants], Model]) -> Model:
    """Return `model` with `rebuild` as `source.rebuild`, in `exact` too."""
    return replace(model, source=_RebuildSource(model, rebuild))


@dataclass(frozen=True, eq=False)
class OutcomeGraphSource(ModelSource):
    """The source of a model that can only be sampled, from `graph`."""

    graph: OutcomeGraph

    @override
    def build_outcome_graph(self) -> OutcomeGraph:
        return self.graph


@dataclass(frozen=True, eq=False)
class ForwardingSource(ModelSource):
    """The source of a model derived from `model`, whose cached outcomes it shares."""

    model: Model

    @property
    @override
    def can_rebuild(self) -> bool:
        return self.model.source.can_rebuild

    @property
    @override
    def can_extend_tails(self) -> bool:
        return self.model.source.can_extend_tails

    @override
    def build_outcomes(self) -> Outcomes:
        return self.model.outcomes

    @override
    def has_reward_noise(self) -> bool:
        return self.model.has_reward_noise

    @override
    def build_outcome_graph(self) -> OutcomeGraph | None:
        return self.model.outcome_graph

    @override
    def build_written_outcomes(self) -> WrittenOutcomes | None:
        return self.model.source.build_written_outcomes()

    @override
    def build_exact(self) -> Model:
        return self.model.build_exact()

    @override
    def rebuild(self, constants: Constants) -> Model:
        return self.model.source.rebuild(constants)

    @override
    def find_truncated_draw(self, states: Indices) -> Diagnostic | None:
        return self.model.source.find_truncated_draw(states)

    @override
    def bound_omitted_states(self, objective: Objective, mass: float) -> float:
        return self.model.source.bound_omitted_states(objective, mass)

    @override
    def find_location(self, state: str | None, action: str | None) -> SourceLocation | None:
        return self.model.source.find_location(state, action)

    @override
    def extend_tails(self, tail_probability: float) -> Model:
        return self.model.source.extend_tails(tail_probability)

    @override
    def compute_degrees(self, constant: str) -> Degrees:
        return self.model.source.compute_degrees(constant)


@dataclass(frozen=True, eq=False)
class _ObjectiveSource(ForwardingSource):
    objective: PartialObjective

    @override
    def build_exact(self) -> Model:
        return replace_objective(self.model.build_exact(), self.objective)

    @override
    def rebuild(self, constants: Constants) -> Model:
        return replace_objective(self.model.source.rebuild(constants), self.objective)


@dataclass(frozen=True, eq=False)
class _RebuildSource(ForwardingSource):
    function: Callable[[Constants], Model]

    @property
    @override
    def can_rebuild(self) -> bool:
        return True

    @override
    def build_exact(self) -> Model:
        return attach_rebuild(self.model.build_exact(), self.function)

    @override
    def rebuild(self, constants: Constants) -> Model:
        """Rebuild in the arithmetic of `model`, so that an exact model stays exact."""
        rebuilt_model = self.function(constants)
        return rebuilt_model.exact if self.model.tensors.is_exact else rebuilt_model

    @override
    def get_rebuild_function(self) -> Callable[[Constants], Model]:
        return self.rebuild if self.model.tensors.is_exact else self.function
