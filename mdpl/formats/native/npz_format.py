"""The NPZ format: the header as UTF-8 JSON bytes, and one array per column of the outcomes."""

import zipfile
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from mdpl.core import validators
from mdpl.core.batches import EdgeColumns
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.formats import export
from mdpl.formats.attributes import DEVIATION_KEY
from mdpl.formats.native.extensions import EXTENSIONS as EXTENSIONS
from mdpl.formats.native.header import ModelHeader, export_header
from mdpl.formats.registry import ExportWarnings
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.linalg.rational import compact_array, rationalize_array
from mdpl.support import files, limits
from mdpl.support.errors import ModelError
from mdpl.support.json_codec import encode_json

ARRAY_NAMES = ("header", *export.Edges._fields)


def build_model(members: Mapping[str, object], file_name: str) -> Model:
    """Build a model from `members`, the arrays of the NPZ file `file_name`."""
    for name in sorted((members.keys() - {DEVIATION_KEY}) ^ set(ARRAY_NAMES)):
        qualifier = "the unknown" if name in members else "no"
        raise ModelError(f"`{file_name}` has a model header, and {qualifier} array `{name}`")
    arrays = {name: _validate_array(array, name) for name, array in members.items()}
    if len(lengths := {len(arrays[name]) for name in arrays.keys() - {"header"}}) > 1:
        raise ModelError(f"the outcome arrays of `{file_name}` differ in length: {sorted(lengths)}")
    limits.check_size(arrays["header"].nbytes, limits.MAX_FILE_BYTES, "bytes in its header")
    header = ModelHeader(files.decode_text(arrays["header"].tobytes(), file_name), file_name)
    state_range = range(len(header.state_names))
    edges = EdgeColumns(
        source=_parse_indices(arrays, "state", state_range),
        action=_parse_indices(arrays, "action", range(CHANCE_ACTION, len(header.action_names))),
        successor=_parse_indices(arrays, "next_state", state_range),
        probability=_parse_numbers(arrays, "probability"),
        reward=_parse_numbers(arrays, "reward"),
    )
    deviations = _parse_numbers(arrays, DEVIATION_KEY) if DEVIATION_KEY in arrays else None
    return header.build_model(edges, deviations)


def _validate_array(array: object, name: str) -> Numbers:
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.kind not in "iufU":
        raise ModelError(f"`{name}` is not a one-dimensional array of numbers")
    return array


def _parse_indices(arrays: dict[str, Numbers], name: str, bounds: range) -> Indices:
    array = arrays[name]
    if array.dtype.kind not in "iu" or ((array < bounds.start) | (array >= bounds.stop)).any():
        raise ModelError(
            f"the array `{name}` must contain integers from {bounds.start} to {bounds.stop - 1:,}"
        )
    return array.astype(np.int32, copy=False)


def _parse_numbers(arrays: dict[str, Numbers], name: str) -> Numbers:
    array = arrays[name]
    if array.dtype.kind == "U":
        return validators.validate_numbers(array.tolist(), lambda index: f"`{name}[{index}]`")
    return array.astype(float, copy=False)


def write_model(model: Model, stream: BinaryIO) -> ExportWarnings:
    model = export.select_export_model(model)
    header = np.frombuffer(encode_json(export_header(model)).encode(), dtype=np.uint8)
    edges = export.get_edges(model, range(len(model.states)))
    arrays = dict(zip(ARRAY_NAMES, [header, *edges], strict=True))
    if noise := model.outcomes.noise:
        arrays[DEVIATION_KEY] = noise.deviations
    # np.savez_compressed gives slightly smaller files, but is several times slower than level 1.
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _encode_array(array), allow_pickle=False)
    return ()


def _encode_array(array: Numbers) -> Numbers:
    """Convert Fractions in `array` to floats or, if floats are lossy, to strings `p/q`."""
    numbers = compact_array(array)
    if numbers.dtype != object:
        return numbers
    return np.array([f"{n.numerator}/{n.denominator}" for n in rationalize_array(numbers)])
