"""Scores one student's answers to one question, and explains the incorrect ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpl.analysis.classroom.instances import Instance
from mdpl.analysis.classroom.misconceptions import Misconception, compute_incorrect_answers
from mdpl.analysis.classroom.precision import Precision, parse_numbers
from mdpl.core.exercises import Question
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import MAX_LISTED_ITEMS, format_list

MAX_QUOTED_LENGTH = 40

type Responses = Mapping[int, Sequence[str]]  # the distinct answers, by state or choice


class QuestionScore(NamedTuple):
    score: int
    max_score: int
    feedback: Sequence[str] = ()
    misconceptions: Sequence[str] = ()


def score_question(
    instance: Instance, question: Question, responses: Responses, precision: Precision
) -> QuestionScore:
    """Score `question`: one point per index whose `responses` are all correct."""
    indices, model = instance.list_indices(question), instance.model
    responses = {index: responses[index] for index in indices if responses.get(index)}
    misconceptions: list[Misconception] = []
    if question.kind == "policy":
        errors = _find_policy_errors(instance, responses)
    else:
        expected = question.select_values(instance.compute_valuation(question))
        magnitudes = np.abs(expected[indices])
        precision = replace(precision, scale=magnitudes[np.isfinite(magnitudes)].max(initial=0))
        errors = _find_value_errors(expected, responses, precision)
        if errors:
            misconceptions = _identify_misconceptions(
                instance, question, expected, responses, precision
            )
    feedback = []
    if misconceptions:
        causes = ", or if ".join(item.explanation for item in misconceptions)
        feedback.append(f"{question}: these values result if {causes}")
    feedback += [f"{question.format_label(model, i)} {error}" for i, error in errors.items()]
    if (omitted_count := len(errors) - MAX_LISTED_ITEMS) > 0:
        feedback[-omitted_count:] = [f"{question} has {omitted_count:,} more incorrect answers"]
    if missing_labels := [question.format_label(model, i) for i in indices if i not in responses]:
        subject = format_list(missing_labels, "") if responses else question
        feedback.append(f"no answer for {subject}")
    names = [item.name for item in misconceptions]
    return QuestionScore(len(responses) - len(errors), len(indices), feedback, names)


def _find_policy_errors(instance: Instance, responses: Responses) -> dict[int, str]:
    errors, result = {}, instance.result
    for state, texts in responses.items():
        choices = [item for text in texts for item in instance.matcher.find_choices(state, text)]
        if not all(choice is not None and result.greedy[choice] for choice in choices):
            expected_text = " or ".join(result.greedy_actions(instance.model.states[state]))
            cause = ", which is not an action of that state" if None in choices else ""
            errors[state] = f"is {expected_text}, not {_format_excerpt(texts)}{cause}"
    return errors


def _find_value_errors(
    expected: Numbers, responses: Responses, precision: Precision
) -> dict[int, str]:
    errors = {}
    for index, texts in responses.items():
        value = float(expected[index])
        if incorrect_texts := [text for text in texts if not precision.is_match(text, value)]:
            cause = ""
            if not parse_numbers(incorrect_texts[0]):
                cause = ", which is not a number"
            elif precision.is_coarse_match(incorrect_texts[0], value):
                cause = ", which has too few digits"
            expected_text = "undefined" if math.isnan(value) else f"{round(value, 12):z.8g}"
            errors[index] = f"is {expected_text}, not {_format_excerpt(incorrect_texts)}{cause}"
    return errors


def _identify_misconceptions(
    instance: Instance,
    question: Question,
    expected: Numbers,
    responses: Responses,
    precision: Precision,
) -> list[Misconception]:
    """Return the misconceptions that reproduce most `responses`.

    A misconception must match more than half of `responses`, and more than `expected` matches.
    """

    def count_matches(values: Numbers) -> int:
        return sum(precision.is_match(texts[0], float(values[i])) for i, texts in responses.items())

    match_counts: dict[Misconception, int] = {}
    for misconception, values in compute_incorrect_answers(instance, question):
        match_counts[misconception] = max(count_matches(values), match_counts.get(misconception, 0))
    best_count = max(match_counts.values(), default=0)
    if best_count <= max(count_matches(expected), len(responses) / 2):
        return []
    return [misconception for misconception, count in match_counts.items() if count == best_count]


def _format_excerpt(texts: Sequence[str]) -> str:
    text = " and ".join(texts)
    return text if len(text) <= MAX_QUOTED_LENGTH else f"{text[:MAX_QUOTED_LENGTH]}…"
