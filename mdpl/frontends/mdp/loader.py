"""Compiles the text of a `.mdp` file: the parser followed by the compiler.

When the same text is compiled again with other constants, its parse is reused. If only rewards read
the changed constants, so are its transitions, with everything that solvers have cached on them.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakValueDictionary

from mdpl.compiler.driver import compile_program, recompile_rewards
from mdpl.compiler.ir import Program
from mdpl.core.derived_sources import attach_rebuild
from mdpl.core.model import Constants, Model
from mdpl.core.random_constants import SEED_OVERRIDE
from mdpl.frontends.mdp.overrides import (
    Override,
    apply_overrides,
    convert_override,
    is_same_override,
)
from mdpl.frontends.mdp.parser import parse_program
from mdpl.support.garbage_collection import pause_garbage_collection
lazy from mdpl.compiler.constant_usage import find_structural_constants

# A compilation lives as long as its model. The last few small ones are also retained after that.
MAX_RETAINED_COMPILATIONS = 2
MAX_RETAINED_SIZE = 2_000_000  # entries, choices and weighted characters: tens of megabytes
ENTRIES_PER_CHARACTER = 4  # the parse of one character takes the memory of this many entries


@dataclass(frozen=True, eq=False)
class _ParsedText:
    text: str
    file: str
    program: Program  # without overrides

    @cached_property
    def structural_constants(self) -> set[str]:
        return find_structural_constants(self.program)


@dataclass(frozen=True, eq=False)
class _Compilation:
    """A compiled `model`. `__call__` recompiles `parsed_text` with further overrides."""

    parsed_text: _ParsedText
    overrides: Mapping[str, Override]
    model: Model

    def __call__(self, constants: Constants) -> Model:
        text, file = self.parsed_text.text, self.parsed_text.file
        return _compile_with_overrides(text, file, self.overrides, constants, self)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        """Pickle the source text, file name and overrides, without the compiled model."""
        return partial, (
            _compile_with_overrides,
            self.parsed_text.text,
            self.parsed_text.file,
            self.overrides,
        )

    def differs_only_in_rewards(self, overrides: Mapping[str, Override]) -> bool:
        changed_names = {
            name
            for name in {*overrides, *self.overrides}
            if not is_same_override(overrides.get(name), self.overrides.get(name))
        }
        if SEED_OVERRIDE in changed_names:
            changed_names |= self.parsed_text.program.random_constants.keys()
        return bool(changed_names) and not changed_names & self.parsed_text.structural_constants


_latest_compilations = WeakValueDictionary[tuple[str, str], _Compilation]()  # by text and file
_retained_compilations = deque[_Compilation](maxlen=MAX_RETAINED_COMPILATIONS)


def compile_text(text: str, file: str, constants: Constants) -> Model:
    """Compile `text`, which diagnostics name `file`.

    `constants` overrides `const` statements with numbers, lists, arrays, or strings that hold
    expressions. `source.rebuild` of the model, and of its `exact`, applies further overrides.
    """
    return _compile_with_overrides(text, file, {}, constants)


@pause_garbage_collection()
def _compile_with_overrides(
    text: str,
    file: str,
    base_overrides: Mapping[str, Override],
    constants: Constants,
    base_compilation: _Compilation | None = None,
) -> Model:
    overrides = {**base_overrides, **{k: convert_override(v) for k, v in constants.items()}}
    candidates = [
        item for item in (_latest_compilations.get((text, file)), base_compilation) if item
    ]
    if candidates and overrides:
        parsed_text = candidates[0].parsed_text
    else:
        parsed_text = _ParsedText(text, file, parse_program(text, file))
    program = apply_overrides(parsed_text.program, overrides)
    reusable_compilation = next(
        (item for item in candidates if item.differs_only_in_rewards(overrides)), None
    )
    model = (
        reusable_compilation and recompile_rewards(program, reusable_compilation.model)
    ) or compile_program(program)
    compilation = _latest_compilations[text, file] = _Compilation(parsed_text, overrides, model)
    mdp = model.tensors
    if mdp.entry_count + mdp.choice_count + ENTRIES_PER_CHARACTER * len(text) <= MAX_RETAINED_SIZE:
        _retained_compilations.append(compilation)
    return attach_rebuild(model, compilation)
