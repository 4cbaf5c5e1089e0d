"""Groups submissions by student, and matches their entries to questions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from mdpl.analysis.classroom.instances import Instance
from mdpl.analysis.classroom.precision import parse_numbers
from mdpl.core.exercises import MODEL_QUESTION, Question
from mdpl.core.students import Student
from mdpl.formats.classroom.labels import is_answer_label
from mdpl.formats.classroom.roster import Roster
from mdpl.formats.classroom.submissions import Submission
from mdpl.support.errors import MdplError, format_list

MAX_ANSWER_LENGTH = 300


@dataclass(eq=False)
class StudentRecord:
    student: Student
    is_enrolled: bool
    submissions: list[Submission] = field(default_factory=list)
    # The distinct nonblank answers, by state or choice. A question left blank has no items.
    responses: dict[Question, dict[int, list[str]]] = field(default_factory=dict)
    model_submission: Submission | None = None
    errors: list[str] = field(default_factory=list)  # why a submission was not read
    conflicts: list[str] = field(default_factory=list)
    unknown_labels: list[str] = field(default_factory=list)

    @property
    def has_answers(self) -> bool:
        return self.model_submission is not None or any(self.responses.values())

    def collect_responses(self, instance: Instance, default_question: Question) -> None:
        """Parse `submissions` for `instance`; a bare state label answers `default_question`."""
        for submission in self.submissions:
            earlier_model = self.model_submission
            if submission.error:
                self.errors.append(f"{submission.source}: {summarize_error(submission.error)}")
            elif submission.model_text is None:
                self._add_entries(submission, instance, default_question)
            elif earlier_model and earlier_model.model_text != submission.model_text:
                sources = f"{earlier_model.source} and {submission.source}"
                self.conflicts.append(f"{sources} are both models")
            else:
                self.model_submission = submission
                self.responses[MODEL_QUESTION] = {}

    def _add_entries(
        self, submission: Submission, instance: Instance, default_question: Question
    ) -> None:
        answers: dict[tuple[Question, int], dict[str, None]] = {}  # ordered sets of texts
        has_known_label = False
        for entry in submission.entries:
            entry = entry._replace(text=_extract_result(entry.text))
            if item := instance.matcher.match_entry(entry, default_question):
                has_known_label = True
                self.responses.setdefault(item[0], {})
                if entry.text:
                    answers.setdefault(item, {})[entry.text] = None
            elif entry.text and is_answer_label(entry.label):
                self.unknown_labels.append(entry.label[:MAX_ANSWER_LENGTH])
        if not has_known_label:
            example_label = Question("v").format_label(
                instance.model, int(instance.state_mask.argmax())
            )
            self.errors.append(
                f"{submission.source}: no entry has the form `{example_label} = 1.5`"
            )
        conflicting_labels = []
        for (question, index), texts in answers.items():
            first_texts = self.responses[question].setdefault(index, list(texts))
            if _parse_answers(first_texts) != _parse_answers(texts):
                conflicting_labels.append(question.format_label(instance.model, index))
        if conflicting_labels:
            labels = format_list(conflicting_labels, "")
            self.conflicts.append(
                f"{submission.source} and an earlier submission differ in {labels}"
            )


def group_by_student(
    submissions: Iterable[Submission], roster: Roster | None
) -> list[StudentRecord]:
    """Group `submissions` into a record per student of `roster`, then per unlisted id."""
    records = {s.key: StudentRecord(s, True) for s in (roster.students if roster else ())}
    for submission in submissions:
        path_parts, declared_student = submission.path_parts, submission.student
        student = declared_student or Student(path_parts[0] if path_parts else submission.source)
        path_student = None
        if roster:
            path_student = next(filter(None, map(roster.find_student, path_parts)), None)
            listed_student = declared_student and roster.find_student(declared_student.id)
            student = listed_student or path_student or roster.search_words(path_parts) or student
        is_enrolled = roster is None and bool(declared_student or path_parts)
        key = (path_student or student).key
        record = records.setdefault(key, StudentRecord(student, is_enrolled))
        record.submissions.append(submission)
        if path_student and path_student != student:
            record.conflicts.append(f"{submission.source} states the id `{student.id}`")
    return list(records.values())


def summarize_error(error: MdplError) -> str:
    """Return the first diagnostic of `error` as a single line."""
    diagnostic = error.diagnostics[0]
    location = diagnostic.location if not diagnostic.message.startswith("row ") else None
    return f"line {location.line}: {diagnostic.message}" if location else str(diagnostic.message)


def _extract_result(text: str) -> str:
    """Return the result of a calculation such as `-2 + 8 = 6`, without markup around it."""
    return re.split("[=≈]", text)[-1].strip(" *`$~")[:MAX_ANSWER_LENGTH]


def _parse_answers(texts: Iterable[str]) -> set[object]:
    return {
        numbers[0].value if (numbers := parse_numbers(text)) else text.casefold() for text in texts
    }
