"""Resolves the names in a student's labels and answers to the states and choices of a model."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import numpy as np

from mdpl.core.exercises import Question
from mdpl.core.model import Model
from mdpl.core.names import split_at_commas, split_call
from mdpl.formats.classroom.entries import Entry
from mdpl.formats.classroom.labels import MAX_LABEL_LENGTH, parse_label
from mdpl.formats.tabular.number_parser import is_number
from mdpl.linalg.arrays import Mask

ARROW_OF_ACTION = {
    **dict(zip(("up", "down", "left", "right"), "↑↓←→", strict=True)),
    **dict(zip(("north", "south", "west", "east"), "↑↓←→", strict=True)),
}
ACTION_SEPARATOR_PATTERN = re.compile(r"\s(?:or|and)\s|[/|;&]|(?<=[↑↓←→])(?=[↑↓←→])")


class NameIndex:
    """Looks up a name exactly, then ignoring case and punctuation if that match is unique."""

    def __init__(self, name_index_pairs: Iterable[tuple[str, int]]) -> None:
        self._index_of_name: dict[str, int] = {}
        self._index_of_normalized_name: dict[str, int | None] = {}  # None if the key is ambiguous
        for name, index in name_index_pairs:
            self._index_of_name.setdefault(_remove_spaces(name), index)
            if (
                self._index_of_normalized_name.setdefault(key := _normalize_name(name), index)
                != index
            ):
                self._index_of_normalized_name[key] = None

    def find_index(self, name: str) -> int | None:
        key = _normalize_name(name)
        return self._index_of_name.get(
            _remove_spaces(name), self._index_of_normalized_name.get(key) if key else None
        )


class AnswerMatcher:
    def __init__(self, model: Model, state_mask: Mask) -> None:
        self._model = model
        names = _list_state_names(model, state_mask)
        self._state_index = NameIndex(names)
        self._choice_index = NameIndex(
            (f"{name},{action}", choice)
            for name, state in names
            for action, choice in self._list_actions(state)
        )
        self._get_actions = cache(lambda state: NameIndex(self._list_actions(state)))

    def match_entry(self, entry: Entry, default_question: Question) -> tuple[Question, int] | None:
        """Return the question and the state or choice index that `entry` answers, or None.

        A label that is only a state is about `default_question` if its answer is a number.
        """
        label = entry.label[:MAX_LABEL_LENGTH]
        candidates = list(parse_label(label))
        if entry.heading:
            candidates.append((entry.heading, label))
        elif is_number(entry.text):
            candidates += [(default_question, label), (Question("q"), label)]
        elif entry.text:
            candidates.append((Question("policy"), label))
        for question, argument in candidates:
            names = self._choice_index if question.kind == "q" else self._state_index
            if (index := names.find_index(argument)) is not None:
                return question, index
        return None

    def find_choices(self, state: int, text: str) -> list[int | None]:
        """Return the choice of each action that `text` lists, or None for an unknown one."""
        actions = self._get_actions(state)
        if (choice := actions.find_index(text)) is not None:
            return [choice]
        names = split_at_commas(ACTION_SEPARATOR_PATTERN.sub(",", text.strip("{}[] ")))
        return [actions.find_index(name) for name in names if name] or [None]

    def _list_actions(self, state: int) -> list[tuple[str, int]]:
        names = [
            (name, choice)
            for choice in self._model.tensors.get_choices(state)
            if (name := self._model.get_action_name(choice)) is not None
        ]
        return names + [(ARROW_OF_ACTION[n], choice) for n, choice in names if n in ARROW_OF_ACTION]


def _list_state_names(model: Model, state_mask: Mask) -> list[tuple[str, int]]:
    """Return each state's name and, where unique, its label, arguments and map letter."""
    states = np.flatnonzero(state_mask)
    names = list(zip(model.states.take(states), states.tolist(), strict=True))
    aliases = [(model.get_display_label(state), state) for _, state in names]
    aliases += [(",".join(split_call(name)[1]), state) for name, state in names]
    for letter in set("".join(model.annotations.grid.tiles)) if model.annotations.grid else ():
        if (state := model.states.find_index(letter)) is not None and state_mask[state]:
            aliases.append((letter, state))
    states_of_name: dict[str, set[int]] = {}
    for name, state in names + aliases:
        states_of_name.setdefault(_normalize_name(name), set()).add(state)
    return names + [
        (alias, state)
        for alias, state in aliases
        if alias and len(states_of_name[_normalize_name(alias)]) == 1
    ]


def _remove_spaces(name: str) -> str:
    return "".join(name.split())


def _normalize_name(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().replace("−", "-")
    return " ".join(re.findall(r"-?\d+|[^\W\d_]+|[↑↓←→]", text))
