"""The error for an override of a constant that the model does not declare."""

from collections.abc import Sequence

from mdpl.support.errors import OptionError, suggest_spelling
from mdpl.support.messages import Option

MAX_LISTED_CONSTANTS = 20


def create_unknown_constant_error(name: object, constants: Sequence[str]) -> OptionError:
    message = f"the model has no constant `{name}`"
    if name in ("gamma", "horizon", "stage"):
        return OptionError(message, hint=t"use {Option(str(name))}")
    listed_names = ", ".join(constants[:MAX_LISTED_CONSTANTS])
    hint = f"its constants are {listed_names}" if constants else "the model declares no `const`"
    return OptionError(message, hint=suggest_spelling(str(name), constants) or hint)
