"""The `StageOperators` of a program, over every choice that is available at any stage."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice
from typing import NamedTuple, override

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import broadcast_column
from mdpl.compiler.evaluation.errors import EvaluationError, LimitExceededError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import from_integers
from mdpl.compiler.factoring.terms import Term
from mdpl.compiler.families import StateFamily
from mdpl.compiler.parameters import enumerate_combinations
from mdpl.compiler.staging.nodes import Concatenation, Guard, Node, NodeInputs, Take
from mdpl.compiler.staging.planner import MAX_PLANNED_ROWS, BodyPlanner
from mdpl.compiler.staging.rewriting import (
    UnsupportedProgramError,
    add_stage_arguments,
    reads_stage,
)
from mdpl.compiler.staging.tables import BodyPart, create_leaf
from mdpl.compiler.state_space import StateSpace
from mdpl.core.sparse_mdp import MAX_STRIDE
from mdpl.core.stage_operators import ActionValues, BackupBounds, StageOperators
from mdpl.linalg.arithmetic import EXTRA_ULPS, FLOAT
from mdpl.linalg.arrays import Indices, Vector
from mdpl.support import limits
from mdpl.support.source import NO_SPAN

# Smaller actions share one leaf, because the calls to NumPy of a tree would outweigh its savings.
MIN_PLANNED_ENTRIES = 256
TERMINATION_ACTION_INDEX = (
    -1
)  # the action index of a pseudo-choice of value 0, for `terminal if` with `stage`


class _CandidateChoices(NamedTuple):
    """The choices of one `action` block that may be available."""

    part: BodyPart
    states: Indices  # per row, ascending
    action_index: int


class _ChoiceGroup:
    """The `node` that evaluates a group of choices, with their `states` in ascending order."""

    def __init__(self, node: Node, states: Indices, action_indices: Indices) -> None:
        self.node, self.states, self.action_indices = node, states, action_indices
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        lengths = np.diff(starts, append=len(states))
        self._starts = starts
        self._stride = 0 if np.ptp(lengths) else int(lengths[0])  # 0 if it varies
        is_contiguous = states[-1] - states[0] + 1 == len(starts)
        self._selection = slice(states[0], states[-1] + 1) if is_contiguous else states[starts]

    def update_maxima(self, inputs: NodeInputs, maxima: Vector) -> None:
        q_values = self.node.evaluate(inputs)
        if len(q_values) > len(self._starts):
            if 0 < self._stride <= MAX_STRIDE:
                q_values = reduce(
                    np.maximum, [q_values[i :: self._stride] for i in range(self._stride)]
                )
            else:
                q_values = np.maximum.reduceat(q_values, self._starts)
        maxima[self._selection] = np.maximum(maxima[self._selection], q_values)


def plan_operators(
    context: CompilationContext, state_space: StateSpace, horizon: int
) -> StageOperators | None:
    """Return the operators of `context.program`, or None if each stage must be compiled."""
    try:
        with np.errstate(all="ignore"):
            return _PlannedOperators(context, state_space, horizon)
    except UnsupportedProgramError, EvaluationError, LimitExceededError, RecursionError:
        return None


class _PlannedOperators(StageOperators):
    def __init__(self, context: CompilationContext, state_space: StateSpace, horizon: int) -> None:
        program = add_stage_arguments(context.program)
        # As a parameter of each state, `stage` has a range in the analysis of a draw's tail.
        domain = ir.Range(ir.Literal(0, NO_SPAN), ir.Literal(horizon, NO_SPAN), NO_SPAN)
        parameter = ir.Parameter(ir.STAGE, None, domain, NO_SPAN)
        states = program.states
        program.states = {
            name: replace(state, parameters=[parameter, *state.parameters])
            for name, state in states.items()
        }
        context = replace(context, program=program)
        planner, candidates = BodyPlanner(program, state_space, horizon), list[_CandidateChoices]()
        for family in state_space.nonempty_families:
            staged_family = replace(family, state=states[family.state.name])
            candidates += _enumerate_candidates(context, planner, staged_family)
        if context.error_log.error_count or not candidates:
            raise UnsupportedProgramError
        self._groups = list(_create_groups(planner, candidates))
        self._all_choices = Concatenation(
            [group.node for group in self._groups], [len(group.states) for group in self._groups]
        )
        self._initial_maxima = np.zeros(state_space.state_count)
        for group in self._groups:
            self._initial_maxima[group.states] = -np.inf
        self._has_fixed_choices = not any(item.part.condition for item in candidates)
        self._has_fixed_opponent = not reads_stage([state.minimize for state in states.values()])
        self._masks_zero_weights = self._exceeds_limit = False

    @property
    @override
    def bounds(self) -> BackupBounds:
        bounds = self._all_choices.compute_bounds()
        relative_error = bounds.relative_error + EXTRA_ULPS * FLOAT.epsilon
        reward_error = relative_error * 2 * min(bounds.positive_reward, bounds.negative_reward)
        return BackupBounds(relative_error, bounds.absolute_error, reward_error, *bounds[2:])

    @override
    def compute_best_values(self, stage: int, values: Vector, is_magnitude: bool) -> Vector | None:
        def compute_maxima(inputs: NodeInputs) -> Vector | None:
            maxima = self._initial_maxima.copy()
            for group in self._groups:
                group.update_maxima(inputs, maxima)
            return maxima if math.isfinite(maxima.sum()) else None

        return self._run_backup(compute_maxima, NodeInputs(stage, values, is_magnitude))

    @override
    def compute_action_values(
        self, stage: int, values: Vector, is_magnitude: bool
    ) -> ActionValues | None:
        def evaluate_choices(inputs: NodeInputs) -> Vector | None:
            q_values = self._all_choices.evaluate(inputs)
            return q_values if q_values.max() < math.inf else None

        if (
            q_values := self._run_backup(evaluate_choices, NodeInputs(stage, values, is_magnitude))
        ) is None:
            return None
        choice_key = None if self._has_fixed_choices else (q_values > -np.inf).tobytes()
        q_values = q_values.take(self._choice_order)
        return ActionValues(
            q_values if self._has_fixed_choices else q_values[q_values > -np.inf],
            choice_key if self._has_fixed_opponent else stage,
        )

    def _run_backup(
        self, back_up: Callable[[NodeInputs], Vector | None], inputs: NodeInputs
    ) -> Vector | None:
        """Call `back_up`. After its first failure, failed rows of probability 0 are masked."""
        if self._exceeds_limit:
            return None
        try:
            with np.errstate(all="ignore"):
                if not self._masks_zero_weights and (result := back_up(inputs)) is not None:
                    return result
                self._masks_zero_weights = True
                return back_up(inputs._replace(masks_zero_weights=True))
        except LimitExceededError:  # a single stage may be within the limit
            self._exceeds_limit = True
            return None

    @cached_property
    def _choice_order(self) -> Indices:
        """The rows of `_all_choices`, in the order of the choices of a model."""
        states = np.concatenate([group.states for group in self._groups])
        action_indices = np.concatenate([group.action_indices for group in self._groups])
        order: Indices = np.lexsort((action_indices, states))
        return order.compress(action_indices[order] != TERMINATION_ACTION_INDEX)


def _create_groups(
    planner: BodyPlanner, candidates: Sequence[_CandidateChoices]
) -> Iterator[_ChoiceGroup]:
    small_candidates: dict[bool, list[_CandidateChoices]] = {}
    for item in candidates:
        batch, body, condition, _ = item.part
        if item.part.estimate_entries() < MIN_PLANNED_ENTRIES:
            small_candidates.setdefault(item.part.is_static, []).append(item)
            continue
        node = planner.plan_body(batch, body)
        node = Guard(planner.plan_condition(batch, condition), node) if condition else node
        yield _ChoiceGroup(
            node, item.states, np.full(batch.size, item.action_index, dtype=np.int32)
        )
    for items in small_candidates.values():
        node = create_leaf(planner.state_space, [item.part for item in items], planner.horizon)
        states = np.concatenate([item.states for item in items])
        action_indices = np.concatenate([np.full_like(x.states, x.action_index) for x in items])
        order = np.argsort(states, kind="stable")
        yield _ChoiceGroup(Take(node, order), states[order], action_indices[order])


def _enumerate_candidates(
    context: CompilationContext, planner: BodyPlanner, family: StateFamily
) -> Iterator[_CandidateChoices]:
    state, members, conditions = family.state, np.arange(family.member_count), []
    planner.reserve_rows(len(members))
    scope = family.create_scope(context, members)
    scope.batch.describe_row = None
    if state.terminal and reads_stage(state.terminal):
        conditions.append(ir.Unary("not", state.terminal, state.terminal.span))
        part = BodyPart(scope.batch, ir.Body(), state.terminal)
        yield _CandidateChoices(part, family.offset + members, TERMINATION_ACTION_INDEX)
    else:
        scope = scope.exclude_condition(state.terminal)
    headers = [(action.parameters, action.condition) for action in state.actions]
    if state.has_repeated_action_name and reads_stage(headers):
        raise UnsupportedProgramError  # each stage must be checked for duplicate choices
    uncovered_mask = broadcast_column(scope.mask, len(members)).copy()
    for index, action in enumerate(state.actions):
        if result := _enumerate_action(planner, scope, action, conditions):
            batch, rows, condition = result
            body = action.body.prepend_steps(*state.rewards)
            uncovered_mask[rows] = False
            yield _CandidateChoices(BodyPart(batch, body, condition), family.offset + rows, index)
    if uncovered_mask.any() and not conditions:
        raise UnsupportedProgramError


def _enumerate_action(
    planner: BodyPlanner, scope: Scope, action: ir.Action, conditions: Sequence[ir.Expression]
) -> tuple[EvaluationBatch, Indices, ir.Expression | None] | None:
    """Return the candidates of `action`, their rows in `scope`, and the condition on the stage."""
    scope, rows = scope.apply_condition(action.tile_condition), np.arange(scope.batch.size)
    conditions, span = list(conditions), action.span
    for parameter in action.parameters:
        if not scope:
            return None
        scope, rows = scope.compact_rows(), rows[scope.get_active_rows()]
        if reads_stage(parameter):
            operands = [ir.Name(parameter.name, span), parameter.domain]
            conditions.append(ir.ComparisonChain(operands, ["in"], span))
            parameter = _widen_domain(planner, scope.batch, parameter)
        chunks = enumerate_combinations(scope, [parameter], "choice_candidates", MAX_PLANNED_ROWS)
        if not (batches := list(islice(chunks, 1))):
            return None
        [(batch, parent_rows)] = batches
        planner.reserve_rows(batch.size)  # raises if there is a second chunk
        scope, rows = Scope(batch), rows[parent_rows]
    if action.condition and (conditions or reads_stage(action.condition)):
        conditions.append(action.condition)
    else:
        scope = scope.apply_condition(action.condition)
    if not scope:
        return None
    condition = ir.BooleanChain(conditions, ["and"] * (len(conditions) - 1), span)
    batch, rows = scope.compact_rows().batch, rows[scope.get_active_rows()]
    return batch, rows, condition if conditions else None


def _widen_domain(
    planner: BodyPlanner, batch: EvaluationBatch, parameter: ir.Parameter
) -> ir.Parameter:
    """Return `parameter` with the smallest range that includes its range at every stage."""
    if not isinstance(domain := parameter.domain, ir.Range) or parameter.length:
        raise UnsupportedProgramError
    names, no_values = [], np.zeros(0)
    for expression, operation in (domain.low, np.minimum), (domain.high, np.maximum):
        node = planner.plan_reward(batch, [Term(1, expression)])
        stages = range(planner.horizon if reads_stage(expression) else 1)
        limit = reduce(operation, (node.evaluate(NodeInputs(stage, no_values)) for stage in stages))
        if not (np.abs(limit) < limits.MAX_INTEGER / 2).all():
            raise UnsupportedProgramError
        names.append(ir.Name(f"~{operation.__name__}", domain.span))
        batch.variables[names[-1].name] = from_integers(np.rint(limit).astype(np.int64))
    return replace(parameter, domain=ir.Range(names[0], names[1], domain.span))
