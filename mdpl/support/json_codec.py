"""JSON encoding of NumPy values and fractions, and decoding with located errors."""

import re
from collections import Counter
from fractions import Fraction
from typing import Any
lazy import json

import msgspec
lazy from numpy.typing import NDArray

from mdpl.support.errors import Diagnostic, ModelError, SourceLocation
from mdpl.support.messages import Message, Text


def encode_json(value: object) -> str:
    return _ENCODER.encode(value).decode()


def encode_numbers(numbers: NDArray[Any]) -> list[str]:
    """Return the JSON text of each of `numbers`, with `null` for a non-finite number."""
    return encode_json(numbers.tolist())[1:-1].split(",")[: len(numbers)]


def parse_json(text: str, file: str, hint: Text | None = None) -> object:
    """Decode the `text` of `file`, or raise ModelError with the error's location and `hint`."""
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise ModelError(
            f"`{file}` is not valid JSON: nesting exceeds the recursion limit"
        ) from None
    except msgspec.DecodeError as error:
        match = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
        message = f"`{file}` is not valid JSON: {match[1] if match else error}"
        location = _locate_byte(text, file, int(match[2])) if match else None
        raise ModelError(Diagnostic(message, location, hint)) from None


def parse_lenient_json(text: str, file: str) -> object:
    """Decode the JSON `text` of `file`, also accepting `Infinity`, `NaN` and JSON Lines.

    A repeated key is an error, because a decoder would keep only its last value.
    """

    def create_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(members := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ModelError(f"an object in `{file}` has the key `{key}` more than once")
        return members

    decoder = json.JSONDecoder(object_pairs_hook=create_object, parse_int=_parse_integer)
    values: list[object] = []
    offset, value_start = 0, re.compile(r"\S|\Z")
    try:
        while (match := value_start.search(text, offset)) and (match[0] or not values):
            value, offset = decoder.raw_decode(text, match.start())
            values.append(value)
    except json.JSONDecodeError as error:
        location = SourceLocation(file, error.lineno, error.colno)
        raise ModelError(Diagnostic(f"`{file}` is not valid JSON: {error.msg}", location)) from None
    except RecursionError:
        raise ModelError(
            f"`{file}` is not valid JSON: nesting exceeds the recursion limit"
        ) from None
    return values[0] if len(values) == 1 else values


def _parse_integer(digits: str) -> float:
    return int(digits) if len(digits) < 20 else float(digits)


def _locate_byte(text: str, file: str, byte_offset: int) -> SourceLocation:
    prefix = text.encode()[:byte_offset].decode(errors="ignore")
    line_start = prefix.rfind("\n") + 1
    line = text[line_start:].partition("\n")[0]
    return SourceLocation(file, prefix.count("\n") + 1, len(prefix) - line_start + 1, text=line)


def _convert_to_builtin(value: Any) -> object:
    """Convert `value` for JSON: a Fraction or Message to a string, a NumPy value by `tolist`."""
    if isinstance(value, Fraction):
        return f"{value.numerator}/{value.denominator}"
    return str(value) if isinstance(value, Message) else value.tolist()


_ENCODER = msgspec.json.Encoder(enc_hook=_convert_to_builtin)
