"""Matching of the labels of rows and columns to the names of states or actions."""

import re
from collections.abc import Iterable
from functools import cached_property

from mdpl.formats.tabular.columns import simplify_integer
from mdpl.formats.transition_list import NameSequence

# As in `to_busy`, `P(busy)`, `reward_run`, `run_matrix`, and the `X1` and `V1` of R.
_AFFIX = "prob(?:s|ability|abilities)?|transitions?|matrix|rewards?|costs?|penalt(?:y|ies)|payoffs?"
PREFIX_PATTERN = re.compile(
    rf"(?i)(?:(?:{_AFFIX}|pr|[ptr]|to|next|action)[\W_]++)++|(?:{_AFFIX}|action|[ptrxv])(?=\d)"
)
SUFFIX_PATTERN = re.compile(rf"(?i)(?:[\W_](?:{_AFFIX}))++\Z")


class LabelMatcher:
    """Maps a label to its index in `names`: exactly, or else ignoring case and affixes.

    With `has_affixes`, the affixes of `names` are ignored too.
    """

    def __init__(self, names: NameSequence | Iterable[str], has_affixes: bool = False) -> None:
        self.names, self._has_affixes = list(map(str, names)), has_affixes
        self._index_of_name = {name: index for index, name in enumerate(self.names)}

    def find_index(self, label: str) -> int | None:
        if label in self._index_of_name:
            return self._index_of_name[label]
        keys = _normalize_label(label), _normalize_label(remove_affixes(label))
        return next((self._index_of_key[key] for key in keys if key in self._index_of_key), None)

    def count_matches(self, labels: Iterable[str]) -> int:
        return sum(self.find_index(label) is not None for label in labels)

    @cached_property
    def _index_of_key(self) -> dict[str, int | None]:
        """The index of each normalized name, or None for a name that is not unique."""
        indices: dict[str, int | None] = {}
        for index, name in enumerate(self.names):
            stem = remove_affixes(name) if self._has_affixes else name
            for key in set(map(_normalize_label, {name, stem})):
                indices[key] = None if key in indices else index
        return indices


def remove_affixes(label: str) -> str:
    if len(label) > 200:
        return label
    prefix = (PREFIX_PATTERN.match(label) or [""])[0]
    stem = label[len(prefix) :].removesuffix(")" * ("(" in prefix))
    return SUFFIX_PATTERN.sub("", stem) or label


def remove_common_affixes(labels: list[str]) -> list[str]:
    """Return `labels` without affixes if all have an affix and a unique, non-numeric stem."""
    stems = list(map(remove_affixes, labels))
    is_distinct = len(set(stems) - set(labels)) == len(labels)
    return stems if is_distinct and not any(map(str.isdecimal, stems)) else labels


def _normalize_label(label: str) -> str:
    """Normalize the case and spacing of `label`. R replaces the spaces in a title by periods."""
    return " ".join(re.sub(r"_|\.(?!\d)", " ", simplify_integer(label)).casefold().split())
