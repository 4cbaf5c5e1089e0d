"""Writer for a transition table in CSV or TSV, with one row per outcome."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.formats import export
from mdpl.formats.registry import ExportWarnings
from mdpl.formats.tabular.columns import format_cell
from mdpl.formats.tabular.escaping import format_csv_field
from mdpl.formats.tabular.misspellings import TERMINAL_ACTION, find_near_duplicates
from mdpl.formats.tabular.table import sort_names

UNSUPPORTED_FEATURES = ("gamma", "horizon", "average", "start", "final rewards", "policies")


def write_model(model: Model, stream: BinaryIO, delimiter: str = ",") -> ExportWarnings:
    model = export.select_export_model(model)
    state_names = export.sanitize_names(model.states, _sanitize_name)
    action_names = export.sanitize_names(model.actions, _sanitize_name)
    chunks = (
        "".join(f"{line}\n" for line in map(delimiter.join, rows))
        for rows in _generate_row_chunks(model, state_names, action_names)
    )
    export.write_chunks(stream, chunks)
    return [
        *export.describe_omissions(model, *UNSUPPORTED_FEATURES),
        *export.describe_renaming([*model.states, *model.actions], state_names + action_names),
        *export.describe_rounding(model),
        *_describe_reordering(model, state_names, action_names),
    ]


def _describe_reordering(
    model: Model, state_names: list[str], action_names: list[str]
) -> list[str]:
    """Return a warning if reading the CSV back would reorder `state_names` or `action_names`."""
    terminal_mask, successors = model.tensors.terminal_mask, model.outcomes.successors
    states = np.append(np.flatnonzero(~terminal_mask), successors[terminal_mask[successors]])
    actions = model.action_of_choice[model.action_of_choice != CHANCE_ACTION]
    state_order = dict.fromkeys([*export.take_names(state_names, states), *state_names])
    action_order = dict.fromkeys(export.take_names(action_names, actions))
    reordered_kinds = ["states"] if sort_names(list(state_order)) != state_names else []
    reordered_kinds += ["actions"] if sort_names(list(action_order)) != action_names else []
    return (
        [f"the format cannot store the order of the {' and '.join(reordered_kinds)}"]
        if reordered_kinds
        else []
    )


def _sanitize_name(name: str) -> str:
    return format_cell(name) or "_"


def _generate_row_chunks(
    model: Model, state_names: list[str], action_names: list[str]
) -> Iterator[Iterable[Sequence[str]]]:
    reward_title = "cost" if model.direction.is_minimize else "reward"
    yield [("state", "action", "next_state", "probability", reward_title)]
    state_fields = list(map(format_csv_field, state_names))
    action_fields = [*map(format_csv_field, action_names), ""]  # CHANCE_ACTION indexes ""
    for states in export.iterate_state_chunks(model):
        edges = export.get_edges(model, states)
        yield zip(
            export.take_names(state_fields, edges.state),
            export.take_names(action_fields, edges.action),
            export.take_names(state_fields, edges.next_state),
            export.format_numbers(edges.probability),
            export.format_numbers(model.direction.apply(edges.reward)),
            strict=True,
        )
    # Declare the states that the reader would otherwise omit, or reject as misspellings.
    terminal_mask = model.tensors.terminal_mask
    has_predecessor = np.bincount(model.outcomes.successors, minlength=len(state_names)) > 0
    declared_states = {
        *np.flatnonzero(terminal_mask & ~has_predecessor).tolist(),
        *dict(find_near_duplicates(state_names, ~terminal_mask)),
    }
    yield [(state_fields[state], TERMINAL_ACTION, "", "", "") for state in sorted(declared_states)]
    for state, _ in find_near_duplicates(state_names, has_predecessor | terminal_mask):
        action = action_fields[model.action_of_choice[model.tensors.choice_offsets[state]]]
        yield [(state_fields[state], action, state_fields[state], "0", "0")]
