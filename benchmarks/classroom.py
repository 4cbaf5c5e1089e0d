"""Times `mdpl grade` on a class in which every student has a different instance."""

import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mdpl
from benchmarks.harness import EXAMPLES, MDPL, TableRow, print_table, time_process
from mdpl.core.exercises import Exercise

STUDENT_COUNT = 300
ERROR_RATE = 0.2  # per number, so that most questions are recomputed with every misconception


def generate_answers(exercise: Exercise, generator: random.Random) -> Iterator[str]:
    for worked_question in exercise.questions:
        assert worked_question.valuation
        for index in worked_question.indices:
            if worked_question.question.kind == "policy":
                yield str(worked_question.valuation.action(exercise.model.states[index]))
            else:
                value = worked_question.question.select_values(worked_question.valuation)[index]
                yield f"{value + (generator.random() < ERROR_RATE):.3f}"


def measure_grading(directory: Path) -> Iterator[TableRow]:
    source = (EXAMPLES / "four_by_three.mdp").read_text()
    source = re.sub("const living.*", "const living ~ uniform(-0.2, -0.01)", source)
    (model_path := directory / "model.mdp").write_text(source)
    handouts = mdpl.sheet(mdpl.load(model_path), range(STUDENT_COUNT), ask="v,q,policy,sweep:2")
    generator = random.Random(0)
    for suffix in "txt", "mdp":
        (directory / suffix).mkdir()
        for student, exercise in handouts.exercises.items():
            pairs = zip(exercise.labels, generate_answers(exercise, generator), strict=True)
            text = source if suffix == "mdp" else "\n".join(map(" = ".join, pairs))
            (directory / suffix / f"{student.id}.{suffix}").write_text(text)
        measurement = time_process(*MDPL, "grade", model_path, directory / suffix, repeat_count=1)
        yield [f"`.{suffix}`", measurement.seconds]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        rows = measure_grading(Path(directory))
        print_table(f"Grading {STUDENT_COUNT} submissions", ["files", "seconds"], rows)
