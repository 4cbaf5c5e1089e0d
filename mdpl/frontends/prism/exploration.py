"""Builds the reachable states of a program: runs the kernel, and manages its memory and errors."""

import math

import numpy as np

from mdpl.core import invariants
from mdpl.frontends.prism import successors
from mdpl.frontends.prism.command_tables import CommandTables, assemble_commands
from mdpl.frontends.prism.initial_states import enumerate_initial_states
from mdpl.frontends.prism.machine import to_memory_views
from mdpl.frontends.prism.program import Program
from mdpl.frontends.prism.scope import format_value
from mdpl.frontends.prism.state_space import StateSpace, collect_states
from mdpl.frontends.prism.states import Valuations
from mdpl.frontends.prism.successors import (
    EXPANDED_COUNT_INDEX,
    HASHED_COUNT_INDEX,
    STATE_COUNT_INDEX,
    Storage,
    expand_states,
)
from mdpl.frontends.prism.terms import Term
from mdpl.linalg.arithmetic import Arithmetic
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import limits, progress
from mdpl.support.errors import ModelError
from mdpl.support.jit import JIT_MIN_OPERATIONS

INITIAL_CAPACITY = 1 << 14
GROWTH_FACTOR = 4  # spare capacity is never written, so it takes no physical memory
MAX_INDEX_COUNT = 2**30  # whatever the limits are, so that int32 holds every index
COMPILED_BATCH_SIZE = 1 << 17  # states between two reports of progress
INTERPRETED_BATCH_SIZE = 64  # states between two decisions whether to compile
# The cost of the interpreted kernel, in the operations of `Kernel`.
OPERATIONS_PER_STATE, OPERATIONS_PER_ENTRY = 40, 15
STATES_PER_FRONTIER_STATE = 20  # an estimate of the states that remain to be discovered


def explore_states(program: Program, stop_condition: Term, arithmetic: Arithmetic) -> StateSpace:
    """Return the reachable states of `program`, with no choices where `stop_condition` holds."""
    tables = assemble_commands(program, stop_condition, arithmetic)
    initial_words = enumerate_initial_states(program)
    storage = _create_storage(initial_words, len(tables.arrays.reward_registers), arithmetic)
    counters, is_compiled = storage.counters, False
    while counters[EXPANDED_COUNT_INDEX] < counters[STATE_COUNT_INDEX]:
        if not (is_compiled or arithmetic.is_exact):
            is_compiled = _exceeds_jit_threshold(program, storage)
        status = _expand_batch(tables, storage, is_compiled)
        _check_limits(storage)
        if status >= successors.INVALID_VALUE:
            raise _create_command_error(program, tables, storage, status)
        storage = _grow_storage(storage, status)
        progress.report_progress("Exploring states", int(counters[EXPANDED_COUNT_INDEX]))
    return collect_states(program, tables, storage, len(initial_words))


def _create_storage(initial_words: Indices, reward_count: int, arithmetic: Arithmetic) -> Storage:
    state_count, word_count = initial_words.shape
    capacity = max(INITIAL_CAPACITY, 1 << state_count.bit_length())
    counters = np.zeros(successors.ERROR_INDEX + 1, dtype=np.int64)
    counters[STATE_COUNT_INDEX] = state_count
    dtype = object if arithmetic.is_exact else float
    return Storage(
        counters=counters,
        slots=np.zeros(2 * capacity, dtype=np.uint32),
        words=_extend_array(initial_words.ravel(), capacity * word_count),
        last_entries=np.empty(capacity, dtype=np.uint32),
        deadlock_mask=np.empty(capacity, dtype=bool),
        choice_offsets=np.zeros(capacity + 1, dtype=np.uint32),
        action_of_choice=np.empty(capacity, dtype=np.uint32),
        rewards=np.empty(capacity * reward_count, dtype=dtype),
        entry_offsets=np.zeros(capacity + 1, dtype=np.uint32),
        successors=np.empty(capacity, dtype=np.uint32),
        probabilities=np.empty(capacity, dtype=dtype),
    )


def _grow_storage(storage: Storage, status: int) -> Storage:
    """Return `storage` with more capacity in the arrays that `status` reports as full."""
    array_names = {
        successors.STATES_FULL: ("words", "last_entries", "deadlock_mask", "choice_offsets"),
        successors.CHOICES_FULL: ("action_of_choice", "rewards", "entry_offsets"),
        successors.ENTRIES_FULL: ("successors", "probabilities"),
    }.get(status, ())
    arrays = {name: getattr(storage, name) for name in array_names}
    arrays = {name: _extend_array(x, GROWTH_FACTOR * len(x)) for name, x in arrays.items()}
    if status == successors.STATES_FULL:
        arrays["slots"] = np.zeros(GROWTH_FACTOR * len(storage.slots), dtype=np.uint32)
        storage.counters[HASHED_COUNT_INDEX] = 0
    return storage._replace(**arrays)


def _extend_array(array: Numbers, length: int) -> Numbers:
    extended_array = np.empty(length, dtype=array.dtype)
    extended_array[: len(array)] = array
    return extended_array


def _exceeds_jit_threshold(program: Program, storage: Storage) -> bool:
    """Return whether exploring `program` is estimated to exceed JIT_MIN_OPERATIONS."""
    expanded_count, _, state_count, _, entry_count, *_ = storage.counters.tolist()
    state_count += STATES_PER_FRONTIER_STATE * (state_count - expanded_count) * (expanded_count > 0)
    state_count = min(state_count, math.prod(v.high - v.low + 1 for v in program.variables))
    state_cost = OPERATIONS_PER_STATE + OPERATIONS_PER_ENTRY * entry_count / max(expanded_count, 1)
    return bool(state_count * state_cost > JIT_MIN_OPERATIONS)


def _expand_batch(tables: CommandTables, storage: Storage, is_compiled: bool) -> int:
    start = int(storage.counters[EXPANDED_COUNT_INDEX])
    arguments = tables.machine, tables.arrays, tables.scratch, storage
    if is_compiled:
        return expand_states.compiled(*arguments, start + COMPILED_BATCH_SIZE)
    stop = start + min(start + 1, INTERPRETED_BATCH_SIZE)
    return expand_states.interpreted(*map(to_memory_views, arguments), stop)  # type: ignore


def _check_limits(storage: Storage) -> None:
    for counter_index, limit, quantity in (
        (STATE_COUNT_INDEX, limits.MAX_STATES, "states"),
        (successors.CHOICE_COUNT_INDEX, limits.MAX_CHOICES, "state-action pairs"),
        (successors.ENTRY_COUNT_INDEX, limits.MAX_OUTCOMES, "outcomes"),
    ):
        if storage.counters[counter_index] > (
            limit := min(limits.scale_limit(limit), MAX_INDEX_COUNT)
        ):
            message = f"the model has more than {limit:,} {quantity}"
            raise ModelError(message, hint=limits.SIZE_FACTOR_HINT)


def _create_command_error(
    program: Program, tables: CommandTables, storage: Storage, status: int
) -> ModelError:
    """Return the ModelError for the kernel's failure `status`, read from its registers."""
    index, arrays = storage.counters[successors.ERROR_INDEX], tables.arrays
    words = storage.words.reshape(-1, tables.machine.word_count)
    registers = tables.machine.registers
    state = Valuations(program.variables, words).format_name(storage.counters[EXPANDED_COUNT_INDEX])
    if status == successors.INVALID_VALUE:
        assignment, value = tables.assignments[index], registers[arrays.assignment_registers[index]]
        name, low, high, *_ = program.variables[assignment.variable]
        message = (
            f"in state `{state}`, the update sets `{name}` to {format_value(value)},"
            f" expected an integer in its range {low}..{high}"
        )
        return program.scope.create_error(message, assignment.span)
    updates = slice(*arrays.update_offsets[index : index + 2])
    probabilities = registers[arrays.probability_registers[updates]].astype(float)
    location = program.scope.source.get_location(tables.commands[index].span)
    description = invariants.format_choice(state, tables.commands[index].name)
    if (invalid_values := probabilities[invariants.is_invalid_probability(probabilities)]).size:
        return ModelError(invariants.diagnose_probability(description, invalid_values[0], location))
    description += f" ({' + '.join(map(format_value, probabilities[:20]))})"
    return ModelError(
        invariants.diagnose_probability_sum(description, probabilities.tolist(), location)
    )
