"""Reader for a table with one row per transition, or per sample of a log."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from mdpl.core.model import CHANCE_ACTION
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.tabular.columns import MISSING_MARKERS, SAMPLE_SIZE, Column, EncodedColumn
from mdpl.formats.tabular.logs import link_steps
from mdpl.formats.tabular.misspellings import TERMINAL_ACTION, SpellChecker
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import NO_NAME, Table, encode_names, fill_down
from mdpl.formats.tabular.transition_structure import classify_columns, create_log_error
from mdpl.formats.transition_list import (
    TransitionList,
    convert_percentages,
    create_index_mask,
    fill_remainders,
)
from mdpl.linalg.arrays import Indices, Mask


def read_transition_table(
    sheet: Sheet,
    options: ReadOptions,
    declared_states: Sequence[str] = (),
    declared_actions: Sequence[str] = (),
) -> TransitionList:
    """Convert `sheet`, with a row per transition, to a `TransitionList`.

    With `options.estimate`, the probability of each row is its sample count.
    """
    table = classify_columns(sheet, options)
    is_done = table.parse_flags("done")
    with ThreadPoolExecutor(1) as pool:  # PyArrow encodes a column in one thread, without the GIL
        state_columns = [table.get_column("state"), _get_next_states(table, is_done)]
        encoding = pool.submit(encode_names, state_columns, declared_states)
        probabilities = table.parse_probabilities()
        rewards, rounding_scale = table.parse_rewards()
        actions, [action] = encode_names([table.get_column("action")], declared_actions)
    states, (state, next_state) = encoding.result()
    blank_rows = np.flatnonzero(next_state == NO_NAME)  # the rows that name no next state
    declarations = _find_declarations(table, blank_rows)
    if declarations.size:  # their keyword is not an action
        edge_rows = np.delete(np.arange(len(table)), declarations)
        edge_actions = table.get_column("action").select_rows(edge_rows)
        action = np.full(len(table), NO_NAME, dtype=np.int32)
        actions, [action[edge_rows]] = encode_names([edge_actions], declared_actions)
    unfilled_state, unfilled_action = state, action
    state, action = table.fill_merged_keys(state, action)
    if state is not unfilled_state:
        is_continuation = (unfilled_state == NO_NAME) & (unfilled_action == NO_NAME)
        _reject_merged_rewards(table, is_continuation, rewards != 0)
    rows = TransitionList(
        states=states,
        actions=actions,
        state=state,
        action=action.astype(np.int32, copy=False),
        next_state=next_state,
        probability=probabilities,
        reward=rewards,
        is_done=is_done,
        locate=table.sheet.locate_row,
        directions=table.directions,
        has_absorbing_terminals="done" in table,
        rounding_scale=rounding_scale,
        descriptions=_describe_table(table),
    )
    if "next_state" not in table:
        SpellChecker(table.sheet, states, state, state).check_rare_names()
        return link_steps(table, rows)
    _reject_missing_next_states(table, rows, np.setdiff1d(blank_rows, declarations, True))
    notes = SpellChecker(table.sheet, states, state, next_state).check_names()
    transitions = replace(rows, notes=notes)
    if declarations.size:
        transitions = _apply_declarations(table, transitions, declarations)
    if options.estimate:
        return transitions
    if "probability" not in table and (row := transitions.find_repeated_choice()) is not None:
        choice = transitions.describe_choice(transitions.state[row], transitions.action[row])
        raise create_log_error(table, f"has no probabilities, and several rows for {choice}")
    _reject_zero_probability_rewards(transitions)
    return fill_remainders(convert_percentages(transitions))


def _get_next_states(table: Table, is_done: Mask) -> Column:
    """Return the next states of `table`, blanking `NA` or `None` found only where `is_done`."""
    column = table.get_column("next_state")
    for name in set(column.list_texts(np.flatnonzero(is_done)[:SAMPLE_SIZE])):
        if name.casefold() in MISSING_MARKERS and is_done[column.match_text(name)].all():
            names = ["" if other_name == name else other_name for other_name in column.names]
            return EncodedColumn(names, column.encoded.codes)
    return column


def _describe_table(table: Table) -> tuple[str, ...]:
    """Describe the inferred structure of `table`; empty for mdpl's standard titles."""
    clauses = table.describe_roles()
    if "done" in table:
        clauses.append("a row with `done` ends the episode")
    if len(table.directions) > 1:
        clauses.append("the cost is subtracted from the reward")
    return ("a table with a row per transition", *clauses) if clauses else ()


def _find_declarations(table: Table, blank_rows: Indices) -> Indices:
    """Return the subset of `blank_rows`, which have no next state, with TERMINAL_ACTION."""
    if "next_state" not in table:
        return blank_rows[:0]
    column = table.get_column("action").select_rows(blank_rows)
    is_keyword = np.array([name.casefold() == TERMINAL_ACTION for name in column.names], dtype=bool)
    return blank_rows.compress(is_keyword[column.encoded.codes])


def _reject_missing_next_states(table: Table, rows: TransitionList, indices: Indices) -> None:
    """Raise ModelError if any of the `rows` at `indices` is possible and is not `done`."""
    rows = rows.select_transitions(indices)
    if (is_missing := ~rows.is_done & (rows.reward != -np.inf) & (rows.probability != 0)).any():
        hint = f"delete the row, or declare a terminal state with the action `{TERMINAL_ACTION}`"
        raise table.sheet.create_error(indices[is_missing][0], "the next state is empty", hint)


def _apply_declarations(table: Table, rows: TransitionList, indices: Indices) -> TransitionList:
    """Move the `rows` at `indices` to `terminal_rewards`, as state values."""
    values: dict[tuple[int, int], float] = {}
    for row in indices.tolist():
        state, value = int(rows.state[row]), float(rows.reward[row])
        if values.setdefault((state, CHANCE_ACTION), value) != value and not np.isnan(value):
            message = (
                f"the terminal state `{rows.states[state]}` has two different values,"
                f" rewards {values[state, CHANCE_ACTION]:.12g} and {value:.12g}"
            )
            raise table.sheet.create_error(row, message)
    is_edge = ~create_index_mask(indices, len(table))
    is_exit = is_edge & np.isin(rows.state, rows.state[indices]) & (rows.probability != 0)
    hint = "a terminal state must have no outcomes"
    table.reject_rows(is_exit, "the transition leaves a terminal state", hint)
    return replace(rows.select_transitions(np.flatnonzero(is_edge)), terminal_rewards=values)


def _reject_merged_rewards(table: Table, is_continuation: Mask, has_reward: Mask) -> None:
    """Raise ModelError for a blank reward in an `is_continuation` row below `has_reward`."""
    is_blank = table.get_column("reward").match_text("") & table.get_column("cost").match_text("")
    table.reject_rows(
        is_blank & is_continuation & fill_down(has_reward, is_continuation),
        "the reward above applies either to only that outcome, or to every outcome of its action",
        "write 0 in this row, or repeat the reward",
    )


def _reject_zero_probability_rewards(transitions: TransitionList) -> None:
    """Raise ModelError if all rows of a state have probability 0 and equal nonzero rewards."""
    if transitions.probability.all():
        return
    rows = np.flatnonzero(~transitions.has_transitions[transitions.state])
    states, rewards = transitions.state[rows], transitions.reward[rows]
    last_rewards = np.zeros(len(transitions.states))
    last_rewards[states] = rewards
    is_uniform = ~np.isin(states, states[rewards != last_rewards[states]])
    if (rows := rows[is_uniform & (rewards != 0) & np.isfinite(rewards)]).size:
        name = transitions.states[transitions.state[rows[0]]]
        raise transitions.create_error(
            rows[0],
            f"state `{name}` has only probability 0, so its reward"
            f" {transitions.reward[rows[0]]:.12g} is ambiguous: unused, or a terminal value",
            f"write reward 0, or give the value in a row with the action `{TERMINAL_ACTION}`"
            " and no next state",
        )
