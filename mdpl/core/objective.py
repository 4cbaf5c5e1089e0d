"""The optimization objective: a model's defaults, and their resolution against options."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, overload

from mdpl.linalg.arrays import Mask, Number, Numbers, to_fraction
from mdpl.support import limits
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.messages import Option, compose_message

Criterion = Literal["discounted", "total", "finite-horizon", "average"]

DEFAULT_REWARD_NAME = "reward"
CRITERION_HINT = compose_message(
    t"add a line such as `gamma 0.9`, or pass {Option('gamma')},"
    t" {Option('horizon')} or {Option('average', True)}"
)


class Direction(Enum):
    """Whether the user's numbers are rewards to maximize or costs to minimize.

    Algorithms always maximize. `apply` converts where user values are read and results are built.
    """

    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"

    @property
    def is_minimize(self) -> bool:
        return self is Direction.MINIMIZE

    @property
    def opposite(self) -> Direction:
        return Direction.MAXIMIZE if self.is_minimize else Direction.MINIMIZE

    @overload
    def apply(self, values: Numbers) -> Numbers: ...
    @overload
    def apply(self, values: float) -> float: ...
    @overload
    def apply(self, values: Fraction) -> Fraction: ...
    def apply(self, values: Any) -> Any:
        """Negate `values` if minimizing. The result is never −0.0, and an array is a new one."""
        return 0 - values if self.is_minimize else 0 + values


@dataclass(frozen=True, eq=False)
class Goal:
    """A reachability objective: reach `target_mask` via `path_mask` in at least `min_steps`.

    The value is the probability of that event, or of its complement. Otherwise it is the expected
    reward until the event, which is infinite unless the event has probability 1.
    """

    target_mask: Mask
    path_mask: Mask
    is_probability: bool = True
    is_complement: bool = False
    min_steps: int = 0

    @cached_property
    def end_mask(self) -> Mask:
        """The mask of the states in which the goal is already satisfied or violated."""
        return self.target_mask | ~self.path_mask


@dataclass(frozen=True)
class Objective:
    """An optimality criterion with its discount factor, horizon, direction and reward model."""

    gamma: Fraction
    horizon: int | None = None
    is_average: bool = False
    direction: Direction = Direction.MAXIMIZE
    reward_name: str = DEFAULT_REWARD_NAME  # a key of `Model.reward_models`
    goal: Goal | None = None  # requires γ = 1; `horizon` bounds its steps
    description: str | None = None  # of a query, such as the text of a PRISM property
    temperature: float | None = None  # the weight of the policy's entropy at each step

    @property
    def criterion(self) -> Criterion:
        if self.is_average:
            return "average"
        if self.horizon is not None:
            return "finite-horizon"
        return "total" if self.gamma == 1 else "discounted"

    @property
    def naming_direction(self) -> Direction:
        """The direction that reports use to name values: MAXIMIZE for a probability."""
        return Direction.MAXIMIZE if self.goal and self.goal.is_probability else self.direction

    def to_partial(self) -> PartialObjective:
        """Return the model defaults that resolve to this objective."""
        gamma = None if self.is_average else self.gamma
        return PartialObjective(
            gamma, self.horizon, self.is_average, self.direction, self.reward_name
        )

    def __str__(self) -> str:
        if self.description:
            return self.description
        if self.is_average:
            return "average per step"
        decimal_text = f"{float(self.gamma):.15g}"
        is_fraction = Fraction(decimal_text) != self.gamma and self.gamma.denominator < 10**15
        discount_text = f"γ = {self.gamma if is_fraction else decimal_text}"
        discount_text += f", temperature {self.temperature:.12g}" if self.temperature else ""
        return discount_text if self.horizon is None else f"horizon {self.horizon}, {discount_text}"


class SharedConstant(NamedTuple):
    """A constant that both a model's `gamma` and its transitions or rewards read."""

    name: str
    is_gamma: bool  # otherwise gamma is an expression of it


@dataclass(frozen=True)
class PartialObjective:
    """The objective that a model declares, in which `gamma` and `horizon` may both be missing."""

    gamma: Fraction | None = None
    horizon: int | None = None
    is_average: bool = False
    direction: Direction = Direction.MAXIMIZE
    reward_name: str = DEFAULT_REWARD_NAME
    criterion_hint: str = field(default=CRITERION_HINT, compare=False, repr=False)
    shared_constant: SharedConstant | None = field(default=None, compare=False)

    def resolve(
        self, gamma: Number | None = None, horizon: float | None = None, average: bool = False
    ) -> Objective:
        """Return the objective with `gamma`, `horizon` and `average` overriding these defaults.

        `horizon=math.inf` removes a declared horizon.
        """
        has_gamma_or_horizon = gamma is not None or horizon not in (None, math.inf)
        if average and has_gamma_or_horizon:
            raise OptionError(
                t"{Option('average', True)} cannot be combined with"
                t" {Option('gamma')} or {Option('horizon')}",
                hint="the average-reward criterion has no discount factor and no horizon",
            )
        if average or (self.is_average and not has_gamma_or_horizon):
            return Objective(Fraction(1), None, True, self.direction, self.reward_name)
        step_count = self.horizon if horizon is None else _validate_horizon(horizon)
        discount = self.gamma if gamma is None else _validate_gamma(gamma)
        if self.shared_constant and discount is not None and self.gamma not in (None, discount):
            raise _create_shared_constant_error(self.shared_constant, discount)
        if discount is None and step_count is None:
            raise ModelError("no discount factor is specified", hint=self.criterion_hint)
        discount = Fraction(1) if discount is None else discount
        return Objective(discount, step_count, False, self.direction, self.reward_name)


def _create_shared_constant_error(constant: SharedConstant, gamma: Fraction) -> OptionError:
    name, value = constant.name, float(gamma) if constant.is_gamma else "VALUE"
    return OptionError(
        f"gamma is defined by the constant `{name}`, which the model also uses elsewhere,"
        " so overriding only gamma is ambiguous",
        hint=t"to change both, set or sweep `{name}`, as in {Option('constants', {name: value})};"
        t" to change only the discount, write its value on the `gamma` line",
    )


def _validate_gamma(gamma: Number) -> Fraction:
    if not _is_number(gamma) or not 0 <= gamma <= 1:
        formatted_value = float(gamma) if isinstance(gamma, Fraction) else repr(gamma)
        raise OptionError(f"gamma must be a number from 0 to 1, got {formatted_value}")
    return to_fraction(gamma)


def _validate_horizon(horizon: float) -> int | None:
    if not _is_number(horizon):
        raise OptionError(f"horizon must be an integer or math.inf, got {horizon!r}")
    if horizon == math.inf:
        return None
    if not 0 <= horizon <= limits.MAX_HORIZON or horizon != int(horizon):
        raise OptionError(
            f"horizon must be an integer from 0 to {limits.MAX_HORIZON:,}, or inf, got {horizon}"
        )
    return int(horizon)


def _is_number(value: object) -> bool:
    return isinstance(value, (float, Real, Decimal)) and not isinstance(value, bool)
