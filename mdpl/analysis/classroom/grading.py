"""Grades the submissions of all students."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mdpl.analysis.classroom.collation import StudentRecord, summarize_error
from mdpl.analysis.classroom.instances import Assignment, Instance
from mdpl.analysis.classroom.precision import Precision
from mdpl.analysis.classroom.scoring import QuestionScore, score_question
from mdpl.core.exercises import MODEL_QUESTION, QUESTION_KINDS, Grade, Gradebook, Question
from mdpl.support import limits, progress
from mdpl.support.errors import Diagnostic, MdplError, OptionError, format_list
from mdpl.support.messages import Option
from mdpl.support.worker import Worker
lazy from mdpl.analysis.classroom.submitted_models import find_difference

MIN_PLAUSIBLE_SCORE = 0.5  # a lower maximum score fraction suggests mismatched instances


@dataclass(frozen=True, eq=False)
class Grader:
    assignment: Assignment
    precision: Precision
    worker: Worker

    def grade_class(
        self, records: Sequence[StudentRecord], questions: Sequence[Question] | None
    ) -> Gradebook:
        """Grade `questions`; if None, those that at least half of the students answer."""
        state_questions = (item for item in questions or () if item.kind in ("v", "sweep"))
        default_question = next(state_questions, Question("v"))
        for matched_count, record in enumerate(records):
            progress.report_progress("Matching", matched_count, len(records))
            self._collect_responses(record, default_question)
        notes = []
        if questions is None:
            questions = self._infer_questions(records)
            ask_option = Option("ask", ",".join(map(str, questions)))
            if questions:
                message = t"graded as with {ask_option}, which most submissions answer"
                notes.append(Diagnostic(message, severity="warning"))
        grades: dict[str, Grade] = {}
        for record in records:
            progress.report_progress("Grading", len(grades), len(records))
            grades[record.student.id] = self._grade_student(record, questions)
        notes += _check_plausibility(list(grades.values()))
        return Gradebook(list(map(str, questions)), grades, notes)

    def _collect_responses(self, record: StudentRecord, default_question: Question) -> None:
        if not record.submissions:
            return
        try:
            instance = self.assignment.get_instance(record.student)
        except MdplError as error:
            record.errors.append(f"this student's instance is invalid: {summarize_error(error)}")
        else:
            record.collect_responses(instance, default_question)

    def _infer_questions(self, records: Sequence[StudentRecord]) -> list[Question]:
        answer_counts = Counter(question for record in records for question in record.responses)
        respondent_count = sum(bool(record.responses) for record in records)
        min_count = min(respondent_count / 2, max(answer_counts.values(), default=0))
        questions = []
        for question, answer_count in answer_counts.items():
            is_valid = question.kind != "sweep" or 0 < question.sweep <= limits.MAX_REQUESTED_SWEEP
            if answer_count >= min_count and is_valid:
                with suppress(OptionError):
                    self.assignment.default_instance.check_question(question)
                    questions.append(question)
        return sorted(questions, key=lambda item: (QUESTION_KINDS.index(item.kind), item.sweep))

    def _grade_student(self, record: StudentRecord, questions: Sequence[Question]) -> Grade:
        student = record.student
        if not record.is_enrolled and not record.errors:
            sources = format_list((submission.source for submission in record.submissions), "")
            return Grade(student, "unknown", [f"{sources}: the student id is not in the roster"])
        if record.conflicts:
            return Grade(student, "conflicting", record.conflicts)
        if not record.is_enrolled or (record.errors and not record.has_answers):
            return Grade(student, "unreadable", record.errors)
        if not (record.has_answers and questions):
            return Grade(student, "missing", ["no answers were submitted"])
        instance = self.assignment.get_instance(student)
        try:
            scores = {str(item): self._score_question(record, instance, item) for item in questions}
        except MdplError as error:
            return Grade(student, "unreadable", [summarize_error(error)])
        feedback = [*record.errors, *(line for score in scores.values() for line in score.feedback)]
        if feedback and record.unknown_labels:
            feedback.append(f"not among the questions: {format_list(record.unknown_labels, '')}")
        return Grade(
            student,
            "graded",
            feedback or ["all answers are correct"],
            {question: score.score for question, score in scores.items()},
            sum(score.max_score for score in scores.values()),
            list(dict.fromkeys(name for item in scores.values() for name in item.misconceptions)),
        )

    def _score_question(
        self, record: StudentRecord, instance: Instance, question: Question
    ) -> QuestionScore:
        if question != MODEL_QUESTION:
            responses = record.responses.get(question, {})
            return score_question(instance, question, responses, self.precision)
        if (submission := record.model_submission) is None or submission.model_text is None:
            return QuestionScore(0, 1, ["no .mdp file was submitted"])
        seed = record.student.compute_seed(self.assignment.seed)
        arguments = instance.model, submission.model_text, submission.source, seed
        try:
            difference = self.worker.call_function(find_difference, *arguments)
        except MdplError as error:
            difference = f"{submission.source}: {summarize_error(error)}"
            if not any(record.responses.values()):
                raise MdplError(difference) from None
        return QuestionScore(0, 1, [difference]) if difference else QuestionScore(1, 1)


def _check_plausibility(grades: Sequence[Grade]) -> Iterator[Diagnostic]:
    failed_grades = [grade for grade in grades if grade.status not in ("graded", "missing")]
    if failed_grades and not any(grade.status == "graded" for grade in grades):
        yield Diagnostic(f"nothing was graded: {failed_grades[0].feedback[0]}", severity="warning")
    score_fractions = [(grade.score or 0) / grade.max_score for grade in grades if grade.max_score]
    if len(score_fractions) > 2 and max(score_fractions) < MIN_PLAUSIBLE_SCORE:
        yield Diagnostic(
            f"the highest score is {max(score_fractions):.0%},"
            f" which is below {MIN_PLAUSIBLE_SCORE:.0%}",
            hint=t"the model, the ids and options such as {Option('seed')}, {Option('policy')}"
            t" and {Option('states')} must be those that `sheet` was given",
            severity="warning",
        )
