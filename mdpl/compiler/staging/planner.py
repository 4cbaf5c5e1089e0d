"""Plans a body as a tree of nodes that separates stage-invariant from stage-dependent terms.

The tree evaluates every branch that is possible at any stage, so a failure counts only if it has a
positive probability under an available action.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.columns import find_unique_rows
from mdpl.compiler.evaluation.errors import EvaluationError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.factoring.hoisting import Hoister
from mdpl.compiler.factoring.terms import Term, join_terms, split_terms
from mdpl.compiler.staging import nodes
from mdpl.compiler.staging.nodes import Bounds, Node
from mdpl.compiler.staging.rewriting import UnsupportedProgramError, inline_let, reads_stage
from mdpl.compiler.staging.tables import BodyPart, DrawTable, create_leaf
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.traversal import (
    collect_names,
    contains_draw,
    map_expressions,
)
from mdpl.linalg.arrays import Indices, compute_offsets, gather_segment_indices
from mdpl.support.source import NO_SPAN

MAX_PLANNED_ROWS = 20_000_000  # choices and branches, which a plan keeps in memory
MIN_MERGE_RATIO = 1.5  # rows per distinct row, below which gathering costs more than it saves
MIN_SPLIT_ROWS = 64  # a reward with fewer distinct rows is evaluated whole, as one table
SELECTOR_VARIABLE = "~selector"  # the variable of the draw that replaces outcomes or cases
KEY_VARIABLE = "~key"

type Factor = tuple[str, ir.Expression]  # an operand with its operator, * or /


class BodyPlanner:
    """Plans the bodies of `program`, in which `stage` is a variable that no batch binds."""

    def __init__(self, program: ir.Program, state_space: StateSpace, horizon: int) -> None:
        self.state_space, self.horizon = state_space, horizon
        self._constant_names = program.constants.keys()
        self._hoister, self._row_count = Hoister(program, prefix="~"), 0

    def reserve_rows(self, row_count: int) -> None:
        self._row_count += row_count
        if self._row_count > MAX_PLANNED_ROWS:
            raise UnsupportedProgramError

    def plan_body(self, batch: EvaluationBatch, body: ir.Body) -> Node:
        """Return the node of the reward plus the expected successor value of `body` in `batch`."""
        batch, terms, body = _bind_steps(batch, body)
        if not reads_stage(body):
            rewards = _create_rewards([x for x in terms if not reads_stage(x.expression)])
            terms = [term for term in terms if reads_stage(term.expression)]
            node = self._create_leaf(batch, body.prepend_steps(*rewards))
        else:
            batch, hoisted_terms, body = self._hoist_invariants(batch, body)
            merged_batch, rows = _merge_rows(batch, body)
            terms += hoisted_terms
            node = _take(self._plan_branches(merged_batch, body), rows)
        return nodes.Sum(self.plan_reward(batch, terms), node) if terms else node

    def plan_reward(self, batch: EvaluationBatch, terms: Sequence[Term]) -> Node:
        """Return the node of the sum of `terms`, split into factors with fewer distinct rows."""
        body = ir.Body(_create_rewards(terms))
        if not reads_stage(body) or _merge_rows(batch, body)[0].size < MIN_SPLIT_ROWS:
            return self._create_leaf(batch, body)
        static_terms = [term for term in terms if not reads_stage(term.expression)]
        parts = [self._plan_product(batch, term) for term in terms if term not in static_terms]
        if static_terms:
            parts.append(self.plan_reward(batch, static_terms))
        return reduce(nodes.Sum, parts)

    def plan_condition(self, batch: EvaluationBatch, condition: ir.Expression) -> Node:
        """Return the node that is 0 where `condition` is true, and −inf where it is false."""
        case = ir.Case(condition, ir.Body(), condition.span)
        batch, _, body = self._hoist_invariants(batch, ir.Body(cases=[case]))
        batch, rows = _merge_rows(batch, body)
        part = BodyPart(batch, ir.Body(), body.cases[0].condition)
        return _take(create_leaf(self.state_space, [part], self.horizon), rows)

    def _plan_product(self, batch: EvaluationBatch, term: Term) -> Node:
        factors = _split_factors(term.expression)
        left_factors = [
            factor for factor in factors if not batch.get_varying_columns(collect_names(factor))
        ]
        if not reads_stage(left_factors) or len(left_factors) == len(factors):
            left_factors = [factor for factor in factors if not reads_stage(factor)]
            if not batch.get_varying_columns(collect_names(left_factors)):
                return self._plan_table(batch, term)
        right = _join_factors([factor for factor in factors if factor not in left_factors])
        return nodes.Product(
            self._plan_table(batch, Term(term.coefficient, _join_factors(left_factors))),
            self.plan_reward(batch, split_terms(right)),
        )

    def _plan_table(self, batch: EvaluationBatch, term: Term) -> Node:
        """Return the leaf of `term`, with a row per distinct value of its invariant operands."""
        target = ir.Target("", [join_terms([term], term.expression.span)], NO_SPAN)
        body = ir.Body(outcomes=[ir.Outcome(None, target, None, NO_SPAN)])
        if reads_stage(body):  # as an argument, unlike a reward, the term is hoisted unsplit
            batch, _, body = self._hoist_invariants(batch, body)
        [amount] = body.outcomes[0].target.arguments
        body = ir.Body([ir.Reward(amount, amount.span)])
        if not (operand := self._find_single_operand(amount)):
            return self._create_leaf(batch, body)
        batch, rows = _merge_rows(batch, body)

        def substitute_operand(node: ir.Expression) -> ir.Expression:
            return (
                ir.Name(KEY_VARIABLE, node.span)
                if node is operand
                else map_expressions(node, substitute_operand)
            )

        part = BodyPart(
            batch,
            map_expressions(body, substitute_operand),
            key=ir.Let(KEY_VARIABLE, operand, NO_SPAN),
        )
        return _take(create_leaf(self.state_space, [part], self.horizon), rows)

    def _find_single_operand(self, node: ir.Expression) -> ir.Expression | None:
        """Return the innermost sum, such as `i - stage`, through which `node` reads variables."""
        if isinstance(node, ir.Call | ir.ArithmeticChain):
            operands = node.arguments if isinstance(node, ir.Call) else node.operands
            operands = [x for x in operands if not collect_names(x) <= self._constant_names]
            if len(operands) == 1:
                return self._find_single_operand(operands[0])
        return node if len(split_terms(node)) > 1 and reads_stage(node) else None

    def _plan_branches(self, batch: EvaluationBatch, body: ir.Body) -> Node:
        """Plan `body`, which reads `stage` and has no steps before its first draw."""
        if body.cases and not (body.steps or reads_stage([x.condition for x in body.cases])):
            with suppress(EvaluationError):  # in rows that may never be reached
                return self._plan_cases(batch, body.cases)
        elif body.steps or body.cases or body.outcomes[0].probability or body.outcomes[1:]:
            if node := self._plan_draw(batch, body if body.steps else _rewrite_as_draw(body)):
                return node
        elif reward := body.outcomes[0].reward:
            outcome = replace(body.outcomes[0], reward=None)
            return self.plan_body(batch, ir.Body([ir.Reward(reward, reward.span)], [outcome]))
        return self._create_leaf(batch, body)

    def _plan_cases(self, batch: EvaluationBatch, cases: Sequence[ir.Case]) -> Node:
        """Plan `cases`, whose conditions do not read `stage`."""
        scope, selections = Scope(batch), list[tuple[Indices, ir.Body]]()
        for case in [*cases, ir.Case(None, ir.Body.create_invalid(NO_SPAN), NO_SPAN)]:
            is_true = scope.mask
            if scope and case.condition:
                is_true = scope.evaluate_boolean(case.condition)
            if matched_scope := scope.filter_rows(is_true):
                selections.append((matched_scope.get_active_rows(), case.body))
            scope = scope.filter_rows(~is_true)
        children = [self.plan_body(batch.take(rows), body) for rows, body in selections]
        if len(children) == 1:
            return children[0]
        concatenation = nodes.Concatenation(children, [len(rows) for rows, _ in selections])
        order = np.argsort(np.concatenate([rows for rows, _ in selections]), kind="stable")
        return nodes.Take(concatenation, order)

    def _plan_draw(self, batch: EvaluationBatch, body: ir.Body) -> Node | None:
        """Plan `body`, which starts with a draw; return None if full expansion is cheaper."""
        draw, continuation = body.steps[0], body.skip_steps(1)
        assert isinstance(draw, ir.Draw)
        representatives, keys = _find_distinct_rows(batch, draw)
        is_last = not contains_draw(continuation)
        if is_last and reads_stage(draw) and MIN_MERGE_RATIO * len(representatives) > batch.size:
            return None
        try:
            table = DrawTable(batch.take(representatives), draw, self.horizon)
        except UnsupportedProgramError:
            return None
        support_sizes = np.bincount(table.rows)
        self.reserve_rows(int(support_sizes[keys].sum()))
        entries = gather_segment_indices(compute_offsets(support_sizes), keys)
        columns = np.argsort(table.rows, kind="stable")[entries]
        branches = batch.take(np.arange(batch.size).repeat(support_sizes[keys]))
        branches.variables[draw.name] = table.values.take(columns)
        child = self.plan_body(branches, continuation)
        offsets = compute_offsets(support_sizes[keys])
        node = nodes.Mixture(table, offsets, columns, child, table.is_static)
        if not table.omitted_magnitude:
            return node
        zero, magnitude = np.zeros(1), np.array([table.omitted_magnitude])
        truncation = nodes.Constant(zero, magnitude, Bounds.from_rewards(zero, magnitude))
        return nodes.Sum(truncation, node)

    def _hoist_invariants(
        self, batch: EvaluationBatch, body: ir.Body
    ) -> tuple[EvaluationBatch, list[Term], ir.Body]:
        """Bind the subexpressions of `body` that read neither `stage` nor a draw, as `_bind_steps`.

        For the hoister, `stage` is one more draw.
        """
        stage_draw = ir.DomainDraw(ir.STAGE, ir.Literal(0, NO_SPAN), None, None, NO_SPAN)
        body = self._hoister.hoist_body(replace(body, steps=[*body.steps, stage_draw]))
        steps = [x for x in body.steps if not (isinstance(x, ir.Draw) and x.name == ir.STAGE)]
        return _bind_steps(batch, replace(body, steps=steps))

    def _create_leaf(self, batch: EvaluationBatch, body: ir.Body) -> Node:
        batch, rows = _merge_rows(batch, body)
        return _take(create_leaf(self.state_space, [BodyPart(batch, body)], self.horizon), rows)


def _bind_steps(
    batch: EvaluationBatch, body: ir.Body
) -> tuple[EvaluationBatch, list[Term], ir.Body]:
    """Return `batch` with the `let`s before the first draw, the rewards there, and the rest.

    A `let` that reads `stage` is inlined instead.
    """
    batch, terms = replace(batch, variables=dict(batch.variables)), list[Term]()
    while body.steps and not isinstance(step := body.steps[0], ir.Draw):
        body = body.skip_steps(1)
        if isinstance(step, ir.Reward):
            terms += split_terms(step.amount)
        elif reads_stage(step):
            body = inline_let(step, body)
        else:
            Scope(batch).bind_let(step)
    return batch, terms, body


def _find_distinct_rows(batch: EvaluationBatch, node: object) -> tuple[Indices, Indices]:
    return find_unique_rows(batch.get_varying_columns(collect_names(node)), batch.size)


def _merge_rows(batch: EvaluationBatch, body: ir.Body) -> tuple[EvaluationBatch, Indices | None]:
    """Return the rows of `batch` that differ in `body`, and the index of each row among them."""
    representatives, rows = _find_distinct_rows(batch, body)
    if MIN_MERGE_RATIO * len(representatives) > batch.size:
        return batch, None
    return batch.take(representatives), rows if len(representatives) > 1 else None


def _take(node: Node, rows: Indices | None) -> Node:
    return node if rows is None else nodes.Take(node, rows)


def _create_rewards(terms: Sequence[Term]) -> list[ir.Step]:
    if not terms:
        return []
    span = terms[0].expression.span
    return [ir.Reward(join_terms(terms, span), span)]


def _split_factors(expression: ir.Expression) -> list[Factor]:
    if isinstance(expression, ir.ArithmeticChain) and set(expression.operators) <= {"*", "/"}:
        return list(zip(["*", *expression.operators], expression.operands, strict=True))
    return [("*", expression)]


def _join_factors(factors: Sequence[Factor]) -> ir.Expression:
    operators, operands = [x for x, _ in factors], [x for _, x in factors]
    if operators == ["*"]:
        return operands[0]
    span = operands[0].span
    return ir.ArithmeticChain([ir.Literal(1, span), *operands], operators, span)


def _rewrite_as_draw(body: ir.Body) -> ir.Body:
    """Return `body`, which has no steps, as a draw of the index of its case or outcome."""
    span = (body.cases or body.outcomes)[0].span
    indices: list[ir.Expression] = [
        ir.Literal(index, span) for index in range(len(body.cases or body.outcomes))
    ]
    draw: ir.Draw
    if body.cases:
        conditions = [case.condition or ir.Literal(True, span) for case in body.cases]
        branches = list(zip(conditions, indices, strict=True))
        index = ir.Conditional(branches, ir.InvalidExpression(span), span)
        draw = ir.DomainDraw(SELECTOR_VARIABLE, ir.ListLiteral([index], span), None, None, span)
        bodies = [case.body for case in body.cases]
    else:
        probabilities = [outcome.probability or ir.Literal(1, span) for outcome in body.outcomes]
        draw = ir.DistributionDraw(
            SELECTOR_VARIABLE, ir.TableLiteral(indices, probabilities, span), span
        )
        bodies = [ir.Body([], [replace(outcome, probability=None)]) for outcome in body.outcomes]
    cases = [
        ir.Case(
            ir.ComparisonChain([ir.Name(SELECTOR_VARIABLE, span), index], ["=="], span),
            case_body,
            span,
        )
        for index, case_body in zip(indices, bodies, strict=True)
    ]
    return ir.Body([draw], [], cases)
