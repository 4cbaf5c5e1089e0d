"""Groups a flat list of operands and operators by precedence, with the shunting-yard algorithm."""

from collections.abc import Iterable
from typing import NamedTuple

from lark import Token

from mdpl.compiler import ir
from mdpl.compiler.ir import Expression

NEGATION = "unary -"
PRECEDENCE_LEVELS = ("=>", "<=>", "|", "&", "!", "=,!=", "<,<=,>,>=", "+,-", "*,/", "^", NEGATION)
PRECEDENCE = {
    name: level for level, names in enumerate(PRECEDENCE_LEVELS) for name in names.split(",")
}
ARITHMETIC_OPERATORS = ("+", "-", "*", "/", "^")


class _PendingOperator(NamedTuple):
    """An operator on the stack, whose right operand is not yet parsed."""

    precedence: int
    token: Token
    left: Expression | None  # None for a prefix operator


def group_operations(items: Iterable[Token | Expression]) -> Expression:
    """Return the expression of `items`. Every binary operator but `=>` associates to the left."""
    stack: list[_PendingOperator] = []
    operand: Expression | None = None
    for item in items:
        if not isinstance(item, Token):
            operand = item
            continue
        precedence = PRECEDENCE[NEGATION if operand is None and item.value == "-" else item.value]
        while operand and stack and stack[-1].precedence >= precedence + (item.value == "=>"):
            operand = _apply_operator(stack.pop(), operand)
        stack.append(_PendingOperator(precedence, item, operand))
        operand = None
    assert operand
    while stack:
        operand = _apply_operator(stack.pop(), operand)
    return operand


def _apply_operator(pending_operator: _PendingOperator, right: Expression) -> Expression:
    """Apply `pending_operator` to `right`, extending a left operator chain to limit depth."""
    left, operator = pending_operator.left, pending_operator.token.value
    if left is None:
        return ir.Unary(operator, right, (pending_operator.token.start_pos or 0, right.span[1]))
    span = left.span[0], right.span[1]
    if operator == "=>":
        return ir.BooleanChain([ir.Unary("!", left, left.span), right], ["|"], span)
    if operator not in ("&", "|", *ARITHMETIC_OPERATORS):
        return ir.ComparisonChain([left, right], [operator], span)
    is_arithmetic = operator in ARITHMETIC_OPERATORS
    chain: ir.ArithmeticChain | ir.BooleanChain
    if (isinstance(left, ir.ArithmeticChain) and is_arithmetic) or (
        isinstance(left, ir.BooleanChain) and left.operators[0] == operator
    ):
        chain = left
    else:
        chain = (ir.ArithmeticChain if is_arithmetic else ir.BooleanChain)([left], [], span)
    chain.operands.append(right)
    chain.operators.append(operator)
    chain.span = span
    return chain
