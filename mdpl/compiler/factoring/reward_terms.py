"""Rewrites rewards as sums of small terms, each of which can be hoisted above a draw by itself.

In `10 * (sold_a + sold_b)`, `sold_a` would stay live until `sold_b` is drawn.
"""

from collections.abc import Iterator
from dataclasses import replace

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.evaluator import evaluate_constant
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.factoring.terms import Term, join_terms, split_terms
from mdpl.compiler.traversal import (
    collect_names,
    count_reads,
)


def expand_reward_terms(context: CompilationContext, body: ir.Body) -> ir.Body:
    """Return `body` with its unconditional rewards split into terms that read different draws.

    Rational constants are distributed over sums, and a `let` that is read only there is inlined.
    """
    if len(body.draws) < 2:
        return body
    splitter = _RewardSplitter(context, body)
    steps = [
        replace(x, amount=splitter.split_reward(x.amount)) if type(x) is ir.Reward else x
        for x in body.steps
    ]
    outcomes = [
        replace(x, reward=splitter.split_reward(x.reward)) if x.reward and not x.probability else x
        for x in body.outcomes
    ]
    steps = [step for step in steps if step not in splitter.inlined_lets]
    return replace(body, steps=steps, outcomes=outcomes)


class _RewardSplitter:
    def __init__(self, context: CompilationContext, body: ir.Body) -> None:
        self._context = context
        read_counts = count_reads(body)
        self._lets = {
            x.name: x for x in body.steps if type(x) is ir.Let and read_counts[x.name] == 1
        }
        self._last_draws: dict[str, int] = {}  # per variable, the last draw step that it reads
        for index, step in enumerate(body.steps, start=1):
            if isinstance(step, ir.Let):
                self._last_draws[step.name] = self._find_last_draw(step)
            elif isinstance(step, ir.Draw):
                self._last_draws[step.name] = index
        self.inlined_lets: set[ir.Step] = set()

    def split_reward(self, reward: ir.Expression) -> ir.Expression:
        terms = list(self._generate_terms(reward, 1))
        return reward if terms == split_terms(reward) else join_terms(terms, reward.span)

    def _find_last_draw(self, node: object) -> int:
        return max((self._last_draws.get(name, 0) for name in collect_names(node)), default=0)

    def _generate_terms(self, expression: ir.Expression, sign: int) -> Iterator[Term]:
        for coefficient, node in split_terms(expression, sign):
            if isinstance(node, ir.Name) and (let := self._lets.get(node.name)):
                self.inlined_lets.add(let)
                yield from self._generate_terms(let.value, coefficient)
            elif isinstance(node, ir.ArithmeticChain):
                yield from (Term(coefficient, x) for x in self._distribute_constants(node))
            else:
                yield Term(coefficient, node)

    def _distribute_constants(self, node: ir.ArithmeticChain) -> Iterator[ir.Expression]:
        """Yield products whose sum is `node`, one for each draw that its terms read last."""
        if (index := _find_scaled_operand(self._context, node)) is None:
            yield node
            return
        terms = list(self._generate_terms(node.operands[index], 1))
        draw_indices = [self._find_last_draw(term.expression) for term in terms]
        first_draw = min(filter(None, draw_indices), default=0)
        groups: dict[int, list[Term]] = {}
        for draw, term in zip(draw_indices, terms, strict=True):
            groups.setdefault(draw or first_draw, []).append(term)
        if len(groups) == 1 and terms == split_terms(node.operands[index]):
            yield node
            return
        for group in groups.values():
            operands = list(node.operands)
            operands[index] = join_terms(group, operands[index].span)
            yield replace(node, operands=operands)


def _find_scaled_operand(context: CompilationContext, node: ir.ArithmeticChain) -> int | None:
    """Return the index of the operand that `node` multiplies by rational constants, or None."""
    if not set(node.operators) <= {"*", "/"}:
        return None
    values = [evaluate_constant(context, operand) for operand in node.operands]
    match [i for i, x in enumerate(values) if not isinstance(x, Scalar) or x.approximation]:
        case [index] if index == 0 or node.operators[index - 1] == "*":
            return index
    return None
