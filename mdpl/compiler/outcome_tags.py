"""Rewrites states so that the reward of each outcome is the index of its written expressions.

Expanding the rewritten states then maps each transition to its source expressions.
"""

from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import NamedTuple

from mdpl.compiler import ir
from mdpl.compiler.expression_format import PRODUCT, SUM, format_expression
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.core.written_outcomes import OutcomeExpressions
from mdpl.linalg.arrays import Number

MAX_BRANCH_COMBINATIONS = 64  # the draws above an outcome with more have no readable product


class Branch(NamedTuple):
    """The condition and the probability expression of one possible value of a draw."""

    condition: ir.Expression  # holds if the draw has this value
    probability: ir.Expression


class PrecedingSteps(NamedTuple):
    """The rewards and draws above a body. A draw without explicit probabilities is None."""

    rewards: tuple[ir.Expression, ...] = ()
    draws: tuple[list[Branch] | None, ...] = ()


@dataclass
class OutcomeTagger:
    program: ir.Program
    expressions: list[OutcomeExpressions] = field(default_factory=list)  # by tag

    def tag_state(self, state: ir.State) -> ir.State:
        preceding_steps = PrecedingSteps(tuple(reward.amount for reward in state.rewards))
        return replace(
            state,
            steps=_remove_rewards(state.steps),
            actions=[
                replace(action, body=self._tag_body(action.body, preceding_steps))
                for action in state.actions
            ],
        )

    def _tag_body(self, body: ir.Body, preceding_steps: PrecedingSteps) -> ir.Body:
        rewards = [step.amount for step in body.rewards]
        preceding_steps = PrecedingSteps(
            (*preceding_steps.rewards, *rewards),
            (*preceding_steps.draws, *map(_list_branches, body.draws)),
        )
        outcomes = [replace(x, reward=self._create_tag(x, preceding_steps)) for x in body.outcomes]
        cases = [replace(x, body=self._tag_body(x.body, preceding_steps)) for x in body.cases]
        return ir.Body(_remove_rewards(body.steps), outcomes, cases)

    def _create_tag(self, outcome: ir.Outcome, preceding_steps: PrecedingSteps) -> ir.Expression:
        """Register the source expressions of `outcome`; return an expression for their index."""
        reward = self._format_reward([*preceding_steps.rewards, *filter(None, [outcome.reward])])
        draws, span = [draw for draw in preceding_steps.draws if draw], outcome.span
        are_explicit = len(draws) == len(preceding_steps.draws)
        if not are_explicit or prod(map(len, draws)) > MAX_BRANCH_COMBINATIONS:
            self.expressions.append(OutcomeExpressions(None, reward))
            return ir.Literal(len(self.expressions) - 1, span)
        cases: list[tuple[ir.Expression, ir.Expression]] = []
        for branches in product(*draws):
            conditions = [ir.Literal(True, span), *(branch.condition for branch in branches)]
            condition = ir.BooleanChain(conditions, ["and"] * len(branches), span)
            cases.append((condition, ir.Literal(len(self.expressions), span)))
            factors = [*(branch.probability for branch in branches), outcome.probability]
            probability = self._format_probability(list(filter(None, factors)))
            self.expressions.append(OutcomeExpressions(probability, reward))
        *conditional_cases, (_, default) = cases
        return ir.Conditional(conditional_cases, default, span) if conditional_cases else default

    def _format_probability(self, factors: list[ir.Expression]) -> str | None:
        if not collect_names(factors):
            return None
        precedence = SUM if len(factors) == 1 else PRODUCT
        return " × ".join(format_expression(x, self.program.source, precedence) for x in factors)

    def _format_reward(self, terms: list[ir.Expression]) -> Number | str:
        literals = [term.value for term in terms if isinstance(term, ir.Literal)]
        if len(literals) == len(terms):
            return sum(literals)
        signed_terms = map(_negate, terms) if self.program.reports_cost else terms
        texts = (format_expression(term, self.program.source) for term in signed_terms)
        return " + ".join(texts).replace("+ −", "− ")


def _remove_rewards(steps: list[ir.Step]) -> list[ir.Step]:
    return [step for step in steps if not isinstance(step, ir.Reward)]


def _list_branches(draw: ir.Draw) -> list[Branch] | None:
    span = draw.span
    variable = ir.Name(draw.name, span)
    match draw:
        case ir.DistributionDraw(distribution=ir.Call("bernoulli", [probability])):
            complement = ir.ArithmeticChain([ir.Literal(1, span), probability], ["-"], span)
            failure_condition = ir.Unary("not", variable, span)
            return [Branch(variable, probability), Branch(failure_condition, complement)]
        case ir.DistributionDraw(distribution=ir.TableLiteral(keys, probabilities)):
            return [
                Branch(ir.ComparisonChain([variable, key], ["=="], span), probability)
                for key, probability in zip(keys, probabilities, strict=True)
            ]
    return None


def _negate(term: ir.Expression) -> ir.Expression:
    match term:
        case ir.Unary("-", operand):
            return operand
        case ir.Literal(value):
            return ir.Literal(-value, term.span)
    return ir.Unary("-", term, term.span)
