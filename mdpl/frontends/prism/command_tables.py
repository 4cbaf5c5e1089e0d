"""Assembles the commands and rewards of a program into the tables of the exploration kernel."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from mdpl.frontends.prism import machine
from mdpl.frontends.prism.assembler import Assembler
from mdpl.frontends.prism.machine import FIELD_SIZE, HALT, ZERO_REGISTER, Machine
from mdpl.frontends.prism.program import Assignment, Command, Program, RewardItem, Update
from mdpl.frontends.prism.rounding import ErrorAnalysis
from mdpl.frontends.prism.successors import Commands, Scratch
from mdpl.frontends.prism.terms import TRUE, Term
from mdpl.linalg.arithmetic import Arithmetic
from mdpl.linalg.arrays import Indices


@dataclass(frozen=True, eq=False)
class CommandTables:
    machine: Machine
    arrays: Commands
    scratch: Scratch
    # The largest relative error of a probability, and the largest absolute error of one that is 0.
    error_registers: tuple[int, int]
    # These have the indices of `arrays`.
    action_names: Sequence[str]
    commands: Sequence[Command]
    assignments: Sequence[Assignment]


def assemble_commands(
    program: Program, stop_condition: Term, arithmetic: Arithmetic
) -> CommandTables:
    """Compile `program` to bytecode tables, disabling commands where `stop_condition` holds."""
    actions = _group_by_action(program)
    commands = [command for group in actions for command in group]
    updates = [update for command in commands for update in command.updates]
    assignments = [assignment for update in updates for assignment in update.assignments]
    assembler = Assembler(program.variables)
    for index in range(len(program.variables)):  # so that the fields are in this order
        assembler.get_variable_register(index)
    analysis = ErrorAnalysis(program.scope.builder)
    error_registers = assembler.allocate_register(), assembler.allocate_register()
    reward_assembler = _RewardAssembler(assembler, *_add_scale_columns(program, analysis))
    cases = [
        (command.guard, partial(assembler.emit_instruction, machine.ENABLE, index, 0, 0))
        for index, command in enumerate(commands)
    ]
    guard_routine = assembler.emit_cases(cases, reward_assembler.state_routine)
    module_counts = [len({command.module for command in group}) for group in actions]
    arrays = Commands(
        guard_routine=assembler.emit_branch(stop_condition, HALT, guard_routine),
        is_markov_chain=program.is_markov_chain,
        unit_roundoff=arithmetic.epsilon / 2,
        module_counts=_to_array(module_counts),
        reward_routines=_to_array(
            [
                *(reward_assembler.get_routine(group[0].label) for group in actions[:-1]),
                reward_assembler.copy_routine,
            ]
        ),
        reward_registers=_to_array(reward_assembler.choice_registers),
        action_of_command=_to_array(index for index, group in enumerate(actions) for _ in group),
        module_of_command=_to_array(command.module for command in commands),
        update_routines=_to_array(
            _emit_updates(assembler, command, analysis, error_registers) for command in commands
        ),
        update_offsets=_to_array(accumulate((len(c.updates) for c in commands), initial=0)),
        probability_registers=_to_array(assembler.get_register(u.probability) for u in updates),
        assignment_offsets=_to_array(accumulate((len(u.assignments) for u in updates), initial=0)),
        assignment_fields=_to_array(FIELD_SIZE * item.variable for item in assignments),
        assignment_registers=_to_array(assembler.get_register(item.value) for item in assignments),
    )
    evaluator = assembler.create_machine(arithmetic, len(commands))
    level_count, word_count = max(module_counts) + 1, evaluator.word_count
    scratch = Scratch(
        probabilities=arithmetic.zeros(len(updates)),
        differences=np.zeros(len(updates) * word_count, dtype=np.int64),
        enabled_offsets=np.zeros(level_count, dtype=np.uint32),
        selected_commands=np.zeros(level_count, dtype=np.uint32),
        next_updates=np.zeros(level_count, dtype=np.uint32),
        partial_probabilities=arithmetic.zeros(level_count) + 1,
        partial_words=np.zeros(level_count * word_count, dtype=np.int64),
    )
    action_names = [group[0].name for group in actions]
    return CommandTables(
        evaluator, arrays, scratch, error_registers, action_names, commands, assignments
    )


def _group_by_action(program: Program) -> list[list[Command]]:
    """Group the commands of `program` by action, and append a group for deadlock self-loops."""
    groups = defaultdict(list)
    for command in program.commands:
        groups[command.name].append(command)
    self_loop = Update(program.scope.builder.create_number(1), ())
    return [*groups.values(), [Command(0, "", "", TRUE, [self_loop], (0, 0))]]


def _emit_updates(
    assembler: Assembler,
    command: Command,
    analysis: ErrorAnalysis,
    error_registers: tuple[int, int],
) -> int:
    terms = [update.probability for update in command.updates]
    terms += (item.value for update in command.updates for item in update.assignments)
    address = HALT
    for term in dict.fromkeys(terms):
        address = assembler.emit_value(term, address)
    for term in dict.fromkeys(update.probability for update in command.updates):
        if not term.is_correctly_rounded:
            errors = analysis.create_probability_errors(term)
            for error, register in zip(errors, error_registers, strict=True):
                address = assembler.emit_accumulation(machine.MAX, error, register, address)
    return address


def _add_scale_columns(program: Program, analysis: ErrorAnalysis) -> tuple[list[RewardItem], int]:
    """Return the reward items of `program`, with error-scale items, and the column count.

    If a sum of rewards may cancel, each structure has a second column, with the scale of its error.
    """
    items, structure_count = program.reward_items, len(program.reward_names)
    scales = [analysis.create_reward_scale(item.value) for item in items]
    if all(scale is item.value for scale, item in zip(scales, items, strict=True)):
        return items, structure_count
    scale_items = [
        item._replace(structure=structure_count + item.structure, value=scale)
        for scale, item in zip(scales, items, strict=True)
    ]
    return items + scale_items, 2 * structure_count


def _to_array(indices: Iterable[int]) -> Indices:
    return np.fromiter(indices, dtype=np.uint32)


class _RewardAssembler:
    """Emits the routines that sum reward items, with a register per column."""

    def __init__(
        self, assembler: Assembler, items: Iterable[RewardItem], column_count: int
    ) -> None:
        self._assembler = assembler
        items_of_label = defaultdict(list)
        for item in items:
            items_of_label[item.label].append(item)
        state_registers = [assembler.allocate_register() for _ in range(column_count)]
        self.choice_registers = [assembler.allocate_register() for _ in range(column_count)]
        zero_registers = [ZERO_REGISTER] * len(state_registers)
        self.state_routine = self._emit_sums(
            zero_registers, items_of_label.pop(None, ()), state_registers
        )
        self.copy_routine = self._emit_sums(state_registers, (), self.choice_registers)
        self._routines = {
            label: self._emit_sums(state_registers, group, self.choice_registers)
            for label, group in items_of_label.items()
        }

    def get_routine(self, label: str) -> int:
        """Return the routine that adds the rewards of the action `label` to the state rewards."""
        return self._routines.get(label, self.copy_routine)

    def _emit_sums(
        self,
        initial_registers: Sequence[int],
        items: Iterable[RewardItem],
        registers: Sequence[int],
    ) -> int:
        emit_addition = partial(self._assembler.emit_accumulation, machine.ADD)
        cases = [
            (item.guard, partial(emit_addition, item.value, registers[item.structure]))
            for item in items
        ]
        address = self._assembler.emit_cases(cases, HALT)
        for source_register, result_register in zip(initial_registers, registers, strict=True):
            address = self._assembler.emit_instruction(
                machine.MOVE, source_register, 0, result_register, address
            )
        return address
