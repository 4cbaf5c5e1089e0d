"""The expression evaluator. It evaluates an IR expression for all rows of a batch at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation import values
from mdpl.compiler.evaluation.active_mask import ALL_ROWS, NO_ROWS, ActiveMask
from mdpl.compiler.evaluation.arithmetic import BINARY_OPERATIONS, negate
from mdpl.compiler.evaluation.array_values import from_array
from mdpl.compiler.evaluation.batch import CompilationContext, DeferredExpression, EvaluationBatch
from mdpl.compiler.evaluation.budget import ROWS_PER_STEP
from mdpl.compiler.evaluation.columns import broadcast_column, get_entry
from mdpl.compiler.evaluation.comparisons import COMPARISONS, find_index, is_out_of_bounds
from mdpl.compiler.evaluation.errors import (
    DiagnosticFactory,
    EvaluationError,
    LimitExceededError,
    attach_span,
)
from mdpl.compiler.evaluation.functions import FUNCTIONS, REDUCTIONS
from mdpl.compiler.evaluation.refinement import refine_scalar
from mdpl.compiler.evaluation.scalars import Scalar, from_booleans, from_constant, from_integers
from mdpl.compiler.evaluation.value_format import format_value, truncate_text
from mdpl.compiler.evaluation.values import Interval, ItemList, ListSlice, ListValue, Table, Value
from mdpl.compiler.ir import Expression
from mdpl.compiler.traversal import collect_names
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support.source import Span


class Scope(ActiveMask):
    """The active rows of a batch and the variables visible in them. False if no row is active."""

    __slots__ = ("batch", "is_in_function", "local_variables")

    def __init__(
        self,
        batch: EvaluationBatch,
        mask: Mask = ALL_ROWS,
        local_variables: Mapping[str, Value] | None = None,  # loop variables, function parameters
        is_in_function: bool = False,
    ) -> None:
        self.batch, self.mask, self.budget = batch, mask, batch.context.budget
        self.local_variables, self.is_in_function = local_variables or {}, is_in_function

    def __bool__(self) -> bool:
        return bool(np.count_nonzero(self.mask))

    def filter_rows(self, row_mask: Mask) -> Scope:
        """Return this scope with only the rows in `row_mask` active."""
        if np.count_nonzero(row_mask) == len(row_mask):
            return self
        mask = row_mask if self.mask is ALL_ROWS else self.mask & row_mask  # broadcasting is slow
        return Scope(self.batch, mask, self.local_variables, self.is_in_function)

    def compact_rows(self) -> Scope:
        """Return a scope over a batch that contains only the active rows."""
        return Scope(self.batch if self.mask.all() else self.batch.take(self.get_active_rows()))

    def get_active_rows(self) -> Indices:
        if self.mask is ALL_ROWS:
            return np.arange(self.batch.size)
        return np.flatnonzero(broadcast_column(self.mask, self.batch.size))

    def run_with_recovery[T](
        self, function: Callable[[Scope], T], default: T, span: Span | None = None
    ) -> tuple[Scope, T]:
        """Call `function`, recording each `EvaluationError` and retrying without its rows.

        Return the scope of the remaining rows and the result, or `default` if no row remains.
        """
        scope = self
        while scope:
            try:
                return scope, function(scope)
            except EvaluationError as error:
                error.span = error.span or span
                scope.batch.record_error(error)
                scope = scope.filter_rows(~error.row_mask)
        return scope, default

    def bind_variable(
        self, name: str, evaluate_value: Callable[[Scope], Value], span: Span
    ) -> Scope:
        """Bind `name` to the result of `evaluate_value`; return the scope of error-free rows."""
        scope, value = self.run_with_recovery(evaluate_value, None, span)
        self.batch.variables[name] = from_constant(0) if value is None else value
        return scope

    def bind_let(self, let: ir.Let) -> None:
        """Bind the variable of `let`, deferring any evaluation error until the variable is read."""
        try:
            self.batch.variables[let.name] = self.evaluate_expression(let.value)
        except EvaluationError:
            self.batch.variables[let.name] = DeferredExpression(let.value)

    def exclude_invalid_rows(
        self, invalid_mask: Mask, diagnostic_factory: DiagnosticFactory, span: Span
    ) -> Scope:
        """Record an error at `span` for `invalid_mask`, and return the scope of the other rows."""
        if not np.count_nonzero(invalid_mask):
            return self
        return self.run_with_recovery(
            lambda scope: scope.raise_for_rows(invalid_mask, diagnostic_factory, span), None
        )[0]

    def apply_condition(self, condition: Expression | None) -> Scope:
        """Return the scope of the rows in which `condition` is true, recording its errors."""
        return self if condition is None else self.partition_rows(condition)[0]

    def exclude_condition(self, condition: Expression | None) -> Scope:
        """Return the scope of the rows in which `condition` is false, or all rows if it is None."""
        return self if condition is None else self.partition_rows(condition)[1]

    def partition_rows(self, condition: Expression) -> tuple[Scope, Scope]:
        """Return the scopes in which `condition` is true and false, recording its errors."""
        scope, is_true = self.run_with_recovery(
            lambda scope: scope.evaluate_boolean(condition), NO_ROWS
        )
        return scope.filter_rows(is_true), scope.filter_rows(~is_true)

    def evaluate_expression(self, expression: Expression) -> Value:
        try:
            value = _NODE_EVALUATORS[type(expression)](self, expression)
            extra_steps = len(value.numerator) // ROWS_PER_STEP if type(value) is Scalar else 0
            self.budget.consume_steps(1 + extra_steps)
        except (EvaluationError, LimitExceededError) as error:
            error.span = error.span or expression.span
            raise
        return value

    def evaluate_as[T](
        self, expression: Expression, convert_value: Callable[[Value, Scope], T]
    ) -> T:
        """Apply `convert_value` to the value of `expression`. Errors get `expression.span`."""
        try:
            return convert_value(self.evaluate_expression(expression), self)
        except (EvaluationError, LimitExceededError) as error:
            error.span = error.span or expression.span
            raise

    def evaluate_number(self, expression: Expression) -> Scalar:
        return self.evaluate_as(expression, values.to_number)

    def evaluate_accurately(self, expression: Expression, allows_underflow: bool = False) -> Scalar:
        """Evaluate `expression` to a number with the relative accuracy of `refine_scalar`."""
        if (value := self.evaluate_number(expression)).approximation is None:
            return value
        with attach_span(expression.span):
            return refine_scalar(value, self, allows_underflow=allows_underflow)

    def convert_number(self, value: Scalar, span: Span, site: Span | None = None) -> Numbers:
        """Convert `value` to floats and record their error; to Fractions in an exact pass.

        Alternatives, such as the outcomes of a body, share a `site`: their errors do not add up.
        """
        context = self.batch.context
        if not self.budget.is_exact:
            floats = value.to_floats()
            context.error_tracker.record_conversion(site or span, value, floats, self)
            return floats
        if value.inexact_cause:
            raise context.create_inexact_error(value.inexact_cause, span)
        return value.to_fractions()

    def evaluate_integer(self, expression: Expression) -> Indices:
        return self.evaluate_as(expression, values.to_integer)

    def evaluate_boolean(self, expression: Expression) -> Mask:
        return self.evaluate_as(expression, values.to_boolean)

    def evaluate_list(self, expression: Expression) -> ListValue:
        return self.evaluate_as(expression, values.to_list)

    def get_variable(self, name: str) -> Value:
        """Resolve `name` as a local variable, then a batch variable, then a constant or symbol."""
        value = self.local_variables.get(name)
        if value is not None:
            return value
        binding = None if self.is_in_function else self.batch.get_variable(name)
        if isinstance(binding, DeferredExpression):
            return Scope(self.batch, self.mask).evaluate_expression(binding.expression)
        if binding is None and (binding := self.batch.context.constants.get(name)) is None:
            raise EvaluationError(self.mask, None)
        return binding

    def format_value(self, value: Value, row: int) -> str:
        """Format `value` in `row` for a diagnostic."""
        return truncate_text(format_value(value, row, self.batch.context.program.symbols))


def evaluate_constant(context: CompilationContext, expression: Expression) -> Value | None:
    """Return the value of `expression`, or None if it reads a variable or has an error."""
    if not collect_names(expression) <= context.program.constants.keys():
        return None
    try:
        return Scope(EvaluationBatch(context)).evaluate_expression(expression)
    except EvaluationError:
        return None


def _evaluate_unary(scope: Scope, node: ir.Unary) -> Value:
    if node.operator == "not":
        return from_booleans(~scope.evaluate_boolean(node.operand))
    operand = scope.evaluate_number(node.operand)
    return negate(operand) if node.operator == "-" else operand


def _evaluate_arithmetic(scope: Scope, node: ir.ArithmeticChain) -> Value:
    result = scope.evaluate_number(node.operands[0])
    for operator, operand in zip(node.operators, node.operands[1:], strict=True):
        result = BINARY_OPERATIONS[operator](result, scope.evaluate_number(operand), scope)
    return result


def _evaluate_comparison(scope: Scope, node: ir.ComparisonChain) -> Value:
    left = scope.evaluate_expression(node.operands[0])
    result: Mask | None = None
    for operator, operand in zip(node.operators, node.operands[1:], strict=True):
        if result is not None and not (scope := scope.filter_rows(result)):
            break
        right = scope.evaluate_expression(operand)
        is_true = COMPARISONS[operator](left, right, scope)
        left, result = right, is_true if result is None else result & is_true
    assert result is not None
    return from_booleans(result)


def _evaluate_boolean_chain(scope: Scope, node: ir.BooleanChain) -> Value:
    """Evaluate the `and` or `or` chain `node`, short-circuiting per row as Python does."""
    result = scope.evaluate_expression(node.operands[0])
    for previous_operand, operand in zip(node.operands, node.operands[1:], strict=False):
        with attach_span(previous_operand.span):
            is_true = values.to_boolean(result, scope)
        undecided_mask = is_true if node.operators[0] == "and" else ~is_true
        if not (remaining_scope := scope.filter_rows(undecided_mask)):
            break
        right = remaining_scope.evaluate_expression(operand)
        result = values.select_value(undecided_mask, right, result, scope)
    return result


def _evaluate_conditional(scope: Scope, node: ir.Conditional) -> Value:
    branch_values: list[tuple[Mask, Value]] = []
    remaining_scope = scope
    for condition, branch in [*node.branches, (None, node.default)]:
        is_true = ALL_ROWS if condition is None else remaining_scope.evaluate_boolean(condition)
        if branch_scope := remaining_scope.filter_rows(is_true):
            branch_values.append((is_true, branch_scope.evaluate_expression(branch)))
        if condition is None or not (remaining_scope := remaining_scope.filter_rows(~is_true)):
            break
    result = branch_values.pop()[1]
    for is_true, value in reversed(branch_values):
        result = values.select_value(is_true, value, result, scope)
    return result


def _evaluate_range(scope: Scope, node: ir.Range) -> Value:
    low, high = scope.evaluate_integer(node.low), scope.evaluate_integer(node.high)
    bound = from_integers(low).bound + from_integers(high).bound
    return Interval(low, np.maximum(high - low + 1, 0), bound)


def _evaluate_items(scope: Scope, items: Sequence[Expression]) -> ItemList:
    result = ItemList([scope.evaluate_expression(item) for item in items])
    values.check_list_size(result.scalar_count)
    return result


def _evaluate_table(scope: Scope, node: ir.TableLiteral) -> Value:
    return Table(_evaluate_items(scope, node.keys), _evaluate_items(scope, node.values))


def _iterate_clauses(
    scope: Scope, clauses: Sequence[ir.ForClause], running_masks: list[Mask]
) -> Iterator[Scope]:
    """Yield a scope per iteration of `clauses`, for the rows still in `running_masks[0]`."""
    if not clauses:
        yield scope
        return
    clause = clauses[0]
    items = scope.evaluate_as(
        clause.domain,
        lambda value, scope: values.iterate_items(values.to_list(value, scope), scope),
    )
    for item in items:
        if not (remaining_scope := scope.filter_rows(running_masks[0])):
            return
        variables = {**scope.local_variables, clause.name: item}
        iteration_scope = Scope(scope.batch, remaining_scope.mask, variables, scope.is_in_function)
        if clause.condition is not None:
            is_true = iteration_scope.evaluate_boolean(clause.condition)
            iteration_scope = iteration_scope.filter_rows(is_true)
        if iteration_scope:
            yield from _iterate_clauses(iteration_scope, clauses[1:], running_masks)


def _evaluate_comprehension(scope: Scope, node: ir.Comprehension) -> Value:
    items: list[Value] = []
    entry_count = 0
    for iteration_scope in _iterate_clauses(scope, node.clauses, [ALL_ROWS]):
        if iteration_scope.mask is not scope.mask and (scope.mask & ~iteration_scope.mask).any():
            raise scope.create_error(
                "the length of this list depends on the state",
                "a state-dependent `if` must be directly inside sum, prod, min, max, any or all",
            )
        items.append(iteration_scope.evaluate_expression(node.element))
        entry_count += values.count_entries(items[-1]) if scope.batch.size > 1 else 0
        values.check_list_size(len(items), entry_count)
    result = ItemList(items)
    values.check_list_size(result.scalar_count)
    return result


def _iterate_operands(
    scope: Scope, call: ir.Call, running_masks: list[Mask]
) -> Iterator[tuple[Value, Scope]]:
    """Yield each operand of the reduction `call`, with the scope of its active rows."""
    first_argument, *other_arguments = call.arguments
    if other_arguments:
        for argument in call.arguments:
            if remaining_scope := scope.filter_rows(running_masks[0]):
                yield remaining_scope.evaluate_expression(argument), remaining_scope
    elif isinstance(first_argument, ir.Comprehension):
        for iteration_scope in _iterate_clauses(scope, first_argument.clauses, running_masks):
            yield iteration_scope.evaluate_expression(first_argument.element), iteration_scope
    elif isinstance(items := scope.evaluate_list(first_argument), ListSlice):  # its length may vary
        for index in np.arange(scope.select_active_entries(items.length).max())[:, None]:
            scope.budget.consume_steps(3 + scope.batch.size // ROWS_PER_STEP)
            if item_scope := scope.filter_rows(index < items.length):
                yield items.get_item(index, item_scope), item_scope
    else:
        for item in values.iterate_items(items, scope):
            extra_steps = scope.batch.size // ROWS_PER_STEP * values.is_varying(item)
            scope.budget.consume_steps(2 + extra_steps)
            yield item, scope


def _evaluate_quantifier(scope: Scope, node: ir.Call) -> Value:
    """Evaluate the `any` or `all` call `node` in `scope`, short-circuiting per row."""
    undecided_masks = [ALL_ROWS]
    for item, item_scope in _iterate_operands(scope, node, undecided_masks):
        is_decisive: Mask = values.to_boolean(item, item_scope) == (node.name == "any")
        undecided_masks[0] = undecided_masks[0] & ~(is_decisive & item_scope.mask)
    return from_booleans(np.not_equal(undecided_masks[0], node.name == "any"))


def _evaluate_call(scope: Scope, node: ir.Call) -> Value:
    arguments = map(scope.evaluate_expression, node.arguments)
    if function := scope.batch.context.program.functions.get(node.name):
        variables = dict(zip(function.parameters, arguments, strict=True))
        function_scope = Scope(scope.batch, scope.mask, variables, is_in_function=True)
        return function_scope.evaluate_expression(function.body)
    if node.name in ("any", "all"):
        return _evaluate_quantifier(scope, node)
    if node.name in REDUCTIONS:
        return REDUCTIONS[node.name](_iterate_operands(scope, node, [ALL_ROWS]), scope)
    return FUNCTIONS[node.name](scope, *arguments)


def _evaluate_index(scope: Scope, node: ir.Index) -> Value:
    container = scope.evaluate_expression(node.container)
    if isinstance(container, Table):
        key = scope.evaluate_expression(node.index)
        indices = find_index(key, container.keys, scope)
        scope.reject_rows(
            indices < 0, lambda row: f"this table has no key `{scope.format_value(key, row)}`"
        )
        return container.values.get_item(np.maximum(indices, 0), scope)
    items, indices = values.to_list(container, scope), scope.evaluate_integer(node.index)
    is_invalid_index = is_out_of_bounds(indices, items.length)
    if np.count_nonzero(is_invalid_index):
        scope.reject_rows(
            is_invalid_index,
            lambda row: (
                f"index {get_entry(indices, row)} is out of range"
                f" for a list of length {get_entry(items.length, row)}"
            ),
            "indices start at 0, and negative indices are not supported",
        )
        indices = np.where(is_invalid_index, 0, indices)
    return items.get_item(indices, scope)


def _evaluate_array_lookup(scope: Scope, node: ir.ArrayLookup) -> Value:
    indices = [
        scope.fill_inactive_entries(scope.evaluate_integer(index), 0) for index in node.indices
    ]
    entries = node.array[tuple(indices)]
    if entries.dtype == bool:
        return from_booleans(entries)
    return from_integers(entries.astype(np.int64, copy=False))


def _raise_reported_error(scope: Scope, node: ir.InvalidExpression) -> Value:
    raise EvaluationError(scope.mask, None)


_NODE_EVALUATORS: dict[type, Callable[[Scope, Any], Value]] = {
    ir.Literal: lambda scope, node: from_constant(node.value),
    ir.Name: lambda scope, node: scope.get_variable(node.name),
    ir.Unary: _evaluate_unary,
    ir.ArithmeticChain: _evaluate_arithmetic,
    ir.ComparisonChain: _evaluate_comparison,
    ir.BooleanChain: _evaluate_boolean_chain,
    ir.Conditional: _evaluate_conditional,
    ir.Range: _evaluate_range,
    ir.ListLiteral: lambda scope, node: _evaluate_items(scope, node.items),
    ir.SetLiteral: lambda scope, node: _evaluate_items(scope, node.items),
    ir.TableLiteral: _evaluate_table,
    ir.Comprehension: _evaluate_comprehension,
    ir.Index: _evaluate_index,
    ir.Call: _evaluate_call,
    ir.ArrayLookup: _evaluate_array_lookup,
    ir.ArrayLiteral: lambda scope, node: from_array(node.array, scope),
    ir.InvalidExpression: _raise_reported_error,
}
