"""The kernel of state exploration: it composes the enabled commands of each state into choices.

An update is represented by the difference that it makes to each word of the state. Modules that
synchronize write disjoint variables, so a successor is the state plus one difference per module.
"""

import math
from typing import NamedTuple

from mdpl.frontends.prism.machine import (
    HIGH,
    LOW,
    SHIFT,
    WORD,
    ZERO_REGISTER,
    Machine,
    load_state,
    run_routine,
)
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support.jit import Kernel

# The statuses of `expand_states`.
SUCCESS, STATES_FULL, CHOICES_FULL, ENTRIES_FULL = range(4)
INVALID_VALUE, INVALID_DISTRIBUTION = range(4, 6)  # ERROR_INDEX is the assignment, or the command
# The indices of `Storage.counters`. A merge adds a probability to an entry of the current state.
EXPANDED_COUNT_INDEX, HASHED_COUNT_INDEX, STATE_COUNT_INDEX = range(3)
CHOICE_COUNT_INDEX, ENTRY_COUNT_INDEX = range(3, 5)
MERGE_COUNT_INDEX, MAX_MERGE_COUNT_INDEX, ERROR_INDEX = range(5, 8)

PROBABILITY_SUM_TOLERANCE = 1e-5  # PRISM's default, which published models rely on
MIN_PROBABILITY = -1e-14  # a number from here to 0 is the rounding error of a probability of 0
HALF_WORD_MASK = 2**31 - 1


class Commands(NamedTuple):
    """The commands, ordered by action and then by module. Each `[]` command is its own action.

    The last command is the self-loop of a deadlock.
    """

    guard_routine: int  # enables commands, and computes the state rewards
    is_markov_chain: bool
    unit_roundoff: float
    module_counts: Indices  # per action, the modules that must each have an enabled command
    reward_routines: Indices  # per action; computes `reward_registers`
    reward_registers: Indices  # per reward column
    action_of_command: Indices
    module_of_command: Indices
    update_routines: Indices  # per command; computes its probabilities and assigned values
    update_offsets: Indices  # per command
    probability_registers: Indices  # per update
    assignment_offsets: Indices  # per update
    assignment_fields: Indices  # per assignment, an offset into `Machine.fields`
    assignment_registers: Indices


class Scratch(NamedTuple):
    probabilities: Numbers  # per update
    differences: Indices  # per update and word
    # The others have an entry per synchronizing module, and one more.
    enabled_offsets: Indices  # the segments of `Machine.enabled_commands`
    selected_commands: Indices  # indices into `Machine.enabled_commands`
    next_updates: Indices
    partial_probabilities: Numbers
    partial_words: Indices  # per module and word


class Storage(NamedTuple):
    """The arrays of the model under construction, whose used lengths are in `counters`."""

    counters: Indices
    slots: Indices  # an open-addressing hash set of 1 + state; its length is a power of 2
    words: Indices  # per state and word
    last_entries: Indices  # per state, the last entry that may have it as the successor
    deadlock_mask: Mask
    choice_offsets: Indices
    action_of_choice: Indices
    rewards: Numbers  # per choice and reward column
    entry_offsets: Indices
    successors: Indices
    probabilities: Numbers


@Kernel
def expand_states(
    machine: Machine, commands: Commands, scratch: Scratch, storage: Storage, stop_state: int
) -> int:
    """Expand the states in `storage` breadth first up to index `stop_state`, and return a status.

    A state whose expansion fails can be retried.
    """
    counters = storage.counters
    for state in range(counters[HASHED_COUNT_INDEX], counters[STATE_COUNT_INDEX]):
        storage.slots[_find_slot(storage, state, machine.word_count)] = state + 1
    status = SUCCESS
    while status == SUCCESS and counters[EXPANDED_COUNT_INDEX] < min(
        stop_state, counters[STATE_COUNT_INDEX]
    ):
        status = _expand_state(machine, commands, scratch, storage, counters[EXPANDED_COUNT_INDEX])
    counters[HASHED_COUNT_INDEX] = counters[STATE_COUNT_INDEX]
    return status


def _expand_state(
    machine: Machine, commands: Commands, scratch: Scratch, storage: Storage, state: int
) -> int:
    counters, enabled_commands, offsets = (
        storage.counters,
        machine.enabled_commands,
        scratch.enabled_offsets,
    )
    counters[CHOICE_COUNT_INDEX] = storage.choice_offsets[state]
    counters[ENTRY_COUNT_INDEX] = storage.entry_offsets[counters[CHOICE_COUNT_INDEX]]
    counters[MERGE_COUNT_INDEX] = 0
    load_state(machine, storage.words, state)
    enabled_count = run_routine(machine, commands.guard_routine, state)
    _sort_prefix(enabled_commands, enabled_count)
    combination_count = index = 0
    storage.deadlock_mask[state] = False
    while index < enabled_count:
        action, module, module_count = commands.action_of_command[enabled_commands[index]], -1, 0
        while (
            index < enabled_count and commands.action_of_command[enabled_commands[index]] == action
        ):
            if commands.module_of_command[enabled_commands[index]] != module:
                module, offsets[module_count] = (
                    commands.module_of_command[enabled_commands[index]],
                    index,
                )
                module_count += 1
            index += 1
        offsets[module_count] = index
        is_deadlock_action = action == len(commands.module_counts) - 1
        if module_count < commands.module_counts[action] or (
            is_deadlock_action and combination_count > 0
        ):
            continue
        storage.deadlock_mask[state] = is_deadlock_action
        status = _expand_action(machine, commands, scratch, storage, action)
        if status != SUCCESS:
            return status
        combination_count += _count_combinations(offsets, module_count)
    _finish_state(commands, storage, state, combination_count)
    return SUCCESS


def _sort_prefix(items: Indices, item_count: int) -> None:
    for index in range(1, item_count):
        item, insertion_index = items[index], index
        while insertion_index > 0 and items[insertion_index - 1] > item:
            items[insertion_index] = items[insertion_index - 1]
            insertion_index -= 1
        items[insertion_index] = item


def _count_combinations(offsets: Indices, module_count: int) -> int:
    combination_count = 1
    for module in range(module_count):
        combination_count *= offsets[module + 1] - offsets[module]
    return combination_count


def _expand_action(
    machine: Machine, commands: Commands, scratch: Scratch, storage: Storage, action: int
) -> int:
    """Add a choice of `action` for each combination of enabled commands; return a status."""
    offsets, selected_commands = scratch.enabled_offsets, scratch.selected_commands
    module_count, state = commands.module_counts[action], storage.counters[EXPANDED_COUNT_INDEX]
    for index in range(offsets[0], offsets[module_count]):
        command = machine.enabled_commands[index]
        run_routine(machine, commands.update_routines[command], state)
        status = _evaluate_updates(machine, commands, scratch, storage.counters, command)
        if status != SUCCESS:
            return status
    run_routine(machine, commands.reward_routines[action], state)
    for module in range(module_count):
        selected_commands[module] = offsets[module]
    module = 0
    while module >= 0:
        status = _add_choice(machine, commands, storage, action)
        if status == SUCCESS:
            status = _add_product(machine, commands, scratch, storage, module_count)
        if status != SUCCESS:
            return status
        module = module_count - 1
        while module >= 0 and selected_commands[module] + 1 == offsets[module + 1]:
            selected_commands[module] = offsets[module]
            module -= 1
        if module >= 0:
            selected_commands[module] += 1
    return SUCCESS


def _evaluate_updates(
    machine: Machine, commands: Commands, scratch: Scratch, counters: Indices, command: int
) -> int:
    """Store the probability and state difference of each update of `command`; return a status."""
    registers, fields, word_count = machine.registers, machine.fields, machine.word_count
    start, stop = commands.update_offsets[command], commands.update_offsets[command + 1]
    probability_sum = registers[ZERO_REGISTER]
    for update in range(start, stop):
        probability = registers[commands.probability_registers[update]]
        scratch.probabilities[update] = probability
        probability_sum += probability if probability >= MIN_PROBABILITY else math.nan
        if not probability > 0:
            continue
        for word in range(word_count):
            scratch.differences[update * word_count + word] = 0
        offsets = commands.assignment_offsets
        for assignment in range(offsets[update], offsets[update + 1]):
            field = commands.assignment_fields[assignment]
            value = registers[commands.assignment_registers[assignment]]
            if not fields[field + LOW] <= value <= fields[field + HIGH] or value != int(value):
                counters[ERROR_INDEX] = assignment
                return INVALID_VALUE
            difference = (int(value) - int(registers[fields[field]])) << fields[field + SHIFT]
            scratch.differences[update * word_count + fields[field + WORD]] += difference
    if not abs(probability_sum - 1) <= PROBABILITY_SUM_TOLERANCE:
        counters[ERROR_INDEX] = command
        return INVALID_DISTRIBUTION
    if abs(probability_sum - 1) > (stop - start) * commands.unit_roundoff:
        for update in range(start, stop):
            scratch.probabilities[update] /= probability_sum
    return SUCCESS


def _add_choice(machine: Machine, commands: Commands, storage: Storage, action: int) -> int:
    """Append a choice of `action` with its rewards to `storage`, and return a status.

    A Markov chain instead accumulates all combinations in a single choice.
    """
    counters, reward_count = storage.counters, len(commands.reward_registers)
    first_choice = storage.choice_offsets[counters[EXPANDED_COUNT_INDEX]]
    is_new = counters[CHOICE_COUNT_INDEX] == first_choice or not commands.is_markov_chain
    if is_new:
        if counters[CHOICE_COUNT_INDEX] == len(storage.action_of_choice):
            return CHOICES_FULL
        storage.action_of_choice[counters[CHOICE_COUNT_INDEX]] = action
        counters[CHOICE_COUNT_INDEX] += 1
    for column in range(reward_count):
        index = (counters[CHOICE_COUNT_INDEX] - 1) * reward_count + column
        reward = machine.registers[commands.reward_registers[column]]
        storage.rewards[index] = reward if is_new else storage.rewards[index] + reward
    return SUCCESS


def _add_product(
    machine: Machine, commands: Commands, scratch: Scratch, storage: Storage, module_count: int
) -> int:
    """Add the product distribution of the selected commands to `storage`; return a status."""
    counters, word_count = storage.counters, machine.word_count
    next_updates, words = scratch.next_updates, scratch.partial_words
    for word in range(word_count):
        words[word] = storage.words[counters[EXPANDED_COUNT_INDEX] * word_count + word]
    module, next_updates[0] = 0, 0
    while module >= 0:
        command = machine.enabled_commands[scratch.selected_commands[module]]
        update = commands.update_offsets[command] + next_updates[module]
        if update == commands.update_offsets[command + 1]:
            module -= 1
            continue
        next_updates[module] += 1
        probability = scratch.partial_probabilities[module] * scratch.probabilities[update]
        if not probability > 0:
            continue
        for word in range(word_count):
            difference = scratch.differences[update * word_count + word]
            words[(module + 1) * word_count + word] = words[module * word_count + word] + difference
        if module + 1 < module_count:
            module += 1
            next_updates[module], scratch.partial_probabilities[module] = 0, probability
            continue
        if counters[STATE_COUNT_INDEX] == len(storage.last_entries):
            return STATES_FULL
        if counters[ENTRY_COUNT_INDEX] == len(storage.successors):
            return ENTRIES_FULL
        successor = _insert_state(storage, words, module_count * word_count, word_count)
        _add_entry(storage, successor, probability)
    storage.entry_offsets[counters[CHOICE_COUNT_INDEX]] = counters[ENTRY_COUNT_INDEX]
    return SUCCESS


def _insert_state(storage: Storage, words: Indices, offset: int, word_count: int) -> int:
    """Return the index of the packed state at `words[offset]`, adding it to `storage` if new."""
    candidate_state = storage.counters[STATE_COUNT_INDEX]
    for word in range(word_count):
        storage.words[candidate_state * word_count + word] = words[offset + word]
    slot = _find_slot(storage, candidate_state, word_count)
    if storage.slots[slot] == 0:
        storage.slots[slot] = storage.counters[STATE_COUNT_INDEX] = candidate_state + 1
    state: int = storage.slots[slot] - 1
    return state


def _find_slot(storage: Storage, state: int, word_count: int) -> int:
    """Return the slot that holds the words of `state`, or else the empty slot for them."""
    words, slots, offset = storage.words, storage.slots, state * word_count
    hash_code = 0
    for word in range(word_count):
        bits = words[offset + word]
        hash_code = ((hash_code ^ bits) & HALF_WORD_MASK) * 0x5BD1E995 + (bits >> 31) * 0x2545F491
        hash_code = ((hash_code ^ hash_code >> 31) & HALF_WORD_MASK) * 0x7FEB352D
        hash_code ^= hash_code >> 29
    slot = hash_code & (len(slots) - 1)
    while slots[slot] != 0:
        other_offset, word = (slots[slot] - 1) * word_count, 0
        while word < word_count and words[other_offset + word] == words[offset + word]:
            word += 1
        if word == word_count:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def _add_entry(storage: Storage, successor: int, probability: float) -> None:
    """Add `probability` to the entry of `successor` in the last choice."""
    counters, entry = storage.counters, storage.last_entries[successor]
    first_entry = storage.entry_offsets[counters[CHOICE_COUNT_INDEX] - 1]
    if (
        first_entry <= entry < counters[ENTRY_COUNT_INDEX]
        and storage.successors[entry] == successor
    ):
        storage.probabilities[entry] += probability
        counters[MERGE_COUNT_INDEX] += 1
        counters[MAX_MERGE_COUNT_INDEX] = max(
            counters[MAX_MERGE_COUNT_INDEX], counters[MERGE_COUNT_INDEX]
        )
        return
    entry = storage.last_entries[successor] = counters[ENTRY_COUNT_INDEX]
    storage.successors[entry], storage.probabilities[entry] = successor, probability
    counters[ENTRY_COUNT_INDEX] += 1


def _finish_state(commands: Commands, storage: Storage, state: int, combination_count: int) -> None:
    """Record the choice offset of `state`, averaging `combination_count` choices in a DTMC.

    An absorbing state without reward becomes terminal.
    """
    counters, reward_count = storage.counters, len(commands.reward_registers)
    first_choice, is_absorbing = storage.choice_offsets[state], True
    is_mixture = commands.is_markov_chain and combination_count > 1
    for entry in range(storage.entry_offsets[first_choice], counters[ENTRY_COUNT_INDEX]):
        is_absorbing &= storage.successors[entry] == state
        if is_mixture:
            storage.probabilities[entry] /= combination_count
    for index in range(first_choice * reward_count, counters[CHOICE_COUNT_INDEX] * reward_count):
        is_absorbing &= storage.rewards[index] == 0
        if is_mixture:
            storage.rewards[index] /= combination_count
    storage.choice_offsets[state + 1] = (
        first_choice if is_absorbing else counters[CHOICE_COUNT_INDEX]
    )
    counters[EXPANDED_COUNT_INDEX] += 1
