"""Enumerates the states that satisfy the initial condition, pruning partial valuations."""

import math
from collections import defaultdict

import numpy as np

from mdpl.frontends.prism.assembler import evaluate_predicate
from mdpl.frontends.prism.machine import EQUAL, LESS
from mdpl.frontends.prism.program import Program
from mdpl.frontends.prism.states import count_words
from mdpl.frontends.prism.terms import (
    VARIABLE,
    Term,
    is_comparison,
    split_conjuncts,
    split_disjuncts,
)
from mdpl.linalg.arrays import Indices
from mdpl.support import limits


def enumerate_initial_states(program: Program) -> Indices:
    """Return the packed initial states of `program`, with a row of words per state."""
    blocks, state_count = [], 0
    for disjunct in split_disjuncts(program.initial_condition):
        blocks.append(_enumerate_conjunction(program, split_conjuncts(disjunct)))
        _check_state_count(program, state_count := state_count + len(blocks[-1]))
    if not state_count:
        raise program.scope.create_error("no state satisfies `init`", program.initial_span)
    return blocks[0] if len(blocks) == 1 else np.unique(np.concatenate(blocks), axis=0)


def _enumerate_conjunction(program: Program, conjuncts: list[Term]) -> Indices:
    """Return the packed states that satisfy all `conjuncts`, pruning after each variable."""
    variables = program.variables
    conjuncts_of_variable = defaultdict(list)
    for conjunct in conjuncts:
        conjuncts_of_variable[conjunct.last_variable].append(conjunct)
    is_satisfiable = -1 not in conjuncts_of_variable  # a conjunct without variables is false
    words: Indices = np.zeros((int(is_satisfiable), count_words(variables)), int)
    for index, variable in enumerate(variables):
        low, high, filters = variable.low, variable.high, []
        for conjunct in conjuncts_of_variable[index]:
            if bounds := _get_bounds(conjunct):
                low, high = int(max(low, bounds[0])), int(min(high, bounds[1]))
            else:
                filters.append(conjunct)
        value_count = max(high - low + 1, 0) if len(words) else 0
        _check_state_count(program, len(words) * value_count)
        fields = (np.arange(value_count) + low - variable.low) << variable.shift
        prefix_count, words = len(words), np.repeat(words, value_count, axis=0)
        words[:, variable.word] += np.tile(fields, prefix_count)
        condition = program.scope.builder.create_conjunction(filters)
        words = words[evaluate_predicate(condition, variables, words)]
    return words


def _get_bounds(term: Term) -> tuple[float, float] | None:
    """Return the inclusive (low, high) bounds if `term` only bounds a variable, or else None."""
    if (term.negated_operand or term).opcode == VARIABLE:
        return (0, 0) if term.negated_operand else (1, 1)
    if not is_comparison(term):
        return None
    (left, right), margin = term.operands, int(term.opcode == LESS)
    if left.opcode == VARIABLE and right.is_constant and right.is_integer:
        return int(right.value) if term.opcode == EQUAL else -math.inf, int(right.value) - margin
    if right.opcode == VARIABLE and left.is_constant and left.is_integer:
        return int(left.value) + margin, math.inf
    return None


def _check_state_count(program: Program, state_count: int) -> None:
    if state_count > (limit := limits.scale_limit(limits.MAX_STATES)):
        message = f"`init` has {state_count:,} or more candidate states, and the limit is {limit:,}"
        raise program.scope.create_error(message, program.initial_span, limits.SIZE_FACTOR_HINT)
