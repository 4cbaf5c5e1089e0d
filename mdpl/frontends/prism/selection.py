"""Selects the properties to check, from a properties file or from a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from mdpl.frontends.prism import syntax
from mdpl.frontends.prism.parser import create_source
from mdpl.frontends.prism.property_parser import PropertyText, split_properties
from mdpl.frontends.prism.scope import Scope, format_constants
from mdpl.support.errors import ModelError, OptionError, suggest_spelling
from mdpl.support.source import SourceFile


@dataclass(frozen=True)
class PropertySelection:
    """The PRISM properties to check: all those in `file`, or only `property`.

    `property` is a name or 1-based index in `file`, or a formula.
    """

    property: str | None
    file: SourceFile | None
    constants: Mapping[str, str] = field(default_factory=dict)  # values for those of `file`

    @cached_property
    def _file_contents(self) -> tuple[list[syntax.Constant | syntax.Formula], list[PropertyText]]:
        definitions, properties = split_properties(self.file) if self.file else ([], [])
        if self.file and self.property is None and not properties:
            raise ModelError(f"`{self.file.file}` has no property")
        return definitions, properties

    def take_constants[Value](
        self, constants: Mapping[str, Value]
    ) -> tuple[PropertySelection, dict[str, Value]]:
        """Return this selection with the `constants` that `file` declares, and the remainder."""
        names = {definition.name.name for definition in self._file_contents[0]}
        file_constants = format_constants({k: v for k, v in constants.items() if k in names})
        other_constants = {name: value for name, value in constants.items() if name not in names}
        return replace(self, constants={**self.constants, **file_constants}), other_constants

    def select_properties(self, parent: Scope) -> tuple[Scope, list[PropertyText]]:
        """Return the selected properties, and their scope within `parent`."""
        definitions, properties = self._file_contents
        scope = Scope(self.file or parent.source, parent)
        for definition in definitions:
            scope.define_name(definition.name, definition)
        scope.set_constants(self.constants)
        if self.property is None:
            return scope, properties
        if self.file and "[" not in self.property:
            return scope, [self._find_property(self.property, self.file.file, properties)]
        scope = Scope(create_source(self.property, "<property>"), scope)
        definitions, properties = split_properties(scope.source)
        for definition in definitions:
            scope.define_name(definition.name, definition)
        if not properties:
            raise OptionError(f"`{self.property[:60]}` has no property")
        return scope, properties

    @staticmethod
    def _find_property(name: str, file: str, properties: Sequence[PropertyText]) -> PropertyText:
        property_by_index = {str(index): item for index, item in enumerate(properties, start=1)}
        property_by_name = {item.name: item for item in properties if item.name}
        if match := property_by_name.get(name.strip('"')) or property_by_index.get(name):
            return match
        names = [item.name or index for index, item in property_by_index.items()]
        hint = suggest_spelling(name, property_by_name) or f"choose from {', '.join(names[:20])}"
        raise OptionError(f"`{file}` has no property `{name}`", hint=hint if names else None)
