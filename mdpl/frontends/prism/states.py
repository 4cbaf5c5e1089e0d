"""States packed into machine words: their layout and their names."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from mdpl.core.names import Family, Parameter, split_call
from mdpl.linalg.arrays import Indices, Mask

WORD_BITS = 62  # so that no sum or hash of words overflows an int64
BOOLEAN_SYMBOLS = ("false", "true")


class Variable(NamedTuple):
    """A variable whose value, minus `low`, is stored at bit `shift` of a state's `word`."""

    name: str
    low: int
    high: int
    is_boolean: bool
    word: int
    shift: int

    @property
    def bit_count(self) -> int:
        return (self.high - self.low).bit_length()

    @property
    def mask(self) -> int:
        return (1 << self.bit_count) - 1

    def unpack_values(self, words: Indices) -> Indices:
        """Return this variable's value in each packed state, a row of `words`."""
        values: Indices = (words[:, self.word] >> self.shift & self.mask) + self.low
        return values

    def create_parameter(self, words: Indices) -> Parameter:
        symbols = BOOLEAN_SYMBOLS if self.is_boolean else None
        return Parameter(self.name, self.unpack_values(words), symbols)


def allocate_variable(
    variables: Sequence[Variable], name: str, low: int, high: int, is_boolean: bool
) -> Variable:
    """Return a variable that is stored after `variables`."""
    variable = Variable(name, low, high, is_boolean, 0, 0)
    if not variables:
        return variable
    word, shift = variables[-1].word, variables[-1].shift + variables[-1].bit_count
    if shift + variable.bit_count > WORD_BITS:
        word, shift = word + 1, 0
    return variable._replace(word=word, shift=shift)


def count_words(variables: Sequence[Variable]) -> int:
    return variables[-1].word + 1 if variables else 1


class Valuations(Family):
    """The family of the packed states in `words`, with names such as `(x=1, done=false)`.

    The columns of `parameters` take far more memory than `words`, so they are unpacked on demand.
    """

    name = ""

    def __init__(self, variables: Sequence[Variable], words: Indices) -> None:
        self.variables, self.words = variables, words

    @cached_property
    @override
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(variable.create_parameter(self.words) for variable in self.variables)

    @override
    def __len__(self) -> int:
        return len(self.words)

    @override
    def format_names(self, members: Indices | slice) -> list[str]:
        words, columns = self.words[members], []
        for variable in self.variables:
            values, inverse_indices = np.unique(variable.unpack_values(words), return_inverse=True)
            texts = [BOOLEAN_SYMBOLS[v] if variable.is_boolean else v for v in values.tolist()]
            items = np.array([f"{variable.name}={text}" for text in texts], dtype=object)
            columns.append(items[inverse_indices].tolist())
        return [f"({', '.join(row)})" for row in zip(*columns, strict=True)] or ["()"] * len(words)

    @override
    def match_pattern(self, pattern: str) -> Mask:
        """Return the mask of the states that match `pattern`, such as `(x=1)` or `(1, *)`."""
        base_name, arguments = split_call(pattern)
        values = None if base_name else self._bind_arguments(arguments)
        match_mask = np.full(len(self), values is not None)
        for variable, value in (values or {}).items():
            match_mask &= variable.create_parameter(self.words).match_value(value)
        return match_mask

    @override
    def find_member(self, arguments: Sequence[str]) -> int | None:
        values = self._bind_arguments(arguments)
        if values is None or len(values) < len(self.variables):
            return None
        return super().find_member([values[variable] for variable in self.variables])

    def _bind_arguments(self, arguments: Sequence[str]) -> dict[Variable, str] | None:
        """Return the value of each variable that `arguments` mention, or None if one is invalid."""
        if not any("=" in argument for argument in arguments):
            is_complete = len(arguments) == len(self.variables)
            return dict(zip(self.variables, arguments, strict=True)) if is_complete else None
        items = (argument.partition("=") for argument in arguments)
        texts = {name.strip(): value.strip() for name, _, value in items}
        values = {v: texts[v.name] for v in self.variables if v.name in texts}
        return values if len(values) == len(arguments) else None
