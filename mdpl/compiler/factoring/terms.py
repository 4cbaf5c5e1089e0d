"""The additive terms of expressions and rewards."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from mdpl.compiler import ir
from mdpl.compiler.traversal import (
    compute_structural_key,
)
from mdpl.support.source import Span


class Term(NamedTuple):
    coefficient: int  # 1 or -1
    expression: ir.Expression


def split_terms(expression: ir.Expression, coefficient: int = 1) -> list[Term]:
    """Flatten the sums, differences and negations of `expression` into signed terms."""
    match expression:
        case ir.Unary("-", operand):
            return split_terms(operand, -coefficient)
        case ir.ArithmeticChain(operands, operators) if operators[0] in ("+", "-"):
            signs = [coefficient if x == "+" else -coefficient for x in ["+", *operators]]
            return list(chain.from_iterable(map(split_terms, operands, signs, strict=True)))
    return [Term(coefficient, expression)]


def join_terms(terms: Iterable[Term], span: Span) -> ir.Expression:
    """Return the sum of `terms`. A single term is still converted to a number."""
    if not (terms := list(terms)):
        return ir.Literal(0, span)
    if len(terms) == 1 or terms[0].coefficient < 0:
        terms.insert(0, Term(1, ir.Literal(0, span)))
    operators = ["+" if term.coefficient > 0 else "-" for term in terms[1:]]
    return ir.ArithmeticChain([term.expression for term in terms], operators, span)


def extract_rewards(
    body: ir.Body, is_selected: Callable[[ir.Expression], bool]
) -> tuple[list[ir.Reward], ir.Body]:
    """Extract the reward terms that satisfy `is_selected` and are on every path of `body`.

    Return them as `reward` steps, and `body` without them.
    """
    extracted_rewards: list[ir.Reward] = []
    steps: list[ir.Step] = []
    for step in body.steps:
        if type(step) is not ir.Reward:
            steps.append(step)
            continue
        terms = split_terms(step.amount)
        if selected_terms := [term for term in terms if is_selected(term.expression)]:
            amount = join_terms(selected_terms, step.amount.span)
            extracted_rewards.append(replace(step, amount=amount))
            terms = [term for term in terms if term not in selected_terms]
            step = replace(step, amount=join_terms(terms, step.amount.span))
        steps += [step] if terms else []
    body = replace(body, steps=steps)
    outcomes = [outcome for nested, _ in body.iterate_bodies() for outcome in nested.outcomes]
    if not outcomes or (reward := outcomes[0].reward) is None:
        return extracted_rewards, body
    common_terms = []
    for term in split_terms(reward):
        if is_selected(term.expression) and (remainder := _remove_outcome_term(body, term)):
            common_terms.append(term)
            body = remainder
    if common_terms:
        extracted_rewards.append(ir.Reward(join_terms(common_terms, reward.span), reward.span))
    return extracted_rewards, body


def _remove_outcome_term(body: ir.Body, term: Term) -> ir.Body | None:
    """Remove `term` from the reward of every outcome of `body`; None if an outcome lacks it."""
    key, outcomes, cases = compute_structural_key(term), [], []
    for outcome in body.outcomes:
        terms = split_terms(outcome.reward) if outcome.reward else []
        if key not in (keys := list(map(compute_structural_key, terms))):
            return None
        del terms[keys.index(key)]
        span = (outcome.reward or outcome).span
        outcomes.append(replace(outcome, reward=join_terms(terms, span) if terms else None))
    for case in body.cases:
        if (case_body := _remove_outcome_term(case.body, term)) is None:
            return None
        cases.append(replace(case, body=case_body))
    return replace(body, outcomes=outcomes, cases=cases)
