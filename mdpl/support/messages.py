"""Message text that refers to options symbolically.

Library code writes `t"try {Option('gamma', 0.9)}"`. A Python caller reads `try gamma=0.9`, and the
command line renders the same message with `format_flag` as `try --gamma 0.9`.
"""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self

type Text = str | Template

# Python keywords whose flag is not the keyword with hyphens for underscores.
_FLAG_NAMES = {"given": "from", "constants": "set", "lambda_": "lambda"}


@dataclass(frozen=True)
class Option:
    """A reference to the option with the Python keyword `name`.

    `value` is formatted with it, unless None. `metavar` is a placeholder for a value, such as N.
    """

    name: str
    value: object = None
    metavar: str | None = None

    def __str__(self) -> str:
        return format_keyword(self)


type OptionFormatter = Callable[[Option], str]


def format_keyword(option: Option) -> str:
    """Format `option` as a Python keyword argument, such as `gamma=0.9`."""
    match option.value:
        case None:
            value = option.metavar or ""
        case str(string):
            value = repr(string) if '"' in string or "\\" in string else f'"{string}"'
        case math.inf:
            value = "math.inf"
        case other:
            value = str(other)
    return f"{option.name}={value}"


def format_flag(option: Option) -> str:
    """Format `option` as a command-line flag, such as `--gamma 0.9`."""
    flag = "--" + _FLAG_NAMES.get(option.name, option.name.replace("_", "-"))
    match option.value:
        case None | True:
            return f"{flag} {option.metavar}" if option.metavar else flag
        case list(items) | tuple(items):
            return f"{flag} {shlex.quote(','.join(map(str, items)))}"
        case dict(entries):
            return " ".join(f"{flag} {shlex.quote(f'{k}={v}')}" for k, v in entries.items())
        case other:
            return f"{flag} {shlex.quote(str(other))}"


class Message(str):
    """A string in Python option syntax that retains its `Option`s, for `render_text`."""

    parts: tuple[str | Option, ...]

    def __new__(cls, parts: Iterable[str | Option]) -> Self:
        parts = tuple(parts)
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.parts,)


def compose_message(text: Text) -> str:
    """Evaluate `text` to a string, which is a `Message` if it refers to an option."""
    if isinstance(text, str):
        return text
    parts = list(_flatten_template(text))
    has_options = any(isinstance(part, Option) for part in parts)
    return Message(parts) if has_options else "".join(map(str, parts))


def render_text(text: Text, format_option: OptionFormatter = format_keyword) -> str:
    """Return `text` as a plain string, with each option formatted by `format_option`."""
    message = compose_message(text)
    if not isinstance(message, Message):
        return message
    return "".join(part if isinstance(part, str) else format_option(part) for part in message.parts)


def _flatten_template(template: Template) -> Iterator[str | Option]:
    for item in template:
        if isinstance(item, str):
            yield item
            continue
        match convert(item.value, item.conversion):
            case Option() as option:
                yield option
            case Message() as message:
                yield from message.parts
            case Template() as nested_template:
                yield from _flatten_template(nested_template)
            case value:
                yield format(value, item.format_spec)
