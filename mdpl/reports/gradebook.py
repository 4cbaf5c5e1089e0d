"""Builds the report of `grade`: scores, misconceptions and feedback per student."""

from collections import Counter
from collections.abc import Iterator

from mdpl.core.exercises import Grade, Gradebook
from mdpl.reports.document import Block, Cell, Heading, Report, ReportOptions, Table
from mdpl.support.errors import replace_control_characters
from mdpl.support.pluralization import format_count


def build_gradebook_report(gradebook: Gradebook) -> Report:
    grades = gradebook.grades.values()
    headers = ["id", "name", "status", "score", "max_score", "percent", *gradebook.questions]

    def build_row(grade: Grade) -> list[Cell]:
        percent = round(100 * (grade.score or 0) / grade.max_score, 1) if grade.max_score else None
        student, scores = grade.student, map(grade.scores.get, gradebook.questions)
        totals = grade.score, grade.max_score, percent
        return [student.id, student.name, grade.status, *totals, *scores]

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        yield format_summary(gradebook)
        yield Table.from_rows(headers, map(build_row, grades), digits=1)
        for grade in grades:
            if grade.score is None or grade.score != grade.max_score:
                yield Heading(f"{grade.student.id} {grade.student.name}".strip())
                yield "\n".join(map(replace_control_characters, grade.feedback))

    def build_table(options: ReportOptions) -> Table:
        rows = (
            [
                *build_row(grade),
                "; ".join(grade.misconceptions),
                replace_control_characters("; ".join(grade.feedback)),
            ]
            for grade in grades
        )
        return Table.from_rows([*headers, "misconceptions", "feedback"], rows)

    def build_record(options: ReportOptions) -> dict[str, object]:
        records = (
            dict(zip(headers, build_row(grade), strict=True))
            | {"misconceptions": grade.misconceptions, "feedback": grade.feedback}
            for grade in grades
        )
        return {"questions": gradebook.questions, "students": records}

    return Report(build_blocks, build_table, build_record)


def format_summary(gradebook: Gradebook) -> str:
    grades = gradebook.grades.values()
    status_counts = Counter(grade.status for grade in grades).most_common()
    misconception_counts = Counter(
        name for grade in grades for name in grade.misconceptions
    ).most_common()
    status_text = ", ".join(f"{count:,} {status}" for status, count in status_counts)
    misconception_text = ", ".join(f"{name} ({count:,})" for name, count in misconception_counts)
    summary = f"{format_count(len(grades), 'student')}: {status_text}"
    return f"{summary}\nMisconceptions: {misconception_text}" if misconception_counts else summary
