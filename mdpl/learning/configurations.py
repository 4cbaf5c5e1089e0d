"""Expands methods and lists of hyperparameter values into one configuration per combination."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from mdpl.learning.agent import TableKind
from mdpl.learning.algorithms.batch_td import BATCH_TD
from mdpl.learning.algorithms.temporal_difference import TD
from mdpl.learning.exploration import EXPLORATIONS, FIXED_POLICY
from mdpl.learning.hyperparameters import HYPERPARAMETERS
from mdpl.learning.learner import Learner, select_from_behavior
from mdpl.learning.registry import LEARNERS
from mdpl.learning.schedules import Schedule
from mdpl.support import limits
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option, Text

type Method = tuple[str, Learner[Any]]  # its name and its learner


@dataclass(frozen=True, eq=False)
class Configuration:
    """A method with one value for each of its hyperparameters."""

    method: str
    learner: Learner[Any]
    values: Mapping[str, Any]  # parsed, including defaults
    specified: frozenset[str]  # the hyperparameters whose value is not a default


def expand_configurations(
    methods: Sequence[Method],
    options: Mapping[str, object],
    *,
    is_sampled: bool = True,
    is_length_known: bool = True,
) -> list[Configuration]:
    """Return the combinations of `methods` and the values of `options`; the last varies fastest.

    Each method varies only in its own hyperparameters. Raise OptionError if `options` has one
    that none of `methods` uses.
    """
    value_lists = _parse_options(options)
    combination_count = len(methods) * math.prod(map(len, value_lists.values()))
    if combination_count > limits.MAX_CONFIGURATIONS:
        raise OptionError(
            f"the methods and hyperparameter lists have {combination_count:,} combinations,"
            f" and the limit is {limits.MAX_CONFIGURATIONS:,}"
        )
    configurations: dict[object, Configuration] = {}
    for index, (method, learner) in enumerate(methods):
        for combination in product(*map(enumerate, value_lists.values())):
            items = dict(zip(value_lists, combination, strict=True))
            specified_values = {name: value for name, (_, value) in items.items()}
            result = _create_configuration(
                method, learner, specified_values, is_sampled, is_length_known
            )
            key = (
                index,
                *((name, items[name][0]) for name in items if name in result.specified),
            )
            configurations.setdefault(key, result)
    for name in value_lists:
        if not any(name in configuration.specified for configuration in configurations.values()):
            raise _create_unused_error(name, list(configurations.values()))
    return list(configurations.values())


def _parse_options(options: Mapping[str, object]) -> dict[str, list[Any]]:
    """Parse each non-None entry of `options` (a value, sequence or comma list) into a list."""
    value_lists = {}
    for keyword, value in options.items():
        if (name := "lambda_" if keyword == "lambda" else keyword) not in HYPERPARAMETERS:
            raise create_unknown_value_error("option", keyword, HYPERPARAMETERS)
        if value is None or (name == "batch" and value is False):
            continue
        is_table = name in ("initial", "behavior")  # for which an array is one value
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        elif not (isinstance(value, Sequence) or (getattr(value, "ndim", 0) > 0 and not is_table)):
            value = [value]
        value_lists[name] = [HYPERPARAMETERS[name].parse(name, item) for item in value]  # type: ignore[attr-defined]
        if not value_lists[name]:
            raise OptionError(t"{Option(name)} must have at least one value")
    return value_lists


def _create_configuration(
    method: str,
    learner: Learner[Any],
    specified_values: Mapping[str, Any],
    is_sampled: bool,
    is_length_known: bool,
) -> Configuration:
    defaults = {**learner.defaults, "initial": 0}
    if is_sampled and is_length_known:
        defaults |= learner.sampling_defaults
    if not is_sampled and learner.needs_complete_returns:
        if learner.table_kind != TableKind.PREFERENCES:  # sample means, as in textbook exercises
            defaults["alpha"] = "1/n"
        if "behavior" in defaults:
            defaults["behavior"] = "uniform"
    if "explore" in defaults:
        exploration_kind = _choose_exploration(learner, defaults, specified_values, is_sampled)
        learner = replace(learner, exploration=EXPLORATIONS[exploration_kind])
        strategy_defaults = dict(learner.exploration.defaults)
        if "epsilon" not in strategy_defaults:
            defaults.pop("epsilon", None)
        defaults = strategy_defaults | defaults | {"explore": exploration_kind}
    if "behavior" in defaults and not learner.is_prediction:  # it is fixed, or else ε-greedy
        is_fixed = "behavior" in specified_values or defaults["behavior"] is not None
        del defaults["epsilon" if is_fixed else "behavior"]
        if is_fixed:
            learner = replace(learner, select_action=select_from_behavior, exploration=FIXED_POLICY)
    names = [name for name in HYPERPARAMETERS if name in defaults]
    values = {name: HYPERPARAMETERS[name].parse(name, defaults[name]) for name in names}
    specified_names = frozenset(values.keys() & specified_values.keys())
    values |= {name: specified_values[name] for name in specified_names}
    _validate_alpha(method, learner, values.get("alpha"))
    if values.get("batch") and learner is TD:
        learner = BATCH_TD
    return Configuration(method, learner, values, specified_names)


def _validate_alpha(method: str, learner: Learner[Any], alpha: Schedule | None) -> None:
    """Reject a constant `alpha` above 1, which overshoots a target. A gradient has no target."""
    is_above_one = alpha is not None and alpha.scale > 1 and not alpha.power
    if is_above_one and learner.table_kind != TableKind.PREFERENCES:
        raise OptionError(
            t"{Option('alpha')} must be a number from 0 to 1 for the method {method}, got `{alpha}`"
        )


def _choose_exploration(
    learner: Learner[Any],
    defaults: Mapping[str, object],
    specified_values: Mapping[str, Any],
    is_sampled: bool,
) -> str:
    default_kind = "epsilon-greedy" if "epsilon" in specified_values else str(defaults["explore"])
    exploration_kind: str = specified_values.get("explore", default_kind)
    if exploration_kind == "count-based" and (learner.is_on_policy_control or not is_sampled):
        subject = f"{learner.title}, which is on-policy" if is_sampled else "recorded episodes"
        raise OptionError(t"{Option('explore', exploration_kind)} does not apply to {subject}")
    return exploration_kind


def _create_unused_error(name: str, configurations: list[Configuration]) -> OptionError:
    methods = " or ".join(dict.fromkeys(item.method for item in configurations))
    exploration_kinds = [
        exploration_kind
        for exploration_kind, item in EXPLORATIONS.items()
        if name in dict(item.defaults)
    ]
    supporting_methods = [key for key, learner in LEARNERS.items() if name in learner.defaults]
    first_values = configurations[0].values
    hint: Text = f"it is an option of {', '.join(supporting_methods or ['control methods'])}"
    subject: Text = f"the method {methods}"
    if exploration_kinds and "explore" in first_values:
        subject = t"{subject} with {Option('explore', first_values['explore'])}"
        hint = t"it is an option of {Option('explore', exploration_kinds[0])}"
    elif name == "epsilon" and "behavior" in first_values:
        subject, hint = t"{subject} with a fixed {Option('behavior')}", "omit one of them"
    return OptionError(t"{Option(name)} is not an option of {subject}", hint=hint)
