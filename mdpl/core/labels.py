"""Display labels that figures typeset. Their string value is the text for tables."""

from collections.abc import Sequence
from itertools import batched

EMPTY_CELL = "·"
EMPTY_MARKS = frozenset({"empty", "blank", "none", "_", "false"})
ROW_SEPARATOR = " | "


class MathLabel(str):
    """TeX mathematics, without the enclosing dollar signs."""

    __slots__ = ()


class BoardLabel(str):
    """A board of marks, such as `X · O | · X · | · · ·`."""

    __slots__ = ()

    @classmethod
    def from_marks(cls, marks: Sequence[str], column_count: int) -> BoardLabel:
        cells = (EMPTY_CELL if mark.lower() in EMPTY_MARKS else mark for mark in marks)
        return cls(ROW_SEPARATOR.join(map(" ".join, batched(cells, column_count, strict=True))))

    @property
    def rows(self) -> list[list[str]]:
        return [row.split(" ") for row in self.split(ROW_SEPARATOR)]


# By the keyword that follows `label` in a `.mdp` file.
LABEL_TYPES: dict[str, type[str]] = {"math": MathLabel, "board": BoardLabel}


def get_label_kind(label: str) -> str | None:
    """Return the key of `LABEL_TYPES` for `label`, or None if it is plain text."""
    return next((kind for kind, type_ in LABEL_TYPES.items() if isinstance(label, type_)), None)
