"""Prepares frames for a problem sheet, which shows the inputs of each step and no results."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdpl.core.frame_pair import FramePair
from mdpl.core.results import Frame


def mark_as_input(frame_pair: FramePair) -> FramePair:
    return frame_pair._replace(frame=replace(frame_pair.frame, is_given=True))


def find_missing_predecessors(steps: Sequence[float], first_step: int = 0) -> list[float]:
    """Return the absent steps, from `first_step` on, that directly precede one of `steps`."""
    return [step - 1 for step in steps if first_step < step < math.inf and step - 1 not in steps]


def undo_updates(frame_pairs: Sequence[FramePair]) -> list[FramePair]:
    """Restore, in each of `frame_pairs`, the table that preceded the frame's update.

    An entry whose value results from an earlier update in `frame_pairs` is set to NaN.
    """
    updated_values: dict[tuple[int, int | None], float] = {}  # by state and choice
    worksheet = []
    for frame_pair in frame_pairs:
        if update := frame_pair.frame.update:
            worksheet.append(
                frame_pair._replace(frame=_undo_update(frame_pair.frame, updated_values))
            )
            table = frame_pair.frame.values if update.choice is None else frame_pair.frame.q
            entry = update.state if update.choice is None else update.choice
            updated_values[update.state, update.choice] = table[entry]
        else:
            worksheet.append(frame_pair)
    return worksheet


def _undo_update(frame: Frame, updated_values: dict[tuple[int, int | None], float]) -> Frame:
    update, values, q = frame.update, frame.values.copy(), frame.q.copy()
    assert update
    if update.choice is None:
        values[update.state] = update.old_value
    elif update.is_double:  # the frame holds the mean of two tables
        q[update.choice] -= (update.new_value - update.old_value) / 2
    else:
        q[update.choice] = update.old_value
    for (state, choice), result in updated_values.items():
        table, entry = (values, state) if choice is None else (q, choice)
        if np.isclose(table[entry], result, rtol=1e-12, atol=0):
            table[entry] = np.nan
    next_choices = frame.model.tensors.get_choices(update.next_state)
    next_q = tuple(
        math.nan if np.isnan(q[choice]) else value
        for choice, value in zip(next_choices, update.next_action_values, strict=False)
    )
    return replace(
        frame,
        # Only the table is kept: what is computed from it would reveal the update.
        values=values if update.choice is None else np.nan * values,
        q=np.nan * q if update.choice is None else q,
        greedy=np.zeros_like(frame.greedy),
        update=replace(update, next_action_values=next_q),
        is_given=True,
    )
