"""Builds the report of `steps`: one table or JSON record per frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mdpl.core.results import Frame
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import Block, Report, ReportOptions, Table
from mdpl.reports.numbers import encode_json_number
from mdpl.reports.records import build_action_table, iterate_state_records, match_states
from mdpl.reports.results import build_objective_fields
from mdpl.reports.step_tables import StepTables
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option


def build_steps_report(
    frames: Sequence[Frame],
    *,
    title: str,
    method: str,
    states: str | None,
    digits: int | None,
    blank: bool,
    arithmetic: Callable[[int], list[str]] | None,
) -> Report:
    model, objective = frames[0].model, frames[0].objective
    state_indices = match_states(model, states)

    def apply_default_digits(options: ReportOptions) -> ReportOptions:
        return replace(options, digits=digits) if options.digits is None else options

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        options = apply_default_digits(options)
        tables = StepTables(frames, states, blank, options.apply_pattern(states))
        return tables.build_blocks(title, arithmetic)

    def build_table(options: ReportOptions) -> Table:
        _reject_blank_option(blank)
        options = apply_default_digits(options)
        tables = [build_action_table(frame, state_indices, options.digits) for frame in frames]
        chunks = (
            [[_encode_step(frame)] * len(chunk[0]), [frame.caption] * len(chunk[0]), *chunk]
            for frame, table in zip(frames, tables, strict=True)
            for chunk in table.chunks
        )
        return Table(["step", "caption", *tables[0].headers], chunks, options.digits)

    def build_record(options: ReportOptions) -> dict[str, object]:
        _reject_blank_option(blank)
        options = apply_default_digits(options)
        return {
            **build_objective_fields(objective, model.arithmetic.is_exact),
            "method": method,
            "frames": [
                _build_frame_record(frame, state_indices, options.digits) for frame in frames
            ],
        }

    return Report(build_blocks, build_table, build_record)


def _reject_blank_option(is_blank: bool) -> None:
    if is_blank:
        raise OptionError(
            t"JSON and CSV output cannot be blank, but {Option('blank', True)} is set",
            hint=t"use {Option('format', 'markdown')}, or write the output to a .pdf file",
        )


def _encode_step(frame: Frame) -> int | str:
    return "inf" if frame.step == np.inf else int(frame.step)


def _build_frame_record(frame: Frame, states: Indices, digits: int | None) -> dict[str, object]:
    model = frame.model
    record: dict[str, object] = {"step": _encode_step(frame), "caption": frame.caption}
    if frame.path:
        record["path"] = model.states.take(np.array(frame.path))
    if update := frame.update:
        numeric_fields = {
            "reward": update.reward,
            "old": update.old_value,
            "target": update.target,
            "step_size": update.step_size,
            "new": update.new_value,
        }
        next_choices = {"next_action": update.next_choice, "greedy_action": update.greedy_choice}
        record["update"] = {
            "state": model.states[update.state],
            "action": model.get_action_name(update.taken_choice),
            "next_state": model.states[update.next_state],
            **{name: encode_json_number(value) for name, value in numeric_fields.items()},
            **{
                name: model.get_action_name(choice)
                for name, choice in next_choices.items()
                if choice is not None
            },
        }
    return {**record, "states": iterate_state_records(frame, states, digits)}
