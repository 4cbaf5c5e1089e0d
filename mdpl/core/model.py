"""A compiled Markov decision process, and the source of its lazily built representations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import networkx

from mdpl.core.annotations import Annotations
from mdpl.core.extensions import BoundedValues, Constraint, Extension, create_unsupported_error
from mdpl.core.labels import MathLabel
from mdpl.core.names import Names
from mdpl.core.objective import Direction, Objective, PartialObjective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.queries import Answer, Query
from mdpl.core.random_constants import RandomConstants
from mdpl.core.reportable import Reportable
from mdpl.core.sparse_mdp import Outcomes, RewardModel, SparseMDP
from mdpl.core.stage_operators import StageOperators
from mdpl.core.written_outcomes import WrittenOutcomes
from mdpl.linalg.arithmetic import Arithmetic
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.support import limits
from mdpl.support.errors import (
    Diagnostic,
    NoAnswerError,
    OptionError,
    SourceLocation,
    format_list,
    suggest_spelling,
)
from mdpl.support.messages import Text
lazy from mdpl.formats.networkx_graph import to_graph

CHANCE_ACTION = -1  # the action index of the single choice of a chance state

type Constants = Mapping[str, object]


class Degrees(NamedTuple):
    """Upper bounds on a model's polynomial degrees in a constant; inf if not polynomial."""

    transitions: float = math.inf  # of γ p(s' | s, a)
    rewards: float = math.inf


class ModelSource:
    """Builds the lazily computed representations of a model, such as its outcomes.

    Subclasses override the methods that they support, and must be picklable.
    """

    @property
    def can_rebuild(self) -> bool:
        return False

    @property
    def can_extend_tails(self) -> bool:
        """Whether a draw omits values that affect a successor or a reward."""
        return False

    def build_outcomes(self) -> Outcomes:
        raise NoAnswerError("this model stores only expected rewards, not individual outcomes")

    def has_reward_noise(self) -> bool:
        """Return whether the result of `build_outcomes` has a `noise`."""
        return False

    def has_outcome_rewards(self) -> bool:
        """Return whether the outcomes of one choice may have different rewards."""
        return True

    def build_outcome_graph(self) -> OutcomeGraph | None:
        """Return the factored outcome graph, or None if `build_outcomes` is no larger."""
        return None

    def build_written_outcomes(self) -> WrittenOutcomes | None:
        """Return the outcomes with their source expressions, or None if there is no source."""
        return None

    def build_exact(self) -> Model:
        """Return the model in rational arithmetic, or raise NoAnswerError if it has none."""
        raise NoAnswerError("this model is available only in floating-point arithmetic")

    def rebuild(self, constants: Constants) -> Model:
        """Return the model compiled again with `constants` overriding its constants."""
        raise NoAnswerError(
            f"this model has no constants to override, got {format_list(constants)}"
        )

    def find_truncated_draw(self, states: Indices) -> Diagnostic | None:
        """Return a diagnostic for a draw that omits successors of the sorted `states`, or None."""
        return None

    def bound_omitted_states(self, objective: Objective, mass: float) -> float:
        """Bound the error in any value from the states that only truncated tails reach.

        Each step omits a probability of at most `mass`. Raise NoAnswerError if there is no bound.
        """
        return 0.0

    def find_location(self, state: str | None, action: str | None) -> SourceLocation | None:
        """Return the source location of `action` in `state`, or None if there is no source.

        If `action` is None, locate `state`. If `state` is None, locate the `start` statement.
        """
        return None

    def extend_tails(self, tail_probability: float) -> Model:
        """Return the model with the same indices, whose draws omit less than `tail_probability`.

        A draw omits no successor if its support is finite, or if all values in its tail lead to the
        same successors.
        """
        raise NoAnswerError(
            f"cannot extend tails to probability {tail_probability:g}: this model has no draws"
        )

    def compute_degrees(self, constant: str) -> Degrees:
        """Return bounds on the polynomial degrees of the model in `constant`."""
        return Degrees()

    def get_rebuild_function(self) -> Callable[[Constants], Model]:
        """Return an equivalent of `rebuild` that, where possible, pickles without the model."""
        return self.rebuild


class StageModels(ABC):
    """The models of the stages of a finite horizon. They share only their states."""

    @property
    def has_fixed_choices(self) -> bool:
        """Whether all stages are known to have the same choices and named policies."""
        return False

    def create_operators(self, horizon: int, metric: str | None) -> StageOperators | None:
        """Return the operators of the reward or `metric`, or None if only models are available."""
        return None

    @abstractmethod
    def build_model(self, stage: int) -> Model: ...

    @abstractmethod
    def build_final_values(self, horizon: int) -> BoundedValues:
        """Return the final rewards after `horizon` decisions."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Reportable):
    """An MDP with named states and actions. States and choices are in declaration order."""

    states: Names
    actions: Names  # the distinct action names
    action_of_choice: Indices  # an index into `actions`, or CHANCE_ACTION
    tensors: SparseMDP  # with the reward model that `default_objective` names
    source: ModelSource = field(default_factory=ModelSource)
    default_objective: PartialObjective = field(default_factory=PartialObjective)
    start_probabilities: Numbers | None = None  # per state; None if no start is declared
    start_errors: tuple[float, float] = (0.0, 0.0)  # of those: relative, and the omitted mass
    policies: Mapping[str, Numbers] = field(default_factory=dict)  # π(a | s) per choice, by name
    auxiliary_rewards: Mapping[str, RewardModel] = field(default_factory=dict)  # not optimized
    state_labels: Mapping[str, Mask] = field(default_factory=dict)  # named sets of states
    # They replace `default_objective`. An Answer holds the error of an invalid property.
    queries: tuple[Query | Answer, ...] = ()
    annotations: Annotations = field(default_factory=Annotations)
    notes: tuple[Diagnostic, ...] = ()
    random_constants: RandomConstants | None = None  # the values that they have drawn
    reports_metrics: bool = False  # whether results include the totals of `auxiliary_rewards`
    constraints: tuple[Constraint, ...] = ()
    opponent_mask: Mask | None = None  # in a zero-sum game, the states of the opponent
    stage_models: StageModels | None = None  # if set, the other fields describe only one stage

    def __post_init__(self) -> None:
        if self.annotations.grid:
            self.states.expand_alias = self.annotations.grid.find_cells

    @cached_property
    def outcomes(self) -> Outcomes:
        """The outcomes of each choice, built lazily because they can far exceed `tensors`."""
        return self.source.build_outcomes()

    @cached_property
    def outcome_graph(self) -> OutcomeGraph:
        """The outcomes for sampling, in about as much memory as `tensors`."""
        if not (self.source.has_outcome_rewards() or self.tensors.is_exact):
            return OutcomeGraph.from_choice_rewards(self.tensors)
        return self.source.build_outcome_graph() or OutcomeGraph.from_outcomes(self.outcomes)

    @cached_property
    def exact(self) -> Model:
        """This model in rational arithmetic, with the same state and choice indices."""
        if not self.tensors.is_exact and len(self.states) > limits.MAX_EXACT_STATES:
            raise NoAnswerError(
                f"exact arithmetic supports up to {limits.MAX_EXACT_STATES:,} states,"
                f" and this model has {len(self.states):,}",
                hint=limits.FLOAT_ARITHMETIC_HINT,
            )
        return self.build_exact()

    @property
    def graph(self) -> networkx.MultiDiGraph[str]:
        """A new NetworkX copy of the model, with a node per state and an edge per outcome."""
        self.reject_extensions("`model.graph`")
        return to_graph(self)

    @property
    def metrics(self) -> Mapping[str, RewardModel]:
        return self.auxiliary_rewards if self.reports_metrics else {}

    @property
    def extensions(self) -> list[Extension]:
        """The `Extension`s of the standard MDP formalism that this model uses."""
        usage_by_extension: dict[Extension, object] = {
            "stage": self.stage_models,
            "minimize": self.opponent_mask is not None,
            "constraint": self.constraints,
            "metric": self.metrics,
        }
        return [extension for extension, is_used in usage_by_extension.items() if is_used]

    @property
    def has_reward_noise(self) -> bool:
        return self.source.has_reward_noise()

    @property
    def arithmetic(self) -> Arithmetic:
        return self.tensors.arithmetic

    @property
    def direction(self) -> Direction:
        return self.default_objective.direction

    @property
    def reward_models(self) -> Mapping[str, RewardModel]:
        """All reward models by name, starting with that of `default_objective`."""
        return {self.default_objective.reward_name: self.tensors.rewards, **self.auxiliary_rewards}

    @property
    def final_rewards(self) -> Numbers | None:
        return self.tensors.rewards.final_rewards

    @cached_property
    def decision_mask(self) -> Mask:
        """The mask of the states that are neither terminal nor chance states."""
        state_mask = ~self.tensors.terminal_mask
        chance_choices = np.flatnonzero(self.action_of_choice == CHANCE_ACTION)
        state_mask[self.tensors.state_of_choice[chance_choices]] = False
        return state_mask

    @property
    def initial_distribution(self) -> Vector:
        """`start_probabilities` in floats; by default, uniform over the non-terminal states."""
        start_probabilities = self.start_probabilities
        weights: Vector = (
            ~self.tensors.terminal_mask if start_probabilities is None else start_probabilities
        ).astype(float)
        return weights / float(weights.sum()) if weights.any() else np.eye(1, len(weights))[0]

    def reject_extensions(self, operation: Text, *supported: Extension) -> None:
        """Raise OptionError for `operation` if this model has an extension not in `supported`."""
        for extension in self.extensions:
            if extension not in supported:
                raise create_unsupported_error(operation, extension)

    def get_stage_model(self, stage: int) -> Model:
        """Return the model of the 0-based `stage`, or this model if it does not read `stage`."""
        if self.stage_models is None:
            return self
        return replace(
            self.stage_models.build_model(stage),
            default_objective=self.default_objective,
            constraints=self.constraints,
            stage_models=self.stage_models,
        )

    def get_choice_model(self, stage: int) -> Model:
        """Return a model with the choices and policies of `stage`; `self` if they are fixed."""
        has_fixed_choices = self.stage_models is None or self.stage_models.has_fixed_choices
        return self if has_fixed_choices else self.get_stage_model(stage)

    def compute_final_values(self, horizon: int) -> BoundedValues:
        """Return the values at `horizon`, with their errors beyond those of `tensors`."""
        if self.stage_models:
            return self.stage_models.build_final_values(horizon)
        values = self.arithmetic.zeros(len(self.states))
        if self.final_rewards is not None:
            values = np.where(self.tensors.terminal_mask, values, self.final_rewards)
        return BoundedValues(values, np.zeros(len(values)))

    def negate_opponent_values(self, choice_values: Numbers) -> Numbers:
        """Return `choice_values`, negated for the choices of the states in `opponent_mask`."""
        if self.opponent_mask is None:
            return choice_values
        is_opponent = self.opponent_mask[self.tensors.state_of_choice]
        return np.where(is_opponent, 0 - choice_values, choice_values)

    def select_best_values(self, q: Numbers) -> Numbers:
        """Return the maximum of `q` in each state, or the minimum in `opponent_mask` states."""
        values = self.tensors.max_by_state(self.negate_opponent_values(q))
        opponent_mask = self.opponent_mask
        return values if opponent_mask is None else np.where(opponent_mask, 0 - values, values)

    def get_action_name(self, choice: int) -> str | None:
        """Return the action name of `choice`, or None in a chance state."""
        action = int(self.action_of_choice[choice])
        return None if action == CHANCE_ACTION else self.actions[action]

    def get_choice(self, state: int, action: str) -> int:
        """Return the choice of `state` with the name `action`, or raise OptionError."""
        choices = {self.get_action_name(x): x for x in self.tensors.get_choices(state)}
        action_index = self.actions.find_index(action)
        if action_index is not None and self.actions[action_index] in choices:
            return choices[self.actions[action_index]]
        action_names = list(filter(None, choices))
        available_hint = (
            f"its actions are {', '.join(action_names[:8])}{', ...' * (len(action_names) > 8)}"
        )
        hint = suggest_spelling(action, action_names) or (available_hint if action_names else None)
        raise OptionError(f"state `{self.states[state]}` has no action `{action}`", hint=hint)

    def match_states(self, patterns: str) -> Mask:
        """Return the mask of the states that match `patterns`, which may include state labels."""
        if patterns in self.states or not self.state_labels:
            return self.states.match_patterns(patterns)
        masks = [
            self.state_labels[label]
            if (label := pattern.strip('"')) in self.state_labels
            else self.states.match_patterns(pattern)
            for pattern in self.states.split_patterns(patterns)
        ]
        match_mask: Mask = np.logical_or.reduce(masks)
        return match_mask

    def get_display_label(self, state: int) -> str:
        """Return the display label of `state`, or its name if the label is missing or is TeX."""
        label = self.annotations.display_labels.get(state)
        return label if label and not isinstance(label, MathLabel) else self.states[state]

    def build_exact(self) -> Model:
        """Return this model in rational arithmetic, uncached and with no limit on its states."""
        return self if self.tensors.is_exact else self.source.build_exact()

    def __repr__(self) -> str:
        title = f" {self.annotations.title!r}" if self.annotations.title else ""
        return f"<Model{title}: {len(self.states):,} states, {len(self.actions):,} actions>"
