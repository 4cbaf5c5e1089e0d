"""Running error analysis: for a term, another term that bounds its floating-point error."""

import math
from functools import partial, reduce

from mdpl.frontends.prism import machine
from mdpl.frontends.prism.terms import CONDITIONAL, Term, TermBuilder


class ErrorAnalysis:
    """Creates first-order error bounds, in units of the unit roundoff."""

    def __init__(self, builder: TermBuilder) -> None:
        self._builder, self._zero = builder, builder.create_number(0)
        self._errors: dict[Term, Term] = {}
        self._create_product = partial(builder.create_operation, machine.MULTIPLY)
        self._create_quotient = partial(builder.create_operation, machine.DIVIDE)

    def create_error(self, root: Term) -> Term:
        """Return a bound on the absolute error of `root`."""
        stack = [root]
        while stack:
            term = stack[-1]
            operands = () if term.is_correctly_rounded else term.operands[-2:]
            if pending_operands := [operand for operand in operands if operand not in self._errors]:
                stack += pending_operands
            elif stack.pop() not in self._errors:
                self._errors[term] = self._propagate_errors(term)
        return self._errors[root]

    def create_probability_errors(self, term: Term) -> tuple[Term, Term]:
        """Return terms for the relative error of `term` if positive, else its absolute error."""
        builder, error = self._builder, self.create_error(term)
        is_positive = builder.create_comparison(machine.LESS, self._zero, term)
        return (
            builder.create_conditional(is_positive, self._create_quotient(error, term), self._zero),
            builder.create_conditional(is_positive, self._zero, error),
        )

    def create_reward_scale(self, term: Term) -> Term:
        """Return the error scale of the reward `term`: its magnitude plus its error bound."""
        magnitude = self._create_magnitude(term)
        if term.is_correctly_rounded:
            return magnitude
        return self._create_sum(magnitude, self.create_error(term))

    def _propagate_errors(self, term: Term) -> Term:
        if term.is_integer or term.opcode == machine.FLOOR:
            return self._zero
        magnitude = self._create_magnitude(term)
        if term.is_correctly_rounded:
            return magnitude
        left_error, right_error = (self._errors[operand] for operand in term.operands[-2:])
        if term.opcode == CONDITIONAL:
            return self._builder.create_conditional(term.operands[0], left_error, right_error)
        left, right = map(self._create_magnitude, term.operands)
        builder, add, multiply, divide = (
            self._builder,
            self._create_sum,
            self._create_product,
            self._create_quotient,
        )
        match term.opcode:
            case machine.MULTIPLY:
                error = add(multiply(right, left_error), multiply(left, right_error))
            case machine.DIVIDE:
                error = divide(add(left_error, multiply(magnitude, right_error)), right)
            case machine.POWER:
                base_error = divide(multiply(right, left_error), left)
                relative_error = add(
                    base_error, multiply(self._create_log_magnitude(left), right_error)
                )
                product = multiply(left, right)
                is_exact = builder.create_comparison(machine.EQUAL, product, self._zero)
                error = multiply(magnitude, add(relative_error, builder.create_number(2)))
                return builder.create_conditional(is_exact, self._zero, error)
            case machine.LOG:
                base_error = divide(multiply(magnitude, right_error), right)
                relative_error = add(divide(left_error, left), base_error)
                error = add(
                    divide(relative_error, self._create_log_magnitude(right)), magnitude, magnitude
                )
            case _:
                error = add(left_error, right_error)
        return add(error, magnitude)

    def _create_sum(self, *terms: Term) -> Term:
        return reduce(partial(self._builder.create_operation, machine.ADD), terms)

    def _create_log_magnitude(self, term: Term) -> Term:
        """Return the term for the absolute value of the natural logarithm of `term`."""
        base = self._builder.create_number(math.e)
        return self._create_magnitude(self._builder.create_operation(machine.LOG, term, base))

    def _create_magnitude(self, term: Term) -> Term:
        negated_term = self._builder.create_operation(machine.SUBTRACT, self._zero, term)
        return self._builder.create_operation(machine.MAX, term, negated_term)
