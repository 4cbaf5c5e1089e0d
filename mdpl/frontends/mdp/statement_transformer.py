"""Lark callbacks that build statements. Each method is named after its grammar rule."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from lark import Token, v_args

from mdpl.compiler import ir
from mdpl.compiler.ir import Body, Expression, Outcome, Parameter, Target
from mdpl.frontends.mdp import statements
from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.expression_transformer import (
    ASCII_OPERATORS,
    ExpressionTransformer,
    Identifier,
    get_token_span,
    negate_expression,
    split_delimited,
)
from mdpl.frontends.mdp.statements import Statement
from mdpl.support import limits

PENDING_SPAN = (0, 0)  # replaced by `statement_parser`, which knows the statement's extent


class ParameterList(NamedTuple):
    items: list[Parameter]
    end: int


def _get_end_offset(children: Sequence[object]) -> int:
    """Return the end offset of the closing bracket, which is the last of `children`."""
    return get_token_span(cast(Token, children[-1]))[1]


def _create_body(outcome: Outcome | None) -> Body:
    return Body([], [outcome] if outcome else [], [])


@v_args(inline=True)
class StatementTransformer(ExpressionTransformer):
    # Top level

    def title(self, string: Token) -> Statement:
        return statements.Setting("title", "title", string[1:-1], PENDING_SPAN)

    def gamma(self, value: Expression) -> Statement:
        return statements.Setting("gamma", "gamma", value, PENDING_SPAN)

    def horizon(self, value: Expression) -> Statement:
        return statements.Setting("horizon", "horizon", value, PENDING_SPAN)

    def average(self) -> Statement:
        return statements.Setting("average", "average", True, PENDING_SPAN)

    def report(self) -> Statement:
        return statements.Setting("report cost", "reports_cost", True, PENDING_SPAN)

    def keep(self) -> Statement:
        return statements.Setting("keep reachable", "keeps_reachable", True, PENDING_SPAN)

    def keep_actions(self, *names: Identifier) -> Statement:
        action_names = [name.text for name in names]
        return statements.Setting("keep actions", "action_names", action_names, PENDING_SPAN)

    def grid(self) -> Statement:
        return statements.Setting("grid", "grid", True, PENDING_SPAN)

    def constant(self, name: Identifier, value: Expression) -> Statement:
        return statements.Constant(name.text, value, (0, name.span[1]))

    def distribution_constant(
        self, name: Identifier, shape: list[Expression], value: Expression
    ) -> Statement:
        return self.constant(name, ir.RandomConstant(value, False, shape, value.span))

    def domain_constant(
        self, name: Identifier, shape: list[Expression], domain: Expression
    ) -> Statement:
        return self.constant(name, ir.RandomConstant(domain, True, shape, domain.span))

    def function(self, name: Identifier, *children: Identifier | Expression) -> Statement:
        parameters = [child.text for child in children if isinstance(child, Identifier)]
        (body,) = (child for child in children if not isinstance(child, Identifier))
        return ir.Function(name.text, parameters, body, (0, name.span[1]))

    def start_statement(self, target: Target | None) -> Statement:
        transition = Outcome(None, target, None, target.span) if target else None
        return ir.Start(_create_body(transition), PENDING_SPAN)

    def terminals(self, *targets: Target) -> Statement:
        return statements.TerminalStatement(list(targets), PENDING_SPAN)

    def state(
        self, name: Identifier, parameters: ParameterList | None, guard: Expression | None
    ) -> Statement:
        return ir.State(name.text, parameters.items if parameters else [], guard, PENDING_SPAN)

    def policy(self, name: Identifier) -> Statement:
        return ir.Policy(name.text, [], PENDING_SPAN)

    def constraint(self, name: Identifier, relation: Token, bound: Expression) -> Statement:
        if (operator := relation.translate(ASCII_OPERATORS)) not in ("<=", ">="):
            message = f"a constraint must use `<=` or `>=`, got `{relation}`"
            raise ParseError(message, get_token_span(relation))
        return ir.Constraint(name.text, operator == "<=", bound, PENDING_SPAN)

    # In a state

    def minimize(self, guard: Expression | None) -> Statement:
        return statements.AttributeStatement("minimize", [guard] if guard else [], PENDING_SPAN)

    def terminal(self, guard: Expression | None) -> Statement:
        return statements.AttributeStatement("terminal", [guard] if guard else [], PENDING_SPAN)

    def final(self, reward: Expression) -> Statement:
        return statements.AttributeStatement("final reward", [reward], PENDING_SPAN)

    def label(self, string: Token) -> Statement:
        return ir.Label([string[1:-1]], get_token_span(string))

    def math_label(self, string: Token) -> Statement:
        return ir.Label([string[1:-1]], get_token_span(string), "math")

    def board_label(self, marks: Expression, column_count: Expression) -> Statement:
        return ir.Label([marks, column_count], PENDING_SPAN, "board")

    def at(self, x: Expression, y: Expression) -> Statement:
        return statements.AttributeStatement("at", [x, y], PENDING_SPAN)

    def action(
        self,
        name: Identifier,
        parameters: ParameterList | None,
        guard: Expression | None,
        reward: Expression | None,
        transition: Outcome | None,
    ) -> Statement:
        body = _create_body(transition)
        if reward:
            body.steps.append(ir.Reward(reward, reward.span))
        span = (0, parameters.end if parameters else name.span[1])
        return ir.Action(name.text, parameters.items if parameters else [], guard, body, span)

    # In an action

    def let(self, name: Identifier, value: Expression) -> Statement:
        return ir.Let(name.text, value, PENDING_SPAN)

    def reward(self, reward: Expression) -> Statement:
        return ir.Reward(reward, PENDING_SPAN)

    def metric(self, name: Identifier, increment: Expression) -> Statement:
        return ir.Metric(increment, PENDING_SPAN, name.text)

    def distribution_draw(self, name: Identifier, distribution: Expression) -> Statement:
        return ir.DistributionDraw(name.text, distribution, PENDING_SPAN)

    def domain_draw(
        self,
        name: Identifier,
        domain: Expression,
        guard: Expression | None,
        weight: Expression | None,
    ) -> Statement:
        return ir.DomainDraw(name.text, domain, guard, weight, PENDING_SPAN)

    def when(self, condition: Expression, transition: Outcome | None) -> Statement:
        return ir.Case(condition, _create_body(transition), (0, condition.span[1]))

    def otherwise(self, transition: Outcome | None) -> Statement:
        return ir.Case(None, _create_body(transition), PENDING_SPAN)

    def outcome(self, probability: Expression, transition: Outcome) -> Statement:
        transition.probability = probability
        return transition

    # In a grid

    def row(self, token: Token) -> Statement:
        return statements.GridRow("".join(token[1:-1].replace("\ufe0f", "").split()), PENDING_SPAN)

    def slip(self, probability: Expression) -> Statement:
        return statements.AttributeStatement("slip", [probability], PENDING_SPAN)

    def slip_any(self, probability: Expression) -> Statement:
        return statements.AttributeStatement("slip any", [probability], PENDING_SPAN)

    def bump(self, reward: Expression) -> Statement:
        return statements.AttributeStatement("bump reward", [reward], PENDING_SPAN)

    def bump_never(self) -> Statement:
        return statements.AttributeStatement("bump never", [], PENDING_SPAN)

    def tile(
        self, token: Token, reward: Expression | None, transition: Outcome | None
    ) -> Statement:
        character = token[len(token) // 2]  # the character may be quoted
        if transition is None:
            return statements.Tile(character, False, reward, None, PENDING_SPAN)
        if reward and transition.reward:
            message = f"`tile {character}` has two rewards"
            raise ParseError(message, transition.reward.span, "remove one of them")
        reward = reward or transition.reward
        return statements.Tile(character, False, reward, transition.target, PENDING_SPAN)

    def terminal_tile(self, token: Token, reward: Expression | None) -> Statement:
        return statements.Tile(token[len(token) // 2], True, reward, None, PENDING_SPAN)

    # In a policy

    def policy_rule(
        self, pattern: ir.Pattern | Token, guard: Expression | None, *choices: ir.PolicyChoice
    ) -> Statement:
        states = None if isinstance(pattern, Token) else pattern
        return ir.PolicyRule(states, guard, list(choices), PENDING_SPAN)

    def pattern(self, name: Identifier) -> ir.Pattern:
        return ir.Pattern(name.text, [], name.span)

    def family_pattern(self, name: Identifier, *children: Expression | Token) -> ir.Pattern:
        arguments = [None if isinstance(child, Token) else child for child in children[:-1]]
        return ir.Pattern(name.text, [*arguments], (name.span[0], _get_end_offset(children)))

    def policy_choice(
        self, action: Target | Token, probability: Expression | None
    ) -> ir.PolicyChoice:
        if isinstance(action, Token):
            return ir.PolicyChoice(None, probability, get_token_span(action))
        return ir.PolicyChoice(action, probability, action.span)

    # Clauses

    def name(self, first_token: Token | None, number_token: Token | None = None) -> Identifier:
        if first_token is not None and number_token is None:
            text = first_token[1:-1] if first_token.type == "STRING" else first_token.value
            if not text.strip():
                raise ParseError("a name cannot be blank", get_token_span(first_token))
            return Identifier(text, get_token_span(first_token))
        tokens = [token for token in (first_token, number_token) if token]
        text = "".join(tokens).translate(ASCII_OPERATORS)
        if not tokens[-1].isdigit() or len(text) > limits.MAX_NUMBER_LENGTH:
            hint = f'write "{text[:40]}" in quotes; a probability must precede the arrow'
            message = f"a numeric name must be an integer, got `{text[:40]}`"
            raise ParseError(message, get_token_span(*tokens), hint)
        return Identifier(str(int(text)), get_token_span(*tokens))

    def parameters(self, *children: Parameter | Token) -> ParameterList:
        items = [child for child in children if isinstance(child, Parameter)]
        return ParameterList(items, _get_end_offset(children))

    def parameter(
        self, name: Identifier, length: Expression | None, domain: Expression
    ) -> Parameter:
        return Parameter(name.text, length, domain, (name.span[0], domain.span[1]))

    def cost(self, cost: Expression) -> Expression:
        return negate_expression(cost, cost.span)

    def normal_reward(self, distribution: Expression) -> ir.Call:
        match distribution:
            case ir.Call("normal", [_, _] as arguments):
                return ir.Call(ir.NORMAL_REWARD, arguments, distribution.span)
        hint = "for a discrete reward, write `draw x ~ DISTRIBUTION` and then `reward x`"
        raise ParseError("a random reward must be `normal(MEAN, SD)`", distribution.span, hint)

    def normal_cost(self, distribution: Expression) -> Expression:
        reward = self.normal_reward(distribution)
        reward.arguments[0] = self.cost(reward.arguments[0])
        return reward

    def shape(self, *lengths: Expression) -> list[Expression]:
        return list(lengths)

    def transition(self, arrow: Token, target: Target, reward: Expression | None) -> Outcome:
        return Outcome(None, target, reward, (get_token_span(arrow)[0], (reward or target).span[1]))

    def target(self, name: Identifier) -> Target:
        return Target(name.text, [], name.span)

    def family_target(self, name: Identifier, *children: Expression | Token) -> Target:
        arguments, (_, end) = split_delimited(children)
        return Target(name.text, arguments, (name.span[0], end))
