"""Finds the constants on which the states, transitions and policies of a program depend."""

from mdpl.compiler import ir
from mdpl.compiler.traversal import (
    collect_names,
    find_constants,
    include_read_lets,
)


def find_structural_constants(program: ir.Program) -> set[str]:
    """Return the constants that `program` reads outside rewards, `gamma` and `horizon`."""
    nodes = map(_list_structural_nodes, program.states.values())
    return find_constants(
        program, program.start, program.policies, program.terminal_targets, *nodes
    )


def _list_structural_nodes(state: ir.State) -> list[object]:
    """Return the IR nodes of `state`, except rewards and the `let`s that only rewards read."""
    nodes: list[object] = [state.parameters, state.condition, state.terminal, state.minimize]
    nodes += state.label, state.position
    lets = state.lets
    for action in state.actions:
        nodes += action.parameters, action.condition, action.tile_condition
        for body, _ in action.body.iterate_bodies():
            lets += [step for step in body.steps if isinstance(step, ir.Let)]
            nodes += body.draws
            nodes += [case.condition for case in body.cases]
            nodes += [(outcome.probability, outcome.target) for outcome in body.outcomes]
    # An unused `let` can still fail, and a pass that computes only rewards may skip it.
    used_names = collect_names(state) if lets else set()
    return include_read_lets(lets, *nodes, *(let for let in lets if let.name not in used_names))
