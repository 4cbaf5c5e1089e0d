"""Blank forms for answers, in the syntax that `grade` reads."""

from collections.abc import Mapping

from mdpl.core.exercises import Exercise
from mdpl.core.students import Student
from mdpl.reports.document import Table
from mdpl.reports.serialization import serialize_csv
from mdpl.support.errors import replace_control_characters


def format_student_form(student: Student, exercise: Exercise) -> str:
    lines = ["# Write each answer after its = sign.", f"id = {student.id}"]
    if student.name:
        lines.append(f"name = {student.name}")
    lines += ["", *(f"{label} = " for label in exercise.labels)]
    return "".join(f"{replace_control_characters(line)}\n" for line in lines)


def format_class_form(exercises: Mapping[Student, Exercise]) -> str:
    """Return a CSV table with a row per student and a column per answer."""
    distinct_exercises = dict.fromkeys(exercises.values())
    labels = dict.fromkeys(label for exercise in distinct_exercises for label in exercise.labels)
    rows = ([student.id, student.name, *[""] * len(labels)] for student in exercises)
    return "".join(serialize_csv(Table.from_rows(["id", "name", *labels], rows)))
