"""The intermediate form of tables, matrices and array files, and its conversion to a model.

The conventions that those files share are applied here: a zero probability is no transition, an
infinite cost is an unavailable action, and a transition may end the episode.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np

from mdpl.core import invariants, validators
from mdpl.core.annotations import Annotations
from mdpl.core.batches import ChoiceBatch, EdgeColumns, get_no_location
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.names import NameList, Names
from mdpl.core.objective import Direction, PartialObjective
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector, reduce_segments
from mdpl.linalg.rational import rationalize_array
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation
from mdpl.support.messages import Option, Text
from mdpl.support.pluralization import format_count

type NameSequence = Sequence[str] | range  # a range, if the file has only indices

NO_SUCCESSOR = -1  # the successor of a transition that ends the episode and names no next state
SINK_STATE_NAME = "terminated"
MAX_EXACT_SUMS = 50_000  # distinct sums of rewards that are computed in fractions
EDGE_FIELDS = ("state", "action", "next_state", "probability", "reward", "is_done")


@dataclass(frozen=True, eq=False, kw_only=True)
class TransitionList:
    """Unvalidated transitions in any order, stored as the parallel arrays in EDGE_FIELDS."""

    states: NameSequence
    actions: NameSequence
    state: Indices
    action: Indices  # an action index, or CHANCE_ACTION
    next_state: Indices  # a state index, or NO_SUCCESSOR
    probability: Vector
    reward: Vector  # costs are negated
    is_done: Mask
    locate: Callable[[int], SourceLocation | None] = get_no_location  # of a transition index
    # By state and action, where CHANCE_ACTION stands for every action.
    terminal_rewards: Mapping[tuple[int, int], float] = field(default_factory=dict)
    directions: frozenset[Direction] = frozenset()  # MINIMIZE for costs, MAXIMIZE for rewards
    has_absorbing_terminals: bool = False  # whether an absorbing state denotes a terminal one
    layout: str | None = None  # of the array that was read
    is_stacked: bool = False  # whether that was a matrix, which orders the state-action pairs
    tolerance: float = invariants.PROBABILITY_SUM_TOLERANCE
    rounding_scale: float = 0.0
    objective: PartialObjective = field(default_factory=PartialObjective)  # without a direction
    start_probabilities: Vector | None = None
    annotations: Annotations = field(default_factory=Annotations)
    state_labels: Mapping[str, Mask] = field(default_factory=dict)
    descriptions: tuple[str, ...] = ()  # the clauses of the note that says how the file was read
    notes: tuple[Diagnostic, ...] = ()

    @property
    def has_transitions(self) -> Mask:
        """The mask of the states that have a transition with nonzero probability."""
        return create_index_mask(self.state[self.probability != 0], len(self.states))

    def add_description(self, *clauses: str) -> Self:
        return replace(self, descriptions=(*self.descriptions, *clauses))

    def select_transitions(self, indices: Indices) -> Self:
        arrays = {name: getattr(self, name)[indices] for name in EDGE_FIELDS}
        locate = self.locate
        return replace(self, **arrays, locate=lambda index: locate(int(indices[index])))

    def create_error(self, index: int, message: str, hint: Text | None = None) -> ModelError:
        return ModelError(Diagnostic(message, self.locate(index), hint))

    def describe_choice(self, state: int, action: int, other_count: int = 0) -> str:
        action_name = None if action == CHANCE_ACTION else str(self.actions[action])
        return invariants.format_choice(str(self.states[state]), action_name, other_count)

    def compute_choice_keys(self) -> Indices:
        """Return an integer for each transition that identifies its state-action pair."""
        keys: Indices = self.state.astype(np.int64) * (len(self.actions) + 1) + self.action + 1
        return keys

    def find_repeated_choice(self) -> int | None:
        """Return the index of the first transition whose state and action occur earlier."""
        keys = self.compute_choice_keys()
        order = np.argsort(keys, kind="stable")
        indices = order[1:][np.diff(keys[order]) == 0]
        return int(indices.min()) if indices.size else None

    def build_model(self, name: str) -> Model:
        """Validate the transitions and build a model. `name` identifies the input in errors."""
        for names in self.states, self.actions:
            if not isinstance(names, range):
                validators.validate_string("".join(names), "each name")
        if not self.probability.any():
            raise ModelError(f"{name} has no transition with a nonzero probability")
        edges = self._create_edges()
        sink_count = int(edges.successor.max() == len(self.states))
        sink_names = NameList([_create_sink_name(self.states)] if sink_count else [])
        states = Names(filter(len, [NameList(self.states), sink_names]))
        batch = edges.group_by_choice(len(states))
        batch = replace(batch, tolerance=self.tolerance, rounding_scale=self.rounding_scale)
        available_batch = remove_unavailable_choices(batch, states)
        descriptions = self.descriptions
        if removed_count := batch.choice_count - available_batch.choice_count:
            descriptions += (f"{format_count(removed_count, 'action')} with infinite cost omitted",)
        builder = ModelBuilder(states, Names.from_sequence(self.actions))
        if self.has_absorbing_terminals:
            available_batch = available_batch.remove_absorbing_choices()
        builder.add_choices(available_batch)
        objective, start_probabilities = self.objective, self.start_probabilities
        if self.directions == {Direction.MINIMIZE}:
            objective = replace(objective, direction=Direction.MINIMIZE)
        if start_probabilities is not None:
            start_probabilities = np.pad(start_probabilities, (0, sink_count))
        return builder.build_model(
            default_objective=objective,
            start_probabilities=start_probabilities,
            state_labels={
                k: np.pad(mask, (0, sink_count)) for k, mask in self.state_labels.items()
            },
            annotations=self.annotations,
            notes=(*self._create_reading_notes(name, descriptions), *self.notes),
        )

    def _create_reading_notes(self, name: str, descriptions: Sequence[str]) -> list[Diagnostic]:
        notes = []
        if descriptions:
            notes.append(Diagnostic(f"read {name}: {'; '.join(descriptions)}", severity="warning"))
        if not self.directions:
            hint = t"{Option('rewards', metavar='FILE')} reads them from a second file"
            message = f"{name} has no rewards, so every value is 0"
            notes.append(Diagnostic(message, hint=hint, severity="warning"))
        return notes

    def _compute_terminal_values(self) -> dict[int, float]:
        """Return the nonzero terminal values by state: state reward plus best action reward."""
        values: dict[int, float] = {}
        for (state, action), reward in self.terminal_rewards.items():
            if action != CHANCE_ACTION:
                values[state] = max(reward, values.get(state, reward))
        for (state, action), reward in self.terminal_rewards.items():
            if action == CHANCE_ACTION:
                values[state] = values.get(state, 0) + reward
        return {state: value for state, value in values.items() if value}

    def _create_edges(self) -> EdgeColumns:
        """Return the edges, in which index `len(states)` is an added terminal state, the sink.

        A terminal state with a value becomes a chance state with that reward, leading to the sink.
        """
        rows, terminal_values = self, self._compute_terminal_values()
        if not self.probability.all():
            rows = self.select_transitions(np.flatnonzero(self.probability))
        sink_index, successors = len(self.states), rows.next_state
        if (final_edges := np.flatnonzero(rows.is_done | (successors == NO_SUCCESSOR))).size:
            is_nontrivial = (rows.reward != 0) | (successors != rows.state)
            sink_mask = create_index_mask(rows.state[is_nontrivial], sink_index + 1)
            sink_mask[[*terminal_values, NO_SUCCESSOR]] = True
            successors = successors.copy()
            successors[final_edges[sink_mask[successors[final_edges]]]] = sink_index
        columns: list[Any] = [rows.state, rows.action, successors, rows.probability, rows.reward]
        if terminal_values:
            added_rows = [
                (state, CHANCE_ACTION, sink_index, 1, value)
                for state, value in terminal_values.items()
            ]
            columns = list(map(np.append, columns, zip(*added_rows, strict=True), strict=True))
        edges = EdgeColumns(*columns)
        return replace(edges, locate=lambda i: rows.locate(i) if i < len(successors) else None)


def create_transition_list(
    states: NameSequence, actions: NameSequence, cells: Sequence[Indices], probabilities: Vector
) -> TransitionList:
    """Return zero-reward transitions with `probabilities` at the coordinates `cells`.

    `cells` has the state, action and next-state indices.
    """
    limits.check_size(len(states), limits.MAX_STATES, "states")
    return TransitionList(
        states=states,
        actions=actions,
        state=cells[0],
        action=cells[1],
        next_state=cells[2],
        probability=probabilities,
        reward=np.zeros(len(probabilities)),
        is_done=np.zeros(len(probabilities), dtype=bool),
        has_absorbing_terminals=True,
    )


def remove_unavailable_choices(batch: ChoiceBatch, state_names: Names) -> ChoiceBatch:
    """Return `batch` without the choices whose expected reward is -inf."""
    is_unavailable = batch.rewards == -np.inf
    if not is_unavailable.any():
        return batch
    if not batch.has_choice_rewards:
        is_unavailable &= batch.distributions.data > 0
        is_unavailable = reduce_segments(np.logical_or, is_unavailable, batch.distributions.indptr)
    available_batch = batch.select_choices(np.flatnonzero(~is_unavailable))
    choice_counts, available_counts = (np.diff(b.choice_offsets) for b in (batch, available_batch))
    if (states := np.flatnonzero((choice_counts > 0) & (available_counts == 0))).size:
        description = invariants.format_choice(state_names[states[0]], None, len(states) - 1)
        hint = "to make the state terminal, give it one action that is a self-loop with reward 0"
        raise ModelError(f"every action of {description} has reward -inf", hint=hint)
    return available_batch


def fill_remainders(transitions: TransitionList) -> TransitionList:
    """Replace each NaN probability in `transitions` by 1 minus the rest of its choice's sum."""
    if not (remainder_indices := np.flatnonzero(np.isnan(transitions.probability))).size:
        return transitions
    keys = transitions.compute_choice_keys()
    remainder_keys, first_indices, remainder_counts = np.unique(
        keys[remainder_indices], return_index=True, return_counts=True
    )
    remainder_indices = remainder_indices[first_indices]

    def create_error(index: int, message: str) -> ModelError:
        choice = transitions.describe_choice(transitions.state[index], transitions.action[index])
        hint = "`C` or `#` is 1 minus the other probabilities"
        return transitions.create_error(index, f"{choice} {message}", hint)

    if remainder_counts.max() > 1:
        raise create_error(
            remainder_indices[remainder_counts.argmax()], "has more than one remainder"
        )
    term_indices = np.flatnonzero(
        np.isin(keys, remainder_keys) & np.isfinite(transitions.probability)
    )
    sums = np.zeros(len(remainder_indices), dtype=object)
    fractions = rationalize_array(transitions.probability[term_indices].clip(-2, 2))
    np.add.at(sums, np.searchsorted(remainder_keys, keys[term_indices]), fractions)
    remainder_values = (1 - sums).astype(float)
    if remainder_values.min() < -transitions.tolerance:
        message = f"has the negative remainder {remainder_values.min():.12g}"
        raise create_error(remainder_indices[remainder_values.argmin()], message)
    probabilities = transitions.probability.copy()
    probabilities[remainder_indices] = remainder_values.clip(min=0)
    return replace(transitions, probability=probabilities)


def convert_percentages(transitions: TransitionList) -> TransitionList:
    """Rescale `transitions` if most choices sum to 100. Raise ModelError for sample counts."""
    if not ((values := transitions.probability) > 1).any():
        return transitions
    choices = np.unique(transitions.compute_choice_keys(), return_inverse=True)[1]
    sums = np.bincount(choices, values.clip(-1e3, 1e3))
    sums = sums[~np.isnan(sums)]  # of the choices that have no remainder
    if 2 * np.count_nonzero(np.abs(sums - 100) < 1) > np.count_nonzero(sums):
        percentages, indices = np.unique(values, return_inverse=True)
        probabilities = np.take([float(Decimal(str(p)) / 100) for p in percentages], indices)
        return replace(transitions, probability=probabilities).add_description(
            "probabilities are percentages"
        )
    if 2 * np.count_nonzero(sums > 1) > len(sums) and (values == values.round()).all():
        message = f"the probability is {values.max():.12g}, expected a number from 0 to 1"
        hint = t"if the numbers are sample counts, pass {Option('estimate', True)}"
        raise transitions.create_error(int(values.argmax()), message, hint)
    return transitions


def add_amounts(left_amounts: Vector, right_amounts: Vector) -> tuple[Vector, float]:
    """Return `left_amounts + right_amounts`, and the `rounding_scale` of the sums.

    In floats, 1000000.1 - 1000000 has only 9 correct digits, so such sums use fractions.
    """
    with np.errstate(invalid="ignore", over="ignore"):  # ModelBuilder rejects non-finite rewards
        sums = left_amounts + right_amounts
    if not (left_amounts.any() and right_amounts.any()):
        return sums, 0.0
    canceling_indices = np.flatnonzero(np.abs(sums) < np.abs(left_amounts) / 2)
    pairs, inverse_indices = np.unique(
        left_amounts[canceling_indices] + 1j * right_amounts[canceling_indices], return_inverse=True
    )
    if len(pairs) > MAX_EXACT_SUMS:
        return sums, float(np.abs(pairs).max())
    exact_sums = rationalize_array(pairs.real) + rationalize_array(pairs.imag)
    sums[canceling_indices] = exact_sums.astype(float)[inverse_indices]
    return sums, 0.0


def is_valid_index(values: Numbers, upper_bound: int) -> Mask:
    """Return the mask of the `values` that are integers in [0, `upper_bound`)."""
    is_integer: Mask = values == np.floor(values)
    return is_integer & (values >= 0) & (values < upper_bound)


def create_index_mask(indices: Indices, mask_length: int) -> Mask:
    """Return a mask of length `mask_length` that is true at `indices`."""
    mask = np.zeros(mask_length, dtype=bool)
    for chunk in np.array_split(indices, 1 + (len(indices) >> 16)):  # each copy fits in the cache
        mask[chunk.astype(np.intp)] = True
    return mask


def _create_sink_name(states: NameSequence) -> str:
    name, used_names = SINK_STATE_NAME, set(() if isinstance(states, range) else states)
    while name in used_names:
        name += "_"
    return name
