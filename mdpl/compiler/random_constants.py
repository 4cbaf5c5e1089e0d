"""Draws the random constants of a program. Every pass draws the same values from its seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.array_values import ArrayList, from_array
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.errors import attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import BOOLEAN, SYMBOL, Scalar
from mdpl.compiler.evaluation.values import (
    Interval,
    ItemList,
    ListValue,
    Table,
    Value,
    describe_type,
    to_list,
    to_number,
)
from mdpl.compiler.traversal import (
    find_constants,
)
from mdpl.core.invariants import is_invalid_sum
from mdpl.core.random_constants import RandomConstants, Sampler
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.support import limits
lazy from mdpl.compiler.degrees import compute_degrees

MAX_MAGNITUDE = 1e15  # of an argument; NumPy's samplers overflow beyond it
MAX_SHAPE_LENGTH = 8
# For each distribution, the condition on its arguments and a test of it.
ARGUMENT_REQUIREMENTS: dict[str, tuple[str, Callable[..., bool]]] = {
    "normal": ("a standard deviation >= 0", lambda mean, deviation: deviation >= 0),
    "uniform": ("low <= high", lambda low, high: low <= high),
    "bernoulli": ("p from 0 to 1", lambda p: 0 <= p <= 1),
    "binomial": (
        "an integer n >= 0 and p from 0 to 1",
        lambda n, p: n == abs(n) // 1 and 0 <= p <= 1,
    ),
    "geometric": ("p from 1e-12 to 1", lambda p: 1e-12 <= p <= 1),
    "poisson": ("a mean >= 0", lambda mean: mean >= 0),
}


@dataclass(frozen=True, eq=False)
class _ConstantDraw:
    sampler: Sampler
    items: ListValue | None  # if the sampler draws indices into them


def draw_constant(scope: Scope, name: str, node: ir.RandomConstant) -> Value:
    draw = _evaluate_arguments(scope, name, node)
    samples = draw.sampler.draw_numbers(scope.batch.context.program.seed)
    if isinstance(draw.items, Interval):
        samples = samples + draw.items.low
    elif draw.items is not None:
        return _select_items(draw.items, samples, scope)
    if node.shape:
        return from_array(samples, scope)
    return from_array(samples.reshape(1), scope).items[0]


def describe_random_constants(context: CompilationContext) -> RandomConstants | None:
    """Return the values of the random constants in `context`, or None if it has none or errors."""
    program, scope = context.program, Scope(EvaluationBatch(context))
    if not (nodes := program.random_constants) or context.has_errors:
        return None
    values = {name: _convert_value(context.constants[name], scope) for name in nodes}
    draws = [_evaluate_arguments(scope, name, node) for name, node in nodes.items()]
    is_affine = (
        all(draw.sampler.distribution in ("normal", "uniform") for draw in draws)
        and nodes.keys().isdisjoint(
            find_constants(program, *nodes.values(), program.start, program.policies)
        )
        and compute_degrees(program, *nodes) in ((0, 0), (0, 1))
    )
    samplers = tuple(draw.sampler for draw in draws) if is_affine else ()
    return RandomConstants(program.seed, values, samplers)


def _evaluate_arguments(scope: Scope, name: str, node: ir.RandomConstant) -> _ConstantDraw:
    shape, source = _evaluate_shape(scope, node), node.distribution
    with attach_span(source.span):
        if node.is_domain:
            items = scope.evaluate_list(source)
            if not items.length[0]:
                raise scope.create_error(f"the domain of `{name}` is empty")
            return _ConstantDraw(Sampler(name, shape, "index", items.length.astype(float)), items)
        if scope.batch.context.program.is_builtin_call(source):
            return _ConstantDraw(
                Sampler(name, shape, source.name, _evaluate_call(scope, source)), None
            )
        table = scope.evaluate_expression(source)
        if not isinstance(table, Table):
            hint = f"write `const {name} in DOMAIN` for one of the items of a list"
            raise scope.create_error(
                f"expected a distribution or a table of probabilities, got {describe_type(table)}",
                hint,
            )
        entries = _list_items(table.values, scope)
        probabilities = np.array([to_number(item, scope).to_floats()[0] for item in entries])
        if (probabilities < 0).any() or is_invalid_sum(probabilities.sum(keepdims=True)).any():
            message = (
                f"the probabilities of `{name}` must be non-negative and sum to 1,"
                f" got the minimum {probabilities.min(initial=1):.12g}"
                f" and the sum {probabilities.sum():.12g}"
            )
            raise scope.create_error(message)
        return _ConstantDraw(Sampler(name, shape, "table", probabilities), table.keys)


def _evaluate_shape(scope: Scope, node: ir.RandomConstant) -> tuple[int, ...]:
    shape = tuple(int(scope.evaluate_integer(length)[0]) for length in node.shape)
    limit = limits.scale_limit(limits.MAX_LIST_ITEMS)
    if min(shape, default=1) < 1 or math.prod(shape) > limit or len(shape) > MAX_SHAPE_LENGTH:
        with attach_span(node.shape[0].span):
            lengths = " × ".join(f"{length:,}" for length in shape)
            raise scope.create_error(
                f"a random list must have 1 to {limit:,} items in at most {MAX_SHAPE_LENGTH}"
                f" dimensions, got {lengths}"
            )
    return shape


def _evaluate_call(scope: Scope, call: ir.Call) -> Vector:
    if call.name not in ARGUMENT_REQUIREMENTS:
        raise scope.create_error(f"`{call.name}` is not a distribution")
    arguments = np.array(
        [scope.evaluate_accurately(expression).to_floats()[0] for expression in call.arguments]
    )
    condition, is_valid = ARGUMENT_REQUIREMENTS[call.name]
    if not (np.abs(arguments) <= MAX_MAGNITUDE).all():
        condition = f"arguments of at most {MAX_MAGNITUDE:g} in absolute value"
    elif is_valid(*arguments.tolist()):
        return arguments
    argument_text = ", ".join(f"{argument:g}" for argument in arguments)
    raise scope.create_error(f"`{call.name}` requires {condition}, got {argument_text}")


def _select_items(items: ListValue, indices: Indices, scope: Scope) -> Value:
    if indices.ndim:
        return ItemList([_select_items(items, row, scope) for row in indices])
    return items.get_item(np.array([indices]), scope)


def _list_items(items: ListValue, scope: Scope) -> list[Value]:
    return [items.get_item(np.array([index]), scope) for index in range(items.length[0])]


def _convert_value(value: Value, scope: Scope) -> object:
    """Return `value` as JSON data."""
    if isinstance(value, ArrayList):
        return _convert_numbers(value.column).reshape(value.shape).tolist()
    if isinstance(value, Table):
        return scope.format_value(value, 0)
    if not isinstance(value, Scalar):
        return [_convert_value(item, scope) for item in _list_items(to_list(value, scope), scope)]
    if value.has_kind(SYMBOL):
        return scope.format_value(value, 0)
    return bool(value.numerator[0]) if value.has_kind(BOOLEAN) else _convert_numbers(value).item()


def _convert_numbers(column: Scalar) -> Numbers:
    floats = column.to_floats()
    is_integer = (floats == floats.round()) & (np.abs(floats) <= limits.MAX_INTEGER)
    return floats.astype(np.int64) if is_integer.all() else floats
