"""The public function `sweep`, which solves a model over a range of parameter values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from mdpl.analysis.policies import PolicyLike, format_policy_caption
from mdpl.analysis.sweeps.driver import ParameterRange, SweepRunner
from mdpl.analysis.sweeps.points import OBJECTIVE_PARAMETERS, PointSolver
from mdpl.analysis.values import format_optimum_caption
from mdpl.api.arguments import resolve_objective, validate_integer
from mdpl.api.values import is_optimal_policy, solve_or_evaluate
from mdpl.core import validators
from mdpl.core.analysis_results import Sweep
from mdpl.core.model import Model
from mdpl.core.random_constants import RandomConstants
from mdpl.linalg.arrays import Number
from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option
from mdpl.support.number_parser import parse_number

SYNTAX_HINT = "write NAME=LOW..HIGH, or NAME=A,B,C"

type ValuesLike = str | Iterable[Number]


def sweep(
    model: Model,
    over: str | Iterable[str] | Mapping[str, ValuesLike],
    values: Iterable[Number] | None = None,
    *,
    points: int = 21,
    policy: PolicyLike | None = None,
    epsilon: Number = 0,
    scheduler: str | None = None,
    **options: Any,
) -> Sweep:
    """Solve `model` at each setting of the parameters in `over`, and locate the policy changes.

    `over` is `"gamma=0.5..0.99"`, `"p=0.25,0.4"`, or a parameter name whose settings are `values`.
    A list of these, or a mapping from names to values, gives a grid. With `policy`, that policy is
    evaluated at each point. The other options are those of `solve_point`.
    """
    validators.validate_model(model)
    point_count = validate_integer("points", points, 2, limits.MAX_SWEEP_POINTS)
    ranges = [_parse_range(*item, point_count) for item in _split_parameter_ranges(over, values)]
    names = tuple(item.name for item in ranges)
    _validate_parameters(model, names, options)
    has_constants = not set(names) <= set(OBJECTIVE_PARAMETERS)
    source = model.source.get_rebuild_function() if has_constants else model
    solve_point = partial(solve_or_evaluate, policy=policy, epsilon=epsilon, **options)
    is_optimal, stage = is_optimal_policy(policy, epsilon), options.get("stage")
    policy = "optimal" if policy is None else policy
    caption = None if is_optimal else format_policy_caption(model, policy, epsilon)
    if is_optimal and (model.constraints or options.get("temperature")):
        # Such a policy is randomized and varies continuously, so it has no points of change.
        caption = format_optimum_caption(model, options.get("temperature"))
    has_query = model.queries or any(map(options.get, ("property", "properties", "reach")))
    criterion_options: dict[str, Any] = {
        key: options.get(key) for key in ("gamma", "horizon", "average")
    }
    has_warm_start = is_optimal and "initial" not in options
    runner = SweepRunner(
        model=model,
        solver=PointSolver(names, source, solve_point, has_warm_start=has_warm_start),
        ranges=ranges,
        caption=caption,
        resolve_objective=None if has_query else partial(resolve_objective, **criterion_options),
        stage=stage if isinstance(stage, int) else 0,
        scheduler=scheduler,
    )
    return replace(runner.run_sweep(), random_constants=_select_fixed_constants(model, names))


def _select_fixed_constants(model: Model, swept_names: tuple[str, ...]) -> RandomConstants | None:
    if (constants := model.random_constants) is None:
        return None
    values = {name: value for name, value in constants.values.items() if name not in swept_names}
    return RandomConstants(constants.seed, values) if values else None


def _split_parameter_ranges(
    over: object, values: Iterable[Number] | None
) -> list[tuple[str, ValuesLike]]:
    """Split `over` and `values` into pairs of a parameter name and its unparsed settings."""
    expected_description = 'a string such as "gamma=0.5..0.99", or a list of them'
    validators.validate_argument_type(over, Iterable, "over", expected_description)
    validators.validate_argument_type(values, Iterable | None, "values", "a list of numbers")
    if values is not None:
        if not isinstance(over, str) or "=" in over:
            raise OptionError(
                t"with {Option('values')}, {Option('over')} must be only a name,"
                t" got `{str(over)[:60]}`"
            )
        return [(over.strip(), values)]
    if isinstance(over, Mapping):
        return [(str(name), items) for name, items in over.items()]
    texts = over if isinstance(over, Iterable) and not isinstance(over, str) else [over]
    partitioned_texts = (str(text).partition("=") for text in texts)
    return [(name.strip(), text) for name, _, text in partitioned_texts]


def _validate_parameters(model: Model, names: tuple[str, ...], options: dict[str, Any]) -> None:
    if not names:
        raise OptionError(t"{Option('over')} has no parameter to sweep over", hint=SYNTAX_HINT)
    for name in names:
        if names.count(name) > 1:
            raise OptionError(t"{Option('over')} gives `{name}` more than once")
        if name not in OBJECTIVE_PARAMETERS and not model.source.can_rebuild:
            raise OptionError(f"the model has no constant `{name}`", hint="sweep over gamma")
        if name in OBJECTIVE_PARAMETERS and options.get(name) is not None:
            raise OptionError(
                t"{name} is both fixed by {Option(name)} and swept by {Option('over')}"
            )


def _parse_range(name: str, values: ValuesLike, point_count: int) -> ParameterRange:
    """Parse `values` of the parameter `name`: a list, or a range of `point_count` points."""
    validators.validate_argument_type(values, Iterable, "over", "a mapping to lists of numbers")
    text = values.strip() if isinstance(values, str) else ""
    is_range = ".." in text
    number_texts = (
        re.split(r"\.\.(?!\.)", text, maxsplit=1) if is_range else text.strip("[]{}").split(",")
    )
    try:
        settings: list[Fraction] = list(
            map(parse_number, number_texts if text else map(str, values))
        )
    except ValueError as error:
        raise OptionError(str(error), hint=SYNTAX_HINT) from None
    if not settings:
        raise OptionError(t"{Option('over')} has no values of `{name}`", hint=SYNTAX_HINT)
    if len(settings) > limits.MAX_SWEEP_POINTS:
        raise OptionError(
            f"a sweep takes from 1 to {limits.MAX_SWEEP_POINTS:,} values, got {len(settings):,}"
        )
    if is_range and settings[0] >= settings[1]:
        raise OptionError(f"the range `{text}` must be increasing", hint=SYNTAX_HINT)
    return ParameterRange(name, tuple(settings), point_count if is_range else None)
