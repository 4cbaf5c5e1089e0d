"""Tables of a finite-horizon result, by stage."""

from collections.abc import Iterator
from itertools import compress

from mdpl.core.results import Result, Valuation
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import FULL_OUTPUT_HINT, Block, Cell, Column, ReportOptions, Table
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.records import build_action_table
from mdpl.reports.values import (
    get_value_symbols,
    select_displayed_states,
)

MAX_COLUMNS_PER_TABLE = 8  # further stages continue in another table
MAX_STAGES = 24  # with `ReportOptions.should_truncate`


def build_stage_blocks(result: Result, states: Indices, options: ReportOptions) -> Iterator[Block]:
    """Yield tables with a row for each of `states`, and columns for each stage of `result`."""
    displayed_states = select_displayed_states(states, options)
    stages = result.stages[: options.resolve_limit(MAX_STAGES)]
    values = (stage.values for stage in stages)
    digits = options.resolve_digits(*values, noise_level=compute_noise_level(*stages))
    has_decisions = bool(result.model.decision_mask.any())
    stages_per_table = MAX_COLUMNS_PER_TABLE // (1 + has_decisions)
    value_symbol, _ = get_value_symbols(result)
    yield f"{value_symbol} and the action at each stage; stage k follows k decisions."
    for first_stage in range(0, len(stages), stages_per_table):
        headers: list[str] = ["state"]
        columns: list[Column] = [result.model.states.take(displayed_states)]
        for stage_index, stage in enumerate(stages[first_stage:][:stages_per_table], first_stage):
            headers.append(f"stage {stage_index}")
            columns.append(stage.values[displayed_states])
            if has_decisions:
                headers.append("")
                columns.append(_format_actions(stage, displayed_states))
        yield Table(headers, [columns], digits)
    if len(displayed_states) < len(states) or len(stages) < len(result.stages):
        yield (
            f"The first {len(displayed_states):,} of {len(states):,} states and {len(stages):,} of"
            f" {len(result.stages):,} stages; {FULL_OUTPUT_HINT}."
        )


def build_stage_table(result: Result, states: Indices, digits: int | None) -> Table:
    chunks = (
        [[stage_index] * len(chunk[0]), *chunk]
        for stage_index, stage in enumerate(result.stages)
        for chunk in build_action_table(stage, states, digits).chunks
    )
    return Table(["stage", *build_action_table(result, states).headers], chunks, digits)


def _format_actions(stage: Valuation, states: Indices) -> list[Cell]:
    """Format the policy's actions in `states`; for an optimal `stage`, all greedy actions."""
    choice_mask = stage.greedy if stage.subject == "optimal" else stage.policy != 0
    choice_ranges = map(stage.model.tensors.get_choices, states.tolist())
    actions = (
        map(stage.model.get_action_name, compress(group, choice_mask[group]))
        for group in choice_ranges
    )
    return [", ".join(filter(None, group)) for group in actions]
