"""A fast path for files that declare every state explicitly.

A batch of one row incurs NumPy's overhead for every number. A parameterless state that has only
rewards and outcomes is therefore accumulated in Python lists. Any other state, including one with
an error, falls back to the vectorized path, which reports the diagnostics.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.action_table import ActionTable
from mdpl.compiler.body_expansion import MAX_CANCELLATION, BodyExpander
from mdpl.compiler.distribution_batch import DistributionBatch, ExpandedStates
from mdpl.compiler.evaluation.balls import ROUNDING_ERROR
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.errors import EvaluationError
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.validation import MAX_UNSCALED_GAP
from mdpl.core.invariants import PROBABILITY_SUM_TOLERANCE
from mdpl.linalg.arrays import compute_offsets, reduce_segments
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.source import NO_SPAN

MIN_NUMBER = 1e-100  # the vectorized path accounts for the underflow that smaller numbers can cause


@dataclass(slots=True)
class _Choice:
    action: str | None
    reward: float  # excludes the rewards of `entries`
    reward_magnitude: float
    entries: list[tuple[int, float, float]]  # (successor, probability, reward)

    @property
    def has_canceled_mean(self) -> bool:
        mean = self.reward + sum(probability * reward for _, probability, reward in self.entries)
        return abs(mean) * MAX_CANCELLATION < self.reward_magnitude


class _UnsupportedStateError(Exception):
    """Raised when the fast path cannot expand a state, which then takes the vectorized path."""


class ExplicitStateExpander:
    def __init__(
        self, context: CompilationContext, body_expander: BodyExpander, action_table: ActionTable
    ) -> None:
        self._context, self._action_table = context, action_table
        self._state_space = body_expander.state_space
        self._per_outcome_rewards = body_expander.per_outcome_rewards
        self._choice_counts: list[int] = []
        self._choices: list[_Choice] = []
        self._number_cache: dict[str, float] = {}  # by source text, like `_target_cache`
        # Keyed by identity: the parser shares equal literals, and hashing a Fraction is slow.
        self._literal_cache: dict[int, float] = {}
        self._target_cache: dict[str, int] = {}
        self._expression_error = self._summation_error = 0.0  # the largest relative errors so far
        self._has_inexact_numbers = False

    def try_add_state(self, state: ir.State) -> bool:
        """Buffer the choices of `state`. Return False if it requires the vectorized path."""
        if self._context.budget.is_exact or any(action.parameters for action in state.actions):
            return False
        if state.steps and state.lets:
            return False
        try:
            is_terminal = state.terminal is not None and self._is_true(state.terminal)
            choices = [
                self._expand_action(state, action)
                for action in ([] if is_terminal else state.actions)
                if action.condition is None or self._is_true(action.condition)
            ]
        except _UnsupportedStateError, EvaluationError, OverflowError:
            return False
        has_duplicates = len({choice.action for choice in choices}) < len(choices)
        # An inexact model has no exact form that could decide the sign of a mean reward.
        has_cancellation = self._has_inexact_numbers and any(x.has_canceled_mean for x in choices)
        if has_duplicates or has_cancellation or not (is_terminal or choices):
            return False
        self._choice_counts.append(len(choices))
        self._choices += choices
        return True

    def flush_states(self) -> Iterator[ExpandedStates]:
        """Yield the buffered states, if there are any, and clear the buffer."""
        if not self._choice_counts:
            return
        choice_counts = np.array(self._choice_counts, dtype=np.int32)
        choices = self._choices
        self._choice_counts, self._choices = [], []
        choice_entries = [choice.entries for choice in choices]
        entry_type = np.dtype([("", self._state_space.dtype), ("", float), ("", float)])
        entries = np.fromiter(chain.from_iterable(choice_entries), entry_type)
        successors, probabilities, entry_rewards = (entries[f"f{i}"].copy() for i in range(3))
        indptr = compute_offsets(np.fromiter(map(len, choice_entries), int))
        transitions = DistributionBatch(
            np.array([choice.reward for choice in choices]),
            np.array([choice.reward_magnitude for choice in choices]),
            CSRMatrix(indptr, successors, probabilities),
        )
        if self._per_outcome_rewards:
            transitions.entry_rewards = entry_rewards
        else:
            transitions.rewards += reduce_segments(np.add, probabilities * entry_rewards, indptr)
        tracker = self._context.error_tracker
        tracker.record_errors(NO_SPAN, "sum", 2 * self._expression_error + self._summation_error)
        tracker.finish_body()
        actions = list(map(cache(self._action_table.intern_name), [c.action for c in choices]))
        yield ExpandedStates(choice_counts, np.array(actions, dtype=np.int32), transitions)

    def _is_true(self, condition: ir.Expression) -> bool:
        if isinstance(condition, ir.Literal):
            return bool(condition.value)
        return bool(Scope(EvaluationBatch(self._context)).evaluate_boolean(condition)[0])

    def _expand_action(self, state: ir.State, action: ir.Action) -> _Choice:
        if (body := action.body).cases:
            raise _UnsupportedStateError
        choice_reward = magnitude = probability_sum = 0.0
        for step in (steps := state.steps + body.steps):
            if not isinstance(step, ir.Reward):
                raise _UnsupportedStateError
            step_reward = self._evaluate_float(step.amount)
            choice_reward += step_reward
            magnitude += abs(step_reward)
        entries = []
        for outcome in body.outcomes:
            expression = outcome.probability
            probability = 1.0 if expression is None else self._evaluate_float(expression)
            if not probability >= 0:
                raise _UnsupportedStateError
            if probability:
                probability_sum += probability
                reward = 0.0
                if outcome.reward is not None:
                    reward = self._evaluate_float(outcome.reward)
                    magnitude += abs(probability * reward)
                entries.append((self._resolve_target(outcome.target), probability, reward))
        # This only selects the fast path: `invariants` rejects the state on the vectorized one.
        if not (abs(probability_sum - 1) <= PROBABILITY_SUM_TOLERANCE and math.isfinite(magnitude)):
            raise _UnsupportedStateError
        if (sum_error := abs(probability_sum - 1)) > MAX_UNSCALED_GAP:
            entries = [(state, p / probability_sum, reward) for state, p, reward in entries]
            sum_error = 0
        term_count = len(entries) + len(steps) + 1
        sum_error += 2 * term_count * ROUNDING_ERROR
        self._summation_error = max(self._summation_error, sum_error)
        return _Choice(action.name, choice_reward, magnitude, entries)

    def _evaluate_float(self, expression: ir.Expression) -> float:
        if type(expression) is ir.Literal:  # nearly every number, and faster than `match`
            if (number := self._literal_cache.get(id(value := expression.value))) is None:
                if abs(number := float(value)) < MIN_NUMBER and value:
                    raise _UnsupportedStateError
                self._literal_cache[id(value)] = number
            return number
        match expression:
            case ir.Unary("-", operand):
                return 0.0 - self._evaluate_float(operand)
            case ir.ArithmeticChain([ir.Literal(dividend), ir.Literal(divisor)], ["/"]) if divisor:
                number = float(dividend / divisor) or math.ulp(0) * bool(dividend)
            case _:
                text = self._context.program.source[expression.span]
                if (number := self._number_cache.get(text)) is None:
                    number = self._number_cache[text] = self._evaluate_general(expression)
        if 0 < abs(number) < MIN_NUMBER:
            raise _UnsupportedStateError
        return number

    def _evaluate_general(self, expression: ir.Expression) -> float:
        scope = Scope(EvaluationBatch(self._context))
        value = scope.evaluate_accurately(expression)
        self._has_inexact_numbers |= value.approximation is not None
        column = scope.convert_number(value, expression.span)
        tracker = self._context.error_tracker
        self._expression_error = max(self._expression_error, tracker.relative_error)
        tracker.finish_body()
        return float(column[0])

    @cached_property
    def _index_of_named_state(self) -> dict[str, int]:
        families = self._state_space.nonempty_families
        return {family.state.name: family.offset for family in families if not family.axes}

    def _resolve_target(self, target: ir.Target) -> int:
        if type(target) is ir.NoisyTarget:
            raise _UnsupportedStateError
        if (state := self._index_of_named_state.get(target.name)) is not None:
            return state
        if (text := self._context.program.source[target.span]) not in self._target_cache:
            scope = Scope(EvaluationBatch(self._context))
            self._target_cache[text] = int(self._state_space.resolve_target(target, scope)[0])
        return self._target_cache[text]
