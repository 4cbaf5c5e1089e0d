"""Bounds the polynomial degree of a model in one of its constants, from the IR alone.

A degree of `math.inf` means that the dependence may not be polynomial: the constant reaches a
condition, an index, a divisor or a built-in function. Unknown nodes are treated in the same way.
"""

import math
from collections.abc import Mapping

from mdpl.compiler import ir
from mdpl.compiler.traversal import list_children
from mdpl.core.model import Degrees

type Environment = Mapping[str, float]  # the degree of each variable in scope


def compute_degrees(program: ir.Program, *constants: str) -> Degrees:
    """Return upper bounds on the total degrees of `program` in `constants`."""
    return _DegreeAnalysis(program, constants).analyze_program()


class _DegreeAnalysis:
    def __init__(self, program: ir.Program, constants: tuple[str, ...]) -> None:
        self.program = program
        self.constants: dict[str, float] = {}
        self.call_degrees: dict[tuple[str, tuple[float, ...]], float] = {}
        self.transition_degree = self.reward_degree = 0.0
        for name, value in program.constants.items():
            self.constants[name] = 1 if name in constants else self.get_degree(value, {})

    def analyze_program(self) -> Degrees:
        program = self.program
        self.check_structure({}, program.horizon, program.terminal_targets)
        for state in program.states.values():
            scope = self.bind_parameters(state.parameters, {})
            self.check_structure(scope, state.condition)
            scope, _ = self.visit_steps(state.steps, scope, 0)
            self.check_structure(scope, state.terminal)
            self.add_reward(state.final_reward, scope, 0)
            for action in state.actions:
                action_scope = self.bind_parameters(action.parameters, scope)
                self.check_structure(action_scope, action.condition)
                self.visit_body(action.body, action_scope, 0)
        gamma_degree = self.get_degree(program.gamma, {})
        return Degrees(self.transition_degree + gamma_degree, self.reward_degree)

    def check_structure(self, scope: Environment, *nodes: object) -> None:
        """Set `transition_degree` to inf if the structural `nodes` depend on the constants."""
        self.transition_degree += self.require_constant(scope, *nodes)

    def add_reward(
        self, reward: ir.Expression | None, scope: Environment, probability_degree: float
    ) -> None:
        """Raise `reward_degree` to at least the degree of `reward` plus `probability_degree`."""
        if reward is not None:
            degree = probability_degree + self.get_degree(reward, scope)
            self.reward_degree = max(self.reward_degree, degree)

    def bind_parameters(self, parameters: list[ir.Parameter], scope: Environment) -> Environment:
        for parameter in parameters:
            self.check_structure(scope, parameter.length, parameter.domain)
            scope = {**scope, parameter.name: 0}
        return scope

    def visit_body(self, body: ir.Body, scope: Environment, probability_degree: float) -> None:
        """Record the degrees of `body`, whose probability has the degree `probability_degree`."""
        scope, probability_degree = self.visit_steps(body.steps, scope, probability_degree)
        for case in body.cases:
            self.check_structure(scope, case.condition)
            self.visit_body(case.body, scope, probability_degree)
        for outcome in body.outcomes:
            outcome_degree = probability_degree + self.get_degree(outcome.probability, scope)
            self.transition_degree = max(self.transition_degree, outcome_degree)
            self.check_structure(scope, outcome.target.arguments)
            self.add_reward(outcome.reward, scope, outcome_degree)

    def visit_steps(
        self, steps: list[ir.Step], scope: Environment, probability_degree: float
    ) -> tuple[Environment, float]:
        for step in steps:
            match step:
                case ir.Let():
                    scope = {**scope, step.name: self.get_degree(step.value, scope)}
                case ir.Reward():
                    self.add_reward(step.amount, scope, probability_degree)
                case ir.DistributionDraw():
                    probability_degree += self.get_distribution_degree(step.distribution, scope)
                    scope = {**scope, step.name: 0}
                case ir.DomainDraw():
                    scope = {**scope, step.name: self.get_degree(step.domain, scope)}
                    self.check_structure(scope, step.condition, step.weight)
                case _:
                    self.check_structure(scope, step)
        return scope, probability_degree

    def get_distribution_degree(self, node: ir.Expression, scope: Environment) -> float:
        if self.program.is_builtin_call(node):
            match node.name, node.arguments:
                case "bernoulli", [probability]:
                    return self.get_degree(probability, scope)
                case "binomial", [trials, probability]:
                    if (trial_count := self.get_literal(trials, scope)) > 0:
                        return trial_count * self.get_degree(probability, scope)
        return self.get_degree(node, scope)

    def get_literal(self, node: ir.Expression, scope: Environment) -> int:
        """Return the value of `node` if it is or names an integer literal, and otherwise 0."""
        if isinstance(node, ir.Name) and node.name not in scope:
            node = node if self.constants.get(node.name, 1) else self.program.constants[node.name]
        return node.value if isinstance(node, ir.Literal) and type(node.value) is int else 0

    def get_degree(self, node: object, scope: Environment) -> float:
        """Return the polynomial degree of `node`; for a list or table, that of its values."""
        match node:
            case ir.Name():
                return scope.get(node.name, self.constants.get(node.name, 0))
            case ir.Unary(operator="+" | "-"):
                return self.get_degree(node.operand, scope)
            case ir.ArithmeticChain():
                return self.get_chain_degree(node, scope)
            case ir.Conditional():
                conditions, values = zip(*node.branches, strict=True)
                degree = self.get_max_degree(scope, *values, node.default)
                return degree + self.require_constant(scope, *conditions)
            case ir.Call(ir.NORMAL_REWARD, [mean, deviation]):
                return self.get_degree(mean, scope) + self.require_constant(scope, deviation)
            case ir.Call() if node.name in self.program.functions:
                return self.get_call_degree(node, scope)
        return self.get_collection_degree(node, scope)

    def get_collection_degree(self, node: object, scope: Environment) -> float:
        match node:
            case ir.ListLiteral() if not isinstance(node, ir.SetLiteral):
                return self.get_max_degree(scope, *node.items)
            case ir.TableLiteral():
                degree = self.get_max_degree(scope, *node.values)
                return degree + self.require_constant(scope, *node.keys)
            case ir.Index():
                degree = self.get_degree(node.container, scope)
                return degree + self.require_constant(scope, node.index)
            case ir.Comprehension():
                return self.get_comprehension_degree(node, scope)
            case ir.Call(name="sum"):
                return self.get_max_degree(scope, *node.arguments)
        return self.require_constant(scope, *list_children(node))

    def get_comprehension_degree(self, node: ir.Comprehension, scope: Environment) -> float:
        for clause in node.clauses:
            scope = {**scope, clause.name: self.get_degree(clause.domain, scope)}
            if self.require_constant(scope, clause.condition):
                return math.inf
        return self.get_degree(node.element, scope)

    def get_max_degree(self, scope: Environment, *nodes: object) -> float:
        return max((self.get_degree(node, scope) for node in nodes), default=0)

    def require_constant(self, scope: Environment, *nodes: object) -> float:
        """Return 0 if `nodes` are independent of the constant, and otherwise `math.inf`."""
        return math.inf if self.get_max_degree(scope, *nodes) else 0

    def get_chain_degree(self, chain: ir.ArithmeticChain, scope: Environment) -> float:
        degree = self.get_degree(chain.operands[0], scope)
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            operand_degree = self.get_degree(operand, scope)
            if operator in ("+", "-"):
                degree = max(degree, operand_degree)
            elif operator == "*":
                degree += operand_degree
            elif operator == "**" and (exponent := self.get_literal(operand, scope)) > 0:
                degree *= exponent
            elif operand_degree or (degree and operator != "/"):
                degree = math.inf
        return degree

    def get_call_degree(self, call: ir.Call, scope: Environment) -> float:
        function = self.program.functions[call.name]
        key = call.name, tuple(self.get_degree(argument, scope) for argument in call.arguments)
        if key not in self.call_degrees:
            arguments = dict(zip(function.parameters, key[1], strict=True))
            self.call_degrees[key] = self.get_degree(function.body, arguments)
        return self.call_degrees[key]
