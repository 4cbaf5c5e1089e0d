"""The header of the JSON and NPZ formats, which stores all of a model except its outcomes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from mdpl.core import validators
from mdpl.core.batches import EdgeColumns
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model
from mdpl.formats import attributes
from mdpl.formats.native import extensions
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import ModelError, suggest_spelling
from mdpl.support.json_codec import parse_json

FORMAT_NAME = "mdpl"
FORMAT_VERSION = 2  # adds the standard deviations of rewards, and `extensions`
MODEL_KEYS = (*attributes.MODEL_KEYS, *extensions.MODEL_KEYS)
HEADER_KEYS = ("format", "version", *MODEL_KEYS, "states", "attributes")
STATE_KEYS = (*attributes.STATE_KEYS, *extensions.STATE_KEYS)


def export_header(model: Model) -> dict[str, object]:
    state_names = list(model.states)
    state_attributes = attributes.export_state_attributes(model, np.arange(len(state_names)))
    for state, values in extensions.export_state_attributes(model).items():
        state_attributes.setdefault(state, {}).update(values)
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION if model.has_reward_noise or model.extensions else 1,
        **attributes.export_model_attributes(model),
        **extensions.export_model_attributes(model),
        "states": state_names,
        "attributes": {
            state_names[state]: values for state, values in sorted(state_attributes.items())
        },
    }


class ModelHeader:
    """A header parsed from the JSON `text`, which may have HEADER_KEYS and `extra_keys`."""

    def __init__(self, text: str, file_name: str, extra_keys: Collection[str] = ()) -> None:
        self.fields = _parse_fields(text, file_name)
        _reject_unknown_keys(self.fields, [*HEADER_KEYS, *extra_keys], f"`{file_name}`")
        self.state_names = self._get_names("states")
        self.action_names = self._get_names("actions")

    def build_model(self, edges: EdgeColumns, deviations: Numbers | None) -> Model:
        builder = ModelBuilder(
            attributes.parse_names(self.state_names, "state", self.fields),
            attributes.parse_names(self.action_names, "action", self.fields),
        )
        state_attributes = self._parse_state_attributes()
        terminal_mask = np.zeros(len(self.state_names), dtype=bool)
        for state, values in state_attributes.items():
            terminal_mask[state] = validators.validate_boolean(
                values.get("terminal", False), f"`terminal` of `{self.state_names[state]}`"
            )
        builder.add_edges(edges, terminal_mask)
        model = attributes.build_attributed_model(builder, self.fields, state_attributes)
        model = attributes.attach_deviations(model, edges, deviations, state_attributes)
        return extensions.attach_extensions(model, self.fields, state_attributes)

    def _get_names(self, key: str) -> list[str]:
        names = validators.validate_list(self.fields.get(key), f"`{key}`")
        if not set(map(type, names)) <= {str}:
            raise validators.create_value_error(f"`{key}`", "a list of strings", names)
        return names

    def _parse_state_attributes(self) -> attributes.StateAttributes:
        attributes_by_name = validators.validate_mapping(
            self.fields.get("attributes", {}), "`attributes`"
        )
        for name, values in attributes_by_name.items():
            description = f"the attributes of `{name}`"
            validators.validate_mapping(values, description)
            _reject_unknown_keys(values, STATE_KEYS, description)
        state_indices = validators.build_index_map(self.state_names)
        states = validators.lookup_indices(list(attributes_by_name), state_indices, "state")
        return dict(zip(states.tolist(), attributes_by_name.values(), strict=True))


def _parse_fields(text: str, file_name: str) -> Mapping[str, Any]:
    fields = parse_json(text, file_name)
    if not isinstance(fields, dict) or fields.get("format") != FORMAT_NAME:
        hint = f'a model file, as `mdpl convert` writes it, has "format": "{FORMAT_NAME}"'
        raise ModelError(f"`{file_name}` is JSON, but not a model", hint=hint)
    if type(version := fields.get("version")) is not int or version < 1:
        raise validators.create_value_error("`version`", "a positive integer", version)
    if version > FORMAT_VERSION:
        raise ModelError(
            f"`{file_name}` has format version {version}, expected at most {FORMAT_VERSION}",
            hint="install a newer mdpl",
        )
    return fields


def _reject_unknown_keys(
    fields: Mapping[str, object], allowed_keys: Collection[str], description: str
) -> None:
    for key in fields:
        if key not in allowed_keys:
            hint = suggest_spelling(key, allowed_keys)
            raise ModelError(f"unknown key `{key}` in {description}", hint=hint)
