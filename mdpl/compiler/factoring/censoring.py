"""Finds censored draws: those whose values at or above a bound all have the same effect.

If `demand` is read only as `min(stock, demand)` or `max(stock - demand, 0)`, its values from
`stock` on are one branch.
"""

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.scalars import NUMBER, Scalar
from mdpl.compiler.factoring.convolution import is_count_draw
from mdpl.compiler.traversal import (
    collect_bound_names,
    count_reads,
    iterate_nodes,
)
from mdpl.linalg.arrays import Indices


def find_censoring_variable(
    program: ir.Program, draw: ir.Draw, continuation: ir.Body
) -> str | None:
    """Return the variable that bounds each read of the count `draw` in `continuation`, or None."""
    if not is_count_draw(draw, program) or {"min", "max"} & program.functions.keys():
        return None
    bounds = (_match_bound(node, draw.name) for node in iterate_nodes(continuation))
    names = list(filter(None, bounds))
    if len(names) != count_reads(continuation)[draw.name] or len(set(names)) != 1:
        return None
    return None if names[0] in {draw.name, *collect_bound_names(continuation)} else names[0]


def _match_bound(node: object, drawn_name: str) -> str | None:
    match node:
        case ir.Call("min", [ir.Name(first), ir.Name(second)]) if drawn_name in (first, second):
            return first if second == drawn_name else second
        case ir.Call("max", [difference, ir.Literal(0)] | [ir.Literal(0), difference]):
            match difference:
                case ir.ArithmeticChain([ir.Name(bound), ir.Name(name)], ["-"]):
                    return bound if name == drawn_name else None
    return None


def get_integer_bounds(batch: EvaluationBatch, name: str) -> Indices | None:
    """Return the column of the variable `name` in `batch`, or None if not exact integers."""
    value = batch.get_variable(name)
    if not isinstance(value, Scalar) or value.denominator is not None:
        return None
    return value.numerator if value.has_kind(NUMBER) and value.numerator.dtype == np.int64 else None
