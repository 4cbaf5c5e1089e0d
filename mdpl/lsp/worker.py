"""Compiles and solves a document in a worker process, which is killed if its job is canceled."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from anyio import to_process

from mdpl.core.results import Result
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, MdplError
from mdpl.support.messages import format_flag
lazy from mdpl.api.checks import check
lazy from mdpl.api.reports import report
lazy from mdpl.api.solutions import solve
lazy from mdpl.frontends.mdp.loader import compile_text

TIMEOUT_SECONDS = 20
SIZE_FACTOR = 0.1  # of the size limits, since compilation follows every edit
MAX_SOLVED_STATES = 20_000
MAX_HOVER_STATES = 12
SIZE_LIMIT_NOTE = Diagnostic(
    "this model exceeds the editor's size or time limit, so only its syntax and names are checked",
    hint="`mdpl check` runs all checks",
    severity="remark",
)


async def check_document(text: str, file_name: str) -> Sequence[Diagnostic]:
    """Return the diagnostics of `mdpl check` for `text`."""
    try:
        return await _run_in_worker(_check_text, text, file_name)
    except TimeoutError:
        return [SIZE_LIMIT_NOTE]


async def describe_values(text: str, file_name: str, patterns: list[str]) -> str:
    """Return v* and q* in Markdown, for the first of `patterns` that matches a state."""
    try:
        return await _run_in_worker(_format_values, text, file_name, patterns)
    except TimeoutError:
        return f"Values are not shown: solving takes more than {TIMEOUT_SECONDS} s."


async def _run_in_worker[*Arguments, Output](
    function: Callable[[*Arguments], Output], *arguments: *Arguments
) -> Output:
    os.environ.setdefault("MDPL_SIZE_FACTOR", str(SIZE_FACTOR))  # the worker inherits it
    async with asyncio.timeout(TIMEOUT_SECONDS):
        return await to_process.run_sync(function, *arguments, cancellable=True)


def _check_text(text: str, file_name: str) -> Sequence[Diagnostic]:
    try:
        return check(compile_text(text, file_name, {}))
    except MdplError as error:
        return [
            replace(SIZE_LIMIT_NOTE, location=diagnostic.location)
            if limits.SIZE_FACTOR_HINT in (diagnostic.hint or "")
            else diagnostic
            for diagnostic in error.diagnostics
        ]


@lru_cache(maxsize=1)
def _solve_text(text: str, file_name: str) -> Result:
    model = compile_text(text, file_name, {})
    if len(model.states) > MAX_SOLVED_STATES:
        raise MdplError(
            f"the model has {len(model.states):,} states, and the limit is {MAX_SOLVED_STATES:,}"
        )
    return solve(model)


def _format_values(text: str, file_name: str, patterns: list[str]) -> str:
    try:
        result = _solve_text(text, file_name)
    except MdplError as error:
        return f"Values are not shown.\n\n```text\n{error.diagnostics[0].render(format_flag)}\n```"
    for pattern in patterns:
        try:
            states = np.flatnonzero(result.model.states.match_patterns(pattern))
        except MdplError:  # the arguments are expressions, or the family has no reachable member
            continue
        names = result.model.states.take(states[:MAX_HOVER_STATES])
        table = report(result, "markdown", states=pattern if len(states) == 1 else ", ".join(names))
        if omitted_count := len(states) - len(names):
            return f"{table}\n{omitted_count:,} more states are not shown."
        return table
    return "Values are not shown: the model has no such state."
