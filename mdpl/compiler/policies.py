"""Compiles each `policy` block to π(a | s), with one probability per choice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpl.compiler import ir, validation
from mdpl.compiler.action_table import ActionTable
from mdpl.compiler.evaluation.active_mask import ALL_ROWS, NO_ROWS
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import CHUNK_SIZE, broadcast_column, enumerate_segments
from mdpl.compiler.evaluation.comparisons import is_equal
from mdpl.compiler.evaluation.errors import (
    ErrorContext,
    EvaluationError,
    attach_span,
    create_factory,
)
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.scalars import SYMBOL, Scalar
from mdpl.compiler.evaluation.value_format import format_call, truncate_text
from mdpl.compiler.evaluation.values import ItemList
from mdpl.compiler.families import StateFamily, get_arguments
from mdpl.compiler.state_space import StateSpace
from mdpl.core import invariants
from mdpl.core.model import Model
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support.errors import Diagnostic, suggest_spelling

_UNUSED_RULE_HINT = "it matches no state with an action, or earlier rules match all of its states"


@dataclass(eq=False)
class PolicyCompiler:
    context: CompilationContext
    state_space: StateSpace
    action_table: ActionTable
    model: Model  # without policies

    def compile_policy(self, policy: ir.Policy) -> Numbers:
        """Return π(a | s) per choice for `policy`, using each state's first matching rule."""
        context, error_log = self.context, self.context.error_log
        mdp, error_count = self.model.tensors, error_log.error_count
        first_choices = mdp.choice_offsets[:-1]
        choice_counts = np.diff(mdp.choice_offsets)
        probabilities = context.create_zeros(mdp.choice_count)
        unmatched_mask = self.model.decision_mask.copy()
        for rule in policy.rules:
            is_used = False
            for states, scope in self._find_matches(rule, unmatched_mask, choice_counts):
                unmatched_mask[states], is_used = False, True
                self._apply_rule(rule, states, scope, probabilities)
                context.error_tracker.finish_body()
            if not is_used and error_log.error_count == error_count:
                message = "this policy rule never applies"
                context.add_warning(message, rule.span, _UNUSED_RULE_HINT)
        uncovered_states = np.flatnonzero(unmatched_mask & (choice_counts > 1))
        if len(uncovered_states) and error_log.error_count == error_count:
            diagnostic_factory = partial(_diagnose_uncovered_state, policy)
            self._create_scope(uncovered_states).exclude_invalid_rows(
                ALL_ROWS, diagnostic_factory, policy.span
            )
        probabilities[first_choices[choice_counts == 1]] = context.create_zeros(1) + 1
        return probabilities

    def _create_scope(self, states: Indices) -> Scope:
        batch = EvaluationBatch(self.context, len(states))
        batch.describe_row = lambda _, row: ErrorContext(self.model.states[int(states[row])])
        return Scope(batch)

    def _find_matches(
        self, rule: ir.PolicyRule, unmatched_mask: Mask, choice_counts: Indices
    ) -> Iterator[tuple[Indices, Scope]]:
        """Yield the states in `unmatched_mask` that `rule` matches, with its pattern's bindings."""
        if rule.pattern is None:
            candidates = np.flatnonzero(unmatched_mask & (choice_counts > 1))
        else:
            family = self.state_space.families[rule.pattern.name]
            if family.is_invalid:
                EvaluationBatch(self.context).record_error(EvaluationError(ALL_ROWS, None))
            if not self._validate_bindings(rule.pattern, family):
                return
            members = np.flatnonzero(unmatched_mask[family.offset :][: family.member_count])
            candidates = family.offset + members
        for start in range(0, len(candidates), CHUNK_SIZE):
            states = candidates[start : start + CHUNK_SIZE]
            scope = self._create_scope(states)
            if rule.pattern is not None and rule.pattern.arguments:
                match = partial(self._match_pattern, rule.pattern, states)
                scope, is_match = scope.run_with_recovery(match, NO_ROWS, rule.pattern.span)
                scope = scope.filter_rows(is_match)
            if scope := scope.apply_condition(rule.condition):
                yield states[scope.get_active_rows()], scope.compact_rows()

    def _match_pattern(self, pattern: ir.Pattern, states: Indices, scope: Scope) -> Mask:
        family = self.state_space.families[pattern.name]
        members = family.create_scope(self.context, states - family.offset).batch
        values = get_arguments(members, family.state.parameters)
        pairs = list(zip(pattern.arguments, values, strict=True))
        scope.batch.variables |= {
            argument.name: value for argument, value in pairs if isinstance(argument, ir.Binding)
        }
        for argument, value in pairs:
            if scope and not (argument is None or isinstance(argument, ir.Binding)):
                expected_value = scope.evaluate_expression(argument)
                scope = scope.filter_rows(is_equal(expected_value, value, scope))
        return scope.mask

    def _validate_bindings(self, pattern: ir.Pattern, family: StateFamily) -> bool:
        """Record an error for each unused binding of a symbol-valued parameter in `pattern`.

        Such a binding is likely a misspelled symbol, and would match every value.
        Return True if `pattern` has no such binding.
        """
        is_valid, symbols = True, self.context.program.symbols
        for argument, axis in zip(pattern.arguments, family.axes, strict=False):
            if not isinstance(argument, ir.Binding) or argument.is_used or axis.length:
                continue
            domain_symbols = [
                item.format_entry(0, symbols)
                for item in (axis.domain.items if isinstance(axis.domain, ItemList) else [])
                if isinstance(item, Scalar) and item.has_kind(SYMBOL)
            ]
            if domain_symbols:
                diagnostic_factory = create_factory(
                    f"`{argument.name}` is not a value of `{axis.parameter.name}`,"
                    " so it would match every value",
                    suggest_spelling(argument.name, domain_symbols)
                    or "write `*` to match any value",
                )
                error = EvaluationError(ALL_ROWS, diagnostic_factory, argument.span)
                EvaluationBatch(self.context).record_error(error)
                is_valid = False
        return is_valid

    def _apply_rule(
        self, rule: ir.PolicyRule, states: Indices, scope: Scope, probabilities: Numbers
    ) -> None:
        """Add the distribution of `rule` to the `probabilities` of the choices of `states`."""
        offsets = self.model.tensors.choice_offsets
        choice_counts = offsets[states + 1] - offsets[states]
        row_of_choice, local_indices = enumerate_segments(choice_counts)
        choices = offsets[states][row_of_choice] + local_indices
        expressions = [policy_choice.probability for policy_choice in rule.choices]
        valid_scope, columns = validation.evaluate_distribution(
            scope, expressions, rule.span, _diagnose_probability, _diagnose_probability_sum
        )
        for policy_choice, column in zip(rule.choices, columns, strict=True):
            if policy_choice.action is None:
                probabilities[choices] += (column / choice_counts)[row_of_choice]
                continue
            match = partial(self._match_action, policy_choice.action, row_of_choice, choices)
            support_scope = valid_scope.filter_rows(column > 0)
            _, selected_mask = support_scope.run_with_recovery(match, NO_ROWS.repeat(len(choices)))
            column = broadcast_column(column, len(states))
            probabilities[choices[selected_mask]] += column[row_of_choice[selected_mask]]

    def _match_action(
        self, action: ir.Target, row_of_choice: Indices, choices: Indices, scope: Scope
    ) -> Mask:
        """Return the mask of the `choices` with `action`; raise for each row that lacks it."""
        arguments = [scope.evaluate_expression(argument) for argument in action.arguments]
        actions = self.model.action_of_choice[choices]

        def diagnostic_factory(row: int, error_context: ErrorContext) -> Diagnostic:
            name = format_call(action.name, arguments, row, self.context.program.symbols)
            available_actions = map(self.model.get_action_name, choices[row_of_choice == row][:20])
            action_list = ", ".join(f"`{name}`" for name in available_actions)
            hint = f"available actions: {truncate_text(action_list, 80)}"
            return Diagnostic(f"action `{name}` is not available in {error_context}", hint=hint)

        with attach_span(action.span):
            requested_actions = self.action_table.find_actions(action.name, arguments, scope)
            selected_mask: Mask = actions == requested_actions[row_of_choice]
            match_counts = np.bincount(row_of_choice[selected_mask], minlength=scope.batch.size)
            scope.raise_for_rows(match_counts == 0, diagnostic_factory)
        return selected_mask & broadcast_column(scope.mask, scope.batch.size)[row_of_choice]


def _diagnose_uncovered_state(
    policy: ir.Policy, row: int, error_context: ErrorContext
) -> Diagnostic:
    hint = "add a rule for it, or end with `in * take *`"
    return Diagnostic(f"policy `{policy.name}` has no rule for {error_context}", hint=hint)


def _diagnose_probability(state: str, probability: float) -> Diagnostic:
    message = f"an action in {state} has probability {probability:.12g}"
    return replace(invariants.diagnose_probability(state, probability), message=message)


def _diagnose_probability_sum(state: str, terms: list[float]) -> Diagnostic:
    message = f"action probabilities in {state} sum to {sum(terms):.12g}, expected 1"
    return replace(invariants.diagnose_probability_sum(state, terms), message=message)
