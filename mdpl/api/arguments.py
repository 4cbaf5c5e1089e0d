"""Validators for the options that several public functions share."""

import math
from numbers import Integral
from typing import TypeGuard

from mdpl.core import validators
from mdpl.core.extensions import Extension, create_unsupported_error
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Number
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.messages import Option, Text


def resolve_objective(
    model: Model, gamma: Number | None, horizon: float | None, average: bool
) -> Objective:
    """Return the objective of `model`, overridden by `gamma`, `horizon` and `average`."""
    if validators.validate_model(model).queries:
        raise OptionError(
            t"this function does not support a model that was loaded with {Option('property')}"
            t" or {Option('properties')}",
            hint="properties are supported by `solve`, `evaluate`, `explain`, `draw` and `sweep`",
        )
    defaults = model.default_objective
    has_horizon = (defaults.horizon if horizon is None else horizon) not in (None, math.inf)
    if model.stage_models and average:
        raise create_unsupported_error("the `average` criterion", "stage")
    if model.stage_models and not has_horizon:
        raise ModelError(
            "`stage` requires a finite horizon, and this objective has none",
            hint=t"add a line such as `horizon 10`, or pass {Option('horizon', metavar='N')}",
        )
    objective = defaults.resolve(gamma, horizon, average)
    if objective.is_average and model.opponent_mask is not None:
        raise create_unsupported_error("the `average` criterion", "minimize")
    return objective


def require_standard_bellman_equation(
    valuation: Valuation, operation: Text, *supported: Extension
) -> None:
    """Raise OptionError naming `operation` unless `valuation` satisfies v = r + γ P v.

    Metrics and the extensions in `supported` are allowed.
    """
    valuation.model.reject_extensions(operation, "metric", *supported)
    if valuation.objective.temperature:
        raise OptionError(t"{operation} does not support {Option('temperature')}")
    if (goal := valuation.objective.goal) and goal.min_steps:
        raise OptionError(t"{operation} does not support a property with a lower step bound")


def is_integer(value: object) -> TypeGuard[Integral]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def validate_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` of the option `name`; raise unless an integer in [`minimum`, `maximum`]."""
    if is_integer(value) and minimum <= int(value) <= maximum:
        return int(value)
    range_text = (
        f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
    )
    raise OptionError(t"{Option(name)} must be an integer {range_text}, got {value!r}")


def validate_sweeps(sweeps: object, method: str) -> int | None:
    if sweeps is None:
        return None
    if method != "modified-policy-iteration":
        raise OptionError(
            t"{Option('sweeps')} is not an option of the method {method}",
            hint=t"pass {Option('method', 'modified-policy-iteration')},"
            t" or omit {Option('sweeps')}",
        )
    return validate_integer("sweeps", sweeps, 1)


def create_missing_horizon_error(stage: object) -> OptionError:
    return OptionError(
        t"{Option('stage', stage)} requires a finite horizon",
        hint=t"pass {Option('horizon', metavar='N')}, or omit {Option('stage')}",
    )
