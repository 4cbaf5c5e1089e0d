"""Derives the next states of a log that has one row per visited state."""

import math
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from mdpl.formats.tabular.columns import MISSING_MARKERS, REWARD_MARKERS, is_word
from mdpl.formats.tabular.headers import find_header_row
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import NO_NAME, Table, encode_names, fill_down
from mdpl.formats.transition_list import NO_SUCCESSOR, TransitionList
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.support.errors import ModelError
from mdpl.support.messages import Option
from mdpl.support.pluralization import format_count


def link_steps(table: Table, steps: TransitionList) -> TransitionList:
    """Return `steps` with each next state set to the state of the episode's following row."""
    _, [episodes] = encode_names([table.get_column("episode")])
    episodes, times = fill_down(episodes, episodes == NO_NAME), _parse_times(table)
    is_episode_end = steps.is_done | table.parse_flags("truncated")
    # Without episodes, a decreasing step number begins a new one, unless the whole log is reversed.
    is_reversed, is_numbered = (np.diff(times) < 0).all(), table.get_column("step").is_numeric
    is_sortable = "episode" in table or is_reversed or not is_numbered
    order = _sort_steps(episodes, times) if is_sortable else np.arange(len(table))
    steps, episodes = steps.select_transitions(order), episodes[order]
    intervals = np.diff(times[order])
    is_new_episode = (episodes[1:] != episodes[:-1]) | (intervals <= 0)
    is_last = np.append(is_new_episode, True) | is_episode_end[order]
    _reject_missing_steps(table, order[1:][~is_last[:-1]], intervals[~is_last[:-1]])
    if np.isnan(times).all():
        _reject_resumed_episodes(table, episodes, np.flatnonzero(is_last & ~is_episode_end))
    steps = _align_rewards(table, steps, order, is_last)
    next_state = np.where(is_last, NO_SUCCESSOR, np.roll(steps.state, -1))
    is_unknown = is_last & ~steps.is_done
    clause = "each next state is the state of the following step"
    if is_unknown.any():
        clause += f", with none for {format_count(int(is_unknown.sum()), 'final row')}"
    linked_steps = replace(steps, next_state=next_state).add_description(clause)
    return linked_steps.select_transitions(np.flatnonzero(~is_unknown))


def reject_trajectory_rows(sheet: Sheet) -> None:
    """Raise ModelError if `sheet` has no known titles, and a name in three or more columns."""
    if find_header_row([sheet.first_row]) is not None:
        return
    samples = (set(column.sample) for column in sheet.columns if not column.is_boolean)
    for name, column_count in Counter(chain(*samples)).most_common():
        if column_count > 2 and is_word(name):
            raise ModelError(
                f"{sheet.name} has `{name}` in {column_count:,} columns, so a row may be a whole"
                " trajectory, and a log must have a row per step",
                hint=t"write the columns `episode,state` or, if a row is one step, number its"
                t" columns, as in {Option('columns', 'state=1,action=2,next_state=3')}",
            )


def _parse_times(table: Table) -> Vector:
    """Return the number or the ISO 8601 time of each step, or NaN if the file order applies."""
    if (column := table.get_column("step")).is_numeric:
        return table.parse_numbers("step", {"": math.nan}).clip(-1e300, 1e300)
    try:
        times = [datetime.fromisoformat(name) for name in column.names]
    except ValueError:
        return np.full(len(table), math.nan)
    timestamps = [time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times]
    # In microseconds, so that an interval of one second is not taken for one step.
    return np.multiply(timestamps, 1e6)[column.encoded.codes].astype(float)


def _align_rewards(
    table: Table, steps: TransitionList, rows: Indices, is_last: Mask
) -> TransitionList:
    """Move each reward to the previous step if no episode has a reward in its first row.

    `rows` has the table row of each of `steps`. Raise ModelError if the convention is ambiguous.
    """
    if not (has_reward := np.isfinite(steps.reward) & (steps.reward != 0)).any():
        return steps
    is_first = np.roll(is_last, 1)
    is_blank = np.isnan(table.parse_rewards(REWARD_MARKERS | {"": math.nan})[0][rows])
    if is_blank[is_first].all() and not is_blank[~is_first].any():
        rewards = np.where(is_last, 0, np.roll(steps.reward, -1))
        arrival_steps = replace(steps, reward=rewards)
        return arrival_steps.add_description("each reward is that of the previous step")
    is_missing = [str(name).casefold() in MISSING_MARKERS for name in steps.actions]
    has_no_action = np.array([*is_missing, True])[steps.action]  # CHANCE_ACTION indexes the last
    is_ambiguous = is_last & has_reward & has_no_action & ~steps.is_done
    if is_ambiguous.any() and "action" in table and not has_no_action[~is_last].any():
        raise steps.create_error(
            int(is_ambiguous.argmax()),
            "the row has a reward and no action: rewards either accrue on arrival,"
            " or this reward is the value of a terminal state",
            "leave the first reward of each episode blank, or mark this row in a column `done`",
        )
    return steps


def _sort_steps(episodes: Indices, times: Vector) -> Indices:
    """Return row indices sorted by `episodes` and `times`, or in file order on ties or NaN."""
    order = np.lexsort((times, episodes))
    is_key = ((np.diff(episodes[order]) != 0) | (np.diff(times[order]) > 0)).all()
    return order if is_key and not np.isnan(times).any() else np.arange(len(order))


def _reject_missing_steps(table: Table, rows: Indices, intervals: Vector) -> None:
    """Raise ModelError if most step `intervals` are 1 and any is larger.

    `rows` has the row index at the end of each interval.
    """
    if (is_gap := intervals > 1).any() and 2 * np.count_nonzero(intervals == 1) > len(intervals):
        index, [title] = int(is_gap.argmax()), table.get_titles("step")
        raise table.sheet.create_error(
            int(rows[index]),
            f"`{title}` increases by {intervals[index]:g}, so steps may be missing",
            t"begin a new episode at this row or, if it is the next step,"
            t" pass {Option('columns', f'ignore={title}')}",
        )


def _reject_resumed_episodes(table: Table, episodes: Indices, last_rows: Indices) -> None:
    """Raise ModelError if the episode of any row in `last_rows` continues in a later row."""
    final_rows = np.zeros(episodes.max() + 2, dtype=np.int64)
    np.maximum.at(final_rows, episodes, np.arange(len(episodes)))
    if (rows := last_rows[final_rows[episodes[last_rows]] > last_rows]).size:
        raise table.sheet.create_error(
            int(rows[0]),
            f"episode {table.list_names('episode')[rows[0]]} resumes after other episodes",
            "add a column `step`, or give each episode its own number and consecutive rows",
        )
