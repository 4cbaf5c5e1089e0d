"""Bounds the values of the states that `keep reachable` omits because a tail is truncated.

Such a value is at most the largest reward of any declared state, times the number of steps.
"""

import math
from bisect import bisect_left

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.body_ranges import Block, BodyAnalysis, Box, subdivide_domain
from mdpl.compiler.discrete_distributions import NEGLIGIBLE_LOG_PROBABILITY
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, select_integer_dtype
from mdpl.compiler.evaluation.values import Interval
from mdpl.compiler.families import Axis, StateFamily
from mdpl.compiler.ranges import Range, RangeAnalyzer, join_ranges
from mdpl.compiler.state_space import StateSpace, create_product_space
from mdpl.core.objective import Objective
from mdpl.linalg.arrays import Numbers
from mdpl.support import limits

MAX_EPISODE_STEPS = 10_000  # that the interval analysis follows
MAX_ENUMERATED_STATES = 5_000_000


def bound_omitted_states(
    context: CompilationContext, state_space: StateSpace, objective: Objective
) -> float:
    """Bound the error in any value, per unit of probability that each step omits; or return inf."""
    analyzer, gamma = RangeAnalyzer(context, objective.horizon), objective.gamma
    if _omits_only_terminal_states(context, analyzer, state_space):
        return 0.0
    step_count = math.inf if objective.horizon is None else objective.horizon + 1.0
    if gamma < 1:
        step_count = min(step_count, float(1 / (1 - gamma)))
    elif objective.horizon is None:
        step_count = _bound_episode_length(analyzer, context.program)
    max_reward = max(bound_declared_rewards(analyzer, context.program), objective.goal is not None)
    max_reward += (objective.temperature or 0) * math.log(limits.MAX_ACTION_NAMES)  # the entropy
    return max_reward and max_reward * step_count * (step_count + 1)


def bound_declared_rewards(analyzer: RangeAnalyzer, program: ir.Program) -> float:
    """Bound the magnitude of a step's reward or metric in every state, reachable or not."""
    return max(
        (
            _bound_action_reward(analyzer, state, action)
            for states in (program.states, *program.metrics.values())
            for state in states.values()
            for action in state.actions
        ),
        default=0.0,
    )


def _bound_action_reward(analyzer: RangeAnalyzer, state: ir.State, action: ir.Action) -> float:
    final_rewards = [ir.Reward(state.final_reward, state.span)] if state.final_reward else []
    block = Block.from_action(state, action, *final_rewards, *state.rewards)

    def analyze_box(box: Box) -> BodyAnalysis:
        return BodyAnalysis(
            analyzer, box, log_probability=NEGLIGIBLE_LOG_PROBABILITY, includes_all_rewards=True
        ).run(block)

    analyses = subdivide_domain(
        analyze_box, lambda x: x.max_reward < math.inf, splits_varying_variables=True
    )
    return max(analysis.max_reward for analysis in analyses) if analyses else math.inf


def _bound_episode_length(analyzer: RangeAnalyzer, program: ir.Program) -> float:
    """Bound the steps from any declared state to a terminal one, or return inf.

    The parameter ranges shrink with each step if one parameter is a time index.
    """
    boxes: dict[str, Box] = {name: {} for name in program.states}
    for step_count in range(MAX_EPISODE_STEPS):
        targets: dict[str, list[list[Range]]] = {}
        for name, box in boxes.items():
            for target, arguments in _find_targets(analyzer, program.states[name], box):
                targets.setdefault(target, []).append(arguments)
        if not targets:
            return step_count
        next_boxes = {name: _create_box(program.states[name], x) for name, x in targets.items()}
        if next_boxes == boxes:
            break
        boxes = next_boxes
    return math.inf


def _find_targets(
    analyzer: RangeAnalyzer, state: ir.State, box: Box
) -> list[tuple[str, list[Range]]]:
    """Return the possible successors of the members of `state` in `box`."""
    analyses = (BodyAnalysis(analyzer, box).run(Block.from_action(state, x)) for x in state.actions)
    return [target for analysis in analyses for target in analysis.targets]


def _create_box(state: ir.State, argument_lists: list[list[Range]]) -> Box:
    ranges = map(join_ranges, zip(*argument_lists, strict=True))
    return {
        parameter.name: (float(np.ceil(x.low)), float(np.floor(x.high)))
        for parameter, x in zip(state.parameters, ranges, strict=True)
    }


def _omits_only_terminal_states(
    context: CompilationContext, analyzer: RangeAnalyzer, state_space: StateSpace
) -> bool:
    """Return whether `state_space` has every nonterminal state that the program declares.

    Return False if the candidate states exceed MAX_ENUMERATED_STATES.
    """
    for family in create_product_space(context).nonempty_families:
        kept_family = state_space.families[family.state.name]
        if kept_family.member_count == family.member_count:
            continue
        if (codes := _enumerate_candidates(analyzer, family)) is None:
            return False
        codes = codes[kept_family.find_members(codes) < 0]
        for start in range(0, len(codes), CHUNK_SIZE):
            scope = family.create_scope(context, codes[start : start + CHUNK_SIZE])
            if family.filter_members(scope).exclude_condition(family.state.terminal):
                return False
    return True


def _enumerate_candidates(analyzer: RangeAnalyzer, family: StateFamily) -> Numbers | None:
    """Return the codes of a superset of the nonterminal members, or None over the limit."""
    digit_ranges = [x for axis in family.axes for x in _narrow_axis(analyzer, family.state, axis)]
    if math.prod(map(len, digit_ranges)) > MAX_ENUMERATED_STATES:
        return None
    codes: Numbers = np.zeros(1, dtype=select_integer_dtype(family.code_count))
    for radix, digits in zip(family.radices, digit_ranges, strict=True):
        codes = np.add.outer(codes * radix, np.arange(digits.start, digits.stop)).ravel()
    return codes


def _narrow_axis(analyzer: RangeAnalyzer, state: ir.State, axis: Axis) -> list[range]:
    """Return the digits of `axis`, without a prefix and a suffix that have no successors."""
    if axis.length is not None or not isinstance(axis.domain, Interval):
        return list(map(range, axis.radices))
    values = range(low := int(axis.domain.low[0]), low + axis.radices[0])

    def has_targets(low: float, high: float) -> bool:
        return bool(_find_targets(analyzer, state, {axis.parameter.name: (low, high)}))

    start = bisect_left(values, True, key=lambda x: has_targets(-math.inf, x))
    stop = bisect_left(values, True, key=lambda x: not has_targets(x, math.inf))
    return [range(start, stop)]
