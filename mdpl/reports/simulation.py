"""Builds the report of `simulate`: sampled steps and return statistics."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate

import numpy as np

from mdpl.core.episodes import EPISODES_FORMAT_VERSION, Simulation, Transition
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import Block, Cell, Column, Heading, Report, ReportOptions, Table
from mdpl.reports.numbers import (
    encode_json_number,
    encode_json_numbers,
    format_number,
    format_optional_number,
)
from mdpl.reports.results import build_objective_fields
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support.pluralization import format_count

TRUNCATED_EPISODE_COUNT = 5  # with `ReportOptions.should_truncate`
TRUNCATED_STEP_COUNT = 12
MAX_EPISODES, MAX_STEPS = 20, 200  # a simulation within both limits is never truncated


def build_simulation_report(simulation: Simulation) -> Report:
    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if simulation.model.annotations.title:
            yield Heading(simulation.model.annotations.title)
        episode_count_text = format_count(len(simulation), "episode")
        yield (
            f"{simulation.caption}, {simulation.objective}:"
            f" {episode_count_text}, seed {simulation.seed}"
        )
        digits = options.resolve_digits(simulation.returns)
        if options.should_truncate:
            yield from _build_truncated_blocks(simulation, digits)
        else:
            yield build_table(ReportOptions(digits))
        yield "\n".join(_format_summary(simulation, options))

    def build_table(options: ReportOptions) -> Table:
        return Table(_build_headers(simulation), _iterate_step_chunks(simulation, options.digits))

    def build_record(options: ReportOptions) -> dict[str, object]:
        interval = simulation.interval
        return {
            "format": "mdpl-episodes",
            "version": EPISODES_FORMAT_VERSION,
            **build_objective_fields(simulation.objective),
            "seed": simulation.seed,
            "mean_return": encode_json_number(simulation.mean),
            "confidence_interval": interval and list(map(encode_json_number, interval)),
            "exact_value": encode_json_number(simulation.exact_value),
            "episodes": _iterate_episode_records(simulation, options.digits),
        }

    return Report(build_blocks, build_table, build_record)


def _get_reward_name(simulation: Simulation) -> str:
    return TERMINOLOGY[simulation.model.direction].reward_name


def _build_headers(simulation: Simulation) -> list[str]:
    reward_name = _get_reward_name(simulation)
    return ["episode", "step", "state", "action", reward_name, "next_state", "return"]


def _iterate_step_chunks(simulation: Simulation, digits: int | None) -> Iterator[list[Column]]:
    """Yield table chunks with a row per step of `simulation`, with returns rounded to `digits`."""
    episode_ends, step_offset = np.cumsum(simulation.lengths), 0
    returns = simulation.returns if digits is None else simulation.returns.round(digits)
    for steps in simulation.sample_steps():
        episode_indices = np.searchsorted(
            episode_ends, step_offset + np.arange(len(steps.time_steps)), side="right"
        )
        step_offset += len(steps.time_steps)
        if transitions := steps.to_transitions(simulation.model.direction):
            states, actions, rewards, next_states = zip(*transitions, strict=True)
            number_columns = [episode_indices + 1, steps.time_steps + 1]
            yield [
                *number_columns,
                states,
                actions,
                np.array(rewards),
                next_states,
                returns[episode_indices],
            ]


def _build_truncated_blocks(simulation: Simulation, digits: int) -> Iterator[Block]:
    """Yield the step table of `simulation`, truncated above `MAX_EPISODES` or `MAX_STEPS`."""
    is_complete = len(simulation) <= MAX_EPISODES and simulation.lengths.sum() <= MAX_STEPS
    lengths = simulation.lengths[: None if is_complete else TRUNCATED_EPISODE_COUNT].tolist()
    max_steps = MAX_STEPS if is_complete else TRUNCATED_STEP_COUNT
    time_steps = [
        [*range(min(length, max_steps) - 1), length - 1] if length else [] for length in lengths
    ]
    offsets = list(accumulate(lengths, initial=0))
    step_indices = [
        offsets[episode_index] + time_step
        for episode_index, steps in enumerate(time_steps)
        for time_step in steps
    ]
    transitions = _select_transitions(simulation, np.array(step_indices, dtype=int))
    headers = [name.replace("_", " ") for name in (*_build_headers(simulation), "")]
    returns = [format_number(value, digits) for value in simulation.returns[: len(lengths)]]
    return_width = max(map(len, ["return", *returns]))
    rows: list[list[Cell]] = []
    for episode_index, steps in enumerate(time_steps):
        episode_rows: list[list[Cell]] = [
            [None, time_step + 1, *next(transitions)] for time_step in steps
        ] or [[]]
        if len(steps) < lengths[episode_index]:
            episode_rows.insert(-1, [None, None, "…"])
        episode_rows = [row + [None] * (len(headers) - len(row)) for row in episode_rows]
        episode_rows[0][0] = episode_index + 1
        episode_rows[-1][-2] = returns[episode_index].rjust(return_width)
        episode_rows[-1][-1] = "truncated" if simulation.truncated[episode_index] else None
        rows += episode_rows
    yield Table.from_rows(headers, rows)
    if not is_complete:
        yield "Output is truncated; --format csv gives every step of every episode."


def _select_transitions(simulation: Simulation, step_indices: Indices) -> Iterator[Transition]:
    """Yield the transitions at the global `step_indices`, without decoding the others."""
    for steps in simulation.sample_steps():
        chunk_indices = step_indices[(step_indices >= 0) & (step_indices < len(steps.time_steps))]
        yield from steps.take(chunk_indices).to_transitions(simulation.model.direction)
        step_indices = step_indices - len(steps.time_steps)


def _iterate_episode_records(
    simulation: Simulation, digits: int | None
) -> Iterator[dict[str, object]]:
    @cache
    def build_step_record(step: Transition) -> dict[str, object]:
        return {
            "state": step.state,
            "action": step.action,
            _get_reward_name(simulation): step.reward,
            "next_state": step.next_state,
        }

    returns = encode_json_numbers(simulation.returns, digits)
    episodes = simulation.iterate_episodes(simulation.model.direction)
    for episode_return, is_truncated, steps in zip(
        returns, simulation.truncated.tolist(), episodes, strict=True
    ):
        yield {
            "return": episode_return,
            "cut": is_truncated,
            "steps": list(map(build_step_record, steps)),
        }


def _format_summary(simulation: Simulation, options: ReportOptions) -> Iterator[str]:
    exact_value, interval = simulation.exact_value, simulation.interval
    numbers = np.array([simulation.mean, exact_value or 0, *(interval or ())])
    digits = options.resolve_digits(numbers)
    return_name = TERMINOLOGY[simulation.model.direction].return_name
    if simulation.objective.is_average:
        return_name = f"{_get_reward_name(simulation)} per step"
    lower_text, upper_text = (format_number(bound, digits) for bound in interval or (0, 0))
    interval_text = f" (95% confidence interval {lower_text} to {upper_text})" if interval else ""
    yield f"Mean {return_name}: {format_number(simulation.mean, digits)}{interval_text}"
    yield f"Exact value: {format_optional_number(exact_value, digits)}"
    truncated_count = simulation.truncated.sum()
    suffix = f", {truncated_count:,} truncated" if truncated_count else ""
    yield f"Mean length: {simulation.lengths.mean():,.1f} steps{suffix}"
