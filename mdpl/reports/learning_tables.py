"""Tables that compare learned values with the reference solution."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from mdpl.core.learned import Learned
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.reports.document import FULL_OUTPUT_HINT, Block, Column, ReportOptions, Table, mask_cells
from mdpl.reports.grid_tables import build_grid_tables
from mdpl.reports.learning_labels import list_varied_settings, repeat_settings
from mdpl.reports.records import build_action_table, match_states
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import format_truncation_note, get_value_symbols, join_truncated

MAX_ROWS = 50  # with `should_truncate`, a longer table is truncated
TRUNCATED_ROW_COUNT = 20
MAX_GRID_DIGITS = 3
MAX_LISTED_ACTIONS = 4
ROUNDING_RTOL = 1e-14  # a smaller error is rounding in the true value


def build_learned_blocks(
    entry: Learned, pattern: str | None, options: ReportOptions
) -> Iterator[Block]:
    """Yield the grid and state tables of `entry`. A `pattern` disables truncation."""
    states = match_states(entry.model, pattern)
    displayed_states = _select_displayed_states(entry, states, options.apply_pattern(pattern))
    digits = options.resolve_digits(entry.values, entry.q, get_reference(entry).values)
    grid_digits = min(digits, MAX_GRID_DIGITS) if options.digits is None else digits
    grid_blocks = list(_build_grid_blocks(entry, grid_digits)) if pattern is None else []
    yield from grid_blocks
    is_truncated = len(displayed_states) < len(states)
    if is_truncated and grid_blocks:
        yield f"Action values are omitted; {FULL_OUTPUT_HINT}."
        return
    yield _build_learned_table(entry, displayed_states, digits)
    if is_truncated:
        yield format_truncation_note(displayed_states, states)


def _select_displayed_states(entry: Learned, states: Indices, options: ReportOptions) -> Indices:
    """Return `states`, or a prefix if `options.should_truncate` and the rows exceed MAX_ROWS."""
    action_counts = np.diff(entry.model.tensors.choice_offsets)[states]
    row_ends = np.cumsum(np.clip(action_counts, 1, None if _has_action_table(entry) else 1))
    if not options.should_truncate or row_ends[-1] <= MAX_ROWS:
        return states
    return states[: max(1, np.count_nonzero(row_ends <= TRUNCATED_ROW_COUNT))]


def build_comparison_table(learning: Learned, states: Indices, options: ReportOptions) -> Table:
    """Return the CSV table, with one row per method and state-action pair of `states`."""
    value_name = TERMINOLOGY[learning.model.direction].value_name
    headers = ["method", "state", value_name, f"true_{value_name}"]
    headers += ["action", "q", "true_q", "greedy", "true_greedy"]
    setting_names = list_varied_settings(learning)
    chunks: Iterator[list[Column]] = (
        [
            [entry.method] * len(chunk[0]),
            *chunk,
            *repeat_settings(entry, setting_names, len(chunk[0])),
        ]
        for entry in learning
        for chunk in _join_with_reference(entry, states)
    )
    return Table([*headers, *setting_names], chunks, options.digits)


def _build_grid_blocks(entry: Learned, digits: int) -> Iterator[Block]:
    if grid_blocks := list(build_grid_tables(entry, digits)):
        yield "Learned values and greedy actions"
        yield from grid_blocks
        if entry.reference_solution is not None:
            yield "True values"
            yield next(build_grid_tables(entry.reference_solution, digits))


def _join_with_reference(entry: Learned, states: Indices) -> Iterator[list[Numbers]]:
    learned_chunks, reference_chunks = (
        build_action_table(valuation, states).chunks for valuation in (entry, get_reference(entry))
    )
    for (names, v, *_, actions, q, _, greedy_mask), (
        _,
        true_v,
        *_,
        true_q,
        _,
        true_greedy_mask,
    ) in zip(learned_chunks, reference_chunks, strict=True):
        yield list(
            map(np.asarray, (names, v, true_v, actions, q, true_q, greedy_mask, true_greedy_mask))
        )


def get_reference(entry: Learned) -> Valuation:
    """Return the reference solution of `entry`, or an all-NaN valuation if there is none."""
    return entry.reference_solution or replace(
        entry,
        values=np.full_like(entry.values, np.nan),
        q=np.full_like(entry.q, np.nan),
        greedy=np.zeros_like(entry.greedy),
    )


def _build_learned_table(entry: Learned, states: Indices, digits: int) -> Table:
    """Tabulate `states`, with a row per action if `entry` learns q, and else a row per state."""
    reference, has_reference = get_reference(entry), entry.reference_solution is not None
    v_symbol, q = get_value_symbols(reference)
    if has_preferences := entry.preferences is not None:
        entry = replace(entry, q=entry.policy)  # the q column shows action probabilities
    has_decisions = bool(entry.model.decision_mask.any())
    is_per_action = _has_action_table(entry) and has_decisions
    column_visibility = {
        "state": True,
        f"learned {TERMINOLOGY[entry.model.direction].value_symbol}": True,
        f"true {v_symbol}": has_reference,
        "error": has_reference,
        "action": is_per_action,
        "learned π" if has_preferences else "learned q": is_per_action,
        f"true {q}": is_per_action and has_reference,
        "greedy": has_decisions,
        "optimal": has_decisions and reference.subject == "optimal",
    }

    def build_columns(chunk: list[Numbers]) -> list[Column]:
        names, values, true_values, actions, q, true_q, greedy_mask, true_greedy_mask = chunk
        first_row_mask = np.append(True, names[1:] != names[:-1])
        action_mask = np.array([action is not None for action in actions])
        errors = values - true_values
        errors[np.abs(errors) < ROUNDING_RTOL * np.abs(true_values)] = 0
        state_columns = [names, values, true_values, errors]
        state_columns += [
            _format_action_lists(actions, first_row_mask, greedy_mask),
            _format_action_lists(actions, first_row_mask, true_greedy_mask),
        ]
        all_columns = [
            mask_cells(first_row_mask, cells) if is_per_action else cells[first_row_mask]
            for cells in state_columns
        ]
        all_columns[4:4] = [actions, mask_cells(action_mask, q), mask_cells(action_mask, true_q)]
        return list(compress(all_columns, column_visibility.values()))

    headers = [header for header, is_visible in column_visibility.items() if is_visible]
    return Table(headers, map(build_columns, _join_with_reference(entry, states)), digits)


def _has_action_table(entry: Learned) -> bool:
    return entry.learns_q or entry.preferences is not None


def _format_action_lists(actions: Numbers, first_row_mask: Mask, selection_mask: Mask) -> Numbers:
    """Return, for each row, the list of its state's actions that are in `selection_mask`."""
    groups = np.split(mask_cells(selection_mask, actions), np.flatnonzero(first_row_mask)[1:])
    texts = [join_truncated(group.tolist(), MAX_LISTED_ACTIONS) for group in groups]
    return np.repeat(np.array(texts, dtype=object), list(map(len, groups)))
