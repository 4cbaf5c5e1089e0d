"""Keys that identify the values of variables across batches."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import Binding, EvaluationBatch
from mdpl.compiler.evaluation.columns import broadcast_column
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.values import Interval, ItemList, ListSlice, Table
from mdpl.compiler.traversal import (
    collect_names,
    iterate_nodes,
)
from mdpl.linalg.arrays import Indices

MAX_KEY_ITEMS = 256  # scalars in a list

type Dependencies = Mapping[str, set[str]]  # the names that each `let` variable reads


@dataclass
class CacheKeys:
    """The cache keys of a batch: rows with equal `signature` and `columns` have equal values."""

    signature: list[Hashable] = field(default_factory=list)
    columns: list[Indices] = field(default_factory=list)

    def add_value(self, value: Binding) -> bool:
        """Append the key columns of `value`; return False if it has none, as when it is inexact."""
        self.signature.append(type(value).__name__)
        match value:
            case Scalar(approximation=None) if value.numerator.dtype != object:
                kind = value.kind if isinstance(value.kind, int) else None
                self.signature += kind, value.denominator is None
                self.columns.append(value.numerator)
                self.columns += [value.kinds] if kind is None else []
                self.columns += [] if value.denominator is None else [value.denominator]
                return value.denominators.dtype != object
            case ItemList() if value.scalar_count <= MAX_KEY_ITEMS:
                self.signature.append(len(value.items))
                return all(map(self.add_value, value.items))
            case Interval():
                self.columns += value.low, value.length
                return True
            case ListSlice() if not value.base.is_varying:
                self.signature.append(value.base)  # compared by identity
                self.columns += value.start, value.length
                return True
            case Table():
                return self.add_value(value.keys) and self.add_value(value.values)
        return False


def collect_dependencies(*nodes: object) -> Dependencies:
    """Return the dependencies of the `let`s in `nodes`, merging those of the same name."""
    dependencies: dict[str, set[str]] = {}
    steps = [node for node in iterate_nodes(nodes) if isinstance(node, ir.Let | ir.Draw)]
    drawn_names = {step.name for step in steps if isinstance(step, ir.Draw)}
    for step in steps:
        if step.name not in drawn_names:
            dependencies.setdefault(step.name, set()).update(collect_names(step))
    return dependencies


def create_keys(
    batch: EvaluationBatch, names: Iterable[str], dependencies: Dependencies
) -> CacheKeys | None:
    """Return the cache keys of the variables `names` in `batch`, or None if a variable has none.

    A `let` variable without a key is replaced by the variables that it reads.
    """
    keys, visited_names = CacheKeys(), set(names)
    pending_names = sorted(visited_names)
    while pending_names:
        if (value := batch.get_variable(name := pending_names.pop())) is None:
            continue
        if (value_keys := CacheKeys([name])).add_value(value):
            keys.signature += value_keys.signature
            keys.columns += value_keys.columns
        elif name in dependencies:
            pending_names += sorted(dependencies[name] - visited_names)
            visited_names |= dependencies[name]
        else:
            return None
    columns = [column.astype(np.int64, copy=False) for column in keys.columns]
    return CacheKeys(keys.signature, [broadcast_column(column, batch.size) for column in columns])
