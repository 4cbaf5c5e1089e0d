"""Builds the report of `analyze`: state distributions, return moments and quantiles."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mdpl.core.chain_analysis import CONFIDENCE, Analysis, Estimate, ReturnRisk
from mdpl.linalg.arrays import Indices, Vector
from mdpl.reports.document import (
    FULL_OUTPUT_HINT,
    Block,
    Cell,
    Column,
    Heading,
    Report,
    ReportOptions,
    Table,
    mask_cells,
)
from mdpl.reports.numbers import (
    encode_json_number,
    encode_json_numbers,
    format_bound,
    format_number,
)
from mdpl.reports.records import CHUNK_SIZE, match_states
from mdpl.reports.results import build_objective_fields
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import MAX_STATES, TRUNCATED_STATE_COUNT

MAX_TRACE_STATES = 6  # columns of the trace, when no pattern is given
MAX_TRACE_ROWS = 25  # with `ReportOptions.should_truncate`


def build_analysis_report(analysis: Analysis, states: str | None = None) -> Report:
    model, state_indices = analysis.model, match_states(analysis.model, states)

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if model.annotations.title:
            yield Heading(model.annotations.title)
        yield format_subject(analysis)
        yield from _build_state_blocks(analysis, state_indices, options.apply_pattern(states))
        if len(analysis.transient) > 1:
            yield from _build_trace_blocks(analysis, states, options)
        yield "\n".join(_format_summary(analysis, options))
        if analysis.risk and analysis.risk.quantiles:
            yield from _build_risk_blocks(analysis.risk, options)

    def build_table(options: ReportOptions) -> Table:
        columns = _get_state_columns(analysis)
        columns |= {f"step_{step}": row for step, row in enumerate(analysis.transient)}
        chunks: Iterator[list[Column]] = (
            [model.states.take(chunk), *(column[chunk] for column in columns.values())]
            for chunk in _split_states(state_indices)
        )
        return Table(["state", *columns], chunks, options.digits)

    def build_record(options: ReportOptions) -> dict[str, object]:
        risk, digits = analysis.risk, options.digits
        return {
            **build_objective_fields(analysis.objective),
            "states": _iterate_state_records(analysis, state_indices, digits),
            "transient": (
                encode_json_numbers(row[state_indices], digits) for row in analysis.transient
            ),
            "terminal_probabilities": analysis.terminal_probabilities,
            "expected_length": encode_json_number(analysis.expected_length),
            "return_mean": encode_json_number(analysis.return_mean),
            "return_std": encode_json_number(analysis.return_std),
            "quantiles": _iterate_level_records(risk.quantiles if risk else {}),
            "cvar": _iterate_level_records(risk.cvar if risk else {}),
            "return_method": risk and risk.method,
            "episodes": risk and risk.episode_count,
            "error_bounds": {
                name: encode_json_number(x) for name, x in analysis.error_bounds.items()
            },
        }

    return Report(build_blocks, build_table, build_record)


def format_subject(analysis: Analysis) -> str:
    caption = analysis.caption if analysis.model.decision_mask.any() else "Markov chain"
    return f"{caption}, {analysis.objective}"


def format_return_name(analysis: Analysis) -> str:
    terms = TERMINOLOGY[analysis.model.direction]
    return f"average {terms.reward_name}" if analysis.objective.is_average else terms.return_name


def select_trace(
    analysis: Analysis, pattern: str | None, max_count: int | None
) -> tuple[dict[str, Vector], Indices]:
    """Return the transient probabilities of states matching `pattern`, and the omitted states.

    Only the `max_count` states with the highest peak probability in `analysis` are included.
    """
    states = match_states(analysis.model, pattern)
    peak_probabilities = analysis.transient.max(axis=0)[states]
    ranked_states = states[np.argsort(-peak_probabilities, kind="stable")]
    if not pattern:
        ranked_states = ranked_states[: np.count_nonzero(peak_probabilities)]
    displayed_states = np.sort(ranked_states[:max_count])
    names = analysis.model.states.take(displayed_states)
    trace = dict(zip(names, analysis.transient[:, displayed_states].T, strict=True))
    return trace, ranked_states[len(displayed_states) :]


def _get_state_columns(analysis: Analysis) -> dict[str, Vector]:
    columns = {"stationary": analysis.stationary, "occupancy": analysis.occupancy}
    return {
        **{name: column for name, column in columns.items() if column is not None},
        "terminal_probability": analysis.absorption,
    }


def _build_state_blocks(
    analysis: Analysis, states: Indices, options: ReportOptions
) -> Iterator[Block]:
    displayed_states = states
    if options.should_truncate and len(states) > MAX_STATES:
        weights = analysis.occupancy if analysis.stationary is None else analysis.stationary
        order = np.lexsort((-analysis.occupancy[states], -weights[states]))
        displayed_states = np.sort(states[order[:TRUNCATED_STATE_COUNT]])
    numeric_columns = {
        name: x[displayed_states] for name, x in _get_state_columns(analysis).items()
    }
    digits = options.resolve_digits(*numeric_columns.values())
    absorption = numeric_columns.pop("terminal_probability")
    columns: dict[str, Column] = {
        "state": analysis.model.states.take(displayed_states),
        **numeric_columns,
    }
    if (terminal_mask := analysis.model.tensors.terminal_mask).any():
        columns["terminal probability"] = mask_cells(terminal_mask[displayed_states], absorption)
    yield Table.from_columns(columns, digits)
    if len(displayed_states) < len(states):
        selection_text = f"The {len(displayed_states)} most visited of {len(states):,} states"
        yield f"{selection_text}; {FULL_OUTPUT_HINT}."


def _build_trace_blocks(
    analysis: Analysis, pattern: str | None, options: ReportOptions
) -> Iterator[Block]:
    trace, omitted_states = select_trace(analysis, pattern, None if pattern else MAX_TRACE_STATES)
    if len(omitted_states):
        trace[f"{len(omitted_states):,} more"] = analysis.transient[:, omitted_states].sum(axis=1)
    last_step = len(analysis.transient) - 1
    stride = math.ceil(last_step / MAX_TRACE_ROWS) if options.should_truncate else 1
    steps = [*range(0, last_step, stride), last_step]
    columns = [column[steps] for column in trace.values()]
    yield "Distribution after each step:"
    yield Table(["step", *trace], [[steps, *columns]], options.resolve_digits(*columns))


def _format_summary(analysis: Analysis, options: ReportOptions) -> Iterator[str]:
    return_name, error_bounds = format_return_name(analysis), analysis.error_bounds
    rows = (
        ("Expected episode length", analysis.expected_length, "expected_length"),
        (f"Mean {return_name}", analysis.return_mean, "return_mean"),
        (f"Standard deviation of the {return_name}", analysis.return_std, "return_std"),
    )
    for label, value, key in rows:
        if value is not None:
            digits = options.resolve_digits(np.array([value]), noise_level=error_bounds[key])
            yield f"{label}: {format_number(value, digits)}"
    yield f"Error bound: {format_bound(max(error_bounds.values()))}"


def _build_risk_blocks(risk: ReturnRisk, options: ReportOptions) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    for level, quantile in risk.quantiles.items():
        rows.append([f"{100 * level:g}%"])
        for value, error in (quantile, risk.cvar[level]):
            rows[-1] += [value, f"± {format_bound(error)}"]
    values = np.array([value for value, _ in (*risk.quantiles.values(), *risk.cvar.values())])
    headers = ["level", "quantile", "", "CVaR", ""]
    yield Table.from_rows(headers, rows, options.resolve_digits(values))
    method_text = "enumeration of the returns"
    if risk.episode_count:
        confidence_text = f"errors hold with {CONFIDENCE:.0%} confidence"
        method_text = f"{risk.episode_count:,} sampled episodes; {confidence_text}"
    yield f"CVaR is the mean over that fraction of worst episodes.\nMethod: {method_text}"


def _iterate_level_records(estimates: Mapping[float, Estimate]) -> Iterator[dict[str, object]]:
    for level, (value, error) in estimates.items():
        yield {"level": level, "value": value, "error": encode_json_number(error)}


def _iterate_state_records(
    analysis: Analysis, states: Indices, digits: int | None
) -> Iterator[dict[str, object]]:
    columns = _get_state_columns(analysis)
    for chunk in _split_states(states):
        encoded_columns = (
            encode_json_numbers(column[chunk], digits) for column in columns.values()
        )
        for row in zip(analysis.model.states.take(chunk), *encoded_columns, strict=True):
            yield dict(zip(("name", *columns), row, strict=True))


def _split_states(states: Indices) -> list[Indices]:
    return np.array_split(states, len(states) // CHUNK_SIZE + 1)
