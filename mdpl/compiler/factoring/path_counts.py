"""Counts the paths through the draws of a body, where they do not depend on the state."""

import math

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.evaluator import evaluate_constant
from mdpl.compiler.evaluation.values import ListValue, Table


def count_paths(context: CompilationContext, body: ir.Body) -> float:
    """Return an upper bound, possibly inf, on the number of paths through the draws of `body`."""
    value_counts = (_count_values(context, step) for step in body.draws)
    case_counts = (count_paths(context, case.body) for case in body.cases)
    return math.prod(value_counts) * max(case_counts, default=1)


def _count_values(context: CompilationContext, draw: ir.Draw) -> float:
    match draw:
        case ir.DistributionDraw(_, ir.Call(name)) if name not in context.program.functions:
            return 2 if name in ("bernoulli", "interpolate") else math.inf
        case ir.DistributionDraw(_, ir.TableLiteral(items)):
            return len(items)
        case ir.DomainDraw(_, ir.ListLiteral(items)):
            return len(items)
        case ir.DistributionDraw(_, expression) | ir.DomainDraw(_, expression):
            value = evaluate_constant(context, expression)
            if isinstance(values := value.keys if isinstance(value, Table) else value, ListValue):
                return float(values.length[0])
    return math.inf
