"""Validates the options that `sheet` and `grade` share."""

import re
from collections.abc import Iterable

from mdpl.analysis.classroom.instances import Assignment
from mdpl.analysis.policies import PolicyLike, resolve_policy
from mdpl.api.arguments import resolve_objective, validate_integer
from mdpl.core import validators
from mdpl.core.exercises import QUESTION_KINDS, Question
from mdpl.core.model import Model
from mdpl.linalg.arrays import Number
from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

type QuestionsLike = str | Iterable[str]

SYNTAX_HINT = t"choose from v, q, policy, sweep:K and model, as in {Option('ask', 'v,sweep:2')}"


def parse_questions(ask: QuestionsLike) -> list[Question]:
    validators.validate_argument_type(ask, Iterable, "ask", 'a string such as "v,sweep:2"')
    text = ask if isinstance(ask, str) else ",".join(map(str, ask))
    question_texts = re.sub(r"\s*:\s*", ":", text.lower()).replace(",", " ").split()
    if not question_texts:
        raise OptionError(
            t"{Option('ask')} must list at least one question, got `{text[:60]}`", hint=SYNTAX_HINT
        )
    return list(dict.fromkeys(map(_parse_question, question_texts)))


def _parse_question(question_text: str) -> Question:
    if match := re.fullmatch("sweep:([0-9]{1,9})", question_text):
        if not 1 <= int(match[1]) <= limits.MAX_REQUESTED_SWEEP:
            raise OptionError(
                f"K in `sweep:K` must be from 1 to {limits.MAX_REQUESTED_SWEEP:,}, got {match[1]}"
            )
        return Question("sweep", int(match[1]))
    if question_text == "sweep" or question_text not in QUESTION_KINDS:
        raise OptionError(f"unknown question `{question_text}`", hint=SYNTAX_HINT)
    return Question(question_text)


def create_assignment(
    model: Model,
    policy: PolicyLike | None,
    states: str | None,
    gamma: Number | None,
    horizon: float | None,
    average: bool,
    seed: int | None,
) -> Assignment:
    """Return the validated Assignment for `model`. `seed` defaults to the seed of `model`."""
    validators.validate_model(model).reject_extensions("a problem sheet", "metric")
    if model.queries or policy is not None:
        objective = resolve_objective(model, gamma, horizon, average)
        if policy is not None:
            resolve_policy(model, policy, objective=objective)
    if states is not None:
        validators.validate_argument_type(states, str, "states", "a pattern")
        model.match_states(states)
    default_seed = model.random_constants.seed[0] if model.random_constants else 0
    return Assignment(
        model=model,
        seed=default_seed if seed is None else validate_integer("seed", seed, 0),
        policy=policy,
        states=states,
        gamma=gamma,
        horizon=horizon,
        average=average,
    )


def check_questions(assignment: Assignment, questions: Iterable[Question]) -> None:
    instance = assignment.default_instance
    for question in questions:
        instance.check_question(question)
        if question.kind != "model" and not instance.list_indices(question):
            raise OptionError(t"{Option('ask', str(question))} applies to none of the states")
