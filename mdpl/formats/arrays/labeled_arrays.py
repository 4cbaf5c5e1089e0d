"""Alignment of pandas objects by their labels, and replacement of masked entries."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpl.core import validators
from mdpl.support.errors import ModelError

type ArrayInput = Any  # an array, nested lists, a sparse matrix, or a list of those


class LabelAligner:
    """Reorders the labeled axes of pandas objects to match `states` and `actions`.

    If `states` or `actions` is None, the first labeled axis of that role defines the names.
    """

    def __init__(self, states: Iterable[object] | None, actions: Iterable[object] | None) -> None:
        self.names: dict[str, Any] = {"state": states, "action": actions, "row": None}

    def align_array(
        self, array: ArrayInput, array_name: str, axis_roles: tuple[str, str], fill_value: float
    ) -> ArrayInput:
        """Return `array` without labels, and with `fill_value` where it is masked.

        `axis_roles` has the roles of the rows and of the columns of a data frame in `array`.
        """
        if isinstance(array, np.ma.MaskedArray):
            return np.where(array.mask, fill_value, array.data)
        if hasattr(array, "iloc"):
            axes = zip(array.axes, axis_roles, strict=False)
            return array.to_numpy()[
                np.ix_(*(self._order_axis(a, role, array_name) for a, role in axes))
            ]
        if isinstance(array, list | tuple) and any(map(_needs_alignment, array)):
            axis_roles = (
                axis_roles[1:] * 2
                if all(getattr(item, "ndim", 0) == 1 for item in array)
                else axis_roles
            )
            return [self.align_array(item, array_name, axis_roles, fill_value) for item in array]
        return array

    def _order_axis(self, axis: Any, role: str, array_name: str) -> list[int]:
        labels, indices = list(map(str, axis)), list(range(len(axis)))
        if labels == list(map(str, indices)) and type(axis).__name__ == "RangeIndex":
            if not _is_permutation(self._get_names(role), labels):
                return indices  # the default index labels nothing
        elif self.names[role] is None:
            is_numbered = _is_permutation(labels, list(map(str, indices)))
            self.names[role] = indices if is_numbered else labels
        names = self._get_names(role)
        if not _is_permutation(names, labels):
            mismatch = min({*names} ^ {*labels}, default=None) or max(labels, key=labels.count)
            raise ModelError(
                f"the labels of {array_name} do not match the {role} names:"
                f" they differ in `{mismatch}`",
                hint="to match by position instead, pass `.to_numpy()`",
            )
        return list(map(validators.build_index_map(labels).__getitem__, names))

    def _get_names(self, role: str) -> list[str]:
        if not np.iterable(self.names[role]):
            return []
        self.names[role] = names = list(map(str, self.names[role]))
        return names


def _needs_alignment(item: object) -> bool:
    return isinstance(item, np.ma.MaskedArray) or hasattr(item, "iloc")


def _is_permutation(first_names: list[str], second_names: list[str]) -> bool:
    names = set(second_names)
    return len(first_names) == len(second_names) == len(names) and set(first_names) == names
