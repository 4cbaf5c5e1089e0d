"""The lifecycle of a compiler pass: context setup, error handling and diagnostics."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np

from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import from_symbol
from mdpl.compiler.evaluation.values import Value
from mdpl.compiler.ir import Program, RandomConstant
from mdpl.compiler.random_constants import draw_constant
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, MdplError


@contextmanager
def run_pass(
    program: Program,
    error_type: type[MdplError],
    is_exact: bool = False,
    limit_prefix: str = "",
    known_constants: Mapping[str, Value] | None = None,
    extended_tail_probability: float | None = None,
) -> Iterator[CompilationContext]:
    """Yield a context with the constants of `program`; on exit, raise its errors as `error_type`.

    `limit_prefix` is prepended to the message of an exceeded limit. `known_constants` are not
    evaluated again.
    """
    context = CompilationContext(program, Budget(program, is_exact), dict(known_constants or {}))
    context.extended_tail_probability = extended_tail_probability
    try:
        with np.errstate(all="ignore"):
            _define_constants(context)
            yield context
    except MemoryError:
        context.diagnostics.append(Diagnostic("out of memory while compiling the model"))
    except RecursionError:
        message = "recursion limit exceeded: too many consecutive draws or parameters"
        context.diagnostics.append(Diagnostic(message))
    except LimitExceededError as error:
        location = error.span and program.source.get_location(error.span)
        hint = limits.FLOAT_ARITHMETIC_HINT if is_exact else error.hint
        context.diagnostics.append(Diagnostic(limit_prefix + error.message, location, hint))
    if context.has_errors:
        raise error_type(*collect_diagnostics(context)) from None


def _define_constants(context: CompilationContext) -> None:
    program, scope = context.program, Scope(EvaluationBatch(context))
    context.constants |= {name: from_symbol(index) for index, name in enumerate(program.symbols)}
    for name, expression in program.constants.items():
        if name in context.constants:
            continue
        evaluate_definition = partial(Scope.evaluate_expression, expression=expression)
        if isinstance(expression, RandomConstant):
            evaluate_definition = partial(draw_constant, name=name, node=expression)
        _, value = scope.run_with_recovery(evaluate_definition, None)
        if value is not None:
            context.constants[name] = value


def collect_diagnostics(context: CompilationContext) -> list[Diagnostic]:
    """Return the errors of `context` in source order or, if it has none, its notes."""
    logged_errors = context.error_log.create_diagnostics(context.program.source)
    diagnostics = [*context.program.diagnostics, *logged_errors, *context.diagnostics]
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    return sorted(errors or diagnostics, key=_get_sort_key)


def _get_sort_key(diagnostic: Diagnostic) -> tuple[int, int]:
    location = diagnostic.location
    return (location.line, location.column) if location else (0, 0)
