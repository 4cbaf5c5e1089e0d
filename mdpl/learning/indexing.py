"""Index conversions that let numba omit its check for a negative index."""

import numpy as np

from mdpl.linalg.arrays import Indices


def mask_index(index: int) -> int:
    """Return the uint32 `index` in a form for which numba omits the negative-index check."""
    return index & 0xFFFFFFFF


def read_index(indices: Indices, offset: int) -> int:
    """Return `indices[offset]` as an int64 that numba knows to be non-negative."""
    return int(np.int64(indices[offset]))  # numba's `int` would keep 32 bits
