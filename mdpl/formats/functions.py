"""Builds a model by breadth-first search over the callbacks `get_actions` and `get_outcomes`."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdpl.core import validators
from mdpl.core.batches import ChoiceBatch
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model
from mdpl.formats import attributes
from mdpl.linalg.arrays import Number, Numbers
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support import limits, progress
from mdpl.support.errors import ModelError

type GetActions = Callable[[Any], Iterable[Any] | None]
type GetOutcomes = Callable[[Any, Any], Iterable[tuple[Number, Any, Number]]]


def from_function(
    start: Hashable | dict[Any, Number],
    get_actions: GetActions,
    get_outcomes: GetOutcomes,
    *,
    gamma: Number | None = None,
    horizon: int | None = None,
) -> Model:
    """Build the model of the states that are reachable from `start`.

    `get_outcomes(state, action)` returns `(probability, next_state, reward)` triples. States are
    hashable values, and one with no actions is terminal. `start` is a state, or a dict of
    probabilities by state. The name of a state or an action is its `str`; states with
    the same `str` are named by their `repr`.
    """
    for name, function in ("get_actions", get_actions), ("get_outcomes", get_outcomes):
        validators.validate_argument_type(function, Callable, name, "a function")  # type: ignore[arg-type]
    search = _StateSearch(get_actions, get_outcomes)
    initial_outcomes = list(start.items()) if isinstance(start, dict) else [(start, 1)]
    start_attributes = {
        search.add_state(state): {"start": probability} for state, probability in initial_outcomes
    }
    search.explore_states()
    builder = ModelBuilder(
        attributes.parse_names(_format_state_names(search.states), "state", {}),
        attributes.parse_names(list(search.index_of_action), "action", {}),
    )
    builder.add_choices(search.build_batch())
    objective = {"gamma": gamma, "horizon": horizon}
    return attributes.build_attributed_model(builder, objective, start_attributes)


@dataclass
class _StateSearch:
    """A breadth-first search, which records the columns of a `ChoiceBatch`."""

    get_actions: GetActions
    get_outcomes: GetOutcomes
    states: list[Any] = field(default_factory=list)
    index_of_state: dict[Any, int] = field(default_factory=dict)
    index_of_action: dict[str, int] = field(default_factory=dict)
    choice_offsets: list[int] = field(default_factory=lambda: [0])
    action_of_choice: list[int] = field(default_factory=list)
    indptr: list[int] = field(default_factory=lambda: [0])
    successors: list[int] = field(default_factory=list)
    probabilities: list[object] = field(default_factory=list)
    rewards: list[object] = field(default_factory=list)

    def add_state(self, state: Any) -> int:
        try:
            index = self.index_of_state.setdefault(state, len(self.states))
        except TypeError:
            expected = "hashable, such as a tuple"
            raise validators.create_value_error("a state", expected, state) from None
        if index == len(self.states):
            self.states.append(state)
        return index

    def explore_states(self) -> None:
        max_states = limits.scale_limit(limits.MAX_FUNCTION_STATES)
        for index, state in enumerate(self.states):  # the list grows during the loop
            actions = self.get_actions(state)
            if isinstance(actions, str) or not isinstance(actions, Iterable | None):
                subject = f"the result of get_actions({state!r})"
                raise validators.create_value_error(subject, "a list of actions", actions)
            for action in () if actions is None else actions:
                self._add_choice(state, action)
            action_indices = self.action_of_choice[self.choice_offsets[-1] :]
            if len(set(action_indices)) < len(action_indices):
                name = list(self.index_of_action)[Counter(action_indices).most_common(1)[0][0]]
                raise ModelError(f"get_actions({state!r}) returns the action `{name}` twice")
            self.choice_offsets.append(len(self.action_of_choice))
            if len(self.states) > max_states:
                raise ModelError(
                    f"more than {max_states:,} states are reachable, such as `{self.states[-1]}`",
                    hint=f"restrict the states to a finite set; {limits.SIZE_FACTOR_HINT}",
                )
            if index % 1_000 == 0:
                limits.check_size(len(self.successors), limits.MAX_OUTCOMES, "outcomes")
                progress.report_progress("Exploring", index, len(self.states))

    def build_batch(self) -> ChoiceBatch:
        probabilities = self._convert_numbers(self.probabilities, "probability")
        indptr, successors = np.array(self.indptr), np.array(self.successors, dtype=np.int64)
        return ChoiceBatch(
            choice_offsets=np.array(self.choice_offsets),
            action_of_choice=np.array(self.action_of_choice, dtype=np.int32),
            distributions=CSRMatrix(indptr, successors, probabilities),
            rewards=self._convert_numbers(self.rewards, "reward"),
        )

    def _add_choice(self, state: Any, action: Any) -> None:
        name, outcomes = _format_name(action), self.get_outcomes(state, action)
        index_of_state = self.index_of_state
        for outcome in outcomes if isinstance(outcomes, Iterable) else [outcomes]:
            try:
                probability, successor, reward = outcome
                index = index_of_state.get(successor)
            except TypeError, ValueError:
                raise validators.create_value_error(
                    f"each item of get_outcomes({state!r}, {action!r})",
                    "(probability, next_state, reward), with a hashable next_state",
                    outcome,
                ) from None
            if probability != 0:  # an impossible successor is not explored
                self.successors.append(self.add_state(successor) if index is None else index)
                self.probabilities.append(probability)
                self.rewards.append(reward)
        if len(self.successors) == self.indptr[-1]:
            raise ModelError(
                f"get_outcomes({state!r}, {action!r}) returns no possible outcome"
                " (none has a nonzero probability)"
            )
        self.indptr.append(len(self.successors))
        action_index = self.index_of_action.setdefault(name, len(self.index_of_action))
        self.action_of_choice.append(action_index)

    def _convert_numbers(self, values: list[object], field_name: str) -> Numbers:
        def describe_entry(entry: int) -> str:
            choice = np.searchsorted(self.indptr, entry, "right") - 1
            state = self.states[np.searchsorted(self.choice_offsets, choice, "right") - 1]
            action = list(self.index_of_action)[self.action_of_choice[choice]]
            return f"a {field_name} of action `{action}` in state `{state}`"

        # `validate_numbers` formats a description of each entry that is not a float, which is slow.
        if set(map(type, values)) <= {float, int, bool, np.float64, np.int64, np.bool_}:
            return np.array(values, dtype=float)
        numbers = [int(x) if isinstance(x, bool | np.bool_) else x for x in values]
        return validators.validate_numbers(numbers, describe_entry)


def _format_state_names(states: list[Any]) -> list[str]:
    names = list(map(_format_name, states))
    if len(name_counts := Counter(names)) == len(names):
        return names
    return [
        repr(state) if name_counts[name] > 1 else name
        for state, name in zip(states, names, strict=True)
    ]


def _format_name(value: object) -> str:
    """Return `str(value)`, with NumPy scalars in a tuple written as the numbers that they equal."""
    name = str(value)
    return str(_convert_scalars(value)) if "np." in name else name


def _convert_scalars(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(_convert_scalars, value))
    return value.item() if isinstance(value, np.generic) else value
