"""Builds the report of `solve` and `evaluate`: values, policy and error bound."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mdpl.core.objective import Objective
from mdpl.core.results import Evaluation, Result, Valuation
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import Block, Heading, Report, ReportOptions, Table
from mdpl.reports.numbers import (
    AutoDigits,
    choose_digits,
    encode_json_number,
    estimate_noise_level,
    format_bound,
    format_fraction,
    format_optional_number,
)
from mdpl.reports.records import build_action_table, iterate_state_records, match_states
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import build_value_blocks, choose_value_digits
from mdpl.support.pluralization import format_count
lazy from mdpl.reports.answers import build_answer_fields, format_result
lazy from mdpl.reports.metrics import build_metric_blocks, build_metric_fields
lazy from mdpl.reports.policy_comparison import PolicyComparison
lazy from mdpl.reports.stages import build_stage_blocks, build_stage_table

MAX_QUERY_STATES = 400_000  # in JSON; more would take hundreds of megabytes to deliver one number
TRUNCATED_STATES_NOTE = "`states` has only the initial states; --states '*' gives them all"


def build_valuation_report(valuation: Valuation, states: str | None = None) -> Report:
    """Report a `valuation` that has no error bound, such as one frame of a trace."""
    state_indices = match_states(valuation.model, states)
    return Report(
        lambda options: [
            *_build_heading(valuation),
            *build_value_blocks(valuation, states, options),
        ],
        lambda options: build_action_table(valuation, state_indices, options.digits),
        lambda options: {"states": iterate_state_records(valuation, state_indices, options.digits)},
    )


def build_result_report(result: Result, states: str | None = None) -> Report:
    state_indices = match_states(result.model, states)

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        options = options.apply_pattern(states)
        yield from _build_heading(result)
        if result.stages:
            yield from build_stage_blocks(result, state_indices, options)
        else:
            yield from build_value_blocks(result, states, options)
        if comparison := _get_comparison(result):
            yield from comparison.build_blocks(state_indices, options)
        if result.metrics:
            yield from build_metric_blocks(result, options)
        yield "\n".join(_format_summary(result, options))

    def build_table(options: ReportOptions) -> Table:
        if result.stages:
            return build_stage_table(result, state_indices, options.digits)
        return build_action_table(result, state_indices, options.digits)

    build_record = partial(_build_result_record, result, states, state_indices)
    return Report(build_blocks, build_table, build_record)


def _build_result_record(
    result: Result, pattern: str | None, states: Indices, options: ReportOptions
) -> dict[str, object]:
    record: dict[str, object] = {}
    if result.answer:
        record = {**build_answer_fields(result.answer), "state_count": len(result.model.states)}
    record |= {
        **build_objective_fields(result.objective, result.model.arithmetic.is_exact),
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": encode_json_number(result.error_bound),
        "start_value": encode_json_number(result.start_value),
        **build_metric_fields(result),
    }
    listed_states = states
    if result.answer and pattern is None and len(states) > MAX_QUERY_STATES:
        listed_states = np.flatnonzero(result.model.initial_distribution)[:MAX_QUERY_STATES]
        record["note"] = TRUNCATED_STATES_NOTE
    record["states"] = iterate_state_records(result, listed_states, options.digits)
    if result.stages:
        record["stages"] = [
            {"stage": stage_index, "states": iterate_state_records(stage, states, options.digits)}
            for stage_index, stage in enumerate(result.stages)
        ]
    if comparison := _get_comparison(result):
        record["comparison"] = comparison.build_record(states, options)
    return record


def build_objective_fields(objective: Objective, is_exact: bool = False) -> dict[str, object]:
    gamma = objective.gamma
    json_gamma = int(gamma) if gamma.denominator == 1 else float(gamma)
    return {
        "criterion": objective.criterion,
        "gamma": format_fraction(gamma) if is_exact else json_gamma,
        "horizon": objective.horizon,
    }


def _get_comparison(result: Result) -> PolicyComparison | None:
    return PolicyComparison.from_evaluation(result) if isinstance(result, Evaluation) else None


def _build_heading(valuation: Valuation) -> Iterator[Block]:
    if valuation.model.annotations.title:
        yield Heading(valuation.model.annotations.title)
    yield f"{valuation.caption}, {valuation.objective}"


def _choose_start_digits(result: Result, options: ReportOptions) -> int:
    """Return the decimal count for the start value of `result`, at least that of the values."""
    digits = choose_value_digits(result, options)
    if not isinstance(digits, AutoDigits) or (start_value := result.start_value) is None:
        return digits
    # The start value is a mean, in which values of opposite signs can cancel.
    start_state_values = result.values[result.model.initial_distribution > 0].astype(float)
    noise_level = max(
        digits.noise_level, estimate_noise_level(start_state_values.min(), start_state_values.max())
    )
    start_digits = choose_digits(np.array([start_value]), noise_level=noise_level)
    if start_digits >= digits:
        return start_digits
    return AutoDigits(digits, noise_level, digits.is_scientific)


def _format_summary(result: Result, options: ReportOptions) -> Iterator[str]:
    if result.answer and result.answer.result is not None:
        yield f"Result: {format_result(result.answer, options.digits)}"
    elif result.model.start_probabilities is not None and not result.answer:
        value_name = TERMINOLOGY[result.model.direction].value_name
        digits = _choose_start_digits(result, options)
        yield f"Start {value_name}: {format_optional_number(result.start_value, digits)}"
    if result.stage is not None and not result.stages:
        decision_count_text = format_count(result.stage, "decision")
        yield f"Stage: after {decision_count_text}; --stage all shows every stage"
    yield f"Method: {result.method}, {format_count(result.iterations, 'iteration')}"
    is_exact = result.model.arithmetic.is_exact and result.error_bound == 0
    yield f"Error bound: {'0 (exact)' if is_exact else format_bound(result.error_bound)}"
