"""Translates terms to bytecode, and lists of guards to decision trees.

Code is emitted backward: each method takes the address at which to continue, and returns the entry
address of its code. No jump needs patching.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpl.frontends.prism import machine
from mdpl.frontends.prism.machine import (
    EQUAL,
    FRAME_SIZE,
    HALT,
    ZERO_REGISTER,
    Machine,
    load_state,
    run_routine,
)
from mdpl.frontends.prism.states import Variable, count_words
from mdpl.frontends.prism.terms import (
    CONDITIONAL,
    FALSE,
    TRUE,
    VARIABLE,
    Term,
    is_comparison,
    split_conjuncts,
)
from mdpl.linalg.arithmetic import FLOAT, Arithmetic
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers
from mdpl.support.jit import Kernel

ZERO = Fraction(0)
MAX_LINEAR_CASES = 3  # more values of a variable are found by binary search
MAX_TREE_DEPTH = 50
OPERATIONS_PER_EVALUATION = 10  # the cost of a predicate in one state, for `Kernel`

type Emitter = Callable[[int], int]  # emits code that continues at an address


class _Case(NamedTuple):
    """A guarded code block that runs if each term in `conditions` equals its mapped constant."""

    conditions: dict[Term, Term]
    emit_body: Emitter


class Assembler:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._code = [0] * machine.INSTRUCTION_SIZE  # HALT is not the address of an instruction
        self._register_values: list[Number] = [ZERO]
        self._register_of_term: dict[Term, int] = {FALSE: ZERO_REGISTER}
        self._register_of_variable: dict[int, int] = {}
        self._subroutines: list[Term] = []
        self._frame_of_term: dict[Term, int] = {}

    def allocate_register(self, value: Number = ZERO) -> int:
        self._register_values.append(value)
        return len(self._register_values) - 1

    def get_register(self, term: Term) -> int:
        """Return the register that holds `term` after the code of `emit_value` has run."""
        if term.opcode == VARIABLE:
            return self.get_variable_register(term.last_variable)
        if term not in self._register_of_term:
            self._register_of_term[term] = self.allocate_register(term.value)
        return self._register_of_term[term]

    def get_variable_register(self, variable: int) -> int:
        if variable not in self._register_of_variable:
            self._register_of_variable[variable] = self.allocate_register()
        return self._register_of_variable[variable]

    def emit_instruction(
        self, opcode: int, left: int, right: int, result_register: int, next_address: int
    ) -> int:
        self._code += opcode, left, right, result_register, next_address
        return len(self._code) - machine.INSTRUCTION_SIZE

    def emit_value(self, term: Term, next_address: int) -> int:
        if not term.is_subroutine:
            return self._emit_inline_term(term, next_address)
        if term not in self._frame_of_term:
            self._frame_of_term[term] = FRAME_SIZE * len(self._subroutines)
            self._subroutines.append(term)
        return self.emit_instruction(machine.CALL, self._frame_of_term[term], 0, 0, next_address)

    def emit_accumulation(
        self, opcode: int, term: Term, result_register: int, next_address: int
    ) -> int:
        """Emit code that combines `term` into `result_register` with `opcode`."""
        address = self.emit_instruction(
            opcode, result_register, self.get_register(term), result_register, next_address
        )
        return self.emit_value(term, address)

    def emit_cases(self, cases: Iterable[tuple[Term, Emitter]], next_address: int) -> int:
        """Emit code that runs the body of each (guard, body) whose guard is true, in any order."""
        satisfiable_cases = [
            _Case(conditions, emit_body)
            for guard, emit_body in cases
            if (conditions := _split_conditions(guard)) is not None
        ]
        return self._emit_tree(satisfiable_cases, next_address, 0)

    def create_machine(self, arithmetic: Arithmetic = FLOAT, command_count: int = 0) -> Machine:
        frames: list[int] = []
        for term in self._subroutines:  # grows during the loop
            return_address = self.emit_instruction(machine.RETURN, len(frames), 0, 0, HALT)
            frames += self._emit_inline_term(term, return_address), HALT, np.iinfo(np.uint32).max
        fields: list[int] = []
        for index, register in self._register_of_variable.items():
            variable = self._variables[index]
            fields += register, variable.word, variable.shift, variable.mask
            fields += variable.low, variable.high
        values = self._register_values
        return Machine(
            np.array(self._code, dtype=np.uint32),
            np.array(values, dtype=object if arithmetic.is_exact else float),
            np.array(frames, dtype=np.uint32),
            np.empty(command_count, dtype=np.uint32),
            np.array(fields, dtype=np.int64),
            count_words(self._variables),
        )

    def _emit_inline_term(self, term: Term, next_address: int) -> int:
        if not term.operands:
            return next_address
        result_register = self.get_register(term)
        if term.opcode == CONDITIONAL:
            condition, *branches = term.operands
            addresses = (
                self._emit_move(branch, result_register, next_address) for branch in branches
            )
            return self.emit_branch(condition, *addresses)
        if is_comparison(term):
            addresses = (
                self._emit_move(item, result_register, next_address) for item in (TRUE, FALSE)
            )
            return self._emit_binary_operation(
                term.opcode, term.operands[0], term.operands[1], *addresses
            )
        left, right = term.operands
        return self._emit_binary_operation(term.opcode, left, right, result_register, next_address)

    def _emit_move(self, term: Term, result_register: int, next_address: int) -> int:
        return self._emit_binary_operation(machine.MOVE, term, FALSE, result_register, next_address)

    def _emit_binary_operation(
        self, opcode: int, left: Term, right: Term, result_register: int, next_address: int
    ) -> int:
        registers = self.get_register(left), self.get_register(right)
        address = self.emit_instruction(opcode, *registers, result_register, next_address)
        return self.emit_value(left, self.emit_value(right, address))

    def emit_branch(self, term: Term, true_address: int, false_address: int) -> int:
        if term.is_constant:
            return true_address if term is TRUE else false_address
        if term.is_subroutine or term.opcode == VARIABLE:
            return self._emit_binary_operation(EQUAL, term, FALSE, false_address, true_address)
        if term.opcode == CONDITIONAL:
            addresses = (
                self.emit_branch(item, true_address, false_address) for item in term.operands[1:]
            )
            return self.emit_branch(term.operands[0], *addresses)
        left, right = term.operands
        return self._emit_binary_operation(term.opcode, left, right, true_address, false_address)

    def _emit_tree(self, cases: Sequence[_Case], next_address: int, depth: int) -> int:
        """Emit a decision tree for `cases`, branching on their most common condition keys."""
        key_counts = Counter(key for case in cases for key in case.conditions)
        groups: dict[Term, dict[Term, list[_Case]]] = defaultdict(lambda: defaultdict(list))
        for case in reversed(cases):
            key = max(case.conditions, key=key_counts.__getitem__, default=TRUE)
            if key_counts[key] > 1 and depth < MAX_TREE_DEPTH:
                groups[key][case.conditions.pop(key)].append(case)
                continue
            address = case.emit_body(next_address)
            for key, value in reversed(case.conditions.items()):
                address = self._emit_search(key, [(value, address)], next_address)
            next_address = address
        for key, group in groups.items():
            branches = [
                (value, self._emit_tree(group[value][::-1], next_address, depth + 1))
                for value in sorted(group, key=lambda term: term.value)
            ]
            next_address = self._emit_search(key, branches, next_address)
        return next_address

    def _emit_search(
        self, key: Term, branches: Sequence[tuple[Term, int]], default_address: int
    ) -> int:
        """Emit a binary search for `key` in the sorted (value, address) `branches`.

        If no value matches, execution continues at the address `default_address`.
        """
        if key.is_boolean:
            true_address, false_address = (
                dict(branches).get(value, default_address) for value in (TRUE, FALSE)
            )
            return self.emit_branch(key, true_address, false_address)
        if len(branches) > MAX_LINEAR_CASES:
            middle_index = len(branches) // 2
            lower_half_address = self._emit_search(key, branches[:middle_index], default_address)
            upper_half_address = self._emit_search(key, branches[middle_index:], default_address)
            return self._emit_binary_operation(
                machine.LESS, key, branches[middle_index][0], lower_half_address, upper_half_address
            )
        for value, address in reversed(branches):
            default_address = self._emit_binary_operation(
                EQUAL, key, value, address, default_address
            )
        return default_address


def _split_conditions(guard: Term) -> dict[Term, Term] | None:
    """Split `guard` into a map from term to required constant, or return None if it is false."""
    conditions: dict[Term, Term] = {}
    for conjunct in split_conjuncts(guard):
        key, value = conjunct, TRUE
        if conjunct.negated_operand:
            key, value = conjunct.negated_operand, FALSE
        elif conjunct.opcode == EQUAL:
            left, right = conjunct.operands
            if left.opcode == VARIABLE and right.is_constant and right.is_integer:
                key, value = left, right
        if conjunct is FALSE or conditions.setdefault(key, value).value != value.value:
            return None
    return conditions


def evaluate_predicate(term: Term, variables: Sequence[Variable], words: Indices) -> Mask:
    return evaluate_term(term, variables, words, bool)


def evaluate_term(
    term: Term, variables: Sequence[Variable], words: Indices, dtype: type
) -> Numbers:
    """Return the value of `term`, as `dtype`, in each packed state of `words`."""
    values: Numbers = np.full(len(words), float(term.value), dtype=dtype)
    if term.is_constant:
        return values
    assembler = Assembler(variables)
    address, register = assembler.emit_value(term, HALT), assembler.get_register(term)
    evaluator = assembler.create_machine()
    flat_words: Any = words.ravel()
    kernel = _evaluate_states.select_implementation(OPERATIONS_PER_EVALUATION * len(words))
    if kernel is _evaluate_states.interpreted:
        evaluator, flat_words = machine.to_memory_views(evaluator), flat_words.tolist()
    kernel(evaluator, address, register, flat_words, values)
    return values


@Kernel
def _evaluate_states(
    evaluator: Machine, address: int, register: int, words: Indices, values: Numbers
) -> None:
    for state in range(len(values)):
        load_state(evaluator, words, state)
        run_routine(evaluator, address, state)
        values[state] = evaluator.registers[register]
