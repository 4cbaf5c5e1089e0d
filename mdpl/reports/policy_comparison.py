"""Reports the states in which an evaluated policy is suboptimal, and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdpl.core.results import Evaluation, Result
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.reports.document import Block, Column, ReportOptions, Table
from mdpl.reports.numbers import (
    encode_json_number,
    encode_json_numbers,
    format_number,
)
from mdpl.reports.records import iterate_state_records
from mdpl.reports.values import (
    MAX_ACTIONS,
    TRUNCATED_STATE_COUNT,
    get_value_symbols,
    join_truncated,
)
from mdpl.support.pluralization import format_count


@dataclass(frozen=True)
class PolicyComparison:
    optimum: Result
    shortfall: Numbers
    mistakes: Mask

    @classmethod
    def from_evaluation(cls, result: Evaluation) -> PolicyComparison | None:
        """Return the comparison in `result`, or None if absent or if no state has actions."""
        if not result.model.decision_mask.any():
            return None
        if result.optimum is None or result.shortfall is None or result.mistakes is None:
            return None
        return cls(result.optimum, result.shortfall, result.mistakes)

    def build_blocks(self, states: Indices, options: ReportOptions) -> Iterator[Block]:
        suboptimal_count = np.count_nonzero(self.shortfall > 0)
        if not suboptimal_count:
            yield "This policy is optimal."
            return
        digits = options.resolve_digits(self.shortfall)
        summary = (
            "This policy is not optimal: its value is suboptimal in"
            f" {format_count(int(suboptimal_count), 'state')},"
            f" with a shortfall of up to {format_number(self._max_shortfall, digits)}."
        )
        if not len(mistake_states := states[self.mistakes[states]]):
            yield summary
            return
        state_count_text = format_count(len(mistake_states), "state")
        yield f"{summary}\nIt takes a suboptimal action in {state_count_text}:"
        displayed_states = mistake_states[: options.resolve_limit(TRUNCATED_STATE_COUNT)]
        columns: dict[str, Column] = {
            "state": self.optimum.model.states.take(displayed_states),
            get_value_symbols(self.optimum)[0]: self.optimum.values[displayed_states],
            "shortfall": self.shortfall[displayed_states],
            "optimal actions": [
                join_truncated(record["greedy"], options.resolve_limit(MAX_ACTIONS))
                for record in iterate_state_records(self.optimum, displayed_states)
            ],
        }
        yield Table.from_columns(columns, digits)
        if len(displayed_states) < len(mistake_states):
            yield f"The first {len(displayed_states)} of these; --format json gives them all."

    def build_record(self, states: Indices, options: ReportOptions) -> dict[str, object]:
        suboptimal_states = states[self.shortfall[states] > 0]
        columns = zip(
            iterate_state_records(self.optimum, suboptimal_states, options.digits),
            encode_json_numbers(self.shortfall[suboptimal_states], options.digits),
            self.mistakes[suboptimal_states].tolist(),
            strict=True,
        )
        return {
            "optimal": not (self.shortfall > 0).any(),
            "largest_shortfall": encode_json_number(self._max_shortfall),
            "states": (
                {
                    "name": optimal_record["name"],
                    "optimal_value": optimal_record["value"],
                    "shortfall": shortfall,
                    "mistake": is_mistake,
                    "best": optimal_record["greedy"],
                }
                for optimal_record, shortfall, is_mistake in columns
            ),
        }

    @property
    def _max_shortfall(self) -> float:
        max_shortfall: float = self.shortfall[self.shortfall == self.shortfall].max(initial=0)
        return max_shortfall
