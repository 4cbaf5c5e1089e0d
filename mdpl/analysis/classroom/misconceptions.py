"""Recomputes the answers to a question under each of MISCONCEPTIONS."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpl.analysis.classroom.instances import Instance
from mdpl.analysis.policies import resolve_policy
from mdpl.core.exercises import Question
from mdpl.core.transforms import induce_markov_chain
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import MdplError


class Misconception(NamedTuple):
    name: str
    explanation: str
    # Yields the answers with the error in every backup, or only in the last one.
    compute_answers: Callable[[Instance, Question], Iterator[Numbers]]


def compute_incorrect_answers(
    instance: Instance, question: Question
) -> Iterator[tuple[Misconception, Numbers]]:
    for misconception in () if instance.objective.is_average else MISCONCEPTIONS:
        with suppress(MdplError):  # the erroneous problem has no solution
            for answers in misconception.compute_answers(instance, question):
                yield misconception, answers


def _omit_discount(instance: Instance, question: Question) -> Iterator[Numbers]:
    if instance.objective.gamma != 1:
        yield _recompute_last_backup(instance, question, gamma=1.0)
        objective = replace(instance.objective, gamma=Fraction(1))
        yield _compute_answers(instance.replace_objective(objective), question)


def _omit_reward(instance: Instance, question: Question) -> Iterator[Numbers]:
    answers = _recompute_last_backup(instance, question, has_reward=False)
    yield answers
    yield np.zeros(len(answers))


def _sweep_in_place(instance: Instance, question: Question) -> Iterator[Numbers]:
    if question.kind == "sweep":
        if instance.policy is not None:
            chain = induce_markov_chain(instance.model.tensors, _resolve_policy(instance))
            instance = replace(instance, model=replace(instance.model, tensors=chain), policy=None)
        yield instance.compute_sweeps([question.sweep], "gauss-seidel")[0].frame.values


def _maximize_over_actions(instance: Instance, question: Question) -> Iterator[Numbers]:
    if instance.policy is not None:
        if question.kind != "q":
            yield _recompute_last_backup(instance, question, uses_policy=False)
        yield _compute_answers(replace(instance, policy=None), question)


def _miscount_sweeps(instance: Instance, question: Question) -> Iterator[Numbers]:
    for offset in -1, 1:
        if question.kind == "sweep":
            yield _compute_answers(instance, Question("sweep", question.sweep + offset))
        elif (horizon := instance.objective.horizon) and horizon + offset:
            objective = replace(instance.objective, horizon=horizon + offset)
            yield _compute_answers(instance.replace_objective(objective), question)


MISCONCEPTIONS = (
    Misconception("discount omitted", "the next value is not multiplied by γ", _omit_discount),
    Misconception("reward omitted", "the immediate reward is not added", _omit_reward),
    Misconception(
        "in-place sweeps",
        "a sweep reads its own new values, instead of those of the previous sweep",
        _sweep_in_place,
    ),
    Misconception(
        "max for the policy's mean",
        "the best action is taken, instead of the mean over the policy's actions",
        _maximize_over_actions,
    ),
    Misconception("off by one sweep", "one sweep too many or too few is done", _miscount_sweeps),
)


def _compute_answers(instance: Instance, question: Question) -> Numbers:
    return question.select_values(instance.compute_valuation(question))


def _resolve_policy(instance: Instance) -> Numbers:
    assert instance.policy is not None
    return resolve_policy(instance.model, instance.policy, objective=instance.objective)


def _recompute_last_backup(
    instance: Instance,
    question: Question,
    *,
    gamma: float | None = None,
    has_reward: bool = True,
    uses_policy: bool = True,
) -> Numbers:
    """Return the answers to `question` from one modified backup of the correct successor values.

    `gamma`, `has_reward` and `uses_policy` select the modification.
    """
    mdp, direction = instance.model.tensors, instance.model.direction
    if question.kind == "sweep":
        successor_valuation = instance.compute_valuation(Question("sweep", question.sweep - 1))
    else:
        successor_valuation = (
            instance.compute_result(1) if instance.objective.horizon else instance.result
        )
    discount = float(instance.objective.gamma) if gamma is None else gamma
    q = mdp.compute_action_values(direction.apply(successor_valuation.values), discount)
    q = q if has_reward else q - mdp.choice_rewards
    if question.kind == "q":
        return direction.apply(q)
    if uses_policy and instance.policy is not None:
        policy = _resolve_policy(instance)
        return direction.apply(mdp.sum_by_state(policy * np.where(policy > 0, q, 0)))
    return direction.apply(mdp.max_by_state(q))
