"""Converts the storage of a finished exploration to the arrays of a model."""

from dataclasses import dataclass, replace

import numpy as np

from mdpl.core.model import CHANCE_ACTION
from mdpl.core.sparse_mdp import RewardModel
from mdpl.frontends.prism import successors
from mdpl.frontends.prism.command_tables import CommandTables
from mdpl.frontends.prism.program import Program
from mdpl.frontends.prism.successors import STATE_COUNT_INDEX, Storage
from mdpl.linalg.arrays import Indices, Mask, Numbers, compute_offsets, gather_segment_indices
from mdpl.linalg.sparse import CSRMatrix

ROUNDINGS_PER_FACTOR = 4  # of a probability, its normalization, a product and a mixture
MAX_SORTED_STATES = 10_000  # a larger model keeps its breadth-first order


@dataclass(frozen=True, eq=False)
class StateSpace:
    words: Indices  # a row per state
    initial_mask: Mask
    deadlock_mask: Mask
    choice_offsets: Indices
    action_of_choice: Indices  # an index into `action_names`, or CHANCE_ACTION
    action_names: list[str]
    distributions: CSRMatrix
    rewards: list[RewardModel]  # per reward structure, with the signs as written
    relative_error: float  # see SparseMDP
    absolute_error: float


def collect_states(
    program: Program, tables: CommandTables, storage: Storage, initial_state_count: int
) -> StateSpace:
    state_count = int(storage.counters[STATE_COUNT_INDEX])
    choice_offsets = storage.choice_offsets[: state_count + 1].view(np.int32)
    choice_count, reward_count = int(choice_offsets[-1]), len(tables.arrays.reward_registers)
    entry_offsets = storage.entry_offsets[: choice_count + 1].view(np.int32)
    entries = slice(entry_offsets[-1])
    actions = storage.action_of_choice[:choice_count].view(np.int32)
    action_of_choice: Indices
    if program.is_markov_chain:
        action_of_choice, action_names = np.full_like(actions, CHANCE_ACTION), list[str]()
    else:
        action_of_choice, action_names = _name_choices(tables, actions, choice_offsets)
    successor_states = storage.successors[entries].view(np.int32)
    reward_columns = (
        storage.rewards[: choice_count * reward_count].reshape(choice_count, reward_count).T
    )
    relative_error, absolute_error = _bound_errors(tables, storage)
    state_space = StateSpace(
        storage.words.reshape(-1, tables.machine.word_count)[:state_count],
        np.arange(state_count) < initial_state_count,
        storage.deadlock_mask[:state_count],
        choice_offsets,
        action_of_choice,
        action_names,
        CSRMatrix(entry_offsets, successor_states, storage.probabilities[entries]),
        _create_reward_models(reward_columns, len(program.reward_names), relative_error),
        relative_error,
        absolute_error,
    )
    return _sort_states(program, state_space) if state_count <= MAX_SORTED_STATES else state_space


def _bound_errors(tables: CommandTables, storage: Storage) -> tuple[float, float]:
    """Return bounds on the relative and absolute rounding errors of the probabilities.

    The absolute error covers the probabilities that were rounded to 0.
    """
    relative_error, absolute_error = map(float, tables.machine.registers[[*tables.error_registers]])
    if not (roundoff := tables.arrays.unit_roundoff):
        return 0.0, 0.0
    factor_count = int(tables.arrays.module_counts.max())
    update_count = int(np.diff(tables.arrays.update_offsets).max())
    rounding_count = factor_count * (ROUNDINGS_PER_FACTOR + 2 * relative_error)
    rounding_count += int(storage.counters[successors.MAX_MERGE_COUNT_INDEX])
    return roundoff * rounding_count, 2 * roundoff * factor_count * update_count * absolute_error


def _create_reward_models(
    columns: Numbers, structure_count: int, relative_error: float
) -> list[RewardModel]:
    """Return a RewardModel for each of the first `structure_count` reward `columns`.

    The remaining columns are their error scales.
    """
    reward_models = [
        RewardModel(np.ascontiguousarray(column)) for column in columns[:structure_count]
    ]
    for index, scales in enumerate(columns[structure_count:] if relative_error else ()):
        if not np.isfinite(scales).all():
            continue  # the builder rejects such rewards
        if (errors := relative_error * (scales - np.abs(columns[index]))).any():
            reward_models[index] = replace(reward_models[index], errors=errors)
    return reward_models


def _name_choices(
    tables: CommandTables, actions: Indices, choice_offsets: Indices
) -> tuple[Indices, list[str]]:
    """Return the name index of each choice in `actions`, and the list of action names.

    An action that repeats within a state is named `name#2`, `name#3`, and so on.
    """
    is_used = np.zeros(len(tables.action_names), dtype=bool)
    is_used[actions] = True
    is_used[-1] = False  # the self-loop of a deadlock is not a decision
    names = [tables.action_names[action] for action in np.flatnonzero(is_used).tolist()]
    indices = np.where(is_used, np.cumsum(is_used) - 1, CHANCE_ACTION).astype(np.int32)[actions]
    is_repeat = np.zeros(len(actions) + 1, dtype=bool)
    is_repeat[1:-1] = actions[1:] == actions[:-1]
    is_repeat[choice_offsets] = False
    if (repeated_choices := np.flatnonzero(is_repeat)).size:
        first_choices = np.maximum.accumulate(
            np.where(is_repeat[repeated_choices - 1], 0, repeated_choices - 1)
        )
        codes = (repeated_choices - first_choices + 1) * len(names) + indices[repeated_choices]
        codes, inverse_indices = np.unique(codes, return_inverse=True)
        indices[repeated_choices] = len(names) + inverse_indices
        names += [f"{names[code % len(names)]}#{code // len(names)}" for code in codes.tolist()]
    return indices, names


def _sort_states(program: Program, state_space: StateSpace) -> StateSpace:
    """Return `state_space` with its states sorted by variable values, as in PRISM."""
    columns = [variable.unpack_values(state_space.words) for variable in program.variables[::-1]]
    order = np.lexsort([np.arange(len(state_space.words)), *columns])
    choices = gather_segment_indices(state_space.choice_offsets, order)
    matrix = state_space.distributions.take_rows(choices)
    return replace(
        state_space,
        words=state_space.words[order],
        initial_mask=state_space.initial_mask[order],
        deadlock_mask=state_space.deadlock_mask[order],
        choice_offsets=compute_offsets(np.diff(state_space.choice_offsets)[order]),
        action_of_choice=state_space.action_of_choice[choices],
        distributions=matrix._replace(indices=np.argsort(order).astype(np.int32)[matrix.indices]),
        rewards=[rewards.take_choices(choices) for rewards in state_space.rewards],
    )
