"""The questions of a problem sheet, their solutions for one instance, and the resulting grades."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mdpl.core.frame_pair import FramePair
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.reportable import Reportable
from mdpl.core.results import Valuation
from mdpl.core.students import Student
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import Diagnostic

QUESTION_KINDS = ("v", "q", "policy", "sweep", "model")

type Status = Literal["graded", "missing", "unreadable", "conflicting", "unknown"]


class Question(NamedTuple):
    """A question that the option `ask` requests, with an answer per state (per choice for `q`)."""

    kind: str  # one of QUESTION_KINDS
    sweep: int = 0

    def __str__(self) -> str:
        return f"sweep:{self.sweep}" if self.kind == "sweep" else self.kind

    def format_label(self, model: Model, index: int) -> str:
        """Return the label of the answer for the state or choice `index`, such as `v2(home)`."""
        if self.kind == "q":
            state = model.states[model.tensors.state_of_choice[index]]
            return f"q({state}, {model.get_action_name(index)})"
        return f"{f'v{self.sweep}' if self.kind == 'sweep' else self.kind}({model.states[index]})"

    def select_values(self, valuation: Valuation) -> Numbers:
        return valuation.q if self.kind == "q" else valuation.values


MODEL_QUESTION = Question("model")


@dataclass(frozen=True, eq=False)
class WorkedQuestion:
    question: Question
    indices: Sequence[int] = ()  # of the states or choices that are asked for
    valuation: Valuation | None = None  # has the answers; None for MODEL_QUESTION
    successor: Valuation | None = None  # the next stage, if the horizon is finite
    sweeps: Sequence[FramePair] = ()  # the last few, up to that of the question

    def format_labels(self, model: Model) -> list[str]:
        return [self.question.format_label(model, index) for index in self.indices]


@dataclass(frozen=True, eq=False)
class Exercise:
    """A model instance with its solved questions, which several students may share."""

    model: Model
    objective: Objective
    policy: Numbers | None  # the policy to evaluate, or None for the optimum
    questions: Sequence[WorkedQuestion]

    @property
    def labels(self) -> list[str]:
        return [label for item in self.questions for label in item.format_labels(self.model)]


@dataclass(frozen=True)
class Grade:
    student: Student
    status: Status
    feedback: Sequence[str] = ()
    scores: Mapping[str, int] = field(default_factory=dict)  # by question; a point per answer
    max_score: int | None = None
    misconceptions: Sequence[str] = ()

    @property
    def score(self) -> int | None:
        """The number of correct answers, or None unless `status` is "graded"."""
        return sum(self.scores.values()) if self.status == "graded" else None


@dataclass(frozen=True, eq=False, repr=False)
class Gradebook(Reportable):
    """The grades of all students, as `grade` returns them."""

    questions: Sequence[str]
    grades: Mapping[str, Grade]  # by student id
    notes: Sequence[Diagnostic] = ()
