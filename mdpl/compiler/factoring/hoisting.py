"""Hoists the subexpressions that do not depend on a draw above that draw.

Only the results are then live at the draw. In `max(stock + order - demand, 0)`, all choices with
the same `stock + order`, the post-decision state, share the distribution of the draw of `demand`.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

from mdpl.compiler import ir
from mdpl.compiler.discrete_distributions import COUNT_DISTRIBUTIONS
from mdpl.compiler.factoring.terms import Term, extract_rewards, join_terms, split_terms
from mdpl.compiler.traversal import (
    collect_bound_names,
    collect_names,
    compute_structural_key,
    contains_draw,
    map_expressions,
)

_DISTRIBUTIONS = {"bernoulli", "interpolate", "multinomial", *COUNT_DISTRIBUTIONS}


class Hoister:
    """Hoists subexpressions into variables whose `prefix` differs from any enclosing hoister's."""

    def __init__(self, program: ir.Program, prefix: str = "'") -> None:
        self._program = program
        self._constant_names = {*program.constants, *program.symbols}
        self._fresh_names = (f"{prefix}{index}" for index in count())

    def hoist_body(self, body: ir.Body) -> ir.Body:
        steps: list[ir.Step] = []
        while body.steps:
            step, body = body.steps[0], body.skip_steps(1)
            if isinstance(step, ir.Draw):
                site = _DrawSite(self._program, self._constant_names, self._fresh_names)
                step, body = site.hoist_above_draw(step, body)
                steps += site.hoisted_steps
            steps.append(step)
        cases = [replace(case, body=self.hoist_body(case.body)) for case in body.cases]
        return replace(body, steps=steps, cases=cases)

    def hoist_from_action(
        self, parameters: Sequence[ir.Parameter], body: ir.Body
    ) -> tuple[list[ir.SpeculativeLet], ir.Body]:
        """Return the subexpressions that read only the state, and `body` rewritten to read them.

        The part of `body` from its first draw on is unchanged.
        """
        site = _DrawSite(self._program, self._constant_names, self._fresh_names)
        pending_names = {parameter.name for parameter in parameters} | collect_bound_names(body)
        hoist_expression = partial(site.hoist_expression, pending_names=pending_names)
        if contains_draw(body):
            prefix = takewhile(lambda x: not isinstance(x, ir.Draw | ir.ExpectedReward), body.steps)
            steps = [map_expressions(step, hoist_expression) for step in prefix]
            body = body.skip_steps(len(steps)).prepend_steps(*steps)
        else:
            body = map_expressions(body, hoist_expression)
        return [x for x in site.hoisted_steps if isinstance(x, ir.SpeculativeLet)], body


class _DrawSite:
    """Collects the `hoisted_steps` of one draw. A *pending* variable is not bound before it."""

    def __init__(
        self, program: ir.Program, constant_names: set[str], fresh_names: Iterator[str]
    ) -> None:
        self._program, self._constant_names = program, constant_names
        self._fresh_names = fresh_names
        self._name_of_expression: dict[Hashable, str] = {}
        self.hoisted_steps: list[ir.Step] = []

    def hoist_above_draw(self, draw: ir.Draw, continuation: ir.Body) -> tuple[ir.Draw, ir.Body]:
        """Return `draw` and `continuation`, rewritten to read the hoisted variables."""
        pending_names, steps = collect_bound_names(draw, continuation), []
        for step in continuation.steps:
            if type(step) is ir.Let and pending_names.isdisjoint(collect_names(step)):
                pending_names.remove(step.name)
                self.hoisted_steps.append(step)
            else:
                steps.append(step)
        continuation = replace(continuation, steps=steps)
        rewards, continuation = self._extract_rewards(draw, continuation, pending_names)
        self.hoisted_steps += rewards
        return self._hoist_expressions(draw, continuation, pending_names)

    def _extract_rewards(
        self, draw: ir.Draw, continuation: ir.Body, pending_names: set[str]
    ) -> tuple[list[ir.Reward], ir.Body]:
        """Extract from `continuation` the reward terms that keep a variable live at `draw`.

        Other terms stay in place, because splitting a sum adds rounding error.
        """
        is_hoistable = partial(self._is_hoistable, pending_names=pending_names)
        rewards, remainder = extract_rewards(continuation, is_hoistable)
        if not rewards:
            return [], continuation
        trial_site = _DrawSite(self._program, self._constant_names, self._fresh_names)
        live_names = collect_names(trial_site._hoist_expressions(draw, remainder, pending_names))
        return extract_rewards(continuation, partial(is_hoistable, ignored_names=live_names))

    def _hoist_expressions(
        self, draw: ir.Draw, continuation: ir.Body, pending_names: set[str]
    ) -> tuple[ir.Draw, ir.Body]:
        hoist_expression = partial(self.hoist_expression, pending_names=pending_names)
        return map_expressions(draw, hoist_expression), map_expressions(
            continuation, hoist_expression
        )

    def _is_hoistable(
        self, node: ir.Expression, pending_names: set[str], ignored_names: Set[str] = frozenset()
    ) -> bool:
        """Return whether `node` reads no `pending_names`, and a variable not in `ignored_names`."""
        names = collect_names(node)
        variables = names - self._constant_names - ignored_names
        return bool(variables) and pending_names.isdisjoint(names)

    def hoist_expression(self, node: ir.Expression, pending_names: set[str]) -> ir.Expression:
        hoist_expression = partial(self.hoist_expression, pending_names=pending_names)
        if isinstance(node, ir.Name) or collect_names(node) - pending_names <= self._constant_names:
            return node
        if isinstance(node, ir.Comprehension):  # kept in place: a reduction evaluates it lazily
            inner_names = pending_names | {clause.name for clause in node.clauses}
            return map_expressions(node, partial(self.hoist_expression, pending_names=inner_names))
        # `draw x in` a range needs only its bounds, and a distribution is not a value.
        if isinstance(node, ir.Range) or self._is_distribution(node):
            return map_expressions(node, hoist_expression)
        if self._is_hoistable(node, pending_names):
            return self._bind_expression(node)
        if isinstance(node, ir.Index) and isinstance(node.container, ir.Index):
            # The index of a matrix row is a cheaper key than the row.
            container = self._hoist_index(node.container, hoist_expression)
            return replace(node, container=container, index=hoist_expression(node.index))
        terms = split_terms(node)
        hoistable_terms = [x for x in terms if self._is_hoistable(x.expression, pending_names)]
        if len(hoistable_terms) < 2:
            return map_expressions(node, hoist_expression)
        partial_sum = Term(1, self._bind_expression(join_terms(hoistable_terms, node.span)))
        remaining_terms = [
            Term(t.coefficient, hoist_expression(t.expression))
            for t in terms
            if t not in hoistable_terms
        ]
        return join_terms([partial_sum, *remaining_terms], node.span)

    def _hoist_index(
        self, node: ir.Index, hoist_expression: Callable[[ir.Expression], ir.Expression]
    ) -> ir.Expression:
        """Hoist the indices of the row `node` of a constant, or else the row itself."""
        if isinstance(node.container, ir.Name) and node.container.name in self._constant_names:
            return replace(node, index=hoist_expression(node.index))
        return hoist_expression(node)

    def _is_distribution(self, node: ir.Expression) -> bool:
        return self._program.is_builtin_call(node) and node.name in _DISTRIBUTIONS

    def _bind_expression(self, node: ir.Expression) -> ir.Name:
        if (key := compute_structural_key(node)) not in self._name_of_expression:
            name = self._name_of_expression[key] = next(self._fresh_names)
            self.hoisted_steps.append(ir.SpeculativeLet(name, node, node.span))
        return ir.Name(self._name_of_expression[key], node.span)
