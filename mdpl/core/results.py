"""The results of solvers and learners, which reports and figures consume."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd

from mdpl.core.extensions import BoundedValues
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.queries import Answer
from mdpl.core.reportable import Reportable
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers, Vector
from mdpl.support.errors import Diagnostic
lazy from mdpl.core.state_arrays import build_family_array, build_frame

# The value function that a valuation holds: v*, vπ, or an intermediate estimate of either.
Subject = Literal["optimal", "policy", "estimate"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Valuation(Reportable):
    """Values, action values and a policy. If the direction is MINIMIZE, the values are costs.

    The numbers of an exact model are Fractions, except for ±inf and NaN (undefined).
    """

    model: Model
    objective: Objective
    subject: Subject
    caption: str  # such as "Optimal policy" or "Sweep 3"
    values: Numbers  # per state; the gain, under the average criterion
    q: Numbers  # per choice
    policy: Numbers  # π(a | s) per choice; 1 in a chance state
    greedy: Mask  # the choices that tie for the best q in their state
    bias: Numbers | None = None  # per state, under the average criterion

    @property
    def start_value(self) -> Number | None:
        """The expected value under the initial distribution; None if undefined or undeclared."""
        return self._average_over_start(self.values)

    def _average_over_start(self, values: Numbers) -> Number | None:
        if (probabilities := self.model.start_probabilities) is None:
            return None
        states = np.flatnonzero(probabilities)
        with np.errstate(invalid="ignore"):
            value = np.sum(probabilities[states] * values[states], keepdims=True).item()
        return None if value != value else value

    @property
    def best_q(self) -> Numbers:
        """The optimal q of each state: the maximum, or the minimum in an opponent's state."""
        direction = self.model.direction
        return direction.apply(self.model.select_best_values(direction.apply(self.q)))

    def get_reward(self, choice: int) -> Number:
        """Return the expected reward of `choice`, as a cost if the direction is MINIMIZE."""
        reward: Number = self.model.direction.apply(self.model.tensors.choice_rewards.item(choice))
        return reward

    def compute_action_scores(self, choices: Indices) -> Vector:
        """Return sort keys for `choices`: inf if greedy, and otherwise higher for a better q."""
        scores = self.model.direction.apply(self.q[choices].astype(float))
        if (opponent_mask := self.model.opponent_mask) is not None:
            scores[opponent_mask[self.model.tensors.state_of_choice[choices]]] *= -1
        return np.where(self.greedy[choices], np.inf, scores)

    def value(self, state: str) -> Number:
        """Return v(`state`)."""
        value: Number = self.values.item(self.model.states.get_index(state))
        return value

    def action_values(self, state: str) -> dict[str, Number]:
        """Return q(`state`, a) by action name."""
        return {action: self.q.item(choice) for action, choice in self._get_choices(state).items()}

    def action_value(self, state: str, action: str) -> Number:
        """Return q(`state`, `action`)."""
        choice = self.model.get_choice(self.model.states.get_index(state), str(action))
        value: Number = self.q.item(choice)
        return value

    def action_probabilities(self, state: str) -> dict[str, Number]:
        """Return the nonzero π(a | `state`) by action name."""
        return {
            action: self.policy.item(choice)
            for action, choice in self._get_choices(state).items()
            if self.policy[choice]
        }

    def action(self, state: str) -> str | None:
        """Return the most probable action in `state`; None in a terminal or chance state."""
        choices = self.model.tensors.get_choices(self.model.states.get_index(state))
        if not choices:
            return None
        choice = choices[self.policy[choices.start : choices.stop].argmax()]
        return self.model.get_action_name(choice) if self.policy[choice] else None

    def greedy_actions(self, state: str) -> list[str]:
        """Return the actions that tie for the best q in `state`."""
        choices = self._get_choices(state)
        return [action for action, choice in choices.items() if self.greedy[choice]]

    def to_frame(self) -> pd.DataFrame:
        """Return a DataFrame with a row per state: its parameters, its value and its action."""
        return build_frame(self, self.stages if isinstance(self, Result) else ())

    def to_array(self, family: str | None = None, field: str = "value") -> Numbers:
        """Return `field` (value, action or bias), with an axis per parameter of `family`."""
        return build_family_array(self, family, field)

    def _get_choices(self, state: str) -> dict[str, int]:
        """Return the choice indices of `state` by action name."""
        return {
            action: choice
            for choice in self.model.tensors.get_choices(self.model.states.get_index(state))
            if (action := self.model.get_action_name(choice)) is not None
        }


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class StageValuation(Valuation):
    """One stage of a result. `model.get_stage_model(stage)` has its transitions and rewards."""

    stage: int


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Result(Valuation):
    """A certified valuation: every value is within `error_bound` of the true value."""

    method: str
    iterations: int
    error_bound: Number
    errors: Vector | None = None  # per state; none exceeds `error_bound`
    notes: tuple[Diagnostic, ...] = ()
    stage: int | None = None  # with a horizon: the number of decisions already made
    stages: tuple[Valuation, ...] = ()  # with a horizon and stage="all": one per decision
    answer: Answer | None = None  # with `property` or `reach`
    metric_values: Mapping[str, BoundedValues] = field(default_factory=dict)  # omits undefined ones
    constraint_prices: tuple[float, ...] = ()  # the shadow price of each of `model.constraints`

    @property
    def metrics(self) -> dict[str, Number | None]:
        """Each metric's expected total under the initial distribution; None if it is undefined."""
        start_values = {
            name: self._average_over_start(x.values) for name, x in self.metric_values.items()
        }
        return {name: start_values.get(name) for name in self.model.metrics}

    @property
    def metric_error_bounds(self) -> dict[str, float]:
        """For each metric that has values, a bound on the error in any state."""
        return {name: float(x.errors.max()) for name, x in self.metric_values.items()}

    @property
    def shadow_prices(self) -> dict[str, float]:
        """For each constrained metric, the derivative of `start_value` in its bounds."""
        prices: dict[str, float] = {}
        for constraint, price in zip(self.model.constraints, self.constraint_prices, strict=False):
            prices[constraint.metric] = prices.get(constraint.metric, 0.0) + price
        return prices

    @property
    def result(self) -> Number | bool | None:
        """The result of the checked property, or `start_value` if no property was checked."""
        return self.answer.result if self.answer else self.start_value


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation(Result):
    """The values of a policy. `greedy` is its greedy improvement.

    `optimum`, `shortfall` and `mistakes` are None if `compare=False` or no optimum was found.
    """

    optimum: Result | None = None
    shortfall: Numbers | None = None  # per state, |v* − vπ|; 0 within the error bounds
    mistakes: Mask | None = None  # the states in which the policy takes a suboptimal action

    @property
    def is_optimal(self) -> bool | None:
        return None if self.shortfall is None else not (self.shortfall > 0).any()


@dataclass(frozen=True)
class Update:
    """One update of a learner: new_value = old_value + step_size × (target − old_value)."""

    state: int
    choice: int | None  # the updated entry of q; None if the value of `state` is updated
    taken_choice: int
    reward: float
    next_state: int
    old_value: float
    target: float
    step_size: float
    new_value: float
    bootstrap_value: float | None  # the estimate in `target`; None for a Monte Carlo return
    bootstrap_symbol: str = ""  # its textbook notation, such as "max Q(S′, ·)"
    is_double: bool = False  # Q₁ is updated, and the frame holds the mean of Q₁ and Q₂
    time: int = 0  # the index of the transition in its episode; negative if it is simulated
    next_choice: int | None = None  # A′, if `target` depends on it
    next_action_values: tuple[float, ...] = ()  # Q(S′, ·) before the update, for a learner of Q
    greedy_choice: int | None = None  # the greedy a′, if `target` is the best of those values
    rule: str = ""  # the update in symbols, unless `target` is a return or R + γ `bootstrap_symbol`
    is_preference: bool = False  # a policy gradient updates H(S, A), and the frame's q holds H


class LearnerInfo(NamedTuple):
    learns_q: bool  # if False, q is a one-step lookahead from the learned values
    is_prediction: bool
    step_size: str  # the schedule of α, such as "0.5" or "1/n"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Frame(Valuation):
    """A snapshot of a running solver or learner. A trace is an iterator of frames."""

    step: float  # the 0-based sweep, iteration, update or episode; inf for the limit
    update: Update | None = None
    path: tuple[int, ...] = ()  # the states visited so far in a learner's episode
    choices: tuple[int, ...] = ()  # of each transition along `path`
    rewards: tuple[float, ...] = ()
    learner: LearnerInfo | None = None  # None for a solver, and for the true values
    is_given: bool = False  # whether a problem sheet shows this frame's table, as an input
