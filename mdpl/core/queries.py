"""Queries: an objective, and how its values reduce to one result, as in a PRISM property."""

import operator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mdpl.core.objective import Objective
from mdpl.core.reportable import Reportable
from mdpl.linalg.arrays import Mask, Number
from mdpl.support.errors import Diagnostic

# How the values of several states combine. `mean` weighs the states by their start probabilities,
# and `common` requires them to have one value.
type Aggregate = Literal["mean", "common", "min", "max"]

RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Threshold(NamedTuple):
    relation: str  # a key of RELATIONS
    bound: Number

    @property
    def is_lower_bound(self) -> bool:
        return self.relation.startswith(">")


@dataclass(frozen=True, eq=False)
class Query:
    objective: Objective  # its `description` is the text of the query
    name: str | None = None
    counts_steps: bool = False  # every step has reward 1, whatever `objective.reward_name` is
    aggregate: Aggregate = "mean"
    state_mask: Mask | None = None  # the states to aggregate; None means the start states
    threshold: Threshold | None = None  # the aggregate is compared with it


@dataclass(frozen=True)
class Answer:
    """The result of one `Query`, with its error bound and diagnostics."""

    name: str | None
    text: str
    result: Number | bool | None = None  # None if it is undefined, and `notes` say why
    error_bound: Number = 0  # on the number that `result` is, or that it was compared with
    notes: tuple[Diagnostic, ...] = ()

    @property
    def key(self) -> str:
        return self.name or self.text

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(note for note in self.notes if note.severity == "error")


@dataclass(frozen=True, eq=False, repr=False)
class Answers(Reportable):
    """The results of several properties. `answers[name]` is a number or a boolean."""

    state_count: int
    answers: tuple[Answer, ...]

    @property
    def result(self) -> dict[str, Number | bool | None]:
        """The result of each property by its name, or by its text if it has none."""
        return {answer.key: answer.result for answer in self.answers}

    @property
    def notes(self) -> tuple[Diagnostic, ...]:
        """The warnings, and the error of each property that has no result."""
        return tuple(note for answer in self.answers for note in answer.notes)

    def __getitem__(self, name: str) -> Number | bool | None:
        return self.result[name]
