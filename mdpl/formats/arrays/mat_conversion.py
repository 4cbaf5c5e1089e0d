"""Conversion of a MAT file to NPZ, in a child process that `run_isolated` starts."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse
lazy import pyfive

from mdpl.formats.arrays.archives import SPARSE_PARTS, stack_matrices
from mdpl.linalg.arrays import Numbers
from mdpl.support import limits
from mdpl.support.errors import ModelError
from mdpl.support.extras import require_extra
from mdpl.support.zip_archives import convert_parser_errors


def convert_content(content: bytes, file_name: str) -> bytes:
    if content.startswith(b"# Created by Octave"):
        message = f"`{file_name}` is in Octave's text format, expected a MAT file"
        raise ModelError(message, hint="in Octave, run save('-v7', 'model.mat', 'P', 'R')")
    with convert_parser_errors(file_name, "MAT file"):
        stream = io.BytesIO(content)
        is_hdf5 = scipy.io.matlab.matfile_version(stream)[0] == 2  # type: ignore[arg-type]
        variables = _load_hdf5(stream, file_name) if is_hdf5 else _load_level_5(stream)
        arrays = dict(pair for item in variables.items() for pair in _flatten_variable(*item))
        np.savez(output := io.BytesIO(), allow_pickle=False, **arrays)
    return output.getvalue()


def _load_level_5(stream: io.BytesIO) -> dict[str, Any]:
    headers = scipy.io.whosmat(stream)
    _check_element_count(
        sum(math.prod(shape) for _, shape, matlab_class in headers if matlab_class != "sparse")
    )
    variables = scipy.io.loadmat(stream, spmatrix=False)
    return {name: variables[name] for name, _, _ in headers}


def _load_hdf5(stream: io.BytesIO, file_name: str) -> dict[str, Any]:
    """Load the MAT 7.3 file in `stream`, with the types of `loadmat`, and dicts for structs."""
    with require_extra("hdf5", "pyfive"):
        root = pyfive.File(stream)

    def convert_node(node: Any) -> Any:
        if "MATLAB_sparse" in node.attrs:
            indptr = node["jc"][()].astype(np.int64)
            data, indices = (node["data"][()], node["ir"][()]) if "ir" in node else ([], [])
            shape = int(node.attrs["MATLAB_sparse"]), len(indptr) - 1
            (matrix := sparse.csc_array((data, indices, indptr), shape)).check_format()
            return matrix
        if isinstance(node, pyfive.Group):
            return {key: convert_node(node[key]) for key in node if not key.startswith("#")}
        matlab_class = node.attrs.get("MATLAB_class")
        if (
            matlab_class == b"cell" or "MATLAB_object_decode" in node.attrs
        ):  # pyfive cannot follow these
            raise ModelError(
                f"`{node.name[1:]}` in `{file_name}` is a cell array or an object,"
                " which is not supported in a MAT file of version 7.3",
                hint="in MATLAB, run save('model.mat', 'P', 'R', '-v7')",
            )
        _check_element_count(math.prod(node.shape))
        array = np.zeros(0) if node.attrs.get("MATLAB_empty") else node[()].T
        if matlab_class == b"char":
            return np.array([row.tobytes().decode("utf-16-le") for row in array], dtype=str)
        return array

    variables: dict[str, Any] = convert_node(root)
    return variables


def _check_element_count(element_count: int) -> None:
    limits.check_size(8 * element_count, limits.MAX_NPZ_BYTES, "bytes after decompression")


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Numbers]]:
    """Yield (name, array) pairs for the MATLAB variable `value`, a pair per struct field."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = {field: value[field].item() for field in value.dtype.names}
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten_variable(f"{name}.{field}", item)
    elif not isinstance(value, np.ndarray):
        matrix = sparse.coo_array(value)
        components = matrix.data, np.array(matrix.coords), np.array(matrix.shape)
        yield from zip(
            (f"{name}/{component}" for component in SPARSE_PARTS), components, strict=True
        )
    elif not value.dtype.hasobject:
        yield name, value
    elif all(getattr(cell, "dtype", np.dtype(object)).kind == "U" for cell in value.flat):
        yield name, np.array(["".join(cell.flat) for cell in value.flat], dtype=str)
    else:
        yield from _flatten_variable(name, stack_matrices(list(value.flat), f"`{name}`"))
