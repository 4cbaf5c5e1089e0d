"""The public function `save`, and the export helpers that `mdpl convert` shares with it."""

import os
import warnings
from importlib import import_module
from typing import BinaryIO

from mdpl.core import validators
from mdpl.core.derived_sources import replace_objective
from mdpl.core.model import Model
from mdpl.formats.export import replace_with_mean_rewards
from mdpl.formats.registry import FORMATS, FileFormat, get_output_format
from mdpl.linalg.arrays import Number
from mdpl.support import files, limits
from mdpl.support.errors import Diagnostic, format_list
from mdpl.support.messages import Option
lazy from mdpl.api.horizons import find_equivalent_horizon
lazy from mdpl.formats.prism import needs_step_bound


def save(
    model: Model,
    path: files.PathLike,
    to: str | None = None,
    *,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    mean_rewards: bool = False,
) -> None:
    """Write `model` to `path`, in the format `to` or else that of the file extension.

    Emit a warning for each feature that the format cannot represent. With `mean_rewards`, each
    outcome has the expected reward of its action, which preserves values and can shrink the file.
    """
    validators.validate_argument_type(path, str | os.PathLike, "path", "a file path")
    file_format = get_output_format(os.fspath(path), to)
    validators.validate_model(model)
    model = apply_export_options(model, gamma, horizon, average, mean_rewards)
    for note in write_model_file(model, path, file_format):
        warnings.warn(note.message, stacklevel=2)


def apply_export_options(
    model: Model, gamma: Number | None, horizon: float | None, average: bool, mean_rewards: bool
) -> Model:
    """Return `model` with `gamma`, `horizon`, `average` and `mean_rewards` applied."""
    if gamma is not None or horizon is not None or average:
        objective = model.default_objective.resolve(gamma, horizon, average)
        model = replace_objective(model, objective.to_partial())
    return replace_with_mean_rewards(model) if mean_rewards else model


def write_model_file(
    model: Model, path: files.PathLike, file_format: FileFormat
) -> list[Diagnostic]:
    """Write `model` to `path` atomically in `file_format`, and return the warnings."""
    max_bytes = limits.scale_limit(limits.MAX_FILE_BYTES)
    with files.open_atomic(path) as stream:
        notes = write_model_stream(model, stream, file_format)
        if stream.seekable() and (byte_count := stream.tell()) > max_bytes:
            message = (
                f"the file has {byte_count:,} bytes, and the limit for reading is {max_bytes:,}"
            )
            hint = (
                t"NPZ and {Option('mean_rewards', True)} reduce the file size;"
                t" or, {limits.SIZE_FACTOR_HINT}"
            )
            notes.append(Diagnostic(message, hint=hint, severity="warning"))
    return notes


def write_model_stream(model: Model, stream: BinaryIO, file_format: FileFormat) -> list[Diagnostic]:
    """Write `model` to `stream` in `file_format`; return a warning per unsupported feature."""
    [name] = (name for name, entry in FORMATS.items() if entry is file_format)
    extensions = getattr(import_module(file_format.module_name), "EXTENSIONS", ())
    model.reject_extensions(f"an export (`convert` or `save`) to {name}", *extensions)
    options = {}
    if file_format is FORMATS["prism"] and needs_step_bound(model):
        options["step_bound"] = find_equivalent_horizon(model)
    messages = list(file_format.write_model(model, stream, **options))
    if model.auxiliary_rewards and not model.metrics:
        messages.append(f"the reward structures {format_list(model.auxiliary_rewards)} are omitted")
    label_names = [name for name in model.state_labels if name not in ("init", "deadlock")]
    if label_names and not file_format.has_state_labels:
        messages.append(f"the format cannot store the state labels {format_list(label_names)}")
    return [Diagnostic(message, severity="warning") for message in messages]
