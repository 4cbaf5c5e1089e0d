"""Adds the sampled values of a model's random constants to a report."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mdpl.core.random_constants import RandomConstants
from mdpl.reports.document import Block, Report, ReportOptions

MAX_LISTED_NUMBERS = 100  # per constant; JSON has them all


def format_random_constants(constants: RandomConstants) -> str:
    """Format `constants` as NAME = VALUE assignments, in the syntax of `--set`."""
    assignments = (
        f"{name} = {_format_constant(value)}" for name, value in constants.values.items()
    )
    return f"Random constants for seed {constants.seed[0]}: {', '.join(assignments)}"


def add_random_constants(report: Report, constants: RandomConstants | None) -> Report:
    if constants is None:
        return report

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        yield from report.build_blocks(options)
        yield format_random_constants(constants)

    def build_record(options: ReportOptions) -> Mapping[str, object]:
        record = {"seed": constants.seed[0], "values": constants.values}
        return {**report.build_record(options), "random_constants": record}

    return replace(report, build_blocks=build_blocks, build_record=build_record)


def _format_constant(value: object) -> str:
    if (value_count := np.array(value, dtype=object).size) > MAX_LISTED_NUMBERS:
        return f"{value_count:,} values"
    return _format_value(value)


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
