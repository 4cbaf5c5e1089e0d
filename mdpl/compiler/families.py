"""State families. A member's code is the mixed-radix number of its indices in each domain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.active_mask import NO_ROWS
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, select_integer_dtype
from mdpl.compiler.evaluation.comparisons import find_index
from mdpl.compiler.evaluation.errors import ErrorContext
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.value_format import create_name_parameter, format_call
from mdpl.compiler.evaluation.values import Interval, ItemList, ListValue, Value, iterate_items
from mdpl.compiler.parameters import decode_mixed_radix
from mdpl.core import names
from mdpl.linalg.arrays import Indices, Mask, Numbers, select_index_dtype


@dataclass(frozen=True, eq=False)
class Axis:
    """One parameter of a family, with its evaluated domain."""

    parameter: ir.Parameter
    length: int | None  # None unless it is a list parameter
    domain: Interval | ItemList
    is_dependent: bool = False  # on preceding parameters; `domain` is then a superset

    @property
    def radices(self) -> list[int]:
        return [int(self.domain.length[0])] * (self.length or 1)

    def decode_value(self, digits: list[Indices], scope: Scope) -> Value:
        items = [self.domain.get_item(digit, scope) for digit in digits]
        return items[0] if self.length is None else ItemList(items)

    def encode_value(
        self, value: Value, scope: Scope, domain: ListValue | None = None
    ) -> list[Indices]:
        """Return the digits of `value` in `domain` (default: `self.domain`), or -1 outside it."""
        items = [value]
        if self.length is not None:
            if (
                not isinstance(value, ListValue)
                or (scope.select_active_entries(value.length) != self.length).any()
            ):
                return [np.array([-1])] * self.length
            items = list(iterate_items(value, scope))
        return [find_index(item, domain or self.domain, scope) for item in items]

    def create_names(self, digits: list[Indices], symbols: Sequence[str]) -> names.Parameter:
        indices = digits[0] if self.length is None else np.stack(digits, axis=1)
        if isinstance(self.domain, Interval):
            dtype = select_index_dtype(self.domain.bound * 2)
            values: Numbers = (indices + self.domain.low).astype(dtype)
            return names.Parameter(self.parameter.name, values)
        atoms = self.domain.item_column.to_atoms()
        return create_name_parameter(self.parameter.name, atoms, indices, symbols)


@dataclass(eq=False)
class StateFamily:
    state: ir.State
    axes: Sequence[Axis] = ()
    is_invalid: bool = False  # its members are unknown because of a reported error
    offset: int = 0  # the state index of its first member
    codes: Numbers | None = field(default=None, repr=False)  # sorted; None if all are members

    @cached_property
    def radices(self) -> list[int]:
        return [radix for axis in self.axes for radix in axis.radices]

    @cached_property
    def code_count(self) -> int:
        return 0 if self.is_invalid else math.prod(self.radices)

    @property
    def member_count(self) -> int:
        return self.code_count if self.codes is None else len(self.codes)

    @property
    def is_filtered(self) -> bool:
        return self.state.condition is not None or any(axis.is_dependent for axis in self.axes)

    def _decode_members(self, members: Numbers) -> Iterator[tuple[Axis, list[Indices]]]:
        codes = members if self.codes is None else self.codes[members]
        digits = iter(decode_mixed_radix(codes, self.radices))
        for axis in self.axes:
            yield axis, [next(digits) for _ in axis.radices]

    def create_scope(self, context: CompilationContext, members: Numbers) -> Scope:
        """Return a scope with one row for each of `members`."""
        scope = Scope(EvaluationBatch(context, len(members)))
        for axis, digits in self._decode_members(members):
            scope.batch.variables[axis.parameter.name] = axis.decode_value(digits, scope)
        bind_state(scope.batch, self.state)
        return scope

    def iterate_scopes(self, context: CompilationContext) -> Iterator[tuple[Indices, Scope]]:
        """Yield `(state indices, scope)` for each chunk of members."""
        for start in range(0, self.member_count, CHUNK_SIZE):
            members = np.arange(start, min(start + CHUNK_SIZE, self.member_count))
            yield self.offset + members, self.create_scope(context, members)

    def encode_arguments(
        self, arguments: Sequence[Value], scope: Scope
    ) -> tuple[Numbers, list[Mask]]:
        """Return the mixed-radix codes of `arguments`, and an out-of-domain row mask per axis."""
        dtype = np.result_type(select_integer_dtype(self.code_count), np.int64)
        codes = zero = np.zeros(1, dtype=dtype)
        out_of_domain_masks = []
        for axis, value in zip(self.axes, arguments, strict=True):
            is_out_of_domain = NO_ROWS
            for radix, digit in zip(axis.radices, axis.encode_value(value, scope), strict=True):
                if digit.min() < 0:
                    is_out_of_domain = is_out_of_domain | (digit < 0)
                    digit = np.maximum(digit, 0)
                codes = digit.astype(dtype, copy=False) if codes is zero else codes * radix + digit
            out_of_domain_masks.append(is_out_of_domain)
        return codes, out_of_domain_masks

    def find_members(self, codes: Numbers) -> Numbers:
        """Return the member index of each of `codes`, or -1."""
        if self.codes is None:
            return codes
        if self._member_of_code is not None:
            return self._member_of_code.take(codes)
        ranks = np.searchsorted(self.codes, codes, side="right") - 1
        return np.where(self.codes[ranks] == codes, ranks, -1) if self.member_count else ranks

    @cached_property
    def _member_of_code(self) -> Indices | None:
        """A lookup table from code to member index; None if unfiltered or under 1/8 are members."""
        if self.codes is None or not 0 < self.code_count <= 8 * self.member_count:
            return None
        table = np.full(self.code_count, -1, dtype=select_index_dtype(self.member_count))
        table[self.codes] = np.arange(self.member_count)
        return table

    def filter_members(self, scope: Scope) -> Scope:
        """Restrict `scope` to the rows that satisfy the dependent domains and the condition."""
        for axis in self.axes:
            if axis.is_dependent:
                scope, domain_mask = scope.run_with_recovery(partial(_is_in_domain, axis), NO_ROWS)
                scope = scope.filter_rows(domain_mask)
        return scope.apply_condition(self.state.condition)

    def create_names(self, symbols: Sequence[str]) -> names.Family:
        members = np.arange(self.member_count, dtype=select_index_dtype(self.member_count))
        decoded_axes = self._decode_members(members)
        parameters = tuple(axis.create_names(digits, symbols) for axis, digits in decoded_axes)
        return names.Family(self.state.name, parameters)


def _is_in_domain(axis: Axis, scope: Scope) -> Mask:
    domain = scope.evaluate_list(axis.parameter.domain)
    digits = axis.encode_value(scope.get_variable(axis.parameter.name), scope, domain)
    domain_mask: Mask = np.min(np.broadcast_arrays(*digits), axis=0) >= 0
    return domain_mask


def get_arguments(batch: EvaluationBatch, parameters: Sequence[ir.Parameter]) -> list[Value]:
    return [Scope(batch).get_variable(parameter.name) for parameter in parameters]


def bind_state(batch: EvaluationBatch, state: ir.State) -> None:
    """Mark the rows of `batch` as members of `state`, and bind the state's `let` variables."""
    batch.describe_row = partial(describe_choice, state, None)
    for let in state.lets:
        Scope(batch).bind_let(let)


def describe_choice(
    state: ir.State, action: ir.Action | None, batch: EvaluationBatch, row: int
) -> ErrorContext:
    symbols = batch.context.program.symbols
    state_name = format_call(state.name, get_arguments(batch, state.parameters), row, symbols)
    if action is None or action.name is None:
        return ErrorContext(state_name)
    action_name = format_call(action.name, get_arguments(batch, action.parameters), row, symbols)
    return ErrorContext(state_name, action_name)
