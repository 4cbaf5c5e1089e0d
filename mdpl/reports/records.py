"""Converts values, policies and action values to JSON records and CSV rows, in chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, islice, pairwise, repeat
from typing import Any

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
    compute_offsets,
    gather_segment_indices,
    reduce_segments,
)
from mdpl.reports.document import Column, Table
from mdpl.reports.numbers import encode_json_numbers
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support import progress

CHUNK_SIZE = 50_000


@dataclass(frozen=True)
class StateChunk:
    """A batch of `states` and their `choices`, with about CHUNK_SIZE entries in total."""

    states: Indices
    names: list[str]
    choices: Indices
    actions: list[str]
    choice_counts: Indices  # the number of `choices` of each state

    @property
    def slices(self) -> Iterator[slice]:
        return (slice(*bounds) for bounds in pairwise(compute_offsets(self.choice_counts).tolist()))

    def group_by_state[Item](
        self, items: Iterator[Item], choice_mask: Mask | None = None
    ) -> Iterator[Iterator[Item]]:
        """Split `items`, one per choice (in `choice_mask`, if given), into an iterator per state.

        The iterators share `items`, so each must be exhausted before the next is read.
        """
        choice_counts = self.choice_counts
        if choice_mask is not None:
            choice_counts = reduce_segments(
                np.add, choice_mask.astype(int), compute_offsets(choice_counts)
            )
        return map(islice, repeat(items), choice_counts.tolist())


def match_states(model: Model, pattern: str | None) -> Indices:
    """Return the indices of the states that match `pattern`, or of all states if it is None."""
    if pattern is None:
        return np.arange(len(model.states))
    return np.flatnonzero(model.match_states(pattern))


def iterate_state_chunks(model: Model, states: Indices) -> Iterator[StateChunk]:
    choice_offsets = model.tensors.choice_offsets
    choice_counts = choice_offsets[states + 1] - choice_offsets[states]
    choice_counts *= model.decision_mask[states]
    boundaries = np.flatnonzero(np.diff(np.cumsum(choice_counts + 1) // CHUNK_SIZE)) + 1
    for start, end in pairwise([0, *boundaries.tolist(), len(states)]):
        chunk_states = states[start:end]
        decision_states = chunk_states[model.decision_mask[chunk_states]]
        choices = gather_segment_indices(choice_offsets, decision_states)
        actions, inverse_indices = np.unique(model.action_of_choice[choices], return_inverse=True)
        action_names = np.array(model.actions.take(actions), dtype=object)[inverse_indices].tolist()
        names = model.states.take(chunk_states)
        yield StateChunk(chunk_states, names, choices, action_names, choice_counts[start:end])
        progress.report_progress("Writing", end, len(states))


def iterate_state_records(
    valuation: Valuation, states: Indices, digits: int | None = None
) -> Iterator[dict[str, Any]]:
    """Yield the JSON record of each of `states`, with floats rounded to `digits` decimals."""
    for chunk in iterate_state_chunks(valuation.model, states):
        policy = valuation.policy[chunk.choices]
        support_mask, greedy_mask = policy != 0, valuation.greedy[chunk.choices]
        support_actions = compress(chunk.actions, support_mask.tolist())
        probabilities = zip(support_actions, encode_json_numbers(policy[support_mask]), strict=True)
        q = zip(chunk.actions, encode_json_numbers(valuation.q[chunk.choices], digits), strict=True)
        columns: dict[str, Iterable[object]] = {
            "name": chunk.names,
            "terminal": valuation.model.tensors.terminal_mask[chunk.states].tolist(),
            "value": encode_json_numbers(valuation.values[chunk.states], digits),
            "policy": map(dict, chunk.group_by_state(probabilities, support_mask)),
            "greedy": map(
                list,
                chunk.group_by_state(compress(chunk.actions, greedy_mask.tolist()), greedy_mask),
            ),
            "q": map(dict, chunk.group_by_state(q)),
        }
        if (opponent_mask := valuation.model.opponent_mask) is not None:
            columns["opponent"] = opponent_mask[chunk.states].tolist()
        if valuation.bias is not None:
            columns["bias"] = encode_json_numbers(valuation.bias[chunk.states], digits)
        yield from map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True)))


def build_action_table(valuation: Valuation, states: Indices, digits: int | None = None) -> Table:
    """Return the CSV table: one row per action of `states`, and one per state without actions."""
    state_columns = {TERMINOLOGY[valuation.objective.naming_direction].value_name: valuation.values}
    if valuation.bias is not None:
        state_columns["bias"] = valuation.bias

    def build_columns(chunk: StateChunk) -> list[Column]:
        row_counts = np.maximum(chunk.choice_counts, 1)
        action_row_mask = np.repeat(chunk.choice_counts > 0, row_counts)

        def pad_column(choice_values: Numbers, fill_value: object) -> Numbers:
            column = np.full(len(action_row_mask), fill_value, dtype=choice_values.dtype)
            column[action_row_mask] = choice_values
            return column

        return [
            np.repeat(np.array(chunk.names, dtype=object), row_counts),
            *(np.repeat(numbers[chunk.states], row_counts) for numbers in state_columns.values()),
            pad_column(np.array(chunk.actions, dtype=object), None),
            pad_column(valuation.q[chunk.choices], np.nan),
            pad_column(valuation.policy[chunk.choices], np.nan),
            pad_column(valuation.greedy[chunk.choices], False),
        ]

    headers = ["state", *state_columns, "action", "q", "policy", "greedy"]
    return Table(headers, map(build_columns, iterate_state_chunks(valuation.model, states)), digits)
