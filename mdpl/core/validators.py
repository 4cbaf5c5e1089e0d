"""Validation of untyped values from callers, NetworkX attributes and stored files.

In each function, `subject` names the value in the error message.
"""

import math
import re
import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from types import UnionType
from typing import Any

import numpy as np

from mdpl.core.model import Model
from mdpl.linalg.arrays import Indices, Number, Numbers
from mdpl.linalg.rational import MAX_FRACTION_DIGITS
from mdpl.support.errors import ModelError, OptionError, suggest_spelling
from mdpl.support.messages import Option

MAX_DECIMALS = 17
_FRACTION_PATTERN = re.compile(
    rf"-?[0-9]{{1,{MAX_FRACTION_DIGITS}}}/[1-9][0-9]{{0,{MAX_FRACTION_DIGITS}}}"
)


def create_value_error(subject: str, expected: str, value: object) -> ModelError:
    """Return the error for `subject`, whose `value` does not match the description `expected`."""
    try:
        formatted_value = reprlib.repr(value)
    except ValueError:
        formatted_value = f"an integer of more than {sys.get_int_max_str_digits():,} digits"
    return ModelError(f"{subject} must be {expected}, got {formatted_value}")


def validate_model(value: object) -> Model:
    if not isinstance(value, Model):
        hint = "create one with mdpl.load(path) or mdpl.loads(text)"
        raise OptionError(f"model must be a Model, got {type(value).__name__}", hint=hint)
    return value


def validate_argument_type(
    value: object, expected_type: type | UnionType, name: str, expected: str
) -> None:
    """Raise OptionError unless argument `name` has `expected_type`, which `expected` describes."""
    if not isinstance(value, expected_type):
        raise OptionError(f"{name} must be {expected}, got {reprlib.repr(value)}")


def validate_positive_number(name: str, value: object) -> float:
    """Return `value` as a float; raise OptionError for option `name` unless finite and positive."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise OptionError(t"{Option(name)} must be a positive number, got {value!r}")
    return float(value)


def validate_digits(value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and 0 <= int(value) <= MAX_DECIMALS):
        raise OptionError(f"digits must be an integer from 0 to {MAX_DECIMALS}, got {value!r}")


def validate_number(value: object, subject: str) -> Number:
    """Return `value` as a finite float or Fraction. JSON encodes a fraction as a string, "1/3"."""
    if isinstance(value, str) and _FRACTION_PATTERN.fullmatch(value):
        value = Fraction(value)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise create_value_error(subject, "a number", value)
    try:
        float_value = float(str(value)) if isinstance(value, np.floating) else float(value)
    except OverflowError, ValueError:
        float_value = math.inf
    if not math.isfinite(float_value):
        raise create_value_error(subject, "a finite number", value)
    return value if isinstance(value, Fraction) else float_value


def validate_numbers(values: Sequence[object], get_subject: Callable[[int], str]) -> Numbers:
    """Return `values` as float64, or as objects if any is a Fraction. Floats are not checked."""
    return np.array(
        [
            value if type(value) is float else validate_number(value, get_subject(index))
            for index, value in enumerate(values)
        ]
    )


def validate_boolean(value: object, subject: str) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise create_value_error(subject, "true or false", value)
    return bool(value)


def validate_string(value: object, subject: str) -> str:
    """Return `value` if it is a string with no NUL character and no surrogate."""
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        raise create_value_error(subject, "a string", value)
    return value


def validate_list(value: object, subject: str) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, Sequence) or isinstance(value, str):
        raise create_value_error(subject, "a list", value)
    return list(value)


def validate_mapping(value: object, subject: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise create_value_error(subject, "a mapping", value)
    return value


def validate_names(values: Iterable[object], kind: str) -> list[str]:
    """Return `values` as names of `kind`; raise ModelError if a name is empty or repeated."""
    names = list(map(str, values))
    validate_string("".join(names), f"each {kind} name")
    unique_names = set(names)
    if "" in unique_names:
        raise ModelError(f"the {kind} at index {names.index('')} has an empty name")
    if len(unique_names) < len(names):
        [(name, occurrence_count)] = Counter(names).most_common(1)
        hint = f"{kind} names must be unique"
        raise ModelError(f"{occurrence_count:,} {kind}s are named `{name}`", hint=hint)
    return names


def lookup_indices(names: Sequence[Any], index_map: Mapping[Any, int], kind: str) -> Indices:
    """Return the indices of `names` in `index_map`, or raise ModelError for an unknown name."""
    try:
        return np.fromiter(map(index_map.__getitem__, names), np.int32, len(names))
    except KeyError as error:
        name = str(error.args[0])
        hint = suggest_spelling(name, map(str, index_map))
        raise ModelError(f"unknown {kind} `{name}`", hint=hint) from None
    except TypeError:
        value = next((name for name in names if not isinstance(name, Hashable)), names)
        raise create_value_error(f"each {kind}", "a name", value) from None


def build_index_map(names: Iterable[Any]) -> dict[Any, int]:
    return {name: index for index, name in enumerate(names)}
