"""Loading of the arrays in NPY, NPZ and MAT files, within the size limits and without pickle."""

import io
import math
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array

from mdpl.linalg.arrays import Numbers
from mdpl.support import limits
from mdpl.support.errors import ModelError, format_list
from mdpl.support.zip_archives import ZIP_SIGNATURE, convert_parser_errors, open_zip_archive
lazy from mdpl.support.isolation import run_isolated

type Array = Numbers | coo_array

NPY_SIGNATURE = b"\x93NUMPY"
SPARSE_PARTS = ("data", "coords", "shape")  # `P/data` and so on store the sparse array P
UNNAMED_ARRAY = "arr_0"


def load_arrays(content: bytes, file_name: str) -> dict[str, Array]:
    """Return the arrays in the NPY, NPZ or MAT file `content`, keyed by variable name."""
    if is_mat_file(content):
        content = run_isolated("mdpl.formats.arrays.mat_conversion", content, file_name)
    with convert_parser_errors(file_name, "NumPy file"):
        if content.startswith(NPY_SIGNATURE):
            return {UNNAMED_ARRAY: _read_array(io.BytesIO(content), 0)}
        arrays: dict[str, Numbers] = {}
        with open_zip_archive(content, limits.MAX_NPZ_BYTES) as archive:
            element_count = 0
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = array = _read_array(member, element_count)
                element_count += array.size
        return _restore_sparse_arrays(arrays)


def is_mat_file(content: bytes) -> bool:
    return not content.startswith((NPY_SIGNATURE, ZIP_SIGNATURE))


def stack_matrices(arrays: Sequence[Any], name: str) -> coo_array:
    """Return the matrices or vectors `arrays` as one (A, S, S) or (A, S, 1) array."""
    matrices = [
        coo_array(array.reshape(-1, 1) if array.ndim < 2 or array.shape[0] == 1 else array)
        for array in arrays
    ]
    if len(shapes := {matrix.shape for matrix in matrices}) > 1 or matrices[0].ndim > 2:
        raise ModelError(
            f"{name} must have matrices of one shape, got {format_list(map(str, shapes), quote='')}"
        )
    stacked_matrix: Any = coo_array(sparse.vstack(matrices))
    return coo_array(stacked_matrix.reshape((len(matrices), *matrices[0].shape)))


def _read_array(stream: IO[bytes], previous_element_count: int) -> Numbers:
    """Read the NPY array in `stream`, after checking its declared size against the limit."""
    npy_format = np.lib.format
    is_version_1 = npy_format.read_magic(stream) == (1, 0)
    read_header = (
        npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("an array has dtype object, and pickled data is not supported")
    if not dtype.itemsize:
        raise ValueError(f"an array has dtype {dtype}, whose elements have size 0")
    # Narrower elements are converted to 4 bytes or more.
    element_count = math.prod(max(1, size) for size in shape)
    byte_count = previous_element_count * 4 + element_count * max(4, dtype.itemsize)
    limits.check_size(byte_count, limits.MAX_NPZ_BYTES, "bytes after decompression")
    stream.seek(0)
    return npy_format.read_array(stream, allow_pickle=False)


def _restore_sparse_arrays(arrays: dict[str, Numbers]) -> dict[str, Array]:
    if {"format", "shape", "data"} <= arrays.keys():  # as `scipy.sparse.save_npz` writes
        limits.check_size(int(arrays["shape"].max()), limits.MAX_CHOICES, "entries along an axis")
        shape, sparse_format = tuple(arrays["shape"].tolist()), str(arrays["format"].astype(str))
        if sparse_format == "coo":
            coordinates = arrays["coords"] if "coords" in arrays else [arrays["row"], arrays["col"]]
            return {UNNAMED_ARRAY: coo_array((arrays["data"], tuple(coordinates)), shape)}
        if sparse_format not in ("csr", "csc"):
            raise ValueError(f"the sparse format is {sparse_format}, expected csr, csc or coo")
        matrix_type = sparse.csr_array if sparse_format == "csr" else sparse.csc_array
        matrix = matrix_type((arrays["data"], arrays["indices"], arrays["indptr"]), shape)
        matrix.check_format()
        return {UNNAMED_ARRAY: matrix.tocoo()}
    restored_arrays: dict[str, Array] = {}
    for key, array in arrays.items():
        name, _, component = key.rpartition("/")
        if not name or component not in SPARSE_PARTS:
            restored_arrays[key] = array
        elif component == "data":
            shape = tuple(arrays[f"{name}/shape"].tolist())
            restored_arrays[name] = coo_array((array, tuple(arrays[f"{name}/coords"])), shape)
    return restored_arrays
