"""Reader for transitions that are nested by state and action, such as Gymnasium's `P[s][a]`."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any

from mdpl.formats.arrays.layouts import SUM_TOLERANCE, create_layout_error
from mdpl.formats.read_options import DEFAULT_OPTIONS
from mdpl.formats.roles import find_role
from mdpl.formats.tabular.columns import convert_to_text, is_word
from mdpl.formats.tabular.sheet import create_record_sheet
from mdpl.formats.tabular.transition_table import read_transition_table
from mdpl.formats.transition_list import TransitionList
from mdpl.support.errors import ModelError, create_unknown_value_error

OUTCOME_TITLES = ("probability", "next_state", "reward", "done")  # Gymnasium's order
OUTCOME_HINT = "P[state][action] must be a list of (probability, next_state, reward, terminated)"
KEYS_OF_LAYOUT = {"quantecon": ("state", "action"), "pymdptoolbox": ("action", "state")}


def read_nested_table(
    table: Any,
    name: str,
    states: Sequence[str] = (),
    actions: Sequence[str] = (),
    layout: str | None = "quantecon",
) -> TransitionList:
    """Convert `table[state][action]` or, by `layout`, `table[action][state]` to transitions.

    If `layout` is None, the states are the keys that occur as next states.
    """
    if layout is not None and layout not in KEYS_OF_LAYOUT:
        raise create_unknown_value_error("layout of a nested table", layout, KEYS_OF_LAYOUT)
    choices = [
        (outer_key, inner_key, outcomes)
        for outer_key, items in iterate_items(table, name)
        for inner_key, outcomes in iterate_items(items, name)
    ]
    titles = _infer_outcome_titles([outcomes for _, _, outcomes in choices])
    records = [_convert_outcomes(outcomes, name, titles, states) for *_, outcomes in choices]
    outer_names = [convert_to_text(key) for key, _ in iterate_items(table, name)]
    inner_names = list(dict.fromkeys(convert_to_text(key) for _, key, _ in choices))
    layout = layout or _infer_layout({*outer_names}, {*inner_names}, list(chain(*records)), name)
    roles = KEYS_OF_LAYOUT[layout]
    keys = (dict(zip(roles, choice, strict=False)) for choice in choices)
    rows = [key | record for key, group in zip(keys, records, strict=True) for record in group]
    sheet = create_record_sheet(name, rows)
    states = states or (outer_names if roles[0] == "state" else inner_names)
    transitions = read_transition_table(sheet, DEFAULT_OPTIONS, states, actions)
    return replace(
        transitions,
        has_absorbing_terminals=True,
        descriptions=(f"a table of outcomes by {' and '.join(roles)}",),
        notes=tuple(note for note in transitions.notes if note.severity == "warning"),
    )


def iterate_items(value: object, name: str, keys: Sequence[str] = ()) -> Iterator[tuple[Any, Any]]:
    """Iterate over the items of `value`. A list uses `keys` of equal length, or else indices."""
    if isinstance(value, Mapping):
        return iter(value.items())
    if isinstance(value, list | tuple):
        return zip(keys, value, strict=True) if len(keys) == len(value) else enumerate(value)
    raise _create_table_error(name, value)


def _infer_outcome_titles(outcome_lists: Sequence[Any]) -> Sequence[str]:
    """Return the field order of `outcome_lists`: next state first if only field 1 sums to 1."""
    sampled_lists = [
        outcomes
        for outcomes in outcome_lists[:1000]
        if outcomes and isinstance(outcomes, list | tuple)
    ]

    def is_probability(index: int) -> bool:
        tuple_lists = (
            [outcome for outcome in outcomes if isinstance(outcome, list | tuple) and outcome[1:]]
            for outcomes in sampled_lists
        )
        sums = (
            sum(outcome[index] for outcome in group if isinstance(outcome[index], int | float))
            for group in tuple_lists
        )
        return all(abs(total - 1) < SUM_TOLERANCE for total in sums)

    is_swapped = is_probability(1) and not is_probability(0)
    return ("next_state", "probability", *OUTCOME_TITLES[2:]) if is_swapped else OUTCOME_TITLES


def _infer_layout(
    outer_names: set[str], inner_names: set[str], rows: Sequence[Mapping[str, object]], name: str
) -> str:
    titles = {title for row in rows for title in row if find_role(title) == "next_state"}
    next_states = {convert_to_text(row[title]) for row in rows for title in titles & row.keys()}
    if next_states & inner_names and not next_states & outer_names:
        return "pymdptoolbox"
    if next_states == inner_names > outer_names:
        raise create_layout_error(f"`{name}`", list(KEYS_OF_LAYOUT))
    return "quantecon"


def _convert_outcomes(
    outcomes: Any, name: str, titles: Sequence[str], states: Sequence[str]
) -> list[dict[str, object]]:
    """Return a record for each of `outcomes`: tuples, records, or probabilities by next state.

    A deterministic action may have a single next state as `outcomes`.
    """
    if type(outcomes) in (str, int):
        return [{"next_state": outcomes}]
    fields = {str(k): v for k, v in outcomes.items()} if isinstance(outcomes, Mapping) else {}
    has_name = not all(isinstance(value, Real | Mapping | list) for value in fields.values())
    if "next_state" in fields or (has_name and "next_state" in map(find_role, fields)):
        return [fields]
    if key := next((key for key in ("transitions", "outcomes") if key in fields), None):
        records = _convert_items(fields.pop(key), name, titles, states)
        return [fields | record for record in records]
    return list(_convert_items(outcomes, name, titles, states))


def _convert_items(
    outcomes: Any, name: str, titles: Sequence[str], states: Sequence[str]
) -> Iterator[dict[str, object]]:
    is_keyed = isinstance(outcomes, Mapping)
    for key, item in iterate_items(outcomes, name, states):
        if isinstance(item, Mapping):
            yield ({"next_state": key} if is_keyed else {}) | {str(k): v for k, v in item.items()}
        elif not is_keyed and isinstance(item, str) and is_word(item):
            raise _create_table_error(name, outcomes)
        elif not isinstance(item, list | tuple):
            yield {"next_state": key, "probability": item}
        elif 2 <= len(fields := [*item[:1], key, *item[1:]] if is_keyed else item) <= len(titles):
            yield dict(zip(titles, fields, strict=False))
        else:
            raise _create_table_error(name, item)


def _create_table_error(name: str, value: object) -> ModelError:
    message = f"the transition table of `{name}` is malformed at {reprlib.repr(value)}"
    return ModelError(message, hint=OUTCOME_HINT)
