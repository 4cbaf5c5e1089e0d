"""Overrides of a file's constants, from `--set` or `constants=`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpl.compiler.ir import (
    STAGE,
    ArrayLiteral,
    Expression,
    Function,
    ListLiteral,
    Literal,
    Program,
)
from mdpl.core.random_constants import SEED_OVERRIDE
from mdpl.frontends.constants import create_unknown_constant_error
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector, ErrorLimitExceeded, ParseError
from mdpl.frontends.mdp.expression_transformer import parse_rational
from mdpl.frontends.mdp.scopes import ScopeVisitor
from mdpl.frontends.mdp.statement_parser import parse_expression
from mdpl.frontends.mdp.statements import Constant
from mdpl.linalg.arrays import Numbers
from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.source import Span

type Override = str | Numbers  # the text of an expression, or a private copy of a numeric array

DECIMAL_PATTERN = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]+)?")
MIN_ARRAY_LIST_ITEMS = 1_000  # a Python list of at least this many numbers becomes an array


def convert_override(value: object) -> Override:
    """Convert the override `value` to source text, or to a copied numeric array."""
    is_list = isinstance(value, list | tuple)
    if is_list or hasattr(value, "__array__"):
        with suppress(ValueError):  # a ragged list
            array = np.array(value)
            if array.ndim and array.size >= (MIN_ARRAY_LIST_ITEMS if is_list else 1):
                kind = array.dtype.kind
                if kind in "bf" or (kind in "iu" and abs(array).max() <= limits.MAX_INTEGER):
                    return array
    return _format_value(value)


def is_same_override(left: Override | None, right: Override | None) -> bool:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return left.dtype == right.dtype and np.array_equal(left, right)
    return type(left) is type(right) and bool(left == right)


def apply_overrides(program: Program, overrides: Mapping[str, Override]) -> Program:
    """Return `program` with its constants replaced by `overrides`, or raise OptionError."""
    if any(diagnostic.severity == "error" for diagnostic in program.diagnostics):
        return program
    program = replace(program, constants=dict(program.constants))
    for name, value in overrides.items():
        if name == SEED_OVERRIDE:
            program.seed = tuple(map(int, str(value).split()))
            continue
        if name not in program.constants or name == STAGE:
            raise create_unknown_constant_error(name, [x for x in program.constants if x != STAGE])
        span = program.constants[name].span
        if isinstance(value, str):
            program.constants[name], program.symbols = _parse_override(program, name, value, span)
        else:
            _check_finite(name, value)
            program.constants[name] = ArrayLiteral(_match_rank(name, value, program), span)
    return program


def _match_rank(name: str, array: Numbers, program: Program) -> Numbers:
    """Return `array`, as a vector if it is one row and `name` is declared as a list of numbers."""
    match program.constants[name]:
        case ListLiteral([Literal(), _, *_]) if array.ndim == 2:  # `[0]` may be a placeholder
            if len(array) == 1:
                return array.ravel()
            raise OptionError(
                f"cannot set `{name}`, a list of numbers, to a table of {array.shape[1]:,} columns",
                hint="keep one column; in a file, a decimal comma separates columns unless quoted",
            )
    return array


def _check_finite(name: str, array: Numbers) -> None:
    if len(indices := np.argwhere(~np.isfinite(array))):
        item = name + "".join(f"[{index}]" for index in indices[0])
        raise OptionError(
            f"cannot set `{name}`: `{item}` is {array[*indices[0]]}", hint="numbers must be finite"
        )


def _parse_override(
    program: Program, name: str, text: str, span: Span
) -> tuple[Expression, list[str]]:
    """Parse `text` as the value of constant `name`, and return it with the updated symbols."""
    if DECIMAL_PATTERN.fullmatch(text) and (number := parse_rational(text)) is not None:
        return Literal(number, span), program.symbols  # re-solves need no parser for a number
    definitions: dict[str, Constant | Function] = dict(program.functions)
    definitions |= {key: Constant(key, node, node.span) for key, node in program.constants.items()}
    diagnostics = DiagnosticCollector(program.source)
    visitor = ScopeVisitor(definitions, diagnostics)
    visitor.symbols = dict.fromkeys(program.symbols, span)
    prefix = f"cannot set `{name}` to `{text[:60]}`"
    try:
        expression = parse_expression(text, span_override=span)
    except ParseError as error:
        raise OptionError(f"{prefix}: {error.message}", hint=error.hint) from None
    with suppress(ErrorLimitExceeded):
        visitor.unit.hint = "an override may contain numbers, lists and the model's symbols"
        visitor.visit_expression(expression)
        visitor.report_unresolved_names()
    if errors := diagnostics.list_diagnostics():
        raise OptionError(f"{prefix}: {errors[0].message}", hint=errors[0].hint)
    if references := visitor.unit.references:
        message = f"{prefix}: an override cannot reference `{references[0][0].name}`"
        raise OptionError(message, hint="replace the reference with a literal value")
    return expression, list(visitor.symbols)


def _format_value(value: object) -> str:
    """Return `value` as `.mdp` source text. A string is treated as source text already."""
    if isinstance(value, Mapping):
        entries = (f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(map(_format_value, sorted(value, key=str)))}}}"
    is_scalar = isinstance(value, str) or getattr(value, "shape", None) == ()
    if isinstance(value, Iterable) and not is_scalar:
        return f"[{', '.join(map(_format_value, value))}]"
    try:
        return str(value)
    except ValueError:  # Python refuses to format an integer with thousands of digits
        raise OptionError(
            f"a constant override has an integer of over {limits.MAX_NUMBER_LENGTH:,} digits"
        ) from None
