"""Rewrites a program so that `stage` is a variable, which no expression reads indirectly."""

from dataclasses import replace
from itertools import islice

from mdpl.compiler import ir
from mdpl.compiler.traversal import (
    collect_names,
    find_stage_readers,
    iterate_nodes,
    map_expressions,
)

MAX_INLINED_NODES = 2_000  # of a `let`; a chain of them can double in size at each step


class UnsupportedProgramError(Exception):
    """The program cannot be planned, so each of its stages must be compiled."""


def reads_stage(*nodes: object) -> bool:
    return ir.STAGE in collect_names(nodes)


def add_stage_arguments(program: ir.Program) -> ir.Program:
    """Return `program` with `stage` as an argument of the constants and functions that read it."""
    stage_readers = find_stage_readers(program)
    constants = {name: node for name, node in program.constants.items() if name in stage_readers}
    function_names = stage_readers & program.functions.keys()
    roots = [*program.states.values(), *constants.values(), *program.functions.values()]
    for node in iterate_nodes(roots):
        if isinstance(node, ir.RandomConstant) or constants.keys() & _list_local_names(node):
            raise UnsupportedProgramError

    def rewrite_expression(node: ir.Expression) -> ir.Expression:
        node, stage = map_expressions(node, rewrite_expression), ir.Name(ir.STAGE, node.span)
        if isinstance(node, ir.Name) and node.name in constants:
            return ir.Call(f"~{node.name}()", [stage], node.span)
        if isinstance(node, ir.Call) and node.name in function_names:
            return replace(node, arguments=[*node.arguments, stage])
        return node

    functions = dict(program.functions)
    for name in function_names:
        function = map_expressions(functions[name], rewrite_expression)
        functions[name] = replace(function, parameters=[*function.parameters, ir.STAGE])
    for name, node in constants.items():
        functions[f"~{name}()"] = ir.Function(name, [ir.STAGE], rewrite_expression(node), node.span)
    excluded_names = {ir.STAGE, *constants}
    return replace(
        program,
        constants={name: x for name, x in program.constants.items() if name not in excluded_names},
        functions=functions,
        states={
            name: _inline_state_lets(map_expressions(x, rewrite_expression))
            for name, x in program.states.items()
        },
    )


def inline_let[T](let: ir.Let, root: T) -> T:
    """Return `root` with the value of `let` in place of its variable."""
    if any(islice(iterate_nodes(let), MAX_INLINED_NODES, None)):
        raise UnsupportedProgramError
    free_names = {let.name, *collect_names(let)}

    def substitute_variable(node: ir.Expression) -> ir.Expression:
        if isinstance(node, ir.Name):
            return let.value if node.name == let.name else node
        is_captured = not free_names.isdisjoint(_list_local_names(node))
        if is_captured and let.name in collect_names(node):
            raise UnsupportedProgramError
        return map_expressions(node, substitute_variable)

    return map_expressions(root, substitute_variable)


def _inline_state_lets(state: ir.State) -> ir.State:
    """Return `state` without the `let`s that read `stage`."""
    while let := next(filter(reads_stage, state.lets), None):
        state = inline_let(let, replace(state, steps=[x for x in state.steps if x is not let]))
    return state


def _list_local_names(node: object) -> list[str]:
    """Return the variables that `node` binds within an expression, which may shadow other names."""
    if isinstance(node, ir.Comprehension):
        return [clause.name for clause in node.clauses]
    return node.parameters if isinstance(node, ir.Function) else []
