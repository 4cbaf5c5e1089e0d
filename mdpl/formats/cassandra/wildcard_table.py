"""A sparse table defined by rules with wildcards. The last matching rule defines each cell.

Lookups do not expand wildcards, so `R: * : * : * -1` takes constant memory.
"""

import math
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.support import limits
from mdpl.support.errors import ModelError

WILDCARD = -1

type Coordinates = Sequence[Indices]  # one index array per axis


class WildcardTable:
    def __init__(self, *shape: int) -> None:
        if math.prod(shape) >= 2**62:
            dimensions = " × ".join(f"{size:,}" for size in shape)
            raise ModelError(f"a table of {dimensions} cells exceeds the limit of 2^62 cells")
        self.shape = shape
        self._strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
        self._patterns, self._values, self._token_indices = array("q"), array("d"), array("q")
        self.fill_block([], 0, 0)

    def fill_block(self, prefix: list[int], value: float, token_index: int) -> None:
        """Set all cells whose index starts with `prefix` to `value`, defined at `token_index`."""
        self._patterns.extend(prefix + [WILDCARD] * (len(self.shape) - len(prefix)))
        self._values.append(value)
        self._token_indices.append(token_index)

    def replace_block(
        self, prefix: list[int], cells: Coordinates, values: Vector, token_index: int
    ) -> None:
        """Zero the block at `prefix`, then set the block-relative `cells` to `values`."""
        _check_cell_count(len(self._values) + len(values))
        self.fill_block(prefix, 0, token_index)
        indices = [*(np.full(len(values), index) for index in prefix), *cells]
        self.set_cells(indices, values, np.full(len(values), token_index))

    def set_cells(self, cells: Coordinates, values: Vector, token_indices: Indices) -> None:
        """Set `cells`, whose indices may be WILDCARD, to `values`, defined at `token_indices`."""
        self._patterns.frombytes(np.column_stack(cells).astype(np.int64).tobytes())
        self._values.frombytes(values.astype(float).tobytes())
        self._token_indices.frombytes(token_indices.astype(np.int64).tobytes())

    def has_explicit_index(self, axis: int) -> bool:
        """Return whether any rule has an index other than WILDCARD on `axis`."""
        return bool((self._get_pattern_matrix()[:, axis] != WILDCARD).any())

    def lookup_cells(self, cells: Coordinates) -> tuple[Vector, Indices]:
        """Return the value of each of `cells`, and the token index of the defining rule."""
        last_rule = np.zeros(len(cells[0]), dtype=np.int64)
        for is_explicit, rules, keys in self._group_rules():
            axes = np.flatnonzero(is_explicit).tolist()
            queries = sum(cells[axis] * self._strides[axis] for axis in axes)
            indices = np.searchsorted(keys, queries).clip(max=len(keys) - 1)
            matches = np.where(keys[indices] == queries, rules[indices], 0)
            np.maximum(last_rule, matches, out=last_rule)
        return np.asarray(self._values)[last_rule], np.asarray(self._token_indices)[last_rule]

    def find_nonzero_cells(self) -> Coordinates:
        """Return the coordinates of the nonzero cells, in row-major order."""
        candidates, cell_count = [np.zeros(0, dtype=np.int64)], 0
        for is_explicit, rules, keys in self._group_rules():
            keys = keys[np.asarray(self._values)[rules] != 0]
            wildcard_axes = np.flatnonzero(~is_explicit)
            cell_count += len(keys) * math.prod(self.shape[axis] for axis in wildcard_axes)
            _check_cell_count(cell_count)
            for axis in wildcard_axes if len(keys) else ():
                keys = np.add.outer(keys, np.arange(self.shape[axis]) * self._strides[axis]).ravel()
            candidates.append(keys)
        keys = np.sort(np.concatenate(candidates), kind="stable")
        cells = np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], self.shape)
        is_nonzero = self.lookup_cells(cells)[0] != 0
        return [indices[is_nonzero] for indices in cells]

    def _get_pattern_matrix(self) -> Indices:
        return np.asarray(self._patterns).reshape(-1, len(self.shape))

    def _group_rules(self) -> Iterator[tuple[Mask, Indices, Indices]]:
        """Group the rules by their non-wildcard axes.

        Yield each group's axis mask, the last rule index per key, and the sorted keys.
        """
        patterns = self._get_pattern_matrix()
        bitmasks = (patterns != WILDCARD) @ 2 ** np.arange(len(self.shape))
        for bitmask in np.flatnonzero(np.bincount(bitmasks)):
            rules = np.flatnonzero(bitmasks == bitmask)[::-1]
            keys, last_indices = np.unique(
                patterns[rules].clip(min=0) @ self._strides, return_index=True
            )
            yield patterns[rules[0]] != WILDCARD, rules[last_indices], keys


def _check_cell_count(cell_count: int) -> None:
    limits.check_size(cell_count, limits.MAX_CASSANDRA_CELLS, "entries after wildcard expansion")
