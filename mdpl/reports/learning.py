"""Builds the report of `learn`: learned values, learning curves and a method comparison."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from mdpl.core.learned import Learned, compute_bin_means
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import Block, Column, Heading, Report, ReportOptions, Table
from mdpl.reports.learning_labels import (
    format_entry,
    format_experiment,
    format_settings,
    list_varied_settings,
    repeat_settings,
)
from mdpl.reports.learning_tables import build_comparison_table, build_learned_blocks, get_reference
from mdpl.reports.numbers import (
    encode_json_number,
    encode_json_numbers,
    format_optional_number,
)
from mdpl.reports.records import iterate_state_records, match_states
from mdpl.reports.results import build_objective_fields
from mdpl.reports.terminology import TERMINOLOGY

MAX_CHECKPOINTS = 10
MAX_DETAILED_ENTRIES = 4  # above this count, truncated output has only the summary


def build_learning_report(
    learning: Learned, states: str | None = None, curves: bool = False
) -> Report:
    """Build the report of `learning` for the states that match the pattern `states`.

    With `curves`, the tables have a row per episode.
    """
    state_indices = match_states(learning.model, states)
    is_detailed = len(learning) <= MAX_DETAILED_ENTRIES

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if verdicts := format_verdicts(learning):
            yield "\n".join(verdicts)
        if learning.model.annotations.title:
            yield Heading(learning.model.annotations.title)
        if is_detailed or curves or states or not options.should_truncate:
            yield from _build_entry_blocks(learning, states, curves, options)
        else:
            yield format_experiment(learning)
        if learning.greedy_curve and is_detailed:
            yield _build_greedy_table(learning, options)
        if learning.other_methods:
            yield _build_method_table(learning, options)
        yield "\n".join(_format_summary(learning, options))

    def build_table(options: ReportOptions) -> Table:
        if curves:
            return _build_curve_table(learning, options)
        return build_comparison_table(learning, state_indices, options)

    def build_record(options: ReportOptions) -> dict[str, object]:
        optimality_flags = [entry.is_optimal for entry in learning if entry.is_optimal is not None]
        return {
            "is_optimal": all(optimality_flags) if optimality_flags else None,
            **build_objective_fields(learning.objective),
            "methods": [
                _build_method_record(entry, state_indices, options.digits) for entry in learning
            ],
        }

    return Report(build_blocks, build_table, build_record)


def _build_entry_blocks(
    learning: Learned, states: str | None, has_curves: bool, options: ReportOptions
) -> Iterator[Block]:
    for entry in learning:
        yield f"{entry.caption}, {entry.objective}: {format_settings(entry)}"
        if not has_curves:
            yield from build_learned_blocks(entry, states, options)
    if learning.has_run_instances and not has_curves:
        yield "Each run has its own random constants. The tables are those of run 1."
    yield _build_progress_table(learning, options, is_per_episode=has_curves)


def format_verdicts(learning: Learned) -> list[str]:
    """Return a message for each entry of `learning` that has a suboptimal greedy policy."""
    suboptimal_entries = [entry for entry in learning if entry.is_optimal is False]
    if len(suboptimal_entries) > MAX_DETAILED_ENTRIES:
        count_text = f"{len(suboptimal_entries):,} of the {len(learning):,}"
        return [f"The greedy policy is not optimal in at least one run of {count_text} entries."]
    verdicts = []
    for entry in suboptimal_entries:
        assert entry.suboptimal_runs is not None
        run_count_text = f" in {entry.suboptimal_runs.sum():,} of {entry.run_count:,} runs"
        suffix = run_count_text if entry.run_count > 1 else ""
        verdicts.append(f"The greedy policy of {_format_subject(entry)} is not optimal{suffix}.")
    return verdicts


def _get_return_name(entry: Learned) -> str:
    terms = TERMINOLOGY[entry.model.direction]
    return terms.reward_name if entry.objective.is_average else terms.return_name


def _get_quantity_name(entry: Learned) -> str:
    value_name = TERMINOLOGY[entry.model.direction].value_name
    has_start = entry.model.start_probabilities is not None
    return f"start {value_name}" if has_start else f"{value_name}, over all starting states"


def _format_name(entry: Learned, learning: Learned) -> str:
    return format_entry(entry, learning.methods, name=entry.method)


def _format_column_prefix(entry: Learned, learning: Learned) -> str:
    return f"{_format_name(entry, learning)}: " if learning.other_methods else ""


def _format_subject(entry: Learned) -> str:
    """Return the method name of `entry`, followed by any varied settings."""
    settings = format_entry(entry, [entry], name=entry.method)
    return settings if settings == entry.method else f"{entry.method} with {settings}"


def _build_method_record(entry: Learned, states: Indices, digits: int | None) -> dict[str, object]:
    reference, suboptimal_runs = get_reference(entry), entry.suboptimal_runs
    state_records = zip(
        iterate_state_records(entry, states, digits),
        encode_json_numbers(reference.values[states], digits),
        encode_json_numbers(entry.greedy_values[states], digits),
        strict=True,
    )
    record: dict[str, object] = {
        "method": entry.method,
        "is_optimal": entry.is_optimal,
        "suboptimal_runs": None if suboptimal_runs is None else int(suboptimal_runs.sum()),
        **entry.settings,
        "greedy_start_value": encode_json_number(entry.greedy_start_value),
        "true_start_value": encode_json_number(reference.start_value),
        "states": (
            {**state_record, "true_value": true_value, "greedy_value": greedy_value}
            for state_record, true_value, greedy_value in state_records
        ),
        "returns": encode_json_numbers(entry.returns, digits),
        "rms_error": encode_json_numbers(entry.rms_error, digits),
        "steps": encode_json_numbers(entry.steps, digits),
        "optimal_action": encode_json_numbers(entry.optimal_action, digits),
    }
    if curve := entry.greedy_curve:
        record["evaluation_steps"] = curve.x.astype(int).tolist()
        record["greedy_start_values"] = encode_json_numbers(curve.mean, digits)
    return record


def _build_curve_table(learning: Learned, options: ReportOptions) -> Table:
    return_name, episode_count = _get_return_name(learning), len(learning.returns)
    setting_names = list_varied_settings(learning)
    chunks: Iterator[list[Column]] = (
        [
            [entry.method] * episode_count,
            np.arange(1, episode_count + 1),
            *entry.curves["episode", "return"][1:],
            *entry.curves["episode", "rms-error"][1:],
            *(entry.steps, entry.optimal_action),
            *repeat_settings(entry, setting_names, episode_count),
        ]
        for entry in learning
    )
    headers = ["method", "episode", return_name, f"{return_name}_margin"]
    headers += ["rms_error", "rms_error_margin", "steps", "optimal_action", *setting_names]
    return Table(headers, chunks, options.digits)


def _build_progress_table(learning: Learned, options: ReportOptions, is_per_episode: bool) -> Table:
    """Tabulate the mean return and RMS error per episode if `is_per_episode`, else per bin."""
    episode_count = len(learning.returns)
    bin_edges = (
        np.arange(episode_count + 1) if is_per_episode else _compute_checkpoints(episode_count)
    )
    bin_labels = [
        f"{start + 1:,} to {stop:,}" if stop > start + 1 else f"{stop:,}"
        for start, stop in pairwise(bin_edges.tolist())
    ]
    columns = {}
    for entry in learning:
        prefix = _format_column_prefix(entry, learning)
        means = compute_bin_means(entry.returns, bin_edges)
        columns[f"{prefix}mean {_get_return_name(entry)}"] = means
        if entry.reference_solution is not None:
            columns[f"{prefix}RMS error"] = entry.rms_error[bin_edges[1:] - 1]
    digits = options.resolve_digits(*columns.values())
    return Table.from_columns({"episodes": bin_labels, **columns}, digits)


def _build_greedy_table(learning: Learned, options: ReportOptions) -> Table:
    """Tabulate the greedy curves of `learning`; in truncated output, at a few of their steps."""
    curves = {entry: curve for entry in learning if (curve := entry.greedy_curve)}
    steps = min((curve.x for curve in curves.values()), key=len)
    row_indices = (
        _compute_checkpoints(len(steps) - 1) if options.should_truncate else np.arange(len(steps))
    )
    columns = {
        f"{_format_column_prefix(entry, learning)}greedy policy's true value": curve.mean[
            row_indices
        ]
        for entry, curve in curves.items()
    }
    digits = options.resolve_digits(*columns.values())
    step_labels = [f"{step:,.0f}" for step in steps[row_indices]]
    return Table.from_columns({"time step": step_labels, **columns}, digits)


def _compute_checkpoints(episode_count: int) -> Indices:
    """Return bin edges: 0, the last terms of the series 1, 2, 5, 10, ..., and `episode_count`."""
    if episode_count <= MAX_CHECKPOINTS:
        return np.arange(episode_count + 1)
    candidates = [digit * 10**power for power in range(12) for digit in (1, 2, 5)]
    checkpoints = [candidate for candidate in candidates if candidate < episode_count]
    return np.array([0, *checkpoints[-MAX_CHECKPOINTS + 3 :], episode_count])


def _build_method_table(learning: Learned, options: ReportOptions) -> Table:
    columns: dict[str, Column] = {
        "method": [_format_name(entry, learning) for entry in learning],
        f"mean {_get_return_name(learning)} while learning": [
            entry.returns.mean() for entry in learning
        ],
        "RMS error": [entry.rms_error[-1] for entry in learning],
        "greedy policy's true value": np.array([entry.greedy_return for entry in learning], float),
    }
    return Table.from_columns(columns, _choose_summary_digits(learning, options))


def _format_summary(learning: Learned, options: ReportOptions) -> Iterator[str]:
    digits, model = _choose_summary_digits(learning, options), learning.model
    value_name, quantity_name = (
        TERMINOLOGY[model.direction].value_name,
        _get_quantity_name(learning),
    )
    format_value = partial(format_optional_number, digits=digits)
    if not learning.other_methods:
        if learning.reference_solution is not None:
            yield f"RMS error: {format_value(learning.rms_error[-1])}"
        yield f"Greedy policy's true {quantity_name}: {format_value(learning.greedy_return)}"
    true_values = {}
    for entry in learning:
        if (reference := entry.reference_solution) and entry.is_prediction:
            suffix = (
                f" with ε = {entry.settings['epsilon']}" if "epsilon" in entry.varied_names else ""
            )
            true_values[f"Followed policy's true {quantity_name}{suffix}"] = entry.reference_return
        elif reference:
            true_values[f"Optimal {quantity_name}"] = entry.optimal_return
            if reference.subject == "policy":
                true_values[f"{reference.caption}'s {quantity_name}"] = entry.reference_return
    yield from (f"{name}: {format_value(value)}" for name, value in true_values.items())
    for entry in learning:
        finite_returns = entry.greedy_returns[np.isfinite(entry.greedy_returns)]
        if 0 < len(finite_returns) < entry.run_count:
            yield (
                f"The greedy policy of {_format_subject(entry)} may never terminate in"
                f" {entry.run_count - len(finite_returns):,} of {entry.run_count:,} runs; in the"
                f" other runs its mean {value_name} is {format_value(finite_returns.mean())}."
            )


def _choose_summary_digits(learning: Learned, options: ReportOptions) -> int:
    rows = [
        (entry.rms_error[-1], entry.returns.mean(), entry.greedy_return, entry.reference_return)
        for entry in learning
    ]
    return options.resolve_digits(np.array(rows, dtype=float).ravel())
