"""A valuation as a pandas DataFrame, or as an array that is shaped by a family's parameters."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
lazy import pandas as pd

from mdpl.core.model import Model
from mdpl.core.names import Family, Names, Parameter
from mdpl.core.transforms import select_first_choices
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import limits
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.extras import require_extra

RESERVED_COLUMNS = ("stage", "state", "value", "action", "bias")


class Valuation(Protocol):
    """The protocol of the `results.Valuation` attributes that this module reads."""

    @property
    def model(self) -> Model: ...
    @property
    def values(self) -> Numbers: ...
    @property
    def policy(self) -> Numbers: ...
    @property
    def bias(self) -> Numbers | None: ...


def build_frame(valuation: Valuation, stages: Sequence[Valuation] = ()) -> pd.DataFrame:
    """Return a DataFrame with a row per state of `valuation`, or per state of each of `stages`."""
    with require_extra("pandas", "pandas"):
        create_frame = pd.DataFrame
    states = valuation.model.states
    columns_by_parameter: dict[str, list[pd.Series[Any]]] = {}
    for indices, family in _iterate_families(states):
        for parameter in family.parameters:
            values = _decode_parameter(parameter)
            column = pd.Series(
                values if values.ndim == 1 else list(map(tuple, values.tolist())), indices
            )
            suffix = "_parameter" * (parameter.name in RESERVED_COLUMNS)
            columns_by_parameter.setdefault(parameter.name + suffix, []).append(column)
    frame = create_frame({"state": list(states)})
    for name, columns in columns_by_parameter.items():
        # Nullable types keep a parameter's integers intact in the rows of other families.
        is_complete = sum(map(len, columns)) == len(states)
        frame[name] = pd.concat(
            column if is_complete else column.convert_dtypes() for column in columns
        )
    if not stages:
        return frame.assign(**_get_fields(valuation))
    frames = (frame.assign(**_get_fields(stage)) for stage in stages)
    return (
        pd.concat(frames, keys=range(len(stages)), names=["stage"])
        .reset_index("stage")
        .reset_index(drop=True)
    )


def build_family_array(valuation: Valuation, name: str | None, field: str) -> Numbers:
    """Return `field` of `valuation` as an array with an axis per parameter of family `name`.

    `name` may be None if the model has a single family.
    """
    fields, families = _get_fields(valuation), list(_iterate_families(valuation.model.states))
    if field not in fields:
        raise create_unknown_value_error("field", str(field), fields)
    if not (names := list(dict.fromkeys(family.name for _, family in families))):
        raise OptionError(
            "the model has no family of states, which `to_array` requires",
            hint="use `values`, which has one entry per state",
        )
    if name is None and len(names) > 1:
        raise OptionError(
            f"`family` is required, because the model has the families {', '.join(names)}"
        )
    if name not in (None, *names):
        raise create_unknown_value_error("family", str(name), names)
    blocks = [(indices, family) for indices, family in families if name in (None, family.name)]
    coordinates = [
        _rank_values(column)
        for parameters in zip(*(family.parameters for _, family in blocks), strict=True)
        for column in np.atleast_2d(np.concatenate(list(map(_decode_parameter, parameters))).T)
    ]
    shape = [int(ranks.max()) + 1 for ranks in coordinates]
    limits.check_size(math.prod(shape), limits.MAX_OUTCOMES, "parameter combinations")
    values = fields[field][np.concatenate([indices for indices, _ in blocks])]
    array = np.full(shape, None if field == "action" else np.nan, dtype=values.dtype)
    array[tuple(coordinates)] = values
    return array


def _get_fields(valuation: Valuation) -> dict[str, Numbers]:
    """Return the value, the most probable action and any bias of each state of `valuation`."""
    model, mdp, policy = valuation.model, valuation.model.tensors, valuation.policy
    is_mode = (policy == mdp.max_by_state(policy)[mdp.state_of_choice]) & (policy > 0)
    choices = select_first_choices(mdp, is_mode)
    # Both NO_CHOICE and CHANCE_ACTION are −1, which indexes the appended entry.
    action_indices = np.append(model.action_of_choice, -1)[choices]
    actions = np.array([*model.actions, None], dtype=object)[action_indices]
    bias = {} if valuation.bias is None else {"bias": valuation.bias}
    return {"value": valuation.values, "action": actions, **bias}


def _iterate_families(states: Names) -> Iterator[tuple[Indices, Family]]:
    for offset, block in zip(states.offsets, states.blocks, strict=False):
        if isinstance(block, Family) and len(block):
            yield offset + np.arange(len(block)), block


def _decode_parameter(parameter: Parameter) -> Numbers:
    """Return the values of `parameter` as integers, booleans or strings."""
    if parameter.symbols is None:
        return parameter.values.astype(np.int64)
    symbols = np.array(parameter.symbols)
    is_boolean = set(parameter.symbols) <= {"false", "true"}
    values: Numbers = (symbols == "true" if is_boolean else symbols)[parameter.values]
    return values


def _rank_values(column: Numbers) -> Indices:
    """Return the rank of each entry of `column`: numbers ascending, symbols by first occurrence."""
    _, first_indices, ranks = np.unique(column, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[ranks] if column.dtype.kind == "U" else ranks
