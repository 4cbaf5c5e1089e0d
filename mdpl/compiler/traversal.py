"""Traversal and transformation of the IR, and the names that its nodes read and bind."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, get_args

import numpy as np

from mdpl.compiler import ir

_EXPRESSION_TYPES = get_args(ir.Expression.__value__)


def _list_child_fields(node_type: type) -> list[str] | None:
    """Return the field names of `node_type` other than `span`, or None if it is not a node."""
    if not is_dataclass(node_type):
        return None
    return [item.name for item in fields(node_type) if item.name != "span"]


_get_child_fields: Callable[[type], list[str] | None] = cache(_list_child_fields)


def list_children(node: object) -> list[object]:
    """Return the items of a list, or the fields of a node; nothing for any other value."""
    if isinstance(node, list | tuple):
        return list(node)
    return [getattr(node, name) for name in _get_child_fields(type(node)) or ()]


def iterate_nodes(root: object) -> Iterator[object]:
    """Yield the nodes in `root`, a node or nested lists of nodes, but not in called functions."""
    stack = [root]
    while stack:
        if (names := _get_child_fields(type(node := stack.pop()))) is not None:
            yield node
            stack += [getattr(node, name) for name in names]
        elif isinstance(node, (list, tuple)):
            stack += node


def map_expressions[T](node: T, transform: Callable[[ir.Expression], ir.Expression]) -> T:
    """Return a copy of `node` with `transform` applied to each outermost expression inside it."""

    def map_value(value: Any) -> Any:
        if isinstance(value, _EXPRESSION_TYPES):
            return transform(value)
        if isinstance(value, (list, tuple)):
            return type(value)(map(map_value, value))
        return value if _get_child_fields(type(value)) is None else map_fields(value)

    def map_fields(value: Any) -> Any:
        names = _get_child_fields(type(value)) or ()
        return replace(value, **{name: map_value(getattr(value, name)) for name in names})

    result: T = map_fields(node)
    return result


def compute_structural_key(node: object) -> Hashable:
    """Return a hashable key of the IR `node` that ignores its source spans."""
    if children := list_children(node):
        return type(node), *map(compute_structural_key, children)
    return id(node) if isinstance(node, np.ndarray) else repr(node)


def contains_draw(root: object) -> bool:
    return any(isinstance(node, ir.Draw) for node in iterate_nodes(root))


def collect_names(*nodes: object) -> set[str]:
    """Return the names referenced in `nodes`, without descending into called functions."""
    return {node.name for node in iterate_nodes(nodes) if isinstance(node, ir.Name)}


def count_reads(*nodes: object) -> Counter[str]:
    """Return the number of references to each of `collect_names(nodes)`."""
    return Counter(node.name for node in iterate_nodes(nodes) if isinstance(node, ir.Name))


def collect_bound_names(*nodes: object) -> set[str]:
    """Return the variables that the `let` and `draw` steps in `nodes` bind."""
    return {node.name for node in iterate_nodes(nodes) if isinstance(node, ir.Let | ir.Draw)}


def include_read_lets(lets: Sequence[ir.Let], *nodes: object) -> list[object]:
    """Return `nodes`, and those of the ordered `lets` that they read, directly or indirectly."""
    result, names = list(nodes), collect_names(nodes) if lets else set()
    for let in reversed(lets):
        if let.name in names:
            result.append(let)
            names |= collect_names(let)
    return result


def find_constants(program: ir.Program, *nodes: object) -> set[str]:
    """Return the constants that `nodes` read, directly or through constants and functions."""
    definitions = _get_definitions(program)
    names: set[str] = set()
    while nodes:
        new_names = _collect_references(nodes) - names
        names |= new_names
        nodes = tuple(definitions[name] for name in new_names if name in definitions)
    return names & program.constants.keys()


def find_stage_readers(program: ir.Program) -> set[str]:
    """Return the constants and functions of `program` that read `stage`, directly or not."""
    readers: dict[str, list[str]] = {}
    for name, definition in _get_definitions(program).items():
        for reference in _collect_references(definition):
            readers.setdefault(reference, []).append(name)
    names = [ir.STAGE]
    for name in names:
        names += readers.pop(name, ())
    return set(names[1:])


def _get_definitions(program: ir.Program) -> dict[str, ir.Expression]:
    return program.constants | {name: f.body for name, f in program.functions.items()}


def _collect_references(root: object) -> set[str]:
    return {node.name for node in iterate_nodes(root) if isinstance(node, ir.Name | ir.Call)}
