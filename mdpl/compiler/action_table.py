"""The table of a model's distinct actions, indexed in order of first occurrence."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.columns import broadcast_column, find_unique_rows
from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import resolve_integers
from mdpl.compiler.evaluation.scalars import Atom, Scalar
from mdpl.compiler.evaluation.value_format import create_name_parameter
from mdpl.compiler.evaluation.values import ListValue, Value, iterate_items
from mdpl.core import names
from mdpl.core.model import CHANCE_ACTION
from mdpl.linalg.arrays import Indices
from mdpl.support import limits
lazy from mdpl.compiler.factoring.row_table import RowTable

type ArgumentShape = tuple[int | None, ...]  # the length of each list argument; None for a scalar
type ArgumentKey = tuple[Atom, ...]  # the flattened arguments of one action
type MemberIndices = dict[ArgumentKey, int]

UNKNOWN_ACTION_INDEX = -2
MIN_LOOKUP_ROWS = 2_048  # a smaller batch looks its distinct actions up one by one


class ActionTable:
    def __init__(self) -> None:
        self._families: dict[tuple[str, ArgumentShape], MemberIndices] = {}
        self._parameters: dict[tuple[str, ArgumentShape], Sequence[ir.Parameter]] = {}
        self._action_count = 0
        self._lookups: dict[tuple[str, ArgumentShape], RowTable] = {}

    def intern_name(self, name: str | None) -> int:
        """Return the index of the parameterless action `name`, adding it if it is new."""
        if name is None:
            return CHANCE_ACTION
        return self._intern_member(self._families.setdefault((name, ()), {}), ())

    def intern_actions(
        self, action: ir.Action, arguments: Sequence[Value], scope: Scope
    ) -> Indices:
        """Return the index of each row's `action(arguments)`, adding those that are new."""
        if action.name is None or not arguments:
            return np.full(scope.batch.size, self.intern_name(action.name), dtype=np.int32)
        shape, scalars = _flatten_arguments(arguments, scope)
        members = self._families.setdefault(family := (action.name, shape), {})
        self._parameters.setdefault(family, action.parameters)
        intern_member = partial(self._intern_member, members)
        row_count = scope.batch.size
        if row_count < MIN_LOOKUP_ROWS:
            indices = _map_keys(scalars, row_count, intern_member)
        else:
            lookup = self._lookups.setdefault(family, RowTable())
            columns = [broadcast_column(scalar.to_keys()[0], row_count) for scalar in scalars]
            if (indices := lookup.find_values(columns, row_count)).min() < 0:
                rows = np.flatnonzero(indices < 0)
                new_scalars = [scalar.take(rows) for scalar in scalars]
                indices[rows] = _map_keys(new_scalars, len(rows), intern_member)
                rows = rows[find_unique_rows([indices[rows]], len(rows))[0]]
                lookup.add_rows([column[rows] for column in columns], indices[rows])
        if self._action_count > (max_action_count := limits.scale_limit(limits.MAX_ACTION_NAMES)):
            raise LimitExceededError(
                f"the model has more than {max_action_count:,} distinct actions"
            )
        return indices

    def find_actions(self, name: str, arguments: Sequence[Value], scope: Scope) -> Indices:
        """Return the index of each row's `name(arguments)`, or UNKNOWN_ACTION_INDEX."""
        shape, scalars = _flatten_arguments(arguments, scope)
        members = self._families.get((name, shape), {})
        indices = _map_keys(
            scalars, scope.batch.size, lambda key: members.get(key, UNKNOWN_ACTION_INDEX)
        )
        for scalar in scalars:
            indices = np.where(scalar.to_integers()[1], UNKNOWN_ACTION_INDEX, indices)
        return indices

    def _intern_member(self, member_indices: MemberIndices, key: ArgumentKey) -> int:
        index = member_indices.setdefault(key, self._action_count)
        self._action_count += index == self._action_count
        return index

    def sort_actions(self, symbols: Sequence[str]) -> tuple[names.Names, Indices]:
        """Sort each action family by arguments; return the names and the old-to-new index map."""
        blocks: list[names.Family | names.NameList] = []
        plain_names: list[str] = []
        old_indices: list[int] = []
        for (name, shape), members in self._families.items():
            keys = sorted(members)
            offset = len(old_indices)
            old_indices += [members[key] for key in keys]
            members.update(zip(keys, range(offset, len(old_indices)), strict=True))
            if shape:
                parameters = _create_parameters(self._parameters[name, shape], shape, keys, symbols)
                blocks.append(names.Family(name, parameters))
                plain_names = []
            else:
                blocks += [] if plain_names else [names.NameList(plain_names)]
                plain_names.append(name)
        # CHANCE_ACTION is -1, so it indexes the appended entry and maps to itself.
        new_indices = np.append(np.argsort(old_indices), CHANCE_ACTION).astype(np.int32)
        self._lookups.clear()
        return names.Names(blocks), new_indices


def _flatten_arguments(
    arguments: Sequence[Value], scope: Scope
) -> tuple[ArgumentShape, list[Scalar]]:
    shape: list[int | None] = []
    scalars: list[Scalar] = []
    for value in arguments:
        items = list(iterate_items(value, scope)) if isinstance(value, ListValue) else [value]
        shape.append(len(items) if isinstance(value, ListValue) else None)
        scalars += [resolve_integers(item, scope) for item in items if isinstance(item, Scalar)]
    return tuple(shape), scalars


def _map_keys(
    scalars: list[Scalar], row_count: int, get_index: Callable[[ArgumentKey], int]
) -> Indices:
    """Return `get_index(key)` for each row of `scalars`, with one call per distinct key."""
    key_columns = [scalar.to_keys()[0] for scalar in scalars]
    representatives, inverse_indices = find_unique_rows(key_columns, row_count)
    atoms = [np.array(scalar.take(representatives).to_atoms(), dtype=object) for scalar in scalars]
    columns = [broadcast_column(column, len(representatives)) for column in atoms]
    keys = zip(*columns, strict=True) if columns else [()]
    return np.array([get_index(key) for key in keys], dtype=np.int32).take(inverse_indices)


def _create_parameters(
    parameters: Sequence[ir.Parameter],
    shape: ArgumentShape,
    keys: list[ArgumentKey],
    symbols: Sequence[str],
) -> tuple[names.Parameter, ...]:
    name_parameters, start = [], 0
    for parameter, length in zip(parameters, shape, strict=True):
        atoms = [atom for key in keys for atom in key[start : start + (length or 1)]]
        domain = {atom: index for index, atom in enumerate(sorted(dict.fromkeys(atoms)))}
        indices = np.array([domain[atom] for atom in atoms])
        indices = indices if length is None else indices.reshape(-1, length)
        name_parameters.append(
            create_name_parameter(parameter.name, list(domain), indices, symbols)
        )
        start += length or 1
    return tuple(name_parameters)
