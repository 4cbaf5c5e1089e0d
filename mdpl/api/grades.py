"""The public function `grade`, which scores students' submissions."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mdpl.analysis.classroom.collation import group_by_student
from mdpl.analysis.classroom.grading import Grader
from mdpl.analysis.classroom.precision import Precision
from mdpl.analysis.policies import PolicyLike
from mdpl.api.assignments import QuestionsLike, check_questions, create_assignment, parse_questions
from mdpl.core import validators
from mdpl.core.exercises import Gradebook
from mdpl.core.model import Model
from mdpl.formats.classroom.roster import RosterLike, read_roster
from mdpl.formats.classroom.submissions import AnswersLike, read_submissions
from mdpl.linalg.arrays import Number
from mdpl.support.errors import ModelError
from mdpl.support.worker import Worker

MAX_TIMEOUT_SECONDS = 1e6  # the waits of `threading` overflow on some platforms


def grade(
    model: Model,
    answers: AnswersLike,
    *,
    students: RosterLike | None = None,
    ask: QuestionsLike | None = None,
    policy: PolicyLike | None = None,
    states: str | None = None,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    seed: int | None = None,
    digits: int | None = None,
    tol: float = 1e-6,
    timeout: float = 20,
) -> Gradebook:
    """Grade `answers` against the instances that `sheet` generates from the same options.

    `answers` is a path or a list of paths of files and directories, a DataFrame with a row per
    student, or a mapping such as `{"1001": {"v(home)": 6}}`. `timeout` is in seconds, for each
    submitted `.mdp` file or workbook.
    """
    validators.validate_digits(digits)
    precision = Precision(validators.validate_positive_number("tol", tol), digits)
    timeout_seconds = min(
        validators.validate_positive_number("timeout", timeout), MAX_TIMEOUT_SECONDS
    )
    questions = None if ask is None else parse_questions(ask)
    assignment = create_assignment(model, policy, states, gamma, horizon, average, seed)
    check_questions(assignment, questions or ())
    roster = None if students is None else read_roster(students)
    roster_path = Path(students) if isinstance(students, str | os.PathLike) else None
    with closing(Worker(timeout_seconds)) as worker:
        if not (submissions := read_submissions(answers, worker, roster_path)):
            raise ModelError("`answers` contains no submissions to grade")
        grader = Grader(assignment, precision, worker)
        gradebook = grader.grade_class(group_by_student(submissions, roster), questions)
    return replace(gradebook, notes=[*(roster.notes if roster else ()), *gradebook.notes])
