"""Interval analysis: bounds an expression over all values of its variables, without enumeration.

It also finds whether the expression still depends on one variable, which has `is_varying` set.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mdpl.compiler import growth, ir
from mdpl.compiler.evaluation import balls
from mdpl.compiler.evaluation.array_values import ArrayList
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.values import Interval, ListSlice, Table, Value
from mdpl.compiler.traversal import (
    find_stage_readers,
)
from mdpl.support import limits

ROUNDING_MARGIN = 2.0**-48  # the relative amount by which an inexact endpoint is moved outward
POLYNOMIAL_PERIOD = (
    0  # the `period` of a polynomial in the marked variable, with integer coefficients
)


class Range(NamedTuple):
    """Bounds on a scalar, or on every scalar within a list or a table."""

    low: float = -math.inf
    high: float = math.inf
    is_integer: bool = False
    is_varying: bool = False
    depth: int = 0  # of nested lists; 0 for a scalar
    length: float = 1  # an upper bound for every list
    count_growth: growth.Growth | None = None  # set only if it depends on an analyzed count
    period: float = math.inf  # in the marked variable, if `is_varying`

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def get_growth(self) -> growth.Growth:
        """Return `count_growth` or, if it is None, the constant growth from `low` to `high`."""
        min_magnitude = max(self.low, -self.high, 0)
        interval = np.array([[self.low, self.high]], dtype=float)
        if self.count_growth is None:
            return growth.create_linear_growth(interval, min_magnitude)
        value_form, log_form = self.count_growth
        if not np.isfinite(value_form).all() and self.magnitude < math.inf:
            value_form = interval
        if not (log_form[:, 1] < math.inf).all():
            return growth.create_linear_growth(value_form, min_magnitude)
        if not np.isfinite(log_form[:, 0]).all():
            log_form = log_form.copy()
            log_form[:, 0], log_form[0, 0] = 0, np.log(float(min_magnitude))
        return growth.Growth(value_form, log_form)

    @property
    def item(self) -> Range:
        return self._replace(depth=max(self.depth - 1, 0))

    @property
    def is_false(self) -> bool:
        return self.low == self.high == 0

    @property
    def is_true(self) -> bool:
        return self.low > 0 or self.high < 0


type Variables = Mapping[str, Range]


def find_period(operands: Iterable[Range]) -> float:
    """Return a period of every function of `operands`: 1 if none varies, and inf if unknown."""
    periods = [operand.period for operand in operands if operand.is_varying]
    return math.lcm(*map(int, periods)) if all(0 < x < math.inf for x in periods) else math.inf


def create_range(endpoints: Iterable[float], is_integer: bool, *operands: Range) -> Range:
    """Return the range of a function of `operands`, whose extremes are among `endpoints`."""
    points = [0.0 if math.isnan(point) else float(point) for point in endpoints]  # 0 × inf
    low, high = min(points), max(points)
    if not (is_integer and abs(low) < limits.MAX_INTEGER):
        low = min(low * (1 - ROUNDING_MARGIN), low * (1 + ROUNDING_MARGIN), 1e308)
    if not (is_integer and abs(high) < limits.MAX_INTEGER):
        high = max(high * (1 - ROUNDING_MARGIN), high * (1 + ROUNDING_MARGIN), -1e308)
    if low < high and any(x.is_varying for x in operands):
        return Range(low, high, is_integer, True, period=find_period(operands))
    return Range(low, high, is_integer)


def _preserve_polynomial(result: Range, *operands: Range) -> Range:
    is_polynomial = all(x.period == POLYNOMIAL_PERIOD for x in operands if x.is_varying)
    return (
        result._replace(period=POLYNOMIAL_PERIOD) if result.is_integer and is_polynomial else result
    )


def _attach_growth(result: Range, rule: Callable[..., growth.Growth], *operands: Range) -> Range:
    """Return `result` with the growth that `rule` derives from those of `operands`."""
    if all(operand.count_growth is None for operand in operands):
        return result
    return result._replace(count_growth=rule(*(operand.get_growth() for operand in operands)))


def join_ranges(ranges: Iterable[Range], *selectors: Range) -> Range:
    """Return the range of a value that `selectors` select from `ranges`."""
    operands = list(ranges)
    lows, highs, integer_flags, _, depths, lengths, *_ = zip(*operands, strict=True)
    inputs = [*operands, *selectors]
    is_varying, period = any(x.is_varying for x in inputs), find_period(inputs)
    if all(x is operands[0] for x in inputs):
        period = operands[0].period  # it may be POLYNOMIAL_PERIOD
    result = Range(
        min(lows),
        max(highs),
        all(integer_flags),
        is_varying,
        max(depths),
        max(lengths),
        None,
        period,
    )
    return _attach_growth(result, growth.join_growths, *operands)


def _create_list(items: Sequence[Range], length: float, *selectors: Range) -> Range:
    item = join_ranges(items or [Range(0, 0, True)], *selectors)
    return item._replace(depth=item.depth + 1, length=max(item.length, length))


def _create_boolean(is_true: bool, is_false: bool, *operands: Range) -> Range:
    return create_range([is_true, not is_false], True, *operands)


def _bound_value(value: Value) -> Range:
    if isinstance(value, Scalar):
        midpoint, radius = value.to_ball()
        if not np.isfinite(radius).all():
            return Range()
        is_integer = value.denominator is None and not value.approximation
        return create_range([(midpoint - radius).min(), (midpoint + radius).max()], is_integer)
    if isinstance(value, ArrayList):
        return _bound_value(value.column)._replace(depth=len(value.shape), length=max(value.shape))
    if isinstance(value, Table):
        return join_ranges([_bound_value(value.keys), _bound_value(value.values)])
    if isinstance(value, ListSlice):
        return _bound_value(value.base)
    if isinstance(value, Interval):
        items = [create_range([value.low[0], value.low[0] + value.length[0] - 1], True)]
    else:
        items = [_bound_value(item) for item in value.items]
    return _create_list(items, float(value.length[0]))


def _negate(a: Range) -> Range:
    return _attach_growth(a._replace(low=-a.high, high=-a.low), growth.negate_growth, a)


def _add(a: Range, b: Range) -> Range:
    result = create_range([a.low + b.low, a.high + b.high], a.is_integer and b.is_integer, a, b)
    return _attach_growth(_preserve_polynomial(result, a, b), growth.add_growths, a, b)


def _apply_monotone_function(function: np.ufunc, is_integer: bool, *operands: Range) -> Range:
    """Return the range of `function` over `operands`, where it is monotone in each argument."""
    endpoints = [np.array([x.low, x.high], dtype=float) for x in operands]
    corners = function.outer(*endpoints).ravel() if len(operands) == 2 else function(*endpoints)
    result = create_range(corners.tolist(), is_integer, *operands)
    if is_integer or result.magnitude > 1e-300:
        return result
    return create_range([-1e-300, 1e-300], False, *operands)  # it may have underflowed


def _multiply(a: Range, b: Range) -> Range:
    if a.is_false or b.is_false:
        return Range(0, 0, True)
    result = _apply_monotone_function(np.multiply, a.is_integer and b.is_integer, a, b)
    return _attach_growth(_preserve_polynomial(result, a, b), growth.multiply_growths, a, b)


def _divide(a: Range, b: Range) -> Range:
    if b.is_true:
        return _attach_growth(
            _apply_monotone_function(np.divide, False, a, b), growth.divide_growths, a, b
        )
    magnitude = a.magnitude if b.is_integer else math.inf  # a divisor of 0 is an error
    result = create_range([0 if min(a.low, b.low) >= 0 else -magnitude, magnitude], False, a, b)
    if b.is_integer:
        return _attach_growth(result, growth.multiply_growths, a, Range(-1, 1))
    return _attach_growth(result, growth.divide_growths, a, b)


def _compute_modulo(a: Range, b: Range) -> Range:
    result = create_range([b.low, 0, b.high], a.is_integer and b.is_integer, a, b)
    if a.is_varying and a.period == POLYNOMIAL_PERIOD and b.is_integer and b.low == b.high:
        return result._replace(period=abs(b.low) or math.inf)
    return result._replace(count_growth=join_ranges([Range(0, 0), b]).count_growth)


def _compute_abs(a: Range) -> Range:
    result = a if a.low >= 0 else join_ranges([a, _negate(a)])
    return result._replace(low=max(a.low, -a.high, 0), high=a.magnitude)


def _compute_power(a: Range, b: Range) -> Range:
    result = _apply_monotone_function(np.power, False, _compute_abs(a), b)
    result = _attach_growth(result, growth.exponentiate_growth, a, b)
    if result.count_growth and a.low >= 0 and 0 <= b.low <= b.high <= 1:
        value_form = growth.bound_root(a.get_growth(), b.high, max(a.low, 1))
        return result._replace(count_growth=result.count_growth._replace(value_form=value_form))
    return result if a.low >= 0 else result._replace(low=-result.high)


def _compute_comb(n: Range, k: Range) -> Range:
    result = create_range([0, np.power(n.high + 1.0, min(k.high, n.high))], True, n, k)
    if result.high < math.inf:
        return result
    base, exponent = (_add(n, Range(1, 1)), k) if k.high < math.inf else (Range(2, 2), n)
    max_value = _compute_power(base, exponent)
    return result._replace(count_growth=join_ranges([Range(0, 0), max_value]).count_growth)


def _compute_exp(a: Range) -> Range:
    base = create_range([math.e], False)
    return _attach_growth(
        _apply_monotone_function(np.exp, False, a), growth.exponentiate_growth, base, a
    )


def _apply_bounded_function(name: str, minimum: float, a: Range) -> Range:
    """Return the range of the function `name`, whose values are from `minimum` to 1."""
    argument = balls.Ball(np.array([(a.low + a.high) / 2]), np.array([a.high - a.low], dtype=float))
    [midpoint], [radius] = balls.OPERATIONS[name](argument)
    endpoints = [np.fmax(midpoint - radius, minimum), np.fmin(midpoint + radius, 1)]
    return create_range(endpoints, False, a)


def _round_to_integer(function: np.ufunc, a: Range) -> Range:
    return _attach_growth(
        _apply_monotone_function(function, True, a), growth.add_growths, a, Range(-1, 1)
    )


def _compute_log(a: Range, base: Range | None = None) -> Range:
    low = max(a.low, a.is_integer)  # a smaller argument is an error
    a = a._replace(low=low, high=max(a.high, low))
    result = _attach_growth(
        _apply_monotone_function(np.log, False, a), growth.compute_log_growth, a
    )
    return result if base is None else _divide(result, _compute_log(base))


def _round(a: Range, digits: Range | None = None) -> Range:
    if digits is None:
        return _round_to_integer(np.rint, a)
    return join_ranges([_multiply(a, Range(0, 2))], digits)


def _find_minimum(*operands: Range) -> Range:
    if any(operand.depth for operand in operands):
        return join_ranges(operands)
    min_operand = min(operands, key=lambda operand: (operand.high, operand.is_varying))
    candidates = [operand for operand in operands if operand.low < min_operand.high]
    result = join_ranges([min_operand, *candidates])._replace(high=min_operand.high)
    is_capped = min_operand.count_growth is None and result.magnitude <= min_operand.magnitude
    return result._replace(count_growth=None) if is_capped else result


def _find_maximum(*operands: Range) -> Range:
    return _negate(_find_minimum(*map(_negate, operands)))


def _compare(operator: str, a: Range, b: Range) -> Range:
    if operator in (">", "<="):
        a, b = b, a
    is_true = is_false = False
    if operator in ("in", "not in"):
        is_false = not a.depth and (a.high < b.low or b.high < a.low)
    elif operator in ("==", "!="):
        is_false = not (a.depth or b.depth) and (a.high < b.low or b.high < a.low)
        is_true = not (a.depth or b.depth) and a.is_integer and b.is_integer
        is_true = is_true and a.low == a.high == b.low == b.high
    elif not (a.depth or b.depth):
        # The comparisons are strict, because an endpoint of 0 may have underflowed.
        is_true = a.high < b.low
        is_false = a.low > b.high or (a.low == b.high and a.is_integer and b.is_integer)
    if operator in ("not in", "!=", "<=", ">="):
        is_true, is_false = is_false, is_true
    return _create_boolean(is_true, is_false, a, b)


_UNARY_OPERATIONS: dict[str, Callable[[Range], Range]] = {
    "+": lambda a: a,
    "-": _negate,
    "not": lambda a: _create_boolean(a.is_false, a.is_true, a),
}
_OPERATIONS: dict[str, Callable[..., Range]] = {
    "+": _add,
    "-": lambda a, b: _add(a, _negate(b)),
    "*": _multiply,
    "/": _divide,
    "//": lambda a, b: _round_to_integer(np.floor, _divide(a, b)),
    "%": _compute_modulo,
    "**": _compute_power,
    "len": lambda a: create_range([0, a.length], True, a),
    "abs": _compute_abs,
    "floor": partial(_round_to_integer, np.floor),
    "ceil": partial(_round_to_integer, np.ceil),
    "round": _round,
    "sqrt": lambda a: _compute_power(_compute_abs(a), Range(0.5, 0.5)),
    "exp": _compute_exp,
    "log": _compute_log,
    **{name: partial(_apply_bounded_function, name, -1) for name in ("sin", "cos")},
    "normal_cdf": partial(_apply_bounded_function, "normal_cdf", 0),
    "linspace": lambda a, b, point_count: _create_list(
        [create_range([a.low, a.high, b.low, b.high], False, a, b)], point_count.high, point_count
    ),
    "interpolate": lambda grid, x: _create_list([Range(0, grid.length - 1, True)], 2, grid, x),
    "multinomial": lambda n, p: _create_list(
        [_create_list([Range(0, n.high, True)], p.length, n, p)], 1
    ),
    ir.SLICE: lambda items, *bounds: join_ranges([items], *bounds),
    ir.CONCATENATION: lambda *lists: join_ranges(lists)._replace(
        length=sum(items.length for items in lists)
    ),
    "comb": _compute_comb,
    "clamp": lambda x, low, high: _find_minimum(_find_maximum(x, low), high),
    "min": _find_minimum,
    "max": _find_maximum,
}


def _bound_reduction(name: str, items: Range) -> Range:
    if name in ("min", "max"):
        return items.item
    if name == "sum":
        return _multiply(items, Range(0, items.length, True))
    if name == "prod":
        factor = _find_maximum(_compute_abs(items._replace(depth=0)), Range(1, 1))
        power = _compute_power(factor, Range(0, items.length))
        result = _multiply(power, Range(0 if items.low >= 0 else -1, 1))
        return join_ranges([result], items)._replace(is_integer=items.is_integer, depth=0)
    return _create_boolean(False, False, items)


class RangeAnalyzer:
    def __init__(self, context: CompilationContext, max_stage: int | None = None) -> None:
        """If `max_stage` is set, the bounds hold for every stage up to it."""
        self._context, self.program = context, context.program
        self._constants: dict[str, Range] = {}
        if max_stage is not None and self.program.reads_stage:
            self._constants[ir.STAGE] = Range(0, max_stage, True)
            stage_readers = find_stage_readers(self.program)
            for name, node in self.program.constants.items():
                if name in stage_readers:
                    self._constants[name] = self.bound_expression(node, {})

    def bound_expression(self, node: ir.Expression, variables: Variables) -> Range:
        self._context.budget.consume_steps(1)
        bound_operand = partial(self.bound_expression, variables=variables)
        match node:
            case ir.Literal(value):
                return create_range([float(value)], isinstance(value, int))
            case ir.Name(name):
                return variables[name] if name in variables else self._bound_constant(name)
            case ir.Unary(operator, operand):
                return _UNARY_OPERATIONS[operator](bound_operand(operand))
            case ir.ArithmeticChain(operands, operators):
                result = bound_operand(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    result = _OPERATIONS[operator](result, bound_operand(operand))
                return result
            case ir.ComparisonChain(operands, operators):
                ranges = list(map(bound_operand, operands))
                return reduce(_multiply, map(_compare, operators, ranges, ranges[1:], strict=False))
            case ir.BooleanChain(operands, operators):
                return _bound_boolean_chain(operators[0], list(map(bound_operand, operands)))
            case ir.Conditional(branches, default):
                values, conditions = self.select_branches([*branches, (None, default)], variables)
                return join_ranges(map(bound_operand, values), *conditions)
        return self._bound_collection(node, variables)

    def _bound_collection(self, node: ir.Expression, variables: Variables) -> Range:
        """Return the range of `node`, which builds or indexes a collection, or calls a function."""
        bound_operand = partial(self.bound_expression, variables=variables)
        match node:
            case ir.Range(low, high):
                item = join_ranges([bound_operand(low), bound_operand(high)])._replace(
                    is_integer=True
                )
                return _create_list([item], item.high - item.low + 1)
            case ir.ListLiteral(items):
                return _create_list(list(map(bound_operand, items)), len(items))
            case ir.TableLiteral(keys, values):
                return _create_list(list(map(bound_operand, [*keys, *values])), len(keys))
            case ir.Comprehension(element, clauses):
                return self._bound_comprehension(element, clauses, dict(variables))
            case ir.Index(container, index):
                return join_ranges([bound_operand(container).item], bound_operand(index))
            case ir.Call(name, arguments):
                return self._bound_call(name, list(map(bound_operand, arguments)))
            case ir.ArrayLiteral(array):
                item = create_range([array.min(), array.max()], array.dtype.kind != "f")
                return item._replace(depth=array.ndim, length=max(array.shape))
            case ir.ArrayLookup(array, indices):
                return create_range([array.min(), array.max()], True, *map(bound_operand, indices))
        return Range(is_varying=True)

    def select_branches[T](
        self, branches: Sequence[tuple[ir.Expression | None, T]], variables: Variables
    ) -> tuple[list[T], list[Range]]:
        """Return the `branches` that can be taken, and the conditions that decide among them."""
        selected_branches, conditions = [], []
        for expression, branch in branches:
            condition = self.bound_expression(expression, variables) if expression else Range(1, 1)
            if not condition.is_false:
                selected_branches.append(branch)
                if condition.is_true:
                    break
                conditions.append(condition)
        return selected_branches, conditions

    def _bound_constant(self, name: str) -> Range:
        if name not in self._constants:
            value = self._context.constants.get(name)
            self._constants[name] = Range() if value is None else _bound_value(value)
        return self._constants[name]

    def _bound_comprehension(
        self, element: ir.Expression, clauses: list[ir.ForClause], variables: dict[str, Range]
    ) -> Range:
        length, selectors = 1.0, []
        for clause in clauses:
            domain = self.bound_expression(clause.domain, variables)
            variables[clause.name], length = domain.item, length * domain.length
            selectors.append(domain)
            if clause.condition is not None:
                selectors.append(self.bound_expression(clause.condition, variables))
        return _create_list([self.bound_expression(element, variables)], length, *selectors)

    def _bound_call(self, name: str, arguments: list[Range]) -> Range:
        if function := self.program.functions.get(name):
            variables = dict(zip(function.parameters, arguments, strict=True))
            return self.bound_expression(function.body, variables)
        if name in ("sum", "prod", "any", "all") and len(arguments) > 1:
            arguments = [_create_list(arguments, len(arguments))]
        if name in ("sum", "prod", "any", "all", "min", "max") and len(arguments) == 1:
            return _bound_reduction(name, arguments[0])
        return arguments[0] if name == ir.NORMAL_REWARD else _OPERATIONS[name](*arguments)


def _bound_boolean_chain(operator: str, operands: list[Range]) -> Range:
    """Return the range of the short-circuiting `operator` (`and` or `or`) over `operands`."""
    candidates = []
    for operand in operands[:-1]:
        if not (operand.is_true if operator == "and" else operand.is_false):
            candidates.append(operand)
        if operand.is_false if operator == "and" else operand.is_true:
            return join_ranges(candidates)
    return join_ranges([*candidates, operands[-1]])
