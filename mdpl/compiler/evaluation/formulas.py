"""The expression graph that derives an inexact column from rational columns, for recomputation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mdpl.compiler.evaluation.columns import broadcast_column, find_unique_rows, take_rows
from mdpl.linalg.arrays import Indices, Mask, Numbers

RATIONAL, SELECT, TAKE = "rational", "select", "take"
UNIFIED = "unified"  # an instruction whose argument is a column of `Formula.unified_values`

_LEAF_OPERATIONS = RATIONAL, UNIFIED
_FIRST_ROW_INDICES: Indices = np.zeros(1, dtype=np.int64)


@dataclass(eq=False)
class Formula:
    """A node of an expression graph, with one value per row.

    `columns` holds the numerators and denominators of RATIONAL, the operand index of SELECT, or the
    operand's rows for TAKE. Any other `operation` is a key of `balls.OPERATIONS`.
    """

    operation: str
    row_count: int
    operands: Sequence[Formula] = ()
    columns: Sequence[Numbers] = ()
    depth: int = field(init=False)
    unified_values: Numbers | None = None  # a `SymbolicReal` per row, if `equality` set the keys

    def __post_init__(self) -> None:
        self.depth = 1 + max((operand.depth for operand in self.operands), default=0)

    def take(self, rows: Indices) -> Formula:
        if self.operation == TAKE and self.unified_values is None:
            return Formula(TAKE, len(rows), self.operands, [self.columns[0].take(rows)])
        return Formula(TAKE, len(rows), [self], [rows])

    @cached_property
    def keys(self) -> Indices:
        """An integer key per row, equal only for rows that are equal in exact arithmetic."""
        if self.operation == TAKE:
            return self.operands[0].keys.take(self.columns[0])
        return create_tape(self, np.arange(self.row_count), stops_at_unified=True).results

    def map_rows(self, rows: Indices) -> Iterator[OperandRead]:
        """Yield the read of each operand on which `rows` depend."""
        subsets: list[tuple[Formula, Mask | None]] = [(x, None) for x in self.operands]
        if self.operation == TAKE:
            rows = self.columns[0].take(rows)
        elif self.operation == SELECT:
            selector = broadcast_column(take_rows(self.columns[0], rows), len(rows))
            subsets = [(self.operands[index], selector == index) for index in np.unique(selector)]
        for operand, subset in subsets:
            operand_rows = rows if subset is None else rows[subset]
            yield OperandRead(
                operand, subset, operand_rows if operand.row_count > 1 else _FIRST_ROW_INDICES
            )


class OperandRead(NamedTuple):
    operand: Formula
    subset: Mask | None  # the requested rows that read `operand`; None for all
    rows: Indices  # of `operand`, as a column


class Instruction(NamedTuple):
    """A step of a `Tape` that applies `operation` elementwise to `arguments`."""

    operation: str
    arguments: list[Numbers]  # the columns of RATIONAL or UNIFIED, or indices of earlier values


class Tape(NamedTuple):
    """A straight-line program that evaluates selected rows of a formula.

    It computes each distinct value once.
    """

    instructions: list[Instruction]
    value_count: int
    results: Indices  # the value index of each row

    def compute_values[T](self, operations: Mapping[str, Callable[..., T]]) -> list[T]:
        """Return every value, as the scalar `operations` compute it.

        Identical derivations are computed once, and their difference is exactly 0.
        """
        values: list[T] = []
        first_indices: list[int] = []  # of the first value with the same derivation
        index_of_derivation: dict[tuple[Any, ...], int] = {}
        for operation, columns in self.instructions:
            arguments = [column.tolist() for column in columns]
            if operation not in _LEAF_OPERATIONS:
                arguments = [[first_indices[index] for index in column] for column in arguments]
            for derivation in zip(repeat(operation), *arguments):
                index = index_of_derivation.setdefault(derivation, len(values))
                first_indices.append(index)
                operands = derivation[1:]
                if index < len(values):
                    value = values[index]
                elif operation in _LEAF_OPERATIONS:
                    value = operations[operation](*operands)
                elif operation == "add" and operands[1] == index_of_derivation.get(
                    ("negate", operands[0])
                ):
                    value = operations[RATIONAL](0, 1)
                else:
                    value = operations[operation](*[values[i] for i in operands])
                values.append(value)
        return values


def create_tape(root: Formula, rows: Indices, stops_at_unified: bool = False) -> Tape:
    """Return the straight-line program that evaluates the formula `root` in the sorted `rows`.

    If `stops_at_unified`, a node that has `unified_values` is not evaluated again.
    """
    nodes = _collect_nodes(root, rows, stops_at_unified)
    value_indices: dict[Formula, Indices] = {}
    instructions, value_count = [], 0
    for formula, (rows, reads) in reversed(nodes.items()):
        operand_indices = [
            value_indices[operand]
            if operand_rows is nodes[operand][0]
            else value_indices[operand][nodes[operand][0].searchsorted(operand_rows)]
            for operand, _, operand_rows in reads
        ]
        operation, key_columns = formula.operation, operand_indices
        if reads and operation in (SELECT, TAKE):
            value_indices[formula] = np.empty(len(rows), dtype=np.int64)
            for read, indices in zip(reads, operand_indices, strict=True):
                value_indices[formula][... if read.subset is None else read.subset] = indices
            continue
        if reads:
            arguments = operand_indices
        elif stops_at_unified and formula.unified_values is not None:
            operation, key_columns = UNIFIED, [formula.keys[rows]]
            arguments = [formula.unified_values[rows]]
        else:
            arguments = key_columns = [take_rows(column, rows) for column in formula.columns]
        representatives = inverse_indices = _FIRST_ROW_INDICES
        if len(rows) > 1:
            representatives, inverse_indices = find_unique_rows(key_columns, len(rows))
        distinct_count = len(representatives)
        arguments = [
            broadcast_column(take_rows(x, representatives), distinct_count) for x in arguments
        ]
        instructions.append(Instruction(operation, arguments))
        value_indices[formula] = value_count + inverse_indices
        value_count += distinct_count
    return Tape(instructions, value_count, value_indices[root])


def _collect_nodes(
    root: Formula, rows: Indices, stops_at_unified: bool
) -> dict[Formula, tuple[Indices, list[OperandRead]]]:
    """Return the sorted rows and the reads of each node under `rows` of `root`, operands last."""
    nodes: dict[Formula, tuple[Indices, list[OperandRead]]] = {}
    requests, heap = {root: [rows]}, [(-root.depth, 0, root)]
    while heap:
        rows, *other_requests = requests[formula := heappop(heap)[2]]
        if any(x is not rows for x in other_requests) or (rows[1:] <= rows[:-1]).any():
            rows = np.unique(np.concatenate(requests[formula]))
        is_leaf = stops_at_unified and formula.unified_values is not None
        nodes[formula] = rows, [] if is_leaf else list(formula.map_rows(rows))
        for operand, _, operand_rows in nodes[formula][1]:
            if operand not in requests:
                heappush(heap, (-operand.depth, len(requests), operand))
            requests.setdefault(operand, []).append(operand_rows)
    return nodes
