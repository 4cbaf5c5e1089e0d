"""Evaluates the `gamma`, `horizon`, `average` and `report cost` statements of a program."""

from fractions import Fraction
from functools import partial

from mdpl.compiler import ir
from mdpl.compiler.evaluation import arithmetic
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import refine_scalar
from mdpl.compiler.evaluation.scalars import from_constant
from mdpl.compiler.traversal import (
    find_constants,
)
from mdpl.core.objective import Direction, PartialObjective, SharedConstant
from mdpl.linalg.arrays import to_fraction
from mdpl.support import limits

MAX_DISCOUNT_RATE = Fraction(1, 10)  # a smaller `discount` is more likely a rate than a factor


def compile_objective(context: CompilationContext) -> PartialObjective:
    program, scope = context.program, Scope(EvaluationBatch(context))
    gamma = horizon = None
    if (node := program.gamma) is not None:
        _, gamma = scope.run_with_recovery(partial(_evaluate_gamma, node), None, node.span)
    if (node := program.horizon) is not None:
        _, horizon = scope.run_with_recovery(partial(_evaluate_horizon, node), None, node.span)
    direction = Direction.MINIMIZE if program.reports_cost else Direction.MAXIMIZE
    return PartialObjective(
        gamma, horizon, program.average, direction, shared_constant=_find_shared_constant(program)
    )


def _find_shared_constant(program: ir.Program) -> SharedConstant | None:
    """Return a constant of `program` that both `gamma` and a transition or reward read, or None."""
    if not (names := find_constants(program, program.gamma)):
        return None
    states = (s for copy in (program.states, *program.metrics.values()) for s in copy.values())
    nodes = [(s.steps, s.actions, s.terminal, s.final_reward) for s in states]
    names &= find_constants(program, nodes)
    if isinstance(program.gamma, ir.Name) and program.gamma.name in names:
        return SharedConstant(program.gamma.name, is_gamma=True)
    return SharedConstant(min(names), is_gamma=False) if names else None


def _evaluate_gamma(expression: ir.Expression, scope: Scope) -> Fraction:
    gamma = refine_scalar(scope.evaluate_number(expression), scope, 0)
    rate = refine_scalar(arithmetic.subtract(from_constant(1), gamma, scope), scope, 0)
    if min(gamma.get_number(), rate.get_number()) < 0:
        raise scope.create_error(f"gamma must be from 0 to 1, got {gamma.format_entry(0)}")
    if (
        scope.batch.context.program.has_discount_keyword
        and 0 < gamma.get_number() < MAX_DISCOUNT_RATE
    ):
        text = gamma.format_entry(0)
        raise scope.create_error(
            f"`discount {text}` is ambiguous: it may be a discount rate or a discount factor",
            f"write `gamma 1 / (1 + {text})` for a rate, or `gamma {text}` for a factor",
        )
    if gamma.approximation:
        scope.convert_number(gamma, expression.span)  # in an exact pass, this raises
        scope.batch.context.error_tracker.finish_body()
    # Values depend on the relative error of 1 − γ, so a γ near 1 is rounded as that rate.
    if rate.get_number() < 0.5:
        return 1 - to_fraction(rate.get_number())
    return to_fraction(gamma.get_number())


def _evaluate_horizon(expression: ir.Expression, scope: Scope) -> int:
    horizon = int(scope.evaluate_integer(expression)[0])
    if not 0 <= horizon <= limits.MAX_HORIZON:
        message = f"the horizon must be from 0 to {limits.MAX_HORIZON:,}, got {horizon:,}"
        raise scope.create_error(message)
    return horizon
