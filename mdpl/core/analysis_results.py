"""The results of `explain` and `sweep`."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.core.objective import Direction, Objective
from mdpl.core.random_constants import RandomConstants
from mdpl.core.reportable import Reportable
from mdpl.core.results import Result, Valuation
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers
from mdpl.support.errors import Diagnostic

type Settings = tuple[Fraction, ...]  # one value per swept parameter


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Reportable):
    """The inputs of the Bellman equation of one `state` of `result`."""

    state: int
    result: Result
    successor_valuation: Valuation  # `result` itself or, with a horizon, the next stage

    @property
    def model(self) -> Model:
        return self.result.model


class Interval(NamedTuple):
    low: Fraction
    high: Fraction

    @property
    def width(self) -> Fraction:
        return self.high - self.low

    @property
    def center(self) -> Fraction:
        return (self.low + self.high) / 2


class SweepAxis(NamedTuple):
    name: str
    settings: tuple[Fraction, ...]  # ascending
    is_integer: bool


@dataclass(frozen=True, eq=False)
class ChoiceLayout:
    """The state names, action names and choice offsets of a model, without transitions."""

    states: Names
    actions: Names
    choice_offsets: Indices
    action_of_choice: Indices

    @staticmethod
    def from_model(model: Model) -> ChoiceLayout:
        offsets = model.tensors.choice_offsets
        return ChoiceLayout(model.states, model.actions, offsets, model.action_of_choice)


@dataclass(frozen=True, eq=False)
class SweepPoint(ChoiceLayout):
    """The result at one point of a sweep. It omits the model's transitions to save memory."""

    settings: Settings
    objective: Objective
    start_value: Number | None
    metrics: Mapping[str, Number | None]
    shadow_prices: Mapping[str, float]
    error_bound: Number
    values: Numbers
    selected_actions: Indices  # per state, an index into `actions`; negative if none is certain
    greedy: Mask
    action_gaps: Numbers  # per choice, the distance of its q from the best q of its state
    greedy_mdp: SparseMDP | None  # the greedy choices, if they have ties and cycles at γ = 1

    @property
    def setting(self) -> Fraction:
        """The value of the first swept parameter at this point."""
        return self.settings[0]

    def get_selected_actions(self, states: Indices) -> list[str | None]:
        actions = self.selected_actions[states]
        names = iter(self.actions.take(actions[actions >= 0]))
        return [next(names) if action >= 0 else None for action in actions.tolist()]


@dataclass(frozen=True)
class PolicyChange:
    """A parameter interval across which the optimal policy changes, from `low` to `high`."""

    low: Fraction
    high: Fraction
    switches: tuple[tuple[str, str, str], ...]  # (state, action at `low`, action at `high`)

    @property
    def at(self) -> Fraction:
        """The midpoint of the interval."""
        return (self.low + self.high) / 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep(Reportable):
    """The values and policies on the grid of `axes`, with the last axis varying fastest."""

    title: str | None
    caption: str | None  # of the evaluated policy; None if each point is solved for its optimum
    axes: tuple[SweepAxis, ...]
    points: tuple[SweepPoint, ...]
    direction: Direction
    policy_numbers: tuple[int, ...] = ()  # per point, for the optimum; equal ones share a policy
    changes: tuple[PolicyChange, ...] = ()  # for the optimum over one parameter
    uncertified: tuple[Interval, ...] = ()  # the intervals that may hold further changes
    notes: tuple[Diagnostic, ...] = ()
    random_constants: RandomConstants | None = None  # those that are not swept

    @property
    def parameter(self) -> str:
        """The name of the first swept parameter, `axes[0]`."""
        return self.axes[0].name
