"""Reads the option `initial`: the initial state values or action values of an algorithm."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdpl.analysis.state_tables import index_by_state
from mdpl.core import validators
from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Number, Numbers
from mdpl.support import files
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.json_codec import parse_json
from mdpl.support.messages import Option

InitialLike = Number | str | os.PathLike[str] | Mapping[str, object] | Valuation | Numbers

FILE_FORMAT_HINT = 'a file of initial values has the form {"home": 1.5, "pub": {"stay": "-1/3"}}'


class InitialTable(NamedTuple):
    """Initial values in the model's direction: costs, if it minimizes."""

    values: Numbers  # per state; the best of `q`, where a state's entry has actions
    q: Numbers | None = None  # per choice; None if no entry has actions


def resolve_initial_values(model: Model, initial: InitialLike) -> Numbers:
    """Return `initial` as state values in the maximizing direction; unlisted states get 0."""
    values = read_initial_table(model, initial).values
    return model.direction.apply(model.arithmetic.convert_input(values))


def resolve_initial_estimates(model: Model, initial: InitialLike) -> InitialTable:
    """Return `initial` as a learner's float tables, converted to maximization."""
    is_per_state = isinstance(initial, np.ndarray) and initial.shape == (len(model.states),)
    if is_per_state or isinstance(initial, Real):  # terminal states may have any value
        table = InitialTable(np.resize(np.asarray(initial), len(model.states)))
    else:
        table = read_initial_table(model, initial)
    try:
        values = table.values.astype(float)
    except TypeError, ValueError, OverflowError:
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise OptionError(t"{Option('initial')} must be a finite number, got {initial!r:.60}")
    q = None if table.q is None else model.direction.apply(table.q.astype(float))
    return InitialTable(model.direction.apply(values), q)


def read_initial_table(model: Model, initial: InitialLike) -> InitialTable:
    if isinstance(initial, str | os.PathLike):
        path = Path(initial)
        if not path.exists() and path.suffix.lower() != ".json":
            raise OptionError(t"{Option('initial', str(path))} is neither a number nor a JSON file")
        data = parse_json(files.read_text(path), str(path), FILE_FORMAT_HINT)
        return _parse_mapping(model, data, f"`{path}`")
    if isinstance(initial, Mapping):
        return _parse_mapping(model, initial)
    if isinstance(initial, Valuation):
        names, values = initial.model.states, initial.values.tolist()
    elif isinstance(initial, np.ndarray | list | tuple):
        names, values = model.states, validators.validate_list(initial, "the initial values")
        if len(values) != len(names):
            raise OptionError(
                t"{Option('initial')} has {len(values):,} values,"
                t" expected one for each of the {len(names):,} states"
            )
    else:
        value = validators.validate_number(initial, "the initial value")
        return InitialTable(np.full(len(model.states), value))
    return _parse_mapping(model, dict(zip(names, values, strict=True)))


def _parse_mapping(model: Model, data: object, source: str = "the initial values") -> InitialTable:
    """Parse `{"state": value}`, `{"state": {"action": value}}` or the JSON output of `solve`."""
    values, action_values = np.zeros(len(model.states), dtype=object), dict[int, Number]()
    for state, entry in index_by_state(model, data, "value", source).items():
        name = model.states[state]
        if isinstance(entry, Mapping):
            q = _parse_action_values(model, state, entry, source)
            values[state] = max(q.values(), key=model.direction.apply, default=0)
            action_values |= q
        else:
            values[state] = _parse_value(entry, f"the value of `{name}`")
        if values[state] and model.tensors.terminal_mask[state]:
            raise ModelError(
                f"state `{name}` is terminal, so its value must be 0, got {entry}",
                hint="a reward for terminating belongs to the transition into the terminal state",
            )
    if not action_values:
        return InitialTable(values)
    table = values[model.tensors.state_of_choice]
    table[list(action_values)] = list(action_values.values())
    return InitialTable(values, table)


def _parse_action_values(
    model: Model, state: int, entries: Mapping[object, object], source: str
) -> dict[int, Number]:
    """Return a value for each choice of `state`. An action missing from `entries` gets 0."""
    q: dict[int, Number] = dict.fromkeys(model.tensors.get_choices(state), 0)
    for action, entry in entries.items():
        try:
            choice = model.get_choice(state, str(action))
        except OptionError as error:
            [diagnostic] = error.diagnostics
            raise ModelError(f"{diagnostic.message} in {source}", hint=diagnostic.hint) from None
        q[choice] = _parse_value(entry, f"the value of `{action}` in `{model.states[state]}`")
    return q


def _parse_value(entry: object, description: str) -> Number:
    is_integer_string = isinstance(entry, str) and entry.removeprefix("-").isdecimal()
    return validators.validate_number(f"{entry}/1" if is_integer_string else entry, description)
