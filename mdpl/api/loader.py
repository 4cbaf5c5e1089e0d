"""The public functions `load`, `loads` and `example`."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdpl.api.arguments import validate_integer
from mdpl.api.examples import list_example_names, read_example_text
from mdpl.core import validators
from mdpl.core.derived_sources import attach_rebuild
from mdpl.core.model import Constants, Model
from mdpl.core.random_constants import create_seed_override
from mdpl.formats.read_options import ColumnsArgument, ReadOptions, create_read_options
from mdpl.formats.registry import ReadRequest, find_reader_by_suffix, read_foreign_model
from mdpl.support import files
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.messages import Option
lazy from mdpl.formats.gym import from_gymnasium
lazy from mdpl.formats.tabular.constants import read_constant
lazy from mdpl.frontends.mdp.loader import compile_text
lazy from mdpl.frontends.prism.loader import attach_properties, compile_prism
lazy from mdpl.frontends.prism.parser import create_source
lazy from mdpl.frontends.prism.selection import PropertySelection

GYM_PREFIX = "gym:"
PRISM_SUFFIXES = (".prism", ".nm", ".pm")
PRISM_SIGNATURE = (
    r"(?:\s|//.*+)*+(?:(?:mdp|dtmc|ctmc|pta|pomdp|nondeterministic|probabilistic)\s"
    r"|(?:module|global|formula|const\s+(?:int|double|bool))\s+[A-Za-z_])"
)
PRISM_SIGNATURE_BYTES = 100_000


@dataclass(frozen=True)
class ModelFile:
    """An uncompiled model. If `content` is None, each compilation reads the file `name`."""

    name: str
    content: bytes | None = None
    constants: Constants = field(default_factory=dict)
    ignore_observations: bool = False
    property: str | None = None
    properties: files.PathLike | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    seed: int = 0  # of the random constants

    def compile_model(self) -> Model:
        is_gym = self.content is None and self.name.startswith(GYM_PREFIX)
        content = self._read_content() if self.content is None and not is_gym else self.content
        selection = read_selection(self.property, self.properties)
        if content is not None and _is_prism_language(content, self.name):
            self.options.reject_options("the PRISM language")
            text = files.decode_text(content, self.name)
            return compile_prism(text, self.name, self.constants, selection)
        if selection:
            selection, constants = selection.take_constants(self.constants)
            model_file = replace(self, constants=constants, property=None, properties=None)
            model = attach_properties(model_file.compile_model(), selection)
        elif content is None:
            self.options.reject_options("a Gymnasium environment")
            options = {name: _parse_gym_option(value) for name, value in self.constants.items()}
            model = from_gymnasium(self.name.removeprefix(GYM_PREFIX), **options)
        else:
            return self._parse_content(content)
        return attach_rebuild(model, self._compile_with_constants)

    def _parse_content(self, content: bytes) -> Model:
        """Parse `content` in its detected format, falling back to the `.mdp` language."""
        is_path = self.content is None
        request = ReadRequest(content, self.name, self.ignore_observations, self.options, is_path)
        if (model := read_foreign_model(request)) is None:
            self.options.reject_options("the `.mdp` language")
            constants = self._resolve_constants()
            return compile_text(files.decode_text(content, self.name), self.name, constants)
        if self.constants:
            raise OptionError(
                t"the format of `{self.name}` has no constants, so {Option('constants')}"
                t" does not apply"
            )
        return model

    def _resolve_constants(self) -> Constants:
        """Return `constants` with the seed override, and each path replaced by the file's table."""
        seed = validate_integer("seed", self.seed, 0)
        constants = {
            name: read_constant(value) if isinstance(value, os.PathLike) else value
            for name, value in self.constants.items()
        }
        return {**create_seed_override(seed), **constants} if seed else constants

    def _read_content(self) -> bytes:
        stem = Path(self.name).stem
        if not os.path.lexists(self.name) and stem in list_example_names():
            hint = f"`mdpl examples {stem} > {stem}.mdp` saves the example of that name"
            raise ModelError(f"file `{self.name}` does not exist", hint=hint)
        return b"" if Path(self.name).is_dir() else files.read_bytes(self.name)

    def _compile_with_constants(self, constants: Constants) -> Model:
        return replace(self, constants={**self.constants, **constants}).compile_model()


def load(
    path: files.PathLike,
    constants: Mapping[str, object] | None = None,
    *,
    ignore_observations: bool = False,
    property: str | None = None,
    properties: files.PathLike | None = None,
    rewards: files.PathLike | None = None,
    layout: str | None = None,
    columns: ColumnsArgument = None,
    estimate: bool = False,
    seed: int = 0,
) -> Model:
    """Read a model from `path`, in any readable format. `constants` override its `const` lines.

    `property` and `properties`, as in `solve`, become the model's objective. A PRISM model is then
    explored only as far as a single property needs. `rewards`, `layout`, `columns` and `estimate`
    describe a table or arrays: see docs/data-files.md. `seed` fixes the random constants.
    """
    validators.validate_argument_type(path, str | os.PathLike, "path", "a file path")
    constants = _copy_constants(constants)
    options = create_read_options(rewards, layout, columns, estimate)
    model_file = ModelFile(
        os.fspath(path), None, constants, ignore_observations, property, properties, options, seed
    )
    return model_file.compile_model()


def loads(
    text: str,
    constants: Mapping[str, object] | None = None,
    *,
    name: str = "<text>",
    ignore_observations: bool = False,
    property: str | None = None,
    properties: files.PathLike | None = None,
    rewards: files.PathLike | None = None,
    layout: str | None = None,
    columns: ColumnsArgument = None,
    estimate: bool = False,
    seed: int = 0,
) -> Model:
    """Read a model from `text`, as `load` does from a file. `name` is the file name in errors."""
    validators.validate_argument_type(text, str, "text", "a string")
    content, constants = text.encode(errors="surrogatepass"), _copy_constants(constants)
    options = create_read_options(rewards, layout, columns, estimate)
    model_file = ModelFile(
        str(name), content, constants, ignore_observations, property, properties, options, seed
    )
    return model_file.compile_model()


def example(name: str, constants: Mapping[str, object] | None = None, *, seed: int = 0) -> Model:
    """Load the bundled example `name`."""
    return loads(read_example_text(str(name)), constants, name=f"{name}.mdp", seed=seed)


def read_selection(
    property: str | None, properties: files.PathLike | None
) -> PropertySelection | None:
    """Return the selection from `property` and the file `properties`; None if both are None."""
    validators.validate_argument_type(property, str | None, "property", "a string")
    validators.validate_argument_type(
        properties, str | os.PathLike | None, "properties", "a file path"
    )
    if properties is not None:
        source = create_source(files.read_text(properties), os.fspath(properties))
        return PropertySelection(property, source)
    if property is not None and "[" not in property:
        raise OptionError(
            f"`{property[:60]}` is not a property such as `Pmax=? [ F x=1 ]`",
            hint=t"a property name requires a properties file, {Option('properties')}",
        )
    return None if property is None else PropertySelection(property, None)


def _is_prism_language(content: bytes, name: str) -> bool:
    if Path(name).suffix.lower() in PRISM_SUFFIXES:
        return True
    prefix = files.decode_prefix(content, PRISM_SIGNATURE_BYTES)
    return not find_reader_by_suffix(name) and bool(re.match(PRISM_SIGNATURE, prefix))


def _copy_constants(constants: Constants | None) -> Constants:
    """Validate and copy `constants`, which the model retains for `source.rebuild`."""
    expected_description = 'a mapping such as {"goal": 64}'
    validators.validate_argument_type(constants, Mapping | None, "constants", expected_description)
    return dict(constants or {})


def _parse_gym_option(value: object) -> object:
    """Parse a string `value` as JSON if possible: `false` becomes False, but `8x8` is unchanged."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return value
