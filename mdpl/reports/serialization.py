"""Streaming CSV and JSON serialization."""

from collections.abc import Iterator, Mapping
from itertools import batched

import numpy as np

from mdpl.formats.tabular.escaping import format_csv_field
from mdpl.reports.document import Cell, Column, Table
from mdpl.reports.numbers import format_number
from mdpl.support.json_codec import encode_json, encode_numbers

JSON_BATCH_SIZE = 1_000


def serialize_csv(table: Table) -> Iterator[str]:
    yield ",".join(map(format_csv_field, table.headers)) + "\n"
    for chunk in table.chunks:
        if len(chunk[0]):
            columns = [_format_csv_column(column, table.digits) for column in chunk]
            yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _format_csv_column(column: Column, digits: int | None) -> list[str]:
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "fiub":
        cells = column.tolist() if isinstance(column, np.ndarray) else column
        text_of_cell = {cell: _format_csv_cell(cell, digits) for cell in set(cells)}
        return list(map(text_of_cell.__getitem__, cells))
    if column.dtype.kind == "f":
        column = (column if digits is None else column.round(digits)) + 0.0
    unique_values, inverse_indices = np.unique(column, return_inverse=True)
    texts = np.array(encode_numbers(unique_values), dtype=object)
    for index in np.flatnonzero(~np.isfinite(unique_values)):
        texts[index] = _format_csv_cell(unique_values[index], digits)
    return list(texts[inverse_indices].tolist())


def _format_csv_cell(cell: Cell, digits: int | None) -> str:
    if isinstance(cell, str):
        return format_csv_field(cell)
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        return repr(float(cell if digits is None else round(cell, digits)) + 0.0)
    return format_number(cell).lower()


def serialize_json(data: Mapping[str, object]) -> Iterator[str]:
    yield from _serialize_json_value(data, "")
    yield "\n"


def _serialize_json_value(value: object, indent: str) -> Iterator[str]:
    """Yield `value` as JSON, with one line per mapping key and one per iterator item."""
    separator = f"\n{indent}  "
    if isinstance(value, Mapping):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{',' if index else ''}{separator}{encode_json(key)}: "
            yield from _serialize_json_value(item, indent + "  ")
        yield f"\n{indent}}}"
    elif isinstance(value, list) and value and isinstance(value[0], Mapping):
        for index, item in enumerate(value):
            yield ("," if index else "[") + separator
            yield from _serialize_json_value(item, indent + "  ")
        yield f"\n{indent}]"
    elif isinstance(value, Iterator):
        yield "["
        # Batch the encoded strings: a batch of dicts would trigger frequent garbage collection.
        batches = batched(map(encode_json, value), JSON_BATCH_SIZE, strict=False)
        for index, batch in enumerate(batches):
            yield ("," if index else "") + separator + f",{separator}".join(batch)
        yield f"\n{indent}]"
    else:
        yield encode_json(value)
