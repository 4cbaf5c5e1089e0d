"""The register machine that evaluates guards, updates and rewards.

Every model is bytecode for this one interpreter, so numba compiles once for all models, and no
text of a model becomes Python code. Registers hold floats or, when it runs uncompiled for an exact
model, Fractions. A boolean is 0 or 1. No instruction raises: as in IEEE 754, an invalid operation
gives NaN or an infinity, which is an error only where it is used.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mdpl.linalg.arrays import Indices, Numbers

# An instruction is (opcode, left, right, result, next address).
INSTRUCTION_SIZE = 5
HALT = 0  # the address at which a routine ends

# These continue at the address `result` if the comparison of `left` and `right` is true.
EQUAL, LESS, LESS_EQUAL = range(3)
# ENABLE appends the command `left` to `enabled_commands`.
# CALL and RETURN take the frame offset `left`.
ENABLE, CALL, RETURN = range(3, 6)
# These write the register `result`.
MOVE, ADD, SUBTRACT, MULTIPLY, DIVIDE, MIN, MAX, FLOOR, MODULO, POWER, LOG = range(6, 17)

# The frame of a subroutine is (entry address, return address, state of the last call).
FRAME_SIZE = 3
# The field of a variable is its register, followed by these attributes of `states.Variable`.
WORD, SHIFT, MASK, LOW, HIGH, FIELD_SIZE = range(1, 7)
ZERO_REGISTER = 0
MAX_LOG_FLOAT = 709  # exp() of a larger number overflows


class Machine(NamedTuple):
    code: Indices
    registers: Numbers
    frames: Indices
    enabled_commands: Indices  # the commands that the last routine enabled
    fields: Indices  # of the variables that `load_state` unpacks
    word_count: int  # per state


def to_memory_views[Arrays: tuple[Any, ...]](arrays: Arrays) -> Arrays:
    """Return the named tuple `arrays` with memoryviews, whose items are fast Python scalars."""
    return type(arrays)(*map(_to_memory_view, arrays))


def _to_memory_view(item: Any) -> Any:
    return item.data if isinstance(item, np.ndarray) and item.dtype != object else item


def load_state(machine: Machine, words: Indices, state: int) -> None:
    """Unpack the variables of `state` from `words` into their registers."""
    registers, fields = machine.registers, machine.fields
    zero, offset = registers[ZERO_REGISTER], state * machine.word_count
    for field in range(0, len(fields), FIELD_SIZE):
        bits = words[offset + fields[field + WORD]] >> fields[field + SHIFT] & fields[field + MASK]
        registers[fields[field]] = zero + (bits + fields[field + LOW])


def run_routine(machine: Machine, address: int, state: int) -> int:
    """Run `machine` from `address` in the loaded `state`; return the enabled command count.

    A subroutine runs at most once per state, because its result remains in its register.
    """
    code, registers, frames = machine.code, machine.registers, machine.frames
    enabled_count = 0
    while address != HALT:
        opcode, left, right = code[address], code[address + 1], code[address + 2]
        result, address = code[address + 3], code[address + 4]
        if opcode == EQUAL:
            if registers[left] == registers[right]:
                address = result
        elif opcode <= LESS_EQUAL:
            if is_less(opcode, registers[left], registers[right]):
                address = result
        elif opcode == ENABLE:
            machine.enabled_commands[enabled_count] = left
            enabled_count += 1
        elif opcode > RETURN:
            registers[result] = apply_operator(opcode, registers[left], registers[right])
        elif opcode == RETURN:
            address = frames[left + 1]
        elif frames[left + 2] != state:
            frames[left + 1], frames[left + 2] = address, state
            address = frames[left]
    return enabled_count


def is_less(opcode: int, left: Any, right: Any) -> Any:
    return left < right if opcode == LESS else left <= right


def apply_operator(opcode: int, left: Any, right: Any) -> Any:
    """Apply `opcode`, from MOVE to LOG, to the floats or Fractions `left` and `right`."""
    if opcode <= MULTIPLY:
        if opcode <= ADD:
            return left if opcode == MOVE else left + right
        return left - right if opcode == SUBTRACT else left * right
    if opcode == DIVIDE:
        return _compute_quotient(left, right)
    if opcode <= MAX:
        return left if (left < right) == (opcode == MIN) else right
    if opcode == FLOOR:
        return left - left % 1
    if opcode == MODULO:
        return left % right if right != 0 else math.nan
    return (
        _compute_power(left, right)
        if opcode == POWER
        else _compute_quotient(_compute_log(left), _compute_log(right))
    )


def _compute_quotient(left: Any, right: Any) -> Any:
    return left / right if right != 0 else left * math.inf


def _compute_power(base: Any, exponent: Any) -> Any:
    if base < 0 and exponent % 1 != 0:
        return math.nan
    return math.inf if exponent * _compute_log(abs(base)) > MAX_LOG_FLOAT else base**exponent


def _compute_log(number: Any) -> float:
    if float(number) > 0:
        return math.log(number)
    return -math.inf if float(number) == 0 else math.nan
