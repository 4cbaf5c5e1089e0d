"""Formatting of values for state names, action names, display labels and diagnostics."""

from collections.abc import Iterable, Sequence

import numpy as np

from mdpl.compiler.evaluation.columns import get_entry
from mdpl.compiler.evaluation.scalars import SYMBOL_KEY_OFFSET, Atom, Scalar, from_atom
from mdpl.compiler.evaluation.values import Interval, ItemList, ListSlice, ListValue, Table, Value
from mdpl.core.names import Parameter
from mdpl.linalg.arrays import Indices
from mdpl.support import limits


def format_value(value: Value, row: int, symbols: Sequence[str]) -> str:
    if isinstance(value, Scalar):
        return value.format_entry(row, symbols)
    if isinstance(value, Interval):
        low = get_entry(value.low, row)
        return f"{low}..{low + get_entry(value.length, row) - 1}"
    if isinstance(value, Table):
        keys, values = (_format_items(items, row, symbols) for items in (value.keys, value.values))
        return "{" + ", ".join(map(": ".join, zip(keys, values, strict=True))) + "}"
    return f"[{', '.join(_format_items(value, row, symbols))}]"


def _format_items(value: ListValue, row: int, symbols: Sequence[str]) -> list[str]:
    length = get_entry(value.length, row)
    scalar_count = value.scalar_count if isinstance(value, ItemList) else length
    if scalar_count > limits.MAX_LIST_PARAMETER_LENGTH + 1:
        return ["..."]
    if isinstance(value, Interval):
        return [str(get_entry(value.low, row) + index) for index in range(length)]
    if isinstance(value, ListSlice):
        items = value.base.items[get_entry(value.start, row) :][:length]
    else:
        items = value.items
    return [format_value(item, row, symbols) for item in items]


def format_call(name: str, arguments: Iterable[Value], row: int, symbols: Sequence[str]) -> str:
    """Format `name` with any `arguments` in `row`, as in `lot(3, 4)` or `home`."""
    texts = [format_value(argument, row, symbols) for argument in arguments]
    return f"{name}({', '.join(texts)})" if texts else name


def truncate_text(text: str, max_length: int = 60) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."


def create_name_parameter(
    name: str, domain: Sequence[Atom], indices: Indices, symbols: Sequence[str]
) -> Parameter:
    """Return the `names.Parameter` in which member i has the value `domain[indices[i]]`."""
    if all(type(atom) is int and atom < SYMBOL_KEY_OFFSET for atom in domain):
        return Parameter(name, np.array(domain, dtype=np.int64)[indices])
    return Parameter(name, indices, [from_atom(atom).format_entry(0, symbols) for atom in domain])
