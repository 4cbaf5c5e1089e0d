"""Fuses independent count draws that are read only through their sum or difference.

The fused draw has m + n - 1 values in place of m × n combinations.
"""

from dataclasses import replace
from functools import partial

from mdpl.compiler import ir
from mdpl.compiler.discrete_distributions import COUNT_DISTRIBUTIONS
from mdpl.compiler.factoring.terms import Term, extract_rewards, join_terms, split_terms
from mdpl.compiler.traversal import (
    collect_bound_names,
    collect_names,
    map_expressions,
)


def fuse_draws(body: ir.Body, program: ir.Program, per_outcome_rewards: bool) -> ir.Body:
    """Return `body` with count draws that are read only as a sum fused into a `SumDraw`.

    A reward that reads only one of two draws is replaced by its expectation over that draw or, with
    `per_outcome_rewards`, attached to it.
    """
    steps: list[ir.Step] = []
    while body.steps:
        draws = [draw for draw in body.draws if is_count_draw(draw, program)]
        step, body = body.steps[0], body.skip_steps(1)
        fused_body = None
        if len(draws) > 1 and draws[0] is step:
            fused_body = _fuse_pair(draws[0], draws[1], body) or _fuse_with_rewards(
                draws[0], draws[1], body, per_outcome_rewards
            )
        if fused_body:
            body = fused_body
        else:
            steps.append(step)
    cases = [replace(x, body=fuse_draws(x.body, program, per_outcome_rewards)) for x in body.cases]
    return replace(body, steps=steps, cases=cases)


def is_count_draw(draw: ir.Draw, program: ir.Program) -> bool:
    if isinstance(draw, ir.DistributionDraw) and program.is_builtin_call(call := draw.distribution):
        return call.name in COUNT_DISTRIBUTIONS
    return isinstance(draw, ir.SumDraw)


def _fuse_with_rewards(
    first_draw: ir.Draw, second_draw: ir.Draw, continuation: ir.Body, per_outcome_rewards: bool
) -> ir.Body | None:
    """Fuse `first_draw` and `second_draw`, after extracting the rewards that read only either.

    Return the rewritten `continuation`, or None if the draws cannot be fused.
    """
    operand_rewards = []
    pending_names = {first_draw.name, *collect_bound_names(continuation)}
    for draw in first_draw, second_draw:
        reads_only_draw = partial(_reads_only, draw.name, pending_names - {draw.name})
        rewards, continuation = extract_rewards(continuation, reads_only_draw)
        operand_rewards.append(rewards)
    if per_outcome_rewards:
        if operand_rewards[0] and ir.has_operand_rewards(first_draw):
            return None  # a partial sum is not sampled
        return _fuse_pair(first_draw, second_draw, continuation, *operand_rewards)
    expectations = [
        ir.ExpectedReward(reward.amount, reward.span, replace(draw))
        for draw, rewards in zip((first_draw, second_draw), operand_rewards, strict=True)
        for reward in rewards
    ]
    index, steps = continuation.steps.index(second_draw), continuation.steps
    continuation = replace(continuation, steps=[*steps[:index], *expectations, *steps[index:]])
    return _fuse_pair(first_draw, second_draw, continuation)


def _fuse_pair(
    first_draw: ir.Draw,
    second_draw: ir.Draw,
    continuation: ir.Body,
    *operand_rewards: list[ir.Reward],
) -> ir.Body | None:
    """Replace `second_draw` in `continuation` by its `SumDraw` with `first_draw`.

    Return None if either variable is also read outside their sum or difference.
    """
    index = continuation.steps.index(second_draw)
    preceding_steps = continuation.steps[:index]
    # An ExpectedReward over `first_draw` binds that name again.
    dependent_steps = [x for x in preceding_steps if first_draw.name not in collect_bound_names(x)]
    if first_draw.name in collect_names(dependent_steps, second_draw):
        return None
    name = f"{first_draw.name}+{second_draw.name}"
    for coefficient in 1, -1:
        substitute_sum = partial(
            _substitute_sum, first_draw.name, second_draw.name, coefficient, name
        )
        result = map_expressions(continuation.skip_steps(index + 1), substitute_sum)
        if collect_names(result).isdisjoint([first_draw.name, second_draw.name]):
            sum_draw = ir.SumDraw(
                name, first_draw, second_draw, coefficient, second_draw.span, *operand_rewards
            )
            return result.prepend_steps(*preceding_steps, sum_draw)
    return None


def _reads_only(name: str, excluded_names: set[str], expression: ir.Expression) -> bool:
    names = collect_names(expression)
    return name in names and names.isdisjoint(excluded_names)


def _substitute_sum(
    first_name: str, second_name: str, coefficient: int, name: str, node: ir.Expression
) -> ir.Expression:
    """Replace `first_name + coefficient × second_name` by `name` in each sum inside `node`."""
    substitute_sum = partial(_substitute_sum, first_name, second_name, coefficient, name)
    terms = split_terms(node)
    indices = {
        item.name: first_index
        for first_index, (_, item) in enumerate(terms)
        if isinstance(item, ir.Name)
    }
    first_index, second_index = indices.get(first_name), indices.get(second_name)
    if (
        first_index is None
        or second_index is None
        or terms[first_index].coefficient * coefficient != terms[second_index].coefficient
    ):
        return map_expressions(node, substitute_sum)
    terms[first_index] = Term(terms[first_index].coefficient, ir.Name(name, node.span))
    del terms[second_index]
    return substitute_sum(join_terms(terms, node.span))
