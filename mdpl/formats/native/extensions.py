"""The keys of a native header that store games, metrics and constraints."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from mdpl.core import validators
from mdpl.core.derived_sources import ForwardingSource
from mdpl.core.extensions import Constraint, Extension
from mdpl.core.model import Model
from mdpl.core.objective import DEFAULT_REWARD_NAME
from mdpl.core.sparse_mdp import RewardModel
from mdpl.formats.attributes import Attributes, StateAttributes, iterate_values
from mdpl.linalg.arrays import Number, Numbers
from mdpl.linalg.rational import compact_number
from mdpl.support import limits
from mdpl.support.errors import ModelError

EXTENSIONS: tuple[Extension, ...] = ("metric", "minimize", "constraint")
MODEL_KEYS = ("metrics", "constraints")
STATE_KEYS = ("opponent", "metrics")


def export_model_attributes(model: Model) -> dict[str, Any]:
    attributes = {"metrics": list(model.metrics), "constraints": list(map(list, model.constraints))}
    return {key: value for key, value in attributes.items() if value}


def export_state_attributes(model: Model) -> dict[int, dict[str, Any]]:
    """Return the values of STATE_KEYS. A metric is a number per action, or a single number."""
    attributes: dict[int, dict[str, Any]] = defaultdict(dict)
    if model.opponent_mask is not None:
        for state in np.flatnonzero(model.opponent_mask).tolist():
            attributes[state]["opponent"] = True
    action_names = list(model.actions) if model.metrics else []
    for name, metric in model.metrics.items():
        for choice in np.flatnonzero(metric.choice_rewards).tolist():
            state = int(model.tensors.state_of_choice[choice])
            amount = compact_number(metric.choice_rewards[choice])
            metrics = attributes[state].setdefault("metrics", {})
            if model.decision_mask[state]:
                metrics.setdefault(name, {})[action_names[model.action_of_choice[choice]]] = amount
            else:
                metrics[name] = amount
    return attributes


def attach_extensions(model: Model, fields: Attributes, attributes: StateAttributes) -> Model:
    """Return `model` with the extensions of the header `fields` and of the state `attributes`."""
    opponent_mask = np.zeros(len(model.states), dtype=bool)
    for state, value, description in iterate_values(model, attributes, "opponent"):
        opponent_mask[state] = validators.validate_boolean(value, description)
    opponent_mask &= ~model.tensors.terminal_mask
    metrics = _parse_metrics(model, fields.get("metrics", []), attributes)
    constraint_entries = validators.validate_list(fields.get("constraints", []), "`constraints`")
    constraints = tuple(_parse_constraint(entry, metrics) for entry in constraint_entries)
    if constraints and opponent_mask.any():
        raise ModelError("`constraints` are not supported in a game (`opponent`)")
    if constraints and model.start_probabilities is None:
        raise ModelError("`constraints` require a `start` state")
    if not (metrics or opponent_mask.any()):
        return model
    extensions = {
        "constraints": constraints,
        "opponent_mask": opponent_mask if opponent_mask.any() else None,
    }
    return _attach_fields(model, metrics, extensions)


def _parse_metrics(model: Model, names: object, attributes: StateAttributes) -> dict[str, Numbers]:
    """Return the per-choice values of each metric in `names`, without type conversion."""
    mdp, names = model.tensors, validators.validate_list(names, "`metrics`")
    limits.check_size(len(names) * mdp.choice_count, limits.MAX_CHOICES, "entries in its metrics")
    amounts: dict[str, list[Number]] = {
        validators.validate_string(name, "the name of a metric"): [0.0] * mdp.choice_count
        for name in names
    }
    if DEFAULT_REWARD_NAME in amounts:
        raise ModelError(f"the metric name `{DEFAULT_REWARD_NAME}` is reserved")
    action_names = [*model.actions, None] if names else []  # CHANCE_ACTION indexes None
    for state, value, description in iterate_values(model, attributes, "metrics"):
        for name, entry in validators.validate_mapping(value, description).items():
            if name not in amounts:
                raise ModelError(f"{description} has the metric `{name}`, which is not declared")
            choices = {action_names[model.action_of_choice[c]]: c for c in mdp.get_choices(state)}
            subject = f"`{name}` in {description}"
            entries = (
                {None: entry} if None in choices else validators.validate_mapping(entry, subject)
            )
            for action, amount in entries.items():
                if action not in choices:
                    raise ModelError(f"{subject} has the unavailable action `{action}`")
                amounts[name][choices[action]] = validators.validate_number(amount, subject)
    return {name: np.array(column) for name, column in amounts.items()}


def _parse_constraint(constraint_entry: object, metrics: dict[str, Numbers]) -> Constraint:
    match constraint_entry:
        case [str(metric), "<=" | ">=" as relation, bound] if metric in metrics:
            number = validators.validate_number(bound, f"the bound on `{metric}`")
            return Constraint(metric, relation, float(number))
    expected = '[a declared metric, "<=" or ">=", a number]'
    raise validators.create_value_error("a constraint", expected, constraint_entry)


def _attach_fields(model: Model, metrics: dict[str, Numbers], fields: dict[str, Any]) -> Model:
    convert = model.arithmetic.convert_input
    return replace(
        model,
        source=_ExtensionSource(model, metrics, fields),
        auxiliary_rewards={name: RewardModel(convert(x)) for name, x in metrics.items()},
        reports_metrics=bool(metrics),
        **fields,
    )


@dataclass(frozen=True, eq=False)
class _ExtensionSource(ForwardingSource):
    metrics: dict[str, Numbers]
    fields: dict[str, Any]

    @override
    def build_exact(self) -> Model:
        return _attach_fields(self.model.build_exact(), self.metrics, self.fields)
