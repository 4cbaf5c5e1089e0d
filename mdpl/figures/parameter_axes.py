"""Maps the parameters of a state or action family to the axes of a grid or plot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string.templatelib import Template

import numpy as np

from mdpl.core.model import Model
from mdpl.core.names import Family, Names, Parameter, split_call
from mdpl.linalg.arrays import Indices, Mask
from mdpl.support.messages import Option

MAX_FACETS = 3  # a third parameter with at most this many values gets one board per value


@dataclass(frozen=True, eq=False)
class ParameterAxis:
    name: str
    ticks: Indices  # the parameter's distinct values, in drawing order
    tick_indices: Indices  # for each family member, its index in `ticks`
    symbols: Sequence[str] | None = None

    @classmethod
    def from_parameter(cls, parameter: Parameter, member_indices: Indices) -> ParameterAxis:
        ticks, tick_indices = np.unique(parameter.values[member_indices], return_inverse=True)
        return cls(parameter.name, ticks, tick_indices, parameter.symbols)

    def __len__(self) -> int:
        return len(self.ticks)

    def format_tick(self, tick_index: int) -> str:
        tick = int(self.ticks[tick_index])
        return str(tick).replace("-", "−") if self.symbols is None else self.symbols[tick]

    def reverse_ticks(self) -> ParameterAxis:
        return replace(self, ticks=self.ticks[::-1], tick_indices=len(self) - 1 - self.tick_indices)


@dataclass(frozen=True, eq=False)
class FamilySelection:
    """The selected members of one family, with an axis for each parameter that varies."""

    name: str
    indices: Indices  # into the model's states or actions
    axes: tuple[ParameterAxis, ...]

    @property
    def title(self) -> str:
        return f"{self.name}({', '.join(axis.name for axis in self.axes)})"

    def format_slice_hint(self, names: Names, free_count: int) -> Template:
        """Return a hint whose `states` pattern fixes all but the first `free_count` parameters."""
        fixed_arguments = split_call(names[int(self.indices[0])])[1][free_count:]
        pattern = f"{self.name}({', '.join(['*'] * free_count + fixed_arguments)})"
        return t"select a slice, such as {Option('states', pattern)}"

    @property
    def default_view(self) -> str | None:
        sizes = sorted(map(len, self.axes))
        if all(axis.symbols is not None for axis in self.axes):
            return None
        if len(sizes) == 1:
            return "plot"
        return "grid" if len(sizes) == 2 or (len(sizes) == 3 and sizes[0] <= MAX_FACETS) else None


def find_main_family(model: Model, mask: Mask) -> FamilySelection | None:
    """Return the family with the most decision states in `mask`; ties go to the most states."""
    return _find_largest_family(model.states, mask, mask & model.decision_mask)


def _find_largest_family(names: Names, mask: Mask, preferred_mask: Mask) -> FamilySelection | None:
    """Return the family with the most members in `preferred_mask`, and then in `mask`.

    Return None if `mask` has no family member, or if a list parameter varies in that family.
    """
    families = [
        (block, slice(offset, offset + len(block)))
        for block, offset in zip(names.blocks, names.offsets, strict=False)
        if isinstance(block, Family) and mask[offset : offset + len(block)].any()
    ]
    if not families:
        return None
    family, span = max(
        families, key=lambda item: (preferred_mask[item[1]].sum(), mask[item[1]].sum())
    )
    member_indices = np.flatnonzero(mask[span])
    varying_parameters = [
        each for each in family.parameters if np.ptp(each.values[member_indices], axis=0).any()
    ]
    if any(parameter.values.ndim > 1 for parameter in varying_parameters):
        return None
    axes = tuple(
        ParameterAxis.from_parameter(parameter, member_indices) for parameter in varying_parameters
    )
    return FamilySelection(family.name, span.start + member_indices, axes)


def get_cell_family(model: Model) -> tuple[Family, int]:
    """Return the state family of the `grid` of `model`, and the index of its first state."""
    blocks = zip(model.states.blocks, model.states.offsets, strict=False)
    return next(
        (block, offset)
        for block, offset in blocks
        if isinstance(block, Family) and block.name == "cell"
    )


def get_action_parameter(actions: Names, action_indices: Indices) -> tuple[str, Indices] | None:
    """Return the title and parameter values of `action_indices`, e.g. 12 for `stake(12)`.

    Return None unless all belong to one family in which one integer parameter varies.
    """
    is_used = np.isin(np.arange(len(actions)), action_indices)
    family = _find_largest_family(actions, is_used, is_used)
    if family is None or len(family.indices) < len(action_indices) or family.default_view != "plot":
        return None
    [axis] = family.axes
    return family.title, axis.ticks[axis.tick_indices]
