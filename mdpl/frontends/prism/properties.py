"""Resolves properties against a program, and then against its states, which gives queries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from typing import override

import numpy as np

from mdpl.compiler.ir import Name
from mdpl.core.model import Model
from mdpl.core.objective import Direction, Goal, Objective
from mdpl.core.queries import Aggregate, Answer, Query, Threshold
from mdpl.core.transforms import has_multiple_choices
from mdpl.frontends.prism import syntax
from mdpl.frontends.prism.assembler import evaluate_predicate
from mdpl.frontends.prism.program import Program
from mdpl.frontends.prism.property_parser import SUPPORTED_HINT, PropertyText
from mdpl.frontends.prism.scope import Scope, format_value
from mdpl.frontends.prism.selection import PropertySelection
from mdpl.frontends.prism.states import count_words
from mdpl.frontends.prism.terms import FALSE, TRUE, Term
from mdpl.linalg.arrays import Indices, Mask
from mdpl.support import limits
from mdpl.support.errors import ModelError

PATH_OPERATORS = {"P": ("F", "G", "U"), "R": ("F", "C", "S"), "T": ("F",)}
NUMERIC_FILTERS: dict[str, Aggregate] = {"min": "min", "max": "max", "avg": "mean"}
BOOLEAN_FILTERS = ("forall", "exists")
BUILT_IN_LABELS = ("init", "deadlock")


@dataclass(frozen=True)
class _Property:
    """A query whose target, path and filter sets are terms, not yet state masks."""

    query: Query
    operator: Name
    scope: Scope
    needs_direction: bool  # neither `min`, `max` nor a threshold selects the policy
    goal_terms: tuple[Term, Term] | None  # the target and the path
    filter_term: Term | None  # None means the initial states


class _LabelScope(Scope):
    """A scope that declares a boolean variable for each built-in label or state pattern."""

    def __init__(self, program: Program, has_patterns: bool) -> None:
        super().__init__(program.scope.source, program.scope)
        self.program = replace(program, variables=list(program.variables))
        self._has_patterns = has_patterns

    @override
    def find_term(self, name: Name) -> Term | None:
        term, label = super().find_term(name), name.name[1:-1]
        if term or name.name[0] != '"' or not (self._has_patterns or label in BUILT_IN_LABELS):
            return term
        self.define_name(name, term := self.program.add_variable(label, 0, 1, True))
        return term


class PropertyCompiler:
    """Compiles the properties in `selection` to queries, resolving names before exploration.

    If `has_patterns`, an undeclared label is a state pattern. One of several properties may be
    invalid: its query is then an `Answer` with the error.
    """

    def __init__(
        self, program: Program, selection: PropertySelection, has_patterns: bool = False
    ) -> None:
        self._labels = _LabelScope(program, has_patterns)
        self._default_aggregate: Aggregate = "mean" if has_patterns else "common"
        self._variable_count, self._reward_names = len(program.variables), program.reward_names
        self._scope, texts = selection.select_properties(self._labels)
        self._properties: list[_Property | Answer] = []
        names: set[str | None] = set()
        for text in texts:
            if text.name and text.name in names:
                raise self._scope.create_error(f"two properties are named `{text.name}`", text.span)
            names.add(text.name)
            try:
                self._properties.append(self._resolve_property(text))
            except ModelError as error:
                error = text.find_unsupported_operator(self._scope.has_name) or error
                if len(texts) == 1:
                    raise error from None
                self._properties.append(Answer(text.name, text.text, notes=error.diagnostics))

    def create_stop_term(self) -> Term:
        """Return the predicate of the states at which exploration can stop, or FALSE.

        This requires a single property whose result is independent of those states' successors.
        """
        first_property, *other_properties = self._properties
        if (
            other_properties
            or isinstance(first_property, Answer)
            or not first_property.goal_terms
            or first_property.filter_term
        ):
            return FALSE
        if (goal := first_property.query.objective.goal) and goal.min_steps:
            return FALSE
        (target, path), builder = first_property.goal_terms, self._scope.builder
        condition = builder.create_disjunction([target, builder.create_negation(path)])
        reads_built_in_label = condition.last_variable >= self._variable_count
        return FALSE if reads_built_in_label else condition

    def create_queries(self, model: Model, words: Indices) -> tuple[Query | Answer, ...]:
        """Return a query per property. `words` are the packed states of `model`."""
        variables = self._labels.program.variables
        if labels := variables[self._variable_count :]:
            words = np.pad(words, ((0, 0), (0, count_words(variables) - words.shape[1])))
            for label in labels:
                mask = _get_label_mask(model, label.name)
                words[:, label.word] |= mask.astype(int) << label.shift
        evaluate_term = cache(partial(evaluate_predicate, variables=variables, words=words))
        return tuple(
            item if isinstance(item, Answer) else _create_query(item, model, evaluate_term)
            for item in self._properties
        )

    def _resolve_property(self, text: PropertyText) -> _Property:
        formula, scope = text.parse_property(), self._scope
        operator, path = formula.operator, formula.path
        if path.operator not in PATH_OPERATORS[operator.name]:
            message = f"`{operator.name}` with `{path.operator}` is not supported"
            raise scope.create_error(message, operator.span, SUPPORTED_HINT)
        threshold = self._resolve_threshold(formula)
        is_lower_bound = threshold is not None and threshold.is_lower_bound
        is_minimize = formula.direction == "min" if formula.direction else is_lower_bound
        min_steps, horizon = self._resolve_step_bounds(formula)
        goal = goal_terms = None
        if path.right:
            target = scope.resolve_expression(path.right, True)
            if path.operator == "G":
                target = scope.builder.create_negation(target)
            goal_terms = target, scope.resolve_expression(path.left, True) if path.left else TRUE
            empty_mask = np.zeros(0, dtype=bool)  # until the states are known
            goal = Goal(
                empty_mask, empty_mask, operator.name == "P", path.operator == "G", min_steps
            )
        objective = Objective(
            self._resolve_discount(path),
            horizon,
            path.operator == "S",
            Direction.MINIMIZE if is_minimize else Direction.MAXIMIZE,
            self._resolve_reward_name(formula),
            goal=goal,
            description=text.text,
        )
        aggregate = self._resolve_aggregate(formula, threshold)
        query = Query(objective, text.name, operator.name == "T", aggregate, None, threshold)
        needs_direction = not (formula.direction or threshold)
        filter_term = self._resolve_filter_states(formula)
        return _Property(query, operator, scope, needs_direction, goal_terms, filter_term)

    def _resolve_threshold(self, formula: syntax.Property) -> Threshold | None:
        if formula.threshold is None:
            return None
        relation, expression = formula.threshold
        bound = self._scope.evaluate_constant(expression, "double")
        if formula.operator.name == "P" and not 0 <= bound <= 1:
            message = f"the probability bound is {format_value(bound)}, expected 0 to 1"
            raise self._scope.create_error(message, expression.span)
        return Threshold(relation, bound)

    def _resolve_step_bounds(self, formula: syntax.Property) -> tuple[int, int | None]:
        """Return the inclusive step bounds of `formula`; the upper one may be None."""
        min_steps, max_steps = 0, None
        for relation, expression in formula.path.step_bounds:
            is_cumulative = formula.path.operator == "C" and relation.startswith("<")
            if formula.operator.name != "P" and not is_cumulative:
                message = f"`{formula.operator.name}` with `{formula.path.operator}{relation}`"
                message += " is not supported"
                raise self._scope.create_error(message, expression.span, SUPPORTED_HINT)
            bound = int(self._scope.evaluate_constant(expression, "int"))
            bound += {"<": -1, ">": 1}.get(relation, 0)
            if not min_steps <= bound <= limits.MAX_HORIZON:
                message = (
                    f"the step bound is {bound}, expected {min_steps} to {limits.MAX_HORIZON:,}"
                )
                raise self._scope.create_error(message, expression.span)
            min_steps = min_steps if relation.startswith("<") else bound
            max_steps = max_steps if relation.startswith(">") else bound
        return min_steps, max_steps

    def _resolve_discount(self, path: syntax.PathFormula) -> Fraction:
        if path.discount is None:
            return Fraction(1)
        if not 0 <= (gamma := self._scope.evaluate_constant(path.discount, "double")) <= 1:
            message = f"the discount factor is {format_value(gamma)}, expected 0 to 1"
            raise self._scope.create_error(message, path.discount.span)
        return Fraction(gamma)

    def _resolve_reward_name(self, formula: syntax.Property) -> str:
        name, operator, names = formula.reward_name, formula.operator, self._reward_names
        if operator.name != "R":
            if name:
                message = f"`{operator.name}` takes no reward structure"
                raise self._scope.create_error(message, name.span)
            return "steps" if operator.name == "T" else "probability"
        name_by_key = {f'"{item}"': item for item in names}
        name_by_key |= {str(index): item for index, item in enumerate(names, start=1)}
        if (key := name.name if name else "1") in name_by_key:
            return name_by_key[key]
        message = "the model has no reward structure" + (f" `{key}`" if name else "")
        hint = f"choose from {', '.join(names[:20])}" if names else "`T` counts the steps"
        raise self._scope.create_error(message, (name or operator).span, hint)

    def _resolve_aggregate(
        self, formula: syntax.Property, threshold: Threshold | None
    ) -> Aggregate:
        name = formula.filter_name
        allowed_filters = BOOLEAN_FILTERS if threshold else NUMERIC_FILTERS
        if name and name.name not in allowed_filters:
            kind = "a threshold" if threshold else "`=?`"
            message = f"`filter({name.name}, ...)` of {kind} is not supported"
            hint = f"choose from {', '.join(allowed_filters)}"
            raise self._scope.create_error(message, name.span, hint)
        if threshold:
            is_universal = not name or name.name == "forall"
            return "min" if threshold.is_lower_bound == is_universal else "max"
        return NUMERIC_FILTERS[name.name] if name else self._default_aggregate

    def _resolve_filter_states(self, formula: syntax.Property) -> Term | None:
        states = formula.filter_states
        if not formula.filter_name or (isinstance(states, Name) and states.name == '"init"'):
            return None
        return self._scope.resolve_expression(states, True) if states else TRUE


def _create_query(
    resolved_property: _Property, model: Model, evaluate_term: Callable[[Term], Mask]
) -> Query | Answer:
    query, objective, name = (
        resolved_property.query,
        resolved_property.query.objective,
        resolved_property.operator.name,
    )
    if resolved_property.needs_direction and has_multiple_choices(model.tensors):
        message = f"`{name}=?` depends on the policy, because the model has several choices"
        hint = f"write `{name}min=?` or `{name}max=?`"
        diagnostic = resolved_property.scope.source.create_diagnostic(
            message, resolved_property.operator.span, hint
        )
        return Answer(query.name, str(objective), notes=(diagnostic,))
    if objective.goal and resolved_property.goal_terms:
        target_mask, path_mask = map(evaluate_term, resolved_property.goal_terms)
        goal = replace(objective.goal, target_mask=target_mask, path_mask=path_mask)
        query = replace(query, objective=replace(objective, goal=goal))
    return (
        replace(query, state_mask=evaluate_term(resolved_property.filter_term))
        if resolved_property.filter_term
        else query
    )


def _get_label_mask(model: Model, label: str) -> Mask:
    if label in model.state_labels or label not in BUILT_IN_LABELS:
        return model.match_states(label)
    return model.initial_distribution > 0 if label == "init" else model.tensors.terminal_mask
