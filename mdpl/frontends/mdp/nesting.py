"""Nests the statements of a `state` block into actions, steps, cases and outcomes."""

import re
from typing import cast

from mdpl.compiler import ir
from mdpl.compiler.ir import (
    Action,
    Body,
    Case,
    InvalidExpression,
    Label,
    Literal,
    Outcome,
    State,
    Step,
)
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector, ParseError
from mdpl.frontends.mdp.scanner import ARROW
from mdpl.frontends.mdp.statements import (
    AttributeStatement,
    GridRow,
    InvalidStatement,
    Statement,
    Tile,
    is_invalid_statement,
    split_sections,
)
from mdpl.support import limits
from mdpl.support.source import SourceFile, Span

STATE_ATTRIBUTE_KEYWORDS = ("terminal", "final reward", "at", "minimize")
STEP_KEYWORDS = ("let", "draw", "reward", "cost", "metric")
_BODY_TYPES = {Outcome, Action, ir.Reward}


def nest_state(state: State, statements: list[Statement], diagnostics: DiagnosticCollector) -> None:
    """Populate `state` from the `statements` of its block."""
    statements = _extract_attributes(state, statements, diagnostics)
    preamble, actions = split_sections(statements, is_action_header)
    for statement in preamble:
        step = _replace_invalid_statement(statement, diagnostics.source)
        if not isinstance(step, ir.Let | ir.Reward):
            break
        state.steps.append(step)
    state.actions = [nest_action(header, body, diagnostics) for header, body in actions]
    if not (remaining_statements := preamble[len(state.steps) :]):
        return
    if not actions:
        chance_body = nest_body(Body(), remaining_statements, state.span, diagnostics)
        state.actions = [Action(None, [], None, chance_body, state.span)]
        return
    state.terminal = InvalidExpression(state.span)
    diagnostics.suppressed_names.update(
        getattr(statement, "name", "") for statement in remaining_statements
    )
    if any(isinstance(statement, InvalidStatement) for statement in remaining_statements):
        return
    if isinstance(remaining_statements[0], Outcome | Case | Step):
        hint = "in a state with actions, only `let` and `reward` may precede the first `action`"
        diagnostics.add_diagnostic(
            "statement is outside any `action`", remaining_statements[0].span, hint
        )
    else:
        diagnostics.record_error(create_misplaced_error(remaining_statements[0]))


def _extract_attributes(
    state: State, statements: list[Statement], diagnostics: DiagnosticCollector
) -> list[Statement]:
    """Apply the attribute statements to `state`, and return the other `statements`."""
    remaining_statements: list[Statement] = []
    attribute_spans: dict[str, Span] = {}
    for statement in statements:
        if type(statement) in _BODY_TYPES:  # most lines of a large file
            remaining_statements.append(statement)
        elif isinstance(statement, Label) or (
            isinstance(statement, AttributeStatement)
            and statement.keyword in STATE_ATTRIBUTE_KEYWORDS
        ):
            keyword = "label" if isinstance(statement, Label) else statement.keyword
            first_span = attribute_spans.setdefault(keyword, statement.span)
            if first_span != statement.span and keyword != "terminal":
                diagnostics.record_duplicate(f"`{keyword}` statement", statement.span, first_span)
            _apply_attribute(state, statement)
        elif is_invalid_statement(statement, "terminal"):
            state.terminal = InvalidExpression(statement.span)
        elif not is_invalid_statement(statement, "label", "at", "final", "minimize"):
            remaining_statements.append(statement)
    return remaining_statements


def _apply_attribute(state: State, statement: Label | AttributeStatement) -> None:
    match statement:
        case Label():
            state.label = statement
        case AttributeStatement("terminal", conditions):
            mark_terminal(state, conditions[0] if conditions else Literal(True, statement.span))
        case AttributeStatement("minimize", conditions):
            state.minimize = conditions[0] if conditions else Literal(True, statement.span)
        case AttributeStatement("at", [x, y]):
            state.position = x, y
        case AttributeStatement(_, [reward]):
            state.final_reward = reward


def mark_terminal(state: State, condition: ir.Expression) -> None:
    """Add `condition` to the disjunction `state.terminal`."""
    match state.terminal:
        case None:
            state.terminal = condition
        case ir.BooleanChain(operands, operators) if operators[0] == "or":
            operands.append(condition)
            operators.append("or")
        case InvalidExpression():
            pass
        case existing if not is_always_terminal(state):
            state.terminal = ir.BooleanChain([existing, condition], ["or"], condition.span)


def is_always_terminal(state: State) -> bool:
    return isinstance(state.terminal, Literal) and state.terminal.value is True


def is_action_header(statement: Statement) -> bool:
    if type(statement) is InvalidStatement:
        return statement.keyword == "action"
    return type(statement) is Action


def nest_action(
    header: Statement, statements: list[Statement], diagnostics: DiagnosticCollector
) -> Action:
    if isinstance(header, Action):
        header.body = nest_body(header.body, statements, header.span, diagnostics)
        return header
    statements = [InvalidStatement("let", header.span), *statements]  # its parameters are unknown
    body = nest_body(Body(), statements, header.span, diagnostics)
    return Action("", [], InvalidExpression(header.span), body, header.span)


def nest_body(
    body: Body, statements: list[Statement], span: Span, diagnostics: DiagnosticCollector
) -> Body:
    """Extend `body`, parsed from the header at `span`, with `statements`.

    Return an invalid body if the statements are in an illegal order.
    """
    outcomes = [statement for statement in statements if type(statement) is Outcome]
    step_count = 0 if body.outcomes else len(statements) - len(outcomes)
    if step_count and outcomes and all(type(x) is ir.Reward for x in statements[:step_count]):
        body.steps += cast(list[Step], statements[:step_count])
        statements = statements[step_count:]
    if len(outcomes) == len(statements) and (outcomes or body.outcomes):  # no order to check
        body.outcomes += outcomes
        return body
    try:
        _BodyBuilder(body, span, diagnostics).add_statements(statements)
        return body
    except ParseError as error:
        # An InvalidStatement is the likely cause, and was already reported.
        if not any(isinstance(statement, InvalidStatement) for statement in statements):
            diagnostics.record_error(error)
        return Body.create_invalid(span)


def _replace_invalid_statement(statement: Statement, source: SourceFile) -> Statement:
    """Return a placeholder of the intended kind if `statement` is an InvalidStatement."""
    if not isinstance(statement, InvalidStatement):
        return statement
    span = statement.span
    text, placeholder = source[span], InvalidExpression(span)
    outcomes = [Outcome(placeholder, ir.Target("", [], span), None, span)]
    has_arrow = re.search(ARROW, text)
    if statement.keyword == "when":
        return Case(placeholder, Body(outcomes=outcomes if has_arrow else []), span)
    if statement.keyword in STEP_KEYWORDS and not has_arrow:
        return ir.Reward(placeholder, span)
    if statement.keyword == "->" and has_arrow and not re.match(r"(?i)(if|elif|else|case)\b", text):
        return outcomes[0]
    return statement


class _BodyBuilder:
    def __init__(self, body: Body, span: Span, diagnostics: DiagnosticCollector) -> None:
        self.source = diagnostics.source
        self.body, self.span = body, span  # the innermost open body and its header
        self.cases = body.cases  # the list that receives the next case
        self.is_in_when = False
        self.depth = 0

    def add_statements(self, statements: list[Statement]) -> None:
        for parsed_statement in statements:
            statement = _replace_invalid_statement(parsed_statement, self.source)
            if isinstance(statement, Outcome):
                self.body.outcomes.append(statement)
            elif isinstance(statement, Case):
                self._open_case(statement)
            elif not isinstance(statement, Step):
                raise create_misplaced_error(statement)
            elif self.body.outcomes:
                hint = "move it above the outcomes, or attach a reward to one: `-> STATE reward 1`"
                step_keywords = "`let`, `draw`, `reward` and `cost`"
                if isinstance(statement, ir.Metric):
                    step_keywords, hint = (
                        "`metric`",
                        "move it above the outcomes, or into a `when` case",
                    )
                raise ParseError(f"{step_keywords} cannot follow an outcome", statement.span, hint)
            else:
                self.body.steps.append(statement)
        if not self.body.outcomes:
            raise self._create_missing_outcome_error()

    def _open_case(self, case: Case) -> None:
        if self.is_in_when and not self.body.outcomes:
            if case.condition is None:
                raise self._create_missing_outcome_error()
            hint = "join the two conditions with `and`, or give the first `when` an outcome"
            raise ParseError("a `when` cannot be nested in a `when`", case.span, hint)
        if not self.is_in_when and self.body.outcomes and self.depth:
            hint = "`otherwise` matches all remaining cases, so it must be last"
            raise ParseError("unreachable case after `otherwise`", case.span, hint)
        if not self.is_in_when and case.condition is None:
            hint = "write the remaining probability explicitly, as in `1 - p -> STATE`"
            raise ParseError("`otherwise` without a preceding `when`", case.span, hint)
        if not self.is_in_when and self.body.outcomes:
            hint = "move the preceding outcomes under an `otherwise`, after the cases"
            raise ParseError("`when` cannot follow an unconditional outcome", case.span, hint)
        self.cases.append(case)
        self.body, self.span, self.is_in_when = case.body, case.span, case.condition is not None
        if not self.is_in_when:
            self.cases = case.body.cases
            self.depth += 1
            if self.depth > limits.MAX_NESTING_DEPTH:
                message = f"`otherwise` nesting depth exceeds {limits.MAX_NESTING_DEPTH}"
                raise ParseError(message, case.span)

    def _create_missing_outcome_error(self) -> ParseError:
        header_text = self.source[self.span].partition("\n")[0]
        hint = "add a successor state: `-> STATE`"
        return ParseError(f"`{header_text}` has no outcome", self.span, hint)


def create_misplaced_error(statement: Statement, hint: str | None = None) -> ParseError:
    """Return the error for a `statement` that is outside the block that it requires."""
    match statement:
        case ir.PolicyRule():
            message = "an `in ... take` rule must be inside a `policy` block"
        case GridRow():
            message = "a row must be inside a `grid` block"
        case Tile():
            message = "`tile` must be inside a `grid` block"
        case AttributeStatement("terminal"):
            message = "`terminal` without a state name must be inside a `state` block"
        case AttributeStatement(keyword) if keyword in STATE_ATTRIBUTE_KEYWORDS:
            message = f"`{keyword}` must be inside a `state` block"
        case AttributeStatement(keyword):
            message = f"`{keyword.split()[0]}` must be inside a `grid` block"
        case ir.Metric():
            message = "`metric` must be inside a `state` or `action` block"
        case Label():
            message = "`label` must be inside a `state` block"
        case Action():
            message = "`action` must be inside a `state` block or a grid's `tile` block"
        case _:
            message = "statement must be inside a `state` or `action` block"
    return ParseError(message, statement.span, hint)
