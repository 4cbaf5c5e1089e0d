"""Corrects the comparisons, `floor` and `mod` whose floating-point result is wrong in some states.

Such a decision is evaluated for every valuation of its variables: by the machine, and exactly by
the compiler's evaluator. The term gets a special case wherever the two differ.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.columns import broadcast_column
from mdpl.compiler.evaluation.errors import EvaluationError, LimitExceededError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import from_integers
from mdpl.frontends.prism import machine
from mdpl.frontends.prism.assembler import evaluate_term
from mdpl.frontends.prism.states import Variable
from mdpl.frontends.prism.terms import CONDITIONAL, VARIABLE, Term, TermBuilder
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import limits
from mdpl.support.source import SourceFile, Span

MAX_CORRECTIONS = 1_000
MAX_FLOAT_ERROR = 1e-9  # of a `mod` of non-integers; a smaller difference is not a wrong decision

_COMPARISONS = {machine.EQUAL: "==", machine.LESS: "<", machine.LESS_EQUAL: "<="}
_OPERATORS = {
    machine.ADD: "+",
    machine.SUBTRACT: "-",
    machine.MULTIPLY: "*",
    machine.DIVIDE: "/",
    machine.MODULO: "%",
    machine.POWER: "**",
}
_FUNCTIONS = {machine.MIN: "min", machine.MAX: "max", machine.LOG: "log"}
_ROOT_SPAN, _OPERAND_SPAN = (0, 1), (0, 0)  # an error's span identifies the node that failed


class UndecidedError(Exception):
    """A comparison, `floor` or `mod` cannot be evaluated exactly. `args[0]` is the reason."""


def correct_decision(builder: TermBuilder, term: Term, opcode: int, *operands: Term) -> Term:
    """Return `term`, which applies `opcode` to `operands`, with its exact value in each state."""
    variables: dict[str, Term] = {}
    expression = _translate_decision(builder, opcode, operands, variables)
    ordered_variables = sorted(variables.values(), key=lambda variable: variable.last_variable)
    words, float_values = _evaluate_valuations(term, ordered_variables)
    columns = [
        words[:, i] + variable_term.bounds[0] for i, variable_term in enumerate(ordered_variables)
    ]
    program = ir.Program(SourceFile("", ""))
    batch = EvaluationBatch(CompilationContext(program, Budget(program), {}), len(words))
    for variable, column in zip(ordered_variables, columns, strict=True):
        batch.variables[str(variable.last_variable)] = from_integers(column)
    scope = Scope(batch).filter_rows(np.abs(float_values) < limits.MAX_INTEGER)
    rows, values = _find_differences(scope, expression, float_values, opcode != machine.MODULO)
    if len(rows) > MAX_CORRECTIONS:
        raise UndecidedError(
            f"rounding changes the result for more than {MAX_CORRECTIONS:,} valuations"
        )
    corrected_term = term
    for row, value in zip(rows.tolist(), values.tolist(), strict=True):
        conditions = [
            builder.create_comparison(
                machine.EQUAL, variable_term, builder.create_number(int(column[row]))
            )
            for variable_term, column in zip(ordered_variables, columns, strict=True)
        ]
        constant = builder.create_constant(value, term.is_boolean)
        condition = builder.create_conjunction(conditions)
        corrected_term = builder.create_conditional(condition, constant, corrected_term)
    if not corrected_term.is_constant:
        builder.origins[corrected_term] = opcode, operands
    return corrected_term


def _evaluate_valuations(term: Term, variables: list[Term]) -> tuple[Indices, Numbers]:
    """Return all valuations of `variables`, a column per variable, and `term` at each."""
    shape = [high - low + 1 for low, high in (variable.bounds for variable in variables)]
    if (valuation_count := math.prod(shape)) > (limit := limits.MAX_DECISION_VALUATIONS):
        raise UndecidedError(
            f"its variables have {valuation_count:,} valuations, and the limit is {limit:,}"
        )
    words = np.indices(shape).reshape(len(shape), valuation_count).T
    layout = [Variable("", 0, 0, False, 0, 0)] * (term.last_variable + 1)
    for word, variable in enumerate(variables):
        layout[variable.last_variable] = Variable("", *variable.bounds, False, word, 0)
    return words, evaluate_term(term, layout, words, float)


def _find_differences(
    scope: Scope, expression: ir.Expression, float_values: Numbers, is_total: bool
) -> tuple[Indices, Numbers]:
    """Return the rows of `scope` in which `expression` is not `float_values`, and its values there.

    A row with an invalid operand keeps its float. If `is_total`, the root itself is always valid.
    """
    while scope:
        try:
            with np.errstate(all="ignore"):
                values = scope.evaluate_accurately(expression).to_floats()
        except (EvaluationError, LimitExceededError) as error:
            if isinstance(error, LimitExceededError) or (is_total and error.span == _ROOT_SPAN):
                raise UndecidedError(
                    "the difference of its operands is below the precision limit"
                ) from None
            scope = scope.filter_rows(~error.row_mask)
        else:
            values = broadcast_column(values, len(float_values))
            is_close = np.isclose(values, float_values, rtol=0, atol=MAX_FLOAT_ERROR)
            rows = np.flatnonzero(scope.mask & ~is_close)
            return rows, values[rows]
    return np.zeros(0, dtype=np.int64), float_values[:0]


def _translate_decision(
    builder: TermBuilder, opcode: int, operands: tuple[Term, ...], variables: dict[str, Term]
) -> ir.Expression:
    """Return the IR of `opcode` applied to `operands`, and add its variables to `variables`."""

    @cache
    def translate_term(term: Term) -> ir.Expression:
        opcode, operands = builder.origins.get(term, (term.opcode, term.operands))
        if operands:
            return _create_node(opcode, list(map(translate_term, operands)), _OPERAND_SPAN)
        if opcode == VARIABLE:
            variables[name := str(term.last_variable)] = term
            return ir.Name(name, _OPERAND_SPAN)
        if isinstance(term.value, Fraction):
            return ir.Literal(term.value, _OPERAND_SPAN)
        return ir.InvalidExpression(_OPERAND_SPAN)  # inf or NaN

    return _create_node(opcode, list(map(translate_term, operands)), _ROOT_SPAN)


def _create_node(opcode: int, operands: list[ir.Expression], span: Span) -> ir.Expression:
    if opcode in _COMPARISONS:
        return ir.ComparisonChain(operands, [_COMPARISONS[opcode]], span)
    if opcode in _OPERATORS:
        return ir.ArithmeticChain(operands, [_OPERATORS[opcode]], span)
    if opcode == CONDITIONAL:
        return ir.Conditional([(operands[0], operands[1])], operands[2], span)
    if opcode == machine.FLOOR:
        return ir.Call("floor", operands[:1], span)
    return ir.Call(_FUNCTIONS[opcode], operands, span)
