"""Conversion between built-in Python values and the model attributes other than transitions.

The values are the attributes of a NetworkX graph and its nodes, and the keys of the JSON and NPZ
formats.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mdpl.core import invariants, validators
from mdpl.core.annotations import Annotations, GridMap
from mdpl.core.batches import EdgeColumns
from mdpl.core.builder import ModelBuilder
from mdpl.core.labels import LABEL_TYPES, BoardLabel, get_label_kind
from mdpl.core.model import Model
from mdpl.core.names import Family, Names
from mdpl.core.objective import Direction, PartialObjective
from mdpl.core.reward_noise import attach_reward_noise
from mdpl.formats.families import get_family_signatures, restore_families
from mdpl.linalg.arrays import Indices, Number, Numbers
from mdpl.linalg.rational import compact_number, rationalize_float
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError

type Attributes = Mapping[str, Any]
type StateAttributes = Mapping[int, Attributes]  # by state index

MODEL_KEYS = (
    *("title", "gamma", "horizon", "average", "report_cost"),
    *("grid", "actions", "state_families", "action_families"),
)
STATE_KEYS = (
    *("terminal", "start", "final_reward", "final_reward_sd"),
    *("label", "label_kind", "position", "policies"),
)
DEVIATION_KEY = "reward_sd"  # of an outcome


def export_model_attributes(model: Model) -> dict[str, Any]:
    """Return the values of MODEL_KEYS for `model`, omitting the defaults."""
    objective, grid = model.default_objective, model.annotations.grid
    attributes = {
        "title": model.annotations.title,
        "gamma": None if objective.gamma is None else compact_number(objective.gamma),
        "horizon": objective.horizon,
        "average": objective.is_average or None,
        "report_cost": objective.direction.is_minimize or None,
        "grid": grid and list(grid.tiles),
        "actions": list(model.actions),
        "state_families": get_family_signatures(model.states) or None,
        "action_families": get_family_signatures(model.actions) or None,
    }
    return {key: value for key, value in attributes.items() if value is not None}


def _export_annotations(
    annotations: Annotations, states: Indices
) -> Iterator[tuple[int, Attributes]]:
    labels, positions = annotations.display_labels, annotations.positions
    for state in filter(labels.__contains__, states.tolist() if labels else ()):
        yield state, {"label": str(labels[state])}
        if kind := get_label_kind(labels[state]):
            yield state, {"label_kind": kind}
    for state in filter(positions.__contains__, states.tolist() if positions else ()):
        yield state, {"position": positions[state]}


def export_state_attributes(model: Model, states: Indices) -> dict[int, dict[str, Any]]:
    """Return the values of STATE_KEYS for those of `states` that have a non-default value."""
    attributes: dict[int, dict[str, Any]] = defaultdict(dict)
    for state in states[model.tensors.terminal_mask[states]].tolist():
        attributes[state]["terminal"] = True
    noise = model.outcomes.noise
    vectors = {
        "start": model.start_probabilities,
        "final_reward": model.final_rewards,
        "final_reward_sd": noise.final_deviations if noise else None,
    }
    for key, vector in vectors.items():
        if vector is not None:
            for state in states[vector[states] != 0].tolist():
                attributes[state][key] = compact_number(vector[state])
    for state, entry in _export_annotations(model.annotations, states):
        attributes[state] |= entry
    action_names = list(model.actions) if model.policies else []
    for name, policy in model.policies.items():
        for state in states[model.decision_mask[states]].tolist():
            attributes[state].setdefault("policies", {})[name] = {
                action_names[model.action_of_choice[choice]]: compact_number(policy[choice])
                for choice in model.tensors.get_choices(state)
                if policy[choice]
            }
    return dict(sorted(attributes.items()))


def parse_names(values: list[Any], kind: str, attributes: Attributes) -> Names:
    """Validate `values` as names of `kind`, and group them into the families of `attributes`."""
    key = f"{kind}_families"
    families = validators.validate_mapping(attributes.get(key, {}), f"`{key}`")
    signatures = {
        validators.validate_string(family, f"a name in `{key}`"): [
            validators.validate_string(parameter, f"a parameter of `{family}`")
            for parameter in validators.validate_list(parameters, f"the parameters of `{family}`")
        ]
        for family, parameters in families.items()
    }
    return restore_families(validators.validate_names(values, kind), signatures)


def build_attributed_model(
    builder: ModelBuilder,
    attributes: Attributes,
    state_attributes: StateAttributes,
    *,
    skip_invalid_policies: bool = False,
) -> Model:
    """Build the model of `builder` with `attributes` and `state_attributes`.

    With `skip_invalid_policies`, an invalid policy is omitted with a warning in `Model.notes`.
    """
    model = builder.build_model()  # to resolve names and choices; the transitions are reused
    policies, notes = {}, []
    for name, entries in _collect_policy_entries(model, state_attributes).items():
        try:
            policies[name] = parse_policy(model, name, entries)
        except ModelError as error:
            if not skip_invalid_policies:
                raise
            message = f"{error.diagnostics[0].message}; the policy is omitted"
            notes.append(Diagnostic(message, severity="warning"))
    return builder.build_model(
        default_objective=parse_objective(attributes),
        start_probabilities=_parse_start_probabilities(model, state_attributes),
        final_rewards=_parse_final_rewards(model, state_attributes, "final_reward"),
        policies=policies,
        annotations=_parse_annotations(model, attributes, state_attributes),
        notes=tuple(notes),
    )


def parse_objective(attributes: Attributes) -> PartialObjective:
    """Return the objective that `gamma`, `horizon`, `average` and `report_cost` declare."""
    gamma, horizon = attributes.get("gamma"), attributes.get("horizon")
    is_average = validators.validate_boolean(attributes.get("average", False), "`average`")
    is_cost = validators.validate_boolean(attributes.get("report_cost", False), "`report_cost`")
    if is_average and (gamma is not None or horizon is not None):
        raise ModelError("`average` cannot be combined with `gamma` or `horizon`")
    return PartialObjective(
        gamma=None if gamma is None else rationalize_float(_parse_probability(gamma, "`gamma`")),
        horizon=None if horizon is None else _parse_horizon(horizon),
        is_average=is_average,
        direction=Direction.MINIMIZE if is_cost else Direction.MAXIMIZE,
    )


def parse_policy(model: Model, name: str, entries: Mapping[int, object]) -> Numbers:
    """Return π(a | s) per choice, from `entries`, which maps states to {action: probability}.

    A state with a single choice needs no entry.
    """
    if name in ("uniform", "optimal"):
        raise ModelError(f"the policy name `{name}` is reserved", hint="rename the policy")
    mdp, state_names, action_names = model.tensors, list(model.states), list(model.actions)
    is_only_choice = np.diff(mdp.choice_offsets)[mdp.state_of_choice] == 1
    probabilities = is_only_choice.astype(float).tolist()
    for state in filter(model.decision_mask.__getitem__, entries):
        description = f"policy `{name}` in state `{state_names[state]}`"
        choices = {action_names[model.action_of_choice[c]]: c for c in mdp.get_choices(state)}
        for action, value in validators.validate_mapping(entries[state], description).items():
            if str(action) not in choices:
                raise ModelError(f"{description} takes the unavailable action `{action}`")
            probability = _parse_probability(value, f"a probability of {description}")
            probabilities[choices[str(action)]] = probability
    policy = np.array(probabilities)
    invariants.check_policy(model, name, policy)
    return policy


def _collect_policy_entries(
    model: Model, state_attributes: StateAttributes
) -> dict[str, dict[int, object]]:
    """Group the `policies` values of `state_attributes` by policy name, then by state."""
    entries: dict[str, dict[int, object]] = defaultdict(dict)
    for state, value, description in iterate_values(model, state_attributes, "policies"):
        for name, entry in validators.validate_mapping(value, description).items():
            entries[validators.validate_string(name, "the name of a policy")][state] = entry
    entry_count = len(entries) * model.tensors.choice_count
    limits.check_size(entry_count, limits.MAX_CHOICES, "entries in its policies")
    return entries


def iterate_values(
    model: Model, state_attributes: StateAttributes, key: str
) -> Iterator[tuple[int, object, str]]:
    """Yield each state that has the attribute `key`, its value, and a description for errors."""
    states = [state for state, values in state_attributes.items() if values.get(key) is not None]
    for state, name in zip(states, model.states.take(np.array(states, dtype=int)), strict=True):
        yield state, state_attributes[state][key], f"`{key}` of `{name}`"


def _parse_horizon(value: object) -> int:
    horizon = validators.validate_number(value, "`horizon`")
    if not 0 <= horizon <= limits.MAX_HORIZON or horizon != int(horizon):
        expected = f"an integer from 0 to {limits.MAX_HORIZON:,}"
        raise validators.create_value_error("`horizon`", expected, value)
    return int(horizon)


def _parse_probability(value: object, description: str) -> Number:
    if not 0 <= (probability := validators.validate_number(value, description)) <= 1:
        raise validators.create_value_error(description, "from 0 to 1", value)
    return probability


def _parse_start_probabilities(model: Model, state_attributes: StateAttributes) -> Numbers | None:
    probabilities = {
        state: float(value) if isinstance(value, bool) else _parse_probability(value, description)
        for state, value, description in iterate_values(model, state_attributes, "start")
    }
    return _create_state_vector(model, probabilities)


def attach_deviations(
    model: Model, edges: EdgeColumns, deviations: Numbers | None, state_attributes: StateAttributes
) -> Model:
    """Return `model` with the standard deviations of its edge rewards and final rewards.

    `deviations` has an entry per edge of `edges`, or is None.
    """
    final_deviations = _parse_final_rewards(model, state_attributes, "final_reward_sd")
    if deviations is None and final_deviations is None:
        return model
    deviations = np.zeros(len(edges.source)) if deviations is None else deviations
    final_deviations = np.zeros(len(model.states)) if final_deviations is None else final_deviations
    return attach_reward_noise(model, edges, deviations, final_deviations)


def _parse_final_rewards(
    model: Model, state_attributes: StateAttributes, key: str
) -> Numbers | None:
    rewards = {
        state: validators.validate_number(value, description)
        for state, value, description in iterate_values(model, state_attributes, key)
    }
    return _create_state_vector(model, rewards)


def _create_state_vector(model: Model, value_of_state: Mapping[int, Number]) -> Numbers | None:
    """Return `value_of_state` as a dense vector, or None if all its values are 0."""
    if not any(value_of_state.values()):
        return None
    values = np.array(list(value_of_state.values()))
    vector = np.zeros(len(model.states), dtype=values.dtype)
    vector[list(value_of_state)] = values
    return vector


def _parse_annotations(
    model: Model, attributes: Attributes, state_attributes: StateAttributes
) -> Annotations:
    title = attributes.get("title")
    return Annotations(
        title=None if title is None else validators.validate_string(title, "`title`"),
        display_labels={
            state: _parse_label(value, state_attributes[state].get("label_kind"), description)
            for state, value, description in iterate_values(model, state_attributes, "label")
        },
        positions={
            state: _parse_position(value, description)
            for state, value, description in iterate_values(model, state_attributes, "position")
        },
        grid=_parse_grid(model.states, attributes.get("grid")),
    )


def _parse_label(value: object, label_kind: object, description: str) -> str:
    text = validators.validate_string(value, description)
    if label_kind is None:
        return text
    if str(label_kind) not in LABEL_TYPES:
        raise validators.create_value_error(
            f"the kind of {description}", "math or board", label_kind
        )
    label = LABEL_TYPES[str(label_kind)](text)
    if isinstance(label, BoardLabel) and len(set(map(len, label.rows))) > 1:
        raise validators.create_value_error(description, "a board with rows of equal length", text)
    return label


def _parse_position(value: object, description: str) -> tuple[float, float]:
    if len(coordinates := validators.validate_list(value, description)) != 2:
        raise validators.create_value_error(description, "two numbers", value)
    x, y = (
        float(validators.validate_number(coordinate, description)) for coordinate in coordinates
    )
    return x, y


def _parse_grid(states: Names, value: object) -> GridMap | None:
    """Return the tile map `value`, or None if `states` has no `cell` family within its bounds."""
    if value is None:
        return None
    rows = validators.validate_list(value, "`grid`")
    tiles = tuple(validators.validate_string(row, "a row of `grid`") for row in rows)
    if len(set(map(len, tiles))) != 1:
        raise validators.create_value_error("`grid`", "rows of equal length", value)
    families = [b for b in states.blocks if isinstance(b, Family) and b.name == "cell"]
    if len(families) != 1 or len(families[0].parameters) != 2:
        return None
    is_in_bounds = all(
        axis.symbols is None and axis.values.ndim == 1 and np.isin(axis.values, range(size)).all()
        for axis, size in zip(families[0].parameters, (len(tiles), len(tiles[0])), strict=True)
    )
    return GridMap(tiles) if is_in_bounds else None
