"""Expands states into choices: the enabled actions of each state, with their distributions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mdpl.compiler import ir, validation
from mdpl.compiler.action_table import ActionTable
from mdpl.compiler.body_expansion import BodyExpander, bind_speculative_let
from mdpl.compiler.distribution_batch import (
    DistributionBatch,
    ExpandedStates,
    concatenate_batches,
    concatenate_states,
    create_empty_batch,
)
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.budget import Resource
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, find_unique_rows
from mdpl.compiler.evaluation.errors import ErrorContext, EvaluationError, attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.explicit_states import ExplicitStateExpander
from mdpl.compiler.factoring.factorizer import Factorizer
from mdpl.compiler.families import StateFamily, describe_choice, get_arguments
from mdpl.compiler.parameters import enumerate_combinations
from mdpl.compiler.state_space import StateSpace
from mdpl.core import invariants
from mdpl.core.batches import compute_choice_offsets
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import progress
from mdpl.support.errors import Diagnostic
lazy from mdpl.compiler.factoring.hoisting import Hoister

MAX_SINGLE_BATCH_STATES = 2_048  # a family of at most this size is expanded in one batch
INITIAL_BATCH_STATES = 4  # for a larger family, because one state may have very many outcomes
MIN_BATCH_STATES = 256  # so that `merge_rows` can deduplicate draws across states
TARGET_BATCH_ENTRIES = 800_000  # choices plus stored transitions
MIN_HOISTED_CHOICES = 8_192  # per batch; fewer take less time than rewriting their action
SAMPLE_STATE_COUNT = 64


@dataclass(frozen=True, eq=False)
class _ActionExpansion:
    """The choices that one `action` block generates for a batch of states."""

    action: ir.Action
    batch: EvaluationBatch  # one row per choice
    state_of_choice: Indices
    action_of_choice: Indices
    transitions: DistributionBatch
    error_count: int  # errors recorded in the action's body


class StateExpander:
    def __init__(
        self,
        context: CompilationContext,
        state_space: StateSpace,
        per_outcome_rewards: bool = False,
        factorizer: Factorizer | None = None,
        omits_successors: bool = False,
    ) -> None:
        self.context, self.state_space = context, state_space
        self.action_table = ActionTable()
        for name in context.program.action_names:
            self.action_table.intern_name(name)
        self.has_missing_choices = False  # whether an error suppressed a choice of some state
        self._factorizer = factorizer
        self._body_expander = BodyExpander(
            state_space, per_outcome_rewards, factorizer, omits_successors
        )
        self._explicit = ExplicitStateExpander(context, self._body_expander, self.action_table)
        self._hoisted_bodies: dict[ir.Action, tuple[list[ir.SpeculativeLet], ir.Body]] = {}
        self._batch_sizes: dict[StateFamily, int] = {}

    def expand_all_states(self) -> ExpandedStates:
        families, state_count = self.state_space.nonempty_families, self.state_space.state_count

        def generate_chunks() -> Iterator[ExpandedStates]:
            expanded_count = 0
            for chunk in self.expand_states((f, np.arange(f.member_count)) for f in families):
                expanded_count += len(chunk.choice_counts)
                progress.report_progress("Compiling", expanded_count, state_count)
                yield chunk

        return concatenate_states(generate_chunks(), state_count)

    def expand_states(
        self, selection: Iterable[tuple[StateFamily, Numbers]]
    ) -> Iterator[ExpandedStates]:
        """Yield the choices of each `(family, members)` in `selection`, in order."""
        for family, members in selection:
            if self.context.error_log.is_full:
                break
            if not family.axes and self._explicit.try_add_state(family.state):
                continue
            yield from self._explicit.flush_states()
            with attach_span(family.state.span):
                yield from self._expand_family(family, members)
        yield from self._explicit.flush_states()

    def _expand_family(self, family: StateFamily, members: Numbers) -> Iterator[ExpandedStates]:
        """Expand `members` in batches, each sized from the output of the previous one.

        Stop early if both a batch's usage and a sample of `members` extrapolate beyond a limit.
        """
        budget, start = self.context.budget, 0
        get_sample_usage = cache(partial(self._measure_sample_usage, family, members))
        is_small = len(members) <= MAX_SINGLE_BATCH_STATES
        batch_size = len(members) if is_small else INITIAL_BATCH_STATES
        batch_size = max(batch_size, self._batch_sizes.get(family, 0))
        while len(chunk := members[start : start + batch_size]):
            previous_usage = self._get_recurring_usage()
            expansion = self._expand_batch(family.state, family.create_scope(self.context, chunk))
            yield expansion
            start += len(chunk)
            entry_count = len(expansion.action_of_choice) + expansion.transitions.entry_count + 1
            target_size = len(chunk) * TARGET_BATCH_ENTRIES // entry_count
            batch_size = min(max(target_size, MIN_BATCH_STATES), 8 * batch_size, CHUNK_SIZE)
            self._batch_sizes[family] = batch_size
            remaining_batches = (len(members) - start) / max(len(chunk), MIN_BATCH_STATES)
            batch_usage = self._get_recurring_usage() - previous_usage
            for resource in budget.find_exceeded_resources(batch_usage, remaining_batches):
                estimate = get_sample_usage()[resource] * len(members) / SAMPLE_STATE_COUNT
                budget.check_limit(resource, estimate)

    def _measure_sample_usage(self, family: StateFamily, members: Numbers) -> Counter[Resource]:
        """Return the resource usage of a stratified sample of SAMPLE_STATE_COUNT `members`."""
        jitter = np.random.default_rng(0).random(SAMPLE_STATE_COUNT)
        quantiles = (np.arange(SAMPLE_STATE_COUNT) + jitter) / SAMPLE_STATE_COUNT
        context = self.context.create_speculative_context()
        scope = family.create_scope(context, members[(quantiles * len(members)).astype(int)])
        scope.batch.scale = len(members) / SAMPLE_STATE_COUNT
        expander = StateExpander(
            context,
            self.state_space,
            self._body_expander.per_outcome_rewards,
            self._factorizer and self._factorizer.create_copy(context),
            self._body_expander.omits_successors,
        )
        expander._expand_batch(family.state, scope)
        return expander._get_recurring_usage()

    def _get_recurring_usage(self) -> Counter[Resource]:
        """Return the resource usage so far, excluding the cached draws that later batches reuse."""
        amortized_usage = self._factorizer.amortized_usage if self._factorizer else Counter()
        return self.context.budget.usage - amortized_usage

    def _expand_batch(self, state: ir.State, scope: Scope) -> ExpandedStates:
        error_log = self.context.error_log
        error_count = error_log.error_count
        scope = scope.exclude_condition(state.terminal)
        expansions = [
            expansion
            for action in state.actions
            for expansion in self._expand_action(state, action, scope)
        ]
        choice_counts = np.zeros(scope.batch.size, dtype=np.int32)
        for expansion in expansions:
            first_state, last_state = (states := expansion.state_of_choice)[[0, -1]]
            offsets = compute_choice_offsets(states - first_state, last_state + 1 - first_state)
            choice_counts[first_state : last_state + 1] += np.diff(offsets)
        if error_log.error_count == error_count + sum(e.error_count for e in expansions):
            scope.exclude_invalid_rows(choice_counts == 0, _diagnose_missing_action, state.span)
        else:
            self.has_missing_choices = True
        if not expansions:
            empty_batch = create_empty_batch(self.context, 0)
            return ExpandedStates(choice_counts, choice_counts[:0], empty_batch)
        actions = np.concatenate([expansion.action_of_choice for expansion in expansions])
        if _has_potential_duplicates(state):
            _check_duplicate_choices(expansions, actions)
        transitions = concatenate_batches([expansion.transitions for expansion in expansions])
        if expansions[0].action is not expansions[-1].action:
            order = np.argsort(_list_source_states(expansions), kind="stable")
            actions, transitions = actions[order], transitions.take(order)
        return ExpandedStates(choice_counts, actions, transitions.limit_sharing())

    def _expand_action(
        self, state: ir.State, action: ir.Action, scope: Scope
    ) -> Iterator[_ActionExpansion]:
        budget, error_log = self.context.budget, self.context.error_log
        candidate_count = enabled_count = 0
        with attach_span(action.span):
            scope = scope.apply_condition(action.tile_condition)
            candidates = enumerate_combinations(scope, action.parameters, "choice_candidates")
            for batch, states in candidates:
                batch.describe_row = partial(describe_choice, state, action)
                batch.unique_key = {p.name for p in (*state.parameters, *action.parameters)}
                candidate_count += batch.size
                if not (enabled_scope := Scope(batch).apply_condition(action.condition)):
                    continue
                if not enabled_scope.mask.all():
                    states = states.take(enabled_scope.get_active_rows())
                enabled_scope = enabled_scope.compact_rows()
                previous_error_count = error_log.error_count
                enabled_count += len(states)
                scale = batch.scale * (enabled_count / candidate_count) / (len(states) / batch.size)
                enabled_scope.batch.scale = scale
                budget.add_usage("choices", len(states), scale)
                arguments = get_arguments(enabled_scope.batch, action.parameters)
                actions = self.action_table.intern_actions(action, arguments, enabled_scope)
                body = self._start_body(state, action, scope, states)
                transitions = self._body_expander.expand_body(enabled_scope, body, action.span)
                budget.add_usage("outcomes", transitions.entry_count, scale)
                self.context.error_tracker.finish_body()
                if error_log.error_count == previous_error_count:
                    validation.validate_rewards(
                        enabled_scope, transitions.reward_magnitudes, action.span
                    )
                error_count = error_log.error_count - previous_error_count
                yield _ActionExpansion(
                    action, enabled_scope.batch, states, actions, transitions, error_count
                )

    def _start_body(
        self, state: ir.State, action: ir.Action, state_scope: Scope, states: Indices
    ) -> ir.Body:
        """Return the body of `action` for the choices of `states`, rows of `state_scope`.

        From MIN_HOISTED_CHOICES choices, state-only subexpressions are evaluated in `state_scope`.
        """
        body = self._factorizer.start_body(state, action) if self._factorizer else action.body
        body = body.prepend_steps(*state.rewards)
        min_choice_count = max(MIN_HOISTED_CHOICES, 2 * (states[-1] - states[0] + 1))
        if not self._factorizer or len(states) < min_choice_count:
            return body
        if action not in self._hoisted_bodies:
            hoister = Hoister(self.context.program, f"'action{len(self._hoisted_bodies)}.")
            self._hoisted_bodies[action] = hoister.hoist_from_action(action.parameters, body)
        lets, body = self._hoisted_bodies[action]
        for let in lets:
            if let.name not in state_scope.batch.variables:
                bind_speculative_let(state_scope, let)
        return body


def _diagnose_missing_action(row: int, error_context: ErrorContext) -> Diagnostic:
    return invariants.diagnose_missing_action(error_context.state, error_context.other_count)


def _has_potential_duplicates(state: ir.State) -> bool:
    """Return whether a member of `state` could have two choices with the same action."""
    domains = [parameter.domain for action in state.actions for parameter in action.parameters]
    return state.has_repeated_action_name or not all(isinstance(x, ir.Range) for x in domains)


def _list_source_states(expansions: list[_ActionExpansion]) -> Indices:
    return np.concatenate([expansion.state_of_choice for expansion in expansions])


def _check_duplicate_choices(expansions: list[_ActionExpansion], actions: Indices) -> None:
    states = _list_source_states(expansions)
    if (np.diff(states * (int(actions.max()) + 2) + actions) > 0).all():
        return
    is_duplicate = np.ones(len(states), dtype=bool)
    is_duplicate[find_unique_rows([states, actions], len(states))[0]] = False
    ends = np.cumsum([len(expansion.state_of_choice) for expansion in expansions])
    for expansion, row_mask in zip(expansions, np.split(is_duplicate, ends[:-1]), strict=True):
        if row_mask.any():
            error = EvaluationError(row_mask, _diagnose_duplicate_choice, expansion.action.span)
            expansion.batch.record_error(error)


def _diagnose_duplicate_choice(row: int, error_context: ErrorContext) -> Diagnostic:
    hint = "actions may share a name only if at most one of them is available in each state"
    return Diagnostic(f"{error_context} is defined twice", hint=hint)
