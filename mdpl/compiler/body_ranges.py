"""Interval analysis of an action or a `start` block: bounds its rewards and successors."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mdpl.compiler import ir
from mdpl.compiler.discrete_distributions import INFINITE_DISTRIBUTIONS, bound_count
from mdpl.compiler.growth import create_count_growth
from mdpl.compiler.ranges import (
    POLYNOMIAL_PERIOD,
    Range,
    RangeAnalyzer,
    create_range,
    find_period,
    join_ranges,
)
from mdpl.support.source import Span

MAX_ANALYSIS_COUNT = 400  # of one subdivision
MAX_SPLIT_VALUE = 2**24  # an infinite interval is not split above this

type Box = Mapping[str, tuple[float, float]]  # intervals that restrict integer variables, by name


class Block(NamedTuple):
    """A `body` and the `declarations` of the variables in its scope."""

    declarations: list[ir.Parameter | ir.Let]
    body: ir.Body

    @classmethod
    def from_action(cls, state: ir.State, action: ir.Action, *rewards: ir.Reward) -> Block:
        """Return `rewards` and the body of `action`, under the conditions that enable it."""
        body = action.body.prepend_steps(*rewards)
        is_nonterminal = state.terminal and ir.Unary("not", state.terminal, state.span)
        for condition in filter(None, [action.condition, is_nonterminal, state.condition]):
            body = ir.Body(cases=[ir.Case(condition, body, action.span)])
        return cls([*state.parameters, *state.lets, *action.parameters], body)


@dataclass(eq=False)
class BodyAnalysis:
    """The options of one interval analysis of a `Block`, and the ranges that `run` computes."""

    analyzer: RangeAnalyzer
    box: Box = field(default_factory=dict)
    draw_span: Span | None = None  # of the draw whose value is marked as varying
    min_drawn_value: int = 0  # of that draw
    log_probability: float = math.inf  # each draw ignores a tail of e^-`log_probability`
    includes_all_rewards: bool = False  # otherwise only those that depend on that draw
    tracks_growth: bool = False

    rewards: list[Range] = field(default_factory=list)
    targets: list[tuple[str, list[Range]]] = field(default_factory=list)
    successor_ranges: list[Range] = field(default_factory=list)  # inputs of the successor
    count_draws: list[tuple[str, list[Range]]] = field(
        default_factory=list
    )  # (distribution, arguments)
    integer_ranges: dict[str, Range] = field(
        default_factory=dict
    )  # the variables that a box can split

    @property
    def max_reward(self) -> float:
        return sum(reward.magnitude for reward in self.rewards)

    @property
    def successor_period(self) -> float:
        """The period of the successors in the drawn value: 1 if constant, and inf if unknown."""
        return find_period(self.successor_ranges)

    def run(self, block: Block) -> BodyAnalysis:
        variables: dict[str, Range] = {}
        if all(self._declare_variable(item, variables) for item in block.declarations):
            self._visit_body(block.body, variables, [])
        return self

    def _declare_variable(
        self, declaration: ir.Parameter | ir.Let | ir.Draw, variables: dict[str, Range]
    ) -> bool:
        """Add `declaration` to `variables`. Return False if `box` excludes all of its values."""
        bound_expression, name = self.analyzer.bound_expression, declaration.name
        if isinstance(declaration, ir.Let):
            variables[name] = bound_expression(declaration.value, variables)
            return True
        if not isinstance(declaration, ir.Parameter):
            value = self._bound_draw(declaration, variables)
        elif declaration.length is None:
            value = bound_expression(declaration.domain, variables).item
        else:
            length = bound_expression(declaration.length, variables).high
            value = bound_expression(declaration.domain, variables)._replace(length=length)
        if value.is_integer and not value.depth:
            low, high = self.box.get(name, (value.low, value.high))
            value = value._replace(low=max(low, value.low), high=min(high, value.high))
            if name in self.box and value.high < math.inf:
                value = value._replace(count_growth=None)
            self.integer_ranges[name] = join_ranges([self.integer_ranges.get(name, value), value])
        variables[name] = value
        return value.low <= value.high

    def _visit_body(
        self, body: ir.Body, variables: dict[str, Range], path_ranges: list[Range]
    ) -> None:
        """Analyze `body`. The conditions and probabilities in `path_ranges` guard `body`."""
        bound_expression = self.analyzer.bound_expression

        def add_reward(expression: ir.Expression) -> None:
            reward = bound_expression(expression, variables)
            if self.includes_all_rewards or any(x.is_varying for x in (reward, *path_ranges)):
                self.rewards.append(reward)

        for step in body.steps:
            if isinstance(step, ir.Reward):
                add_reward(step.amount)
            elif not self._declare_variable(step, variables):
                return
        branches = [(case.condition, case.body) for case in body.cases]
        bodies, conditions = self.analyzer.select_branches(branches, variables)
        probabilities = [
            bound_expression(x.probability, variables) for x in body.outcomes if x.probability
        ]
        path_ranges = [*path_ranges, *conditions, *probabilities]
        for case_body in bodies:
            self._visit_body(case_body, dict(variables), path_ranges)
        for outcome in body.outcomes:
            if outcome.reward is not None:
                add_reward(outcome.reward)
            arguments = [
                bound_expression(argument, variables) for argument in outcome.target.arguments
            ]
            self.targets.append((outcome.target.name, arguments))
            self.successor_ranges += *path_ranges, *arguments

    def _bound_draw(self, draw: ir.Draw, variables: dict[str, Range]) -> Range:
        bound_expression, is_marked = self.analyzer.bound_expression, draw.span == self.draw_span
        if isinstance(draw, ir.DomainDraw):
            item = bound_expression(draw.domain, variables).item
            clauses = filter(None, [draw.condition, draw.weight])
            value = join_ranges(
                [item], *(bound_expression(x, variables | {draw.name: item}) for x in clauses)
            )
        else:
            assert isinstance(draw, ir.DistributionDraw)
            value = self._bound_count(draw.distribution, variables, is_marked)
        if not is_marked:
            return value
        low = self.min_drawn_value or value.low
        period = POLYNOMIAL_PERIOD if value.is_integer else math.inf
        return value._replace(low=low, high=max(low, value.high), is_varying=True, period=period)

    def _bound_count(
        self, call: ir.Expression, variables: dict[str, Range], is_marked: bool
    ) -> Range:
        """Return the range of a draw from `call`; add it to `count_draws` if tracked."""
        bound_expression = self.analyzer.bound_expression
        if not self.analyzer.program.is_builtin_call(call):
            return bound_expression(call, variables).item
        arguments = [bound_expression(argument, variables) for argument in call.arguments]
        if (high := bound_count(call.name, arguments, self.log_probability)) is None:
            return bound_expression(call, variables).item
        value = create_range([0, high], True, *arguments)
        if not self.tracks_growth:
            return value
        if call.name in INFINITE_DISTRIBUTIONS or (call.name == "binomial" and is_marked):
            self.count_draws.append((call.name, arguments))
            return value._replace(count_growth=create_count_growth(len(self.count_draws)))
        # A finite count is at most its first argument, or 1.
        return value._replace(count_growth=join_ranges([Range(0, 1), arguments[0]]).count_growth)


def subdivide_domain(
    analyze_box: Callable[[Box], BodyAnalysis],
    is_resolved: Callable[[BodyAnalysis], bool],
    splits_varying_variables: bool,
) -> list[BodyAnalysis] | None:
    """Bisect the integer variables until `is_resolved` holds for each box; None on failure.

    Bisection separates cases such as the two sides of a pole. The variable with `is_varying`
    is bisected only if `splits_varying_variables`.
    """
    root_analysis = analyze_box({})
    pending_analyses, analyses, analysis_count = (
        [(is_resolved(root_analysis), root_analysis)],
        [],
        1,
    )
    while pending_analyses:
        is_final, analysis = pending_analyses.pop()
        if is_final:
            analyses.append(analysis)
            continue
        box_pairs = list(_split_box(analysis, splits_varying_variables))
        if (
            not box_pairs
            or (analysis_count := analysis_count + 2 * len(box_pairs)) > MAX_ANALYSIS_COUNT
        ):
            return None
        candidate_splits = (
            [(is_resolved(x), x) for x in map(analyze_box, pair)] for pair in box_pairs
        )
        pending_analyses += max(
            candidate_splits, key=lambda halves: sum(is_final for is_final, _ in halves)
        )
    return analyses


def _split_box(analysis: BodyAnalysis, splits_varying_variables: bool) -> Iterable[list[Box]]:
    """Yield the two halves of `analysis.box` for each variable that has several values."""
    for name, (low, high, _, is_varying, *_) in analysis.integer_ranges.items():
        midpoint = (low + high) // 2 if high < math.inf else 2 * abs(low) + 1
        if low <= midpoint < min(high, 2 * MAX_SPLIT_VALUE) and (
            splits_varying_variables or not is_varying
        ):
            yield [{**analysis.box, name: half} for half in ((low, midpoint), (midpoint + 1, high))]
