"""The JSON format: the keys of the header, and a list `transitions`."""

from collections.abc import Iterator
from operator import itemgetter
from typing import BinaryIO

from mdpl.core import validators
from mdpl.core.batches import EdgeColumns
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.formats import export
from mdpl.formats.attributes import DEVIATION_KEY
from mdpl.formats.native.extensions import EXTENSIONS as EXTENSIONS
from mdpl.formats.native.header import ModelHeader, export_header
from mdpl.formats.registry import ExportWarnings
from mdpl.linalg.arrays import Number, Numbers
from mdpl.linalg.rational import compact_number
from mdpl.support.json_codec import encode_json

TRANSITION_FIELDS = export.Edges._fields


def parse_model(text: str, file_name: str) -> Model:
    header = ModelHeader(text, file_name, extra_keys=["transitions"])
    transitions = validators.validate_list(header.fields.get("transitions"), "`transitions`")
    fields = list(TRANSITION_FIELDS)
    match transitions:  # the first one tells whether they have a standard deviation
        case [list(first_transition), *_] if (
            len(first_transition) > len(fields) and header.fields["version"] > 1
        ):
            fields.append(DEVIATION_KEY)
    for transition_number, transition in enumerate(transitions, start=1):
        if type(transition) is not list or len(transition) != len(fields):
            expected = f"[{', '.join(fields)}]"
            raise validators.create_value_error(
                f"transition {transition_number:,}", expected, transition
            )
    states, actions, successors, probabilities, rewards, *deviation_columns = (
        list(map(itemgetter(column), transitions)) for column in range(len(fields))
    )
    state_indices = validators.build_index_map(header.state_names)
    action_indices = validators.build_index_map(header.action_names) | {None: CHANCE_ACTION}

    def validate_column(values: list[object], name: str) -> Numbers:
        return validators.validate_numbers(values, lambda i: f"{name} of transition {i + 1:,}")

    edges = EdgeColumns(
        source=validators.lookup_indices(states, state_indices, "state"),
        action=validators.lookup_indices(actions, action_indices, "action"),
        successor=validators.lookup_indices(successors, state_indices, "state"),
        probability=validate_column(probabilities, "the probability"),
        reward=validate_column(rewards, "the reward"),
    )
    deviations = (
        validate_column(deviation_columns[0], f"`{DEVIATION_KEY}`") if deviation_columns else None
    )
    return header.build_model(edges, deviations)


def write_model(model: Model, stream: BinaryIO) -> ExportWarnings:
    export.write_chunks(stream, _generate_chunks(export.select_export_model(model)))
    return ()


def _generate_chunks(model: Model) -> Iterator[str]:
    yield "{\n"
    yield from (
        f'  "{key}": {encode_json(value)},\n' for key, value in export_header(model).items()
    )
    yield '  "transitions": ['
    state_names = list(map(encode_json, model.states))
    action_names = [*map(encode_json, model.actions), "null"]  # CHANCE_ACTION indexes "null"
    separator = ""
    for states in export.iterate_state_chunks(model):
        edges = export.get_edges(model, states)
        deviations = export.get_deviations(model, states)
        rows = zip(
            export.take_names(state_names, edges.state),
            export.take_names(action_names, edges.action),
            export.take_names(state_names, edges.next_state),
            export.format_numbers(edges.probability, _encode_fraction),
            export.format_numbers(edges.reward, _encode_fraction),
            *([] if deviations is None else [export.format_numbers(deviations)]),
            strict=True,
        )
        if chunk := ",".join(f"\n    [{line}]" for line in map(", ".join, rows)):
            yield separator + chunk
            separator = ","
    yield "\n  ]\n}\n"


def _encode_fraction(number: Number) -> str:
    return encode_json(compact_number(number))
